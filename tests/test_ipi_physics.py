"""Path integrals in i-PI against what is known of their results."""

import re
import runpy
import sys

import numpy as np
import pytest
from ase import units
from ase.build import bulk
from conftest import ROOT

import deltace
from deltace.ipi import ffdirect_xml
from deltace.ipi.running import Dynamics, run, write_start

HBAR = units._hbar * units.J * units.s


def phonon_energies(calculator, atoms, step=1e-3):
    """ħω of the modes of a periodic cell of one element, less the three translations."""
    moves = step * np.eye(3 * len(atoms)).reshape(-1, len(atoms), 3)
    structures = [atoms.copy() for _ in range(2 * len(moves))]
    for structure, move in zip(structures, [*moves, *-moves], strict=True):
        structure.positions += move
    forces = np.array([each["forces"].ravel() for each in calculator.calculate_many(structures)])
    hessian = (forces[len(moves) :] - forces[: len(moves)]) / (2 * step)
    return HBAR * np.sqrt(np.linalg.eigvalsh(hessian)[3:] / atoms.get_masses()[0])


# Phonons leave out anharmonicity, which lifts the kinetic energy of lithium by about 2 %. With
# a hundred times the mass, and time and temperature to match, that part falls to a tenth, and
# the time step's error of 0.2 % remains.
@pytest.mark.parametrize(("slowing", "allowance"), [(1, 0.025), (10, 0.005)])
def test_cold_lithium_has_the_quantum_kinetic_energy_of_its_phonons(
    tmp_path, shared, slowing, allowance
):
    model = deltace.load(shared / "data/mtp/Li_Zuo2020.mtp", ["Li"])
    model.save(tmp_path / "Li.dace")
    atoms = bulk("Li", a=3.43, cubic=True).repeat(2)
    atoms.set_masses(slowing**2 * atoms.get_masses())
    dynamics = Dynamics(
        beads=16,
        steps=2400,
        temperature=50 / slowing,
        timestep=5 * slowing,
        damping=50 * slowing,
        stride=2,
        properties=["kinetic_cv{electronvolt}"],
    )
    forcefield = ffdirect_xml(tmp_path / "Li.dace", write_start(atoms, tmp_path), 16, threads=1)
    run(dynamics.xml(forcefield), tmp_path, 300)

    # Blocks of ten damping times are independent. The first four are the approach to equilibrium.
    blocks = np.loadtxt(tmp_path / "run.out")[1:].reshape(24, -1).mean(1)[4:]
    found, error = blocks.mean(), blocks.std(ddof=1) / np.sqrt(len(blocks))

    kt, quanta = units.kB * dynamics.temperature, phonon_energies(deltace.Calculator(model), atoms)
    springs = 2 * dynamics.beads * kt * np.sin(np.pi * np.arange(dynamics.beads) / dynamics.beads)
    with_these_beads = kt / 2 * (3 + np.sum(quanta**2 / (quanta**2 + springs[:, None] ** 2)))
    exact = 3 * kt / 2 + np.sum(quanta / 4 / np.tanh(quanta / (2 * kt)))
    assert 0.97 * exact < with_these_beads < exact
    assert with_these_beads > 2 * 1.5 * len(atoms) * kt
    assert error < 0.006 * found
    assert abs(found - with_these_beads) < 3 * error + allowance * with_these_beads


def test_the_water_example_gives_quantum_water(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(sys, "argv", ["water_pimd.py", "--repeat=3", "--beads=16", "--steps=400"])
    runpy.run_path(str(ROOT / "examples" / "water_pimd.py"))
    lines = re.findall(r"^(.+?): (\S+)", capsys.readouterr().out, re.MULTILINE)
    found = {label: float(number) for label, number in lines}
    assert (tmp_path / "water_pimd" / "rdf.png").stat().st_size > 10_000
    # What neutron scattering finds in water, with room for so small and short a run.
    assert found["Peak of O-O"] == pytest.approx(2.8, abs=0.2)
    assert found["Height of O-O"] == pytest.approx(2.7, abs=1.0)
    assert found["Peak of O-H"] == pytest.approx(0.98, abs=0.045)
    assert found["Peak of H-H"] == pytest.approx(1.56, abs=0.07)
    assert found["Spread of the O-H bond"] == pytest.approx(0.07, abs=0.008)
    assert found["Kinetic energy of H"] == pytest.approx(148, abs=12)
    assert found["Temperature"] == pytest.approx(300, abs=15)
    assert found["Longest O-H bond"] < 1.8
