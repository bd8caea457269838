"""Which frames of a pool are most worth a label."""

from deltace.selection.selector import METHODS, select

__all__ = ["METHODS", "select"]
