"""Fixtures for what a user's machine may lack. With CI set, a lack fails instead of skipping."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

from deltace import _core

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder with the reference data/ and tools/, which are not part of the project."""
    folder = Path(os.environ.get("DELTACE_SHARED", ROOT.parent / "shared")).resolve()
    if not (folder / "data").is_dir():
        unavailable("no reference data: set DELTACE_SHARED")
    return folder


@pytest.fixture(scope="session")
def peer_lmp():
    """A LAMMPS binary with ML-PACE and MLIP-3."""
    path = Path(os.environ.get("DELTACE_PEER_LMP", ""))
    if path == Path("none"):
        pytest.skip("this platform has no LAMMPS with ML-PACE and MLIP-3")
    if not path.is_file():
        unavailable("no LAMMPS with ML-PACE and MLIP-3: set DELTACE_PEER_LMP")
    return path.absolute()


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request, monkeypatch):
    """Runs a test once on each build of the kernels that this CPU has."""
    monkeypatch.setenv("DELTACE_ISA", request.param)
    return request.param
