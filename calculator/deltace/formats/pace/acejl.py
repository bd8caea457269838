"""The radial functions and pair potentials of early ACE.jl exports."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltace.arrays import Floats
from deltace.formats.pace.potential import Bond

MAX_POWER = 64


@dataclass(frozen=True)
class Polynomials:
    """Orthogonal polynomials in x = ((1 + r0) / (1 + r))^p, times (x - xl)^pl (x - xr)^pr."""

    p: int
    r0: float
    rcut: float
    xl: float
    xr: float
    pl: int
    pr: int
    #: Rows of A, B, C in P[n] = (A x + B) P[n - 1] + C P[n - 2].
    recursion: Floats

    def __call__(self, r: Floats) -> Floats:
        x = ((1 + self.r0) / (1 + r)) ** self.p
        outside = ((x < self.xl) & (self.pl > 0)) | ((x > self.xr) & (self.pr > 0))
        envelope = np.where(outside, 0, (x - self.xl) ** self.pl * (x - self.xr) ** self.pr)
        values = [np.zeros_like(r), self.recursion[0, 0] * envelope]
        for a, b, c in self.recursion[1:]:
            values.append((a * x + b) * values[-1] + c * values[-2])
        return np.column_stack(values[1:])

    def kinks(self) -> list[float]:
        return [(1 + self.r0) / x ** (1 / self.p) - 1 for x in (self.xl, self.xr) if x > 1e-100]


class Repulsion(NamedTuple):
    """e0 + B exp(-A (r / ri - 1)) ri / r, which replaces the pair potential inside ri."""

    ri: float = 0.0
    e0: float = 0.0
    A: float = 0.0
    B: float = 0.0


@dataclass(frozen=True)
class PairPotential:
    basis: Polynomials
    coefficients: Floats
    repulsion: Repulsion

    def __call__(self, r: Floats) -> Floats:
        """Each atom's half, as one column."""
        ri, e0, decay, strength = self.repulsion
        inside = e0 + strength * np.exp(-decay * (r / ri - 1)) * ri / r
        return np.where(r > ri, self.basis(r) @ self.coefficients, inside)[:, None] / 2


def polynomial_bond(
    basis: Polynomials, pair: PairPotential | None, lmax: int, cutoff: float
) -> Bond:
    """`cutoff` is the longest in the file, which ML-PACE uses for every pair."""
    count = len(basis.recursion)
    mixing = np.broadcast_to(np.eye(count)[:, None], (count, lmax + 1, count))
    kinks = basis.kinks() + ([*pair.basis.kinks(), pair.repulsion.ri] if pair else [])
    # The envelope usually ends at the cutoff, but for rounding.
    return Bond(cutoff, basis, count, mixing, pair, [r for r in kinks if r < cutoff - 1e-9])
