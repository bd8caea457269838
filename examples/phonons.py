"""Relaxes a crystal, then plots its equation of state and its phonons. Needs phonopy."""

import argparse

import numpy as np
from ase import units
from ase.build import bulk
from ase.eos import calculate_eos
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from matplotlib import pyplot
from phonopy import Phonopy
from phonopy.structure.atoms import PhonopyAtoms

import deltace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="Si", help="a shipped model's name, or a path")
parser.add_argument("--repeat", type=int, default=6, help="cells along each edge of the supercell")
parser.add_argument("--plot", default="phonons.png")
arguments = parser.parse_args()

calculator = deltace.Calculator(arguments.model)
atoms = bulk(calculator.model.elements[0])
atoms.calc = calculator
if not BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-5, steps=500):
    raise SystemExit("the crystal did not relax")

eos = calculate_eos(atoms, npoints=11, eps=0.08)
volume, _, modulus = eos.fit()

cell = PhonopyAtoms(list(atoms.symbols), cell=atoms.cell[:], positions=atoms.positions)
phonon = Phonopy(cell, [arguments.repeat] * 3, primitive_matrix="P")
phonon.force_constants = calculator.get_force_constants(phonon)
path = atoms.cell.bandpath(npoints=300)
frequencies = phonon.run_qpoints(path.kpts).frequencies

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
eos.plot(ax=left)
distances, ticks, labels = path.get_linear_kpoint_axis()
right.plot(distances, frequencies, ".", color="C0", markersize=2)
right.set_xticks(ticks, [label.replace("G", "Γ") for label in labels])
right.set_ylabel("frequency [THz]")
figure.savefig(arguments.plot)

print(f"Wrote {arguments.plot}")
print(f"Relaxed volume: {atoms.get_volume() / len(atoms):.3f} Å³/atom")
print(f"Volume at the least energy: {volume / len(atoms):.3f} Å³/atom")
print(f"Bulk modulus: {modulus / units.GPa:.1f} GPa")
print(f"Highest phonon: {np.max(frequencies):.2f} THz")
