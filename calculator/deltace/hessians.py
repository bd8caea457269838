"""Hessians, in the forms that scipy, ASE's vibrations and phonopy take."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from ase import Atoms
from ase.vibrations import VibrationsData
from scipy.sparse import bsr_array

from deltace import _core
from deltace.arrays import Floats
from deltace.errors import DeltaceError

if TYPE_CHECKING:
    from phonopy import Phonopy

MAX_DENSE_ATOMS = 10_000  # 7 GB


def sparse_hessian(evaluator: _core.Evaluator, atoms: Atoms) -> bsr_array:
    entries, columns, starts = evaluator.hessian(
        atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc
    )
    return bsr_array((entries.reshape(-1, 3, 3), columns, starts), shape=(3 * len(atoms),) * 2)


def dense_blocks(hessian: bsr_array, rows: Sequence[int], columns: Sequence[int]) -> Floats:
    """The blocks of some atoms, by [row, axis, column, axis]. No column may be named twice."""
    if len(rows) * len(columns) > MAX_DENSE_ATOMS**2:
        raise DeltaceError(
            f"a dense Hessian of {len(rows)} × {len(columns)} atoms would take "
            f"{72e-9 * len(rows) * len(columns):.0f} GB; use get_hessian(atoms, sparse=True)"
        )
    places = np.full(hessian.shape[0] // 3, -1)
    places[list(columns)] = range(len(columns))
    dense = np.zeros((len(rows), 3, len(columns), 3))
    for target, row in zip(dense, rows, strict=True):
        stored = slice(*hessian.indptr[row : row + 2])
        place = places[hessian.indices[stored]]
        target.swapaxes(0, 1)[place[place >= 0]] = hessian.data[stored][place >= 0]
    return dense


def vibrations(
    evaluator: _core.Evaluator, atoms: Atoms, indices: Sequence[int] | None
) -> VibrationsData:
    if indices is None:
        indices = VibrationsData.indices_from_constraints(atoms)
    given, count = np.asarray(indices), len(atoms)
    if given.size == 0:
        raise DeltaceError("no atom is free to vibrate")
    if (
        given.ndim != 1
        or given.dtype.kind not in "iu"
        or not all(-count <= k < count for k in given)
    ):
        raise DeltaceError(f"indices must be a list of atoms from 0 to {count - 1}, not {given}")
    # ASE puts the modes back on the atoms in increasing order, whatever that of the indices.
    moving = np.unique(given % count).tolist()
    if len(moving) < len(given):
        raise DeltaceError(f"indices name an atom more than once: {given}")
    hessian = dense_blocks(sparse_hessian(evaluator, atoms), moving, moving)
    return VibrationsData(atoms, hessian, moving)


def force_constants(evaluator: _core.Evaluator, phonon: "Phonopy") -> Floats:
    from phonopy.interface.calculator import get_force_constant_conversion_factor
    from phonopy.physical_units import get_calculator_physical_units

    supercell, length = (
        phonon.supercell,
        get_calculator_physical_units(phonon.calculator).distance_to_A,
    )
    atoms = Atoms(
        supercell.numbers, supercell.positions * length, cell=supercell.cell * length, pbc=True
    )
    rows = phonon.primitive.p2s_map.tolist()
    blocks = dense_blocks(sparse_hessian(evaluator, atoms), rows, range(len(atoms)))
    factor = get_force_constant_conversion_factor("eV/angstrom^2", phonon.calculator)
    return np.ascontiguousarray(factor * blocks.swapaxes(1, 2))
