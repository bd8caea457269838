"""From the derivatives of responses to the units of spectroscopy."""

import numpy as np
from ase import units

from deltace.arrays import Floats

#: cm⁻¹ of an angular frequency of 1 in ASE's units, which is √(eV / amu) / Å.
WAVENUMBER: float = units.second / (200 * np.pi * units._c)
#: cm⁻¹ of one cycle per fs.
PER_FEMTOSECOND: float = 1e13 / units._c

# km/mol of a squared dipole derivative of 1 e²/amu.
_INFRARED = units._Nav * units._e**2 / (12e3 * units._eps0 * units._c**2 * units._amu)
_VOLUME = units.Hartree * units.Bohr  # Å³ of 1 e Å²/V


def amplitudes(dipoles: Floats | None, polarizabilities: Floats | None) -> dict[str, Floats]:
    """By kind of spectrum, rows whose sums of squares are the intensities.

    The arguments are the derivatives by mass-weighted coordinates, in ASE's units, one to a row.
    """
    found = {}
    if dipoles is not None:
        found["infrared"] = np.sqrt(_INFRARED) * dipoles
    if polarizabilities is not None:
        (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(_VOLUME * polarizabilities, 0, -1)
        found["raman_isotropic"] = np.sqrt(45) / 3 * (xx + yy + zz)[:, None]
        traceless = [(2 * zz - xx - yy) / np.sqrt(3), xx - yy, xy + yx, xz + zx, yz + zy]
        found["raman_anisotropic"] = np.sqrt(7 * 3 / 4) * np.stack(traceless, axis=1)
    return found


def stokes_factor(wavenumbers: Floats, laser: float, temperature: float) -> Floats:
    """cm²/sr of an activity of 1 Å⁴/amu, for a laser in nm; NaN where there is no Stokes line."""
    incident = 1e7 / laser
    shifts = np.where((wavenumbers > 0) & (wavenumbers < incident), wavenumbers, np.nan)
    quanta = 1 / -np.expm1(-shifts * units.invcm / (units.kB * temperature))  # n + 1
    zero_point = 1e18 * units._hplanck / (8 * np.pi**2 * units._c * shifts * units._amu)  # amu Å²
    angstrom_to_the_sixth = 1e-48  # in cm⁶
    scattering = (2 * np.pi * (incident - shifts)) ** 4
    return np.asarray(scattering * zero_point * quanta * angstrom_to_the_sixth / 45)
