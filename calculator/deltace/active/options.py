"""The arguments of `deltace.learn`, checked before any label is paid for."""

import math
import re
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from ase import Atoms
from ase.io.jsonio import encode

from deltace.data import DataOptions, responses
from deltace.data.ase_formats import record_of
from deltace.data.frame import LOOSE_SOURCE
from deltace.data.labels import Labeller
from deltace.data.reading import blaming
from deltace.errors import DeltaceError
from deltace.fitting.pairs import survey

_LABEL_KEY = re.compile("energ|force|stress|virial", re.IGNORECASE)


def whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DeltaceError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def number(name: str, value: Any, above: float = 0.0) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not above < float(value) < math.inf
    ):
        raise DeltaceError(f"{name} must be a number above {above:g}, not {value!r}")
    return float(value)


def schedule_of(temperatures: Any) -> list[float]:
    is_several = isinstance(temperatures, Iterable) and not isinstance(temperatures, str)
    if not (values := list(temperatures) if is_several else [temperatures]):
        raise DeltaceError("there are no temperatures")
    return [number("a temperature", value) for value in values]


def _is_label(key: str) -> bool:
    return bool(_LABEL_KEY.search(key) or responses.kind_of(re.split(r"[\W_]+", key.lower())))


def starts_of(structures: Any) -> list[Atoms]:
    """Copies without labels, which would pass for those of every later frame."""
    is_several = isinstance(structures, Iterable) and not isinstance(structures, Atoms | str)
    if not (given := list(structures) if is_several else [structures]):
        raise DeltaceError("there are no structures")
    starts = []
    for place, atoms in enumerate(given):
        if not isinstance(atoms, Atoms):
            raise DeltaceError(f"structures must be ase.Atoms, not {atoms!r:.60}")
        start = atoms.copy()
        for table in (start.info, start.arrays):
            for key in [key for key in table if _is_label(str(key))]:
                del table[key]
        with blaming(lambda: f"{LOOSE_SOURCE}, frame {place}"):  # noqa: B023
            frame = Labeller(LOOSE_SOURCE, DataOptions()).frame(record_of(start), place)
            encode(start)  # as the state will be
        if len(start) < 2:
            raise DeltaceError(f"{frame.origin}: one atom has no dynamics; repeat the cell")
        survey([frame], np.unique(frame.numbers).tolist())  # atoms neither overlap nor stand alone
        starts.append(start)
    return starts
