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

_SLACK = 3e-4  # eV per atom; a demand yields to the data as a label with this error would
_NEGLIGIBLE = 3e-3  # eV per atom
_SPARE = 0.02  # eV per atom; a demand that is met with more is set aside
_ORDINARY_FORCE = 5.0  # eV/Å
_SHAKINGS = (0.1, 0.2)  # Å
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
        self._mean = solution.weights[solution.columns[used]]
        self._root = np.asfortranarray(solution.root[np.ix_(*[np.append(used, False)] * 2)])
        self._active = np.zeros(0, int)

    def calm(self, rows: Floats) -> None:
        """Adds the belief that these fitted forces are of an ordinary size."""
        rows = rows / _ORDINARY_FORCE
        whitened = dtrmm(1.0, self._root, rows, side=1)
        precision = dsyrk(1.0, whitened, trans=1)
        precision[np.diag_indices_from(precision)] += 1 + 1e3 * RIDGE * precision.diagonal()
        factor = cholesky(precision, overwrite_a=True)
        pull = solve_triangular(factor, (rows @ self._mean) @ whitened, trans="T")
        self._root = dtrsm(1.0, factor, self._root, side=1)
        self._mean = self._mean - self._root @ pull

    def _change_for(self, demands: Floats) -> Floats:
        """By non-negative least squares on the dual problem."""
        whitened = dtrmm(1.0, self._root, demands[:, :-1], side=1)
        sizes = np.hypot(np.linalg.norm(whitened, axis=1), _SLACK)
        whitened /= sizes[:, None]
        factor = cholesky(whitened @ whitened.T + np.diag((_SLACK / sizes) ** 2 + 1e-11))
        target = solve_triangular(factor, -demands @ np.append(self._mean, 1) / sizes, trans="T")
        multipliers = nnls(factor, target, maxiter=100 * len(target))[0]
        return np.asarray(self._root @ (multipliers @ whitened))

    def meeting(self, demands: Floats) -> Floats:
        """The cheapest weights that meet the demands. Only those that bind are worked with."""
        weights = self._mean
        for _ in range(_ATTEMPTS):
            if len(self._active):
                weights = self._mean + self._change_for(demands[self._active])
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
    structures = [*simple_structures(basis.pairs), *_scaled_frames(frames, surface)]
    demands = np.array([demand for frame in structures for demand in single_well(surface, frame)])
    posterior.calm(
        np.vstack([surface.force_rows(search.random_structure()) for _ in range(_CALMED)])
    )
    surface.move_to(posterior.meeting(demands))
    filled = 0
    with team.bar("holes", _ROUNDS, " searches") as bar:
        for _ in range(_ROUNDS):
            if not (holes := dict(islice(search.holes(_TRIALS), _HOLES_AT_ONCE))):
                break
            shaken = [search.shaken(hole, spread) for hole in holes for spread in _SHAKINGS]
            posterior.calm(np.vstack([*map(surface.force_rows, shaken)]))
            demands = np.vstack([demands, *holes.values()])
            surface.move_to(posterior.meeting(demands))
            filled += len(holes)
            bar.update()
    is_clean = not holes and bool((demands @ surface.point).min() > -_TOLERATED)
    return surface.weights, Repair(filled, is_clean)
