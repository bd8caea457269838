"""Learns the radial functions by Gauss-Newton steps. They also embed the elements."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve, cholesky, null_space, solve_triangular

from deltace.arrays import Floats
from deltace.fitting.basis import Basis
from deltace.fitting.equations import Columns, Equations
from deltace.fitting.pairs import FEW_ELEMENTS, Pairs
from deltace.fitting.solver import Solution
from deltace.fitting.terms import Channel

_MOST_PARAMETERS = 3000  # beyond this, the centres of many elements share their radial functions
_DEPARTURE = 0.1  # in an alloy, the size of the steps of departures beside the common part's
_ROUGHNESS = 2.0


def _cosines(count: int) -> Floats:
    waves = np.cos(np.pi * np.outer(np.arange(count), np.arange(count) + 0.5) / count)
    return np.asarray(waves / np.sqrt(np.mean(waves**2, axis=1, keepdims=True)))


def _first_guesses(pairs: Pairs, centre: int, resolution: int) -> Floats:
    """Orthonormal products of a polynomial and a pattern over the parts, smoothest first."""
    elements = len(pairs.numbers)
    patterns, gap = _cosines(elements), 1.1
    if pairs.is_alloy:  # the common part alone, then departures alone
        departures = np.insert(_cosines(elements - 1), centre, 0, axis=1) / np.sqrt(elements - 1)
        patterns, gap = np.sqrt(elements) * np.vstack([np.eye(elements)[centre], departures]), 1.6
    degrees = np.add.outer(gap * np.sqrt(np.arange(elements)), np.arange(resolution))
    return np.asarray(np.kron(patterns, np.eye(resolution))[np.argsort(degrees, None, "stable")])


def orthonormal_mixing(
    channels: Iterable[Channel], known: dict[Channel, Floats], pairs: Pairs, resolution: int
) -> dict[Channel, Floats]:
    """Each channel made orthogonal to those of lower n. New ones are as smooth as can be."""
    elements = len(pairs.numbers)
    guesses = [_first_guesses(pairs, centre, resolution) for centre in range(elements)]
    mixing: dict[Channel, Floats] = {}
    for channel in sorted(channels):
        lower = [table for other, table in mixing.items() if other.l == channel.l]
        rows = []
        for centre in range(elements):
            rests = known[channel][centre].reshape(1, -1) if channel in known else guesses[centre]
            for table in lower:
                unit = table[centre].ravel()
                rests = rests - np.outer(rests @ unit, unit) / elements
            sizes = np.sqrt((rests**2).sum(axis=1) / elements)
            first = np.argmax(sizes >= min(0.5, sizes.max()))
            rows.append(rests[first] / sizes[first])
        mixing[channel] = np.reshape(rows, (elements, elements, resolution))
    return mixing


def varied_columns(basis: Basis, weights: Floats) -> Columns:
    varied = len(basis.many.channels) * basis.elements * basis.resolution
    tied = varied * basis.elements > _MOST_PARAMETERS and basis.elements > FEW_ELEMENTS
    return Columns(basis.varied_model(weights), varied, tied)


class RadialStep:
    """The best change of the radial functions to first order, with the weights following it."""

    def __init__(
        self, basis: Basis, solution: Solution, joint: Equations, plain: bool = False
    ) -> None:
        """`joint` is made of the basis's `varied_columns` at the solution.

        If `plain`, a damping is the precision of a prior on each change of the mixing. Otherwise
        it is relative to what the data says about each channel.
        """
        self._basis = basis
        extra = np.arange(basis.width, joint.width)
        precisions = np.append(solution.precisions, np.zeros(len(extra)))
        system = Solution(joint, np.append(solution.columns, extra), solution.balance, precisions)
        matrix, count = system.system(), len(solution.columns)
        coupling, rest = matrix[:count, count:], matrix[count:, count:]
        rest = rest + np.triu(rest, 1).T
        explained = solve_triangular(cholesky(matrix[:count, :count]), coupling, trans="T")
        rest -= explained.T @ explained

        # A channel that gains some of itself or of a lower one spans nothing new.
        channels, size = basis.many.channels, basis.elements * basis.resolution
        stiffness = system.diagonal[count:].reshape(-1, len(channels), size).mean(axis=2)
        stiffness += 1e-6 * stiffness.mean() + 1e-12
        by_degree = (1 + np.arange(basis.resolution)) ** (-_ROUGHNESS / 2)
        if plain:
            stiffness, by_degree = np.ones_like(stiffness), np.ones_like(by_degree)
        blocks = []
        for centre, own in enumerate(stiffness):
            by_part = np.ones(basis.elements)
            if basis.pairs.is_alloy:
                by_part = np.where(np.arange(basis.elements) == centre, 1, _DEPARTURE)
            smooth = np.kron(by_part, by_degree)
            for channel, scale in zip(channels, own, strict=True):
                lower = [c for c in channels if c.l == channel.l and c.n <= channel.n]
                spanned = np.array([basis.mixing[c][centre].ravel() for c in lower])
                blocks.append(smooth[:, None] * null_space(spanned * smooth) / np.sqrt(scale))
        self._directions = sparse.block_diag(blocks, "csr")
        self._curvature = self._directions.T @ rest[:-1, :-1] @ self._directions
        self._slope = self._directions.T @ rest[:-1, -1]

    def taken(self, damping: float) -> Basis:
        basis = self._basis
        damped = self._curvature + damping * np.eye(len(self._slope))
        step = self._directions @ cho_solve(cho_factor(damped), self._slope)
        changes = step.reshape(-1, len(basis.many.channels), basis.elements, basis.resolution)
        moved = {c: basis.mixing[c] + changes[:, k] for k, c in enumerate(basis.many.channels)}
        mixing = orthonormal_mixing(moved, moved, basis.pairs, basis.resolution)
        return replace(basis, mixing=mixing)
