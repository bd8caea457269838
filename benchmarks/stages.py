"""Each stage's share of an evaluation, and its fraction of one core's multiply-add peak.

Needs Linux's `perf` and a C++ compiler.
"""

import argparse
import re
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import vesin
from ase import Atoms
from cases import WORK, Case, find_cases

import deltace
from deltace import _core

# The kernels' function names, by stage. All else in the core counts as "other".
STAGES = {
    "filter": "within_reach|find_groups|find_bonds|fill_slots",
    "radial": "locate_intervals|radial_functions",
    "density": "slot_harmonics|density_piece|densities",
    "couplings": "forward<|reverse<|contract<|looped_|couple",
    "outputs": "panel_piece|weigh_gradients|site_outputs",
    "forces": "bond_gradients|add_to_neighbours",
}
SECONDS = 1.5

_PEAK_PROGRAM = """
#include <chrono>
#include <cstdio>
typedef double Vector __attribute__((vector_size(8 * LANES)));
int main(int count, char**) {
  Vector sums[12], factor = Vector{} + 0.5 / count;
  for (int k = 0; k < 12; ++k) sums[k] = Vector{} + double(k * count);
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < 20000000; ++round) {
    _Pragma("GCC unroll 12") for (int k = 0; k < 12; ++k) sums[k] = sums[k] * factor + factor;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  Vector total{};
  _Pragma("GCC unroll 12") for (int k = 0; k < 12; ++k) total += sums[k];
  double check = 0;
  for (int lane = 0; lane < LANES; ++lane) check += total[lane];
  std::printf("%g %g", 12 * LANES * 2e7 / time.count(), check);
}
"""
_PEAK_FLAGS = {"avx512": "-DLANES=8 -mavx512f", "avx2": "-DLANES=4 -mavx2 -mfma"}


def peak_rate(instruction_set: str) -> float:
    """Multiply-adds a second, with all operands in registers."""
    flags = _PEAK_FLAGS.get(instruction_set, "-DLANES=2").split()
    build = ["c++", "-O2", *flags, "-x", "c++", "-o", str(WORK / "peak"), "-"]
    subprocess.run(build, input=_PEAK_PROGRAM.encode(), check=True)
    return max(float(subprocess.check_output([WORK / "peak"]).split()[0]) for _ in range(5))


def multiply_adds(model: deltace.Model, atoms: Atoms) -> Counter[str]:
    """Multiplications for the whole structure, with none counted for padding."""
    site_of = np.array([model.elements.index(symbol) for symbol in atoms.symbols])
    i, j, length = vesin.ase_neighbor_list("ijd", atoms, model.cutoff)
    counts: Counter[str] = Counter()
    for centre, site in enumerate(model.core.sites):
        nodes, sites = site.nodes, (site_of == centre).sum()
        ls = nodes[:, 1]
        for other, bond in enumerate(site.bonds):
            bonds = (
                (site_of[i] == centre) & (site_of[j] == other) & (length < bond.knots[-1])
            ).sum()
            _, powers, columns = bond.coefficients.shape
            fed = ls[bond.contributions[:, 1]]
            harmonics = (fed.max(initial=0) + 1) ** 2
            counts["radial"] += bonds * columns * (2 * powers - 3)
            counts["density"] += bonds * ((2 * fed + 1).sum() + 2.5 * harmonics)
            counts["forces"] += bonds * (2 * (2 * fed + 1).sum() + 7.5 * harmonics)
        for _, l, left, right in nodes[nodes[:, 0] == _core.NodeKind.COUPLING.value]:
            used = _core.clebsch_gordan(ls[left], ls[right], l) != 0
            counts["couplings"] += sites * (2 * used.sum() + 3 * used.any(axis=2).sum())
        counts["outputs"] += sites * 2 * (2 * ls[site.terms[:, 0]] + 1).sum()
    return counts


def evaluate_for_a_while(case: Case) -> None:
    """Prints the seconds of one evaluation, on a list with LAMMPS' skin."""
    atoms, evaluator = case.structure(), deltace.load(case.model_path).evaluator(skin=2.0)
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        evaluator.compute(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, False)
        times.append(time.perf_counter() - start)
    print(np.median(times))


def profile(case: Case) -> tuple[float, dict[str, float]]:
    """The seconds of one evaluation, and each stage's share."""
    samples = WORK / "perf.data"
    record = ["perf", "record", "-q", "-o", samples, sys.executable, __file__, "--run", case.name]
    seconds = float(subprocess.check_output(record))
    report = ["perf", "report", "-i", samples, "--stdio", "-F", "sample,dso,sym"]
    hits = dict.fromkeys([*STAGES, "other"], 0)
    text = subprocess.check_output(report, text=True, stderr=subprocess.DEVNULL)
    for count, symbol in re.findall(r"^ *(\d+) +_core\.\S+ +(.*)", text, re.MULTILINE):
        found = (stage for stage, names in STAGES.items() if re.search(names, symbol))
        hits[next(found, "other")] += int(count)
    return seconds, {stage: count / sum(hits.values()) for stage, count in hits.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="as for peers.py")
    parser.add_argument("--run", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    cases = find_cases(arguments.cases)
    if arguments.run:
        return evaluate_for_a_while(cases[0])
    peak = peak_rate(deltace.Calculator(cases[0].convert()).instruction_set)
    print(f"Peak: {peak / 1e9:.0f} G multiply-adds a second. Share (fraction of peak), in %:\n")
    print(f"| Model | {' | '.join(STAGES)} | other |\n|---|{'--:|' * (len(STAGES) + 1)}")
    for case in cases:
        work = multiply_adds(deltace.load(case.convert()), case.structure())
        seconds, shares = profile(case)
        cells = [
            f"{100 * share:.0f}"
            + (f" ({100 * work[stage] / (share * seconds * peak):.0f})" if work[stage] else "")
            for stage, share in shares.items()
        ]
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
