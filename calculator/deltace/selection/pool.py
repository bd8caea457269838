"""Frames that are read once, and kept on disk until some are chosen."""

import os
import pickle
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io.extxyz import per_atom_properties, per_config_properties
from ase.stress import full_3x3_to_voigt_6_stress

from deltace.data import DataOptions, Frame
from deltace.data.ase_formats import record_of
from deltace.data.formats import open_records
from deltace.data.frame import LABELS, LOOSE_SOURCE
from deltace.data.labels import Labeller, Record
from deltace.data.reading import blaming
from deltace.errors import DataError
from deltace.files import PathLike

Sources = PathLike | Atoms | Iterable[PathLike | Atoms]

SOURCE_KEY, INDEX_KEY = "selected_from", "selected_index"

_CONVENTIONS = ["energy_unit", "length_unit", "force_unit", "stress_unit"]
_CONVENTIONS += ["force_sign", "stress_sign", "shear_order"]


class _Entry(NamedTuple):
    record: Record
    source: str
    place: int
    constraints: list[Any]


class Pool:
    """A sequence of frames without labels. `spool` is an empty, private, temporary file."""

    def __init__(self, spool: IO[bytes], options: DataOptions) -> None:
        self._spool, self._options = spool, options
        self._ends = [0]
        self.sizes: list[int] = []  #: The atoms of each frame.
        self.numbers: set[int] = set()  #: The elements of all.

    def __len__(self) -> int:
        return len(self.sizes)

    def extend(self, sources: Sources) -> None:
        """Raises DataError."""
        self._spool.seek(self._ends[-1])
        for entry in _entries(sources, self._options):
            self._ends.append(self._ends[-1] + self._spool.write(pickle.dumps(entry)))
            self.sizes.append(len(entry.record.numbers))
            self.numbers.update(entry.record.numbers.tolist())

    def _entry(self, index: int) -> _Entry:
        self._spool.seek(start := self._ends[index])
        entry: _Entry = pickle.loads(self._spool.read(self._ends[index + 1] - start))
        return entry

    def __getitem__(self, index: int) -> Frame:
        record, source, place, _ = self._entry(index)
        structure = record.numbers, record.positions, record.cell, record.pbc
        return Frame(*structure, source=source, index=place)

    def atoms(self, index: int) -> Atoms:
        """With all its keys, as ASE would read them, and with its origin."""
        record, source, place, constraints = self._entry(index)
        atoms = _atoms_of(record)
        atoms.constraints = constraints
        atoms.info |= {SOURCE_KEY: source, INDEX_KEY: place}
        return atoms


def _entries(sources: Sources, options: DataOptions) -> Iterator[_Entry]:
    if isinstance(sources, str | os.PathLike | Atoms) or not isinstance(sources, Iterable):
        sources = [sources]
    loose = Labeller(LOOSE_SOURCE, options)
    for place, source in enumerate(sources):
        if isinstance(source, Atoms):
            with blaming(lambda: f"{LOOSE_SOURCE}, frame {place}"):  # noqa: B023
                record = _converted(record_of(source, _at_hand(source)), loose, options)
            yield _Entry(record, LOOSE_SOURCE, place, source.constraints)
        elif isinstance(source, str | os.PathLike):
            yield from _file_entries(os.fspath(source), options)
        else:
            raise DataError(f"frames must be paths or ase.Atoms, not {type(source).__name__}")


def _at_hand(atoms: Atoms) -> dict[str, Any]:
    """The calculator's results, if they are for this structure. Nothing is calculated."""
    results = getattr(atoms.calc, "results", None)
    if not results or atoms.calc.check_state(atoms):
        return {}
    return {key: value for key, value in results.items() if value is not None}


def _file_entries(name: str, options: DataOptions) -> Iterator[_Entry]:
    with blaming(lambda: name):
        records, options = open_records(name, options)
    labeller, place = Labeller(name, options), 0
    with blaming(lambda: f"{name}, frame {place}"):
        for record in records:
            yield _Entry(_converted(record, labeller, options), name, place, [])
            place += 1
    if not place:
        with blaming(lambda: name):
            raise DataError("it holds no frames")


def _converted(record: Record, labeller: Labeller, options: DataOptions) -> Record:
    """Checked, and in eV and Å. Labels are looked at only if they have to be converted."""
    frame = labeller.frame(record._replace(values={}), 0)
    values, per_atom = dict(record.values), [*record.per_atom]
    if any(getattr(options, name) for name in _CONVENTIONS):
        frame = labeller.frame(record, 0)
        for label, key in zip(LABELS, frame.conventions.keys, strict=True):
            if key:
                del values[key]
                values[label] = getattr(frame, label)
        per_atom.append("forces")
    return Record(frame.numbers, frame.positions, frame.cell, frame.pbc, values, per_atom)


def _atoms_of(record: Record) -> Atoms:
    atoms = Atoms(record.numbers, record.positions, cell=record.cell, pbc=record.pbc)
    results: dict[str, Any] = {}
    for key, value in record.values.items():
        is_numeric = isinstance(value, int | float | np.number) or (
            isinstance(value, np.ndarray) and value.dtype.kind in "if"
        )
        if key in record.per_atom:
            value = np.array(value[:, 0] if np.shape(value)[1:] == (1,) else value)
            is_result = is_numeric and key in per_atom_properties
            (results if is_result else atoms.arrays)[key] = value
        else:
            if key in ("stress", "virial") and np.size(value) == 9:
                value = np.reshape(value, (3, 3), order="F")  # as extended XYZ has it
                value = full_3x3_to_voigt_6_stress(value) if key == "stress" else value
            (results if is_numeric and key in per_config_properties else atoms.info)[key] = value
    if results:
        atoms.calc = SinglePointCalculator(atoms, **results)
    return atoms
