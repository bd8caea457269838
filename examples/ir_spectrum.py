"""From Hartree–Fock labels to a molecule's infrared spectrum, checked against the same method.

Needs PySCF.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
from ase import units
from ase.build import molecule
from ase.calculators.calculator import Calculator
from ase.calculators.singlepoint import SinglePointCalculator
from ase.md import VelocityVerlet
from ase.optimize import BFGS
from ase.vibrations import Infrared
from pyscf import gto, scf

import deltace
from deltace.spectra import harmonic_spectrum, md_spectrum, record

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("molecule", nargs="?", default="H2CO", help="a closed shell that ASE can build")
parser.add_argument("--basis", default="6-31g")
parser.add_argument("--frames", type=int, default=200, help="to label")
parser.add_argument("--runs", type=int, default=8, help="of dynamics")
parser.add_argument("--steps", type=int, default=10000, help="of 0.25 fs in each run")
parser.add_argument("--temperature", type=float, default=300, help="in K")
parser.add_argument("--folder", type=Path, default="ir_spectrum")
arguments = parser.parse_args()
folder, rng = arguments.folder, np.random.default_rng(0)
folder.mkdir(exist_ok=True)


class HartreeFock(Calculator):
    implemented_properties = ("energy", "forces", "dipole")
    density = None  # the last one, to start from

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms)
        geometry = list(zip(atoms.symbols, atoms.positions, strict=True))
        method = scf.RHF(gto.M(atom=geometry, basis=arguments.basis, verbose=0))
        method.run(self.density, conv_tol=1e-11, chkfile=None)
        if not method.converged:
            raise SystemExit("Hartree–Fock did not converge")
        self.density = method.make_rdm1()
        self.results = {
            "energy": method.e_tot * units.Hartree,
            "forces": -method.Gradients().kernel() * units.Hartree / units.Bohr,
            "dipole": method.dip_moment(unit="AU", verbose=0) * units.Bohr,
        }


# The reference, by ASE's finite differences. Its lowest modes are translations and rotations.
atoms = molecule(arguments.molecule)
atoms.calc = reference = HartreeFock()
BFGS(atoms, logfile=None).run(fmax=1e-4)
count = 3 * len(atoms) - (5 if atoms.get_moments_of_inertia()[0] < 1e-3 else 6)
with TemporaryDirectory() as cache:
    infrared = Infrared(atoms, name=cache, delta=0.003)
    infrared.run()
    exact_wavenumbers = infrared.get_frequencies()[-count:].real
    exact_intensities = infrared.intensities[-count:] * 42.256  # from (D/Å)²/amu
    exact_modes = np.array([infrared.get_mode(k) for k in range(-count, 0)])


def amplitudes(wavenumbers, temperature):
    """Of normal coordinates that each hold an energy of kT."""
    angular = wavenumbers * units.invcm / (units._hbar * units.J * units.s)
    return np.sqrt(2 * units.kB * temperature) / angular


# Labels, up to three times as hot as the dynamics, so that those stay within the data.
frames = []
for temperature in np.linspace(0.1, 3, arguments.frames) * arguments.temperature:
    coordinates = amplitudes(exact_wavenumbers, temperature) * rng.normal(0, 0.5**0.5, count)
    frame = atoms.copy()
    frame.positions += np.tensordot(coordinates, exact_modes, 1)
    reference.get_forces(frame)
    frame.calc = SinglePointCalculator(frame, **reference.results)
    frames.append(frame)
ase.io.write(folder / "labels.xyz", frames)

model = deltace.fit(frames, targets=["energy", "forces", "dipole"])
model.save(folder / "model.dace")
modes = harmonic_spectrum(model, atoms, relax=True)


def dynamics(timestep=0.25, stride=8):
    """At constant energy, without rotation, from kT in each mode at a random phase."""
    phases = rng.uniform(0, 2 * np.pi, count)
    coordinates = amplitudes(modes.wavenumbers, arguments.temperature) * np.cos(phases)
    rates = np.sqrt(2 * units.kB * arguments.temperature) * np.sin(phases)
    moving = modes.atoms.copy()
    moving.positions += np.tensordot(coordinates, modes.displacements, 1)
    moving.set_velocities(np.tensordot(rates, modes.displacements, 1))
    moving.calc = deltace.Calculator(model)
    verlet = VelocityVerlet(moving, timestep * units.fs)
    states = (moving for step, _ in enumerate(verlet.irun(arguments.steps)) if step % stride == 0)
    return record(model, states, interval=timestep * stride)


spectrum = md_spectrum([dynamics() for _ in range(arguments.runs)], arguments.temperature)
modes.save(folder / "harmonic.csv")
spectrum.save(folder / "md.csv")
spectrum.plot(folder / "spectrum.png", lines=modes)

print(f"{'Wavenumber, cm⁻¹':>24}{'Intensity, km/mol':>24}")
print(2 * f"{'Hartree–Fock':>14}{'deltace':>10}")
rows = np.transpose([exact_wavenumbers, modes.wavenumbers, exact_intensities, modes.infrared])
for row in rows:
    print("{:14.1f}{:10.1f}{:14.2f}{:10.2f}".format(*row))
total, area = exact_intensities.sum(), spectrum.area("infrared")
print(f"Sum of the Hartree–Fock intensities: {total:.1f} km/mol")
print(f"Area from dynamics at {arguments.temperature:g} K: {area:.1f} km/mol")
print(f"Wrote {folder / 'spectrum.png'}, the tables, the labels and the model")

if not np.allclose(modes.wavenumbers, exact_wavenumbers, rtol=0.005, atol=0):
    raise SystemExit("A frequency is off by more than 0.5 %: label more frames")
if not np.allclose(modes.infrared, exact_intensities, rtol=0.03, atol=0.002 * total):
    raise SystemExit("An intensity is off by more than 3 %: label more frames")
if abs(area / total - 1) > 0.15:
    raise SystemExit("The area is off by more than 15 %: make more runs, or colder ones")
