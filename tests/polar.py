"""Small seeded data sets whose responses come from formulas that know nothing of deltace."""

from functools import cache

import numpy as np
from ase import Atoms
from ase.build import bulk, molecule
from scipy.spatial.transform import Rotation
from vesin import ase_neighbor_list

REACH = 3.5
PULL = {1: 0.0, 8: 0.7, 11: 0.0, 17: 0.9}  # on electrons
IONS = {11: 1.0, 17: -1.0}


def _bonds(atoms):
    i, j, vectors = ase_neighbor_list("ijD", atoms, REACH) if atoms.pbc.any() else _all_pairs(atoms)
    r = np.linalg.norm(vectors, axis=1)
    return i, j, vectors, r, np.maximum(1 - (r / REACH) ** 2, 0) ** 3 / r**2


def _all_pairs(atoms):
    i, j = np.nonzero(~np.eye(len(atoms), dtype=bool))
    return i, j, atoms.positions[j] - atoms.positions[i]


def dipole(atoms):
    """Charge flows along bonds, more to crowded atoms. An ion's charge is on its first atom."""
    i, j, vectors, _, strength = _bonds(atoms)
    pull = np.array([PULL[z] for z in atoms.numbers])
    crowding = np.bincount(i, strength, len(atoms))
    flows = np.maximum(pull[i] - pull[j], 0) * strength * (0.8 + 0.1 * crowding[i])
    fixed = np.array([IONS.get(z, 0.0) for z in atoms.numbers])
    fixed[0] += atoms.info.get("charge", 0)
    return flows @ vectors + fixed @ atoms.positions


def born(atoms):
    charges = np.zeros((len(atoms), 3, 3))
    for atom, axis in np.ndindex(len(atoms), 3):
        for step in (1e-4, -1e-4):
            moved = atoms.copy()
            moved.positions[atom, axis] += step
            charges[atom, :, axis] += dipole(moved) / step / 2
    return charges


def polarizability(atoms):
    *_, vectors, r, strength = _bonds(atoms)
    along = (vectors.T * strength / r) @ vectors
    return 0.02 * len(atoms) * np.eye(3) + 0.01 * along + 0.003 * strength.sum() * np.eye(3)


def with_responses(atoms, with_born=False):
    atoms.info |= {"dipole": dipole(atoms), "polarizability": polarizability(atoms)}
    if with_born:
        atoms.arrays["born_effective_charges"] = born(atoms).reshape(-1, 9)
    return atoms


def water(rng, is_ion=False):
    atoms = molecule("NH3" if is_ion else "H2O")
    atoms.numbers[0] = 8
    atoms.positions = Rotation.random(rng=rng).apply(atoms.positions - atoms.positions[0])
    atoms.rattle(0.04, rng=rng)
    return atoms


def copies(frames):
    return [atoms.copy() for atoms in frames]


@cache
def clusters(count=40, seed=0, ions=False, with_born=False):
    """Single molecules and pairs, far from the origin. With `ions`, half hold an H3O+."""
    rng, frames = np.random.default_rng(seed), []
    for k in range(count):
        atoms = water(rng, is_ion := ions and k % 4 < 2)
        if k % 2:
            other = water(rng)
            other.translate(Rotation.random(rng=rng).apply([rng.uniform(3.0, 4.5), 0, 0]))
            atoms += other
        atoms.translate(rng.normal(size=3) * 5)
        atoms.info = {"charge": 1} if is_ion else {}
        frames.append(with_responses(atoms, with_born))
    return tuple(frames)


def _seeded(make):
    """From a function that makes one structure, one that makes a labelled set."""

    @cache
    def frames(count=24, seed=0, with_born=False):
        rng = np.random.default_rng(seed)
        return tuple(with_responses(make(rng), with_born) for _ in range(count))

    return frames


@_seeded
def liquid(rng):
    """Eight whole molecules in a slanted cell."""
    atoms = Atoms(cell=6.8 * (np.eye(3) + 0.03 * rng.normal(size=(3, 3))), pbc=True)
    for place in np.ndindex(2, 2, 2):
        one = water(rng)
        one.translate(np.array(place) / 2 @ atoms.cell + 0.1 * rng.normal(size=3))
        atoms += one
    return atoms


@_seeded
def salt(rng):
    """Sodium and chlorine on a shaken lattice in any order, as if they had diffused."""
    atoms = bulk("NaCl", "rocksalt", 5.8).repeat(2)
    atoms.numbers = rng.permutation(atoms.numbers)
    atoms.rattle(0.2, rng=rng)
    return atoms


def scrambled(frames, seed=0):
    """Shifted and wrapped, with each dipole on another branch."""
    rng, frames = np.random.default_rng(seed), copies(frames)
    for atoms in frames:
        atoms.translate(rng.normal(size=3) * 3)
        atoms.wrap()
        atoms.info["dipole"] = (
            atoms.info["dipole"] + rng.integers(-3, 4, 3) * atoms.pbc @ atoms.cell
        )
    return frames
