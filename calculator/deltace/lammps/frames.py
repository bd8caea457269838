"""Structures into LAMMPS, and their results out again at full precision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.lammps import Prism
from ase.io.lammpsdata import write_lammps_data

from deltace.arrays import Floats, Ints
from deltace.files import PathLike
from deltace.lammps.running import LammpsError, find_lmp, quote, run_script

_PRESSURE_UNITS = {"metal": 1.6021765e6, "real": 68568.415}  # LAMMPS' own, for energy / volume
_BOX = ("lx", "0", "0", "xy", "ly", "0", "xz", "yz", "lz")
# From LAMMPS' order, xx yy zz xy xz yz [yx zx zy], to a matrix.
_SYMMETRIC = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]
_GENERAL = [[0, 3, 4], [6, 1, 5], [7, 8, 2]]


@dataclass(frozen=True)
class Frame:
    """One step, with atoms in order of ID, in the script's energy unit and Å.

    Virials are 3 × 3 matrices of -dE/dstrain. Those per atom are None unless they were asked for.
    """

    types: Ints
    cell: Floats
    positions: Floats
    velocities: Floats
    energy: float
    forces: Floats
    virial: Floats
    energies: Floats | None
    virials: Floats | None
    centroid_virials: Floats | None

    @property
    def stress(self) -> Floats:
        """As ASE gives it: xx yy zz yz xz xy, positive under tension."""
        volume = abs(float(np.linalg.det(self.cell)))
        return self.virial[[0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]] / -volume


def write_structure(
    atoms: Atoms, path: PathLike, elements: Sequence[str], atom_style: str = "atomic"
) -> str:
    """Write a data file with one type per element, and return the commands that read it.

    LAMMPS gets the structure wrapped, and turned into its own orientation.
    """
    boxed = _boxed(atoms)
    with Path(path).open("w", encoding="utf-8") as stream:
        write_lammps_data(
            stream, boxed, specorder=list(elements), masses=True, atom_style=atom_style
        )
    boundary = " ".join("p" if periodic else "f" for periodic in boxed.pbc)
    return f"atom_style {atom_style}\nboundary {boundary}\nread_data {quote(Path(path).resolve())}"


def _boxed(atoms: Atoms) -> Atoms:
    boxed = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc)
    if not boxed.pbc.all():
        inside = boxed.get_scaled_positions(wrap=False)[:, ~boxed.pbc]
        if boxed.cell.rank < 3 or inside.min() < 0 or inside.max() >= 1:
            boxed.center(vacuum=5.0, axis=np.flatnonzero(~boxed.pbc).tolist())
    boxed.wrap()
    return boxed


def recorded(
    commands: str, name: str, *, every: int = 1, per_atom: bool = False, centroid: bool = False
) -> str:
    """`commands`, with the steps that they run written to files that `read_frames` reads."""
    computes = {"virial": "pressure NULL virial"}
    totals = ["c_thermo_pe", *_BOX, *(f"c_frame_virial[{k}]*vol" for k in range(1, 7))]
    columns = ["type x y z vx vy vz fx fy fz", *(f"v_frame{k}" for k in range(len(totals)))]
    if per_atom or centroid:
        computes |= {"energies": "pe/atom", "virials": "stress/atom NULL virial"}
        columns.append("c_frame_energies c_frame_virials[*]")
    if centroid:
        computes["centroid"] = "centroid/stress/atom NULL virial"
        columns.append("c_frame_centroid[*]")
    lines = [
        *(f"compute frame_{key} all {style}" for key, style in computes.items()),
        # Totals travel as columns of the dump, which every kind of run can write.
        *(f"variable frame_total{k} equal {formula}" for k, formula in enumerate(totals)),
        *(f"variable frame{k} atom v_frame_total{k}" for k in range(len(totals))),
        f"dump frame all custom {every} {quote(name + '.*.frame')} {' '.join(columns)}",
        "dump_modify frame sort id format float %.17g first yes",
        commands,
        "undump frame",
        *(f"uncompute frame_{key}" for key in computes),
    ]
    return "\n".join(lines)


def read_frames(folder: PathLike, name: str, units: str = "metal") -> list[Frame]:
    """What `recorded` wrote under this name, in order of step."""
    paths = sorted(Path(folder).glob(f"{name}.*.frame"), key=lambda p: int(p.suffixes[-2][1:]))
    return [_frame(np.loadtxt(path, skiprows=9, ndmin=2), _PRESSURE_UNITS[units]) for path in paths]


def _frame(table: Floats, pressure_unit: float) -> Frame:
    types, x, v, f, energy, cell, virial, energies, stresses, centroid = np.hsplit(
        table, np.cumsum([1, 3, 3, 3, 1, 9, 6, 1, 6])
    )
    return Frame(
        types=types[:, 0].astype(np.int32),
        cell=cell[0].reshape(3, 3),
        positions=x,
        velocities=v,
        energy=float(energy[0, 0]),
        forces=f,
        virial=virial[0, _SYMMETRIC] / pressure_unit,
        energies=energies[:, 0] if energies.size else None,
        virials=stresses[:, _SYMMETRIC] / -pressure_unit if stresses.size else None,
        centroid_virials=centroid[:, _GENERAL] / -pressure_unit if centroid.size else None,
    )


def single_point(
    atoms: Atoms,
    pair_commands: str,
    elements: Sequence[str],
    *,
    per_atom: bool = False,
    centroid: bool = False,
    **options: Any,
) -> Frame:
    """Evaluate any pair style, in metal units and in the orientation of `atoms`.

    Type k is `elements[k - 1]`. Paths in `pair_commands` must be absolute. `options` are those of
    `run_script`.
    """
    with TemporaryDirectory() as folder:
        structure = write_structure(atoms, Path(folder, "structure.data"), elements)
        run = recorded("run 0 post no", "point", per_atom=per_atom, centroid=centroid)
        run_script(f"units metal\n{structure}\n{pair_commands}\n{run}", folder, **options)
        frames = read_frames(folder, "point")
    if not frames:
        raise LammpsError(f"{find_lmp(options.get('lmp'))} wrote no results. Is it LAMMPS?")
    (frame,) = frames
    back = Prism(_boxed(atoms).cell.array).vector_to_ase(np.eye(3))
    vectors = {key: getattr(frame, key) @ back for key in ("cell", "positions", "forces")}
    tensors = {
        key: back.T @ value @ back
        for key in ("virial", "virials", "centroid_virials")
        if (value := getattr(frame, key)) is not None
    }
    return replace(frame, **vectors, **tensors)
