"""The stages of a potential's fit, with what differs for a response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.fitting import prior
from deltace.fitting.basis import Basis
from deltace.fitting.examples import Example
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.response.basis import ResponseBasis
from deltace.fitting.response.examples import NEUTRALITY, SLOPES, VALUE
from deltace.fitting.settings import SIZES, Settings
from deltace.fitting.sizing import Sizing
from deltace.fitting.solver import Solution
from deltace.fitting.stages import Fit, Stages
from deltace.fitting.terms import Channel, Terms, lowest_terms
from deltace.fitting.training import Training
from deltace.fitting.tuning import Tuner

_ARM = 3.0  # Å; a stray charge counts as its dipole over this distance


def longest_cutoff(settings: Settings) -> float:
    given = settings.cutoff
    if isinstance(given, float):
        return given
    return max(
        [SIZES[settings.size].cutoffs[1], *(given.values() if isinstance(given, Mapping) else ())]
    )


@dataclass(frozen=True)
class ResponseTraining(Training):
    """The offsets are the elements' fixed charges."""

    inputs: Sequence[_core.Input]

    def without_repulsion(self, examples: Sequence[Example], cutoffs: Floats) -> list[Example]:
        return list(examples)

    def repulsion(self, cutoffs: Floats) -> Repulsion:
        """A response's basis makes no use of it."""
        return self._unscaled()


@dataclass(frozen=True)
class ResponseSizing(Sizing):
    training: ResponseTraining

    @property
    def _is_molecular(self) -> bool:
        """The larger bases of molecules need the many labels that forces bring."""
        return False

    def _terms(self, count: int, degree: float = np.inf, *, learning: bool = False) -> Terms:
        degrees = {
            Channel(l, n): 1 + 0.6 * l + 0.7 * n
            for l, radials in enumerate(self.size.radials)
            for n in range(radials + 1)
        }
        return lowest_terms(degrees, self.settings.order or 4, count, degree, self.training.inputs)

    def _count(self, for_one_element: int, atoms: float = np.inf) -> int:
        rows = float(sum(sum(item.row_counts()) for item in self.training.examples))
        total = min(for_one_element, rows * (2 if atoms == np.inf else 0.5))
        return int(total / self.elements)

    def cutoffs(self) -> Floats:
        """Never so long that a molecule in a box would reach its images."""
        return np.minimum(super().cutoffs(), longest_cutoff(self.settings))

    def price(self, force_error: float) -> float:
        return self.size.price


@dataclass(frozen=True)
class ResponseTuner(Tuner):
    def improved(self, basis: Basis, solution: Solution, steps: int) -> Solution:
        """Labels are few, so their noise too is that of the greatest evidence."""
        assert isinstance(basis, ResponseBasis)
        traits, counts = basis.traits()[solution.columns], solution.equations.counts
        for _ in range(2 * steps):
            weights, determined = solution.weights, solution.determined
            free = max(1 - determined.sum() / counts[[VALUE, SLOPES]].sum(), 0.02)
            noises = np.sqrt(solution.squares(weights) / np.maximum(counts, 1) / free + 1e-14)
            balance = self.balance(counts, noises)
            tied = _ARM**2 * balance[VALUE] or balance[SLOPES]
            balance[NEUTRALITY] = min(balance[NEUTRALITY], tied)
            precisions = prior.updated(
                solution.bounded_precisions, traits, weights[solution.columns], determined
            )
            solution = replace(solution, precisions=precisions, balance=balance)
        return solution

    def with_best_energy_share(self, solution: Solution) -> Solution:
        return solution


@dataclass(frozen=True)
class ResponseStages(Stages):
    def _basis(self, cutoffs: Floats, many: Terms, known: dict[Channel, Floats]) -> Basis:
        return ResponseBasis(**vars(super()._basis(cutoffs, many, known)))

    def trusted(self, examples: Sequence[Example], fit: Fit | None) -> list[Example]:
        return super().trusted(examples, fit) if fit else list(examples)

    def _guesses(self, examples: Sequence[Example], fit: Fit) -> list[Example]:
        return []

    def _last_solution(self, basis: Basis, examples: list[Example], learned: Fit) -> Solution:
        return self._fit(basis, examples, "all data", 5).solution

    def quick(self, examples: Sequence[Example], cutoffs: Floats) -> Fit:
        """With the modest basis, and radial functions as they come."""
        basis = self._basis(cutoffs, self.sizing.learning_rounds()[0].many, {})
        return self._fit(basis, examples, "labels", 3)
