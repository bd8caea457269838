"""Meets demands on the energy with the change of weights that the data minds least."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.blas import dsyrk, dtrmm, dtrsm
from scipy.optimize import nnls

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.basis import Basis
from deltace.fitting.holes.curves import simple_structures, single_well
from deltace.fitting.holes.search import Search
from deltace.fitting.holes.surface import Surface
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.solver import RIDGE, Solution
from deltace.fitting.team import Team

# eV per atom; a demand yields to the data as a label with such an error would.
_SLACKS = (3e-4, 3e-3, 3e-2, 0.3)
_DEAREST_HOLE, _DEAREST_REPAIR = 0.03, 0.5  # as shares of the fit's own sum of squares
_NEGLIGIBLE = 3e-3  # eV per atom
_SPARE = 0.02  # eV per atom; a demand that is met with more is set aside
_ORDINARY_FORCE = 5.0  # eV/Å
_SHAKINGS = (0.1, 0.2)  # Å
_NEVER_REAL = 0.7  # eV per atom; whatever the data seems to say, this much lower is a hole
_TOLERATED = 0.05  # eV per atom
_ATTEMPTS = 20
_CALMED = 50  # random structures, before any search
_ROUNDS = 10
_TRIALS = 150  # relaxations in a search
_HOLES_AT_ONCE = 16
_SCALED_FRAMES = 6
_MOST_SCALED_ATOMS = 256
_MOST_NEW_DEMANDS = 250


class Repair(NamedTuple):
    filled: int  #: Holes that relaxations found.
    #: Whether the last search found none, and all curves have a single well.
    is_clean: bool

    def __str__(self) -> str:
        outcome = "none is left to find" if self.is_clean else "some may remain: add data"
        return f"{self.filled} found by relaxation and filled; {outcome}"


class _Posterior:
    """The weights that the data allows: `mean` + `root` z, at the cost |z|²."""

    def __init__(self, solution: Solution) -> None:
        used = solution.weights[solution.columns] != 0
        self.mean = solution.weights[solution.columns[used]]
        self._root = np.asfortranarray(solution.root[np.ix_(*[np.append(used, False)] * 2)])
        self._active = np.zeros(0, int)
        self._misfit = max(float(solution.balance @ solution.squares(solution.weights)), 1000.0)

    def calm(self, rows: Floats) -> None:
        """Adds the belief that these fitted forces are of an ordinary size."""
        rows = rows / _ORDINARY_FORCE
        whitened = dtrmm(1.0, self._root, rows, side=1)
        precision = dsyrk(1.0, whitened, trans=1)
        precision[np.diag_indices_from(precision)] += 1 + 1e3 * RIDGE * precision.diagonal()
        factor = cholesky(precision, overwrite_a=True)
        pull = solve_triangular(factor, (rows @ self.mean) @ whitened, trans="T")
        self._root = dtrsm(1.0, factor, self._root, side=1)
        self.mean = self.mean - self._root @ pull

    def doubts(self, demand: Floats) -> bool:
        """Whether the data leaves room for the demand. If not, a low structure is really low."""
        variance = np.sum((demand[:-1] @ self._root) ** 2)
        gap = max(-demand @ np.append(self.mean, 1), 0)
        return bool(gap**2 < variance * _DEAREST_HOLE * self._misfit)

    def _change_for(self, demands: Floats) -> Floats:
        """By non-negative least squares on the dual. Demands give way if they cost too much."""
        whitened = dtrmm(1.0, self._root, demands[:, :-1], side=1)
        sizes = np.hypot(np.linalg.norm(whitened, axis=1), _SLACKS[0])
        whitened /= sizes[:, None]
        overlaps, gaps = whitened @ whitened.T, -demands @ np.append(self.mean, 1) / sizes
        for slack in _SLACKS:
            factor = cholesky(overlaps + np.diag((slack / sizes) ** 2 + 1e-11))
            target = solve_triangular(factor, gaps, trans="T")
            change = nnls(factor, target, maxiter=100 * len(target))[0] @ whitened
            if change @ change < _DEAREST_REPAIR * self._misfit:
                break
        return np.asarray(self._root @ change)

    def meeting(self, demands: Floats) -> Floats:
        """The cheapest weights that meet the demands. Only those that bind are worked with."""
        weights = self.mean
        for _ in range(_ATTEMPTS):
            if len(self._active):
                weights = self.mean + self._change_for(demands[self._active])
            spare = demands @ np.append(weights, 1)
            unmet = np.setdiff1d(np.flatnonzero(spare < 0), self._active)
            if spare[unmet].min(initial=0) > -_NEGLIGIBLE:
                break
            binding = self._active[spare[self._active] < _SPARE]
            self._active = np.append(binding, unmet[:: 1 + len(unmet) // _MOST_NEW_DEMANDS])
        return np.asarray(weights)


def _scaled_frames(frames: Sequence[Frame], surface: Surface) -> list[Frame]:
    """The lowest structure of the smaller groups and compositions."""
    lowest: dict[tuple[object, ...], Frame] = {}
    small = [frame for frame in frames if len(frame) <= _MOST_SCALED_ATOMS]
    for frame in sorted(small, key=surface.energy):
        lowest.setdefault((frame.group, *np.unique(frame.numbers)), frame)
    return [*lowest.values()][:_SCALED_FRAMES]


def repaired(
    basis: Basis, solution: Solution, repulsion: Repulsion, frames: Sequence[Frame], team: Team
) -> tuple[Floats, Repair]:
    """Looks for holes and closes them, in turns, until a search finds none. Returns weights."""
    surface = Surface(basis, repulsion, solution.weights, frames)
    search, posterior = Search(surface, frames), _Posterior(solution)
    wild = [search.random_structure() for _ in range(_CALMED)]
    posterior.calm(np.vstack([*map(surface.force_rows, wild)]))
    surface.move_to(posterior.mean)
    structures = [*simple_structures(basis.pairs), *_scaled_frames(frames, surface)]
    demands = np.array([demand for frame in structures for demand in single_well(surface, frame)])
    surface.move_to(posterior.meeting(demands))
    filled = 0

    def is_hole(demand: Floats) -> bool:
        return demand @ surface.point < -_NEVER_REAL or posterior.doubts(demand)

    with team.bar("holes", _ROUNDS, " searches") as bar:
        for _ in range(_ROUNDS):
            found = (hole for hole in search.holes(_TRIALS) if is_hole(hole[1]))
            if not (holes := dict(islice(found, _HOLES_AT_ONCE))):
                break
            shaken = [search.shaken(hole, spread) for hole in holes for spread in _SHAKINGS]
            posterior.calm(np.vstack([*map(surface.force_rows, shaken)]))
            demands = np.vstack([demands, *holes.values()])
            surface.move_to(posterior.meeting(demands))
            filled += len(holes)
            bar.update()
    is_clean = not holes and bool((demands @ surface.point).min() > -_TOLERATED)
    return surface.weights, Repair(filled, is_clean)
