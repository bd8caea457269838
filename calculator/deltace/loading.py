"""Opening a model file of any format."""

import os

from deltace import _core
from deltace.errors import ModelError
from deltace.files import PathLike
from deltace.model import Model


def load(path: PathLike) -> Model:
    """Read a .dace file."""
    core = _core.read_model(os.fsencode(path))
    try:
        return Model(core)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
