"""Infrared and Raman spectra: harmonic, or from classical or path-integral dynamics."""

from deltace.spectra.harmonic import harmonic_spectrum
from deltace.spectra.power import md_spectrum
from deltace.spectra.recording import Recording, record
from deltace.spectra.results import Modes, Spectrum

__all__ = ["Modes", "Recording", "Spectrum", "harmonic_spectrum", "md_spectrum", "record"]
