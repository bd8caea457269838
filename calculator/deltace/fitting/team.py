"""Who does the passes over the data: threads, and the ranks of an MPI communicator."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from deltace.errors import DeltaceError
from deltace.fitting.equations import Columns, Equations, accumulate, kept_energies
from deltace.fitting.examples import Example
from deltace.model import Model


@dataclass(frozen=True)
class Team:
    """Rank 0 makes every decision, and the others only add up rows, so they cannot disagree."""

    threads: int
    verbose: bool
    #: An mpi4py communicator, or None.
    comm: Any = None

    def say(self, text: str) -> None:
        if self.verbose:
            tqdm.write(text, file=sys.stdout)

    def bar(self, description: str, total: int, unit: str) -> "tqdm[Any]":
        """Shown only on a terminal."""
        hidden = None if self.verbose else True
        return tqdm(desc=description, total=total, unit=unit, leave=False, disable=hidden)

    def equations(self, columns: Columns, examples: Sequence[Example], purpose: str) -> Equations:
        ranks, kept = self.comm.size if self.comm else 1, kept_energies(examples)
        shares = [(columns, examples[rank::ranks], kept[rank::ranks]) for rank in range(ranks)]
        _, own, own_kept = self.comm.scatter(shares) if self.comm else shares[0]
        with self.bar(purpose, sum(len(item.frame) for item in own), " atoms") as bar:
            return self._summed(accumulate(columns, own, own_kept, self.threads, bar.update))

    def _summed(self, part: Equations) -> Equations:
        """On rank 0, the equations of all ranks."""
        if not self.comm:
            return part
        from mpi4py.MPI import IN_PLACE

        for array in (*part.grams, part.counts):
            flat = array.ravel("K")
            self.comm.Reduce(*((flat, None) if self.comm.rank else (IN_PLACE, flat)))
        if rows := self.comm.gather(part.energy_rows):
            part.energy_rows = np.vstack(rows)
        return part

    def run(self, lead: Callable[[], Model]) -> Model:
        """Calls `lead` on rank 0 while the others serve it. All get its model, or its error."""
        if not self.comm:
            return lead()
        if self.comm.rank:
            while isinstance(message := self.comm.scatter(None), tuple):
                columns, examples, kept = message
                self._summed(accumulate(columns, examples, kept, self.threads, lambda _: None))
        else:
            try:
                message = lead()
            except (DeltaceError, OSError) as error:
                message = error
            self.comm.scatter([message] * self.comm.size)
        if not isinstance(message, Model):
            raise message
        return message
