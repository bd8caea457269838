"""Dipoles and polarizabilities along a trajectory, averaged over beads."""

import os
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deltace.arrays import Floats, cell_volume
from deltace.calculator import Calculator
from deltace.errors import DataError, DeltaceError
from deltace.files import PathLike
from deltace.spectra.beads import require_all_beads
from deltace.spectra.options import (
    Masses,
    ModelLike,
    between,
    files_of,
    own_calculator,
    with_masses,
)
from deltace.spectra.runs import MIN_FRAMES, TIMES, Run, Trajectory
from deltace.spectra.sampling import highest_wavenumber, require_dense_frames
from deltace.spectra.trajectories import FileOptions, read_structures

_SHAPES = {"dipole": (3,), "polarizability": (3, 3), "volume": ()}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Recording:
    """The responses of one run at even times. Make one yourself from numbers that you have."""

    interval: float  #: Between frames, in fs.
    dipoles: Floats | None = None  #: By [frame, axis], in e Å, without jumps.
    polarizabilities: Floats | None = None  #: By [frame, axis, axis], in e Å²/V.
    volume: float | None = None  #: The mean, in Å³, of a cell that is periodic in all directions.
    highest: float | None = None  #: The potential's highest wavenumber in cm⁻¹, if it is known.
    formula: str = ""
    inputs: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        between("the interval", self.interval, *TIMES)
        if self.volume is not None:
            between("the volume", self.volume, 1, 1e15, "Å³")
        counts = set()
        for name, shape in ("dipoles", (3,)), ("polarizabilities", (3, 3)):
            if getattr(self, name) is not None:
                try:
                    values = np.asarray(getattr(self, name), float)
                except (TypeError, ValueError):
                    values = np.zeros(0)
                if values.shape[1:] != shape or not np.isfinite(values).all():
                    raise DataError(f"{name} must be finite, with the shape {shape} in each frame")
                object.__setattr__(self, name, values)
                counts.add(len(values))
        if len(counts) != 1:
            raise DataError("a recording needs dipoles, polarizabilities, or equally many of both")
        if len(self) < MIN_FRAMES:
            raise DataError(f"a spectrum needs at least {MIN_FRAMES} frames, not {len(self)}")

    def __len__(self) -> int:
        return next(len(part) for part in (self.dipoles, self.polarizabilities) if part is not None)


def record(
    model: ModelLike,
    *beads: Trajectory,
    interval: float | None = None,
    timestep: float | None = None,
    skip: int = 0,
    charge: float | None = None,
    masses: Masses | None = None,
    elements: Sequence[str] | None = None,
    cell: Sequence[float] | str | None = None,
    format: str | None = None,
    check_sampling: bool = True,
    threads: int | None = None,
) -> Recording:
    """Evaluate a model's responses along one run. Only one frame is in memory at a time.

    Parameters
    ----------
    model : Model, Calculator or path
        With a dipole, a polarizability or both. It needs no potential.
    *beads : paths, or iterables of ase.Atoms
        One trajectory of classical dynamics, or that of each bead of a path integral.
    interval, timestep : float, optional
        In fs: the time between frames or, if the frames have step numbers, that of one step.
        One is needed, unless ASE's dynamics wrote them into a .traj file.
    skip : int
        The number of frames to leave out at the start.
    charge : float, optional
        The total charge; by default that in each frame's `info`, or 0.
    masses : dict, optional
        Isotopes, as for `harmonic_spectrum`. They serve only to check the sampling.
    elements, cell, format : optional
        For files: the element of each LAMMPS type; for plain XYZ, three lengths with or without
        three angles, or "none"; and ASE's name for the format.
    check_sampling : bool
        Whether to refuse frames that are too far apart for the fastest vibration.
    """
    if not beads:
        raise DeltaceError("there is no trajectory")
    if isinstance(skip, bool) or not isinstance(skip, int | np.integer) or skip < 0:
        raise DeltaceError(f"skip must be a number of frames, not {skip!r}")
    calculator, names = own_calculator(model, threads)
    if isinstance(elements, str):
        elements = elements.split()
    options = FileOptions(format=format, elements=elements, cell=cell)
    paths = [bead for bead in beads if isinstance(bead, str | os.PathLike)]
    require_distinct(paths)
    starts = [next(read_structures(path, options)).info for path in paths]
    if starts and all("bead" in info for info in starts):
        require_all_beads(paths, [info["bead"] for info in starts])

    runs = [
        Run(bead, f"bead {place}" if len(beads) > 1 else "the trajectory", options, skip)
        for place, bead in enumerate(beads)
    ]
    lead, highest = runs[0], None
    lead.start()
    spacing = lead.interval(interval, timestep)
    if check_sampling:
        first = with_masses(lead.first, masses)
        with lead.blamed():
            highest = highest_wavenumber(calculator, first)
        require_dense_frames(lead.name, first, spacing, highest)
    sums = _evaluate(calculator, names, lead, charge)
    for run in runs[1:]:
        run.start()
        run.require_like(lead)
        found = _evaluate(calculator, names, run, charge)
        if len(found["volume"]) != len(sums["volume"]):
            raise DataError(
                f"{run.name} has {len(found['volume']) + skip} frames, but {lead.name} has "
                f"{len(sums['volume']) + skip}: beads must be equally long"
            )
        sums = {name: sums[name] + found[name] for name in sums}
    means = {name: total / len(runs) for name, total in sums.items()}
    return Recording(
        interval=spacing,
        dipoles=means.get("dipole"),
        polarizabilities=means.get("polarizability"),
        volume=float(means["volume"].mean()) if lead.first.pbc.all() else None,
        highest=highest,
        formula=lead.first.get_chemical_formula(),
        inputs=(*files_of(model, calculator), *(Path(path).resolve() for path in paths)),
    )


def _evaluate(
    calculator: Calculator, names: Sequence[str], run: Run, charge: float | None
) -> dict[str, Floats]:
    """The responses and the "volume", by frame."""
    calculator.reset()
    series = {name: array("d") for name in (*names, "volume")}
    for atoms in run:
        if charge is not None:
            atoms = atoms.copy()
            atoms.info["charge"] = charge
        with run.blamed():
            for name in names:
                series[name].frombytes(calculator.get_property(name, atoms).tobytes())
        series["volume"].append(cell_volume(atoms.cell.array))
    return {name: np.reshape(values, (-1, *_SHAPES[name])) for name, values in series.items()}


def require_distinct(paths: Sequence[PathLike]) -> None:
    seen = set()
    for path in paths:
        if (resolved := Path(path).resolve()) in seen:
            raise DataError(f"{path} is given twice")
        seen.add(resolved)
