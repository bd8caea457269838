"""Times a dense Hessian of about 200 atoms beside the 6N force calls of central differences.

Prints a Markdown table, and exits with 1 if the two disagree or the target is missed.
"""

import argparse
import sys
from functools import partial

import numpy as np
from ase import Atoms
from cases import Case, find_cases
from interfaces import best_seconds

import deltace
from deltace.arrays import Floats

TARGET = 5
TOLERANCE = 1e-5  # relative to the largest entry
STEP = 1e-5  # Å
COLUMNS = 30  # Each costs the same, so the time of the others is inferred.


def differences(calculator: deltace.Calculator, atoms: Atoms) -> Floats:
    """The first columns of the Hessian."""
    moved, forces = atoms.copy(), []
    for column in range(COLUMNS):
        for step in (-STEP, STEP):
            moved.positions = atoms.positions
            moved.positions.flat[column] += step
            forces.append(calculator.get_forces(moved).ravel())
    return np.subtract(forces[::2], forces[1::2]).T / (2 * STEP)


def compare(case: Case) -> float:
    atoms, calculator = case.structure(200), deltace.Calculator(case.convert(), threads=1)
    expected = differences(calculator, atoms)
    error = np.abs(calculator.get_hessian(atoms)[:, :COLUMNS] - expected).max() / expected.max()
    if not error < TOLERANCE:
        sys.exit(f"{case.name}: the Hessians differ by {error:.1e}")
    slow = best_seconds(partial(differences, calculator, atoms), 2) * 3 * len(atoms) / COLUMNS
    fast = best_seconds(partial(calculator.get_hessian, atoms), 2)
    print(
        f"| {case.name} | {len(atoms)} | {1e3 * slow:.0f} | {1e3 * fast:.1f} | {slow / fast:.1f} | "
        f"{error:.0e} |",
        flush=True,
    )
    return slow / fast


def scale(case: Case) -> None:
    model = deltace.load(case.convert())
    print(
        f"\n| {case.name}, sparse: atoms | µs/atom | With 2 threads | kB/atom |\n|--:|--:|--:|--:|"
    )
    for atoms in map(case.structure, (2_000, 20_000)):
        calculators = [deltace.Calculator(model, threads) for threads in (1, 2)]
        calls = [partial(calculator.get_hessian, atoms, sparse=True) for calculator in calculators]
        one, two = (1e6 * best_seconds(call, 1) / len(atoms) for call in calls)
        size = calls[0]().data.nbytes / 1e3 / len(atoms)
        print(f"| {len(atoms)} | {one:.0f} | {two:.0f} | {size:.1f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="linear, pace, mtp, or the start of a name")
    cases = find_cases(parser.parse_args().cases)
    if not cases:
        parser.error("no case has such a name")
    print("| Model | Atoms | Differences, ms | Analytic, ms | Ratio | Relative difference |")
    print("|---|--:|--:|--:|--:|--:|")
    missed = [case.name for case in cases if compare(case) < TARGET]
    scale(cases[0])
    if missed:
        print(f"\nBelow {TARGET} times: {', '.join(missed)}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
