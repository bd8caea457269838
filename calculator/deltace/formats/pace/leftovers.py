"""Functions that are not quite invariant, as when their coefficients were rounded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.graph import Graph
from deltace.formats.pace.monomials import real_monomials
from deltace.formats.pace.potential import Centre, Factor, Function


class Inexact(NamedTuple):
    """A function, and the invariant that is nearest to it."""

    function: Function
    terms: Sequence[tuple[int, int]]
    weights: Floats  # [term, output]


def significant(
    graph: Graph,
    centre: Centre,
    shapes: Sequence[_core.EmbeddingFunction],
    functions: Sequence[Function],
    densities: Mapping[Factor, int],
    inexact: Sequence[Inexact],
) -> list[bool]:
    return [True] * len(inexact)


def monomial_terms(
    graph: Graph, densities: Mapping[Factor, int], functions: Sequence[Function]
) -> tuple[list[tuple[int, int]], Floats]:
    """The functions exactly, as products of single components: terms, and weights by output."""
    sums: dict[tuple[int, ...], Floats] = defaultdict(lambda: np.zeros(1))
    for function in functions:
        nodes = [densities[factor] for factor in function.factors]
        ms, coefficients = real_monomials(function)
        for orders, row in zip(ms.tolist(), coefficients, strict=True):
            monomial = tuple(sorted(map(graph.component, nodes, orders)))
            sums[monomial] = sums[monomial] + row

    def product(scalars: Sequence[int]) -> int:
        return reduce(lambda left, right: graph.couple(0, left, right), scalars)

    terms = [(product(m[: len(m) // 2]), product(m[len(m) // 2 :])) for m in sums]
    return terms, np.array(list(sums.values()))
