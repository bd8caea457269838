"""From PACE's sums of monomials to a site of the core, with its products factored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.assembly import Radials, Term, build_site, fold_two_body_terms
from deltace.basis.factoring import Factoring, factor
from deltace.basis.graph import ONE, Graph
from deltace.errors import ModelError
from deltace.formats.pace.leftovers import Leftovers
from deltace.formats.pace.monomials import evaluate, real_tensor
from deltace.formats.pace.potential import Bond, Centre, Embedding, Factor, Function
from deltace.formats.pace.probes import Fit, negligible

# Relative to a function's coefficients: the noise of double precision sums, the misfit that still
# counts as exact, and the most that rounding in a file can explain.
_NOISE, _EXACT, _ROUNDED = 1e-13, 1e-12, 1e-4
_MAX_FACTORED_RANK = 12
_CLOSER_KNOTS = np.array([0.1, 0.03, 0.008, 0.006, 0.004, 0.002, 0.001])  # Å inside the cutoff


def lower(centre: Centre, elements: Sequence[str]) -> _core.Site:
    """`elements` are those of the centre's bonds."""
    graph = Graph()
    shapes, to_outputs = _outputs(centre.embedding)
    functions = _merged(centre, to_outputs)
    products = [function for function in functions if len(function.factors) > 1]
    factors = sorted({factor for function in products for factor in function.factors})
    densities = {factor: graph.density(factor.l, factor) for factor in factors}
    choose = partial(negligible, graph, centre, elements, shapes, functions, densities)
    weights = _product_terms(graph, products, densities, choose)

    # Two-body terms each get a density here, and are then summed into one column for each output.
    two_body = {}
    for function in functions:
        if len(function.factors) == 1:
            node = two_body[function.factors[0]] = graph.density(0, ("basis", function.factors))
            weights |= _by_output([(node, ONE)], function.coefficients.sum(axis=0, keepdims=True))
    core = graph.density(0, "core")
    embedding = _embedding(centre, shapes)
    if embedding.switch != _core.Switch.NONE:
        weights[Term(core, ONE, len(shapes))] = 1.0

    bonds = [_radials(bond, k, densities, two_body, core) for k, bond in enumerate(centre.bonds)]
    if any(shape.shape == _core.Shape.POWER and shape.exponent < 1 for shape in shapes):
        # A root magnifies errors where its argument vanishes, as it does for a parting dimer.
        bonds = [replace(b, kinks=[*b.kinks, *(b.cutoff - _CLOSER_KNOTS)]) for b in bonds]
    weights, bonds = fold_two_body_terms(graph, weights, bonds)
    return build_site(
        centre.element, graph, weights, bonds, offset=centre.offset, embedding=embedding
    )


def _outputs(embedding: Embedding) -> tuple[list[_core.EmbeddingFunction], Floats]:
    """Our outputs' functions, and a map [density, output]. All linear densities become one."""
    weights, exponents = embedding.parameters.T
    linear = np.abs(exponents - 1) < (
        1e-10 if embedding.shape == _core.Shape.SHIFTED_POWER else 1e-16
    )
    curved = np.flatnonzero(~linear & (weights != 0))
    if (exponents[curved] <= 0).any():
        raise ModelError("the embedding's exponents must be positive")
    shapes = [_core.EmbeddingFunction(embedding.shape, weights[p], exponents[p]) for p in curved]
    to_outputs = np.eye(len(weights))[:, curved]
    if weights[linear].any() or not shapes:
        return [_core.EmbeddingFunction(), *shapes], np.column_stack([weights * linear, to_outputs])
    return shapes, to_outputs


def _embedding(centre: Centre, shapes: Sequence[_core.EmbeddingFunction]) -> _core.Embedding:
    if any(bond.switch for bond in centre.bonds):
        return _core.Embedding(shapes, _core.Switch.NEAREST_BOND)
    end, width = centre.embedding.core_cutoff, max(centre.embedding.core_width, 0.0)
    if any(bond.core for bond in centre.bonds) or end <= 0 or end < width:
        return _core.Embedding(shapes, _core.Switch.CORE, end - width, width)
    return _core.Embedding(shapes)


def _merged(centre: Centre, to_outputs: Floats) -> list[Function]:
    """One function for each product of factors that is not zero, with coefficients by output."""
    is_fed = [np.count_nonzero(bond.mixing, axis=2).tolist() for bond in centre.bonds]
    parts = defaultdict(list)
    for factors, ms, coefficients in centre.functions:
        if len(factors) == 1 or all(is_fed[element][n - 1][l] for element, n, l in factors):
            order = sorted(range(len(factors)), key=factors.__getitem__)
            parts[tuple(sorted(factors))].append((ms[:, order], coefficients @ to_outputs))
    merged = (
        Function(factors, np.vstack([ms for ms, _ in own]), np.vstack([c for _, c in own]))
        for factors, own in parts.items()
    )
    return [function for function in merged if function.coefficients.any()]


