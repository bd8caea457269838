"""What an MTP file says, checked field by field."""

import re
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from deltace import _core
from deltace.arrays import Floats, Ints
from deltace.errors import ModelError
from deltace.formats.mtp.fields import Field, quoted, split_fields
from deltace.formats.mtp.moments import Program
from deltace.formats.mtp.radials import KINDS, RadialBasis

# Level 28 has 6 radial functions, 866 basic moments, 17,366 moments, 180,069 products and
# 2,445 functions.
MAX_RADIAL_FUNCTIONS = 32
MAX_BASIC_MOMENTS = 10_000
MAX_MOMENTS = 100_000
MAX_PRODUCTS = 1_000_000
MAX_FUNCTIONS = 10_000

_TRAINED = ("radial_coeffs", "species_coeffs", "moment_coeffs")
_REQUIRED = (
    "mtp",
    "version",
    "species_count",
    "radial_basis_type",
    "min_dist",
    "max_dist",
    "radial_basis_size",
    "radial_funcs_count",
    "alpha_moments_count",
    "alpha_index_basic_count",
    "alpha_index_basic",
    "alpha_index_times_count",
    "alpha_index_times",
    "alpha_scalar_moments",
    "alpha_moment_mapping",
)
_OPTIONAL = ("potential_name", "potential_tag", "scaling")
_SYNONYMS = {"min_val": "min_dist", "max_val": "max_dist", "basis_size": "radial_basis_size"}
_BASIS_SCALING = "the radial basis' scaling"
_PAIR = re.compile(r"(?<![^\s}])(\d{1,3})-(\d{1,3})(?=[\s{])", re.ASCII)
_NEXT_ROW = re.compile(r"}\s*+{")


@dataclass(frozen=True)
class Potential:
    """Arrays by species are in the order of `species`."""

    species: list[int]  #: The numbers by which the file knows its species, increasing.
    basis: RadialBasis
    radial_coefficients: Floats  # [centre, neighbour, μ, basis function], with the scaling
    program: Program
    offsets: Floats  # [species]
    weights: Floats  # [function]


def _fields_by_name(text: str) -> dict[str, Field]:
    if not re.match(r"\s*+MTP[ \t]*+\n\s*+[a-z]", text, re.IGNORECASE):
        raise ModelError("not an MLIP potential: it must start with a line 'MTP' and then fields")
    fields: dict[str, Field] = {}
    for field in split_fields(text):
        name = _SYNONYMS.get(field.name, field.name)
        if name == "magnetic_basis_type":
            raise field.error("marks a magnetic MTP, which is not supported")
        if name == "version" and field.text != "1.1.0":
            raise field.error(f"is {quoted(field.text)}; only 1.1.0 (MLIP-2, MLIP-3) is supported")
        if name == "radial_basis_type" and field.text not in KINDS:
            raise field.error(f"{quoted(field.text)} is not supported; {', '.join(KINDS)} are")
        if name not in (*_REQUIRED, *_TRAINED, *_OPTIONAL):
            raise ModelError(f"line {field.line}: unknown field {quoted(name)}")
        if name == "scaling" and "radial_basis_type" in fields:
            name = _BASIS_SCALING
        if name in fields:
            raise field.error(f"was already given on line {fields[name].line}")
        fields[name] = field

    if "alpha_moment_mapping" in fields and not fields.keys() & _TRAINED[1:]:
        raise ModelError(
            "it has no species_coeffs or moment_coeffs, so it is an untrained template or is cut "
            "short; convert the file that `mlp train` writes"
        )
    if missing := [name for name in (*_REQUIRED, *_TRAINED) if name not in fields]:
        raise ModelError(f"the field {missing[0]} is missing")
    return fields


def _radial_basis(fields: dict[str, Field]) -> RadialBasis:
    name = fields["radial_basis_type"].text
    low, high = fields["min_dist"].number(), fields["max_dist"].number()
    if low >= high:
        raise fields["min_dist"].error(f"is {low:g}, which is not below max_dist, {high:g}")
    return RadialBasis(name, low, high, fields["radial_basis_size"].count(1, KINDS[name].max_size))


def _radial_blocks(field: Field, count: int, shape: tuple[int, int]) -> tuple[list[int], Floats]:
    """The species' numbers, and the coefficients of each pair, both in the file's order."""
    before, *parts = _PAIR.split(field.text, maxsplit=count**2 + 1)
    pairs = [(int(a), int(b)) for a, b in zip(parts[::3], parts[1::3], strict=True)]
    species = list(dict.fromkeys(b for _, b in pairs))
    if before or len(species) != count or pairs != list(product(species, repeat=2)):
        raise field.error(
            f"must have one block for each ordered pair of the {count} species, "
            "headed 0-0, 0-1, ... in that order"
        )
    blocks = [
        replace(
            field, name=f"{field.name} {a}-{b}", text="{" + _NEXT_ROW.sub("},{", rows) + "}"
        ).floats(*shape)
        for (a, b), rows in zip(pairs, parts[2::3], strict=True)
    ]
    return species, np.reshape(blocks, (count, count, *shape))


def _require_within(field: Field, values: Ints, end: int, what: str) -> None:
    if (bad := (values < 0) | (values >= end)).any():
        raise field.error(f"has the {what} {values[bad][0]}; the limits are 0 and {end - 1}")


def _program(fields: dict[str, Field], radial_count: int) -> Program:
    size = fields["alpha_moments_count"].count(1, MAX_MOMENTS)

    field = fields["alpha_index_basic"]
    count = fields["alpha_index_basic_count"].count(1, min(size, MAX_BASIC_MOMENTS))
    basic = field.integers(count, 4)
    _require_within(field, basic[:, 0], radial_count, "radial function")
    _require_within(field, basic[:, 1:], _core.MAX_DENSITY_L + 1, "power")
    _require_within(field, basic[:, 1:].sum(axis=1), _core.MAX_DENSITY_L + 1, "tensor rank")

    field = fields["alpha_index_times"]
    times = field.integers(fields["alpha_index_times_count"].count(0, MAX_PRODUCTS), 4)
    _require_within(field, times[:, [0, 1, 3]], size, "moment")

    field = fields["alpha_moment_mapping"]
    mapping = field.integers(fields["alpha_scalar_moments"].count(1, MAX_FUNCTIONS))
    _require_within(field, mapping, size, "moment")
    return Program(size, basic, times, mapping)


def parse(text: str) -> Potential:
    """`text` is the file without MLIP-3's active set."""
    fields = _fields_by_name(text)
    count = fields["species_count"].count(1, _core.MAX_ELEMENTS)
    basis = _radial_basis(fields)
    radial_count = fields["radial_funcs_count"].count(1, MAX_RADIAL_FUNCTIONS)
    species, radial = _radial_blocks(fields["radial_coeffs"], count, (radial_count, basis.size))
    for name in sorted(fields.keys() & {"scaling", _BASIS_SCALING}):
        radial *= fields[name].number()
    program = _program(fields, radial_count)
    order = np.argsort(species)
    return Potential(
        sorted(species),
        basis,
        radial[order][:, order],
        program,
        fields["species_coeffs"].floats(count)[order],
        fields["moment_coeffs"].floats(len(program.functions)),
    )
