"""Searches for holes and changes the weights, in turns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.basis import Basis
from deltace.fitting.holes.calming import Calming
from deltace.fitting.holes.covalent import weak_bonds
from deltace.fitting.holes.curves import simple_structures, single_well
from deltace.fitting.holes.dynamics import Dynamics
from deltace.fitting.holes.posterior import Posterior
from deltace.fitting.holes.relaxation import relaxed
from deltace.fitting.holes.scales import measure_scales
from deltace.fitting.holes.search import Search
from deltace.fitting.holes.surface import Surface
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.solver import Solution
from deltace.fitting.team import Team

_SEED = 0
_SHAKINGS = (0.05, 0.1)  # of the spacing
_NEVER_REAL = 1.0  # eV per atom; a demand that is this far from met holds whatever the data says
_TOLERATED = 0.05  # eV per atom
_ROUNDS = 24
_STUBBORN = 2  # after so many failed searches, two in a row must pass
_FUTILE = 3  # so many changes in a row that leave most new holes open end the repair
_TRIALS = 100  # relaxations of random structures in a search
_HOLES_AT_ONCE = 30
_SCALED_FRAMES = 6
_MOST_SCALED_ATOMS = 256
_BATCH = 2000  # forms

# Temperatures are in melting points, and there is one for each step.
_SOFT_ATOMS, _SOFT_HEATS = 1500, np.full(80, 3.5)
_HOT_ATOMS, _HOT_HEATS = 300, np.linspace(1.0, 3.5, 1000)
_STRETCHES = 3
_UNTANGLING = 20  # steps of relaxation before a run
_WILD = 12.0  # times the spread of a belief


class Repair(NamedTuple):
    filled: int  #: Holes that the searches found.
    #: Whether the last search found none, and all curves have a single well.
    is_clean: bool

    def __str__(self) -> str:
        outcome = "none is left to find" if self.is_clean else "some may remain: add data"
        return f"{self.filled} found and filled; {outcome}"


def _scaled_frames(frames: Sequence[Frame], surface: Surface) -> list[Frame]:
    """The lowest structure of the smaller groups and compositions."""
    lowest: dict[tuple[object, ...], Frame] = {}
    small = [frame for frame in frames if len(frame) <= _MOST_SCALED_ATOMS]
    for frame in sorted(small, key=surface.energy):
        lowest.setdefault((frame.group, *np.unique(frame.numbers)), frame)
    return [*lowest.values()][:_SCALED_FRAMES]


def _drawn(draw: Callable[[], Frame], atoms: int) -> Iterator[Frame]:
    while atoms > 0:
        yield (frame := draw())
        atoms -= len(frame)


class _Repairer:
    def __init__(
        self, surface: Surface, solution: Solution, frames: Sequence[Frame], threads: int
    ) -> None:
        generator, scales = np.random.default_rng(_SEED), measure_scales(surface, frames)
        self._surface, self._frames, self._posterior = surface, frames, Posterior(solution)
        self._generator, self._scales = generator, scales
        self._search = Search(surface, scales, frames, generator)
        self._dynamics = Dynamics(scales, generator, threads)
        self._calming = Calming(surface, scales, frames)
        self._demands = np.zeros((0, len(surface.point)))

    def _believe(self, parts: Iterable[Floats]) -> float:
        """Returns how far the present weights are from the belief that they meet worst."""
        worst, batch = 0.0, []
        for forms in parts:
            worst = max(worst, np.abs(forms @ self._surface.point).max())
            batch.append(forms)
            if sum(map(len, batch)) >= _BATCH:
                self._posterior.believe(np.vstack(batch))
                batch = []
        if batch:
            self._posterior.believe(np.vstack(batch))
        return worst

    def _is_hole(self, demand: Floats) -> bool:
        return demand @ self._surface.point < -_NEVER_REAL or self._posterior.doubts(demand)

    def prepare(self) -> None:
        """What needs no search: fluids of soft spheres are calmed, and curves get one well."""
        surface = self._surface
        starts = [*_drawn(self._search.varied_structure, _SOFT_ATOMS)]
        fluids = self._dynamics.ends(surface.core, starts, _SOFT_HEATS)
        self._believe(chain(self._calming.of_data(), map(self._calming.of_wild, fluids)))
        self._posterior.update()
        surface.move_to(self._posterior.mean)
        structures = [*simple_structures(surface.pairs), *_scaled_frames(self._frames, surface)]
        self._demands = np.array(
            [d for f in structures for d in single_well(surface, self._scales, f)]
        )
        surface.move_to(self._posterior.meeting(self._demands))

    def search(self) -> tuple[int, bool]:
        """Notes what is wrong. Returns the number of holes, and whether a run met wild values."""
        surface, search = self._surface, self._search
        drawn = _drawn(search.varied_structure, _HOT_ATOMS)
        starts = [relaxed(surface, frame, _UNTANGLING) for frame in drawn]
        runs = self._dynamics.visits(surface.model, starts, _HOT_HEATS, _STRETCHES)
        trials = chain(
            (min((visit.lowest for visit in run), key=surface.energy) for run in runs),
            (search.random_structure() for _ in range(_TRIALS)),
        )
        found = (hole for hole in search.holes(trials) if self._is_hole(hole[1]))
        holes = dict(islice(found, _HOLES_AT_ONCE))
        pulled = weak_bonds(surface, self._frames, self._generator)
        weak = [demand for demand in pulled if self._posterior.doubts(demand)]
        self._demands = np.vstack([self._demands, *holes.values(), *weak])
        shaken = [search.shaken(hole, spread) for hole in holes for spread in _SHAKINGS]
        self._believe(map(self._calming.of_wild, shaken))
        worst = self._believe(self._calming.of_wild(v.roughest) for run in runs for v in run)
        return len(holes) + len(weak), worst > _WILD

    def mend(self, new: int) -> bool:
        """Returns whether most of so many latest demands are met."""
        self._posterior.update()
        self._surface.move_to(self._posterior.meeting(self._demands))
        return not new or bool(np.median(self._demands[-new:] @ self._surface.point) > -_TOLERATED)

    def meets_demands(self) -> bool:
        return bool((self._demands @ self._surface.point).min() > -_TOLERATED)


def repaired(
    basis: Basis, solution: Solution, repulsion: Repulsion, frames: Sequence[Frame], team: Team
) -> tuple[Floats, Repair]:
    """Looks for holes and closes them, in turns, until a search finds none. Returns weights."""
    surface = Surface(basis, repulsion, solution.weights, frames)
    repairer = _Repairer(surface, solution, frames, team.threads)
    filled = failed = passed = futile = 0
    with team.bar("holes", _ROUNDS, " searches") as bar:
        repairer.prepare()
        while passed <= (failed >= _STUBBORN) and failed < _ROUNDS and futile < _FUTILE:
            holes, is_wild = repairer.search()
            if holes or is_wild:
                futile = 0 if repairer.mend(holes) else futile + 1
                filled, failed, passed = filled + holes, failed + 1, 0
                bar.update()
            else:
                passed += 1
    return surface.weights, Repair(filled, passed > 0 and repairer.meets_demands())
