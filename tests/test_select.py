"""Which frames `deltace.select` takes."""

import sys
from tempfile import TemporaryFile

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.data import chemical_symbols
from hypothesis import given
from hypothesis import strategies as st
from labelled import emt_frames, labelled
from lammps_jobs import morse_model

import deltace
from deltace.accuracy import measure_errors
from deltace.data import DataOptions, read_frames
from deltace.posterior import Posterior
from deltace.selection import METHODS
from deltace.selection.farthest import Farthest
from deltace.selection.gain import Gain, information
from deltace.selection.points import Points
from deltace.selection.pool import Pool

QUICK = {"size": "small", "radial_steps": 0, "repair": False, "threads": 1}


def shaken(count, amplitude, seed=0, repeat=(2, 2, 3), strain=0.0):
    rng, frames = np.random.default_rng(seed), []
    for _ in range(count):
        atoms = bulk("Cu", a=3.6 * (1 + strain * rng.normal())).repeat(repeat)
        atoms.positions += amplitude * rng.normal(size=(len(atoms), 3))
        frames.append(atoms)
    return frames


def hot(count, seed=1):
    return shaken(count, 0.15, seed, strain=0.03)


def quick_fit(frames):
    return deltace.fit([labelled(a.copy()) for a in frames], data={"check_labels": False}, **QUICK)


@pytest.fixture(scope="module")
def model():
    return quick_fit(shaken(10, 0.03, seed=9))


@pytest.fixture(params=METHODS)
def chosen(request, model):
    """Selects by one method, and gives the places in the pool."""

    def choose(pool, count, **options):
        options |= {"model": model if request.param == "gain" else None, "threads": 1}
        frames = deltace.select(pool, count, method=request.param, **options)
        return [atoms.info["selected_index"] for atoms in frames]

    return choose


def test_gain_is_the_greedy_choice_by_determinants(model):
    pool = shaken(20, 0.06, strain=0.01)
    posterior = Posterior(model)
    grams = [rows.T @ rows for rows in map(posterior.rows, pool)]
    precision, expected = np.eye(posterior.width) + grams[7], []
    for _ in range(8):
        left = [k for k in range(20) if k not in [7, *expected]]
        expected.append(max(left, key=lambda k: np.linalg.slogdet(precision + grams[k])[1]))
        precision += grams[expected[-1]]
    frames = deltace.select(pool, 8, model=model, train=pool[7])
    assert [atoms.info["selected_index"] for atoms in frames] == expected


@given(st.integers(1, 40), st.integers(1, 40), st.floats(-4, 9))
def test_information_holds_for_rows_of_any_size(count, width, exponent):
    rows = np.random.default_rng(0).normal(size=(count, width)) * 10**exponent
    expected = np.log1p(np.linalg.svd(rows, compute_uv=False) ** 2).sum() / 2
    assert information(rows) == pytest.approx(expected, rel=1e-6, abs=1e-12)


@given(st.integers(0, 100))
def test_farthest_points_are_those_of_scikit_matter(seed):
    from skmatter.sample_selection import FPS

    points = np.random.default_rng(seed).normal(size=(60, 5))
    farthest = Farthest(Points(points, np.full(60, 40.0), np.full(60, 40.0)))
    farthest.cover(points[:3])
    expected = FPS(initialize=[0, 1, 2], n_to_select=20).fit(points).selected_idx_[3:]
    assert farthest.ahead(17) == expected.tolist()


def test_a_few_new_frames_are_found_in_a_long_dull_run(chosen):
    pool = shaken(600, 0.03)
    pool[100:500:100] = hot(4)
    assert len({100, 200, 300, 400} & set(chosen(iter(pool), 6))) >= 3


