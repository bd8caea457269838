"""Chooses the couplings for a set of products of densities, so that many share each coupling."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from deltace.arrays import Floats
from deltace.basis.graph import ONE, Graph
from deltace.basis.invariants import Chain, Invariants, clebsch_gordan, invariants

_SWEEPS = 3


@dataclass(frozen=True)
class Factoring:
    """A basis of the invariants of one product; each function is a dot product of two nodes."""

    terms: list[tuple[int, int]]
    #: Random values of each density node, [sample, m], and the terms' values there, [sample, term].
    #: Any invariant of the product is recovered exactly by least squares on these.
    samples: dict[int, Floats]
    values: Floats


@cache
def coupling_cost(a: int, b: int, c: int) -> float:
    """Vector operations for a coupling, forward and back, with its memory traffic."""
    tensor = clebsch_gordan(a, b, c) != 0
    return float(2 * tensor.sum() + 3 * tensor.any(axis=2).sum() + 10 * (2 * c + 1) + 10)


@lru_cache(maxsize=1 << 16)
def _first_independent(space: Invariants, preference: tuple[int, ...]) -> tuple[int, ...]:
    """A spanning set of candidates, taken in order, passing over nearly dependent ones at first."""
    if space.dimension <= 1:
        return preference[: space.dimension]
    chosen: list[int] = []
    rest = space.directions[list(preference)]
    while len(chosen) < space.dimension:
        norms = np.linalg.norm(rest, axis=1)
        best = int(np.argmax(norms >= min(0.05, norms.max() / 2)))
        unit = rest[best] / norms[best]
        rest = rest - np.outer(rest @ unit, unit)
        chosen.append(preference[best])
    return tuple(chosen)


class _Choice:
    """One product's candidates, as nodes of the graph, and which of them are chosen."""

    def __init__(self, graph: Graph, product: Sequence[int]) -> None:
        ordered = sorted(product, key=lambda node: (-graph.nodes[node].l, node))
        self.densities = list(dict.fromkeys(ordered))
        self.space = invariants(
            tuple((graph.nodes[node].l, self.densities.index(node)) for node in ordered)
        )
        built: dict[Chain, tuple[int, ...]] = {}

        def nodes_of(chain: Chain) -> tuple[int, ...]:
            if chain not in built:
                which, l = chain[-1]
                node, earlier = self.densities[which], nodes_of(chain[:-1]) if chain[1:] else ()
                if earlier:
                    node = graph.couple_either_way(l, earlier[-1], node)
                built[chain] = (*earlier, node)
            return built[chain]

        pairs = [(nodes_of(left), nodes_of(right)) for left, right in self.space.candidates]
        self.terms = [(left[-1], right[-1]) for left, right in pairs]
        self.couplings = [{*left[1:], *right[1:]} for left, right in pairs]
        self.term_costs = [2.0 * (2 * graph.nodes[left].l + 1) for left, _ in self.terms]
        self.chosen = tuple(range(len(pairs)))

    def used(self) -> set[int]:
        return {node for k in self.chosen for node in self.couplings[k]}

    def choose(self, costs: Sequence[float], users: Counter[int]) -> None:
        """Each coupling's cost is split between this product and its other users."""
        prices = [
            own + sum(costs[node] / (users[node] + 1) for node in couplings)
            for own, couplings in zip(self.term_costs, self.couplings, strict=True)
        ]
        preference = sorted(range(len(prices)), key=prices.__getitem__)
        self.chosen = tuple(sorted(_first_independent(self.space, tuple(preference))))

    def result(self) -> Factoring:
        return Factoring(
            [self.terms[k] for k in self.chosen],
            dict(zip(self.densities, self.space.samples, strict=False)),
            self.space.values[:, list(self.chosen)],
        )


def _linear(graph: Graph, node: int) -> Factoring:
    if graph.nodes[node].l:
        return Factoring([], {}, np.zeros((0, 0)))
    return Factoring([(node, ONE)], {node: np.ones((1, 1))}, np.ones((1, 1)))


def factor(graph: Graph, products: Iterable[Sequence[int]]) -> list[Factoring]:
    """A complete, independent basis for each product of density nodes; empty if it has none."""
    products = list(products)
    choices = {k: _Choice(graph, product) for k, product in enumerate(products) if product[1:]}
    costs = [
        coupling_cost(graph.nodes[node.left].l, graph.nodes[node.right].l, node.l)
        if len(graph.factors(number)) == 2
        else 0.0
        for number, node in enumerate(graph.nodes)
    ]
    # At first every candidate counts as a user, which favours the couplings that many could share.
    users = Counter(node for choice in choices.values() for node in choice.used())
    for _ in range(_SWEEPS):
        for choice in reversed(choices.values()):
            users.subtract(choice.used())
            choice.choose(costs, users)
            users.update(choice.used())
    return [
        choices[k].result() if k in choices else _linear(graph, product[0])
        for k, product in enumerate(products)
    ]
