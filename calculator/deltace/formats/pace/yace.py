"""The .yace format: functions as sums of monomials, in YAML."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from deltace import _core
from deltace.formats.pace import acejl, potential, radials
from deltace.formats.pace.document import Fields
from deltace.formats.pace.potential import MAX_RADIALS, Bond, Centre, Embedding, Function

_TOP = {"elements", "E0", "deltaSplineBins", "embeddings", "bonds", "functions", "lmax"}
_EMBEDDING = {"ndensity", "FS_parameters", "npoti", "rho_core_cutoff", "drho_core_cutoff"}
_BOND = {
    *("nradmax", "lmax", "nradbasemax", "radbasename", "radparameters", "radcoefficients"),
    *("prehc", "lambdahc", "rcut", "dcut", "rcut_in", "dcut_in", "inner_cutoff_type"),
}
_POLYNOMIALS = {"p", "r0", "rcut", "xl", "xr", "pl", "pr", "maxn", "recursion_coefficients"}
_FUNCTION = {"mu0", "rank", "ndensity", "num_ms_combs", "mus", "ns", "ls", "ms_combs", "ctildes"}
_ACEJL_BASES = ("ACE.jl.base", "ACE.jl.Basic")

Pair = tuple[int, int]


def read_yace(document: Fields) -> list[Centre]:
    document.allow({*_TOP, "polypairpot", "reppot"})
    elements = document.texts("elements")
    if not 1 <= len(elements) <= _core.MAX_ELEMENTS:
        raise document.error(f"there must be 1 to {_core.MAX_ELEMENTS} elements")
    offsets = document.numbers("E0", [len(elements)])
    bonds = _bonds(document, elements)
    embeddings, functions = document.mapping("embeddings"), document.mapping("functions")
    for section in embeddings, functions:
        section.allow([str(k) for k in range(len(elements))])
    centres = []
    for k, element in enumerate(elements):
        embedding = _embedding(embeddings.mapping(str(k)))
        densities = len(embedding.parameters)
        own = [_function(fields, k, densities, bonds[k]) for fields in functions.mappings(str(k))]
        centres.append(Centre(element, offsets[k], embedding, bonds[k], own))
    return centres


def _embedding(fields: Fields) -> Embedding:
    fields.allow(_EMBEDDING)
    densities = fields.integer("ndensity", 1, potential.MAX_DENSITIES)
    return Embedding(
        potential.EMBEDDINGS[fields.choice("npoti", potential.EMBEDDINGS)],
        fields.leading_numbers("FS_parameters", 2 * densities).reshape(-1, 2),
        fields.number("rho_core_cutoff"),
        fields.number("drho_core_cutoff"),
    )


def _function(fields: Fields, centre: int, densities: int, bonds: Sequence[Bond]) -> Function:
    fields.allow(_FUNCTION)
    fields.integer("mu0", centre, centre)
    fields.integer("ndensity", densities, densities)
    rank = fields.integer("rank", 1, potential.MAX_RANK)
    count = fields.integer("num_ms_combs", 0, potential.MAX_MONOMIALS)
    indices = [fields.integers(key, rank) for key in ("mus", "ns", "ls")]
    return potential.checked_function(
        fields.line,
        potential.checked_factors(fields.line, bonds, *indices),
        fields.integers("ms_combs", count * rank),
        fields.numbers("ctildes", [count * densities]).reshape(count, densities),
    )


def _pair_keys(section: Fields, elements: Sequence[str]) -> dict[Pair, tuple[str, str]]:
    """The key of each ordered pair of elements. The section may have no others."""
    keys = {(i, j): (str(i), str(j)) for i, j in product(range(len(elements)), repeat=2)}
    section.allow(set(keys.values()))
    return keys


def _bonds(document: Fields, elements: Sequence[str]) -> list[list[Bond]]:
    section = document.mapping("bonds")
    pairs = {pair: section.mapping(key) for pair, key in _pair_keys(section, elements).items()}
    if any("splinenodalvals" in fields for fields in pairs.values()):
        raise section.error(
            "radial functions given as 'splinenodalvals', from later ACEpotentials.jl versions, "
            "are not supported"
        )
    if pairs[0, 0].choice("radbasename", [*radials.BASES, *_ACEJL_BASES]) in _ACEJL_BASES:
        return _acejl_bonds(document, elements, pairs)
    document.allow(_TOP)
    settings = {pair: _settings(fields) for pair, fields in pairs.items()}
    kinds = [
        fields.choice("inner_cutoff_type", radials.INNER_CUTOFFS, "density")
        for fields in pairs.values()
    ]
    # ML-PACE applies the last pair's kind of inner cutoff to all pairs.
    return radials.bonds_from(elements, settings, kinds[-1])


def _settings(fields: Fields) -> radials.Settings:
    basis = fields.choice("radbasename", radials.BASES)
    fields.allow(_BOND)
    shape = (
        fields.integer("nradmax", 0, MAX_RADIALS),
        fields.integer("lmax", 0, _core.MAX_DENSITY_L) + 1,
        fields.integer("nradbasemax", 1, MAX_RADIALS),
    )
    return radials.Settings(
        basis,
        fields.leading_numbers("radparameters", 1)[0],
        fields.numbers("radcoefficients", shape),
        *(fields.number(key) for key in ("rcut", "dcut", "prehc", "lambdahc")),
        *(fields.number(key, 0.0) for key in ("rcut_in", "dcut_in")),
    )


def _polynomials(fields: Fields) -> acejl.Polynomials:
    count = fields.integer("maxn", 1, MAX_RADIALS)
    recursion = fields.mapping("recursion_coefficients")
    recursion.allow({"A", "B", "C"})
    return acejl.Polynomials(
        p=fields.integer("p", 1, acejl.MAX_POWER),
        r0=fields.number("r0"),
        rcut=fields.number("rcut"),
        xl=fields.number("xl"),
        xr=fields.number("xr"),
        pl=fields.integer("pl", 0, acejl.MAX_POWER),
        pr=fields.integer("pr", 0, acejl.MAX_POWER),
        recursion=np.column_stack([recursion.numbers(key, [count]) for key in "ABC"]),
    )


def _repulsions(document: Fields, elements: Sequence[str]) -> dict[Pair, acejl.Repulsion]:
    if "reppot" not in document:
        return {}
    document.mapping("reppot").allow({"coefficients"})
    section = document.mapping("reppot").mapping("coefficients")
    repulsions = {}
    for pair, key in _pair_keys(section, elements).items():
        if key in section.entries:
            fields = section.mapping(key)
            fields.allow(acejl.Repulsion._fields)
            repulsions[pair] = acejl.Repulsion(*map(fields.number, acejl.Repulsion._fields))
    return repulsions


def _pair_potentials(document: Fields, elements: Sequence[str]) -> dict[Pair, acejl.PairPotential]:
    if "polypairpot" not in document and "reppot" not in document:
        return {}
    fields = document.mapping("polypairpot")
    fields.allow({*_POLYNOMIALS, "coefficients"})
    basis, section = _polynomials(fields), fields.mapping("coefficients")
    repulsions = _repulsions(document, elements)
    return {
        pair: acejl.PairPotential(
            basis,
            section.numbers(key, [len(basis.recursion)]),
            repulsions.get(pair, acejl.Repulsion()),
        )
        for pair, key in _pair_keys(section, elements).items()
    }


def _acejl_bonds(
    document: Fields, elements: Sequence[str], pairs: dict[Pair, Fields]
) -> list[list[Bond]]:
    for fields in pairs.values():
        fields.choice("radbasename", _ACEJL_BASES)
        fields.allow({*_POLYNOMIALS, "radbasename"})
    bases = {pair: _polynomials(fields) for pair, fields in pairs.items()}
    potentials = _pair_potentials(document, elements)
    lmax = document.integer("lmax", 0, _core.MAX_DENSITY_L)
    cutoff = max(basis.rcut for basis in [*bases.values(), *(p.basis for p in potentials.values())])
    numbers = range(len(elements))
    return [
        [acejl.polynomial_bond(bases[i, j], potentials.get((i, j)), lmax, cutoff) for j in numbers]
        for i in numbers
    ]
