"""The user's choices, checked and in one form."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from deltace import _core
from deltace.errors import DeltaceError

_RADIAL, _ANGULAR = (8, 6, 4, 3), (_core.MAX_DENSITY_L, 6, 3, 2)  # by order, from 1
_MOST_RADIAL = 64
_MOST_WIDTH = 10.0  # Å


class Options(TypedDict, total=False):
    """See `deltace.describe`."""

    elements: str | Iterable[str | int] | None
    cutoff: float
    order: int
    radial: int | Sequence[int]
    angular: int | Sequence[int]
    width: float
    taper: float
    degree: int
    parity: Literal["even", "odd"] | None
    threads: int | None


_FOR_MODELS = ("elements", "degree", "parity", "threads")


class Symmetry(NamedTuple):
    degree: int
    is_odd: bool

    @property
    def components(self) -> int:
        return 2 * self.degree + 1

    @property
    def is_invariant(self) -> bool:
        return self == (0, False)

    def __str__(self) -> str:
        return f"degree {self.degree} and {'odd' if self.is_odd else 'even'} parity"


class Expansion(NamedTuple):
    """A basis that needs no model. `radial` and `angular` are by order, from 1."""

    elements: tuple[str, ...]
    cutoff: float
    radial: tuple[int, ...]
    angular: tuple[int, ...]
    width: float
    taper: float


def check_names(options: Options, has_model: bool) -> None:
    known = Options.__annotations__
    for name in options:
        if name not in known:
            raise DeltaceError(f"{name!r} is not an option; the basis takes {', '.join(known)}")
        if has_model and name not in _FOR_MODELS:
            raise DeltaceError(f"a model has its own basis, so {name} cannot be set")


def _whole(name: str, value: object, least: int, most: int) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise DeltaceError(f"{name} must be a whole number from {least} to {most}, not {value!r}")


def _length(name: str, value: object, least: float, most: float) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most:
        return float(value)
    raise DeltaceError(f"{name} must be from {least:g} to {most:g} Å, not {value!r}")


def _by_order(name: str, value: Any, order: int, least: int, most: int) -> tuple[int, ...]:
    sizes = value if isinstance(value, list | tuple) or np.ndim(value) else [value] * order
    if len(sizes) != order:
        raise DeltaceError(
            f"{name} must be one number, or one for each order from 1 to {order}, not {value!r}"
        )
    return tuple(_whole(name, size, least, most) for size in sizes)


def symbols_of(elements: str | Iterable[str | int]) -> list[str]:
    """From symbols or atomic numbers, in their order."""
    if isinstance(elements, str):
        elements = elements.replace(",", " ").split()
    if not isinstance(elements, Iterable):
        raise DeltaceError(f"elements must be a list of chemical symbols, not {elements!r}")
    symbols = []
    for element in elements:
        if not isinstance(element, str):
            most = len(chemical_symbols) - 1
            element = chemical_symbols[_whole("an atomic number", element, 0, most)]
        if element.capitalize() not in atomic_numbers:
            raise DeltaceError(f"elements: {element!r} is not a chemical symbol")
        symbols.append(element.capitalize())
    return symbols


def symmetry_of(options: Options) -> Symmetry:
    degree = _whole("degree", options.get("degree", 0), 0, _core.MAX_DENSITY_L)
    if (parity := options.get("parity")) not in (None, "even", "odd"):
        raise DeltaceError(
            f'parity must be "even" or "odd" under inversion, not {parity!r}; a vector is odd'
        )
    return Symmetry(degree, degree % 2 == 1 if parity is None else parity == "odd")


def expansion_of(options: Options) -> Expansion:
    given = options.get("elements")
    if given is None or not (elements := set(symbols_of(given))):
        raise DeltaceError("there are no elements: give elements, or a model")
    order = _whole("order", options.get("order", 2), 1, len(_RADIAL))
    cutoff = _length("cutoff", options.get("cutoff", 5.0), 0.5, _core.MAX_CUTOFF)
    return Expansion(
        tuple(sorted(elements, key=atomic_numbers.__getitem__)),
        cutoff,
        _by_order("radial", options.get("radial", _RADIAL[:order]), order, 1, _MOST_RADIAL),
        _by_order(
            "angular", options.get("angular", _ANGULAR[:order]), order, 0, _core.MAX_DENSITY_L
        ),
        _length("width", options.get("width", 0.0), 0.0, _MOST_WIDTH),
        _length("taper", options.get("taper", 0.5), 0.01, cutoff),
    )
