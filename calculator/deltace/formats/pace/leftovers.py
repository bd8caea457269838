"""Terms for polynomials that are not invariant, with a weight for each pair of components.

All the couplings of some factors are an orthogonal transform of all the products of their
components. So any polynomial is a bilinear form in the couplings of the two halves of its product,
and PACE's, whose orders sum to zero, only pair components of equal |m|.
"""

from collections.abc import Sequence
from itertools import combinations, islice
from math import prod

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.graph import Graph
from deltace.basis.invariants import clebsch_gordan
from deltace.errors import ModelError

MAX_TERMS = 1 << 22
_MAX_SPLITS = 64
_ROUNDING = 1e-14


class Leftovers:
    """Adds nodes to a graph, and prefers halves whose couplings it has already made."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._halves: set[tuple[int, ...]] = set()
        self._count = 0

    def terms(self, nodes: Sequence[int], tensor: Floats) -> tuple[list[tuple[int, int]], Floats]:
        """Terms and their weights by output, for coefficients [m of each node..., output]."""
        places = sorted(range(len(nodes)), key=lambda k: (-tensor.shape[k], nodes[k]))
        splits = (
            (list(left), [k for k in places if k not in left])
            for left in islice(combinations(places, len(places) // 2), _MAX_SPLITS)
        )
        left, right = min(
            splits, key=lambda split: sum(self._cost([nodes[k] for k in half]) for half in split)
        )
        tensor = tensor.transpose(*left, *right, -1)
        lefts, tensor = self._coupled([nodes[k] for k in left], tensor)
        rights, tensor = self._coupled([nodes[k] for k in right], tensor)
        tensor[np.abs(tensor) <= _ROUNDING * np.abs(tensor).max(axis=(1, 2), keepdims=True)] = 0
        i, j = np.nonzero(tensor.any(axis=0))
        self._count += len(i)
        if self._count > MAX_TERMS:
            raise ModelError(f"functions that are not invariant need over {MAX_TERMS} terms")
        component = self._graph.component
        pairs = zip(i.tolist(), j.tolist(), strict=True)
        return [(component(*lefts[a]), component(*rights[b])) for a, b in pairs], tensor[:, i, j].T

    def _cost(self, half: Sequence[int]) -> int:
        if len(half) == 1 or tuple(half) in self._halves:
            return 0
        sizes = [2 * self._graph.nodes[node].l + 1 for node in half]
        return prod(sizes) * (4 + sizes[1])

    def _coupled(self, half: Sequence[int], tensor: Floats) -> tuple[list[tuple[int, int]], Floats]:
        """Replaces the leading axes, one for each node, by a last one over (coupling, m)."""
        graph = self._graph
        if sum(graph.nodes[node].l for node in half) > _core.MAX_COUPLED_L:
            raise ModelError(f"a function needs couplings beyond l = {_core.MAX_COUPLED_L}")
        self._halves.add(tuple(half))
        rest = tensor.shape[len(half) :]
        parts = {half[0]: tensor}
        for density in half[1:]:
            b, earlier, parts = graph.nodes[density].l, parts, {}
            for node, part in earlier.items():
                a = graph.nodes[node].l
                # The odd couplings of a block with itself vanish.
                for l in range(abs(a - b), a + b + 1, 2 if node == density else 1):
                    if a >= b:
                        coupling, table = graph.couple(l, node, density), clebsch_gordan(a, b, l).T
                        table = table.swapaxes(1, 2)
                    else:
                        coupling, table = graph.couple(l, density, node), clebsch_gordan(b, a, l).T
                    table = table.reshape(2 * l + 1, -1)
                    parts[coupling] = table @ part.reshape(table.shape[1], -1)
        ls = {node: graph.nodes[node].l for node in parts}
        rows = np.vstack([part.reshape(-1, prod(rest)) for part in parts.values()])
        components = [(node, m) for node, l in ls.items() for m in range(-l, l + 1)]
        return components, rows.T.reshape(*rest, -1)
