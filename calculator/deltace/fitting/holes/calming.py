"""Weak beliefs about any structure: its forces are ordinary, and its atoms are bound as usual.

Labels fix only the sum of the site energies. Left alone, neighbours trade tens of eV, which the
switch and the floor would set free.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.fitting.holes.covalent import unbroken
from deltace.fitting.holes.scales import Scales
from deltace.fitting.holes.surface import Surface
from deltace.fitting.repulsion import switch

_FORCE_SPREAD = 3.0  # forces at the melting point
_CORE_SHARE = 0.4  # of the repulsion's forces, which widens that spread
# In kT at the melting point. Most solids are bound by about 30 of those.
_SITE_SPREAD, _DISORDER, _COHESION, _COHESION_SPREAD = 10.0, 10.0, 30.0, 3.0
_MOLECULAR = 2.5  # widens all spreads; molecules would pay dearly for calm in a dense cell
_USUAL_ATOMS = 3000


def _some_of(frames: Sequence[Frame]) -> list[Frame]:
    """Evenly spread, and with every element."""
    chosen = frames[:: 1 + sum(map(len, frames)) // _USUAL_ATOMS]
    by_element = {number: frame for frame in frames for number in np.unique(frame.numbers)}
    return [*dict.fromkeys([*chosen, *by_element.values()])]


class Calming:
    """Makes forms that should be 0, give or take 1."""

    def __init__(self, surface: Surface, scales: Scales, frames: Sequence[Frame]) -> None:
        self._surface, self._scales = surface, scales
        self._frames, self._is_covalent = _some_of(frames), unbroken(surface.pairs).any()
        atoms = crowding = rows = np.zeros(1)
        for frame in self._frames:
            members = np.eye(len(surface.pairs.numbers))[:, surface.pairs.sites(frame)]
            atoms = atoms + members.sum(axis=1)
            crowding = crowding + members @ surface.crowding(frame)
            rows = rows + members @ surface.site_rows(frame)
        # The means of each element.
        atoms = np.maximum(atoms, 1)
        self._crowding, self._rows = np.maximum(crowding / atoms, 1e-6), rows / atoms[:, None]

    def _site_forms(self, frame: Frame, crowding: Floats, excess: float) -> Floats:
        """An atom that lacks neighbours is bound as the root of their number."""
        sites = self._surface.pairs.sites(frame)
        bound = np.sqrt(np.clip(crowding / self._crowding[sites], 0, 1))[:, None]
        rows = (self._surface.site_rows(frame) - bound * self._rows[sites]) / self._scales.melting
        return np.asarray(
            np.hstack([rows, -excess * bound]) * switch(crowding)[:, None] / _SITE_SPREAD
        )

    def of_data(self) -> Iterator[Floats]:
        """These settle how the energy is shared among the atoms."""
        cohesion = np.full((len(self._rows), 1), _COHESION)
        yield np.hstack([self._rows / self._scales.melting, cohesion]) / _COHESION_SPREAD
        for frame in self._frames:
            yield self._site_forms(frame, self._surface.crowding(frame), 0)

    def of_wild(self, frame: Frame) -> Floats:
        """For a structure beyond the data, which is expected to lie somewhat higher."""
        surface, crowding = self._surface, self._surface.crowding(frame)
        repelling = np.sqrt(np.mean(surface.core_forces(frame) ** 2))
        spread = np.hypot(_FORCE_SPREAD * self._scales.force, _CORE_SHARE * repelling)
        forces = np.pad(surface.force_rows(frame, switch(crowding) / spread), ((0, 0), (0, 1)))
        forms = np.vstack([forces, self._site_forms(frame, crowding, _DISORDER)])
        return forms / _MOLECULAR if self._is_covalent and frame.pbc.any() else forms
