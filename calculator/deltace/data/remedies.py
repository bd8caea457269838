"""From a factor between labels and what they should be, to the options that remove it."""

from collections.abc import Iterable, Sequence

import numpy as np

from deltace.data.comparison import StressMatch
from deltace.data.frame import Conventions
from deltace.data.labels import shear_places
from deltace.data.options import (
    ENERGY_UNITS,
    FORCE_UNITS,
    LENGTH_UNITS,
    STRESS_UNITS,
    VOIGT_SHEARS,
)

_COMMON_FORCE_UNITS = {
    name: size
    for name, size in FORCE_UNITS.items()
    if name.endswith("angstrom") or "/mol" not in name
}


def _distance(a: float, b: float) -> float:
    return float(abs(np.log(abs(a / b))))


def _likeliest(costs: Iterable[tuple[float, str]], most: float) -> list[str]:
    """The cheapest option, and up to two more that are nearly as good."""
    ranked = sorted(cost for cost in costs if cost[0] < most)[:3]
    return [option for cost, option in ranked if cost < ranked[0][0] + 0.7]


def _either(options: Sequence[str], added: str = "") -> str:
    return ", or else ".join(f"{option} {added}".strip() for option in options or [""])


def oddness(force_size: float) -> float:
    """How far a typical force lies outside the usual 0.15 to 3 eV/Å, as a logarithm."""
    return max(0.0, _distance(max(force_size, 1e-30), 0.7) - 1.5)


def _force_sign(read: Conventions, factor: float) -> str:
    return f"--force-sign {'gradient' if read.force > 0 else 'force'}" if factor < 0 else ""


def for_energies(read: Conventions, factor: float, force_size: float, rescale: bool) -> str:
    """The energies vary `factor` times as much as the forces imply. Empty if no option fits."""
    costs = []
    for energy_name, energy in ENERGY_UNITS.items() if rescale else ():
        for force_name, force in _COMMON_FORCE_UNITS.items():
            gain = force / abs(read.force)
            cost = 2 * _distance(factor * energy / read.energy, gain) + min(
                oddness(force_size * gain), 1.0
            )
            # Files seldom mix two units that are both foreign.
            foreign = {energy_name, force_name.rsplit("/", 1)[0]} - {"eV"}
            cost += 0.1 * len(foreign) + (len(foreign) > 1) + force_name.endswith("nm")
            cost += 0.5 * (
                foreign != {"hartree"} and foreign != {"rydberg"} and "bohr" in force_name
            )
            if not np.isclose(energy / read.energy, gain):
                costs.append((cost, f"--energy-unit {energy_name} --force-unit {force_name}"))
    units = _likeliest(costs, 1.8)
    return "" if rescale and not units else _either(units, _force_sign(read, factor))


def for_forces(read: Conventions, factor: float, rescale: bool) -> str:
    """The forces, and the energies with them, are `factor` times those of other files."""
    costs = [
        (_distance(factor * size, read.force * read.length), f"--energy-unit {name}")
        for name, size in ENERGY_UNITS.items()
    ]
    units = _likeliest(costs, 0.7) if rescale else []
    return "" if rescale and not units else _either(units, _force_sign(read, factor))


def for_lengths(read: Conventions, factor: float) -> str:
    unit = min(LENGTH_UNITS, key=lambda name: _distance(factor * LENGTH_UNITS[name], read.length))
    return f"--length-unit {unit}"


def for_stresses(read: Conventions, found: StressMatch, rescale: bool, flip: bool) -> str:
    best = max(match.agreement for match in found.by_volume_power.values())
    costs = [
        (
            _distance(match.factor, read.stress / size) + 10 * (best - match.agreement),
            f"--stress-unit {name}",
        )
        for name, size in STRESS_UNITS.items()
        if rescale and (match := found.by_volume_power.get((name == "eV") - read.per_volume))
    ]
    units = _likeliest(costs, 1.5)
    if rescale and not units:
        return ""
    sign = f"--stress-sign {'compression' if read.stress > 0 else 'tension'}" if flip else ""
    if found.shear_order == VOIGT_SHEARS:
        return _either(units, sign)
    # Components that are near zero throughout cannot be told apart.
    least = found.by_shear_order[found.shear_order] - 0.01
    orders = [found.shear_order, *(o for o, score in found.by_shear_order.items() if score > least)]
    shears = [f"--shear-order {_held(read, order)}" for order in dict.fromkeys(orders)]
    options = [f"{unit} {shear}".strip() for shear in shears for unit in units or [""]]
    return _either(options[:3], sign)


def _held(read: Conventions, order: str) -> str:
    """The order in the file, if the shears as they were read are in this one."""
    held = dict(zip(shear_places(read.shear_order)[3:], order.split(","), strict=True))
    return ",".join(held[place] for place in sorted(held))
