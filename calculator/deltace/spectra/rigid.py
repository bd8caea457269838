"""The motions of a structure that cost no energy: translations and rotations."""

from collections.abc import Iterator

import numpy as np
from ase import Atoms
from numpy.typing import NDArray
from scipy.linalg import null_space
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from vesin import NeighborList

from deltace.arrays import Floats

_OFF_AXIS = 0.05  # Å. Atoms that are together nearer than this to a line are on it.


def rigid_motions(atoms: Atoms, cutoff: float, moving: NDArray[np.bool_]) -> Floats:
    """Independent columns of displacements of the moving atoms, with the others at rest.

    Each piece that is beyond the cutoff of the rest has its own. A piece that reaches its periodic
    images turns only about the direction in which it does so, if that is a single one.
    """
    columns = []
    for members, positions, periods in _pieces(atoms, cutoff):
        arms = positions - positions.mean(axis=0)
        axes = np.eye(3)
        if len(periods):
            is_chain = np.linalg.matrix_rank(periods) == 1
            axes = periods[:1] / np.linalg.norm(periods[0]) if is_chain else axes[:0]
        turns = np.cross(axes[:, None], arms).reshape(len(axes), arms.size).T
        directions, sizes, _ = np.linalg.svd(turns, full_matrices=False)
        shifts = np.tile(np.eye(3), (len(arms), 1)) / np.sqrt(len(arms))
        motions = np.hstack([shifts, directions[:, sizes > _OFF_AXIS]])
        if (held := ~moving[members].repeat(3)).any():
            motions = motions @ null_space(np.linalg.qr(motions[held], mode="r"), rcond=1e-8)
        placed = np.zeros((3 * len(atoms), motions.shape[1]))
        placed[members.repeat(3)] = motions
        columns.append(placed[moving.repeat(3)])
    return np.hstack(columns)


def _pieces(atoms: Atoms, cutoff: float) -> Iterator[tuple[NDArray[np.bool_], Floats, Floats]]:
    """The members of each, their positions joined up, and the lattice vectors that it spans."""
    cell = atoms.cell.complete().array
    pairs = NeighborList(cutoff=cutoff, full_list=True)
    first, second, shifts = pairs.compute(atoms.positions, cell, atoms.pbc, "ijS")
    _, once = np.unique(first * len(atoms) + second, return_index=True)
    bonds = csr_array((once + 1, (first[once], second[once])), shape=(len(atoms),) * 2)
    count, labels = connected_components(bonds)
    images = np.zeros((len(atoms), 3), int)
    for members in (labels == label for label in range(count)):
        order, parents = breadth_first_order(bonds, members.argmax())
        for atom in order[1:]:
            images[atom] = images[parents[atom]] + shifts[bonds[parents[atom], atom] - 1]
        loops = np.unique((images[first] + shifts - images[second])[members[first]], axis=0)
        yield members, (atoms.positions + images @ cell)[members], loops[loops.any(axis=1)] @ cell
