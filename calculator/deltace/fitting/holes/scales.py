"""The energies and forces that are ordinary for a material, from the stiffness of its bonds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltace.data.frame import Frame
from deltace.fitting.holes.surface import Surface

_LINDEMANN = 0.05  # of the spacing: how far atoms move along each axis at the melting point
_PROBE = 0.02  # of the spacing
_PROBES = 12
_SOFTEST = 0.1  # eV/Å², less than in solid argon


class Scales(NamedTuple):
    stiffness: float  #: eV/Å², of one atom in its cage.
    melting: float  #: eV; about kT at the melting point.

    @property
    def force(self) -> float:
        """A component at the melting point."""
        return float(np.sqrt(self.stiffness * self.melting))


def measure_scales(surface: Surface, frames: Sequence[Frame]) -> Scales:
    """From the curvature round the lower half of the frames."""
    generator, spacing = np.random.default_rng(0), surface.pairs.spacing
    several = sorted((frame for frame in frames if len(frame) > 1), key=surface.energy)
    curvatures = []
    for frame in several[: (len(several) + 1) // 2 : 1 + len(several) // (2 * _PROBES)]:
        shift = generator.normal(0, _PROBE * spacing, frame.positions.shape)
        shift -= shift.mean(axis=0)
        ends = [replace(frame, positions=frame.positions + sign * shift) for sign in (1, -1)]
        rise = sum(map(surface.energy, ends)) - 2 * surface.energy(frame)
        curvatures.append(rise * len(frame) / np.sum(shift**2))
    stiffness = max(float(np.median(curvatures or 0)), _SOFTEST)
    return Scales(stiffness, stiffness * (_LINDEMANN * spacing) ** 2)
