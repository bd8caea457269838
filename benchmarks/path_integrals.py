"""Times a step of i-PI on 32 beads of 192 atoms of water. Exits with 1 if a target is missed."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ase import Atoms
from cases import Case, find_cases
from interfaces import Row, report
from ipi.engine.simulation import Simulation
from lammps_timing import deltace_commands, peer_lmp
from many import NO_SKIN, kernel_seconds

import deltace
from deltace.ipi import ffdirect_xml
from deltace.ipi.driver import ANGSTROM, ELECTRONVOLT
from deltace.ipi.running import START, Dynamics, unix_socket_xml, write_start
from deltace.lammps.frames import write_structure
from deltace.lammps.running import LammpsError, run_script

BEADS = 32
PARTS = ("share", "peer")


@contextmanager
def simulation(forcefield: str, timestep: float) -> Iterator[Any]:
    """i-PI in this process, so that single steps can be timed."""
    xml = Dynamics(beads=BEADS, steps=1, timestep=timestep).xml(forcefield)
    with redirect_stdout(None):
        loaded = Simulation.load_from_xml(xml, custom_verbosity="quiet")
    loaded.threading = False
    try:
        yield loaded
    finally:
        loaded.stop()


def our_share(model: str, water: Atoms) -> Iterator[Row]:
    """Means over real dynamics, with all rebuilding of neighbour lists. The kernels are timed in
    between, on the same beads: each has just been evaluated, and has a list with no skin."""
    bare = deltace.load(model).evaluator(skin=NO_SKIN)
    with simulation(ffdirect_xml(model, START, BEADS, threads=1), 0.25) as ipi:
        forcefield, ours, whole, kernels, best = ipi.fflist["deltace"], [], [], [], []
        forcefield.driver = timed(forcefield.driver, ours)
        for count in range(400):
            timed(ipi.run_step, whole)(count)
            if count < 100 or count % 20:  # the rings open first
                continue
            for bead in np.array(ipi.syslist[0].beads.q).reshape(BEADS, -1, 3):
                water.positions = bead / ANGSTROM
                kernels.append(kernel_seconds(bare, water, repeats=1))
            best.append(kernel_seconds(bare, water))
    own = np.mean(ours[-300:])
    yield "whole step, ms", 1e3 * np.mean(whole[-300:]), None, None
    yield "deltace's part, ms", 1e3 * own, None, None
    yield "bare kernels, ms", 1e3 * BEADS * np.mean(kernels), None, None
    yield "deltace's part / bare kernels", own / BEADS / np.mean(kernels), None, 1.2
    yield "the same / their best of ten repeats", own / BEADS / np.mean(best), None, None


def timed(call: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def wrapper(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = call(*arguments)
        seconds.append(time.perf_counter() - start)
        return result

    return wrapper


def step_seconds(forcefield: str, client: Callable[[], object], expected: np.ndarray) -> float:
    """The best of several steps. Atoms stay put, since random weights are no physical potential."""
    with ThreadPoolExecutor() as pool, simulation(forcefield, 1e-9) as ipi:
        pool.submit(client)
        forces = np.array(ipi.syslist[0].forces.f[-1]) * ANGSTROM / ELECTRONVOLT
        np.testing.assert_allclose(forces.reshape(-1, 3), expected, rtol=1e-6, atol=1e-4)
        seconds: list[float] = []
        while len(seconds) < 5 or sum(seconds) < 1:
            timed(ipi.run_step, seconds)(len(seconds))
    return min(seconds)


def lammps_client(case: Case, commands: str, address: str) -> None:
    structure = write_structure(case.cell, "start.data", case.elements)
    script = (
        f"units metal\n{structure}\n{commands}\nfix client all ipi {address} 0 unix\nrun 1000000"
    )
    with suppress(LammpsError):  # how it takes i-PI's farewell
        run_script(script, ".", lmp=peer_lmp())


def socket_client(model: Path, address: str) -> None:
    command = [sys.executable, "-m", "deltace", "ipi", model, START, "--threads=1"]
    subprocess.run([*command, "--unix", address], check=True, stdout=subprocess.DEVNULL)


def beside_peer(case: Case) -> Iterator[Row]:
    model = case.convert()
    expected = deltace.Calculator(model).get_forces(case.cell)
    direct = step_seconds(ffdirect_xml(model, START, BEADS, threads=1), list, expected)
    yield "<ffdirect>, ms", 1e3 * direct, None, None
    two = step_seconds(ffdirect_xml(model, START, BEADS, threads=2), list, expected)
    yield "<ffdirect> on two threads, ms", 1e3 * two, None, None
    own_style = deltace_commands(model, case.elements)
    for name, batch, client in [
        ("deltace ipi, batched", BEADS, partial(socket_client, model)),
        ("deltace ipi, bead by bead", 1, partial(socket_client, model)),
        ("fix ipi with deltace", 1, partial(lammps_client, case, own_style)),
        ("fix ipi with ML-PACE", 1, partial(lammps_client, case, case.peer_commands())),
    ]:
        address, forcefield = unix_socket_xml(batch, wrap="fix" in name)
        seconds = step_seconds(forcefield, partial(client, address), expected)
        yield f"{name}, ms", 1e3 * seconds, None, None
    yield "ML-PACE / <ffdirect>", seconds / direct, 10, None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="water", help="a real potential, for our share")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    peer_lmp()
    (case,) = find_cases(["HO-3-12"])
    model = Path(arguments.model).absolute() if Path(arguments.model).is_file() else arguments.model
    with TemporaryDirectory() as folder, chdir(folder):
        write_start(case.cell, Path(folder))
        missed = "share" in arguments.parts and report(
            Path(model).name, our_share(model, case.cell.copy())
        )
        missed |= "peer" in arguments.parts and report(case.name, beside_peer(case))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
