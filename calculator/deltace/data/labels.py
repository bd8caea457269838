"""Finds a structure's labels among its keys, and brings them to ASE's units and signs."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols
from ase.stress import full_3x3_to_voigt_6_stress

from deltace.arrays import Floats, cell_volume
from deltace.data import responses
from deltace.data.frame import (
    BORN,
    DEFAULT_GROUP,
    LABELS,
    POLARIZABILITY,
    RESPONSES,
    Conventions,
    Frame,
    Reading,
)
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

_KINDS = {"energy": "energy", "force": "forces", "forces": "forces", "stress": "stress"}
_KINDS |= {"virial": "virial", "virials": "virial"}
_KINDS |= responses.KINDS
#: The kinds of key that give each label. Each has an option, such as virial_key.
KINDS_OF = {label: (label,) for label in (*LABELS, *RESPONSES)} | {
    "stress": ("stress", "virial"),
    POLARIZABILITY: (POLARIZABILITY, "dielectric"),
    BORN: ("born",),
}
# Words that mark a key as a model's prediction, or as some other quantity.
_NOT_A_LABEL = re.compile(
    "gap|ace|pace|mace|mtp|nep|snap|nequip|allegro|deltace|ml|mlip|model|pred.*"
    "|free|fermi|kinetic|cut|cutoff|smearing|local|atom|atomic|site|formation|hull|zero"
    "|tol.*|weight.*|sigma|err.*|std|var|variance|max|rms|rmse|norm|calculate|has|mask|units?"
)


_ROUNDED = ("stress", *RESPONSES)


class Record(NamedTuple):
    """A structure as its file has it. `values` holds all that has a key, per frame or per atom."""

    numbers: Any
    positions: Any
    cell: Any
    pbc: Any
    values: Mapping[str, Any]
    per_atom: Collection[str] = ()  #: The keys whose values have a row for each atom.


@lru_cache(maxsize=4096)
def _kind_of(key: str) -> str | None:
    """Such as energy or virial, for keys such as REF_energy and virial_dft."""
    words = re.split(r"[\W_]+", key.lower())
    if any(_NOT_A_LABEL.fullmatch(word) for word in words):
        return None
    kinds = [_KINDS[word] for word in (words[-1], words[0]) if word in _KINDS]
    if potential := [kind for kind in kinds if kind not in responses.KINDS.values()]:
        return potential[0]
    return responses.kind_of(words)


def _is_remark(value: Any) -> bool:
    """A flag or a word, as in write_forces=T, and no attempt at a number."""
    return not re.match(r"\W*\d", value) if isinstance(value, str) else isinstance(value, bool)


def _quoted(keys: Iterable[str], joint: str = "and") -> str:
    return f" {joint} ".join(f'"{key}"' for key in keys)


def _numbers(value: Any, name: str) -> Floats:
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        array = None
    if array is None or isinstance(value, bool):
        raise DataError(f"{name} is not numeric: {value!r:.60}")
    if not np.isfinite(array).all():
        raise DataError(f"{name} holds {array[~np.isfinite(array)].flat[0]}")
    return array


@lru_cache(maxsize=256)
def _candidates(keys: tuple[str, ...], label: str) -> dict[str, str]:
    """The keys that may hold a label, with the kind of each."""
    kinds = {key: kind for key in keys if (kind := _kind_of(key))}
    found = {key: kind for key, kind in kinds.items() if kind in KINDS_OF[label]}
    if label == "energy" and not found and "free_energy" in keys:
        return {"free_energy": "energy"}
    return found


def _families(keys: Iterable[str]) -> set[str]:
    """The same for keys that differ only in case, in number, or as a stress and its virial."""
    return {re.sub("virials?", "stress", key.lower()).rstrip("s") for key in keys}


def _conventions(options: DataOptions, virial: bool) -> Conventions:
    length = LENGTH_UNITS[options.length_unit or "angstrom"]
    energy = ENERGY_UNITS[options.energy_unit or "eV"]
    force = FORCE_UNITS[options.force_unit] if options.force_unit else energy / length
    if options.stress_unit:
        stress, per_volume = STRESS_UNITS[options.stress_unit], options.stress_unit == "eV"
    else:
        stress, per_volume = (energy if virial else energy / length**3), virial
    compression = options.stress_sign == "compression" if options.stress_sign else virial
    return Conventions(
        length=length,
        energy=energy,
        force=-force if options.force_sign == "gradient" else force,
        stress=-stress if compression else stress,
        per_volume=per_volume,
        shear_order=options.shear_order or VOIGT_SHEARS,
    )


def shear_places(order: str) -> list[int]:
    """Where the Voigt components are in six numbers whose shears have this order."""
    return [0, 1, 2, *(3 + order.split(",").index(name) for name in VOIGT_SHEARS.split(","))]


class _Label(NamedTuple):
    key: str | None = None
    kind: str = ""
    value: Floats | None = None


class Labeller:
    """Turns the records of one source into frames, and sees that they all use the same keys."""

    def __init__(self, source: str, options: DataOptions) -> None:
        self._source, self._options = source, options
        self._plain, self._virial = _conventions(options, False), _conventions(options, True)
        #: The keys that the user named, with the kind of each; None where we are to look.
        self._named = {label: self._named_keys(label) for label in KINDS_OF}
        #: Ordered sets: the keys that gave each label, its candidates, and all keys.
        self._used: dict[str, dict[str, Any]] = {label: {} for label in KINDS_OF}
        self._candidates: dict[str, dict[str, Any]] = {label: {} for label in KINDS_OF}
        self._has_responses = False
        self._keys: dict[str, None] = {}
        self._shared: dict[
            Any, Any
        ] = {}  # so that frames hold one copy of what they have in common

    def _named_keys(self, label: str) -> dict[str, str] | None:
        kinds = KINDS_OF[label]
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
        positions = _numbers(record.positions, "a position") * self._plain.length
        cell = _numbers(record.cell, "the cell") * self._plain.length
        pbc = np.array(record.pbc, bool)
        if not len(numbers):
            raise DataError("it has no atoms")
        if (unknown := (numbers < 1) | (numbers >= len(chemical_symbols))).any():
            raise DataError(f"atom {unknown.argmax()} is not a chemical element")
        volume = cell_volume(cell)
        if not volume and pbc.any() and np.linalg.matrix_rank(cell[pbc]) < pbc.sum():
            raise DataError("it is periodic, but its cell vectors are missing or not independent")

        self._keys.update(dict.fromkeys(record.values))
        energy, forces = (self._label(label, record, volume) for label in ("energy", "forces"))
        stress = self._label("stress", record, volume) if volume else _Label()
        readings, found = self._responses(record, volume)
        for array in (numbers, positions, cell, pbc, forces.value, stress.value, *found.values()):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        conventions = self._virial if stress.kind == "virial" else self._plain
        conventions = conventions._replace(
            keys=(energy.key, forces.key, stress.key), responses=readings
        )
        group = self._group(record.values)
        return Frame(
            numbers,
            positions,
            cell,
            pbc,
            None if energy.value is None else energy.value.item(),
            forces.value,
            stress.value,
            self._shared.setdefault(group, group),
            self._source,
            index,
            self._shared.setdefault(conventions, conventions),
            **found,
        )

    def _responses(
        self, record: Record, volume: float
    ) -> tuple[tuple[Reading, ...], dict[str, Any]]:
        """How each was read, and the frame's fields."""
        readings: list[Reading] = []
        fields: dict[str, Any] = {}
        for label in RESPONSES:
            try:
                key, kind, value = self._label(label, record, volume)
                if key is None:
                    continue
                if label != POLARIZABILITY:
                    fields["charge"] = self._charge(record.values)
                fields[label] = value
                readings.append(Reading(label, key, *responses.manner(kind, self._options)))
            except DataError as error:
                readings.append(Reading(label, fault=str(error)))
            self._has_responses = True
        return tuple(readings), fields

    def _charge(self, values: Mapping[str, Any]) -> float:
        keys = responses.charge_keys(values, self._options)
        charges = {_numbers(values[key], f'"{key}"').item() for key in keys}
        if len(charges) > 1:
            raise DataError(f"{_quoted(keys)} differ. Choose the charge with --charge-key")
        return float(charges.pop()) if charges else 0.0

    def _group(self, values: Mapping[str, Any]) -> str:
        wanted = (self._options.group_key or "config_type").lower()
        return next((str(values[key]) for key in values if key.lower() == wanted), DEFAULT_GROUP)

    def _label(self, label: str, record: Record, volume: float) -> _Label:
        values = record.values
        found = {
            key: kind
            for key, kind in _candidates(tuple(values), label).items()
            # Text under a key such as energy_method is a remark; under "energy" it is a fault.
            if key.lower() in _KINDS or not _is_remark(values[key])
        }
        if found and label in RESPONSES:
            found = responses.likely(found, values, volume, self._options)
        self._candidates[label].update(found)
        if (named := self._named[label]) is not None:
            found = next(({key: kind} for key, kind in named.items() if key in values), {})
        if not found:
            return _Label()

        first, *others = (self._convert(key, kind, record, volume) for key, kind in found.items())
        # A stress and its virial, each rounded in the file, are one label.
        tolerance = 1e-4 * np.abs(first).max() + 1e-7 if others and label in _ROUNDED else 1e-6
        if any(np.abs(other - first).max() > tolerance for other in others):
            choices = " or ".join(f"{flag(kind + '_key')} {key}" for key, kind in found.items())
            raise DataError(f"{_quoted(found)} could each be the {label}. Choose with {choices}")
        used = self._used[label]
        if named is None and used and not used.keys() & found.keys():
            self._require_related(label, list(found))
        used.update(found)
        return _Label(*next(iter(found.items())), first)

    def _require_related(self, label: str, keys: list[str]) -> None:
        earlier, option = self._used[label], flag(f"{KINDS_OF[label][0]}_key")
        if not _families(earlier) & _families(keys):
            raise DataError(
                f"earlier frames have the {label} as {_quoted(earlier)}; this one has "
                f"{_quoted(keys)}. Choose one with {option}, or take both with "
                f"{option} {next(iter(earlier))},{keys[0]}"
            )

    def _convert(self, key: str, kind: str, record: Record, volume: float) -> Floats:
        conventions = self._virial if kind == "virial" else self._plain
        array = _numbers(record.values[key], f'"{key}"')
        if kind in responses.KINDS.values():
            return responses.converted(key, kind, array, record.numbers, volume, self._options)
        if kind == "energy":
            if array.size != 1:
                raise DataError(f'"{key}" has {array.size} numbers, where an energy is one')
            return array.reshape(1) * conventions.energy
        if kind == "forces":
            if array.shape != (len(record.numbers), 3):
                raise DataError(f'"{key}" has shape {array.shape}, not three numbers for each atom')
            return array * conventions.force
        if array.size == 9:
            array = full_3x3_to_voigt_6_stress(array.reshape(3, 3))
        if array.size != 6:
            raise DataError(f'"{key}" has {array.size} numbers, where a {kind} has 6 or 9')
        factor = conventions.stress / (volume if conventions.per_volume else 1.0)
        return array.ravel()[shear_places(conventions.shear_order)] * factor

    def finish(self) -> None:
        """Raises DataError if a key that the user named is missing, or there is no label at all."""
        keys = ", ".join(f'"{key}"' for key in list(self._keys)[:30]) or "no keys"
        for label in KINDS_OF:
            named, others = self._named[label], self._candidates[label]
            # Files that lack forces or stresses altogether may be read along with those that don't.
            if named and not named.keys() & self._keys.keys() and (others or label == "energy"):
                raise DataError(f"no frame has the key {_quoted(named, 'or')}; it has {keys}")
        if not any(self._used.values()) and not self._has_responses:
            raise DataError(
                f"found no energies, forces or stresses, and no responses; it has {keys}. "
                "Name the labels with --energy-key, --forces-key, --dipole-key and so on"
            )