def test_near_copies_of_a_chosen_frame_wait(chosen):
    pool = [atoms.copy() for atoms in hot(5) for _ in range(8)]
    for seed, atoms in enumerate(pool):
        atoms.rattle(0.002, seed)
    assert sorted(place // 8 for place in chosen(pool, 5)) == [0, 1, 2, 3, 4]


def test_what_is_in_the_training_set_is_not_chosen_again(chosen):
    pool, train = hot(6), hot(4)
    for atoms in train:
        atoms.rattle(0.002)
    assert sorted(chosen(pool, 2, train=train)) == [4, 5]


def test_a_model_does_not_ask_again_for_what_it_was_fitted_to():
    """The training frames come back from DFT reordered and rounded."""
    pool, done = shaken(60, 0.03) + hot(10), [0, 1, 2, 3]
    for _ in range(3):
        train = [pool[k][::-1] for k in done]
        for atoms in train:
            atoms.positions = atoms.positions.round(5)
        frames = deltace.select(pool, 6, model=quick_fit(train))
        done += [atoms.info["selected_index"] for atoms in frames]
    assert len(set(done)) == 22 and set(range(60, 70)) <= set(done)


def test_copies_count_once_and_the_smallest_stands_for_them(chosen):
    pool = []
    for atoms in hot(3):
        turned = atoms[::-1]
        turned.rotate(40, (1, 2, 3), rotate_cell=True)
        pool += [atoms.repeat((2, 1, 1)), atoms, turned, atoms]
    with pytest.warns(UserWarning, match="only 3 distinct frames, of 12"):
        assert sorted(chosen(pool, 5)) == [1, 5, 9]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiny_pools(chosen, count):
    assert sorted(chosen(hot(count), count)) == list(range(count))


def test_later_rounds_repeat_no_frame(chosen):
    assert len(set(chosen(shaken(90, 0.08), 70))) == 70


def test_large_frames_do_not_win_by_size(chosen):
    pool = shaken(6, 0.03, repeat=(6, 6, 6)) + shaken(6, 0.1, repeat=(3, 3, 4), strain=0.01)
    assert min(chosen(pool, 3, train=shaken(2, 0.03, seed=5))) >= 6


def test_the_gain_of_like_frames_does_not_grow_with_their_size(model):
    with TemporaryFile() as spool:
        pool = Pool(spool, DataOptions())
        pool.extend(shaken(4, 0.06, repeat=(3, 3, 4)) + shaken(4, 0.06, repeat=(7, 7, 7)))
        gain, rows = Gain(model, pool), Posterior(model).rows
        gains = [information(gain.candidate(pool[k], rows(pool[k])).rows) for k in range(8)]
    assert np.mean(gains[4:]) == pytest.approx(np.mean(gains[:4]), rel=0.1)


def test_half_the_frames_do_as_well_as_random_ones(chosen):
    pool = shaken(190, 0.03) + hot(10)
    test = read_frames([labelled(atoms) for atoms in hot(10, seed=2)])

    def error(places):
        return measure_errors(quick_fit([pool[k] for k in places]), test).overall.forces.rmse

    random = [error(np.random.default_rng(seed).choice(200, 16, False)) for seed in range(3)]
    assert error(chosen(pool, 8)) < np.median(random)


@pytest.mark.parametrize("elements", [8, 40])
def test_many_elements(elements):
    pool = [bulk("Cu").repeat(2) for _ in range(elements)]
    for atoms, symbol in zip(pool, chemical_symbols[20:], strict=False):
        atoms.symbols[0] = symbol
    assert len(deltace.select(pool, elements)) == elements


def test_lone_atoms_and_molecules_mix_with_crystals():
    pool = [Atoms("H"), molecule("H2O"), molecule("H2"), bulk("Cu")]
    assert len(deltace.select(pool, 4)) == 4


def test_lone_atoms_of_different_elements_differ():
    assert len(deltace.select([Atoms("H"), Atoms("O"), Atoms("C")], 3)) == 3


@pytest.mark.parametrize("targets", [["energy"], ["forces"]])
def test_models_of_one_kind_of_label(targets):
    model = deltace.fit(emt_frames(), targets=targets, **QUICK)
    frames = deltace.select([*shaken(20, 0.02), *shaken(1, 0.25)], 1, model=model)
    assert frames[0].info["selected_index"] == 20


def test_a_model_without_error_bars_leads_to_farthest_points():
    pool = [bulk("Ar", a=a) for a in (5.3, 5.301, 5.302, 4.5)]
    with pytest.warns(UserWarning, match="no error bars"):
        assert deltace.select(pool, 1, model=morse_model())[0].info["selected_index"] == 3
    with pytest.raises(deltace.DeltaceError, match="gain needs a model with error bars"):
        deltace.select(pool, 1, model=morse_model(), method="gain")
    with pytest.raises(deltace.DeltaceError, match="fps uses no model"):
        deltace.select(pool, 1, model=morse_model(), method="fps")


def test_bad_frames_are_named(chosen):
    pool = hot(40)
    pool[35].positions[1] = pool[35].positions[0]
    with pytest.raises(deltace.StructureError, match=r"^structures, frame 35: atom"):
        chosen(pool, 2)
    pool[33].positions[0, 0] = np.nan
    with pytest.raises(deltace.DataError, match="frame 33: a position holds nan"):
        chosen(pool, 2)


def test_an_element_that_the_model_lacks_is_named(model):
    with pytest.raises(deltace.StructureError, match=r"frame 1: .*Au"):
        deltace.select([bulk("Cu"), bulk("Au")], 1, model=model)


@pytest.mark.parametrize(
    ("pool", "count", "options", "message"),
    [
        ([], 1, {}, "no frames"),
        ([3], 1, {}, "paths or ase.Atoms, not int"),
        (bulk("Cu"), 0, {}, "positive whole number"),
        (bulk("Cu"), 0.5, {}, "positive whole number"),
        (bulk("Cu"), 1, {"method": "best"}, "choose from gain, fps, cur"),
    ],
)
def test_bad_arguments(pool, count, options, message):
    with pytest.raises(deltace.DeltaceError, match=message):
        deltace.select(pool, count, **options)


def test_cur_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "skmatter.sample_selection", None)
    with pytest.raises(deltace.DeltaceError, match="pip install skmatter"):
        deltace.select(hot(3), 1, method="cur")
