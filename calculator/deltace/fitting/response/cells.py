"""Checks of the Born charges of cells, for which no sum rule ties them to anything else."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from deltace.arrays import Floats
from deltace.data.fault import Fault
from deltace.data.frame import grouped
from deltace.data.probe import rms
from deltace.data.response_checks import dipole_faults, order_fault
from deltace.fitting.examples import Example, sample, subtract
from deltace.fitting.response.examples import SLOPES, VALUE
from deltace.fitting.response.stages import ResponseStages

_ATOMS = 600
_CLEARLY = 0.7  # of the error as read


def _transposed(item: Example) -> Example:
    labels, rows = item.labels.copy(), item.rows[SLOPES]
    labels[rows] = labels[rows].reshape(-1, 3, 3).swapaxes(1, 2).ravel()
    return replace(item, labels=labels)


def cell_faults(stages: ResponseStages, cutoffs: Floats) -> Iterator[Fault]:
    """Compares a modest fit to the Born charges with one to their transposes, and with dipoles.

    In the wrong order they are no gradient, and cannot be fitted as well.
    """
    cells = [item for item in stages.training.examples if item.frame.pbc.any()]
    given = (item for item in cells if item.weights[SLOPES])
    fits = []
    for part in list(grouped(given, lambda item: item.frame.source).values())[:4]:
        alone = [replace(item, weights=np.eye(3)[SLOPES]) for item in sample(part, _ATOMS)]
        fit, other = (stages.quick(some, cutoffs) for some in (alone, [*map(_transposed, alone)]))
        if other.solution.errors[SLOPES] < _CLEARLY * fit.solution.errors[SLOPES]:
            yield order_fault(
                part[0].frame, "are not the gradient of any dipole, but their transposes are"
            )
        fits.append(fit)
    given = (item for item in cells if item.weights[VALUE])
    for part in grouped(given, lambda item: item.frame.source).values() if fits else ():
        part = sample(part, 10 * _ATOMS)
        rests = subtract(part, fits[0].basis.model(fits[0].solution.weights))
        labels, errors = (np.array([item.labels[:3] for item in some]) for some in (part, rests))
        implied = labels - errors
        # The fit may be poor on these frames, so only a clear multiple counts.
        for fault in dipole_faults(part[0].frame, labels, implied, rms(implied)):
            if fault.options and len(part) > 5:
                yield fault
