"""Relaxes random structures, to find any that lie far below the ground states of the data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.optimize import linprog, minimize

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.errors import StructureError
from deltace.fitting.holes.surface import Surface

_STEPS = 80
_SETTLING = 0.3  # Å that an atom of a training structure may move to reach its ground state
_DEPTH = 0.05  # eV per atom below the ground state that make a hole
_LIFT = 0.15  # eV per atom above the ground state to which a hole is filled
_MOST_ATOMS = 200  # in a training structure that is relaxed


def relaxed(
    surface: Surface, frame: Frame, steps: int, reach: float = np.inf, strain: float = 0
) -> Frame:
    """Atoms move by at most `reach` along each axis, and the scale's logarithm by `strain`."""
    stiffness = 4 * np.sqrt(len(frame))  # makes the scale about as soft as a position
    lowest = (np.inf, frame)

    def energy_and_slope(x: Floats) -> tuple[float, Floats]:
        nonlocal lowest
        scale = np.exp(x[-1] / stiffness)
        positions = scale * (frame.positions + x[:-1].reshape(-1, 3))
        moved = Frame(frame.numbers, positions, scale * frame.cell, frame.pbc)
        energy, _, forces, virial, _ = surface.evaluator.compute(*moved.structure, False)
        if energy < lowest[0]:
            lowest = energy, moved
        return energy, -np.append(scale * forces, virial[:3].sum() / stiffness)

    limits = np.append(np.full(3 * len(frame), reach), strain * stiffness)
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


class Search:
    def __init__(self, surface: Surface, frames: Sequence[Frame]) -> None:
        self._surface, self._frames = surface, frames
        self._generator = np.random.default_rng(0)
        lowest: dict[tuple[float, ...], Frame] = {}
        for frame in sorted(frames, key=surface.energy):
            lowest.setdefault(tuple(surface.pairs.composition(frame) / len(frame)), frame)
        self._shares = np.array([*lowest])
        self._lowest = [*lowest.values()]
        self._energies = np.array([*map(surface.energy, self._lowest)])
        self._settled: dict[Frame, Floats] = {}
        self._grounds: dict[tuple[float, ...], Floats | None] = {}

    def _settled_form(self, frame: Frame) -> Floats:
        if frame not in self._settled:
            self._settled[frame] = self._surface.form(
                relaxed(self._surface, frame, _STEPS, _SETTLING)
            )
        return self._settled[frame]

    def _ground(self, frame: Frame) -> Floats | None:
        """The form of the data's convex hull at this composition; None if it is outside."""
        shares = tuple(self._surface.pairs.composition(frame) / len(frame))
        if shares not in self._grounds:
            mixture, self._grounds[shares] = (
                linprog(self._energies, A_eq=self._shares.T, b_eq=shares),
                None,
            )
            if mixture.success:
                used = np.flatnonzero(mixture.x > 1e-9)
                forms = [self._settled_form(self._lowest[place]) for place in used]
                self._grounds[shares] = mixture.x[used] @ forms
        return self._grounds[shares]

    def shaken(self, frame: Frame, spread: float) -> Frame:
        noise = self._generator.normal(0, spread, (len(frame), 3))
        return replace(frame, positions=frame.positions + noise)

    def random_structure(self) -> Frame:
        """A shaken training structure, or its atoms at random in a small, dense cell."""
        generator, pairs = self._generator, self._surface.pairs
        seed = self._frames[int(generator.integers(len(self._frames)))]
        if len(seed) <= _MOST_ATOMS and generator.random() < (0.15 if seed.pbc.any() else 0.7):
            return self.shaken(seed, generator.uniform(0.1, 0.5))

        counts = pairs.composition(seed)
        formula, size = counts // np.gcd.reduce(counts), generator.integers(4, 29)
        if formula.sum() <= 30:
            counts = formula * max(1, size // formula.sum())
        else:
            counts = np.round(2 * (size // 2) * counts / counts.sum() + 1e-9).astype(int)
        numbers = np.repeat(pairs.numbers, counts if counts.any() else formula > 0)
        volume = (4 * np.pi / 3) * pairs.reach_for(6) ** 3 / 7
        volume = min(volume, seed.volume / len(seed)) if seed.pbc.all() else volume
        cell = np.eye(3) + 0.12 * generator.uniform(-1, 1, (3, 3))
        cell *= (generator.uniform(0.55, 1.15) * volume * len(numbers) / np.linalg.det(cell)) ** (
            1 / 3
        )
        return Frame(numbers, generator.random((len(numbers), 3)) @ cell, cell, np.ones(3, bool))

    def holes(self, trials: int) -> Iterator[tuple[Frame, Floats]]:
        """The relaxed structures that lie too low, each with a demand that lifts it."""
        surface = self._surface
        for _ in range(trials):
            start = self.random_structure()
            if (ground := self._ground(start)) is not None:
                # At fixed volume first, since overlapping atoms would blow the cell up.
                end = relaxed(surface, start, _STEPS)
                end = relaxed(surface, end, _STEPS // 2, strain=0.1 * start.pbc.all())
                if surface.energy(end) < ground @ surface.point - _DEPTH:
                    yield end, surface.form(end, less=_LIFT) - ground
