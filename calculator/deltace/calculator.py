"""The ASE calculator."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms
from ase.calculators import calculator as ase_calculator

from deltace import _core
from deltace.arrays import Floats, cell_volume
from deltace.errors import DeltaceError
from deltace.files import PathLike
from deltace.loading import load
from deltace.many import Results, State, evaluate_states, state_of
from deltace.model import Model
from deltace.threads import thread_count

if TYPE_CHECKING:
    from ase.vibrations import VibrationsData
    from phonopy import Phonopy

SKIN = 1.0  # Å
PORTION = 8192  # structures in one call of the core
_STATE_NAMES = ("numbers", "positions", "cell", "pbc")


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
        self._state: State | None = None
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
        self._state = None if atoms is None else state_of(atoms)
        self.results = {}

    def set(self, **parameters: Any) -> dict[str, Any]:
        if parameters:
            raise DeltaceError(f"cannot set {', '.join(parameters)}: make a new Calculator instead")
        return {}

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        if self._state is None:
            return list(ase_calculator.all_changes)
        parts = zip(_STATE_NAMES, self._state, state_of(atoms), strict=True)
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

    def get_hessian(self, atoms: Atoms, *, sparse: bool = False) -> Any:
        """The 3N × 3N second derivatives of the energy in eV/Å², with no regard to constraints.

        A NumPy array or, with `sparse`, a `scipy.sparse.bsr_array` of 3 × 3 blocks.
        """
        from deltace import hessians  # here, since what it needs of scipy and ASE is slow to import

        hessian = hessians.sparse_hessian(self._evaluator, atoms)
        if sparse:
            return hessian
        every = range(len(atoms))
        return hessians.dense_blocks(hessian, every, every).reshape(hessian.shape)

    def get_vibrations(
        self, atoms: Atoms, indices: Sequence[int] | None = None
    ) -> "VibrationsData":
        """The normal modes of the given atoms; by default, of all that no constraint fixes."""
        from deltace import hessians

        return hessians.vibrations(self._evaluator, atoms, indices)

    def get_force_constants(self, phonon: "Phonopy") -> Floats:
        """For `phonon.force_constants`: those of its supercell, in its units and compact form."""
        from deltace import hessians

        return hessians.force_constants(self._evaluator, phonon)

    def calculate_many(self, structures: Iterable[Atoms]) -> list[Results]:
        """Evaluate structures of any sizes together; for small ones, far faster than one by one.

        Returns a dictionary for each, like `results`: "energy", "free_energy", "energies", "forces"
        and, if its cell has a volume, "stress". Constraints are not applied. Neither the structures
        nor `results` change.
        """
        if isinstance(structures, Atoms):
            raise DeltaceError("calculate_many takes a list of structures, not a single Atoms")
        results: list[Results] = []
        states = map(state_of, structures)
        while portion := list(islice(states, PORTION)):
            labels = range(len(results), len(results) + len(portion))
            results += evaluate_states(self._many_evaluator, portion, labels)
        return results

    def attach(self, images: Iterable[Atoms]) -> None:
        """Give each image of an NEB a calculator. Asking one evaluates all that have moved."""
        band = list(images)
        for image in band:
            image.calc = _ImageCalculator(self, band)

    @cached_property
    def _many_evaluator(self) -> _core.ManyEvaluator:
        return self.model.many_evaluator(threads=thread_count(self._threads), skin=SKIN)

    def _get_name(self) -> str:
        return "deltace"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if "_evaluator" not in key}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_evaluator()


class _ImageCalculator(Calculator):
    """Belongs to one image of a band, and shares the evaluators of the calculator that made it."""

    def __init__(self, parent: Calculator, band: list[Atoms]) -> None:
        self._parent = parent
        self._band = band
        super().__init__(parent.model, parent._threads)

    def _start_evaluator(self) -> None:
        self._evaluator = self._parent._evaluator

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] = (),
    ) -> None:
        moved = [
            (index, image.calc, state)
            for index, image in enumerate(self._band)
            if isinstance(image.calc, _ImageCalculator)
            and image.calc._parent is self._parent
            and image.calc._state != (state := state_of(image))
        ]
        if moved:
            labels, calculators, states = zip(*moved, strict=True)
            results = evaluate_states(self._parent._many_evaluator, states, labels)
            for calculator, state, result in zip(calculators, states, results, strict=True):
                calculator.results, calculator._state = result, state
        # Left over: a structure from outside the band, or a property that needs a call of its own.
        is_known = atoms is not None and self._state == state_of(atoms)
        if not (is_known and self.results.keys() >= set(properties or ["energy"])):
            super().calculate(atoms, properties, system_changes)
