"""A tiny linear model, fitted in a second to some labels, that says what the others should be."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations_with_replacement, zip_longest
from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from deltace.arrays import Floats
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.graph import ONE, Graph
from deltace.data.frame import Frame, compositions, grouped
from deltace.errors import DataError, StructureError
from deltace.model import Model

MOST_SOURCES = 8  # that are treated one by one
# The sample, which bounds the cost.
_MOST_FRAMES = 300
_MOST_ATOMS = 16_000
_LARGEST_FRAME = 5_000
_MOST_FORCE_ROWS = 9_000
_RATTLED_ATOMS = 3_000
_RATTLE = 0.01  # Å
# The basis. Elements beyond the fourth share a site with those of a like radius.
_PAIR_FUNCTIONS = 8
_RADIALS_BY_SITES = {1: 4, 2: 3, 3: 2, 4: 2}
_MAX_L = 3
# Residuals are correlated, so the weights are less certain than least squares says.
_DOUBT = 3.0


@dataclass(frozen=True, eq=False)
class Case:
    """A frame's rows of the design matrix."""

    frame: Frame
    energy_row: Floats
    stress_rows: Floats
    force_rows: Floats  #: Of some components only; none if the frame has no forces.
    forces: Floats
    #: The second-order change of the energy under a small rattle; of the first few frames only.
    stiffness_row: Floats | None

    @property
    def force_size(self) -> float:
        return rms(self.forces)


class Belief(NamedTuple):
    """Weights, a factor of their covariance, and the error that is left in forces."""

    weights: Floats
    spread: Floats
    force_floor: float
    force_error: float

    def noise(self, case: Case) -> float:
        """The error to expect in a force component of this frame."""
        return self.force_error * (rms(case.force_rows @ self.weights) + self.force_floor)

    def doubt(self, rows: Floats) -> Floats:
        """The error in these rows' predictions that comes from the weights."""
        flat = rows.reshape(-1, len(self.weights))
        return np.reshape(np.linalg.norm(flat @ self.spread, axis=1), rows.shape[:-1])


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2))) if values.size else 0.0


def by_group(cases: Sequence[Case]) -> list[list[Case]]:
    """The groups of each source."""
    return list(grouped(cases, lambda case: f"{case.frame.source}\0{case.frame.group}").values())


def _interleaved(lists: Sequence[Sequence[Frame]]) -> list[Frame]:
    return [item for item in chain(*zip_longest(*lists)) if item is not None]


def _ranked(frames: Sequence[Frame]) -> list[Frame]:
    """Spread over the groups, with every third from the tenth that has the largest forces."""
    groups = list(grouped(frames, lambda frame: frame.group).values())[:_MOST_FRAMES]
    spread = _interleaved([group[:_MOST_FRAMES] for group in groups])
    forced = [frame for frame in frames[: 10 * _MOST_FRAMES] if frame.forces is not None]
    sizes = [rms(np.asarray(frame.forces)) for frame in forced]
    least = np.quantile(sizes or [0.0], 0.9)
    strong = [frame for frame, size in zip(forced, sizes, strict=True) if size > least]
    return list(dict.fromkeys(_interleaved([spread[::2], spread[1::2], strong])))[:_MOST_FRAMES]


def sample(frames: Sequence[Frame]) -> list[Frame]:
    """A seeded choice of bounded size, spread evenly over the sources."""
    order = np.random.default_rng(0).permutation(len(frames))
    usable = (frames[k] for k in order if len(frames[k]) <= _LARGEST_FRAME)
    sources = list(grouped(usable, lambda frame: frame.source).values())[:_MOST_FRAMES]
    chosen = _interleaved([_ranked(source) for source in sources])[:_MOST_FRAMES]
    return chosen[: np.searchsorted(np.cumsum([len(frame) for frame in chosen]), _MOST_ATOMS) + 1]


def _model(numbers: Sequence[int], cutoff: float) -> Model:
    def functions(r: Floats) -> Floats:
        x = r[:, None] / cutoff
        return np.cos(np.pi * np.arange(_PAIR_FUNCTIONS) * (1 - (1 - x) ** 1.5)) * (1 - x) ** 2

    radials = _RADIALS_BY_SITES[len(numbers)]
    shapes = [(n, l) for l in range(_MAX_L + 1) for n in range(radials if l else _PAIR_FUNCTIONS)]
    graph = Graph()
    nodes = {(z, n, l): graph.density(l, (z, n)) for z in numbers for n, l in shapes}
    terms = [Term(node, ONE) for (_, _, l), node in nodes.items() if l == 0]
    for degree in range(_MAX_L + 1):
        paired = [node for (_, n, l), node in nodes.items() if l == degree and n < radials]
        terms += [Term(*pair) for pair in combinations_with_replacement(paired, 2)]
    bonds = [Radials(functions, [(n, nodes[z, n, l]) for n, l in shapes], cutoff) for z in numbers]
    weights = dict.fromkeys(terms, 1.0)
    sites = [build_site(chemical_symbols[z], graph, weights, bonds) for z in numbers]
    return Model.from_sites(sites, {})


