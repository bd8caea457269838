"""Finds where a fitted model's energy falls without reason, and repairs it."""

from deltace.fitting.holes.repair import repaired

__all__ = ["repaired"]
