"""Runs an input script in a LAMMPS binary that has the plugin."""

import os
import shutil
import signal
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from deltace.errors import DeltaceError
from deltace.files import PathLike
from deltace.lammps import plugin_folder


class LammpsError(DeltaceError):
    """LAMMPS failed. `output` is all that it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def find_lmp(lmp: PathLike | None = None) -> Path:
    """The given program; by default the `lmp` of this Python environment, or else of PATH."""
    if lmp is None:
        found = shutil.which("lmp", path=sysconfig.get_path("scripts")) or shutil.which("lmp")
        if not found:
            raise LammpsError("found no `lmp`: deltace's `lammps` extra brings one")
    elif not (found := shutil.which(lmp)):
        raise LammpsError(f"{lmp}: not a program")
    return Path(found).absolute()


def quote(text: PathLike) -> str:
    """`text` as one word of a script, in which LAMMPS expands nothing."""
    word = os.fspath(text)
    for mark in "\"'":
        if mark not in word and word.isprintable():
            return mark + word + mark
    raise LammpsError(f"{word!r} cannot be written in a LAMMPS script")


def run_script(
    script: str,
    folder: PathLike,
    *,
    lmp: PathLike | None = None,
    ranks: int = 1,
    threads: int = 1,
    arguments: Sequence[str] = (),
    timeout: float | None = None,
) -> str:
    """Save the script as in.deltace in a scratch `folder`, run it there and return the output.

    Several ranks are started by the `mpiexec` beside the binary, or else by that of PATH.
    `arguments` go to LAMMPS. Raises LammpsError with LAMMPS' own message.
    """
    binary = find_lmp(lmp)
    command = [str(binary), "-in", "in.deltace", "-log", "none", "-nocite", *arguments]
    if ranks > 1:
        launcher = shutil.which("mpiexec", path=binary.parent) or shutil.which("mpiexec")
        if not launcher:
            raise LammpsError(f"found no `mpiexec` to run {binary} on {ranks} ranks")
        command = [launcher, "-n", str(ranks), *command]
    Path(folder, "in.deltace").write_text(script + "\n", encoding="utf-8")
    settings = {"OMP_NUM_THREADS": str(threads), "LAMMPS_PLUGIN_PATH": plugin_folder()}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise LammpsError(f"{binary} did not finish in {timeout} s") from None
        finally:
            if process.returncode is None:
                # PyPI's `lmp` is a wrapper, whose end alone would leave LAMMPS running.
                os.killpg(process.pid, signal.SIGTERM)
    if process.returncode:
        lines = output.strip().splitlines()
        cause = next((line for line in lines if "ERROR" in line), " ".join(lines[-3:]))
        raise LammpsError(f"{binary} failed with status {process.returncode}: {cause}", output)
    return output
