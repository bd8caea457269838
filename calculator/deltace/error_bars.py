"""A model's error bars as ASE's properties, and the warning that a run has left its data."""

import warnings
from functools import cached_property
from typing import Any

from deltace import _core
from deltace.branches import System
from deltace.model import Model
from deltace.responses import SKIN, MissingPropertyError
from deltace.threads import thread_count

ERRORS = ("energy_error", "force_errors")


class ExtrapolationWarning(UserWarning):
    """A structure is far from all that the model was fitted to."""


class Guard:
    """Warns of the first departure that it is told of, and of no other."""

    def __init__(self) -> None:
        self._has_warned = False

    def report(self, departure: str) -> None:
        """`departure` is an evaluator's, and may be empty."""
        if departure and not self._has_warned:
            warnings.warn(
                f"{departure}. Results there are unreliable, and force_errors says by how much. "
                "This is said only once",
                ExtrapolationWarning,
                stacklevel=2,
            )
            self._has_warned = True  # not reached if warnings are errors, which must repeat


class ErrorBars:
    """Schedules the kernels on first use."""

    def __init__(self, model: Model, threads: int | None) -> None:
        self._model, self._threads = model, threads
        self.properties = list(ERRORS) if model.has_error_bars else []

    @cached_property
    def _evaluator(self) -> _core.ErrorEvaluator:
        return self._model.error_evaluator(threads=thread_count(self._threads), skin=SKIN)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_evaluator"}

    def require(self) -> None:
        if not self.properties:
            raise MissingPropertyError(_core.NO_ERROR_BARS)

    def compute(self, system: System) -> dict[str, Any]:
        """Both of ERRORS."""
        numbers, positions, cell, pbc, _ = system
        return dict(
            zip(ERRORS, self._evaluator.compute(numbers, positions, cell, pbc), strict=True)
        )
