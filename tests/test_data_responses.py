"""Reading and checking dipoles, polarizabilities and Born charges."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from labelled import labelled
from numpy.testing import assert_allclose
from polar import clusters, copies, liquid
from scipy import constants

from deltace import DataError, DeltaceError
from deltace.data import describe_frames, read_frames
from deltace.data.frame import RESPONSES
from deltace.data.reading import require_readable, responses_in
from deltace.data.response_checks import check_responses

BORN = "born_effective_charges"
BOHR = constants.value("Bohr radius") * 1e10
DEBYE = 1e-21 / constants.c / constants.e * 1e10
CUBIC_ANGSTROM = 4 * np.pi * constants.epsilon_0 * 1e-10 / constants.e
TENSOR = np.array([[2.0, 0.1, 0.2], [0.1, 3.0, 0.3], [0.2, 0.3, 4.0]])


def one(info, options=None, cell=None):
    atoms = Atoms("OH2OH2", np.arange(18).reshape(6, 3), info=info, cell=cell, pbc=bool(cell))
    frames = read_frames(atoms, options)
    require_readable(frames, RESPONSES)
    return frames[0]


@pytest.mark.parametrize(
    ("key", "unit", "size"),
    [
        ("dipole", None, 1),
        ("REF_dipole_moment", "eÅ", 1),
        ("mu", "a.u.", BOHR),
        ("dipole_debye", "D", DEBYE),
        ("Dipole", "Debye", DEBYE),
        ("polarizability", None, 1),
        ("alpha", "AU", BOHR**3 * CUBIC_ANGSTROM),
        ("pol", "bohr^3", BOHR**3 * CUBIC_ANGSTROM),
        ("dft_polarisability", "Å³", CUBIC_ANGSTROM),
        ("alpha", "e·Å²/V", 1),
    ],
)
def test_keys_and_units(key, unit, size):
    label = "dipole" if "dipole" in key.lower() or key == "mu" else "polarizability"
    value = TENSOR[0] if label == "dipole" else TENSOR
    frame = one({key: value.ravel()}, {f"{label}_unit": unit})
    assert_allclose(getattr(frame, label), value * size, rtol=1e-6)
    assert ("(assumed)" in describe_frames([frame], [label])) == (unit is None)


def test_labels_that_are_not_extensive():
    whole = one({"polarizability": TENSOR}).polarizability
    for per, count in ("Atom", 6), ("H2O", 2), ("OH2", 2):
        found = one({"polarizability": TENSOR}, {"polarizability_per": per}).polarizability
        assert_allclose(found, count * whole)
    both = {"epsilon": TENSOR, "alpha": 2 * TENSOR}
    expected = constants.epsilon_0 * 1e-10 / constants.e * 60 * (TENSOR - np.eye(3))
    assert_allclose(one(both, cell=[3, 4, 5]).polarizability, expected, rtol=1e-6)
    chosen = one(both, {"polarizability_unit": "e*A^2/V"}, cell=[3, 4, 5])
    assert_allclose(chosen.polarizability, 2 * TENSOR)


@pytest.mark.parametrize(
    ("info", "options", "message"),
    [
        ({"mu": [1, 2, 3]}, {}, 'the unit of "mu" is not known. Give --dipole-unit'),
        ({"dipole_debye": [1, 2, 3]}, {}, "is not known"),
        ({"dipole": [1, 2, 3]}, {"length_unit": "bohr"}, "is not known"),
        ({"dipole": 1.5}, {}, "1 numbers, where a dipole has 3"),
        ({"dipole": [1, np.nan, 3]}, {}, "holds nan"),
        ({"dipole": [1, 2, 3], "ref_dipole": [1, 2, 4]}, {}, "Choose with --dipole-key"),
        ({"dipole": [1, 2, 3], "charge": 1, "total_charge": 0}, {}, "--charge-key"),
        ({"dipole": [1, 2, 3], "charge": "plus"}, {}, '"charge" is not numeric'),
        ({"dipole": [1, 2, 3]}, {"charge_key": "Q"}, "no total charge"),
        ({"polarizability": np.ones(6)}, {}, "codes differ in the order of six"),
        ({"polarizability": np.triu(np.ones((3, 3)))}, {}, "far from symmetric"),
        ({"polarizability": TENSOR}, {"polarizability_per": "HO"}, "but the frame is H4O2"),
        ({"bec": np.ones((6, 3))}, {}, "not nine numbers for each atom"),
    ],
)
def test_a_fault_matters_only_where_the_response_is_used(info, options, message):
    (frame,) = read_frames(Atoms("H", info=info | {"energy": -1.0}), options)
    assert frame.energy == -1
    with pytest.raises(DataError, match=f"structures, frame 0: .*{message}"):
        one(info, options)


def test_other_quantities_are_passed_over(shared):
    others = {"MACE_dipole": TENSOR[0], "magnetic_dipole": TENSOR[0], "epsilon": 0.01 * TENSOR}
    assert not responses_in([one(others | {"energy": 0, "alpha": 90, "mu": "a"}, cell=[9, 9, 9])])
    frames = read_frames(shared / "data/native/qm9_100.xyz", {"energy_key": "U0"})
    assert not responses_in(frames)


@pytest.mark.parametrize("options", [{"dipole_unit": "C"}, {"polarizability_per": "molecule"}])
def test_bad_options_are_refused(options):
    with pytest.raises(DeltaceError, match=next(iter(options))):
        one({}, options)


def test_a_file_gives_what_was_written(tmp_path):
    written = copies(clusters(4, ions=True, with_born=True))
    del written[2].info["dipole"]
    ase.io.write(tmp_path / "data.xyz", [labelled(atoms) for atoms in written])
    frames = read_frames(tmp_path / "data.xyz")
    assert [frame.charge for frame in frames] == [1, 1, 0, 0]
    assert frames[2].dipole is None
    assert_allclose(frames[1].dipole, written[1].info["dipole"])
    assert_allclose(frames[1].polarizability, written[1].info["polarizability"])
    assert_allclose(
        frames[1].born_effective_charges.reshape(-1, 9), written[1].arrays[BORN], atol=1e-7
    )


def test_molecules_prove_the_order_of_born_charges(shared):
    path = shared / "data/training/spice_monomers_bec.xyz.gz"
    frames = read_frames(path)
    assert "position,dipole (by the rotational sum rule)" in describe_frames(frames, [BORN])
    assert_allclose(
        frames[0].born_effective_charges[0].T.ravel(), ase.io.read(path, 0).arrays["bec"][0]
    )
    check_responses(frames)
    with pytest.raises(DataError, match="Try --born-order position,dipole"):
        check_responses(read_frames(path, {"born_order": "dipole,position"}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda a: a.info.update(dipole=a.info["dipole"] / DEBYE),
            "4.8 times.*\nTry --dipole-unit 'debye'",
        ),
        (lambda a: a.info.update(dipole=-a.info["dipole"]), "another sign"),
        (lambda a: a.info.pop("charge", 0), "sum to 1.00, but its total charge is 0"),
        (lambda a: a.info.update(polarizability=a.info["polarizability"] * 97), "'bohr\\^3'"),
        (lambda a: a.info.update(polarizability=a.info["polarizability"] * 14.4), "'angstrom\\^3'"),
        (lambda a: a.info.update(polarizability=np.zeros(9)), "never computed"),
        (lambda a: (a.info.update(dipole=np.ones(3)), a.translate(30)), "origin"),
    ],
)
def test_contradictions_stop_a_fit(change, message):
    frames = copies(clusters(12, ions=True, with_born=True))
    check_responses(read_frames(frames))
    for atoms in frames:
        change(atoms)
    with pytest.raises(DataError, match=message):
        check_responses(read_frames(frames))


def test_a_cell_that_is_hardly_polarizable_is_refused():
    frames = copies(liquid(2))
    for atoms in frames:
        atoms.info["polarizability"] = atoms.info["polarizability"] / 8
    with pytest.raises(DataError, match="--polarizability-per"):
        check_responses(read_frames(frames))
    check_responses(read_frames(frames, {"polarizability_per": "H2O"}))


def test_large_polarizabilities_in_a_stated_unit_are_only_pointed_out():
    frames = copies(clusters(4))
    for atoms in frames:
        atoms.info["polarizability"] = atoms.info["polarizability"] * 20
    with pytest.warns(UserWarning, match="times those of such atoms"):
        check_responses(read_frames(frames, {"polarizability_unit": "e*angstrom^2/V"}))


def test_an_ion_in_a_box_with_its_dipole_about_its_centre():
    atoms = clusters(1, ions=True)[0].copy()
    atoms.info["dipole"] = atoms.info["dipole"] - atoms.positions.mean(axis=0)
    atoms.center(vacuum=7)
    atoms.pbc = True
    with pytest.raises(DataError, match="cannot be about the origin"):
        check_responses(read_frames(atoms))
