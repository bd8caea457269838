"""One structure with its labels."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from deltace.arrays import Floats, cell_volume
from deltace.data.options import VOIGT_SHEARS

DEFAULT_GROUP = "default"
LOOSE_SOURCE = "structures"  #: The source of frames that came as ase.Atoms.
LABELS = ("energy", "forces", "stress")
Item = TypeVar("Item")


class Conventions(NamedTuple):
    """How a frame was read: the keys, and the signed factors from the file's numbers to ours."""

    keys: tuple[str | None, ...] = (None, None, None)  #: For each of LABELS.
    length: float = 1.0
    energy: float = 1.0
    force: float = 1.0
    stress: float = 1.0
    per_volume: bool = False  #: Whether the stress was also divided by the volume.
    shear_order: str = VOIGT_SHEARS


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """In eV and Å, with ASE's signs. A label that the source lacks is None."""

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

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def origin(self) -> str:
        """For messages."""
        return f"{self.source}, frame {self.index}"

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
