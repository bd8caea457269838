"""Frames, groups and files whose energies lie far from the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from deltace.arrays import Floats
from deltace.data.frame import compositions, grouped
from deltace.data.probe import MOST_SOURCES, Belief, Case, by_group

# In eV per atom.
_WILD = 1.0
_LEAST_SHIFT = 0.5  # between like structures
_UNLIKE_SHIFT = 3.5  # more, between structures with nothing in common


def _per_atom(cases: Sequence[Case]) -> tuple[Floats, Floats, Floats]:
    """The share of each element, the probe's rows and the energies."""
    sizes = np.array([[len(case.frame)] for case in cases])
    table = np.array([[*case.energy_row, case.frame.energy] for case in cases]) / sizes
    return compositions([case.frame for case in cases]) / sizes, table[:, :-1], table[:, -1]


def _zeros(shares: Floats, energies: Floats) -> Floats:
    """Each element's energy, by least absolute deviations, which a minority does not sway."""
    dual = linprog(-energies, A_eq=shares.T, b_eq=np.zeros(shares.shape[1]), bounds=(-1, 1))
    return -np.array(dual.eqlin.marginals) if dual.success else np.zeros(shares.shape[1])


def without_wild_energies(cases: Sequence[Case]) -> list[Case]:
    """Frames that lie far from the rest of their file or group lose their energy."""
    known = [case for case in cases if case.frame.energy is not None]
    wild = set()
    for part in [*grouped(known, lambda case: case.frame.source).values(), *by_group(known)]:
        if len(part) > 2:
            shares, _, energies = _per_atom(part)
            errors = np.abs(energies - shares @ _zeros(shares, energies))
            wild |= {part[k] for k in np.flatnonzero(errors > _WILD + 20 * np.median(errors))}
    return [replace(c, frame=replace(c.frame, energy=None)) if c in wild else c for c in cases]


def energy_shifts(belief: Belief, cases: Sequence[Case]) -> Iterator[tuple[list[Case], float]]:
    """Files, and then groups, that lie further from the rest than the probe can be wrong.

    Each comes with its shift in eV per atom.
    """
    known = [case for case in cases if case.frame.energy is not None and len(case.frame) > 1]
    if not known:
        return
    shares, rows, energies = _per_atom(known)
    errors = energies - rows @ belief.weights
    errors = np.abs(errors - shares @ _zeros(shares, errors))
    for parts in (list(grouped(known, lambda case: case.frame.source).values()), by_group(known)):
        masks = [np.array([case in part for case in known]) for part in map(set, parts)]
        masks.sort(key=lambda inside: -np.median(errors[inside]))
        for inside in masks[:MOST_SOURCES]:
            if np.median(errors[inside]) < _LEAST_SHIFT or inside.all():
                break
            if shift := _shift(belief, shares, rows, energies, inside):
                yield [known[k] for k in np.flatnonzero(inside)], shift


def _shift(
    belief: Belief, shares: Floats, rows: Floats, energies: Floats, inside: NDArray[np.bool_]
) -> float:
    """Of the frames inside from the others, or 0 unless three quarters of them clearly show it."""
    rest = np.flatnonzero(~inside)
    # Only compositions that are mixtures of the others' can be compared.
    mixing = shares @ np.linalg.pinv(shares[rest], rcond=1e-3)
    comparable = np.abs(mixing @ shares[rest] - shares).max(axis=1) < 1e-6
    if not len(own := np.flatnonzero(inside & comparable)):
        return 0.0
    predicted = rows @ belief.weights
    energies = energies - shares @ _zeros(shares[rest], (energies - predicted)[rest])
    errors = energies - predicted

    lengths = np.linalg.norm(rows, axis=1) + 1e-12
    distances = cdist(rows[own], rows[rest]) / np.maximum(lengths[own, None], lengths[rest])
    # The probe bridges small differences of structure well, but not those of composition.
    distances = distances**3 + cdist(shares[own], shares[rest], "cityblock")
    nearest = rest[distances.argmin(axis=1)]
    limits = _LEAST_SHIFT + _UNLIKE_SHIFT * np.minimum(distances.min(axis=1), 1)
    limits += 5 * belief.doubt(rows[own] - rows[nearest])
    limits *= np.abs(mixing[own]).sum(axis=1)  # 1, unless the composition is extrapolated
    # The shift must show against all others and against the most like, with and without the probe.
    shifts = [errors[own], errors[own] - errors[nearest], energies[own] - energies[nearest]]
    shift = float(np.median(errors[own]))
    return (
        shift
        if np.mean(np.min(np.sign(shift) * np.array(shifts), axis=0) > limits) >= 0.75
        else 0.0
    )
