"""A PACE potential, whichever of the three formats it came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltace import _core
from deltace.arrays import Floats, Ints
from deltace.basis.tables import RadialFunctions
from deltace.errors import ModelError

MAX_RANK = 24
MAX_RADIALS = 256
MAX_DENSITIES = 62
MAX_MONOMIALS = 1 << 20  # in one function

EMBEDDINGS = {
    "FinnisSinclair": _core.Shape.POWER,
    "FinnisSinclairShiftedScaled": _core.Shape.SHIFTED_POWER,
}


class Factor(NamedTuple):
    """A sum over the neighbours of one element. n counts from 1."""

    element: int
    n: int
    l: int


class Function(NamedTuple):
    """The real part of a sum of products of complex components, one from each factor.

    A single factor sums a function of the radial basis. Others sum mixed radial functions.
    """

    factors: tuple[Factor, ...]
    ms: Ints  # [monomial, factor]
    coefficients: Floats  # [monomial, density]


@dataclass(frozen=True)
class Bond:
    """How a centre sees its neighbours of one element."""

    cutoff: float
    basis: RadialFunctions
    basis_size: int
    #: Radial functions from the basis, [n - 1, l, basis function].
    mixing: Floats
    #: The pair term that is summed apart from the densities, as one column; None if it is zero.
    core: RadialFunctions | None
    kinks: Sequence[float]
    #: For the ZBL inner cutoff: where the switch starts, and its width.
    switch: tuple[float, float] | None = None


@dataclass(frozen=True)
class Embedding:
    shape: _core.Shape
    parameters: Floats  # weight and exponent of each density
    #: The embedded energy is off when the core sum exceeds the cutoff, and fades over the width.
    core_cutoff: float
    core_width: float


@dataclass(frozen=True)
class Centre:
    """The energy of the atoms of one element."""

    element: str
    offset: float
    embedding: Embedding
    bonds: Sequence[Bond]
    functions: Sequence[Function]


def checked_factors(
    line: int, bonds: Sequence[Bond], elements: Sequence[int], ns: Sequence[int], ls: Sequence[int]
) -> tuple[Factor, ...]:
    """A function's factors, which must exist among the bonds."""
    factors = tuple(map(Factor, elements, ns, ls))
    for element, n, l in factors:
        if not 0 <= element < len(bonds):
            raise ModelError(f"line {line}: there is no element number {element}")
        bond = bonds[element]
        count, degrees = bond.mixing.shape[:2] if len(factors) > 1 else (bond.basis_size, 1)
        if not (1 <= n <= count and 0 <= l < degrees):
            raise ModelError(
                f"line {line}: a function of rank {len(factors)} has n = {n}, l = {l}, but the "
                f"radial functions have n from 1 to {count} and l up to {degrees - 1}"
            )
    return factors


def checked_function(
    line: int, factors: tuple[Factor, ...], ms: Sequence[int], coefficients: Floats
) -> Function:
    """`ms` lists the orders of each monomial in turn."""
    for place, factor in enumerate(factors):
        if max(map(abs, ms[place :: len(factors)]), default=0) > factor.l:
            raise ModelError(f"line {line}: a function has an m beyond its l = {factor.l}")
    if len(factors) == 1 and len(ms) != 1:
        raise ModelError(f"line {line}: a function of rank 1 must have one combination of m")
    return Function(factors, np.array(ms, np.int32).reshape(-1, len(factors)), coefficients)
