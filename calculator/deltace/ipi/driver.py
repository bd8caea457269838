"""A model as i-PI calls it: in atomic units, with cell vectors as columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers
from ase.io.extxyz import key_val_str_to_dict
from ase.stress import voigt_6_to_full_3x3_stress
from ipi.utils.io import read_file_raw

from deltace.arrays import Floats
from deltace.branches import System
from deltace.error_bars import Guard
from deltace.errors import DeltaceError, ModelError, StructureError
from deltace.files import PathLike
from deltace.ipi.extras import Extras
from deltace.ipi.units import ANGSTROM, ELECTRONVOLT
from deltace.loading import load
from deltace.responses import SKIN, checked_charge, total_charge
from deltace.threads import thread_count

_ISOTOPES = {"D": "H", "T": "H"}

Result = tuple[float, Floats, Floats, str]  # energy, forces, virial, extras


class Driver:
    """What i-PI's `<ffdirect>` and its socket client call with one structure or a list of them.

    i-PI sends no elements, so they come from `template`: the .xyz or .pdb file that it starts from.
    `extras` are any of "force_errors", "energy_error", "dipole", "polarizability" and "BEC", for a
    system of that total `charge`; by default the template's, or 0. Without the `potential`,
    energies and forces are zero, and the extras are all that it gives.
    """

    def __init__(
        self,
        model: PathLike,
        template: PathLike,
        threads: int | None = None,
        *,
        extras: Sequence[str] = (),
        charge: float | None = None,
        potential: bool = True,
    ) -> None:
        loaded = load(model)
        self._template, self._charge = template, 0.0
        if charge is not None:
            self._charge = checked_charge(charge, "the charge")
        self._extras = Extras(loaded, extras, threads) if extras else None
        if not extras and (self._charge or not potential):
            raise DeltaceError("without extras, a charge or leaving out the potential is of no use")
        if potential and not loaded.core.sites:
            raise ModelError(
                f"{model} has only a response, and no energies or forces. For its extras alone, "
                "give --no-potential, or `potential: false` in <parameters>"
            )
        elements = loaded.elements
        if self._extras and self._extras.responses:
            responding = (site.element for site in loaded.core.response)
            is_alone = not (potential or self._extras.error_bars)
            elements = tuple(name for name in responding if name in elements or is_alone)
        self._guard = Guard()
        numbers, comment = _read_template(Path(template), elements)
        self._numbers = np.array(numbers, np.int64)
        if charge is None and self._extras and self._extras.responses:
            self._charge = _stated_charge(comment, template)
        self._evaluator = (
            loaded.many_evaluator(threads=thread_count(threads), skin=SKIN) if potential else None
        )

    def __call__(
        self, cell: Floats | list[Floats], positions: Floats | list[Floats]
    ) -> Result | list[Result]:
        if isinstance(cell, list):
            return self._compute(np.array(cell), np.array(positions))
        return self._compute(np.array([cell]), np.array([positions]))[0]

    def _compute(self, cells: Floats, positions: Floats) -> list[Result]:
        beads, count, _ = positions.shape
        if count != len(self._numbers):
            raise StructureError(
                f"i-PI sent {count} atoms, but {self._template} has {len(self._numbers)}"
            )
        positions, cells = positions / ANGSTROM, cells.transpose(0, 2, 1) / ANGSTROM
        pbc = np.ones((beads, 3), bool)
        if self._evaluator:
            energies, _, forces, virials = self._evaluator.compute(
                np.full(beads, count),
                np.tile(self._numbers, beads),
                positions,
                cells,
                pbc,
                range(beads),
            )
            self._guard.report(self._evaluator.departure)
        else:
            energies, forces, virials = np.zeros(beads), 0 * positions, np.zeros((beads, 6))
        extras = [""] * beads
        if self._extras:
            extras = [
                self._extras(System(self._numbers, bead, cell, pbc[0], self._charge))
                for bead, cell in zip(positions, cells, strict=True)
            ]
        forces *= ELECTRONVOLT / ANGSTROM
        return list(
            zip(
                (ELECTRONVOLT * energies).tolist(),
                forces.reshape(positions.shape),
                ELECTRONVOLT * voigt_6_to_full_3x3_stress(virials),
                extras,
                strict=True,
            )
        )


def _stated_charge(comment: str, template: PathLike) -> float:
    try:
        return total_charge(key_val_str_to_dict(comment)) if "charge" in comment.lower() else 0.0
    except ValueError as error:
        raise StructureError(f"{template}: {error}") from None


def _read_template(template: Path, elements: tuple[str, ...]) -> tuple[list[int], str]:
    """The atomic numbers and the comment line. Read as i-PI reads it, which knows D and T."""
    mode = "pdb" if template.suffix.lower() == ".pdb" else "xyz"
    try:
        with template.open(encoding="utf-8-sig") as stream:
            found = read_file_raw(mode, stream)
            names = [str(name) for name in found["names"]]
    except OSError as error:
        raise StructureError(f"{template}: cannot read: {error.strerror}") from None
    except (ValueError, LookupError, EOFError, StopIteration, MemoryError) as error:
        cause = f": {error}" if str(error) else ""
        raise StructureError(f"{template}: i-PI cannot read it as an .{mode} file{cause}") from None
    if not names:
        raise StructureError(f"{template}: has no atoms")
    symbols = [_ISOTOPES.get(name, name) for name in names]
    for index, symbol in enumerate(symbols):
        if not symbol:
            raise StructureError(f"{template}: ends after {index} of its {len(symbols)} atoms")
        if symbol not in elements:
            raise StructureError(
                f"{template}: atom {index} ({symbol}) is not an element of the model, "
                f"which has {', '.join(elements)}"
            )
    return [atomic_numbers[symbol] for symbol in symbols], found["comment"]
