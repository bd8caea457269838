"""What LAMMPS computes with the plugin, against ASE and finite differences."""

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from lammps_jobs import Job, assert_matches, expected, morse_model, needs_lmp, single_point
from models import random_model, rattled_alloy

from deltace import Calculator
from deltace.lammps.frames import read_frames, recorded, write_structure
from deltace.lammps.running import quote

SI_GE = ("Si", "Ge")
MODEL = random_model(SI_GE)
OTHER = random_model(("Ge", "C", "Si"), degree=6, cutoff=4.0, embedding="core")
CRYSTAL = rattled_alloy(SI_GE, 3)
TERNARY = rattled_alloy(("Si", "Ge", "C"), 3)
CLUSTER = Atoms(
    "SiGeSiGe", [[1, 1, 1], [3.2, 1, 1.3], [1.4, 3.3, 1], [1, 1, 12]], cell=[40, 40, 40]
)
WARM = "velocity all create 600 1 loop geom\nfix move all nve\nthermo 1000"


def shapes(job):
    job.start(CRYSTAL, SI_GE).use("model.dace Si Ge").record("triclinic")
    job.record("totals", per_atom=False)
    job.add("pair_style deltace device cpu", "pair_coeff * * other.dace Si Ge").record("other")
    job.start(rattled_alloy(SI_GE, 1), SI_GE).use("model.dace Si Ge").record("tiny")
    job.start(CLUSTER, SI_GE).use("model.dace Si Ge").record("cluster")
    job.add("comm_style tiled", "balance 1.0 rcb").record("tiled")
    job.add("delete_atoms group all", "run 0 post no", 'print "empty $(pe)"')


def types(job):
    job.start(CRYSTAL, ("Ge", "Si")).use("model.dace Ge Si").record("reversed")
    job.start(TERNARY, ("Si", "Ge", "C")).use("model.dace Si Ge Si").record("repeated")
    job.add("pair_coeff * * model.dace NULL Ge Si").record("null")
    job.start(CRYSTAL, SI_GE, units="real").use("model.dace Si Ge").record("real")


def hybrids(job):
    job.start(TERNARY, ("Si", "Ge", "C"))
    job.add("pair_style hybrid lj/cut 5", "pair_coeff * * none", "pair_coeff * 3 lj/cut 0.01 2")
    job.record("lj")
    job.add("pair_style hybrid deltace lj/cut 5", "pair_coeff * * deltace model.dace Si Ge NULL")
    job.add("pair_coeff * 3 lj/cut 0.01 2").record("hybrid")
    both = (
        "pair_coeff * * deltace 1 model.dace Si Ge NULL",
        "pair_coeff * * deltace 2 other.dace Si Ge C",
    )
    job.add("pair_style hybrid/overlay deltace deltace device cpu", *both).record("overlay")
    job.add("variable second equal 0.5", "fix scale all adapt 1 pair deltace:2 scale * * v_second")
    job.record("adapted_overlay").add("unfix scale")
    job.add("variable mix equal -0.7", "pair_style hybrid/scaled 0.3 deltace v_mix deltace", *both)
    job.record("scaled")
    job.add("pair_style hybrid/overlay deltace deltace", *both, "write_restart hybrid.restart")
    job.add("clear", "read_restart hybrid.restart", "pair_style hybrid/overlay deltace deltace")
    job.add(*both).record("restarted_overlay")


def adapting(job):
    job.start(CRYSTAL, SI_GE).use("model.dace Si Ge").add(WARM, "variable s equal 1-step/4")
    job.add("fix scale all adapt 1 pair deltace scale * * v_s reset yes")
    job.record("ramp", "run 4 post no").add("unfix scale").record("reset")
    job.add("variable s equal 0.25", "fix scale all adapt 1 pair deltace scale 2 2 v_s")
    job.record("one_type").add("unfix scale").use("model.dace Si Ge").record("fresh")


def changing(job):
    def start(name, *lines):
        job.start(CRYSTAL, SI_GE, before="atom_modify map array").use("model.dace Si Ge")
        job.add(WARM, "region all block EDGE EDGE EDGE EDGE EDGE EDGE", *lines)
        job.record(name, "run 8 post no")

    start("deformed", "fix box all deform 2 x scale 0.9 z scale 1.1 xy delta 0.5 units box")
    start("barostat", "unfix move", "fix move all npt temp 600 600 0.1 tri 0 0 0.05")
    start("balanced", "comm_style tiled", "fix even all balance 2 0.9 rcb")
    start("swapped", "fix swap all atom/swap 1 3 7 1e5 types 1 2 ke no")
    start("evaporated", "region some sphere 8 5 4 4", "fix out all evaporate 2 2 some 3")
    start(
        "deposited",
        "region some sphere 11 6 4 2",
        "fix in all deposit 3 2 2 5 region some near 1.5",
    )


