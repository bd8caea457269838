"""The ASE calculator."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms
from ase.calculators import calculator as ase_calculator
from ase.outputs import Properties, all_outputs

from deltace import _core
from deltace.arrays import Floats, cell_volume
from deltace.branches import Branch
from deltace.error_bars import ERRORS, ErrorBars, Guard
from deltace.errors import DeltaceError
from deltace.files import PathLike
from deltace.loading import load
from deltace.many import (
    ON_REQUEST,
    Results,
    State,
    add_error_bars,
    add_responses,
    evaluate_states,
    portions,
    state_of,
    system_of,
)
from deltace.model import Model
from deltace.responses import NEEDS, SKIN, MissingPropertyError, Responses
from deltace.threads import thread_count

if TYPE_CHECKING:
    from ase.vibrations import VibrationsData
    from phonopy import Phonopy

PORTION = 8192  # structures in one call of the core
_STATE_NAMES = ("numbers", "positions", "cell", "pbc", "charge")
_OF_POTENTIAL = ("energy", "free_energy", "energies", "forces", "stress", "stresses")
# `results` holds these as nine columns, since ASE's extxyz writer fails on a matrix for each atom.
_BORN = "born_effective_charges"


class Calculator(ase_calculator.Calculator):
    """Energies, forces, stresses, error bars and responses of a model, in ASE's units and signs.

    The first structure that is far from the training data brings an ExtrapolationWarning.

    Parameters
    ----------
    model : Model or path
        A model, or any file that `deltace.load` reads.
    threads : int, optional
        By default OMP_NUM_THREADS, or all available cores if that is not set.
    device : str
        Only "cpu" is available.
    field : three floats, optional
        A static electric field in V/Å, for a model with a dipole. All results include it.
    """

    implemented_properties = list(_OF_POTENTIAL)  # noqa: RUF012

    def __init__(
        self,
        model: Model | PathLike,
        threads: int | None = None,
        device: str = "cpu",
        *,
        field: Sequence[float] | Floats | None = None,
    ) -> None:
        if device != "cpu":
            raise DeltaceError(f"device {device!r} is not available: deltace runs on 'cpu'")
        self.model = model if isinstance(model, Model) else load(model)
        self._threads = threads
        self._responses = Responses(self.model, threads, field)
        self._reads_charge = "dipole" in self._responses.properties
        self._error_bars, self._guard = ErrorBars(self.model, threads), Guard()
        self.implemented_properties = self._error_bars.properties + self._responses.properties
        if self.model.core.sites:
            self.implemented_properties[:0] = _OF_POTENTIAL
            _ = self._evaluator  # so that a bad setting is reported now
        super().__init__()  # type: ignore[no-untyped-call]
        self.reset()
        if self._responses.field is not None:
            self.parameters["field"] = self._responses.field.tolist()  # for trajectory files

    def reset(self) -> None:
        """Forget the results, and take the next positions as they are given for the dipole."""
        self.atoms = None
        self._branch = Branch()

    @property
    def instruction_set(self) -> str:
        """The build of the kernels in use, such as "avx2"."""
        return self._evaluator.instruction_set

    @property
    def atoms(self) -> Atoms | None:
        """The structure that the results belong to; made on request, since copying is slow."""
        if self._state is None:
            return None
        numbers, positions, cell, pbc, charge = system_of(self._state)
        info = {"charge": charge} if charge else None
        return Atoms(numbers=numbers, positions=positions, cell=cell, pbc=pbc, info=info)

    @atoms.setter
    def atoms(self, atoms: Atoms | None) -> None:
        self._state: State | None = None if atoms is None else state_of(atoms, self._reads_charge)
        self.results = {}
        self._unasked: Results = {}  # results that came with others

    def set(self, **parameters: Any) -> dict[str, Any]:
        if parameters:
            raise DeltaceError(f"cannot set {', '.join(parameters)}: make a new Calculator instead")
        return {}

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        if self._state is None:
            return list(ase_calculator.all_changes)
        parts = zip(_STATE_NAMES, self._state, state_of(atoms, self._reads_charge), strict=True)
        return [name for name, old, new in parts if old != new]

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        """As ASE's, but quicker, and with the cause if the model lacks the property."""
        if name not in self.implemented_properties:
            self._require(name)
            raise ase_calculator.PropertyNotImplementedError(f"{name} property not implemented")
        if atoms is not None and self._state != state_of(atoms, self._reads_charge):
            self.atoms = None
        if name not in self.results:
            if not allow_calculation:
                return None
            self.calculate(atoms, [name], ase_calculator.all_changes if self._state is None else ())
        value = self.results[name]
        if name == _BORN:
            value = value.reshape(-1, 3, 3)
        return value.copy() if isinstance(value, np.ndarray) else value

    def export_properties(self) -> Properties:
        return Properties(
            {name: self.get_property(name) for name in self.results if name in all_outputs}
        )

    def _require(self, name: str) -> None:
        """Raise if this is a property that other models have, but not this one."""
        if name in NEEDS:
            self._responses.require(name)
        elif name in ERRORS:
            self._error_bars.require()
        elif name in _OF_POTENTIAL and name not in self.implemented_properties:
            raise MissingPropertyError("the model has only a response, and no energies or forces")

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] = (),
    ) -> None:
        if atoms is None and (atoms := self.atoms) is None:
            raise DeltaceError("the calculator has no atoms")
        wanted = properties or self.implemented_properties[:1]
        state = state_of(atoms, self._reads_charge)
        if self._state not in (None, state):
            self.atoms = None  # so that a failure leaves no results of another structure
        if ON_REQUEST.isdisjoint(wanted):
            results = self._potential(atoms, state, wanted)
        else:
            results = self._with_extras(atoms, state, wanted)
        self._state = state
        self.results.update(results)

    def _potential(self, atoms: Atoms, state: State, wanted: Sequence[str]) -> Results:
        volume = cell_volume(atoms.cell.array)
        if not volume > 0 and ("stress" in wanted or "stresses" in wanted):
            raise ase_calculator.PropertyNotImplementedError(
                "stress needs a cell with three independent vectors"
            )
        energy, energies, forces, virial, virials = self._evaluator.compute(
            atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, "stresses" in wanted
        )
        self._guard.report(self._evaluator.departure)
        results = {"energy": energy, "free_energy": energy, "energies": energies, "forces": forces}
        if volume > 0:
            results["stress"] = virial / -volume
            if "stresses" in wanted:
                results["stresses"] = virials / -volume
        if self._responses.field is not None:
            self._responses.add_field(results, system_of(state), self._branch, volume)
        return results

    def _with_extras(self, atoms: Atoms, state: State, wanted: Sequence[str]) -> Results:
        for name in wanted:
            self._require(name)
        names = [name for name in dict.fromkeys(wanted) if name in ON_REQUEST]
        results = self._potential(atoms, state, wanted) if set(wanted) - ON_REQUEST else {}
        missing = {name for name in names if name not in self._unasked}
        if responses := missing & NEEDS.keys():
            self._unasked |= self._responses.compute(system_of(state), self._branch, responses)
        if missing - responses:
            self._unasked |= self._error_bars.compute(system_of(state))
        for name in names:
            value = self._unasked.pop(name)
            results[name] = value.reshape(-1, 9) if name == _BORN else value
        return results

    def get_force_errors(self, atoms: Atoms | None = None) -> Floats:
        """For each atom, one standard deviation of a component of its force, in eV/Å."""
        return np.asarray(self.get_property("force_errors", atoms))

    def get_energy_error(self, atoms: Atoms | None = None) -> float:
        """One standard deviation of the total energy, in eV."""
        return float(self.get_property("energy_error", atoms))

    def get_polarizability(self, atoms: Atoms | None = None) -> Floats:
        """A 3 × 3 matrix in e Å²/V."""
        return np.asarray(self.get_property("polarizability", atoms))

    def get_born_effective_charges(self, atoms: Atoms | None = None) -> Floats:
        """In e: [i, a, b] is the derivative of the dipole's axis a by axis b of atom i."""
        return np.asarray(self.get_property(_BORN, atoms))

    def get_polarizability_derivatives(self, atoms: Atoms | None = None) -> Floats:
        """In e Å/V: [i, a, b, c] is the derivative of the entry [a, b] by axis c of atom i."""
        return np.asarray(self.get_property("polarizability_derivatives", atoms))

    def get_hessian(self, atoms: Atoms, *, sparse: bool = False) -> Any:
        """The 3N × 3N second derivatives of the energy in eV/Å², with no regard to constraints.

        A NumPy array or, with `sparse`, a `scipy.sparse.bsr_array` of 3 × 3 blocks.
        """
        from deltace import hessians  # here, since what it needs of scipy and ASE is slow to import

        hessian = hessians.sparse_hessian(self._curvature(), atoms)
        if sparse:
            return hessian
        every = range(len(atoms))
        return hessians.dense_blocks(hessian, every, every).reshape(hessian.shape)

    def get_vibrations(
        self, atoms: Atoms, indices: Sequence[int] | None = None
    ) -> "VibrationsData":
        """The normal modes of the given atoms; by default, of all that no constraint fixes."""
        from deltace import hessians

        return hessians.vibrations(self._curvature(), atoms, indices)

    def get_force_constants(self, phonon: "Phonopy") -> Floats:
        """For `phonon.force_constants`: those of its supercell, in its units and compact form."""
        from deltace import hessians

        return hessians.force_constants(self._curvature(), phonon)

    def _curvature(self) -> _core.Evaluator:
        if self._responses.field is not None:
            raise DeltaceError(
                "analytic Hessians do not include a field: leave it out, or take differences of "
                "the forces with ase.vibrations.Vibrations or phonopy"
            )
        return self._evaluator

    def calculate_many(
        self, structures: Iterable[Atoms], properties: Iterable[str] = ("energy",)
    ) -> list[Results]:
        """Evaluate structures of any sizes together; for small ones, far faster than one by one.

        Returns a dictionary for each, with the responses and error bars named in `properties`.
        Any one of "energy", "free_energy", "energies", "forces" and "stress" brings them all; the
        last only if the cell has a volume. Dipoles are continuous along the list. Constraints are
        not applied. Neither the structures nor `results` change.
        """
        if isinstance(structures, Atoms | str | PurePath):
            given = type(structures).__name__
            raise DeltaceError(f"calculate_many takes a list of structures, not a single {given}")
        wanted = [properties] if isinstance(properties, str) else list(properties)
        for name in wanted:
            self._require(name)
            if name not in self.implemented_properties or name == "stresses":
                raise DeltaceError(f"calculate_many does not give {name!r}")
        names = [name for name in wanted if name in NEEDS]
        results: list[Results] = []
        states, branch = map(state_of, structures, repeat(self._reads_charge)), Branch()
        for portion in portions(states, PORTION):
            labels = range(len(results), len(results) + len(portion))
            if set(wanted) - ON_REQUEST:
                results += evaluate_states(self._many_evaluator, portion, labels, self._guard)
            else:
                results += ({} for _ in portion)
            if names or self._responses.field is not None:
                for label, state in zip(labels, portion, strict=True):
                    add_responses(results[label], self._responses, state, branch, label, names)
            if errors := [name for name in wanted if name in ERRORS]:
                for label, state in zip(labels, portion, strict=True):
                    add_error_bars(results[label], self._error_bars, state, label, errors)
        return results

    def attach(self, images: Iterable[Atoms]) -> None:
        """Give each image of an NEB a calculator. Asking one evaluates all that have moved."""
        from deltace.band import ImageCalculator

        band = list(images)
        for image in band:
            image.calc = ImageCalculator(self, band)

    @cached_property
    def _evaluator(self) -> _core.Evaluator:
        return self.model.evaluator(threads=thread_count(self._threads), skin=SKIN)

    @cached_property
    def _many_evaluator(self) -> _core.ManyEvaluator:
        return self.model.many_evaluator(threads=thread_count(self._threads), skin=SKIN)

    def _get_name(self) -> str:
        return "deltace"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if "_evaluator" not in key}
