"""Structures that come through ASE: Atoms, its file formats, and n2p2's input.data."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TextIO

import numpy as np
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.singlepoint import SinglePointCalculator
from ase.db import connect
from ase.io import iread
from ase.io.extxyz import per_atom_properties
from ase.io.lammpsrun import iread_lammps_dump_text
from ase.io.runner.reader import read_runnerdata
from ase.io.runner.runneratoms import Units
from ase.symbols import symbols2numbers

from deltace.data.frame import LABELS, RESPONSES
from deltace.data.labels import Record
from deltace.data.lines import atom_count, nonblank
from deltace.errors import DataError


def _calculated(atoms: Atoms) -> dict[str, Any]:
    """What the calculator gives, with no constraint applied."""
    if (calculator := atoms.calc) is None:
        return {}
    if isinstance(calculator, SinglePointCalculator):
        if changes := {"positions", "numbers", "cell"} & {*calculator.check_state(atoms, 1e-8)}:
            raise DataError(f"its {' and '.join(sorted(changes))} changed after it was labelled")
        return _stored(atoms)
    results = {}
    for label in LABELS if atoms.cell.rank == 3 else ("energy", "forces"):
        try:
            results[label] = calculator.get_property(label, atoms)
        except PropertyNotImplementedError:
            continue
    # Responses can cost far more, so only those count that the calculator has at hand.
    stored = getattr(calculator, "results", {})
    return results | {label: stored[label] for label in RESPONSES if label in stored}


def record_of(atoms: Atoms, results: dict[str, Any] | None = None) -> Record:
    """`results` stand in for those of the calculator."""
    arrays = {k: v for k, v in atoms.arrays.items() if k not in ("numbers", "positions")}
    values = {str(key): value for key, value in (atoms.info | arrays).items() if value is not None}
    for key, value in (_calculated(atoms) if results is None else results).items():
        name = f"calculator_{key}" if key in values else key
        values[name] = value
        if key in per_atom_properties:
            arrays[name] = value
    return Record(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, values, [*arrays])


def read_with_ase(path: str, format: str, **options: Any) -> Iterator[Record]:
    images = iread(path, ":", format, parallel=False, do_not_split_by_at_sign=True, **options)
    for atoms in images:
        yield record_of(atoms, _stored(atoms))


def read_typed_dump(stream: TextIO, elements: Sequence[str] | None) -> Iterator[Atoms]:
    """Given elements count. ASE would rather go by a column of masses, and take ¹⁸O for F."""
    for atoms in iread_lammps_dump_text(stream, specorder=elements):
        if elements and atoms.has("type"):
            atoms.numbers = np.array(symbols2numbers(elements))[atoms.arrays["type"] - 1]
        yield atoms


def read_lammps_dump(lines: Iterator[str], elements: Sequence[str] | None) -> Iterator[Record]:
    """ASE gets one frame at a time: it would hold them all, and not notice a cut in the last."""
    block, count = [], 0
    for line in (lines := nonblank(lines)):
        block.append(line)
        if line.startswith("ITEM: NUMBER OF ATOMS"):
            block.append(f"{(count := atom_count(next(lines, '')))}\n")
        elif line.startswith("ITEM: ATOMS"):
            if len(rows := list(islice(lines, count))) < count:
                raise DataError(f"the file ends after {len(rows)} of the frame's {count} atoms")
            text = io.StringIO("".join(block + rows))
            (atoms,) = read_typed_dump(text, elements)
            # Beside forces, ASE makes up an energy of zero.
            yield record_of(atoms, {k: v for k, v in _stored(atoms).items() if k != "energy"})
            block = []
    if block:
        raise DataError("the file ends before the frame's atoms")


def read_database(path: str, format: str) -> Iterator[Record]:
    """With each row's own keys and data, which ase.io leaves out."""
    kind = "json" if format == "json" else "aselmdb" if path.endswith(".aselmdb") else "db"
    for row in connect(path, kind, use_lock_file=False, serial=True).select():
        atoms = row.toatoms()
        atoms.info |= row.key_value_pairs | dict(row.data)
        yield record_of(atoms, _stored(atoms))


def _stored(atoms: Atoms) -> dict[str, Any]:
    results = atoms.calc.results if atoms.calc else {}
    return {key: value for key, value in results.items() if value is not None}


def read_n2p2(lines: Iterator[str]) -> Iterator[Record]:
    """In the file's units. ASE gets one frame at a time, as it would not notice a missing end."""
    block: list[str] = []
    for line in nonblank(lines):
        word, *rest = line.split()
        word = word.lower()
        if word == "comment" or word.startswith("#"):
            continue
        if (word == "begin") == bool(block):
            raise DataError(
                f"expected {'end' if block else 'begin'}, but found {line.strip()!r:.60}"
            )
        if word == "begin":
            rest = [field for field in rest if not field.lower().startswith("set=")]
        if word == "atom":
            rest[3:4] = map(str.capitalize, rest[3:4])
        block.append(" ".join([word, *rest]) + "\n")
        if word == "end":
            text = io.StringIO("".join(block))
            (atoms,) = read_runnerdata(text, slice(None), Units.ASE, Units.ASE)
            yield record_of(atoms, _stored(atoms))
            block = []
    if block:
        raise DataError("the file ends before the frame's end")
