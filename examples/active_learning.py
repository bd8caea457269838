"""Learns molten Cu–Ni from one crystal cell, with EMT in the place of DFT, and checks the melt.

Kill it whenever you like: the same command goes on from where it was.
"""

import argparse
import warnings

import numpy as np
from ase import units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.md.bussi import Bussi
from ase.md.verlet import VelocityVerlet

import deltace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", default="CuNi-run", help="for the labels and the model")
parser.add_argument("--steps", type=int, default=5000, help="at each temperature, and to check")
arguments = parser.parse_args()

rng = np.random.default_rng(0)
crystal = bulk("Cu", a=3.55, cubic=True).repeat((2, 2, 3))
crystal.symbols = rng.permutation(["Cu", "Ni"] * 24)

learned = deltace.learn(
    crystal,
    EMT(),
    arguments.folder,
    temperatures=[600, 1400, 2200],
    pressure=0,
    budget=99,
    steps=arguments.steps,
    verbose=True,
)
print(f"Labels: {learned.labels}, {'converged' if learned.converged else 'not converged'}")

# A cell four times as large, and frames that the model has not seen.
warnings.simplefilter("error", deltace.ExtrapolationWarning)
melt = learned.structures[0].repeat((2, 2, 1))
melt.calc, step = deltace.Calculator(learned.model), 3 * units.fs
Bussi(melt, step, 2000, taut=50 * step, rng=rng).run(arguments.steps // 2)
melt.set_momenta(melt.get_momenta() - melt.get_momenta().mean(axis=0))

start, run, totals, forces, errors, energies = (
    melt.copy(),
    VelocityVerlet(melt, step),
    [],
    [],
    [],
    [],
)
for _ in range(10):
    run.run(arguments.steps // 10)
    check = melt.copy()
    check.calc = EMT()
    forces.append(check.get_forces())
    errors.append(melt.get_forces() - forces[-1])
    energies.append(melt.get_potential_energy() - check.get_potential_energy())
    totals.append(melt.get_total_energy())

picoseconds, in_mev = run.get_time() / units.fs / 1000, 1000 / len(melt)
squares = ((melt.positions - start.positions) ** 2).sum(axis=1)
print(f"Diffusion: {squares.mean() / 6 / picoseconds:.2f} Å²/ps over {picoseconds:.0f} ps")
print(f"Energy drift: {in_mev * (totals[-1] - totals[0]) / picoseconds:.1e} meV/atom/ps")
print(f"Force error: {1000 * np.std(errors):.1f} meV/Å, of {1000 * np.std(forces):.0f}")
print(f"Energy error: {in_mev * np.sqrt(np.mean(np.square(energies))):.2f} meV/atom")
