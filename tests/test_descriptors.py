"""What descriptors are: their values, symmetry and derivatives."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.neighborlist import neighbor_list
from descriptor_peers import featomic_densities, kernel, mismatch
from hypothesis import given, settings
from hypothesis import strategies as st
from models import cosines, random_model, rattled_alloy
from numpy.testing import assert_allclose, assert_array_equal
from reference import coupling, harmonics
from scipy.spatial.transform import Rotation

import deltace
from deltace import Describer, describe
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.equivariants import Equivariants
from deltace.basis.graph import ONE, Graph

SMALL = {"cutoff": 4.0, "radial": 2, "angular": 2, "width": 0.3}
SYMMETRIES = [(0, "even"), (0, "odd"), (1, "odd"), (1, "even"), (2, "even"), (3, "even")]
VOIGT = [(0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)]
PAIR = ("Si", "C")


def cluster(seed=0, elements=PAIR):
    atoms = rattled_alloy(elements, seed=seed)[:7]
    return Atoms(atoms.numbers, atoms.positions)


def transformed(atoms, matrix):
    moved = atoms.copy()
    moved.cell, moved.positions = atoms.cell @ matrix.T, atoms.positions @ matrix.T
    return moved


def of_order(features, order):
    return features[..., features.labels["order"] == order]


def assert_gradients_match_differences(describer, atoms, step=1e-5):
    def slope(change):
        return (describer(change(step)) - describer(change(-step))) / (2 * step)

    def shifted(by):
        moved = atoms.copy()
        moved.positions += by
        return moved

    found = describer(atoms, position_gradients=True, strain_gradients=True)
    tolerance = 1e-7 * np.abs(found.strain_gradients).max()
    assert tolerance > 0
    centres, partners = found.pairs.T
    for direction in np.random.default_rng(0).normal(size=(3, len(atoms), 3)):
        total = np.zeros(found.shape)
        by_pair = np.einsum("pa,pa...->p...", direction[partners], found.position_gradients)
        np.add.at(total, centres, by_pair)
        assert_allclose(total, slope(lambda h, v=direction: shifted(h * v)), 0, 10 * tolerance)
    for place, (a, b) in enumerate(VOIGT):
        strain = np.outer(np.eye(3)[a], np.eye(3)[b]) / 2
        expected = slope(lambda h, e=strain + strain.T: transformed(atoms, np.eye(3) + h * e))
        assert_allclose(found.strain_gradients[:, place], expected, 0, tolerance)
    alone = describer(atoms, strain_gradients=True).strain_gradients
    assert_array_equal(alone, found.strain_gradients)
    alone = describer(atoms, position_gradients=True).position_gradients
    assert_allclose(alone, found.position_gradients, 0, 1e-7 * tolerance)


@pytest.mark.parametrize(("degree", "parity"), SYMMETRIES)
def test_gradients_of_each_symmetry(degree, parity, instruction_set):
    sizes = {"order": 4, "angular": (3, 3, 2, 1), "radial": (3, 3, 2, 1)}
    describer = Describer(elements=PAIR, degree=degree, parity=parity, **SMALL | sizes)
    assert_gradients_match_differences(describer, rattled_alloy(PAIR))


@pytest.mark.parametrize(
    "atoms", [cluster(), rattled_alloy(PAIR, repeat=1), bulk("Si", "fcc", 3.3)], ids=len
)
@pytest.mark.parametrize("order", [1, 2, 3])
def test_gradients_in_clusters_and_in_cells_smaller_than_the_cutoff(atoms, order):
    assert_gradients_match_differences(Describer(elements=PAIR, order=order), atoms)


@pytest.mark.parametrize("shared_densities", [False, True])
@pytest.mark.parametrize("degree", [0, 1])
def test_gradients_in_a_models_basis(shared_densities, degree, instruction_set):
    model = random_model(PAIR, 4, 7, shared=shared_densities)
    assert_gradients_match_differences(Describer(model, degree=degree), rattled_alloy(PAIR))


def assert_equivariant(describer, atoms, degree, parity, seed=0):
    rng = np.random.default_rng(seed)
    rotation, order = Rotation.random(rng=rng).as_matrix(), rng.permutation(len(atoms))
    units = Rotation.random(40, rng=rng).apply([0, 0, 1])
    wigner = np.linalg.lstsq(harmonics(degree, units), harmonics(degree, units @ rotation.T))[0].T

    def features(structure):
        return np.asarray(describer(structure)).reshape(len(atoms), 2 * degree + 1, -1)

    before = features(atoms)
    tolerance = 1e-10 * np.abs(before).max()
    assert tolerance > 0
    assert_allclose(features(transformed(atoms, rotation)), wigner @ before, 0, tolerance)
    sign = -1 if parity == "odd" else 1
    assert_allclose(features(transformed(atoms, -np.eye(3))), sign * before, 0, tolerance)
    assert_allclose(features(atoms[order]), before[order], 0, tolerance)


@settings(max_examples=20)
@given(st.integers(0, 5), st.sampled_from(["even", "odd"]), st.integers(3, 4), st.integers(0, 99))
def test_rotation_inversion_and_permutation(degree, parity, order, seed):
    sizes = {"order": order, "radial": (2, 2, 2, 1)[:order], "angular": (5, 5, 3, 2)[:order]}
    if (degree, parity) == (0, "odd"):
        sizes["order"], sizes["radial"], sizes["angular"] = 3, 2, 2
    describer = Describer(elements=PAIR, degree=degree, parity=parity, **SMALL | sizes)
    assert_equivariant(describer, rattled_alloy(PAIR, seed=seed), degree, parity, seed)


@pytest.mark.parametrize(("degree", "parity"), [(0, "even"), (1, "odd"), (2, "even")])
def test_a_models_features_are_equivariant(degree, parity):
    describer = Describer(random_model(PAIR, 4, 9), degree=degree)
    assert_equivariant(describer, rattled_alloy(PAIR), degree, parity)


def test_a_vector_is_y_z_x():
    bond = np.array([0.3, -0.5, 0.9])
    vector = describe(Atoms("H2", [[0, 0, 0], bond]), degree=1, order=1)[0, :, 0]
    assert_allclose(vector / np.linalg.norm(vector), bond[[1, 2, 0]] / np.linalg.norm(bond))


@pytest.mark.parametrize(
    "ls", [(3, 3, 3), (2, 2, 2, 2), (4, 4, 4, 4), (3, 3, 3, 1), (1, 1, 2, 2), (1, 9, 9, 9)]
)
def test_the_number_of_couplings_is_that_of_group_theory(ls):
    """The products of components with total m = L outnumber those with L + 1 by the count."""
    powers = [combinations_with_replacement(range(-l, l + 1), ls.count(l)) for l in set(ls)]
    totals = [sum(map(sum, parts)) for parts in product(*powers)]
    graph = Graph()
    nodes = [graph.density(l, 0) for l in ls]
    for degree in range(7):
        expected = totals.count(degree) - totals.count(degree + 1)
        assert len(Equivariants(graph).of(nodes, degree)) == expected


@pytest.mark.parametrize(
    ("order", "degree", "parity"),
    [(4, 0, "even"), *((3, *symmetry) for symmetry in SYMMETRIES[:5]), (2, 3, "even")],
)
def test_dot_products_are_overlaps_averaged_over_rotations(order, degree, parity):
    """By a quadrature that is exact for these polynomials."""
    first, second = cluster(1), cluster(2)
    basis = SMALL | {"elements": PAIR}
    count = 2 * order + degree + 1
    heights, weights = np.polynomial.legendre.leggauss(count // 2 + 1)
    turns = 2 * np.pi * np.arange(count) / count
    angles = np.stack(np.meshgrid(turns, np.arccos(heights), turns, indexing="ij"), -1)
    rotations = Rotation.from_euler("ZYZ", angles.reshape(-1, 3))
    weights = np.tile(np.repeat(weights, count), count) / (2 * count**2)
    character = sum(np.cos(m * rotations.magnitude()) for m in range(-degree, degree + 1))

    turned = [Atoms(second.numbers, second.positions @ r.T) for r in rotations.as_matrix()]
    by_l = []
    for l in range(3):
        densities = Describer(order=1, degree=l, **basis)
        own = densities(first)[0].ravel()
        by_l.append(densities(turned)[:: len(second)].reshape(len(turned), -1) @ own)
    proper, improper = sum(by_l) ** order, (by_l[0] - by_l[1] + by_l[2]) ** order
    overlap = (proper - improper if parity == "odd" else proper + improper) / 2

    features = describe([first, second], order=order, degree=degree, parity=parity, **basis)
    found = kernel(of_order(features, order))[0, len(first)]
    assert found == pytest.approx((2 * degree + 1) * weights @ (character * overlap), rel=1e-7)


def coupled(densities, degree):
    """Every coupling of two densities with the parity of the harmonics, [atom, m, feature]."""
    blocks = [
        np.einsum("abm,iap,ibq->impq", coupling(a, b, degree), left, right, optimize=True)
        for a, left in enumerate(densities)
        for b, right in enumerate(densities)
        if degree in range(abs(a - b), a + b + 1, 2)
    ]
    return np.concatenate([block.reshape(*block.shape[:2], -1) for block in blocks], axis=2)


@pytest.mark.parametrize(
    "structures", [[molecule("CH3CH2OH"), molecule("H2O")], [rattled_alloy(PAIR)]], ids=len
)
def test_power_spectrum_and_lambda_soap_have_featomics_kernels(structures):
    basis = {"cutoff": 4.5, "width": 0.5, "radial": 14, "angular": 4}
    densities = featomic_densities(structures, **basis)
    for degree in (0, 1, 2):
        ours = of_order(describe(structures, degree=degree, **basis), 2)
        assert mismatch(kernel(ours), kernel(coupled(densities, degree))) < 1e-3


def test_bispectrum_has_featomics_kernel():
    structures = [cluster(seed, ("Si",)) for seed in (0, 1)]
    basis = {"cutoff": 4.5, "width": 0.5, "radial": 14, "angular": 2}
    densities = featomic_densities(structures, **basis)
    expected = sum(
        kernel(np.einsum("imp,imq->ipq", coupled(densities, l), third)) / (2 * l + 1)
        for l, third in enumerate(densities)
    )
    ours = of_order(describe(structures, order=3, **basis), 3)
    assert mismatch(kernel(ours), expected) < 1e-3


def test_a_narrow_gaussian_is_the_delta_function():
    sharp, narrow = (describe(cluster(), width=width) for width in (0, 1e-6))
    assert mismatch(narrow, sharp) < 1e-4


def test_order_3_separates_environments_that_order_2_cannot():
    """Pozdnyakov et al., PRL 125, 166001 (2020): four neighbours on a ring, with equal angles."""

    def ring(eighths):
        angles = np.pi / 4 * np.array(eighths)
        circle = 1.5 * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(4)])
        return Atoms("CH4", [[0, 0, 0], *circle])

    features = describe([ring([0, 1, 2, 5]), ring([0, 1, 3, 4])], order=3, radial=4, angular=8)
    for order in (1, 2):
        assert mismatch(*of_order(features, order)[[0, 5]]) < 1e-12
    assert mismatch(*of_order(features, 3)[[0, 5]]) > 1e-2


def test_features_fall_smoothly_to_zero_at_the_cutoff():
    dimers = [Atoms("H2", [[0, 0, 0], [0, 0, r]]) for r in (4.0, 5 - 1e-5, 5 + 1e-5)]
    features = describe(dimers, width=0.5, position_gradients=True)
    assert np.abs(features[2]).max() < 1e-8 * np.abs(features[0]).max()
    assert np.abs(features.position_gradients[4:]).max() < 1e-5
    assert not features[4:].any()


def test_pairs_are_each_atom_with_itself_and_its_neighbours():
    structures = [rattled_alloy(PAIR, 3), Atoms(), cluster(), rattled_alloy(PAIR, 1)]
    expected, first = set(), 0
    for atoms in filter(len, structures):
        expected |= {(first + i, first + j) for i, j in np.transpose(neighbor_list("ij", atoms, 4))}
        first += len(atoms)
    expected |= {(i, i) for i in range(first)}
    pairs = describe(structures, position_gradients=True, **SMALL).pairs
    assert_array_equal(pairs, sorted(expected))


def test_a_linear_models_energies_and_forces_are_linear_in_its_features():
    model, atoms = random_model(PAIR, 3, 7), rattled_alloy(PAIR)
    features = describe(atoms, model, position_gradients=True, strain_gradients=True)
    weights = np.concatenate([site.weights for site in model.core.sites])
    atoms.calc = deltace.Calculator(model)
    offsets = np.where(atoms.numbers == 14, -1.0, -2.0)
    assert_allclose(features @ weights + offsets, atoms.get_potential_energies(), atol=1e-12)
    forces = np.zeros((len(atoms), 3))
    np.subtract.at(forces, features.pairs[:, 1], features.position_gradients @ weights)
    assert_allclose(forces, atoms.get_forces(), atol=1e-12)
    stress = features.strain_gradients.sum(axis=0) @ weights / atoms.get_volume()
    assert_allclose(stress, atoms.get_stress(), atol=1e-12)
    assert not features[atoms.numbers == 14][:, features.labels["centre"] == "C"].any()


@pytest.mark.parametrize(
    ("name", "elements"),
    [
        ("pace/AlLi_corerep.yace", None),
        ("pace/Ta_fitsnap.yace", None),
        ("mtp/TiAl_Qi2023.mtp", "Ti Al"),
    ],
)
def test_converted_models(shared, name, elements):
    describer = Describer(shared / "data" / name, elements=elements)
    atoms = rattled_alloy(describer.elements)
    assert len(set(describer.columns)) == len(describer.labels) == describer.shape[0]
    assert_equivariant(describer, atoms, 0, "even")
    assert_gradients_match_differences(describer, atoms)


def test_terms_that_are_not_invariant_are_left_out():
    graph = Graph()
    vector, scalar = graph.density(1, 0), graph.density(0, 0)
    terms = [Term(vector, vector), Term(graph.component(vector, 1), scalar), Term(ONE, ONE)]
    bond = Radials(cosines(4.0, 1, 0.3), [(0, vector), (0, scalar)], 4.0)
    site = build_site("Si", graph, dict.fromkeys(terms, 1.0), [bond])
    assert Describer(deltace.Model.from_sites([site], {})).columns == ["Si: Si.n0.l1 Si.n0.l1"]
