"""Warms a crystal with a thermostat, then runs it at constant energy and measures the drift."""

import argparse
import time

import numpy as np
from ase import units
from ase.build import bulk
from ase.md.bussi import Bussi
from ase.md.velocitydistribution import Stationary, thermalize_momenta
from ase.md.verlet import VelocityVerlet

import deltace

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="Cu", help="a shipped model's name, or a path")
parser.add_argument("--repeat", type=int, default=8, help="primitive cells along each edge")
parser.add_argument("--temperature", type=float, default=600, help="in K")
parser.add_argument("--timestep", type=float, default=2, help="in fs")
parser.add_argument("--steps", type=int, default=2500, help="of each of the two runs")
arguments = parser.parse_args()

calculator = deltace.Calculator(arguments.model)
atoms = bulk(calculator.model.elements[0]).repeat(arguments.repeat)
atoms.calc = calculator
cold = atoms.get_potential_energy()

rng, step = np.random.default_rng(0), arguments.timestep * units.fs
thermalize_momenta(atoms, arguments.temperature, rng=rng)
Stationary(atoms)
Bussi(atoms, step, arguments.temperature, taut=50 * step, rng=rng).run(arguments.steps)

start = time.perf_counter()
run = VelocityVerlet(atoms, step).irun(arguments.steps)
samples = [(atoms.get_total_energy() - cold, atoms.get_temperature()) for _ in run]
seconds = time.perf_counter() - start

energies, temperatures = np.transpose(samples) / [[len(atoms)], [1]]
picoseconds = np.arange(len(samples)) * arguments.timestep / 1000
print(f"Speed: {1e6 * seconds / arguments.steps / len(atoms):.1f} µs per atom and step")
print(f"Temperature: {temperatures.mean():.0f} K")
print(
    f"Thermal energy: {energies.mean() / temperatures.mean() / units.kB:.2f} kT/atom (harmonic: 3)"
)
print(f"Energy drift: {1000 * np.polyfit(picoseconds, energies, 1)[0]:.1e} meV/atom/ps")
