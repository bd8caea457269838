"""Responses and fields through the ASE calculator."""

import pickle

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.calculators.calculator import PropertyNotImplementedError
from ase.md.verlet import VelocityVerlet
from ase.vibrations import Infrared
from ase.vibrations.placzek import PlaczekStatic
from ase.vibrations.raman import StaticRamanCalculator
from hypothesis import given, settings
from hypothesis import strategies as st
from models import random_model, random_response, rattled_alloy
from numpy.testing import assert_allclose
from response_cases import ELEMENTS, FIELD, boxed_cluster, cluster, only, parting
from scipy.stats import ortho_group

from deltace import Calculator, DeltaceError, Model, ModelError, StructureError

VARYING, FIXED, UNCHARGED = (random_response(ELEMENTS, kind) for kind in ("varying", "fixed", None))
RESPONSES = ["dipole", "polarizability", "born_effective_charges", "polarizability_derivatives"]
CASES = {
    "molecule": (VARYING, cluster, 0),
    "ion in a box": (VARYING, boxed_cluster, -1),
    "ionic crystal": (FIXED, lambda: rattled_alloy(ELEMENTS), 0),
    "crystal": (UNCHARGED, lambda: rattled_alloy(ELEMENTS), 0),
    "charged crystal": (UNCHARGED, lambda: rattled_alloy(ELEMENTS), 2),
}


@pytest.fixture(params=CASES)
def case(request):
    model, build, charge = CASES[request.param]
    atoms = build()
    atoms.info["charge"] = charge
    return model, atoms


def slope(function, step=1e-5):
    return (function(step) - function(-step)) / (2 * step)


def moved(atoms, motion):
    other = atoms.copy()
    other.positions += motion
    return other


def test_derivatives_by_positions_and_the_sum_rules(case):
    model, atoms = case
    calculator = Calculator(model, field=FIELD)
    motion = np.random.default_rng(0).normal(size=(len(atoms), 3))
    derivatives = {
        "energy": -calculator.get_forces(atoms),
        "dipole": calculator.get_born_effective_charges(atoms),
        "polarizability": calculator.get_polarizability_derivatives(atoms),
    }
    for name, derivative in derivatives.items():
        found = slope(lambda h, name=name: calculator.get_property(name, moved(atoms, h * motion)))
        assert_allclose(np.einsum("i...c,ic", derivative, motion), found, rtol=1e-6, atol=1e-7)
    assert_allclose(derivatives["dipole"].sum(0), atoms.info["charge"] * np.eye(3), atol=1e-10)
    assert_allclose(derivatives["polarizability"].sum(0), 0, atol=1e-10)


def test_derivatives_by_the_field_and_by_strain(case):
    model, atoms = case
    calculator, turn = Calculator(model, field=FIELD), np.array([0.3, 1.0, -0.6])

    def by_field(name):
        return slope(lambda h: Calculator(model, field=FIELD + h * turn).get_property(name, atoms))

    assert calculator.get_dipole_moment(atoms) @ turn == pytest.approx(-by_field("energy"))
    assert_allclose(calculator.get_polarizability(atoms) @ turn, by_field("dipole"), atol=1e-7)
    energy = calculator.get_potential_energy(atoms)
    assert calculator.get_potential_energies(atoms).sum() == pytest.approx(energy)
    if not atoms.pbc.any():
        return
    strain = np.array([[1, 0.2, -0.5], [0.2, -0.7, 0.4], [-0.5, 0.4, 0.3]])

    def strained(step):
        other = atoms.copy()
        other.set_cell(atoms.cell @ (np.eye(3) + step * strain), scale_atoms=True)
        return calculator.get_potential_energy(other)

    atoms.calc = calculator
    work = atoms.get_volume() * (atoms.get_stress(voigt=False) * strain).sum()
    assert work == pytest.approx(slope(strained, 1e-6), rel=1e-6)
    assert_allclose(atoms.get_stresses().sum(0), atoms.get_stress(), atol=1e-12)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(-2, 2))
