"""Stops a fit whose responses contradict one another. docs/response.md describes the checks."""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from ase.data.vdw_alvarez import vdw_radii

from deltace.arrays import Floats
from deltace.data.boxes import molecules_in
from deltace.data.consistency import refuse
from deltace.data.fault import Fault, times
from deltace.data.frame import BORN, DIPOLE, POLARIZABILITY, Frame, grouped
from deltace.data.options import BORN_ORDERS, DIPOLE_UNITS, POLARIZABILITY_UNITS
from deltace.data.probe import rms
from deltace.data.sum_rules import implied_dipole, is_transposed

_MOST_FRAMES = 300  # of a source, for the checks of a whole file
_LEAST_DIPOLE = 0.02  # e Å
# Times 0.3 r³ for each atom, with r the van der Waals radius: about 0.7 for organic molecules,
# 0.3 for LiF and 20 for PbTe. Numbers in Å³ that are taken for e Å²/V give 14 times as much.
_LOW, _TYPICAL, _HIGH_IF_ASSUMED, _HIGH = 0.1, 0.7, 3.0, 6.0


def check_responses(frames: Sequence[Frame]) -> None:
    """Raises DataError with the likely cause and the options that mend it."""
    for part in grouped(frames, lambda frame: frame.source).values():
        for fault in _faults(part):
            refuse(fault, frames)


def _having(frames: Sequence[Frame], *labels: str) -> list[Frame]:
    found = [f for f in frames if all(getattr(f, label) is not None for label in labels)]
    return found[:: 1 + len(found) // _MOST_FRAMES]


def _faults(frames: Sequence[Frame]) -> Iterator[Fault]:
    source = frames[0].source
    for frame in frames:
        yield from _charge_faults(frame)
    if is_transposed(_having(frames, BORN)):
        yield order_fault(frames[0], "break the rotational sum rule, which their transposes obey")
    if both := molecules_in(_having(frames, DIPOLE, BORN)):
        implied = [implied_dipole(f, np.asarray(f.born_effective_charges))[0] for f in both]
        centres = np.array([f.charge * f.positions.mean(axis=0) for f in both])
        given = np.array([frame.dipole for frame in both])
        yield from dipole_faults(
            both[0], given, np.array(implied) + centres, rms(np.array(implied))
        )
    for frame in frames:
        yield from _origin_faults(frame)
    for label in DIPOLE, POLARIZABILITY, BORN:
        some = [frame for frame in _having(frames, label) if len({*frame.numbers}) > 1]
        if len(some) > 10 and not any(getattr(frame, label).any() for frame in some):
            finding = f"every {label} is exactly zero, so it was likely never computed"
            yield Fault(source, finding, f"--{label.split('_')[0]}-key none")
    if some := _having(frames, POLARIZABILITY):
        yield from _polarizability_faults(some)


def order_fault(frame: Frame, finding: str) -> Fault:
    reading = frame.reading(BORN)
    other = BORN_ORDERS[not (reading and BORN_ORDERS[1] in reading.manner)]
    return Fault(frame.source, f"the Born charges {finding}", f"--born-order {other}")


def _charge_faults(frame: Frame) -> Iterator[Fault]:
    if frame.born_effective_charges is not None:
        charges = np.trace(frame.born_effective_charges, axis1=1, axis2=2) / 3
        if abs(charges.sum() - frame.charge) > max(
            0.5, 0.1 * np.abs(charges).sum() * frame.pbc.any()
        ):
            yield Fault(
                frame.source,
                f"the Born charges of frame {frame.index} sum to {charges.sum():.2f}, but its "
                f'total charge is {frame.charge:g}. A charged frame needs the key "charge"',
                "--charge-key, if the charge has another key",
            )


def _origin_faults(frame: Frame) -> Iterator[Fault]:
    for ion in molecules_in([frame]) if frame.charge and frame.dipole is not None else ():
        centre = ion.positions.mean(axis=0)
        reach = 2 + 2 * abs(ion.charge) * np.linalg.norm(ion.positions - centre, axis=1).max()
        about_centre = np.asarray(ion.dipole) - ion.charge * centre
        if np.linalg.norm(about_centre) > reach > np.linalg.norm(np.asarray(frame.dipole)):
            yield Fault(
                frame.source,
                f"the dipole of frame {frame.index}, an ion, cannot be about the origin of its "
                "positions. Move the atoms so that the point it was computed about is the origin",
                "",
            )


def _unit_for(frame: Frame, label: str, factor: float, units: Mapping[str, float]) -> str:
    """The option that makes the labels smaller by about this factor, if there is one."""
    reading = frame.reading(label)
    words = reading.manner.split() if reading else []
    read = next((size for name, size in units.items() if name in words), 1.0)
    misfits = {name: abs(np.log(size * abs(factor) / read)) for name, size in units.items()}
    best = min(misfits, key=misfits.__getitem__)
    return "" if units[best] == read else f"--{label}-unit '{best}'"


def dipole_faults(frame: Frame, given: Floats, implied: Floats, size: float) -> Iterator[Fault]:
    """Compares dipoles with those that Born charges imply, which have components of this size."""
    errors = np.linalg.norm(given - implied, axis=1)
    if size > _LEAST_DIPOLE and np.median(errors) > 0.4 * size:
        factor = float((given * implied).sum() / (implied**2).sum())
        is_multiple = rms(given - factor * implied) < 0.4 * min(rms(given), rms(given - implied))
        yield Fault(
            frame.source,
            f"the dipoles {f'are {times(factor)}' if is_multiple else 'differ from'} what the Born "
            "charges imply, so they likely have another "
            + ("origin" if not is_multiple else "unit" if factor > 0 else "sign"),
            _unit_for(frame, DIPOLE, factor, DIPOLE_UNITS) if is_multiple and factor > 0 else "",
        )


def _polarizability_faults(frames: Sequence[Frame]) -> Iterator[Fault]:
    def ratio(frame: Frame) -> float:
        radii = np.nan_to_num(vdw_radii[np.minimum(frame.numbers, len(vdw_radii) - 1)], nan=2.5)
        usual = 0.3 * (radii**3).sum() * POLARIZABILITY_UNITS["angstrom^3"]
        return float(np.trace(np.asarray(frame.polarizability)) / 3 / usual)

    first, found = frames[0], float(np.median([*map(ratio, frames)]))
    reading = first.reading(POLARIZABILITY)
    if found <= 0 or not reading or not reading.manner.startswith("in "):
        return
    finding = f"the polarizabilities are {times(found)} those of such atoms"
    option = _unit_for(first, POLARIZABILITY, found / _TYPICAL, POLARIZABILITY_UNITS)
    if found > _HIGH_IF_ASSUMED and reading.is_assumed:
        option += ", or name the unit that was assumed, 'e*angstrom^2/V'"
        yield Fault(first.source, f"{finding}, so they likely have another unit", option)
    elif found < _LOW and not molecules_in([first]):
        finding += ", so they are likely not those of the whole cell, or have another unit"
        yield Fault(first.source, finding, "--polarizability-per atom, or per a formula like H2O")
    elif option and not _LOW < found < _HIGH:
        warnings.warn(f"{first.source}: {finding}. Try {option}", stacklevel=2)