def design(frames: Sequence[Frame]) -> list[Case]:
    """Columns are scaled to a like size."""
    atoms = np.concatenate([frame.numbers for frame in frames])
    present = sorted(np.unique(atoms).tolist(), key=lambda number: covalent_radii[number])
    classes = np.array_split(present, min(len(present), max(_RADIALS_BY_SITES)))
    stand_in = np.zeros(len(chemical_symbols), np.int64)
    for members in classes:
        stand_in[members] = members[0]
    cutoff = float(np.clip(4 * covalent_radii[atoms].mean(), 4.0, 5.5))
    evaluator = _model([members[0] for members in classes], cutoff).evaluator()

    generator = np.random.default_rng(0)
    cases, rattled = [], 0
    for frame in frames:
        numbers = stand_in[frame.numbers]
        try:
            rows = evaluator.design(numbers, *frame.structure[1:])
        except StructureError as error:
            raise DataError(f"{frame.origin}: {error}") from None
        forces = np.zeros(0) if frame.forces is None else frame.forces.ravel()
        # Components that vanish by symmetry would only flatter the fit.
        telling = np.flatnonzero(np.abs(rows[7 : 7 + len(forces)]).max(axis=1) > 1e-6)
        kept = generator.permutation(telling)[: _MOST_FORCE_ROWS // len(frames)]
        stress_rows = rows[1:7] / -(frame.volume or np.inf)
        stiffness = None
        if (rattled := rattled + len(frame)) <= _RATTLED_ATOMS and len(frame) > 2:
            step = generator.normal(scale=_RATTLE, size=(len(frame), 3))
            moved = evaluator.design(numbers, frame.positions + step, frame.cell, frame.pbc)
            stiffness = step.ravel() @ (rows[7:] - moved[7:])
        cases.append(
            Case(frame, rows[0].copy(), stress_rows, rows[7 + kept], forces[kept], stiffness)
        )

    sizes = np.mean([np.abs(case.energy_row) / len(case.frame) for case in cases], axis=0)
    sizes = np.maximum(sizes, 1e-2 * sizes.mean() + 1e-12)
    for case in cases:
        for part in (case.energy_row, case.stress_rows, case.force_rows, case.stiffness_row):
            if part is not None:
                part /= sizes
    return cases


def _solve(rows: Floats, labels: Floats, prior: float) -> tuple[Floats, Floats, float]:
    """Weights, a factor of their covariance, and the noise, which is found along with them."""
    # Columns of absent elements are zero, and need no work.
    used = np.flatnonzero(rows.any(axis=0))
    values, vectors, kept = np.zeros(rows.shape[1]), np.eye(rows.shape[1]), rows[:, used]
    values[used], vectors[np.ix_(used, used)] = np.linalg.eigh(kept.T @ kept)
    values, projected, noise = np.maximum(values, 0), vectors.T @ (rows.T @ labels), 0.1
    for _ in range(4):
        damped = values + max((noise / prior) ** 2, 1e-12 * values.max())
        weights = vectors @ (projected / damped)
        freedom = max(len(rows) - (values / damped).sum(), 0.5)
        noise = max(float(np.linalg.norm(rows @ weights - labels) / np.sqrt(freedom)), 0.03)
    return weights, vectors * (_DOUBT * noise / np.sqrt(damped)), noise


def learn(cases: Sequence[Case], *, energies: bool) -> Belief | None:
    """From forces, and energies if asked. None if those labels say nothing."""
    sizes = [case.force_size for case in cases if case.force_size > 1e-3]
    floor = float(max(np.median(sizes), np.quantile(sizes, 0.8) / 2)) if sizes else 0.3
    rows = [case.force_rows / (case.force_size + floor) for case in cases]
    labels = [case.forces / (case.force_size + floor) for case in cases]
    known = [case for case in cases if energies and case.frame.energy is not None]
    if not sizes and not known:
        return None
    for part in by_group(known):  # each may have its own zero of energy
        # An energy's error is about that of a force, times 1 Å, times the root of the atom count.
        scales = np.array([[np.sqrt(len(c.frame)) * (c.force_size + floor)] for c in part])
        table = np.array([[*case.energy_row, case.frame.energy] for case in part]) / scales
        counts = compositions([case.frame for case in part]) / scales
        table -= counts @ np.linalg.lstsq(counts, table, rcond=None)[0]
        rows.append(table[:, :-1])
        labels.append(table[:, -1])
    weights, spread, noise = _solve(np.vstack(rows), np.concatenate(labels), 30 * max(floor, 0.1))
    return Belief(weights, spread, floor, noise)
