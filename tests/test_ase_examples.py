"""The ASE examples, on a pair potential for argon whose properties can be had another way."""

import re
import runpy
import sys

import numpy as np
import pytest
from ase import units
from ase.build import bulk
from ase.constraints import FixAtoms
from ase.optimize import BFGS
from ase.phonons import Phonons
from conftest import ROOT
from lammps_jobs import morse_model
from scipy.optimize import minimize_scalar

from deltace import Calculator
from deltace.properties import elastic_constants, vacancy_energy


@pytest.fixture(scope="module")
def argon():
    calculator = Calculator(morse_model(), threads=1)
    best = minimize_scalar(lambda a: calculator.get_potential_energy(bulk("Ar", a=a)), (5.2, 5.4))
    atoms = bulk("Ar", a=best.x)
    atoms.calc = calculator
    return atoms


@pytest.fixture
def run_example(argon, tmp_path, monkeypatch, capsys):
    """Returns the numbers that an example prints, by their labels."""

    def run(name, *arguments):
        argon.calc.model.save(tmp_path / "argon.dace")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("OMP_NUM_THREADS", "1")
        monkeypatch.setattr(sys, "argv", [name, "argon.dace", *arguments])
        runpy.run_path(str(ROOT / "examples" / name))
        lines = re.findall(r"^(.+?): (\S+)", capsys.readouterr().out, re.MULTILINE)
        return {label: float(number) for label, number in lines}

    return run


@pytest.mark.filterwarnings("ignore:.*use_mean_minimum_images")
def test_phonons(run_example, argon, tmp_path):
    found = run_example("phonons.py", "--repeat=4")
    assert (tmp_path / "phonons.png").stat().st_size > 10_000
    assert found["Relaxed volume"] == pytest.approx(argon.get_volume(), abs=0.01)
    assert found["Volume at the least energy"] == pytest.approx(argon.get_volume(), abs=0.01)
    modulus = elastic_constants(argon.calc, argon)[:3, :3].mean() / units.GPa
    assert found["Bulk modulus"] == pytest.approx(modulus, abs=0.06)

    phonons = Phonons(argon, argon.calc, supercell=(4, 4, 4), delta=1e-3)
    phonons.run()
    phonons.read()
    at_x = (
        phonons.band_structure(np.array([[0.5, 0, 0.5]])).max() * units._e / units._hplanck / 1e12
    )
    assert found["Highest phonon"] == pytest.approx(at_x, abs=0.01)


def test_dynamics(run_example):
    found = run_example(
        "dynamics.py", "--repeat=4", "--temperature=10", "--timestep=20", "--steps=400"
    )
    assert found["Temperature"] == pytest.approx(10, abs=2)
    assert found["Thermal energy"] == pytest.approx(3, abs=0.15)
    assert abs(found["Energy drift"]) < 1e-3


def test_vacancy_neb(run_example, argon, tmp_path):
    found = run_example("vacancy_neb.py", "--repeat=4")
    assert (tmp_path / "vacancy_neb.png").stat().st_size > 10_000
    crystal = argon.repeat(4)
    formation = vacancy_energy(argon.calc, crystal)
    assert found["Formation energy"] == pytest.approx(formation, abs=1e-3)

    # By symmetry, the saddle is halfway along the jump.
    saddle = crystal[1:]
    saddle.positions[0] /= 2
    saddle.constraints, saddle.calc = FixAtoms([0]), argon.calc
    assert BFGS(saddle, logfile=None).run(fmax=1e-4)
    top = saddle.get_potential_energy() - len(saddle) * argon.get_potential_energy()
    assert found["Barrier"] == pytest.approx(top - formation, abs=1e-3)
    assert found["Unstable modes at the top"] == 1