def test_rotation_inversion_permutation_and_the_origin(seed, charge):
    rng, atoms = np.random.default_rng(seed), cluster(seed)
    atoms.info["charge"] = charge
    turn, shift = ortho_group.rvs(3, random_state=rng), 10 * rng.normal(size=3)
    other = atoms[order := rng.permutation(len(atoms))]
    other.positions = other.positions @ turn.T + shift
    names = [*RESPONSES, "charges"]
    (old,) = Calculator(VARYING, field=FIELD).calculate_many([atoms], names)
    (new,) = Calculator(VARYING, field=turn @ FIELD).calculate_many([other], names)
    dipole, polarizability, born, derivatives, charges = (old[name] for name in names)
    expected = [
        turn @ dipole + charge * shift,
        turn @ polarizability @ turn.T,
        turn @ born[order] @ turn.T,
        np.einsum("ad,be,cf,idef->iabc", turn, turn, turn, derivatives[order]),
        charges[order],
    ]
    for name, value in zip(names, expected, strict=True):
        assert_allclose(new[name], value, atol=1e-9, err_msg=name)
    assert charges.sum() == pytest.approx(charge)


def drifting(atoms, steps=12):
    """Frames that cross the cell's faces, as they are and wrapped."""
    rng, frames = np.random.default_rng(0), [atoms]
    for _ in range(steps):
        frames.append(moved(frames[-1], [0.9, -0.7, 0.3] + 0.02 * rng.normal(size=(len(atoms), 3))))
    wrapped = [frame.copy() for frame in frames]
    for frame in wrapped[1:]:
        frame.wrap()
    return frames, wrapped


def test_wrapping_causes_no_jump_by_any_route(case):
    model, atoms = case
    frames, wrapped = drifting(atoms)
    calculator, names = Calculator(model, field=FIELD), ["energy", "forces", *RESPONSES]
    if atoms.pbc.any():
        names += ["stress", "energies"]
    together = calculator.calculate_many(iter(wrapped), names)
    band = [frame.copy() for frame in wrapped]
    calculator.attach(band)
    band[-1].get_dipole_moment()
    for frame, image, results in zip(frames, band, together, strict=True):
        fresh = Calculator(model, field=FIELD)
        for name in names:
            value = fresh.get_property(name, frame)
            assert_allclose(results[name], value, atol=1e-9, err_msg=name)
            assert_allclose(calculator.get_property(name, image), value, atol=1e-9, err_msg=name)
            assert_allclose(image.calc.get_property(name, image), value, atol=1e-9, err_msg=name)


def test_a_reset_takes_the_positions_as_given():
    atoms, calculator = rattled_alloy(ELEMENTS), Calculator(FIXED)
    dipole, charges = calculator.get_dipole_moment(atoms), calculator.get_charges(atoms)
    atoms.positions[3] += atoms.cell[1]
    assert_allclose(pickle.loads(pickle.dumps(calculator)).get_dipole_moment(atoms), dipole)
    calculator.reset()
    assert_allclose(calculator.get_dipole_moment(atoms), dipole + charges[3] * atoms.cell[1])


def test_dynamics_in_a_field_conserve_energy(case):
    model, start = case

    def drift(step):
        atoms = start.copy()
        atoms.calc = Calculator(model, field=FIELD)
        atoms.set_velocities(np.tile([-0.6, -0.4, -0.5], (len(atoms), 1)))
        dynamics, energies = VelocityVerlet(atoms, step * units.fs), []
        dynamics.attach(lambda: (energies.append(atoms.get_total_energy()), atoms.wrap()))
        dynamics.run(round(20 / step))
        return np.ptp(energies)

    assert drift(0.5) / drift(0.25) == pytest.approx(4, rel=0.05)


