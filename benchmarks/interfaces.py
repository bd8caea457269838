"""Times the surroundings of the kernels: ASE, small molecules, threads, ranks and system size."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import vesin
from ase import Atoms, units
from ase.build import molecule
from ase.md.verlet import VelocityVerlet
from cases import Case, find_cases
from lammps_timing import FROZEN, REPEATS, deltace_commands, step_time

import deltace
from deltace.lammps.frames import single_point

Row = tuple[str, float, float | None, float | None]  # what, value, least, most


def best_seconds(call: Callable[[], object], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def ase_step_time(atoms: Atoms, calculator: deltace.Calculator, step: float, steps: int) -> float:
    """µs per atom and step of ASE's velocity Verlet."""
    moving = atoms.copy()
    moving.calc = calculator
    dynamics = VelocityVerlet(moving, step * units.fs)
    return 1e6 * best_seconds(partial(dynamics.run, steps)) / steps / len(atoms)


def engines(case: Case) -> Iterator[Row]:
    """Random weights run on frozen atoms; real potentials heat up from their rattled start."""
    atoms, path = case.structure(), case.convert()
    commands = deltace_commands(path, case.elements)
    for options in ({"ranks": 2}, {"threads": 2}):
        forces = single_point(atoms, commands, case.elements, **options).forces
        np.testing.assert_allclose(forces, deltace.Calculator(path).get_forces(atoms), atol=1e-9)
    step = 1e-6 if case.family == "linear" else 2.0
    commands += f"\nfix move all nve\ntimestep {step / 1000}"
    in_lammps = partial(step_time, atoms, case.elements, commands, seconds=0.2)
    one = in_lammps()
    steps = round(2e5 / one / len(atoms))
    ase_one, ase_two = (
        ase_step_time(atoms, deltace.Calculator(path, threads), step, steps) for threads in (1, 2)
    )
    yield "LAMMPS step, µs/atom", one, None, None
    yield "ASE step / LAMMPS step", ase_one / one, None, 1.3
    yield "LAMMPS, gain from two ranks", one / in_lammps(ranks=2), 1.8, None
    yield "LAMMPS, gain from two threads", one / in_lammps(threads=2), 1.8, None
    yield "ASE, gain from two threads", ase_one / ase_two, None, None


def small_molecule(case: Case) -> Iterator[Row]:
    atoms = molecule("CH3CH2OH")
    atoms.symbols = [case.elements[k % len(case.elements)] for k in atoms.numbers % 5]
    atoms.calc = deltace.Calculator(case.convert())
    kicks = np.random.default_rng(0).normal(0, 0.05, (500, 9, 3)) + atoms.positions

    def calls() -> None:
        for positions in kicks:
            atoms.positions = positions
            atoms.get_forces()

    yield "ASE call on 9 atoms, µs", 1e6 * best_seconds(calls) / len(kicks), None, 100


def neighbour_lists(case: Case) -> Iterator[Row]:
    """What a call costs beyond the kernels, against vesin's list alone, both with a skin of 1 Å."""
    atoms, model = case.structure(), deltace.load(case.convert())
    atoms.wrap()
    cell, flipped = atoms.cell.array, atoms[::-1]
    theirs = vesin.NeighborList(cutoff=model.cutoff, full_list=True, sorted=True, skin=1.0)
    ours = model.evaluator(skin=1.0)
    calls = {
        "deltace": lambda at: ours.compute(at.numbers, at.positions, cell, at.pbc, False),
        "vesin": lambda at: theirs.compute(at.positions, cell, True, "PS", copy=False),
    }
    kept, rebuilt = {}, {}
    for name, call in calls.items():
        kept[name] = best_seconds(partial(call, atoms), 20)
        rebuilt[name] = best_seconds(lambda call=call: (call(atoms), call(flipped)), 10) / 2
    scale = 1e6 / len(atoms)
    yield (
        "own list: rebuilding, µs/atom",
        scale * (rebuilt["deltace"] - kept["deltace"]),
        None,
        None,
    )
    yield "vesin: rebuilding, µs/atom", scale * rebuilt["vesin"], None, None
    yield "vesin: a step on its kept list, µs/atom", scale * kept["vesin"], None, None


def sizes(case: Case) -> Iterator[Row]:
    path = case.convert()
    commands = f"{deltace_commands(path, case.elements)}\n{FROZEN}"
    for count in (1000, 10_000, 100_000, 1_000_000):
        atoms = case.structure(count)
        in_lammps = step_time(atoms, case.elements, commands, repeats=3)
        in_ase = ase_step_time(atoms, deltace.Calculator(path, 1), 1e-6, max(1, 50_000 // count))
        yield f"{len(atoms):,} atoms in LAMMPS, µs/atom", in_lammps, None, None
        yield f"{len(atoms):,} atoms in ASE, µs/atom", in_ase, None, None


PARTS = {"engines": engines, "molecule": small_molecule, "lists": neighbour_lists, "sizes": sizes}


def report(name: str, rows: Iterator[Row]) -> bool:
    """Print the rows, and say whether any misses its target."""
    missed = False
    for what, value, least, most in rows:
        target = f"at least {least}" if least else f"at most {most}" if most else ""
        misses = not (least or 0) <= value <= (most or np.inf)
        missed |= misses
        print(f"{name:20} {what:42} {value:7.2f}  {target}{'  MISSED' * misses}")
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["Si-4-12"], help="as for peers.py")
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    arguments = parser.parse_args()
    missed = False
    for case in find_cases(arguments.cases):
        for part in arguments.parts:
            missed |= report(case.name, PARTS[part](case))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
