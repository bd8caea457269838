"""Sites whose terms are the features, as the core's Describer takes them."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, combinations_with_replacement, product
from math import comb, prod, sqrt

import numpy as np

from deltace import _core
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.bessel import bessel_radials
from deltace.basis.equivariants import Equivariants, most_couplings
from deltace.basis.graph import ONE, Graph, Node
from deltace.descriptors.columns import densities_in
from deltace.descriptors.options import Expansion, Symmetry
from deltace.errors import DeltaceError

MOST_FEATURES = 500_000  # of one atom, counting each component

#: (element, l, n)
Density = tuple[int, int, int]


def _angular_parts(expansion: Expansion, symmetry: Symmetry) -> list[tuple[int, ...]]:
    """The l of each factor, for the products that have this symmetry."""
    return [
        ls
        for order, top in enumerate(expansion.angular, 1)
        for ls in combinations_with_replacement(range(top + 1), order)
        if sum(ls) % 2 == symmetry.is_odd and most_couplings(ls, symmetry.degree)
    ]


def _products(expansion: Expansion, ls: tuple[int, ...]) -> Iterator[tuple[Density, ...]]:
    elements, ns = range(len(expansion.elements)), range(expansion.radial[len(ls) - 1])
    by_l = [
        combinations_with_replacement(product(elements, [l], ns), count)
        for l, count in Counter(ls).items()
    ]
    return (tuple(sorted(chain(*parts))) for parts in product(*by_l))


def _require_few(expansion: Expansion, symmetry: Symmetry, parts: list[tuple[int, ...]]) -> None:
    def features(ls: tuple[int, ...]) -> int:
        channels = len(expansion.elements) * expansion.radial[len(ls) - 1]
        products = prod(comb(channels + count - 1, count) for count in Counter(ls).values())
        return products * most_couplings(ls, symmetry.degree) * symmetry.components

    if (count := sum(map(features, parts))) > MOST_FEATURES:
        raise DeltaceError(
            f"this basis has about {count:,} features for each atom, and the limit is "
            f"{MOST_FEATURES:,}; lower radial, angular or order"
        )


def expansion_site(expansion: Expansion, symmetry: Symmetry) -> _core.Site:
    """One site for centres of every element."""
    parts = _angular_parts(expansion, symmetry)
    _require_few(expansion, symmetry, parts)
    # With products of the same elements side by side, a bond's gradient skips the others' columns.
    products = sorted(
        (factors for ls in parts for factors in _products(expansion, ls)),
        key=lambda factors: (len(factors), *zip(*factors, strict=True)),
    )
    graph = Graph()
    nodes = {key: graph.density(key[1], key) for key in sorted(set(chain(*products)))}
    equivariants = Equivariants(graph)
    features = [
        feature
        for factors in products
        for feature in equivariants.of([nodes[key] for key in factors], symmetry.degree)
    ]
    if not features:
        raise DeltaceError(f"this basis has no features of {symmetry}; raise order or the sizes")

    weights = {}
    for m, (node, scale) in product(range(-symmetry.degree, symmetry.degree + 1), features):
        if symmetry.degree or graph.is_density(node):
            weights[Term(graph.component(node, m), ONE)] = scale
        else:  # a coupling to l = 0 is a dot product, which needs no node
            left, right = graph.factors(node)
            weights[Term(left, right)] = scale / sqrt(2 * graph.nodes[left].l + 1)

    shapes = {shape: k for k, shape in enumerate(sorted({(n, l) for _, l, n in nodes}))}
    functions = bessel_radials(list(shapes), expansion.cutoff, expansion.taper, expansion.width)
    bonds = [
        Radials(
            functions,
            [(shapes[n, l], node) for (element, l, n), node in nodes.items() if element == other],
            expansion.cutoff,
            [expansion.cutoff - expansion.taper],
        )
        for other in range(len(expansion.elements))
    ]
    return build_site("", graph, weights, bonds)


def model_site(site: _core.Site, symmetry: Symmetry) -> _core.Site:
    """A potential's distinct invariant terms; for any other symmetry, its nodes that have it."""
    nodes = [Node(*row) for row in site.nodes.tolist()]
    densities = densities_in(nodes)
    # A single component of a block has no symmetry, and nor has anything made of one.
    is_whole: list[bool] = []
    for kind, _, left, right in nodes:
        is_coupling = kind == _core.NodeKind.COUPLING.value
        is_leaf = kind in (_core.NodeKind.ONE.value, _core.NodeKind.DENSITY.value)
        is_whole.append(is_whole[left] and is_whole[right] if is_coupling else is_leaf)

    def qualifies(*factors: int) -> bool:
        ls = [nodes[density].l for node in factors for density in densities[node]]
        return bool(ls) and sum(ls) % 2 == symmetry.is_odd and all(is_whole[k] for k in factors)

    if symmetry.is_invariant:
        pairs = dict.fromkeys((max(pair), min(pair)) for pair in site.terms[:, :2].tolist())
        terms = [Term(*pair) for pair in pairs if qualifies(*pair)]
    else:
        blocks = [k for k, node in enumerate(nodes) if node.l == symmetry.degree and qualifies(k)]
        one = len(nodes)
        nodes.append(Node(_core.NodeKind.ONE.value, 0))
        nodes += [
            Node(_core.NodeKind.COMPONENT.value, 0, block, place)
            for place, block in product(range(symmetry.components), blocks)
        ]
        terms = [Term(component, one) for component in range(one + 1, len(nodes))]
    return _core.Site(site.element, 0.0, site.bonds, nodes, terms, np.ones(len(terms)))
