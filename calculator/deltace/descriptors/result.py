"""The array that `describe` returns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from deltace.arrays import Floats
from deltace.descriptors.columns import Columns


@dataclass(frozen=True)
class Details:
    columns: Columns
    counts: NDArray[np.int64]
    numbers: NDArray[np.int64]
    pairs: NDArray[np.int64] | None
    position_gradients: Floats | None
    strain_gradients: Floats | None


class Descriptors(np.ndarray[Any, np.dtype[np.float64]]):
    """Features by [atom, column], or for a degree λ above 0 by [atom, m, column].

    The atoms of all structures follow one another. Slices and the results of arithmetic are plain
    arrays, and no array that is made from this one has its labels.
    """

    _details: Details

    def __new__(cls, values: Floats, details: Details) -> Self:
        self = values.view(cls)
        self._details = details
        return self

    @property
    def _known(self) -> Details:
        if "_details" not in vars(self):
            raise AttributeError("only the array that describe returned has labels and gradients")
        return self._details

    @property
    def columns(self) -> NDArray[np.object_]:
        """A unique name for each column, such as "H.n0.l1 O.n2.l1"."""
        return self._known.columns.names

    @property
    def labels(self) -> NDArray[np.void]:
        """A record for each column: "centre", "order", and by factor "element", "n" and "l"."""
        return self._known.columns.labels

    @property
    def structure(self) -> NDArray[np.int64]:
        """The index of each atom's structure."""
        return np.repeat(np.arange(len(self._known.counts)), self._known.counts)

    @property
    def numbers(self) -> NDArray[np.int64]:
        """The atomic number of each atom."""
        return self._known.numbers

    @property
    def pairs(self) -> NDArray[np.int64]:
        """Sorted rows (i, j) for which atom i's features can depend on atom j, with i = j too."""
        return _if_asked(self._known.pairs, "position_gradients")

    @property
    def position_gradients(self) -> Floats:
        """[pair, axis, ...]: the derivative of row i by the position of atom j, per Å."""
        return _if_asked(self._known.position_gradients, "position_gradients")

    @property
    def strain_gradients(self) -> Floats:
        """[atom, 6, ...]: by a symmetric strain, in the order xx yy zz yz xz xy."""
        return _if_asked(self._known.strain_gradients, "strain_gradients")

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array if array is self else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if "_details" in vars(self):
            return Descriptors, (np.asarray(self), self._details)
        return np.asarray(self).__reduce_ex__(protocol)


def _if_asked(array: NDArray[Any] | None, option: str) -> NDArray[Any]:
    if array is None:
        raise AttributeError(f"these are computed only with {option}=True")
    return array
