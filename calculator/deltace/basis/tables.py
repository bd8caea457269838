"""Radial functions as piecewise polynomials, refined to a tolerance."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.errors import ModelError

#: Distances in Å to values, of shape (distances, columns).
RadialFunctions = Callable[[Floats], Floats]

CLOSEST = 0.01  # Å; atoms closer than this count as coincident
DEGREE = 7
TOLERANCE = 1e-8  # on slopes, per Å and relative to the size of each column
_NARROWEST = 1e-6  # Å; refinement stops here at a true singularity
_ROUNDING = 1e-12


class Table(NamedTuple):
    knots: Floats
    coefficients: Floats  # [interval, power, column], about the middle of each interval


def _sample(functions: RadialFunctions, low: Floats, high: Floats, points: Floats) -> Floats:
    """Values by [interval, point, column]; ends are taken just inside, in case of a jump."""
    inside_low, inside_high = (low * (1 + 1e-15))[:, None], (high * (1 - 1e-15))[:, None]
    r = inside_low + (inside_high - inside_low) * (points + 1) / 2
    with np.errstate(all="ignore"):
        values = functions(r.ravel())
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise ModelError(f"a radial function is not finite at {r.ravel()[~finite][0]:.6g} Å")
    return values.reshape(*r.shape, -1)


def tabulate(
    functions: RadialFunctions, cutoff: float, kinks: Iterable[float] = (), degree: int = DEGREE
) -> Table:
    """Approximate functions that are smooth between the kinks, from CLOSEST to the cutoff."""
    if not CLOSEST < cutoff <= _core.MAX_CUTOFF:
        raise ModelError(
            f"a cutoff must lie between {CLOSEST} and {_core.MAX_CUTOFF:g} Å, not {cutoff:g}"
        )
    # Interpolating at both ends of an interval keeps the values continuous.
    nodes = -np.cos(np.pi * np.arange(degree + 1) / degree)
    between = -np.cos(np.pi * (np.arange(degree) + 0.5) / degree)
    to_powers = np.linalg.inv(np.vander(nodes, increasing=True))
    to_checks = np.vander(between, degree + 1, increasing=True) @ to_powers

    ends = np.unique([CLOSEST, cutoff, *(r for r in kinks if CLOSEST < r < cutoff)])
    # A column's size is taken where atoms usually are, and not inside a steep core.
    usual = np.linspace(0.4 * cutoff, cutoff, 9)
    size = np.abs(_sample(functions, usual[:-1], usual[1:], between)).max(axis=(0, 1))
    size = np.maximum(size, max(1e-3 * size.max(), 1e-30))

    low, high = ends[:-1], ends[1:]
    starts: list[Floats] = []
    accepted: list[Floats] = []
    while len(low):
        if len(low) + sum(map(len, starts)) > _core.MAX_INTERVALS:
            raise ModelError(
                f"the radial functions vary too fast to tabulate in {_core.MAX_INTERVALS} intervals"
            )
        values, checks = np.split(
            _sample(functions, low, high, np.r_[nodes, between]), [degree + 1], axis=1
        )
        width = (high - low)[:, None]
        magnitude = np.maximum(size, np.abs(values).max(axis=1))
        slope = np.ptp(values, axis=1) / width
        # An interpolant's slope is wrong by up to about 4 × degree / width times its values.
        allowed = TOLERANCE * (magnitude + slope) * width / (4 * degree) + _ROUNDING * magnitude
        excess = (np.abs(to_checks @ values - checks).max(axis=1) / allowed).max(axis=1)
        good = (excess <= 1) | (high - low < _NARROWEST)
        # The constant is set apart, so that its rounding does not reach the higher powers.
        first = values[good, :1]
        powers = to_powers @ (values[good] - first)
        powers[:, :1] += first
        starts.append(low[good])
        accepted.append(powers / ((width[good] / 2) ** np.arange(degree + 1))[:, :, None])

        pieces = np.clip(np.ceil(1.05 * excess[~good] ** (1 / degree)), 2, 4).astype(int)
        bad = zip(low[~good], high[~good], pieces, strict=True)
        cuts = [np.linspace(start, end, count + 1) for start, end, count in bad]
        low = np.array([r for cut in cuts for r in cut[:-1]])
        high = np.array([r for cut in cuts for r in cut[1:]])

    knots = np.concatenate(starts)
    order = np.argsort(knots)
    return Table(np.append(knots[order], cutoff), np.concatenate(accepted)[order])


def spline(functions: RadialFunctions, knots: Floats) -> Table:
    """The quintic spline through the functions' values at the knots, which ends with no slope.

    It is linear in the functions, and so can define them: a fit needs no closer likeness.
    """
    from scipy.interpolate import make_interp_spline  # slow to import, and only fits need it

    values = functions(knots)
    zero = np.zeros(values.shape[1])
    ends = [(3, zero), (4, zero)], [(1, zero), (3, zero)]
    curve = make_interp_spline(knots, values, k=5, bc_type=ends)
    middles = (knots[:-1] + knots[1:]) / 2
    return Table(knots, np.stack([curve(middles, p) / math.factorial(p) for p in range(6)], axis=1))