def molecules(job):
    job.start(CRYSTAL, SI_GE, atom_style="full").use("model.dace Si Ge").record("no_bonds")
    job.start(CRYSTAL, SI_GE, atom_style="full")
    job.lines[-1] += " extra/bond/types 1 extra/bond/per/atom 8 extra/special/per/atom 99"
    job.add("pair_style zero 4", "pair_coeff * *", "bond_style zero", "bond_coeff *")
    job.add("create_bonds many all all 1 0 2.7").use("model.dace Si Ge")
    job.add('print "bonds $(bonds)"')
    for name, weights in {"ones": "1 1 1", "flagged": "1e-100 1e-100 0.5"}.items():
        job.add(f"special_bonds lj/coul {weights}").record(name)


def workflows(job):
    job.start(CRYSTAL, SI_GE).use("model.dace Si Ge").add(WARM, "run 5 post no")
    job.add("write_restart half.restart", "dump path all custom 5 path.dump id x y z")
    job.add("dump_modify path format float %.17g").record("whole", "run 10 post no", every=5)
    job.add("clear", "read_restart half.restart").use("model.dace Si Ge").add("fix move all nve")
    job.record("continued", "run 10 post no", every=5)
    job.add("unfix move", "pair_coeff * * other.dace Si Ge")
    job.record("rerun", "rerun path.dump dump x y z")
    job.start(CRYSTAL, SI_GE).use("model.dace Si Ge")
    job.record("minimised", "minimize 0 0 6 100", every=2)


@pytest.fixture(scope="module", params=[1, 2, 4, "peer"])
def job(request, tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("job"), model=MODEL, other=OTHER)
    for part in (shapes, types, hybrids, adapting, changing, molecules, workflows):
        part(job)
    if request.param == "peer":
        return job.run(lmp=request.getfixturevalue("peer_lmp"), ranks=2)
    return job.run(ranks=request.param)


def check(frames, model=MODEL, elements=SI_GE, pbc=True):
    for frame in frames:
        assert_matches(frame, expected(frame, model, elements, pbc))
    return frames


@pytest.mark.parametrize("name", ["triclinic", "totals", "tiny", "no_bonds"])
def test_results_agree_with_ase(job, name):
    check(job[name])


def test_a_new_model_replaces_the_old(job):
    check(job["other"], OTHER)


def test_empty_ranks_and_an_atom_without_neighbours(job):
    for name in ("cluster", "tiled"):
        (frame,) = check(job[name], pbc=False)
        assert frame.energies[3] == -2
    assert "\nempty 0\n" in job.output


def test_types_map_to_elements_by_name(job):
    check(job["reversed"], elements=("Ge", "Si"))
    check(job["repeated"], elements=("Si", "Ge", "Si"))
    check(job["null"], elements=(None, "Ge", "Si"))


def test_real_units(job):
    (frame,) = job["real"]
    si = units.create_units("2018")
    assert_matches(frame, (si["mol"] / si["kcal"], expected(frame, MODEL, SI_GE)))


def test_hybrid_leaves_null_types_to_another_style(job):
    (frame,), (lj,) = job["hybrid"], job["lj"]
    assert abs(lj.energy) > 0.1
    assert_matches(frame, expected(frame, MODEL, (*SI_GE, None)), vars(lj))


@pytest.mark.parametrize(
    ("name", "factors"),
    [
        ("overlay", (1, 1)),
        ("restarted_overlay", (1, 1)),
        ("adapted_overlay", (1, 0.5)),
        ("scaled", (0.3, -0.7)),
    ],
)
def test_two_instances_add_up(job, name, factors):
    (frame,) = job[name]
    parts = expected(frame, MODEL, (*SI_GE, None)), expected(frame, OTHER, (*SI_GE, "C"))
    assert_matches(frame, *zip(factors, parts, strict=True))


def test_fix_adapt_scales_everything(job):
    for scale, frame in zip([1, 0.75, 0.5, 0.25, 0], job["ramp"], strict=True):
        assert_matches(frame, (scale, expected(frame, MODEL, SI_GE)))
    check(job["reset"] + job["fresh"])


