"""The rows of responses. A dipole takes the energy's place, and Born charges that of forces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.branches import Branch, System
from deltace.data.frame import BORN, DIPOLE, Frame
from deltace.data.options import POLARIZABILITY_UNITS
from deltace.fitting.examples import Example
from deltace.model import Model
from deltace.responses import Responses

VALUE, SLOPES, NEUTRALITY = range(3)

_AXES = np.eye(3, 12)
# An orthonormal basis of symmetric tensors, so that the loss is the same in any orientation.
_TENSORS = np.array(
    [np.outer(a, b) + np.outer(b, a) for k, a in enumerate(np.eye(3)) for b in np.eye(3)[k:]]
).reshape(6, 9)
_TENSORS /= np.linalg.norm(_TENSORS, axis=1, keepdims=True)


@dataclass(frozen=True, slots=True)
class DipoleExample(Example):
    """The labels are the dipole, the sum of the raw charges, and the Born charges if there are any.

    The dipole and the Born charges lack the part of the fixed charges.
    """

    rows: ClassVar[tuple[slice, ...]] = (slice(0, 3), slice(4, None), slice(3, 4))

    @classmethod
    def of(cls, frame: Frame, weights: Sequence[float], charges: Floats | None) -> Self:
        """`weights` are by kind. `charges` are fixed ones by atom, or None if they are to vary."""
        fixed = np.zeros(len(frame)) if charges is None else charges
        fixed = fixed + (frame.charge - fixed.sum()) / len(frame)
        labels, given = [np.zeros(3), np.array([frame.charge])], np.zeros(3)
        if frame.dipole is not None:
            labels[0], given[VALUE] = frame.dipole - fixed @ frame.positions, weights[VALUE]
        if frame.born_effective_charges is not None and weights[SLOPES]:
            rest = frame.born_effective_charges - np.multiply.outer(fixed, np.eye(3))
            labels.append(rest.ravel())
            given[SLOPES] = weights[SLOPES]
        given[NEUTRALITY] = given.max() * (charges is None)
        return cls(frame, np.concatenate(labels), given, np.ones(3))

    def divisors(self) -> list[float]:
        return [len(self.frame) ** 0.5, 1, len(self.frame) ** 0.5]

    def table(self, evaluator: _core.Evaluator, varied: int) -> Floats:
        structure, count = self.frame.structure, len(self.frame)
        arms = self.frame.positions - self.frame.positions.mean(axis=0)
        has_born = bool(self.weights[SLOPES])
        charges = evaluator.design(
            *structure, varied, energy_only=True, by_atom=has_born, charge_factors=np.ones(count)
        )
        table = np.empty((len(self.labels), charges.shape[1]))
        table[3] = charges.sum(axis=0)
        born = table[4:].reshape(-1, 3, 3, charges.shape[1])
        for axis, probe in enumerate(_AXES):
            rows = evaluator.design(
                *structure,
                varied,
                energy_only=not has_born,
                probe=probe,
                charge_factors=arms[:, axis],
            )
            table[axis] = rows[0]
            if has_born:
                np.negative(rows[7:].reshape(count, 3, -1), out=born[:, axis])
                born[:, axis, axis] += charges - table[3] / count
        return table

    @staticmethod
    def runner(model: Model) -> Any:
        return Responses(model, 1)

    def explained(self, runner: Any) -> Floats:
        """The sum of the charges is no label of the user's, and counts as explained."""
        names = [DIPOLE, BORN] if self.weights[SLOPES] else [DIPOLE]
        found = runner.compute(System(*self.frame.structure, 0.0), Branch(), names)
        return np.concatenate([found[DIPOLE], self.labels[3:4], np.ravel(found.get(BORN, []))])


@dataclass(frozen=True, slots=True)
class PolarizabilityExample(Example):
    rows: ClassVar[tuple[slice, ...]] = (slice(0, 6), slice(0, 0), slice(0, 0))

    @classmethod
    def of(cls, frame: Frame, weight: float) -> Self:
        labels = _TENSORS @ np.ravel(np.asarray(frame.polarizability))
        return cls(frame, labels, np.array([weight, 0, 0]), np.ones(3))

    def divisors(self) -> list[float]:
        """The rows are in Å³, where errors are of the size that those of other labels have."""
        return [len(self.frame) ** 0.5 * POLARIZABILITY_UNITS["angstrom^3"], 1, 1]

    def table(self, evaluator: _core.Evaluator, varied: int) -> Floats:
        probes = np.hstack([np.zeros((6, 3)), _TENSORS])
        structure = self.frame.structure
        return np.vstack(
            [evaluator.design(*structure, varied, energy_only=True, probe=p) for p in probes]
        )

    @staticmethod
    def runner(model: Model) -> Any:
        return model.responder()

    def explained(self, runner: Any) -> Floats:
        return np.asarray(_TENSORS @ runner.respond(*self.frame.structure, 0.0)[1].ravel())
