"""A few numbers for each frame, by which to tell frames apart."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from deltace.arrays import Floats
from deltace.data import Frame
from deltace.descriptors import Describer
from deltace.errors import StructureError
from deltace.selection.pool import Pool
from deltace.text import printable

_DIMENSIONS = 64
_SAMPLE_FRAMES, _SAMPLE_NUMBERS = 1000, 1 << 23  # from which the columns' scales are found
_PORTION = 32  # frames that are projected at once
_ALIKE = 1e-6  # atoms whose features differ by less, as a share, have the same surroundings

#: A frame's mean features, and a number for each atom that tells its surroundings.
Features = Callable[[Frame], tuple[Floats, Floats]]


class Points(NamedTuple):
    """Arrays by frame."""

    coordinates: Floats
    sizes: Floats
    distinct: Floats  #: The atoms that differ in their surroundings.


@contextmanager
def naming(frame: Frame) -> Iterator[None]:
    """Puts the frame's origin before a StructureError."""
    try:
        yield
    except StructureError as error:
        cause = str(error).removeprefix("structure 0: ")
        raise StructureError(printable(f"{frame.origin}: {cause}")) from None


def projection(width: int) -> Floats:
    """A fixed random matrix that keeps distances to about a tenth, whatever their direction."""
    return np.random.default_rng(0).normal(0, _DIMENSIONS**-0.5, (width, _DIMENSIONS))


def points_of(pool: Pool, features: Features, project: Callable[[Floats], Floats]) -> Points:
    coordinates, distinct = np.empty((len(pool), _DIMENSIONS)), np.empty(len(pool))
    for start in range(0, len(pool), _PORTION):
        means = []
        for index in range(start, min(start + _PORTION, len(pool))):
            with naming(frame := pool[index]):
                mean, marks = features(frame)
            means.append(mean)
            marks.sort()
            steps = marks[1:] - marks[:-1]
            distinct[index] = 1 + np.count_nonzero(steps > _ALIKE * max(-marks[0], marks[-1]))
        coordinates[start : start + len(means)] = project(np.array(means))
    return Points(coordinates, np.array(pool.sizes, float), distinct)


class DescriptorSpace:
    """Mean descriptors by element and the composition, each scaled to its spread in a pool."""

    def __init__(self, pool: Pool, others: Pool, threads: int) -> None:
        """`others` are further frames that will be placed."""
        numbers = np.array(sorted(pool.numbers | others.numbers))
        self._numbers, self._describer = numbers[:, None], _describer(numbers.tolist(), threads)
        width = (self._describer.shape[0] + 1) * len(numbers)
        self._projection = projection(width) / np.sqrt(width)

        count = min(len(pool), _SAMPLE_FRAMES, max(_SAMPLE_NUMBERS // width, 2))
        sample = np.empty((count, width))
        for row, index in enumerate(np.random.default_rng(0).choice(len(pool), count, False)):
            with naming(frame := pool[index]):
                sample[row] = self._features(frame)[0]
        self._middle = np.median(sample, axis=0)
        offsets = np.abs(sample - self._middle)
        spread = np.quantile(offsets, 0.6, axis=0) + 0.1 * offsets.mean(axis=0)
        # Columns that symmetry leaves as noise stay small, and so does a pool of mere copies.
        usual = np.median(spread[spread > 0]) if spread.any() else 0.0
        self._scales = spread + 0.05 * usual + 1e-4 * np.abs(sample).mean() + 1e-12

    def _features(self, frame: Frame) -> tuple[Floats, Floats]:
        rows = np.asarray(self._describer(frame))
        members = self._numbers == frame.numbers
        return np.append(members @ rows, members.sum(axis=1)) / len(frame), rows.sum(axis=1)

    def _project(self, means: Floats) -> Floats:
        """Far from the bulk of the pool, distances grow only as their logarithm."""
        return np.asarray(np.arcsinh((means - self._middle) / self._scales) @ self._projection)

    def points(self, pool: Pool) -> Points:
        return points_of(pool, self._features, self._project)


def _describer(numbers: Collection[int], threads: int) -> Describer:
    """A small power spectrum, which has to be smaller still for many elements."""
    if len(numbers) > 14:
        return Describer(elements=numbers, order=1, threads=threads)
    radial = 8, 4 if len(numbers) <= 6 else 2
    return Describer(elements=numbers, radial=radial, angular=4, threads=threads)
