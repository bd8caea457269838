"""Relaxes random structures, to find any that lie far below the ground states of the data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linprog

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.holes.covalent import unbroken
from deltace.fitting.holes.relaxation import LARGEST, STEPS, relaxed
from deltace.fitting.holes.scales import Scales
from deltace.fitting.holes.surface import Surface, scaled

_HOTTEST = 2.0  # melting points; a frame with larger forces is strained rather than hot
_DEPTH = 0.05  # eV per atom below the ground state that make a hole
_LIFT, _MOST_LIFT = 0.1, 0.5  # eV per atom; a hole is lifted to its depth + _LIFT above ground
_UNSEEN_BULK = 0.1  # eV per atom more, for cells when the data has only molecules
_PROMISING = 3.0  # kT at the melting point; what ends lower than this is relaxed further
_MOST_IN_CELL = 30


class Search:
    def __init__(
        self,
        surface: Surface,
        scales: Scales,
        frames: Sequence[Frame],
        generator: np.random.Generator,
    ) -> None:
        self._surface, self._scales, self._frames = surface, scales, frames
        self._generator = generator
        self._has_bulk = any(frame.pbc.any() for frame in frames)
        lowest: dict[tuple[float, ...], Frame] = {}
        for frame in sorted(frames, key=surface.energy):
            lowest.setdefault(tuple(surface.pairs.composition(frame) / len(frame)), frame)
        self._shares = np.array([*lowest])
        self._lowest = [*lowest.values()]
        self._energies = np.array([*map(surface.energy, self._lowest)])
        self._grounds: dict[tuple[float, ...], Floats | None] = {}

    def _cooled_form(self, frame: Frame) -> Floats:
        """Less the heat that its forces imply, by equipartition. Relaxing might end in a hole."""
        forces = self._surface.evaluator.compute(*frame.structure, False)[2]
        kT = min(np.mean(forces**2) / self._scales.stiffness, _HOTTEST * self._scales.melting)
        return self._surface.form(frame, less=1.5 * kT)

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
                forms = [self._cooled_form(self._lowest[place]) for place in used]
                self._grounds[shares] = mixture.x[used] @ forms
        return self._grounds[shares]

    def shaken(self, frame: Frame, spread: float) -> Frame:
        noise = self._generator.normal(0, spread * self._surface.pairs.spacing, (len(frame), 3))
        return replace(frame, positions=frame.positions + noise)

    def random_structure(self) -> Frame:
        """A shaken training structure, or its atoms at random in a small, dense cell."""
        generator, pairs = self._generator, self._surface.pairs
        seed = self._frames[int(generator.integers(len(self._frames)))]
        if len(seed) <= LARGEST and generator.random() < (0.15 if seed.pbc.any() else 0.5):
            return self.shaken(seed, generator.uniform(0.05, 0.3))

        counts = pairs.composition(seed)
        formula, size = counts // np.gcd.reduce(counts), generator.integers(4, 29)
        if formula.sum() <= _MOST_IN_CELL:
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

    def varied_structure(self) -> Frame:
        """As `random_structure`, with looser cells. Without covalent bonds, of any composition."""
        generator, pairs, frame = self._generator, self._surface.pairs, self.random_structure()
        if frame.pbc.all() and len(frame) <= _MOST_IN_CELL:
            frame = scaled(frame, generator.uniform(1, 1.15))
            if not unbroken(pairs).any() and generator.random() < 0.5:
                shares = pairs.composition(frame) / len(frame)
                shares = (shares + generator.dirichlet(np.ones_like(shares))) / 2
                frame = replace(
                    frame, numbers=generator.choice(pairs.numbers, len(frame), p=shares)
                )
        return frame

    def holes(self, starts: Iterable[Frame]) -> Iterator[tuple[Frame, Floats]]:
        """The structures that relax too low, each with a demand that lifts it."""
        surface = self._surface
        for start in starts:
            if (ground := self._ground(start)) is None:
                continue
            if start.pbc.any() and not self._has_bulk:
                ground = np.append(ground[:-1], ground[-1] + _UNSEEN_BULK)
            level = ground @ surface.point
            # At fixed volume first, since overlapping atoms would blow the cell up.
            end = relaxed(surface, start, STEPS)
            if surface.energy(end) < level + _PROMISING * self._scales.melting:
                end = relaxed(surface, end, 2 * STEPS, strain=0.1 * start.pbc.all())
            if (depth := level - surface.energy(end)) > _DEPTH:
                yield end, surface.form(end, less=min(depth + _LIFT, _MOST_LIFT)) - ground
