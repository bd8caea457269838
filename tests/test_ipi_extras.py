"""Responses as the real i-PI receives them."""

import json
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import units
from models import random_model, random_response, rattled_alloy
from numpy.testing import assert_allclose
from response_cases import ELEMENTS, FIELD, boxed_cluster, only, parting
from test_ipi import PATIENCE, client, frames, serve_from_lammps

from deltace import Calculator, DeltaceError, Model
from deltace.cli import main
from deltace.ipi import Driver, ffdirect_xml
from deltace.ipi.running import Dynamics, finish, run, server, unix_socket_xml, write_start
from deltace.lammps.running import LammpsError

FIXED, VARYING = random_response(ELEMENTS, "fixed"), random_response(ELEMENTS)
EXTRAS = ["dipole", "polarizability", "BEC"]
DYNAMICS = Dynamics(beads=3, steps=4, trajectories=["positions"], extras=EXTRAS, stride=2)


def prepare(folder, model, atoms):
    model.save(folder / "model.dace")
    return folder / "model.dace", write_start(atoms, folder)


def crystal():
    """In i-PI's orientation, with an atom that has diffused."""
    atoms = rattled_alloy(ELEMENTS)
    atoms.set_cell(atoms.cell.standard_form()[0], scale_atoms=True)
    atoms.positions[5] += [2, 0, -3] @ atoms.cell
    return atoms


def assert_agrees_with_ase(folder, model, charge):
    for bead, steps in enumerate(zip(*frames(folder), strict=True)):
        found = [np.loadtxt(folder / f"run.{name}_{bead}") for name in EXTRAS]
        found[2] = found[2].reshape(len(steps), -1, 3, 3)
        assert len(steps) == 3
        for atoms, dipole, polarizability, born in zip(steps, *found, strict=True):
            atoms.info["charge"], calculator = charge, Calculator(model)
            volume = calculator.get_polarizability(atoms) * units.Hartree * units.Bohr
            assert_allclose(dipole * units.Bohr, calculator.get_dipole_moment(atoms), atol=1e-5)
            assert_allclose(polarizability * units.Bohr**3, volume.ravel(), rtol=1e-5, atol=1e-5)
            expected = calculator.get_born_effective_charges(atoms)
            assert_allclose(born.swapaxes(1, 2), expected, atol=1e-5)


def test_a_charged_crystal_in_process_and_after_a_restart(tmp_path, capsys):
    files = map(str, prepare(tmp_path, FIXED, crystal()))
    assert main(["ipi", *files, "--ffdirect", "3", "--extras", *EXTRAS, "--charge", "-1"]) == 0
    run(replace(DYNAMICS, steps=2).xml(capsys.readouterr().out), tmp_path, PATIENCE)
    restart = (tmp_path / "RESTART").read_text().replace("<total_steps>2<", "<total_steps>4<")
    run(restart, tmp_path, PATIENCE)
    assert_agrees_with_ase(tmp_path, FIXED, -1)


def test_a_response_alone_over_a_socket_beside_another_force_field(tmp_path):
    atoms = boxed_cluster()
    atoms.translate(atoms.cell.sum(axis=0) / 2)  # where i-PI's wrapping cuts it
    files = prepare(tmp_path, Model.from_sites([], {}, response=VARYING.core.response), atoms)
    random_model(ELEMENTS).save(tmp_path / "other.dace")
    other = ffdirect_xml(tmp_path / "other.dace", files[1], 3).replace('"deltace"', '"other"')
    address, forcefield = unix_socket_xml(wrap=True)
    xml = DYNAMICS.xml(forcefield + other).replace(
        "<forces>", '<forces><force forcefield="other"/>'
    )
    with (
        client(files, "--unix", address, "--no-potential", "--extras", *EXTRAS) as process,
        server(xml, tmp_path, address) as host,
    ):
        finish(host, tmp_path, PATIENCE)
        assert process.wait(PATIENCE) == 0
    assert_agrees_with_ase(tmp_path, VARYING, 0)


def test_driven_dynamics_get_the_forces_of_the_field(tmp_path):
    model, atoms = only(FIXED, "DIPOLE"), crystal()
    forcefield = ffdirect_xml(*prepare(tmp_path, model, atoms), 1, extras=["dipole", "bec"])
    dynamics = Dynamics(beads=1, steps=1, trajectories=["Eforces"], properties=["dipole{eang}"])
    field = f'<efield><amp units="v/ang">{FIELD.tolist()}</amp></efield><bec mode="driver"/>'
    xml = dynamics.xml(forcefield).replace('"dynamics"', '"driven_dynamics"')
    xml = xml.replace(
        '<dynamics mode="nvt" splitting="baoab">', f'<dynamics mode="eda-nve">{field}'
    )
    xml = xml.replace("dynamics mode", "driven_dynamics mode").replace("/dyn", "/driven_dyn")
    run(xml.replace(' format="ase"', ""), tmp_path, PATIENCE)
    found = ase.io.read(tmp_path / "run.Eforces_0.xyz", 0, format="xyz").positions
    forces = Calculator(model, field=FIELD).get_forces(atoms) - Calculator(model).get_forces(atoms)
    assert_allclose(found * units.Hartree / units.Bohr, forces, atol=1e-5)
    dipole = np.loadtxt(tmp_path / "run.out")[0]
    assert_allclose(dipole, Calculator(model).get_dipole_moment(atoms), atol=1e-5)


