"""Active learning: a potential from molecular dynamics that asks for its own labels."""

from deltace.active.labelling import LabellingError
from deltace.active.loop import Learned, learn

__all__ = ["LabellingError", "Learned", "learn"]
