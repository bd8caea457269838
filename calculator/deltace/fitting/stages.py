"""The linear fits that lead to a model: those that learn the radial functions, and the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltace.arrays import Floats
from deltace.fitting.basis import Basis
from deltace.fitting.equations import Columns
from deltace.fitting.examples import FORCES, Example, label_sizes, sample, subtract, with_trust
from deltace.fitting.learning import RadialStep, orthonormal_mixing, varied_columns
from deltace.fitting.selection import pruned
from deltace.fitting.sizing import Sizing
from deltace.fitting.solver import Solution
from deltace.fitting.team import Team
from deltace.fitting.terms import Channel, Terms
from deltace.fitting.training import Training
from deltace.fitting.tuning import Tuner, loss

_DAMPINGS = (2e-6, 3e-8)  # of the first and the last step


class Fit(NamedTuple):
    basis: Basis
    solution: Solution


@dataclass(frozen=True)
class Stages:
    training: Training
    sizing: Sizing
    tuner: Tuner
    team: Team

    def _basis(self, cutoffs: Floats, many: Terms, known: dict[Channel, Floats]) -> Basis:
        pairs, sizing = self.training.pairs, self.sizing
        mixing = orthonormal_mixing(many.channels, known, pairs, sizing.resolution)
        return Basis(pairs, cutoffs, sizing.pair_count, many, mixing)

    def _fit(self, basis: Basis, examples: Sequence[Example], purpose: str, steps: int) -> Fit:
        equations = self.team.equations(Columns(basis.design_model()), examples, purpose)
        return Fit(basis, self.tuner.improved(basis, self.tuner.first(basis, equations), steps))

    def trusted(self, examples: Sequence[Example], fit: Fit | None) -> list[Example]:
        """Judged by the errors of a fit, or before there is one, by the labels themselves."""
        if not self.sizing.settings.robust:
            return list(examples)
        rest = subtract(examples, fit.basis.model(fit.solution.weights)) if fit else examples
        return with_trust(examples, label_sizes(rest))

    def _learned(self, fit: Fit, examples: Sequence[Example], dampings: Floats) -> Fit:
        """One step for each damping, which grows wherever a step does harm."""
        caution = 1.0
        for damping in dampings if fit.basis.many.terms else ():
            columns = varied_columns(fit.basis, fit.solution.weights)
            step = RadialStep(*fit, self.team.equations(columns, examples, "radial functions"))
            for _ in range(3):
                basis = step.taken(caution * damping)
                linear = self.team.equations(Columns(basis.design_model()), examples, "weights")
                solution = self.tuner.improved(basis, replace(fit.solution, equations=linear), 1)
                if loss(solution) < loss(fit.solution) + 0.01:
                    break
                caution *= 10
            else:
                return fit
            fit = Fit(basis, solution)
        return fit

    def radials(self, cutoffs: Floats) -> Fit:
        """A modest basis with its radial functions learned: on a small sample, then a larger."""
        basis = self._basis(cutoffs, self.sizing.learning_terms(), {})
        dampings = np.array_split(np.geomspace(*_DAMPINGS, self.sizing.radial_steps), 2)
        fit = None
        for share, part in zip((0.4, 1.0), dampings, strict=True):
            drawn = sample(self.training.examples, int(share * self.sizing.size.atoms))
            examples = self.trusted(self.training.without_repulsion(drawn, cutoffs), fit)
            fit = self._fit(fit.basis if fit else basis, examples, "weights", 4)
            fit = self._learned(fit, examples, part)
        assert fit
        return fit

    def weights(self, many: Terms, learned: Fit) -> Fit:
        """Fits all the data, and keeps the candidate functions that are worth their time."""
        cutoffs = learned.basis.cutoffs
        examples = self.training.without_repulsion(self.training.examples, cutoffs)
        basis = self._basis(cutoffs, many, learned.basis.mixing)
        solution = self._fit(basis, self.trusted(examples, learned), "all data", 5).solution
        solution = self.tuner.with_best_energy_share(solution)
        if (strength := self.sizing.settings.prior) != 1:
            solution = replace(solution, precisions=strength * solution.precisions)
        if budget := self.sizing.settings.functions:
            return Fit(basis, pruned(basis, solution, 0.0, budget - 1))
        price = self.sizing.price(solution.errors[FORCES])
        return Fit(basis, pruned(basis, solution, price, None))
