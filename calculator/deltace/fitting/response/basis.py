"""The functions of a response: those of a potential, each with an input as one more factor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.assembly import Radials, Term, build_site, fold_two_body_terms
from deltace.basis.graph import ONE
from deltace.fitting.basis import Basis
from deltace.fitting.radials import Polynomials
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.response.channels import Waves
from deltace.fitting.solver import Solution
from deltace.model import Model


@dataclass(frozen=True)
class ResponseBasis(Basis):
    """The offset is a constant charge or polarizability. Each input has two-body terms."""

    family: ClassVar[type[Polynomials]] = Waves

    @property
    def first_many(self) -> int:
        return 1 + len(self.many.inputs) * self.elements * self.pair_count

    def _pair_node(self, part: _core.Input, other: int, k: int) -> int:
        return self.many.graph.density(_core.INPUT_L[part.value], ("pair", other, k))

    def _site_terms(self) -> list[Term]:
        graph, inputs = self.many.graph, self.many.inputs
        constant = _core.Input.TRACE if _core.Input.TRACE in inputs else _core.Input.CHARGE
        two_body = [
            Term(self._pair_node(part, other, k), graph.input(part))
            for part in inputs
            for other in range(self.elements)
            for k in range(self.pair_count)
        ]
        return [Term(graph.input(constant), ONE), *two_body, *self.many.terms]

    def _bonds(self, centre: int) -> list[Radials]:
        first, bonds = len(self.many.channels), []
        for bond, parts in zip(super()._bonds(centre), self.pairs.parts(centre), strict=True):
            two_body = [
                (first + k, self._pair_node(part, int(other), k))
                for part in self.many.inputs
                for other in np.flatnonzero(parts)
                for k in range(self.pair_count)
            ]
            bonds.append(replace(bond, feeds=[*bond.feeds[:first], *two_body]))
        return bonds

    def sites(self, weights: Floats, repulsion: Repulsion | None = None) -> list[_core.Site]:
        graph, sites = self.many.graph, []
        for centre, own in enumerate(weights.reshape(self.elements, -1)):
            terms = {t: w for t, w in zip(self._site_terms(), own, strict=True) if w}
            for part in self.many.inputs:  # even if all labels vanish, the model has the response
                terms.setdefault(Term(self._pair_node(part, 0, 0), graph.input(part)), 0.0)
            terms, bonds = fold_two_body_terms(graph, terms, self._bonds(centre))
            sites.append(build_site(self.pairs.symbols[centre], graph, terms, bonds))
        return sites

    def model(self, weights: Floats, repulsion: Repulsion | None = None) -> Model:
        return Model.from_sites([], {}, response=self.sites(weights))

    def traits(self, solution: Solution) -> Floats:
        """By [column in use, trait], for the prior. The last two are the columns' sizes."""
        logs = np.log(solution.diagonal + 1e-300)
        logs = np.maximum(logs, np.median(logs) - 30)
        is_many = solution.columns % self.site_width >= self.first_many
        sizes = [
            (logs - (logs @ part) / max(part.sum(), 1)) * part / 2 for part in (is_many, ~is_many)
        ]
        return np.column_stack([self._fixed_traits[solution.columns], *sizes])

    @cached_property
    def _fixed_traits(self) -> Floats:
        """As a potential's, and the input and a two-body term's neighbour."""
        graph, many, elements = self.many.graph, self.many, self.elements
        inputs = [graph.input(part) for part in many.inputs]
        needs = [graph.needed_for(term[:2]) for term in many.terms]
        by_input = np.reshape(
            [[node in nodes for node in inputs] for nodes in needs], (-1, len(inputs))
        )
        orders = many.powers.sum(axis=1)
        by_order = orders[:, None] == np.unique(orders)
        both = (by_input[:, :, None] * by_order[:, None]).reshape(
            len(orders), len(inputs) * by_order.shape[1]
        )
        products = np.hstack([both, many.powers, many.powers > 1])
        k = np.arange(self.pair_count)
        two_body = np.kron(np.eye(len(inputs)), np.tile(np.c_[k**0, np.log1p(k)], (elements, 1)))
        site = block_diag([[1]], two_body, products)
        neighbours = np.zeros((self.site_width, elements + 1))
        neighbours[1 : self.first_many, :-1] = np.tile(
            np.repeat(np.eye(elements), self.pair_count, 0), (len(inputs), 1)
        )
        neighbours[self.first_many :, -1] = 1
        return np.hstack([np.tile(site, (elements, 1)), np.kron(np.eye(elements), neighbours)])
