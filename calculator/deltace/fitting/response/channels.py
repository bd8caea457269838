"""The radial functions that a response starts from. Its labels are too few to learn them afresh."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from ase.geometry import complete_cell
from numpy.polynomial.legendre import legvander
from vesin import NeighborList

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.pairs import Pairs
from deltace.fitting.radials import Polynomials
from deltace.fitting.terms import Channel

_DECAY = 1.2  # of a function's size with its number of nodes
_MOST_CENTRES = 500  # of each element


@dataclass(frozen=True)
class Waves(Polynomials):
    """Cosines of a coordinate with no sharp turn, so that a fit extends a little beyond its data.

    Their sizes fall off, which makes the smooth ones count most in all that follows.
    """

    def __call__(self, r: Floats, count: int) -> Floats:
        stretched = np.log1p((np.append(r, self.cutoff) / self.inner) ** 2)
        x, k = stretched[:-1, None] / stretched[-1], np.arange(count)
        return np.asarray(
            2 * np.cos(np.pi * k * x) * (1 - x) ** 2 / (1 + k) ** _DECAY * self.is_seen
        )


def _environments(
    frames: Sequence[Frame], pairs: Pairs, reach: float
) -> Iterator[tuple[int, np.typing.NDArray[np.intp], Floats]]:
    """A centre's element, and those of its neighbours with the vectors to them."""
    room = np.full(len(pairs.numbers), _MOST_CENTRES)
    search = NeighborList(cutoff=reach, full_list=True, sorted=True, n_threads=1)
    for frame in frames:
        if not room[sites := pairs.sites(frame)].any():
            continue
        box = complete_cell(frame.cell * frame.pbc[:, None])
        i, j, vectors = search.compute(frame.positions, box, frame.pbc, "ijD")
        starts = np.searchsorted(i, np.arange(len(frame) + 1))
        for centre, start, end in zip(sites, starts, starts[1:], strict=False):
            if room[centre] and end > start:
                room[centre] -= 1
                yield centre, sites[j[start:end]], vectors[start:end]


def principal_mixing(
    frames: Sequence[Frame], pairs: Pairs, cutoffs: Floats, resolution: int, top_l: int
) -> dict[Channel, Floats]:
    """For each centre and l, the principal components of the densities in the data, largest first.

    See Goscinski et al., J. Chem. Phys. 155, 104106 (2021).
    """
    elements = len(pairs.numbers)
    size = elements * resolution
    shuffled = [frames[k] for k in np.random.default_rng(0).permutation(len(frames))]
    environments = list(_environments(shuffled, pairs, float(cutoffs.max())))
    moments = np.zeros((elements, top_l + 1, size, size))
    for centre in range(elements):
        if not (own := [rest for site, *rest in environments if site == centre]):
            continue
        others, vectors = (np.concatenate(parts) for parts in zip(*own, strict=True))
        lengths, radials = np.linalg.norm(vectors, axis=1), np.zeros((len(others), resolution))
        for other, waves in enumerate(Waves.of(pairs, cutoffs, centre)):
            near = (others == other) & (lengths < waves.cutoff)
            radials[near] = waves(lengths[near], resolution)
        values = (pairs.parts(centre)[others, :, None] * radials[:, None]).reshape(-1, size)
        ends = np.cumsum([len(part) for part, _ in own])[:-1]
        for rows, units in zip(
            np.split(values, ends), np.split(vectors / lengths[:, None], ends), strict=True
        ):
            moments[centre] += rows.T @ np.moveaxis(legvander(units @ units.T, top_l), 2, 0) @ rows
    components = np.linalg.eigh(moments)[1][..., ::-1] * elements**0.5
    return {
        Channel(l, n): components[:, l, :, n].reshape(elements, elements, resolution)
        for l in range(top_l + 1)
        for n in range(size)
    }
