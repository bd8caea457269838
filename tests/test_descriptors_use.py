"""Descriptors as a user meets them: the array, many structures, bad input and the report's map."""

import pickle
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from conftest import ROOT
from labelled import emt_frames, labelled
from models import random_model, random_response, rattled_alloy
from numpy.testing import assert_allclose, assert_array_equal

import deltace
from deltace import DeltaceError, Describer, StructureError, describe
from deltace.accuracy import measure_errors
from deltace.data import Frame, read_frames
from deltace.report import data_map

WATER, ETHANOL = molecule("H2O"), molecule("CH3CH2OH")
PAIR = ("Si", "C")


def test_the_result_is_an_array_with_labels():
    features = describe([WATER, Atoms(), ETHANOL], order=3)
    assert isinstance(features, np.ndarray)
    assert features.shape == (12, len(set(features.columns))) == (12, len(features.labels))
    assert_array_equal(features.structure, [0] * 3 + [2] * 9)
    assert_array_equal(features.numbers, [*WATER.numbers, *ETHANOL.numbers])
    for derived in (features[1:], features[:, ::-1], 2 * features, features.mean(axis=0)):
        assert type(derived) is np.ndarray
    assert not hasattr(features.T, "columns")
    assert isinstance(features.sum(), float)
    with pytest.raises(AttributeError, match="position_gradients=True"):
        _ = features.position_gradients


def test_labels_say_what_a_column_multiplies():
    features = describe(ETHANOL)
    named = dict(zip(features.columns, np.asarray(features).T, strict=True))
    assert_allclose(named["H.n1.l0 O.n3.l0"], np.sqrt(2) * named["H.n1.l0"] * named["O.n3.l0"])
    vectors = describe(ETHANOL, degree=1, order=1)
    left, right = (vectors[:, :, vectors.columns == name] for name in ("C.n2.l1", "O.n0.l1"))
    assert_allclose(named["C.n2.l1 O.n0.l1"], np.sqrt(2 / 3) * (left * right).sum(axis=(1, 2)))
    (label,) = features.labels[features.columns == "C.n2.l1 O.n0.l1"]
    assert [label[key].tolist() for key in ("element", "n", "l")] == [["C", "O"], [2, 0], [1, 1]]


@pytest.mark.parametrize("elements", ["O H C", "c,h,o", [8, 1, 6, 6], {"H", "C", "O"}])
def test_given_elements_fix_the_columns(elements):
    wide, narrow = describe(WATER, elements=elements), describe(WATER)
    assert_array_equal(wide.columns, describe(ETHANOL).columns)
    has_carbon = (wide.labels["element"] == "C").any(axis=1)
    assert not wide[:, has_carbon].any()
    assert_array_equal(wide.columns[~has_carbon], narrow.columns)
    assert_allclose(wide[:, ~has_carbon], narrow, atol=1e-14)


@pytest.mark.parametrize("model", [None, random_model(PAIR, 3, 5)], ids=["free", "model"])
def test_many_at_once_equal_one_by_one_on_any_threads(model):
    options = {} if model else {"elements": PAIR, "radial": 2, "angular": 2}
    small = [rattled_alloy(PAIR, 1 + seed % 2, seed) for seed in range(30)]
    structures = [*small[:9], rattled_alloy(PAIR, 6), Atoms(), *small[9:]]
    one, three = (Describer(model, threads=threads, **options) for threads in (1, 3))
    wanted = {"position_gradients": True, "strain_gradients": True}
    singly = [one(atoms, **wanted) for atoms in structures]
    serial, parallel = one(structures, **wanted), three(iter(structures), **wanted)
    assert_allclose(serial, np.concatenate(singly), atol=1e-12)
    assert_array_equal(parallel, serial)
    for name in wanted:
        expected = np.concatenate([getattr(part, name) for part in singly])
        assert_allclose(getattr(serial, name), expected, atol=1e-12)
        assert_array_equal(getattr(parallel, name), getattr(serial, name))

    shares = [
        [part[atoms.symbols == symbol].sum(axis=0) / max(len(atoms), 1) for symbol in one.elements]
        for part, atoms in zip(singly, structures, strict=True)
    ]
    assert_allclose(three.means(structures, by_element=True), shares, atol=1e-12)
    assert_allclose(three.means(structures), np.sum(shares, axis=1), atol=1e-12)


