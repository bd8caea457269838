"""i-PI's own XYZ, whose comment line holds the cell and the units."""

import re
from collections.abc import Iterator
from typing import Any

from ase import Atoms, units
from ase.cell import Cell

from deltace.data.lines import atom_columns, atom_count, floats, nonblank
from deltace.errors import DataError

_LENGTHS = {"atomic_unit": units.Bohr, "angstrom": 1.0, "ase": 1.0, "nanometer": 10.0}
_ISOTOPES = {"D": 2.014102, "T": 3.016049}


def read_ipi_xyz(lines: Iterator[str]) -> Iterator[Atoms]:
    for line in nonblank(lines):
        count, comment = atom_count(line), next(lines, "")
        info, length, cell_length = ipi_header(comment)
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


def ipi_header(comment: str) -> tuple[dict[str, Any], float, float]:
    """The frame's info, and the units of its positions and of its cell, in Å."""
    stated = dict(re.findall(r"(\w+)\{(\w+)\}", comment))
    quantity = next((key for key in stated if key not in ("cell", "CELL")), None)
    if quantity is None or "cell" not in stated:
        raise DataError("it does not state its units, as in positions{angstrom} cell{angstrom}")
    if quantity not in ("positions", "x_centroid"):
        raise DataError(f"it holds {quantity}, not positions")
    if unknown := {stated[quantity], stated["cell"]} - _LENGTHS.keys():
        raise DataError(f"its unit {min(unknown)} is not one of {', '.join(_LENGTHS)}")
    info = {}
    if found := re.search(r"Step:\s*(\d+)\s+Bead:\s*(\d+)", comment):
        info["timestep"] = int(found[1])
        if quantity == "positions":
            info["bead"] = int(found[2])
    return info, _LENGTHS[stated[quantity]], _LENGTHS[stated["cell"]]
