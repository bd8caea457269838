"""The committee's kernel and the check of limits, against plain evaluations and brute force."""

import re

import numpy as np
import pytest
from ase.neighborlist import neighbor_list
from hypothesis import given, settings
from hypothesis import strategies as st
from models import random_error_bars, random_model, rattled_alloy
from numpy.testing import assert_allclose

from deltace import Model, ModelError, _core
from deltace.summary import describe_model

ELEMENTS = ("Si", "C", "Ge")


def arrays(atoms):
    return atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc


def one_output(committee, output):
    sites = []
    for site in committee.sites:
        own = site.terms[:, 2] == output
        terms = site.terms[own] * [1, 1, 0]
        sites.append(_core.Site(site.element, 0, site.bonds, site.nodes, terms, site.weights[own]))
    return Model.from_sites(sites, {})


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
@pytest.mark.parametrize(("threads", "repeat", "shared"), [(1, 1, True), (3, 5, False)])
def test_error_bars_are_the_spread_of_members_run_apart(instruction_set, threads, repeat, shared):
    model, atoms = random_error_bars(ELEMENTS, shared=shared), rattled_alloy(ELEMENTS, repeat)
    committee = model.core.uncertainty.committee
    own_force, own_energy, *members = (
        one_output(committee, k).evaluator().compute(*arrays(atoms), False) for k in range(4)
    )
    scales = [committee.force_scales[ELEMENTS.index(symbol)] for symbol in atoms.symbols]
    spread = np.sqrt(sum(np.mean(member[2] ** 2, axis=1) for member in members))
    evaluator = model.error_evaluator(threads=threads, instruction_set=instruction_set)
    for _ in range(2):
        energy_error, force_errors = evaluator.compute(*arrays(atoms))
        assert_allclose(force_errors, np.hypot(scales * spread, own_force[1]), rtol=1e-9)
        spread_of_energy = 0.7 * np.hypot(*(member[0] for member in members))
        assert energy_error == pytest.approx(np.hypot(spread_of_energy, own_energy[0]))


def test_error_bars_follow_a_rotated_and_repeated_cell():
    evaluator, atoms = random_error_bars(ELEMENTS).error_evaluator(), rattled_alloy(ELEMENTS)
    energy_error, force_errors = evaluator.compute(*arrays(atoms))
    larger = atoms.repeat((1, 3, 1))
    larger.rotate(40, (1, 2, 3), rotate_cell=True)
    larger_energy_error, larger_force_errors = evaluator.compute(*arrays(larger))
    assert larger_energy_error == pytest.approx(3 * energy_error)
    assert_allclose(larger_force_errors, np.tile(force_errors, 3), rtol=1e-8)
    assert evaluator.compute(*arrays(atoms[:0]))[0] == 0


def test_a_model_without_error_bars_says_so():
    assert not random_model().has_error_bars
    with pytest.raises(ModelError, match="no error bars"):
        random_model().error_evaluator()


def test_a_replaced_response_keeps_the_error_bars():
    assert random_error_bars().replaced(response=[], metadata={}).has_error_bars


def test_a_committee_must_match_the_potential():
    uncertainty = random_error_bars().core.uncertainty
    for other, message in (random_model(("C",)), "elements"), (random_model(cutoff=4), "cutoffs"):
        with pytest.raises(ModelError, match=message):
            Model.from_sites(other.core.sites, {}, uncertainty=uncertainty)


def short_bonds(model, atoms):
    shortest = np.array([limits.shortest for limits in model.core.uncertainty.limits])
    sites = np.array([ELEMENTS.index(symbol) for symbol in atoms.symbols])
    i, j, r = neighbor_list("ijd", atoms, 3.0)
    short = r < shortest[sites[i], sites[j]]
    return set(zip(i[short], j[short], strict=True))


def named_atoms(departure):
    return tuple(map(int, re.findall(r"(\d+) \([A-Z]", departure)))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.booleans(), st.sampled_from(_core.instruction_sets()))
def test_a_short_bond_is_named_if_and_only_if_there_is_one(seed, shared, instruction_set):
    model = random_error_bars(ELEMENTS, 2.2, shared=shared)
    atoms = rattled_alloy(ELEMENTS, 4, seed)
    evaluator = model.evaluator(threads=2, instruction_set=instruction_set)
    evaluator.compute(*arrays(atoms), False)
    if expected := short_bonds(model, atoms):
        assert named_atoms(evaluator.departure) in expected
    else:
        assert not evaluator.departure


@pytest.mark.parametrize("threads", [1, 2])
def test_one_of_many_structures_is_named_with_its_own_atoms(threads):
    structures = [rattled_alloy(ELEMENTS, 2, seed) for seed in range(30)]
    many = random_error_bars(ELEMENTS, 1.5).many_evaluator(threads=threads, skin=0)

    def departure():
        parts = map(np.concatenate, zip(*map(arrays, structures), strict=True))
        many.compute([16] * 30, *parts, range(100, 130))
        return many.departure

    kept = structures[21].copy()
    structures[21].positions[11] = kept.positions[4] + kept.cell[0] + [0, 0, 0.5]
    assert departure().startswith("structure 121: ")
    assert named_atoms(departure()) == (4, 11)
    structures[21] = kept
    assert not departure()


def test_info_says_whether_a_model_has_error_bars():
    model = random_error_bars()
    assert "error bars: yes" in describe_model(model)
    assert "error bars: no" in describe_model(Model.from_sites(model.core.sites, {}))
