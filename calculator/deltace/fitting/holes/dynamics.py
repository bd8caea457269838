"""Short, hot Langevin runs of many structures at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.holes.scales import Scales
from deltace.model import Model

_STEP = 0.2  # radians of a typical vibration
_FRICTION = 0.03  # the share of its velocity that an atom loses in a step
_FASTEST = 4.0  # thermal velocities; the limit keeps a run going where the model is wild


class Visit(NamedTuple):
    """The notable moments of one structure in one stretch of a run."""

    lowest: Frame  #: In energy.
    roughest: Frame  #: With the largest force.


@dataclass(frozen=True)
class Dynamics:
    """All masses are 1, since they do not bear on which structures are visited."""

    scales: Scales
    generator: np.random.Generator
    threads: int

    def _steps(
        self, model: Model, starts: Sequence[Frame], heats: Floats
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Positions, energies and forces, with the atoms of all structures in a row."""
        evaluator = model.many_evaluator(threads=self.threads, skin=1.0)
        counts, labels = np.array([*map(len, starts)]), range(len(starts))
        numbers = np.concatenate([frame.numbers for frame in starts])
        positions = np.concatenate([frame.positions for frame in starts])
        boxes = np.array([f.cell for f in starts]), np.array([f.pbc for f in starts])
        step, velocities = _STEP / np.sqrt(self.scales.stiffness), np.zeros_like(positions)
        for speed in np.sqrt(self.scales.melting * heats):
            energies, _, forces, _ = evaluator.compute(counts, numbers, positions, *boxes, labels)
            yield positions, energies, forces
            velocities = (velocities + step * forces) * np.sqrt(1 - 2 * _FRICTION)
            velocities += self.generator.normal(0, speed * np.sqrt(2 * _FRICTION), positions.shape)
            velocities = velocities.clip(-_FASTEST * speed, _FASTEST * speed)
            positions = positions + step * velocities

    def ends(self, model: Model, starts: Sequence[Frame], heats: Floats) -> list[Frame]:
        """`heats` has the temperature of each step, in melting points."""
        *_, (positions, _, _) = self._steps(model, starts, heats)
        parts = np.split(positions, np.cumsum([*map(len, starts)])[:-1])
        return [replace(start, positions=part) for start, part in zip(starts, parts, strict=True)]

    def visits(
        self, model: Model, starts: Sequence[Frame], heats: Floats, stretches: int
    ) -> list[list[Visit]]:
        """By [start, stretch]."""
        steps = self._steps(model, starts, heats)
        positions, energies, forces = map(np.array, zip(*steps, strict=True))
        first, visits = 0, []
        for start, own_energies in zip(starts, energies.T, strict=True):
            own = slice(first, first := first + len(start))
            scores = np.array([-own_energies, np.abs(forces[:, own]).max(axis=(1, 2))])
            visits.append(
                [
                    Visit(*(replace(start, positions=positions[k, own].copy()) for k in best))
                    for part in np.array_split(np.arange(len(heats)), stretches)
                    for best in [part[scores[:, part].argmax(axis=1)]]
                ]
            )
        return visits
