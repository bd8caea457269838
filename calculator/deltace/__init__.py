"""Fast linear, body-ordered interatomic potentials."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from deltace.errors import DataError, DeltaceError, ModelError, StructureError

if TYPE_CHECKING:
    from deltace.active import LabellingError, learn
    from deltace.calculator import Calculator
    from deltace.descriptors import Describer, Descriptors, describe
    from deltace.error_bars import ExtrapolationWarning
    from deltace.fitting import fit
    from deltace.loading import load
    from deltace.model import Model
    from deltace.selection import select

__all__ = [
    "Calculator",
    "DataError",
    "DeltaceError",
    "Describer",
    "Descriptors",
    "ExtrapolationWarning",
    "LabellingError",
    "Model",
    "ModelError",
    "StructureError",
    "describe",
    "fit",
    "learn",
    "load",
    "select",
]

# Imported on first use: `lmp` imports this package at every start, only to find the plugin.
_MODULES = {
    "Calculator": "calculator",
    "Describer": "descriptors",
    "Descriptors": "descriptors",
    "ExtrapolationWarning": "error_bars",
    "LabellingError": "active",
    "Model": "model",
    "describe": "descriptors",
    "fit": "fitting",
    "learn": "active",
    "load": "loading",
    "select": "selection",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'deltace' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"deltace.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
