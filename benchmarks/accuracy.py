"""Fits public data sets with the default settings, and compares with the published MTPs.

    python benchmarks/accuracy.py fit Cu Li Mo Si [--size small]    # errors, time and memory
    python benchmarks/accuracy.py cost [--plot FILE.png]            # all mlearn fits so far

Models are kept in build/benchmarks. Sets with no test file hold out a seeded tenth of the frames.
"""

import argparse
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.calculators import emt
from cases import SHARED, WORK, find_cases
from lammps_timing import FROZEN, deltace_commands, peer_lmp, step_time

import deltace
from deltace.accuracy import Summary, figure, measure_errors
from deltace.data import Frame, read_frames

MLEARN = ("Cu", "Li", "Mo", "Si")
SIZES = ("small", "medium", "large")
# Training files, and the test file if there is one.
SETS = {name: ([f"mlearn_{name}_train"], f"mlearn_{name}_test") for name in MLEARN} | {
    "ethanol": (["ethanol_train", "ethanol_isolated_atoms"], "ethanol_test"),
    "NbMoTaW": (["NbMoTaW_train"], "NbMoTaW_test"),
    "water": (["water_revPBE0-D3"], None),
    "3BPA": (["3BPA_train_300K", "3BPA_isolated_atoms"], None),
    "InP": (["InP"], None),
    "Ta": (["Ta"], None),
}
PEERS = {name: (f"{name}_Zuo2020.mtp", [name]) for name in MLEARN}
PEERS["NbMoTaW"] = ("NbMoTaW_Yin2021.mtp", ["Nb", "Mo", "Ta", "W"])
# ASE's EMT has seven metals. Three more are made up, each as the mean of two.
MADE_UP = {"Rh": ("Ni", "Pd"), "Ir": ("Cu", "Pt"), "Zn": ("Al", "Cu")}
EMT_ELEMENTS = ("Cu", "Ni", "Pd", "Ag", "Pt", "Au", "Al", *MADE_UP)
for symbol, parents in MADE_UP.items():
    emt.parameters[symbol] = tuple(np.mean([emt.parameters[p] for p in parents], axis=0))
ALLOYS = {f"EMT{count}": count for count in (2, 4, 10)}


def alloy(count: int, seed: int) -> Atoms:
    """A strained, rattled fcc cell of 32 atoms with a random composition."""
    generator = np.random.default_rng(seed)
    atoms = bulk("Cu", a=3.55 if count == 2 else 3.85, cubic=True).repeat(2)
    atoms.symbols = generator.choice(EMT_ELEMENTS[:count], 32, p=generator.dirichlet([4] * count))
    strain = generator.normal(1, 0.02) * np.eye(3) + generator.normal(0, 0.015, (3, 3))
    atoms.set_cell(atoms.cell @ strain, scale_atoms=True)
    atoms.positions += generator.normal(0, generator.uniform(0.03, 0.15), (32, 3))
    atoms.calc = emt.EMT()
    atoms.get_stress()
    return atoms


def read(name: str) -> list[Frame]:
    return read_frames(SHARED / "data" / "training" / f"{name}.xyz.gz")


def train_and_test(name: str) -> tuple[list[Frame], list[Frame]]:
    if name in ALLOYS:
        frames, test = read_frames([alloy(ALLOYS[name], seed) for seed in range(200)]), None
    else:
        files, test = SETS[name]
        frames = [frame for file in files for frame in read(file)]
    if test:
        return frames, read(test)
    held = np.random.default_rng(0).permutation(len(frames)) < len(frames) // 10
    held &= [len(frame) > 1 for frame in frames]
    return [frames[k] for k in np.flatnonzero(~held)], [frames[k] for k in np.flatnonzero(held)]


def errors_in_meV(summary: Summary) -> list[float]:
    """Energy RMSE and MAE, then the same of the forces."""
    assert summary.energy and summary.forces
    return [1e3 * value for value in (*summary.energy, *summary.forces)]


def peer_errors(name: str, test: list[Frame]) -> list[float]:
    file, elements = PEERS[name]
    model = deltace.load(SHARED / "data" / "mtp" / file, elements)
    return errors_in_meV(measure_errors(model, test).overall)


