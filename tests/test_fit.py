"""Fits as users run them."""

import ase.io
import numpy as np
import pytest
from labelled import emt_frames

import deltace
from deltace.cli import main


def errors(model, frames):
    """RMSE of the energy per atom, the forces and the stress, by way of ASE."""
    found = [[], [], []]
    for frame in frames:
        atoms = frame.copy()
        atoms.calc = deltace.Calculator(model, threads=1)
        found[0].append((atoms.get_potential_energy() - frame.get_potential_energy()) / len(atoms))
        found[1].extend(atoms.get_forces() - frame.get_forces())
        found[2].extend(atoms.get_stress() - frame.get_stress())
    return np.array([np.sqrt(np.mean(np.square(part))) for part in found])


@pytest.mark.parametrize("elements", [("Cu",), ("Cu", "Au")])
def test_command_fits_data_that_it_has_not_seen(tmp_path, capsys, elements):
    train, test, output = (str(tmp_path / name) for name in ("train.xyz", "test.xyz", "m.dace"))
    unseen = emt_frames(elements, 6, seed=1)
    ase.io.write(train, emt_frames(elements, 40))
    ase.io.write(test, unseen)
    assert main(["fit", train, "--test", test, "-o", output]) == 0

    model = deltace.load(output)
    measured = errors(model, unseen)
    assert (measured < [2e-3, 2e-2, 1e-3]).all()
    recorded = model.metadata["errors"]["test"]
    assert measured == pytest.approx(
        [recorded[kind]["rmse"] for kind in ("energy", "forces", "stress")], rel=0.02
    )
    assert "Errors on the test set" in capsys.readouterr().out
