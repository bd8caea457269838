"""The time of a whole LAMMPS step."""

import math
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
_LOOP = re.compile(r"Loop time of (\S+) on")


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
        structure = write_structure(atoms, Path(folder, "structure.data"), elements)

        def best_step(steps: int, runs: int) -> float:
            script = f"units metal\n{structure}\n{commands}\nrun 0 post no\n"
            script += f"run {steps} pre no post no\n" * runs
            loops = _LOOP.findall(run_script(script, folder, timeout=60, **options))[-runs:]
            return min(float(time) for time in loops) / steps

        steps = math.ceil(seconds / best_step(1, 1))
        return 1e6 * best_step(steps, repeats) / len(atoms)
