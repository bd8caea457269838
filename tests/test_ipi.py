"""The real i-PI, with forces from <ffdirect>, from the socket client and from LAMMPS."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from models import random_model, rattled_alloy

import deltace
from deltace import DeltaceError, StructureError
from deltace.cli import main
from deltace.ipi import Driver, ffdirect_xml, run_client
from deltace.ipi.running import (
    LOG,
    START,
    Dynamics,
    finish,
    run,
    server,
    unix_socket_xml,
    write_start,
)
from deltace.lammps.frames import write_structure
from deltace.lammps.running import LammpsError, run_script

ELEMENTS = ("Si", "C")
PATIENCE = 60  # seconds, after which a run counts as hung
NVT = Dynamics(
    beads=4,
    steps=12,
    timestep=1.0,
    properties=["virial_md{ev/ang3}", "bead_potentials{electronvolt}"],
    trajectories=["positions", "forces"],
    stride=4,
)
NPT = replace(NVT, pressure=1.0)


def prepare(folder, atoms=None):
    """The model and the template. The cell is slanted differently along each pair of axes,
    and one atom has diffused through several cells."""
    if atoms is None:
        atoms = rattled_alloy(ELEMENTS, (3, 2, 2))
        cell, rotation = atoms.cell.standard_form()
        atoms = Atoms(atoms.numbers, atoms.positions @ rotation.T, cell=cell, pbc=True)
        atoms.wrap(center=(0, 0, 0))
        atoms.positions[5] += [4, 0, -5] @ cell.array
    random_model(ELEMENTS, 3, 6).save(folder / "model.dace")
    return folder / "model.dace", write_start(atoms, folder)


@pytest.fixture
def files(tmp_path):
    return prepare(tmp_path)


def frames(folder, name="positions"):
    """By step, and then by bead."""
    paths = sorted(folder.glob(f"run.{name}_*.extxyz"))
    return list(zip(*(ase.io.read(path, ":") for path in paths), strict=True))


def assert_agrees_with_ase(folder, dynamics):
    calculator = deltace.Calculator(folder / "model.dace")
    table, steps = np.loadtxt(folder / "run.out"), frames(folder)
    assert (len(steps), len(steps[0])) == (4, dynamics.beads)
    for row, beads, forces in zip(table, steps, frames(folder, "forces"), strict=True):
        stress = sum(calculator.get_stress(bead) for bead in beads)
        assert np.abs(stress[3:]).max() > 1e-4
        np.testing.assert_allclose(row[:6], -stress[[0, 1, 2, 5, 4, 3]], atol=2e-7)
        for energy, bead, labelled in zip(row[6:], beads, forces, strict=True):
            assert energy == pytest.approx(calculator.get_potential_energy(bead), abs=1e-6)
            np.testing.assert_allclose(
                labelled.get_forces(), calculator.get_forces(bead), atol=1e-6
            )
    assert np.abs(steps[-1][0].positions - steps[-1][1].positions).max() > 0.01
    change = np.abs(steps[-1][0].cell - steps[0][0].cell)[np.tril_indices(3)]
    assert change.max() == 0 if dynamics.pressure is None else change.min() > 1e-4


@pytest.fixture(scope="module")
def direct_npt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("direct")
    run(NPT.xml(ffdirect_xml(*prepare(folder), NPT.beads, threads=2)), folder, PATIENCE)
    return folder


def assert_same_trajectory(folder, reference, tolerance):
    for ours, theirs in zip(frames(folder)[-1], frames(reference)[-1], strict=True):
        np.testing.assert_allclose(ours.positions, theirs.positions, atol=tolerance)
        np.testing.assert_allclose(ours.cell, theirs.cell, atol=tolerance)


def client(files, *words):
    command = [sys.executable, "-m", "deltace", "ipi", *files, *words]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_npt_in_process_agrees_with_ase(direct_npt):
    assert_agrees_with_ase(direct_npt, NPT)


@pytest.mark.parametrize("batch", [1, 3, 7])
def test_nvt_agrees_with_ase_whatever_the_batch(tmp_path, files, capsys, batch):
    assert main(["ipi", *map(str, files), "--ffdirect", str(batch)]) == 0
    run(NVT.xml(capsys.readouterr().out), tmp_path, PATIENCE)
    assert_agrees_with_ase(tmp_path, NVT)


def test_a_run_continues_from_its_restart_file(tmp_path, files, direct_npt):
    run(replace(NPT, steps=8).xml(ffdirect_xml(*files, NPT.beads, threads=2)), tmp_path, PATIENCE)
    restart = (tmp_path / "RESTART").read_text().replace("<total_steps>8<", "<total_steps>12<")
    run(restart, tmp_path, PATIENCE)
    assert_same_trajectory(tmp_path, direct_npt, 1e-6)


@pytest.mark.parametrize("batch", [1, 3])
def test_the_unix_client_gives_the_same_trajectory(tmp_path, files, direct_npt, batch):
    address, forcefield = unix_socket_xml(batch)
    with (
        client(files, "--unix", address) as process,
        server(NPT.xml(forcefield), tmp_path, address) as ipi,
    ):
        finish(ipi, tmp_path, PATIENCE)
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
    assert_same_trajectory(tmp_path, direct_npt, 1e-7)


def test_the_inet_client_gives_the_same_trajectory(tmp_path, files, direct_npt):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    forcefield = f"""<ffsocket name="deltace" mode="inet">
        <exit_on_disconnect>true</exit_on_disconnect>
        <address>127.0.0.1</address><port>{port}</port><batch_size>4</batch_size></ffsocket>"""
    with server(NPT.xml(forcefield), tmp_path) as ipi:
        assert main(["ipi", *map(str, files), "--inet", f"127.0.0.1:{port}"]) == 0
        finish(ipi, tmp_path, PATIENCE)
    assert_same_trajectory(tmp_path, direct_npt, 1e-7)


def serve_from_lammps(folder, *, wrap, ranks=1, keywords=""):
    """Some releases take i-PI's farewell for an error."""
    address, forcefield = unix_socket_xml(wrap=wrap)
    script = f"""units metal
        {write_structure(ase.io.read(folder / START), folder / "start.data", ELEMENTS)}
        pair_style deltace {keywords}
        pair_coeff * * model.dace Si C
        fix client all ipi {address} 0 unix
        run 100000"""
    with server(NPT.xml(forcefield), folder, address) as ipi:
        try:
            run_script(script, folder, ranks=ranks, timeout=PATIENCE)
        except LammpsError as error:
            if "EXIT" not in str(error):
                raise
        finish(ipi, folder, PATIENCE)


