"""The potentials and structures that are timed, and the ratio to its peer that each must reach."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.build import bulk

import deltace
from deltace.lammps.running import quote

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("DELTACE_SHARED", ROOT.parent / "shared")).resolve()
WORK = ROOT / "build" / "benchmarks"

# Name, elements, order, degree, cutoff, and the least ratio to `pair_style pace recursive`.
LINEAR = [
    ("Si-3-8", "Si", 3, 8, 5.0, 12),
    ("Si-4-12", "Si", 4, 12, 5.0, 16),
    ("Si-4-16", "Si", 4, 16, 5.0, 20),
    ("Si-4-20", "Si", 4, 20, 5.0, 36),
    ("MoNbTaW-3-10", "Mo Nb Ta W", 3, 10, 5.0, 15),
    ("HO-3-12", "H O", 3, 12, 5.5, 15),
    # Other shapes, as a check against tuning to the ones above.
    ("Cu-2-14", "Cu", 2, 14, 6.0, 12),
    ("Cu-6-14", "Cu", 6, 14, 4.5, 12),
    ("CuNi-5-11", "Cu Ni", 5, 11, 5.5, 12),
]
# For published files: the least ratio of each, and the least geometric mean.
PUBLISHED = {"pace": (8, 15), "mtp": (10, 20)}
SPECIAL_TARGETS = {"Cu-PBE-core-rep.ace": 14}
# Not trained, a duplicate in a format that the peer cannot read, or below level 14.
LEFT_OUT = ("untrained", ".yaml", "level08")
_SPLINE_WIDTH = re.compile(rb"(deltaSplineBins\s*[:=]\s*)\S+")


@dataclass(frozen=True)
class Case:
    name: str
    family: str  # "linear", "pace" or "mtp"
    source: Path
    elements: list[str]
    cell: Atoms
    target: float

    @property
    def model_path(self) -> Path:
        return WORK / f"{self.name}.dace"

    def convert(self) -> Path:
        deltace.load(self.source, self.elements).save(self.model_path)
        return self.model_path

    def peer_commands(self, fine_splines: bool = False) -> str:
        """ML-PACE's usual splines are themselves wrong by 1e-6 eV/Å near the cutoff."""
        source = self.source
        if self.family == "mtp":
            return f"pair_style mlip {quote(f'load_from={source}')}\npair_coeff * *"
        if fine_splines:
            source = WORK / f"fine-{source.name}"
            source.write_bytes(_SPLINE_WIDTH.sub(rb"\g<1>0.0002", self.source.read_bytes()))
        return (
            f"pair_style pace recursive\npair_coeff * * {quote(source)} {' '.join(self.elements)}"
        )

    def structure(self, count: int = 2000) -> Atoms:
        """A rattled, nearly cubic supercell with about that many atoms."""
        edge = (count * self.cell.get_volume() / len(self.cell)) ** (1 / 3)
        repeats = np.maximum(1, np.rint(edge / self.cell.cell.lengths())).astype(int)
        repeats[2] = max(1, round(count / len(self.cell) / repeats[0] / repeats[1]))
        atoms = self.cell.repeat(repeats.tolist())
        atoms.rattle(0.06, seed=1)
        if self.family == "linear" and "H" not in self.elements:
            atoms.symbols = np.random.default_rng(1).choice(self.elements, len(atoms))
        return atoms


def _cell(elements: list[str]) -> Atoms:
    if "H" in elements:
        water = ase.io.read(SHARED / "data/training/water_revPBE0-D3.xyz.gz", 0)
        return Atoms(water.numbers, water.positions, cell=water.cell, pbc=True)
    return bulk(elements[0], a=3.24 if "Nb" in elements else None, cubic=True)


def _cases(patterns: list[str]) -> Iterator[Case]:
    def wanted(name: str, family: str) -> bool:
        return not patterns or any(word == family or name.startswith(word) for word in patterns)

    for name, names, order, degree, cutoff, target in LINEAR:
        source, elements = WORK / f"{name}.yace", names.split()
        if not wanted(name, "linear"):
            continue
        if not source.exists():
            shape = [f"--order={order}", f"--degree={degree}", f"--cutoff={cutoff}"]
            command = [sys.executable, SHARED / "tools/random_yace.py", *elements, *shape]
            source.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
        yield Case(name, "linear", source, elements, _cell(elements), target)
    for family, (least, _) in PUBLISHED.items():
        folder = SHARED / "data" / family
        for cell in ase.io.read(folder / "benchmark_cells.xyz", ":"):
            name, elements = cell.info["potential"], cell.info["type_order"].split(",")
            if wanted(name, family) and not any(word in name for word in LEFT_OUT):
                target = SPECIAL_TARGETS.get(name, least)
                yield Case(name, family, folder / name, elements, cell, target)


def find_cases(patterns: list[str]) -> list[Case]:
    """Those whose family, or the start of whose name, is among the patterns; all if none."""
    if not (SHARED / "data").is_dir():
        sys.exit("the benchmarks need the reference data: set DELTACE_SHARED")
    WORK.mkdir(parents=True, exist_ok=True)
    return list(_cases(patterns))
