"""Structures from the files of ASE, LAMMPS and i-PI, one at a time.

A frame's `info` holds the number of its "timestep" and its "bead", if the file gives them.
"""

import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.cell import Cell
from ase.constraints import FixAtoms
from ase.data import chemical_symbols
from ase.io import Trajectory, iread
from ase.io.formats import open_with_compression
from ase.io.lammpsrun import iread_lammps_dump_text
from ase.symbols import symbols2numbers

from deltace.data.extxyz import read_extxyz
from deltace.data.formats import _format, _head
from deltace.data.lines import atom_columns, atom_count, floats, nonblank, read_lines
from deltace.data.reading import blaming
from deltace.errors import DataError, DeltaceError
from deltace.files import PathLike

NO_CELL = "none"
_IPI_LENGTHS = {"atomic_unit": units.Bohr, "angstrom": 1.0, "ase": 1.0, "nanometer": 10.0}
_ISOTOPES = {"D": 2.014102, "T": 3.016049}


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
        if not _head(Path(path)).startswith(b"- of UlmASE-Trajectory"):
            return None
        with open_with_compression(os.fspath(path), "rb") as stream, Trajectory(stream) as frames:
            stated = getattr(frames, "description", None) or {}
        if stated.get("type") == "optimization":
            raise DataError("it is a relaxation, not dynamics")
        if stated.get("timestep") and stated.get("interval", 0) > 0:
            return stated["timestep"] / units.fs, stated["interval"]
    return None


def _open(path: Path, options: FileOptions, is_dynamics: bool) -> Iterator[Atoms]:
    head = _head(path)
    if re.match(rb"\s*\d+\s*#\s*CELL[(\[{]", head):
        return _read_ipi_xyz(read_lines(str(path)))
    is_dump = head.lstrip().startswith(b"ITEM:")
    if is_dump or (format := _format(path, head, options.format)) == "lammps-dump-text":
        return _read_dump(path, head, options.elements)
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
            for atoms in iread_lammps_dump_text(stream, specorder=symbols):
                if symbols and atoms.has("type"):  # ASE goes by a column of masses, if there is one
                    atoms.numbers = np.array(symbols2numbers(symbols))[atoms.arrays["type"] - 1]
                yield atoms
        except IndexError:
            raise DataError(
                "it is cut short, or has more atom types than --elements names"
            ) from None


def _read_extxyz(lines: Iterator[str]) -> Iterator[Atoms]:
    for found in read_extxyz(lines):
        named = {key.lower(): value for key, value in found.values.items()}
        info = _ipi_header(named["ipi_comment"])[0] if "ipi_comment" in named else {}
        for key in ("total_charge", "charge"):
            if key in named and np.ndim(named[key]) == 0:
                info["charge"] = named[key]
        if "timestep" in named and isinstance(named["timestep"], np.integer):
            info["timestep"] = named["timestep"]
        atoms = Atoms(found.numbers, found.positions, cell=found.cell, pbc=found.pbc, info=info)
        if "masses" in named:
            atoms.set_masses(np.ravel(named["masses"]))
        if "move_mask" in named:
            atoms.set_constraint(FixAtoms(mask=~np.all(named["move_mask"], axis=1)))
        yield atoms


def _read_ipi_xyz(lines: Iterator[str]) -> Iterator[Atoms]:
    for line in nonblank(lines):
        count, comment = atom_count(line), next(lines, "")
        info, length, cell_length = _ipi_header(comment)
        if not (found := re.search(r"CELL.abcABC.:((\s+\S+){6})", comment)):
            raise DataError(f"expected i-PI's CELL(abcABC), but found {comment.strip()!r:.60}")
        names, *coordinates = atom_columns(lines, count, 4, "i-PI's XYZ")
        atoms = Atoms(
            ["H" if name in _ISOTOPES else name for name in names],
            floats(coordinates, "positions").T * length,
            cell=Cell.fromcellpar(floats(found[1].split(), "the cell"))[:] * cell_length,
            pbc=True,
            info=info,
        )
        if _ISOTOPES.keys() & names:
            atoms.set_masses([_ISOTOPES.get(name) for name in names])
        yield atoms


def _ipi_header(comment: str) -> tuple[dict[str, Any], float, float]:
    """The frame's info, and the units of its positions and of its cell, in Å."""
    stated = dict(re.findall(r"(\w+)\{(\w+)\}", comment))
    quantity = next((key for key in stated if key not in ("cell", "CELL")), None)
    if quantity is None or "cell" not in stated:
        raise DataError("it does not state its units, as in positions{angstrom} cell{angstrom}")
    if quantity not in ("positions", "x_centroid"):
        raise DataError(f"it holds {quantity}, not positions")
    if unknown := {stated[quantity], stated["cell"]} - _IPI_LENGTHS.keys():
        raise DataError(f"its unit {min(unknown)} is not one of {', '.join(_IPI_LENGTHS)}")
    info = {}
    if found := re.search(r"Step:\s*(\d+)\s+Bead:\s*(\d+)", comment):
        info["timestep"] = int(found[1])
        if quantity == "positions":
            info["bead"] = int(found[2])
    return info, _IPI_LENGTHS[stated[quantity]], _IPI_LENGTHS[stated["cell"]]