def stretching(count):
    """One Atoms, moved between yields."""
    atoms = Atoms("H2", [[0, 0, 0], [0, 0, 1]])
    for step in range(count):
        atoms.positions[1, 2] = 1 + step * 1e-4
        yield atoms


def test_streaming_takes_constant_memory_and_counts_through_portions():
    describer = Describer(elements="H")
    tracemalloc.start()
    try:
        firsts = np.hstack([m[:, 0].copy() for m in describer.stream_means(stretching(30_000))])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(firsts) == 30_000
    assert (np.diff(firsts) < 0).all()
    assert peak < 30_000 * describer.shape[0] * 8 * 0.8
    with pytest.raises(StructureError, match=r"structure 9000: atom 0 \(O\)"):
        describer.means([*stretching(9000), WATER])


def test_nothing_gives_no_rows():
    describer = Describer(elements="H", degree=1)
    assert describer([], position_gradients=True).shape == (0, *describer.shape)
    assert describer.means([]).shape == (0, *describer.shape)


def test_pickling():
    describer = pickle.loads(pickle.dumps(Describer(elements="H O", order=3)))
    features = describe(WATER, order=3, strain_gradients=True)
    assert_array_equal(describer(WATER), features)
    again = pickle.loads(pickle.dumps(features))
    assert_array_equal(again.columns, features.columns)
    assert_array_equal(again.strain_gradients, features.strain_gradients)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_max": 4}, "'n_max' is not an option"),
        ({"order": 5}, "order must be a whole number from 1 to 4"),
        ({"order": True}, "order must be"),
        ({"radial": 2.5}, "radial must be"),
        ({"radial": "8"}, "radial must be"),
        ({"radial": (4, 4, 4)}, "one for each order"),
        ({"angular": 13}, "angular must be"),
        ({"cutoff": float("nan")}, "cutoff must be"),
        ({"width": -0.5}, "width must be"),
        ({"taper": 6}, "taper must be"),
        ({"degree": -1}, "degree must be"),
        ({"parity": 1}, 'parity must be "even" or "odd"'),
        ({"parity": "odd"}, "no features of degree 0 and odd parity"),
        ({"threads": 0}, "threads must be"),
        ({"elements": "H Qq"}, "'Qq' is not a chemical symbol"),
        ({"elements": []}, "no elements"),
        ({"elements": "H"}, r"structure 0: atom 0 \(O\) is not an element of the basis"),
        ({"order": 4, "radial": 64, "angular": 12}, "features for each atom, and the limit is"),
        ({"model": "water", "cutoff": 4}, "a model has its own basis"),
        ({"model": 5.0}, "model must be"),
        ({"model": "water", "degree": 12}, "no features of degree 12"),
        ({"model": random_model(), "elements": "H O"}, "the model is for Si"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(DeltaceError, match=message):
        describe(WATER, **options)


@pytest.mark.parametrize(
    ("structures", "message"),
    [
        ("train.xyz", "ase.io.read"),
        (None, "structures must be"),
        ([WATER, "H2O"], "structure 1 is a str"),
        ([WATER, WATER + WATER[1]], r"structure 1: atoms 1 \(H\) and 3 \(H\) coincide"),
        ([WATER, Atoms("H", [[0, np.nan, 0]])], "structure 1: atom 0 .* finite"),
        ([WATER, Atoms("H", pbc=True)], "structure 1: cell vector 0"),
    ],
)
@pytest.mark.parametrize("gradients", [False, True])
def test_bad_structures(structures, message, gradients):
    with pytest.raises(DeltaceError, match=message):
        describe(structures, position_gradients=gradients)


def test_what_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("deltace.descriptors.describer.memory_limit", lambda: 10**9)
    describer, crystal = Describer(elements="Cu Ni Al Ag"), bulk("Cu").repeat(10)
    assert len(describer(crystal)) == 1000
    with pytest.raises(DeltaceError, match=r"gradients for 43,000 pairs, need 2\.\d GB"):
        describer(crystal, position_gradients=True)
    with pytest.raises(DeltaceError, match=r"100,000 atoms need 1\.\d GB"):
        describer([crystal] * 100)
    with pytest.raises(DeltaceError, match="the means of 100,000 structures"):
        describer.means([crystal] * 100_000)


def test_the_manuals_examples_run():
    text = (ROOT / "docs" / "descriptors.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    names = {}
    for example in examples:
        exec(example, names)
    assert names["forces"].shape == (12, 3)
    assert_allclose(names["forces"].sum(axis=0), 0, atol=1e-10)


def map_of(atoms, model=None):
    model = model or deltace.load("Cu")
    return data_map.data_map(model, {"train": measure_errors(model, read_frames(atoms))})


def test_the_map_keeps_unlike_groups_apart_and_shows_their_errors():
    frames = []
    for k, (structure, a) in enumerate([("fcc", 3.6), ("bcc", 2.87)] * 6):
        atoms = bulk("Cu", structure, a).repeat(2)
        atoms.rattle(0.02, seed=k)
        atoms.info["config_type"] = structure
        frames.append(labelled(atoms))
    by_group, _, by_forces, *_ = map_of(frames).axes
    first = by_group.collections[0].get_offsets()[:, 0]
    assert abs(first[::2].mean() - first[1::2].mean()) > 5 * (first[::2].std() + first[1::2].std())
    calculator = deltace.Calculator("Cu")
    errors = [np.sqrt(np.mean((calculator.get_forces(f) - f.get_forces()) ** 2)) for f in frames]
    assert_allclose(by_forces.collections[-1].get_array(), 1e3 * np.sort(errors))


@pytest.mark.parametrize("count", [1, 2])
def test_the_map_of_too_few_frames(count):
    points = map_of(emt_frames()[:count]).axes[0].collections[0].get_offsets()
    assert np.isfinite(points).all()
    assert len(points) == count


def test_the_map_of_a_large_set_is_a_sample_with_the_worst_frame(monkeypatch):
    monkeypatch.setattr(data_map, "_MOST_FRAMES", 100)
    model = deltace.load("Cu")
    frames = list(read_frames(emt_frames())) * 30
    frames[333] = replace(frames[333], forces=frames[333].forces + 50)
    figure = data_map.data_map(model, {"train": measure_errors(model, frames)})
    shades = figure.axes[2].collections[-1].get_array()
    assert len(shades) == 100
    assert shades.max() == pytest.approx(50e3, rel=0.01)


def test_the_map_for_a_response_alone():
    model = deltace.Model.from_sites([], {}, response=random_response(PAIR).core.response)
    clusters = [rattled_alloy(PAIR, seed=seed) for seed in range(5)]
    frames = [
        Frame(a.numbers, a.positions, np.zeros((3, 3)), np.zeros(3, bool), dipole=np.ones(3))
        for a in clusters
    ]
    by_group, by_error, _ = data_map.data_map(model, {"test": measure_errors(model, frames)}).axes
    assert np.ptp(by_group.collections[0].get_offsets(), axis=0).min() > 0.1
    assert by_error.get_title() == "Error of the dipole"


def test_a_response_alone_is_no_basis():
    model = deltace.Model.from_sites([], {}, response=random_response(PAIR).core.response)
    with pytest.raises(DeltaceError, match="only a response"):
        Describer(model)
