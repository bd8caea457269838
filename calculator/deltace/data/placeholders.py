"""Labels that were never computed, and stand in a file as zeros or as one repeated number."""

from collections.abc import Sequence

import numpy as np

from deltace.data.frame import compositions
from deltace.data.probe import Case, rms

_FEWEST = 3
_LEAST_SHARE = 0.2  # a smaller one is left to the fit, which discounts and names outliers
# In the probe's columns, whose mean per atom is 1. Both are far above the rounding of positions.
_ASYMMETRY = 0.05
_DIFFERENCE = 0.003


def zero_forces(cases: Sequence[Case]) -> list[Case]:
    """Those whose forces are all zero although symmetry does not make them so, if they are many."""
    asymmetric = [case for case in cases if rms(case.force_rows) > _ASYMMETRY]
    zero = [case for case in asymmetric if not np.any(np.asarray(case.frame.forces))]
    return zero if len(zero) >= max(_FEWEST, _LEAST_SHARE * len(asymmetric)) else []


def repeated_energies(cases: Sequence[Case]) -> list[Case]:
    """Different structures that all have one energy, or many that have the energy zero."""
    known = [case for case in cases if case.frame.energy is not None]
    # Rounded energies may coincide, but hardly all of them.
    alike = len({case.frame.energy for case in known}) == 1
    same = known if alike else [case for case in known if case.frame.energy == 0]
    if len(same) < max(_FEWEST, _LEAST_SHARE * len(known)):
        return []
    # One structure of each element may be the reference that defines its zero.
    counts, rows = compositions([c.frame for c in same]), np.array([c.energy_row for c in same])
    rows -= counts @ np.linalg.lstsq(counts, rows, rcond=None)[0]
    differences = [rms(row) / len(case.frame) for row, case in zip(rows, same, strict=True)]
    return same if np.median(differences) > _DIFFERENCE else []
