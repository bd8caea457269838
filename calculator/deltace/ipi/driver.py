"""A model as i-PI calls it: in atomic units, with cell vectors as columns."""

from pathlib import Path

import numpy as np
from ase.data import atomic_numbers
from ase.stress import voigt_6_to_full_3x3_stress
from ipi.utils.io import read_file_raw
from ipi.utils.units import unit_to_internal

from deltace.arrays import Floats
from deltace.errors import StructureError
from deltace.files import PathLike
from deltace.loading import load
from deltace.responses import SKIN
from deltace.threads import thread_count

# i-PI's own factors, so that it prints the very numbers that the model gave.
ANGSTROM: float = unit_to_internal("length", "angstrom", 1.0)
ELECTRONVOLT: float = unit_to_internal("energy", "electronvolt", 1.0)
_ISOTOPES = {"D": "H", "T": "H"}

Result = tuple[float, Floats, Floats, str]  # energy, forces, virial, extras


class Driver:
    """What i-PI's `<ffdirect>` and its socket client call with one structure or a list of them.

    i-PI sends no elements, so they come from `template`: the .xyz or .pdb file that it starts from.
    """

    def __init__(self, model: PathLike, template: PathLike, threads: int | None = None) -> None:
        loaded = load(model)
        self._template = template
        self._numbers = np.array(_atomic_numbers(Path(template), loaded.elements), np.int64)
        self._evaluator = loaded.many_evaluator(threads=thread_count(threads), skin=SKIN)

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
        energies, _, forces, virials = self._evaluator.compute(
            np.full(beads, count),
            np.tile(self._numbers, beads),
            positions / ANGSTROM,
            cells.transpose(0, 2, 1) / ANGSTROM,
            np.ones((beads, 3), bool),
            range(beads),
        )
        forces *= ELECTRONVOLT / ANGSTROM
        return list(
            zip(
                (ELECTRONVOLT * energies).tolist(),
                forces.reshape(positions.shape),
                ELECTRONVOLT * voigt_6_to_full_3x3_stress(virials),
                [""] * beads,
                strict=True,
            )
        )


def _atomic_numbers(template: Path, elements: tuple[str, ...]) -> list[int]:
    """Read as i-PI reads it, which knows D and T."""
    mode = "pdb" if template.suffix.lower() == ".pdb" else "xyz"
    try:
        with template.open(encoding="utf-8-sig") as stream:
            names = [str(name) for name in read_file_raw(mode, stream)["names"]]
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
    return [atomic_numbers[symbol] for symbol in symbols]
