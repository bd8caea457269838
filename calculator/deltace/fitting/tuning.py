"""Chooses the prior by the evidence, and the weights of the kinds of label by their errors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from deltace.arrays import Floats
from deltace.fitting import prior
from deltace.fitting.basis import Basis
from deltace.fitting.equations import Equations
from deltace.fitting.examples import ENERGY, FORCES, KINDS
from deltace.fitting.solver import Solution

_OFFSET_PRECISION = 1e-2  # per eV²
# With one energy an element, cross-validation finds huge errors. They must still fix the offsets.
_LEAST_ENERGY_PRECISION = 1e4 * _OFFSET_PRECISION
_FIRST_ERRORS = np.array([0.02, 0.1, 0.1])  # as shares of the labels
_FIRST_PRECISION = 1e-6  # as a share of what the data adds
# Beside a two-body term's diagonal. Below it, a term vanishes on all the data, as by symmetry.
_ROUNDING = 1e-20
_ENERGY_SHARES = (0.03, 0.1, 0.3, 1.0, 3.0)
_ENERGY_IMPORTANCE = 0.3  # a force error of 1 % more buys an energy error of 1 / this % less


@dataclass(frozen=True)
class Tuner:
    #: The user's weights, by kind, relative to those of forces.
    weights: Mapping[str, float]
    #: For each element, whether its offset is fixed.
    fixed_offsets: list[bool]
    #: The energies' part of the loss, relative to all rows counted by their own errors.
    energy_share: float = 0.1

    def balance(self, counts: Floats, errors: Floats) -> Floats:
        """The precision of each kind's rows. Forces are correlated, so energies count for more."""
        balance = (counts > 0) / errors**2
        balance[ENERGY] *= max(1.0, self.energy_share * counts.sum() / max(counts[ENERGY], 1))
        balance[ENERGY] = max(balance[ENERGY], bool(counts[ENERGY]) * _LEAST_ENERGY_PRECISION)
        reference = FORCES if counts[FORCES] else int(np.argmax(counts > 0))
        unit = balance[reference] / self.weights.get(KINDS[reference], 1.0) ** 2
        for kind, name in enumerate(KINDS):
            if name in self.weights and counts[kind]:
                balance[kind] = unit * self.weights[name] ** 2
        return np.asarray(balance)

    def first(self, basis: Basis, equations: Equations) -> Solution:
        """A solution with a weak prior, on the columns that the data touches."""
        labels = np.array([gram[-1, -1] for gram in equations.grams])
        errors = _FIRST_ERRORS * np.sqrt(labels / np.maximum(equations.counts, 1)) + 1e-5
        balance = self.balance(equations.counts, errors)
        diagonal = Solution(equations, np.arange(basis.width), balance, np.zeros(0)).diagonal
        by_site = diagonal.reshape(basis.elements, -1)
        used = (by_site > _ROUNDING * by_site[:, : basis.first_many].max(axis=1)[:, None]).ravel()
        precisions = _FIRST_PRECISION * diagonal
        precisions[:: basis.site_width] = _OFFSET_PRECISION
        used[:: basis.site_width] = np.logical_not(self.fixed_offsets)
        return Solution(equations, np.flatnonzero(used), balance, precisions[used])

    def improved(self, basis: Basis, solution: Solution, steps: int) -> Solution:
        traits = prior.traits(basis)[solution.columns]
        for _ in range(steps):
            weights = solution.weights[solution.columns]
            solution = replace(
                solution,
                precisions=prior.updated(
                    solution.bounded_precisions, traits, weights, solution.determined
                ),
                balance=self.balance(solution.equations.counts, solution.errors),
            )
        return solution

    def with_best_energy_share(self, solution: Solution) -> Solution:
        """Weighs what energies gain in cross-validation against what the forces lose."""
        counts = solution.equations.counts
        if "energy" in self.weights or not counts[ENERGY] or not counts[FORCES]:
            return solution
        best, least = solution, np.inf
        for share in _ENERGY_SHARES:
            balance = replace(self, energy_share=share).balance(counts, solution.errors)
            trial = replace(solution, balance=balance)
            if (score := loss(trial)) >= least:
                break
            best, least = trial, score
        return best


def loss(solution: Solution, errors: Floats | None = None) -> float:
    """The logarithm of a typical error: of the forces mostly, where there are any.

    The errors by kind are the solution's own, unless others are given.
    """
    errors = solution.errors if errors is None else errors
    counts = solution.equations.counts
    importance = (counts > 0) * np.array([_ENERGY_IMPORTANCE, 1.0, 0.02])
    return float(importance @ np.log(errors) / importance.sum())
