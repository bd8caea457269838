"""The choice of periodic images for a dipole."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from deltace.branches import Branch, System, made_whole

seeds = st.integers(0, 2**32 - 1)
periodicities = st.tuples(*[st.booleans()] * 3).map(np.array)
PERIODIC = np.ones(3, bool)


def slanted(rng, size):
    return size * (np.diag(rng.choice([-1, 1], 3)) + rng.uniform(-0.2, 0.2, (3, 3)))


def scattered(rng, positions, cell, pbc):
    return positions + (rng.integers(-3, 4, positions.shape) * pbc) @ cell


def system(positions, cell, pbc=PERIODIC, number=1):
    return System(np.full(len(positions), number), positions, cell, pbc, 0.0)


@given(seeds, periodicities, st.integers(1, 12))
def test_a_scattered_cluster_is_made_whole(seed, pbc, count):
    rng = np.random.default_rng(seed)
    cell = slanted(rng, 25) * pbc[:, None]
    cluster = rng.uniform(-2, 2, (count, 3)) + rng.uniform(-50, 50, 3)
    broken = scattered(rng, cluster, cell, pbc)
    assert_allclose(made_whole(broken, cell, pbc, 5), cluster - cluster[0] + broken[0], atol=1e-10)


def test_the_gap_is_measured_at_right_angles_to_the_other_vectors():
    chain = np.outer(np.arange(8), [0, 1.0, 0])  # longer than half the cell
    cell = np.array([[20.0, 0, 0], [40, 11, 0], [0, 0, 20]])
    pbc = np.array([False, True, False])
    assert made_whole(chain, cell, pbc, 30) is not None
    cell[0], pbc[0] = [200, 0, 0], True
    assert_allclose(made_whole(chain + np.outer(np.arange(8) % 2, cell[1]), cell, pbc, 3.9), chain)
    assert made_whole(chain, cell, pbc, 4.1) is None


@given(seeds, periodicities)
def test_a_walk_in_a_changing_cell_is_unwrapped(seed, pbc):
    rng, branch = np.random.default_rng(seed), Branch()
    fractions, cell = rng.uniform(size=(9, 3)), slanted(rng, 5)
    assert_allclose(branch.follow(system(fractions @ cell, cell, pbc)), fractions @ cell)
    for _ in range(20):
        fractions = fractions + rng.uniform(-0.1, 0.1, (9, 3)) + rng.uniform(-0.3, 0.3, 3)
        cell = cell @ (np.eye(3) + rng.uniform(-0.05, 0.05, (3, 3)))
        given = scattered(rng, fractions @ cell, cell, pbc)
        assert_allclose(branch.follow(system(given, cell, pbc)), fractions @ cell, atol=1e-9)


@given(seeds)
def test_a_molecule_that_jumps_stays_in_one_piece(seed):
    rng, branch, cell = np.random.default_rng(seed), Branch(), 12 * np.eye(3)
    for _ in range(20):
        molecule = rng.uniform(-0.9, 0.9, (3, 3)) + rng.uniform(0, 12, 3)
        followed = branch.follow(system(molecule, cell))
        assert_allclose(followed - followed[0], molecule - molecule[0], atol=1e-10)


def test_an_unrelated_structure_starts_afresh_and_a_faulty_one_is_passed_over():
    rng, branch, cell = np.random.default_rng(0), Branch(), 12 * np.eye(3)
    first, second = rng.uniform(0, 12, (2, 50, 3))
    branch.follow(system(first, cell))
    branch.follow(system(first * np.nan, cell))
    branch.follow(system(first, 0 * cell))
    assert_allclose(branch.follow(system(first + 12, cell)), first)
    assert_allclose(branch.follow(system(second, cell)), second)
    assert_allclose(branch.follow(system(second + 12, cell, number=2)), second + 12)
