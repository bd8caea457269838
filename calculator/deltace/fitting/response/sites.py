"""Joins responses that were fitted apart into one list of sites."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.graph import Graph

#: Sites, and the inputs whose terms are to be taken from them.
Part = tuple[Sequence[_core.Site], Collection[_core.Input]]


def _columns(bonds: Sequence[_core.Bond], r: Floats) -> Floats:
    """Those of all the tables, side by side."""
    parts = []
    for bond in bonds:
        knots = bond.knots
        interval = np.clip(np.searchsorted(knots, r) - 1, 0, len(knots) - 2)
        x = r - (knots[interval] + knots[interval + 1]) / 2
        powers = (
            np.vander(x, bond.coefficients.shape[1], increasing=True) * (r < knots[-1])[:, None]
        )
        parts.append(np.einsum("rp,rpc->rc", powers, bond.coefficients[interval]))
    return np.hstack(parts)


def _joined_bond(bonds: Sequence[_core.Bond], numbers: Sequence[Sequence[int]]) -> Radials:
    starts = np.cumsum([0, *(bond.coefficients.shape[2] for bond in bonds)]).tolist()
    feeds = [
        (start + column, own[node])
        for bond, start, own in zip(bonds, starts, numbers, strict=False)
        for column, node in bond.contributions.tolist()
    ]
    knots = np.unique(np.concatenate([bond.knots for bond in bonds]))
    kinks = knots[np.diff(knots, append=np.inf) > 1e-9].tolist()
    degree = max(bond.coefficients.shape[1] for bond in bonds) - 1
    return Radials(partial(_columns, bonds), feeds, kinks[-1], kinks, degree=degree)


def joined(parts: Sequence[Part]) -> list[_core.Site]:
    """All parts must have the same elements. The order is the first's."""
    elements = [site.element for site in parts[0][0]]
    places = [[[site.element for site in sites].index(e) for e in elements] for sites, _ in parts]
    result = []
    for centre, element in enumerate(elements):
        graph, weights = Graph(), dict[Term, float]()
        sites = [part[0][place[centre]] for part, place in zip(parts, places, strict=True)]
        numbers = [graph.copied(site.nodes.tolist(), label) for label, site in enumerate(sites)]
        for site, own, (_, inputs) in zip(sites, numbers, parts, strict=True):
            wanted = {graph.input(part) for part in inputs}
            for (left, right, _), weight in zip(site.terms.tolist(), site.weights, strict=True):
                if wanted & graph.needed_for(term := (own[left], own[right])):
                    weights[Term(*term)] = weights.get(Term(*term), 0.0) + weight
        bonds = [
            _joined_bond([s.bonds[p[other]] for s, p in zip(sites, places, strict=True)], numbers)
            for other in range(len(elements))
        ]
        result.append(build_site(element, graph, weights, bonds))
    return result
