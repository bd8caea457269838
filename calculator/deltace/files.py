"""Writing files without ever losing one."""

import os
import secrets
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from deltace.errors import DeltaceError

PathLike = str | os.PathLike[str]


class FileKind(NamedTuple):
    suffix: str
    signature: bytes

    def starts(self, data: bytes) -> bool:
        """Whether the data starts as such a file does, for as long as it lasts."""
        return self.signature.startswith(data[: len(self.signature)])


MODEL_FILE = FileKind(".dace", b"\x89DACE\r\n\x1a")
REPORT_FILE = FileKind(".html", b"<!doctype html>")


def check_output(path: PathLike, kind: FileKind, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot or should not be written. Call it before any long work.

    Only a file of the same kind, by its name or contents, may be replaced. So a slip on the command
    line cannot put a model in the place of data.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise DeltaceError(f"{path}: cannot write: it exists and is not a regular file")
    if not target.parent.is_dir():
        raise DeltaceError(f"{path}: cannot write: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise DeltaceError(f"{path}: cannot write: the folder {target.parent} is read-only")
    if not target.exists():
        return
    if any(Path(name).exists() and target.samefile(name) for name in inputs):
        raise DeltaceError(f"{path}: this file is an input; choose another name for the output")
    with target.open("rb") as stream:
        if target.suffix.lower() != kind.suffix and not kind.starts(stream.read(64)):
            raise DeltaceError(
                f"{path} exists and is not a {kind.suffix} file; choose another name"
            )
    if not target.stat().st_mode & stat.S_IWUSR:
        raise DeltaceError(f"{path}: cannot write: the file is read-only")


def write_atomically(path: PathLike, data: bytes) -> None:
    """Afterwards the file holds either all of `data` or what it held before."""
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
