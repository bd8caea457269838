"""Figures of the model itself, within the data and beyond it."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from ase import Atoms
from ase.build import bulk
from matplotlib.figure import Figure

from deltace.accuracy import predict
from deltace.calculator import Calculator
from deltace.data.frame import Frame, compositions
from deltace.model import Model
from deltace.orders import body_orders, up_to_order
from deltace.properties import dimer_energies, scaled_energies
from deltace.report.drawing import panels

MOST_ELEMENTS = 9
_SHORTEST = 0.4  # Å
_DEEPEST_WELL = 15.0  # eV; anything deeper is a hole, which the other panel shows
_LATTICES = ("fcc", "bcc", "hcp", "sc", "diamond")
_ORDER_FRAMES = 200


def dimers(model: Model, elements: Sequence[str]) -> Figure:
    calculator = Calculator(model, threads=1)
    distances = np.linspace(_SHORTEST, max(model.cutoff, 1.0), 300)
    pairs = list(combinations_with_replacement(elements, 2))
    result, (near, whole) = panels(2)
    lowest = -0.1
    for place, (first, second) in enumerate(pairs):
        energies = dimer_energies(calculator, first, second, distances)
        lowest = max(min(lowest, energies.min()), -_DEEPEST_WELL)
        style = ("-", "--", ":", "-.", (0, (5, 3)))[place // 10]
        near.plot(distances, energies, linestyle=style, label=f"{first}–{second}")
        whole.plot(distances, energies, linestyle=style)
    near.set(ylim=(1.15 * lowest, max(-1.5 * lowest, 1.0)), title="The well")
    whole.set_yscale("symlog", linthresh=1)
    whole.yaxis.set_major_formatter("{x:g}")
    whole.set_title("The whole range")
    for ax in (near, whole):
        ax.set(xlabel="distance (Å)", ylabel="energy (eV)")
    result.legend(loc="outside right upper", ncols=1 + len(pairs) // 16)
    return result


def _lowest_by_composition(frames: Sequence[Frame]) -> list[Frame]:
    """For the commonest compositions, the frame of least energy per atom."""
    counts = compositions(frames)
    shares = (counts / counts.sum(axis=1, keepdims=True)).round(6)
    _, kinds, sizes = np.unique(shares, axis=0, return_inverse=True, return_counts=True)
    energies = np.array([np.inf if f.energy is None else f.energy / len(f) for f in frames])
    members = [np.flatnonzero(kinds.ravel() == kind) for kind in np.argsort(-sizes)[:5]]
    return [frames[part[energies[part].argmin()]] for part in members]


def equations_of_state(model: Model, frames: Sequence[Frame]) -> Figure:
    """Structures of the data scaled uniformly, and for a single element the common lattices too."""
    calculator = Calculator(model, threads=1)
    solids = [frame for frame in frames if frame.pbc.all() and len(frame) <= 2000]
    chosen = _lowest_by_composition(solids or frames)
    result, (*axes, far) = panels(len(chosen) + 1, 3.6)
    for ax, frame in zip(axes, chosen, strict=True):
        atoms = Atoms(frame.numbers, frame.positions, cell=frame.cell, pbc=frame.pbc)
        formula = atoms.get_chemical_formula(empirical=bool(solids))
        volume = frame.volume / len(frame)
        scales = np.linspace(0.82, 1.2, 60)
        sizes = volume * scales**3 if solids else scales
        energies = scaled_energies(calculator, atoms, scales)
        zero = energies.min()
        ax.plot(sizes, energies - zero, color="k", label=f"frame {frame.index}")
        if solids and len(model.elements) == 1:
            for lattice in _LATTICES:
                crystal = bulk(
                    model.elements[0],
                    lattice,
                    a=1.0,
                    covera=(8 / 3) ** 0.5 if lattice == "hcp" else None,
                )
                lengths = (sizes * len(crystal) / crystal.get_volume()) ** (1 / 3)
                curve = scaled_energies(calculator, crystal, lengths) - zero
                ax.plot(sizes, curve, linewidth=1, label=lattice)
        if solids:
            alike = [
                (other.volume / len(other), other.energy / len(other) - zero)
                for other in solids[:: 1 + len(solids) // 2000]
                if other.energy is not None
                and sizes[0] < other.volume / len(other) < sizes[-1]
                and np.array_equal(
                    np.bincount(other.numbers) * len(frame), np.bincount(frame.numbers) * len(other)
                )
            ]
            ax.plot(*np.reshape(alike, (-1, 2)).T, ".", color="0.65", ms=3, zorder=1, label="data")
        top = float(np.clip(1.5 * (energies[-1] - zero), 0.3, 3.0))
        ax.set_ylim(max(ax.dataLim.ymin, -top) - 0.05 * top, top)
        ax.set(xlabel="volume (Å³/atom)" if solids else "scale of all lengths", title=formula)
        ax.set_ylabel("energy (eV/atom)")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=4, columnspacing=1)

        scales = np.linspace(0.4, 1, 30)
        far.plot(scales, scaled_energies(calculator, atoms, scales) - zero, label=formula)
    far.set_yscale("symlog", linthresh=1)
    far.yaxis.set_major_formatter("{x:g}")
    far.set(xlabel="scale of all lengths", ylabel="energy (eV/atom)", title="Strong compression")
    far.legend()
    return result


def energy_by_order(model: Model, frames: Sequence[Frame]) -> Figure:
    """What the energy gains as the terms of each body order are added."""
    frames = frames[:: 1 + len(frames) // _ORDER_FRAMES]
    orders = sorted({1, *(order for site in model.core.sites for order in body_orders(site))})
    totals = [
        [(found.energy or 0.0) / len(found) for found in predict(up_to_order(model, n), frames)]
        for n in orders
    ]
    parts, names = np.diff(totals, axis=0), [f"{order}-body" for order in orders[1:]]
    result, (mean, spread) = panels(2)
    mean.bar(names, parts.mean(axis=1))
    mean.axhline(0, color="0.4", linewidth=0.7)
    mean.set(ylabel="energy (eV/atom)", title="Mean")
    spread.bar(names, 1e3 * parts.std(axis=1))
    spread.set(ylabel="standard deviation (meV/atom)", title="Spread over the frames")
    for ax in (mean, spread):
        ax.grid(axis="x", visible=False)
    return result
