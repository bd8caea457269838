"""Writing files without ever losing one."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from deltace.errors import DeltaceError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that is an input or cannot be written. Call it before any long work."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise DeltaceError(f"{path}: cannot write: it exists and is not a regular file")
    if not target.parent.is_dir():
        raise DeltaceError(f"{path}: cannot write: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise DeltaceError(f"{path}: cannot write: the folder {target.parent} is read-only")
    if target.exists() and any(Path(name).exists() and target.samefile(name) for name in inputs):
        raise DeltaceError(f"{path}: this file is an input; choose another name for the output")


def write_atomically(path: PathLike, data: bytes) -> None:
    """Afterwards the file holds either all of `data` or what it held before."""
    check_output(path)
    target = Path(path).resolve()
    partial = target.with_name(f".deltace-{secrets.token_hex(8)}")
    try:
        with partial.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
