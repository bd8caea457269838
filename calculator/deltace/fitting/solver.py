"""Solves the normal equations, and says how well the solution will predict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.linalg.blas import dsymv, dtrmm

from deltace.arrays import Floats
from deltace.errors import DataError
from deltace.fitting.equations import Equations
from deltace.fitting.examples import ENERGY

#: Each precision is at least this share of its diagonal entry, which lies above the rounding of the
#: normal equations. So bounded, their solution predicts as a QR factorisation's does.
RIDGE = 1e-13
_LEAST_NOISE = 1e-6  # eV per atom, or eV/Å
_STRIP = 32  # columns of the system that are summed at once, within the cache


@dataclass(frozen=True)
class Solution:
    """The posterior for one choice of weights and prior. Arrays hold the columns in use."""

    equations: Equations
    columns: NDArray[np.intp]  #: In rising order.
    #: By kind, the precision of a row.
    balance: Floats
    precisions: Floats

    def system(self) -> Floats:
        """The upper triangle of the posterior's precision, bordered by the labels' column."""
        kept = np.append(self.columns, self.equations.width)
        parts = [(p, gram.T) for p, gram in zip(self.balance, self.equations.grams, strict=True)]
        total = np.zeros((len(kept), len(kept)), order="F")
        for start in range(0, len(kept), _STRIP):
            strip = kept[start : (end := start + _STRIP)]
            summed = np.zeros((len(strip), strip[-1] + 1))
            for precision, gram in parts:
                if precision:
                    summed += precision * gram[strip, : strip[-1] + 1]
            total.T[start:end, :end] = summed.take(kept[:end], axis=1)
        diagonal = np.arange(len(self.columns))
        total[diagonal, diagonal] += self.bounded_precisions
        total[-1, -1] = 2 * total[-1, -1] + 1  # keeps the bordered matrix definite
        return total

    @cached_property
    def diagonal(self) -> Floats:
        """What the data adds to the precision of each weight."""
        diagonals = np.array([gram.diagonal()[self.columns] for gram in self.equations.grams])
        return np.asarray(self.balance @ diagonals)

    @property
    def bounded_precisions(self) -> Floats:
        return np.asarray(np.maximum(self.precisions, RIDGE * self.diagonal))

    @cached_property
    def root(self) -> Floats:
        """The upper triangular square root of the posterior's covariance, bordered by -weights."""
        factor, failure = lapack.dpotrf(self.system(), overwrite_a=True, clean=False)
        if failure:
            raise DataError("the fit has no solution: the labels or weights are too extreme")
        factor[-1, -1] = 1
        return np.asarray(lapack.dtrtri(factor, overwrite_c=True)[0])

    @cached_property
    def weights(self) -> Floats:
        """For all columns, with 0 for those not in use."""
        weights = np.zeros(self.equations.width)
        weights[self.columns] = -self.root[:-1, -1]
        return weights

    @cached_property
    def determined(self) -> Floats:
        """The share of each weight that the data has fixed."""
        variances = np.einsum("ij,ij->i", self.root[:-1, :-1], self.root[:-1, :-1])
        return np.asarray(np.clip(1 - self.bounded_precisions * variances, 1e-9, 1))

    def squares(self, weights: Floats) -> Floats:
        """The sum of squared residuals of each kind."""
        vector = np.append(weights, -1)
        sums = [vector @ dsymv(1.0, gram, vector) for gram in self.equations.grams]
        return np.maximum(sums, self.equations.counts * _LEAST_NOISE**2)

    @cached_property
    def errors(self) -> Floats:
        """By kind, the root mean square error to expect of labels that were left out.

        For energies it is leave-one-out cross-validation, and for the rest the generalised form.
        """
        counts = self.equations.counts
        squares = self.squares(self.weights) / np.maximum(counts, 1)
        errors = np.sqrt(squares) / max(1 - self.determined.sum() / counts.sum(), 0.05)
        if len(rows := self.equations.energy_rows):
            whitened = dtrmm(1.0, self.root, rows[:, np.append(self.columns, -1)], side=1)
            leverages = self.balance[ENERGY] * (whitened[:, :-1] ** 2).sum(axis=1)
            left_out = np.abs(whitened[:, -1]) / np.maximum(1 - leverages, 1e-9)
            # A frame that is the only one of its kind says little about the rest.
            capped = np.minimum(left_out, 4 * np.quantile(left_out, 0.8))
            errors[ENERGY] = np.sqrt(np.mean(capped**2))
        return np.asarray(np.maximum(errors, _LEAST_NOISE))
