"""Opening a model file of any format."""

import codecs
import os
from collections.abc import Sequence
from pathlib import Path

from deltace import _core
from deltace.errors import ModelError
from deltace.files import MODEL_FILE, PathLike
from deltace.model import Model
from deltace.shipped import shipped_potentials


def load(path: PathLike, elements: Sequence[str] | None = None) -> Model:
    """Read a .dace file, or convert a PACE or MTP potential. The content decides, not the name.

    Parameters
    ----------
    path : path
        A .dace file; a PACE .yace, .ace or B-basis .yaml file; or an MLIP .mtp or .almtp file.
        If there is no such file, the name of a ready-made potential, such as "Cu".
    elements : sequence of str, optional
        The elements of an MTP file, in the order of its species. Other files name their own, and
        are refused if those differ.
    """
    if isinstance(path, str) and not os.path.isfile(path):  # noqa: PTH113
        path = shipped_potentials().get(path, path)
    if isinstance(elements, str):
        elements = elements.split()
    start = _first_bytes(path)
    if start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"MTP"):
        from deltace.formats.mtp import read_mtp

        return read_mtp(path, elements)
    if MODEL_FILE.starts(start):
        model = _read_dace(path)
    elif b"DACE" in start[:8] and not start.startswith(b"#"):
        raise ModelError(f"{path}: the start of this .dace file is damaged; was it copied as text?")
    else:
        from deltace.formats.pace import read_pace

        model = read_pace(path)
    if elements is not None and sorted(elements) != sorted(model.elements):
        raise ModelError(
            f"{path}: the file is for {' '.join(model.elements)}, not {' '.join(elements)}; "
            "only MTP files need their elements given"
        )
    return model


def _first_bytes(path: PathLike) -> bytes:
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise ModelError(f"{path}: not a regular file")
        with Path(path).open("rb") as stream:
            return stream.read(256)
    except OSError as error:
        raise ModelError(f"{path}: cannot read: {error.strerror}") from None


def _read_dace(path: PathLike) -> Model:
    core = _core.read_model(os.fsencode(path))
    try:
        return Model(core)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
