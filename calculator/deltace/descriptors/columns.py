"""What each column is: the densities that it multiplies."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deltace import _core
from deltace.basis.graph import Node
from deltace.errors import ModelError

_MOST_FACTORS = 32


class _Factor(NamedTuple):
    element: str  #: "all" if neighbours of several elements feed it.
    l: int
    n: int


def densities_in(nodes: Sequence[Node]) -> list[tuple[int, ...]]:
    """For each node, the density nodes that it multiplies."""
    kinds = _core.NodeKind
    density, coupling, component = kinds.DENSITY.value, kinds.COUPLING.value, kinds.COMPONENT.value
    found: list[tuple[int, ...]] = []
    for number, (kind, _, left, right) in enumerate(nodes):
        if kind == coupling:
            found.append(found[left] + found[right])
        else:
            found.append((number,) if kind == density else found[left] if kind == component else ())
        if len(found[-1]) > _MOST_FACTORS:
            raise ModelError(f"the model multiplies more than {_MOST_FACTORS} densities")
    return found


class Columns:
    """Labels are made when they are first asked for."""

    def __init__(
        self, elements: Sequence[str], sites: Sequence[_core.Site], components: int
    ) -> None:
        self._elements = elements
        self._sites = [
            (
                site.element,
                site.nodes,
                site.terms[: len(site.terms) // components],
                [bond.contributions[:, 1] for bond in site.bonds],
            )
            for site in sites
        ]
        self.count = sum(len(terms) for _, _, terms, _ in self._sites)

    def _products(self) -> Iterator[tuple[str, list[_Factor]]]:
        for centre, table, terms, fed in self._sites:
            nodes = [Node(*row) for row in table.tolist()]
            sources = defaultdict(set)
            for element, targets in zip(self._elements, fed, strict=True):
                for node in targets.tolist():
                    sources[node].add(element)
            densities, factors = densities_in(nodes), {}
            counts: Counter[tuple[str, int]] = Counter()
            for k, node in enumerate(nodes):
                if node.kind == _core.NodeKind.DENSITY.value:
                    kind = (min(sources[k]) if len(sources[k]) == 1 else "all", node.l)
                    factors[k] = _Factor(*kind, counts[kind])
                    counts[kind] += 1
            for left, right, _ in terms.tolist():
                yield centre, [factors[k] for k in sorted(densities[left] + densities[right])]

    @cached_property
    def names(self) -> NDArray[np.object_]:
        names = []
        seen: Counter[str] = Counter()
        for centre, factors in self._products():
            name = " ".join(f"{element}.n{n}.l{l}" for element, l, n in factors)
            seen[name := f"{centre}: {name}" if centre else name] += 1
            names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
        result = np.array(names, object)
        result.flags.writeable = False
        return result

    @cached_property
    def labels(self) -> NDArray[np.void]:
        products = list(self._products())
        most = max(len(factors) for _, factors in products)
        text = f"U{max(3, *map(len, self._elements))}"
        by_factor = [("element", text, (most,)), ("l", int, (most,)), ("n", int, (most,))]
        padding = [_Factor("", -1, -1)] * most
        rows = [
            (centre, len(factors), *zip(*(factors + padding)[:most], strict=True))
            for centre, factors in products
        ]
        result = np.array(rows, [("centre", text), ("order", int), *by_factor])
        result.flags.writeable = False
        return result
