"""What fitted models, and those that ship, do far from their data."""

import tomllib
from functools import cache
from itertools import combinations_with_replacement

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from ase.constraints import FixBondLength
from ase.md import VelocityVerlet
from ase.optimize import FIRE
from labelled import emt_frames, labelled

import deltace
from deltace.cli import main
from deltace.fitting.settings import Settings
from deltace.shipped import potential_path

pytestmark = pytest.mark.filterwarnings("ignore:.*Results there are unreliable")

SHIPPED = ["Cu", "Li", "Mo", "Si", "water"]


@cache
def calculator(name):
    if name == "strangers":  # the two elements never meet in the data
        name = deltace.fit([*emt_frames(("Cu",)), *emt_frames(("Au",))], threads=1)
    return deltace.Calculator(name, threads=1)


def dimer(pair, r):
    return Atoms(pair, [[0, 0, 0], [0, 0, r]])


def assert_rises_inwards(energies):
    """From its lowest point, which is not at the end."""
    energies = np.array(energies)
    assert energies.argmin() < 0.8 * len(energies)
    assert np.diff(energies[energies.argmin() :]).min() > -5e-3


@pytest.mark.parametrize("name", [*SHIPPED, "strangers"])
def test_dimers_rise_to_the_zbl_repulsion(name):
    model = calculator(name).model
    for pair in combinations_with_replacement(model.elements, 2):
        distances = np.geomspace(model.cutoff, 0.3, 150)
        assert_rises_inwards(
            [calculator(name).get_potential_energy(dimer(pair, r)) for r in distances]
        )

        # With a third atom near, which would change a many-body energy.
        atoms = dimer(pair, 0.3) + Atoms(pair[:1], [[3.5, 0, 0.15]])
        a, b = atoms.numbers[:2]
        x = 0.3 * (a**0.23 + b**0.23) / 0.4685
        terms = [(0.18175, 3.1998), (0.50986, 0.94229), (0.28022, 0.4029), (0.02817, 0.20162)]
        force = 14.39965 * a * b / 0.3**2 * sum(c * (1 + d * x) * np.exp(-d * x) for c, d in terms)
        assert calculator(name).get_forces(atoms)[1, 2] == pytest.approx(force, rel=0.01)


@pytest.mark.parametrize("name", [*SHIPPED[:4], "strangers"])
@pytest.mark.parametrize("lattice", ["fcc", "bcc", "hcp"])
def test_crystals_rise_under_compression(name, lattice):
    symbol = calculator(name).model.elements[0]
    factor = {"fcc": 2**0.5, "bcc": 2 / 3**0.5, "hcp": 1}[lattice]
    cells = [bulk(symbol, lattice, a=factor * r, covera=1.633) for r in np.geomspace(3.3, 0.4, 50)]
    assert_rises_inwards(
        [calculator(name).get_potential_energy(cell) / len(cell) for cell in cells]
    )


@pytest.mark.parametrize("name", [*SHIPPED[:4], "strangers"])
def test_random_dense_cells_relax_to_nothing_far_below_the_crystal(name):
    crystal = bulk(calculator(name).model.elements[0])
    ground = calculator(name).get_potential_energy(crystal) / len(crystal)
    generator = np.random.default_rng(7)
    for share in np.linspace(0.6, 1, 6):
        edge = (share * 12 * crystal.get_volume() / len(crystal)) ** (1 / 3)
        atoms = Atoms([crystal[0].symbol] * 12, edge * generator.random((12, 3)), cell=[edge] * 3)
        atoms.pbc, atoms.calc = True, calculator(name)
        FIRE(atoms, logfile=None).run(fmax=0.05, steps=150)
        assert atoms.get_potential_energy() / 12 > ground - 0.1


def test_a_fit_to_a_cold_crystal_survives_twice_the_melting_point():
    generator, frames = np.random.default_rng(0), []
    for _ in range(24):
        atoms = bulk("Cu", a=3.85 * generator.normal(1, 0.01), cubic=True).repeat((1, 2, 2))
        atoms.symbols[::2] = "Au"
        atoms.rattle(0.03, rng=generator)
        frames.append(labelled(atoms))
    fitted = deltace.Calculator(deltace.fit(frames, radial_steps=2, threads=1), threads=1)
    cold = min(frame.get_potential_energy() for frame in frames) / 16

    for _ in range(3):
        atoms = frames[0].repeat((2, 1, 1))
        atoms.calc, masses = fitted, atoms.get_masses()[:, None]
        # Half of this goes into the potential energy, and some into melting.
        atoms.set_momenta(generator.normal(size=(32, 3)) * np.sqrt(masses * units.kB * 6000))
        before = atoms.get_total_energy()
        VelocityVerlet(atoms, 3 * units.fs).run(1500)
        assert atoms.get_total_energy() == pytest.approx(before, abs=32 * 3e-3)
        assert atoms.get_potential_energy() / 32 > cold + 0.1
        assert labelled(atoms).get_potential_energy() / 32 < cold + 1.2  # by the truth


def test_bonds_that_never_break_in_the_data_are_hard_to_break(shared):
    frames = ase.io.read(shared / "data" / "training" / "ethanol_train.xyz.gz", ":20")
    rest = frames[0].copy()
    rest.calc = deltace.Calculator(deltace.fit(frames, size="small", radial_steps=0, threads=1))
    FIRE(rest, logfile=None).run(fmax=0.02, steps=300)
    ground, lengths, barriers = rest.get_potential_energy(), rest.get_all_distances(), []
    for i, j in np.argwhere(np.triu(lengths < 1.6, 1)):
        atoms, energies = rest.copy(), []
        atoms.calc = rest.calc
        for stretch in (1.25, 1.5, 1.75):
            atoms.constraints = []
            atoms.set_distance(i, j, stretch * lengths[i, j])
            atoms.constraints = FixBondLength(i, j)
            FIRE(atoms, logfile=None).run(fmax=0.05, steps=80)
            energies.append(atoms.get_potential_energy())
        barriers.append(max(energies) - ground)
    assert len(barriers) == 8
    assert min(barriers) > 1.3  # eV, or 15 kT at 1,000 K


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_potentials_come_with_the_settings_that_made_them(name, capsys):
    path = potential_path(name)
    settings = Settings.from_mapping(tomllib.loads(path.with_suffix(".toml").read_text()))
    assert deltace.load(name).metadata["fit"]["settings"] == settings.as_dict()
    assert main(["potentials", name]) == 0
    assert capsys.readouterr().out == f"{path}\n"


def test_a_file_wins_over_a_shipped_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deltace.load("Li").save("Cu")
    assert deltace.load("Cu").elements == ("Li",)
    with pytest.raises(deltace.ModelError, match="cannot read"):
        deltace.load("Si.dace")