def test_varying_charges_need_a_gap_for_the_dipole_alone():
    atoms, calculator = boxed_cluster(), Calculator(VARYING)
    atoms.wrap()
    assert np.ptp(atoms.positions, axis=0).min() > 10
    assert_allclose(calculator.get_dipole_moment(atoms), calculator.get_dipole_moment(cluster()))
    bulk = rattled_alloy(ELEMENTS)
    for name in "polarizability", "polarizability_derivatives", "charges", "forces":
        calculator.get_property(name, bulk)
    for name in "dipole", "born_effective_charges":
        with pytest.raises(StructureError, match=r"gap of 4.2 Å.*refit the model with periodic"):
            calculator.get_property(name, bulk)
    in_field = Calculator(VARYING, field=FIELD)
    with pytest.raises(StructureError, match="structure 1: this cell has no dipole"):
        in_field.calculate_many([atoms, bulk])
    with pytest.raises(StructureError, match="no dipole"):
        in_field.get_forces(bulk)
    assert in_field.results == {}


@pytest.mark.parametrize("charge", [0, 1])
def test_parts_that_drift_beyond_half_a_cell_cause_no_jump(charge):
    frames, names = parting(25), ["energy", "forces", "dipole", "born_effective_charges"]
    for atoms in frames:
        atoms.info["charge"] = charge
    free = [Atoms(atoms.numbers, atoms.positions, info=atoms.info) for atoms in frames[:-1]]
    for atoms in frames:
        atoms.wrap()
    calculator, band = Calculator(VARYING, field=FIELD), [atoms.copy() for atoms in frames[:18]]
    calculator.attach(band)
    expected = calculator.calculate_many(free, names)
    for atoms, results in zip(frames, expected, strict=False):
        assert_allclose(calculator.get_dipole_moment(atoms), results["dipole"], atol=1e-9)
    for image, results in zip(band, expected, strict=False):
        for name in names:
            assert_allclose(image.calc.get_property(name, image), results[name], atol=1e-9)
    with pytest.raises(StructureError, match="as parts drift apart"):
        calculator.get_dipole_moment(frames[-1])
    # After a leap, the same structure is a cluster across the cell's face.
    _, near = calculator.calculate_many([frames[0], frames[-1]], "dipole")
    assert np.abs(near["dipole"] - expected[-1]["dipole"]).max() > 1


def test_the_charge_is_part_of_the_state_and_nothing_is_computed_unasked():
    atoms = cluster()
    atoms.calc = calculator = Calculator(VARYING)
    atoms.get_forces()
    assert "_responder" not in vars(calculator._responses)
    dipole = atoms.get_dipole_moment()
    assert not calculator.calculation_required(atoms, ["forces", "dipole"])
    atoms.info["charge"] = 1
    assert calculator.check_state(atoms) == ["charge"]
    assert_allclose(atoms.get_dipole_moment(), dipole + atoms.positions.mean(0))
    assert list(calculator.results) == ["dipole"]
    assert calculator.get_charges().sum() == pytest.approx(1)
    for charge in "one", [1, 2], np.nan, None:
        atoms.info["charge"] = charge
        with pytest.raises(StructureError, match=r'info\["charge"\] must be one finite number'):
            atoms.get_dipole_moment()
        Calculator(random_model(ELEMENTS)).get_forces(atoms)


@pytest.mark.parametrize(
    "info",
    [{"total_charge": -1}, {"REF_net_charge": -1.0, 3: 4}, {"total_charge": 0, "charge": -1}],
)
def test_the_charge_has_the_keys_that_a_fit_reads(info):
    atoms = cluster()
    atoms.info = info
    assert Calculator(VARYING).get_charges(atoms).sum() == pytest.approx(-1)


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (random_model(ELEMENTS), "dipole", "no dipole: fit one"),
        (only(VARYING, "DIPOLE"), "polarizability_derivatives", "no polarizability"),
        (only(VARYING, "TRACE"), "born_effective_charges", "no dipole"),
        (UNCHARGED, "charges", "no charges"),
        (Model.from_sites([], {}, response=FIXED.core.response), "forces", "only a response"),
    ],
)
def test_what_a_model_lacks_is_an_error(model, name, message, tmp_path):
    atoms = cluster()
    atoms.calc = calculator = Calculator(model)
    assert name not in calculator.implemented_properties
    with pytest.raises(PropertyNotImplementedError, match=message):
        calculator.get_property(name, atoms)
    with pytest.raises(ModelError, match=message):
        calculator.calculate_many([atoms], [name])
    with pytest.raises(ModelError):
        calculator.calculate(atoms, [name])
    calculator.calculate(atoms, [n for n in calculator.implemented_properties if "stress" not in n])
    ase.io.write(tmp_path / "a.traj", atoms)


