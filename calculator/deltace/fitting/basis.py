"""The functions that a fit weighs, and the models that are made of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.assembly import Radials, Term, build_site, fold_two_body_terms
from deltace.basis.graph import ONE, Graph
from deltace.data.frame import Frame
from deltace.fitting.pairs import Pairs
from deltace.fitting.radials import Polynomials
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.terms import Channel, Terms
from deltace.model import Model

_LEAST_MARGIN = 0.3  # eV between the lowest site energy of the data and its floor

#: (centre, neighbour, cutoff, distances) to values.
BondFunction = Callable[[int, int, float, Floats], Floats]


@dataclass(frozen=True)
class Basis:
    """Each element has these columns: an offset, two-body terms by neighbour, many-body terms."""

    pairs: Pairs
    cutoffs: Floats
    pair_count: int  #: Two-body functions for each pair.
    many: Terms
    #: The radial function of each channel, by [centre, part, polynomial]; see Pairs.parts.
    mixing: dict[Channel, Floats]
    #: What the radial functions are mixtures of.
    family: ClassVar[type[Polynomials]] = Polynomials

    @property
    def elements(self) -> int:
        return len(self.pairs.numbers)

    @property
    def first_many(self) -> int:
        """The column of a site at which its many-body terms start."""
        return 1 + self.elements * self.pair_count

    @property
    def site_width(self) -> int:
        return self.first_many + len(self.many.terms)

    @property
    def width(self) -> int:
        return self.elements * self.site_width

    @property
    def resolution(self) -> int:
        """The number of polynomials in a radial function."""
        return next((int(table.shape[2]) for table in self.mixing.values()), 0)

    def _site_terms(self) -> list[Term]:
        two_body = [
            Term(self.many.graph.density(0, ("pair", other, k)), ONE)
            for other in range(self.elements)
            for k in range(self.pair_count)
        ]
        return [Term(ONE, ONE), *two_body, *self.many.terms]

    def _bonds(self, centre: int) -> list[Radials]:
        """The columns are the channels, then the bare polynomials."""
        count, channels = max(self.pair_count, self.resolution), self.many.channels
        bonds, parts = [], self.pairs.parts(centre)
        for other, polynomials in enumerate(self.family.of(self.pairs, self.cutoffs, centre)):
            mixing = np.hstack([np.zeros((count, len(channels))), np.eye(count)])
            for column, channel in enumerate(channels):
                mixing[: self.resolution, column] = parts[other] @ self.mixing[channel][centre]
            nodes = [self.many.node(channel) for channel in channels]
            feeds = list(enumerate(nodes)) + [
                (len(channels) + k, self.many.graph.density(0, ("pair", int(part), k)))
                for part in np.flatnonzero(parts[other])
                for k in range(count)
            ]
            functions = partial(_mixed, polynomials, mixing)
            bonds.append(Radials(functions, feeds, polynomials.cutoff, knots=polynomials.knots))
        return bonds

    def _site(self, centre: int, terms: dict[Term, float], bonds: list[Radials]) -> _core.Site:
        return build_site(self.pairs.symbols[centre], self.many.graph, terms, bonds)

    def design_model(self, used: NDArray[np.bool_] | None = None) -> Model:
        """A model whose terms are the columns, or those that are `used`."""
        terms, sites = self._site_terms(), []
        used = np.ones(self.width, bool) if used is None else used
        for centre, own in enumerate(used.reshape(self.elements, -1)):
            weights = dict.fromkeys(compress(terms, own), 0.0)
            sites.append(self._site(centre, weights, self._bonds(centre)))
        return Model.from_sites(sites, {})

    def varied_model(self, weights: Floats) -> Model:
        """Each site's columns are followed by those of its mixing: [channel, part, k]."""
        graph, channels = self.many.graph, self.many.channels
        others, ks = range(self.elements), range(self.resolution)
        varied = {
            Term(self.many.node(channel), graph.density(channel.l, ("bare", other, k))): 0.0
            for channel in channels
            for other in others
            for k in ks
        }
        ls = sorted({channel.l for channel in channels})
        sites = []
        for centre, own in enumerate(weights.reshape(self.elements, -1)):
            bonds = self._bonds(centre)
            for other, bond in enumerate(bonds):
                bare = [
                    (len(channels) + k, graph.density(l, ("bare", int(part), k)))
                    for part in np.flatnonzero(self.pairs.parts(centre)[other])
                    for l in ls
                    for k in ks
                ]
                bonds[other] = replace(bond, feeds=[*bond.feeds, *bare])
            terms = dict(zip(self._site_terms(), own, strict=True))
            sites.append(self._site(centre, terms | varied, bonds))
        return Model.from_sites(sites, {})

    def sites(self, weights: Floats, repulsion: Repulsion | None = None) -> list[_core.Site]:
        """Sites to run. Terms with no weight are left out, and two-body terms share one column."""
        graph, sites = self.many.graph, []
        for centre, own in enumerate(weights.reshape(self.elements, -1)):
            terms = {t: w for t, w in zip(self._site_terms()[1:], own[1:], strict=True) if w}
            terms, bonds = fold_two_body_terms(graph, terms, self._bonds(centre))
            if repulsion:
                fixed = {repulsion.energy: (0, 1, 3), repulsion.crowding: (2,)}
                for function, outputs in fixed.items():
                    node = graph.density(0, ("fixed", outputs))
                    terms |= {Term(node, ONE, output): 1.0 for output in outputs}
                    bonds = [
                        _with_column(bond, partial(function, centre, other, bond.cutoff), node)
                        for other, bond in enumerate(bonds)
                    ]
            embedding = repulsion.embedding(centre) if repulsion else None
            symbol = self.pairs.symbols[centre]
            sites.append(
                build_site(symbol, graph, terms, bonds, offset=own[0], embedding=embedding)
            )
        return sites

    def model(self, weights: Floats, repulsion: Repulsion | None = None) -> Model:
        return Model.from_sites(self.sites(weights, repulsion), {})

    def with_floors(
        self, weights: Floats, repulsion: Repulsion, frames: Sequence[Frame]
    ) -> Repulsion:
        """With floors that lie well below every site energy in the frames."""
        evaluator = self.model(weights, repulsion).evaluator()
        energies = np.concatenate([evaluator.compute(*f.structure, False)[1] for f in frames])
        sites = np.concatenate([*map(self.pairs.sites, frames)])
        floors = np.full(self.elements, -_LEAST_MARGIN)
        for site, offset in enumerate(weights[:: self.site_width]):
            if len(own := energies[sites == site] - offset):
                margin = _LEAST_MARGIN + np.median(own) - own.min()
                floors[site] = min(own.min() - margin, floors[site])
        return replace(repulsion, floors=floors)


def _mixed(polynomials: Polynomials, mixing: Floats, r: Floats) -> Floats:
    return polynomials(r, len(mixing)) @ mixing


def _with_column(bond: Radials, function: Callable[[Floats], Floats], node: int) -> Radials:
    column = 1 + max(column for column, _ in bond.feeds)
    return replace(
        bond,
        functions=lambda r: np.column_stack([bond.functions(r)[:, :column], function(r)]),
        feeds=[*bond.feeds, (column, node)],
    )


def bond_sum(pairs: Pairs, cutoffs: Floats, function: BondFunction) -> Model:
    """The model whose site energies are the sums of a function over the bonds."""
    graph, sites = Graph(), []
    node = graph.density(0, "sum")

    def column(centre: int, other: int, r: Floats) -> Floats:
        return function(centre, other, cutoffs[centre, other], r)[:, None]

    for centre, symbol in enumerate(pairs.symbols):
        bonds = [
            Radials(partial(column, centre, other), [(0, node)], p.cutoff, knots=p.knots)
            for other, p in enumerate(Polynomials.of(pairs, cutoffs, centre))
        ]
        sites.append(build_site(symbol, graph, {Term(node, ONE): 1.0}, bonds))
    return Model.from_sites(sites, {})
