"""Fields and compute deltace/response, on one rank and several, against ASE."""

from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms, units
from lammps_jobs import Job, assert_matches, expected
from models import random_response, rattled_alloy
from numpy.testing import assert_allclose
from response_cases import ELEMENTS, FIELD, boxed_cluster

from deltace import Calculator, Model

VARYING, UNCHARGED = random_response(ELEMENTS), random_response(ELEMENTS, None)
FIXED = random_response(ELEMENTS, "fixed", cutoff=6.8)  # beyond the potential's list and skin
ALONE = Model.from_sites([], {}, response=FIXED.core.response[::-1])
MODELS = {"varying": VARYING, "uncharged": UNCHARGED, "fixed": FIXED, "alone": ALONE}
MODELS["plain"] = Model.from_sites(FIXED.core.sites, {})
IN_FIELD = "field " + " ".join(map(str, FIELD))
CRYSTAL = rattled_alloy(ELEMENTS, 3)
DRIFT = "velocity all set 60 -40 50 units box\nfix move all nve"
SYMMETRIC = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]


def record(job, name, commands="run 0 post no", every=1, quantities="dipole polarizability"):
    """Also dumps unwrapped positions, the atoms' shares and the totals."""
    size = 9 + ("charge" in quantities)
    job.add(f"compute r all deltace/response {quantities}")
    for k in range(1, size + 1):
        job.add(f"variable all{k} equal c_r[{k}]", f"variable r{k} atom v_all{k}")
    totals = " ".join(f"v_r{k}" for k in range(1, size + 1))
    job.add(f"dump r all custom {every} {name}.*.response xu yu zu c_r[*] {totals}")
    job.add("dump_modify r sort id format float %.17g first yes")
    return job.record(name, commands, every).add("undump r", "uncompute r")


def script(job):
    job.start(CRYSTAL, ELEMENTS).use("fixed.dace Si C").record("unasked")
    job.start(CRYSTAL, ELEMENTS).use("fixed.dace Si C")
    record(job, "no_field", quantities="dipole polarizability charge")
    job.add(f"pair_style deltace {IN_FIELD} charge -2", DRIFT)
    record(job, "ions", "run 60 post no", 30)
    job.add("unfix move", "fix strain all deform 1 x scale 1.02 xy delta 0.3 units box")
    job.add("run 2 post no", "unfix strain")
    record(job, "relaxed", "minimize 0 0 3 50")
    job.add("variable s equal 0.5", "fix scale all adapt 1 pair deltace scale * * v_s")
    job.record("scaled")

    job.start(CRYSTAL, ELEMENTS, units="real").use("uncharged.dace Si C", IN_FIELD)
    record(job, "real")
    job.start(CRYSTAL, ELEMENTS).use("uncharged.dace Si NULL", f"charge 1 {IN_FIELD}")
    record(job, "null")
    job.add(f"pair_style hybrid/overlay deltace deltace potential no {IN_FIELD}")
    job.add("pair_coeff * * deltace 1 plain.dace Si C", "pair_coeff * * deltace 2 alone.dace Si C")
    record(job, "overlay")

    atoms = boxed_cluster()
    atoms.translate([5, 5, 5])  # so that some ranks have no atoms
    job.start(atoms, ELEMENTS).use("varying.dace Si C", f"{IN_FIELD} charge 1").add(DRIFT)
    record(job, "ion", "run 120 post no", 40, "dipole polarizability charge")
    job.add("delete_atoms group all", "compute r all deltace/response", "run 0 post no")
    job.add('print "empty $(pe) $(c_r[1])"')

    job.start(CRYSTAL, ELEMENTS).use("varying.dace Si C")
    job.add("compute r all deltace/response polarizability", "run 0 post no")
    job.add('print "$(c_r[1]+c_r[2]+c_r[3]:%.17g)" file trace')

    for name, step in ("coarse", 0.0005), ("fine", 0.00025):
        job.start(CRYSTAL, ELEMENTS).use("fixed.dace Si C", IN_FIELD).add(DRIFT, f"timestep {step}")
        job.add(f'fix log all print 1 "$(etotal:%.17g)" file {name} screen no')
        job.add("neigh_modify every 1 delay 0 check no", f"run {round(0.02 / step)} post no")


@pytest.fixture(scope="module", params=["one rank", "two ranks", "Open MPI"])
def job(request, tmp_path_factory):
    options = {
        "one rank": dict,
        "two ranks": lambda: {"ranks": 2},
        "Open MPI": lambda: {"ranks": 4, "lmp": request.getfixturevalue("peer_lmp")},
    }[request.param]()
    job = Job(tmp_path_factory.mktemp("responses"), **MODELS)
    script(job)
    return job.run(**options)


