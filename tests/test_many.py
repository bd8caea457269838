"""Many structures in one call, against the same structures one at a time."""

import copy
import pickle

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.calculator import PropertyNotImplementedError
from ase.constraints import FixAtoms
from ase.mep import NEB, DyNEB
from ase.optimize import FIRE
from hypothesis import given
from hypothesis import strategies as st
from models import random_model, rattled_alloy

from deltace import Calculator, DeltaceError, StructureError, calculator
from deltace.many import portions

ELEMENTS = ("Si", "C", "Ge")


@pytest.fixture(scope="module")
def model():
    return random_model(ELEMENTS, 3, 6)


def assorted(seed):
    """Empty, tiny or large; periodic along any vectors; perhaps without a cell, or far away."""
    rng = np.random.default_rng(seed)
    atoms = rattled_alloy(rng.permutation(ELEMENTS), int(rng.choice([1, 1, 1, 2, 2, 5])), seed)
    atoms.pbc = rng.random(3) < 0.7
    if rng.random() < 0.3:
        atoms = atoms[: rng.integers(4)]
    if rng.random() < 0.2:
        atoms.pbc, atoms.cell = False, None
        atoms.positions += 1e6
    return atoms


def assert_as_one_by_one(model, structures, results):
    single = Calculator(model, threads=1)
    for atoms, result in zip(structures, results, strict=True):
        single.calculate(atoms)
        assert result.keys() == single.results.keys()
        for name, value in single.results.items():
            np.testing.assert_allclose(result[name], value, rtol=1e-12, atol=1e-11, err_msg=name)


@given(st.lists(st.integers(0, 10**6), max_size=30), st.sampled_from([1, 2, 5]))
def test_any_mixture_gives_the_results_of_single_calls(model, seeds, threads):
    structures = [assorted(seed) for seed in seeds]
    many = Calculator(model, threads=threads)
    for _ in range(3):  # lists without a skin, with one, and kept
        for atoms in structures:
            atoms.rattle(0.02, seed=len(seeds))
        results = many.calculate_many(structures)
    assert_as_one_by_one(model, structures, results)
    assert_as_one_by_one(model, structures[::-2], many.calculate_many(structures[::-2]))


def test_every_instruction_set_joins_structures(model, instruction_set):
    structures = [assorted(seed) for seed in range(12)]
    assert_as_one_by_one(model, structures, Calculator(model).calculate_many(structures))


def test_results_repeat_exactly(model):
    structures = [assorted(seed) for seed in range(60)]
    runs = [Calculator(model, threads=4).calculate_many(structures) for _ in range(5)]
    assert len({pickle.dumps(results) for results in runs}) == 1


def test_lists_are_kept_until_the_skin_is_used_up(model):
    structures = [rattled_alloy(ELEMENTS, 2, seed) for seed in range(6)]
    many = Calculator(model, threads=2)
    builds = []
    for _ in range(30):
        structures[2].positions[0, 0] += 0.04
        structures[4].set_cell(0.992 * structures[4].cell, scale_atoms=True)
        assert_as_one_by_one(model, structures, many.calculate_many(structures))
        builds.append(many._many_evaluator.list_builds)
    assert builds[1:10] == [12] * 9
    assert 12 < builds[-1] < 18


def test_a_generator_may_yield_one_changing_structure(model, monkeypatch):
    monkeypatch.setattr(calculator, "PORTION", 4)

    def scan():
        atoms = bulk("Si")
        for _ in range(10):
            atoms.set_cell(1.01 * atoms.cell, scale_atoms=True)
            yield atoms

    copies = [atoms.copy() for atoms in scan()]
    assert_as_one_by_one(model, copies, Calculator(model).calculate_many(scan()))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Atoms("SiCGe", [[0, 0, 0], [2, 0, 0], [2, 0, 0]]), r"atoms 1 \(C\) and 2 \(Ge\) coincide"),
        (Atoms("SiAu", [[0, 0, 0], [2, 0, 0]]), r"atom 1 \(Au\) is not an element"),
        (Atoms("SiC", [[0, 0, 0], [np.nan, 0, 0]]), r"atom 1 \(C\) has the coordinate nan"),
        (Atoms("Si", pbc=True), "cell vector 0 is periodic"),
        (bulk("Si").repeat(6) + Atoms("C"), r"atoms 0 \(Si\) and 432 \(C\) coincide"),
    ],
)
def test_errors_name_the_structure_and_atoms(model, monkeypatch, bad, message, threads):
    monkeypatch.setattr(calculator, "PORTION", 100)
    good = [rattled_alloy(ELEMENTS, 1), Atoms()] * 70
    many = Calculator(model, threads=threads)
    with pytest.raises(StructureError, match=f"^structure 140: {message}"):
        many.calculate_many([*good, bad, *good, bad])
    assert_as_one_by_one(model, good, many.calculate_many(good))


def test_a_single_structure_is_refused(model):
    with pytest.raises(DeltaceError, match="list of structures"):
        Calculator(model).calculate_many(bulk("Si"))


def band():
    images = [rattled_alloy(ELEMENTS, 2) for _ in range(6)]
    for step, image in enumerate(images):
        image.positions[3] += 0.1 * step
        image.set_constraint(FixAtoms([0]))
    return images


@pytest.mark.parametrize(("kind", "parallel"), [(NEB, False), (NEB, True), (DyNEB, False)])
def test_an_attached_band_moves_as_with_separate_calculators(model, kind, parallel):
    together, apart = band(), band()
    parent = Calculator(model)
    parent.attach(together)
    for image in apart:
        image.calc = Calculator(model)
    for images in together, apart:
        neb = kind(images, method="improvedtangent", climb=True, parallel=parallel)
        FIRE(neb, logfile=None, dt=0.03).run(1e-9, steps=6)
    assert np.abs(apart[2].positions - band()[2].positions).max() > 1e-3
    for ours, theirs in zip(together, apart, strict=True):
        np.testing.assert_allclose(ours.positions, theirs.positions, atol=1e-10)
    assert parallel or parent._evaluator.list_builds == 0


def test_an_image_calculator_is_a_whole_calculator(model):
    images, single = band(), Calculator(model)
    Calculator(model).attach(images)
    images[0].get_forces()
    for image in (
        images[1],
        copy.deepcopy(images)[2],
        pickle.loads(pickle.dumps(images[3].calc))._band[3],
    ):
        image.rattle(0.01)
        np.testing.assert_allclose(image.get_forces()[1:], single.get_forces(image)[1:], atol=1e-11)
        np.testing.assert_allclose(image.get_stresses(), single.get_stresses(image), atol=1e-11)
    stranger = Atoms("SiC", [[0, 0, 0], [2, 0, 0]], calculator=images[4].calc)
    assert stranger.get_potential_energy() == pytest.approx(single.get_potential_energy(stranger))
    with pytest.raises(PropertyNotImplementedError):
        stranger.get_stress()
    images[5].positions[1] = images[5].positions[2]
    with pytest.raises(StructureError, match="structure 5: atoms 1"):
        images[5].get_forces()


def test_a_long_stream_of_large_structures_is_taken_in_portions():
    state = (b"", bytes(20_000_000), b"", b"", 0.0)
    assert [len(portion) for portion in portions([state] * 7, 100)] == [3, 3, 1]
    assert [len(portion) for portion in portions([state] * 4, 2)] == [2, 2]


def test_a_file_name_is_no_list_of_structures():
    with pytest.raises(DeltaceError, match="not a single str"):
        Calculator(random_model()).calculate_many("frames.xyz")
