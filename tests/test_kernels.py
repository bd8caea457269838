"""Each build of the kernels against the definition of a model, symmetry and finite differences."""

import numpy as np
import pytest
import reference
from ase import Atoms
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.neighborlist import neighbor_list
from models import cosines, random_model, rattled_alloy
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from deltace import Calculator, DeltaceError, Model, _core
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.graph import ONE, Graph

MODELS = {
    "one element": {"order": 4, "degree": 11},
    "cutoffs by pair": {"elements": ("Si", "C", "O"), "degree": 7},
    "seven-body": {"order": 6, "degree": 12},
    "high l": {"order": 3, "degree": 9, "l_weight": 0.25},
    "core switch": {"elements": ("Si", "C", "O"), "shared": True, "embedding": "core"},
    "crowding switch": {"elements": ("Si", "C"), "shared": True, "embedding": "crowding"},
    "nearest-bond switch": {"elements": ("Si", "C"), "degree": 7, "embedding": "nearest"},
}


@pytest.fixture(params=MODELS)
def atoms(request, instruction_set):
    model = random_model(**MODELS[request.param])
    atoms = rattled_alloy(model.elements, 2)
    del atoms[0]  # so that no vector width divides the count
    atoms.calc = Calculator(model, threads=1)
    assert atoms.calc.instruction_set == instruction_set
    return atoms


def assert_consistent_derivatives(atoms):
    assert np.abs(atoms.get_forces()).max() > 1e-3
    assert_allclose(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-5), 1e-7, 1e-7)
    assert_allclose(atoms.get_stress(), calculate_numerical_stress(atoms), 1e-7, 1e-8)


def test_site_energies_follow_the_definition(atoms):
    expected = reference.site_energies(atoms.calc.model, atoms)
    assert_allclose(atoms.get_potential_energies(), expected, rtol=1e-11)
    assert atoms.get_potential_energy() == pytest.approx(expected.sum(), rel=1e-11)


def test_forces_and_stress_are_derivatives_of_the_energy(atoms):
    assert_consistent_derivatives(atoms)


def test_rotation_inversion_translation_and_permutation_change_nothing(atoms):
    turn = -Rotation.from_rotvec([0.3, -1.1, 0.8]).as_matrix()
    order = np.random.default_rng(0).permutation(len(atoms))
    moved = atoms[order]
    moved.positions = moved.positions @ turn + [3.3, -20.0, 0.4]
    moved.cell = moved.cell @ turn
    energies, forces = atoms.get_potential_energies(), atoms.get_forces()
    moved.calc = atoms.calc
    assert_allclose(moved.get_potential_energies(), energies[order], atol=1e-10)
    assert_allclose(moved.get_forces(), forces[order] @ turn, atol=1e-10)


def test_each_bond_gives_half_its_virial_to_each_end(instruction_set):
    model = random_model(("Si", "C"), degree=7)
    cluster = rattled_alloy(model.elements)[:7]
    cluster.pbc = False
    expected = np.zeros((len(cluster), 3, 3))
    for i, j, bond in zip(*neighbor_list("ijD", cluster, model.cutoff), strict=True):
        gradient = []
        for shift in 1e-5 * np.eye(3):
            ahead, behind = cluster.copy(), cluster.copy()
            ahead.positions[j] += shift
            behind.positions[j] -= shift
            ahead.calc = behind.calc = cluster.calc = cluster.calc or Calculator(model)
            change = ahead.get_potential_energies() - behind.get_potential_energies()
            gradient.append(change[i] / 2e-5)
        expected[[i, j]] += (np.outer(bond, gradient) + np.outer(gradient, bond)) / 4
    voigt = expected[:, [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]] / cluster.get_volume()
    assert_allclose(cluster.get_stresses(), voigt, atol=1e-10)
    assert_allclose(cluster.get_stresses().sum(axis=0), cluster.get_stress(), atol=1e-14)


def one_site_model(graph, weights, densities):
    feeds = [(k % 5, node) for k, node in enumerate(densities)]
    site = build_site("Si", graph, weights, [Radials(cosines(4.0, 5, 0.3), feeds, 4.0)])
    return Model.from_sites([site], {})


