"""Molecules in periodic boxes, as plane-wave codes give them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from deltace.branches import made_whole
from deltace.data.frame import Frame

_GAP = 5.0  # Å


def unboxed(frame: Frame, gap: float) -> Frame | None:
    """The molecule in one piece and not periodic, with the least dipole that the quantum allows.

    None if along some axis no empty layer is as thick as `gap`.
    """
    if not frame.pbc.any():
        return frame
    if (positions := made_whole(frame.positions, frame.cell, frame.pbc, gap)) is None:
        return None
    if (dipole := frame.dipole) is not None:
        dipole = dipole - frame.quanta(dipole - frame.charge * positions.mean(axis=0))
    return replace(frame, positions=positions, pbc=np.zeros(3, bool), dipole=dipole)


def molecules_in(frames: Iterable[Frame]) -> list[Frame]:
    """Those that are molecules, unboxed."""
    return [molecule for frame in frames if (molecule := unboxed(frame, _GAP))]
