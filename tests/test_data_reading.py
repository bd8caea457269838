"""Reading labelled structures: formats, keys, units and damaged files."""

import bz2
import gzip
import lzma

import ase.db
import ase.io
import numpy as np
import pytest
from ase import units
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from hypothesis import given
from hypothesis import strategies as st
from labelled import emt_frames

from deltace import DataError, DeltaceError
from deltace.data import DataOptions, describe_frames, read_frames
from deltace.data.formats import open_records

# Each holds the same frame: E = -3.5 eV in 8 Å³, with stress 1 to 6 in Voigt order.
XYZ = """2
Lattice="2 0 0 1 2 0 0 0 2" Properties=species:S:1:pos:R:3:forces:R:3 energy=-3.5 \
stress="1 6 5 6 2 4 5 4 3" config_type=bulk
Cu 0 0 0 0.1 0.2 0.3
Au 1.5 1 1 -0.1 -0.2 -0.3
"""
CFG = """BEGIN_CFG
 Size
    2
 Supercell
    2 0 0
    1 2 0
    0 0 2
 AtomData: id type direct_x direct_y direct_z fx fy fz
    1 0 0 0 0 0.1 0.2 0.3
    2 1 0.5 0.5 0.5 -0.1 -0.2 -0.3
 Energy
    -3.5
 PlusStress: xx yy zz xy yz xz
    -8 -16 -24 -48 -32 -40
 Feature EFS_by VASP
END_CFG
"""
N2P2 = """begin set=train
comment at the begin of the run
lattice 2 0 0
lattice 1 2 0
lattice 0 0 2
atom 0 0 0 Cu 0 0 0.1 0.2 0.3
atom 1.5 1 1 Au 0 0 -0.1 -0.2 -0.3
energy -3.5
charge 0
end
"""
TEXTS = {"a.xyz": XYZ, "a.cfg": CFG, "input.data": N2P2}
OPTIONS = {"elements": ["Cu", "Au"], "energy_unit": "eV", "length_unit": "Å"}
STRESS = 'stress="1 6 5 6 2 4 5 4 3"'
VIRIAL = '"-8 -48 -40 -48 -16 -32 -40 -32 -24"'


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.xyz", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_frames(tmp_path / name, options)

    return read


def assert_is_the_frame(frame, stress=True):
    assert frame.numbers.tolist() == [29, 79]
    assert frame.pbc.all()
    assert frame.cell.tolist() == [[2, 0, 0], [1, 2, 0], [0, 0, 2]]
    assert frame.positions.tolist() == [[0, 0, 0], [1.5, 1, 1]]
    assert frame.energy == -3.5
    assert frame.forces.tolist() == [[0.1, 0.2, 0.3], [-0.1, -0.2, -0.3]]
    assert frame.stress.tolist() == [1, 2, 3, 4, 5, 6] if stress else frame.stress is None


def assert_same(frames, images):
    assert len(frames) == len(images)
    for frame, atoms in zip(frames, images, strict=True):
        assert frame.numbers.tolist() == atoms.numbers.tolist()
        assert frame.pbc.tolist() == atoms.pbc.tolist()
        np.testing.assert_allclose(frame.positions, atoms.positions, atol=1e-7)
        np.testing.assert_allclose(frame.cell, atoms.cell, atol=1e-7)
        for label in ("energy", "forces", "stress"):
            if (expected := atoms.calc.results.get(label)) is None:
                assert getattr(frame, label) is None
            else:
                np.testing.assert_allclose(getattr(frame, label), expected, atol=1e-7)


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("", str.encode),
        ("", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("", lambda text: text.replace("\n", "\r").encode()),
        ("", lambda text: ("\n" + text.replace(" ", "\t").rstrip()).encode()),
        ("", lambda text: text.lower().encode()),
        ("", lambda text: text.upper().encode()),
        (".txt", str.encode),
        (".gz", lambda text: gzip.compress(text.encode())),
        (".bz2", lambda text: bz2.compress(text.encode())),
        (".xz", lambda text: lzma.compress(text.encode())),
    ],
)
def test_text_formats_however_saved(read, name, suffix, save):
    frames = read(save(TEXTS[name] + "\n\n" + TEXTS[name]), name + suffix, **OPTIONS)
    assert [frame.index for frame in frames] == [0, 1]
    for frame in frames:
        assert_is_the_frame(frame, stress=name != "input.data")


