"""How large each stage's basis is, given the data, the settings and the memory."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deltace.errors import DeltaceError
from deltace.fitting.equations import CHUNK_ROWS
from deltace.fitting.settings import SIZES, Settings, Size
from deltace.fitting.terms import Channel, Terms, lowest_terms
from deltace.fitting.training import Training

_ORDER = 5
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

    scouting_atoms = 2500
    learning_atoms = 12000
    resolution = 10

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
    def radial_steps(self) -> int:
        return 6 if self.settings.radial_steps is None else self.settings.radial_steps

    def _terms(self, count: int, order: int, degree: float = np.inf) -> Terms:
        """Several elements need more radial functions, which then raise the degree less."""
        growth = min(self.elements, 3) ** 0.4
        degrees = {
            Channel(l, n): 1 + l + n / growth
            for l, radials in enumerate(self.size.radials)
            for n in range(round(growth * radials))
        }
        return lowest_terms(degrees, min(order, self.settings.order or order), count, degree)

    def _count(self, for_one_element: int, atoms: float = np.inf) -> int:
        """Functions for each element; fewer than the labels of so many atoms can determine."""
        examples = self.training.examples
        rows = float(sum(sum(item.row_counts()) for item in examples))
        rows *= min(1, atoms / sum(len(item.frame) for item in examples))
        total = min(for_one_element * min(self.elements, 4) ** 0.5, rows / _ROWS_PER_FUNCTION)
        return int(total / self.elements)

    def scouting_terms(self) -> Terms:
        return self._terms(self._count(150, self.scouting_atoms / 3), 4)

    def learning_terms(self) -> Terms:
        return self._terms(self._count(self.size.learning, self.learning_atoms / 3), 4)

    def candidate_terms(self) -> Terms:
        """Raises DeltaceError, before any work, if they would not fit in memory."""
        settings = self.settings
        order = settings.order or _ORDER
        if settings.degree is None:
            count = max(self._count(self.size.candidates), int(1.5 * (settings.functions or 0)))
            self._require_memory(count, "")
            return self._terms(count, order)
        count = 1000
        while len((terms := self._terms(count, order, settings.degree)).terms) >= count:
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
