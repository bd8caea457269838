"""A potential, a response or both, whether fitted or converted."""

import json
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from ase.data import chemical_symbols

from deltace import _core
from deltace.errors import ModelError
from deltace.files import MODEL_FILE, PathLike, check_output, write_atomically


class Model:
    """An immutable model, from `deltace.fit` or `deltace.load`.

    Attributes
    ----------
    elements : tuple of str
        Those of the potential, or if there is none, of the response.
    cutoff : float
        The longest cutoff of any pair of elements, in Å.
    metadata : dict
        Where the model came from; for a fit, its settings and errors.
    """

    def __init__(self, core: _core.Model, inputs: Iterable[PathLike] = ()) -> None:
        """`inputs` are the files that the model was made from, which `save` will not replace."""
        self.core = core
        self.elements = tuple(site.element for site in core.sites or core.response)
        self.cutoff = core.cutoff
        self.inputs = tuple(Path(name).resolve() for name in inputs)
        try:
            self.metadata: dict[str, Any] = json.loads(core.metadata)
        except (ValueError, RecursionError) as error:
            raise ModelError(f"the model's metadata is not valid JSON: {error}") from None
        if not isinstance(self.metadata, dict):
            raise ModelError("the model's metadata is not a JSON object")

    @classmethod
    def from_sites(
        cls,
        sites: Sequence[_core.Site],
        metadata: Mapping[str, Any],
        inputs: Iterable[PathLike] = (),
        *,
        response: Sequence[_core.Site] = (),
        uncertainty: _core.Uncertainty | None = None,
    ) -> Self:
        """Check the sites, and record the version of deltace beside the metadata."""
        text = _metadata_text(metadata)
        return cls(_core.Model(sites, text, response, uncertainty or _core.Uncertainty()), inputs)

    def replaced(
        self,
        *,
        response: Sequence[_core.Site] | None = None,
        metadata: Mapping[str, Any] | None = None,
        inputs: Iterable[PathLike] = (),
    ) -> Self:
        """The same model but for the parts that are given. `inputs` are added to its own."""
        core = self.core
        text = core.metadata if metadata is None else _metadata_text(metadata)
        response = core.response if response is None else response
        made = _core.Model(core.sites, text, response, core.uncertainty)
        return type(self)(made, [*self.inputs, *inputs])

    @property
    def has_error_bars(self) -> bool:
        """True of fitted potentials, but not of converted ones or files of format version 1."""
        return bool(self.core.uncertainty.committee.sites)

    def save(self, path: PathLike) -> None:
        """Write a .dace file, atomically. No other kind of file is ever replaced."""
        check_output(path, MODEL_FILE, self.inputs)
        write_atomically(path, self.core.to_bytes())

    def evaluator(
        self, *, threads: int = 1, skin: float = 0.0, instruction_set: str = ""
    ) -> _core.Evaluator:
        """The model scheduled for this CPU, with a neighbour list of its own."""
        return _core.Evaluator(self.core, chemical_symbols, threads, skin, instruction_set)

    def many_evaluator(self, *, threads: int, skin: float) -> _core.ManyEvaluator:
        """As `evaluator`, for many structures at once."""
        return _core.ManyEvaluator(self.core, chemical_symbols, threads, skin)

    def error_evaluator(
        self, *, threads: int = 1, skin: float = 0.0, instruction_set: str = ""
    ) -> _core.ErrorEvaluator:
        """As `evaluator`, for the error bars. Raises ModelError if the model has none."""
        return _core.ErrorEvaluator(self.core, chemical_symbols, threads, skin, instruction_set)

    def responder(
        self, *, threads: int = 1, skin: float = 0.0, instruction_set: str = ""
    ) -> _core.Responder:
        """As `evaluator`, for the dipole and the polarizability."""
        return _core.Responder(self.core, chemical_symbols, threads, skin, instruction_set)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self.core.to_bytes(), self.inputs)

    def __repr__(self) -> str:
        return f"<deltace.Model for {' '.join(self.elements)}, cutoff {self.cutoff:g} Å>"


def _metadata_text(metadata: Mapping[str, Any]) -> str:
    return json.dumps({"deltace": version("deltace"), **metadata})


def _from_bytes(data: bytes, inputs: Iterable[PathLike]) -> Model:
    return Model(_core.parse_model(data, "pickled model"), inputs)