def test_refusals():
    for field in 1, [1, 2], "xyz", [0, 0, np.inf]:
        with pytest.raises(DeltaceError, match="field must be three finite numbers"):
            Calculator(FIXED, field=field)
    with pytest.raises(ModelError, match="a field needs a model with a dipole"):
        Calculator(only(VARYING, "TRACE"), field=FIELD)
    calculator = Calculator(FIXED, field=FIELD)
    for call in calculator.get_hessian, calculator.get_vibrations, calculator.get_force_constants:
        with pytest.raises(DeltaceError, match="Hessians do not include a field"):
            call(cluster())
    for name in "stresses", "dipoles":
        with pytest.raises(DeltaceError, match=f"does not give '{name}'"):
            calculator.calculate_many([], [name])
    with pytest.raises(StructureError, match="cell vector 0 is periodic, but is zero"):
        calculator.get_dipole_moment(Atoms("Si", pbc=True))
    assert_allclose(calculator.get_dipole_moment(Atoms(cell=[3, 3, 3], pbc=True)), 0)


def test_the_response_may_have_other_elements_than_the_potential():
    response = random_response(("C",), "fixed", cutoff=6.0).core.response
    calculator = Calculator(Model.from_sites(FIXED.core.sites, {}, response=response))
    calculator.get_forces(atoms := cluster())
    with pytest.raises(StructureError, match=r"\(Si\) is not an element of the model, which has C"):
        calculator.get_dipole_moment(atoms)


def test_files_keep_the_responses(tmp_path):
    atoms = boxed_cluster()
    atoms.info["charge"] = 1
    atoms.calc = Calculator(VARYING, field=FIELD)
    names = ["dipole", "charges", "born_effective_charges"]
    values = {name: atoms.calc.get_property(name, atoms) for name in [*names, *RESPONSES]}
    assert atoms.get_properties(names)[names[2]].shape == (len(atoms), 3, 3)
    for path in tmp_path / "a.xyz", tmp_path / "a.traj":
        ase.io.write(path, atoms)
        read = ase.io.read(path)
        assert read.info["charge"] == 1
        for name in names:
            assert_allclose(read.calc.results[name].ravel(), values[name].ravel(), atol=1e-7)
    assert_allclose(read.calc.parameters["field"], FIELD)


def test_the_intensities_of_ase_follow_from_the_analytic_derivatives(tmp_path):
    atoms = cluster()[:3]
    atoms.calc = calculator = Calculator(VARYING)
    infrared = Infrared(atoms, name=str(tmp_path / "ir"), delta=1e-4)
    infrared.run()
    infrared.read()
    born = calculator.get_born_effective_charges(atoms)
    by_mode = (infrared.modes * infrared.im) @ born.swapaxes(1, 2).reshape(9, 3) / units.Debye
    assert_allclose(infrared.intensities, (by_mode**2).sum(axis=1), rtol=1e-5, atol=1e-9)

    name = str(tmp_path / "raman")
    StaticRamanCalculator(atoms, lambda: calculator.get_polarizability, name=name, delta=1e-4).run()
    raman = PlaczekStatic(atoms, name=name, delta=1e-4)
    raman.read()
    found = raman.electronic_me_Qcc()
    derivatives = calculator.get_polarizability_derivatives(atoms).transpose(0, 3, 1, 2)
    in_cubic_angstrom = derivatives.reshape(9, 3, 3) * units.Hartree * units.Bohr
    assert_allclose(found, raman.map_to_modes(in_cubic_angstrom), atol=1e-5)
