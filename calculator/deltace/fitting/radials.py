"""The fixed polynomials that all fitted functions of distance are made of."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import eval_jacobi

from deltace.arrays import Floats
from deltace.basis.tables import CLOSEST
from deltace.fitting.pairs import Pairs

_SHARPNESS = 12  # of the turn from following the distance to being constant
_PLATEAU = 0.85  # where that turn is, as a share of `inner`
_INTERVALS = 40


@dataclass(frozen=True)
class Polynomials:
    """For one pair: orthonormal functions that level off below `inner` and end at the cutoff."""

    inner: float
    cutoff: float
    #: Pairs that the data never holds have no fitted functions at all.
    is_seen: bool = True

    @classmethod
    def of(cls, pairs: Pairs, cutoffs: Floats, centre: int) -> list[Self]:
        """By neighbour."""
        rows = zip(pairs.inner[centre], cutoffs[centre], pairs.shortest[centre], strict=True)
        return [cls(inner, cutoff, shortest < cutoff) for inner, cutoff, shortest in rows]

    def _coordinate(self, r: Floats) -> Floats:
        """From -1 at zero distance to 1 at the cutoff; in between, nearly the logarithm."""
        start = _PLATEAU * self.inner
        distances = np.append(r, self.cutoff)
        stretched = np.log1p((distances / start) ** _SHARPNESS)
        return np.asarray(2 * stretched[:-1] / stretched[-1] - 1)

    def __call__(self, r: Floats, count: int) -> Floats:
        """By [distance, function]."""
        x, k = self._coordinate(r)[:, None], np.arange(count)
        values = eval_jacobi(k, 4, 0, x) * np.sqrt(2 * k + 5) * ((1 - x) / 2) ** 2
        return np.asarray(values * self.is_seen)

    @property
    def knots(self) -> Floats:
        """Nearly even where the data is, and geometric within, where the repulsion is steep."""
        outer = np.linspace((0.5 * self.inner) ** 0.5, self.cutoff**0.5, _INTERVALS + 1) ** 2
        outer[-1] = self.cutoff
        count = max(2, round(np.log(outer[0] / CLOSEST) / 0.2))
        return np.append(np.geomspace(CLOSEST, outer[0], count, endpoint=False), outer)
