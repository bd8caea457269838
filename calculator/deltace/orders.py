"""The body order of a model's terms."""

import numpy as np

from deltace import _core
from deltace.arrays import Ints
from deltace.model import Model


def body_orders(site: _core.Site) -> Ints:
    """For each term, the number of densities that it multiplies, plus one for the centre."""
    factors: list[int] = []
    for kind, _, left, right in site.nodes.tolist():
        match _core.NodeKind(kind):
            case _core.NodeKind.ONE:
                factors.append(0)
            case _core.NodeKind.DENSITY:
                factors.append(1)
            case _core.NodeKind.COUPLING:
                factors.append(min(factors[left] + factors[right], 1 << 20))
            case _core.NodeKind.COMPONENT:
                factors.append(factors[left])
    orders: Ints = 1 + np.array(factors, np.int32)[site.terms[:, :2]].sum(axis=1, dtype=np.int32)
    return orders


def _without_floors(embedding: _core.Embedding) -> _core.Embedding:
    """A floor is set for the whole energy, and would clip a part of it."""
    functions = [
        _core.EmbeddingFunction(weight=f.weight) if f.shape == _core.Shape.FLOORED else f
        for f in embedding.functions
    ]
    return _core.Embedding(
        functions, embedding.switch, embedding.switch_start, embedding.switch_width
    )


def up_to_order(model: Model, order: int) -> Model:
    """The model with no weight on terms of a higher body order. Offsets count as one-body."""
    sites = []
    for site in model.core.sites:
        weights = site.weights * (body_orders(site) <= order)
        parts = site.element, site.offset, site.bonds, site.nodes, site.terms
        sites.append(_core.Site(*parts, weights, _without_floors(site.embedding)))
    return Model.from_sites(sites, {})
