"""Morse bonds between H and O, with a random response, and structures at their minima."""

from functools import cache

import numpy as np
from ase import Atoms, units
from ase.md import VelocityVerlet
from models import random_response

from deltace import Calculator, Model
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.graph import ONE, Graph
from deltace.spectra import harmonic_spectrum

ELEMENTS = ("H", "O")
DEPTH, STIFFNESS, LENGTH = 4.0, 2.0, 1.0  # of O–H
KM_PER_MOL = 974.88  # of 1 e²/amu
CUBIC_ANGSTROM = 14.399645  # of 1 e Å²/V


def morse(depth, length):
    def energy(r):
        decay = np.exp(STIFFNESS * (length - r))
        x = np.clip((r - 2.6) / 0.6, 0, 1)
        return (depth * decay * (decay - 2) * (1 - x**3 * (10 - 15 * x + 6 * x**2)))[:, None]

    return energy


@cache
def bonded(charges="varying", apart=1.6):
    """H–H is least at `apart`: H₂O is bent if that is below 2 Å, and otherwise linear."""
    bonds = {"HH": morse(0.2, apart), "OO": morse(0.2, 2.0), "HO": morse(DEPTH, LENGTH)}
    sites = []
    for element in ELEMENTS:
        graph = Graph()
        density = graph.density(0, 0)
        functions = [bonds["".join(sorted(element + other))] for other in ELEMENTS]
        radials = [Radials(function, [(0, density)], 3.2, (2.6,)) for function in functions]
        sites.append(build_site(element, graph, {Term(density, ONE): 0.5}, radials))
    return Model.from_sites(sites, {}, response=random_response(ELEMENTS, charges).core.response)


def water():
    return Atoms("OHH", [[0, 0, 0], [0.8, 0.6, 0], [-0.8, 0.6, 0]])


@cache
def water_modes():
    return harmonic_spectrum(bonded(), water(), relax=True)


def excited(modes, temperature):
    """With an energy of kT in each mode."""
    atoms = modes.atoms.copy()
    atoms.set_velocities(np.sqrt(2 * units.kB * temperature) * modes.displacements.sum(axis=0))
    return atoms


@cache
def cold_water(frames=400):
    """At 1 K, 2 fs apart."""
    atoms = excited(water_modes(), 1)
    atoms.calc = Calculator(bonded(), threads=1)
    steps = VelocityVerlet(atoms, 0.25 * units.fs).irun(8 * frames - 1)
    return [atoms.copy() for step, _ in enumerate(steps) if step % 8 == 0]
