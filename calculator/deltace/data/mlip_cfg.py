"""MLIP's configurations: BEGIN_CFG ... END_CFG."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from ase.data import atomic_numbers

from deltace.arrays import Floats
from deltace.data.labels import Record
from deltace.data.lines import atom_columns, atom_count, floats, nonblank
from deltace.errors import DataError

_VOIGT = ("xx", "yy", "zz", "yz", "xz", "xy")


def read_cfg(lines: Iterator[str], elements: Sequence[str] | None) -> Iterator[Record]:
    lines = (line for line in nonblank(lines) if not line.startswith("#"))
    for line in lines:
        if line.strip().upper() != "BEGIN_CFG":
            raise DataError(f"expected BEGIN_CFG, but found {line.strip()!r:.60}")
        yield _configuration(lines, elements)


def _configuration(lines: Iterator[str], elements: Sequence[str] | None) -> Record:
    count: int | None = None
    vectors: list[Floats] = []
    columns: dict[str, Sequence[str]] = {}
    values: dict[str, Any] = {}
    field = ""
    for line in lines:
        word, *rest = line.split()
        if field == "supercell" and not word[0].isalpha() and len(rest) == 2 and len(vectors) < 3:
            vectors.append(floats([word, *rest], "Supercell"))
            continue
        match field := word.lower().removesuffix(":"):
            case "size":
                count = atom_count(" ".join(rest) or next(lines, ""))
            case "supercell":
                vectors = list(floats(rest, word).reshape(-1, 3))
            case "atomdata" | "atomic_data":
                if count is None:
                    raise DataError(f"{word} comes before Size")
                table = atom_columns(lines, count, len(rest), "AtomData")
                columns = dict(zip(map(str.lower, rest), table, strict=True))
            case "energy":
                values["energy"] = floats(rest or next(lines, "").split(), word)
            case "plusstress" | "stress" | "virial":
                names, numbers = [name.lower() for name in rest], next(lines, "").split()
                if sorted(names) != sorted(_VOIGT) or len(numbers) != 6:
                    raise DataError(f"{word} needs a name and a number for {' '.join(_VOIGT)}")
                values["virial"] = floats([numbers[names.index(name)] for name in _VOIGT], word)
            case "feature":
                # Features are remarks, which must not pass for labels.
                if rest and rest[0].lower() not in ("energy", "forces", "stress", "virial"):
                    values[rest[0]] = " ".join(rest[1:])
            case "end_cfg":
                return _record(vectors, columns, values, elements)
            case _:
                raise DataError(f"expected a field or END_CFG, but found {line.strip()!r:.60}")
    raise DataError("the file ends before END_CFG")


def _record(
    vectors: list[Floats],
    columns: dict[str, Sequence[str]],
    values: dict[str, Any],
    elements: Sequence[str] | None,
) -> Record:
    def vector(prefix: str) -> Floats | None:
        found = [columns[prefix + axis] for axis in "xyz" if prefix + axis in columns]
        if 0 < len(found) < 3:
            raise DataError(f"AtomData has only some of {prefix}x, {prefix}y and {prefix}z")
        return floats(found, "AtomData").T.copy() if found else None

    cell = np.zeros((3, 3))
    cell[: len(vectors)] = np.reshape(vectors, (-1, 3))
    positions, fractions = vector("cartes_"), vector("direct_")
    if positions is None:
        if fractions is None or len(vectors) < 3:
            raise DataError("no positions: it needs cartes_x, or direct_x and a full Supercell")
        positions = fractions @ cell
    if (forces := vector("f")) is not None:
        values["forces"] = forces

    if not elements:
        raise DataError(
            "MLIP files number their atom types; name types 0, 1, ... in order with --elements"
        )
    known = {str(kind): atomic_numbers[symbol] for kind, symbol in enumerate(elements)}
    types = columns.get("type", ["0"] * len(positions))
    if unknown := [kind for kind in types if kind not in known]:
        names = ", ".join(f"{kind} ({symbol})" for kind, symbol in enumerate(elements))
        raise DataError(f"it has atom type {unknown[0]:.20}, but --elements names only {names}")
    pbc = np.arange(3) < len(vectors)
    return Record([known[kind] for kind in types], positions, cell, pbc, values, ["forces"])
