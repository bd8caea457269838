"""Labelled structures, from files as people have them."""

from deltace.data.consistency import check_labels
from deltace.data.frame import Frame
from deltace.data.options import DataOptions
from deltace.data.reading import Source, describe_frames, read_frames

__all__ = ["DataOptions", "Frame", "Source", "check_labels", "describe_frames", "read_frames"]
