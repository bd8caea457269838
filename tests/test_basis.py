"""The basis is complete and independent, and the tables keep their tolerance."""

from collections import Counter
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import pytest
import reference
from ase import Atoms
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from deltace import Model, ModelError, _core
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.factoring import factor
from deltace.basis.graph import Graph
from deltace.basis.products import products_within
from deltace.basis.tables import CLOSEST, tabulate


@cache
def orders_of_power(l, count):
    """How many monomials of `count` components of one block have each total m."""
    totals = [sum(ms) for ms in combinations_with_replacement(range(-l, l + 1), count)]
    return np.bincount(np.array(totals) + l * count)


def invariant_count(blocks):
    """Each irreducible part has one state with m = 0, and all but the scalars one with m = 1."""
    if sum(l for l, _ in blocks) % 2:
        return 0
    states = np.ones(1, int)
    for (l, _), count in Counter(blocks).items():
        states = np.convolve(states, orders_of_power(l, count))
    middle = len(states) // 2
    return states[middle] - (states[middle + 1] if middle else 0)


def factored_count(blocks):
    graph = Graph()
    (factoring,) = factor(graph, [[graph.density(*block) for block in blocks]])
    return len(factoring.terms)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), min_size=1, max_size=7))
def test_each_product_has_as_many_functions_as_group_theory_says(blocks):
    assert factored_count(blocks) == invariant_count(blocks)


@pytest.mark.parametrize(
    "blocks",
    [
        [(8, 0)] * 4,
        [(8, 0), (8, 1), (8, 2), (8, 3)],
        [(12, 0), (12, 1), (12, 2)],
        [(8, 0), (8, 0), (2, 0), (1, 0), (1, 1), (0, 0)],
        [(8, 0)] * 6,
        [(4, 0)] * 6,
        [(2, n) for n in range(6)],
        [(1, n) for n in range(8)],
    ],
)
def test_counts_at_high_l_and_high_order(blocks):
    assert factored_count(blocks) == invariant_count(blocks)


@pytest.mark.parametrize(
    ("order", "degree", "l_weight"), [(2, 8, 0.3), (3, 8, 0.3), (4, 9, 0.7), (6, 10, 0.7)]
)
def test_a_whole_basis_has_the_right_count_and_full_rank(order, degree, l_weight):
    graph = Graph()
    blocks = [(l, n) for l in range(9) for n in range(1, degree + 1)]
    degrees = {graph.density(l, n): n + l_weight * l for l, n in blocks}
    factorings = factor(graph, products_within(degrees, order, degree))
    weights = {Term(*term): 1.0 for factoring in factorings for term in factoring.terms}

    def count(chosen, first, left):
        total = invariant_count(chosen) if chosen else 0
        for k, (l, n) in enumerate(blocks[first:] if len(chosen) < order else [], first):
            if n + l_weight * l <= left + 1e-9:
                total += count([*chosen, (l, n)], k, left - n - l_weight * l)
        return total

    assert len(weights) == count([], 0, degree)

    # One silicon atom, with many neighbours of an element that has no terms of its own.
    feeds = [(n - 1, graph.density(l, n)) for l, n in blocks]
    waves = Radials(lambda r: np.sin(np.outer(r, np.arange(1, degree + 1))) / 3, feeds, 7.0)
    silent = Radials(waves.functions, [], CLOSEST * 2)
    sites = [
        build_site("Si", graph, weights, [silent, waves]),
        build_site("H", graph, {}, [silent, silent]),
    ]
    evaluator, rng, rows = Model.from_sites(sites, {}).evaluator(), np.random.default_rng(0), []
    for _ in range(len(weights) // 15 + 20):
        atoms = Atoms("SiH20", np.vstack([np.zeros(3), rng.uniform(-4, 4, (20, 3))]))
        rows.append(evaluator.design(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc))
    matrix = np.vstack(rows)
    singular = np.linalg.svd(matrix / np.linalg.norm(matrix, axis=0), compute_uv=False)
    assert singular[-1] > 1e-5


@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 24))
def test_coupling_coefficients_match_exact_arithmetic(a, b, excess):
    c = min(abs(a - b) + excess, a + b)
    assert_allclose(_core.clebsch_gordan(a, b, c), reference.coupling(a, b, c), atol=1e-13)


def test_tables_follow_cores_waves_kinks_and_jumps():
    def functions(r):
        return np.column_stack([np.exp(-r) / r, np.sin(9 * r), np.abs(r - 2) ** 3, 1.0 * (r > 3)])

    def slopes(r):
        core = -np.exp(-r) * (1 + r) / r**2
        return np.column_stack([core, 9 * np.cos(9 * r), 3 * (r - 2) * np.abs(r - 2), 0 * r])

    knots, coefficients = tabulate(functions, 6.0, kinks=[2.0, 3.0, 7.0])
    assert len(knots) < 400
    r = np.r_[np.geomspace(CLOSEST, 5.9999, 5000), knots[1:-1] + 1e-12]
    assert_allclose(reference.radial_values(knots, coefficients, r), functions(r), 1e-9, 1e-9)
    derivative = coefficients[:, 1:] * np.arange(1, coefficients.shape[1])[:, None]
    assert_allclose(reference.radial_values(knots, derivative, r), slopes(r), 1e-7, 1e-7)


@pytest.mark.parametrize(
    ("function", "cutoff", "message"),
    [
        (lambda r: np.log(r - 1), 5.0, "not finite at"),
        (lambda r: np.sin(1e7 * r), 5.0, "vary too fast"),
        (np.sin, 1e3, "a cutoff must lie between"),
        (np.sin, np.nan, "a cutoff must lie between"),
    ],
)
def test_functions_that_cannot_be_tabulated_are_refused(function, cutoff, message):
    with pytest.raises(ModelError, match=message):
        tabulate(lambda r: function(r)[:, None], cutoff)
