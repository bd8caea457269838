"""Stops a fit whose labels contradict one another. docs/data.md describes the checks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
from ase.data import atomic_numbers, covalent_radii
from ase.geometry import get_distances
from ase.units import GPa

from deltace.data import probe, remedies
from deltace.data.comparison import (
    StressMatch,
    is_unstable,
    match_energies,
    match_stresses,
)
from deltace.data.energy_zeros import energy_shifts, without_wild_energies
from deltace.data.fault import Fault, fault_in, times
from deltace.data.frame import LOOSE_SOURCE, Frame, grouped
from deltace.data.odd_forces import file_force_faults, force_size, group_force_faults, suspicion
from deltace.data.options import VOIGT_SHEARS
from deltace.data.placeholders import repeated_energies, zero_forces
from deltace.data.probe import MOST_SOURCES, Belief, Case, by_group
from deltace.errors import DataError
from deltace.text import printable

_MOST_STRESS = 1e5 * GPa
_NOBLE_GASES = [atomic_numbers[symbol] for symbol in ("He", "Ne", "Ar", "Kr", "Xe", "Rn")]


def check_labels(frames: Sequence[Frame]) -> None:
    """Raises DataError with the likely cause and the options that mend it.

    Works on a sample of bounded size, and passes whatever it cannot judge.
    """
    sample = probe.sample(frames)
    for fault in _faults(frames, sample):
        refuse(fault, frames)


def refuse(fault: Fault, frames: Sequence[Frame]) -> NoReturn:
    lines = [f"{fault.source}: {fault.finding}."]
    if fault.options:
        lines.append(f"Try {fault.options}")
        if fault.groups:
            lines.append(
                f"Put {fault.groups} in a separate file, and set that for it alone, "
                'under [data.files."NAME"] in the --config file.'
            )
        elif fault.source != LOOSE_SOURCE and any(frame.source != fault.source for frame in frames):
            table = f'[data.files."{Path(fault.source).name}"]'
            lines.append(f"For this file alone, set that under {table} in the --config file.")
    lines.append("If the labels are right as they are, set check_labels = false under [data].")
    raise DataError("\n".join(map(printable, lines)))


def _faults(frames: Sequence[Frame], sample: Sequence[Frame]) -> Iterator[Fault]:
    """Each check takes for granted what those before it have passed."""
    for some in list(grouped(sample, lambda frame: frame.source).values())[: 2 * MOST_SOURCES]:
        yield from _length_faults(some[:6])
    as_read = probe.design(sample) if sample else []
    yield from _placeholder_faults(as_read)
    cases = without_wild_energies(as_read)
    sources = grouped(cases, lambda case: case.frame.source)
    if belief := probe.learn(cases, energies=True):
        yield from group_force_faults(belief, sources)
    for part in sorted(sources.values(), key=len, reverse=True)[:MOST_SOURCES]:
        yield from _energy_faults(part)
    if len(sources) > MOST_SOURCES:
        yield from _energy_faults(cases)
    for part in sorted(sources.values(), key=suspicion, reverse=True)[: MOST_SOURCES // 2]:
        yield from file_force_faults(part, [case for case in cases if case not in part])
    if belief:
        for part, shift in energy_shifts(belief, as_read):
            yield fault_in(
                part,
                as_read,
                "energies",
                f"lie {shift:+.3g} eV per atom from what the other frames imply, so they likely "
                "have another zero, as from another code or pseudopotential",
                "--energy-key none",
            )
        for part in sources.values():
            yield from _stress_faults(belief, part)
    stressed = (frame for frame in frames if frame.stress is not None)
    for members in grouped(stressed, lambda frame: frame.source).values():
        yield from _absurd_stresses(members)


def _placeholder_faults(cases: Sequence[Case]) -> Iterator[Fault]:
    # Atoms that are far apart may rightly feel nothing of one another.
    bonded = [case for case in cases if len(case.frame) > 2 or _shortest_bond(case.frame) < 1.5]
    for part in [*grouped(bonded, lambda case: case.frame.source).values(), *by_group(bonded)]:
        if found := zero_forces(part):
            yield fault_in(
                found,
                cases,
                "forces",
                "are all exactly zero on structures that are not symmetric, such as frame "
                f"{min(case.frame.index for case in found)}, so they were likely never computed",
                "--forces-key none",
            )
        if found := repeated_energies(part):
            yield fault_in(
                found,
                cases,
                "energies",
                f"are exactly {found[0].frame.energy:g} eV on different structures, such as frame "
                f"{min(case.frame.index for case in found)}, so they were likely never computed",
                "--energy-key none",
            )


def _shortest_bond(frame: Frame) -> float:
    """For a typical atom, as a multiple of the two covalent radii."""
    centres = np.arange(len(frame))[:: 1 + len(frame) // 4]
    lengths = get_distances(frame.positions[centres], frame.positions, frame.cell, frame.pbc)[1]
    lengths[np.arange(len(centres)), centres] = min(
        np.linalg.norm(frame.cell[frame.pbc], axis=1), default=np.inf
    )
    radii = covalent_radii[frame.numbers]
    return float(np.median((lengths / (radii[centres, None] + radii)).min(axis=1)))


def _length_faults(frames: Sequence[Frame]) -> Iterator[Fault]:
    bonded = [f for f in frames if len(f) > 3 and not np.isin(f.numbers, _NOBLE_GASES).any()]
    if not bonded:
        return
    ratios, read = [_shortest_bond(frame) for frame in bonded], frames[0].conventions
    ratio = float(np.median(ratios))
    stretched = read.length >= 1 and min(ratios) > 1.3 and 1.45 < ratio < 2.4
    if stretched or (read.length < 1 and 0 < max(ratios) < 0.65):
        yield Fault(
            frames[0].source,
            f"the shortest bonds are {times(ratio)} their usual length, so the unit of length "
            "is likely wrong",
            remedies.for_lengths(read, ratio),
        )


def _energy_faults(cases: Sequence[Case]) -> Iterator[Fault]:
    if len(cases) < 4 or not (belief := probe.learn(cases, energies=False)):
        return
    first, others = cases[0].frame, len({case.frame.source for case in cases}) - 1
    source = f"{first.source} and {others} more" if others else first.source
    match = match_energies(belief, cases)
    if match and (match.is_clear(0.75) or (match.is_clear(0.6) and match.is_outside(10))):
        precise = match.agreement > 0.98 and match.significance > 8
        rescale = match.is_outside(1.65 if precise else 4 if match.agreement > 0.9 else 8)
        causes = ["the forces are gradients, dE/dx"] * (match.factor < 0)
        if causes := causes + ["energies and forces are in different units"] * rescale:
            yield Fault(
                source,
                f"the energies change by {times(match.factor)} what the forces imply, so it is "
                f"likely that {' and that '.join(causes)}",
                remedies.for_energies(first.conventions, match.factor, force_size(cases), rescale),
            )
    elif (match.factor < 0 if match else first.energy is None) and is_unstable(belief, cases):
        yield Fault(
            source,
            "the forces push displaced atoms further away, so they are likely gradients, dE/dx",
            remedies.for_forces(first.conventions, -1.0, rescale=False),
        )


def _stress_causes(found: StressMatch | None, agreement: float) -> list[str]:
    """What is wrong, where the labels match the predictions at least this well."""
    if not found:
        return []
    match, clear = found.match, found.match.is_clear(agreement)
    rescale = abs(match.factor) > 60 or (match.is_outside(25) and clear)
    flip = match.factor < 0 and (
        match.agreement > 0.4 if rescale else clear and not match.is_outside(5)
    )
    reorder = found.shear_order != VOIGT_SHEARS
    return ["unit"] * rescale + ["sign"] * flip + ["order of shears"] * reorder


def _stress_faults(belief: Belief, cases: Sequence[Case]) -> Iterator[Fault]:
    cases = [case for case in cases if case.frame.stress is not None]
    found = match_stresses(belief, cases)
    groups = grouped(cases, lambda case: case.frame.group)
    matches = {
        name: match_stresses(belief, part)
        for name, part in groups.items()
        if groups.keys() - {name}
    }
    # A group holds like structures, on which the probe may be wrong throughout: ask for more.
    causes = {name: _stress_causes(match, 0.93) for name, match in matches.items()}
    faulty = [name for name in causes if causes[name]]
    overall = _stress_causes(found, 0.7)

    worst = matches[faulty[0]] if faulty else None
    if worst and any(match and match.rules_out(worst) for match in matches.values()):
        yield Fault(
            cases[0].frame.source,
            f"the stresses of the group {faulty[0]} contradict the forces and energies, and likely "
            f"differ from the rest of the file in {' and '.join(causes[faulty[0]])}. Put the group "
            "in a file of its own, which can have its own options, or fit no stresses",
            "--stress-key none",
        )
        return
    whose = "the stresses"
    if faulty and not overall:
        found, overall = worst, causes[faulty[0]]
        whose += f" of the group {faulty[0]}"
    if found and overall:
        first, rescale, flip = cases[0].frame, "unit" in overall, "sign" in overall
        factor = found.match.factor if flip else abs(found.match.factor)
        size = f"are {times(factor)}" if rescale or flip else "differ from"
        yield Fault(
            first.source,
            f"{whose} {size} what the forces and energies imply, so they likely have another "
            f"{' and '.join(overall)}",
            remedies.for_stresses(first.conventions, found, rescale, flip) or "--stress-key none",
        )


def _absurd_stresses(frames: Sequence[Frame]) -> Iterator[Fault]:
    sizes = np.abs(np.array([frame.stress for frame in frames])).max(axis=1)
    if np.median(sizes) > _MOST_STRESS:
        yield Fault(
            frames[0].source,
            f"stresses of {np.median(sizes) / GPa:.2g} GPa are beyond belief, so they likely have "
            "another unit, and perhaps another sign",
            "--stress-unit, with --stress-sign compression for a pressure",
        )
    elif not sizes.any() and any(f.forces is not None and f.forces.any() for f in frames):
        yield Fault(
            frames[0].source,
            "every stress is exactly zero although the forces are not, so they were likely never "
            "computed",
            "--stress-key none",
        )
