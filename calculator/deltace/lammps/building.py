"""Compiles the pair style against the headers of another LAMMPS."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from deltace.lammps import LOADER, PAIR_LIBRARY, plugin_folder
from deltace.lammps.checking import check_plugin
from deltace.lammps.running import LammpsError

# Where a source tree, an installation prefix and PyPI's package keep the headers.
_HEADER_FOLDERS = (".", "src", "include/lammps", "lammps/include/lammps")


def build_plugin(lammps: Path, output: Path, lmp: Path) -> Path:
    """Build a plugin in the folder `output`, and keep it only if it works in `lmp`.

    The core comes ready-built, so only the thin adapter is compiled, by $CXX with $CXXFLAGS.
    """
    headers = _find_headers(lammps)
    output = output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output) as name:
        scratch = Path(name)
        _compile(headers, scratch / PAIR_LIBRARY)
        shutil.copy(Path(plugin_folder(), LOADER), scratch)
        check_plugin(scratch / LOADER, lmp)
        for file in (PAIR_LIBRARY, LOADER):
            (scratch / file).replace(output / file)
    return output / LOADER


def _find_headers(lammps: Path) -> Path:
    for folder in _HEADER_FOLDERS:
        if (lammps / folder / "pair.h").is_file():
            return lammps / folder
    raise LammpsError(f"{lammps}: no LAMMPS headers: found no pair.h in it, src or include/lammps")


def _compile(headers: Path, library: Path) -> None:
    source = Path(plugin_folder(), "source")
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++17", "-O2", "-shared", "-fPIC", "-pthread"),
        *("-fvisibility=hidden", "-fvisibility-inlines-hidden"),
        *(f"-I{folder}" for folder in (source, source / "no_mpi", headers.resolve())),
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        *map(str, [*sorted(source.glob("*.cpp")), source / "libdeltace_core.a"]),
        "-Wl,-undefined,dynamic_lookup" if sys.platform == "darwin" else "-ldl",
        *("-o", str(library)),
    ]
    if not shutil.which(command[0]):
        raise LammpsError(f"found no C++ compiler {command[0]!r}: set CXX")
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise LammpsError(f"the plugin does not compile against {headers}:\n{result.stderr}")
