"""Sites that are made of some columns of a fit, and of further sums over the bonds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.assembly import Radials, Term, build_site, fold_two_body_terms
from deltace.basis.graph import ONE, Graph, Node

OfDistance = Callable[[Floats], Floats]


class SiteColumns:
    """One site of a design model, taken apart so that others can be built from its terms."""

    def __init__(self, site: _core.Site) -> None:
        self.element = site.element
        self.terms = [Term(*row) for row in site.terms.tolist()]
        self._graph = Graph()
        self._graph.nodes = [Node(*row) for row in site.nodes.tolist()]
        self._bonds = [
            Radials(partial(_values, b), b.contributions.tolist(), b.knots[-1], knots=b.knots)
            for b in site.bonds
        ]

    def bond_sum(self, functions: Mapping[int, OfDistance], output: int = 0) -> Term:
        """A new term: the sum over neighbours of the function that their element has, if any."""
        node = self._graph.density(0, len(self._graph.nodes))
        for other, function in functions.items():
            bond = self._bonds[other]
            self._bonds[other] = replace(
                bond,
                functions=partial(_side_by_side, function, bond.functions),
                feeds=[(0, node), *((column + 1, fed) for column, fed in bond.feeds)],
            )
        return Term(node, ONE, output)

    def design_site(self, terms: Sequence[Term]) -> _core.Site:
        return build_site(self.element, self._graph, dict.fromkeys(terms, 0.0), self._bonds)

    def running_site(self, weights: Mapping[Term, float], outputs: int) -> _core.Site:
        """With linear outputs, whose two-body terms take one radial column each."""
        folded = fold_two_body_terms(self._graph, weights, self._bonds)
        embedding = _core.Embedding([_core.EmbeddingFunction()] * outputs)
        return build_site(self.element, self._graph, *folded, embedding=embedding)


def _values(bond: _core.Bond, r: Floats) -> Floats:
    knots = bond.knots
    interval = np.clip(np.searchsorted(knots, r) - 1, 0, len(knots) - 2)
    from_middle = r - (knots[interval] + knots[interval + 1]) / 2
    powers = np.vander(from_middle, bond.coefficients.shape[1], increasing=True)
    return np.asarray(np.einsum("rp,rpc->rc", powers, bond.coefficients[interval]))


def _side_by_side(first: OfDistance, rest: OfDistance, r: Floats) -> Floats:
    return np.column_stack([first(r), rest(r)])
