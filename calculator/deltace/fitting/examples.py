"""Frames as the least-squares problem sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.model import Model

#: The kinds of label, and the rows of a frame's design matrix that belong to each.
KINDS = ("energy", "forces", "stress")
ENERGY, FORCES, STRESS = range(3)
ROWS = (slice(0, 1), slice(7, None), slice(1, 7))

_USUAL = 0.9  # the quantile of frames whose errors are still usual
_TOLERATED = 2.0  # usual errors


@dataclass(frozen=True, slots=True)
class Example:
    frame: Frame
    #: What is left to fit of the energy, the virial and the forces.
    labels: Floats
    #: By kind: the user's weight, and 0 where there is no label.
    weights: Floats
    #: By kind: 1, or less for a label that would otherwise dominate the fit.
    trust: Floats

    def row_counts(self) -> list[int]:
        """By kind."""
        return [len(self.labels[r]) * bool(w) for r, w in zip(ROWS, self.weights, strict=True)]

    def scales(self) -> Floats:
        """The factor on the rows of each kind. Energies and virials count per atom."""
        atoms = len(self.frame)
        return np.asarray(self.weights * self.trust / [atoms, 1, atoms])


def example(frame: Frame, weights: Floats) -> Example:
    virial = None if frame.stress is None else -frame.stress * frame.volume
    labels, present = np.zeros(7 + 3 * len(frame)), np.zeros(3)
    for kind, label in enumerate([frame.energy, frame.forces, virial]):
        if label is not None:
            labels[ROWS[kind]], present[kind] = np.ravel(label), 1
    return Example(frame, labels, weights * present, np.ones(3))


def subtract(examples: Sequence[Example], model: Model) -> list[Example]:
    """The examples, with what the model leaves unexplained as their labels."""
    evaluator, remainders = model.evaluator(), []
    for item in examples:
        energy, _, forces, virial, _ = evaluator.compute(*item.frame.structure, False)
        explained = np.concatenate([[energy], virial, forces.ravel()])
        remainders.append(replace(item, labels=item.labels - explained))
    return remainders


def label_sizes(examples: Sequence[Example]) -> Floats:
    """The root mean square of the labels, by [example, kind]; energies and virials per atom."""
    sizes = [[np.sqrt(np.mean(item.labels[rows] ** 2)) for rows in ROWS] for item in examples]
    return np.asarray(np.divide(sizes, [[len(e.frame), 1, len(e.frame)] for e in examples]))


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
