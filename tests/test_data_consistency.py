"""Labels that contradict one another stop a fit, and the options that it suggests mend them."""

import re
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import units
from labelled import emt_frames

import deltace
from deltace import DataError
from deltace.cli import main
from deltace.data import check_labels, read_frames

SAME = [0, 1, 2, 3, 4, 5]


@pytest.fixture(scope="module")
def images():
    return emt_frames(("Cu", "Au"), 40)


def spoiled(images, energy=1.0, forces=1.0, stress=1.0, order=SAME, length=1.0, volume=0):
    copies = [atoms.copy() for atoms in images]
    for copy, atoms in zip(copies, images, strict=True):
        copy.set_cell(atoms.cell * length, scale_atoms=True)
        copy.arrays["REF_forces"] = forces * atoms.get_forces()
        copy.info["REF_stress"] = stress * atoms.get_stress()[order] * atoms.get_volume() ** volume
        if energy:
            copy.info["REF_energy"] = energy * atoms.get_potential_energy()
    return copies


def suggestion(frames):
    with pytest.raises(DataError, match="\nTry ") as caught:
        check_labels(frames)
    first = str(caught.value).split("\nTry ")[1].splitlines()[0].split(", or else")[0]
    return {name.replace("-", "_"): value for name, value in re.findall(r"--(\S+) (\S+)", first)}


@pytest.mark.parametrize(
    "fault",
    [
        {"forces": -1},
        {"forces": -1, "energy": 0},
        {"forces": units.Bohr / units.Hartree},
        {"forces": -units.Bohr / units.Hartree},
        {"energy": 1 / units.Hartree, "stress": 1 / units.Hartree},
        {"stress": -1},
        {"stress": 1 / units.GPa},
        {"stress": -1 / units.bar},
        {"stress": units.Bohr**3 / units.Hartree},
        {"stress": -1, "volume": 1},
        {"order": [0, 1, 2, 5, 4, 3]},
        {"stress": -1e-3 / units.bar, "order": [0, 1, 2, 5, 3, 4]},
        {"length": 1 / units.Bohr, "forces": units.Bohr, "stress": units.Bohr**3},
    ],
    ids=str,
)
def test_the_first_suggestion_mends_the_labels(images, fault):
    data = spoiled(images, **fault)
    mended = read_frames(data, suggestion(read_frames(data)))
    check_labels(mended)
    for frame, atoms in zip(mended, images, strict=True):
        assert frame.energy is None or frame.energy == pytest.approx(atoms.get_potential_energy())
        np.testing.assert_allclose(frame.forces, atoms.get_forces(), atol=1e-9)
        np.testing.assert_allclose(frame.stress, atoms.get_stress(), atol=1e-9)


@pytest.mark.parametrize("wrong", [{"shear_order": "xy,yz,xz"}, {"force_sign": "gradient"}])
def test_a_wrong_option_is_undone(images, wrong):
    right = {"shear_order": "yz,xz,xy", "force_sign": "force"}
    assert suggestion(read_frames(images, wrong)) == {name: right[name] for name in wrong}


def test_a_few_wild_labels_and_a_pressure_offset_pass(images):
    frames = read_frames(images)
    frames = [replace(f, stress=f.stress + np.repeat([5 * units.GPa, 0], 3)) for f in frames]
    frames[3] = replace(frames[3], energy=frames[3].energy + 50)
    frames[7] = replace(frames[7], forces=-30 * frames[7].forces, stress=-100 * frames[7].stress)
    check_labels(frames)
    assert suggestion([replace(f, stress=f.stress / units.GPa) for f in frames]) == {
        "stress_unit": "GPa"
    }


def test_the_odd_file_is_named(images, tmp_path):
    factor = units.mol / units.kcal
    ase.io.write(tmp_path / "a.xyz", images[:25])
    ase.io.write(tmp_path / "b.xyz", spoiled(images[25:], factor, factor, factor))
    with pytest.raises(DataError, match=r'(?s)b\.xyz: .*kcal/mol.*\[data.files."b.xyz"\]'):
        check_labels(read_frames([tmp_path / "a.xyz", tmp_path / "b.xyz"]))


def test_a_file_with_another_zero_of_energy(images):
    first, second = (
        read_frames(images[:25]),
        [replace(f, source="b") for f in read_frames(images[25:])],
    )
    check_labels(first + second)
    with pytest.raises(DataError, match=r"b: the energies lie -150 eV per atom"):
        check_labels(first + [replace(f, energy=f.energy - 150 * len(f)) for f in second])


@pytest.mark.parametrize("fault", [{"order": [0, 1, 2, 5, 3, 4]}, {"stress": -1}])
def test_the_odd_group_is_named(images, fault):
    parts = {"good": spoiled(images[:20]), "odd": spoiled(images[20:], **fault)}
    frames = [replace(f, group=name) for name, part in parts.items() for f in read_frames(part)]
    with pytest.raises(DataError, match=r"group odd .* rest of the file"):
        check_labels(frames)


def test_stresses_that_were_never_computed(images):
    assert suggestion(read_frames(spoiled(images, stress=0))) == {"stress_key": "none"}


def test_a_fit_checks_only_what_it_fits_and_only_if_allowed(images):
    data, quick = spoiled(images[:12], stress=-1), {"order": 1, "cutoff": 4.0, "repair": False}
    with pytest.raises(DataError, match="--stress-sign compression"):
        deltace.fit(data, **quick)
    assert deltace.fit(data, targets=["energy", "forces"], **quick).elements == ("Cu", "Au")
    assert deltace.fit(data, data={"check_labels": False}, **quick).elements == ("Cu", "Au")


def test_fitsnaps_bar_stops_the_command(shared, tmp_path, capsys):
    path = shared / "data/native/Ta_fitsnap_Displaced_BCC.xyz"
    assert main(["fit", str(path), "-o", str(tmp_path / "Ta.dace")]) == 1
    assert "Try --stress-unit bar --stress-sign compression\n" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_n2p2_in_the_wrong_units(shared):
    for name, given, right in [("H2O", "angstrom", "bohr"), ("Cu2S", "bohr", "angstrom")]:
        path = shared / f"data/native/n2p2_{name}_input.data"
        frames = read_frames(path, {"energy_unit": "eV", "length_unit": given})
        assert suggestion(frames) == {"length_unit": right}


def test_no_clean_reference_set_is_stopped(shared):
    paths = [p for p in (shared / "data/training").iterdir() if "response" not in p.name]
    names = ["Si_REF_keys.extxyz", "Si_tiny_dft_keys.xyz", "carbon_force_virial.xyz", "vasprun.xml"]
    assert len(paths) > 20
    for path in [*paths, *(shared / "data/native" / name for name in names)]:
        check_labels(read_frames(path))
