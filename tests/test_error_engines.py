"""Error bars and the warning of extrapolation in ASE, LAMMPS and i-PI, against the core's."""

import json
import pickle
import re
import warnings

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.calculators.calculator import PropertyNotImplementedError
from lammps_jobs import Job
from models import random_error_bars, random_model, rattled_alloy
from numpy.testing import assert_allclose, assert_array_equal

from deltace import Calculator, Model, ModelError
from deltace.error_bars import ExtrapolationWarning

ELEMENTS = ("Si", "C")
MODEL = random_error_bars(ELEMENTS, 1.5)
CRYSTAL = rattled_alloy(ELEMENTS, 4)
pytestmark = pytest.mark.filterwarnings("error::deltace.error_bars.ExtrapolationWarning")


def stated(atoms):
    return MODEL.error_evaluator().compute(atoms.numbers, atoms.positions, atoms.cell, atoms.pbc)


def squeezed(first=70, second=101):
    atoms = CRYSTAL.copy()
    atoms.positions[second] = atoms.positions[first] + [0.5, 0, 0]
    return atoms


def test_error_bars_are_computed_only_on_request_and_follow_the_atoms(tmp_path):
    atoms = CRYSTAL.copy()
    atoms.calc = calculator = Calculator(MODEL)
    for _ in range(2):
        atoms.rattle(0.01)
        atoms.get_forces()
        assert "force_errors" not in calculator.results
        assert_allclose(calculator.get_force_errors(atoms), stated(atoms)[1])
        assert calculator.get_energy_error(atoms) == pytest.approx(stated(atoms)[0])
    for name in ("a.xyz", "a.traj", "a.db"):
        atoms.write(tmp_path / name)
        assert_allclose(ase.io.read(tmp_path / name).get_forces(), atoms.get_forces(), atol=1e-7)
    copied = pickle.loads(pickle.dumps(calculator))
    assert_allclose(copied.get_property("force_errors", CRYSTAL), stated(CRYSTAL)[1])


def test_many_structures_and_images_get_their_own_error_bars():
    structures = [rattled_alloy(ELEMENTS, 2, seed) for seed in range(3)]
    calculator = Calculator(MODEL)
    results = calculator.calculate_many(structures, ["forces", "force_errors"])
    calculator.attach(structures)
    for atoms, found in zip(structures, results, strict=True):
        assert "forces" in found
        assert_allclose(found["force_errors"], stated(atoms)[1])
        assert_allclose(atoms.calc.get_force_errors(atoms), stated(atoms)[1])
    assert list(calculator.calculate_many(structures, "energy_error")[0]) == ["energy_error"]


def test_a_calculator_without_error_bars_gives_the_cause():
    calculator = Calculator(random_model(ELEMENTS))
    assert "force_errors" not in calculator.implemented_properties
    with pytest.raises(PropertyNotImplementedError, match=r"no error bars.*Refit"):
        calculator.get_force_errors(CRYSTAL)
    with pytest.raises(ModelError, match="no error bars"):
        calculator.calculate_many([CRYSTAL], ["energy_error"])


def test_a_calculator_warns_once_and_its_results_are_unchanged():
    calculator = Calculator(MODEL)
    calculator.get_forces(CRYSTAL)
    for _ in range(2):  # as an error it must stop every attempt
        with pytest.raises(ExtrapolationWarning):
            calculator.get_forces(squeezed())
    with pytest.warns(ExtrapolationWarning, match=r"atoms 70 \(\w+\) and 101 \(\w+\) are 0.50 Å"):
        forces = calculator.get_forces(squeezed())
    unguarded = Calculator(Model.from_sites(MODEL.core.sites, {}))
    assert_array_equal(forces, unguarded.get_forces(squeezed()))
    calculator.get_forces(squeezed(3, 4))
    calculator.calculate_many([squeezed()])
    with pytest.warns(ExtrapolationWarning, match="structure 1: atoms 70"):
        Calculator(MODEL).calculate_many([CRYSTAL, squeezed()])


def test_ipi_gets_error_bars_in_atomic_units_and_one_warning(tmp_path):
    pytest.importorskip("ipi")
    from deltace.ipi import Driver

    MODEL.save(tmp_path / "model.dace")
    CRYSTAL.write(tmp_path / "start.xyz")
    extras = ["force_errors", "energy_error"]
    driver = Driver(tmp_path / "model.dace", tmp_path / "start.xyz", extras=extras)
    beads = [CRYSTAL, squeezed()]
    arguments = [a.cell.T / units.Bohr for a in beads], [a.positions / units.Bohr for a in beads]
    with warnings.catch_warnings(record=True, action="always") as caught:
        driver(*arguments)
        results = driver(*arguments)
    assert [str(warning.message)[:21] for warning in caught] == ["structure 1: atoms 70"]
    for atoms, (*_, text) in zip(beads, results, strict=True):
        found, (energy_error, force_errors) = json.loads(text), stated(atoms)
        assert_allclose(found["force_errors"], force_errors * units.Bohr / units.Hartree, rtol=1e-4)
        assert_allclose(found["energy_error"], [energy_error / units.Hartree], rtol=1e-4)


