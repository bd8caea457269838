"""Fitting: from labelled frames to a model. docs/fitting.md describes the method."""

from deltace.fitting.fitter import fit

__all__ = ["fit"]
