"""What symmetry demands of a molecule's Born charges: a rotation only turns its dipole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deltace.arrays import Floats
from deltace.data.boxes import molecules_in
from deltace.data.frame import BORN, Frame, Reading, grouped
from deltace.data.options import BORN_ORDERS
from deltace.data.responses import born_manner

_MOST_FRAMES = 200
_CLEARLY = 5.0  # times smaller a violation
_LEAST_VIOLATION = 0.005  # e Å


def implied_dipole(frame: Frame, charges: Floats) -> tuple[Floats, float]:
    """A molecule's dipole about its centroid, and by how much the charges break the rule.

    With sums over atoms, Z_ab r_c - Z_ac r_b = δ_ab μ_c - δ_ac μ_b: nine equations for three.
    """
    moments = np.einsum("iab,ic->abc", charges, frame.positions - frame.positions.mean(axis=0))
    turns = moments - moments.swapaxes(1, 2)
    dipole = np.einsum("aac->c", turns) / 2
    expected = np.multiply.outer(np.eye(3), dipole)
    return dipole, float(np.linalg.norm(turns - expected + expected.swapaxes(1, 2)))


def is_transposed(frames: Sequence[Frame]) -> bool | None:
    """Whether the molecules' Born charges obey the rule only when transposed; None if unclear."""
    given = [frame for frame in frames if frame.born_effective_charges is not None]
    violations = [
        [implied_dipole(frame, charges)[1] for charges in (z, z.swapaxes(1, 2))]
        for frame in molecules_in(given[:: 1 + len(given) // _MOST_FRAMES])
        for z in [np.asarray(frame.born_effective_charges)]
    ]
    as_read, transposed = np.median(violations, axis=0) if violations else (0.0, 0.0)
    if max(as_read, transposed) < max(_CLEARLY * min(as_read, transposed), _LEAST_VIOLATION):
        return None
    return bool(transposed < as_read)


def with_born_order(frames: list[Frame]) -> list[Frame]:
    """Where no option gave a source's order of indices, and its molecules prove it, in that one."""
    unsure = (f for f in frames if (reading := f.reading(BORN)) and reading.is_assumed)
    proven = {
        frame: _in_order(frame, transposed)
        for part in grouped(unsure, lambda frame: frame.source).values()
        if (transposed := is_transposed(part)) is not None
        for frame in part
    }
    return [proven.get(frame, frame) for frame in frames] if proven else frames


def _in_order(frame: Frame, transposed: bool) -> Frame:
    manner = f"{born_manner(BORN_ORDERS[transposed])} (by the rotational sum rule)"
    readings = tuple(
        Reading(BORN, reading.key, manner) if reading.label == BORN else reading
        for reading in frame.conventions.responses
    )
    charges = frame.born_effective_charges
    return replace(
        frame,
        born_effective_charges=np.swapaxes(np.asarray(charges), 1, 2) if transposed else charges,
        conventions=frame.conventions._replace(responses=readings),
    )
