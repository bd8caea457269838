"""Does selection reach random selection's error with half the frames, and how does it scale?

`selection.py errors` fits small models to frames chosen from redundant pools, and tests them on
other frames. `selection.py scale` runs `deltace select` on a pool of 100,000 frames.
"""

import argparse
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
from ase import units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.md.langevinbaoab import LangevinBAOAB
from ase.md.velocitydistribution import thermalize_momenta

import deltace
from deltace.accuracy import measure_errors
from deltace.data import read_frames
from deltace.data.frame import grouped
from deltace.selection import METHODS

SHARED = Path(os.environ.get("DELTACE_SHARED", Path(__file__).parents[2] / "shared"))
START = 4  # random frames that every method starts from, and which count as its own
# The peak that getrusage reports would include the parent's.
MEASURED = """
import sys, time, deltace.cli
assert deltace.cli.main(sys.argv[1:]) == 0
print(time.process_time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@cache
def real(name):
    return ase.io.read(SHARED / "data" / "training" / f"{name}.xyz.gz", ":")


def emt_run(temperature, frames, rng):
    """Every fifth step of 32 atoms of Cu and Ni, which expand with the temperature."""
    atoms = bulk("Cu", a=3.54 * (1 + 2.5e-5 * temperature), cubic=True).repeat(2)
    atoms.symbols = rng.permutation(["Cu", "Ni"] * 16)
    atoms.calc = EMT()
    thermalize_momenta(atoms, 2 * temperature, rng=rng)
    md = LangevinBAOAB(atoms, 5 * units.fs, temperature_K=temperature, T_tau=10, rng=rng)
    md.run(30)
    for _ in range(frames):
        md.run(5)
        frame, results = atoms.copy(), atoms.calc.results
        frame.calc = SinglePointCalculator(frame, **{k: results[k] for k in ("energy", "forces")})
        yield frame


@cache
def emt_sets():
    """A long cold run and three short hot ones; the test weighs the temperatures alike."""
    rng, lengths = np.random.default_rng(0), {300: 340, 900: 20, 1500: 20, 2500: 20}
    pool = [frame for t, frames in lengths.items() for frame in emt_run(t, frames, rng)]
    return pool, [frame for t in lengths for frame in emt_run(t, 10, rng)]


def emt_case(rng):
    pool, test = emt_sets()
    return [pool[k] for k in rng.permutation(len(pool))[:320]], test


def defect_case(rng):
    """As published, without the cells of over 200 atoms. The test has five frames of each group."""
    frames = [atoms for atoms in real("InP") if len(atoms) < 200]
    groups = grouped((frames[k] for k in rng.permutation(len(frames))), config_type).values()
    return [a for part in groups for a in part[5:]], [a for part in groups for a in part[:5]]


def config_type(atoms):
    return atoms.info["config_type"]


def crystal_case(element):
    """The published set, in which the calmest fifth of the frames occurs twenty times."""

    def case(rng):
        pool = sorted(real(f"mlearn_{element}_train"), key=lambda a: a.get_forces().std())
        pool += 19 * pool[: len(pool) // 5]
        return [pool[k] for k in rng.permutation(len(pool))], real(f"mlearn_{element}_test")

    return case


CASES = {"CuNi": emt_case, "InP": defect_case} | {e: crystal_case(e) for e in ("Mo", "Si")}


def fitted(frames, steps=2):
    return deltace.fit(
        frames, size="small", radial_steps=steps, repair=False, data={"check_labels": False}
    )


def errors(arguments):
    count, is_met = arguments.count, True
    names = [f"random {count}", f"random {2 * count}", *(f"{m} {count}" for m in METHODS)]
    print(f"Test RMSE of forces in meV/Å: geometric means over {arguments.seeds} seeds")
    print(f"{'':6}" + "".join(f"{name:>11}" for name in names))
    for name in arguments.cases:
        table = []
        for seed in range(arguments.seeds):
            pool, test = CASES[name](rng := np.random.default_rng(seed))
            drawn = [pool[k] for k in rng.permutation(len(pool))]
            start, sets = drawn[:START], [drawn[:count], drawn[: 2 * count]]
            for method in METHODS:
                given = {"model": fitted(start)} if method == "gain" else {"train": start}
                sets.append(start + deltace.select(pool, count - START, method=method, **given))
            found = [measure_errors(fitted(frames), read_frames(test)) for frames in sets]
            table.append([1000 * error.overall.forces.rmse for error in found])
        means = np.exp(np.log(table).mean(axis=0))
        is_met &= bool((means[2:] <= means[1]).all())
        print(f"{name:6}" + "".join(f"{mean:11.1f}" for mean in means), flush=True)
    return is_met


def scale(arguments):
    """Shaken copies of 3BPA's 27 atoms, among which ten hot frames must be found."""
    rng, cold, is_met = np.random.default_rng(0), real("3BPA_train_300K"), True
    hot = sorted(real("3BPA_train_mixedT"), key=lambda atoms: atoms.get_potential_energy())[-10:]
    rare = dict(zip(rng.choice(arguments.frames, len(hot), False).tolist(), hot, strict=True))
    with TemporaryDirectory() as folder:
        pool, model, output = (f"{folder}/{name}" for name in ("pool.xyz", "m.dace", "out.xyz"))
        fitted(cold[:100], 0).save(model)
        layout = "27\nstep=%d\n" + "".join(f"{s} %.6f %.6f %.6f\n" for s in cold[0].symbols)
        with Path(pool).open("w") as stream:
            for k in range(arguments.frames):
                positions = rare.get(k, cold[k % 500]).positions + rng.normal(0, 0.005, (27, 3))
                stream.write(layout % (k, *positions.ravel()))
        for method in arguments.methods:
            words = ["select", pool, "-n", "100", "-o", output, "--method", method]
            words += ["--model", model] * (method == "gain")
            text = subprocess.check_output([sys.executable, "-c", MEASURED, *words], text=True)
            seconds, kilobytes = map(float, text.split()[-2:])
            found = sum(atoms.info["step"] in rare for atoms in ase.io.iread(output))
            is_met &= kilobytes < 2e6
            print(
                f"{method:5}{seconds:4.0f} s of CPU, {kilobytes / 1e3:.0f} MB; "
                f"found {found} of the {len(rare)} hot frames",
                flush=True,
            )
    return is_met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["errors", "scale"])
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    arguments = parser.parse_args()
    sys.exit(
        0 if {"errors": errors, "scale": scale}[arguments.part](arguments) else "target missed"
    )
