"""The linear fits that lead to a model: for the cutoff, for the radial functions, and the last."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltace.arrays import Floats
from deltace.errors import DeltaceError
from deltace.fitting.basis import Basis
from deltace.fitting.equations import Columns
from deltace.fitting.examples import Example, label_sizes, sample, subtract, with_trust
from deltace.fitting.learning import RadialStep, orthonormal_mixing, varied_columns
from deltace.fitting.sizing import Sizing
from deltace.fitting.solver import Solution
from deltace.fitting.team import Team
from deltace.fitting.terms import Channel, Terms
from deltace.fitting.training import Training
from deltace.fitting.tuning import Tuner, loss

_CUTOFF_FACTORS = (0.76, 0.84, 0.92, 1.0, 1.1, 1.2)
_USUAL_NEIGHBOURS = 45
_USUAL_CUTOFFS = (4.0, 5.5)  # Å
_FIXED_COST = 20  # the run time that does not depend on the cutoff, in neighbours
_FIRST_DAMPING = 1e-5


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
        mixing = orthonormal_mixing(many.channels, known, len(cutoffs), sizing.resolution)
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

    def _cutoff_candidates(self) -> list[Floats]:
        pairs, given = self.training.pairs, self.sizing.settings.cutoff
        usual = float(np.clip(pairs.reach_for(_USUAL_NEIGHBOURS), *_USUAL_CUTOFFS))
        usual = max(usual, 1.6 * pairs.spacing)
        candidates = [pairs.overridden(pairs.cutoffs(usual * f), given) for f in _CUTOFF_FACTORS]
        if (short := candidates[0] < 1.2 * pairs.inner).any():
            a, b = np.argwhere(short)[0]
            raise DeltaceError(
                f"the cutoff of {pairs.name(a, b)} must be at least {1.2 * pairs.inner[a, b]:.3g} "
                "Å, a fifth more than its shortest distance"
            )
        return list(np.unique(candidates, axis=0))

    def cutoffs(self) -> Floats:
        """Those with which a small basis does best for its run time."""
        candidates = self._cutoff_candidates()
        if len(candidates) == 1:
            return candidates[0]
        drawn = self.trusted(sample(self.training.examples, self.sizing.scouting_atoms), None)
        many, scores = self.sizing.scouting_terms(), []
        for cutoffs in candidates:
            examples = self.training.without_repulsion(drawn, cutoffs)
            fit = self._fit(self._basis(cutoffs, many, {}), examples, "cutoff", 2)
            fit = self._learned(fit, examples, min(2, self.sizing.radial_steps))
            cost = np.log2(_FIXED_COST + self.training.pairs.neighbours(cutoffs))
            scores.append(loss(fit.solution) + self.sizing.size.price * cost)
        return candidates[int(np.argmin(scores))]

    def _learned(self, fit: Fit, examples: Sequence[Example], steps: int) -> Fit:
        damping = _FIRST_DAMPING
        for _ in range(steps if fit.basis.many.terms else 0):
            columns = varied_columns(fit.basis, fit.solution.weights)
            step = RadialStep(*fit, self.team.equations(columns, examples, "radial functions"))
            for _ in range(3):
                basis = step.taken(damping)
                linear = self.team.equations(Columns(basis.design_model()), examples, "weights")
                solution = self.tuner.improved(basis, replace(fit.solution, equations=linear), 1)
                if loss(solution) < loss(fit.solution) + 0.005:
                    break
                damping *= 10
            else:
                return fit
            fit, damping = Fit(basis, solution), damping / 3
        return fit

    def radials(self, cutoffs: Floats) -> Fit:
        """A modest basis on a sample of the data, with its radial functions learned."""
        drawn = sample(self.training.examples, self.sizing.learning_atoms)
        examples = self.trusted(self.training.without_repulsion(drawn, cutoffs), None)
        basis = self._basis(cutoffs, self.sizing.learning_terms(), {})
        fit = self._fit(basis, examples, "weights", 3)
        examples = self.trusted(examples, fit)
        fit = self._fit(basis, examples, "weights", 4)
        return self._learned(fit, examples, self.sizing.radial_steps)

    def weights(self, many: Terms, learned: Fit) -> Fit:
        """All candidate functions on all the data."""
        cutoffs = learned.basis.cutoffs
        examples = self.training.without_repulsion(self.training.examples, cutoffs)
        basis = self._basis(cutoffs, many, learned.basis.mixing)
        solution = self._fit(basis, self.trusted(examples, learned), "all data", 5).solution
        solution = self.tuner.with_best_energy_share(solution)
        if (strength := self.sizing.settings.prior) != 1:
            solution = replace(solution, precisions=strength * solution.precisions)
        return Fit(basis, solution)
