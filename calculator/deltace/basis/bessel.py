"""Radial functions that expand a density of Gaussians, or of δ functions, in a ball.

The basis is the Laplacian's eigenfunctions j_l(k r) Y_lm that vanish on the ball's surface (Bigi et
al., J. Chem. Phys. 157, 234101, 2022). Smearing multiplies each by exp(-k²σ²/2) and no more.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import spherical_jn

from deltace.arrays import Floats
from deltace.basis.tables import RadialFunctions

_MARGIN = 2.0  # widths from the cutoff to the surface, so that the ball holds each Gaussian


@cache
def _zeros(l: int, count: int) -> Floats:
    """The first zeros of j_l, which lie at least π apart."""
    grid = np.arange(l + 1.0, (count + l) * np.pi + 2)
    before = np.flatnonzero(np.diff(np.sign(spherical_jn(l, grid))))[:count]
    zeros = grid[before] + 0.5
    for _ in range(6):
        zeros -= spherical_jn(l, zeros) / spherical_jn(l, zeros, derivative=True)
    return zeros


def bessel_radials(
    shapes: Sequence[tuple[int, int]], cutoff: float, taper: float, width: float
) -> RadialFunctions:
    """A column for each (n, l). The densities are then coefficients in an orthonormal basis.

    Each neighbour has unit weight, which falls as a cosine over the last `taper` of the cutoff.
    """
    radius, count = cutoff + _MARGIN * width, 1 + max(n for n, _ in shapes)
    ls = np.array([l for _, l in shapes])
    zeros = np.array([_zeros(l, count)[n] for n, l in shapes])
    k = zeros / radius
    # The core's harmonics are √(4π) times orthonormal ones.
    norms = np.sqrt(2 * np.pi * radius**3) * np.abs(spherical_jn(ls + 1, zeros))
    factors = np.exp(-((k * width) ** 2) / 2) / norms

    @cache  # the table of each element asks for the same distances
    def at(distances: bytes) -> Floats:
        r = np.frombuffer(distances)[:, None]
        weights = np.sin(np.pi / 2 * np.clip((cutoff - r) / taper, 0, 1)) ** 2
        return np.asarray(weights * factors * spherical_jn(ls, k * r))

    return lambda r: at(r.tobytes())
