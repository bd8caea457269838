"""All the nodes of one degree that a product of densities couples to.

Equal factors are coupled first. Different ways to join those groups are then independent and
orthogonal, so only the couplings within a group need a test of rank.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import permutations
from math import factorial, prod, sqrt

import numpy as np

from deltace.basis.graph import Graph
from deltace.basis.invariants import Chain, chains, clebsch_gordan

#: (density node, power) for each distinct factor.
Powers = tuple[tuple[int, int], ...]
#: A node, and the factor that normalises it.
Scaled = tuple[int, float]


@cache
def _power_chains(l: int, power: int, degree: int) -> list[tuple[Chain, float]]:
    """Independent couplings of a block with itself, with the norms of their symmetric tensors."""
    kept, units = [], np.zeros((0, (2 * l + 1) ** power))
    for chain in chains(((l, 0),) * power).get(degree, []):
        if power < 3:
            return [(chain, 1.0)]
        ls = [so_far for _, so_far in chain]
        tensor = clebsch_gordan(ls[-2], l, degree)[:, :, degree]  # one component tells all
        for k in range(power - 2, 0, -1):
            tensor = np.tensordot(clebsch_gordan(ls[k - 1], l, ls[k]), tensor, 1)
        orders = list(permutations(range(power)))
        symmetric = np.ravel(sum(tensor.transpose(order) for order in orders)) / len(orders)
        rest = symmetric - (units @ symmetric) @ units
        if (new := np.linalg.norm(rest)) > 1e-7:
            units = np.vstack([units, rest / new])
            kept.append((chain, float(np.linalg.norm(symmetric))))
    return kept


@cache
def most_couplings(ls: tuple[int, ...], degree: int) -> int:
    """For a product of distinct densities. Equal ones have fewer."""
    return len(chains(tuple((l, k) for k, l in enumerate(ls))).get(degree, []))


class Equivariants:
    """Adds couplings to a graph, and shares them between products."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[tuple[Powers, int], list[Scaled]] = {}

    def of(self, product: Sequence[int], degree: int) -> list[Scaled]:
        """A basis. Scaled, it is coordinates of the tensor power of the densities on unit vectors.

        Those are orthogonal unless three or more equal factors couple to one degree in two ways.
        """
        powers = Counter(product)
        orders = factorial(len(product)) // prod(map(factorial, powers.values()))
        found = self._coupled(tuple(powers.items()), degree)
        return [(node, scale * sqrt(orders)) for node, scale in found]

    def _reach(self, powers: Powers) -> int:
        return sum(self._graph.nodes[node].l * power for node, power in powers)

    def _shared(self, powers: Powers, degree: int) -> list[Scaled]:
        if (key := (powers, degree)) not in self._known:
            self._known[key] = self._coupled(powers, degree)
        return self._known[key]

    def _coupled(self, powers: Powers, degree: int) -> list[Scaled]:
        graph, found = self._graph, []
        if len(powers) == 1:
            density, power = powers[0]
            for chain, norm in _power_chains(graph.nodes[density].l, power, degree):
                node = density
                for _, l in chain[1:]:
                    node = graph.couple_either_way(l, node, density)
                found.append((node, 1 / norm))
            return found
        half = (len(powers) + 1) // 2
        first, second = powers[:half], powers[half:]
        reach = self._reach(first)
        for b in range(min(self._reach(second), degree + reach) + 1):
            for right, right_scale in self._shared(second, b):
                found += [
                    (graph.couple_either_way(degree, left, right), left_scale * right_scale)
                    for a in range(abs(degree - b), min(degree + b, reach) + 1)
                    for left, left_scale in self._shared(first, a)
                ]
        return found
