"""The features of each atom, for use outside a potential. docs/descriptors.md is the manual."""

from deltace.descriptors.describer import Describer, describe
from deltace.descriptors.result import Descriptors

__all__ = ["Describer", "Descriptors", "describe"]
