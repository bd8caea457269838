"""Puts the dipoles of cells on one branch, and finds the whole charges of ions that need them.

A label is known only up to e times a lattice vector. With a tiny model of bond dipoles that is an
integer least-squares problem. It is solved as in satellite navigation: the label that is predicted
best is rounded first, and sharpens the prediction of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from ase.data import chemical_symbols

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.graph import Graph
from deltace.data.frame import Frame
from deltace.data.probe import rms
from deltace.errors import DataError
from deltace.fitting.pairs import Pairs
from deltace.fitting.response.examples import DipoleExample
from deltace.model import Model

_FUNCTIONS = 6  # for each pair of elements
_NOISES = (0.01, 0.03, 0.1)  # of the tiny model, in e Å for the root of the number of atoms
_BORN_NOISE = 0.5  # e
_POOL, _ROUNDED, _BORN_ROWS = 3000, 400, 3000  # rows
_BEAM = 500
_FIRST_JUMP = 10.0  # the cost, as χ², of not taking the labels as they are
_WORST_ROW = 16.0  # χ²
_NEEDED = 0.35  # whole charges must leave at most this share of the error
_RESOLVED = 0.15  # quanta of error; labels at random have 0.29
_MOST_GUESSES = 20_000
_NOBLE_NUMBERS = np.array([0, 2, 10, 18, 36, 54, 86, 118])


def _bond_dipoles(inner: float, cutoff: float, r: Floats) -> Floats:
    """In e Å, as large as they are likely to be."""
    r = np.maximum(r, inner / 2)[:, None]
    x, k = np.log(r / inner) / np.log(cutoff / inner), np.arange(_FUNCTIONS)
    return np.asarray(
        (inner / r) ** 2 * (1 - (r / cutoff) ** 2) ** 2 * np.cos(np.pi * k * x) / (1 + k)
    )


def _tiny_model(pairs: Pairs) -> Model:
    """Each bond of unlike atoms counts once; between like atoms the two ends would cancel."""
    graph, sites, count = Graph(), [], len(pairs.numbers)
    field = graph.input(_core.Input.DIPOLE)
    nodes = [[graph.density(1, (other, k)) for k in range(_FUNCTIONS)] for other in range(count)]
    for centre, symbol in enumerate(pairs.symbols):
        bonds = []
        for other, inner in enumerate(pairs.inner[centre]):
            cutoff = inner + 3.0
            functions = partial(_bond_dipoles, inner, cutoff)
            bonds.append(Radials(functions, [*enumerate(nodes[other])], cutoff, [inner / 2]))
        terms = [
            Term(node, field)
            for own in nodes[centre + 1 :] or nodes[:1] * (count == 1)
            for node in own
        ]
        sites.append(build_site(symbol, graph, dict.fromkeys(terms, 0.0), bonds))
    return Model.from_sites(sites, {})


def _oxidation_states(number: int) -> range:
    lower, upper = _NOBLE_NUMBERS[np.searchsorted(_NOBLE_NUMBERS, number) - 1 :][:2]
    lacking = upper - number
    return range(
        -lacking if lacking <= 4 else 0,
        min(number - lower, 6) + 1 if lacking else 1,
    )


def _whole_charges(pairs: Pairs, cells: Sequence[Frame]) -> Floats:
    """By [guess, element]: the smallest oxidation states that give every cell its total charge."""
    counts = np.array([[*pairs.composition(frame), -frame.charge] for frame in cells])
    guesses = np.zeros((1, 0))
    for number in pairs.numbers:
        states = np.array(_oxidation_states(number))
        guesses = np.column_stack([guesses.repeat(len(states), 0), np.tile(states, len(guesses))])
        guesses = guesses[np.argsort((guesses**2).sum(axis=1), kind="stable")[: 5 * _MOST_GUESSES]]
    for row in np.unique(counts, axis=0):
        guesses = guesses[np.abs(guesses @ row[:-1] + row[-1]) < 1e-6]
    return guesses[:_MOST_GUESSES]


class _Rows(NamedTuple):
    """labels ≈ features @ weights + ions @ charges, give or take noise times the scale."""

    features: Floats
    ions: Floats
    labels: Floats
    scales: Floats

    @classmethod
    def stacked(cls, parts: Sequence[Floats], width: int, elements: int) -> Self:
        table = np.vstack([np.zeros((0, width + elements + 2)), *parts])
        return cls(table[:, :width], table[:, width:-2], table[:, -2], table[:, -1])

    def thinned(self, most: int) -> Self:
        chosen = np.random.default_rng(0).permutation(len(self.labels))[:most]
        return type(self)(*(part[chosen] for part in self))


@dataclass(frozen=True)
class _Problem:
    dipoles: _Rows  #: In quanta, along each periodic vector.
    born: _Rows

    @classmethod
    def of(cls, frames: Sequence[Frame], pairs: Pairs) -> Self:
        model, elements = _tiny_model(pairs), len(pairs.numbers)
        evaluator, width = model.evaluator(), sum(len(s.weights) for s in model.core.sites)
        dipoles, born, room = [], [], 3 * _BORN_ROWS
        for frame in frames:
            uncharged = replace(frame, charge=0.0)
            item = DipoleExample.of(uncharged, [1, room > 0], np.zeros(len(frame)))
            table, kinds = item.table(evaluator, 0), np.eye(elements)[pairs.sites(frame)]
            if frame.dipole is not None:
                duals = np.linalg.pinv(frame.cell[frame.pbc]).T
                rows = np.column_stack([table[:3], frame.positions.T @ kinds, frame.dipole])
                scales = np.linalg.norm(duals, axis=1) * len(frame) ** 0.5
                dipoles.append(np.column_stack([duals @ rows, scales]))
            if len(labels := item.labels[4:]):
                ions = np.kron(kinds, np.eye(3).reshape(9, 1))
                born.append(np.column_stack([table[4:], ions, labels, np.ones_like(labels)]))
                room -= len(labels)
        stacked = partial(_Rows.stacked, width=width, elements=elements)
        return cls(stacked(dipoles), stacked(born).thinned(_BORN_ROWS))

    def _prior(self, guesses: Floats) -> tuple[Floats, Floats, Floats]:
        """After the Born charges: the weights' covariance, and for each guess their mean and χ²."""
        features = self.born.features / _BORN_NOISE
        rest = np.c_[-self.born.ions, self.born.labels] / _BORN_NOISE
        covariance = np.linalg.inv(features.T @ features + np.eye(features.shape[1]))
        means = covariance @ features.T @ rest
        form, points = rest.T @ (rest - features @ means), np.c_[guesses, np.ones(len(guesses))]
        return np.asarray(covariance), points @ means.T, ((points @ form) * points).sum(axis=1)

    def _search(self, guesses: Floats, noise: float) -> tuple[Floats, Floats]:
        """The likeliest charges and weights. All branches of the beam share one covariance."""
        features, ions, labels, scales = self.dipoles.thinned(_POOL)
        covariance, means, costs = self._prior(guesses)
        costs = costs + 0.1 * (guesses**2).sum(axis=1)
        variances = ((features @ covariance) * features).sum(axis=1) + (noise * scales) ** 2
        jumped = np.zeros(len(guesses), bool)
        for step in range(min(len(labels), _ROUNDED)):
            row = variances.argmin()
            variance, gain = variances[row], covariance @ features[row]
            errors = labels[row] - guesses @ ions[row] - means @ features[row]
            quanta = np.append(np.floor(errors), np.floor(errors) + 1)
            parents = np.tile(np.arange(len(errors)), 2)
            errors = errors[parents] - quanta
            is_jump = quanta != 0
            squares = errors**2 / variance
            costs = costs[parents] + np.minimum(squares, _WORST_ROW + np.log1p(squares))
            costs += _FIRST_JUMP * (is_jump & ~jumped[parents])
            kept = np.argsort(costs)[: max(_BEAM, _MOST_GUESSES >> step)]
            kept = kept[(squares[kept] < _WORST_ROW) | (np.abs(errors[kept]) <= 0.5)]
            pulls = np.where(squares < _WORST_ROW, errors / variance, 0)[kept]
            costs, jumped, parents = costs[kept], (is_jump | jumped[parents])[kept], parents[kept]
            guesses, means = guesses[parents], means[parents] + np.outer(pulls, gain)
            covariance -= np.outer(gain, gain) / variance
            variances -= (features @ gain) ** 2 / variance
            variances[row] = np.inf
        return guesses[costs.argmin()], means[costs.argmin()]

    def _refined(self, charges: Floats, weights: Floats, noise: float) -> "_Branches":
        """Rounds all labels and fits the weights to them, in turns."""
        features, ions, labels, scales = self.dipoles
        if not len(labels):
            born = self.born
            return _Branches(
                rms(born.labels - born.ions @ charges - born.features @ weights), charges, labels
            )
        labels = labels - ions @ charges
        covariance, (mean,), _ = self._prior(charges[None])
        precision, weighted = np.linalg.inv(covariance), features.T / (noise * scales) ** 2
        for _ in range(5):
            quanta = np.rint(labels - features @ weights)
            weights = np.linalg.solve(
                precision + weighted @ features, precision @ mean + weighted @ (labels - quanta)
            )
        return _Branches(rms(labels - quanta - features @ weights), charges, quanta)

    def solved(self, guesses: Floats) -> "_Branches":
        starts = [self._search(guesses, noise) for noise in _NOISES]
        return min((self._refined(*start, _NOISES[1]) for start in starts), key=lambda b: b.error)


