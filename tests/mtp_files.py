"""Seeded random MTP files, and their energies from whole Cartesian tensors."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import combinations, product
from math import factorial, prod
from string import ascii_letters

import numpy as np
from ase.neighborlist import neighbor_list

MIN_DIST, MAX_DIST, SCALING = 1.8, 4.6, 0.05


@dataclass(frozen=True)
class Contraction:
    tensors: tuple  # (μ, ν) of each factor
    edges: tuple  # (factor, factor, how many indices they share)


def _tensor_lists(level, most, first=(0, 0)):
    for mu, rank in product(range(level // 4 + 1), range(min(level, 12) + 1)):
        if most and (mu, rank) >= first and (rest := level - 2 - 4 * mu - rank) >= 0:
            yield ((mu, rank),)
            yield from (((mu, rank), *tail) for tail in _tensor_lists(rest, most - 1, (mu, rank)))


def _edge_lists(free, pairs):
    if not any(free):
        yield ()
    elif pairs and not any(free[: pairs[0][0]]):
        i, j = pairs[0]
        for count in range(min(free[i], free[j]) + 1):
            left = [rank - count * (k in (i, j)) for k, rank in enumerate(free)]
            for tail in _edge_lists(left, pairs[1:]):
                yield ((i, j, count), *tail) if count else tail


@cache
def contractions(level, factors=4):
    """Every scalar up to a level. Some are equal, as some of MLIP's own are dependent."""
    return tuple(
        Contraction(tensors, edges)
        for tensors in _tensor_lists(level, factors)
        for edges in _edge_lists(
            [rank for _, rank in tensors], list(combinations(range(len(tensors)), 2))
        )
    )


def _powers(rank):
    return [(a, b, rank - a - b) for a in range(rank + 1) for b in range(rank + 1 - a)]


def _monomials(contraction):
    """How often each product of tensor components (μ, a, b, c) occurs in the sum."""
    counts = Counter()
    for choice in product(*(_powers(count) for *_, count in contraction.edges)):
        rows = np.array([(mu, 0, 0, 0) for mu, _ in contraction.tensors])
        for (i, j, _), powers in zip(contraction.edges, choice, strict=True):
            rows[[i, j], 1:] += powers
        ways = prod(factorial(sum(powers)) // prod(map(factorial, powers)) for powers in choice)
        counts[tuple(map(tuple, rows.tolist()))] += ways
    return counts


@cache
def index_tables(functions):
    """The count of moments, and alpha_index_basic, alpha_index_times and alpha_moment_mapping."""
    tensors = sorted({tensor for function in functions for tensor in function.tensors})
    basic = [(mu, *powers) for mu, rank in tensors for powers in _powers(rank)]
    numbers, times = {(row,): k for k, row in enumerate(basic)}, []

    def halves(monomial):
        return moment(monomial[: len(monomial) // 2]), moment(monomial[len(monomial) // 2 :])

    def moment(monomial):
        if monomial not in numbers:
            times.append((*halves(monomial), 1, numbers.setdefault(monomial, len(numbers))))
        return numbers[monomial]

    def scalar(function):
        if len(function.tensors) == 1:
            return moment(*_monomials(function))
        target = numbers.setdefault(function, len(numbers))
        times.extend(
            [(*halves(monomial), n, target) for monomial, n in _monomials(function).items()]
        )
        return target

    mapping = [scalar(function) for function in functions]
    return len(numbers), basic, times, mapping


def braces(values):
    return str(np.asarray(values).tolist()).replace("[", "{").replace("]", "}")


class RandomMtp:
    def __init__(self, functions, species=1, basis_size=8):
        rng = np.random.default_rng(len(functions))
        self.functions = tuple(functions)
        radial_count = 1 + max(mu for function in functions for mu, _ in function.tensors)
        self.radial = rng.normal(size=(species, species, radial_count, basis_size)) / 3
        self.offsets = rng.normal(size=species)
        self.weights = rng.normal(size=len(functions))

    def text(self, basis="RBChebyshev", labels=None, tables=None):
        size, basic, times, mapping = tables or index_tables(self.functions)
        labels = list(enumerate(labels or range(len(self.offsets))))
        blocks = "".join(
            f"\t\t{a}-{b}\n" + "".join(f"\t\t\t{braces(row)}\n" for row in self.radial[i, j])
            for (i, a), (j, b) in product(labels, repeat=2)
        )
        return f"""MTP
version = 1.1.0
potential_name = MTP1m
scaling = {SCALING}
species_count = {len(labels)}
potential_tag =
radial_basis_type = {basis}
\tmin_dist = {MIN_DIST}
\tmax_dist = {MAX_DIST}
\tradial_basis_size = {self.radial.shape[3]}
\tradial_funcs_count = {self.radial.shape[2]}
\tradial_coeffs
{blocks}alpha_moments_count = {size}
alpha_index_basic_count = {len(basic)}
alpha_index_basic = {braces(basic)}
alpha_index_times_count = {len(times)}
alpha_index_times = {braces(times)}
alpha_scalar_moments = {len(mapping)}
alpha_moment_mapping = {braces(mapping)}
species_coeffs = {braces(self.offsets)}
moment_coeffs = {braces(self.weights)}
"""

    def energies(self, atoms, elements):
        """For RBChebyshev, without the index tables.

        A contraction of sums over bonds is a sum over one bond for each factor, in which each
        shared index gives the cosine between two bonds.
        """
        species = np.array([elements.index(symbol) for symbol in atoms.symbols])
        centres, neighbours, lengths, vectors = neighbor_list("ijdD", atoms, MAX_DIST)
        x = (2 * lengths - MIN_DIST - MAX_DIST) / (MAX_DIST - MIN_DIST)
        basis = np.cos(np.outer(np.arccos(x + 0j), np.arange(self.radial.shape[3]))).real
        radials = np.einsum("bmn,bn->mb", self.radial[species[centres], species[neighbours]], basis)
        radials *= SCALING * (MAX_DIST - lengths) ** 2
        energies = self.offsets[species]
        for atom in range(len(atoms)):
            units = (vectors / lengths[:, None])[own := centres == atom]
            for function, weight in zip(self.functions, self.weights, strict=True):
                indices = list(ascii_letters[: len(function.tensors)])
                indices += [indices[i] + indices[j] for i, j, _ in function.edges]
                operands = [radials[mu, own] for mu, _ in function.tensors]
                operands += [(units @ units.T) ** count for *_, count in function.edges]
                energies[atom] += weight * np.einsum(",".join(indices) + "->", *operands)
        return energies
