"""Extended XYZ, in one pass. ASE's own reader stops without a word at the first blank line."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from ase.data import atomic_numbers
from ase.io.extxyz import key_val_str_to_dict

from deltace.data.labels import Record
from deltace.data.lines import atom_columns, atom_count, floats, nonblank
from deltace.errors import DataError

_PLAIN = "species:S:1:pos:R:3"
# ASE's parser insists on nine numbers under these keys. A mark hides them from it.
_TENSOR_KEY = re.compile(r"(?<!\S)(stress|virial)(?=\s*=)")
_MARK = "\0"


def read_extxyz(lines: Iterator[str]) -> Iterator[Record]:
    for line in nonblank(lines):
        count = atom_count(line)
        comment = _TENSOR_KEY.sub(rf"\1{_MARK}", next(lines, "").strip())
        parsed = key_val_str_to_dict(comment) if comment else {}
        values = {key.removesuffix(_MARK): value for key, value in parsed.items()}
        cell, pbc = _cell(values)
        properties = str(_pop(values, "properties", _PLAIN))
        layout = _layout(properties)
        width = layout[-1][2].stop
        columns = atom_columns(lines, count, width, f"Properties={properties}")
        per_atom = []
        for name, kind, places in layout:
            if name in values and places.stop - places.start != 3:
                continue  # the atoms' shares of a total, such as charge or energy
            values[name] = _property(name, kind, columns[places])
            per_atom.append(name)
        positions = _pop(values, "pos", _pop(values, "positions", None))
        if np.shape(positions) != (count, 3):
            raise DataError(f"Properties={properties} lacks pos:R:3")
        yield Record(_numbers(values), np.ascontiguousarray(positions), cell, pbc, values, per_atom)


def _property(name: str, kind: str, columns: Sequence[Sequence[str]]) -> Any:
    """The symbols as a tuple, and all else as an array [atom, column]."""
    if name.lower() == "species":
        return columns[0]
    if kind in "SL":
        words = np.array(columns).T
        return words if kind == "S" else np.isin(words, ["T", "True", "true", "TRUE"])
    numbers = floats(columns, name).T
    is_whole = kind == "I" and ((np.abs(numbers) < 2**53) & (numbers == numbers.round())).all()
    return numbers.astype(int) if is_whole else numbers


def _pop(values: dict[str, Any], name: str, default: Any) -> Any:
    """Whatever the key's case."""
    return next((values.pop(key) for key in values if key.lower() == name), default)


def _cell(values: dict[str, Any]) -> tuple[Any, Any]:
    # ASE makes a matrix, with the vectors as columns, only under this exact key.
    lattice = values.pop("Lattice").T if "Lattice" in values else _pop(values, "lattice", None)
    if lattice is not None and np.size(lattice) != 9:
        raise DataError("Lattice must be nine numbers in quotes")
    pbc = np.ravel(_pop(values, "pbc", lattice is not None))
    if pbc.size not in (1, 3) or pbc.dtype.kind not in "bi":
        raise DataError(f'pbc must be like "T T F", not {" ".join(map(str, pbc))!r:.60}')
    cell = np.zeros((3, 3)) if lattice is None else np.reshape(lattice, (3, 3))
    return np.ascontiguousarray(cell), pbc if pbc.size == 3 else pbc.repeat(3)


@lru_cache(maxsize=64)
def _layout(properties: str) -> list[tuple[str, str, slice]]:
    """The name, type and columns of each property."""
    if not re.fullmatch(r"([^:]+:[RISLrisl]:[1-9]\d{0,5}(:|$))+", properties):
        raise DataError(f"Properties must be like {_PLAIN}:forces:R:3, not {properties!r:.100}")
    layout, start = [], 0
    for name, kind, width in re.findall(r"([^:]+):(.):(\d+)", properties):
        layout.append((name, kind.upper(), slice(start, start := start + int(width))))
    return layout


def _numbers(values: dict[str, Any]) -> Any:
    symbols: Sequence[str] | None = _pop(values, "species", None)
    if np.ndim(values.get("Z", 0)) == 2:
        return values.pop("Z")[:, 0]
    if not isinstance(symbols, tuple):
        raise DataError("Properties lacks species:S:1 or Z:I:1")
    numbers = {symbol: atomic_numbers.get(symbol.capitalize()) for symbol in dict.fromkeys(symbols)}
    for symbol, number in numbers.items():
        if not number:
            raise DataError(
                f"atom {symbols.index(symbol)} is {symbol!r:.30}, not a chemical symbol"
            )
    return [numbers[symbol] for symbol in symbols]
