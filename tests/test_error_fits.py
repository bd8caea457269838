"""What fits store of their errors, against refits and against EMT."""

from functools import cache

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from labelled import emt_frames, labelled
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr

import deltace
from deltace.data import read_frames
from deltace.fitting.error_bars.held_back import HeldBack
from deltace.fitting.examples import example
from deltace.posterior import Posterior

ALLOY = ("Cu", "Au")


def fit(frames, **settings):
    return deltace.fit(frames, size="small", threads=1, **{"repair": False} | settings)


@cache
def alloy_model():
    return fit(emt_frames(ALLOY, 40), robust=False)


@cache
def unmixed_model():
    return fit([*emt_frames(("Cu",), 12), *emt_frames(("Au",), 12)])


def arrays(atoms):
    return atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc


def deviations(model, frames):
    """For each frame: true errors of the forces, stated ones, and the energy's over its own."""
    evaluator, bars, found = model.evaluator(), model.error_evaluator(), []
    for atoms in frames:
        energy, _, forces, _, _ = evaluator.compute(*arrays(atoms), False)
        energy_error, force_errors = bars.compute(*arrays(atoms))
        miss = abs(energy - atoms.get_potential_energy()) / energy_error
        found.append((np.abs(forces - atoms.get_forces()), force_errors[:, None], miss))
    return map(np.array, zip(*found, strict=True))


def shaken(frames, spreads):
    rng = np.random.default_rng(0)
    moved = [atoms.copy() for atoms in frames]
    for atoms, spread in zip(moved, spreads, strict=True):
        atoms.positions += spread * rng.normal(size=(len(atoms), 3))
    return [*map(labelled, moved)]


def test_held_back_errors_and_spreads_are_those_of_a_refit():
    rng = np.random.default_rng(0)
    item = example(read_frames(emt_frames()[:1])[0], np.array([2.0, 0.5, 0.0]))
    table, others = rng.normal(size=(len(item.labels), 30)), rng.normal(size=(35, 30))
    balance, labels, change = np.array([9.0, 4.0, 1.0]), rng.normal(size=35), rng.normal(size=30)
    scales = np.repeat([3 * 2 / 12, 0, 2 * 0.5], [1, 6, 36])
    rest = others.T @ others + np.eye(30)
    covariance = np.linalg.inv(rest + (table.T * scales**2) @ table)
    mean = covariance @ (others.T @ labels + (scales**2 * item.labels) @ table)
    root = np.linalg.inv(np.linalg.cholesky(np.linalg.inv(covariance))).T

    errors, members = HeldBack(mean, root, np.eye(30), change, balance, 999).outcome(
        item, table, 99
    )
    used = scales > 0
    refitted = np.linalg.solve(rest, others.T @ labels)
    assert_allclose(errors[used], (item.labels - table @ (refitted + change))[used])
    variances = np.diag(table @ np.linalg.solve(rest, table.T))
    assert_allclose((members[used] ** 2).sum(axis=1), variances[used])
    assert np.isnan(errors[~used]).all()


def test_error_bars_cover_frames_like_the_data_and_are_not_idly_wide():
    true, stated, energies = deviations(alloy_model(), emt_frames(ALLOY, 40, seed=1))
    assert 0.9 < np.mean(true < 2 * stated) < 0.995
    assert np.median(true / stated) > 0.2
    assert np.mean(energies < 2) > 0.85
    assert np.median(energies) > 0.1


@pytest.mark.parametrize("count", [4, 40])
def test_error_bars_grow_with_the_true_error_away_from_the_data(count):
    model = alloy_model() if count == 40 else fit(emt_frames(ALLOY, count))
    frames = shaken(emt_frames(ALLOY, 30, seed=2), np.linspace(0, 0.3, 30))
    true, stated, _ = deviations(model, frames)
    assert np.mean(true < 2 * stated) > 0.8
    assert spearmanr((true**2).sum(axis=(1, 2)), (stated**2).sum(axis=(1, 2)))[0] > 0.8


def test_a_fit_to_energies_states_the_errors_of_its_forces():
    model = fit(emt_frames(count=120), targets=["energy"])
    true, stated, _ = deviations(model, emt_frames(seed=1))
    assert np.mean(true < 2 * stated) > 0.85
    assert np.median(true / stated) > 0.1