@pytest.mark.parametrize("name", ["a.extxyz", "a.traj", "a.db", "a.json", "CONFIG@1.xyz"])
def test_what_ase_writes(tmp_path, name):
    images = emt_frames(("Cu", "Au"), 3)
    images[0].set_constraint(FixAtoms([0]))
    kind = "extxyz" if "@" in name else None
    ase.io.write(tmp_path / "b", images, "extxyz") if kind else ase.io.write(
        tmp_path / name, images
    )
    if kind:
        (tmp_path / "b").rename(tmp_path / name)
    frames = read_frames(tmp_path / name)
    assert_same(frames[1:], images[1:])
    assert frames[0].energy == pytest.approx(images[0].get_potential_energy())


def test_lammps_dumps_need_their_elements(read):
    dump = (
        "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: BOX BOUNDS pp pp pp\n0 4\n0 4\n0 4\n"
        "ITEM: ATOMS id type x y z fx fy fz\n1 2 0 0 0 0.5 0 0\n2 1 2 2 2 -0.5 0 0\n"
    )
    with pytest.raises(DataError, match="--elements"):
        read(dump, "a.dump")
    (frame,) = read(dump, "a.dump", elements=["Cu", "Au"])
    assert (frame.numbers.tolist(), frame.forces[0, 0]) == ([79, 29], 0.5)
    heavy = dump.replace("fz", "fz mass").replace("0.5 0 0", "0.5 0 0 18")
    assert read(heavy, "a.dump", elements=["H", "O"])[0].numbers.tolist() == [8, 1]


def test_the_xyz_of_ipi_has_a_cell_and_units(tmp_path):
    comment = (
        "# CELL(abcABC): 10 10 10 90 90 90 Step: 0 Bead: 0 positions{atomic_unit} cell{angstrom}"
    )
    (tmp_path / "a.xyz").write_text(f"1\n{comment}\nH 2 0 0\n")
    (record,) = open_records(str(tmp_path / "a.xyz"), DataOptions())[0]
    assert (record.positions[0, 0], record.cell[0, 0]) == pytest.approx((1.058354, 10))


def test_a_total_and_its_shares_may_have_one_name(read):
    text = "1\nProperties=species:S:1:pos:R:3:energy:R:1:q:R:1 energy=-2 q=0\nH 0 0 0 7 0\n"
    assert read(text)[0].energy == -2


def test_a_remark_before_mlip_configurations(read):
    assert_is_the_frame(read("# café\n" + CFG, "a.cfg", **OPTIONS)[0])


def test_database_rows_keep_their_group(tmp_path):
    ase.db.connect(tmp_path / "a.db").write(emt_frames(("Cu",), 1)[0], config_type="melt")
    assert read_frames(tmp_path / "a.db")[0].group == "melt"


def test_atoms_give_unconstrained_labels_and_never_stale_ones():
    images, calculator = emt_frames(("Cu",), 2), EMT()
    live = [atoms.copy() for atoms in images]
    for atoms in live:
        atoms.calc = calculator
        atoms.set_constraint(FixAtoms([0]))
    assert_same(read_frames(iter(live)), images)
    images[1].positions[0] += 0.1
    with pytest.raises(DataError, match="frame 1: its positions changed after"):
        read_frames(images)


