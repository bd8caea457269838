"""The pieces of a fit, each against a direct calculation."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled import emt_frames
from scipy.linalg import qr, solve_triangular

from deltace.data import read_frames
from deltace.fitting.basis import Basis
from deltace.fitting.equations import Columns, Equations, accumulate, kept_energies
from deltace.fitting.learning import orthonormal_mixing, varied_columns
from deltace.fitting.selection import pruned
from deltace.fitting.settings import Settings
from deltace.fitting.solver import RIDGE, Solution
from deltace.fitting.terms import Channel, lowest_terms
from deltace.fitting.training import Training
from deltace.fitting.tuning import Tuner


def problem(elements=("Cu",), count=60, radials=3):
    training = Training.prepare(read_frames(emt_frames(elements, 40)), Settings())
    degrees = {Channel(l, n): 1.0 + n + l for l in range(3) for n in range(radials)}
    many = lowest_terms(degrees, 4, count, np.inf)
    mixing = orthonormal_mixing(many.channels, {}, training.pairs, 8)
    return Basis(training.pairs, training.pairs.cutoffs(4.8), 12, many, mixing), training.examples


def streamed(basis, examples):
    columns = Columns(basis.design_model())
    return accumulate(columns, examples, kept_energies(examples), 1, lambda _: None)


def test_an_ill_conditioned_basis_predicts_as_with_qr():
    basis, examples = problem(count=400, radials=6)
    evaluator = basis.design_model().evaluator()
    per_atom = np.r_[np.full(7, 1 / 12), np.ones(36)]
    rows = np.vstack([evaluator.design(*e.frame.structure) * per_atom[:, None] for e in examples])
    labels = np.concatenate([e.labels * per_atom for e in examples])
    sizes = np.linalg.norm(rows, axis=0)
    assert np.linalg.cond(rows / sizes) > 1e8  # its square is beyond double precision

    q, r = qr(np.vstack([rows, np.diag(np.sqrt(RIDGE) * sizes)]), mode="economic")
    expected = rows @ solve_triangular(r, labels @ q[: len(labels)])
    equations = streamed(basis, examples)
    solution = Solution(equations, np.arange(basis.width), np.ones(3), np.zeros(basis.width))
    assert np.abs(rows @ solution.weights - expected).max() < 1e-5
    assert np.abs(expected - labels).max() > 1e-4


def test_memory_does_not_grow_with_the_frames():
    basis, examples = problem(count=200)
    peaks = []
    for repeats in (2, 20):
        tracemalloc.start()
        streamed(basis, examples * repeats)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.4 * peaks[0]


@given(st.integers(0, 1000), st.floats(0.1, 100))
def test_the_energy_error_is_that_of_leaving_each_out(seed, weight):
    generator = np.random.default_rng(seed)
    energies, forces = generator.normal(size=(12, 7)), generator.normal(size=(30, 7))

    def solution(rows):
        grams = [np.asfortranarray(part.T @ part) for part in (rows, forces, 0 * forces)]
        equations = Equations(grams, np.array([len(rows), 30.0, 0]), rows)
        return Solution(equations, np.arange(6), np.array([weight, 1, 0]), np.full(6, 0.3))

    left_out = np.abs(
        [
            energies[k] @ np.append(solution(np.delete(energies, k, 0)).weights, -1)
            for k in range(12)
        ]
    )
    capped = np.minimum(left_out, 4 * np.quantile(left_out, 0.8))
    assert solution(energies).errors[0] == pytest.approx(np.sqrt(np.mean(capped**2)))


def test_radial_columns_are_the_derivatives_of_the_results(instruction_set):
    basis, examples = problem(("Cu", "Au"))
    generator = np.random.default_rng(0)
    weights = generator.normal(size=basis.width) * 1e-2
    change = generator.normal(size=(2, len(basis.mixing), 2, basis.resolution))
    structure = examples[1].frame.structure

    def results(step):
        mixing = {
            c: basis.mixing[c] + step * change[:, k] for k, c in enumerate(basis.many.channels)
        }
        evaluator = replace(basis, mixing=mixing).model(weights).evaluator()
        energy, _, forces, virial, _ = evaluator.compute(*structure, False)
        return np.r_[energy, virial, forces.ravel()]

    columns = varied_columns(basis, weights)
    table = columns.arranged(columns.model.evaluator().design(*structure, columns.varied))
    expected = (results(1e-6) - results(-1e-6)) / 2e-6
    found = table[:, basis.width :] @ change.ravel()
    assert found == pytest.approx(expected, abs=1e-5 * np.abs(expected).max())


def test_rows_scale_with_each_atoms_factor(instruction_set):
    basis, examples = problem(("Cu", "Au"))
    generator, structure = np.random.default_rng(0), examples[1].frame.structure
    weights, scales = generator.normal(size=basis.width), generator.random(12)
    energies = basis.model(weights).evaluator().compute(*structure, False)[1]
    design = basis.design_model().evaluator().design
    rows = design(*structure, scales=scales)
    assert rows[0] @ weights == pytest.approx(energies @ scales)
    assert design(*structure, scales=scales, energy_only=True) == pytest.approx(rows[:1])
    assert rows + design(*structure, scales=1 - scales) == pytest.approx(
        design(*structure), abs=1e-7
    )


def test_pruning_beats_keeping_the_lowest_degrees():
    basis, examples = problem(count=200)
    tuner = Tuner({}, [False])
    full = tuner.improved(basis, tuner.first(basis, streamed(basis, examples)), 4)
    chosen = pruned(basis, full, 0.0, 25)
    count = basis.first_many + 25
    lowest = replace(full, columns=full.columns[:count], precisions=full.precisions[:count])
    assert len(chosen.columns) <= count
    assert chosen.errors[1] < lowest.errors[1]
