"""Polynomials in PACE's complex components, in terms of our real ones."""

from collections import deque
from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deltace import _core
from deltace.arrays import Floats, Ints
from deltace.basis.invariants import clebsch_gordan
from deltace.errors import ModelError
from deltace.formats.pace.potential import MAX_MONOMIALS, Function

_VALUES_PER_PASS = 1 << 18
_NOISE = 1e-14


@cache
def _to_complex(l: int) -> NDArray[np.complex128]:
    """[complex m, real m]. The complex harmonics have the Condon–Shortley sign."""
    matrix = np.zeros((2 * l + 1, 2 * l + 1), complex)
    matrix[l, l] = 1
    for m in range(1, l + 1):
        matrix[l - m, [l + m, l - m]] = np.array([1, -1j]) / 2**0.5
        matrix[l + m] = (-1) ** m * matrix[l - m].conj()
    return matrix


def evaluate(function: Function, blocks: Sequence[Floats]) -> Floats:
    """The function's values, [sample, density], from those of each factor, [sample, real m]."""
    ls = [factor.l for factor in function.factors]
    components = [_to_complex(l) @ block.T for l, block in zip(ls, blocks, strict=True)]
    values = np.zeros((len(blocks[0]), function.coefficients.shape[1]))
    step = 1 + _VALUES_PER_PASS // len(values)
    for start in range(0, len(function.ms), step):
        rows = (function.ms[start : start + step] + ls).T
        products = components[0][rows[0]]
        for component, row in zip(components[1:], rows[1:], strict=True):
            products *= component[row]
        values += products.real.T @ function.coefficients[start : start + step]
    return values


def real_tensor(function: Function) -> Floats:
    """The coefficients of the polynomial in real components, [m of each factor..., density]."""
    ls = [factor.l for factor in function.factors]
    shape = [2 * l + 1 for l in ls]
    _require_few(prod(shape))
    tensor: Any = np.zeros((*shape, function.coefficients.shape[1]))
    np.add.at(tensor, tuple((function.ms + ls).T), function.coefficients)
    for l in ls:
        tensor = tensor.reshape(2 * l + 1, -1).T @ _to_complex(l)
    real = np.moveaxis(tensor.real.reshape(-1, *shape), 0, -1)
    return np.where(np.abs(real) > _NOISE * np.abs(function.coefficients).max(axis=0), real, 0)


def _require_few(count: float) -> None:
    if count > MAX_MONOMIALS:
        raise ModelError(f"a function expands to more than {MAX_MONOMIALS} monomials")


@cache
def _complex_coupling(a: int, b: int, c: int) -> Floats:
    """The usual Clebsch–Gordan coefficients, [m of a, m of b]."""
    real = clebsch_gordan(a, b, c) if a >= b else clebsch_gordan(b, a, c).transpose(1, 0, 2)
    maps = _to_complex(a).conj(), _to_complex(b).conj(), _to_complex(c)
    table = np.einsum("ijk,pi,qj,rk->pq", real, *maps, optimize=True)
    # By convention, the coefficient with the highest m of a and of c is positive.
    leading = table[-1, b + c - a]
    values: Floats = (table * abs(leading) / leading).real
    return np.where(np.abs(values) > _NOISE, values, 0)


@lru_cache(maxsize=1 << 14)
def coupled_monomials(ls: tuple[int, ...], inner: tuple[int, ...]) -> tuple[Ints, Floats]:
    """The orders and weights of pacemaker's invariant with the given intermediate degrees.

    Neighbouring factors are coupled in pairs, then the results in turn, and an odd factor last.
    """
    # For each part: its degree, its factors' places, their orders and a weight for each row.
    parts = deque(
        (l, [place], np.arange(-l, l + 1, dtype=np.int32)[:, None], np.ones(2 * l + 1))
        for place, l in enumerate(ls)
    )
    odd = [parts.pop()] if len(ls) % 2 else []
    for c in (*inner, 0)[: len(ls) - 1]:
        a, places, left, left_weights = parts.popleft()
        b, more, right, right_weights = parts.popleft() if parts else odd.pop()
        if not abs(a - b) <= c <= min(a + b, _core.MAX_COUPLED_L):
            raise ModelError(f"nl = {list(ls)} cannot be coupled through lint = {list(inner)}")
        _require_few(len(left) * len(right) / (2 * max(a, b) + 1) * (2 * c + 1))
        table = _complex_coupling(a, b, c)
        left_m, right_m = left.sum(axis=1) + a, right.sum(axis=1) + b
        i, j = np.nonzero((table != 0)[np.ix_(left_m, right_m)])
        weights = left_weights[i] * right_weights[j] * table[left_m[i], right_m[j]]
        parts.append((c, places + more, np.hstack([left[i], right[j]]), weights))
    _, places, ms, weights = (parts or odd).pop()
    return ms[:, np.argsort(places)], weights