def test_every_kind_of_coupling_and_harmonic(instruction_set):
    rng, graph, weights = np.random.default_rng(1), Graph(), {}
    top = _core.MAX_DENSITY_L
    blocks = {(l, n): graph.density(l, n) for l in range(top + 1) for n in range(2)}
    kinds = [(a, b, c) for a in range(9) for b in range(a + 1) for c in range(a - b, a + b + 1)]
    for a, b, c in [*kinds, (top, top, 2 * top), (top, 9, 4), (11, 10, 3)]:
        product = graph.couple(c, blocks[a, 0], blocks[b, 1])
        weights[Term(product, blocks.get((c, 0), product))] = rng.normal() / 30
    atoms = rattled_alloy(repeat=1)
    atoms.calc = Calculator(one_site_model(graph, weights, blocks.values()))
    expected = reference.site_energies(atoms.calc.model, atoms)
    assert_allclose(atoms.get_potential_energies(), expected, rtol=1e-10)
    assert_consistent_derivatives(atoms)


def test_monomials_of_components_mix_with_whole_blocks(instruction_set):
    graph = Graph()
    s, p, d = densities = [graph.density(l, 0) for l in range(3)]
    x, z, xy = graph.component(p, 1), graph.component(p, 0), graph.component(d, -2)
    square = graph.couple(2, p, p)
    weights = {
        Term(p, p): 0.3,
        Term(square, d): -0.2,
        Term(x, z): 0.7,
        Term(xy, ONE): 0.4,
        Term(graph.couple(0, x, x), graph.couple(0, xy, s)): 0.5,
        Term(graph.couple(0, graph.component(square, 1), z), z): -0.6,
        Term(ONE, ONE): 2.0,
    }
    atoms = rattled_alloy()
    atoms.calc = Calculator(one_site_model(graph, weights, densities))
    expected = reference.site_energies(atoms.calc.model, atoms)
    assert_allclose(atoms.get_potential_energies(), expected, rtol=1e-12)
    assert_allclose(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-5), atol=1e-7)


@pytest.mark.parametrize("name", ["one element", "cutoffs by pair", "seven-body"])
def test_design_columns_are_the_results_of_each_term(name, instruction_set):
    model = random_model(**MODELS[name])
    atoms = rattled_alloy(model.elements, (3, 1, 1))
    rows = model.evaluator().design(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc)
    rng = np.random.default_rng(2)
    weights = [rng.normal(size=len(site.terms)) for site in model.core.sites]
    sites = [
        _core.Site(site.element, 0, site.bonds, site.nodes, site.terms, new)
        for site, new in zip(model.core.sites, weights, strict=True)
    ]
    atoms.calc = Calculator(Model.from_sites(sites, {}))
    virial = -atoms.get_stress() * atoms.get_volume()
    expected = np.r_[atoms.get_potential_energy(), virial, atoms.get_forces().ravel()]
    assert_allclose(rows @ np.concatenate(weights), expected, atol=1e-11 * np.abs(expected).max())


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_threads_agree_with_one_and_repeat_exactly(threads):
    model = random_model(("Si", "C"), degree=7)
    atoms = rattled_alloy(model.elements, 9)

    def results(count):
        atoms.calc = Calculator(model, threads=count)
        atoms.calc.get_stresses(rattled_alloy(model.elements, 7))  # leaves nothing behind
        parts = atoms.get_stresses(), atoms.get_forces(), atoms.get_potential_energies()
        return np.r_[
            np.column_stack(parts).ravel(), atoms.get_potential_energy(), atoms.get_stress()
        ]

    first = results(threads)
    assert_allclose(first, results(1), rtol=1e-12, atol=1e-12)
    for _ in range(3):
        assert_array_equal(results(threads), first)


def test_hundreds_of_neighbours(instruction_set):
    model = random_model(degree=7, cutoff=14.0)
    atoms = rattled_alloy(repeat=1)
    atoms.calc = Calculator(model)
    assert_allclose(atoms.get_potential_energies(), reference.site_energies(model, atoms), 1e-10)


def test_energy_goes_smoothly_to_the_offsets_at_the_cutoff(instruction_set):
    calculator = Calculator(random_model())
    for length in (4.5 - 1e-9, 4.5, np.nextafter(4.5, 0), 4.6):
        dimer = Atoms("Si2", [[0, 0, 0], [0, 0, length]], calculator=calculator)
        assert dimer.get_potential_energy() == pytest.approx(-2, abs=1e-12)
        assert_allclose(dimer.get_forces(), 0, atol=1e-7)


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("DELTACE_ISA", "mmx")
    with pytest.raises(DeltaceError, match=r'DELTACE_ISA: "mmx" is not'):
        Calculator(random_model())