def test_a_fit_to_forces_does_not_claim_to_know_the_energy():
    with pytest.warns(UserWarning, match="zero is arbitrary"):
        model = fit(emt_frames(), targets=["forces"])
    _, _, energies = deviations(model, emt_frames(seed=1)[:4])
    assert (energies < 2).all()


def test_an_unseen_pair_is_uncertain_flagged_and_worth_a_label():
    model, mixed, pure = unmixed_model(), emt_frames(ALLOY, 8, seed=1), emt_frames(seed=1)[:8]
    true, stated, energies = deviations(model, mixed)
    assert np.mean(true < 2 * stated) > 0.8
    assert (energies < 2).all()
    assert "far closer" in departure(model, mixed[0])
    posterior = Posterior(model)
    news = [[np.sum(posterior.rows(atoms) ** 2) for atoms in part] for part in (pure, mixed)]
    assert np.median(news[1]) > 100 * np.median(news[0])


def test_a_bond_within_the_repulsion_is_uncertain():
    """The fitted functions are constant there, so the members alone would state no error."""
    for distance in (0.3, 0.8, 1.2):
        dimer = Atoms("Cu2", [[0, 0, 0], [0, 0, distance]])
        forces = unmixed_model().evaluator().compute(*arrays(dimer), False)[2]
        stated = unmixed_model().error_evaluator().compute(*arrays(dimer))[1]
        assert 0.05 < stated[1] / forces[1, 2] < 0.5


def departure(model, atoms):
    evaluator = model.evaluator()
    evaluator.compute(*arrays(atoms), False)
    return evaluator.departure


def test_the_guard_names_each_cause_and_is_silent_on_frames_like_the_data():
    model = unmixed_model()
    assert not any(departure(model, atoms) for atoms in emt_frames(seed=3))
    crystal = bulk("Cu", cubic=True).repeat(2)
    crystal.positions[5] = crystal.positions[4] + [1.3, 0, 0]
    assert departure(model, crystal).startswith("atoms 4 (Cu) and 5 (Cu) are 1.30 Å apart")
    assert "more crowded" in departure(model, bulk("Cu", a=2.75))
    assert "fewer near neighbours" in departure(model, Atoms("Cu"))
    assert not departure(fit(emt_frames(count=8), offsets={"Cu": 3.51}), Atoms("Cu"))


def shares_of_the_data(posterior, frames):
    """Of the precision, by direction. Each site's last two columns are for unknown bonds."""
    ends = np.cumsum([len(site.terms) for site in posterior.basis.core.sites])
    rows = np.delete(np.vstack([*map(posterior.rows, frames)]), [*ends - 1, *ends - 2], axis=1)
    return np.linalg.eigvalsh(rows.T @ rows)


def test_the_posterior_is_that_of_the_fitted_rows():
    """What the data and the prior each add to the precision sums to the identity."""
    model = alloy_model()
    posterior = Posterior(model)
    shares = shares_of_the_data(posterior, emt_frames(ALLOY, 40))
    determined = int(model.metadata["fit"]["choices"]["prior"].split()[1])
    assert shares.sum() == pytest.approx(determined, abs=0.6)
    assert shares.max() == pytest.approx(1, abs=5e-3)
    atoms = emt_frames(ALLOY)[0]
    assert_allclose(posterior.rows(atoms, ["energy"]), posterior.rows(atoms)[:1], atol=1e-8)


def test_a_large_fit_keeps_the_posterior_of_its_simplest_columns(monkeypatch):
    monkeypatch.setattr("deltace.fitting.error_bars.assembly._POSTERIOR_WIDTH", 30)
    frames = emt_frames(ALLOY, 12)
    posterior = Posterior(fit(frames, robust=False, radial_steps=0))
    assert posterior.width == 30 + 4
    assert shares_of_the_data(posterior, frames).max() == pytest.approx(1, abs=5e-3)


def test_a_saved_model_states_the_same_errors(tmp_path):
    alloy_model().save(tmp_path / "model.dace")
    models, atoms = (alloy_model(), deltace.load(tmp_path / "model.dace")), emt_frames(ALLOY)[0]
    assert_array_equal(*(deltace.Calculator(model).get_force_errors(atoms) for model in models))
    assert_array_equal(*(Posterior(model).rows(atoms) for model in models))
