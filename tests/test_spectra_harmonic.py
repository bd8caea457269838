"""Harmonic spectra against formulas, sum rules and ASE's finite differences."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.constraints import FixAtoms
from ase.vibrations import Infrared
from ase.vibrations.placzek import PlaczekStatic
from ase.vibrations.raman import StaticRamanCalculator
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from response_cases import only
from scipy.spatial.transform import Rotation
from spectra_cases import (
    CUBIC_ANGSTROM,
    DEPTH,
    KM_PER_MOL,
    LENGTH,
    STIFFNESS,
    bonded,
    water,
    water_modes,
)

from deltace import Calculator, DeltaceError, Model, ModelError, StructureError
from deltace.spectra import Spectrum, harmonic_spectrum
from deltace.spectra.rigid import rigid_motions


@pytest.mark.parametrize("hydrogen", [1.008, 2.014])
def test_two_charges_on_a_spring(hydrogen):
    model = only(bonded("fixed"), "CHARGE")
    atoms = Atoms("HO", [[0, 0, 0], LENGTH * np.array([2, 1, 2]) / 3])
    modes = harmonic_spectrum(model, atoms, masses={"H": hydrogen})
    first, second = Calculator(model).get_charges(atoms)
    reduced = 1 / (1 / hydrogen + 1 / 15.999)
    assert_allclose(modes.wavenumbers, [521.4709 * STIFFNESS * (2 * DEPTH / reduced) ** 0.5], 1e-5)
    slope = (first / hydrogen - second / 15.999) * reduced
    assert abs(slope) > 0.01
    assert_allclose(modes.infrared, [KM_PER_MOL * slope**2 / reduced], 1e-5)
    assert not atoms.has("masses")


def test_against_the_finite_differences_of_ase(tmp_path):
    modes = harmonic_spectrum(bonded(), water(), relax=True, masses={1: 2.014})
    atoms = modes.atoms.copy()
    atoms.calc = calculator = Calculator(bonded())
    infrared = Infrared(atoms, name=tmp_path / "ir", delta=1e-4)
    infrared.run()
    assert_allclose(modes.wavenumbers, infrared.get_frequencies()[6:].real, 1e-5)
    assert_allclose(modes.infrared, 42.2561 * infrared.intensities[6:], 1e-4)

    options = {"name": str(tmp_path / "raman"), "delta": 1e-4}
    StaticRamanCalculator(atoms, lambda: calculator.get_polarizability, **options).run()
    raman = PlaczekStatic(atoms, **options)
    assert_allclose(modes.raman, raman.get_absolute_intensities()[6:], 1e-4)
    tensors = raman.electronic_me_Qcc()[6:].real
    assert_allclose(abs(modes.raman_tensors) * CUBIC_ANGSTROM, abs(tensors), 1e-3, 1e-4)


def test_depolarization_is_that_of_an_average_over_orientations():
    modes, turns = water_modes(), Rotation.create_group("I").as_matrix()  # exact up to rank 5
    turned = np.einsum("rab,mbc,rdc->mrad", turns, modes.raman_tensors, turns)
    across, along = (turned[..., 0, 1] ** 2).sum(axis=1), (turned[..., 0, 0] ** 2).sum(axis=1)
    assert_allclose(modes.depolarization, across / along, 1e-9)
    assert modes.depolarization.max() == pytest.approx(0.75)


@settings(max_examples=10)
@given(st.integers(0, 2**30))
def test_place_order_and_box_make_no_difference(seed):
    rng, modes = np.random.default_rng(seed), water_modes()
    atoms = modes.atoms[rng.permutation(3)]
    atoms.positions = Rotation.random(random_state=rng).apply(atoms.positions)
    atoms.cell, atoms.pbc = [[12, 0, 0], [3, 11, 0], [-2, 1, 13]], rng.random(3) < 0.7
    atoms.wrap()
    found = harmonic_spectrum(bonded(), atoms)
    for name in "wavenumbers", "infrared", "raman":
        assert_allclose(getattr(found, name), getattr(modes, name), 1e-6)


def test_a_linear_molecule_keeps_both_bends_and_obeys_mutual_exclusion():
    atoms = Atoms("OHH", [[0, 0.05, 0], [1, 0, 0], [-1, 0, 0]])
    modes = harmonic_spectrum(bonded(apart=2.4), atoms, relax=True)
    assert len(modes.wavenumbers) == 4
    assert modes.wavenumbers[0] == pytest.approx(modes.wavenumbers[1], 1e-5)
    is_raman = modes.raman > 1e-6 * modes.raman.max()
    assert is_raman.sum() == 1
    assert_allclose(modes.displacements[is_raman, 0], 0, atol=1e-5)
    assert (modes.infrared > 1e-6 * modes.infrared.max()).tolist() == (~is_raman).tolist()
    assert np.isnan(modes.depolarization).tolist() == (~is_raman).tolist()


def test_a_crystal_obeys_the_sum_rule_and_shows_only_its_modes_at_gamma():
    model, cell = bonded("fixed"), bulk("HO", "rocksalt", 2.1)
    small = harmonic_spectrum(model, cell)
    born = Calculator(model).get_born_effective_charges(cell)
    total = KM_PER_MOL * ((born**2).sum(axis=(1, 2)) / cell.get_masses()).sum()
    assert_allclose(small.infrared, [total / 3] * 3, 1e-5)
    large = harmonic_spectrum(model, cell.repeat(2), allow_imaginary=True)
    assert len(large.wavenumbers) == 45
    assert_allclose(large.wavenumbers[large.infrared > 1e-6 * total], small.wavenumbers)
    assert_allclose(large.broadened().absorption.max(), small.broadened().absorption.max())


@pytest.mark.parametrize(
    ("lengths", "held", "count"),
    [
        ((9, 9, 9), [], 6),
        ((3, 9, 9), [], 4),
        ((3, 3, 9), [], 3),
        ((9, 9, 9), [0], 3),
        ((9, 9, 9), [0, 1], 1),
        ((3, 3, 3), [0], 0),
    ],
)
def test_the_rigid_motions_of_molecules_chains_and_slabs(lengths, held, count):
    atoms = Atoms(water(), cell=lengths, pbc=True)
    atoms.wrap()
    motions = rigid_motions(atoms, 3.2, ~np.isin(range(3), held))
    assert motions.shape == (9 - 3 * len(held), count)


def test_fixed_atoms_are_as_infinitely_heavy_ones():
    atoms = water_modes().atoms.copy()
    heavy = harmonic_spectrum(bonded(), atoms, masses={"O": 1e6})
    atoms.set_constraint(FixAtoms([0]))
    fixed = harmonic_spectrum(bonded(), atoms)
    assert_allclose(fixed.wavenumbers, heavy.wavenumbers, 1e-5)
    assert_allclose(fixed.infrared, heavy.infrared, 1e-4)


def test_two_distant_molecules_have_twice_the_modes():
    one = water_modes()
    both = one.atoms + one.atoms
    both.positions[3:] += 20
    assert_allclose(harmonic_spectrum(bonded(), both).wavenumbers, one.wavenumbers.repeat(2))


def test_neither_forces_nor_a_saddle_pass_silently():
    stretched = water()
    stretched.positions *= 1.01
    with pytest.raises(StructureError, match=r"not relaxed.*atom 0 feels.*relax=True"):
        harmonic_spectrum(bonded(), stretched)
    straight = Atoms("OHH", [[0, 0, 0], [1, 0, 0], [-1, 0, 0]])
    with pytest.raises(StructureError, match="2 of its 4 frequencies are imaginary"):
        harmonic_spectrum(bonded(), straight, relax=True)
    saddle = harmonic_spectrum(bonded(), straight, relax=True, allow_imaginary=True)
    assert (saddle.wavenumbers < 0).sum() == str(saddle).count("i ") == 2
    assert saddle.broadened().area("infrared") == pytest.approx(saddle.infrared[2:].sum())


@pytest.mark.parametrize("width", [0.5, 10, 1000])
def test_broadening_keeps_the_areas(width):
    curves = water_modes().broadened(width)
    for kind in "infrared", "raman_isotropic", "raman":
        assert curves.area(kind) == pytest.approx(getattr(water_modes(), kind).sum())


def test_the_cross_section_against_the_formula_in_cgs():
    grid, one = np.array([0, 200.0, 2331, 30_000]), np.ones(4)
    parts = {"raman_isotropic": 15 * one, "raman_anisotropic": 5 * one}
    spectrum = Spectrum(wavenumbers=grid, intensities=parts, volume=None, resolution=1)
    shifts, activity = grid[1:3], 20e-32 / 1.660539e-24
    expected = 2 * np.pi**2 * 6.62607e-27 / (45 * 2.997925e10 * shifts) * activity
    expected *= (1e7 / 514.5 - shifts) ** 4 / (1 - np.exp(-1.438777 * shifts / 300))
    assert_allclose(spectrum.raman_cross_section(514.5, 300), [np.nan, *expected, np.nan], 1e-5)


def test_what_cannot_have_a_spectrum():
    core, atoms = bonded().core, water_modes().atoms
    with pytest.raises(ModelError, match="with a dipole or a polarizability"):
        harmonic_spectrum(Model.from_sites(core.sites, {}), atoms)
    with pytest.raises(ModelError, match="needs a potential"):
        harmonic_spectrum(Model.from_sites([], {}, response=core.response), atoms)
    with pytest.raises(DeltaceError, match="do not include a field"):
        harmonic_spectrum(Calculator(bonded(), field=(0, 0, 1e-6)), atoms)
    with pytest.raises(StructureError, match="nothing vibrates"):
        harmonic_spectrum(bonded(), Atoms("O"))
    with pytest.raises(DeltaceError, match="no atom is free"):
        harmonic_spectrum(bonded(), Atoms())
    for masses in {"D": 2}, {3: 2}, {"H": 0}, {"H": "2"}, [1, 2, 3]:
        with pytest.raises(DeltaceError, match="mass"):
            harmonic_spectrum(bonded(), atoms, masses=masses)
    with pytest.raises(DeltaceError, match="without a polarizability"):
        _ = harmonic_spectrum(only(bonded(), "DIPOLE"), atoms).raman
