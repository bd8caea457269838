"""Checks a fitted model for holes, with none of the fitter's own code.

python benchmarks/holes.py MODEL.dace TRAINING_DATA KELVIN [--seeds COUNT]

The exit status is 1 if a check fails.
"""

import argparse
import sys
from itertools import combinations_with_replacement
from typing import NamedTuple

import ase.io
import numpy as np
from ase import Atoms, units
from ase.build import bulk
from scipy.optimize import minimize

import deltace
from deltace.arrays import Floats

SHORTEST = 0.4  # Å
RELAXATIONS = 40
DURATION = 20_000 * units.fs
LATTICES = ("fcc", "bcc", "hcp", "sc", "diamond")
# What passes, in eV per atom.
DEEPEST_WELL, DEEPEST_CELL, LARGEST_DRIFT = 2e-3, 0.05, 2e-3


class Dynamics(NamedTuple):
    drift: float  # eV per atom
    temperature: float
    shortest: float  # Å, at the end
    broken_bonds: int  # of a molecule


def spurious_well(energies: Floats) -> float:
    """The most that an energy falls again, on its way in from the lowest point."""
    inwards = energies[energies.argmin() :]
    if len(inwards) < 2:
        return np.inf
    return float((np.maximum.accumulate(inwards) - inwards).max())


def shortest_bond(atoms: Atoms) -> float:
    tiled = atoms.repeat([2 if p and len(atoms) < 16 else 1 for p in atoms.pbc])
    return float(tiled.get_all_distances(mic=True)[np.triu_indices(len(tiled), 1)].min())


def compression_well(calculator: deltace.Calculator, atoms: Atoms) -> float:
    """eV per atom. A lowest point far inside the structure's own size counts as a well too."""
    factors = np.geomspace(1, SHORTEST / shortest_bond(atoms), 300)
    energies = []
    for factor in factors:
        scaled = Atoms(atoms.numbers, factor * atoms.positions, cell=factor * atoms.cell)
        scaled.pbc = atoms.pbc
        energies.append(calculator.get_potential_energy(scaled) / len(atoms))
    return spurious_well(np.array(energies))


def relaxed_energy(calculator: deltace.Calculator, atoms: Atoms) -> float:
    """eV per atom, at fixed cell."""

    def energy(x: Floats) -> tuple[float, Floats]:
        atoms.positions = x.reshape(-1, 3)
        return calculator.get_potential_energy(atoms), -calculator.get_forces(atoms).ravel()

    start, options = atoms.positions.flatten(), {"maxfun": 300}
    return minimize(energy, start, jac=True, method="L-BFGS-B", options=options).fun / len(atoms)


