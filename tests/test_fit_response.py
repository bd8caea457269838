"""Fits of responses, against the formulas that made their labels."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import ase.io
import numpy as np
import polar
import pytest
from ase import Atoms
from hypothesis import given, settings
from hypothesis import strategies as st
from labelled import labelled
from models import random_response, rattled_alloy
from numpy.testing import assert_allclose
from polar import clusters, copies, liquid, salt, scrambled

import deltace
from deltace import Calculator, DataError, DeltaceError, Model, _core
from deltace.accuracy import measure_errors
from deltace.cli import main
from deltace.data import read_frames
from deltace.fitting.pairs import survey
from deltace.fitting.response.examples import DipoleExample, PolarizabilityExample
from deltace.fitting.response.fitter import INPUTS
from deltace.fitting.response.quantum import on_one_branch
from deltace.fitting.response.sites import joined

BORN = "born_effective_charges"
QUICK = {"size": "small", "radial_steps": 1, "degree": 7, "threads": 1}
FLAGS = ["--size", "small", "--functions", "40"]


def errors(model, frames):
    return measure_errors(model, read_frames(frames)).overall


def predicted(model, atoms, name):
    return Calculator(model, 1).get_property(name, atoms)


@cache
def molecular():
    return deltace.fit(clusters(ions=True, with_born=True), **QUICK)


def test_data_with_only_responses_is_fitted_to_all_of_them():
    found = errors(molecular(), clusters(12, 1, ions=True, with_born=True))
    assert found.dipole.rmse < 0.005
    assert found.born_effective_charges.rmse < 0.005
    assert found.polarizability.rmse < 1e-4
    assert found.energy is None and not molecular().core.sites


def test_an_ion_far_from_a_molecule_keeps_its_charge():
    atoms = clusters(2, 2, ions=True)[1].copy()
    atoms.positions[4:] += [20, 0, 0]
    assert predicted(molecular(), atoms, "charges")[:4].sum() == pytest.approx(1, abs=0.005)
    assert_allclose(predicted(molecular(), atoms, "dipole"), polar.dipole(atoms), atol=0.1)


def test_born_charges_alone_give_the_dipole():
    model = deltace.fit(clusters(12, with_born=True), targets="bec", **QUICK)
    assert errors(model, clusters(8, 1)).dipole.rmse < 0.01
    assert errors(model, clusters(8, 1)).polarizability is None


def test_rows_are_the_responses_of_each_term():
    model, atoms = random_response(("Si", "C")), rattled_alloy(("Si", "C"))
    atoms.pbc = False
    atoms.info = {"charge": 2}
    atoms.info |= {
        name: predicted(model, atoms, name) for name in ("dipole", "polarizability", BORN)
    }
    (frame,) = read_frames(atoms, {"born_order": "dipole,position"})
    evaluator = Model.from_sites(model.core.response, {}).evaluator()
    weights = np.concatenate([site.weights for site in model.core.response])
    for item in DipoleExample.of(frame, [1, 1], None), PolarizabilityExample.of(frame, 1):
        for rows in item.rows[:2]:
            assert_allclose(
                (item.table(evaluator, 0) @ weights)[rows], item.labels[rows], atol=1e-9
            )


def test_joined_sites_keep_each_part():
    first, second = random_response(("Si", "C")), random_response(("C", "Si"), None, 5, 3.3)
    parts = [
        (first.core.response, INPUTS["dipole"]),
        (second.core.response, INPUTS["polarizability"]),
    ]
    atoms = rattled_alloy(("Si", "C"))
    system = atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, 1.0
    found = Model.from_sites([], {}, response=joined(parts)).responder().respond(*system)
    assert_allclose(found[0], first.responder().respond(*system)[0], atol=1e-9)
    assert_allclose(found[1], second.responder().respond(*system)[1], atol=1e-9)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([liquid, salt]), st.integers(10, 24))
def test_any_branches_are_resolved(seed, make, count):
    frames = read_frames(scrambled(make()[:count], seed))
    moved, charges = on_one_branch(frames, survey(frames, sorted({*frames[0].numbers})))
    assert charges.tolist() == ([1, -1] if make is salt else [0, 0])
    expected = [polar.dipole(atoms) for atoms in scrambled(make()[:count], seed)]
    assert_allclose([frame.dipole for frame in moved], expected, atol=1e-9)


@pytest.mark.parametrize(("make", "targets"), [(liquid, "dipole"), (salt, "dipole"), (salt, BORN)])
def test_cells_are_fitted_and_tested_on_any_branch(make, targets):
    frames = make(6, with_born=True) if targets == BORN else make()
    model = deltace.fit(scrambled(frames), targets=targets, **QUICK)
    assert errors(model, scrambled(make(6, 1), 1)).dipole.rmse < 0.03
    contents = _core.ResponseContents(model.core)
    assert contents.charges == (make is salt) and not contents.varying_charges


@pytest.mark.parametrize("repeat", [(2, 2, 2), (1, 1, 3)])
def test_a_ferroelectric_on_any_branch(repeat):
    """With anomalous Born charges, and for the odd cell a formal polarization of half a quantum."""
    sites = np.array([[0, 0, 0], [1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) * 2.0
    ideal = Atoms("BaTiO3", sites, cell=[4, 4, 4], pbc=True).repeat(repeat)
    charges = np.resize([[2.7] * 3, [7.2] * 3, *(-2.1 - 3.6 * np.eye(3))], (len(ideal), 3))
    rng, frames = np.random.default_rng(0), []
    for _ in range(50):
        moves = 0.05 * rng.normal(size=charges.shape)
        moves += 0.08 * np.outer(ideal.numbers == 22, rng.normal(size=3))
        frames.append(atoms := ideal.copy())
        atoms.positions += moves
        formal = np.resize([2, 4, -2, -2, -2], len(ideal)) @ ideal.positions
        atoms.info["dipole"] = formal + (charges * moves).sum(axis=0)
    model = deltace.fit(scrambled(frames[:40]), **QUICK)
    assert errors(model, frames[40:]).dipole.rmse < 0.1  # of labels that spread by 2 to 5 e Å


def test_molecules_in_boxes_are_fitted_as_molecules():
    frames = copies(clusters(16, ions=True))
    for atoms in frames:
        atoms.cell, atoms.pbc = [15, 16, 17], True
        atoms.wrap()
        atoms.info["dipole"] = atoms.info["dipole"] + [15, 0, -34]
    boxed, free = (
        deltace.fit(f, targets="dipole", **QUICK) for f in (frames, clusters(16, ions=True))
    )
    assert _core.ResponseContents(boxed.core).varying_charges
    expected = errors(free, clusters(16, ions=True)).dipole.rmse
    assert errors(boxed, frames).dipole.rmse == pytest.approx(expected, rel=0.05)


def changed(frames, key, change):
    frames = copies(frames)
    for atoms in frames:
        table = atoms.info if key in atoms.info else atoms.arrays
        table[key] = change(table[key])
    return frames


def test_faults_in_the_labels_of_cells_stop_the_fit():
    frames, rng = liquid(8, with_born=True), np.random.default_rng(0)
    for faulty, message in [
        (changed(frames, BORN, lambda z: z.reshape(-1, 3, 3).mT), "--born-order position,dipole"),
        (changed(frames, "dipole", lambda d: d / 0.529), r"--dipole-unit 'e\*bohr'"),
        (
            changed(liquid(), "dipole", lambda d: rng.normal(size=3) * 9),
            "no choice of polarization",
        ),
    ]:
        with pytest.raises(DataError, match=message):
            deltace.fit(faulty, **QUICK)


def test_a_potential_alone_is_the_default(capsys):
    frames = [labelled(atoms) for atoms in copies(clusters(12))]
    plain = deltace.fit(frames, repair=False, verbose=True, **QUICK)
    assert (
        "Not fitted, unless --targets names them: dipole, polarizability" in capsys.readouterr().out
    )
    assert not plain.core.response
    both = deltace.fit(frames, targets=["energy", "forces", "dipole"], repair=False, **QUICK)
    assert errors(both, frames).forces == errors(plain, frames).forces
    assert errors(both, frames).dipole.rmse < 0.01


def test_adding_keeps_the_potential_and_the_other_response(tmp_path, capsys):
    ase.io.write(data := tmp_path / "data.xyz", clusters(16))
    first, second, page = (str(tmp_path / name) for name in ("a.dace", "b.dace", "page.html"))
    assert not main(
        ["fit", str(data), "--targets", "dipole", "--add-to", "water", "-o", first, *FLAGS]
    )
    adding = ["fit", str(data), "--targets", "Polarisability", "--add-to", first, *FLAGS]
    assert main([*adding, "-o", first]) == 1
    assert "this file is an input" in capsys.readouterr().err
    assert not main([*adding, "-o", second])

    water, one, two = map(deltace.load, ("water", first, second))
    assert (
        two.replaced(response=[], metadata=water.metadata).core.to_bytes()
        == water.replaced(metadata=water.metadata).core.to_bytes()
    )
    assert two.metadata["fit"] == water.metadata["fit"]
    assert list(two.metadata["response"]) == ["dipole", "polarizability"]
    atoms = clusters(2, 1)[1]
    assert_allclose(predicted(two, atoms, "dipole"), predicted(one, atoms, "dipole"), atol=1e-9)
    assert_allclose(predicted(two, atoms, "polarizability"), polar.polarizability(atoms), atol=2e-3)
    assert not main(["test", second, str(data), "--report", page])
    assert "Dimer curves" in Path(page).read_text()


def test_commands_work_without_a_potential(tmp_path, capsys):
    ase.io.write(data := tmp_path / "data.xyz", clusters(12, with_born=True))
    model, page = str(tmp_path / "model.dace"), tmp_path / "page.html"
    assert not main(["fit", str(data), "-o", model, "--report", str(page), *FLAGS])
    assert "Learning curve of the polarizability" in page.read_text()
    capsys.readouterr()
    assert not main(["test", model, str(data)])
    table = capsys.readouterr().out.splitlines()
    assert table[-3].split() == ["dipole", "e·Å", "polarizability", "Å³", "Born", "charges", "e"]
    stored = deltace.load(model).metadata["response"]["polarizability"]["errors"]["train"]
    assert float(table[-1].split()[4]) == pytest.approx(
        14.4 * stored["polarizability"]["rmse"], rel=0.01
    )
    assert not main(["info", model])
    assert "anisotropic α" in capsys.readouterr().out
    assert main(["test", "water", str(data)]) == 1
    assert "no label that water predicts" in capsys.readouterr().err


def test_impossible_requests_are_refused():
    other = copies(salt(2))
    for atoms in other:
        del atoms.info["polarizability"]
    for frames, options, message in [
        (clusters(4), {"targets": "born"}, "no frame has that label. Name its key with --born-key"),
        (clusters(4), {"targets": "energy", "add_to": "water"}, "only responses can be added"),
        (clusters(4), {"add_to": "Cu"}, "the model to add to has only Cu"),
        (clusters(4), {"targets": "dipole", "groups": {"default": 0}}, "with a weight"),
        (clusters(4), {"test": other}, "the training data has only H O"),
        ([*clusters(4), *other], {}, "need the same elements"),
        (other, {"add_to": molecular()}, "the model's polarizability has H O"),
    ]:
        with pytest.raises(DeltaceError, match=message):
            deltace.fit(frames, **options)


@pytest.mark.parametrize(
    ("frames", "options"),
    [
        (clusters(1), {}),
        (clusters(6), {"order": 1}),
        (clusters(6), {"functions": 1}),
        (liquid(1), {}),
    ],
)
def test_very_little_data_or_model_still_fits(frames, options):
    found = errors(deltace.fit(frames, **QUICK | options), frames)
    assert found.dipole.rmse < 0.1 and found.polarizability.rmse < 0.01


def test_ranks_give_the_model_of_one_process(tmp_path):
    pytest.importorskip("mpi4py")
    ase.io.write(data := tmp_path / "data.xyz", clusters(12))
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    words = ["fit", str(data), "--targets", "dipole", *FLAGS, "-o"]
    command = [launcher, "-n", "2", sys.executable, "-m", "deltace", *words, tmp_path / "two.dace"]
    subprocess.run(command, check=True, timeout=120, capture_output=True)
    assert not main([*words, str(tmp_path / "one.dace")])
    found = [
        predicted(tmp_path / name, clusters(2, 1)[1], "dipole") for name in ("one.dace", "two.dace")
    ]
    assert_allclose(*found, atol=1e-4)


def test_water_dimers_from_few_frames(shared):
    path = shared / "data/training/water_dimer_response.xyz.gz"
    frames = read_frames(path, {"dipole_unit": "au", "polarizability_unit": "au"})
    found = errors(
        deltace.fit(frames[::10], targets=["mu", "alpha"], size="small", threads=1), frames[5::10]
    )
    assert found.dipole.rmse < 0.012  # of labels that spread by 0.39 e Å
    assert found.polarizability.rmse < 0.0025  # 0.018 e Å² / V


def test_a_reader_that_leaves_early_brings_no_message():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "deltace", "info", "water"]
    result = subprocess.run(
        command, stdout=writing, stderr=subprocess.PIPE, timeout=60, check=False
    )
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")
