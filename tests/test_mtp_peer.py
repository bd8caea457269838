"""Converted MTPs against MLIP-3."""

from itertools import combinations_with_replacement, cycle

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from lammps_jobs import Job
from mtp_files import RandomMtp, contractions

import deltace
from deltace.formats.mtp.radials import KINDS

PUBLISHED = [
    "Cu_Zuo2020.mtp",
    "Cu_emt_level08.mtp",
    "FeCoNiCrAl.mtp",
    "LiPS_Qi2021.mtp",
    "Li_Zuo2020.mtp",
    "Mo_Zuo2020.mtp",
    "Mo_small_level08.almtp",
    "NaYZrCl_Sebti2022.mtp",
    "NbMoTaW_Yin2021.mtp",
    "Si_Zuo2020.mtp",
    "TiAl_Qi2023.mtp",
]
# Collisions reach energies of 1e20 eV, where only a relative tolerance has a meaning.
RELATIVE = 1e-10
# Where the radial functions are no polynomials of a table's degree, its tolerance applies.
TABULATED = 1e-7


def disordered(cell):
    """Strained, rattled and chemically shuffled."""
    rng = np.random.default_rng(0)
    atoms = cell.copy()
    atoms.set_cell(atoms.cell @ (np.eye(3) + 0.03 * rng.normal(size=(3, 3))), scale_atoms=True)
    atoms.positions += 0.12 * rng.normal(size=(len(atoms), 3))
    atoms.numbers = rng.permutation(atoms.numbers)
    return atoms


def collided(cell):
    """With one pair at 1.2 Å and one at 0.4 Å, below every min_dist."""
    atoms = disordered(cell)
    for atom, distance in (0, 1.2), (len(atoms) - 1, 0.4):
        nearest = np.argsort(atoms.get_distances(atom, range(len(atoms)), mic=True))[1]
        atoms.set_distance(atom, nearest, distance, mic=True)
    return atoms


def dimers(elements, cutoff):
    """Far from each other, and from 0.2 Å to beyond the cutoff, for all pairs of elements."""
    atoms = Atoms(cell=[4 * 3 * cutoff] * 3, pbc=True)
    pairs = cycle(combinations_with_replacement(elements, 2))
    for place, length in zip(np.ndindex(4, 4, 4), np.linspace(0.2, 1.05 * cutoff, 64), strict=True):
        start = 3 * cutoff * np.array(place) + 1
        atoms += Atoms(next(pairs), [start, start + length * np.array([2, 3, 6]) / 7])
    return atoms


def assert_agrees(lmp, folder, path, elements, cell, relative=RELATIVE):
    model = deltace.load(path, elements)
    structures = {
        "disordered": disordered(cell),
        "collided": collided(cell),
        "dimers": dimers(elements, model.cutoff),
    }
    job = Job(folder)
    for name, atoms in structures.items():
        job.start(atoms, elements).add(f"pair_style mlip load_from={path}", "pair_coeff * *")
        job.record(name)
    job.run(lmp=lmp)
    for name in structures:
        (peer,), slack = job[name], 0 if name == "disordered" else relative
        symbols = [elements[k - 1] for k in peer.types]
        atoms = Atoms(symbols, peer.positions, cell=peer.cell, pbc=True)
        atoms.calc = deltace.Calculator(model, threads=1)
        assert atoms.get_potential_energies() == pytest.approx(peer.energies, slack, 1e-8)
        errors = np.linalg.norm(atoms.get_forces() - peer.forces, axis=1)
        assert (errors < 1e-6 + slack * np.linalg.norm(peer.forces, axis=1)).all()
        assert np.abs(atoms.get_stress() - peer.stress).max() < 1e-7 + slack * np.ptp(peer.stress)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_potentials(shared, peer_lmp, tmp_path, name):
    folder = shared / "data" / "mtp"
    cells = ase.io.read(folder / "benchmark_cells.xyz", ":")
    (cell,) = (cell for cell in cells if cell.info["potential"] == name)
    elements = cell.info["type_order"].replace(",", " ").split()
    assert_agrees(peer_lmp, tmp_path, folder / name, elements, cell)


@pytest.mark.parametrize("name", ["untrained_level08.almtp", "untrained_level16.almtp"])
def test_published_templates_are_refused(shared, name):
    with pytest.raises(deltace.ModelError, match="untrained template"):
        deltace.load(shared / "data" / "mtp" / name, ["Cu"])


def assert_text_agrees(lmp, folder, text, elements=("Ti", "Al"), **options):
    (folder / "pot.mtp").write_text(text)
    cell = bulk("Al", cubic=True).repeat(2)
    cell.symbols = np.resize(elements, len(cell))
    assert_agrees(lmp, folder, folder / "pot.mtp", elements, cell, **options)


@pytest.mark.parametrize("basis", KINDS)
def test_radial_bases(peer_lmp, tmp_path, basis):
    mtp = RandomMtp(contractions(10), species=2)
    relative = TABULATED if basis == "RBShapeev" else RELATIVE
    if basis == "RBTaylor":
        mtp.radial /= 4.0 ** np.arange(8)
    assert_text_agrees(peer_lmp, tmp_path, mtp.text(basis), relative=relative)


def test_long_radial_basis_with_its_own_scaling(peer_lmp, tmp_path):
    text = RandomMtp(contractions(8), species=2, basis_size=20).text()
    text = text.replace("\tmin", "\tscaling = 0.7\n\tmin")
    assert_text_agrees(peer_lmp, tmp_path, text, relative=TABULATED)


def test_species_out_of_order(peer_lmp, tmp_path):
    text = RandomMtp(contractions(8), species=3).text(labels=[2, 0, 1])
    assert_text_agrees(peer_lmp, tmp_path, text, ("Ti", "Al", "V"))