def lowest_random_cell(calculator: deltace.Calculator, ground: Atoms, seed: int) -> float:
    """Relative to the relaxed `ground`, for its composition at 0.6 to 1.1 of its volume."""
    generator = np.random.default_rng(seed)
    formula = ground.symbols.formula.reduce()[0]
    volume = ground.get_volume() / len(ground) if ground.pbc.all() else 10.0
    energies = []
    for _ in range(RELAXATIONS):
        atoms = Atoms(list(formula) * max(1, generator.integers(8, 25) // len(formula)), pbc=True)
        atoms.cell = np.eye(3) * (generator.uniform(0.6, 1.1) * volume * len(atoms)) ** (1 / 3)
        atoms.set_scaled_positions(generator.random((len(atoms), 3)))
        energies.append(relaxed_energy(calculator, atoms))
    return min(energies) - relaxed_energy(calculator, ground.copy())


def dynamics(model: deltace.Model, start: Atoms, kelvin: float, seed: int) -> Dynamics:
    """A tenth of the time with velocities rescaled to the temperature, then constant energy."""
    atoms, evaluator = start.copy(), model.evaluator(skin=1.0)
    masses = atoms.get_masses()[:, None]
    step = (0.4 if masses.min() < 2 else 1.0 if masses.min() < 40 else 2.0) * units.fs
    thermal, heating = 1.5 * len(atoms) * units.kB, int(0.1 * DURATION / step)
    x, box = atoms.positions, (atoms.cell.array, atoms.pbc, False)
    v = np.random.default_rng(seed).normal(size=x.shape) * np.sqrt(units.kB * kelvin / masses)
    v -= (masses * v).sum(axis=0) / masses.sum()
    forces, record = evaluator.compute(atoms.numbers, x, *box)[2], []
    for count in range(11 * heating):
        v += step / 2 * forces / masses
        x += step * v
        energy, _, forces, _, _ = evaluator.compute(atoms.numbers, x, *box)
        v += step / 2 * forces / masses
        kinetic = (masses * v**2).sum() / 2
        if count < heating:
            v *= (thermal * kelvin / kinetic) ** 0.01
        else:
            record.append((energy + kinetic, kinetic / thermal))
    totals, temperatures = np.array(record).T
    drift = (totals[-500:].mean() - totals[:500].mean()) / len(atoms)
    bonded = start.get_all_distances() < (0 if start.pbc.any() else 1.6)
    broken = (atoms.get_all_distances()[bonded] > 2.1).sum() // 2
    return Dynamics(drift, temperatures.mean(), shortest_bond(atoms), broken)


def report(model: deltace.Model, frames: list[Atoms], kelvin: float, seeds: range) -> bool:
    """Prints a row of a Markdown table, with the worst of all seeds. Returns whether it passes."""
    calculator = deltace.Calculator(model, threads=1)
    richest = max(len(set(frame.numbers)) for frame in frames)
    mixed = [f for f in frames if len(set(f.numbers)) == richest and len(f) > 1]
    simple = [f for f in mixed if len(f.symbols.formula.reduce()[0]) <= 27]
    ground = min(simple, key=lambda frame: frame.get_potential_energy() / len(frame))
    dimers = [
        Atoms(pair, [[0, 0, 0], [0, 0, model.cutoff]])
        for pair in combinations_with_replacement(model.elements, 2)
    ]
    dimer = max(compression_well(calculator, atoms) for atoms in dimers)
    crystals = [ground]
    if len(model.elements) == 1:
        crystals += [bulk(model.elements[0], name, a=5.0, covera=1.633) for name in LATTICES]
        for atoms in crystals[1:]:  # from a little looser than the ground state
            atoms.set_cell(atoms.cell * 1.2 * shortest_bond(ground) / shortest_bond(atoms), True)
    crystal = max(compression_well(calculator, atoms) for atoms in crystals)
    lowest = min(lowest_random_cell(calculator, ground, seed) for seed in seeds)
    repeats = int(np.ceil((50 / len(ground)) ** (1 / 3))) if ground.pbc.all() else 1
    runs = [dynamics(model, ground.repeat(repeats), kelvin, seed) for seed in seeds]
    drifts, temperatures, shortest, broken = zip(*runs, strict=True)
    drift = max(drifts, key=abs)
    print(
        f"| {' '.join(model.elements)} | {1e3 * dimer:.1f} | {1e3 * crystal:.1f} | "
        f"{1e3 * lowest:+.0f} | {np.mean(temperatures):.0f} | {1e3 * drift:+.2f} | "
        f"{min(shortest):.2f} | {max(broken)} |"
    )
    is_smooth = max(dimer, crystal) < DEEPEST_WELL and lowest > -DEEPEST_CELL
    return bool(is_smooth and abs(drift) < LARGEST_DRIFT and not any(broken))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("kelvin", type=float)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    print(
        "| Model | Dimer well | Compression well | Lowest random cell | K | Drift | "
        f"Shortest bond, Å | Broken bonds |\n|---|{'--:|' * 7}"
    )
    model, frames = deltace.load(arguments.model), ase.io.read(arguments.data, ":")
    return int(not report(model, frames, arguments.kelvin, range(1, 1 + arguments.seeds)))


if __name__ == "__main__":
    sys.exit(main())
