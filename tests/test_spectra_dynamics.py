"""Spectra from dynamics against analytic signals and the harmonic limit."""

import tracemalloc

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from spectra_cases import KM_PER_MOL, bonded, cold_water, water_modes

from deltace import Calculator, DataError, DeltaceError, Model, StructureError
from deltace.spectra import Recording, md_spectrum, record
from deltace.spectra.power import WINDOWS

LIGHT = 2.99792458e-5  # cm/fs


def oscillator(wavenumber, interval=2.0, frames=3000, temperature=300, **others):
    """A unit charge of unit mass with an energy of kT."""
    angular = 2 * np.pi * LIGHT * wavenumber
    amplitude = np.sqrt(2 * units.kB * temperature) * units.fs / angular
    path = amplitude * np.cos(angular * interval * np.arange(frames) + 1)
    return Recording(interval=interval, dipoles=5 + np.outer(path, [0.6, 0, 0.8]), **others)


@given(st.floats(300, 7500), st.floats(15, 60), st.sampled_from(list(WINDOWS)), st.floats(1, 2000))
def test_an_oscillator_has_its_place_area_and_width(wavenumber, width, window, temperature):
    run = oscillator(wavenumber, temperature=temperature)
    spectrum = md_spectrum(run, temperature, resolution=width, window=window)
    grid, curve = spectrum.wavenumbers, spectrum.infrared
    assert spectrum.area("infrared") == pytest.approx(KM_PER_MOL, 1e-3)
    assert grid @ curve / curve.sum() == pytest.approx(wavenumber, abs=0.01 * width)
    fine = np.linspace(wavenumber - width, wavenumber + width, 1001)
    above = fine[np.interp(fine, grid, curve) > curve.max() / 2]
    assert np.ptp(above) == pytest.approx(width, 0.03) == spectrum.resolution


def test_a_diffusing_ion_has_the_conductivity_of_drude():
    friction, interval, volume = 0.05, 0.5, 1000.0  # 1/fs, fs, Å³
    kept = np.exp(-friction * interval)
    kicks = np.random.default_rng(0).normal(size=(400_000, 3))
    speeds = lfilter([np.sqrt((1 - kept**2) * units.kB * 300)], [1, -kept], kicks, axis=0)
    path = speeds.cumsum(axis=0) * interval * units.fs
    spectrum = md_spectrum(
        Recording(interval=interval, dipoles=path, volume=volume), 300, resolution=50
    )
    grid = spectrum.wavenumbers[spectrum.wavenumbers < 1000]
    conductivity = units._e**2 / (units._amu * volume * 1e-30 * friction * 1e15)  # S/m
    conductivity /= 1 + (2 * np.pi * LIGHT * grid / friction) ** 2
    ratios = spectrum.absorption[: len(grid)] / (conductivity / (units._eps0 * units._c) / 100)
    assert_allclose(ratios, 1, 0.12)
    assert ratios.mean() == pytest.approx(1, 0.02)


def test_cold_bands_have_the_harmonic_intensities():
    modes, frames = water_modes(), cold_water()
    spectrum = md_spectrum(record(bonded(), frames, interval=2), 1)
    assert spectrum.resolution == pytest.approx(60, 0.01)
    split = modes.wavenumbers[:2].mean()
    for kind in "infrared", "raman_isotropic", "raman_anisotropic":
        lines = getattr(modes, kind)
        assert spectrum.area(kind, high=split) == pytest.approx(lines[0], 0.02)
        assert spectrum.area(kind, low=split) == pytest.approx(lines[1:].sum(), 0.02)


def test_beads_are_averaged_before_the_transform_and_runs_after_it():
    frames = cold_water()
    beads = [frames[:100], frames[7:107], frames[200:300]]
    found, calculator = record(bonded(), *beads, interval=2), Calculator(bonded())
    expected = [[calculator.get_polarizability(atoms) for atoms in bead] for bead in beads]
    assert_allclose(found.polarizabilities, np.mean(expected, axis=0), atol=1e-12)
    spectrum = md_spectrum([oscillator(1000), oscillator(3000, frames=9000)], 300)
    assert spectrum.area("infrared", 0, 2000) == pytest.approx(KM_PER_MOL / 4, 1e-3)
    assert spectrum.area("infrared", 2000) == pytest.approx(KM_PER_MOL * 3 / 4, 1e-3)


def drifting(frames, wrap, repeat=1):
    atoms = bulk("HO", "rocksalt", 4.0, cubic=True).repeat(repeat)
    start = atoms.positions + 0.01
    speeds = np.random.default_rng(0).normal(0.03, 0.002, (len(atoms), 3))
    for step in range(frames):
        atoms.positions = start + step * speeds
        if wrap:
            atoms.wrap()
        yield atoms