def test_frames_are_immutable_copies():
    (atoms,) = emt_frames(("Cu",), 1)
    (frame,) = read_frames(atoms)
    atoms.positions += 1
    np.testing.assert_allclose(frame.positions + 1, atoms.positions)
    with pytest.raises(ValueError, match="read-only"):
        frame.forces[0] = 0


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("energy=", "REF_energy = ", {}),
        ("energy=", "gap_energy=1 fermi_energy=2 free_energy=3 write_forces=T energy_dft=", {}),
        ("energy=", "free_energy=", {}),
        ("energy=", "energy=7 U0=", {"energy_key": "E,U0"}),
        ("forces:", "dft_force:", {}),
        (STRESS, 'stress="1 2 3 4 5 6"', {}),
        (STRESS, f"virial={VIRIAL}", {}),
        (STRESS, f"{STRESS} virial={VIRIAL}", {}),
        (STRESS, f"W={VIRIAL}", {"virial_key": "W"}),
        (STRESS, f'stress="0 0 0 0 0 0" REF_virial={VIRIAL}', {"stress_key": "REF_virial"}),
        (STRESS, f"stress={VIRIAL}", {"stress_unit": "eV", "stress_sign": "compression"}),
        (STRESS, 'stress="1 2 3 6 4 5"', {"shear_order": "xy yz zx"}),
    ],
)
def test_keys_and_conventions(read, old, new, options):
    assert_is_the_frame(read(XYZ.replace(old, new), **options)[0])


def test_units(read):
    (frame,) = read(XYZ, energy_unit="Ha", length_unit="Bohr")
    assert frame.energy == pytest.approx(-3.5 * 27.211386)
    assert frame.positions[1, 1] == pytest.approx(0.529177)
    assert frame.forces[0, 0] == pytest.approx(0.1 * 51.42207)
    assert frame.stress[0] / units.GPa == pytest.approx(29421.02)
    (frame,) = read(XYZ, force_unit="kcal/mol/Å", force_sign="gradient", stress_unit="kbar")
    assert frame.energy == -3.5
    assert frame.forces[0, 0] == pytest.approx(-0.1 / 23.060548)
    assert frame.stress[0] == pytest.approx(1 / 1602.1766)


def test_options_by_file_and_missing_labels(tmp_path):
    (tmp_path / "a.xyz").write_text(XYZ + XYZ.replace(STRESS, ""))
    (tmp_path / "old.xyz").write_text(XYZ.replace("energy=-3.5", "pbe_energy=-3500"))
    options = {"files": {"old.*": {"energy_unit": "meV", "stress_key": "none"}}}
    frames = read_frames([tmp_path / "a.xyz", tmp_path / "old.xyz"], options)
    assert [frame.energy for frame in frames] == [-3.5] * 3
    with pytest.raises(DeltaceError, match=r"'old\.\*', but none is read"):
        DataOptions(**options).require_matches(["a.xyz"])
    first, second = describe_frames(frames).splitlines()
    assert first.endswith("2 frames, 4 atoms; energy; forces; stress in 1")
    assert second.endswith('energy from "pbe_energy"; forces; no stress')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XYZ.replace("energy=", "REF_energy=1 energy="), '"REF_energy" and "energy" could each'),
        (XYZ.replace(STRESS, f'{STRESS} virial="1 2 3 4 5 6"'), "--virial-key virial"),
        (XYZ + XYZ.replace("energy", "dft_energy"), "frame 1: earlier .* energy,dft_energy"),
        (XYZ + XYZ.replace("-3.5", "nan"), 'frame 1: "energy" holds nan'),
        (XYZ.replace("-3.5", "-3,5"), "has 2 numbers"),
        (XYZ.replace("-3.5", "failed"), "not numeric"),
        (XYZ.replace("0.2 0.3", "0.2 ****"), "forces: .*'\\*\\*\\*\\*'"),
        (XYZ.replace(" 0.2 0.3", ""), "atom 0 has 5 columns"),
        (XYZ.replace("Au", "X"), "atom 1 is 'X'"),
        (XYZ.replace("0 0 2", "0 0 0"), "periodic, but"),
        (XYZ + XYZ[: XYZ.index("Au")], "frame 1: the file ends after 1 of"),
        (XYZ + "99999999999\n", "more than the"),
        (XYZ + "\x1b[2J" * 300_000, "a line is longer"),
        ("1\nU0=1\nH 0 0 0\n", 'no energies.*"U0".*--energy-key'),
        (CFG, "--elements"),
        (CFG.replace("END_CFG", ""), "ends before END_CFG"),
        (N2P2, "do not state their units"),
        ("", "empty"),
        (b"\x80\x04.", "pickle"),
        (XYZ.encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(DataError, match=f"a.xyz.*{message}"):
        read(text)


def test_other_refusals(read, tmp_path):
    with pytest.raises(DataError, match='no frame has the key "E"; it has "energy"'):
        read(XYZ, energy_key="E")
    with pytest.raises(DataError, match=r"type 1, but --elements names only 0 \(Cu\)"):
        read(CFG, elements="Cu")
    with pytest.raises(DataError, match="frame 1: the file ends"):
        read(N2P2 + N2P2.removesuffix("end\n"), **OPTIONS)
    with pytest.raises(DataError, match="pickle"):
        read(gzip.compress(b"."), "train.pckl.gzip")
    with pytest.raises(DataError, match=r"a\.xyz\.gz.*EOFError"):
        read(gzip.compress(XYZ.encode() * 100)[:-20], "a.xyz.gz")
    with pytest.raises(DataError, match="no such file"):
        read_frames(tmp_path / "missing.db")
    assert not (tmp_path / "missing.db").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"energy_units": "eV"}, "did you mean energy_unit"),
        ({"stress_unit": "psi"}, "choose from"),
        ({"energy_key": 3}, "must be text"),
        ({"elements": ["Cu", "Qq"]}, "'Qq'"),
        ({"files": {"a": {"sign": "x"}}}, "unknown data option"),
    ],
)
def test_bad_options(table, message):
    with pytest.raises(DeltaceError, match=message):
        DataOptions.from_mapping(table)


