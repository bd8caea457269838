"""Times deltace beside ML-PACE and MLIP-3: whole LAMMPS step, one core, about 2,000 atoms.

Prints a Markdown table, and exits with 1 if results disagree or a target is missed.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from cases import PUBLISHED, Case, find_cases
from lammps_timing import FROZEN, deltace_commands, peer_lmp, step_time

from deltace.lammps.frames import single_point

COUNTED_FROM = 20.0  # µs per atom: published files that cost the peer less have no target
FORCE_TOLERANCE = 1e-6  # eV/Å


class Result(NamedTuple):
    case: Case
    peer: float
    ours: float
    force_error: float

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    @property
    def has_target(self) -> bool:
        return self.case.family == "linear" or self.peer > COUNTED_FROM


def measure(case: Case) -> Result:
    atoms, lmp = case.structure(), peer_lmp()
    commands = deltace_commands(case.convert(), case.elements)
    styles = case.peer_commands(fine_splines=True), commands
    theirs, ours = (single_point(atoms, style, case.elements, lmp=lmp).forces for style in styles)
    error = float(np.abs(theirs - ours).max())
    if not error < FORCE_TOLERANCE:
        sys.exit(f"{case.name}: forces differ by {error:.1e} eV/Å")
    styles = case.peer_commands(), commands
    peer, own = (step_time(atoms, case.elements, f"{s}\n{FROZEN}", lmp=lmp) for s in styles)
    return Result(case, peer, own, error)


def plot(results: Sequence[Result], path: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 0.9 + 0.22 * len(results)), layout="constrained")
    labels = {"linear": "linear ACE / ML-PACE", "pace": "PACE / ML-PACE", "mtp": "MTP / MLIP-3"}
    for family, label in labels.items():
        own = [result for result in results if result.case.family == family]
        bars = axes.barh([r.case.name for r in own], [r.ratio for r in own], label=label)
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
    axes.invert_yaxis()
    axes.margins(x=0.07, y=0.01)
    axes.tick_params(axis="y", labelsize=8)
    axes.set_xlabel("times faster than the peer, whole LAMMPS step")
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="linear, pace, mtp, or the start of a name")
    parser.add_argument("--plot", type=Path, help="draw the ratios into this image")
    arguments = parser.parse_args()

    print("| Model | Peer, µs/atom | deltace, µs/atom | Ratio | Target | Force difference, eV/Å |")
    print("|---|--:|--:|--:|--:|--:|")
    results = []
    for case in find_cases(arguments.cases):
        results.append(result := measure(case))
        print(
            f"| {case.name} | {result.peer:.1f} | {result.ours:.2f} | {result.ratio:.1f} | "
            f"{case.target if result.has_target else '–'} | {result.force_error:.0e} |",
            flush=True,
        )
    counted = [result for result in results if result.has_target]
    missed = [result.case.name for result in counted if result.ratio < result.case.target]
    for family, (_, target) in PUBLISHED.items():
        if ratios := [result.ratio for result in counted if result.case.family == family]:
            print(f"\nGeometric mean, {family}: {geometric_mean(ratios):.1f} (target {target})")
            missed += [f"the {family} mean"] * (geometric_mean(ratios) < target)
    if arguments.plot:
        plot(results, arguments.plot)
    if missed:
        print(f"\nBelow target: {', '.join(missed)}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
