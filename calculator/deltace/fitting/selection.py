"""Drops the many-body functions that buy the least accuracy for their run time."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from deltace.arrays import Floats
from deltace.basis.factoring import coupling_cost
from deltace.fitting.basis import Basis
from deltace.fitting.solver import Solution

_BLOCK = 96  # removals between updates of the whole covariance

# Run time, in vector operations: for each bond, for each radial function on a bond, and so on.
_PER_BOND, _PER_RADIAL, _PER_COMPONENT, _PER_HARMONIC, _PER_TERM = 90.0, 16.0, 3.0, 12.0, 3.0


class _Costs:
    """The run time of a set of columns. Each needs parts, such as couplings, that others share."""

    def __init__(self, basis: Basis, columns: np.typing.NDArray[np.intp]) -> None:
        graph, terms = basis.many.graph, basis.many.terms
        neighbours = basis.pairs.neighbours(basis.cutoffs)
        nodes = len(graph.nodes)
        top_l = max((channel.l for channel in basis.many.channels), default=0)
        shared = [
            coupling_cost(graph.nodes[node.left].l, graph.nodes[node.right].l, node.l)
            if graph.factors(number)
            else neighbours * (_PER_RADIAL + _PER_COMPONENT * (2 * node.l + 1))
            for number, node in enumerate(graph.nodes)
        ]
        shared += [neighbours * _PER_HARMONIC * (2 * l + 1) for l in range(1, top_l + 1)]
        own = [_PER_TERM * (2 * graph.nodes[term.left].l + 1) for term in terms]

        needs = sparse.lil_array((basis.site_width, len(shared) + len(own)))
        for place, term in enumerate(terms):
            parts = graph.needed_for(term[:2])
            l = max(graph.nodes[part].l for part in parts if graph.is_density(part))
            needs[
                basis.first_many + place, [*parts, *range(nodes, nodes + l), len(shared) + place]
            ] = 1
        self._needs = sparse.block_diag([needs] * basis.elements, "csr")[columns]
        self._costs = np.tile(shared + own, basis.elements)
        self._fixed = basis.elements * neighbours * _PER_BOND

    def of(self, kept: Floats) -> tuple[float, Floats]:
        """The total for the columns with a 1, and each column's share of it."""
        users = kept @ self._needs
        shares = self._needs @ (self._costs / np.maximum(users, 1))
        return self._fixed + self._costs[users > 0].sum(), shares


def pruned(basis: Basis, solution: Solution, price: float, most: int | None) -> Solution:
    """Removes functions one by one, with the other weights following, and keeps the best set.

    `price` is the share by which errors must fall to be worth twice the run time. No element
    keeps more than `most` many-body functions.
    """
    costs = _Costs(basis, solution.columns)
    sites, places = np.divmod(solution.columns, basis.site_width)
    removable, kept = places >= basis.first_many, np.ones(len(places))
    upper = lapack.dlauum(solution.root[:-1, :-1])[0]
    covariance, live = upper + np.triu(upper, 1).T, np.arange(len(places))
    del upper
    weights = solution.weights[solution.columns]
    fitted = solution.balance @ solution.squares(solution.weights)
    lost, best, least = 0.0, kept.copy(), np.inf

    while True:
        variances, updates = covariance.diagonal().copy(), np.zeros((_BLOCK, len(live)))
        for step in range(_BLOCK):
            total, shares = costs.of(kept)
            candidates = removable & (kept > 0)
            counts = np.bincount(sites[candidates], minlength=basis.elements)
            score = np.log1p(max(lost, 0) / fitted) / 2 + price * np.log2(total)
            if most is not None and counts.max() > most:
                candidates &= counts[sites] > most
            elif score < least:
                best, least = kept.copy(), score
            if not candidates.any() or score > least + price:
                chosen = best > 0
                return replace(
                    solution,
                    columns=solution.columns[chosen],
                    precisions=solution.precisions[chosen],
                )
            variances = np.maximum(variances, 1e-12 * np.abs(covariance.diagonal()) + 1e-200)
            losses = weights**2 / variances
            worst = np.where(candidates[live], losses / (shares[live] + 1e-9), np.inf).argmin()
            column = covariance[worst] - updates[:step, worst] @ updates[:step]
            weights = weights - column * (weights[worst] / variances[worst])
            updates[step] = column / np.sqrt(variances[worst])
            variances -= updates[step] ** 2
            kept[live[worst]] = 0
            # Some of what a function gains on the training set is chance.
            lost += losses[worst] - solution.determined[live[worst]]
        still = kept[live] > 0
        live, weights, updates = live[still], weights[still], updates[:, still]
        covariance = covariance[np.ix_(still, still)]
        covariance -= updates.T @ updates
