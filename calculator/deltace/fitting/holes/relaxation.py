"""Takes a structure downhill."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.errors import StructureError
from deltace.fitting.holes.surface import Surface

STEPS = 80  #: Enough to get most of the way.
LARGEST = 200  #: Atoms in a training structure that is worth relaxing.
_SPRING = 100.0  # eV/Å²


class Tether(NamedTuple):
    """A stiff spring between two atoms."""

    first: int
    second: int
    shift: Floats  #: From the second atom to the image of it that is meant.
    length: float

    def pull(self, positions: Floats, forces: Floats) -> float:
        """Adds to the forces, and returns the energy."""
        bond = positions[self.second] + self.shift - positions[self.first]
        length = np.linalg.norm(bond)
        excess = length - self.length
        forces[[self.first, self.second]] += np.outer([1, -1], _SPRING * excess * bond / length)
        return float(_SPRING * excess**2 / 2)


def relaxed(
    surface: Surface, frame: Frame, steps: int, strain: float = 0, tether: Tether | None = None
) -> Frame:
    """The logarithm of its scale may change by `strain`."""
    stiffness = 4 * np.sqrt(len(frame))  # makes the scale about as soft as a position
    lowest = (np.inf, frame)

    def energy_and_slope(x: Floats) -> tuple[float, Floats]:
        nonlocal lowest
        scale = np.exp(x[-1] / stiffness)
        positions = scale * (frame.positions + x[:-1].reshape(-1, 3))
        moved = Frame(frame.numbers, positions, scale * frame.cell, frame.pbc)
        energy, _, forces, virial, _ = surface.evaluator.compute(*moved.structure, False)
        if tether:
            energy += tether.pull(positions, forces)
        if energy < lowest[0]:
            lowest = energy, moved
        return energy, -np.append(scale * forces, virial[:3].sum() / stiffness)

    limits = np.append(np.full(3 * len(frame), np.inf), strain * stiffness)
    with suppress(StructureError):  # a trial step may put one atom on another
        minimize(
            energy_and_slope,
            np.zeros(len(limits)),
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([-limits, limits]),
            options={"maxfun": steps, "gtol": 0.01},
        )
    return lowest[1]
