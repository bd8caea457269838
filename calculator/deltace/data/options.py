"""What a file does not say about itself: keys, units, signs and element names."""

import argparse
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from ase import units
from ase.data import chemical_symbols

from deltace.errors import DeltaceError

ENERGY_UNITS = {
    "eV": 1.0,
    "meV": 1e-3,
    "hartree": units.Hartree,
    "rydberg": units.Rydberg,
    "kcal/mol": units.kcal / units.mol,
    "kJ/mol": units.kJ / units.mol,
}
LENGTH_UNITS = {"angstrom": 1.0, "bohr": units.Bohr, "nm": units.nm}
FORCE_UNITS = {
    f"{energy}/{length}": ENERGY_UNITS[energy] / LENGTH_UNITS[length]
    for length in LENGTH_UNITS
    for energy in ENERGY_UNITS
}
STRESS_UNITS = {
    "eV/angstrom^3": 1.0,
    "GPa": units.GPa,
    "kbar": 1e3 * units.bar,
    "MPa": 1e-3 * units.GPa,
    "bar": units.bar,
    "Pa": units.Pascal,
    "hartree/bohr^3": units.Hartree / units.Bohr**3,
    "rydberg/bohr^3": units.Rydberg / units.Bohr**3,
    "eV": 1.0,  # stress × volume
}
DIPOLE_UNITS = {"e*angstrom": 1.0, "debye": units.Debye, "e*bohr": units.Bohr}
POLARIZABILITY_UNITS = {
    "e*angstrom^2/V": 1.0,
    "angstrom^3": 1 / (units.Hartree * units.Bohr),
    "bohr^3": units.Bohr**2 / units.Hartree,
}
BORN_ORDERS = ("dipole,position", "position,dipole")
PER_ATOM = "atom"
VOIGT_SHEARS = "yz,xz,xy"
SHEAR_ORDERS = (VOIGT_SHEARS, "xy,yz,xz", "xy,xz,yz", "yz,xy,xz", "xz,yz,xy", "xz,xy,yz")
NO_KEY = "none"

_CHOICES = {
    "energy_unit": tuple(ENERGY_UNITS),
    "length_unit": tuple(LENGTH_UNITS),
    "force_unit": tuple(FORCE_UNITS),
    "stress_unit": tuple(STRESS_UNITS),
    "force_sign": ("force", "gradient"),
    "stress_sign": ("tension", "compression"),
    "shear_order": SHEAR_ORDERS,
    "dipole_unit": tuple(DIPOLE_UNITS),
    "polarizability_unit": tuple(POLARIZABILITY_UNITS),
    "born_order": BORN_ORDERS,
}
_ATOMIC_UNITS = {"dipole_unit": "e*bohr", "polarizability_unit": "bohr^3"}
_ABBREVIATIONS = {"a": "angstrom", "å": "angstrom", "ang": "angstrom", "ha": "hartree"}
_ABBREVIATIONS |= {"ry": "rydberg", "kb": "kbar", "zx": "xz", "d": "debye", "a0": "bohr"}
_ABBREVIATIONS |= {"ea": "e angstrom", "eå": "e angstrom", "eang": "e angstrom", "ebohr": "e bohr"}


