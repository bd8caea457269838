"""Active learning: its results, its failures, and being killed."""

import multiprocessing
import os
import re
import runpy
import shutil
import signal
import sys
import time
from itertools import takewhile
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, fcc111
from ase.calculators.calculator import PropertyNotImplementedError, all_changes
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.calculators.mixing import SumCalculator
from ase.cluster import Icosahedron
from ase.constraints import FixAtoms
from conftest import ROOT
from labelled import emt_frames, labelled

import deltace
from deltace.active.dynamics import Dynamics
from deltace.active.method import mark_of

QUICK = {"steps": 60, "radial_steps": 0, "repair": False, "threads": 1}
pytestmark = pytest.mark.filterwarnings("ignore:the model is still unsure")


def crystal():
    return bulk("Cu").repeat((2, 2, 3))


def learn(folder, reference=None, structures=None, **options):
    options = QUICK | {"temperatures": [300, 900], "budget": 12} | options
    return deltace.learn(structures or crystal(), reference or Watched(), folder, **options)


def numbers(path):
    return [atoms.info["label_number"] for atoms in ase.io.read(path, ":")]


class Watched(EMT):
    """Calls `action` with itself before each result, and counts its calculations."""

    def __init__(self, action=lambda _: None):
        super().__init__()
        self.action, self.calls = action, 0

    def calculate(self, atoms, properties, _):
        self.calls += 1
        super().calculate(atoms, properties, all_changes)  # or its rounding depends on its past
        self.action(self)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def in_child(function):
    """A forked process is as killable as any, and need not import everything again."""
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    return process


def exit_code(process):
    process.join(60)
    return process.exitcode


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    learned = learn(folder := tmp_path_factory.mktemp("run"), reference := Watched())
    assert learned.labels == reference.calls == 12
    return folder


def test_labels_are_the_references_own(undisturbed):
    frames = ase.io.read(undisturbed / "labels.xyz", ":")
    assert [atoms.info["config_type"] for atoms in frames[::4]] == ["start", "300K", "900K"]
    for atoms in frames:
        for name, value in labelled(atoms.copy()).calc.results.items():
            assert atoms.calc.results[name] == pytest.approx(value, abs=1e-6)
    assert deltace.load(undisturbed / "model.dace").has_error_bars


def test_a_run_that_is_killed_around_every_write_ends_as_an_undisturbed_one(tmp_path, undisturbed):
    """Each life makes a write or two, and dies just before the next one's rename or after."""
    log, folder = tmp_path / "log", tmp_path / "run"

    def live(writes, is_after):
        rename, left = Path.replace, iter(range(writes, -1, -1))

        def fatal(path, target):
            is_last = not next(left)
            if is_last and not is_after:
                die()
            rename(path, target)
            if is_last:
                die()

        def note(reference):
            on_disk = numbers(path) if (path := folder / "labels.xyz").exists() else []
            number = reference.atoms.info["label_number"]
            with log.open("a") as stream:
                stream.write(f"{on_disk == list(range(1, number))}\n")

        Path.replace = fatal
        learn(folder, Watched(note))

    lives = [(0, False), (0, True)] + 20 * [(1, False), (1, True), (2, False), (2, True)]
    codes = (exit_code(in_child(lambda life=life: live(*life))) for life in lives)
    assert sum(1 for _ in takewhile(lambda code: code == -signal.SIGKILL, codes)) > 20
    learn(folder)
    assert (folder / "labels.xyz").read_bytes() == (undisturbed / "labels.xyz").read_bytes()
    # No calculation began before all earlier ones were on disk, or when it was there itself.
    assert set(log.read_text().split()) == {"True"}
    assert sorted(os.listdir(folder)) == ["labels.xyz", "lock", "model.dace", "state.json"]  # noqa: PTH208


def test_a_run_that_is_killed_from_outside_ends_as_an_undisturbed_one(tmp_path, undisturbed):
    for delay in (0.02, 0.1, 0.2, 0.25, 0.3, 0.4):
        process = in_child(lambda: learn(tmp_path))
        time.sleep(delay)
        process.kill()
        assert exit_code(process) in (0, -signal.SIGKILL)
    learn(tmp_path)
    assert (tmp_path / "labels.xyz").read_bytes() == (undisturbed / "labels.xyz").read_bytes()


