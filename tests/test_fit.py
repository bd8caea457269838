"""Fits as users run them."""

import subprocess
import sys
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.singlepoint import SinglePointCalculator
from conftest import unavailable
from labelled import emt_frames, labelled

import deltace
from deltace.cli import main

QUICK = {"repair": False, "radial_steps": 0, "threads": 1}


def errors(model, frames):
    """RMSE of the energy per atom, the forces and the stress, by way of ASE."""
    found = [[], [], []]
    for frame in frames:
        atoms = frame.copy()
        atoms.calc = deltace.Calculator(model, threads=1)
        found[0].append((atoms.get_potential_energy() - frame.get_potential_energy()) / len(atoms))
        found[1].extend(atoms.get_forces() - frame.get_forces())
        found[2].extend(atoms.get_stress() - frame.get_stress())
    return np.array([np.sqrt(np.mean(np.square(part))) for part in found])


@pytest.mark.parametrize("elements", [("Cu",), ("Cu", "Au")])
def test_command_fits_data_that_it_has_not_seen(tmp_path, capsys, elements):
    train, test, output = (str(tmp_path / name) for name in ("train.xyz", "test.xyz", "m.dace"))
    unseen = emt_frames(elements, 6, seed=1)
    ase.io.write(train, emt_frames(elements, 40))
    ase.io.write(test, unseen)
    assert main(["fit", train, "--test", test, "-o", output]) == 0

    model = deltace.load(output)
    measured = errors(model, unseen)
    assert (measured < [2e-3, 2e-2, 2e-3]).all()
    recorded = model.metadata["errors"]["test"]
    assert measured == pytest.approx(
        [recorded[kind]["rmse"] for kind in ("energy", "forces", "stress")], rel=0.02
    )
    assert "Errors on the test set" in capsys.readouterr().out


def relabelled(frame, **changes):
    atoms = frame.copy()
    results = {**frame.calc.results, **changes}
    atoms.calc = SinglePointCalculator(atoms, **{k: v for k, v in results.items() if v is not None})
    return atoms


def choices(model):
    return model.metadata["fit"]["choices"]


def test_learned_radial_functions_beat_fixed_ones():
    train, unseen = emt_frames(("Cu", "Au"), 80), emt_frames(("Cu", "Au"), 6, seed=1)
    fixed, learned = (
        errors(deltace.fit(train, size="small", **QUICK | {"radial_steps": steps}), unseen)[1]
        for steps in (0, 4)
    )
    assert learned < 0.85 * fixed


def test_many_elements_share_their_densities():
    metals = ("Ni", "Cu", "Pd", "Ag", "Pt", "Au")
    settings = QUICK | {"radial_steps": 1, "size": "small"}
    model = deltace.fit(emt_frames(metals, 80), **settings)
    for site in model.core.sites:
        assert len({bond.contributions.tobytes() for bond in site.bonds}) == 1
    assert errors(model, emt_frames(metals, 6, seed=1))[1] < 0.1


@pytest.mark.parametrize("targets", [["energy"], ["forces"], ["energy", "stress"]])
def test_labels_that_are_no_target_have_no_effect(targets):
    spoilt = {"energy": 5.0, "forces": np.ones((12, 3)), "stress": np.ones(6)}
    spoilt = {kind: value for kind, value in spoilt.items() if kind not in targets}
    frames = emt_frames(count=40)
    model = deltace.fit([relabelled(frame, **spoilt) for frame in frames], targets=targets, **QUICK)
    assert errors(model, frames)[0 if "energy" in targets else 1] < 0.02


def test_settings_are_obeyed_and_recorded():
    settings = {
        "cutoff": {"au-cu": 4.0, "Cu-Cu": 4.4},
        "order": 3,
        "functions": 30,
        "weights": {"energy": 20.0, "stress": 2.0},
        "offsets": {"Au": 3.5},
    }
    model = deltace.fit(emt_frames(("Cu", "Au")), **settings, **QUICK)
    copper, gold = model.core.sites
    assert [bond.knots[-1] for bond in copper.bonds] == [4.4, 4.0]
    assert gold.bonds[0].knots[-1] == 4.0 and gold.offset == 3.5
    assert choices(model)["order"] == 3
    assert 20 <= max(choices(model)["functions"].values()) <= 30
    assert choices(model)["weights"] == {"energy": 20, "forces": 1, "stress": 2}
    assert model.metadata["fit"]["settings"]["cutoff"] == {"Cu-Au": 4.0, "Cu-Cu": 4.4}


def test_a_group_without_weight_is_left_out():
    frames = emt_frames()
    wrong = [relabelled(f, energy=9.0) if f.info["config_type"] == "cold" else f for f in frames]
    model = deltace.fit(wrong, groups={"cold": {"energy": 0}}, **QUICK)
    assert errors(model, frames)[0] < 2e-3


def test_one_wrong_frame_does_not_spoil_the_rest():
    frames = list(emt_frames(count=40))
    forces = frames[0].get_forces() + np.random.default_rng(0).normal(0, 3, (12, 3))
    frames[0] = relabelled(frames[0], forces=forces - forces.mean(axis=0))
    robust, plain = (
        errors(deltace.fit(frames, robust=flag, **QUICK), frames[1:])[1] for flag in (True, False)
    )
    assert robust < plain / 3


