"""Labels copper with EMT, fits a potential, and runs it in ASE and in LAMMPS on two ranks."""

import subprocess
import sys
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.filters import FrechetCellFilter
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS

import deltace
from deltace.lammps.frames import read_frames, recorded, write_structure
from deltace.lammps.running import run_script


def labelled_frames(count: int, rng: np.random.Generator) -> list[Atoms]:
    frames = []
    for _ in range(count):
        atoms = bulk("Cu", a=rng.uniform(3.45, 3.8), cubic=True).repeat(2)
        atoms.set_cell(atoms.cell @ (np.eye(3) + rng.normal(0, 0.02, (3, 3))), scale_atoms=True)
        atoms.rattle(rng.uniform(0.01, 0.2), rng=rng)
        atoms.calc = EMT()
        atoms.get_stress()
        frames.append(atoms)
    return frames


def relaxed_lattice_constant(calculator: EMT | deltace.Calculator) -> float:
    atoms = bulk("Cu", a=3.7, cubic=True)
    atoms.calc = calculator
    BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-4)
    return float(atoms.get_volume() ** (1 / 3))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    ase.io.write(folder / "train.xyz", labelled_frames(60, rng))
    ase.io.write(folder / "test.xyz", labelled_frames(15, rng))
    command = "deltace fit train.xyz --test test.xyz --size small -o Cu.dace"
    print(f"$ {command}", flush=True)
    subprocess.run([sys.executable, "-m", *command.split()], cwd=folder, check=True)

    calculator = deltace.Calculator(folder / "Cu.dace")
    fitted, reference = relaxed_lattice_constant(calculator), relaxed_lattice_constant(EMT())
    print(f"\nLattice constant: {fitted:.4f} Å, against {reference:.4f} Å from EMT")

    atoms = bulk("Cu", a=fitted, cubic=True).repeat(6)
    atoms.rattle(0.08, rng=rng)
    # LAMMPS starts from the same state, with the same masses.
    script = f"""units metal
        {write_structure(atoms, folder / "Cu.data", ["Cu"])}
        pair_style deltace
        pair_coeff * * Cu.dace Cu
        timestep 0.002
        fix dynamics all nve
        {recorded("run 200", "md", every=200)}"""
    atoms.calc = calculator
    start = atoms.get_total_energy()
    VelocityVerlet(atoms, 2 * units.fs).run(200)
    drift = 1e3 * (atoms.get_total_energy() - start) / len(atoms)
    print(f"200 steps of {len(atoms)} atoms in ASE change the total energy by {drift:.3f} meV/atom")

    run_script(script, folder, ranks=2)
    in_ase, in_lammps = atoms.get_potential_energy(), read_frames(folder, "md")[-1].energy
    print(
        f"Final potential energy: {in_ase:.4f} eV in ASE, {in_lammps:.4f} eV in LAMMPS on 2 ranks"
    )
    if abs(in_ase - in_lammps) > 1e-3 or abs(fitted - reference) > 0.01:
        sys.exit("These should agree.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "demo"))
