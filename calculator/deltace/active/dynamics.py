"""Molecular dynamics that stops where the model is unsure, and the frames to start from."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from ase.md.langevinbaoab import LangevinBAOAB
from ase.md.velocitydistribution import thermalize_momenta

from deltace.calculator import Calculator
from deltace.data import Frame
from deltace.data.probe import rms
from deltace.error_bars import ExtrapolationWarning
from deltace.errors import DeltaceError
from deltace.fitting.pairs import bonds
from deltace.model import Model

_INTERVAL = 10  # steps between looks at the error bars
_GRACE = 500  # steps after the first doubt, so that there are varied frames to choose from
_WILD = 3.0  # limits; an error that ends the run at once
_MARGIN = 2.0  # the default limit, over the errors that are stated for labelled frames
_SHARES = (0.05, 0.35)  # its bounds, over their forces
_THERMOSTAT, _BAROSTAT = 50, 1000  # time constants, in steps
_LONGEST_STEP = 3.0  # fs
_LEAP = 0.5  # Å in one step, after which atoms may overlap so that no fit would take the frame


class Run(NamedTuple):
    frames: list[Atoms]
    #: The last frame before the first doubt, with its momenta.
    trusted: Atoms
    steps: int  #: Up to that frame.
    is_sure: bool


@dataclass(frozen=True)
class Dynamics:
    steps: int
    timestep: float | None  #: fs
    pressure: float | None  #: GPa

    def _integrator(
        self, atoms: Atoms, temperature: float, generator: np.random.Generator
    ) -> LangevinBAOAB:
        lightest = atoms.get_masses().min()
        step = units.fs * (self.timestep or min(0.5 * lightest**0.5, _LONGEST_STEP))
        has_barostat = self.pressure is not None and atoms.pbc.all()
        # The cell then swings with about that period if its bulk modulus is 100 GPa.
        period = _BAROSTAT * step / 4
        mass = 9 * atoms.cell.volume * 100 * units.GPa * (period / (2 * np.pi)) ** 2
        return LangevinBAOAB(
            atoms,
            step,
            temperature_K=temperature,
            externalstress=-(self.pressure or 0) * units.GPa if has_barostat else None,
            hydrostatic=True,
            T_tau=_THERMOSTAT * step,
            P_tau=_BAROSTAT * step,
            P_mass=mass,
            rng=generator,
        )

    def run(
        self,
        start: Atoms,
        calculator: Calculator,
        temperature: float,
        limit: float,
        generator: np.random.Generator,
    ) -> Run:
        """`limit` is the force error of an atom, in eV/Å, above which there is doubt."""
        atoms, frames = start.copy(), []
        if not atoms.get_momenta().any():
            thermalize_momenta(atoms, temperature, rng=generator)
        trusted, trusted_steps, is_sure = atoms.copy(), 0, True
        atoms.calc, step, before = calculator, 0, atoms.get_positions()
        with warnings.catch_warnings():
            warnings.simplefilter("error", ExtrapolationWarning)
            try:
                integrator = self._integrator(atoms, temperature, generator)
                for step in range(1, self.steps + 1):
                    before = atoms.get_positions()
                    integrator.step()
                    if step % _INTERVAL and step < self.steps:
                        continue
                    if not atoms.constraints:  # or a molecule would drift out of its box
                        drift = (atoms.positions - start.positions).mean(axis=0)
                        atoms.positions -= drift * ~atoms.pbc
                    frames.append(atoms.copy())
                    error = calculator.get_force_errors(atoms).max()
                    if is_sure := is_sure and error <= limit:
                        trusted, trusted_steps = frames[-1], step
                    elif error > _WILD * limit or step >= trusted_steps + _GRACE:
                        break
            except ExtrapolationWarning:
                if (leap := np.linalg.norm(atoms.positions - before, axis=1).max()) > _LEAP:
                    if step == 1:
                        raise DeltaceError(
                            f"an atom moved {leap:.2g} Å in the first step at {temperature:g} K; "
                            "shorten the timestep, which is in fs"
                        ) from None
                    atoms.positions = before
                frames.append(atoms.copy())
                is_sure = False
        return Run(frames, trusted, trusted_steps, is_sure)


def default_limit(model: Model, labelled: Sequence[Frame]) -> float:
    """A force error that the model can reach, and that is small beside the forces."""
    evaluator = model.error_evaluator()
    stated = [evaluator.compute(*frame.structure)[1].max() for frame in labelled]
    force = np.quantile([rms(f.forces) for f in labelled if f.forces is not None], 0.75)
    return float(np.clip(_MARGIN * np.quantile(stated, 0.9), *np.multiply(_SHARES, force)))


def shaken(start: Atoms, count: int, generator: np.random.Generator) -> list[Atoms]:
    """Copies that are displaced more and more, and by turns stretched and squeezed."""
    *_, lengths = bonds(Frame(start.numbers, start.positions, start.cell.array, start.pbc))
    frames = []
    for turn, share in enumerate(np.linspace(0.05, 0.02, count)[::-1]):
        atoms = start.copy()
        if atoms.pbc.all():
            shear = generator.normal(0, 0.01, (3, 3))
            strain = (1 + (-1) ** turn * share / 2) * np.eye(3) + (shear + shear.T) / 2
            atoms.set_cell(atoms.cell @ strain, scale_atoms=True)
        atoms.positions += generator.normal(0, share * lengths.min(), (len(atoms), 3))
        frames.append(atoms)
    return frames
