"""A model's response as ASE's properties, and its part of the energy in a field."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np
from ase.calculators.calculator import PropertyNotImplementedError

from deltace import _core
from deltace.arrays import Floats
from deltace.branches import Branch, System
from deltace.errors import DeltaceError, ModelError, StructureError
from deltace.model import Model
from deltace.threads import thread_count

SKIN = 1.0  # Å, of neighbour lists
# Each property, and the attribute of ResponseContents that it needs.
NEEDS = {
    "dipole": "dipole",
    "born_effective_charges": "dipole",
    "charges": "charges",
    "polarizability": "polarizability",
    "polarizability_derivatives": "polarizability",
}
_CHARGE_KEY = re.compile("(?i)((ref|dft)_)?((tot|total|net)_?)?charge")


class MissingPropertyError(ModelError, PropertyNotImplementedError):
    """The model lacks a property. ASE's writers pass over it."""


def checked_charge(value: Any, name: str) -> float:
    try:
        if isfinite(charge := float(value)):
            return charge
    except (TypeError, ValueError, OverflowError):
        pass
    raise StructureError(f"{name} must be one finite number, in e, not {value!r}")


def charge_keys_in(values: Mapping[Any, Any]) -> list[str]:
    """Those that hold the total charge. A column of the atoms' charges is none."""
    return [key for key in values if _CHARGE_KEY.fullmatch(str(key)) and not np.ndim(values[key])]


def total_charge(info: Mapping[Any, Any]) -> float:
    """From the keys that a fit reads it from. If there are several, "charge" counts."""
    keys = ["charge"] if "charge" in info else charge_keys_in(info)
    return checked_charge(info[keys[0]], f'info["{keys[0]}"]') if keys else 0.0


def _checked_field(field: Any) -> Floats | None:
    try:
        vector = np.array(field, float)
        if vector.shape == (3,) and np.isfinite(vector).all():
            return vector if vector.any() else None
    except (TypeError, ValueError, OverflowError):
        pass
    raise DeltaceError(f"field must be three finite numbers, in V/Å, not {field!r}")


class Responses:
    """Schedules the kernels on first use. `field` is None if there is none, or it is zero."""

    def __init__(
        self, model: Model, threads: int | None, field: Sequence[float] | Floats | None = None
    ) -> None:
        self._model, self._threads = model, threads
        contents = _core.ResponseContents(model.core)
        self.properties = [name for name, part in NEEDS.items() if getattr(contents, part)]
        self._has_charges, self._charges_vary = contents.charges, contents.varying_charges
        self.field = None if field is None else _checked_field(field)
        if self.field is not None and not contents.dipole:
            raise ModelError("a field needs a model with a dipole: fit one with `--targets dipole`")

    @cached_property
    def _responder(self) -> _core.Responder:
        return self._model.responder(threads=thread_count(self._threads), skin=SKIN)

    @cached_property
    def _cutoff(self) -> float:
        sites = self._model.core.response
        return float(max(bond.knots[-1] for site in sites for bond in site.bonds))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_responder"}

    def require(self, name: str) -> None:
        """Raise unless the model has this one of NEEDS."""
        if name in self.properties:
            return
        if name == "charges" and "dipole" in self.properties:
            raise MissingPropertyError("the model has no charges: its dipole is that of its atoms")
        target = "dipole" if name == "charges" else NEEDS[name]
        raise MissingPropertyError(f"the model has no {target}: fit one with `--targets {target}`")

    def compute(self, system: System, branch: Branch, names: Collection[str]) -> dict[str, Floats]:
        """The named properties, which the model must have, and any that come with them for free."""
        placed = self.placed(system, branch, any(NEEDS[name] == "dipole" for name in names))
        results: dict[str, Floats] = {}
        if "dipole" in names or "polarizability" in names or "charges" in names:
            dipole, polarizability, by_atom = self._responder.respond(*(placed or system))
            if placed and "dipole" in self.properties:
                if self.field is not None:
                    dipole += polarizability @ self.field
                results["dipole"] = dipole
            if "polarizability" in self.properties:
                results["polarizability"] = polarizability
            if "charges" in names:
                results["charges"] = by_atom[:, 0].copy()
        if "born_effective_charges" in names:
            field = np.zeros(3) if self.field is None else self.field
            probes = [np.append(axis, np.outer(axis, field)) for axis in np.eye(3)]
            results["born_effective_charges"] = self._gradients(placed or system, probes)
        if "polarizability_derivatives" in names:
            probes = list(np.eye(12)[[3, 4, 5, 7, 8, 11]])
            upper = self._gradients(placed or system, probes)
            results["polarizability_derivatives"] = upper[:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
        return results

    def add_field(
        self, results: dict[str, Any], system: System, branch: Branch, volume: float
    ) -> None:
        """Add the field's part to each of the potential's results."""
        assert self.field is not None
        placed = self.placed(system, branch, needs_dipole=True) or system
        energy, energies, forces, virial, virials = self._responder.couple(
            *placed, _core.field_probe(self.field.tolist()), "stresses" in results
        )
        results["energy"] = results["free_energy"] = results["energy"] + energy
        results["energies"] += energies
        results["forces"] += forces
        for name, part in ("stress", virial), ("stresses", virials):
            if name in results:
                results[name] -= part / volume

    def _gradients(self, system: System, probes: Sequence[Floats]) -> Floats:
        """By [atom, probe, axis]."""
        return -np.stack([self._responder.couple(*system, probe, False)[2] for probe in probes], 1)

    def placed(self, system: System, branch: Branch, needs_dipole: bool) -> System | None:
        """With each atom where its charge counts. If there is no dipole: None, or an error."""
        if not (self._has_charges or system.charge) or not any(system.pbc.tolist()):
            return system
        whole = branch.join(system, self._cutoff) if self._charges_vary else branch.follow(system)
        if whole is not None:
            return system._replace(positions=whole)
        if needs_dipole:
            raise StructureError(
                "this cell has no dipole in this model: the charges vary with the surroundings, as "
                "in fits to molecules, so each periodic axis needs an empty gap of "
                f"{self._cutoff:.3g} Å, also as parts drift apart. Enlarge the cell or make it "
                "non-periodic; for a condensed phase, refit the model with periodic frames"
            )
        return None
