"""The training set, less all that is known before the fit: offsets and the repulsion."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
from ase.data import chemical_symbols

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.errors import DataError
from deltace.fitting.basis import bond_sum
from deltace.fitting.examples import ENERGY, FORCES, KINDS, ROWS, Example, example, subtract
from deltace.fitting.pairs import Pairs, survey
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.settings import Settings

_ISOLATION = 6.0  # Å between an atom and its images
_SAME_ENERGY = 0.01  # eV
_NO_FORCE = 1e-3  # eV/Å


@dataclass(frozen=True)
class Training:
    pairs: Pairs
    #: Their labels lack the offsets.
    examples: list[Example]
    offsets: Floats
    #: For each element, whether its offset is final; the rest are first guesses.
    fixed_offsets: list[bool]

    @classmethod
    def prepare(cls, frames: Sequence[Frame], settings: Settings) -> Self:
        examples = [example(f, np.array(settings.group_weights(f.group))) for f in frames if len(f)]
        examples = [item for item in examples if item.weights.any()]
        for target in settings.targets or ():
            if not any(item.weights[KINDS.index(target)] for item in examples):
                raise DataError(f"{target} is a target, but no frame has that label with a weight")
        # An isolated atom fixes its offset even if energies are no target.
        weights_of = replace(settings, targets=None).group_weights
        lone = [example(f, np.array(weights_of(f.group))) for f in frames if len(f) == 1]
        known = {**_isolated_energies(lone), **settings.offsets}
        if not (examples := [item for item in examples if not _is_isolated(item.frame)]):
            raise DataError("there is nothing to fit: no frame of several atoms has a label")

        pairs = surveyed([item.frame for item in examples], settings)
        if unknown := settings.offsets.keys() - pairs.symbols:
            raise DataError(f"an offset is given for {min(unknown)}, which the data does not hold")
        fixed = np.array([symbol in known for symbol in pairs.symbols])
        offsets = np.array([known.get(symbol, 0.0) for symbol in pairs.symbols])

        counts = np.array([pairs.composition(item.frame) for item in examples])
        energies = np.array([item.labels[0] for item in examples]) - counts @ offsets
        per_atom = np.array([(item.weights[ENERGY] > 0) / len(item.frame) for item in examples])
        matrix = counts[:, ~fixed] * per_atom[:, None]
        offsets[~fixed] = np.linalg.lstsq(matrix, energies * per_atom, rcond=1e-8)[0]
        _warn_of_gaps(examples, list(compress(pairs.symbols, ~fixed & (per_atom @ counts == 0))))
        for item, energy in zip(examples, counts @ offsets, strict=True):
            item.labels[0] -= energy
        return cls(pairs, examples, offsets, fixed.tolist())

    def without_repulsion(self, examples: Sequence[Example], cutoffs: Floats) -> list[Example]:
        return subtract(examples, bond_sum(self.pairs, cutoffs, self._unscaled().energy))

    def repulsion(self, cutoffs: Floats) -> Repulsion:
        """With a switch that no atom of the data sets off."""
        most = np.ones(len(self.offsets))
        evaluator = bond_sum(self.pairs, cutoffs, self._unscaled().coordination).evaluator()
        for item in self.examples:
            counts = evaluator.compute(*item.frame.structure, False)[1]
            np.maximum.at(most, self.pairs.sites(item.frame), counts)
        return Repulsion(self.pairs, most)

    def _unscaled(self) -> Repulsion:
        return Repulsion(self.pairs, np.ones(len(self.offsets)))


def surveyed(frames: Sequence[Frame], settings: Settings) -> Pairs:
    pairs = survey(frames, np.unique(np.concatenate([frame.numbers for frame in frames])).tolist())
    pairs = replace(pairs, inner=pairs.overridden(pairs.inner, settings.inner))
    for a, b in np.argwhere(pairs.inner > pairs.shortest + 1e-3):
        raise DataError(
            f"inner for {pairs.name(a, b)} may be at most {pairs.shortest[a, b]:.2f} Å, "
            "the shortest such distance in the data"
        )
    return pairs


def _warn_of_gaps(examples: Sequence[Example], without_energy: Sequence[str]) -> None:
    """What the table of errors cannot show, since the data has nothing to measure it by."""
    if without_energy:
        warnings.warn(
            f"no energy label holds {' '.join(without_energy)}, so its energy zero is arbitrary; "
            "give an energy, or `offsets`",
            stacklevel=2,
        )
    forces = [item.labels[ROWS[FORCES]] for item in examples if item.weights[FORCES]]
    if forces and all(np.abs(part).max() < _NO_FORCE for part in forces):
        warnings.warn(
            "all forces in the data vanish, so the model cannot predict forces, however small its "
            "errors look; add frames with displaced atoms",
            stacklevel=2,
        )


def _is_isolated(frame: Frame) -> bool:
    if len(frame) > 1:
        return False
    periodic = frame.cell[frame.pbc]
    return (
        not len(periodic) or 1 / np.linalg.norm(np.linalg.pinv(periodic), axis=0).max() > _ISOLATION
    )


def _isolated_energies(examples: Sequence[Example]) -> dict[str, float]:
    """Of several boxes for one element, the largest counts."""
    best: dict[str, Frame] = {}
    lone = [item.frame for item in examples if item.weights[ENERGY] and _is_isolated(item.frame)]
    for frame in sorted(lone, key=lambda frame: -frame.volume if frame.pbc.any() else -np.inf):
        first = best.setdefault(chemical_symbols[frame.numbers[0]], frame)
        same_box = np.allclose(first.cell * first.pbc, frame.cell * frame.pbc)
        if same_box and abs((first.energy or 0) - (frame.energy or 0)) > _SAME_ENERGY:
            raise DataError(
                f"{first.origin} and {frame.origin} give one isolated atom different energies: "
                f"{first.energy} and {frame.energy} eV"
            )
    return {symbol: frame.energy or 0.0 for symbol, frame in best.items()}
