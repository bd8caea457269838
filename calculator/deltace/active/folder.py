"""All that a run of active learning knows, on disk."""

import fcntl
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import ase.io
from ase import Atoms
from ase.io.jsonio import decode, encode

from deltace.data import DataOptions
from deltace.data.formats import open_records
from deltace.data.reading import blaming
from deltace.errors import DataError, DeltaceError
from deltace.files import PathLike, write_atomically
from deltace.model import Model
from deltace.selection.output import xyz_of

LABELS, FAILURES = "labels.xyz", "failures.xyz"
NUMBER_KEY = "label_number"
#: The forces that the model gave a frame in the queue, and their largest error once it is labelled.
PREDICTION_KEY, ERROR_KEY = "predicted_forces", "prediction_error"

_MODEL, _STATE, _LOCK = "model.dace", "state.json", "lock"


@dataclass
class State:
    #: Where the dynamics of each starting structure has got to.
    walkers: list[Atoms]
    #: Digests of the reference, and of the starting structures with their pressure.
    reference: str = ""
    origin: str = ""
    #: For each temperature that is done: itself, the steps that passed, and the limit on errors.
    passed: list[list[float]] = field(default_factory=list)
    #: The last frames that were chosen, whether labelled since or not. Each has its number.
    queue: list[Atoms] = field(default_factory=list)
    #: How many numbers have been given out.
    issued: int = 0
    #: The number of the frame that last went to the reference, once for each time that it did.
    starts: list[int] = field(default_factory=list)


class Folder:
    """Each change replaces one file and is synced, so a kill at any moment leaves a valid run.

    A frame is in the state's queue before it is labelled, and is done once its number is in the
    file of labels or of failures.
    """

    def __init__(self, path: Path, structures: Sequence[Atoms]) -> None:
        self.path = path
        if (path / _STATE).exists():
            with blaming(lambda: str(path / _STATE)):
                self.state = State(**decode((path / _STATE).read_text(), always_array=False))
                found = _formulas(self.state.walkers)
            if found != _formulas(structures):
                raise DeltaceError(
                    f"{path} holds a run that started from {found}, not {_formulas(structures)}; "
                    "choose another folder"
                )
        elif present := [name for name in (LABELS, FAILURES, _MODEL) if (path / name).exists()]:
            raise DeltaceError(
                f"{path} holds {present[0]}, but no run to resume; choose another folder, "
                "and pass any labels that you have as train"
            )
        else:
            self.state = State([atoms.copy() for atoms in structures])
            self.save()
        #: The atomic numbers that the labels hold.
        self.elements: set[int] = set()
        #: By number, the error of the prediction; infinite where there was none.
        self.labelled, self.failed = self._contents(LABELS), self._contents(FAILURES)
        for partial in path.glob(".deltace-*"):
            partial.unlink()

    def _contents(self, name: str) -> dict[int, float]:
        if not (path := self.path / name).exists():
            return {}
        contents = {}
        with blaming(lambda: str(path)):
            for place, record in enumerate(open_records(str(path), DataOptions())[0]):
                if NUMBER_KEY not in (keys := record.values):
                    raise DataError(f"frame {place} is not from this run; pass it as train instead")
                contents[int(keys[NUMBER_KEY])] = float(keys.get(ERROR_KEY, math.inf))
                if name == LABELS:
                    self.elements.update(map(int, record.numbers))
        return contents

    def first_label(self) -> Atoms:
        with blaming(lambda: str(self.path / LABELS)), (self.path / LABELS).open() as stream:
            return next(ase.io.iread(stream, 0, "extxyz", parallel=False))

    def _write(self, name: str, data: bytes) -> None:
        write_atomically(self.path / name, data)
        _sync(self.path)

    def save(self) -> None:
        self._write(_STATE, encode(vars(self.state)).encode())

    def keep(self, model: Model) -> None:
        model.save(self.path / _MODEL)

    def enqueue(self, frames: Sequence[Atoms]) -> None:
        """Numbers the frames, and saves them with the rest of the state."""
        for atoms in frames:
            self.state.issued += 1
            atoms.info[NUMBER_KEY] = self.state.issued
        self.state.queue = list(frames)
        self.save()

    def pending(self) -> list[Atoms]:
        done = self.labelled | self.failed
        return [atoms for atoms in self.state.queue if atoms.info[NUMBER_KEY] not in done]

    def start(self, atoms: Atoms) -> int:
        """Notes that the frame goes to the reference, and returns how often it did before."""
        number = atoms.info[NUMBER_KEY]
        self.state.starts = [number] * (self.state.starts.count(number) + 1)
        self.save()
        return len(self.state.starts) - 1

    def add(self, name: str, atoms: Atoms) -> None:
        """To LABELS or to FAILURES."""
        earlier = path.read_bytes().rstrip() + b"\n" if (path := self.path / name).exists() else b""
        self._write(name, earlier + xyz_of([atoms]))
        contents = self.labelled if name == LABELS else self.failed
        contents[atoms.info[NUMBER_KEY]] = atoms.info.get(ERROR_KEY, math.inf)
        if name == LABELS:
            self.elements.update(atoms.numbers.tolist())


def _formulas(structures: Sequence[Atoms]) -> str:
    return ", ".join(atoms.get_chemical_formula() for atoms in structures)


def _sync(folder: Path) -> None:
    """So that a new name outlasts a loss of power."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def opened(path: PathLike, structures: Sequence[Atoms]) -> Iterator[Folder]:
    """Makes or resumes a run's folder. The system lifts its lock when the process ends."""
    folder = Path(path).absolute()  # some calculators change the working directory
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("a")
    except OSError as error:
        raise DeltaceError(f"{path}: cannot be the folder of a run: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DeltaceError(f"{path} is in use by another run of active learning") from None
        _sync(folder.parent)
        try:
            yield Folder(folder, structures)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a calculator's forked workers may outlive the run
