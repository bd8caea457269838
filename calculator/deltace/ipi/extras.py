"""Responses and error bars as i-PI's extras: JSON in atomic units."""

import json
from collections.abc import Callable, Sequence

import numpy as np

from deltace.arrays import Floats
from deltace.branches import Branch, System, is_wrapped_around_origin
from deltace.error_bars import ERRORS, ErrorBars
from deltace.errors import DeltaceError
from deltace.ipi.units import ANGSTROM, ELECTRONVOLT
from deltace.model import Model
from deltace.responses import Responses

# By i-PI's name: the calculator's property, and how it becomes i-PI's layout.
_EXTRAS: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
    "dipole": ("dipole", lambda value: value * ANGSTROM),
    "polarizability": ("polarizability", lambda value: value.ravel() * ANGSTROM**2 / ELECTRONVOLT),
    "BEC": ("born_effective_charges", lambda value: value.swapaxes(1, 2).reshape(-1, 3)),
    "force_errors": ("force_errors", lambda value: value * ELECTRONVOLT / ANGSTROM),
    "energy_error": ("energy_error", lambda value: np.array([value * ELECTRONVOLT])),
}


class Extras:
    """One branch runs through all the beads: i-PI does not name them, and they must share it."""

    def __init__(self, model: Model, names: Sequence[str], threads: int | None) -> None:
        self._responses, self._branch = Responses(model, threads), Branch()
        spellings = {name.lower(): name for name in _EXTRAS}
        for name in names:
            if name.lower() not in spellings:
                raise DeltaceError(f"there is no extra {name!r}; there are {', '.join(_EXTRAS)}")
        self._extras = {key: _EXTRAS[key] for key in (spellings[name.lower()] for name in names)}
        self.responses = [name for name, _ in self._extras.values() if name not in ERRORS]
        for name in self.responses:
            self._responses.require(name)
        self.error_bars = None
        if len(self.responses) < len(self._extras):
            self.error_bars = ErrorBars(model, threads)
            self.error_bars.require()

    def __call__(self, system: System) -> str:
        # Unless told to wrap, i-PI sends continuous positions. Those are right as they are, even
        # if replicas take turns or a bead comes from another client.
        if not (is_wrapped_around_origin(system) or self._branch.is_near(system)):
            self._branch = Branch()
        found = self.error_bars.compute(system) if self.error_bars else {}
        if self.responses:
            found |= self._responses.compute(system, self._branch, self.responses)
        return json.dumps(
            {key: convert(found[name]).tolist() for key, (name, convert) in self._extras.items()}
        )
