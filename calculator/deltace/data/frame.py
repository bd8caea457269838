"""One structure with its labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deltace.arrays import Floats

DEFAULT_GROUP = "default"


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
    source: str = "structures"  #: The file's name as given.
    index: int = 0  #: The place in the source, from 0 as in ASE.

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def origin(self) -> str:
        """For messages."""
        return f"{self.source}, frame {self.index}"

    @property
    def volume(self) -> float:
        return float(abs(np.linalg.det(self.cell)))

    @property
    def structure(self) -> tuple[NDArray[np.int64], Floats, Floats, NDArray[np.bool_]]:
        """The arguments of an evaluator's `compute` and `design`."""
        return self.numbers, self.positions, self.cell, self.pbc
