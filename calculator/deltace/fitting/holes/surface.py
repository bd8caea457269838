"""The model's energy at any structure, as a function of the weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.basis import Basis, bond_sum
from deltace.fitting.repulsion import Repulsion, switch


def scaled(frame: Frame, factor: float) -> Frame:
    return replace(frame, positions=factor * frame.positions, cell=factor * frame.cell)


class Surface:
    """A `form` is a vector whose product with `point`, the weights in use and a 1, is an energy.

    A demand is a form whose product must not be negative. Forms know nothing of the floor, which
    only raises energies.
    """

    def __init__(
        self, basis: Basis, repulsion: Repulsion, weights: Floats, frames: Sequence[Frame]
    ) -> None:
        """`frames` set the floors."""
        self.pairs, self.cutoffs = basis.pairs, basis.cutoffs
        self._basis, self._repulsion, self._frames = basis, repulsion, frames
        self._columns = np.flatnonzero(weights)
        self._design = basis.design_model(weights != 0).evaluator()
        sites, places = np.divmod(self._columns, basis.site_width)
        self._offsets, self._offset_sites = np.flatnonzero(places == 0), sites[places == 0]
        self._crowding = bond_sum(basis.pairs, basis.cutoffs, repulsion.crowding).evaluator()
        #: The repulsion alone.
        self.core = bond_sum(basis.pairs, basis.cutoffs, repulsion.energy)
        self._core = self.core.evaluator()
        self.move_to(weights[self._columns])

    def move_to(self, weights: Floats) -> None:
        self.point = np.append(weights, 1)
        self.weights = np.zeros(self._basis.width)
        self.weights[self._columns] = weights
        repulsion = self._basis.with_floors(self.weights, self._repulsion, self._frames)
        self.model = self._basis.model(self.weights, repulsion)
        self.evaluator = self.model.evaluator(skin=0.6)

    def energy(self, frame: Frame) -> float:
        """Per atom, with the floor."""
        return self.evaluator.compute(*frame.structure, False)[0] / len(frame)

    def crowding(self, frame: Frame) -> Floats:
        return self._crowding.compute(*frame.structure, False)[1]

    def form(self, frame: Frame, less: float = 0.0) -> Floats:
        """Of the energy per atom, less a constant."""
        on = switch(self.crowding(frame))
        row = self._design.design(*frame.structure, scales=on, energy_only=True)[0]
        row[self._offsets] = self.pairs.composition(frame)[self._offset_sites]  # not switched
        core = self._core.compute(*frame.structure, False)[0]
        return np.append(row / len(frame), core / len(frame) - less)

    def site_rows(self, frame: Frame) -> Floats:
        """The fitted part of each site energy, without its offset and the switch."""
        table = self._design.design(*frame.structure, by_atom=True)
        table[:, self._offsets] = 0
        return table

    def force_rows(self, frame: Frame, on: Floats) -> Floats:
        """Of the fitted part alone, with these factors on the site energies."""
        return self._design.design(*frame.structure, scales=on)[7:]

    def core_forces(self, frame: Frame) -> Floats:
        return self._core.compute(*frame.structure, False)[2]
