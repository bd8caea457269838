"""How large each stage's basis is, given the data, the settings and the memory."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deltace.arrays import Floats
from deltace.errors import DeltaceError
from deltace.fitting.equations import CHUNK_ROWS
from deltace.fitting.settings import SIZES, Settings, Size
from deltace.fitting.terms import Channel, Terms, lowest_terms
from deltace.fitting.training import Training

_ORDER = 5
_DEGREE_OF_L = 0.4  # learned radial functions do so much that angular detail is worth more
_PERIODIC_NOISE = 0.01  # eV/Å; forces in crystals and liquids are seldom converged further
_HIGHEST_PRICE = 0.25
_ROWS_PER_FUNCTION = 6
_MATRICES = 7  # three normal matrices, and the solver's copies
_MOST_FUNCTIONS = 40_000  # over all elements


def memory_limit() -> int:
    """Bytes: the machine's, or less in a container or a batch job."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    group = Path("/sys/fs/cgroup/memory.max")
    text = group.read_text().strip() if os.access(group, os.R_OK) else ""
    return min(limit, int(text)) if text.isdecimal() else limit


@dataclass(frozen=True)
class Sizing:
    training: Training
    settings: Settings
    threads: int

    @property
    def size(self) -> Size:
        return SIZES[self.settings.size]

    @property
    def elements(self) -> int:
        return len(self.training.offsets)

    @property
    def pair_count(self) -> int:
        return 14 if self.elements <= 4 else 8

    @property
    def resolution(self) -> int:
        """Polynomials in each learned radial function."""
        return 10 if self.elements == 1 else 7 if self.elements <= 4 else 5

    @property
    def radial_steps(self) -> int:
        given = self.settings.radial_steps
        return (8 if self.elements == 1 else 6) if given is None else given

    def _terms(self, count: int, degree: float = np.inf, *, learning: bool = False) -> Terms:
        """Several elements need more radial functions, which then raise the degree less."""
        growth = min(self.elements, 3) ** 0.25
        degrees = {
            Channel(l, n): 1 + _DEGREE_OF_L * l + n / growth
            for l, radials in enumerate(self.size.radials)
            for n in range(radials if learning else round(growth * radials))
        }
        return lowest_terms(degrees, self.settings.order or _ORDER, count, degree)

    def _count(self, for_one_element: int, atoms: float = np.inf) -> int:
        """Functions for each element; fewer than the labels of so many atoms can determine."""
        examples = self.training.examples
        rows = float(sum(sum(item.row_counts()) for item in examples))
        rows *= min(1, atoms / sum(len(item.frame) for item in examples))
        total = min(for_one_element * min(self.elements, 4) ** 0.5, rows / _ROWS_PER_FUNCTION)
        return int(total / self.elements)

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

    def learning_terms(self) -> Terms:
        return self._terms(self._count(self.size.learning, self.size.atoms / 3), learning=True)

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