def test_lammps_fix_ipi_gives_the_same_trajectory(tmp_path, files, direct_npt):
    serve_from_lammps(tmp_path, wrap=True)
    assert_same_trajectory(tmp_path, direct_npt, 1e-6)


@pytest.mark.parametrize("ranks", [1, 2])
def test_lammps_stops_when_fix_ipi_loses_an_atom(tmp_path, files, ranks):
    with pytest.raises(LammpsError, match=r'fix ipi lost atoms .* pbc="true"'):
        serve_from_lammps(tmp_path, wrap=False, ranks=ranks)


@pytest.mark.parametrize("batch", [1, 4])
def test_an_error_in_process_ends_ipi_with_its_message(tmp_path, batch):
    files = prepare(tmp_path, bulk("Si", cubic=True) + Atoms("C"))
    with pytest.raises(DeltaceError, match=r"status 1: .* atoms 0 \(Si\) and 8 \(C\) coincide"):
        run(NVT.xml(ffdirect_xml(*files, batch)), tmp_path, PATIENCE)
    assert "Traceback" not in (tmp_path / LOG).read_text()


def test_an_error_in_the_middle_of_a_run_leaves_a_restart_file(tmp_path, files):
    crushed = replace(NPT, pressure=3e4, steps=1000, trajectories=[])
    with pytest.raises(DeltaceError, match=r"status 1: deltace: error: structure \d"):
        run(crushed.xml(ffdirect_xml(*files, 4)), tmp_path, PATIENCE)
    assert (tmp_path / "RESTART").read_text().rstrip().endswith("</simulation>")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("template:", "templet:", "takes model, template .* it has model, templet"),
        (" }", ", threads: many }", "threads must be a whole number, not many"),
        ("model.dace", "other.dace", "other.dace"),
    ],
)
def test_bad_parameters_are_named(tmp_path, files, old, new, message):
    with pytest.raises(DeltaceError, match=f"deltace: error: .*{message}"):
        run(NVT.xml(ffdirect_xml(*files, 4).replace(old, new)), tmp_path, PATIENCE)
    assert "Traceback" not in (tmp_path / LOG).read_text()


def test_a_killed_server_ends_the_client(tmp_path, files):
    address, forcefield = unix_socket_xml(4)
    endless = replace(NVT, steps=10**6, timestep=0.01, stride=1).xml(forcefield)
    with client(files, "--unix", address) as process:
        with server(endless, tmp_path, address):
            table, deadline = tmp_path / "run.out", time.monotonic() + PATIENCE
            while not (table.exists() and table.read_text().count("\n") > 5):
                assert time.monotonic() < deadline
                time.sleep(0.05)
        assert process.wait(PATIENCE) == 1
        assert process.stderr.read().startswith("deltace: error: lost the i-PI server at /tmp/ipi_")


