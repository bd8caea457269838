"""The ASE calculator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators import calculator as ase_calculator

from deltace.arrays import cell_volume
from deltace.errors import DeltaceError
from deltace.files import PathLike
from deltace.loading import load
from deltace.model import Model
from deltace.threads import thread_count

SKIN = 1.0  # Å
_STATE_NAMES = ("numbers", "positions", "cell", "pbc")


def _state_of(atoms: Atoms) -> tuple[bytes, ...]:
    """All that results depend on. Comparing bytes is far quicker than ASE's own comparison."""
    return (
        np.asarray(atoms.numbers, np.int64).tobytes(),
        np.asarray(atoms.positions, float).tobytes(),
        atoms.cell.array.tobytes(),
        atoms.pbc.tobytes(),
    )


class Calculator(ase_calculator.Calculator):
    """Energies, forces and stresses of a deltace model, in ASE's units and signs.

    Parameters
    ----------
    model : Model or path
        A model, or any file that `deltace.load` reads.
    threads : int, optional
        By default OMP_NUM_THREADS, or all available cores if that is not set.
    device : str
        Only "cpu" is available.
    """

    implemented_properties = [  # noqa: RUF012
        "energy",
        "free_energy",
        "energies",
        "forces",
        "stress",
        "stresses",
    ]

    def __init__(
        self, model: Model | PathLike, threads: int | None = None, device: str = "cpu"
    ) -> None:
        if device != "cpu":
            raise DeltaceError(f"device {device!r} is not available: deltace runs on 'cpu'")
        self.model = model if isinstance(model, Model) else load(model)
        self._threads = threads
        self._state: tuple[bytes, ...] | None = None
        self._start_evaluator()
        super().__init__()  # type: ignore[no-untyped-call]

    def _start_evaluator(self) -> None:
        self._evaluator = self.model.evaluator(threads=thread_count(self._threads), skin=SKIN)

    @property
    def instruction_set(self) -> str:
        """The build of the kernels in use, such as "avx2"."""
        return self._evaluator.instruction_set

    @property
    def atoms(self) -> Atoms | None:
        """The structure that the results belong to; made on request, since copying is slow."""
        if self._state is None:
            return None
        numbers, positions, cell, pbc = self._state
        return Atoms(
            numbers=np.frombuffer(numbers, np.int64),
            positions=np.frombuffer(positions).reshape(-1, 3),
            cell=np.frombuffer(cell).reshape(3, 3),
            pbc=np.frombuffer(pbc, bool),
        )

    @atoms.setter
    def atoms(self, atoms: Atoms | None) -> None:
        self._state = None if atoms is None else _state_of(atoms)
        self.results = {}

    def set(self, **parameters: Any) -> dict[str, Any]:
        if parameters:
            raise DeltaceError(f"cannot set {', '.join(parameters)}: make a new Calculator instead")
        return {}

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        if self._state is None:
            return list(ase_calculator.all_changes)
        parts = zip(_STATE_NAMES, self._state, _state_of(atoms), strict=True)
        return [name for name, old, new in parts if old != new]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] = (),
    ) -> None:
        if atoms is None and (atoms := self.atoms) is None:
            raise DeltaceError("the calculator has no atoms")
        wanted = properties or ()
        volume = cell_volume(atoms.cell.array)
        if not volume > 0 and ("stress" in wanted or "stresses" in wanted):
            raise ase_calculator.PropertyNotImplementedError(
                "stress needs a cell with three independent vectors"
            )
        self.atoms = None  # so that a failure leaves no results of another structure
        energy, energies, forces, virial, virials = self._evaluator.compute(
            atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, "stresses" in wanted
        )
        self.atoms = atoms
        self.results.update(energy=energy, free_energy=energy, energies=energies, forces=forces)
        if volume > 0:
            self.results["stress"] = virial / -volume
            if "stresses" in wanted:
                self.results["stresses"] = virials / -volume

    def _get_name(self) -> str:
        return "deltace"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_evaluator"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_evaluator()
