"""Where a run counts as having left the training data."""

from collections.abc import Sequence

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.basis import bond_sum
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.training import Training

_TRUSTED_DISTANCE = 0.85  # of the shortest in the data
_TRUSTED_CROWDING = 0.4  # of the least in the data
_ALONE = 1e-4  # less crowding than this is that of an isolated atom


def limits_of(
    sites: Sequence[_core.Site], training: Training, repulsion: Repulsion, cutoffs: Floats
) -> list[_core.Limits]:
    """Beside short bonds and missing neighbours, all that sets off a site's switch or floor."""
    shortest = _TRUSTED_DISTANCE * np.minimum(training.pairs.shortest, cutoffs)
    least = _least_crowding([item.frame for item in training.examples], repulsion, cutoffs)
    limits = []
    for centre, site in enumerate(sites):
        embedding, crowding = site.embedding, site.embedding.outputs - 2
        zones = [_core.Zone(crowding, _core.Cause.CROWDED, embedding.switch_start, np.inf)]
        if (whole := embedding.functions[0]).shape == _core.Shape.FLOORED:
            zones.append(_core.Zone(0, _core.Cause.LOW_ENERGY, -np.inf, -whole.exponent))
        if (sparse := _TRUSTED_CROWDING * least[centre]) > _ALONE:
            known = _ALONE if training.fixed_offsets[centre] else -np.inf
            zones.append(_core.Zone(crowding, _core.Cause.SPARSE, known, sparse))
        limits.append(_core.Limits(shortest[centre].tolist(), zones))
    return limits


def _least_crowding(frames: Sequence[Frame], repulsion: Repulsion, cutoffs: Floats) -> Floats:
    pairs = repulsion.pairs
    evaluator = bond_sum(pairs, cutoffs, repulsion.crowding).evaluator()
    least = np.full(len(pairs.numbers), np.inf)
    for frame in frames:
        np.minimum.at(least, pairs.sites(frame), evaluator.compute(*frame.structure, False)[1])
    return least