def _option(description: str) -> Any:
    return field(default=None, metadata={"help": description})


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """How to read data; docs/data.md describes each option. None means "as the file implies"."""

    format: str | None = _option("mlip-cfg, n2p2 or a format of ASE (default: by name and content)")
    energy_key: str | None = _option('the energy\'s key; several as A,B; "none" to leave it out')
    forces_key: str | None = _option("likewise for forces")
    stress_key: str | None = _option("likewise for stress")
    virial_key: str | None = _option("likewise for a virial, which is -stress × volume")
    dipole_key: str | None = _option("likewise for the dipole")
    polarizability_key: str | None = _option("likewise for the polarizability")
    dielectric_key: str | None = _option("likewise for a dielectric tensor, which stands for it")
    born_key: str | None = _option("likewise for Born effective charges")
    charge_key: str | None = _option(
        "likewise for the total charge (default: charge, total_charge)"
    )
    group_key: str | None = _option("the key that names a frame's group (default: config_type)")
    energy_unit: str | None = _option(", ".join(ENERGY_UNITS))
    length_unit: str | None = _option(", ".join(LENGTH_UNITS))
    force_unit: str | None = _option("such as hartree/bohr (default: energy unit / length unit)")
    stress_unit: str | None = _option(f"{', '.join(STRESS_UNITS)} (which is stress × volume)")
    force_sign: str | None = _option("force, or gradient if the file holds dE/dx")
    stress_sign: str | None = _option("what is positive in the file: tension or compression")
    shear_order: str | None = _option(f"what the file holds in the places of {VOIGT_SHEARS}")
    dipole_unit: str | None = _option("e*angstrom, debye or au")
    polarizability_unit: str | None = _option("e*angstrom^2/V, angstrom^3 or au")
    polarizability_per: str | None = _option("atom, or a formula such as H2O (default: the frame)")
    born_order: str | None = _option(f"of a Born charge's indices: {' or '.join(BORN_ORDERS)}")
    #: The elements of types 0, 1, ... in files that number their atoms.
    elements: Sequence[str] | None = None
    #: Whether a fit stops at labels that contradict one another.
    check_labels: bool = True
    #: Further options for the files that match a pattern, such as {"old/*.xyz": {...}}.
    files: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in _TEXT_OPTIONS:
            if (value := getattr(self, name)) is None:
                continue
            if not isinstance(value, str) or not value.strip():
                raise DeltaceError(f"the data option {name} must be text, not {value!r}")
            if name in _CHOICES:
                object.__setattr__(self, name, _choice(name, value))
        if self.polarizability_per is not None:
            object.__setattr__(self, "polarizability_per", _portion(self.polarizability_per))
        if self.elements is not None:
            object.__setattr__(self, "elements", _symbols(self.elements))
        if not isinstance(self.check_labels, bool):
            raise DeltaceError(f"check_labels must be true or false, not {self.check_labels!r}")
        if not isinstance(self.files, Mapping):
            raise DeltaceError("the data option files must hold a table for each file pattern")
        for pattern, table in self.files.items():
            if (
                not Path(pattern).parts
                or not isinstance(table, Mapping)
                or {"files", "check_labels"} & {*table}
            ):
                raise DeltaceError(f"files.{pattern!r} must be a table of options for reading")
            self.from_mapping(table)

    @classmethod
    def from_mapping(cls, table: Mapping[str, Any]) -> Self:
        """From a dict or a TOML table. Unknown keys are errors."""
        if not isinstance(table, Mapping):
            raise DeltaceError(f"the data options must be a table, not {table!r}")
        known = [option.name for option in fields(cls)]
        for key in table:
            if key not in known:
                close = get_close_matches(str(key), known, 1)
                hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"
                raise DeltaceError(f"unknown data option {key!r}; {hint}")
        return cls(**table)

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        """Adds all options but --elements, whose meaning each command states itself."""
        group = parser.add_argument_group("reading data")
        for name, description in _TEXT_OPTIONS.items():
            metavar = name.split("_")[-1].upper()
            group.add_argument(flag(name), metavar=metavar, help=description)

    def with_arguments(self, arguments: argparse.Namespace) -> Self:
        """These options, overridden by those given on the command line."""
        given = {name: getattr(arguments, name, None) for name in (*_TEXT_OPTIONS, "elements")}
        return replace(self, **{name: value for name, value in given.items() if value is not None})

    def require_matches(self, names: Collection[str]) -> None:
        """Refuses a pattern in `files` that none of these paths matches."""
        for pattern in self.files:
            if not any(_matches(name, pattern) for name in names):
                raise DeltaceError(f"there are options for the files {pattern!r}, but none is read")

    def for_file(self, name: str) -> Self:
        """With the tables applied that `files` has for this path, in their order."""
        tables = (table for pattern, table in self.files.items() if _matches(name, pattern))
        return replace(self, **{key: value for table in tables for key, value in table.items()})


_TEXT_OPTIONS = {f.name: f.metadata["help"] for f in fields(DataOptions) if f.metadata}


def flag(name: str) -> str:
    """An option as the command line spells it."""
    return "--" + name.replace("_", "-")


def _matches(name: str, pattern: str) -> bool:
    return Path(name).absolute().match(pattern)


def _choice(name: str, value: str) -> str:
    def words(text: str) -> str:
        spaced = re.sub("(?=[23])|[/,^*·]", " ", text.lower().replace("³", "3").replace("²", "2"))
        return " ".join(_ABBREVIATIONS.get(part, part) for part in spaced.split())

    if name in _ATOMIC_UNITS and words(value.replace(".", "")) in ("au", "atomic", "atomic units"):
        return _ATOMIC_UNITS[name]
    for choice in _CHOICES[name]:
        if words(choice) == words(value):
            return choice
    raise DeltaceError(f"{name} cannot be {value!r}; choose from: {'  '.join(_CHOICES[name])}")


def _portion(text: str) -> str:
    """PER_ATOM, or a formula."""
    if (text := text.strip()).lower() == PER_ATOM:
        return PER_ATOM
    is_formula = re.fullmatch(r"([A-Z][a-z]?([1-9]\d{0,3})?){1,30}", text)
    if is_formula and set(chemical_symbols[1:]).issuperset(re.findall("[A-Z][a-z]?", text)):
        return text
    raise DeltaceError(f"polarizability_per must be atom or a formula such as H2O, not {text!r}")


def _symbols(elements: Sequence[str]) -> tuple[str, ...]:
    if not isinstance(elements, Sequence):
        raise DeltaceError(f"elements must be a list of chemical symbols, not {elements!r}")
    text = elements if isinstance(elements, str) else " ".join(map(str, elements))
    symbols = tuple(word.capitalize() for word in text.replace(",", " ").split())
    for symbol in symbols:
        if symbol not in chemical_symbols[1:]:
            raise DeltaceError(f"elements: {symbol!r} is not a chemical symbol")
    return symbols
