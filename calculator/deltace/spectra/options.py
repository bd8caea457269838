"""What the harmonic and the dynamic route check and prepare alike."""

from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from deltace.calculator import Calculator
from deltace.errors import DeltaceError, ModelError, StructureError
from deltace.files import PathLike
from deltace.model import Model

ModelLike = Model | Calculator | PathLike
#: In amu, by chemical symbol or by the index of an atom. An index goes before its symbol.
Masses = Mapping[str | int, float]


def between(name: str, value: Any, low: float, high: float, unit: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise DeltaceError(f"{name} must be from {low:g} to {high:g} {unit}, not {value!r}")
    return float(value)


def checked_temperature(temperature: float) -> float:
    return between("the temperature", temperature, 1e-6, 1e5, "K")


def own_calculator(model: ModelLike, threads: int | None) -> tuple[Calculator, list[str]]:
    """A calculator that nothing else uses, and which of the two responses it has."""
    if isinstance(model, Calculator):
        calculator = Calculator(model.model, threads, field=model.parameters.get("field"))
    else:
        calculator = Calculator(model, threads)
    names = sorted({"dipole", "polarizability"}.intersection(calculator.implemented_properties))
    if not names:
        raise ModelError(
            "a spectrum needs a model with a dipole or a polarizability: add them with "
            "`deltace fit DATA --targets dipole polarizability --add-to MODEL`"
        )
    return calculator, names


def files_of(model: ModelLike, calculator: Calculator) -> tuple[Path, ...]:
    """The model's own file, if it was given as one, and those that it was made from."""
    own = () if isinstance(model, Model | Calculator) else (Path(model).resolve(),)
    return (*own, *calculator.model.inputs)


def with_masses(atoms: Atoms, masses: Masses | None) -> Atoms:
    """A copy, with the masses that are given in the place of its own."""
    if not isinstance(masses, Mapping | None):
        raise DeltaceError(f'masses must be like {{"H": 2.014, 0: 17.999}}, not {masses!r}')
    values = atoms.get_masses()
    for key, mass in sorted((masses or {}).items(), key=lambda item: not isinstance(item[0], str)):
        if isinstance(key, str):
            chosen = np.asarray(atoms.symbols == key.capitalize())
        else:
            chosen = np.arange(len(atoms)) == (key if isinstance(key, Integral) else -1)
        if not chosen.any():
            raise DeltaceError(
                f"a mass is given for {key!r}, but the structure is {atoms.symbols.formula:hill}, "
                f"with atoms 0 to {len(atoms) - 1}"
            )
        values[chosen] = between(f"the mass of {key}", mass, 1e-3, 1e6, "amu")
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values > 0)))):
        raise StructureError(f"atom {bad[0]} has a mass of {values[bad[0]]}")
    changed: Atoms = atoms.copy()
    changed.set_masses(values)
    return changed
