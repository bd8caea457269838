"""Which products of densities a basis holds."""

from collections.abc import Iterator, Mapping


def products_within(
    degrees: Mapping[int, float], order: int, degree: float
) -> Iterator[tuple[int, ...]]:
    """Every multiset of 1 to `order` nodes whose degrees sum to at most `degree`."""
    nodes = sorted(degrees, key=degrees.__getitem__)

    def extend(product: tuple[int, ...], first: int, left: float) -> Iterator[tuple[int, ...]]:
        for k in range(first, len(nodes)):
            if degrees[nodes[k]] > left + 1e-9:
                return
            yield (longer := (*product, nodes[k]))
            if len(longer) < order:
                yield from extend(longer, k, left - degrees[nodes[k]])

    return extend((), 0, degree)
