"""One self-contained HTML page about a model and its errors."""

from deltace.report.page import write_report

__all__ = ["write_report"]