class _Branches(NamedTuple):
    error: float
    charges: Floats
    quanta: Floats


def on_one_branch(frames: Sequence[Frame], pairs: Pairs) -> tuple[list[Frame], Floats]:
    """The frames with their dipoles moved by quanta, and the charge of each element, often 0."""
    cells = [frame for frame in frames if frame.pbc.any()]
    guesses, problem = _whole_charges(pairs, cells), _Problem.of(cells, pairs)
    if not len(guesses):
        charged = next(frame for frame in cells if frame.charge)
        raise DataError(
            f"{charged.origin}: the dipole of a charged cell needs a whole charge for each "
            f"element, and none of {' '.join(chemical_symbols[z] for z in pairs.numbers)} give "
            "all cells their total charge"
        )
    best = problem.solved(guesses)
    if best.charges.any() and not guesses[0].any():
        plain = problem.solved(guesses[:1])
        best = best if best.error < _NEEDED * plain.error else plain
    if len(best.quanta) and best.error > _RESOLVED:
        raise DataError(
            f"{cells[0].source}: no choice of polarization quanta makes the dipoles of the cells "
            "a smooth function of the structure. They must be in the right unit (--dipole-unit), "
            "for the whole cell, and of electrons and nuclei together. Born charges would help"
        )
    quanta, moved = iter(best.quanta), []
    for frame in frames:
        if frame.dipole is not None and frame.pbc.any():
            shift = sum(next(quanta) * vector for vector in frame.cell[frame.pbc])
            frame = replace(frame, dipole=frame.dipole - shift)
        moved.append(frame)
    return moved, best.charges
