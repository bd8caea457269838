"""Runs path-integral dynamics in the real i-PI, with forces from any source."""

import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import ase.io
from ase import Atoms

from deltace.errors import DeltaceError

START = "start.xyz"
LOG = "ipi.log"
_STARTUP_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Dynamics:
    """Thermostatted dynamics, in K and fs. With a `pressure`, in GPa, the whole cell is free.

    `properties`, in i-PI's notation such as "potential{electronvolt}", go to run.out. Each of
    `trajectories`, such as "positions", goes to run.NAME_BEAD.extxyz in ASE's units. Each of
    `extras`, which the force field must send, goes to run.NAME_BEAD in atomic units.
    """

    beads: int
    steps: int
    temperature: float = 300
    pressure: float | None = None
    timestep: float = 0.5
    damping: float = 100
    properties: Sequence[str] = ("step",)
    trajectories: Sequence[str] = ()
    extras: Sequence[str] = ()
    stride: int = 1

    def xml(self, forcefield: str) -> str:
        """The whole input. `forcefield` is a block that defines the name "deltace"."""
        trajectories = "".join(
            f'<trajectory filename="{name}" stride="{self.stride}" format="ase">{name}</trajectory>'
            for name in self.trajectories
        ) + "".join(
            f'<trajectory filename="{name}" stride="{self.stride}" extra_type="{name}">'
            "extras</trajectory>"
            for name in self.extras
        )
        tau = f'<tau units="femtosecond">{self.damping}</tau>'
        ensemble, pressure, barostat = "nvt", "", ""
        if self.pressure is not None:
            ensemble = "npt"
            pressure = f'<pressure units="gigapascal">{self.pressure}</pressure>'
            barostat = f'<barostat mode="flexible">{tau}</barostat>'
        temperature = f'units="kelvin">{self.temperature}'
        return f"""<simulation verbosity="low" floatformat="%24.15e" safe_stride="1000">
  {forcefield}
  <total_steps>{self.steps}</total_steps>
  <prng><seed>1</seed></prng>
  <output prefix="run">
    <properties filename="out" stride="{self.stride}">[{", ".join(self.properties)}]</properties>
    {trajectories}
  </output>
  <system>
    <initialize nbeads="{self.beads}">
      <file mode="ase">{START}</file>
      <velocities mode="thermal" {temperature}</velocities>
    </initialize>
    <forces><force forcefield="deltace"/></forces>
    <ensemble><temperature {temperature}</temperature>{pressure}</ensemble>
    <normal_modes propagator="cayley" transform="matrix"/>
    <motion mode="dynamics">
      <dynamics mode="{ensemble}" splitting="baoab">
        <timestep units="femtosecond">{self.timestep}</timestep>
        <thermostat mode="pile_l">{tau}</thermostat>
        {barostat}
      </dynamics>
    </motion>
  </system>
</simulation>
"""


def write_start(atoms: Atoms, folder: Path) -> Path:
    """The structure that `Dynamics` starts from, which is also the driver's template."""
    bare = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)
    bare.set_masses(atoms.get_masses())
    ase.io.write(folder / START, bare, format="extxyz")
    return folder / START


def unix_socket_xml(batch_size: int = 1, *, wrap: bool = False) -> tuple[str, str]:
    """An address that no other run has, and the block that listens there. LAMMPS needs `wrap`."""
    address = f"deltace-{uuid4().hex}"
    return address, (
        f'<ffsocket name="deltace" mode="unix" pbc="{wrap}"><address>{address}</address>'
        f"<batch_size>{batch_size}</batch_size></ffsocket>"
    )


@contextmanager
def server(xml: str, folder: Path, address: str = "") -> Iterator[subprocess.Popen[bytes]]:
    """i-PI at work in `folder`, and killed on leaving if it still is. It prints to LOG.

    Given the `address` of its unix socket, this waits until that exists.
    """
    script = shutil.which("i-pi", path=sysconfig.get_path("scripts")) or shutil.which("i-pi")
    if not script:
        raise DeltaceError("found no `i-pi`: deltace's `ipi` extra brings one")
    (folder / "input.xml").write_text(xml, encoding="utf-8")
    socket = Path(f"/tmp/ipi_{address}")  # the only place where LAMMPS looks
    command = [sys.executable, "-u", script, "input.xml"]
    with (
        (folder / LOG).open("wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + _STARTUP_SECONDS
            while address and not socket.exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise DeltaceError(f"i-PI opened no socket; see {folder / LOG}")
                time.sleep(0.02)
            yield process
        finally:
            process.kill()
            if address:
                socket.unlink(missing_ok=True)


def finish(process: subprocess.Popen[bytes], folder: Path, timeout: float | None = None) -> None:
    """Wait for the end of a `server`, and raise its last words if it failed."""
    if process.wait(timeout):
        lines = (folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()
        cause = next((line for line in lines if "deltace: error" in line), " ".join(lines[-3:]))
        raise DeltaceError(f"i-PI failed with status {process.returncode}: {cause}")


def run(xml: str, folder: Path, timeout: float | None = None) -> None:
    """Run an input that needs no client."""
    with server(xml, folder) as process:
        finish(process, folder, timeout)
