"""Spectra from the fluctuations of the dipole and the polarizability."""

from collections.abc import Iterable
from math import ceil, isclose

import numpy as np
from ase import units
from scipy.fft import next_fast_len
from scipy.signal import get_window, welch

from deltace.arrays import Floats
from deltace.errors import DataError, DeltaceError
from deltace.spectra.intensities import PER_FEMTOSECOND, amplitudes
from deltace.spectra.options import checked_temperature
from deltace.spectra.recording import Recording
from deltace.spectra.results import RESOLUTION, Spectrum, checked_resolution
from deltace.spectra.sampling import require_plausible

#: The full width at half maximum of each one's power spectrum, times its duration.
WINDOWS = {"hann": 1.4406, "blackmanharris": 1.8994}
_LEAST_SEGMENT = 8  # frames


def md_spectrum(
    recordings: Recording | Iterable[Recording],
    temperature: float,
    *,
    resolution: float | None = None,
    window: str = "hann",
    check_sampling: bool = True,
) -> Spectrum:
    """The spectrum of one run, or the mean of independent runs of one system.

    Parameters
    ----------
    recordings : Recording, or several
        From `record`.
    temperature : float
        In K. For a path integral it is the physical one, not that of the beads.
    resolution : float, optional
        The width that a sharp line gets, in cm⁻¹. By default 10, or the least that the runs allow.
    window : "hann" or "blackmanharris"
        The second leaks less from strong bands, and needs runs that are a third longer.
    check_sampling : bool
        Whether to refuse a spectrum that shows the time between frames to be wrong or too long.
    """
    runs = list(recordings) if isinstance(recordings, Iterable) else [recordings]
    if not runs or not all(isinstance(run, Recording) for run in runs):
        raise DeltaceError("md_spectrum takes what deltace.spectra.record gives, once or in a list")
    thermal, interval = units.kB * checked_temperature(temperature), runs[0].interval
    if window not in WINDOWS:
        raise DeltaceError(f"there is no window {window!r}; there are {', '.join(WINDOWS)}")
    _require_alike(runs)
    width_of_one = WINDOWS[window] * PER_FEMTOSECOND / interval
    segment = _segment(width_of_one, resolution, min(map(len, runs)) - 1, interval)
    taper, padded = get_window(window, segment), 4 * next_fast_len(segment)
    cycles = np.fft.rfftfreq(padded)  # per frame

    curves: dict[str, Floats] = {}
    for run in runs:
        # Equipartition gives each mass-weighted velocity a mean square of kT.
        rates = [
            None if series is None else np.diff(series, axis=0) / (interval * units.fs)
            for series in (run.dipoles, run.polarizabilities)
        ]
        share = len(run) / sum(map(len, runs))
        for kind, rows in amplitudes(*rates).items():
            density = sum(_density(column, taper, padded) for column in rows.T)
            curves[kind] = curves.get(kind, 0) + np.asarray(share * density / thermal)
    # A difference over one interval damps each frequency by its sinc.
    scale = interval / PER_FEMTOSECOND / np.sinc(cycles) ** 2
    curves = {kind: curve * scale for kind, curve in curves.items()}
    wavenumbers = np.asarray(cycles * PER_FEMTOSECOND / interval, float)
    if check_sampling:
        require_plausible(wavenumbers, curves, runs[0].highest)
    volumes = [run.volume for run in runs if run.volume is not None]
    return Spectrum(
        wavenumbers=wavenumbers,
        intensities=curves,
        volume=float(np.mean(volumes)) if len(volumes) == len(runs) else None,
        inputs=tuple(path for run in runs for path in run.inputs),
        resolution=width_of_one / segment,
    )


def _density(series: Floats, taper: Floats, padded: int) -> Floats:
    """One-sided, per cycle per frame, from segments that overlap by at least three quarters."""
    spare = len(series) - len(taper)
    hop = max(spare // ceil(4 * spare / len(taper)), 1) if spare else 1
    density: Floats = welch(series, 1, taper, None, len(taper) - hop, padded, detrend=False)[1]
    density[[0, -1]] *= 2  # scipy halves them, as bins that are half as wide
    return density


def _segment(width_of_one: float, resolution: float | None, most: int, interval: float) -> int:
    """The frames in one window."""
    width = RESOLUTION if resolution is None else checked_resolution(resolution)
    frames = max(round(width_of_one / width), _LEAST_SEGMENT)
    if frames > most and resolution is not None:
        raise DataError(
            f"a resolution of {width:g} cm⁻¹ needs runs of {frames * interval / 1000:.3g} ps, but "
            f"the shortest has {most * interval / 1000:.3g} ps, which allows "
            f"{ceil(10 * width_of_one / most) / 10:g} cm⁻¹"
        )
    return min(frames, most)


def _require_alike(runs: list[Recording]) -> None:
    first = runs[0]
    for run in runs[1:]:
        if not isclose(run.interval, first.interval, rel_tol=1e-6):
            raise DataError(
                f"runs must have the same time between frames, not {first.interval:g} and "
                f"{run.interval:g} fs"
            )
        if run.formula and first.formula and run.formula != first.formula:
            raise DataError(f"runs must be of one system, not {first.formula} and {run.formula}")
        for name in "dipoles", "polarizabilities":
            if (getattr(run, name) is None) != (getattr(first, name) is None):
                raise DataError(f"some runs have {name}, and others do not")
