"""Seeded random models and structures."""

from functools import cache

import numpy as np
from ase import Atoms
from ase.build import bulk

from deltace import Model, _core
from deltace.basis.assembly import Radials, Term, build_site, fold_two_body_terms
from deltace.basis.factoring import factor
from deltace.basis.graph import ONE, Graph
from deltace.basis.products import products_within

SWITCHES = {
    "core": _core.Switch.CORE,
    "crowding": _core.Switch.CROWDING,
    "nearest": _core.Switch.NEAREST_BOND,
}


def cosines(cutoff, count, phase):
    def functions(r):
        x = r[:, None] / cutoff
        return np.cos(np.pi * np.arange(count) * x + phase) * (1 - x) ** 3 * (1 + 3 * x)

    return functions


@cache
def random_model(
    elements=("Si",), order=3, degree=8, cutoff=4.5, *, shared=False, embedding=None, l_weight=1.5
):
    """Cutoffs differ by ordered pair. With `shared`, all elements feed the same densities.

    `embedding` is None for a linear model, or a kind of switch from SWITCHES.
    """
    rng = np.random.default_rng(len(elements) + order + degree)
    sites = []
    for centre, element in enumerate(elements):
        graph = Graph()
        shapes = [(n, l) for n in range(1, degree + 1) for l in range(_core.MAX_DENSITY_L + 1)]
        shapes = [(n, l) for n, l in shapes if l == 0 or n + 2 * l_weight * l + 1 <= degree]
        bonds, degrees = [], {}
        for other in range(len(elements)):
            nodes = [graph.density(l, (0 if shared else other, n)) for n, l in shapes]
            degrees |= {node: n + l_weight * l for node, (n, l) in zip(nodes, shapes, strict=True)}
            reach = cutoff - 0.3 * other - 0.1 * centre
            functions = cosines(reach, degree, rng.uniform())
            feeds = [(n - 1, node) for node, (n, _) in zip(nodes, shapes, strict=True)]
            bonds.append(Radials(functions, feeds, reach, (), 1.6 + 0.1 * other, 0.8))
        products = list(products_within(degrees, order, degree))
        weights = {
            Term(left, right, output): rng.normal() * 0.4 ** len(product) / degree
            for product, factoring in zip(products, factor(graph, products), strict=True)
            for left, right in factoring.terms
            for output in range(3 if embedding else 1)
        }
        if embedding:
            weights[Term(graph.density(0, (0, 1)), ONE, 3)] = 1.0
        if embedding == "crowding":
            weights[Term(graph.density(0, (0, 2)), ONE, 4)] = 1.0
        site = build_site(
            element,
            graph,
            *fold_two_body_terms(graph, weights, bonds),
            offset=-1.0 - centre,
            embedding=embedding and switched_embedding(embedding),
        )
        sites.append(site)
    return Model.from_sites(sites, {})


@cache
def random_response(elements=("Si",), charges="varying", degree=6, cutoff=4.2):
    """A response beside random_model(elements). `charges` is "varying", "fixed" or None."""
    rng = np.random.default_rng(degree)
    sites = []
    for element in elements:
        graph = Graph()
        shapes = [(n, l) for n in (1, 2, 3) for l in range(4)]
        nodes = [graph.density(l, n) for n, l in shapes]
        feeds = [(n - 1, node) for node, (n, _) in zip(nodes, shapes, strict=True)]
        reaches = cutoff - 0.2 * np.arange(len(elements))
        bonds = [Radials(cosines(reach, 3, rng.uniform()), feeds, reach) for reach in reaches]
        degrees = {node: n + l for node, (n, l) in zip(nodes, shapes, strict=True)}
        products = [
            (graph.input(part), *product)
            for name, part in _core.Input.__members__.items()
            for product in [(), *products_within(degrees, 3, degree)]
            if name != "CHARGE" or charges == "varying" or (charges and not product)
        ]
        weights = {
            Term(*term): rng.normal() * 0.4 ** len(product)
            for product, factoring in zip(products, factor(graph, products), strict=True)
            for term in factoring.terms
        }
        sites.append(build_site(element, graph, weights, bonds))
    return Model.from_sites(random_model(elements).core.sites, {}, response=sites)


@cache
def random_error_bars(elements=("Si",), shortest=1.9, degree=6, *, shared=True):
    """random_model with limits, two members, and a posterior over its own terms."""
    plain = random_model(elements, degree=degree, shared=shared)
    sites = plain.core.sites
    rng, committee = np.random.default_rng(1), []
    embedding = _core.Embedding([_core.EmbeddingFunction()] * 4)
    for site in sites:
        terms = [(*term[:2], output) for output in range(4) for term in site.terms]
        weights = np.tile(site.weights, 4) * rng.normal(size=len(terms))
        committee.append(
            _core.Site(site.element, 0, site.bonds, site.nodes, terms, weights, embedding)
        )
    width, count = sum(len(site.terms) for site in sites), len(sites)
    uncertainty = _core.Uncertainty(
        [_core.Limits(shortest - 0.2 * (k + np.arange(count)), []) for k in range(count)],
        _core.Committee(committee, 1.5 + np.arange(count), 0.7),
        _core.Posterior(sites, rng.normal(size=width * (width + 1) // 2), [0.01, 0.1, 0]),
    )
    return Model.from_sites(sites, {}, uncertainty=uncertainty)


def switched_embedding(kind):
    functions = [
        _core.EmbeddingFunction(_core.Shape.LINEAR, 0.7),
        _core.EmbeddingFunction(_core.Shape.SHIFTED_POWER, 1.2, 0.5),
        _core.EmbeddingFunction(_core.Shape.POWER, 0.4, 1.5),
    ]
    if kind == "crowding":
        functions[0] = _core.EmbeddingFunction(_core.Shape.FLOORED, 0.7, 0.01)
    return _core.Embedding(functions, SWITCHES[kind], 0.1, 4.0)


def rattled_alloy(elements=("Si",), repeat=2, seed=0) -> Atoms:
    """A slanted, disordered diamond crystal with the elements placed at random."""
    rng = np.random.default_rng(seed)
    atoms = bulk("Si").repeat(repeat)
    atoms.set_cell(atoms.cell @ (np.eye(3) + 0.03 * rng.normal(size=(3, 3))), scale_atoms=True)
    atoms.positions += 0.12 * rng.normal(size=(len(atoms), 3))
    atoms.symbols = rng.permutation(np.resize(elements, len(atoms)))
    return atoms
