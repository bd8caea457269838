"""Frames as the least-squares problem sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.data.probe import rms
from deltace.model import Model

#: The kinds of label, and the rows of a frame's design matrix that belong to each.
KINDS = ("energy", "forces", "stress")
ENERGY, FORCES, STRESS = range(3)
ROWS = (slice(0, 1), slice(7, None), slice(1, 7))

_USUAL = 0.9  # the quantile of frames whose errors are still usual
_TOLERATED = 2.0  # usual errors


@dataclass(frozen=True, slots=True)
class Example:
    """For a potential. Those of responses have other rows in the places of its three kinds."""

    rows: ClassVar[tuple[slice, ...]] = ROWS

    frame: Frame
    #: What is left to fit of the energy, the virial and the forces.
    labels: Floats
    #: By kind: the user's weight, and 0 where there is no label.
    weights: Floats
    #: By kind: 1, or less for a label that would otherwise dominate the fit.
    trust: Floats

    def row_counts(self) -> list[int]:
        """By kind."""
        kinds = zip(self.rows, self.weights, strict=True)
        return [len(self.labels[rows]) * bool(weight) for rows, weight in kinds]

    def divisors(self) -> list[float]:
        """What makes a kind's errors alike in all frames. Energies and virials count per atom."""
        return [len(self.frame), 1, len(self.frame)]

    def scales(self) -> Floats:
        """The factor on the rows of each kind."""
        return np.asarray(self.weights * self.trust / self.divisors())

    def table(self, evaluator: _core.Evaluator, varied: int) -> Floats:
        """The design matrix, with a row for each label."""
        return evaluator.design(*self.frame.structure, varied)

    @staticmethod
    def runner(model: Model) -> Any:
        return model.evaluator()

    def explained(self, runner: Any) -> Floats:
        """The labels as the model of a `runner` has them."""
        energy, _, forces, virial, _ = runner.compute(*self.frame.structure, False)
        return np.concatenate([[energy], virial, forces.ravel()])


def example(frame: Frame, weights: Floats) -> Example:
    virial = None if frame.stress is None else -frame.stress * frame.volume
    labels, present = np.zeros(7 + 3 * len(frame)), np.zeros(3)
    for kind, label in enumerate([frame.energy, frame.forces, virial]):
        if label is not None:
            labels[ROWS[kind]], present[kind] = np.ravel(label), 1
    return Example(frame, labels, weights * present, np.ones(3))


def subtract(examples: Sequence[Example], model: Model) -> list[Example]:
    """The examples, with what the model leaves unexplained as their labels."""
    runner = examples[0].runner(model) if examples else None
    return [replace(item, labels=item.labels - item.explained(runner)) for item in examples]


def label_sizes(examples: Sequence[Example]) -> Floats:
    """The root mean square of the labels, by [example, kind], over their divisors."""
    sizes = [[rms(item.labels[rows]) for rows in item.rows] for item in examples]
    return np.asarray(np.divide(sizes, [item.divisors() for item in examples]))


def with_trust(examples: Sequence[Example], errors: Floats) -> list[Example]:
    """Errors far above the usual count only as much as a tolerated one."""
    present = np.array([item.weights > 0 for item in examples])
    atoms = np.array([len(item.frame) for item in examples])
    trust = np.ones_like(errors)
    for kind in np.flatnonzero(present.any(axis=0)):
        given = present[:, kind]
        usual = np.quantile(
            errors[given, kind], _USUAL, weights=atoms[given], method="inverted_cdf"
        )
        limit = _TOLERATED * max(usual, 1e-3)
        trust[:, kind] = limit / np.maximum(errors[:, kind], limit)
    return [replace(item, trust=row) for item, row in zip(examples, trust, strict=True)]


def sample(examples: Sequence[Example], atoms: int) -> list[Example]:
    """A seeded draw with about so many atoms, in which rare elements and groups keep a share."""
    sizes = np.array([len(item.frame) for item in examples])
    if sizes.sum() <= atoms:
        return list(examples)
    keys = [(item.frame.group, *np.unique(item.frame.numbers)) for item in examples]
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    classes = np.array([places[key] for key in keys])
    generator = np.random.default_rng(0)
    turns = np.empty(len(examples))
    for place in places.values():
        members = generator.permutation(np.flatnonzero(classes == place))
        before = sizes[members].cumsum() - sizes[members]
        turns[members] = before / sizes[members].sum() ** 0.75
    order = np.argsort(turns, kind="stable")
    return [
        examples[k] for k in np.sort(order[: np.searchsorted(sizes[order].cumsum(), atoms) + 1])
    ]
