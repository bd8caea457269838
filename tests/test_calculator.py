"""The ASE calculator: hard cells, changes between calls, errors, copies and ASE's own tools."""

import copy
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ase.io
import numpy as np
import pytest
import reference
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.mixing import SumCalculator
from ase.md.verlet import VelocityVerlet
from hypothesis import given
from hypothesis import strategies as st
from models import random_model, rattled_alloy
from numpy.testing import assert_allclose, assert_array_equal

from deltace import Calculator, DeltaceError, StructureError
from deltace.threads import thread_count

MODEL = random_model(("Si", "C"), degree=7)
seeds = st.integers(0, 2**32 - 1)


def assert_right(atoms, calculator):
    """Energies against ASE's neighbour list, and the rest against a list made afresh."""
    expected = reference.site_energies(MODEL, atoms)
    assert_allclose(calculator.get_potential_energies(atoms), expected, rtol=1e-9)
    fresh = Calculator(MODEL)
    assert_allclose(calculator.get_forces(atoms), fresh.get_forces(atoms), 1e-9, 1e-9)
    if atoms.cell.rank == 3:
        assert_allclose(calculator.get_stress(atoms), fresh.get_stress(atoms), 1e-9, 1e-9)


@given(seeds, st.integers(1, 6), st.tuples(*[st.booleans()] * 3), st.floats(2, 9), st.booleans())
def test_small_slanted_left_handed_and_partly_periodic_cells(seed, count, pbc, size, drop_vectors):
    rng = np.random.default_rng(seed)
    cell = size * (np.diag(rng.choice([-1, 1], 3)) + rng.uniform(-0.3, 0.3, (3, 3)))
    fractions = rng.uniform(size=(count, 3)) + rng.integers(-40, 40, (count, 3)) * pbc
    atoms = Atoms(rng.choice(["Si", "C"], count), fractions @ cell, cell=cell, pbc=pbc)
    if drop_vectors:
        atoms.cell[~atoms.pbc] = 0
    assert_right(atoms, Calculator(MODEL))


def test_a_very_slanted_cell_equals_its_reduced_form():
    atoms = rattled_alloy(MODEL.elements)
    slanted = atoms.copy()
    slanted.cell = np.array([[1, 0, 0], [300, 1, 0], [-70, 41, 1]]) @ atoms.cell
    calculator = Calculator(MODEL)
    assert_allclose(calculator.get_forces(slanted), calculator.get_forces(atoms), atol=1e-8)
    assert_allclose(calculator.get_stress(slanted), calculator.get_stress(atoms), atol=1e-9)


def test_a_supercell_repeats_the_forces_and_stress_of_a_cell_below_the_cutoff():
    atoms, calculator = rattled_alloy(MODEL.elements, 1), Calculator(MODEL)
    forces, stress = calculator.get_forces(atoms), calculator.get_stress(atoms)
    large = atoms.repeat((12, 9, 7))
    assert_allclose(calculator.get_forces(large), np.tile(forces, (12 * 9 * 7, 1)), atol=1e-11)
    assert_allclose(calculator.get_stress(large), stress, atol=1e-12)


def test_molecules_far_apart_do_not_see_each_other():
    molecule, calculator = rattled_alloy(MODEL.elements), Calculator(MODEL)
    molecule = Atoms(molecule.numbers, molecule.positions)
    gas = Atoms()
    for shift in np.random.default_rng(0).uniform(-1e5, 1e5, (50, 3)):
        gas += Atoms(molecule.numbers, molecule.positions + shift)
    expected = np.tile(calculator.get_forces(molecule), (50, 1))
    assert_allclose(calculator.get_forces(gas), expected, atol=1e-8)


@given(seeds, st.lists(st.integers(0, 7), min_size=6, max_size=6))
def test_any_change_between_calls(seed, changes):
    rng, calculator = np.random.default_rng(seed), Calculator(MODEL)
    atoms = rattled_alloy(MODEL.elements, (2, 1, 1))
    calculator.get_forces(atoms)
    for change in changes:
        strain = np.eye(3) + rng.uniform(-0.08, 0.04, (3, 3))
        if change == 0:
            atoms.positions += rng.uniform(-0.3, 0.3, atoms.positions.shape)
        elif change in (1, 2):
            atoms.set_cell(atoms.cell @ strain, scale_atoms=change == 1)
        elif change == 3:
            atoms.numbers[0] = 20 - atoms.numbers[0]
        elif change == 4:
            atoms.pbc[rng.integers(3)] ^= True
        elif change == 5:
            atoms += Atoms("C", [rng.uniform(0, 5, 3)])
        elif change == 6 and len(atoms) > 1:
            del atoms[0]
        else:
            atoms.wrap()
        expected = Calculator(MODEL).get_potential_energies(atoms)
        assert_allclose(calculator.get_potential_energies(atoms), expected, rtol=1e-9)
    assert_right(atoms, calculator)


def test_the_list_is_kept_until_the_skin_is_used_up():
    """Two atoms close in from just outside the list's reach, by motion or by strain alone."""
    for by_strain in (False, True):
        evaluator = MODEL.evaluator(skin=1.0)
        for length in np.linspace(5.51, 4.0, 60):
            cell = np.diag([2 * length if by_strain else 12, 12, 12])
            ends = [0, length] if by_strain else [6 - length / 2, 6 + length / 2]
            atoms = Atoms("Si2", np.outer(ends, [1, 0, 0]), cell=cell, pbc=True)
            energy = evaluator.compute(atoms.numbers, atoms.positions, cell, atoms.pbc, False)[0]
            assert energy == pytest.approx(reference.site_energies(MODEL, atoms).sum(), abs=1e-12)
        assert evaluator.list_builds == 2


