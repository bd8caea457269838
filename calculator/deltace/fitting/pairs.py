"""The distances that the data holds, for each pair of elements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from ase.data import chemical_symbols, covalent_radii
from ase.geometry import complete_cell
from numpy.typing import NDArray
from vesin import NeighborList

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.errors import DataError

REACH = 8.0  # Å; the longest distance that is counted
TOO_CLOSE = 0.1  # Å
_NONMETALS = frozenset("H He B C N O F Ne Si P S Cl Ar As Se Br Kr Te I Xe".split())  # noqa: SIM905
FEW_ELEMENTS = 5  # more elements share one embedding, and have no parts by centre
_MOLECULAR = 0.2  # neighbours for each cubed spacing in REACH cubed; water has 0.4, diamond 2.7
_BINS = 400
_ENDS = np.linspace(0, REACH, _BINS + 1)
_FARTHEST_CONTACT = 1.6  # covalent lengths; pairs that stay farther apart still get this close


@dataclass(frozen=True)
class Pairs:
    """Arrays are by [centre, neighbour], and symmetric."""

    numbers: tuple[int, ...]
    #: Neighbours in each bin of distance, over the number of all atoms.
    histogram: Floats
    #: The usual distance from an atom to its nearest neighbour.
    spacing: float
    #: Where the fitted functions begin to give way to the fixed repulsion.
    inner: Floats

    @cached_property
    def symbols(self) -> list[str]:
        return [chemical_symbols[number] for number in self.numbers]

    @cached_property
    def covalent(self) -> Floats:
        radii = covalent_radii[list(self.numbers)]
        return np.asarray(radii[:, None] + radii)

    @cached_property
    def shortest(self) -> Floats:
        """Infinite for pairs that never meet."""
        seen = self.histogram > 0
        return np.where(seen.any(axis=2), _ENDS[seen.argmax(axis=2)], np.inf)

    @cached_property
    def is_alloy(self) -> bool:
        """Whether there are a few metals, so that one's data says something about another."""
        return 1 < len(self.numbers) <= FEW_ELEMENTS and not _NONMETALS.intersection(self.symbols)

    @cached_property
    def is_molecular(self) -> bool:
        """Whether the atoms fill little of the space round them, as in separate molecules."""
        return bool(self.histogram.sum() * (self.spacing / REACH) ** 3 < _MOLECULAR)

    def parts(self, centre: int) -> Floats:
        """What a centre's functions of each neighbour are sums of, by [neighbour, part].

        In an alloy, part `centre` is common to all neighbours, and the others depart from it. So
        what is learned from a pure metal carries over to its mixtures.
        """
        parts = np.eye(len(self.numbers))
        if self.is_alloy:
            parts[:, centre] = 1
        return parts

    def cutoffs(self, mean: float) -> Floats:
        """Cutoffs round `mean`: a little longer between large atoms."""
        bonds = self.histogram.sum(axis=2)
        relative = self.covalent * bonds.sum() / (self.covalent * bonds).sum()
        return np.asarray(np.maximum(mean * relative**0.25, 1.3 * self.inner).round(2))

    def neighbours(self, cutoffs: Floats) -> float:
        """The mean number of an atom's neighbours."""
        return float(self.histogram[_ENDS[1:] <= cutoffs[..., None]].sum())

    def reach_for(self, neighbours: float) -> float:
        """The distance within which an atom has so many neighbours; at most REACH."""
        return float(np.interp(neighbours, self.histogram.sum(axis=(0, 1)).cumsum(), _ENDS[1:]))

    def sites(self, frame: Frame) -> NDArray[np.intp]:
        """Each atom's place among the elements."""
        return np.searchsorted(self.numbers, frame.numbers)

    def composition(self, frame: Frame) -> NDArray[np.intp]:
        """The number of atoms of each element."""
        return np.bincount(self.sites(frame), minlength=len(self.numbers))

    def name(self, centre: int, other: int) -> str:
        return f"{self.symbols[centre]}-{self.symbols[other]}"

    def by_name(self, values: Floats) -> dict[str, float]:
        pairs = combinations_with_replacement(range(len(values)), 2)
        return {self.name(a, b): round(float(values[a, b]), 3) for a, b in pairs}

    def unseen(self, cutoffs: Floats) -> list[str]:
        """The pairs of elements that never come within their cutoff."""
        return [self.name(a, b) for a, b in np.argwhere(self.shortest >= cutoffs) if a <= b]

    def overridden(self, values: Floats, given: float | Mapping[str, float] | None) -> Floats:
        """The values, but for those that are given: one for all pairs, or some by name."""
        if given is None:
            return values
        if not isinstance(given, Mapping):
            return np.full_like(values, given)
        names = self.by_name(values)
        if unknown := given.keys() - names:
            raise DataError(f"the data has no pair {min(unknown)}; it has {', '.join(names)}")
        result = values.copy()
        for a, b in combinations_with_replacement(range(len(values)), 2):
            result[a, b] = result[b, a] = given.get(self.name(a, b), values[a, b])
        return result


def bonds(frame: Frame) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """The two atoms and the length of each bond within REACH."""
    search = NeighborList(cutoff=REACH, full_list=False, n_threads=1)
    box = complete_cell(frame.cell * frame.pbc[:, None])
    i, j, lengths = search.compute(frame.positions, box, frame.pbc, "ijd")
    return i.astype(np.intp), j.astype(np.intp), lengths


def survey(frames: Sequence[Frame], numbers: Sequence[int]) -> Pairs:
    """Raises DataError if atoms overlap, or if none has a neighbour."""
    count = len(numbers)
    site_of = np.zeros(len(chemical_symbols), int)
    site_of[list(numbers)] = range(count)
    histogram = np.zeros(count * count * _BINS)
    spacings = []
    for frame in frames:
        i, j, r = bonds(frame)
        if not len(r):
            continue
        if r[k := r.argmin()] < TOO_CLOSE:
            raise DataError(f"{frame.origin}: atoms {i[k]} and {j[k]} are {r[k]:.3g} Å apart")
        sites = site_of[frame.numbers]
        bins = np.minimum((r * (_BINS / REACH)).astype(int), _BINS - 1)
        np.add.at(histogram, (sites[i] * count + sites[j]) * _BINS + bins, 1.0)
        nearest = np.full(len(frame), REACH)
        np.minimum.at(nearest, i, r)
        np.minimum.at(nearest, j, r)
        spacings.append(np.median(nearest))
    if not spacings:
        raise DataError(f"no atom in the data has a neighbour within {REACH:g} Å")
    halves = histogram.reshape(count, count, _BINS) / sum(map(len, frames))
    spacing = float(np.median(spacings))
    pairs = Pairs(tuple(numbers), halves + halves.swapaxes(0, 1), spacing, np.zeros(0))
    contact = np.maximum(_FARTHEST_CONTACT * pairs.covalent, spacing)
    inner = np.minimum(pairs.shortest, contact)
    # Unlike atoms will come as close as like ones, even if the data has mixed them only cold.
    return replace(pairs, inner=np.minimum(inner, np.add.outer(*[inner.diagonal() / 2] * 2)))