def test_fix_adapt_scales_the_site_energies_of_one_type(job):
    (frame,) = job["one_type"]
    factors = np.where(frame.types == 2, 0.25, 1)
    energies, gradients = site_energy_gradients(frame)
    assert_matches(frame, {"energy": factors @ energies, "energies": factors * energies})
    np.testing.assert_allclose(frame.forces, -np.tensordot(factors, gradients, 1), atol=1e-7)


@pytest.mark.parametrize("name", ["deformed", "barostat"])
def test_changing_box(job, name):
    # On even steps, fix deform moves the atoms after their forces were computed.
    first, *_, last = check(job[name][1::2])
    assert np.abs(last.cell - first.cell)[[0, 1, 2], [0, 0, 2]].min() > 1e-4


def test_fix_balance(job):
    check(job["balanced"])


def test_atoms_are_swapped_deleted_and_created_in_a_run(job):
    first, *_, last = check(job["swapped"])
    assert (first.types != last.types).any()
    assert len(check(job["evaporated"])[-1].types) < len(CRYSTAL)
    assert len(check(job["deposited"])[-1].types) > len(CRYSTAL)


def test_bonded_neighbours_count_in_full(job):
    assert int(job.output.split("\nbonds ")[1].split()[0]) > len(CRYSTAL)
    check(job["ones"] + job["flagged"])


def test_restart_continues_the_trajectory(job):
    whole, continued = job["whole"][-1], check(job["continued"])[-1]
    np.testing.assert_allclose(continued.velocities, whole.velocities, rtol=0, atol=1e-9)


def test_rerun_with_another_model(job):
    for old, new in zip(job["whole"], check(job["rerun"], OTHER), strict=True):
        assert_matches(new, expected(old, OTHER, SI_GE))


def test_minimize(job):
    energies = [frame.energy for frame in check(job["minimised"])]
    assert len(energies) > 2
    assert (np.diff(energies) < 0).all()


def site_energy_gradients(frame, pbc=True, step=1e-5):
    """E_i, and dE_i/dx_j as [i, j, axis] by central differences."""
    atoms = Atoms([SI_GE[t - 1] for t in frame.types], cell=frame.cell, pbc=pbc)
    atoms.calc = Calculator(MODEL, threads=1)

    def energies(shift):
        atoms.positions = frame.positions + shift
        return atoms.get_potential_energies()

    shifts = step * np.eye(frame.positions.size).reshape(-1, *frame.positions.shape)
    slopes = np.array([energies(shift) - energies(-shift) for shift in shifts]) / (2 * step)
    return energies(0), slopes.T.reshape(len(atoms), -1, 3)


@pytest.mark.parametrize("ranks", [1, 2])
def test_centroid_stress_and_heat_flux_against_finite_differences(tmp_path, ranks):
    # Wide enough that each atom sees one image of another, and periodic so that ghosts count.
    crystal = bulk("Si", cubic=True).repeat(2)
    crystal.symbols[::3] = "Ge"
    crystal.rattle(0.15, seed=2)
    job = Job(tmp_path, model=MODEL).start(crystal, SI_GE).use("model.dace Si Ge")
    job.add(WARM, "compute ke all ke/atom", "compute pe all pe/atom")
    job.add("compute w all centroid/stress/atom NULL virial", "compute j all heat/flux ke pe w")
    job.add("thermo_style custom c_j[*]", "run 0 post no")
    job.add('print "flux $(c_j[1]-c_j[4]) $(c_j[2]-c_j[5]) $(c_j[3]-c_j[6])"')
    (frame,) = job.add("thermo_style one").record("point").run(ranks=ranks)["point"]

    _, gradients = site_energy_gradients(frame)
    bonds = frame.positions[None] - frame.positions[:, None]
    bonds -= np.round(bonds / frame.cell[0, 0]) * frame.cell[0, 0]
    virials = -np.einsum("ija,ijb->jab", bonds, gradients)
    assert np.abs(virials - virials.transpose(0, 2, 1)).max() > 1e-3
    np.testing.assert_allclose(frame.centroid_virials, virials, atol=1e-7)
    # Hardy's flux: the sum over i and j of (x_i - x_j) (dE_i/dx_j · v_j).
    hardy = -np.einsum("ija,ijb,jb->a", bonds, gradients, frame.velocities)
    flux = np.array(job.output.split("\nflux ")[1].split()[:3], float)
    np.testing.assert_allclose(flux, hardy, atol=1e-6)