def _by_output(pairs: Iterable[tuple[int, int]], weights: Floats) -> dict[Term, float]:
    return {
        Term(left, right, output): weight
        for (left, right), row in zip(pairs, weights.tolist(), strict=True)
        for output, weight in enumerate(row)
        if weight != 0
    }


@cache
def _is_feasible(powers: tuple[tuple[int, int], ...]) -> bool:
    """Whether `factor` takes a product with these l and powers of distinct densities."""
    graph = Graph()
    product = [graph.density(l, k) for k, (l, power) in enumerate(powers) for _ in range(power)]
    try:
        return len(product) <= _MAX_FACTORED_RANK and bool(factor(graph, [product]))
    except ModelError:
        return False


def _bases(graph: Graph, products: Sequence[Sequence[int]]) -> list[Factoring | None]:
    """The invariants of each product, or None where there are too many to list."""
    feasible = [
        _is_feasible(tuple(sorted((graph.nodes[n].l, count) for n, count in Counter(p).items())))
        for p in products
    ]
    bases = iter(factor(graph, compress(products, feasible)))
    return [next(bases) if is_listed else None for is_listed in feasible]


def _fit(function: Function, nodes: Sequence[int], basis: Factoring | None) -> tuple[Fit, float]:
    """The nearest invariant, and its distance from the function relative to the coefficients."""
    size = np.linalg.norm(function.coefficients, axis=0)
    if not np.isfinite(size).all():
        raise ModelError("a function's coefficients are too large")
    if basis is None or not basis.terms:
        return Fit(function, [], np.zeros((0, len(size)))), np.inf
    values = evaluate(function, [basis.samples[node] for node in nodes])
    norms = np.linalg.norm(basis.values, axis=0)
    scale = np.maximum(size, np.finfo(float).tiny) * len(values) ** 0.5
    weights = np.linalg.lstsq(basis.values / norms, values, rcond=None)[0]
    weights = np.where(np.abs(weights) > _NOISE * scale, weights, 0) / norms[:, None]
    misfit = np.linalg.norm(values - basis.values @ weights, axis=0)
    return Fit(function, basis.terms, weights), float((misfit / scale).max())


def _product_terms(
    graph: Graph,
    functions: Sequence[Function],
    densities: Mapping[Factor, int],
    choose_negligible: Callable[[Sequence[Fit]], set[tuple[Factor, ...]]],
) -> dict[Term, float]:
    """Invariants where they are exact or close enough, and leftovers elsewhere."""
    products = [[densities[factor] for factor in function.factors] for function in functions]
    fits = list(map(_fit, functions, products, _bases(graph, products)))
    rounded = [fit for fit, misfit in fits if _EXACT < misfit < _ROUNDED]
    close_enough = choose_negligible(rounded) if rounded else set()
    weights: dict[Term, float] = {}
    leftovers = Leftovers(graph)
    for nodes, ((function, terms, by_term), misfit) in zip(products, fits, strict=True):
        if misfit > _EXACT and function.factors not in close_enough:
            terms, by_term = leftovers.terms(nodes, real_tensor(function))
        weights |= _by_output(terms, by_term)
    return weights


def _radials(
    bond: Bond,
    element: int,
    densities: Mapping[Factor, int],
    two_body: Mapping[Factor, int],
    core: int,
) -> Radials:
    """Densities with the same radial function, as for every l in some files, share a column."""
    identity = np.eye(bond.basis_size)
    mixtures = [
        *((bond.mixing[n - 1, l], node) for (z, n, l), node in densities.items() if z == element),
        *((identity[n - 1], node) for (z, n, _), node in two_body.items() if z == element),
    ]
    columns: dict[tuple[float, ...], int] = {}
    feeds = [(columns.setdefault(tuple(row), len(columns)), node) for row, node in mixtures]
    matrix = np.reshape(list(columns), (-1, bond.basis_size)).T
    if bond.core:
        feeds.append((len(columns), core))

    def functions(r: Floats) -> Floats:
        values = bond.basis(r) @ matrix
        return np.hstack([values, bond.core(r)]) if bond.core else values

    return Radials(functions, feeds, bond.cutoff, bond.kinks, *(bond.switch or ()))
