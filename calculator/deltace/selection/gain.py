"""Greedy choice by the information that labels would give on a model's weights."""

import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import dtrsm
from scipy.sparse import csr_array

from deltace.arrays import Floats
from deltace.data import Frame
from deltace.errors import DataError
from deltace.model import Model
from deltace.posterior import Posterior
from deltace.selection.farthest import Farthest
from deltace.selection.points import Points, naming, points_of, projection
from deltace.selection.pool import Pool
from deltace.text import printable

_SHORTLIST = 256
_FORCE_ROWS = 96  # by which a frame is judged; more are summed into so many
_MOST_ATOMS = 20_000
_DRAWS = 8
_NO_FORCE = 1e-6  # in units of the noise; forces that vanish by symmetry have no pattern


def absorbed(factor: Floats, rows: Floats) -> Floats:
    """The upper triangular R with RᵀR = factorᵀ factor + rowsᵀ rows, for rows of any size."""
    return np.asarray(lapack.dtpqrt(0, min(len(factor), 16), factor, rows)[0])


def information(rows: Floats) -> float:
    """½ log det(I + rows rowsᵀ)."""
    return float(np.log(np.abs(absorbed(np.eye(len(rows)), rows.T).diagonal())).sum())


@dataclass
class Candidate:
    rows: Floats  #: As if the frame were of the usual size.
    #: How a few random changes of the weights would change its forces, as a unit vector.
    pattern: Floats
    atoms: int
    bound: float = np.inf  #: The last gain that was found.


class Gain:
    """The posterior of a model, as the labels of more and more frames would narrow it."""

    def __init__(self, model: Model, pool: Pool) -> None:
        self._posterior, self._pool = Posterior(model), pool
        self._evaluator = self._posterior.basis.evaluator()
        self._usual_size = float(np.median(pool.sizes))
        #: The square root of the precision, in coordinates where the model's own is the identity.
        self._factor = np.eye(self._posterior.width, order="F")
        self._draws = projection(self._posterior.width)[:, :_DRAWS]
        #: Those of the labelled frames, by their number of atoms.
        self._patterns: dict[int, list[Floats]] = defaultdict(list)
        self._shortlist: dict[int, Candidate] = {}

    def points(self, pool: Pool) -> Points:
        """From the energy's row alone, which is cheap. The training data lies near the origin."""
        posterior = self._posterior
        noise = posterior.noise.get("energy") or 0.01 * max(posterior.noise.values())
        matrix = posterior.root @ projection(posterior.width) / noise

        def features(frame: Frame) -> tuple[Floats, Floats]:
            if len(frame) > _MOST_ATOMS:
                limit = f"{len(frame):,} atoms are more than the {_MOST_ATOMS:,} that gain takes"
                raise DataError(printable(f"{frame.origin}: {limit}; use the method fps"))
            rows = self._evaluator.design(*frame.structure, by_atom=True)
            return rows.sum(axis=0) / len(frame), rows.sum(axis=1)

        def project(means: Floats) -> Floats:
            """Lengths become logarithms, or the wildest frames alone would fill the shortlist."""
            lengths = np.linalg.norm(points := means @ matrix, axis=1, keepdims=True)
            return np.asarray(points * np.arcsinh(lengths) / lengths)

        return points_of(pool, features, project)

    def label(self, frame: Frame) -> None:
        rows = self._rows(frame)
        if len(rows):
            self._factor = absorbed(self._factor, rows)
        self.remember(frame, rows)

    def remember(self, frame: Frame, rows: Floats | None = None) -> None:
        """For a frame whose labels the posterior already holds, so that its near copies wait."""
        rows = self._rows(frame) if rows is None else rows
        self._patterns[len(frame)].append(self.candidate(frame, rows).pattern)

    def _rows(self, frame: Frame) -> Floats:
        with naming(frame):
            return self._posterior.rows(frame)

    def candidate(self, frame: Frame, rows: Floats) -> Candidate:
        """Of a frame's rows, only those of the forces grow in number with its atoms."""
        count = 3 * len(frame) * ("forces" in self._posterior.noise)
        first = int("energy" in self._posterior.noise)
        energy, forces, stress = np.split(rows, [first, first + count])
        if count > _FORCE_ROWS:
            # With random signs, the sums have the same expected outer products.
            generator = np.random.default_rng(0)
            places = generator.permutation(count) % _FORCE_ROWS
            signs = generator.choice([-1.0, 1.0], count)
            forces = csr_array((signs, (places, np.arange(count)))) @ forces
        even = np.vstack([energy, forces * np.sqrt(self._usual_size / len(frame)), stress])
        pattern = (forces @ self._draws).ravel()
        return Candidate(even, pattern / np.hypot(np.linalg.norm(pattern), _NO_FORCE), len(frame))

    def _gain(self, candidate: Candidate) -> float:
        """A near copy of a labelled frame repeats that one's error, where noise would average."""
        if not len(candidate.rows):
            return 0.0
        others = self._patterns[candidate.atoms]
        likeness = np.abs(np.dot(others, candidate.pattern)).max() if others else 0.0
        gain = information(dtrsm(1.0, self._factor, candidate.rows.T, trans_a=True).T)
        return float(gain * min(2 * (1 - likeness**2), 1))

    def choose(self, farthest: Farthest, count: int) -> list[int]:
        """Gains only ever fall, so a frame's is found anew only while its last one leads."""
        shortlist = farthest.ahead(_SHORTLIST)
        self._shortlist = {k: self._shortlist[k] for k in shortlist if k in self._shortlist}
        for index in set(shortlist) - self._shortlist.keys():
            frame = self._pool[index]
            self._shortlist[index] = self.candidate(frame, self._rows(frame))
        queue = sorted((-self._shortlist[index].bound, index) for index in shortlist)
        chosen, current = list[int](), set[int]()
        while queue and len(chosen) < count:
            _, index = heapq.heappop(queue)
            if index in current:
                chosen.append(index)
                self.label(self._pool[index])
                current.clear()
            else:
                candidate = self._shortlist[index]
                candidate.bound = self._gain(candidate)
                heapq.heappush(queue, (-candidate.bound, index))
                current.add(index)
        return chosen
