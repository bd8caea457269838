"""All the ways to write the invariants of a product of densities as dot products of couplings.

The answer depends only on the product's pattern: the l of each factor, and which factors are equal.
"""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.errors import ModelError

#: (l, which distinct density it is) for each factor, by falling l.
Pattern = tuple[tuple[int, int], ...]
#: A chain of couplings: (which density, the l so far) for each factor in turn.
Chain = tuple[tuple[int, int], ...]

MAX_CANDIDATES = 4000
_MAX_SPLITS = 12
_SPARE_CANDIDATES = 48

clebsch_gordan = cache(_core.clebsch_gordan)


@dataclass(frozen=True, eq=False)
class Invariants:
    """Candidates that together span the invariants, under rotation and inversion, of a pattern."""

    candidates: list[tuple[Chain, Chain]]
    #: Random values of each distinct density, [sample, m]; there are more samples than invariants.
    samples: list[Floats]
    values: Floats  # [sample, candidate]
    #: Unit vectors, [candidate, invariant], in an orthonormal basis of the span.
    directions: Floats

    @property
    def dimension(self) -> int:
        return int(self.directions.shape[1])


@cache
def chains(factors: Pattern) -> dict[int, list[Chain]]:
    """Every way to couple the factors from left to right, by the final l."""
    *head, (l, which) = factors
    if not head:
        return {l: [((which, l),)]}
    squares = head == [(l, which)]
    by_l: dict[int, list[Chain]] = {}
    for so_far, earlier in chains(tuple(head)).items():
        # The odd couplings of a block with itself vanish.
        for total in range(abs(so_far - l), so_far + l + 1, 2 if squares else 1):
            by_l.setdefault(total, []).extend((*chain, (which, total)) for chain in earlier)
    _require_few(sum(map(len, by_l.values())) // 25, factors)
    return by_l


def _require_few(count: int, pattern: Pattern) -> None:
    if count > MAX_CANDIDATES:
        ls = [l for l, _ in pattern]
        raise ModelError(f"a product of densities with l = {ls} has too many couplings")


def _splits(pattern: Pattern) -> list[tuple[Pattern, Pattern]]:
    """The distinct ways to halve the factors; those with the cheapest couplings first."""
    places = range(len(pattern))
    found = {
        (
            tuple(pattern[k] for k in chosen),
            tuple(pattern[k] for k in places if k not in chosen),
        )
        for chosen in combinations(places, len(pattern) // 2)
    }
    distinct = sorted({(min(split), max(split)) for split in found})
    return sorted(distinct, key=lambda split: min(sum(l for l, _ in half) for half in split))


def _pairings(left: Pattern, right: Pattern) -> list[tuple[Chain, Chain]]:
    lefts, rights = chains(left), chains(right)
    shared = sorted(lefts.keys() & rights.keys())
    _require_few(sum(len(lefts[l]) * len(rights[l]) for l in shared), left + right)
    return [(a, b) for l in shared for a in lefts[l] for b in rights[l] if left != right or a <= b]


def couple_values(l: int, left: Floats, right: Floats) -> Floats:
    """The coupling of two blocks, [sample, m]; the one of higher l goes first, as in the core."""
    if left.shape[1] < right.shape[1]:
        left, right = right, left
    tensor = clebsch_gordan(left.shape[1] // 2, right.shape[1] // 2, l)
    products = left[:, :, None] * right[:, None, :]
    return products.reshape(len(left), -1) @ tensor.reshape(-1, 2 * l + 1)


def _size(candidate: tuple[Chain, Chain]) -> int:
    return sum(l for chain in candidate for _, l in chain[1:]) + candidate[0][-1][1]


@cache
def invariants(pattern: Pattern) -> Invariants:
    """For a product of two or more densities."""
    even = sum(l for l, _ in pattern) % 2 == 0
    splits = _splits(pattern)[:_MAX_SPLITS] if even else []
    # Any one split spans the space. The others offer couplings that may be cheaper or shared.
    complete, *others = [_pairings(*split) for split in splits] or [[]]
    spare = sorted((candidate for other in others for candidate in other), key=_size)
    candidates = complete + spare[:_SPARE_CANDIDATES]
    if not candidates:
        return Invariants([], [], np.zeros((0, 0)), np.zeros((0, 0)))

    generator = np.random.default_rng(0)
    samples = []
    for l, _ in dict.fromkeys(pattern):
        block = generator.normal(size=(2 * len(complete) + 16, 2 * l + 1))
        samples.append(block * np.sqrt(2 * l + 1) / np.linalg.norm(block, axis=1, keepdims=True))

    @cache
    def value(chain: Chain) -> Floats:
        which, l = chain[-1]
        return couple_values(l, value(chain[:-1]), samples[which]) if chain[1:] else samples[which]

    values = np.column_stack([(value(a) * value(b)).sum(axis=1) for a, b in candidates])
    norms = np.linalg.norm(values, axis=0)
    nonzero = norms > 1e-8
    values = values[:, nonzero]
    _, singular, right = np.linalg.svd(values / norms[nonzero], full_matrices=False)
    rank = int((singular > 1e-8).sum())
    kept = [candidate for candidate, keep in zip(candidates, nonzero, strict=True) if keep]
    return Invariants(kept, samples, values, right[:rank].T * singular[:rank])
