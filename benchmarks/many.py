"""Times Calculator.calculate_many on tiny structures, beside the kernels on 2,000 atoms."""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
from ase import Atoms
from ase.build import bulk
from cases import Case, find_cases
from interfaces import best_seconds

import deltace
from deltace import _core

NO_SKIN = 1e-6  # Å: enough to keep a list while nothing moves


def kernel_seconds(evaluator: _core.Evaluator, atoms: Atoms, repeats: int = 10) -> float:
    """The best of some evaluations, after one that builds the neighbour list."""
    arrays = atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc
    return best_seconds(partial(evaluator.compute, *arrays, False), repeats)


def shapes(case: Case) -> Iterator[tuple[str, Atoms]]:
    primitive = bulk(case.cell.symbols[0], a=case.cell.cell[0, 0])
    yield "primitive cells", primitive
    yield "2 × 2 × 1 of those", primitive.repeat((2, 2, 1))
    yield "3 × 3 × 3 of those", primitive.repeat(3)
    cluster = primitive.repeat(3)[:9]
    cluster.pbc = False
    yield "clusters", cluster


def variations(atoms: Atoms, elements: list[str], count: int) -> list[Atoms]:
    """Each is shifted, so that no neighbour list serves the next."""
    rng = np.random.default_rng(0)
    structures = [atoms.copy() for _ in range(count)]
    for structure in structures:
        structure.rattle(0.05, rng=rng)
        structure.translate(rng.uniform(0, 10, 3))
        structure.symbols = rng.choice(elements, len(atoms))
    return structures


def microseconds_per_atom(model: deltace.Model, structures: list[Atoms]) -> list[float]:
    one, two = (deltace.Calculator(model, threads) for threads in (1, 2))

    def singly() -> list[np.ndarray]:
        return [one.get_forces(atoms) for atoms in structures]

    def afresh(calculator: deltace.Calculator) -> None:
        calculator.calculate_many([Atoms()])  # so that none is recognised
        calculator.calculate_many(structures)

    forces = [each["forces"] for each in two.calculate_many(structures)]
    np.testing.assert_allclose(forces, singly(), atol=1e-9)
    again = partial(one.calculate_many, structures)
    calls = singly, partial(afresh, one), again, partial(afresh, two)
    return [1e6 * best_seconds(call) / sum(map(len, structures)) for call in calls]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["Si-4-12"], help="cubic ones of peers.py")
    parser.add_argument("--atoms", type=int, default=10_000, help="in each call")
    arguments = parser.parse_args()
    print("| µs/atom | Atoms | One by one | Together | Lists kept | Two threads |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in find_cases(arguments.cases):
        model, large = deltace.load(case.convert()), case.structure()
        kernel = 1e6 * kernel_seconds(model.evaluator(skin=NO_SKIN), large) / len(large)
        print(f"| {case.name}, kernels alone | {len(large)} | {kernel:.1f} | | | |")
        for name, atoms in shapes(case):
            structures = variations(atoms, case.elements, arguments.atoms // len(atoms))
            times = " | ".join(f"{time:.1f}" for time in microseconds_per_atom(model, structures))
            print(f"| {name} | {len(atoms)} | {times} |")


if __name__ == "__main__":
    main()
