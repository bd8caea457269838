"""Normal modes and their intensities, from analytic derivatives."""

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.optimize import LBFGS
from ase.vibrations import VibrationsData
from numpy.typing import NDArray
from scipy.linalg import eigh, orth

from deltace.arrays import Floats, cell_volume
from deltace.errors import DeltaceError, ModelError, StructureError
from deltace.spectra.intensities import WAVENUMBER, amplitudes
from deltace.spectra.options import (
    Masses,
    ModelLike,
    between,
    files_of,
    own_calculator,
    with_masses,
)
from deltace.spectra.results import Modes
from deltace.spectra.rigid import rigid_motions

FMAX = 0.005  # eV/Å, which shifts an O–H stretch by about 1.5 cm⁻¹
MAX_MOVING_ATOMS = 5000  # 2 GB for each dense matrix
_RELAXED = 1e-5  # eV/Å
_MOST_STEPS = 5000
_ROUNDING = 1.0  # cm⁻¹. An imaginary frequency below this is a mode without stiffness.


def harmonic_spectrum(
    model: ModelLike,
    atoms: Atoms,
    *,
    masses: Masses | None = None,
    relax: bool = False,
    fmax: float = FMAX,
    allow_imaginary: bool = False,
    threads: int | None = None,
) -> Modes:
    """The vibrations of a molecule, or those of a crystal at Γ, with their intensities.

    Parameters
    ----------
    model : Model, Calculator or path
        A potential with a dipole, a polarizability or both.
    atoms : ase.Atoms
        It is not changed. Atoms that `FixAtoms` or `FixCartesian` hold do not vibrate.
    masses : dict, optional
        In amu, by symbol or index, such as {"H": 2.014}. Others are those of `atoms`.
    relax : bool
        Whether to go to the nearest minimum first, in the same cell.
    fmax : float
        A structure with a larger force, in eV/Å, is refused.
    allow_imaginary : bool
        Whether to give imaginary frequencies as negative ones, and not refuse the structure.
    """
    if not isinstance(atoms, Atoms):
        raise DeltaceError(f"the structure must be an ase.Atoms, not {type(atoms).__name__}")
    fmax = between("fmax", fmax, _RELAXED, 1e3, "eV/Å")
    calculator, responses = own_calculator(model, threads)
    if "forces" not in calculator.implemented_properties:
        raise ModelError(
            "a harmonic spectrum needs a potential, and this model has only a response: fit the "
            "response with `--add-to POTENTIAL`"
        )
    atoms = with_masses(atoms, masses)
    moving = np.isin(range(len(atoms)), VibrationsData.indices_from_constraints(atoms))
    if moving.sum() > MAX_MOVING_ATOMS:
        raise StructureError(
            f"{moving.sum()} atoms are more than the {MAX_MOVING_ATOMS} that may vibrate: fix "
            "some, or take the spectrum from dynamics"
        )
    atoms.set_constraint(None if moving.all() else FixAtoms(mask=~moving))
    atoms.calc = calculator
    if relax and moving.any():
        LBFGS(atoms, logfile=None).run(fmax=_RELAXED, steps=_MOST_STEPS)
    _require_relaxed(atoms, fmax, relax)

    hessian = calculator.get_vibrations(atoms).get_hessian_2d()
    squares, displacements = _normal_modes(atoms, hessian, calculator.model.cutoff, moving)
    wavenumbers = WAVENUMBER * np.sign(squares) * np.sqrt(np.abs(squares))
    if not allow_imaginary:
        _require_stable(wavenumbers)
    dipoles = tensors = None
    if "dipole" in responses:
        born = calculator.get_born_effective_charges(atoms)
        dipoles = np.tensordot(displacements, born, ([1, 2], [0, 2]))
    if "polarizability" in responses:
        slopes = calculator.get_polarizability_derivatives(atoms)
        tensors = np.tensordot(displacements, slopes, ([1, 2], [0, 3]))
    return Modes(
        wavenumbers=wavenumbers,
        intensities={k: (rows**2).sum(axis=1) for k, rows in amplitudes(dipoles, tensors).items()},
        volume=cell_volume(atoms.cell.array) if atoms.pbc.all() else None,
        inputs=files_of(model, calculator),
        atoms=atoms.copy(),
        displacements=displacements,
        dipole_derivatives=dipoles,
        raman_tensors=tensors,
    )


def _normal_modes(
    atoms: Atoms, hessian: Floats, cutoff: float, moving: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Squared angular frequencies, and displacements by [mode, atom, axis]."""
    roots = np.sqrt(atoms.get_masses()[moving]).repeat(3)
    rigid = rigid_motions(atoms, cutoff, moving)
    if not (count := len(roots) - rigid.shape[1]):
        raise StructureError(f"nothing vibrates: no two atoms are within {cutoff:g} Å")
    matrix = hessian / roots / roots[:, None]
    if rigid.size:
        # Projected out, and lifted above all vibrations, so that they cannot mix with soft ones.
        rigid = orth(rigid * roots[:, None])
        lift = 1 + 2 * np.linalg.norm(matrix, 1)
        matrix -= rigid @ (rigid.T @ matrix)
        matrix -= (matrix @ rigid - lift * rigid) @ rigid.T
    squares, vectors = eigh(matrix, overwrite_a=True, driver="evd")
    displacements = np.zeros((count, len(atoms), 3))
    displacements[:, moving] = (vectors.T[:count] / roots).reshape(count, -1, 3)
    return squares[:count], displacements


def _require_relaxed(atoms: Atoms, fmax: float, was_tried: bool) -> None:
    forces = np.linalg.norm(atoms.get_forces(), axis=1)
    if forces.max(initial=0) > fmax:
        raise StructureError(
            f"the structure is not relaxed in this model: atom {forces.argmax()} feels "
            f"{forces.max():.2g} eV/Å, and the limit is {fmax:g}. "
            + (
                f"{_MOST_STEPS} steps found no minimum"
                if was_tried
                else "Give --relax (relax=True)"
            )
        )


def _require_stable(wavenumbers: Floats) -> None:
    if count := (wavenumbers < -_ROUNDING).sum():
        raise StructureError(
            f"the structure is not a minimum: {count} of its {len(wavenumbers)} frequencies "
            f"{'are' if count > 1 else 'is'} imaginary, up to {-wavenumbers[0]:.1f}i cm⁻¹. Rattle "
            "and relax it or, for a saddle point, give --allow-imaginary (allow_imaginary=True)"
        )