def test_one_atom_and_no_atoms():
    calculator = Calculator(MODEL)
    assert calculator.get_potential_energy(Atoms("C")) == -2
    assert_array_equal(calculator.get_forces(Atoms("C")), [[0, 0, 0]])
    for empty in (Atoms(), Atoms(cell=[3, 3, 3], pbc=True)):
        assert calculator.get_potential_energy(empty) == 0
        assert calculator.get_forces(empty).shape == (0, 3)
    assert_array_equal(calculator.get_stress(empty), np.zeros(6))
    assert_right(bulk("Si", "sc", a=2.1), calculator)
    with pytest.raises(PropertyNotImplementedError, match="needs a cell"):
        calculator.get_stress(Atoms("C"))


def spoil(atoms, how):
    if how == "element":
        atoms.symbols[5] = "Au"
    elif how == "coincident":
        atoms.positions[70] = atoms.positions[3] + atoms.cell[1]
    elif how == "flat cell":
        atoms.cell[2] = atoms.cell[0] + atoms.cell[1]
    elif how == "nan cell":
        atoms.cell[1, 1] = np.nan
    elif how == "tiny cell":
        atoms.set_cell(atoms.cell / 1e3, scale_atoms=True)
    else:
        atoms.positions[9, 1] = float(how)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("element", r"atom 5 \(Au\) is not an element of the model, which has Si, C"),
        ("coincident", r"atoms 3 \(Si\) and 70 \(Si\) coincide"),
        ("nan", r"atom 9 \(Si\) has the coordinate nan"),
        ("-inf", r"atom 9 \(Si\) has the coordinate -inf"),
        ("1e300", r"atom 9 \(Si\) has the coordinate 1e\+300"),
        ("flat cell", "cell vector 2 is periodic, but is zero or depends"),
        ("nan cell", "cell vector 1 is not finite"),
        ("tiny cell", "the cell is too small"),
    ],
)
def test_a_bad_structure_is_named_and_leaves_the_calculator_sound(how, message):
    good, calculator = rattled_alloy(repeat=4), Calculator(MODEL, threads=2)
    forces, bad = calculator.get_forces(good), good.copy()
    spoil(bad, how)
    for _ in range(2):
        with pytest.raises(StructureError, match=message):
            calculator.get_forces(bad)
    assert calculator.results == {}
    assert_allclose(calculator.get_forces(good), forces, atol=1e-12)


def test_results_are_cached_and_belong_to_the_last_structure():
    atoms, calculator = rattled_alloy(), Calculator(MODEL)
    stresses = calculator.get_stresses(atoms)
    assert not calculator.calculation_required(atoms, ["energy", "forces", "stress"])
    assert calculator.atoms == atoms
    atoms.positions[0, 0] += 0.1
    assert calculator.check_state(atoms) == ["positions"]
    calculator.calculate(atoms)
    assert np.abs(calculator.get_stresses() - stresses).max() > 1e-6


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_copies_are_independent(clone):
    atoms = rattled_alloy(MODEL.elements)
    atoms.calc = Calculator(MODEL, threads=2)
    forces = atoms.get_forces()
    other = clone(atoms)
    other.rattle(0.05)
    assert_right(other, other.calc)
    assert_array_equal(atoms.calc.results["forces"], forces)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_threaded_calculator_works_in_a_forked_child():
    atoms = rattled_alloy(repeat=4)
    atoms.calc = Calculator(MODEL, threads=2)
    energy = atoms.get_potential_energy()

    def child():
        atoms.translate([0.1, 0, 0])
        assert atoms.get_potential_energy() == pytest.approx(energy)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0


def test_python_runs_during_an_evaluation():
    """With no switching by the interpreter, another thread runs only if the call lets it."""
    atoms, evaluator = rattled_alloy(repeat=30), MODEL.evaluator()
    arrays = atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc
    interval, started = sys.getswitchinterval(), threading.Event()
    sys.setswitchinterval(100)
    try:
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(lambda: (started.set(), evaluator.compute(*arrays, False)))
            started.wait()
            assert not future.done()
    finally:
        sys.setswitchinterval(interval)


def test_dynamics_conserve_energy_and_write_trajectories(tmp_path):
    def drift(step):
        atoms = rattled_alloy(MODEL.elements)
        atoms.calc = SumCalculator([Calculator(MODEL)])
        dynamics, energies = VelocityVerlet(atoms, step * units.fs), []
        dynamics.attach(lambda: energies.append(atoms.get_total_energy()))
        dynamics.run(round(40 / step))
        return np.ptp(energies)

    assert drift(1.0) / drift(0.5) == pytest.approx(4, rel=0.05)
    atoms = rattled_alloy()
    atoms.calc = Calculator(MODEL)
    forces = atoms.get_forces()
    for name in ("a.traj", "a.xyz"):
        ase.io.write(tmp_path / name, atoms)
        assert_allclose(ase.io.read(tmp_path / name).get_forces(), forces, atol=1e-7)


def test_options(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    assert (thread_count(None), thread_count(5)) == (3, 5)
    monkeypatch.setenv("OMP_NUM_THREADS", "many")
    with pytest.raises(DeltaceError, match="OMP_NUM_THREADS"):
        Calculator(MODEL)
    with pytest.raises(DeltaceError, match="threads must be"):
        Calculator(MODEL, threads=0)
    with pytest.raises(DeltaceError, match="'cuda' is not available"):
        Calculator(MODEL, device="cuda")
    with pytest.raises(DeltaceError, match="cannot set cutoff"):
        Calculator(MODEL, threads=1).set(cutoff=3)
