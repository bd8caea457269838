"""The weights that the data allows, and the cheapest of them that are tame and meet demands."""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.linalg.blas import dsyrk, dtrmm
from scipy.linalg.lapack import dtrtri
from scipy.optimize import nnls

from deltace.arrays import Floats
from deltace.fitting.solver import RIDGE, Solution

_DEAREST_HOLE, _DEAREST_REPAIR = 0.03, 0.5  # as shares of the fit's own sum of squares
# eV per atom; a demand yields to the data as a label with such an error would.
_SLACKS = (3e-4, 3e-3, 3e-2, 0.3)
_NEGLIGIBLE = 1e-3  # eV per atom
_SPARE = 0.02  # eV per atom; a demand that is met with more is set aside
_ATTEMPTS = 20
_MOST_NEW_DEMANDS = 250


class Posterior:
    """The weights in use are `mean` + `root` z, at the cost |z|²."""

    def __init__(self, solution: Solution) -> None:
        is_used = solution.weights[solution.columns] != 0
        used = np.ix_(*[np.flatnonzero(is_used)] * 2)
        self.mean = self._fitted = solution.weights[solution.columns[is_used]]
        self._root = self._data_root = np.asfortranarray(np.triu(solution.root[used]))
        self._precision = np.asfortranarray(solution.system()[used])  # its upper triangle
        self._pull = np.zeros(len(self.mean))
        self._active = np.zeros(0, int)
        self._misfit = max(float(solution.balance @ solution.squares(solution.weights)), 1000.0)

    def believe(self, forms: Floats) -> None:
        """That each form is 0, give or take 1. It counts from the next `update`."""
        rows = np.ascontiguousarray(forms[:, :-1])
        dsyrk(1.0, rows.T, beta=1.0, c=self._precision, overwrite_c=True)
        self._pull -= (forms @ np.append(self._fitted, 1)) @ rows

    def update(self) -> None:
        precision = self._precision.copy("F")
        precision[np.diag_indices_from(precision)] *= 1 + 10 * RIDGE
        factor = cholesky(precision, overwrite_a=True, check_finite=False)
        self.mean = self._fitted + cho_solve((factor, False), self._pull, check_finite=False)
        self._root = dtrtri(factor, overwrite_c=True)[0]

    def _cost(self, weights: Floats) -> float:
        """The share by which the fit's own sum of squares rises."""
        whitened = solve_triangular(self._data_root, weights - self._fitted, check_finite=False)
        return float(whitened @ whitened / self._misfit)

    def doubts(self, demand: Floats) -> bool:
        """Whether the data leaves room for the demand. If not, a low structure is really low."""
        variance = np.sum((demand[:-1] @ self._data_root) ** 2)
        gap = max(-demand @ np.append(self._fitted, 1), 0)
        return bool(gap**2 < variance * _DEAREST_HOLE * self._misfit)

    def _change_for(self, demands: Floats) -> Floats:
        """By non-negative least squares on the dual. Demands give way if they cost too much."""
        whitened = dtrmm(1.0, self._root, demands[:, :-1], side=1)
        sizes = np.hypot(np.linalg.norm(whitened, axis=1), _SLACKS[0])
        whitened /= sizes[:, None]
        overlaps, gaps = whitened @ whitened.T, -demands @ np.append(self.mean, 1) / sizes
        for slack in _SLACKS:
            factor = cholesky(overlaps + np.diag((slack / sizes) ** 2 + 1e-11))
            target = solve_triangular(factor, gaps, trans="T")
            change = self._root @ (nnls(factor, target, maxiter=100 * len(target))[0] @ whitened)
            if self._cost(self.mean + change) < self._cost(self.mean) + _DEAREST_REPAIR:
                break
        return np.asarray(change)

    def meeting(self, demands: Floats) -> Floats:
        """The cheapest weights that meet the demands. Only those that bind are worked with."""
        weights = self.mean
        for _ in range(_ATTEMPTS):
            if len(self._active):
                weights = self.mean + self._change_for(demands[self._active])
            spare = demands @ np.append(weights, 1)
            unmet = np.setdiff1d(np.flatnonzero(spare < 0), self._active)
            if spare[unmet].min(initial=0) > -_NEGLIGIBLE:
                break
            binding = self._active[spare[self._active] < _SPARE]
            self._active = np.append(binding, unmet[:: 1 + len(unmet) // _MOST_NEW_DEMANDS])
        return np.asarray(weights)
