"""The linear fits that lead to a model: those that learn the radial functions, and the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

from deltace.arrays import Floats
from deltace.fitting.basis import Basis
from deltace.fitting.equations import Columns, Equations
from deltace.fitting.examples import FORCES, Example, label_sizes, sample, subtract, with_trust
from deltace.fitting.learning import RadialStep, orthonormal_mixing, varied_columns
from deltace.fitting.mixtures import Guess, Mixtures, blind_mixing
from deltace.fitting.selection import pruned
from deltace.fitting.sizing import Sizing
from deltace.fitting.solver import Solution
from deltace.fitting.team import Team
from deltace.fitting.terms import Channel, Terms
from deltace.fitting.training import Training
from deltace.fitting.tuning import Tuner, loss
from deltace.fitting.validation import with_validated_prior

_WIDE = 3000  # columns; beyond this, the last steps of tuning the prior take too long
_GUESSED = 0.35  # atoms in guessed mixtures, for each in a sample of an alloy's data


class Fit(NamedTuple):
    basis: Basis
    solution: Solution


@dataclass(frozen=True)
class Stages:
    training: Training
    sizing: Sizing
    tuner: Tuner
    team: Team
    has_plain_damping: ClassVar[bool] = False  #: See RadialStep.

    def _basis(self, cutoffs: Floats, many: Terms, known: dict[Channel, Floats]) -> Basis:
        pairs, sizing = self.training.pairs, self.sizing
        mixing = orthonormal_mixing(many.channels, known, pairs, sizing.resolution)
        return Basis(pairs, cutoffs, sizing.pair_count, many, mixing)

    def _equations(self, columns: Columns, examples: Sequence[Example], purpose: str) -> Equations:
        equations = self.team.equations(columns, examples, purpose)
        guesses = [item for item in examples if isinstance(item, Guess)]
        equations.counts[FORCES] -= sum(item.row_counts()[FORCES] for item in guesses)
        return equations

    def _fit(self, basis: Basis, examples: Sequence[Example], purpose: str, steps: int) -> Fit:
        equations = self._equations(Columns(basis.design_model()), examples, purpose)
        return Fit(basis, self.tuner.improved(basis, self.tuner.first(basis, equations), steps))

    def trusted(self, examples: Sequence[Example], fit: Fit | None) -> list[Example]:
        """Judged by the errors of a fit, or before there is one, by the labels themselves."""
        if not self.sizing.settings.robust:
            return list(examples)
        rest = subtract(examples, fit.basis.model(fit.solution.weights)) if fit else examples
        return with_trust(examples, label_sizes(rest))

    def _sample(self, atoms: int, cutoffs: Floats, fit: Fit | None) -> list[Example]:
        drawn = sample(self.training.examples, atoms)
        return self.trusted(self.training.without_repulsion(drawn, cutoffs), fit)

    @cached_property
    def _mixtures(self) -> Mixtures | None:
        pairs, sizing = self.training.pairs, self.sizing
        if not pairs.is_alloy:
            return None
        many, cutoffs = sizing.plain_terms(), sizing.cutoffs()
        mixing = blind_mixing(many.channels, sizing.elements, sizing.resolution)
        basis = Basis(pairs, cutoffs, sizing.pair_count, many, mixing)
        examples = self._sample(2 * sizing.size.atoms, cutoffs, None)
        equations = self._equations(Columns(basis.design_model()), examples, "mixtures")
        return Mixtures.fitted(basis, equations, self.tuner) if equations.counts[FORCES] else None

    def _guesses(self, examples: Sequence[Example], fit: Fit) -> list[Example]:
        """To join the examples, if they are of an alloy."""
        if not (mixtures := self._mixtures):
            return []
        atoms = min(sum(len(item.frame) for item in examples), self.sizing.size.atoms)
        return mixtures.guesses(examples, int(_GUESSED * atoms), fit.solution.errors[FORCES])

    def _learned(self, fit: Fit, examples: Sequence[Example], dampings: Floats) -> Fit:
        """One step for each damping, which grows wherever a step does harm."""
        caution = 1.0
        for damping in dampings if fit.basis.many.terms else ():
            columns = varied_columns(fit.basis, fit.solution.weights)
            joint = self._equations(columns, examples, "radial functions")
            step = RadialStep(*fit, joint, self.has_plain_damping)
            for _ in range(3):
                basis = step.taken(caution * damping)
                linear = self._equations(Columns(basis.design_model()), examples, "weights")
                solution = self.tuner.improved(basis, replace(fit.solution, equations=linear), 1)
                if loss(solution) < loss(fit.solution) + 0.01:
                    break
                caution *= 10
            else:
                return fit
            fit = Fit(basis, solution)
        return fit

    def radials(self, cutoffs: Floats) -> Fit:
        """A modest basis with its radial functions learned."""
        fit = None
        for many, atoms, dampings in self.sizing.learning_rounds():
            basis = self._basis(cutoffs, many, fit.basis.mixing if fit else {})
            examples = self._sample(atoms, cutoffs, fit)
            fit = self._fit(basis, examples, "weights", 4)
            if guesses := self._guesses(examples, fit):
                examples += guesses
                fit = self._fit(basis, examples, "weights", 4)
            fit = self._learned(fit, examples, dampings)
        assert fit
        return fit

    def _last_solution(self, basis: Basis, examples: list[Example], learned: Fit) -> Solution:
        steps = 5 if basis.width < _WIDE else 3
        fit = self._fit(basis, examples + self._guesses(examples, learned), "all data", steps)
        return with_validated_prior(*fit, examples)

    def weights(self, many: Terms, learned: Fit) -> Fit:
        """Fits all the data, and keeps the candidate functions that are worth their time."""
        cutoffs = learned.basis.cutoffs
        examples = self.training.without_repulsion(self.training.examples, cutoffs)
        basis = self._basis(cutoffs, many, learned.basis.mixing)
        solution = self._last_solution(basis, self.trusted(examples, learned), learned)
        solution = self.tuner.with_best_energy_share(solution)
        if (strength := self.sizing.settings.prior) != 1:
            solution = replace(solution, precisions=strength * solution.precisions)
        if budget := self.sizing.settings.functions:
            return Fit(basis, pruned(basis, solution, 0.0, budget - 1))
        price = self.sizing.price(solution.errors[FORCES])
        return Fit(basis, pruned(basis, solution, price, None))
