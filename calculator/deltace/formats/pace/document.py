"""YAML as ML-PACE reads it: scalars are text until a field says what they must be."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import yaml

from deltace.arrays import Floats
from deltace.errors import ModelError

MAX_DEPTH = 16
MAX_ALIASED_VALUES = 1 << 22


class Fields:
    """A mapping whose errors name the line and the field. Keys that are lists become tuples."""

    def __init__(self, line: int, entries: dict[Any, Any]) -> None:
        self.line = line
        self.entries = entries

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def error(self, message: str) -> ModelError:
        return ModelError(f"line {self.line}: {message}")

    def allow(self, known: Collection[Any]) -> None:
        for key in self.entries:
            if key not in known:
                raise self.error(f"unknown field {_quoted(key)}")

    def _get(self, key: Any, kind: type, description: str) -> Any:
        if key not in self.entries:
            raise self.error(f"the field {_quoted(key)} is missing")
        if not isinstance(self.entries[key], kind):
            raise self._wrong(key, description)
        return self.entries[key]

    def _wrong(self, key: Any, description: str) -> ModelError:
        value = self.entries[key]
        found = f", not {_quoted(value)}" if isinstance(value, str) else ""
        return self.error(f"{_quoted(key)} must be {description}{found}")

    def _list(self, key: Any, kind: type, description: str) -> list[Any]:
        values: list[Any] = self._get(key, list, description)
        if not all(isinstance(value, kind) for value in values):
            raise self._wrong(key, description)
        return values

    def text(self, key: str) -> str:
        return str(self._get(key, str, "text"))

    def texts(self, key: str) -> list[str]:
        return self._list(key, str, "a list of names")

    def choice(self, key: str, known: Collection[str], default: str | None = None) -> str:
        value = self.text(key) if default is None or key in self else default
        if value not in known:
            raise self.error(f"{key} {_quoted(value)} is not supported, only {', '.join(known)}")
        return value

    def mapping(self, key: Any) -> "Fields":
        fields: Fields = self._get(key, Fields, "a mapping")
        return fields

    def mappings(self, key: Any) -> list["Fields"]:
        if self.entries.get(key) in ("", "~", "null"):
            return []
        return self._list(key, Fields, "a list of mappings")

    def integer(self, key: str, low: int, high: int) -> int:
        description = f"a whole number from {low} to {high}" if low < high else str(low)
        text = self._get(key, str, description)
        try:
            if low <= (value := int(text)) <= high:
                return value
        except ValueError:
            pass
        raise self._wrong(key, description)

    def integers(self, key: str, count: int) -> list[int]:
        description = f"a list of {count} whole numbers"
        texts = self._get(key, list, description)
        try:
            if len(texts) == count:
                return list(map(int, texts))
        except (ValueError, TypeError):
            pass
        raise self._wrong(key, description)

    def number(self, key: str, default: float | None = None) -> float:
        return float(self.numbers(key, ())) if default is None or key in self else default

    def numbers(self, key: Any, shape: Sequence[int]) -> Floats:
        description = f"{' × '.join(map(str, shape))} finite numbers" if shape else "a number"
        texts = self._get(key, object, description)
        try:
            values = np.array(texts, float)
        except (ValueError, TypeError):
            raise self._wrong(key, description) from None
        fits = values.shape == tuple(shape) or (values.size == 0 and 0 in shape)
        if not fits or not np.isfinite(values).all():
            raise self._wrong(key, description)
        return values.reshape(shape)

    def leading_numbers(self, key: str, count: int) -> Floats:
        """The first of a list whose surplus means nothing to ML-PACE either."""
        return self.numbers(key, [max(count, self.length(key))])[:count]

    def length(self, key: str) -> int:
        return len(self._get(key, list, "a list"))


def _quoted(key: Any) -> str:
    return repr(key[:60]) if isinstance(key, str) else f"[{', '.join(key)[:60]}]"


def _fields(line: int, items: list[Any]) -> Fields:
    fields = Fields(line, {})
    for key, value in zip(items[::2], items[1::2], strict=True):
        if isinstance(key, list) and all(isinstance(part, str) for part in key):
            key = tuple(key)
        elif not isinstance(key, str):
            raise fields.error("a key must be a name or a list of numbers")
        if key in fields.entries:
            raise fields.error(f"the field {_quoted(key)} appears twice")
        fields.entries[key] = value
    return fields


def parse_yaml(text: str) -> Fields:
    """Built from the parser's events, which is several times faster than a YAML loader."""
    parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    items: list[Any] = []
    unfinished: list[tuple[Any, list[Any], int]] = []  # start event, parent's items, count so far
    anchors: dict[str, tuple[Any, int]] = {}  # value, and how many values it holds
    count = aliased = 0
    try:
        for event in iter(parser(text).get_event, None):
            count += 1
            if type(event) is yaml.ScalarEvent:
                items.append(event.value)
                if event.anchor:
                    anchors[event.anchor] = event.value, 1
            elif isinstance(event, yaml.CollectionStartEvent):
                unfinished.append((event, items, count))
                items = []
                if len(unfinished) > MAX_DEPTH:
                    raise _at(event, f"nested more than {MAX_DEPTH} deep")
            elif isinstance(event, yaml.CollectionEndEvent):
                start, parent, before = unfinished.pop()
                is_list = type(event) is yaml.SequenceEndEvent
                parent.append(items if is_list else _fields(start.start_mark.line + 1, items))
                items = parent
                if start.anchor:
                    anchors[start.anchor] = items[-1], count - before
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise _at(event, f"the alias {_quoted(event.anchor)} is not defined")
                value, size = anchors[event.anchor]
                items.append(value)
                count, aliased = count + size, aliased + size
                if aliased > MAX_ALIASED_VALUES:
                    raise _at(event, f"aliases repeat more than {MAX_ALIASED_VALUES} values")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise ModelError(f"line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ModelError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if len(items) != 1 or not isinstance(items[0], Fields):
        raise ModelError("a PACE potential must be one YAML mapping")
    return items[0]


def _at(event: Any, message: str) -> ModelError:
    return ModelError(f"line {event.start_mark.line + 1}: {message}")
