"""Measures the error bars and the default guard against their targets.

    python benchmarks/error_bars.py coverage [CASE...] [--size small]   # on frames not fitted
    python benchmarks/error_bars.py guard [SET...]      # dynamics at the data's highest temperature
    python benchmarks/error_bars.py cost [SET...]       # over a plain step

A case is a set, or a metal without its melt or its surfaces, such as Si-melt or Mo-surface.
Fits are kept in build/benchmarks; delete them to fit again. The status is 1 if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from accuracy import MLEARN, SIZES, read, train_and_test
from ase import Atoms, units
from ase.md.bussi import Bussi
from cases import WORK
from scipy.stats import spearmanr

import deltace
from deltace.arrays import Floats
from deltace.data import Frame

KELVIN = {"Cu": 3000, "Li": 900, "Mo": 6000, "Si": 3400, "water": 300, "3BPA": 300}
MOLTEN = {"Cu": 0.4, "Li": 0.095, "Mo": 0.9, "Si": 0.4}  # eV/atom above the lowest frame
CASES = [*KELVIN, *(f"{metal}-{part}" for part in ("melt", "surface") for metal in MLEARN)]
FIRST_HOT_3BPA = 170  # the mixed set starts with its frames at 300 K
WITHIN, AWAY, RANKING, MOST_STEPS, MOST_GUARD = (0.90, 0.99), 0.8, 0.8, 5, 0.02
STEPS, TIMED_ATOMS = 10_000, 500


def split(case: str) -> tuple[list[Frame], list[Frame], list[Frame]]:
    """Frames to fit, others of their kind, and those away from them."""
    name, _, part = case.partition("-")
    train, test = train_and_test(name)
    if name == "3BPA":
        return train, test, read("3BPA_train_mixedT")[FIRST_HOT_3BPA:]
    lowest = min((frame.energy or 0) / len(frame) for frame in train)

    def is_away(frame: Frame) -> bool:
        if part == "melt" and frame.group in ("AIMD-NVT", "Vacancy"):
            return (frame.energy or 0) / len(frame) > lowest + MOLTEN[name]
        return part == frame.group.lower()

    kept = [[frame for frame in frames if not is_away(frame)] for frames in (train, test)]
    return kept[0], kept[1], [frame for frame in train + test if is_away(frame)]


def fitted(case: str, size: str) -> deltace.Model:
    if not (path := WORK / f"errors-{case}-{size}.dace").exists():
        deltace.fit(split(case)[0], size=size).save(path)
    return deltace.load(path)


class Trial:
    """True and stated errors of some frames."""

    def __init__(self, model: deltace.Model, frames: Sequence[Frame]) -> None:
        evaluator, bars = model.evaluator(), model.error_evaluator()
        rows, self.flagged = [], 0
        for frame in frames:
            energy, _, forces, _, _ = evaluator.compute(*frame.structure, False)
            energy_error, force_errors = bars.compute(*frame.structure)
            errors = np.abs(forces - frame.forces)
            covered = np.mean(errors < 2 * force_errors[:, None])
            energy_covered = abs(energy - (frame.energy or 0)) < 2 * energy_error
            rows.append([np.mean(errors**2), np.mean(force_errors**2), covered, energy_covered])
            self.flagged += bool(evaluator.departure)
        self.true, self.stated, _, energies = np.transpose(rows)
        true, stated, self.covered, _ = np.average(rows, 0, [len(frame) for frame in frames])
        self.text = (
            f"{1e3 * true**0.5:.0f} | {1e3 * stated**0.5:.0f} | {100 * self.covered:.1f} | "
            f"{100 * energies.mean():.0f} | {self.flagged} of {len(frames)}"
        )


def coverage(case: str, size: str) -> bool:
    model, (_, test, away) = fitted(case, size), split(case)
    near = Trial(model, test)
    megabytes = len(model.core.to_bytes()) / 1e6
    print(f"| {case}, test | {near.text} | | | {megabytes:.1f} |")
    is_met = WITHIN[0] <= near.covered <= WITHIN[1] and not near.flagged
    if not away:
        return is_met
    far = Trial(model, away)
    alone = spearmanr(far.true, far.stated)[0]
    both = spearmanr(np.append(near.true, far.true), np.append(near.stated, far.stated))[0]
    print(f"| {case}, away | {far.text} | {alone:.2f} | {both:.2f} | |")
    return bool(is_met and far.covered >= AWAY and alone >= RANKING)


def hottest(name: str) -> Atoms:
    frames = [frame for frame in split(name)[0] if frame.forces is not None]
    frame = max(frames, key=lambda frame: float(np.std(np.asarray(frame.forces))))
    return Atoms(frame.numbers, frame.positions, cell=frame.cell, pbc=frame.pbc)


def guard(name: str, size: str) -> bool:
    model, atoms, generator = fitted(name, size), hottest(name), np.random.default_rng(0)
    atoms.calc, evaluator = deltace.Calculator(model, threads=1), model.evaluator(skin=1)
    thermal = np.sqrt(units.kB * KELVIN[name] * atoms.get_masses())[:, None]
    atoms.set_momenta(thermal * generator.normal(size=(len(atoms), 3)))
    step = 0.5 if 1 in atoms.numbers else 1.0
    dynamics = Bussi(atoms, step * units.fs, KELVIN[name], 100 * units.fs, rng=generator)
    flagged = 0
    for _ in dynamics.irun(STEPS):
        evaluator.compute(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, False)
        flagged += bool(evaluator.departure)
    print(f"| {name} | {len(atoms)} | {KELVIN[name]} | {flagged} of {STEPS} |")
    return not flagged


def best_times(calls: Sequence[Callable[[], object]]) -> Floats:
    times = np.empty((2, len(calls)))
    for turn, k in np.ndindex(times.shape):
        calls[k]()
        start = time.perf_counter()
        calls[k]()
        times[turn, k] = time.perf_counter() - start
    return np.asarray(times.min(axis=0))


def cost(name: str, size: str) -> bool:
    """Where its memory lies changes an evaluator's time by some percent, so many are made."""
    model, atoms = fitted(name, size), hottest(name)
    if atoms.pbc.all():
        atoms *= int(np.ceil((TIMED_ATOMS / len(atoms)) ** (1 / 3)))
    arrays = atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc
    unguarded, times = deltace.Model.from_sites(model.core.sites, {}), []
    for _ in range(60):
        steps = [partial(m.evaluator(skin=1).compute, *arrays, False) for m in (unguarded, model)]
        assert steps[0]()[0] == steps[1]()[0]
        times.append(best_times([*steps, partial(model.error_evaluator(skin=1).compute, *arrays)]))
    plain, guarded, bars = np.quantile(times, 0.25, axis=0)
    print(
        f"| {name} | {1e6 * plain / len(atoms):.2f} | {100 * (guarded / plain - 1):+.1f} | "
        f"{bars / plain:.1f} |"
    )
    return bool(guarded / plain - 1 < MOST_GUARD and (guarded + bars) / plain <= MOST_STEPS)


MEASURES = {
    "coverage": (
        coverage,
        "Frames | Force RMSE | Stated | Forces within, % | Energies within, % | Flagged | "
        "Ranking alone | With the test set | File, MB",
    ),
    "guard": (guard, "Set | Atoms | K | Steps flagged"),
    "cost": (cost, "Set | Plain step, µs/atom | Guard, % | Error bars, steps"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--size", choices=SIZES, default="medium")
    arguments = parser.parse_intermixed_args()
    measure, header = MEASURES[arguments.measure]
    WORK.mkdir(parents=True, exist_ok=True)
    print(f"| {header} |\n|---|{'--:|' * header.count('|')}")
    cases = arguments.cases or (CASES if measure is coverage else list(KELVIN))
    missed = [case for case in cases if not measure(case, arguments.size)]
    print(f"Missed: {', '.join(missed)}" if missed else "All targets are met")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
