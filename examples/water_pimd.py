"""Path-integral dynamics of liquid water in i-PI, and its radial distribution functions."""

import argparse
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.build import molecule
from ase.optimize import FIRE
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation
from vesin import ase_neighbor_list

import deltace
from deltace.ipi import ffdirect_xml
from deltace.ipi.running import Dynamics, run, write_start

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="water", help="a shipped model's name, or a path")
parser.add_argument("--repeat", type=int, default=4, help="molecules along each edge")
parser.add_argument("--beads", type=int, default=32)
parser.add_argument("--steps", type=int, default=4000, help="of 0.5 fs")
parser.add_argument("--folder", type=Path, default="water_pimd", help="a new one, for all files")
arguments = parser.parse_args()
folder = arguments.folder
calculator = deltace.Calculator(arguments.model)
if folder.exists():
    raise SystemExit(f"{folder} exists: remove it, or choose another --folder")
folder.mkdir(parents=True)

SPACING = 3.107  # Å, for 0.997 g/cm³
water = Atoms(cell=[arguments.repeat * SPACING] * 3, pbc=True, calculator=calculator)
for seed, site in enumerate(np.ndindex(*[arguments.repeat] * 3)):
    turned = Rotation.random(None, seed).apply(molecule("H2O").positions)
    water += Atoms("OHH", turned + SPACING * np.array(site))
FIRE(water, logfile=None).run(fmax=0.2, steps=300)

# This writes input.xml, which `i-pi input.xml` also runs by itself.
dynamics = Dynamics(
    beads=arguments.beads,
    steps=arguments.steps,
    temperature=300,
    properties=["temperature{kelvin}", "kinetic_cv(H){millielectronvolt}"],
    trajectories=["positions"],
    stride=max(1, arguments.steps // 40),
)
run(dynamics.xml(ffdirect_xml(arguments.model, write_start(water, folder), dynamics.beads)), folder)

# Each bead samples the quantum distribution of positions. The first half of the run settles.
table = np.loadtxt(folder / "run.out")
settled = slice(len(table) // 2, None)
frames = [frame for path in folder.glob("*.extxyz") for frame in ase.io.read(path, settled)]
edges = np.linspace(0, 6, 151)
radii, shells = (edges[1:] + edges[:-1]) / 2, 4 * np.pi / 3 * np.diff(edges**3)
symbols, counts = np.array(water.symbols), dict.fromkeys(["OO", "OH", "HH"], 0)
for frame in frames:
    i, j, distances = ase_neighbor_list("ijd", frame, edges[-1])
    for a, b in counts:
        counts[a + b] += np.histogram(distances[(symbols[i] == a) & (symbols[j] == b)], edges)[0]

figure = Figure(layout="constrained")
axes = figure.subplots()
axes.set(xlabel="r, Å", ylabel="g(r)", xlim=(0, 6), ylim=(0, 4))
for (a, b), count in counts.items():
    pairs = len(frames) * np.sum(symbols == a) * np.sum(symbols == b)
    g = count / shells / pairs * water.get_volume()
    axes.plot(radii, g, label=f"{a}–{b}")
    print(f"Peak of {a}-{b}: {radii[g.argmax()]:.2f} Å")
    print(f"Height of {a}-{b}: {g.max():.2f}")
axes.legend()
figure.savefig(folder / "rdf.png")

bonds = np.array([f.positions[symbols == "H"] - f.positions[::3].repeat(2, 0) for f in frames])
lengths = np.linalg.norm(bonds, axis=-1)
temperature, kinetic = table[settled].mean(0)
print(f"Temperature: {temperature:.0f} K")
print(f"Spread of the O-H bond: {lengths.std():.3f} Å (classical nuclei give 0.03)")
print(f"Longest O-H bond: {lengths.max():.2f} Å")
print(f"Kinetic energy of H: {kinetic / np.sum(symbols == 'H'):.0f} meV (classical nuclei have 39)")
print(f"Wrote {folder / 'rdf.png'}")
