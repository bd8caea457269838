"""pacemaker's radial bases, core repulsions and inner cutoffs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from ase.data import atomic_numbers
from numpy.polynomial.chebyshev import chebvander

from deltace.arrays import Floats
from deltace.basis.screening import ZBL_WEIGHTS, zbl_decays
from deltace.basis.tables import RadialFunctions
from deltace.errors import ModelError
from deltace.formats.pace.potential import Bond

INNER_CUTOFFS = ("density", "distance", "zbl")

_COULOMB = 14.399645351950543  # eV Å, as in ML-PACE


@dataclass(frozen=True, eq=False)
class Settings:
    """What a file says about one ordered pair of elements."""

    basis: str
    scale: float
    mixing: Floats  # [n - 1, l, basis function]
    cutoff: float
    cutoff_width: float
    core_strength: float
    core_decay: float
    inner_cutoff: float = 0.0
    inner_width: float = 0.0


def _rise(r: Floats, end: float, width: float) -> Floats:
    """From 0 at end - width to 1 at the end, with two continuous derivatives."""
    if width <= 0:
        return (r > end - width).astype(float)
    t = np.clip(1 + (r - end) / width, 0, 1)
    return np.asarray(t**3 * (10 + t * (6 * t - 15)), float)


def _cosine_fall(t: Floats) -> Floats:
    return np.asarray((1 + np.cos(np.pi * np.clip(t, 0, 1))) / 2, float)


def _chebyshev(x: Floats, count: int) -> Floats:
    """(1 - T_k(x)) / 2 for k from 1 to count."""
    return np.asarray((1 - chebvander(x, count)[:, 1:]) / 2, float)


def _cheb_exp_cos(pair: Settings, count: int, r: Floats) -> Floats:
    x = 2 * np.expm1(-pair.scale * r / pair.cutoff) / np.expm1(-pair.scale) - 1
    envelope = _cosine_fall(r / pair.cutoff)
    if pair.cutoff_width > 0:
        envelope *= _cosine_fall(1 + (r - pair.cutoff) / pair.cutoff_width)
    return np.column_stack([np.ones_like(r), _chebyshev(x, count - 1)]) * envelope[:, None]


def _cheb_pow(pair: Settings, count: int, r: Floats) -> Floats:
    return _chebyshev(1 - 2 * (1 - r / pair.cutoff) ** pair.scale, count)


def _cheb_linear(pair: Settings, count: int, r: Floats) -> Floats:
    return _chebyshev(1 - r / pair.cutoff, count)


def _bessel(pair: Settings, count: int, r: Floats) -> Floats:
    """The orthonormal functions of Kocer, Mason and Erturk (2019)."""
    k = np.arange(1.0, count + 1)
    sincs = np.sinc(np.outer(r / pair.cutoff, np.arange(1, count + 2)))
    norms = -((-1) ** k) * np.pi * k * (k + 1) * np.sqrt(2 / (k**2 + (k + 1) ** 2))
    values: Floats = (sincs[:, :-1] + sincs[:, 1:]) * norms / np.power(pair.cutoff, 1.5)
    remainder = 1.0
    for n in range(1, count):
        overlap = (n * (n + 2)) ** 2 / (4 * (n + 1) ** 4 + 1) / remainder
        remainder = 1 - overlap
        values[:, n] = (values[:, n] + overlap**0.5 * values[:, n - 1]) / remainder**0.5
    return values


BASES = {
    "ChebExpCos": _cheb_exp_cos,
    "ChebPow": _cheb_pow,
    "ChebLinear": _cheb_linear,
    "SBessel": _bessel,
    "TEST_SBessel": _bessel,
}


def _gaussian_core(pair: Settings, fades: bool, r: Floats) -> Floats:
    values: Floats = abs(pair.core_strength) * np.exp(-abs(pair.core_decay) * r**2) / r
    values *= _cosine_fall(r / pair.cutoff)
    if fades:
        values *= 1 - _rise(r, pair.inner_cutoff, pair.inner_width)
    return values[:, None]


def _zbl_core(pair: Settings, charges: Sequence[int], r: Floats) -> Floats:
    """Half the ZBL energy, shifted as in LAMMPS' `pair_style zbl`, and then faded out as well."""
    decays = zbl_decays(*charges)
    end, width = np.float64(pair.cutoff), np.float64(pair.cutoff_width)
    parts, rates = ZBL_WEIGHTS * np.exp(-decays * end) / end, decays + 1 / end
    slope, curvature = -parts @ rates, parts @ (rates**2 + 1 / end**2)
    values: Floats = np.exp(-np.outer(r, decays)) @ ZBL_WEIGHTS / r
    values += width * slope / 2 - width**2 * curvature / 12 - parts.sum()
    if width > 0:
        t = np.maximum(1 + (r - end) / width, 0)
        values += width * t**3 * (width * curvature * (1 / 3 - t / 4) + slope * (t / 2 - 1))
    values *= 1 - _rise(r, end, width)
    return values[:, None] * (pair.core_strength * _COULOMB * charges[0] * charges[1] / 2)


def _bond(pair: Settings, kind: str, names: Sequence[str], shape: Sequence[int]) -> Bond:
    inner, width = pair.inner_cutoff, pair.inner_width
    core: RadialFunctions = partial(_gaussian_core, pair, kind == "distance")
    switch = None
    if kind == "density":
        inner, width = inner - width, 0.0
    elif kind == "zbl":
        if unknown := [name for name in names if not atomic_numbers.get(name)]:
            raise ModelError(f"the ZBL inner cutoff needs chemical elements, not {unknown[0]!r}")
        if width < 0:
            raise ModelError(f"the ZBL inner cutoff of {'-'.join(names)} has a negative width")
        core = partial(_zbl_core, pair, [atomic_numbers[name] for name in names])
        switch = inner - width, width
        # ML-PACE cuts the basis off at 1 Å if the switch has no width, and otherwise not at all.
        inner, width = float(width == 0), 0.0

    def basis(r: Floats) -> Floats:
        return BASES[pair.basis](pair, shape[2], r) * _rise(r, inner, width)[:, None]

    kinks = [inner - width, inner]
    if pair.basis == "ChebExpCos" or kind == "zbl":
        kinks.append(pair.cutoff - pair.cutoff_width)
    padding = [(0, size - own) for size, own in zip(shape, pair.mixing.shape, strict=True)]
    has_core = pair.core_strength != 0 and (kind != "distance" or max(inner, inner - width) > 0)
    mixing = np.pad(pair.mixing, padding)
    return Bond(pair.cutoff, basis, shape[2], mixing, core if has_core else None, kinks, switch)


def bonds_from(
    elements: Sequence[str], pairs: Mapping[tuple[int, int], Settings], inner_cutoff: str
) -> list[list[Bond]]:
    """By centre and neighbour. As in ML-PACE, each pair has the largest basis of any pair."""
    shape = np.max([pair.mixing.shape for pair in pairs.values()], axis=0).tolist()
    return [
        [_bond(pairs[i, j], inner_cutoff, (a, b), shape) for j, b in enumerate(elements)]
        for i, a in enumerate(elements)
    ]