def fit(names: list[str], size: str) -> None:
    print("| Set | Functions | Energy RMSE | MAE | Force RMSE | MAE | s | CPU s | Peak GB |")
    print(f"|---|{'--:|' * 8}")
    for name in names:
        train, test = train_and_test(name)
        start = time.perf_counter(), time.process_time()
        model = deltace.fit(train, test=test, size=size)
        seconds = np.subtract((time.perf_counter(), time.process_time()), start)
        model.save(WORK / f"{name}-{size}.dace")
        functions = max(model.metadata["fit"]["choices"]["functions"].values())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        errors = " | ".join(map(figure, errors_in_meV(measure_errors(model, test).overall)))
        costs = f"{seconds[0]:.0f} | {seconds[1]:.0f} | {peak:.1f}"
        print(f"| {name} | {functions} | {errors} | {costs} |", flush=True)
        if name in PEERS:
            print(f"| its MTP | | {' | '.join(map(figure, peer_errors(name, test)))} | | | |")


class Point(NamedTuple):
    name: str
    model: str
    energy: float
    forces: float
    cost: float  # µs per atom and step


def points(name: str) -> Iterator[Point]:
    """The published MTP in MLIP-3, then each size that has been fitted, in the same LAMMPS."""
    (case,), test = find_cases([PEERS[name][0]]), read(f"mlearn_{name}_test")
    atoms = case.structure()

    def cost(style: str, repeats: int) -> float:
        return step_time(atoms, [name], f"{style}\n{FROZEN}", repeats=repeats, lmp=peer_lmp())

    yield Point(name, "MTP", *peer_errors(name, test)[::2], cost(case.peer_commands(), 2))
    for size in SIZES:
        if (path := WORK / f"{name}-{size}.dace").exists():
            errors = errors_in_meV(measure_errors(deltace.load(path), test).overall)
            yield Point(name, size, *errors[::2], cost(deltace_commands(path, [name]), 4))


def plot(series: list[list[Point]], path: Path) -> None:
    from matplotlib import pyplot

    picture, panels = pyplot.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    for panel, label, unit in zip(panels, ("energy", "forces"), ("atom", "Å"), strict=True):
        for peer, *own in series:
            errors = [getattr(point, label) for point in own]
            (line,) = panel.loglog([point.cost for point in own], errors, "o-", label=peer.name)
            panel.plot(peer.cost, getattr(peer, label), "*", color=line.get_color(), markersize=12)
        panel.set(xlabel="µs per atom and step in LAMMPS", ylabel=f"{label} RMSE, meV/{unit}")
    panels[1].legend(loc="center")
    picture.suptitle("Test errors: deltace by size (circles), and the published MTPs (stars)")
    picture.savefig(path, dpi=90)


def compare(path: Path | None) -> bool:
    """Whether the default models meet their targets."""
    print("| Set | Model | Energy RMSE | Force RMSE | µs/atom | Times faster |")
    print(f"|---|---|{'--:|' * 4}")
    series, ratios, speedups = [[*points(name)] for name in MLEARN], [], []
    for peer, *own in series:
        for point in (peer, *own):
            cells = [*point[:2], *map(figure, point[2:]), f"{peer.cost / point.cost:.0f}"]
            print(f"| {' | '.join(cells)} |")
            if point.model == "medium":
                ratios += [point.energy / peer.energy, point.forces / peer.forces]
                speedups.append(peer.cost / point.cost)
    if not ratios:
        sys.exit("run `fit` first")
    mean = geometric_mean(ratios)
    print(f"\nErrors over the MTPs': {mean:.2f} in geometric mean, {max(ratios):.2f} at worst")
    if path:
        plot(series, path)
    return mean <= 0.85 and max(ratios) <= 1.03 and min(speedups) >= 30


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    tasks = parser.add_subparsers(dest="task", required=True)
    fitting = tasks.add_parser("fit")
    fitting.add_argument("sets", nargs="+", choices=[*SETS, *ALLOYS])
    fitting.add_argument("--size", choices=SIZES, default="medium")
    tasks.add_parser("cost").add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if arguments.task == "fit":
        fit(arguments.sets, arguments.size)
        return 0
    return int(not compare(arguments.plot))


if __name__ == "__main__":
    sys.exit(main())
