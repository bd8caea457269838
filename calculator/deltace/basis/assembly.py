"""From a graph, weights and radial functions to a site of the core."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.graph import ONE, Graph
from deltace.basis.tables import DEGREE, RadialFunctions, spline, tabulate


class Term(NamedTuple):
    """The dot product of two nodes, as a part of one output."""

    left: int
    right: int
    output: int = 0


@dataclass(frozen=True)
class Radials:
    """How a site sees its neighbours of one element."""

    functions: RadialFunctions
    #: (column, density node). A column may feed several nodes, and several bonds one node.
    feeds: Sequence[tuple[int, int]]
    cutoff: float
    #: Distances at which a function or one of its derivatives jumps.
    kinks: Sequence[float] = ()
    #: For Switch.NEAREST_BOND.
    switch_start: float = 0.0
    switch_width: float = 0.0
    #: Of the table. Functions that are polynomials of at most this degree are stored exactly.
    degree: int = DEGREE
    #: If given, the functions are replaced by their spline on these, up to the cutoff.
    knots: Floats | None = None


def fold_two_body_terms(
    graph: Graph, weights: Mapping[Term, float], bonds: Sequence[Radials]
) -> tuple[dict[Term, float], list[Radials]]:
    """The same site, with all terms Term(density, ONE, output) summed into a column per output.

    Terms with an input in the place of ONE are summed likewise, into a column per input.
    """
    linear = {
        term: weight
        for term, weight in weights.items()
        if graph.is_density(term.left) and (term.right == ONE or graph.is_input(term.right))
    }
    ends = sorted({term[1:] for term in linear})
    sums = [graph.density(graph.nodes[end[0]].l, ("two-body", end)) for end in ends]

    def folded(bond: Radials) -> Radials:
        columns = 1 + max((column for column, _ in bond.feeds), default=-1)
        mixing = np.zeros((columns, len(ends)))
        for column, node in bond.feeds:
            mixing[column] += [linear.get(Term(node, *end), 0.0) for end in ends]

        def functions(r: Floats) -> Floats:
            values = bond.functions(r)[:, :columns]
            return np.hstack([values, values @ mixing])

        return replace(bond, functions=functions, feeds=[*bond.feeds, *enumerate(sums, columns)])

    rest = {term: weight for term, weight in weights.items() if term not in linear}
    rest.update({Term(node, *end): 1.0 for node, end in zip(sums, ends, strict=True)})
    return rest, [folded(bond) for bond in bonds]


def _tabulated(bond: Radials, numbers: Mapping[int, int]) -> _core.Bond:
    feeds = [(column, numbers[node]) for column, node in bond.feeds if node in numbers]
    columns = sorted({column for column, _ in feeds})

    def used_functions(r: Floats) -> Floats:
        return bond.functions(r)[:, columns] if columns else np.zeros((len(r), 1))

    place = {column: k for k, column in enumerate(columns)}
    table = (
        tabulate(used_functions, bond.cutoff, bond.kinks, bond.degree)
        if bond.knots is None
        else spline(used_functions, bond.knots)
    )
    return _core.Bond(
        *table,
        [(place[column], node) for column, node in feeds],
        bond.switch_start,
        bond.switch_width,
    )


def build_site(
    element: str,
    graph: Graph,
    weights: Mapping[Term, float],
    bonds: Sequence[Radials],
    *,
    offset: float = 0.0,
    embedding: _core.Embedding | None = None,
) -> _core.Site:
    """Terms keep their order. Nodes and radial columns that no term needs are left out."""
    nodes, numbers = graph.pruned(node for term in weights for node in term[:2])
    return _core.Site(
        element,
        offset,
        [_tabulated(bond, numbers) for bond in bonds],
        nodes,
        [(numbers[left], numbers[right], output) for left, right, output in weights],
        list(weights.values()),
        embedding or _core.Embedding(),
    )