def test_isolated_atoms_fix_the_offsets_and_add_no_element():
    lone = [labelled(Atoms("Cu", cell=[12, 12, 12], pbc=True)), labelled(Atoms("Au"))]
    model = deltace.fit([*emt_frames(), *lone], **QUICK)
    assert model.elements == ("Cu",)
    energy = deltace.Calculator(model).get_potential_energy(Atoms("Cu"))
    assert energy == pytest.approx(lone[0].get_potential_energy(), abs=1e-12)


@pytest.mark.parametrize(
    ("frames", "settings"),
    [
        (lambda: emt_frames()[:1], {}),
        (lambda: emt_frames(), {"order": 1}),
        (lambda: emt_frames(), {"functions": 1}),
        (lambda: [labelled(bulk("Cu", a=a)) for a in np.linspace(3.3, 4, 9)], {}),
        (lambda: [labelled(Atoms("Cu2", [[0, 0, 0], [0, 0, r]])) for r in np.r_[1.9:3:15j]], {}),
    ],
    ids=["one frame", "pair potential", "one function", "perfect crystals", "dimers"],
)
def test_very_little_data_or_model_still_fits(frames, settings):
    model = deltace.fit(frames(), threads=1, **settings)
    assert model.metadata["errors"]["train"]["energy"]["rmse"] < 0.03


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cutof = 5", "did you mean cutoff"),
        ("cutoff = true", "cutoff must be a number"),
        ("cutoff = nan", "cutoff must be a number"),
        ("cutoff = 2.0", "cutoff of Cu-Cu must be at least"),
        ("inner = 3.0", "inner for Cu-Cu may be at most"),
        ('cutoff = {"Cu-Au" = 5}', "the data has no pair Cu-Au"),
        ("order = 2.5", "order must be a whole number"),
        ("[weights]\nforce = 1", "did you mean forces"),
        ("[groups]\nwarm = 2", "no frame has config_type 'warm'"),
        ("[groups]\nhot = -1", "groups.hot must be a number"),
        ("[groups]\nhot = 0\ncold = 0", "nothing to fit"),
        ('targets = ["spin"]', "cannot be 'spin'"),
        ("threads = 2", "cannot be 'threads'"),
        ("size = ", "fit.toml"),
        ("functions = 1000000", "GB of memory"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, capsys, text, message):
    data, config, output = (tmp_path / name for name in ("train.xyz", "fit.toml", "m.dace"))
    ase.io.write(data, emt_frames())
    config.write_text(text, encoding="utf-8-sig")
    assert main(["fit", str(data), "--config", str(config), "-o", str(output)]) == 1
    assert message in capsys.readouterr().err
    assert not output.exists()


def test_overlapping_atoms_are_named():
    frames = [*emt_frames(), relabelled(emt_frames()[0])]
    frames[-1].positions[3] = frames[-1].positions[5] + 0.01
    frames[-1].calc.atoms = frames[-1].copy()
    with pytest.raises(deltace.DataError, match=r"frame 24.*atoms . and ."):
        deltace.fit(frames, data={"check_labels": False})


def test_the_data_is_never_overwritten(tmp_path):
    ase.io.write(data := tmp_path / "train.xyz", emt_frames())
    before = data.read_bytes()
    assert main(["fit", str(data), "-o", str(data)]) == 1
    with pytest.raises(deltace.DeltaceError, match="is an input"):
        deltace.fit(data, **QUICK).save(data)
    assert data.read_bytes() == before


def test_ranks_and_threads_give_the_same_model(tmp_path):
    mpiexec = Path(sys.executable).with_name("mpiexec")
    if not mpiexec.exists():
        unavailable("no mpiexec: install deltace[lammps]")
    data, config, output = (tmp_path / name for name in ("train.xyz", "fit.toml", "m.dace"))
    ase.io.write(data, emt_frames())
    config.write_text("radial_steps = 2\nrepair = false")
    command = [mpiexec, "-n", "2", mpiexec.with_name("deltace"), "fit", data, "-o", output]
    run = subprocess.run(
        [*command, "--config", config], capture_output=True, text=True, timeout=120
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("Wrote") == 1

    atoms = emt_frames(seed=1)[1]
    spread, *local = (
        deltace.Calculator(model).get_forces(atoms)
        for model in [
            output,
            *(deltace.fit(data, radial_steps=2, repair=False, threads=n) for n in (1, 2)),
        ]
    )
    for forces in local:
        assert forces == pytest.approx(spread, abs=1e-5)

    failed = subprocess.run(
        [*command, "--cutoff", "1"], capture_output=True, text=True, timeout=120
    )
    assert failed.returncode and failed.stderr.count("must be at least") == 1


def test_one_energy_is_enough_to_fix_the_offset():
    first, *rest = emt_frames(count=30)
    frames = [first, *(relabelled(frame, energy=None) for frame in rest)]
    assert errors(deltace.fit(frames, size="small", repair=False, threads=1), rest)[0] < 1e-3


def test_an_isolated_atom_counts_when_only_forces_are_fitted():
    lone = labelled(Atoms("Cu"))
    model = deltace.fit([lone, *emt_frames()], size="small", targets=["forces"], **QUICK)
    assert choices(model)["offsets"] == {"Cu": lone.get_potential_energy()}


def test_what_the_data_cannot_determine_is_said():
    with pytest.warns(UserWarning, match="no energy label holds Cu"):
        deltace.fit([relabelled(f, energy=None) for f in emt_frames()], size="small", **QUICK)
    crystals = [labelled(bulk("Cu", a=a, cubic=True)) for a in np.linspace(3.4, 3.9, 12)]
    with pytest.warns(UserWarning, match="cannot predict forces"):
        deltace.fit(crystals, size="small", **QUICK)
