"""The keys, shapes and units of dipoles, polarizabilities and Born charges."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ase.formula import Formula
from ase.symbols import Symbols

from deltace.arrays import Floats
from deltace.data.frame import DIPOLE, POLARIZABILITY
from deltace.data.options import (
    BORN_ORDERS,
    DIPOLE_UNITS,
    NO_KEY,
    PER_ATOM,
    POLARIZABILITY_UNITS,
    DataOptions,
    flag,
)
from deltace.errors import DataError
from deltace.responses import charge_keys_in

KINDS = dict.fromkeys(("dipole", "dipoles", "mu"), DIPOLE)
KINDS |= dict.fromkeys(("polarizability", "polarisability", "pol", "alpha"), POLARIZABILITY)
KINDS |= dict.fromkeys(("dielectric", "epsilon"), "dielectric")
KINDS |= dict.fromkeys(("born", "bec", "becs", "apt"), "born")
# These name other things too, and no convention gives them a unit.
_SYMBOLS = {"mu", "pol", "alpha", "epsilon"}
_OTHER_QUANTITY = re.compile("deriv.*|grad.*|magnetic|transition|ion|ionic|hyper")
_NAMED_UNIT = re.compile("debye|d|au|bohr3?|a3")
_UNITS = {DIPOLE: DIPOLE_UNITS, POLARIZABILITY: POLARIZABILITY_UNITS}


def _words(key: str) -> list[str]:
    return re.split(r"[\W_]+", key.lower())


def kind_of(words: Sequence[str]) -> str | None:
    """For the words of a key such as REF_dipole_moment."""
    kinds = {KINDS[word] for word in words if word in KINDS}
    return None if len(kinds) != 1 or any(map(_OTHER_QUANTITY.fullmatch, words)) else kinds.pop()


def _is_symbol(key: str) -> bool:
    return not (KINDS.keys() - _SYMBOLS) & {*_words(key)}


def likely(
    found: Mapping[str, str], values: Mapping[str, Any], volume: float, options: DataOptions
) -> dict[str, str]:
    """Of the keys that may hold one response, with their kinds, those that are nothing else."""

    def is_possible(key: str, kind: str) -> bool:
        if kind == "dielectric" and not volume:
            return False
        array = np.asarray(values[key])
        if not _is_symbol(key):
            return True
        if array.dtype.kind not in "fi" or array.size != (3 if kind == DIPOLE else 9):
            return False
        return kind != "dielectric" or bool(array.ravel()[::4].min() >= 1)  # and not a strain

    kept = {key: kind for key, kind in found.items() if is_possible(key, kind)}
    if len({*kept.values()}) > 1:  # a polarizability and a dielectric tensor
        if options.polarizability_unit or options.polarizability_per:
            return {key: kind for key, kind in kept.items() if kind == POLARIZABILITY}
        return {k: kind for k, kind in kept.items() if kind == "dielectric" or not _is_symbol(k)}
    return kept


def manner(kind: str, options: DataOptions) -> tuple[str, bool]:
    """How a kind of key is read, in words, and whether that is only the default."""
    if kind == "dielectric":
        return "as a dielectric tensor", False
    if kind == "born":
        return born_manner(options.born_order or BORN_ORDERS[0]), not options.born_order
    unit = getattr(options, f"{kind}_unit")
    per = kind == POLARIZABILITY and options.polarizability_per
    return f"in {unit or next(iter(_UNITS[kind]))}{f' per {per}' if per else ''}", not unit


def born_manner(order: str) -> str:
    return f"in the order {order}"


def _unit(key: str, kind: str, options: DataOptions) -> float:
    if unit := getattr(options, f"{kind}_unit"):
        return _UNITS[kind][unit]
    words = _words(key)
    is_foreign = options.length_unit not in (None, "angstrom") or options.energy_unit not in (
        None,
        "eV",
    )
    if is_foreign or _SYMBOLS & {*words} or any(map(_NAMED_UNIT.fullmatch, words)):
        choices = ", ".join(list(_UNITS[kind])[:2])
        raise DataError(
            f'the unit of "{key}" is not known. Give {flag(kind + "_unit")} {choices} or au '
            f"(atomic units), or leave it out with {flag(kind + '_key')} {NO_KEY}"
        )
    return 1.0


def _portions(numbers: Any, per: str | None) -> float:
    """How many of what a polarizability is given for the frame holds."""
    if per in (None, PER_ATOM):
        return len(numbers) if per else 1
    whole = Symbols(numbers).formula
    count, rest = divmod(whole, Formula(per))
    if len(rest):
        raise DataError(f"the polarizability is per {per}, but the frame is {whole:hill}")
    return float(count)


def converted(
    key: str, kind: str, array: Floats, numbers: Any, volume: float, options: DataOptions
) -> Floats:
    """In e, Å and V, with the shape that a Frame has."""
    if kind == "born":
        if array.size != 9 * len(numbers) or array.shape[1:] not in ((), (9,), (3, 3)):
            raise DataError(f'"{key}" has shape {array.shape}, not nine numbers for each atom')
        charges = array.reshape(-1, 3, 3)
        return (charges.swapaxes(1, 2) if options.born_order == BORN_ORDERS[1] else charges).copy()
    if kind == DIPOLE:
        if array.size != 3:
            raise DataError(f'"{key}" has {array.size} numbers, where a dipole has 3')
        return array.reshape(3) * _unit(key, kind, options)
    if array.size != 9:
        reason = "; codes differ in the order of six" * (array.size == 6)
        raise DataError(f'"{key}" has {array.size} numbers, where all 9 are needed{reason}')
    tensor = array.reshape(3, 3)
    if np.abs(tensor - tensor.T).max() > 0.1 * np.abs(tensor).max():
        raise DataError(f'"{key}" is far from symmetric, so it is no tensor given row by row')
    tensor = (tensor + tensor.T) / 2
    if kind == POLARIZABILITY:
        return tensor * _unit(key, kind, options) * _portions(numbers, options.polarizability_per)
    if not volume:
        raise DataError(f'"{key}" is a dielectric tensor, but there is no cell with a volume')
    return (tensor - np.eye(3)) * (volume / (4 * np.pi) * POLARIZABILITY_UNITS["angstrom^3"])


def charge_keys(values: Mapping[str, Any], options: DataOptions) -> list[str]:
    """Those that hold the total charge."""
    if not options.charge_key:
        return charge_keys_in(values)
    named = [key.strip() for key in options.charge_key.split(",")]
    keys = [key for key in named if key in values and np.size(values[key]) == 1][:1]
    if not keys and named[-1].lower() != NO_KEY:
        raise DataError(
            f'it has no total charge under "{options.charge_key}". If such frames are neutral, '
            f"give --charge-key {options.charge_key},{NO_KEY}"
        )
    return keys
