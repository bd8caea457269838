"""The nodes of one site: densities, and their products."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from deltace import _core

_ONE, _DENSITY, _COUPLING, _COMPONENT, _INPUT = (
    _core.NodeKind.ONE.value,
    _core.NodeKind.DENSITY.value,
    _core.NodeKind.COUPLING.value,
    _core.NodeKind.COMPONENT.value,
    _core.NodeKind.INPUT.value,
)

ONE = 0  #: The node that is the constant 1, in every graph.


class Node(NamedTuple):
    """As in the model file."""

    kind: int
    l: int
    left: int = 0
    right: int = 0


class Graph:
    """Numbers nodes in the order of their making. Asking for a node again gives the same number."""

    def __init__(self) -> None:
        self.nodes = [Node(_ONE, 0)]
        self._numbers: dict[Hashable, int] = {}

    def _add(self, key: tuple[Hashable, ...], kind: int, l: int, left: int, right: int) -> int:
        number = self._numbers.get(key)
        if number is None:
            number = self._numbers[key] = len(self.nodes)
            self.nodes.append(Node(kind, l, left, right))
        return number

    def density(self, l: int, label: Hashable) -> int:
        """A sum over neighbours. The label tells densities of one l apart."""
        return self._add((_DENSITY, l, label), _DENSITY, l, 0, 0)

    def input(self, part: _core.Input) -> int:
        """A part of the probe. In a product it counts as one more density."""
        return self._add((_INPUT, part.value), _INPUT, _core.INPUT_L[part.value], part.value, 0)

    def couple(self, l: int, left: int, right: int) -> int:
        """The product of two nodes with degree l. The left's l must be at least the right's."""
        return self._add((_COUPLING, l, left, right), _COUPLING, l, left, right)

    def couple_either_way(self, l: int, first: int, second: int) -> int:
        """As `couple`, with the node of higher l on the left. The order changes only the sign."""
        swaps = self.nodes[first].l < self.nodes[second].l
        return self.couple(l, second, first) if swaps else self.couple(l, first, second)

    def component(self, node: int, m: int) -> int:
        """One component, of order m from -l to l, as a scalar."""
        l = self.nodes[node].l
        return self._add((_COMPONENT, node, m), _COMPONENT, 0, node, m + l) if l else node

    def copied(self, nodes: Iterable[Sequence[int]], label: Hashable) -> list[int]:
        """Adds a site's nodes, and returns their numbers. The label sets its densities apart."""
        numbers: list[int] = []
        for kind, l, left, right in nodes:
            if kind == _DENSITY:
                numbers.append(self.density(l, (label, len(numbers))))
            elif kind == _COUPLING:
                numbers.append(self.couple(l, numbers[left], numbers[right]))
            elif kind == _COMPONENT:
                numbers.append(self.component(numbers[left], right - self.nodes[numbers[left]].l))
            else:
                numbers.append(self.input(_core.Input(left)) if kind == _INPUT else ONE)
        return numbers

    def is_density(self, node: int) -> bool:
        return self.nodes[node].kind == _DENSITY

    def is_input(self, node: int) -> bool:
        return self.nodes[node].kind == _INPUT

    def factors(self, node: int) -> tuple[int, ...]:
        """The nodes that this one is computed from."""
        kind, _, left, right = self.nodes[node]
        return (left, right) if kind == _COUPLING else (left,) if kind == _COMPONENT else ()

    def needed_for(self, roots: Iterable[int]) -> set[int]:
        """The roots and all that they are computed from."""
        needed, waiting = set(), list(roots)
        while waiting:
            if (node := waiting.pop()) not in needed:
                needed.add(node)
                waiting.extend(self.factors(node))
        return needed

    def pruned(self, roots: Iterable[int]) -> tuple[list[Node], dict[int, int]]:
        """Only the nodes that the roots need, and the new number of each."""
        numbers = {old: new for new, old in enumerate(sorted(self.needed_for(roots)))}
        nodes = []
        for old in numbers:
            kind, l, left, right = self.nodes[old]
            factors = [numbers[factor] for factor in self.factors(old)]
            nodes.append(Node(kind, l, *factors, *(left, right)[len(factors) :]))
        return nodes, numbers
