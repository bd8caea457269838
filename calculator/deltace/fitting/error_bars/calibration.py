"""From errors on held-back labels to the factors on the committee's spread, and to floors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deltace.arrays import Floats

_COVERED = 0.95  # of held-back errors lie within two deviations, before the floor is added
_FLOOR = 0.35  # of the typical error; the spread vanishes by symmetry where errors need not
_LEAST_SPREAD = 0.15  # of the typical one, so that such atoms do not set the factor
_FEW = 300  # force components, too few to calibrate an element alone
_UNFITTED_FORCES = 5.0  # variance, beside that of a model error that more frames do not lessen


class Calibration(NamedTuple):
    """An error's deviation is the hypotenuse of `scale` × spread and `floor`."""

    scale: float
    floor: float


def typical(values: Floats) -> float:
    """The root mean square, with no regard for the size of the few largest."""
    sizes = np.abs(values)
    return float(np.sqrt(np.mean(np.minimum(sizes, np.quantile(sizes, 0.98)) ** 2)))


def calibrated(errors: Floats, spreads: Floats) -> Calibration | None:
    """None if all errors are NaN. The posterior is never narrowed."""
    errors, spreads = np.broadcast_arrays(errors, spreads)
    if not (known := ~np.isnan(errors)).any():
        return None
    errors, spreads = errors[known], spreads[known]
    ratios = np.abs(errors) / np.hypot(spreads, _LEAST_SPREAD * typical(spreads) + 1e-9)
    # The rank at which a further error is covered as often; with few, the highest.
    level = min(_COVERED * (1 + 1 / len(ratios)), 1)
    return Calibration(max(float(np.quantile(ratios, level)) / 2, 1.0), _FLOOR * typical(errors))


def optimism(learned: int, labels: float) -> float:
    """A factor on errors, since so many radial parameters have seen the held-back labels."""
    return 1 / max(1 - learned / labels, 0.5)


def of_energy(errors: Floats, spreads: Floats, forces: Calibration) -> Calibration:
    """Too few energies are held back to show that they need less widening than the forces."""
    if own := calibrated(errors, spreads):
        return own._replace(scale=max(own.scale, forces.scale))
    return Calibration(1.0, 0.0)  # no energy was fitted: the prior of the offsets speaks


def by_element(
    errors: Floats, spreads: Floats, sites: NDArray[np.intp], pooled: Calibration, count: int
) -> list[Calibration]:
    """Of forces. A rare element's is at least the pooled one."""
    results = []
    for site in range(count):
        own = calibrated(errors[sites == site], spreads[sites == site]) or pooled
        is_rare = np.count_nonzero(~np.isnan(errors[sites == site])) < _FEW
        results.append(Calibration(*np.maximum(own, pooled).tolist()) if is_rare else own)
    return results


def without_forces(labels: float, determined: float, spreads: Floats) -> Calibration:
    """The posterior's variance falls as weights over labels, but the model's error does not."""
    scale = float(np.sqrt(_UNFITTED_FORCES * max(labels / max(determined, 1), 1)))
    return Calibration(scale, _FLOOR * scale * typical(spreads))
