"""Which functions may be replaced by their nearest invariants.

Rounded coefficients leave a function slightly dependent on orientation. To keep that is slow, so
its effect on the energy is measured on random neighbourhoods, from dilute to dense.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers, covalent_radii

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.graph import Graph
from deltace.basis.invariants import couple_values
from deltace.formats.pace.monomials import evaluate
from deltace.formats.pace.potential import Centre, Factor, Function

TOLERANCE = 1e-9  # eV, root mean square over the neighbourhoods
_USUAL_ENERGY = 100.0  # eV; beyond it the tolerance is relative
_VOLUMES = np.geomspace(5, 40, 48)  # Å³ per atom, one for each neighbourhood
_CLOSEST = 0.8  # of the sum of two covalent radii
_MAX_NEIGHBOURS = 1000


class Fit(NamedTuple):
    """A function, and the invariant that is nearest to it."""

    function: Function
    terms: Sequence[tuple[int, int]]
    weights: Floats  # [term, output]


def _harmonics(directions: Floats, lmax: int) -> list[Floats]:
    """By l, from vectors of any length in the order of the components of l = 1."""
    blocks = [np.ones((len(directions), 1))]
    for l in range(1, lmax + 1):
        block = couple_values(l, blocks[-1], directions)
        blocks.append(block * (2 * l + 1) ** 0.5 / np.linalg.norm(block, axis=1, keepdims=True))
    return blocks


def _neighbourhoods(
    centre: Centre, elements: Sequence[str], factors: Sequence[Factor]
) -> tuple[dict[Factor, Floats], list[Floats]]:
    """Each factor, [neighbourhood, m], and by element the sums of the basis, [neighbourhood, n]."""
    generator = np.random.default_rng(0)
    shares = generator.dirichlet(np.full(len(elements), 0.5), len(_VOLUMES)).T
    radii = {name: covalent_radii[atomic_numbers.get(name, 0)] for name in elements}
    blocks, sums = {}, []
    for element, (name, bond) in enumerate(zip(elements, centre.bonds, strict=True)):
        far = bond.cutoff
        near = min(_CLOSEST * (radii[centre.element] + radii[name]), far / 2)
        expected = 4 * np.pi / 3 * far**3 * shares[element] / _VOLUMES
        counts = np.minimum(np.round(expected), _MAX_NEIGHBOURS).astype(int)
        owners = np.repeat(np.eye(len(counts)), counts, axis=1)
        basis = bond.basis(np.cbrt(generator.uniform(near**3, far**3, counts.sum())))
        own = [factor for factor in factors if factor.element == element]
        directions = generator.normal(size=(counts.sum(), 3))
        harmonics = _harmonics(directions, max((factor.l for factor in own), default=0))
        for factor in own:
            radial = basis @ bond.mixing[factor.n - 1, factor.l]
            blocks[factor] = owners @ (radial[:, None] * harmonics[factor.l])
        sums.append(owners @ basis)
    return blocks, sums


def _sensitivity(shapes: Sequence[_core.EmbeddingFunction], outputs: Floats) -> Floats:
    """About how many tolerances the energy moves for a unit of each output."""
    weights = np.abs([shape.weight for shape in shapes])
    exponents = np.array([shape.exponent for shape in shapes])
    linear_below = [1e-6 if shape.shape == _core.Shape.POWER else 0.25 for shape in shapes]
    sizes = np.maximum(np.abs(outputs), linear_below)
    energies = weights * sizes**exponents
    allowed = TOLERANCE * np.maximum(1, energies.sum(axis=1, keepdims=True) / _USUAL_ENERGY)
    return np.asarray(np.maximum(exponents, 1) * energies / sizes / allowed)


def negligible(
    graph: Graph,
    centre: Centre,
    elements: Sequence[str],
    shapes: Sequence[_core.EmbeddingFunction],
    functions: Sequence[Function],
    densities: Mapping[Factor, int],
    fits: Sequence[Fit],
) -> set[tuple[Factor, ...]]:
    """The factors of fits that may all stand for their functions; those that save most go first."""
    blocks, sums = _neighbourhoods(centre, elements, list(densities))
    by_node = {node: blocks[factor] for factor, node in densities.items()}

    @cache
    def node_values(node: int) -> Floats:
        if node in by_node:
            return by_node[node]
        return couple_values(graph.nodes[node].l, *map(node_values, graph.factors(node)))

    def function_values(function: Function) -> Floats:
        (element, n, _), *others = function.factors
        own = [blocks[f] for f in function.factors] if others else [sums[element][:, [n - 1]]]
        return evaluate(function, own)

    values = {function.factors: function_values(function) for function in functions}
    sensitivity = _sensitivity(shapes, np.sum(list(values.values()), axis=0))
    variances = []
    for function, terms, weights in fits:
        error = values[function.factors]
        for (left, right), weight in zip(terms, weights, strict=True):
            error = error - np.outer((node_values(left) * node_values(right)).sum(axis=1), weight)
        variances.append(np.square(error * sensitivity).sum(axis=1).mean())
    order = np.argsort(np.divide(variances, [len(fit.function.ms) for fit in fits]))
    return {fits[k].function.factors for k in order[np.cumsum(np.take(variances, order)) <= 1]}
