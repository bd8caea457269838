"""One structure with its labels."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from deltace.arrays import Floats, cell_volume
from deltace.data.options import VOIGT_SHEARS

DEFAULT_GROUP = "default"
LOOSE_SOURCE = "structures"  #: The source of frames that came as ase.Atoms.
LABELS = ("energy", "forces", "stress")
RESPONSES = DIPOLE, POLARIZABILITY, BORN = "dipole", "polarizability", "born_effective_charges"
Item = TypeVar("Item")


class Reading(NamedTuple):
    """How a response was read. A fault waits here, since it matters only if the label is used."""

    label: str
    key: str | None = None
    manner: str = ""  #: The unit or the order, in words.
    is_assumed: bool = False  #: Whether the manner is only the default.
    fault: str = ""


class Conventions(NamedTuple):
    """How a frame was read: the keys, and the signed factors from the file's numbers to ours."""

    keys: tuple[str | None, ...] = (None, None, None)  #: For each of LABELS.
    length: float = 1.0
    energy: float = 1.0
    force: float = 1.0
    stress: float = 1.0
    per_volume: bool = False  #: Whether the stress was also divided by the volume.
    shear_order: str = VOIGT_SHEARS
    responses: tuple[Reading, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """In e, eV and Å, with ASE's signs. A label that the source lacks is None."""

    numbers: NDArray[np.int64]
    positions: Floats
    cell: Floats
    pbc: NDArray[np.bool_]
    energy: float | None = None
    forces: Floats | None = None
    #: xx yy zz yz xz xy, negative under compression. Only where the cell has a volume.
    stress: Floats | None = None
    group: str = DEFAULT_GROUP  #: The `config_type`.
    source: str = LOOSE_SOURCE  #: The file's name as given.
    index: int = 0  #: The place in the source, from 0 as in ASE.
    conventions: Conventions = Conventions()  # noqa: RUF009
    dipole: Floats | None = None
    polarizability: Floats | None = None  #: Symmetric, 3 × 3, of the whole frame.
    born_effective_charges: Floats | None = None  #: [atom, a, b] is ∂μ_a/∂r_b.
    charge: float = 0.0  #: The total; read only beside a dipole or Born charges.

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def origin(self) -> str:
        """For messages."""
        return f"{self.source}, frame {self.index}"

    def reading(self, label: str) -> Reading | None:
        """Of a response that the source has, though perhaps with a fault."""
        found = (reading for reading in self.conventions.responses if reading.label == label)
        return next(found, None if getattr(self, label) is None else Reading(label))

    def with_only(self, labels: Collection[str]) -> Self:
        """Without all other labels."""
        others: dict[str, Any] = {
            name: None for name in (*LABELS, *RESPONSES) if name not in labels
        }
        readings = tuple(r for r in self.conventions.responses if r.label in labels)
        return replace(self, conventions=self.conventions._replace(responses=readings), **others)

    def quanta(self, dipole: Floats) -> Floats:
        """The sum of polarization quanta, e times the periodic vectors, nearest to a dipole."""
        vectors = self.cell[self.pbc]
        return np.asarray(np.rint(dipole @ np.linalg.pinv(vectors)) @ vectors)

    @property
    def volume(self) -> float:
        return cell_volume(self.cell)

    @property
    def structure(self) -> tuple[NDArray[np.int64], Floats, Floats, NDArray[np.bool_]]:
        """The arguments of an evaluator's `compute` and `design`."""
        return self.numbers, self.positions, self.cell, self.pbc


def compositions(frames: Sequence[Frame]) -> Floats:
    """The count of each element that is present, [frame, element]."""
    present = np.unique(np.concatenate([frame.numbers for frame in frames]))
    return np.array([(frame.numbers[:, None] == present).sum(axis=0) for frame in frames], float)


def grouped(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    """In the order of first appearance."""
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