def unwrapped(job, name):
    """Each frame with its unwrapped positions, the shares and the totals."""
    paths = sorted(job.folder.glob(f"{name}.*.response"), key=lambda p: int(p.suffixes[0][1:]))
    for frame, path in zip(job[name], paths, strict=True):
        table = np.loadtxt(path, skiprows=9)
        shares, totals = np.hsplit(table[:, 3:], 2)
        assert (totals == totals[0]).all()  # to the bit, whichever rank wrote the row
        # The field's torque is in the centroid virials alone.
        symmetric = (frame.centroid_virials + frame.centroid_virials.swapaxes(1, 2)) / 2
        yield replace(frame, positions=table[:, :3], centroid_virials=symmetric), shares, totals[0]


def assert_responds(frame, shares, totals, model, elements, field, charge):
    symbols = np.array(elements, object)[frame.types - 1]
    kept = symbols.astype(bool)
    atoms = Atoms(list(symbols[kept]), frame.positions[kept], cell=frame.cell, pbc=True)
    atoms.info["charge"], calculator = charge, Calculator(model, field=field)
    assert_allclose(totals[:3], calculator.get_dipole_moment(atoms), atol=1e-9)
    assert_allclose(totals[3:][SYMMETRIC], calculator.get_polarizability(atoms), atol=1e-9)
    assert_allclose(shares.sum(axis=0), totals, atol=1e-9)
    assert not shares[~kept].any()
    if len(totals) > 9:
        assert_allclose(shares[:, 9], calculator.get_charges(atoms), atol=1e-10)


@pytest.mark.parametrize(
    ("name", "model", "elements", "field", "charge"),
    [
        ("no_field", FIXED, ELEMENTS, None, 0),
        ("ions", FIXED, ELEMENTS, FIELD, -2),
        ("relaxed", FIXED, ELEMENTS, FIELD, -2),
        ("null", UNCHARGED, ("Si", None), FIELD, 1),
        ("ion", VARYING, ELEMENTS, FIELD, 1),
    ],
)
def test_results_agree_with_ase(job, name, model, elements, field, charge):
    for frame, shares, totals in unwrapped(job, name):
        assert_matches(frame, expected(frame, model, elements, field=field, charge=charge))
        assert_responds(frame, shares, totals, model, elements, field, charge)
    if "ion" in name:
        assert np.abs(frame.positions - job[name][-1].positions).max() > 5


def test_a_response_alone_overlays_another_style(job):
    ((frame, shares, totals),) = unwrapped(job, "overlay")
    both = Model.from_sites(FIXED.core.sites, {}, response=ALONE.core.response)
    assert_matches(frame, expected(frame, both, ELEMENTS, field=FIELD))
    assert_responds(frame, shares, totals, ALONE, ELEMENTS, FIELD, 0)


def test_real_units_and_scaling(job):
    ((frame, shares, totals),) = unwrapped(job, "real")
    in_kcal = 1.602176634e-19 * 6.02214076e23 / 4184
    assert in_kcal == pytest.approx(units.mol / units.kcal)
    assert_matches(frame, (in_kcal, expected(frame, UNCHARGED, ELEMENTS, field=FIELD)))
    assert_responds(frame, shares, totals, UNCHARGED, ELEMENTS, FIELD, 0)
    relaxed, (scaled,) = job["relaxed"][-1], job["scaled"]
    assert scaled.energy == pytest.approx(relaxed.energy / 2, rel=1e-12)
    assert_allclose(scaled.forces, relaxed.forces / 2, atol=1e-10)


def test_a_response_that_is_not_asked_for_does_not_widen_the_lists(job):
    (frame,) = job["unasked"]
    assert_matches(frame, expected(frame, FIXED, ELEMENTS))
    cutoffs = [line.split()[-1] for line in job.output.splitlines() if "master list dist" in line]
    assert cutoffs[:2] == ["6.5", "8.8"]


def test_no_atoms_and_the_polarizability_of_a_bulk_with_varying_charges(job):
    assert "empty 0 0" in job.output
    trace = np.trace(Calculator(VARYING).get_polarizability(CRYSTAL))
    assert np.loadtxt(job.folder / "trace") == pytest.approx(trace, rel=1e-9)


def test_dynamics_in_a_field_conserve_energy(job):
    coarse, fine = (np.ptp(np.loadtxt(job.folder / name)) for name in ("coarse", "fine"))
    assert coarse / fine == pytest.approx(4, rel=0.05)
