"""Three numbers for each training frame, by which a model knows it again in a pool.

They do not change with a rotation, the order of the atoms, or positions rounded to five decimals.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from scipy.spatial import KDTree

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.data.probe import rms
from deltace.errors import ModelError
from deltace.model import Model

KEY = "signatures"  #: In the metadata.

# Within these, two frames are the same: the mean atomic number, eV per atom, and eV/Å.
_TOLERANCES = np.array([1e-3, 5e-5, 3e-4])


def _signatures(model: Model, frames: Iterable[Frame]) -> Floats:
    evaluator, offsets = model.evaluator(), np.zeros(len(chemical_symbols))
    for site in model.core.sites:
        offsets[atomic_numbers[site.element]] = site.offset

    def of(frame: Frame) -> list[float]:
        _, energies, forces, *_ = evaluator.compute(*frame.structure, False)
        return [frame.numbers.mean(), (energies - offsets[frame.numbers]).mean(), rms(forces)]

    return np.array([*map(of, frames)])


def recorded(model: Model, frames: Iterable[Frame]) -> str:
    """The value for KEY."""
    return b64encode(_signatures(model, frames).astype("<f4").tobytes()).decode()


def fitted_among(model: Model, frames: Iterable[Frame]) -> list[int]:
    """For each of the model's training frames that is among these, the place of its best match."""
    if KEY not in model.metadata:
        return []
    try:
        stored = np.frombuffer(b64decode(model.metadata[KEY]), "<f4").reshape(-1, 3)
        tree = KDTree(stored / _TOLERANCES)
    except (TypeError, ValueError):
        raise ModelError(f"the {KEY} in the model's metadata are damaged") from None
    gaps, nearest = tree.query(_signatures(model, frames) / _TOLERANCES, p=np.inf)
    places = np.argsort(gaps, kind="stable")[: np.count_nonzero(gaps <= 1)]
    return sorted(places[np.unique(nearest[places], return_index=True)[1]].tolist())
