"""The errors that a fit would make on labels that it had not seen, without fitting again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.linalg.blas import dtrmm

from deltace.arrays import Floats
from deltace.fitting.examples import ENERGY, FORCES, ROWS, Example

_MOST_ATOMS = 128  # held back at once; the cost grows as their cube
_MOST_SHARE = 0.2  # of all atoms, so that what is left still resembles the fit
_LEAST_KNOWN = 1e-10  # as a share of a direction's precision; less is rounding


class Outcome(NamedTuple):
    """For the labels of one frame; NaN where a label has no weight, or was not held back."""

    errors: Floats
    #: By [label, member], as they would have been without that label's block.
    members: Floats


@dataclass(frozen=True)
class HeldBack:
    """Weights are `mean` + `root` z, and the members are the columns of `draws`, as values of z."""

    mean: Floats
    root: Floats
    draws: Floats
    #: What the model's weights have gained since, such as by the repair of holes.
    change: Floats
    #: By kind, the precision of a row.
    balance: Floats
    #: Of the whole training set.
    atoms: int

    def outcome(self, item: Example, table: Floats, most_atoms: int) -> Outcome:
        """`table` is the example's design matrix, in the columns of the weights."""
        scales = np.zeros(len(table))
        for kind, factor in zip(ROWS, item.scales() * np.sqrt(self.balance), strict=True):
            scales[kind] = factor
        errors = np.full(len(table), np.nan)
        members = np.full((len(table), self.draws.shape[1]), np.nan)
        for block in self._blocks(item, most_atoms):
            if not len(block := block[scales[block] > 0]):
                continue
            rows, scale = table[block], scales[block]
            white = whitened(scale[:, None] * rows, self.root)
            leverages, axes = eigh(white @ white.T, driver="evd")
            rest = np.maximum(1 - leverages, _LEAST_KNOWN)
            residuals = scale * (item.labels[block] - rows @ self.mean)
            errors[block] = axes @ (residuals @ axes / rest) / scale - rows @ self.change
            spread = axes.T @ (white @ self.draws) / np.sqrt(rest)[:, None]
            members[block] = axes @ spread / scale[:, None]
        return Outcome(errors, members)

    def _blocks(self, item: Example, most_atoms: int) -> Iterator[NDArray[np.intp]]:
        """Whole frames where possible. The first block has the energy and the virial."""
        count, labels = len(item.frame), np.arange(len(item.labels))
        size = max(1, min(_MOST_ATOMS, int(_MOST_SHARE * self.atoms)))
        parts = -(-count // size)
        forces = labels[ROWS[FORCES]].reshape(count, 3)
        for part in range(min(parts, -(-most_atoms // size))):
            whole_frame = np.setdiff1d(labels, forces) if part == 0 else labels[:0]
            yield np.append(whole_frame, forces[part::parts])


def whitened(rows: Floats, root: Floats) -> Floats:
    """rows @ root, for an upper triangular root, in half the time."""
    return np.asarray(dtrmm(1.0, root.T, rows.T, lower=True).T) if rows.size else rows


def of_energies(items: Sequence[Example], outcomes: Sequence[Outcome]) -> tuple[Floats, Floats]:
    """Errors and spreads, per atom."""
    atoms = np.array([len(item.frame) for item in items])
    errors = np.concatenate([outcome.errors[ROWS[ENERGY]] for outcome in outcomes])
    members = np.vstack([outcome.members[ROWS[ENERGY]] for outcome in outcomes])
    return errors / atoms, np.linalg.norm(members, axis=1) / atoms


def of_forces(outcomes: Sequence[Outcome]) -> tuple[Floats, Floats]:
    """Errors by [atom, axis], and spreads by [atom, 1]."""
    errors = np.concatenate([outcome.errors[ROWS[FORCES]] for outcome in outcomes]).reshape(-1, 3)
    members = np.vstack([outcome.members[ROWS[FORCES]] for outcome in outcomes])
    spreads = np.linalg.norm(members.reshape(len(errors), -1), axis=1) / np.sqrt(3)
    return errors, spreads[:, None]
