"""Guesses for the mixtures of an alloy that its data does not hold.

Pure metals and ordered cells leave most of what tells the elements apart undetermined. A plain
model, whose many-body terms are blind to the neighbours' elements, is less exact but cannot go
wild. Its forces on random mixtures join the fit with so little weight that they count only where
the data is silent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from deltace.arrays import Floats
from deltace.fitting.basis import Basis
from deltace.fitting.equations import Equations
from deltace.fitting.examples import FORCES, Example, sample, subtract
from deltace.fitting.solver import Solution
from deltace.fitting.terms import Channel
from deltace.fitting.tuning import Tuner
from deltace.model import Model

_DEPARTURES = 4  # two-body functions by which an unlike pair differs from a like one
_TIES = 10.0 ** np.arange(6, -1, -1)  # between the centres' weights, over their prior's precision
_TIE_PRICE = 1.1  # the factor by which a tie may raise the force error
_SHARE = 0.005  # the guesses' weight in all, over the data's, if both were as exact


@dataclass(frozen=True, slots=True)
class Guess(Example):
    """A part of the prior, and so no label to count."""


def blind_mixing(channels: Sequence[Channel], elements: int, count: int) -> dict[Channel, Floats]:
    """Each channel is one of `count` polynomials, in the part that is common to all neighbours."""
    return {c: np.eye(elements)[:, :, None] * np.eye(1, count, c.n) for c in channels}


@dataclass(frozen=True)
class Mixtures:
    plain: Model
    force_error: float  #: Of the plain model, on the data.
    numbers: tuple[int, ...]

    @classmethod
    def fitted(cls, basis: Basis, equations: Equations, tuner: Tuner) -> Self:
        """The basis has a `blind_mixing`."""
        solution = tuner.first(basis, equations)
        centres, places = np.divmod(solution.columns, basis.site_width)
        parts, ks = np.divmod(places - 1, basis.pair_count)
        kept = (
            (places == 0) | (places >= basis.first_many) | (parts == centres) | (ks < _DEPARTURES)
        )
        solution = replace(
            solution, columns=solution.columns[kept], precisions=solution.precisions[kept]
        )
        solution = tuner.improved(basis, solution, 4)
        plain = basis.model(_tied_weights(basis, solution))
        return cls(plain, solution.errors[FORCES], basis.pairs.numbers)

    def guesses(self, examples: Sequence[Example], atoms: int, force_error: float) -> list[Example]:
        """Some examples with new elements, weighted to join them in a fit with such an error."""
        generator, blanks = np.random.default_rng(atoms), []
        drawn = sample(examples, atoms)
        data, guessed = (sum(len(item.frame) for item in part) for part in (examples, drawn))
        weights = np.zeros(3)
        weights[FORCES] = min(np.sqrt(_SHARE * data / guessed), 1)
        weights *= min(force_error / self.force_error, 1)
        for item in drawn:
            shares = generator.dirichlet(np.ones(len(self.numbers)))
            numbers = generator.choice(self.numbers, len(item.frame), p=shares)
            frame = replace(item.frame, numbers=numbers)
            blanks.append(Guess(frame, np.zeros_like(item.labels), weights, np.ones(3)))
        return [replace(item, labels=-item.labels) for item in subtract(blanks, self.plain)]


def _tied_weights(basis: Basis, solution: Solution) -> Floats:
    """With the many-body weights of the centres as much alike as the data allows.

    A pure metal does not show how atoms share its energy, and in a mixture they must agree on that.
    """
    places = solution.columns % basis.site_width
    same = (places[:, None] == places) & (places >= basis.first_many)
    means = same / np.maximum(same.sum(axis=1), 1)
    spread = (np.diag(same.any(axis=1)) - means) * np.exp(means @ np.log(solution.precisions))
    system, weights = solution.system(), np.zeros(basis.width)
    tolerated = _TIE_PRICE**2 * solution.squares(solution.weights)[FORCES]
    for tie in _TIES:
        factor = cho_factor(system[:-1, :-1] + tie * spread)
        weights[solution.columns] = cho_solve(factor, system[:-1, -1])
        if solution.squares(weights)[FORCES] <= tolerated:
            return weights
    return solution.weights
