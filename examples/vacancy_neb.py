"""Finds the barrier for a vacancy's jump by NEB, and checks with Hessians that it is a saddle."""

import argparse

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.filters import FrechetCellFilter
from ase.mep import NEB, NEBTools
from ase.optimize import FIRE

import deltace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="Cu", help="a shipped model's name, or a path")
parser.add_argument("--repeat", type=int, default=6, help="primitive cells along each edge")
parser.add_argument("--plot", default="vacancy_neb.png")
arguments = parser.parse_args()
calculator = deltace.Calculator(arguments.model)


def relax(target: FrechetCellFilter | Atoms | NEB) -> None:
    if not FIRE(target, logfile=None).run(fmax=1e-3, steps=2000):
        raise SystemExit("a relaxation did not converge")


primitive = bulk(calculator.model.elements[0])
primitive.calc = calculator
relax(FrechetCellFilter(primitive))
crystal = primitive.repeat(arguments.repeat)

# Atom 0 is taken out, and its neighbour, the next atom, jumps into the gap.
initial, final = crystal[1:], crystal[1:]
final.positions[0] = crystal.positions[0]
for end in initial, final:
    end.calc = calculator
    relax(end)

images = [initial.copy() for _ in range(6)] + [final]
band = NEB(images, climb=True, method="improvedtangent")
band.interpolate()
calculator.attach(images)
relax(band)
NEBTools(images).plot_band().savefig(arguments.plot)

energies = np.array([image.get_potential_energy() for image in images])
formation = energies[0] - primitive.get_potential_energy() / len(primitive) * len(initial)
modes = calculator.get_vibrations(images[energies.argmax()]).get_frequencies()
print(f"Wrote {arguments.plot}")
print(f"Formation energy: {formation:.3f} eV")
print(f"Barrier: {energies.max() - energies[0]:.3f} eV")
print(f"Unstable modes at the top: {np.sum(modes.imag > 1)} (a transition state has 1)")
