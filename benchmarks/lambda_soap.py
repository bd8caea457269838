"""The peer of benchmarks/response.py: ridge regression on λ-SOAP features, with featomic.

The features are each element's sums of its atoms' spherical expansion and λ-SOAP power spectrum.
Summing over atoms before the coupling makes them faster than featomic's EquivariantPowerSpectrum.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product

import featomic
import numpy as np
from ase import Atoms
from metatensor import Labels
from scipy.linalg import eigh

from deltace.arrays import Floats
from deltace.basis.invariants import clebsch_gordan

RIDGES = 10.0 ** np.arange(-1, -14.1, -0.5)  # as shares of the kernel's mean diagonal
#: The values that the search tries for each setting.
GRID = {
    "cutoff": (2.0, 2.5, 3.0, 3.5, 4.0, 5.0, 6.0, 7.0),
    "width": (0.1, 0.15, 0.2, 0.3, 0.4, 0.55, 0.7, 0.9),
    "scale": (0.7, 1.0, 1.5, 2.0, 3.0, 5.0, 20.0),
    "radials": (3, 4, 6, 8),
    "max_l": (2, 3, 4, 6),
}


@dataclass(frozen=True)
class Soap:
    numbers: tuple[int, ...]
    cutoff: float = 5.0
    width: float = 0.4  #: Of an atom's Gaussian, in Å.
    scale: float = 2.0  #: Neighbours beyond this distance count for less.
    radials: int = 6
    max_l: int = 4

    def calculator(self) -> featomic.SphericalExpansion:
        return featomic.SphericalExpansion(
            cutoff={"radius": self.cutoff, "smoothing": {"type": "ShiftedCosine", "width": 0.5}},
            density={
                "type": "Gaussian",
                "width": self.width,
                "scaling": {"type": "Willatt2018", "scale": self.scale, "rate": 1, "exponent": 4},
            },
            basis={
                "type": "TensorProduct",
                "max_angular": self.max_l,
                "radial": {"type": "Gto", "max_radial": self.radials - 1},
                "spline_accuracy": 1e-8,
            },
        )

    def in_chunks(self, frames: Sequence[Atoms], degree: int) -> Iterator[Floats]:
        calculator = self.calculator()
        for start in range(0, len(frames), 100):
            yield self.features(calculator, frames[start : start + 100], [degree])[0]

    def features(
        self,
        calculator: featomic.SphericalExpansion,
        frames: Sequence[Atoms],
        degrees: Sequence[int],
    ) -> list[Floats]:
        """For each degree λ, by [frame, component, feature]."""
        expansion = calculator.compute(list(frames))
        expansion = expansion.keys_to_properties(Labels("neighbor_type", np.c_[list(self.numbers)]))
        size = len(self.numbers) * self.radials
        parts: list[list[Floats]] = [[] for _ in degrees]
        for number in self.numbers:
            # By l: [frame, atom, m and channel], with zeros for the atoms that a frame lacks.
            most = max(int((atoms.numbers == number).sum()) for atoms in frames)
            blocks = [
                np.zeros((len(frames), most, (2 * l + 1) * size)) for l in range(self.max_l + 1)
            ]
            for l, padded in enumerate(blocks if most else ()):
                block = expansion.block(o3_lambda=l, center_type=number)
                owners = np.asarray(block.samples.values[:, 0])
                places = np.arange(len(owners)) - np.searchsorted(owners, owners)
                padded[owners, places] = np.reshape(block.values, (len(owners), -1))
            for part, degree in zip(parts, degrees, strict=True):
                part.append(blocks[degree].sum(axis=1).reshape(len(frames), -1, size))
            for b, a in combinations_with_replacement(range(self.max_l + 1), 2):
                wanted = [
                    k for k, d in enumerate(degrees) if a - b <= d <= a + b and (a + b + d) % 2 == 0
                ]
                if not wanted:
                    continue
                products = (blocks[a].swapaxes(1, 2) @ blocks[b]).reshape(
                    len(frames), 2 * a + 1, size, 2 * b + 1, size
                )
                products = products.swapaxes(2, 3).reshape(len(frames), -1, size * size)
                for k in wanted:
                    tensor = clebsch_gordan(a, b, degrees[k]).reshape(-1, 2 * degrees[k] + 1)
                    parts[k].append(tensor.T @ products / np.linalg.norm(tensor[:, 0]))
        counts = np.array(
            [[[(atoms.numbers == z).sum() for z in self.numbers]] for atoms in frames]
        )
        return [
            np.concatenate(part + [counts] * (d == 0), axis=2)
            for part, d in zip(parts, degrees, strict=True)
        ]


def spherical(labels: Floats) -> dict[int, Floats]:
    """Vectors or symmetric tensors as orthonormal components, by λ: [frame, component]."""
    order = [1, 2, 0]
    if labels.ndim == 2:
        return {1: labels[:, order]}
    flat = labels[:, order][:, :, order].reshape(-1, 9)
    tensors = {degree: clebsch_gordan(1, 1, degree).reshape(9, -1) for degree in (0, 2)}
    return {degree: flat @ t / np.linalg.norm(t[:, 0]) for degree, t in tensors.items()}


@dataclass(frozen=True)
class Ridge:
    soap: Soap
    degree: int
    weights: Floats
    left_out: float  #: The mean squared error of training frames that are left out in turn.

    def predict(self, frames: Sequence[Atoms]) -> Floats:
        return np.concatenate(
            [part @ self.weights for part in self.soap.in_chunks(frames, self.degree)]
        )


def fitted(soap: Soap, degree: int, frames: Sequence[Atoms], labels: Floats) -> Ridge:
    """With the ridge that is best by leaving out one frame at a time."""
    rows = np.concatenate(list(soap.in_chunks(frames, degree))).reshape(labels.size, -1)
    values, vectors = eigh(rows @ rows.T, overwrite_a=True, driver="evd")
    projected, by_frame = labels.ravel() @ vectors, vectors.reshape(*labels.shape, -1)
    trials = []
    for ridge in RIDGES * values.mean():
        inverses = 1 / (np.maximum(values, 0) + ridge)
        duals = by_frame @ (inverses * projected)
        errors = np.linalg.solve((by_frame * inverses) @ by_frame.swapaxes(1, 2), duals[..., None])
        trials.append((float(np.mean(errors**2)), duals))
    left_out, duals = min(trials, key=lambda trial: trial[0])
    return Ridge(soap, degree, duals.ravel() @ rows, left_out)


def tuned(
    start: Soap, degree: int, frames: Sequence[Atoms], labels: Floats, names: Iterable[str] = GRID
) -> Ridge:
    """Walks the grid in these settings, one at a time, until no step gains 1 % of the error."""
    tried = {start: (best := fitted(start, degree, frames, labels))}
    while True:
        before = best
        for name, step in product(names, (1, -1)):
            values = GRID[name]
            while 0 <= (place := values.index(getattr(best.soap, name)) + step) < len(values):
                soap = replace(best.soap, **{name: values[place]})
                if soap.cutoff > 25 * soap.width:  # beyond featomic's radial integrals
                    break
                if soap not in tried:
                    tried[soap] = fitted(soap, degree, frames, labels)
                if tried[soap].left_out > 0.98 * best.left_out:
                    break
                best = tried[soap]
        if best is before:
            return best
