"""Labels against the probe's predictions: by what factor, and in what order, they agree best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from deltace.arrays import Floats
from deltace.data.frame import compositions
from deltace.data.labels import shear_places
from deltace.data.options import SHEAR_ORDERS, VOIGT_SHEARS
from deltace.data.probe import Belief, Case, rms

_FEWEST = 4  # predictions that are clear of their own error


class Match(NamedTuple):
    """Labels are about `factor` times the predictions."""

    factor: float
    agreement: float  #: The size of their correlation, from 0 to 1.
    significance: float  #: In standard deviations of what chance would give.

    def is_clear(self, agreement: float) -> bool:
        return self.agreement > agreement and self.significance > 3.5

    def is_outside(self, margin: float) -> bool:
        return not 1 / margin < abs(self.factor) < margin


class StressMatch(NamedTuple):
    """How the labels match once their shears are put in order."""

    match: Match
    shear_order: str
    #: The same for the labels times volume ** -power.
    by_volume_power: dict[int, Match]
    #: How well the shears agree in each order.
    by_shear_order: dict[str, float]

    def rules_out(self, other: "StressMatch") -> bool:
        """Whether these labels are clearly right as read, and wrong if mended as the other."""
        if other.shear_order != VOIGT_SHEARS:
            return _far_better(
                self.by_shear_order[VOIGT_SHEARS], self.by_shear_order[other.shear_order]
            )
        return self.match.is_clear(0.85) and 0.3 < self.match.factor < 3


def _far_better(agreement: float, rival: float) -> bool:
    return 1 - rival > 2.5 * (1.03 - agreement)


def _match(predicted: Floats, labels: Floats) -> Match | None:
    """Both are in units of the prediction's error. A few wild labels do not sway the result."""
    clear = np.abs(predicted) > 1
    predicted, labels = predicted[clear], labels[clear]
    if len(predicted) < _FEWEST:
        return None
    ratio = float(np.median(np.abs(labels / predicted)))
    if not ratio:
        return None
    x, y = np.arcsinh(predicted / 3), np.arcsinh(labels / (3 * ratio))
    y = np.clip(y, -np.abs(x) - 1, np.abs(x) + 1)
    correlation = float(x @ y / (np.linalg.norm(x) * np.linalg.norm(y)))
    significance = np.arctanh(min(abs(correlation), 0.99)) * np.sqrt(len(x) - 2)
    return Match(float(np.copysign(ratio, correlation)), abs(correlation), float(significance))


def match_energies(belief: Belief, cases: Sequence[Case]) -> Match | None:
    cases = [case for case in cases if case.frame.energy is not None and len(case.frame) > 1]
    if len(cases) < _FEWEST:
        return None
    counts, sizes = (
        compositions([case.frame for case in cases]),
        np.array([len(case.frame) for case in cases]),
    )
    rows = np.array([case.energy_row for case in cases])
    table = np.column_stack([rows @ belief.weights, np.array([c.frame.energy for c in cases])])
    table -= counts @ np.linalg.lstsq(counts, table, rcond=None)[0]

    # Errors that many frames share. Forces say nothing of each element's zero of energy, and
    # little of the gaps between phases.
    groups = np.unique([case.frame.group for case in cases], return_inverse=True)[1]
    gaps = np.eye(groups.max() + 1)[groups] * sizes[:, None]
    shared = [rows @ belief.spread, belief.force_floor * np.hstack([1e3 * counts, 0.02 * gaps])]
    noise = (0.15 * np.sqrt(sizes) * [belief.noise(case) for case in cases])[:, None]
    factor = np.hstack(shared) / noise
    covariance = factor @ factor.T
    covariance += np.eye(len(cases)) * (1 + 1e-13 * np.trace(covariance))
    return _match(*solve_triangular(cholesky(covariance, lower=True), table / noise, lower=True).T)


def force_accord(belief: Belief, parts: Sequence[Sequence[Case]]) -> Floats:
    """For each part, from -1 to 1: how far its forces pull the weights the way the others' do."""
    pulls = np.array(
        [
            sum(c.forces @ c.force_rows / (c.force_size + belief.force_floor) ** 2 for c in part)
            for part in parts
        ]
    )
    pulls = pulls @ belief.spread
    others = pulls.sum(axis=0) - pulls
    sizes = np.linalg.norm(pulls, axis=1) * np.linalg.norm(others, axis=1)
    return np.asarray((pulls * others).sum(axis=1) / (sizes + 1e-300))


def match_forces(belief: Belief, cases: Sequence[Case]) -> Match | None:
    rows = np.vstack([case.force_rows for case in cases])
    noise = np.concatenate([np.full(len(case.forces), belief.noise(case)) for case in cases])
    if rms(rows @ belief.weights) < 0.3 * belief.force_floor:
        return None  # such weak forces are below what the probe resolves
    noise = np.hypot(noise, belief.doubt(rows))
    return _match(rows @ belief.weights / noise, np.concatenate([c.forces for c in cases]) / noise)


def is_unstable(belief: Belief, cases: Sequence[Case]) -> bool:
    """Whether displaced atoms are pushed further away in nearly all frames, unlike real matter."""
    rows = np.array([case.stiffness_row for case in cases if case.stiffness_row is not None])
    if len(rows) < _FEWEST:
        return False
    stiffness = rows @ belief.weights
    return bool(np.mean(stiffness < 0) > 0.9 and np.mean(stiffness < -2 * belief.doubt(rows)) > 0.5)


def _parts(stresses: Floats) -> Floats:
    """[frame, 6, ...] as the traceless part and the pressure's departure from its mean.

    The mean is left out, since an incomplete basis set shifts all of a calculation's pressures.
    """
    pressure = stresses[:, :3].mean(axis=1, keepdims=True)
    parts = [stresses[:, :3] - pressure, stresses[:, 3:], pressure - pressure.mean(axis=0)]
    return np.concatenate(parts, axis=1)


def match_stresses(belief: Belief, cases: Sequence[Case]) -> StressMatch | None:
    cases = [case for case in cases if case.frame.stress is not None]
    if not cases:
        return None
    labels = np.array([case.frame.stress for case in cases])
    volumes = np.array([[case.frame.volume] for case in cases])
    rows = _parts(np.array([case.stress_rows for case in cases]))
    noise = np.array([[0.5 * belief.noise(c) * np.sqrt(len(c.frame))] for c in cases]) / volumes
    noise = np.hypot(noise, belief.doubt(rows))
    predicted = rows @ belief.weights / noise

    def match(order: str, power: int = 0, part: slice = slice(None)) -> Match | None:
        trial = _parts(labels[:, shear_places(order)] / volumes**power) / noise
        return _match(predicted[:, part].ravel(), trial[:, part].ravel())

    shears = {order: match(order, part=slice(3, 6)) for order in SHEAR_ORDERS}
    scores = {order: found.agreement if found else 0.0 for order, found in shears.items()}
    order = max(scores, key=scores.__getitem__)
    best = shears[order]
    if not (best and best.is_clear(0.75) and _far_better(scores[order], scores[VOIGT_SHEARS])):
        order = VOIGT_SHEARS
    powers = {power: found for power in (0, 1, -1) if (found := match(order, power))}
    return StressMatch(powers[0], order, powers, scores) if 0 in powers else None
