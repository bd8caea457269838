"""Streams the rows of the least-squares problem into normal equations, one set for each kind."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dsyrk

from deltace.arrays import Floats
from deltace.fitting.examples import ENERGY, ROWS, Example
from deltace.model import Model

CHUNK_ROWS = 2000
KEPT_ENERGIES = 600


@dataclass(frozen=True)
class Columns:
    """Where the columns come from."""

    model: Model
    #: So many of each site's terms are derivatives by the radial functions. They come last.
    varied: int = 0
    #: Whether all sites share those, so that their columns are summed.
    tied: bool = False

    @property
    def width(self) -> int:
        sites = self.model.core.sites
        return sum(len(site.weights) for site in sites) - self.tied * (len(sites) - 1) * self.varied

    def arranged(self, table: Floats) -> Floats:
        if not self.varied:
            return table
        by_site = table.reshape(len(table), len(self.model.elements), -1)
        linear, varied = np.split(by_site, [-self.varied], axis=2)
        parts = linear, varied.sum(axis=1) if self.tied else varied
        return np.hstack([part.reshape(len(table), -1) for part in parts])


@dataclass
class Equations:
    """Rows are weighted, and their labels are one more column."""

    #: The upper triangle of rowsᵀ rows, for each kind.
    grams: list[Floats]
    counts: Floats  #: Rows of each kind.
    #: Some energy rows in full, for cross-validation.
    energy_rows: Floats

    @property
    def width(self) -> int:
        return len(self.grams[0]) - 1


def kept_energies(examples: Sequence[Example]) -> list[bool]:
    """Which examples keep their energy row: evenly spread, and at most KEPT_ENERGIES.

    The rows of one dipole or tensor say too much about one another to be left out singly.
    """
    labelled = np.flatnonzero([item.row_counts()[ENERGY] == 1 for item in examples])
    kept = np.zeros(len(examples), bool)
    kept[labelled[:: -(-len(labelled) // KEPT_ENERGIES) or 1]] = True
    return list(kept)


def _chunks(examples: Sequence[Example], threads: int) -> Iterator[range]:
    start = rows = 0
    for end, item in enumerate(examples, 1):
        rows += len(item.labels)
        if rows >= CHUNK_ROWS * max(1, threads // 4) or end == len(examples):
            yield range(start, end)
            start, rows = end, 0


def _add_products(gram: Floats, rows: Floats) -> None:
    """Frames that lack some elements leave many columns empty, which are then passed over."""
    if len(rows) >= CHUNK_ROWS / 4 and (used := rows.any(axis=0)).mean() < 0.7:
        places = np.flatnonzero(used)
        products = dsyrk(1.0, rows.take(places, axis=1).T)
        for count, place in enumerate(places, 1):
            gram[:, place][places[:count]] += products[:count, count - 1]
    elif len(rows):
        dsyrk(1.0, rows.T, beta=1.0, c=gram, overwrite_c=True)


def accumulate(
    columns: Columns,
    examples: Sequence[Example],
    kept: Sequence[bool],
    threads: int,
    advance: Callable[[int], object],
) -> Equations:
    """Calls `advance` with the number of atoms done."""
    width = columns.width + 1
    grams = [np.zeros((width, width), order="F") for _ in ROWS]
    counts, energy_rows = np.zeros(len(ROWS)), [np.zeros((0, width))]
    local = threading.local()
    order = sorted(
        range(len(examples)), key=lambda k: sorted({*examples[k].frame.numbers.tolist()})
    )
    examples, kept = [examples[k] for k in order], [kept[k] for k in order]

    def fill(item: Example, blocks: Sequence[Floats]) -> None:
        if not hasattr(local, "evaluator"):
            local.evaluator = columns.model.evaluator()
        table = columns.arranged(item.table(local.evaluator, columns.varied))
        for rows, scale, block in zip(item.rows, item.scales(), blocks, strict=True):
            if len(block):
                np.multiply(table[rows], scale, out=block[:, :-1])
                block[:, -1] = scale * item.labels[rows]

    buffer = np.empty((0, width))
    with ThreadPoolExecutor(threads) as pool:
        for chunk in _chunks(examples, threads):
            items = examples[chunk.start : chunk.stop]
            sizes = np.array([item.row_counts() for item in items])
            if sizes.sum() > len(buffer):
                buffer = np.empty((int(1.2 * sizes.sum()), width))
            by_kind = np.split(buffer, sizes.sum(axis=0).cumsum())[:-1]
            ends = sizes.cumsum(axis=0).T
            blocks = [np.split(rows, end[:-1]) for rows, end in zip(by_kind, ends, strict=True)]
            list(pool.map(fill, items, zip(*blocks, strict=True)))
            for gram, rows in zip(grams, by_kind, strict=True):
                _add_products(gram, rows)
            counts += sizes.sum(axis=0)
            energies = zip(chunk, blocks[ENERGY], strict=True)
            energy_rows += [row.copy() for k, row in energies if kept[k]]
            advance(sum(len(item.frame) for item in items))
    return Equations(grams, counts, np.vstack(energy_rows))