def test_wrapped_beads_share_a_branch_and_unwrapped_ones_count_as_given(tmp_path):
    atoms, rng = crystal(), np.random.default_rng(0)
    atoms.wrap(center=(0, 0, 0))
    files, cell = prepare(tmp_path, FIXED, atoms), atoms.cell.array.T / units.Bohr
    plain, wrapping = (Driver(*files, extras=["dipole"], charge=1) for _ in range(2))
    wrapping(cell, atoms.positions / units.Bohr)

    def dipoles(driver, beads):
        results = driver([cell] * len(beads), [bead.positions / units.Bohr for bead in beads])
        return [json.loads(result[3])["dipole"] for result in results]

    for _ in range(8):
        atoms.translate([0.9, 0.5, -0.7])
        beads = [atoms.copy() for _ in range(4)]
        for bead in beads:
            bead.positions += 0.1 * rng.normal(size=(len(atoms), 3))
        expected = dipoles(plain, beads)
        for bead in beads:
            bead.wrap(center=(0, 0, 0), eps=0)
        assert_allclose(dipoles(wrapping, beads), expected, atol=1e-9)
    before = dipoles(plain, [atoms])
    atoms.positions += atoms.cell[0]
    assert_allclose(np.subtract(dipoles(plain, [atoms]), before)[0], cell[:, 0], atol=1e-6)


def test_parts_of_a_cluster_keep_their_images_beyond_half_a_cell(tmp_path):
    path = parting(20)
    driver = Driver(*prepare(tmp_path, VARYING, path[0]), extras=["dipole"])
    for atoms in path:
        atoms.translate([0, 20, 0])
        extras = driver(atoms.cell.array.T / units.Bohr, atoms.positions / units.Bohr)[3]
        atoms.pbc = False
        dipole = Calculator(VARYING).get_dipole_moment(atoms) / units.Bohr
        assert_allclose(json.loads(extras)["dipole"], dipole, atol=1e-5)


@pytest.mark.parametrize(("given", "expected"), [(None, -1), (0, 0), (2, 2)])
def test_the_charge_is_by_default_that_of_the_template(tmp_path, given, expected):
    model, template = prepare(tmp_path, FIXED, atoms := crystal())
    atoms.info["total_charge"] = -1
    ase.io.write(template, atoms)
    driver = Driver(model, template, extras=["BEC"], charge=given)
    extras = json.loads(driver(atoms.cell.array.T / units.Bohr, atoms.positions / units.Bohr)[3])
    assert_allclose(np.reshape(extras["BEC"], (-1, 3, 3)).sum(0), expected * np.eye(3), atol=1e-9)
    block = ffdirect_xml(model, template, 1, extras=["BEC"], charge=given)
    assert ("charge: " in block) == (given is not None)


def test_lammps_refuses_the_dipole_of_charges_under_fix_ipi(tmp_path):
    prepare(tmp_path, FIXED, crystal())
    with pytest.raises(LammpsError, match="fix ipi spoils the image flags"):
        serve_from_lammps(tmp_path, wrap=True, keywords="field 0 0 0.1")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (FIXED, {"extras": ["dipoles"]}, "no extra 'dipoles'; there are dipole, polar"),
        (FIXED, {"charge": 1}, "without extras"),
        (FIXED, {"potential": False}, "without extras"),
        (FIXED, {"extras": ["BEC"], "charge": "one"}, "charge must be one finite number"),
        (only(FIXED, "DIPOLE"), {"extras": EXTRAS}, "no polarizability"),
        (Model.from_sites([], {}, response=FIXED.core.response), {}, "--no-potential"),
        (
            Model.from_sites(FIXED.core.sites, {}, response=random_response(("C",)).core.response),
            {"extras": ["dipole"]},
            r"\(Si\) is not an element",
        ),
    ],
)
def test_bad_options_are_named(tmp_path, model, options, message):
    with pytest.raises(DeltaceError, match=message):
        ffdirect_xml(*prepare(tmp_path, model, crystal()), 1, **options)
