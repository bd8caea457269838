"""Finds a structure's labels among its keys, and brings them to ASE's units and signs."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols
from ase.stress import full_3x3_to_voigt_6_stress

from deltace.arrays import Floats
from deltace.data.frame import DEFAULT_GROUP, Frame
from deltace.data.options import (
    ENERGY_UNITS,
    FORCE_UNITS,
    LENGTH_UNITS,
    NO_KEY,
    STRESS_UNITS,
    VOIGT_SHEARS,
    DataOptions,
    flag,
)
from deltace.errors import DataError

LABELS = ("energy", "forces", "stress")

_KINDS = {"energy": "energy", "force": "forces", "forces": "forces", "stress": "stress"}
_KINDS |= {"virial": "virial", "virials": "virial"}
# Words that mark a key as a model's prediction, or as some other quantity.
_NOT_A_LABEL = re.compile(
    "gap|ace|pace|mace|mtp|nep|snap|nequip|allegro|deltace|ml|mlip|model|pred.*"
    "|free|fermi|kinetic|cut|cutoff|smearing|local|atom|atomic|site|formation|hull|zero"
    "|tol.*|weight.*|sigma|err.*|std|var|variance|max|rms|rmse|norm|calculate|has|units?"
)


class Record(NamedTuple):
    """A structure as its file has it. `values` holds all that has a key, per frame or per atom."""

    numbers: Any
    positions: Any
    cell: Any
    pbc: Any
    values: Mapping[str, Any]


@lru_cache(maxsize=4096)
def _kind_of(key: str) -> str | None:
    """energy, forces, stress or virial, for keys such as REF_energy and force_dft."""
    words = re.split(r"[\W_]+", key.lower())
    if any(_NOT_A_LABEL.fullmatch(word) for word in words):
        return None
    return _KINDS.get(words[-1]) or _KINDS.get(words[0])


def _quoted(keys: Iterable[str], joint: str = "and") -> str:
    return f" {joint} ".join(f'"{key}"' for key in keys)


def _numbers(value: Any, name: str) -> Floats:
    try:
        if np.asarray(value).dtype == bool:
            raise TypeError
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"{name} is not numeric: {value!r:.60}") from None
    if not np.isfinite(array).all():
        raise DataError(f"{name} holds {array[~np.isfinite(array)].flat[0]}")
    return array


class Labeller:
    """Turns the records of one source into frames, and sees that they all use the same keys."""

    def __init__(self, source: str, options: DataOptions) -> None:
        self._source, self._options = source, options
        self._length = LENGTH_UNITS[options.length_unit or "angstrom"]
        self._energy = ENERGY_UNITS[options.energy_unit or "eV"]
        #: The keys that the user named, with the kind of each; None where we are to look.
        self._named = {label: self._named_keys(label) for label in LABELS}
        #: The keys that gave each label, and other candidates that were seen.
        self.used: dict[str, dict[str, None]] = {label: {} for label in LABELS}
        self._passed_over: dict[str, dict[str, None]] = {label: {} for label in LABELS}
        self._all_keys: dict[str, None] = {}

    def _named_keys(self, label: str) -> dict[str, str] | None:
        kinds = ("stress", "virial") if label == "stress" else (label,)
        given = {kind: text for kind in kinds if (text := getattr(self._options, f"{kind}_key"))}
        keys = {
            key: "virial" if kind == "stress" and _kind_of(key) == "virial" else kind
            for kind, text in given.items()
            for key in map(str.strip, text.split(","))
            if key.lower() != NO_KEY
        }
        return keys if given else None

    def frame(self, record: Record, index: int) -> Frame:
        """Raises DataError, without the origin."""
        numbers = np.array(record.numbers, np.int64)
        positions = _numbers(record.positions, "a position") * self._length
        cell = _numbers(record.cell, "the cell") * self._length
        pbc = np.array(record.pbc, bool)
        if not len(numbers):
            raise DataError("no atoms")
        if numbers.min() < 1 or numbers.max() >= len(chemical_symbols):
            atom = np.argmax((numbers < 1) | (numbers >= len(chemical_symbols)))
            raise DataError(f"atom {atom} is not a chemical element")
        volume = float(abs(np.linalg.det(cell)))
        if not volume > 1e-9 and pbc.any() and np.linalg.matrix_rank(cell[pbc]) < pbc.sum():
            raise DataError("it is periodic, but its cell vectors are missing or not independent")

        self._all_keys.update(dict.fromkeys(record.values))
        energy, forces = (self._label(label, record, volume) for label in ("energy", "forces"))
        stress = self._label("stress", record, volume) if volume > 1e-9 else None
        for array in (numbers, positions, cell, pbc, forces, stress):
            if array is not None:
                array.flags.writeable = False
        return Frame(
            numbers,
            positions,
            cell,
            pbc,
            None if energy is None else energy.item(),
            forces,
            stress,
            self._group(record.values),
            self._source,
            index,
        )

    def _group(self, values: Mapping[str, Any]) -> str:
        wanted = (self._options.group_key or "config_type").lower()
        return next((str(values[key]) for key in values if key.lower() == wanted), DEFAULT_GROUP)

    def _label(self, label: str, record: Record, volume: float) -> Floats | None:
        values = record.values
        found = {
            key: kind
            for key, value in values.items()
            if (kind := _kind_of(key))
            and kind.replace("virial", "stress") == label
            # Text under a key such as energy_method is a remark; under "energy" it is a fault.
            and (key.lower().endswith(tuple(_KINDS)) or not isinstance(value, str | bool))
        }
        if label == "energy" and not found and "free_energy" in values:
            found = {"free_energy": "energy"}
        named = self._named[label]
        if named is not None:
            self._passed_over[label].update(dict.fromkeys(found))
            found = next(({key: kind} for key, kind in named.items() if key in values), {})
        if not found:
            return None

        first, *others = (self._convert(key, kind, record, volume) for key, kind in found.items())
        # A stress and its virial, each rounded in the file, are one label.
        tolerance = 1e-4 * np.abs(first).max() + 1e-7 if others and label != "energy" else 1e-6
        if any(np.abs(other - first).max() > tolerance for other in others):
            choices = " or ".join(f"{flag(kind + '_key')} {key}" for key, kind in found.items())
            raise DataError(f"{_quoted(found)} could each be the {label}. Choose with {choices}")
        if named is None:
            self._require_same_keys(label, list(found))
        self.used[label].update(dict.fromkeys(found))
        return first

    def _require_same_keys(self, label: str, keys: list[str]) -> None:
        def families(names: Iterable[str]) -> set[str]:
            return {re.sub("virials?", "stress", name.lower()).rstrip("s") for name in names}

        if (earlier := self.used[label]) and not families(earlier) & families(keys):
            raise DataError(
                f"earlier frames have the {label} as {_quoted(earlier)}; this one has "
                f"{_quoted(keys)}. Choose one with {flag(label + '_key')}, or take both with "
                f"{flag(label + '_key')} {next(iter(earlier))},{keys[0]}"
            )

    def _convert(self, key: str, kind: str, record: Record, volume: float) -> Floats:
        options = self._options
        array = _numbers(record.values[key], f'"{key}"')
        if kind == "energy":
            if array.size != 1:
                raise DataError(f'"{key}" has {array.size} numbers, where an energy is one')
            return array.reshape(1) * self._energy
        if kind == "forces":
            if array.shape != (len(record.numbers), 3):
                raise DataError(f'"{key}" has shape {array.shape}, not three numbers for each atom')
            unit = FORCE_UNITS.get(options.force_unit or "", self._energy / self._length)
            return array * (-unit if options.force_sign == "gradient" else unit)

        if array.size == 9:
            array = full_3x3_to_voigt_6_stress(array.reshape(3, 3))
        if array.shape != (6,):
            raise DataError(f'"{key}" has {array.size} numbers, where a {kind} has 6 or 9')
        held = (options.shear_order or VOIGT_SHEARS).split(",")
        array = array[[0, 1, 2, *(3 + held.index(name) for name in VOIGT_SHEARS.split(","))]]
        if options.stress_unit:
            unit = STRESS_UNITS.get(options.stress_unit, 1 / volume)
        else:
            unit = self._energy / (volume if kind == "virial" else self._length**3)
        positive = options.stress_sign or ("compression" if kind == "virial" else "tension")
        return array * (-unit if positive == "compression" else unit)

    def finish(self) -> None:
        """Raises DataError if a key that the user named is missing where it matters."""
        for label in LABELS:
            named, others = self._named[label], self._passed_over[label]
            if named and others and not self.used[label]:
                raise DataError(
                    f"no frame has the key {_quoted(named, 'or')}; "
                    f"the {label} may be under {_quoted(others, 'or')}"
                )
        if not any(self.used.values()):
            keys = _quoted(list(self._all_keys)[:30], ",").replace(" ,", ",")
            raise DataError(
                "found no energies, forces or stresses"
                + (f". Name them with --energy-key or --forces-key; it has {keys}" if keys else "")
            )
