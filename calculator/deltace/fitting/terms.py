"""Which many-body functions a site has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltace import _core
from deltace.basis.assembly import Term
from deltace.basis.factoring import factor
from deltace.basis.graph import Graph
from deltace.basis.invariants import invariants
from deltace.basis.products import products_within

_DEGREE_STEP = 0.5
_MOST_DEGREE = 60.0


class Channel(NamedTuple):
    """One learned radial function, whose density has 2l + 1 components. n counts from 0."""

    l: int
    n: int


@dataclass(frozen=True)
class Terms:
    """Products of two or more densities, the same for every element at the centre."""

    graph: Graph
    channels: list[Channel]
    terms: list[Term]
    #: How often each channel is a factor, by [term, channel].
    powers: np.typing.NDArray[np.int64]
    degree: float
    #: Of a response: the inputs, one of which is a further factor of each term.
    inputs: Sequence[_core.Input] = ()

    def node(self, channel: Channel) -> int:
        return self.graph.density(channel.l, channel)


def _invariant_count(product: Sequence[Channel]) -> int:
    ordered = sorted(product, key=lambda channel: (-channel.l, channel.n))
    distinct = list(dict.fromkeys(ordered))
    return invariants(tuple((channel.l, distinct.index(channel)) for channel in ordered)).dimension


def lowest_terms(
    degrees: dict[Channel, float],
    order: int,
    count: int,
    degree: float,
    inputs: Sequence[_core.Input] = (),
) -> Terms:
    """The products of lowest summed degree, as far as `count` functions and `degree` allow."""
    channels = sorted(degrees)
    by_place = {place: degrees[channel] for place, channel in enumerate(channels)}
    # Inputs take the places after the channels, and count as densities of their own.
    factors = channels + [Channel(_core.INPUT_L[part.value], -1) for part in inputs]
    heads: list[tuple[int, ...]] = [(k,) for k in range(len(channels), len(factors))] or [()]
    products: list[tuple[int, ...]] = []
    known: set[tuple[int, ...]] = set()
    reached = 0.0
    highest = min(degree, _MOST_DEGREE, order * max(by_place.values()))
    for limit in [*np.arange(_DEGREE_STEP, highest, _DEGREE_STEP), highest]:
        new = [p for p in products_within(by_place, order, limit) if p[1:] and p not in known]
        known.update(new)
        for product in sorted(new, key=lambda p: (sum(by_place[c] for c in p), len(p))):
            for head in heads:
                if count > 0 and (size := _invariant_count([factors[c] for c in head + product])):
                    products.append(head + product)
                    count -= size
                    reached = sum(by_place[c] for c in product)
        if count <= 0:
            break

    used = sorted({place for product in products for place in product} & by_place.keys())
    graph = Graph()
    nodes = {place: graph.density(channels[place].l, channels[place]) for place in used}
    nodes |= {place: graph.input(part) for place, part in enumerate(inputs, len(channels))}
    factorings = factor(graph, [[nodes[place] for place in product] for product in products])
    terms = [Term(*pair) for factoring in factorings for pair in factoring.terms]
    powers = [
        [product.count(place) for place in used]
        for product, factoring in zip(products, factorings, strict=True)
        for _ in factoring.terms
    ]
    table = np.array(powers, np.int64).reshape(len(terms), len(used))
    return Terms(graph, [channels[place] for place in used], terms, table, float(reached), inputs)
