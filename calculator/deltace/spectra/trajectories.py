"""Structures from the files of ASE, LAMMPS and i-PI, one at a time.

A frame's `info` holds the number of its "timestep" and its "bead", if the file gives them.
"""

import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.cell import Cell
from ase.constraints import FixAtoms
from ase.data import chemical_symbols
from ase.io import Trajectory, iread
from ase.io.formats import open_with_compression

from deltace.data.ase_formats import read_typed_dump
from deltace.data.extxyz import read_extxyz
from deltace.data.formats import format_of, head_of
from deltace.data.ipi_xyz import ipi_header, read_ipi_xyz
from deltace.data.lines import read_lines
from deltace.data.reading import blaming
from deltace.errors import DataError, DeltaceError
from deltace.files import PathLike
from deltace.responses import charge_keys_in

NO_CELL = "none"


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """What a file may not say itself. `cell` is three lengths, with or without three angles."""

    format: str | None = None
    elements: Sequence[str] | None = None
    cell: Sequence[float] | str | None = None

    def __post_init__(self) -> None:
        for symbol in self.elements or ():
            if str(symbol).capitalize() not in chemical_symbols[1:]:
                raise DeltaceError(f"elements: {symbol!r} is not a chemical symbol")

    def box(self) -> Cell | None:
        if self.cell is None or (isinstance(self.cell, str) and self.cell.lower() == NO_CELL):
            return None
        try:
            numbers = np.array(self.cell, float)
            if numbers.shape in ((3,), (6,)) and ((numbers > 0) & (numbers < 1e6)).all():
                box: Cell = Cell.new(numbers)
                return box
        except (AssertionError, TypeError, ValueError):  # ASE asserts that the angles fit
            pass
        raise DeltaceError(
            f"a cell is three lengths in Å, with or without three angles in degrees, or "
            f"{NO_CELL!r}; not {self.cell!r}"
        )


def read_structures(
    path: PathLike, options: FileOptions, *, is_dynamics: bool = True
) -> Iterator[Atoms]:
    """One structure in plain XYZ is a molecule, but some programs write dynamics in cells so."""
    name, count, box = os.fspath(path), 0, options.box()
    with blaming(lambda: name):
        frames = _open(Path(name).absolute(), options, is_dynamics)
    with blaming(lambda: f"{name}, frame {count}"):
        for atoms in frames:
            if options.cell is not None and atoms.pbc.any():
                raise DataError("it has a cell of its own, so leave out --cell")
            if box is not None:
                atoms.cell, atoms.pbc = box, True
            yield atoms
            count += 1
    if not count:
        raise DataError(f"{name}: it holds no frames")


def stated_timing(path: PathLike) -> tuple[float, int] | None:
    """The time step in fs and the steps between frames, if ASE's dynamics wrote them down."""
    with blaming(lambda: os.fspath(path)):
        if not head_of(Path(path)).startswith(b"- of UlmASE-Trajectory"):
            return None
        with open_with_compression(os.fspath(path), "rb") as stream, Trajectory(stream) as frames:
            stated = getattr(frames, "description", None) or {}
        if stated.get("type") == "optimization":
            raise DataError("it is a relaxation, not dynamics")
        if stated.get("timestep") and stated.get("interval", 0) > 0:
            return stated["timestep"] / units.fs, stated["interval"]
    return None


def _open(path: Path, options: FileOptions, is_dynamics: bool) -> Iterator[Atoms]:
    head = head_of(path)
    is_dump = head.lstrip().startswith(b"ITEM:")
    if is_dump or (format := format_of(path, head, options.format)) == "lammps-dump-text":
        return _read_dump(path, head, options.elements)
    if format == "i-pi":
        return read_ipi_xyz(read_lines(str(path)))
    if format == "extxyz":
        is_plain = not re.search(rb"(?i)\b(lattice|pbc)\s*=", head)
        if is_plain and is_dynamics and options.cell is None:
            raise DataError(
                "plain XYZ does not say whether it is periodic. Give --cell A B C, with the angles "
                f"if they are not 90°, or --cell {NO_CELL} for a molecule"
            )
        return _read_extxyz(read_lines(str(path)))
    if format == "proteindatabank" and b"Bead:" in head:
        raise DataError('PDB has too few digits for a spectrum: give i-PI format="xyz" or "ase"')
    if format == "lammps-dump-binary":
        raise DataError("binary dumps are not read: convert it with LAMMPS' tool binary2txt")
    return iread(str(path), ":", format, parallel=False, do_not_split_by_at_sign=True)


def _read_dump(path: Path, head: bytes, elements: Sequence[str] | None) -> Iterator[Atoms]:
    """`ase.io.iread` would hold all of the frames."""
    found = re.search(rb"ITEM: ATOMS(.*)", head)
    columns = found[1].split() if found else []
    if b"id" not in columns:
        raise DataError("the dump needs the column id, since LAMMPS changes the order of its atoms")
    if b"element" not in columns and not elements:
        raise DataError("it numbers its atom types; name them in order with --elements")
    with io.TextIOWrapper(open_with_compression(str(path), "rb"), "utf-8") as stream:
        symbols = [symbol.capitalize() for symbol in elements or ()]
        try:
            yield from read_typed_dump(stream, symbols)
        except IndexError:
            raise DataError(
                "it is cut short, or has more atom types than --elements names"
            ) from None


def _read_extxyz(lines: Iterator[str]) -> Iterator[Atoms]:
    for found in read_extxyz(lines):
        named = {key.lower(): value for key, value in found.values.items()}
        info = ipi_header(named["ipi_comment"])[0] if "ipi_comment" in named else {}
        info |= {key: named[key] for key in charge_keys_in(named)}
        if "timestep" in named and isinstance(named["timestep"], np.integer):
            info["timestep"] = named["timestep"]
        atoms = Atoms(found.numbers, found.positions, cell=found.cell, pbc=found.pbc, info=info)
        if "masses" in named:
            atoms.set_masses(np.ravel(named["masses"]))
        if "move_mask" in named:
            atoms.set_constraint(FixAtoms(mask=~np.all(named["move_mask"], axis=1)))
        yield atoms
