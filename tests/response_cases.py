"""Structures and models that the engines' tests of responses share."""

import numpy as np
from ase import Atoms
from models import rattled_alloy

from deltace import Model, _core

ELEMENTS = ("Si", "C")
FIELD = np.array([0.3, -0.2, 0.5])


def cluster(seed=0):
    """Around the origin."""
    crystal = rattled_alloy(ELEMENTS, (2, 2, 1), seed)
    return Atoms(crystal.numbers, crystal.positions - crystal.positions.mean(axis=0))


def boxed_cluster():
    """Across a corner of a slanted cell, in the orientation of LAMMPS and i-PI."""
    atoms = cluster()
    atoms.cell, atoms.pbc = [[17, 0, 0], [2, 16, 0], [-3, 1, 18]], True
    return atoms


def parting(steps):
    """Two groups of atoms in a box of 20 Å, one of which moves from 4 Å away by 0.5 Å a step."""
    frames = []
    for step in range(steps):
        atoms = Atoms("SiCC", [[1, 1, 1], [1, 2.9, 1], [5 + step / 2, 1, 1.5]], cell=[20] * 3)
        atoms.pbc = True
        atoms.translate([-0.3 * step, 0, 0])
        frames.append(atoms)
    return frames


def only(model, part):
    """The model with just those terms of its response that hold the named input itself."""
    sites = []
    for site in model.core.response:
        kind, _, which, _ = site.nodes.T
        is_part = (kind == _core.NodeKind.INPUT.value) & (which == getattr(_core.Input, part).value)
        kept = is_part[site.terms[:, :2]].any(axis=1)
        terms, weights = site.terms[kept], site.weights[kept]
        sites.append(_core.Site(site.element, 0, site.bonds, site.nodes, terms, weights))
    return Model.from_sites(model.core.sites, {}, response=sites)
