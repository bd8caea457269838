"""Proves a plugin in a LAMMPS binary, against the Python evaluator."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ase import Atoms
from ase.build import bulk
from ase.stress import voigt_6_to_full_3x3_stress

from deltace.arrays import Floats
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.graph import Graph
from deltace.calculator import Calculator
from deltace.lammps import LOADER, PAIR_LIBRARY, plugin_folder
from deltace.lammps.frames import single_point
from deltace.lammps.running import LammpsError, quote
from deltace.model import Model

_ELEMENTS = ("Si", "C")
_CUTOFF = 3.5
_TOLERANCE = 1e-9
_TIMEOUT = 120
_REMEDY = "`deltace plugin --lmp LMP --build LAMMPS_SOURCE` builds one"


def installed_plugin() -> Path:
    """The plugin that came with this installation."""
    folder = Path(plugin_folder())
    if not (folder / PAIR_LIBRARY).is_file():
        raise LammpsError(
            "deltace was installed without a ready-built LAMMPS plugin, as LAMMPS' headers were "
            f"not at hand on this platform; {_REMEDY}"
        )
    return folder / LOADER


def check_plugin(plugin: Path, lmp: Path) -> None:
    """Raise LammpsError unless the plugin gives the right results in that binary."""
    model, atoms = _small_model(), _small_crystal()
    with TemporaryDirectory() as folder:
        path = Path(folder, "check.dace")
        model.save(path)
        commands = (
            # Drop what LAMMPS found by itself, which would win over this file.
            f"plugin clear\nplugin load {quote(plugin)}\n"
            f"pair_style deltace\npair_coeff * * {quote(path)} {' '.join(_ELEMENTS)}"
        )
        try:
            frame = single_point(
                atoms, commands, _ELEMENTS, centroid=True, lmp=lmp, timeout=_TIMEOUT
            )
        except LammpsError as error:
            raise _explained(error, lmp) from None

    atoms.calc = Calculator(model, threads=1)
    virials = voigt_6_to_full_3x3_stress(atoms.get_stresses()) * -atoms.get_volume()
    comparisons = {
        "energy": (frame.energy, atoms.get_potential_energy()),
        "forces": (frame.forces, atoms.get_forces()),
        "stress": (frame.stress, atoms.get_stress()),
        "site energies": (frame.energies, atoms.get_potential_energies()),
        "per-atom virials": (frame.virials, virials),
        "centroid virials": (np.asarray(frame.centroid_virials).sum(0), virials.sum(0)),
    }
    for name, (found, expected) in comparisons.items():
        if not np.abs(found - expected).max() < _TOLERANCE:
            raise LammpsError(f"{lmp} gets the wrong {name} from this plugin; {_REMEDY} that fits")


def _explained(error: LammpsError, lmp: Path) -> LammpsError:
    """LAMMPS' first error is not the cause if it could not load a plugin at all."""
    if "Unknown command: plugin" in error.output:
        return LammpsError(f"{lmp} cannot load plugins: rebuild it with `-D PKG_PLUGIN=on`")
    for line in error.output.splitlines():
        if line.startswith("Open of file") and LOADER in line:
            return LammpsError(f"{lmp}: {line}. The plugin needs LAMMPS of August 2024 or later")
    return error


def _small_model() -> Model:
    def radials(r: Floats) -> Floats:
        return (1 - r[:, None] / _CUTOFF) ** [3, 4]

    sites = []
    for centre, element in enumerate(_ELEMENTS):
        graph = Graph()
        densities = [graph.density(l, (0, 1)) for l in range(3)]
        bonds = [Radials(radials, [(column, d) for d in densities], _CUTOFF) for column in (0, 1)]
        weights = {Term(density, density): 1.0 + centre for density in densities}
        sites.append(build_site(element, graph, weights, bonds, offset=-1.0))
    return Model.from_sites(sites, {})


def _small_crystal() -> Atoms:
    atoms: Atoms = bulk("SiC", "zincblende", a=4.4).repeat((2, 2, 1))
    atoms.rattle(0.1, seed=1)
    return atoms
