"""Files and groups whose forces have another sign or unit than the rest."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from deltace.data import probe, remedies
from deltace.data.comparison import (
    Match,
    force_accord,
    is_unstable,
    match_energies,
    match_forces,
)
from deltace.data.fault import Fault, fault_in, times
from deltace.data.probe import Belief, Case, by_group

_FEWEST_IN_GROUP = 3


def force_size(cases: Sequence[Case]) -> float:
    return float(np.quantile([case.force_size for case in cases], 0.9))


def suspicion(cases: Sequence[Case]) -> tuple[float, int]:
    return remedies.oddness(force_size(cases)) if force_size(cases) else 0.0, -len(cases)


def _is_extrapolation(mismatch: Match, *parts: Sequence[Case]) -> bool:
    """Whether forces that seemed of the wrong size fit one probe together after all."""
    if not mismatch.is_outside(3):
        return False
    belief = probe.learn([case for part in parts for case in part], energies=False)
    matches = [match_forces(belief, part) for part in parts] if belief else []
    factors = [match.factor for match in matches if match and match.is_clear(0.7)]
    return bool(factors) and all(0.7 < factor < 1.4 for factor in factors)


def file_force_faults(cases: Sequence[Case], others: Sequence[Case]) -> Iterator[Fault]:
    belief = probe.learn(others, energies=False) if others and force_size(cases) else None
    if not belief or not (match := match_forces(belief, cases)) or not match.is_clear(0.85):
        return
    if len(cases) < 4 and abs(match.factor) < 8:
        return  # on a frame or two, the probe may see forces where there are hardly any
    rescale = match.is_outside(8)
    if (rescale or match.factor < 0) and not _is_extrapolation(match, cases, others):
        yield Fault(
            cases[0].frame.source,
            f"the forces are {times(match.factor)} what the other files imply, so the files "
            f"likely differ in {'units' if rescale else 'sign'}",
            remedies.for_forces(cases[0].frame.conventions, match.factor, rescale),
        )


def _suspect_groups(belief: Belief, cases: Sequence[Case]) -> Iterator[tuple[float, list[Case]]]:
    """Those of one file whose forces seem at odds with the rest; the lower the score, the more."""
    groups = by_group([case for case in cases if case.force_size])
    if len(groups) < 2:
        return
    for accord, part in zip(force_accord(belief, groups), groups, strict=True):
        match = match_forces(belief, part) if len(part) >= _FEWEST_IN_GROUP else None
        scaled = match and match.is_clear(0.7) and match.is_outside(5)
        if scaled or (accord < -0.02 and len(part) >= _FEWEST_IN_GROUP):
            yield -abs(round(accord, 6)), part


def group_force_faults(belief: Belief, sources: Mapping[str, Sequence[Case]]) -> Iterator[Fault]:
    suspects = [found for cases in sources.values() for found in _suspect_groups(belief, cases)]
    vaguer = []
    for _, part in sorted(suspects, key=lambda found: (found[0], len(found[1])))[:2]:
        cases = sources[part[0].frame.source]
        others = [case for case in cases if case not in part]
        if not (taught := probe.learn(others, energies=False)):
            continue
        if not (match := match_forces(taught, part)) or not match.is_clear(0.85):
            continue
        rescale = match.is_outside(12)
        if not (rescale or match.factor < 0) or _is_extrapolation(match, part, others):
            continue
        if rescale:
            guilty = suspicion(part) > suspicion(others)
        else:
            own = probe.learn(part, energies=False)
            guilty = own is not None and _are_gradients(own, part)
        if guilty:
            yield _odd_forces(part, cases, match.factor, rescale)
        elif rescale or _are_gradients(taught, others):
            vaguer.append(_odd_forces(others, cases, 1 / match.factor, rescale))
    yield from vaguer


def _odd_forces(part: Sequence[Case], cases: Sequence[Case], factor: float, rescale: bool) -> Fault:
    cause = "in other units" if rescale else "gradients, dE/dx"
    finding = f"are {times(factor)} what the rest of the file implies, so they are likely {cause}"
    options = remedies.for_forces(part[0].frame.conventions, factor, rescale)
    return fault_in(part, cases, "forces", finding, options)


def _are_gradients(belief: Belief, cases: Sequence[Case]) -> bool:
    """For cases that taught this belief and already disagree in sign with others."""
    match = match_energies(belief, cases)
    return match.factor < 0 if match and match.is_clear(0.6) else is_unstable(belief, cases)
