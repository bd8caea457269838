"""From contractions of Cartesian moments to dot products of coupled densities.

A moment tensor M[μ, ν] is linear in the densities A[μ, l] with l = ν, ν − 2, ..., so an invariant
contraction lies in the span of the invariants of products of those densities. Least squares on
random densities finds its coefficients, and further random densities confirm them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np
from scipy.linalg import lstsq

from deltace.arrays import Floats
from deltace.basis.assembly import Term
from deltace.basis.factoring import factor
from deltace.basis.graph import ONE, Graph
from deltace.basis.invariants import couple_values
from deltace.errors import ModelError
from deltace.formats.mtp.moments import Label, Program, degrees_in

#: Of 2 + ν, summed over a function's tensors: its level, were every μ zero.
MAX_ANGULAR_LEVEL = 32
MAX_DENSITY_PRODUCTS = 10_000
MAX_FAMILY_TERMS = 2_000
_CHECKS = 16
# Both are relative to the root mean square of a function.
_ROUNDING = 1e-13
_TOLERANCE = 1e-10


@dataclass
class _Family:
    """Functions whose factors agree in μ and in the parity of ν. Families share no term."""

    functions: list[int] = field(default_factory=list)
    products: set[tuple[Label, ...]] = field(default_factory=set)
    terms: list[Term] = field(default_factory=list)

    @property
    def sample_count(self) -> int:
        return 3 * len(self.terms) // 2 + 8 + _CHECKS


def _families(program: Program, functions: Iterable[int]) -> list[_Family]:
    families: defaultdict[tuple[Label, ...], _Family] = defaultdict(_Family)
    count = 0
    for function in functions:
        if not (tensors := program.factors.get(int(program.functions[function]))):
            continue
        if (level := sum(2 + rank for _, rank in tensors)) > MAX_ANGULAR_LEVEL:
            raise ModelError(
                f"function {function + 1} of alpha_moment_mapping has a level of {level} or more; "
                f"the limit is {MAX_ANGULAR_LEVEL}"
            )
        family = families[tuple(sorted((mu, rank % 2) for mu, rank in tensors))]
        family.functions.append(function)
        count -= len(family.products)
        for densities in product(*([(mu, l) for l in degrees_in(rank)] for mu, rank in tensors)):
            family.products.add(tuple(sorted(densities)))
            if count + len(family.products) > MAX_DENSITY_PRODUCTS:
                raise ModelError(
                    f"the basis is too large: over {MAX_DENSITY_PRODUCTS} products of densities"
                )
        count += len(family.products)
    return list(families.values())


def _choose_terms(graph: Graph, nodes: Mapping[Label, int], families: list[_Family]) -> None:
    owned = [(family, labels) for family in families for labels in sorted(family.products)]
    factorings = factor(graph, ([nodes[label] for label in labels] for _, labels in owned))
    for (family, _), factoring in zip(owned, factorings, strict=True):
        family.terms += [Term(*pair) for pair in factoring.terms]
        if len(family.terms) > MAX_FAMILY_TERMS:
            raise ModelError(
                f"the basis is too large: one product of radial functions has over "
                f"{MAX_FAMILY_TERMS} invariants"
            )


def _random_density(generator: np.random.Generator, count: int, l: int) -> Floats:
    """Lengths vary, or A·A would be a constant; they stay near 1, so that powers stay tame."""
    block = generator.normal(size=(count, 2 * l + 1))
    lengths = generator.uniform(0.5, 1.5, size=(count, 1)) * np.sqrt(2 * l + 1)
    return np.asarray(block * lengths / np.linalg.norm(block, axis=1, keepdims=True))


def _expansions(family: _Family, terms: Floats, functions: Floats) -> Floats:
    """Coefficients by [term, function], from values by [sample, term] and [sample, function]."""
    term_sizes, sizes = (np.sqrt((values**2).mean(axis=0)) for values in (terms, functions))
    terms = terms / term_sizes
    solution = np.zeros((terms.shape[1], functions.shape[1]))
    if family.terms:
        solution = lstsq(terms[_CHECKS:], functions[_CHECKS:], lapack_driver="gelsy")[0]
    solution[np.abs(solution) < _ROUNDING * sizes] = 0
    errors = np.abs(terms @ solution - functions).max(axis=0)
    if (wrong := errors > _TOLERANCE * sizes).any():
        raise ModelError(
            f"function {family.functions[wrong.argmax()] + 1} of alpha_moment_mapping changes "
            "under rotation or inversion: alpha_index_basic or alpha_index_times is damaged"
        )
    return np.asarray(solution / term_sizes[:, None])


def lower(program: Program, weights: Floats) -> tuple[Graph, dict[Label, int], dict[Term, float]]:
    """The weighted sum of the program's functions: a graph, its density nodes, and its terms."""
    graph = Graph()
    nodes = {(mu, l): graph.density(l, mu) for mu, l in program.densities()}
    families = _families(program, np.flatnonzero(weights).tolist())
    _choose_terms(graph, nodes, families)

    count = max((family.sample_count for family in families), default=1)
    generator = np.random.default_rng(0)
    densities = {(mu, l): _random_density(generator, count, l) for mu, l in nodes}
    functions = program(densities)
    leaves = {ONE: np.ones((count, 1))} | {nodes[label]: densities[label] for label in nodes}

    @cache
    def value(node: int) -> Floats:
        if node in leaves:
            return leaves[node]
        return couple_values(graph.nodes[node].l, *map(value, graph.factors(node)))

    result: dict[Term, float] = {}
    for family in families:
        rows = slice(family.sample_count)
        terms = np.zeros((family.sample_count, len(family.terms)))
        for column, (left, right, _) in zip(terms.T, family.terms, strict=True):
            column[:] = (value(left)[rows] * value(right)[rows]).sum(axis=1)
        expansions = _expansions(family, terms, functions[rows, family.functions])
        sums = (expansions @ weights[family.functions]).tolist()
        result |= {term: total for term, total in zip(family.terms, sums, strict=True) if total}
    return graph, nodes, result