def test_a_frame_that_kills_the_process_is_given_up(tmp_path):
    def crash(reference):
        if reference.atoms.info["label_number"] == 2:
            die()

    codes = [exit_code(in_child(lambda: learn(tmp_path, Watched(crash), budget=4))) for _ in "1234"]
    assert codes == [-signal.SIGKILL] * 3 + [0]
    assert numbers(tmp_path / "labels.xyz") == [1, 3, 4]
    assert "ended 3 times" in ase.io.read(tmp_path / "failures.xyz").info["failure"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    has_begun = multiprocessing.get_context("fork").Event()
    process = in_child(
        lambda: learn(tmp_path, Watched(lambda _: (has_begun.set(), time.sleep(60))))
    )
    try:
        assert has_begun.wait(30)
        with pytest.raises(deltace.DeltaceError, match="in use by another run"):
            learn(tmp_path)
    finally:
        process.kill()
        process.join()
    assert learn(tmp_path, budget=4).labels == 4


def test_failures_are_recorded_and_skipped(tmp_path):
    def spoil(reference):
        if reference.calls == 2:
            raise RuntimeError('SCF did not\nconverge: "see log"')
        if reference.calls == 5:
            reference.results["forces"][3, 0] = np.nan
        if reference.calls == 6:
            reference.results["energy"] = np.inf

    learned = learn(tmp_path, reference := Watched(spoil), budget=8)
    assert (learned.labels, learned.failures, reference.calls) == (5, 3, 8)
    causes = [atoms.info["failure"] for atoms in ase.io.read(tmp_path / "failures.xyz", ":")]
    assert causes[0] == 'RuntimeError: SCF did not converge: "see log"'
    assert [cause.split()[-1] for cause in causes[1:]] == ["forces", "energy"]
    assert numbers(tmp_path / "labels.xyz") == [1, 3, 4, 7, 8]
    learn(tmp_path, reference, budget=8)
    assert reference.calls == 8


@pytest.mark.parametrize(("budget", "calls"), [(50, 6), (3, 3)])
def test_a_reference_that_always_fails_stops_the_run(tmp_path, budget, calls):
    def fail(_):
        raise OSError("pw.x not found")

    with pytest.raises(deltace.LabellingError, match=r"OSError: pw\.x not found"):
        learn(tmp_path, reference := Watched(fail), budget=budget)
    assert reference.calls == calls
    assert learn(tmp_path, budget=calls + 4).labels == 4


def test_a_spent_budget_is_told_and_a_finished_run_can_go_further(tmp_path):
    with pytest.warns(UserWarning, match="still unsure at 300 K after 4"):
        assert not learn(tmp_path, budget=4, temperatures=300).converged
    first = learn(tmp_path, budget=40, temperatures=300)
    again = learn(tmp_path, reference := Watched(), budget=40, temperatures=300)
    assert first.converged and again.converged and not reference.calls
    assert again.model.core.to_bytes() == first.model.core.to_bytes()
    hotter = learn(tmp_path, budget=40, temperatures=[300, 700])
    groups = [atoms.info["config_type"] for atoms in ase.io.read(tmp_path / "labels.xyz", ":")]
    assert hotter.converged and set(groups[first.labels :]) == {"700K"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("done")
    assert learn(folder, budget=40, temperatures=300).converged
    return folder


@pytest.fixture
def resumed(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    return lambda *given, **options: learn(tmp_path, *given, **{"temperatures": 300} | options)


def test_the_last_model_has_had_a_search_for_holes(tmp_path):
    options = {key: value for key, value in QUICK.items() if key != "repair"}
    model = deltace.learn(crystal(), EMT(), tmp_path, budget=4, **options).model
    assert "holes" in model.metadata["fit"]
    assert model.core.to_bytes() == (tmp_path / "model.dace").read_bytes()


def test_labels_of_another_reference_are_not_mixed_in(resumed, tmp_path):
    def shift(reference):
        reference.results["energy"] += 0.1

    def stiffen(reference):
        reference.results["forces"] *= 1.1

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for action in (shift, stiffen):
        (reference := Watched(action)).parameters["xc"] = "LDA"
        with pytest.raises(deltace.DeltaceError, match="labels of another reference"):
            resumed(reference, temperatures=[300, 900], budget=40)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_parameter_that_changes_no_label_costs_one_calculation(resumed):
    (reference := Watched()).parameters["maxiter"] = 500
    assert resumed(reference).converged and resumed(reference).converged
    assert reference.calls == 1


def test_the_mark_of_a_reference_follows_what_it_wraps_and_no_address():
    def marks():
        sums = [SumCalculator([EMT(), LennardJones(sigma=sigma)]) for sigma in (2, 3)]
        odd = LennardJones(log=object(), kpts=np.ones(3), table={1: None, "a": Path("b")})
        return [*map(mark_of, [*sums, odd, *map(deltace.Calculator, ("Cu", "Si"))])]

    assert marks() == marks() and len({*marks()}) == 5


@pytest.mark.parametrize(
    ("change", "still_holds"),
    [
        ({"steps": 30, "tolerance": 10}, True),
        ({"steps": 61}, False),
        ({"tolerance": 1e-6}, False),
        ({"pressure": 50}, False),
        ({"structures": bulk("Cu", "bcc", a=2.87).repeat((2, 2, 3))}, False),
    ],
)
def test_a_temperature_stays_passed_only_if_no_more_is_asked(resumed, change, still_holds):
    assert resumed(budget=4, **change).converged == still_holds


def test_an_element_on_which_the_reference_fails_is_told_with_the_cause(tmp_path):
    def fail(reference):
        if "Ni" in reference.atoms.symbols:
            raise OSError("no pseudopotential")

    both = [crystal(), bulk("Ni").repeat(2)]
    with pytest.raises(deltace.LabellingError, match=r"with Ni succeeded.*no pseudopotential"):
        learn(tmp_path, Watched(fail), both, budget=6)
    assert learn(tmp_path, structures=both, budget=10).model.elements == ("Ni", "Cu")


def test_a_timestep_that_is_far_too_long_spoils_no_label(tmp_path):
    with pytest.raises(deltace.DeltaceError, match="shorten the timestep"):
        learn(tmp_path, timestep=1000)
    assert numbers(tmp_path / "labels.xyz") == [1, 2, 3, 4]
    learn(tmp_path, timestep=100, temperatures=100, budget=8)
    for atoms in ase.io.read(tmp_path / "labels.xyz", ":"):
        assert np.sort(atoms.get_all_distances(mic=True))[:, 1].min() > 1.5


def test_error_bars_that_are_too_narrow_do_not_end_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(deltace.Calculator, "get_force_errors", lambda *_: np.zeros(1))
    assert not learn(tmp_path, temperatures=300, tolerance=1e-5).converged


def test_the_dynamics_stops_where_the_model_is_unsure(undisturbed):
    calculator, rng = deltace.Calculator(undisturbed / "model.dace"), np.random.default_rng(0)
    run = Dynamics(5000, None, None).run(crystal(), calculator, 6000, 0.1, rng)
    assert not run.is_sure and len(run.frames) < 100
    assert calculator.get_force_errors(run.trusted).max() <= 0.1


def test_the_barostat_reaches_its_pressure():
    calculator, rng = deltace.Calculator("Cu", threads=1), np.random.default_rng(0)
    calculator.get_force_errors = lambda _: np.zeros(1)
    run = Dynamics(3000, None, 5.0).run(bulk("Cu").repeat(3), calculator, 100, 1.0, rng)
    pressures = [-calculator.get_stress(atoms)[:3].mean() for atoms in run.frames[100:]]
    assert np.mean(pressures) / units.GPa == pytest.approx(5, abs=0.3)


def test_slabs_clusters_old_labels_and_a_reference_without_stress(tmp_path):
    class NoStress(EMT):
        def get_stress(self, atoms=None):
            raise PropertyNotImplementedError

    slab, cluster = fcc111("Cu", (2, 2, 3), vacuum=6), Icosahedron("Cu", 2)
    slab.constraints, slab.pbc = [FixAtoms(range(4))], True
    slab.info["REF_energy"], slab.arrays["REF_forces"] = 1.0, np.ones((12, 3))
    cluster.info["REF_dipole"], cluster.arrays["REF_bec"] = np.ones(3), np.ones((13, 9))
    learned = learn(tmp_path, NoStress(), [slab, cluster], budget=8)
    assert learned.structures[0].positions[:4] == pytest.approx(slab.positions[:4])
    assert learned.structures[1].positions.mean(0) == pytest.approx(cluster.positions.mean(0))
    first = ase.io.read(tmp_path / "labels.xyz", 0)
    assert first.get_forces(apply_constraint=False)[:4].any()
    assert "REF_" not in (tmp_path / "labels.xyz").read_text()


def test_the_units_of_earlier_labels_apply_to_those_alone(tmp_path):
    train = [atoms.copy() for atoms in emt_frames()]
    for atoms, source in zip(train, emt_frames(), strict=True):
        atoms.info["energy"] = 1000 * source.get_potential_energy()
        atoms.arrays["forces"] = 1000 * source.get_forces()
    model = learn(tmp_path, budget=4, train=train, data={"energy_unit": "meV"}).model
    atoms = emt_frames(seed=1)[1]
    assert deltace.Calculator(model).get_forces(atoms) == pytest.approx(
        atoms.get_forces(), abs=0.05
    )


def test_earlier_labels_with_another_zero_of_energy_stop_the_run(tmp_path):
    train = [labelled(atoms.copy()) for atoms in emt_frames()]
    for atoms in train:
        atoms.calc.results["energy"] -= 4 * len(atoms)
    with pytest.raises(deltace.DataError, match="another zero"):
        learn(tmp_path, train=train)
    assert numbers(tmp_path / "labels.xyz") == [1, 2, 3, 4]


def test_a_folder_of_something_else_is_left_alone(tmp_path, undisturbed):
    with pytest.raises(deltace.DeltaceError, match="started from Cu12, not Ni8"):
        learn(undisturbed, structures=bulk("Ni").repeat(2))
    (tmp_path / "labels.xyz").write_text("precious")
    with pytest.raises(deltace.DeltaceError, match="no run to resume"):
        learn(tmp_path)
    (tmp_path / "state.json").write_text("{")
    with pytest.raises(deltace.DeltaceError, match=r"state\.json: cannot be read"):
        learn(tmp_path)
    with pytest.raises(deltace.DeltaceError, match="cannot be the folder"):
        learn(tmp_path / "labels.xyz")
    assert (tmp_path / "labels.xyz").read_text() == "precious"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperatures": [300, -1]}, "a temperature must be"),
        ({"temperatures": []}, "no temperatures"),
        ({"budget": 0}, "budget must be"),
        ({"timestep": np.nan}, "timestep must be"),
        ({"tolerence": 0.1}, "cannot be 'tolerence'"),
        ({"reference": EMT}, "must be an ASE calculator"),
        ({"structures": "POSCAR"}, "must be ase.Atoms"),
        ({"structures": bulk("Cu")}, "repeat the cell"),
        ({"structures": Atoms("Cu2")}, "0 Å apart"),
        ({"train": "missing.xyz"}, "no such file"),
    ],
)
def test_bad_arguments_cost_no_label(tmp_path, options, message):
    with pytest.raises(deltace.DeltaceError, match=message):
        learn(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_the_example_reaches_a_stable_and_accurate_melt(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path), "--steps", "2000"])
    runpy.run_path(str(ROOT / "examples" / "active_learning.py"))
    text = capsys.readouterr().out
    found = {key: float(value) for key, value in re.findall(r"(?m)^([A-Z][\w ]+): ([^ ,]+)", text)}
    assert found["Labels"] < 100 and ", converged" in text
    assert found["Diffusion"] > 0.3 and abs(found["Energy drift"]) < 0.1
    assert found["Force error"] < 30 and found["Energy error"] < 2
