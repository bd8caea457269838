"""The radial bases of MLIP."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import eval_jacobi

from deltace.arrays import Floats
from deltace.basis.assembly import Radials
from deltace.basis.tables import DEGREE

_HIGHEST_DEGREE = 13  # beyond it, rounding costs a table more than the degree gains


@dataclass(frozen=True)
class RadialBasis:
    name: str
    min_dist: float
    max_dist: float
    size: int

    @property
    def kind(self) -> "Kind":
        return KINDS[self.name]

    def combined(self, coefficients: Floats, feeds: Sequence[tuple[int, int]]) -> Radials:
        """One column for each row of coefficients, and then one for the repulsion.

        Large weights cancel in a trained MTP, which would magnify the error of a usual table. Most
        bases are polynomials, so the table takes their degree, and is exact as well as short.
        """

        def functions(r: Floats) -> Floats:
            clamped = np.maximum(r, self.min_dist) if self.kind.is_flat_inside else r
            mixed = self.kind.functions(self, clamped) @ coefficients.T
            return np.column_stack([mixed, _repulsion(self, r)])

        # Pieces keep the rounding of the steep core away from the usual distances.
        knots = [*np.linspace(0, self.min_dist, 17), *np.linspace(self.min_dist, self.max_dist, 9)]
        degree = min(max(self.size - 1 + self.kind.envelope_degree, DEGREE), _HIGHEST_DEGREE)
        return Radials(functions, feeds, self.max_dist, knots, degree=degree)

    def reduced(self, r: Floats) -> Floats:
        """-1 at min_dist and 1 at max_dist."""
        return (2 * r - self.min_dist - self.max_dist) / (self.max_dist - self.min_dist)


def _chebyshev(basis: RadialBasis, r: Floats) -> Floats:
    return np.asarray(chebvander(basis.reduced(r), basis.size - 1), dtype=float)


def _damped_chebyshev(basis: RadialBasis, r: Floats) -> Floats:
    return _chebyshev(basis, r) * ((r - basis.max_dist) ** 2)[:, None]


def _shapeev(basis: RadialBasis, r: Floats) -> Floats:
    """MLIP lists these as Laurent polynomials; they are Jacobi polynomials times an envelope."""
    n, x = np.arange(basis.size), basis.reduced(r)
    norms = np.sqrt((2 * n + 7) * (n + 6) / (8 * (n + 1) ** 3))
    envelope = (basis.min_dist / r * (1 - x) / 2) ** 2
    return np.asarray(np.outer(envelope, norms) * eval_jacobi(n, 5, 1, x[:, None]))


def _powers(basis: RadialBasis, r: Floats) -> Floats:
    return np.vander(r, basis.size, increasing=True)


def _repulsion(basis: RadialBasis, r: Floats) -> Floats:
    """In eV for each of the two atoms. MLIP fixes these constants; no file holds them."""
    wall = np.exp(10 * (1 - r)) - np.exp(10 * (1 - basis.min_dist))
    return np.where(r < basis.min_dist, 1e4 * wall, 0.0)


class Kind(NamedTuple):
    functions: Callable[[RadialBasis, Floats], Floats]
    #: What a table needs beyond the degree of the last polynomial.
    envelope_degree: int = 0
    #: Whether the functions keep their values at min_dist for all shorter distances.
    is_flat_inside: bool = False
    #: Whether the repulsion is added to the site energy.
    repels: bool = False
    max_size: int = 64


KINDS = {
    "RBChebyshev": Kind(_damped_chebyshev, envelope_degree=2),
    "RBChebyshev_repuls": Kind(
        _damped_chebyshev, envelope_degree=2, is_flat_inside=True, repels=True
    ),
    "BChebyshev": Kind(_chebyshev),
    "BChebyshev_repuls": Kind(_chebyshev, is_flat_inside=True),
    "RBShapeev": Kind(_shapeev, envelope_degree=_HIGHEST_DEGREE, max_size=12),
    "RBTaylor": Kind(_powers),
}
