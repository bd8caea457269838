"""The stages of a potential's fit, with what differs where labels are few and have little noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.fitting import prior
from deltace.fitting.basis import Basis
from deltace.fitting.equations import Equations
from deltace.fitting.examples import Example
from deltace.fitting.pairs import REACH
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.response.basis import ResponseBasis
from deltace.fitting.response.channels import principal_mixing
from deltace.fitting.response.examples import NEUTRALITY, SLOPES, VALUE
from deltace.fitting.settings import SIZES, Settings, Size
from deltace.fitting.sizing import Round, Sizing
from deltace.fitting.solver import Solution
from deltace.fitting.stages import Fit, Stages
from deltace.fitting.terms import Channel, Terms, lowest_terms
from deltace.fitting.training import Training
from deltace.fitting.tuning import Tuner

_ARM = 3.0  # Å; a stray charge counts as its dipole over this distance
_TOP_L = 7
_ORDER = 4
_MOST_STEPS = 10
_STEPS_PER_LABEL = 6  # for each parameter of the radial functions
_STRIDE = 0.3  # the likely change of a radial function in one step, for each element
_SHARE = 0.6  # of a potential's number of functions
_CHEAPER = 0.2  # run time counts for less than in a potential, which runs at every step
_LEARNING_ROWS = 8000
_FIRST_STRENGTH = 1e4  # From a weak prior, the evidence can climb to a fit through every label.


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
    #: Whether no frame of any response is periodic, so that no cutoff can reach an image.
    is_open: bool

    @property
    def size(self) -> Size:
        return SIZES[self.settings.size]

    @property
    def pair_count(self) -> int:
        return 12 if self.elements <= 4 else 6

    @property
    def resolution(self) -> int:
        return 9 if self.elements <= 2 else 7 if self.elements <= 4 else 5

    @cached_property
    def _order(self) -> int:
        """Molecules of three atoms have no use for more than two densities."""
        most = max(
            np.inf if item.frame.pbc.any() else len(item.frame) for item in self.training.examples
        )
        return self.settings.order or int(np.clip(most - 1, 2, _ORDER))

    @cached_property
    def _rows(self) -> int:
        return sum(sum(item.row_counts()) for item in self.training.examples)

    def atoms_for(self, rows: int) -> int:
        """The number of atoms that bring so many labels."""
        return int(rows / self._rows * sum(len(item.frame) for item in self.training.examples))

    def _terms(self, count: int, degree: float = np.inf, *, learning: bool = False) -> Terms:
        most = self.elements * self.resolution
        radials = self.size.radials[:5] if learning else [n + 3 for n in self.size.radials[:-1]]
        if self._order == 2 and not learning:
            radials = [most] * (_TOP_L + 1)
        degrees = {
            Channel(l, n): 2 + (l + n) / 2
            for l, radial_count in enumerate(radials[: _TOP_L + 1])
            for n in range(min(radial_count, most))
        }
        return lowest_terms(degrees, self._order, count, degree, self.training.inputs)

    def _count(self, for_one_element: int, atoms: float = np.inf) -> int:
        """The prior lets the functions outnumber the labels."""
        return int(
            min(_SHARE * for_one_element * min(self.elements, 4) ** 0.5, 3 * self._rows)
            / self.elements
        )

    def learning_rounds(self) -> list[Round]:
        """Few labels get few steps, since each fits some of their noise."""
        many = self._terms(self._count(int(1.5 * self.size.learning)), learning=True)
        if (steps := self.settings.radial_steps) is None:
            parameters = max(len(many.channels), 1) * self.elements**2 * self.resolution
            steps = min(_MOST_STEPS, _STEPS_PER_LABEL * self._rows // parameters)
        dampings = np.full(steps, (_STRIDE * self.elements) ** -2)
        return [Round(many, self.atoms_for(_LEARNING_ROWS), dampings)]

    def cutoffs(self) -> Floats:
        """Induction falls off slowly, so a polarizability reaches across molecules and clusters.

        Other cutoffs are never so long that a molecule in a box would reach its images.
        """
        pairs, usual = self.training.pairs, super().cutoffs()
        if not self.is_open or _core.Input.TRACE not in self.training.inputs:
            return np.minimum(usual, longest_cutoff(self.settings))
        neighbours = min(self.size.neighbours, 0.98 * pairs.histogram.sum())
        across = round(min(1.25 * pairs.reach_for(neighbours), REACH), 2)
        return pairs.overridden(np.maximum(usual, across), self.settings.cutoff)

    def price(self, force_error: float) -> float:
        return _CHEAPER * self.size.price


@dataclass(frozen=True)
class ResponseTuner(Tuner):
    def first(self, basis: Basis, equations: Equations) -> Solution:
        """A function that the data hardly touches gets only half way to making up for that."""
        solution = super().first(basis, equations)
        fitted = solution.columns % basis.site_width > 0
        logs = np.log(solution.precisions)
        if fitted.any():
            logs[fitted] = (logs[fitted] + logs[fitted].mean()) / 2 + np.log(_FIRST_STRENGTH)
        return replace(solution, precisions=np.exp(logs))

    def improved(self, basis: Basis, solution: Solution, steps: int) -> Solution:
        """The noise too is that of the greatest evidence."""
        assert isinstance(basis, ResponseBasis)
        if not len(solution.columns):
            return solution
        traits, counts = basis.traits(solution), solution.equations.counts
        for _ in range(round(1.5 * steps)):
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
    sizing: ResponseSizing
    has_plain_damping: ClassVar[bool] = True
    _principal: dict[bytes, dict[Channel, Floats]] = field(default_factory=dict)

    def _basis(self, cutoffs: Floats, many: Terms, known: dict[Channel, Floats]) -> Basis:
        if (key := cutoffs.tobytes()) not in self._principal:
            frames = [item.frame for item in self.training.examples]
            self._principal[key] = principal_mixing(
                frames, self.training.pairs, cutoffs, self.sizing.resolution, _TOP_L
            )
        return ResponseBasis(**vars(super()._basis(cutoffs, many, self._principal[key] | known)))

    def _guesses(self, examples: Sequence[Example], fit: Fit) -> list[Example]:
        return []

    def _last_solution(self, basis: Basis, examples: list[Example], learned: Fit) -> Solution:
        return self._fit(basis, examples, "all data", 5).solution

    def trusted(self, examples: Sequence[Example], fit: Fit | None) -> list[Example]:
        return super().trusted(examples, fit) if fit else list(examples)

    def quick(self, examples: Sequence[Example], cutoffs: Floats) -> Fit:
        """With the modest basis, and radial functions as they come."""
        basis = self._basis(cutoffs, self.sizing.learning_rounds()[0].many, {})
        return self._fit(basis, examples, "trial", 4)
