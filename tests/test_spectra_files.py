"""The files of the real ASE, LAMMPS and i-PI, the command, and the example."""

import gzip
import re
import runpy
import sys
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import units
from ase.constraints import FixAtoms
from ase.md import VelocityVerlet
from conftest import ROOT, unavailable
from lammps_jobs import Job
from numpy.testing import assert_allclose
from spectra_cases import ELEMENTS, bonded, cold_water, excited, water, water_modes
from threadpoolctl import threadpool_limits

from deltace import Calculator, DataError, DeltaceError
from deltace.cli import main
from deltace.ipi import ffdirect_xml
from deltace.ipi.running import Dynamics, run, write_start
from deltace.spectra import Recording, harmonic_spectrum, md_spectrum, record


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Returns the table, or else the error."""
    monkeypatch.chdir(tmp_path)
    bonded().save("model.dace")

    def spectrum(way, words, output="out.csv"):
        if main(["spectrum", way, "model.dace", *words.split(), "-o", output]):
            return capsys.readouterr().err
        return np.loadtxt(output, delimiter=",", skiprows=1, ndmin=2)

    return spectrum


def boxed(atoms):
    """Across a corner of a slanted cell."""
    atoms = atoms.copy()
    atoms.cell, atoms.pbc = [[12, 0, 0], [3, 11, 0], [-2, 1, 13]], True
    return atoms


def test_the_harmonic_command(command):
    ase.io.write("water.xyz", water(), plain=True)
    found = command("harmonic", "water.xyz --relax --masses h=2.014 2=1.008 --charge -1")
    atoms = water()
    atoms.info["charge"] = -1
    modes = harmonic_spectrum(bonded(), atoms, relax=True, masses={1: 2.014})
    assert_allclose(found, np.transpose(list(modes.columns().values())), 1e-4, 1e-9)
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")

    atoms.set_constraint(FixAtoms([0]))
    atoms.set_masses([16, 3, 3])
    expected = harmonic_spectrum(bonded(), atoms, relax=True)
    for name in "held.xyz", "held.traj":
        ase.io.write(name, atoms)
        found = command("harmonic", f"{name} --relax --plot held.svg")
        assert_allclose(found[:, :2].T, [expected.wavenumbers, expected.infrared], 1e-4)


def test_no_input_or_other_file_is_replaced(command):
    ase.io.write("in.csv", water_modes().atoms, format="extxyz")
    Path("notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is an input" in command("harmonic", "in.csv", "in.csv")
    assert "is an input" in command("harmonic", "in.csv", "model.dace")
    assert "is not a .csv file" in command("harmonic", "in.csv", "notes.txt")
    assert "must end in .png" in command("harmonic", "in.csv --plot notes.txt")
    assert "both the table and the plot" in command("harmonic", "in.csv", "out.png")
    assert "no such file" in command("md", "absent.xyz --temperature 1")
    assert "given twice" in command("md", "in.csv ./in.csv --temperature 1")
    with pytest.raises(DeltaceError, match="is an input"):
        harmonic_spectrum("model.dace", water_modes().atoms).save("model.dace")
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_ase_states_its_times(command):
    atoms = excited(water_modes(), 1)
    atoms.calc = Calculator(bonded())
    VelocityVerlet(atoms, 0.25 * units.fs, trajectory="md.traj", loginterval=8).run(799)
    expected = md_spectrum(record(bonded(), cold_water()[:100], interval=2), 1)
    found = command("md", "md.traj --temperature 1 --laser 532")
    assert_allclose(found[:, 1], expected.infrared, 1e-6, 1e-9)
    assert_allclose(found[:, -1], expected.raman_cross_section(532, 1), 1e-4)
    message = command("md", "md.traj --temperature 1 --interval 1")
    assert "2 fs by the file's header but 1 fs" in message


def test_xyz_as_it_comes(command):
    frames = [boxed(atoms) for atoms in cold_water()[:40]]
    expected = record(bonded(), frames, interval=2)
    for atoms in frames:
        atoms.wrap()
    ase.io.write("md.xyz", frames)
    text = Path("md.xyz").read_text()
    Path("dos.xyz.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    ase.io.write("plain.xyz", frames, plain=True)
    cell = frames[0].cell.cellpar()
    for name, options in ("md.xyz", {}), ("dos.xyz.gz", {}), ("plain.xyz", {"cell": cell}):
        found = record(bonded(), name, interval=2, **options)
        assert_allclose(found.dipoles, expected.dipoles, atol=1e-6)
    assert "whether it is periodic" in command("md", "plain.xyz --temperature 1 --interval 2")
    assert "a cell is three" in command("md", "plain.xyz --temperature 1 --cell 9 9 9 10 10 170")
    assert "a cell of its own" in command("md", "md.xyz --temperature 1 --cell none")
    Path("cut.xyz").write_text(text[:-150])
    assert "cut.xyz, frame 39: " in command("md", "cut.xyz --temperature 1 --interval 2")


def test_a_lammps_dump_gives_what_its_compute_does(command, tmp_path):
    atoms = boxed(water_modes().atoms)
    atoms.positions += [11.5, 5, 5]  # and soon across the boundary
    job = Job(tmp_path).start(atoms, ELEMENTS).use("model.dace H O")
    job.add(
        "mass 2 18",
        "timestep 0.0005",
        "velocity all create 300 1",
        "velocity all set 5 0 0 sum yes",
    )
    job.add("compute r all deltace/response", "fix move all nve")
    job.add("fix log all ave/time 4 1 4 c_r[*] file response.txt")
    job.add("dump a all custom 4 md.dump id type mass x y z", "dump b all atom 4 scaled.lammpstrj")
    job.add("dump c all custom 4 unordered.dump type x y z", "run 400").run()
    table = np.loadtxt("response.txt")
    tensors = table[:, 4:][:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    for name in "md.dump", "scaled.lammpstrj":
        found = record(bonded(), name, timestep=0.5, elements=ELEMENTS)
        assert found.interval == 2
        assert_allclose(found.dipoles, table[:, 1:4], atol=3e-4)
        assert_allclose(found.polarizabilities, tensors, atol=3e-4)

    expected = md_spectrum(Recording(interval=2, polarizabilities=tensors), 300).raman
    words = "--temperature 300 --timestep 0.5"
    found = command("md", f"md.dump {words} --elements H O")
    assert_allclose(found[:, 2], expected, atol=1e-3 * expected.max())
    assert "name them in order" in command("md", f"md.dump {words}")
    assert "more atom types" in command("md", f"md.dump {words} --elements H")
    assert "not a chemical symbol" in command("md", f"md.dump {words} --elements D O")
    assert "the column id" in command("md", f"unordered.dump {words} --elements H O")


def test_the_beads_of_ipi_give_the_mean_of_its_extras(command, tmp_path):
    start = write_start(boxed(water_modes().atoms), tmp_path)
    dynamics = Dynamics(beads=3, steps=80, stride=2, trajectories=["positions"], extras=["dipole"])
    outputs = "".join(
        f'<trajectory filename="{name}" stride="2">{what}</trajectory>'
        for name, what in [
            ("bohr", "positions"),
            ("v", "velocities"),
            ("c", "x_centroid{angstrom}"),
        ]
    )
    xml = dynamics.xml(ffdirect_xml(tmp_path / "model.dace", start, 3, 1, extras=["dipole"]))
    run(xml.replace("</output>", outputs + "</output>"), tmp_path, 120)
    expected = units.Bohr * np.mean([np.loadtxt(f"run.dipole_{k}") for k in range(3)], axis=0)
    for pattern in "run.positions_*", "run.bohr_*":
        found = record(bonded(), *Path().glob(pattern), timestep=0.5)
        assert found.interval == 1
        assert found.volume == pytest.approx(12 * 11 * 13)
        assert_allclose(found.dipoles, expected, atol=1e-4)

    files = [f"run.bohr_{k}.xyz" for k in range(3)]
    table = command("md", " ".join(files) + " --temperature 300 --timestep 0.5")
    assert_allclose(table[:, 1], md_spectrum(found, 300).infrared, 1e-6)
    assert len(record(bonded(), "run.c.xyz", timestep=0.5)) == 41
    for part in files[:1], files[:2], files[1:]:
        with pytest.raises(DataError, match="each of its beads"):
            record(bonded(), *part, timestep=0.5)
    with pytest.raises(DataError, match="holds velocities"):
        record(bonded(), "run.v_0.xyz", timestep=0.5)


def test_the_example(tmp_path, monkeypatch, capsys):
    try:
        import pyscf  # noqa: F401
    except ImportError:
        unavailable("PySCF is not installed")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    words = "H2O --basis sto-3g --frames 40 --runs 2 --steps 4000"
    monkeypatch.setattr(sys, "argv", ["ir_spectrum.py", *words.split()])
    with threadpool_limits(1):
        runpy.run_path(str(ROOT / "examples" / "ir_spectrum.py"))
    printed = capsys.readouterr().out
    table = np.loadtxt(printed.splitlines()[2:5])
    assert_allclose(table[:, 1], table[:, 0], atol=3)
    assert_allclose(table[:, 3], table[:, 2], 0.01)
    assert float(re.search(r"K: (\S+)", printed)[1]) == pytest.approx(table[:, 2].sum(), 0.1)
    assert Path("ir_spectrum/spectrum.png").exists()