def test_wrapping_causes_no_jumps():
    wrapped, free = (
        record(bonded("fixed"), drifting(150, wrap), interval=1, charge=1) for wrap in (True, False)
    )
    assert_allclose(wrapped.dipoles, free.dipoles, atol=1e-9)
    assert wrapped.volume == pytest.approx(64)


def test_memory_does_not_follow_atoms_times_frames():
    peaks = []
    for frames in 40, 400:
        tracemalloc.start()
        record(bonded("fixed"), drifting(frames, False, 2), interval=1, check_sampling=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 360 * 400  # the positions of a frame take 1,536 bytes


def test_frames_too_far_apart_are_refused():
    frames, modes = cold_water(), water_modes()
    assert record(bonded(), frames, interval=2).highest == pytest.approx(
        modes.wavenumbers[-1], 0.01
    )
    alone = Model.from_sites([], {}, response=bonded().core.response)
    for model in bonded(), alone:
        with pytest.raises(DataError, match=r"6 fs apart show up to 2780 cm⁻¹.*false bands"):
            record(model, frames[::3], interval=6)
        assert len(record(model, frames[::3], interval=6, masses={"H": 2.014})) == 134
        assert len(record(model, frames[::3], interval=6, check_sampling=False)) == 134
    noise = Recording(interval=1, dipoles=np.random.default_rng(0).normal(size=(500, 3)))
    with pytest.raises(DataError, match="has not died away at 16678"):
        md_spectrum(noise, 300)
    assert md_spectrum(noise, 300, check_sampling=False).infrared.min() > 0


def test_the_time_step_in_the_place_of_the_interval_is_noticed():
    with pytest.raises(DataError, match="far above the model's fastest vibration"):
        md_spectrum(record(bonded(), cold_water(), interval=0.25), 1)


def numbered(steps):
    frames = [atoms.copy() for atoms in cold_water()[: len(steps)]]
    for atoms, step in zip(frames, steps, strict=True):
        atoms.info["timestep"] = step
    return frames


def test_step_numbers():
    restarted = numbered([3, *range(8, 200, 8), *range(192, 400, 8)])
    found = record(bonded(), restarted, timestep=0.25, skip=1)
    assert (found.interval, len(found)) == (2, 49)
    with pytest.raises(DataError, match="frame 2: step 16 follows step 8"):
        record(bonded(), restarted, timestep=0.25)
    with pytest.raises(DataError, match="2 fs by the time step times 8 but 1 fs by the interval"):
        record(bonded(), restarted, timestep=0.25, interval=1, skip=1)
    with pytest.raises(DataError, match="bead 1 has its frames at other steps"):
        record(bonded(), numbered(range(40)), numbered(range(1, 41)), timestep=1)


def test_bad_trajectories_and_options():
    frames = cold_water()[:40]
    broken = Atoms("OHH")
    for beads, options, message in [
        ([frames], {"interval": None}, "does not state its times"),
        ([frames], {"interval": None, "timestep": 0.5}, "has no step numbers"),
        ([frames], {"interval": 0.002}, "interval must be from 0.01"),
        ([frames], {"skip": 20}, "at least 32 frames, not 20"),
        ([frames], {"skip": 50}, "at least 32 frames"),
        ([frames], {"skip": -1}, "skip must be"),
        ([frames[0]], {}, "not one Atoms"),
        ([[frames, frames]], {}, r"record\(model, \*beads\)"),
        ([frames, frames[1:]], {}, "bead 1 has 39 frames, but bead 0 has 40"),
        ([[*frames, frames[0][:2]]], {}, "frame 40: its 2 atoms are not the 3"),
        ([], {}, "no trajectory"),
    ]:
        with pytest.raises(DeltaceError, match=message):
            record(bonded(), *beads, **{"interval": 2} | options)
    for place in 0, 1, 5:
        with pytest.raises(StructureError, match=f"the trajectory, frame {place}: "):
            record(bonded(), [*frames[:place], broken, *frames], interval=2)

    run = oscillator(1000)
    for runs, options, message in [
        (run, {"resolution": 1}, "needs runs of 48.1 ps, but the shortest has 6 ps.*8.1 cm⁻¹"),
        (run, {"temperature": 0}, "temperature must be"),
        (run, {"window": "none"}, "no window"),
        ([run, oscillator(1000, 1.0)], {}, "same time between frames"),
        ([oscillator(99, formula="H2"), oscillator(99, formula="O2")], {}, "of one system"),
        ("md.traj", {}, "takes what deltace.spectra.record gives"),
    ]:
        with pytest.raises(DeltaceError, match=message):
            md_spectrum(runs, **{"temperature": 300} | options)
    with pytest.raises(DataError, match=r"shape \(3, 3\)"):
        Recording(interval=1, polarizabilities=np.zeros((50, 6)))
    with pytest.raises(DataError, match="with the shape"):
        Recording(interval=1, dipoles=[[1, 2, 3], [1]])
