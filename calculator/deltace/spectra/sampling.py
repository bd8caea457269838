"""Whether frames are close enough in time. A band above 1 / (2 × interval) folds down unseen."""

from collections.abc import Mapping

import numpy as np
from ase import Atoms
from ase.optimize import LBFGS
from scipy.sparse.linalg import LinearOperator, eigsh

from deltace.arrays import Floats
from deltace.calculator import Calculator
from deltace.errors import DataError
from deltace.spectra.intensities import PER_FEMTOSECOND, WAVENUMBER

_QUENCH_STEPS = 25  # enough for the stiff bonds, which are stiffer still when heat compresses them
_NUDGE = 1e-4  # Å √amu
_HYDROGEN_STRETCH = 3700.0  # cm⁻¹ √amu
_EDGE, _MOST_AT_EDGE = 0.95, 0.02  # the top of the range, and its share of the area
_OVERRIDE = "To go on regardless, give --no-check-sampling (check_sampling=False)"


def highest_wavenumber(calculator: Calculator, atoms: Atoms) -> float | None:
    """Near this structure, to about 1 %, from some 50 force calls. None without a potential."""
    if "forces" not in calculator.implemented_properties:
        return None
    atoms = atoms.copy()
    atoms.set_constraint()
    atoms.calc = calculator
    LBFGS(atoms, logfile=None, maxstep=0.05).run(fmax=0.01, steps=_QUENCH_STEPS)
    roots = np.sqrt(atoms.get_masses())[:, None]
    positions, forces = atoms.get_positions(), atoms.get_forces()

    def curvature(vector: Floats) -> Floats:
        atoms.positions = positions + _NUDGE * vector.reshape(-1, 3) / roots
        return np.ravel((forces - atoms.get_forces()) / roots / _NUDGE)

    start = np.random.default_rng(0).normal(size=positions.size)
    if not curvature(start).any():
        return None
    operator = LinearOperator((positions.size,) * 2, curvature, dtype=float)
    (square,), _ = eigsh(operator, 1, which="LA", v0=start, tol=0.02)
    return float(WAVENUMBER * np.sqrt(square)) if square > 0 else None


def require_dense_frames(name: str, atoms: Atoms, interval: float, highest: float | None) -> None:
    """If the highest wavenumber is not known, any hydrogen is taken to be in a covalent bond."""
    if highest is None:
        lightest = atoms.get_masses()[atoms.numbers == 1].min(initial=np.inf)
        highest = _HYDROGEN_STRETCH / np.sqrt(lightest)
    if highest > (limit := PER_FEMTOSECOND / (2 * interval)):
        raise DataError(
            f"{name}: frames {interval:g} fs apart show up to {limit:.0f} cm⁻¹, but the atoms "
            f"vibrate at up to about {highest:.0f} cm⁻¹, which would appear as false bands. Save a "
            f"frame every {0.9 * interval * limit / highest:.2g} fs or less or, if the run had "
            f"heavier isotopes, name them with --masses. {_OVERRIDE}"
        )


def require_plausible(
    wavenumbers: Floats, curves: Mapping[str, Floats], highest: float | None
) -> None:
    """Refuse a spectrum that runs into the end of its range, or lies beyond all vibrations."""
    raman = [curve for kind, curve in curves.items() if kind != "infrared"]
    for curve in curves.get("infrared"), np.sum(raman, axis=0) if raman else None:
        if curve is None:
            continue
        if curve[wavenumbers > _EDGE * wavenumbers[-1]].sum() > _MOST_AT_EDGE * curve.sum():
            raise DataError(
                f"the spectrum has not died away at {wavenumbers[-1]:.0f} cm⁻¹, where its range "
                "ends. The frames are too far apart, or have too few digits, or are not those of "
                f"one continuous run. {_OVERRIDE}"
            )
        if highest and curve[wavenumbers > 1.5 * highest].sum() > 0.5 * curve.sum():
            raise DataError(
                f"most of the spectrum is far above the model's fastest vibration, {highest:.0f} "
                f"cm⁻¹. Is the time between frames right, and in fs? {_OVERRIDE}"
            )
