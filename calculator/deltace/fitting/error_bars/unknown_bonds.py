"""How wrong a bond may be that is shorter than any of its kind in the data.

The posterior cannot tell: the fitted functions level off there, and an unseen pair has none.
"""

from dataclasses import dataclass

import numpy as np

from deltace.arrays import Floats
from deltace.fitting.pairs import Pairs
from deltace.fitting.repulsion import zbl

_BINDING = 3.0  # eV for each end; an eighth is left at half the edge, where a bond would be
_ZBL_ERROR = 0.25  # as a share
_ONSET = 0.275  # of `inner`: how far below it that share is mostly reached
_STEP = 1e-4  # Å


@dataclass(frozen=True)
class UnknownBond:
    """Errors of the centre's energy and force, which vanish from `edge` on."""

    numbers: tuple[int, int]
    edge: float
    inner: float

    def energy(self, r: Floats) -> Floats:
        depth = np.maximum(1 - r / self.edge, 0)
        core = np.maximum(1 - r / self.inner, 0) / _ONSET
        share = _ZBL_ERROR * -np.expm1(-(core**3))
        return np.asarray(_BINDING * depth**3 + share * zbl(*self.numbers, r) / 2)

    def force(self, r: Floats) -> Floats:
        """Of one component, from both ends of the bond."""
        slope = (self.energy(r + _STEP) - self.energy(r - _STEP)) / (2 * _STEP)
        return np.asarray(2 * np.abs(slope) / np.sqrt(3))


def unknown_bonds(pairs: Pairs, cutoffs: Floats, centre: int) -> list[UnknownBond]:
    """By the neighbour's element."""
    edges = np.minimum(pairs.shortest, cutoffs)[centre]
    return [
        UnknownBond((pairs.numbers[centre], number), float(edge), float(inner))
        for number, edge, inner in zip(pairs.numbers, edges, pairs.inner[centre], strict=True)
    ]
