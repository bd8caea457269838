"""Moment tensor potentials: MLIP-2's .mtp and MLIP-3's .almtp files."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ase.data import atomic_numbers

from deltace import _core
from deltace.basis.assembly import Term, build_site
from deltace.basis.graph import ONE
from deltace.errors import ModelError
from deltace.files import PathLike
from deltace.formats.mtp.lowering import lower
from deltace.formats.mtp.parsing import Potential, parse
from deltace.formats.provenance import converted_model
from deltace.model import Model

MAX_TEXT_BYTES = 32 << 20  # level 28 takes 4 MB
# What follows this mark serves MLIP-3's extrapolation grade, and has no part in the energy.
_ACTIVE_SET = b"#MVS_v"


def _check_elements(elements: list[str], species: list[int]) -> None:
    for k, element in enumerate(elements):
        if not atomic_numbers.get(element):
            raise ModelError(f"--elements: {element!r} is not a chemical symbol")
        if element in elements[:k]:
            raise ModelError(f"--elements: {element} is given twice")
    if len(elements) != len(species):
        raise ModelError(
            f"an MTP file names no elements, and this one has {len(species)} species: give "
            f"--elements with one symbol for each, in the order of the species' numbers "
            f"({len(elements) or 'none'} given)"
        )
    by_number = sorted(elements, key=atomic_numbers.__getitem__)
    if [atomic_numbers[name] for name in by_number] == species and by_number != elements:
        raise ModelError(
            f"the file numbers its species by atomic number: give --elements {' '.join(by_number)}"
        )


def _sites(potential: Potential, elements: Sequence[str]) -> list[_core.Site]:
    graph, densities, weights = lower(potential.program, potential.weights)
    feeds = [(mu, node) for (mu, _), node in densities.items()]
    if potential.basis.kind.repels:
        repulsion = graph.density(0, "repulsion")
        feeds.append((potential.radial_coefficients.shape[2], repulsion))
        weights[Term(repulsion, ONE)] = 1.0
    sites = []
    for k, element in enumerate(elements):
        bonds = [potential.basis.combined(pair, feeds) for pair in potential.radial_coefficients[k]]
        sites.append(build_site(element, graph, weights, bonds, offset=potential.offsets[k]))
    return sites


def read_mtp(path: PathLike, elements: Sequence[str] | None) -> Model:
    """`elements` are the chemical symbols of the file's species, by increasing number."""
    elements = list(elements or ())
    with Path(path).open("rb") as stream:
        text = stream.read(MAX_TEXT_BYTES + 1).partition(_ACTIVE_SET)[0]
    try:
        if len(text) > MAX_TEXT_BYTES:
            raise ModelError(f"an MTP may have at most {MAX_TEXT_BYTES >> 20} MiB of text")
        # An overflow leaves a number that is not finite, which the core refuses.
        with np.errstate(all="ignore"):
            potential = parse(io.TextIOWrapper(io.BytesIO(text), "utf-8-sig", "replace").read())
            _check_elements(elements, potential.species)
            sites = _sites(potential, elements)
        return converted_model(sites, path, "MTP", len(potential.weights))
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
