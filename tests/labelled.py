"""Small seeded data sets, labelled by ASE's EMT."""

from functools import cache

import numpy as np
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator


def labelled(atoms, calculator=None):
    atoms.calc = calculator or EMT()
    results = {"energy": atoms.get_potential_energy(), "forces": atoms.get_forces()}
    if atoms.pbc.all():
        results["stress"] = atoms.get_stress()
    atoms.calc = SinglePointCalculator(atoms, **results)
    return atoms


@cache
def emt_frames(elements=("Cu",), count=24, seed=0):
    """Strained and rattled fcc cells of 12 atoms, in the groups cold and hot."""
    rng = np.random.default_rng(seed)
    frames = []
    for k in range(count):
        atoms = bulk("Cu", a=3.6 if elements == ("Cu",) else 3.85).repeat((2, 2, 3))
        atoms.symbols = rng.choice(elements, len(atoms))
        strain = (1 + 0.03 * rng.normal()) * np.eye(3) + 0.02 * rng.normal(size=(3, 3))
        atoms.set_cell(atoms.cell @ strain, scale_atoms=True)
        atoms.positions += (0.04, 0.12)[k % 2] * rng.normal(size=(len(atoms), 3))
        atoms.info["config_type"] = ("cold", "hot")[k % 2]
        frames.append(labelled(atoms))
    return tuple(frames)
