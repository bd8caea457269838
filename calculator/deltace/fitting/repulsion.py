"""The fixed part of a fitted model: the ZBL repulsion, and the switch that leaves it alone."""

from dataclasses import dataclass

import numpy as np
from ase import units

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.screening import ZBL_WEIGHTS, zbl_decays
from deltace.fitting.pairs import Pairs

#: Crowding is 1 at the most crowded atom of the data. The fitted part fades between these.
SWITCH_START, SWITCH_END = 1.25, 2.2


def zbl(first: int, second: int, r: Floats) -> Floats:
    """The screened Coulomb energy of two nuclei."""
    screening = np.exp(-np.outer(r, zbl_decays(first, second))) @ ZBL_WEIGHTS
    return np.asarray(units.Hartree * units.Bohr * first * second / r * screening)


def _fade(r: Floats, start: float, end: float) -> Floats:
    t = np.clip((end - r) / (end - start), 0, 1)
    return t**4 * (35 + t * (-84 + t * (70 - 20 * t)))


@dataclass(frozen=True)
class Repulsion:
    """Functions of one bond, as its centre sees it."""

    pairs: Pairs
    #: For each element, the highest coordination in the data.
    most_coordinated: Floats
    #: For each element, the site energy, less its offset, below which it levels off.
    floors: Floats | None = None

    def energy(self, centre: int, other: int, cutoff: float, r: Floats) -> Floats:
        """Half of ZBL, which fades out over the shortest bonds of the data."""
        numbers, inner = self.pairs.numbers, self.pairs.inner[centre, other]
        end = min(1.7 * inner, cutoff)
        return zbl(numbers[centre], numbers[other], r) / 2 * _fade(r, 0.6 * inner, end)

    def coordination(self, centre: int, other: int, cutoff: float, r: Floats) -> Floats:
        """A smooth count of near neighbours."""
        inner = self.pairs.inner[centre, other]
        return _fade(r, 0.7 * inner, min(2.2 * inner, cutoff))

    def crowding(self, centre: int, other: int, cutoff: float, r: Floats) -> Floats:
        """Sets off the switch if there are too many neighbours, or one is too near."""
        inner = self.pairs.inner[centre, other]
        share = self.coordination(centre, other, cutoff, r) / self.most_coordinated[centre]
        return np.asarray(share + 1.1 * SWITCH_END * _fade(r, 0.45 * inner, 0.95 * inner))

    def embedding(self, centre: int) -> _core.Embedding:
        """The outputs are the whole site energy, the repulsion, the crowding and the repulsion."""
        whole = _core.EmbeddingFunction()
        if self.floors is not None:
            whole = _core.EmbeddingFunction(_core.Shape.FLOORED, exponent=-self.floors[centre])
        functions = [whole, _core.EmbeddingFunction(weight=-1)]
        width = SWITCH_END - SWITCH_START
        return _core.Embedding(functions, _core.Switch.CROWDING, SWITCH_START, width)


def switch(crowding: Floats) -> Floats:
    """The factor on the fitted energy."""
    t = np.clip((SWITCH_END - crowding) / (SWITCH_END - SWITCH_START), 0, 1)
    return t**3 * (10 + t * (6 * t - 15))
