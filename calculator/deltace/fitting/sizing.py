"""How large each stage's basis is, given the data, the settings and the memory."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltace.arrays import Floats
from deltace.errors import DeltaceError
from deltace.fitting.equations import CHUNK_ROWS
from deltace.fitting.settings import SIZES, Settings, Size
from deltace.fitting.terms import Channel, Terms, lowest_terms
from deltace.fitting.training import Training
from deltace.memory import memory_limit

_PERIODIC_NOISE = 0.01  # eV/Å; forces in crystals and liquids are seldom converged further
_HIGHEST_PRICE = 0.25
_PLAIN_FUNCTIONS = 100  # for each element, in the model that guesses at an alloy's mixtures
_MATRICES = 7  # three normal matrices, and the solver's copies
_MOST_FUNCTIONS = 40_000  # over all elements

# A molecule has few neighbours and labels without noise, so much more is affordable and of use.
_MOLECULAR_SIZES = {
    name: SIZES[name]._replace(radials=radials, learning=learning, atoms=atoms, candidates=most)
    for name, radials, learning, atoms, most in [
        ("small", (3, 3, 3, 2, 2, 1, 1), 400, 5000, 1000),
        ("medium", (4, 4, 4, 3, 3, 3, 2, 2, 1), 1300, 9000, 4200),
        ("large", (5, 5, 5, 4, 4, 4, 3, 3, 2), 2000, 16000, 5400),
    ]
}


class Round(NamedTuple):
    """Of learning the radial functions."""

    many: Terms
    atoms: int
    dampings: Floats


@dataclass(frozen=True)
class Sizing:
    training: Training
    settings: Settings
    threads: int

    @property
    def size(self) -> Size:
        return (_MOLECULAR_SIZES if self._is_molecular else SIZES)[self.settings.size]

    @property
    def _is_molecular(self) -> bool:
        return self.training.pairs.is_molecular

    @property
    def elements(self) -> int:
        return len(self.training.offsets)

    @property
    def pair_count(self) -> int:
        return 14 if self.elements <= 4 else 8

    @property
    def resolution(self) -> int:
        """Polynomials in each learned radial function."""
        return 10 if self.elements == 1 else 7 + self._is_molecular if self.elements <= 4 else 5

    @property
    def dampings(self) -> Floats:
        """One for each step of learning the radial functions."""
        steps = self.settings.radial_steps
        if steps is None:
            steps = 10 if self._is_molecular else 8 if self.elements == 1 else 6
        return np.geomspace(2e-6, 1e-9 if self._is_molecular else 3e-8, steps)

    def _terms(self, count: int, degree: float = np.inf, *, learning: bool = False) -> Terms:
        """Learned radial functions do so much that angular detail is worth more than their number.

        Several elements need more of them, which then raise the degree less. Molecules gain most
        from sharp angles, at a low order.
        """
        molecular = self._is_molecular
        growth = min(self.elements, 3) ** (0.5 if molecular else 0.25)

        def degree_of(l: int, n: int) -> float:
            return 1.7 + 0.1 * l + 0.04 * l**2 + n if molecular else 1 + 0.4 * l + n / growth

        degrees = {
            Channel(l, n): degree_of(l, n)
            for l, radials in enumerate(self.size.radials)
            for n in range(radials if learning else round(growth * radials))
        }
        return lowest_terms(degrees, self.settings.order or (4 if molecular else 5), count, degree)

    def _count(self, for_one_element: int, atoms: float = np.inf) -> int:
        """Functions for each element; fewer than the labels of so many atoms can determine."""
        examples = self.training.examples
        rows = float(sum(sum(item.row_counts()) for item in examples))
        rows *= min(1, atoms / sum(len(item.frame) for item in examples))
        most = rows / (3 if self._is_molecular else 6)
        return int(min(for_one_element * min(self.elements, 4) ** 0.5, most) / self.elements)

    def cutoffs(self) -> Floats:
        """Far enough for the size's number of neighbours, or in molecules for most of them."""
        pairs, size = self.training.pairs, self.size
        neighbours = min(size.neighbours, 0.7 * pairs.histogram.sum())
        usual = np.clip(pairs.reach_for(neighbours), *size.cutoffs)
        usual = max(usual, 1.6 * pairs.spacing)
        cutoffs = pairs.overridden(pairs.cutoffs(usual), self.settings.cutoff)
        for a, b in np.argwhere(cutoffs < 1.2 * pairs.inner):
            raise DeltaceError(
                f"the cutoff of {pairs.name(a, b)} must be at least {1.2 * pairs.inner[a, b]:.3g} "
                "Å, a fifth more than its shortest distance"
            )
        return cutoffs

    def price(self, force_error: float) -> float:
        """Run time counts for more once errors are near those of the labels themselves."""
        periodic = any(item.frame.pbc.any() for item in self.training.examples)
        factor = 1 + periodic * min(_PERIODIC_NOISE / force_error, 1.5) ** 2
        return min(factor * self.size.price, _HIGHEST_PRICE)

    def learning_rounds(self) -> list[Round]:
        """First on a small sample, then on a larger. For molecules the basis grows as well."""
        size, atoms = self.size, int(0.4 * self.size.atoms)
        counts = [
            self._count(min(size.learning, SIZES[self.settings.size].learning), atoms),
            self._count(size.learning, size.atoms),
        ]
        terms = {count: self._terms(count, learning=True) for count in {*counts}}
        first, last = np.array_split(self.dampings, 2)
        return [Round(terms[counts[0]], atoms, first), Round(terms[counts[1]], size.atoms, last)]

    def plain_terms(self) -> Terms:
        return self._terms(min(_PLAIN_FUNCTIONS, self._count(self.size.learning)), learning=True)

    def candidate_terms(self) -> Terms:
        """Raises DeltaceError, before any work, if they would not fit in memory."""
        settings = self.settings
        if settings.degree is None:
            count = max(self._count(self.size.candidates), int(1.5 * (settings.functions or 0)))
            self._require_memory(count, "")
            return self._terms(count)
        count = 1000
        while len((terms := self._terms(count, settings.degree)).terms) >= count:
            self._require_memory(count, "more than ")
            count *= 3
        self._require_memory(len(terms.terms), "")
        return terms

    def _require_memory(self, count: int, more_than: str) -> None:
        width = self.elements * (count + self.elements * self.pair_count + 1)
        largest = max(len(item.labels) for item in self.training.examples)
        rows = (CHUNK_ROWS + largest) * (1 + self.threads)
        needed, limit = 8 * width * (_MATRICES * width + rows), memory_limit()
        if needed > limit or width > _MOST_FUNCTIONS:
            raise DeltaceError(
                f"a basis of {more_than}{width:,} functions needs {more_than}"
                f"{needed / 1e9:,.1f} GB of memory; the limits are {limit / 1e9:.1f} GB and "
                f"{_MOST_FUNCTIONS:,} functions. Lower size, functions, order or degree"
            )
