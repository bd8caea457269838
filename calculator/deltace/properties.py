"""Physical properties of a model: dimers, equations of state, elasticity and vacancies."""

from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.filters import FrechetCellFilter
from ase.optimize import LBFGS
from ase.stress import voigt_6_to_full_3x3_strain

from deltace.arrays import Floats
from deltace.calculator import Calculator
from deltace.errors import DeltaceError
from deltace.model import Model

_MOST_STEPS = 500


class CubicProperties(NamedTuple):
    """In eV and Å."""

    lattice_constant: float
    c11: float
    c12: float
    c44: float
    vacancy_energy: float

    @property
    def bulk_modulus(self) -> float:
        return (self.c11 + 2 * self.c12) / 3


def dimer_energies(calculator: Calculator, first: str, second: str, distances: Floats) -> Floats:
    """Relative to the two atoms far apart."""
    energies = [
        calculator.get_potential_energy(Atoms([first, second], [[0, 0, 0], [0, 0, distance]]))
        for distance in [*distances, 2 * calculator.model.cutoff]
    ]
    return np.asarray(np.subtract(energies[:-1], energies[-1]))


def scaled_energies(calculator: Calculator, atoms: Atoms, scales: Floats) -> Floats:
    """The energy per atom with all lengths multiplied by each scale."""
    energies = [
        calculator.get_potential_energy(
            Atoms(atoms.numbers, atoms.positions * scale, cell=atoms.cell * scale, pbc=atoms.pbc)
        )
        for scale in scales
    ]
    return np.asarray(np.divide(energies, len(atoms)))


def _relaxed(atoms: Atoms, calculator: Calculator, *, cell: bool = False) -> Atoms:
    atoms = atoms.copy()
    atoms.calc = calculator
    target = FrechetCellFilter(atoms, hydrostatic_strain=True) if cell else atoms
    if not LBFGS(target, logfile=None).run(fmax=1e-5 if cell else 1e-4, steps=_MOST_STEPS):
        raise DeltaceError(f"{atoms.symbols.formula} did not relax in {_MOST_STEPS} steps")
    return atoms


def elastic_constants(calculator: Calculator, atoms: Atoms, strain: float = 0.005) -> Floats:
    """The 6 × 6 Voigt matrix in eV/Å³, by central differences of the stress, with atoms relaxed."""

    def stress(voigt: Floats) -> Floats:
        strained = atoms.copy()
        strained.set_cell(atoms.cell @ voigt_6_to_full_3x3_strain(voigt), scale_atoms=True)
        return np.asarray(_relaxed(strained, calculator).get_stress())

    return np.array([(stress(step) - stress(-step)) / (2 * strain) for step in strain * np.eye(6)])


def vacancy_energy(calculator: Calculator, crystal: Atoms) -> float:
    """Of taking the first atom out of a one-element cell, with atoms relaxed at fixed volume."""
    defective = crystal[1:]
    defective.rattle(0.02, seed=0)  # so that a symmetric saddle point does not hold the atoms
    perfect = calculator.get_potential_energy(crystal) * len(defective) / len(crystal)
    return float(_relaxed(defective, calculator).get_potential_energy() - perfect)


def cubic_properties(model: Model, element: str, repeat: int = 3) -> CubicProperties:
    """Of the element's usual crystal. The vacancy is in a cube of `repeat` conventional cells."""
    try:
        start = bulk(element, cubic=True)
    except (RuntimeError, ValueError):
        raise DeltaceError(f"the usual crystal of {element} is not cubic") from None
    calculator = Calculator(model, threads=1)
    crystal = _relaxed(start, calculator, cell=True)
    elastic = elastic_constants(calculator, crystal)
    return CubicProperties(
        float(crystal.cell[0, 0]),
        float(elastic[0, 0]),
        float(elastic[0, 1]),
        float(elastic[3, 3]),
        vacancy_energy(calculator, crystal.repeat(repeat)),
    )
