"""Input nodes and the response of a whole system, against their definition and by differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import random_model, random_response, rattled_alloy
from numpy.testing import assert_allclose
from reference import site_energies
from scipy.stats import ortho_group

import deltace
from deltace import Model, ModelError, _core

ELEMENTS = ("Si", "C")
PROBE = np.random.default_rng(0).normal(size=12)


def arrays(atoms):
    return atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc


def probed(responder, atoms, charge):
    dipole, polarizability, _ = responder.respond(*arrays(atoms), charge)
    return PROBE @ np.append(dipole, polarizability)


def test_site_responses_follow_the_definition(instruction_set):
    model, atoms = random_response(ELEMENTS), rattled_alloy(ELEMENTS)
    by_atom = model.responder(instruction_set=instruction_set).respond(*arrays(atoms), 2.0)[2]
    expected = site_energies(model, atoms, (0, PROBE[:3], PROBE[3:].reshape(3, 3)))
    assert_allclose(by_atom[:, 1:] @ PROBE, expected, atol=1e-10)
    charges = site_energies(model, atoms, (1, np.zeros(3), np.zeros((3, 3))))
    assert_allclose(by_atom[:, 0], charges - charges.mean() + 2 / len(atoms), atol=1e-10)


@pytest.mark.parametrize(
    ("charges", "charge"), [("varying", 1), ("fixed", 0), (None, 0), (None, 1)]
)
def test_coupling_has_the_derivatives_of_the_response(instruction_set, charges, charge):
    responder = random_response(ELEMENTS, charges).responder(instruction_set=instruction_set)
    atoms, rng = rattled_alloy(ELEMENTS), np.random.default_rng(1)
    energy, energies, forces, virial, virials = responder.couple(
        *arrays(atoms), charge, PROBE, True
    )
    assert energy == pytest.approx(probed(responder, atoms, charge)) == energies.sum()
    assert_allclose(forces.sum(axis=0), -charge * PROBE[:3], atol=1e-10)
    assert_allclose(virials.sum(axis=0), virial, atol=1e-9)

    motion, (xx, yy, zz, yz, xz, xy) = rng.normal(size=forces.shape), (voigt := rng.normal(size=6))
    strain = np.array([[2 * xx, xy, xz], [xy, 2 * yy, yz], [xz, yz, 2 * zz]]) / 2

    def moved(step):
        other = atoms.copy()
        other.positions += step * (motion + atoms.positions @ strain)
        other.cell += step * atoms.cell @ strain
        return probed(responder, other, charge)

    slope = -(forces * motion).sum() - virial @ voigt
    assert (moved(1e-6) - moved(-1e-6)) / 2e-6 == pytest.approx(slope, rel=1e-6)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(-2, 2))
def test_responses_follow_rotation_inversion_permutation_and_the_origin(seed, charge):
    responder, rng = random_response(ELEMENTS).responder(), np.random.default_rng(seed)
    atoms = rattled_alloy(ELEMENTS, seed=seed)
    atoms.pbc = False
    turn, shift = ortho_group.rvs(3, random_state=rng), 10 * rng.normal(size=3)
    other = atoms[rng.permutation(len(atoms))]
    other.positions = other.positions @ turn.T + shift
    dipole, polarizability, _ = responder.respond(*arrays(atoms), charge)
    turned = responder.respond(*arrays(other), charge)
    assert_allclose(turned[0], turn @ dipole + charge * shift, atol=1e-9)
    assert_allclose(turned[1], turn @ polarizability @ turn.T, atol=1e-9)


def test_threads_give_the_same_response():
    model, atoms = random_response(ELEMENTS), rattled_alloy(ELEMENTS, repeat=5)
    one, three = (model.responder(threads=threads) for threads in (1, 3))
    assert_allclose(three.respond(*arrays(atoms), 1)[2], one.respond(*arrays(atoms), 1)[2])
    forces = [each.couple(*arrays(atoms), 1, PROBE, False)[2] for each in (one, three)]
    assert_allclose(*forces, atol=1e-11)


def test_design_rows_take_the_probe():
    model, atoms = random_response(ELEMENTS), rattled_alloy(ELEMENTS)
    design = Model.from_sites(model.core.response, {}).evaluator().design
    weights = np.concatenate([site.weights for site in model.core.response])
    factors = (atoms.positions - atoms.positions.mean(axis=0)) @ PROBE[:3]
    rows = design(*arrays(atoms), probe=PROBE, charge_factors=factors) @ weights
    charges = design(*arrays(atoms), by_atom=True, charge_factors=np.ones(len(atoms))) @ weights
    energy, _, forces, *_ = model.responder().couple(*arrays(atoms), 0, PROBE, False)
    assert rows[0] == pytest.approx(energy)
    direct = np.outer(charges - charges.mean(), PROBE[:3])
    assert_allclose(rows[7:].reshape(-1, 3) - direct, forces, atol=1e-10)


def test_a_response_is_saved_with_or_without_a_potential(tmp_path):
    both, atoms = random_response(ELEMENTS), rattled_alloy(ELEMENTS)
    for model in both, Model.from_sites([], {}, response=both.core.response):
        model.save(tmp_path / "model.dace")
        loaded = deltace.load(tmp_path / "model.dace")
        assert loaded.elements == ELEMENTS
        assert probed(loaded.responder(), atoms, 0) == probed(both.responder(), atoms, 0)
    with pytest.raises(ModelError, match="no energies or forces"):
        loaded.evaluator()
    with pytest.raises(ModelError, match="no dipole or polarizability"):
        random_model().responder()
    with pytest.raises(ModelError, match="exactly one input"):
        Model.from_sites([], {}, response=[_without_offset(random_model().core.sites[0])])


def _without_offset(site):
    return _core.Site(site.element, 0, site.bonds, site.nodes, site.terms, site.weights)


@pytest.mark.parametrize("charges", ["varying", "fixed", None])
def test_contents(charges):
    contents = _core.ResponseContents(random_response(ELEMENTS, charges).core)
    assert (contents.charges, contents.varying_charges) == (bool(charges), charges == "varying")
    assert contents.dipole and contents.polarizability
