"""Whether a resumed run still has the reference that made its labels."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import PurePath
from typing import Any

import numpy as np
from ase.calculators.calculator import BaseCalculator

from deltace.calculator import Calculator
from deltace.data.probe import rms

# Above what another convergence threshold or another machine changes.
_SAME_ENERGY = 1e-3  # eV per atom
_SAME_FORCE, _SAME_SHARE = 5e-3, 0.01  # eV/Å, and of the forces themselves
_DEPTH = 3  # of calculators within calculators


def mark_of(calculator: Any) -> str:
    """A digest of the class and the parameters, and those of any calculators that it wraps."""
    return sha256(json.dumps(_described(calculator, _DEPTH)).encode()).hexdigest()


def _described(calculator: Any, depth: int) -> list[Any]:
    parts = [type(calculator).__name__, _plain(getattr(calculator, "parameters", None))]
    if isinstance(calculator, Calculator):
        parts.append(sha256(calculator.model.core.to_bytes()).hexdigest())
    members = list(getattr(calculator, "__dict__", {}).values())
    if mixer := getattr(calculator, "mixer", None):  # ASE's sums of calculators
        parts.append(_plain(getattr(mixer, "weights", None)))
        members += getattr(mixer, "calcs", [])
    wrapped = [member for member in members if isinstance(member, BaseCalculator)]
    return parts + [_described(member, depth - 1) for member in wrapped if depth]


def _plain(value: Any) -> Any:
    """The same in every process, which an object's repr is not."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "todict") and not isinstance(value, type):
        return _plain(value.todict())
    is_plain = isinstance(value, str | int | float | PurePath | None)
    return str(value) if is_plain else type(value).__name__


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Between two results for one frame, in words; empty if they are of the same method."""
    energy = abs(new["energy"] - old["energy"]) / len(old["forces"])
    force = rms(new["forces"] - old["forces"])
    if energy <= _SAME_ENERGY and force <= _SAME_FORCE + _SAME_SHARE * rms(old["forces"]):
        return ""
    return f"{energy:.2g} eV/atom in the energy and {force:.2g} eV/Å in the forces"
