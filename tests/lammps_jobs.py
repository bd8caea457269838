"""Many checks in one LAMMPS process. For one structure and any pair style, see `single_point`."""

import os
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.stress import voigt_6_to_full_3x3_stress
from conftest import unavailable

from deltace import Calculator, Model
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.graph import ONE, Graph
from deltace.lammps.frames import read_frames, recorded, single_point, write_structure
from deltace.lammps.running import LammpsError, find_lmp, run_script

__all__ = [
    "MORSE_COMMANDS",
    "Job",
    "assert_matches",
    "expected",
    "morse_model",
    "needs_lmp",
    "single_point",
]

# conda-forge's Open MPI refuses root, as in a container, and more ranks than cores.
os.environ.setdefault("OMPI_ALLOW_RUN_AS_ROOT", "1")
os.environ.setdefault("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
os.environ.setdefault("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
# Ranks that share a core must not spin on it while they wait.
os.environ.setdefault("OMPI_MCA_mpi_yield_when_idle", "1")
os.environ.setdefault("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1")
os.environ.setdefault("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "100")


DEPTH, STIFFNESS, DISTANCE, CUTOFF = 0.0104, 1.6, 3.8, 6.0
MORSE_COMMANDS = (
    f"pair_style morse/smooth/linear {CUTOFF}\npair_coeff * * {DEPTH} {STIFFNESS} {DISTANCE}"
)


def morse_model(offset=0.0):
    """Roughly argon, and the same potential as MORSE_COMMANDS."""

    def morse(r):
        decay = np.exp(STIFFNESS * (DISTANCE - r))
        return DEPTH * decay * (decay - 2), 2 * STIFFNESS * DEPTH * decay * (1 - decay)

    def smooth(r):
        value, slope = morse(CUTOFF)
        return (morse(r)[0] - value - (r - CUTOFF) * slope)[:, None]

    graph = Graph()
    density = graph.density(0, 0)
    bonds = [Radials(smooth, [(0, density)], CUTOFF)]
    site = build_site("Ar", graph, {Term(density, ONE): 0.5}, bonds, offset=offset)
    return Model.from_sites([site], {})


def needs_lmp():
    try:
        return find_lmp()
    except LammpsError as error:
        unavailable(str(error))


class Job:
    """A script under construction. After `run`, `job[name]` is the list of recorded frames."""

    def __init__(self, folder, **models):
        """Each model is saved as NAME.dace."""
        needs_lmp()
        self.folder, self.lines, self.units = Path(folder), [], {}
        self.current_units = "metal"
        for name, model in models.items():
            model.save(self.folder / f"{name}.dace")

    def add(self, *lines):
        self.lines += lines
        return self

    def start(self, atoms, elements, *, units="metal", atom_style="atomic", before=""):
        """Clear LAMMPS and read a structure, with one type for each of `elements`."""
        self.current_units = units
        path = self.folder / f"{len(self.lines)}.data"
        structure = write_structure(atoms, path, elements, atom_style)
        return self.add("clear", f"units {units}", before, structure)

    def use(self, coefficients, keywords=""):
        return self.add(f"pair_style deltace {keywords}", f"pair_coeff * * {coefficients}")

    def record(self, name, commands="run 0 post no", every=1, per_atom=True):
        self.units[name] = self.current_units
        return self.add(recorded(commands, name, every=every, centroid=per_atom))

    def run(self, timeout=120, **options):
        self.output = run_script("\n".join(self.lines), self.folder, timeout=timeout, **options)
        return self

    def failure(self, **options):
        """All that LAMMPS printed before it failed, as it must."""
        with pytest.raises(LammpsError, match="failed with status") as error:
            self.run(**options)
        return error.value.output

    def __getitem__(self, name):
        frames = read_frames(self.folder, name, self.units[name])
        assert frames, f"nothing was recorded as {name}"
        return frames


def expected(frame, model, elements, pbc=True, field=None, charge=0):
    """What ASE gives for the frame's atoms, by name of field. None stands for a NULL type."""
    symbols = np.array(elements, object)[frame.types - 1]
    kept = symbols.astype(bool)
    atoms = Atoms(list(symbols[kept]), frame.positions[kept], cell=frame.cell, pbc=pbc)
    atoms.info["charge"] = charge
    atoms.calc = Calculator(model, threads=1, field=field)

    def padded(values):
        result = np.zeros((len(kept), *values.shape[1:]))
        result[kept] = values
        return result

    virials = voigt_6_to_full_3x3_stress(atoms.get_stresses()) * -atoms.get_volume()
    return {
        "energy": atoms.get_potential_energy(),
        "forces": padded(atoms.get_forces()),
        "virial": voigt_6_to_full_3x3_stress(atoms.get_stress()) * -atoms.get_volume(),
        "energies": padded(atoms.get_potential_energies()),
        "virials": padded(virials),
    }


def assert_matches(frame, *parts):
    """The frame is the sum of the parts, each from `expected` or a pair (factor, expected)."""
    parts = [part if isinstance(part, tuple) else (1, part) for part in parts]
    for name in parts[0][1]:
        if (found := getattr(frame, name)) is not None:
            total = sum(factor * part[name] for factor, part in parts)
            np.testing.assert_allclose(found, total, rtol=0, atol=1e-9, err_msg=name)
    if frame.centroid_virials is not None:
        np.testing.assert_allclose(frame.centroid_virials.sum(0), frame.virial, rtol=0, atol=1e-9)
