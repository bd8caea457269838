"""What `deltace select` reads and writes."""

import gzip
import tracemalloc
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import units
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms, FixCartesian
from labelled import emt_frames, labelled

import deltace
from deltace.cli import main
from deltace.data import read_frames


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def select(*words, count=2):
    assert main(["select", *words, "-n", str(count), "-o", "out.xyz"]) == 0
    return ase.io.read("out.xyz", ":")


def refusal(capsys, *words):
    assert main(["select", "-n", "1", *words]) == 1
    return capsys.readouterr().err


def rich_frames():
    """Three atoms, so that a vector of the frame could pass for a column of the atoms."""
    frames = []
    for k in range(4):
        atoms = bulk("Cu", a=3.5 + 0.1 * k).repeat((3, 1, 1))
        atoms.rattle(0.05, k)
        atoms.info = {"note": 'a "b" c', "step": k, "axis": np.array([1.5, 2, k]), "done": True}
        atoms.info["REF_virial"] = np.arange(9.0).reshape(3, 3)
        atoms.set_tags([1, 2, k])
        atoms.set_initial_magnetic_moments([0.5, 0, 1])
        frames.append(labelled(atoms))
    return frames


@pytest.mark.parametrize("name", ["my pool.xyz", "pool.xyz.gz", "pool.traj"])
def test_frames_keep_their_keys_and_tell_their_origin(name):
    ase.io.write(name, frames := rich_frames())
    for atoms in select(name, count=3):
        source = frames[atoms.info["selected_index"]]
        assert atoms.info["selected_from"] == name
        for key, value in source.info.items():
            assert np.array_equal(atoms.info[key], value)
        assert atoms.arrays.keys() == source.arrays.keys()
        for key, value in source.arrays.items():
            assert atoms.arrays[key].dtype.kind == value.dtype.kind
            assert atoms.arrays[key] == pytest.approx(value, abs=1e-8)
        assert atoms.cell.array == pytest.approx(source.cell.array)
        for key, value in source.calc.results.items():
            assert atoms.calc.results[key] == pytest.approx(value, abs=1e-8)


@pytest.mark.parametrize("constraint", [FixAtoms([1]), FixCartesian(1, [True, False, True])])
def test_columns_of_text_and_constraints_survive(constraint):
    atoms = molecule("H2O")
    atoms.new_array("site", np.array(["a", "bb", "c"]))
    atoms.constraints = [constraint]
    ase.io.write("pool.xyz", atoms)
    (found,) = select("pool.xyz", count=1)
    assert found.arrays["site"].tolist() == ["a", "bb", "c"]
    atoms.set_positions(atoms.positions + 1)
    found.set_positions(found.positions + 1)
    assert found.positions == pytest.approx(atoms.positions)


def test_odd_names_and_keys_cannot_break_the_file():
    atoms = bulk("Cu")
    atoms.info["note"] = 'two\nlines" energy=1 \\'
    atoms.info["table"] = {"text": 'a\n"b"', "row": np.arange(2)}
    atoms.calc = SinglePointCalculator(atoms, born_effective_charges=np.ones((1, 3, 3)))
    ase.io.write(name := 'a\\b "c".traj', atoms)
    (found,) = select(name, count=1)
    assert found.info["selected_from"] == name
    assert found.info["note"] == 'two\\nlines" energy=1 \\'
    assert found.info["table"] == {"text": 'a\n"b"', "row": [0, 1]}
    assert "energy" not in found.calc.results


def test_blank_text_cannot_break_the_file():
    Path("pool.pdb").write_text(
        "HETATM    1  O           1       0.000   0.000   0.000  1.00  0.00           O\n"
        "HETATM    2  H1  A B     1       0.000   0.000   0.960  1.00  0.00           H\nEND\n"
    )
    assert select("pool.pdb", count=1)[0].arrays["residuenames"].tolist() == ["_", "A_B"]
    atoms = molecule("H2")
    atoms.info = {"note": "", "step": 3, "list": np.zeros(0), "time": 1.5}
    ase.io.write("pool.traj", atoms)
    (found,) = select("pool.traj", count=1)
    assert (found.info["step"], found.info["time"]) == (3, 1.5)


def test_labels_need_not_make_sense():
    Path("pool.xyz").write_text("2\nenergy=nan dft_energy=3 stress=low\nH 0 0 0\nH 0 0 1\n")
    assert main(["select", "pool.xyz", "-n", "1", "-o", "out.xyz"]) == 0
    assert all(key in Path("out.xyz").read_text() for key in ("energy=nan", "stress=low"))


def dump(frames):
    text = ""
    for step, atoms in enumerate(frames):
        text += f"ITEM: TIMESTEP\n{10 * step}\nITEM: NUMBER OF ATOMS\n{len(atoms)}\n"
        text += "ITEM: BOX BOUNDS pp pp pp\n" + f"0 {atoms.cell[0, 0]}\n" * 3
        text += "ITEM: ATOMS id type x y z fx fy fz\n"
        for k, (x, y, z) in enumerate(atoms.positions):
            text += f"{k + 1} {k % 2 + 1} {x} {y} {z} 0 0 1\n"
    return text


