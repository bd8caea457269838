"""Text files, line by line."""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from ase.io.formats import open_with_compression

from deltace.arrays import Floats
from deltace.errors import DataError

MAX_LINE = 1 << 20  # characters
MAX_ATOMS = 10_000_000  # in one frame


def nonblank(lines: Iterator[str]) -> Iterator[str]:
    return filter(str.strip, lines)


def read_lines(path: str) -> Iterator[str]:
    with io.TextIOWrapper(open_with_compression(path, "rb"), "utf-8-sig", "replace") as stream:
        for line in iter(partial(stream.readline, MAX_LINE), ""):
            if len(line) == MAX_LINE:
                raise DataError(f"a line is longer than {MAX_LINE} characters")
            yield line


def atom_count(text: str) -> int:
    if not (text := text.strip()).isdecimal():
        raise DataError(f"expected the number of atoms, but found {text!r:.60}")
    if len(text) > 18 or int(text) > MAX_ATOMS:
        raise DataError(f"{text:.60} atoms are more than the {MAX_ATOMS} that a frame may have")
    return int(text)


def atom_columns(lines: Iterator[str], count: int, width: int, header: str) -> list[Sequence[str]]:
    """The words of the next lines, one for each atom, by column. `header` names the columns."""
    rows = [line.split() for line in islice(nonblank(lines), count)]
    for atom, row in enumerate(rows):
        if len(row) != width:
            raise DataError(
                f"atom {atom} has {len(row)} columns, where {header} calls for {width}: "
                f"{' '.join(row)!r:.80}"
            )
    if len(rows) < count:
        raise DataError(f"the file ends after {len(rows)} of the frame's {count} atoms")
    return list(zip(*rows, strict=True)) or [()] * width


def floats(words: Sequence[str] | Sequence[Sequence[str]], name: str) -> Floats:
    try:
        return np.array(words, float)
    except ValueError as error:
        raise DataError(f"{name}: {error!s:.100}") from None