def test_a_server_that_speaks_through_shared_memory_is_given_up(tmp_path, files):
    address, forcefield = unix_socket_xml()
    xml = NVT.xml(forcefield.replace('"unix"', '"shm"'))
    with server(xml, tmp_path, address), pytest.raises(DeltaceError, match="is its mode"):
        run_client(Driver(*files), f"/tmp/ipi_{address}", PATIENCE)


def test_a_missing_server_is_reported(tmp_path, files, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["ipi", *map(str, files), "--wait", "0.2"]
    assert main([*words, "--sockets-prefix", "./", "--unix", "absent"]) == 1
    assert "found no i-PI server at ./absent in 0.2 s" in capsys.readouterr().err
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert main([*words, "--inet", f"127.0.0.1:{deaf.getsockname()[1]}"]) == 1
    assert "in 0.2 s: Connection refused" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("pieces", "message"),
    [
        ([b"EXI", b"T        "], None),
        ([], "closed the connection"),
        ([b"POSDATA     ", bytes(20)], "closed the connection"),
        ([b"POSDATA     ", None], "stalled within a message"),
        ([b"hello, world"], "no message of i-PI"),
        (
            [b"POSDATA     ", bytes(144), np.int32(2).tobytes(), bytes(48)],
            "sent 2 atoms, but .* 24",
        ),
    ],
)
def test_the_client_never_waits_on_a_broken_conversation(files, monkeypatch, pieces, message):
    monkeypatch.setattr("deltace.ipi.client._STALL_SECONDS", 1)

    def talk(listener):
        with listener.accept()[0] as connection:
            for piece in pieces:
                connection.sendall(piece) if piece else connection.recv(1)
                time.sleep(0.02)

    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(PATIENCE)
        stack.enter_context(ThreadPoolExecutor()).submit(talk, listener)
        if message:
            stack.enter_context(pytest.raises(DeltaceError, match=message))
        run_client(Driver(*files), listener.getsockname(), 1)


def test_templates_are_read_as_users_save_them(tmp_path):
    model = tmp_path / "model.dace"
    random_model(("H", "O"), 2, 4).save(model)
    water = Atoms("OHH", [[0, 0, 0], [1, 0, 0], [0, 1, 0]], cell=[9, 9, 9], pbc=True)
    clean = "3\n# CELL(abcABC): 9 9 9 90 90 90 positions{angstrom}\nO 0 0 0\nH 1 0 0\nH 0 1 0\n"
    atom_lines = (
        f"ATOM  {k + 1:5} {name:>4}   1     1    {0:8.3f}{0:8.3f}{0:8.3f}  0.00  0.00\n"
        for k, name in enumerate("OHH")
    )
    texts = {
        "clean.xyz": clean,
        "windows.XYZ": "\ufeff" + clean.replace("\n", "\r\n"),
        "heavy.xyz": clean.replace("H 1", "D\t1").replace("H 0", "T 0"),
        "start.pdb": f"CRYST1{9:9.3f}{9:9.3f}{9:9.3f}{90:7.2f}{90:7.2f}{90:7.2f} P 1\n"
        f"{''.join(atom_lines)}END\n",
    }
    expected = deltace.Calculator(model).get_potential_energy(water) / units.Hartree
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode())
        driver = Driver(model, tmp_path / name)
        energy = driver(water.cell.array / units.Bohr, water.positions / units.Bohr)[0]
        assert energy == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cannot read it"),
        (b"\xff\xfe\x00", "cannot read it"),
        (b"1\n", "cannot read it"),
        (b"1\n\nSi 0 0\n", "cannot read it"),
        (b"0\n\n", "no atoms"),
        (b"99999999999999\n\nSi 0 0 0\n", "cannot read it"),
        (b"2\n\nSi 0 0 0\n", "ends after 1 of its 2 atoms"),
        (b"2\n\nSi 0 0 0\nAu 1 1 1\n", r"atom 1 \(Au\) is not an element of the model"),
    ],
)
def test_bad_templates_are_named(files, content, message):
    files[1].write_bytes(content)
    with pytest.raises(StructureError, match=f"start.xyz: .*{message}"):
        Driver(*files)


def test_a_path_that_ipi_would_split_is_refused(tmp_path):
    (folder := tmp_path / "a,b").mkdir()
    with pytest.raises(DeltaceError, match="cannot hold a path"):
        ffdirect_xml(*prepare(folder), 4)


def test_without_ipi_the_command_names_the_extra(files):
    code = "import sys; sys.modules['ipi'] = None; import deltace.cli as c; sys.exit(c.main())"
    command = [sys.executable, "-c", code, "ipi", *files, "--ffdirect", "4"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("deltace: error: i-PI is not installed: deltace's `ipi` extra")