@pytest.mark.parametrize("pbc", [True, (True, False, True), False])
def test_single_point_answers_in_the_orientation_of_the_atoms(tmp_path, pbc):
    needs_lmp()
    atoms = rattled_alloy(SI_GE)
    atoms.set_cell(atoms.cell[[1, 0, 2]] if pbc else None)  # left-handed
    atoms.pbc = pbc
    atoms.calc = Calculator(MODEL, threads=1)
    path = tmp_path / 'a "model" #1 $x.dace'
    MODEL.save(path)
    frame = single_point(atoms, f"pair_style deltace\npair_coeff * * {quote(path)} Si Ge", SI_GE)
    assert_matches(frame, {"energy": atoms.get_potential_energy(), "forces": atoms.get_forces()})
    if pbc is True:
        np.testing.assert_allclose(frame.stress, atoms.get_stress(), rtol=0, atol=1e-9)


def test_threads_follow_lammps(tmp_path):
    count = 'shell "grep Threads /proc/$PPID/status >> threads"'
    job = Job(tmp_path, model=MODEL).start(rattled_alloy(SI_GE, 5), SI_GE)
    job.add("run 0 post no", count, WARM).use("model.dace Si Ge")  # after LAMMPS starts its own
    job.record("environment", "run 2 post no").add(count).run(threads=3)
    check(job["environment"])
    before, after = map(int, (tmp_path / "threads").read_text().split()[1::2])
    assert after - before == 2

    job = Job(tmp_path).add("package omp 2", "suffix omp")
    structure = write_structure(rattled_alloy(SI_GE, 5), tmp_path / "data", SI_GE)
    job.add("units metal", structure).use("model.dace Si Ge").add(WARM)
    check(job.record("package", "run 2 post no").run(ranks=2)["package"])


def test_energy_error_falls_as_the_square_of_the_time_step(tmp_path):
    job = Job(tmp_path, model=MODEL)
    for steps in (50, 100, 200):
        job.start(CRYSTAL, SI_GE).use("model.dace Si Ge").add(WARM, f"timestep {0.2 / steps}")
        job.add(f'fix log all print {steps // 50} "$(etotal)" file {steps}.txt screen no')
        job.add(f"run {steps} post no")
    job.run(ranks=2)
    errors = np.array([np.ptp(np.loadtxt(tmp_path / f"{n}.txt")) for n in (50, 100, 200)])
    np.testing.assert_allclose(errors[:-1] / errors[1:], 4, rtol=0.03)
    assert errors[-1] < 1e-5 * len(CRYSTAL)


def test_neb_over_partitions(tmp_path):
    job = Job(tmp_path, model=MODEL).start(CRYSTAL, SI_GE, before="atom_modify map array")
    job.use("model.dace Si Ge").add(
        "variable replica world 0 1 2",
        'print """1\n1 $(x[1]+0.6) $(y[1]) $(z[1])""" file end${replica}.txt',
        "fix band all neb 1.0\nmin_style quickmin\ntimestep 0.01",
        "neb 0 1e-9 10 10 10 final end${replica}.txt",
    )
    # Each replica records under its own number.
    job.add(recorded("run 0 post no", "NAME").replace('"NAME.*.frame"', "${replica}.*.frame"))
    job.run(ranks=3, arguments=["-partition", "3x1"])
    frames = check([read_frames(tmp_path, replica)[-1] for replica in "012"])
    assert np.abs(frames[0].positions - frames[1].positions).max() > 0.01
    # The band's last row ends with the reaction coordinate and the energy of each replica.
    row = [line for line in job.output.splitlines() if line.split()[:1] == ["20"]][-1].split()
    np.testing.assert_allclose(np.array(row[-5::2], float), [f.energy for f in frames], atol=1e-5)


def test_fix_gcmc_does_not_depend_on_the_energy_of_an_isolated_atom(tmp_path):
    job = Job(tmp_path, zero=morse_model(), shifted=morse_model(offset=-7.0))
    for name, potential in {"zero": -0.2, "shifted": -7.2}.items():
        job.start(Atoms("Ar", cell=[9, 9, 9], pbc=True), ["Ar"]).use(f"{name}.dace Ar")
        job.add(f"fix exchange all gcmc 1 10 0 1 5 200 {potential} 0", "thermo 1000")
        job.add("run 30 post no", f'print "{name} $(atoms) $(f_exchange[4]) $(f_exchange[6])"')
    output = job.run().output
    zero, shifted = (output.split(f"\n{name} ")[1].split()[:3] for name in ("zero", "shifted"))
    assert shifted == zero
    assert min(map(int, zero[1:])) > 10  # insertions and deletions
