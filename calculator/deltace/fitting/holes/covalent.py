"""Covalent bonds that never break in the data must be hard to break."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from ase.data import covalent_radii
from ase.geometry import find_mic
from numpy.typing import NDArray

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.holes.relaxation import LARGEST, STEPS, Tether, relaxed
from deltace.fitting.holes.surface import Surface
from deltace.fitting.pairs import REACH, Pairs, bonds

_LARGEST_RADIUS, _LONGEST_BOND = 1.2, 2.0  # Å; leaves out metals, and soft solids such as silicon
_BONDED, _PARTED = 1.3, 1.4  # covalent lengths
_RARE = 1e-3
_STRETCHES = np.array([1.35, 1.7])  # of the bond's length
_COSTS = 3.5 * np.expm1(-2.3 * (_STRETCHES - 1)) ** 2  # eV; the Morse curve of a single bond
_ENOUGH = 0.7  # of such a cost
_PULLED_ATOMS = 1000  # summed over the trials of one search
_FEWEST_ATOMS = 25  # that a trial counts as; small molecules have few kinds of bond
_NUDGE = 0.05  # Å; leads away from planes of symmetry


def unbroken(pairs: Pairs) -> NDArray[np.bool_]:
    """By pair: whether it forms short bonds, and the data has next to none that is half broken."""
    lengths = np.linspace(0, REACH, pairs.histogram.shape[2]) / pairs.covalent[..., None]
    bonded, near = (pairs.histogram.sum(axis=2, where=lengths < end) for end in (_BONDED, _PARTED))
    is_small = covalent_radii[list(pairs.numbers)] <= _LARGEST_RADIUS
    is_short = np.outer(is_small, is_small) & (pairs.covalent <= _LONGEST_BOND)
    return np.asarray(is_short & (near - bonded < _RARE * bonded))


def weak_bonds(
    surface: Surface, frames: Sequence[Frame], generator: np.random.Generator
) -> Iterator[Floats]:
    """Pulls random bonds while all else relaxes. Yields a demand wherever that comes too cheap."""
    pairs = surface.pairs
    limits = unbroken(pairs) * _BONDED * pairs.covalent
    small = [frame for frame in frames if len(frame) <= LARGEST]
    atoms = _PULLED_ATOMS if small and limits.any() else 0
    while atoms > 0:
        frame = small[generator.integers(len(small))]
        atoms -= max(len(frame), _FEWEST_ATOMS)
        i, j, lengths = bonds(frame)
        sites = pairs.sites(frame)
        if not len(covalent := np.flatnonzero((lengths < limits[sites[i], sites[j]]) & (i != j))):
            continue
        first, second = np.array([i, j])[:, generator.choice(covalent)]
        end = rest = relaxed(surface, frame, STEPS)
        direct = rest.positions[second] - rest.positions[first]
        bond, length = find_mic(direct, rest.cell, rest.pbc)
        for stretch, cost in zip(_STRETCHES, _COSTS / len(frame), strict=True):
            nudged = end.positions + generator.normal(0, _NUDGE, end.positions.shape)
            tether = Tether(first, second, bond - direct, stretch * length)
            end = relaxed(surface, replace(end, positions=nudged), STEPS, tether=tether)
            if surface.energy(end) - surface.energy(rest) < _ENOUGH * cost:
                yield surface.form(end, less=cost) - surface.form(rest)
