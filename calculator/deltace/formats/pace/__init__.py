"""PACE potentials, as LAMMPS' `pair_style pace` computes them."""

import re
import warnings
from pathlib import Path

import numpy as np

from deltace.errors import ModelError
from deltace.files import PathLike
from deltace.formats.pace.b_basis import read_b_basis
from deltace.formats.pace.document import parse_yaml
from deltace.formats.pace.lowering import lower
from deltace.formats.pace.potential import Centre
from deltace.formats.pace.text import read_text
from deltace.formats.pace.yace import read_yace
from deltace.formats.provenance import converted_model
from deltace.model import Model

MAX_BYTES = 128 << 20
_UNEVEN_DENSITIES = (
    "its elements differ in their number of densities. deltace follows the file, but LAMMPS' "
    "pair_style pace misreads such files, so the two will not agree"
)


def read_pace(path: PathLike) -> Model:
    """Convert a .yace file, a text .ace file or pacemaker's B-basis .yaml."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ModelError(f"too large for a PACE potential: the limit is {MAX_BYTES >> 20} MiB")
        data = Path(path).read_bytes()
        # Numbers that overflow are refused where they end up: in a table or among the weights.
        with np.errstate(all="ignore"):
            kind, centres = _parse(data.decode("utf-8-sig", errors="replace"))
            if not any(f.coefficients.any() for centre in centres for f in centre.functions):
                raise ModelError("this is an untrained template: all its coefficients are zero")
            elements = [centre.element for centre in centres]
            sites = [lower(centre, elements) for centre in centres]
        if len({len(centre.embedding.parameters) for centre in centres}) > 1:
            warnings.warn(f"{path}: {_UNEVEN_DENSITIES}", stacklevel=3)
        return converted_model(sites, path, kind, sum(len(centre.functions) for centre in centres))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def _parse(text: str) -> tuple[str, list[Centre]]:
    if header := re.search(r"(?<![^\r\n])[ \t]*nelements=", text):
        return "PACE .ace", read_text(text, header.start())
    if not re.search(r"""\b(embeddings|bonds|functions|speciesblock)["']? *:""", text):
        raise ModelError(
            "not a model file: deltace reads .dace, PACE (.yace, .ace, B-basis .yaml) and "
            "MLIP (.mtp, .almtp) files, uncompressed"
        )
    document = parse_yaml(text)
    if "species" in document:
        return "PACE B-basis .yaml", read_b_basis(document)
    return "PACE .yace", read_yace(document)
