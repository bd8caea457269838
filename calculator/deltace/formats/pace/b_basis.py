"""pacemaker's .yaml format: functions as couplings, in blocks by the elements that they involve."""

from collections.abc import Sequence
from dataclasses import astuple
from itertools import filterfalse

import numpy as np

from deltace import _core
from deltace.errors import ModelError
from deltace.formats.pace import potential, radials
from deltace.formats.pace.document import Fields
from deltace.formats.pace.monomials import coupled_monomials
from deltace.formats.pace.potential import MAX_RADIALS, Bond, Centre, Embedding, Function

MAX_COEFFICIENTS = 1 << 26

_EMBEDDING = {"ndensityi", "npoti", "parameters", "rho_core_cut", "drho_core_cut"}
_RADIAL = {
    *("nradmaxi", "lmaxi", "nradbaseij", "radbase", "radparameters", "radcoefficients"),
    *("rcutij", "dcutij", "NameOfCutoffFunctionij"),
}
_CORE = {"core-repulsion", "inner_cutoff_type", "r_in", "delta_in"}
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_b_basis(document: Fields) -> list[Centre]:
    document.allow({"metadata", "auxdata", "global", "species"})
    document.mapping("global").allow({"DeltaSplineBins"})
    blocks = [(block.text("speciesblock").split(), block) for block in document.mappings("species")]
    elements = sorted({name for names, _ in blocks for name in names})
    if not 1 <= len(elements) <= _core.MAX_ELEMENTS:
        raise document.error(f"there must be 1 to {_core.MAX_ELEMENTS} elements")

    pairs: dict[tuple[str, str], Fields] = {}
    for names, block in blocks:
        # As in ML-PACE, only a block of one element sets an embedding, and one or two a bond.
        block.allow({"speciesblock", "nbody", *_EMBEDDING, *_RADIAL, *_CORE})
        distinct = list(dict.fromkeys(names))
        if not names:
            raise block.error("'speciesblock' names no element")
        if len(distinct) <= 2 and pairs.setdefault((names[0], distinct[-1]), block) is not block:
            raise block.error(f"there is a second block for {' '.join(distinct)}")
    bonds = _bonds(elements, pairs)

    centres, size = [], 0
    for element, own_bonds in zip(elements, bonds, strict=True):
        embedding = _embedding(pairs[element, element])
        functions, densities = [], len(embedding.parameters)
        for names, block in blocks:
            listed = block.mappings("nbody") if names[0] == element and "nbody" in block else []
            for fields in filterfalse(_is_skipped, listed):
                functions.append(_function(fields, names, elements, densities, own_bonds))
                size += functions[-1].coefficients.size
                if size > MAX_COEFFICIENTS:
                    raise fields.error(
                        f"the functions expand to over {MAX_COEFFICIENTS} coefficients"
                    )
        centres.append(Centre(element, 0.0, embedding, own_bonds, functions))
    return centres


def _embedding(block: Fields) -> Embedding:
    densities = block.integer("ndensityi", 1, potential.MAX_DENSITIES)
    return Embedding(
        potential.EMBEDDINGS[block.choice("npoti", potential.EMBEDDINGS)],
        block.leading_numbers("parameters", 2 * densities).reshape(-1, 2),
        block.number("rho_core_cut", 100000.0),
        block.number("drho_core_cut", 250.0),
    )


def _bonds(elements: Sequence[str], pairs: dict[tuple[str, str], Fields]) -> list[list[Bond]]:
    """A pair's block may leave its radial functions or its core to the reversed pair's."""
    settings, kinds = {}, set()
    for i, a in enumerate(elements):
        for j, b in enumerate(elements):
            if (a, b) not in pairs:
                raise ModelError(f"there is no species block for {a if a == b else f'{a} {b}'}")
            own = pairs[a, b]
            reverse = pairs.get((b, a), own)
            radial = own if _RADIAL & own.entries.keys() else reverse
            core = own if "core-repulsion" in own or "core-repulsion" not in reverse else reverse
            settings[i, j] = _settings(radial, core)
            kinds.add(core.choice("inner_cutoff_type", radials.INNER_CUTOFFS, "density"))
            if j < i and not _are_equal(settings[i, j], settings[j, i]):
                raise own.error(f"the blocks {a} {b} and {b} {a} differ in their settings")
    if len(kinds) > 1:
        raise ModelError(f"the blocks mix inner cutoff types: {', '.join(sorted(kinds))}")
    return radials.bonds_from(elements, settings, kinds.pop())


def _are_equal(a: radials.Settings, b: radials.Settings) -> bool:
    return all(map(np.array_equal, astuple(a), astuple(b)))


def _settings(radial: Fields, core: Fields) -> radials.Settings:
    if radial.entries.get("NameOfCutoffFunctionij"):
        radial.choice("NameOfCutoffFunctionij", ["cos"])
    count = radial.integer("nradmaxi", 0, MAX_RADIALS)
    degrees = radial.integer("lmaxi", 0, _core.MAX_DENSITY_L) + 1
    size = radial.integer("nradbaseij", 1, MAX_RADIALS)
    if radial.length("radcoefficients") and isinstance(radial.entries["radcoefficients"][0], str):
        flat = radial.numbers("radcoefficients", [size * count * degrees])
        mixing = flat.reshape(size, count, degrees).transpose(1, 2, 0)
    else:
        mixing = radial.numbers("radcoefficients", [count, degrees, size])
    strength, decay = core.numbers("core-repulsion", [2]) if "core-repulsion" in core else (0, 0)
    return radials.Settings(
        radial.choice("radbase", radials.BASES),
        radial.leading_numbers("radparameters", 1)[0],
        mixing,
        radial.number("rcutij"),
        radial.number("dcutij"),
        strength,
        decay,
        core.number("r_in", 0.0),
        core.number("delta_in", 0.0),
    )


def _is_skipped(fields: Fields) -> bool:
    word = fields.text("skip").lower() if "skip" in fields else "false"
    if word not in _TRUTHS:
        raise fields.error("'skip' must be true or false")
    return _TRUTHS[word]


def _function(
    fields: Fields,
    block: Sequence[str],
    elements: Sequence[str],
    densities: int,
    bonds: Sequence[Bond],
) -> Function:
    fields.allow({"type", "nr", "nl", "lint", "c", "skip"})
    names = fields.text("type").split()
    rank = len(names) - 1
    if not 1 <= rank <= potential.MAX_RANK or names[0] != block[0] or not {*names} <= {*block}:
        raise fields.error(f"this function's type does not belong in the block {' '.join(block)}")
    ns, ls = fields.integers("nr", rank), fields.integers("nl", rank)
    neighbours = [elements.index(name) for name in names[1:]]
    factors = potential.checked_factors(fields.line, bonds, neighbours, ns, ls)
    if sum(ls) % 2:
        raise fields.error("the sum of 'nl' must be even")
    inner = fields.integers("lint", max(rank - 2, 0)) if rank > 2 or "lint" in fields else []
    is_scalar = densities == 1 and isinstance(fields.entries.get("c"), str)
    coefficients = fields.numbers("c", [] if is_scalar else [densities])
    try:
        ms, weights = coupled_monomials(tuple(ls), tuple(inner))
    except ModelError as error:
        raise fields.error(str(error)) from None
    return Function(factors, ms, np.outer(weights, coefficients))
