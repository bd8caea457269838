"""The syntax of an MTP file: named fields that hold words, numbers or lists in braces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from deltace.arrays import Floats, Ints
from deltace.errors import ModelError

# A field runs from a line that starts with a letter to the next such line.
_NAME = re.compile(r"^[ \t]*+([A-Za-z#][^\s=]*+)[ \t]*+=?", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+", re.ASCII)
_STRAY = re.compile(r"[^\s{},0]")
_WORD = re.compile(r"[^\s{},]++")
_LARGEST_INTEGER = 2**31 - 1


def quoted(text: str) -> str:
    """Part of a file, made short and printable for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "...")


@dataclass(frozen=True)
class Field:
    name: str
    line: int
    text: str

    def error(self, cause: str) -> ModelError:
        return ModelError(f"line {self.line}: {self.name} {cause}")

    def floats(self, *shape: int) -> Floats:
        """Finite numbers, in one level of braces for each entry of the shape."""
        expected = prod(shape)
        outline, count = _NUMBER.subn("0", self.text, count=expected + 1)
        if count > expected:
            raise self.error(f"holds more numbers than the {expected} expected")
        if _STRAY.search(outline):
            words = (match[0] for match in _WORD.finditer(self.text))
            word = next(word for word in words if not _NUMBER.fullmatch(word))
            raise self.error(f"holds {quoted(word)}, which is not a number")
        if count < expected:
            raise self.error(f"holds {count} numbers, where {expected} are expected")
        layout = "0"
        for length in reversed(shape):
            layout = "{" + ",".join([layout] * length) + "}"
        if "".join(outline.split()) != layout:
            raise self.error("has a missing or misplaced brace or comma")
        values = np.array(_NUMBER.findall(self.text), dtype=float).reshape(shape)
        if not np.isfinite(values).all():
            raise self.error("holds a number that is too large")
        return values

    def integers(self, *shape: int) -> Ints:
        values = self.floats(*shape)
        if (bad := (values % 1 != 0) | (np.abs(values) > _LARGEST_INTEGER)).any():
            raise self.error(f"holds {values[bad][0]:g}, which is not a 32-bit integer")
        return values.astype(np.int32)

    def number(self) -> float:
        return float(self.floats())

    def count(self, least: int, most: int) -> int:
        if not least <= (value := int(self.integers())) <= most:
            raise self.error(f"is {value}; the limits are {least} and {most}")
        return value


def split_fields(text: str) -> Iterator[Field]:
    """The fields in their order, with names in lower case."""
    line, counted = 1, 0
    match = _NAME.search(text)
    while match:
        line += text.count("\n", counted, match.start())
        name, (counted, start) = match[1].lower(), match.span()
        match = _NAME.search(text, start)
        yield Field(name, line, text[start : match.start() if match else None].strip())
