"""What a converted model records of its source."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from deltace import _core
from deltace.files import PathLike
from deltace.model import Model


def converted_model(
    sites: Sequence[_core.Site], path: PathLike, kind: str, functions: int
) -> Model:
    """`kind` names the file's format, and `functions` counts its basis functions."""
    with Path(path).open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    source = {"format": kind, "file": Path(path).name, "sha256": digest, "functions": functions}
    return Model.from_sites(sites, {"source": source}, [path])
