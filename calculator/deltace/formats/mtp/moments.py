"""Cartesian moments, and the program of products by which a file contracts them."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from deltace.arrays import Floats, Ints
from deltace.basis.invariants import couple_values
from deltace.errors import ModelError

#: (μ, ν) of a moment tensor, or (μ, l) of a density.
Label = tuple[int, int]

MAX_FACTORS = 8  # MLIP's own templates have up to 4
_PRODUCTS_AT_ONCE = 1 << 19


def degrees_in(rank: int) -> range:
    """The l of the densities that make up a moment tensor."""
    return range(rank % 2, rank + 1, 2)


@cache
def _directions(l: int) -> tuple[Floats, Floats]:
    """Unit vectors, the same for every l, and the core's harmonics of degree l there."""
    if l == 0:
        vectors = np.random.default_rng(0).normal(size=(600, 3))
        vectors[0] = 0, 0, 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.ones((len(vectors), 1))
    vectors, below = _directions(l - 1)
    values = couple_values(l, below, vectors[:, [1, 2, 0]])
    return vectors, values * (np.sqrt(2 * l + 1) / values[0, l])


@cache
def _monomials_in_harmonics(rank: int) -> dict[tuple[int, int, int], Floats]:
    """x^a y^b z^c of a unit vector as a sum over the harmonics of `degrees_in(a + b + c)`."""
    powers = [(a, b, rank - a - b) for a in range(rank + 1) for b in range(rank + 1 - a)]
    monomials = (_directions(0)[0][:, None, :] ** np.array(powers)).prod(axis=2)
    harmonics = np.hstack([_directions(l)[1] for l in degrees_in(rank)])
    return dict(zip(powers, np.linalg.lstsq(harmonics, monomials, rcond=None)[0].T, strict=True))


class Program:
    """Moments are numbered from 0, the basic ones first.

    A row (μ, a, b, c) of `basic` is the sum over neighbours of R_μ(r) x^a y^b z^c / r^(a + b + c).
    A row (i, j, n, k) of `times` adds n × moment i × moment j to moment k. `functions` lists the
    moments that are basis functions.
    """

    def __init__(self, size: int, basic: Ints, times: Ints, functions: Ints) -> None:
        self.size, self.basic, self.times, self.functions = size, basic, times, functions
        #: The tensors that each moment is a product of, sorted. Absent if the moment is zero.
        self.factors: dict[int, tuple[Label, ...]] = {
            k: ((mu, sum(powers)),) for k, (mu, *powers) in enumerate(basic.tolist())
        }
        used: set[int] = set()
        for row, (left, right, _, target) in enumerate(times.tolist(), 1):
            used.update((left, right))
            if target in used:
                raise _unsupported(row, f"adds to moment {target} after its use as a factor")
            if left not in self.factors or right not in self.factors:
                continue
            factors = tuple(sorted(self.factors[left] + self.factors[right]))
            if len(factors) > MAX_FACTORS:
                raise _unsupported(row, f"makes a product of more than {MAX_FACTORS} tensors")
            if self.factors.setdefault(target, factors) != factors:
                raise _unsupported(row, f"mixes products of different tensors in moment {target}")

    def densities(self) -> list[Label]:
        """Those that the basic moments are made of."""
        tensors = {self.factors[k][0] for k in range(len(self.basic))}
        return sorted({(mu, l) for mu, rank in tensors for l in degrees_in(rank)})

    def _basic_values(self, densities: Mapping[Label, Floats]) -> Floats:
        rows = []
        for mu, a, b, c in self.basic.tolist():
            blocks = np.hstack([densities[mu, l] for l in degrees_in(a + b + c)])
            rows.append(blocks @ _monomials_in_harmonics(a + b + c)[a, b, c])
        return np.array(rows)

    def __call__(self, densities: Mapping[Label, Floats]) -> Floats:
        """The functions, [sample, function], from the densities, each [sample, m]."""
        orders = np.array([len(self.factors.get(k, ())) for k in range(self.size)])
        stages = []
        for order in range(2, orders.max() + 1):
            left, right, counts, targets = self.times[orders[self.times[:, 3]] == order].T
            places = (targets, np.arange(len(targets)))
            sums = csr_array((counts.astype(float), places), shape=(self.size, len(targets)))
            stages.append((left, right, sums))

        basic = self._basic_values(densities)
        step = max(8, _PRODUCTS_AT_ONCE // (len(self.times) + self.size))
        results = []
        for start in range(0, basic.shape[1], step):
            block = basic[:, start : start + step]
            values = np.pad(block, ((0, self.size - len(block)), (0, 0)))
            for left, right, sums in stages:
                values += sums @ (values.take(left, axis=0) * values.take(right, axis=0))
            results.append(values[self.functions].T)
        return np.vstack(results)


def _unsupported(row: int, cause: str) -> ModelError:
    return ModelError(f"entry {row} of alpha_index_times {cause}, which is not supported")