@pytest.mark.parametrize("name", TEXTS)
@given(
    place=st.floats(0, 1), length=st.integers(0, 12), patch=st.text('0e-. \n"=:x\x1b', max_size=4)
)
def test_damage_gives_sound_frames_or_a_data_error(tmp_path_factory, name, place, length, patch):
    path, text = tmp_path_factory.getbasetemp() / name, TEXTS[name]
    start = int(place * len(text))
    path.write_text(text[:start] + patch + text[start + length :])
    try:
        frames = read_frames(path, OPTIONS)
    except DataError as error:
        assert name in str(error)
        assert str(error).isprintable()
    else:
        for frame in frames:
            assert frame.positions.shape == (len(frame), 3)
            assert frame.forces is None or frame.forces.shape == (len(frame), 3)


@pytest.mark.parametrize(
    "name",
    [
        "training/mlearn_Si_test.xyz.gz",
        "training/TiAl.xyz.gz",
        "training/3BPA_isolated_atoms.xyz.gz",
        "native/vasprun.xml",
        "native/Si_OUTCAR.gz",
    ],
)
def test_real_files_agree_with_ase(shared, name):
    path = shared / "data" / name
    # Units that are meant for other files leave a program's own output alone.
    options = {"energy_unit": "hartree", "energy_key": "REF_energy"} if "native" in name else {}
    assert_same(read_frames(path, options), ase.io.read(path, ":"))


@pytest.mark.parametrize(
    ("name", "options", "converted"),
    [
        ("Mo_train.cfgs", {"elements": ["Mo"]}, "mlearn_Mo_train"),
        (
            "Ta_fitsnap_Displaced_BCC.xyz",
            {"stress_unit": "bar", "stress_sign": "compression"},
            "Ta",
        ),
    ],
)
def test_native_files_agree_with_their_conversions(shared, name, options, converted):
    known = read_frames(shared / f"data/training/{converted}.xyz.gz")
    for frame in read_frames(shared / "data/native" / name, options):
        twin = min(known, key=lambda other: abs(other.energy - frame.energy))
        np.testing.assert_allclose(frame.forces, twin.forces, atol=1e-5)
        np.testing.assert_allclose(frame.stress, twin.stress, rtol=1e-3, atol=1e-6)


def test_decoy_keys_are_passed_over(shared):
    lone = read_frames(shared / "data/native/Si_tiny_dft_keys.xyz")[0]
    assert (lone.energy, lone.stress, lone.group) == (-158.54496821, None, "isolated_atom")


@pytest.mark.parametrize(
    ("name", "message"),
    [("mlearn_Mo_test.json", "pymatgen"), ("InP_fitsnap_shear.json", "FitSNAP")],
)
def test_other_formats_are_refused_by_name(shared, name, message):
    with pytest.raises(DataError, match=f"{message}.*extended XYZ"):
        read_frames(shared / "data/native" / name)