def dump_errors(job, name, commands="run 0 post no", every=1, style="deltace"):
    job.add(f"fix e all pair {every} {style} force_errors 1")
    job.add(f"dump e all custom {every} {name}.*.errors f_e")
    job.add("dump_modify e sort id format float %.17g")
    return job.record(name, commands, every, per_atom=False).add("undump e", "unfix e")


def script(job):
    job.start(CRYSTAL, ELEMENTS).use("model.dace Si C")
    job.add("velocity all set 60 -40 50 units box", "fix move all nve")
    dump_errors(job, "moving", "run 20 post no", 10)
    dump_errors(job.start(CRYSTAL, ELEMENTS, units="real").use("model.dace Si C"), "real")
    job.start(CRYSTAL, ELEMENTS).add("pair_style hybrid/overlay zero 3 deltace")
    job.add("pair_coeff * * zero", "pair_coeff * * deltace model.dace Si NULL")
    dump_errors(job, "hybrid")

    cluster = rattled_alloy(ELEMENTS, 2)  # in a corner, so that some ranks have only ghosts
    cluster.set_cell([40, 40, 40])
    cluster.translate([0.5, 0.5, 0.5])
    job.start(cluster, ELEMENTS, before="comm_style tiled").use("model.dace Si C")
    dump_errors(job, "cluster")

    job.start(CRYSTAL, ELEMENTS).use("model.dace Si C").add("group one id 5")
    job.add("fix e all pair 2 deltace force_errors 1", "compute worst one reduce max f_e")
    job.add(f"variable change equal abs(c_worst-{pushed(0)})")
    job.add(f"fix stop all halt 2 v_change > {LIMIT} error continue")
    job.add("fix push one move linear 20 0 0 units box", "run 100 post no", 'print "ended $(step)"')
    job.start(squeezed(), ELEMENTS).use("model.dace Si C").add("run 3 post no", "run 1 post no")
    return job


def pushed(step):
    atoms = CRYSTAL.copy()
    atoms.positions[4] += 0.02 * step * atoms.cell[0] / atoms.cell.lengths()[0]  # LAMMPS' x
    return stated(atoms)[1][4]


LIMIT = abs(pushed(20) - pushed(0)) / 2


@pytest.mark.parametrize(("ranks", "threads"), [(1, 1), (1, 2), (4, 1)])
def test_lammps_dumps_the_errors_halts_on_them_and_warns(tmp_path, request, ranks, threads):
    lmp = request.getfixturevalue("peer_lmp") if ranks > 1 else None
    job = script(Job(tmp_path, model=MODEL)).run(lmp=lmp, ranks=ranks, threads=threads)
    for name in ("moving", "real", "hybrid", "cluster"):
        files = sorted(tmp_path.glob(f"{name}.*.errors"))
        assert len(files) == (3 if name == "moving" else 1)
        for frame, file in zip(job[name], files, strict=True):
            atoms = Atoms([ELEMENTS[k - 1] for k in frame.types], frame.positions, pbc=True)
            atoms.cell = frame.cell
            kept = frame.types == 1 if name == "hybrid" else frame.types > 0
            expected = np.zeros(len(atoms))
            expected[kept] = stated(atoms[kept])[1]
            unit = units.kcal / units.mol if name == "real" else 1
            assert_allclose(np.loadtxt(file, skiprows=9) * unit, expected, rtol=1e-6, err_msg=name)
    last = next(step for step in range(0, 100, 2) if abs(pushed(step) - pushed(0)) > LIMIT)
    assert f"ended {last}\n" in job.output
    named = re.findall(r"WARNING: .*at step 0, atom IDs (\d+) and (\d+) are 0.50 Å", job.output)
    assert 1 <= len(named) <= min(ranks, 2)
    assert {frozenset(pair) for pair in named} == {frozenset(["71", "102"])}


@pytest.mark.parametrize(
    ("model", "flag", "message"),
    [(random_model(ELEMENTS), 1, "model.dace: the model has no error bars"), (MODEL, 0, "extract")],
)
def test_lammps_never_makes_up_error_bars(tmp_path, model, flag, message):
    job = Job(tmp_path, model=model).start(CRYSTAL, ELEMENTS).use("model.dace Si C")
    assert message in job.add(f"fix e all pair 1 deltace force_errors {flag}", "run 0").failure()
