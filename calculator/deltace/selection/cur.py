"""CUR selection, on what the frames that are covered leave unexplained of a kernel."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh
from scipy.spatial.distance import cdist, pdist

from deltace.arrays import Floats
from deltace.errors import DeltaceError
from deltace.selection.farthest import Farthest

_SHORTLIST = 2  # candidates for each frame to choose
_NEIGHBOURS = 1000  # covered points that are allowed for: those nearest to the candidates
_JITTER = 1e-8


class Cur:
    def __init__(self) -> None:
        try:
            from skmatter.sample_selection import CUR
        except ImportError:
            raise DeltaceError("the method cur needs scikit-matter: pip install skmatter") from None
        self._selector = CUR

    def choose(self, farthest: Farthest, count: int) -> list[int]:
        candidates = farthest.ahead(_SHORTLIST * count)
        if len(candidates) <= count:
            return candidates
        points = farthest.coordinates[candidates]
        width = np.median(pdist(points, "sqeuclidean"))

        def similarity(first: Floats, second: Floats) -> Floats:
            """The dot product is plain CUR's, whose rank the Gaussian keeps from running out."""
            gaussian = np.exp(-cdist(first, second, "sqeuclidean") / width)
            return np.asarray(first @ second.T / width + gaussian)

        kernel = similarity(points, points)
        if len(covered := farthest.covered):
            known = covered[np.argsort(cdist(covered, points).min(axis=1))[:_NEIGHBOURS]]
            among, shared = similarity(known, known), similarity(known, points)
            among += _JITTER * np.diag(among.diagonal())
            kernel -= shared.T @ cho_solve(cho_factor(among), shared)
        values, vectors = eigh(kernel)
        features = vectors * np.sqrt(np.outer(farthest.weights[candidates], values.clip(_JITTER)))
        selector = self._selector(n_to_select=count).fit(features)
        return [candidates[place] for place in selector.selected_idx_]