def test_lammps_dumps(capsys):
    frames = [bulk("Cu", a=a, cubic=True) for a in (3.6, 3.601, 3.602, 3.9)]
    Path("run.dump").write_text(text := dump(frames))
    assert "--elements" in refusal(capsys, "run.dump", "-o", "out.xyz")
    (found,) = select("run.dump", "--elements", "Cu", "Ni", count=1)
    assert (found.info["timestep"], str(found.symbols)) == (30, "CuNiCuNi")
    assert found.positions == pytest.approx(frames[3].positions)
    assert list(found.calc.results) == ["forces"]

    Path("cut.dump").write_text("".join(text.splitlines(keepends=True)[:-1]))
    message = refusal(capsys, "cut.dump", "--elements", "Cu", "Ni", "-o", "out.xyz")
    assert "cut.dump, frame 3: the file ends after 3" in message


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("n2p2_H2O_input.data", {"length_unit": "bohr", "energy_unit": "hartree"}),
        ("Mo_train.cfgs", {"elements": "Mo"}),
        ("carbon_force_virial.xyz", {}),
        ("Si_REF_keys.extxyz", {}),
        ("Si_tiny_dft_keys.xyz", {}),
        ("Si_OUTCAR.gz", {}),
        ("vasprun.xml", {}),
    ],
)
def test_the_output_is_the_same_training_data(shared, name, data):
    path = str(shared / "data" / "native" / name)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in data.items()]
    (atoms,) = select(path, *flags, count=1)
    source, (found,) = read_frames(path, data)[atoms.info["selected_index"]], read_frames("out.xyz")
    for field in ("positions", "cell", "energy", "forces", "stress"):
        assert getattr(found, field) == pytest.approx(getattr(source, field), abs=1e-7)


def test_units_are_converted_together():
    Path("pool.xyz").write_text("2\nenergy=1\nH 0 0 0\nH 0 0 1.4\n")
    (atoms,) = select("pool.xyz", "--length-unit", "bohr", "--energy-unit", "hartree", count=1)
    assert atoms.get_distance(0, 1) == pytest.approx(1.4 * units.Bohr)
    assert atoms.get_potential_energy() == pytest.approx(units.Hartree)


def test_several_files_a_model_and_a_training_set(capsys):
    frames = emt_frames()
    ase.io.write("a.xyz", frames[:3])
    ase.io.write("b.traj", frames[3:6])
    ase.io.write("train.xyz", frames[1:5])
    deltace.fit(frames[6:], size="small", radial_steps=0, repair=False).save("m.dace")
    for model in ([], ["--model", "m.dace"]):
        found = select("a.xyz", "b.traj", "--train", "train.xyz", *model)
        origins = {(atoms.info["selected_from"], atoms.info["selected_index"]) for atoms in found}
        assert origins == {("a.xyz", 0), ("b.traj", 2)}
    with pytest.warns(UserWarning, match="only 0"):
        assert "nothing was written" in refusal(capsys, "a.xyz", "--train", "a.xyz", "-o", "o.xyz")


def test_only_an_untouched_selection_is_replaced(capsys):
    ase.io.write("pool.xyz", emt_frames())
    Path("link.xyz").symlink_to("pool.xyz")
    Path("empty.xyz").touch()
    assert len(select("pool.xyz", count=2)) == 2
    assert len(select("pool.xyz", count=3)) == 3
    Path("out.xyz").rename("earlier.xyz")
    select("earlier.xyz")
    assert Path("out.xyz").read_text().count("selected_checksum") == 1

    ase.io.write("earlier.xyz", [labelled(atoms) for atoms in ase.io.read("earlier.xyz", ":")])
    ase.io.write("train.xyz", emt_frames())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for output, message in [
        ("pool.xyz", "is an input"),
        ("link.xyz", "is an input"),
        ("train.xyz", "not as `deltace select` left it"),
        ("earlier.xyz", "not as `deltace select` left it"),
        ("out.traj", "must end in .xyz"),
        ("no/out.xyz", "does not exist"),
    ]:
        assert message in refusal(capsys, "pool.xyz", "-o", output)
    assert "empty.xyz: it is empty" in refusal(capsys, "pool.xyz", "empty.xyz", "-o", "out.xyz")
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_atoms_are_copied_as_they_come_and_nothing_is_calculated():
    def run():
        atoms = bulk("Cu").repeat(2)
        atoms.calc, atoms.constraints = EMT(), [FixAtoms([0])]
        atoms.get_forces()
        for step in range(3):
            atoms.positions[1, 0] += 0.1
            atoms.info["x"] = atoms.positions[1, 0]
            yield atoms
            assert step or atoms.calc.check_state(atoms)

    for atoms in deltace.select(run(), 3):
        assert atoms.positions[1, 0] == atoms.info["x"]
        assert atoms.calc is None
        assert atoms.constraints[0].index == [0]


def test_a_pool_is_not_held_in_memory():
    atoms, peaks = bulk("Cu", cubic=True).repeat(3), []
    for count in (40, 400):
        with gzip.open("run.dump.gz", "wt", compresslevel=1) as stream:
            stream.write(dump([atoms] * count))
        tracemalloc.start()
        deltace.select("run.dump.gz", 1, data={"elements": "Cu Cu"})
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 360 < 4000  # bytes; a frame's arrays alone take 7,000
