"""The LAMMPS examples, on a model of argon that LAMMPS can also run by itself."""

import re

import numpy as np
import pytest
from conftest import ROOT
from lammps_jobs import MORSE_COMMANDS, Job, morse_model
from scipy.integrate import trapezoid

ARGON = {"model": "argon.dace", "element": "Ar", "mass": 39.948, "lattice": "fcc", "dt": 0.02}


def run_example(folder, name, *, native=False, ranks=1, **variables):
    """The numbers in the example's closing line."""
    script = (ROOT / "examples" / name).read_text()
    if native:
        script, count = re.subn(r"pair_style .*\npair_coeff .*", MORSE_COMMANDS, script)
        assert count == 1
    words = [str(word) for item in (ARGON | variables).items() for word in ("-var", *item)]
    job = Job(folder, argon=morse_model()).add(script).run(arguments=words, ranks=ranks)
    closing = re.search(r"^(Melting point|Thermal conductivity):.*", job.output, re.MULTILINE)
    return np.array(re.findall(r"-?\d[\d.e+-]*", closing[0]), float)


def test_melting_agrees_with_lammps_own_pair_style(tmp_path):
    # Short enough that chaos does not yet part the two trajectories.
    settings = {"a": 5.6, "guess": 100, "cells": 3, "steps": 12}
    temperature, share = found = run_example(tmp_path, "melting.lmp", ranks=2, **settings)
    reference = run_example(tmp_path, "melting.lmp", native=True, **settings)
    np.testing.assert_allclose(found, reference, atol=0.011, rtol=0.002)
    assert 40 < temperature < 120
    assert 0 < share < 1


def test_green_kubo_agrees_with_lammps_own_pair_style(tmp_path):
    settings = {"a": 5.4, "T": 30, "cells": 3, "window": 50, "windows": 6}
    found = run_example(tmp_path, "green_kubo.lmp", **settings)
    correlation = np.loadtxt(tmp_path / "flux.txt", skiprows=4)[:, 3:].sum(1)
    reference = run_example(tmp_path, "green_kubo.lmp", native=True, **settings)
    np.testing.assert_allclose(found, reference, rtol=1e-3)

    kappa, temperature = found
    joule, metre, second = 1.602176634e-19, 1e-10, 1e-12
    integral = trapezoid(correlation, dx=5 * ARGON["dt"]) * (joule * metre) ** 2 / second
    in_si = integral / (3 * (3 * 5.4 * metre) ** 3 * 1.380649e-23 * temperature**2)
    assert kappa == pytest.approx(in_si, rel=0.01)
