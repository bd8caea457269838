"""One trajectory as frames of the same atoms at even times."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from math import isclose
from numbers import Integral

import numpy as np
from ase import Atoms

from deltace.errors import DataError, DeltaceError, StructureError
from deltace.files import PathLike
from deltace.spectra.options import between
from deltace.spectra.trajectories import FileOptions, read_structures, stated_timing

Trajectory = PathLike | Iterable[Atoms]

MIN_FRAMES = 32
TIMES = (0.01, 1e4, "fs")  # a time step that was given in ps falls below these


class Run:
    """Call `start`, and then go through it once. A file is open only in between."""

    def __init__(self, source: Trajectory, name: str, options: FileOptions, skip: int) -> None:
        self._stated = None
        if isinstance(source, str | os.PathLike):
            name, self._stated = os.fspath(source), stated_timing(source)
            source = read_structures(source, options)
        elif isinstance(source, Atoms) or not isinstance(source, Iterable):
            raise DataError(f"{name} must be a path or many Atoms, not one {type(source).__name__}")
        self.name, self._index = name, 0
        self._frames: Iterator[tuple[int, Atoms]] = self._checked(source, skip)

    def start(self) -> None:
        # Copies, since a generator of dynamics yields the same object again and again.
        start = [(index, atoms.copy()) for index, atoms in islice(self._frames, 2)]
        if len(start) < 2:
            raise DataError(f"{self.name}: a spectrum needs at least {MIN_FRAMES} frames")
        self.first: Atoms = start[0][1]
        self._steps = [step for _, atoms in start if (step := _step_of(atoms)) is not None]
        self._frames, self._index = chain(start, self._frames), start[0][0]

    def __iter__(self) -> Iterator[Atoms]:
        for index, atoms in self._frames:
            self._index = index
            yield atoms

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Names the current frame in an error about a structure."""
        try:
            yield
        except StructureError as error:
            raise StructureError(f"{self.name}, frame {self._index}: {error}") from None

    def interval(self, interval: float | None, timestep: float | None) -> float:
        """The fs between frames, from what the user gave and what the file states."""
        stride = self._steps[1] - self._steps[0] if len(self._steps) == 2 else None
        known = {}
        if self._stated:
            known["the file's header"], stride = self._stated[0] * self._stated[1], self._stated[1]
        if timestep is not None:
            timestep = between("the time step", timestep, *TIMES)
            if stride is None:
                raise DataError(
                    f"{self.name} has no step numbers, so the time step does not tell how far "
                    "apart its frames are: give that time instead, with --interval"
                )
            known[f"the time step times {stride}"] = timestep * stride
        if interval is not None:
            known["the interval"] = between("the interval", interval, *TIMES)
        if not known:
            raise DeltaceError(
                f"{self.name} does not state its times. Give the fs between frames with --interval"
                + (", or those of one step of the dynamics with --timestep" if stride else "")
            )
        if not isclose(min(known.values()), max(known.values()), rel_tol=1e-4):
            claims = " but ".join(f"{time:g} fs by {source}" for source, time in known.items())
            raise DataError(f"{self.name}: the time between frames is {claims}")
        return next(iter(known.values()))

    def require_like(self, other: "Run") -> None:
        """As two beads are."""
        if not np.array_equal(self.first.numbers, other.first.numbers):
            raise DataError(f"{self.name} has other atoms than {other.name}")
        if (self._steps, self._stated) != (other._steps, other._stated):
            raise DataError(f"{self.name} has its frames at other steps than {other.name}")

    def _checked(self, source: Iterable[Atoms], skip: int) -> Iterator[tuple[int, Atoms]]:
        """Without a frame that repeats its step, as the first after a restart does."""
        numbers, last, stride = None, None, None
        for index, atoms in enumerate(source):
            if index < skip:
                continue
            if not isinstance(atoms, Atoms):
                raise DataError(
                    f"{self.name} holds a {type(atoms).__name__}, not Atoms. Give each bead as "
                    "an argument of its own: record(model, *beads)"
                )
            numbers = atoms.numbers.copy() if numbers is None else numbers
            if not np.array_equal(atoms.numbers, numbers):
                raise DataError(
                    f"{self.name}, frame {index}: its {len(atoms)} atoms are not the "
                    f"{len(numbers)} of the frames before, in their order"
                )
            step = _step_of(atoms)
            if step is not None and last is not None:
                if step == last:
                    continue
                stride = stride or step - last
                if step - last != stride or stride < 0:
                    raise DataError(
                        f"{self.name}, frame {index}: step {step} follows step {last}, but "
                        "frames must be evenly spaced. Leave out the start with --skip, or split "
                        "the file into runs"
                    )
            last = step
            yield index, atoms


def _step_of(atoms: Atoms) -> int | None:
    step = atoms.info.get("timestep")
    return int(step) if isinstance(step, Integral) else None
