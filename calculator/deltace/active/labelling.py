"""Asking the reference, which may fail."""

from contextlib import suppress
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError, PropertyNotPresent
from ase.calculators.singlepoint import SinglePointCalculator

from deltace.active.folder import ERROR_KEY, FAILURES, LABELS, PREDICTION_KEY, Folder
from deltace.active.method import difference, mark_of
from deltace.errors import DeltaceError

_MOST_FAILURES = 6  # in a row
_MOST_STARTS = 3  # of one frame, which may be what kills the process


class LabellingError(DeltaceError):
    """The reference of active learning keeps failing."""


class Reference:
    def __init__(self, calculator: Any, folder: Folder) -> None:
        self._calculator, self._folder = calculator, folder
        self._failures = 0
        self._cause: Exception | None = None

    def require_same_method(self) -> None:
        """A calculator that looks different has to give the folder's first label again."""
        folder, mark = self._folder, mark_of(self._calculator)
        if mark == folder.state.reference:
            return
        if folder.labelled:
            first = folder.first_label()
            try:
                results = _results(self._calculator, first)
            except Exception as error:
                raise LabellingError(
                    f"the reference has changed, and fails on the first frame of "
                    f"{folder.path / LABELS} with {_in_words(error)}"
                ) from error
            if found := difference(first.calc.results, results):
                raise DeltaceError(
                    f"{folder.path} holds the labels of another reference: this one differs on the "
                    f"first by {found}; choose another folder"
                )
        folder.state.reference = mark
        folder.save()

    def label_pending(self) -> None:
        """Each result is on disk before the next calculation starts."""
        for queued in self._folder.pending():
            starts, atoms = self._folder.start(queued), queued.copy()
            predicted = atoms.arrays.pop(PREDICTION_KEY, None)
            try:
                if starts >= _MOST_STARTS:
                    raise RuntimeError(f"the run was ended {starts} times during this label")
                results = _results(self._calculator, atoms)
            except Exception as error:
                self._fail(atoms, error)
                continue
            if predicted is not None:
                squares = np.mean((predicted - results["forces"]) ** 2, axis=1)
                atoms.info[ERROR_KEY] = float(np.sqrt(squares.max()))
            atoms.calc = SinglePointCalculator(atoms, **results)
            self._folder.add(LABELS, atoms)
            self._failures = 0

    def _fail(self, atoms: Atoms, error: Exception) -> None:
        atoms.info["failure"] = _in_words(error)
        self._folder.add(FAILURES, atoms)
        self._failures, self._cause = self._failures + 1, error
        if self._failures >= _MOST_FAILURES:
            raise self.error(f"the reference failed {self._failures} times in a row") from error
        if hasattr(self._calculator, "reset"):
            self._calculator.reset()  # so that the next does not start from a broken state

    def error(self, what: str) -> LabellingError:
        cause = f", last with {_in_words(self._cause)}" if self._cause else ""
        return LabellingError(f"{what}{cause}. The frames are in {self._folder.path / FAILURES}")


def _in_words(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.1000}"


def _results(calculator: Any, frame: Atoms) -> dict[str, Any]:
    """The costliest first, since most calculators then have the others at hand."""
    atoms, results = frame.copy(), {}
    atoms.constraints, atoms.calc = [], calculator
    if atoms.pbc.all():
        with suppress(PropertyNotImplementedError, PropertyNotPresent):
            results["stress"] = atoms.get_stress()
    results["forces"] = np.asarray(atoms.get_forces(), float)
    results["energy"] = np.asarray(atoms.get_potential_energy(), float).item()
    if (free_energy := getattr(calculator, "results", {}).get("free_energy")) is not None:
        results["free_energy"] = np.asarray(free_energy, float).item()
    for name, value in results.items():
        if not np.isfinite(value).all():
            raise ArithmeticError(f"the reference gave NaN or infinity for the {name}")
    if results["forces"].shape != (len(frame), 3):
        raise ValueError(f"the reference gave forces of shape {results['forces'].shape}")
    return results
