"""The time of a whole LAMMPS step."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ase import Atoms

from deltace.lammps.frames import write_structure
from deltace.lammps.running import quote, run_script

REPEATS = 5
# Atoms stay put, since random weights are no physical potential. The skin is LAMMPS' default, 2 Å.
FROZEN = "fix move all nve\ntimestep 1e-9"
_LOOP = re.compile(r"Loop time of (\S+) on \d+ procs for (\d+) steps with (\d+) atoms")


def peer_lmp() -> Path:
    path = Path(os.environ.get("DELTACE_PEER_LMP", ""))
    if not path.is_file():
        sys.exit("set DELTACE_PEER_LMP to a LAMMPS with ML-PACE and MLIP-3; see `make peer`")
    return path


def deltace_commands(model: Path, elements: Sequence[str]) -> str:
    return f"pair_style deltace\npair_coeff * * {quote(model)} {' '.join(elements)}"


def step_time(
    atoms: Atoms,
    elements: Sequence[str],
    commands: str,
    *,
    seconds: float = 0.1,
    repeats: int = REPEATS,
    **options: Any,
) -> float:
    """µs per atom and step: the best of several runs of about `seconds` each."""
    with TemporaryDirectory() as folder:
        script = [
            "units metal",
            write_structure(atoms, Path(folder, "structure.data"), elements),
            commands,
            "run 0 post no",
            "variable start timer",
            "run 1 pre no post no",
            "variable end timer",
            f"variable steps equal $(ceil({seconds}/(v_end-v_start)))",
            *["run ${steps} pre no post no"] * repeats,
        ]
        loops = _LOOP.findall(run_script("\n".join(script), folder, **options))[-repeats:]
    return min(1e6 * float(time) / int(steps) / int(count) for time, steps, count in loops)
