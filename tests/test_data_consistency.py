"""Labels that contradict one another stop a fit, and the options that it suggests mend them."""

import re
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from ase.cluster import Icosahedron
from labelled import emt_frames, labelled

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
    # These cells have about 160 Å^3, so GPa and a virial in eV are alike, and both are offered.
    with pytest.raises(DataError, match="--stress-unit GPa"):
        check_labels([replace(f, stress=f.stress / units.GPa) for f in frames])


def test_the_odd_file_is_named(images, tmp_path):
    factor = units.mol / units.kcal
    ase.io.write(tmp_path / "a.xyz", images[:25])
    ase.io.write(tmp_path / "b.xyz", spoiled(images[25:], factor, factor, factor))
    with pytest.raises(DataError, match=r'(?s)b\.xyz: .*kcal/mol.*\[data.files."b.xyz"\]'):
        check_labels(read_frames([tmp_path / "a.xyz", tmp_path / "b.xyz"]))


def with_odd_part(images, change, start=28, **place):
    frames = read_frames(images)
    return frames[:start] + [replace(f, **place, **change(f)) for f in frames[start:]]


PLACES = [({"source": "b"}, "^b: the {}"), ({"group": "odd"}, "the {} of the group odd")]


@pytest.mark.parametrize(("place", "whose"), PLACES)
@pytest.mark.parametrize("shift", [-150, -3, 3])
def test_another_zero_of_energy(images, place, whose, shift):
    check_labels(with_odd_part(images, lambda f: {}, **place))
    frames = with_odd_part(images, lambda f: {"energy": f.energy + shift * len(f)}, **place)
    with pytest.raises(DataError, match=whose.format("energies") + " lie") as caught:
        check_labels(frames)
    assert float(re.search(r"lie (\S+)", str(caught.value))[1]) == pytest.approx(shift, abs=0.05)
    assert suggestion(frames) == {"energy_key": "none"}


@pytest.mark.parametrize(("place", "whose"), PLACES)
@pytest.mark.parametrize(
    ("label", "value"), [("forces", np.zeros((12, 3))), ("energy", 0.0), ("energy", -7.5)]
)
def test_placeholders(images, place, whose, label, value):
    frames = with_odd_part(images, lambda f: {label: value}, **place)
    pattern = whose.format(label.replace("y", "ies")) + " .* frame 28, .* never computed"
    with pytest.raises(DataError, match=pattern):
        check_labels(frames)
    everywhere = with_odd_part(images, lambda f: {label: value}, start=0)
    assert suggestion(everywhere) == {f"{label}_key": "none"}


@pytest.mark.parametrize("field", ["group", "source"])
def test_what_is_rightly_zero_or_far_from_the_rest_passes(field):
    rng = np.random.default_rng(0)
    clusters = [Icosahedron("Cu", 2) for _ in range(5)]
    for cluster in clusters:
        cluster.rattle(0.05, rng=rng)
    parts = {
        "atom": [Atoms("Cu")],
        "dimers": [Atoms("Cu2", [[0, 0, 0], [r, 0, 0]]) for r in (1.8, 2.0, 2.2, 2.5, 3.0)],
        "apart": [Atoms("Cu2", [[0, 0, 0], [r, 0, 0]]) for r in (6, 7, 8)],
        "clusters": clusters,
        "one atom": [bulk("Cu", a=a) for a in (3.4, 3.5, 3.6, 3.7)],
        "compressed": [bulk("Cu", a=a, cubic=True) for a in (2.5, 2.6, 2.7, 2.8)],
        "copies": [bulk("Cu", cubic=True) for _ in range(4)],
    }
    crystals, everything = read_frames(emt_frames()), []
    for name, part in parts.items():
        frames = read_frames([labelled(atoms) for atoms in part])
        frames = [replace(f, forces=f.forces.round(8), **{field: name}) for f in frames]
        check_labels(crystals + frames)
        everything += frames
    check_labels(crystals + everything)


@pytest.mark.parametrize("start", [28, 20, 8])
def test_a_group_with_gradients(images, start):
    frames = with_odd_part(images, lambda f: {"forces": -f.forces}, start, group="odd")
    frames = [f if f.group == "odd" else replace(f, group="good") for f in frames]
    with pytest.raises(DataError, match=r"of the group odd .* gradients"):
        check_labels(frames)
    assert suggestion(frames) == {"force_sign": "gradient"}


def test_a_group_in_other_units(images):
    factor = units.mol / units.kcal
    frames = with_odd_part(images, lambda f: {"forces": factor * f.forces}, group="odd")
    with pytest.raises(DataError, match=r"(?s)group odd .* other units.*kcal/mol"):
        check_labels(frames)


@pytest.mark.parametrize("bad", [[3], [3, 4, 17], [38]])
def test_wild_energies_put_no_blame_on_other_frames(images, bad):
    frames = with_odd_part(images, lambda f: {}, start=36, source="test")
    frames = [replace(f, energy=f.energy - 45_000 * len(f)) for f in frames]
    check_labels([replace(f, energy=0.0) if f.index in bad else f for f in frames])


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


def test_faults_in_a_third_of_a_real_set(shared):
    frames = read_frames(shared / "data/training/mlearn_Cu_train.xyz.gz")[::8]
    for change, cause in [
        (lambda f: {"energy": f.energy + len(f)}, "another zero"),
        (lambda f: {"forces": -f.forces}, "gradients"),
    ]:
        odd = [replace(f, group="odd", **change(f)) for f in frames[::3]]
        with pytest.raises(DataError, match=f"group odd .* {cause}"):
            check_labels(odd + frames[1::3] + frames[2::3])


@pytest.mark.parametrize("field", ["group", "source"])
def test_a_few_surfaces_put_no_blame_on_hot_crystals(shared, field):
    frames = read_frames(shared / "data/training/mlearn_Mo_train.xyz.gz")
    parts = [[f for f in frames if f.group == name][:12] for name in ("AIMD-NVT", "Surface")]
    check_labels([replace(f, **{field: f.group}) for part in parts for f in part])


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
        companions = [
            path.name.replace("train", "test"),
            path.name.split("_")[0] + "_isolated_atoms.xyz.gz",
        ]
        others = [other for other in paths if other.name in companions and other != path]
        check_labels(read_frames([path, *others]))
