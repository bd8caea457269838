"""Frames as extended XYZ, and the file that `deltace select` writes."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from ase import Atoms
from ase.io.extxyz import save_calc_results, write_extxyz
from ase.stress import voigt_6_to_full_3x3_stress

from deltace.errors import DeltaceError
from deltace.files import FileKind, PathLike, check_output, write_atomically
from deltace.text import printable

_SUFFIXES = (".xyz", ".extxyz")
_CHECKSUM_KEY = "selected_checksum"
_CHECKSUM = re.compile(rf"\A(\d+\n.*) {_CHECKSUM_KEY}=x([0-9a-f]{{8}})\n".encode())


def xyz_of(frames: Iterable[Atoms]) -> bytes:
    """With the results of their calculators."""
    stream = io.StringIO()
    write_extxyz(stream, map(_writable, frames), write_results=False)
    return stream.getvalue().encode()


def _writable(atoms: Atoms) -> Atoms:
    """ASE's writer lets through line breaks, backslashes and blanks that its reader trips over.

    An empty value swallows the key after it. A matrix for each atom makes the writer fail.
    """

    def escaped(value: Any) -> Any:
        if isinstance(value, dict | list | tuple):
            value = "_JSON " + json.dumps(value, default=_plain)
        return printable(value).replace("\\", "\\\\") if isinstance(value, str) else value

    copy: Atoms = atoms.copy()
    save_calc_results(copy, atoms.calc, calc_prefix="", force=True)
    copy.info = {escaped(k): escaped(v) for k, v in copy.info.items() if not _is_empty(v)}
    copy.info.pop(_CHECKSUM_KEY, None)
    for key in ("stress", "virial"):
        if np.shape(copy.info.get(key, ())) == (6,):
            copy.info[key] = voigt_6_to_full_3x3_stress(copy.info[key])
    for key, array in copy.arrays.items():
        if array.dtype.kind in "USO":
            words = ["_".join(text.split()) or "_" for text in array.astype(str).flat]
            array = np.reshape(words, array.shape)
        copy.arrays[key] = array.reshape(len(copy), -1) if array.ndim > 2 else array
    return copy


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return isinstance(value, np.ndarray) and not value.size


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def check_selection_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Only an untouched selection may be replaced: any other such file may hold costly labels."""
    target = Path(path).resolve()
    check_output(path, FileKind(_SUFFIXES[0], b""), inputs)
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise DeltaceError(f"{path}: the output is extended XYZ, so its name must end in .xyz")
    if target.exists() and target.stat().st_size and not _is_untouched(target):
        raise DeltaceError(
            f"{path} exists and is not as `deltace select` left it; choose another name"
        )


def _is_untouched(path: Path) -> bool:
    with path.open("rb") as stream:
        found = _CHECKSUM.match(stream.readline(32) + stream.readline(1 << 20))
        return bool(found and crc32(found[1] + b"\n" + stream.read()) == int(found[2], 16))


def write_selection(path: PathLike, frames: Sequence[Atoms]) -> None:
    """The first frame gets a checksum of the whole file."""
    check_selection_output(path)
    count, keys, rest = (text := xyz_of(frames)).split(b"\n", 2)
    keys += f" {_CHECKSUM_KEY}=x{crc32(text):08x}".encode()
    write_atomically(path, b"\n".join([count, keys, rest]))
