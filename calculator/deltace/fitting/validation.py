"""Cross-validation of the forces, by leaving out one whole frame at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg.blas import dtrmm

from deltace.arrays import Floats
from deltace.fitting.basis import Basis
from deltace.fitting.examples import ENERGY, FORCES, ROWS, Example, sample
from deltace.fitting.solver import Solution
from deltace.fitting.tuning import loss

_ATOMS = 1500  # in the frames that are left out in turn
_MOST_ROWS = 900  # of the forces of one frame
_WILD = 30  # typical errors; a frame that is predicted worse says no more than this
_STRONGER = 8.0  # the factor between the priors that are tried
_MOST_TRIALS = 5
_BORNE_OUT = 1.5  # expected errors; within this, the evidence is trusted
_WORTHWHILE = 0.02  # as a share of the errors


class Validation:
    """Keeps the rows of some of the frames that a solution was fitted to."""

    def __init__(self, basis: Basis, examples: Sequence[Example]) -> None:
        evaluator, blocks = basis.design_model().evaluator(), []
        for item in sample([item for item in examples if item.weights[FORCES]], _ATOMS):
            table = np.column_stack([evaluator.design(*item.frame.structure), item.labels])
            parts = [
                table[ROWS[kind]][:_MOST_ROWS] * item.scales()[kind] for kind in (ENERGY, FORCES)
            ]
            blocks.append(np.vstack(parts))
        self.counts = np.array([len(block) - 1 for block in blocks])  #: Of each frame's forces.
        self._rows = np.vstack(blocks)

    def force_errors(self, solution: Solution) -> Floats:
        """For each frame, the root mean square error if its energy and forces were not fitted."""
        rows = self._rows.take(np.append(solution.columns, -1), axis=1)
        whitened = dtrmm(1.0, solution.root, rows.T, trans_a=True, overwrite_b=True).T
        errors = []
        for block in np.split(whitened, np.cumsum(self.counts + 1)[:-1]):
            scales = np.sqrt(solution.balance[[ENERGY, *[FORCES] * (len(block) - 1)]])
            block *= scales[:, None]
            unexplained = (1 + 1e-9) * np.eye(len(block)) - block[:, :-1] @ block[:, :-1].T
            residuals = np.linalg.solve(unexplained, block[:, -1])[1:] / scales[1:]
            errors.append(np.sqrt(np.mean(residuals**2)))
        return np.array(errors)


def with_validated_prior(basis: Basis, solution: Solution, examples: Sequence[Example]) -> Solution:
    """Strengthens the prior for as long as frames that are left out gain by it.

    The evidence takes all rows as independent. Where many frames are alike or symmetric it is far
    too sure of them, and leaves the weights free to go wild on any other structure.
    """
    if not solution.equations.counts[FORCES]:
        return solution
    validation, limit = Validation(basis, examples), _WILD * solution.errors[FORCES]

    def left_out(trial: Solution) -> Floats:
        """By kind. Frames that are left out are never easier than those that are fitted."""
        errors, by_frame = trial.errors.copy(), np.minimum(validation.force_errors(trial), limit)
        squares = np.average(by_frame**2, weights=validation.counts)
        errors[FORCES] = max(np.sqrt(squares), errors[FORCES])
        return errors

    errors = left_out(solution)
    if errors[FORCES] < _BORNE_OUT * solution.errors[FORCES]:
        return solution
    for _ in range(_MOST_TRIALS):
        trial = replace(solution, precisions=_STRONGER * solution.bounded_precisions)
        if loss(trial, found := left_out(trial)) > loss(solution, errors) - _WORTHWHILE:
            break
        solution, errors = trial, found
    return solution
