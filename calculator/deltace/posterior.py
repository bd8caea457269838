"""What a fit still does not know of its weights, and so how much a new label would tell it."""

from collections.abc import Collection

import numpy as np
from ase import Atoms

from deltace import _core
from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.errors import ModelError
from deltace.fitting.error_bars.held_back import whitened
from deltace.fitting.examples import KINDS, ROWS
from deltace.model import Model


class Posterior:
    """The Gaussian over a model's weights that its file holds, as w = mean + `root` z, z ~ N(0, I).

    Labelling a structure whose `rows` are U changes the precision of z from I to I + UᵀU, which is
    ½ log det(I + UᵀU) nats of information. Further structures add their own UᵀU.

    The columns are the model's own functions or, beyond 900, those of lowest degree. Each site ends
    with one more for each element, nearly zero at the distances that the data holds, so that
    shorter bonds and unseen pairs count as news. Unlike the error bars it takes no account of model
    error: use it to compare structures.

    Attributes
    ----------
    basis : Model
        Its terms are the columns; its weights mean nothing.
    root : array, width × width
        Upper triangular.
    noise : dict
        The error that the fit assumed of an "energy" in eV/atom, of "forces" in eV/Å and of a
        "stress" as a virial in eV/atom. Kinds that it did not fit are left out.
    """

    def __init__(self, model: Model) -> None:
        """Raises ModelError if the model has no error bars."""
        stored = model.core.uncertainty.posterior
        if not stored.sites:
            raise ModelError(_core.NO_ERROR_BARS)
        self.basis = Model.from_sites(stored.sites, {})
        self.width = sum(len(site.weights) for site in stored.sites)
        self.root = np.zeros((self.width, self.width))
        self.root[np.triu_indices(self.width)] = stored.root
        self.noise = {kind: size for kind, size in zip(KINDS, stored.noise, strict=True) if size}
        self._evaluator = self.basis.evaluator()

    def design(self, structure: Atoms | Frame, kinds: Collection[str] = KINDS) -> Floats:
        """The design matrix, with each row divided by the noise of its label.

        Of the `kinds` that have a `noise`, the rows are the energy, the 3N forces and, if all axes
        are periodic, six stresses. The energy alone costs about one step of the model, and with
        the others it is some fifty. Raises StructureError as a calculator does.
        """
        wanted = [kind for kind in self.noise if kind in kinds]
        if not structure.pbc.all():
            wanted = [kind for kind in wanted if kind != "stress"]
        arrays = structure.numbers, structure.positions, np.asarray(structure.cell), structure.pbc
        table = self._evaluator.design(*arrays, energy_only=wanted == ["energy"])
        atoms = max(len(structure), 1)
        parts = [
            table[rows] / (self.noise[kind] * (1 if kind == "forces" else atoms))
            for kind, rows in zip(KINDS, ROWS, strict=True)
            if kind in wanted
        ]
        return np.vstack([table[:0], *parts])

    def rows(self, structure: Atoms | Frame, kinds: Collection[str] = KINDS) -> Floats:
        """`design` times `root`. A row's length is its label's deviation over the noise."""
        return whitened(self.design(structure, kinds), self.root)
