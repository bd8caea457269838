"""The fixed part of a fitted model: the ZBL repulsion, and the switch that leaves it alone."""

from dataclasses import dataclass

import numpy as np
from ase import units

from deltace import _core
from deltace.arrays import Floats
from deltace.fitting.pairs import Pairs

# Ziegler, Biersack and Littmark's universal screening function.
_SCREENING = np.array([0.18175, 0.50986, 0.28022, 0.02817])
_DECAYS = np.array([3.19980, 0.94229, 0.40290, 0.20162])
_SCREENING_LENGTH = 0.46850  # Å

#: Crowding is 1 at the most crowded atom of the data. The fitted part fades between these.
SWITCH_START, SWITCH_END = 1.3, 4.0
_STEEPNESS = 4


def zbl(first: int, second: int, r: Floats) -> Floats:
    """The screened Coulomb energy of two nuclei."""
    length = _SCREENING_LENGTH / (first**0.23 + second**0.23)
    screening = np.exp(-np.outer(r / length, _DECAYS)) @ _SCREENING
    return np.asarray(units.Hartree * units.Bohr * first * second / r * screening)


def _fade(r: Floats, start: float, end: float) -> Floats:
    t = np.clip((end - r) / (end - start), 0, 1)
    return t**4 * (35 + t * (-84 + t * (70 - 20 * t)))


@dataclass(frozen=True)
class Repulsion:
    """Functions of one bond, as its centre sees it."""

    pairs: Pairs
    #: For each element, the crowding that counts as 1.
    most_crowded: Floats

    def energy(self, centre: int, other: int, cutoff: float, r: Floats) -> Floats:
        """Half of ZBL, which fades out over the shortest bonds of the data."""
        numbers, inner = self.pairs.numbers, self.pairs.inner[centre, other]
        end = min(1.7 * inner, cutoff)
        return zbl(numbers[centre], numbers[other], r) / 2 * _fade(r, 0.6 * inner, end)

    def crowding(self, centre: int, other: int, cutoff: float, r: Floats) -> Floats:
        """Grows with many near neighbours as it does with one that is very near."""
        closeness = (self.pairs.inner[centre, other] / r) ** _STEEPNESS
        bounded = closeness / (1 + closeness / 1e3)
        end = min(2.2 * self.pairs.inner[centre, other], cutoff)
        return np.asarray(bounded * _fade(r, 0.3 * end, end) / self.most_crowded[centre])


def switched_embedding() -> _core.Embedding:
    """Output 0 is the fitted energy, 1 the crowding and 2 the repulsion."""
    linear = [_core.EmbeddingFunction()]
    return _core.Embedding(linear, _core.Switch.CROWDING, SWITCH_START, SWITCH_END - SWITCH_START)
