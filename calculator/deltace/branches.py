"""Which periodic image of each atom carries its charge, for the dipole of a cell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deltace.arrays import Floats

# Of steps in fractions of the cell, taken as phases. It is 1 if all atoms step alike, 0 if at
# random, and falls to this when they scatter by a fifth of the cell.
_LEAST_COHERENCE = 0.5
_SMALL_STEP = 0.1  # of the cell, as in dynamics or a scan


class System(NamedTuple):
    """All that a response depends on, in the order of `Responder`'s arguments."""

    numbers: NDArray[np.int64]
    positions: Floats
    cell: Floats
    pbc: NDArray[np.bool_]
    charge: float


def made_whole(
    positions: Floats, cell: Floats, pbc: NDArray[np.bool_], gap: float
) -> Floats | None:
    """The images that join the atoms into one molecule or cluster, with the first left in place.

    The cell is cut at its widest empty layer along each periodic axis. Returns None if one of
    those is thinner than `gap`, in Å.
    """
    if not (frame := _fractions(positions, cell, pbc)):
        return positions
    fractions, duals = frame
    outside, needed = _gaps(fractions, duals, gap)
    for axis in np.flatnonzero(outside <= np.maximum(needed, 0.5)):
        ordered = np.sort(fractions[:, axis] % 1)
        layers = np.diff(ordered, append=ordered[0] + 1)
        widest = layers.argmax()
        if layers[widest] < needed[axis]:
            return None
        cells = np.floor(fractions[:, axis] - ordered[widest] - layers[widest] / 2)
        positions = positions + np.outer(cells[0] - cells, cell[pbc][axis])
    return positions


def _gaps(fractions: Floats, duals: Floats, gap: float) -> tuple[Floats, Floats]:
    """In fractions of each axis: the layer between the atoms and their images, and `gap`."""
    return 1 - np.ptp(fractions, axis=0), gap * np.sqrt((duals * duals).sum(axis=0))


def is_wrapped_around_origin(system: System) -> bool:
    frame = _fractions(system.positions, system.cell, system.pbc)
    return not frame or bool(np.abs(frame[0]).max() < 0.5 + 1e-9)


class Branch:
    """Undoes the wrapping of atoms between one structure and the next.

    It starts from the positions as they are given, and again if a structure has other atoms than
    the last, or is unrelated to it. A copy goes on by itself.
    """

    def __init__(self) -> None:
        self._kind: tuple[bytes, bytes] | None = None
        self._fractions: Floats = np.zeros(0)
        self.shifts: Floats = np.zeros(0)  # in periodic vectors, by atom
        self._is_joined = False  # by `join`, with only small steps since

    def is_near(self, system: System) -> bool:
        """Whether the positions as they are given are a small step from those of the last call."""
        frame = _fractions(system.positions, system.cell, system.pbc)
        if not frame or frame[0].shape != self._fractions.shape:
            return False
        return bool(np.abs(frame[0] - self._fractions).max() < _SMALL_STEP)

    def follow(self, system: System) -> Floats:
        """The positions that continue those of the last call."""
        numbers, positions, cell, pbc, _ = system
        if not (frame := _fractions(positions, cell, pbc)):
            return positions
        fractions, kind = frame[0], (numbers.tobytes(), pbc.tobytes())
        if kind != self._kind:
            self.shifts, self._is_joined = np.zeros_like(fractions), False
        elif np.abs(steps := fractions - self._fractions).max() > _SMALL_STEP:
            self._is_joined &= bool(np.abs(steps - np.rint(steps)).max() < _SMALL_STEP)
            # Steps count from the common one, so that a molecule that jumps stays in one piece.
            common = np.exp(2j * np.pi * steps).mean(axis=0)
            if np.abs(common).min() > _LEAST_COHERENCE:
                self.shifts = self.shifts - np.rint(steps - np.angle(common) / (2 * np.pi))
            elif np.abs(steps).max() > 0.25:
                self.shifts = np.zeros_like(fractions)
        self._kind, self._fractions = kind, fractions
        return positions + self.shifts @ cell[pbc]

    def join(self, system: System, gap: float) -> Floats | None:
        """As `made_whole`, but parts that drift apart in small steps keep their images.

        Cutting anew would move one of them by a cell vector once they are half a cell apart.
        """
        positions, cell, pbc = self.follow(system), system.cell, system.pbc
        if not (frame := _fractions(positions, cell, pbc)):
            return positions
        if self._is_joined:
            outside, needed = _gaps(*frame, gap)
            return positions if (outside >= needed).all() else None
        if (whole := made_whole(positions, cell, pbc, gap)) is not None:
            self.shifts = self.shifts + np.rint((whole - positions) @ frame[1])
            self._is_joined = True
        return whole


def _fractions(
    positions: Floats, cell: Floats, pbc: NDArray[np.bool_]
) -> tuple[Floats, Floats] | None:
    """Coordinates along the periodic vectors, and the columns that give them.

    None if there are none, and for a faulty structure, whose fault the core then names.
    """
    if not (len(positions) and pbc.any()):
        return None
    vectors = cell[pbc]
    with np.errstate(all="ignore"):
        try:
            duals = np.asarray(np.linalg.solve(vectors @ vectors.T, vectors).T, float)
        except np.linalg.LinAlgError:
            return None
        fractions = positions @ duals
    return (fractions, duals) if np.abs(fractions).max() < 1e9 else None
