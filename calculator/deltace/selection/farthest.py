"""Farthest-point sampling that can look ahead, and be resumed."""

import numpy as np

from deltace.arrays import Floats
from deltace.selection.points import Points

_SAME = 1e-10  # a squared distance, as a share of the squared lengths, that is mere rounding
_BLOCK = 1 << 22  # distances that are held at once
_VARIED = 32  # distinct atoms, from which a frame counts in full


class Farthest:
    """The distance from each frame of a pool to the nearest point that is covered.

    Tiny or symmetric cells lie far out, yet their labels say little. So a squared distance counts
    in proportion to the frame's distinct atoms, of which a supercell has no more.
    """

    def __init__(self, points: Points) -> None:
        self.coordinates, self._sizes = points.coordinates, points.sizes
        self.weights = np.minimum(points.distinct / _VARIED, 1)
        self.covered = self.coordinates[:0]
        self._lengths = np.einsum("ij,ij->i", self.coordinates, self.coordinates)
        #: Squared, and exactly 0 for copies of what is covered.
        self._gaps = np.full(len(self._sizes), np.inf)

    def _squared_distances(self, others: Floats) -> Floats:
        """By [other, frame]."""
        lengths = self._lengths + np.einsum("ij,ij->i", others, others)[:, None]
        squares = lengths - 2 * others @ self.coordinates.T
        squares[squares <= _SAME * (lengths + 1)] = 0
        return np.asarray(squares)

    def cover(self, others: Floats) -> None:
        step = max(1, _BLOCK // len(self._gaps))
        for start in range(0, len(others), step):
            nearest = self._squared_distances(others[start : start + step]).min(axis=0)
            np.minimum(self._gaps, nearest, out=self._gaps)
        self.covered = np.vstack([self.covered, others])

    def ahead(self, count: int) -> list[int]:
        """The next frames, without covering them; fewer if only copies are left.

        With nothing covered, it starts far from the origin. Of copies, which include supercells,
        it takes the first of the smallest.
        """
        gaps, chosen = self._gaps.copy(), list[int]()
        while len(chosen) < count and gaps.any():
            best = np.argmax((self._lengths if gaps[0] == np.inf else gaps) * self.weights)
            squares = self._squared_distances(self.coordinates[best, None])[0]
            copies = np.flatnonzero((squares == 0) & (gaps > 0))
            chosen.append(int(copies[self._sizes[copies].argmin()]))
            np.minimum(gaps, squares, out=gaps)
        return chosen
