"""Dimers, crystals and training structures under uniform scaling must have a single well."""

from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np
from ase import Atoms
from ase.build import bulk

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.holes.scales import Scales
from deltace.fitting.holes.surface import Surface, scaled
from deltace.fitting.pairs import Pairs, bonds
from deltace.fitting.repulsion import SWITCH_END, SWITCH_START

_STEP = 0.015  # in the logarithm of the scale
_LATTICES = ("fcc", "bcc", "sc", "diamond")
_LEAST_RISE = 0.3  # eV per atom and unit of that logarithm, on the way in
# That slope grows as in a solid of a tenth of the stiffness, over so much of the logarithm. A
# flatter curve could hide a well between two steps.
_SOFTNESS, _STEEPENING = 0.1, 0.2
_FREE_STEPS = 2  # on each side of the well


def _frame(atoms: Atoms) -> Frame:
    return Frame(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc)


def simple_structures(pairs: Pairs) -> Iterator[Frame]:
    """All dimers, the common lattices of each element, and an alloy's simplest compounds."""
    for numbers in combinations_with_replacement(pairs.numbers, 2):
        yield _frame(Atoms(numbers, [[0, 0, 0], [0, 0, 2]]))
    for symbol in pairs.symbols:
        for lattice in _LATTICES[: 4 if len(pairs.numbers) <= 4 else 2]:
            yield _frame(bulk(symbol, lattice, a=4.0))
        if len(pairs.numbers) == 1 or pairs.is_alloy:
            yield _frame(bulk(symbol, "hcp", a=4.0))
    for first, second in combinations(pairs.symbols, 2) if pairs.is_alloy else ():
        yield _frame(bulk(first + second, "cesiumchloride", a=4.0))


def _well(energies: Floats, allowed: Sequence[bool]) -> int:
    """The place for a minimum at which the curve is nearest to having no other."""
    rises = np.diff(energies)
    before = np.append(0, np.maximum(rises, 0).cumsum())
    after = np.append(np.maximum(-rises, 0)[::-1].cumsum()[::-1], 0)
    return int(np.where(allowed, before + after, np.inf).argmin())


def single_well(surface: Surface, scales: Scales, frame: Frame) -> list[Floats]:
    """Demands, from where only the repulsion is left, to where the atoms are apart."""
    pairs = surface.pairs
    i, j, distances = bonds(frame)
    if not len(distances):
        return []
    sites = pairs.sites(frame)
    touching = (pairs.inner[sites[i], sites[j]] / distances).max()
    apart = (surface.cutoffs[sites[i], sites[j]] / distances).max()
    loosest = max(1.6 * touching, 1.3 * pairs.spacing / distances.min())

    frames, allowed, logarithms = [], [], []
    factor = apart
    while factor > 0.4 * touching:
        frames.append(scaled(frame, factor))
        logarithms.append(np.log(factor))
        crowding = surface.crowding(frames[-1])
        allowed.append(touching <= factor <= loosest and crowding.max() <= 1)
        if crowding.min() > SWITCH_END:
            break
        finer = 3 if crowding.max() > SWITCH_START else 1  # the switch is steep
        factor *= np.exp(-_STEP / finer)
    forms = np.array([*map(surface.form, frames)])
    well = _well(forms @ surface.point, allowed)
    rises = np.diff(forms, axis=0)
    inwards = logarithms[well] - np.array(logarithms[well:])
    curvature = _SOFTNESS * scales.stiffness * pairs.spacing**2
    slopes = _LEAST_RISE + curvature * np.minimum(inwards[:-1], _STEEPENING)
    rises[well:, -1] -= slopes * np.diff(inwards)
    return [*-rises[: max(well - _FREE_STEPS, 0)], *rises[well + _FREE_STEPS :]]
