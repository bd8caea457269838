"""What makes a fit hold on structures that are unlike its data."""

from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111, molecule
from ase.calculators.lj import LennardJones
from labelled import emt_frames, labelled
from test_fit import QUICK, errors
from test_fit_solver import problem, streamed

import deltace
from deltace.data import read_frames
from deltace.fitting.examples import FORCES, label_sizes, subtract
from deltace.fitting.pairs import survey
from deltace.fitting.tuning import Tuner
from deltace.fitting.validation import Validation, with_validated_prior


def tuned(basis, examples):
    tuner = Tuner({}, [False])
    return tuner.improved(basis, tuner.first(basis, streamed(basis, examples)), 4)


def force_errors(basis, solution, examples):
    return label_sizes(subtract(examples, basis.model(solution.weights)))[:, FORCES]


def test_force_errors_are_those_of_fitting_without_each_frame():
    basis, examples = problem()
    examples = [replace(item, weights=np.array([1.0, 1, 0])) for item in examples[:10]]
    solution = tuned(basis, examples)
    solution = replace(solution, precisions=1e3 * solution.bounded_precisions)
    expected = []
    for k, item in enumerate(examples):
        without = replace(solution, equations=streamed(basis, examples[:k] + examples[k + 1 :]))
        expected.extend(force_errors(basis, without, [item]))
    assert Validation(basis, examples).force_errors(solution) == pytest.approx(expected, rel=1e-2)


def test_only_a_prior_that_is_too_weak_is_strengthened():
    basis, examples = problem(count=250)
    generator = np.random.default_rng(0)
    noise = np.r_[np.zeros(7), np.full(36, 0.02)]
    noisy = [replace(e, labels=generator.normal(e.labels, noise)) for e in examples[:20]]
    sound = tuned(basis, noisy)
    assert with_validated_prior(basis, sound, noisy) is sound

    weak = replace(sound, precisions=1e-6 * sound.precisions)
    before, after = (
        force_errors(basis, solution, examples[20:]).mean()
        for solution in (weak, with_validated_prior(basis, weak, noisy))
    )
    assert after < 0.85 * before


def test_pure_metals_and_cold_binaries_carry_over_to_hot_ternaries():
    metals, generator = ("Pd", "Pt", "Au"), np.random.default_rng(0)
    train = [frame for metal in metals for frame in emt_frames((metal,), 16)]
    for k in range(60):
        atoms = bulk("Pd", a=generator.uniform(3.85, 3.95)).repeat(2)
        atoms.symbols = generator.choice(np.delete(metals, k % 3), len(atoms))
        train.append(labelled(atoms))

    model = deltace.fit(train, size="small", radial_steps=2, repair=False, threads=1)
    unseen = emt_frames(metals, 6, seed=1)
    assert errors(model, unseen)[1] < 0.25 * np.std([atoms.get_forces() for atoms in unseen])


def test_terms_that_vanish_by_symmetry_get_no_weight():
    generator, crystals = np.random.default_rng(0), []
    for _ in range(80):
        atoms = bulk("Cu", a=3.6)
        atoms.set_cell(atoms.cell @ generator.normal(np.eye(3), 0.03))
        crystals.append(labelled(atoms))
    model = deltace.fit(crystals, targets=["energy", "stress"], **QUICK)
    assert errors(model, emt_frames(count=4))[1] < 5


def boxed(name, length):
    return Atoms(molecule(name), cell=[length] * 3, pbc=True)


@pytest.mark.parametrize(
    ("atoms", "expected"),
    [
        (molecule("CH3CH2OH"), True),
        (boxed("C6H6", 20), True),
        (boxed("H2O", 3.1), False),
        (bulk("Cs"), False),
        (bulk("Si"), False),
        (fcc111("Cu", (1, 1, 3), vacuum=15), False),
    ],
    ids=["ethanol", "benzene in a box", "dense water", "caesium", "silicon", "slab"],
)
def test_molecules_are_told_from_condensed_matter(atoms, expected):
    frames = read_frames([labelled(atoms, LennardJones())])
    assert survey(frames, np.unique(atoms.numbers).tolist()).is_molecular == expected
