"""How the plugin is found, checked, refused and rebuilt, and what it costs its host."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from conftest import unavailable
from lammps_jobs import Job, assert_matches, expected, needs_lmp
from models import random_model, random_response, rattled_alloy

from deltace.cli import main
from deltace.lammps import LOADER, PAIR_LIBRARY, checking, plugin_folder
from deltace.lammps.running import quote

MODEL = random_model(("Si", "Ge"))
SI_GE = ("Si", "Ge")
PLUGIN = Path(plugin_folder(), LOADER)
REMEDY = "deltace plugin --lmp LMP --build LAMMPS_SOURCE"


@pytest.fixture
def command(capsys):
    """`deltace plugin`: its status, output and errors."""
    needs_lmp()

    def run(*words):
        return main(["plugin", *map(str, words)]), *capsys.readouterr()

    return run


@pytest.fixture
def older(monkeypatch):
    """The package folder of an older PyPI release, from $DELTACE_OLDER_LAMMPS/VERSION."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path(sys.prefix, "lib")), prepend=":")  # for MPICH

    def find(version):
        folder = Path(os.environ.get("DELTACE_OLDER_LAMMPS", ""), version, "lammps").absolute()
        if not (folder / "lmp").is_file():
            unavailable(
                "no older LAMMPS: pip install --no-deps "
                f"--target $DELTACE_OLDER_LAMMPS/{version} lammps=={version}"
            )
        return folder

    return find


def test_plain_lmp_knows_the_style_and_searches_its_potentials_folder(tmp_path):
    (tmp_path / "potentials").mkdir()
    MODEL.save(tmp_path / "potentials" / "model.dace")
    job = Job(tmp_path).start(rattled_alloy(SI_GE), SI_GE).use("model.dace Si Ge").record("point")
    environment = os.environ | {"LAMMPS_POTENTIALS": str(tmp_path / "potentials")}
    environment.pop("LAMMPS_PLUGIN_PATH", None)
    script = "\n".join(job.lines) + "\n"
    subprocess.run(needs_lmp(), input=script, text=True, cwd=tmp_path, env=environment, check=True)
    (frame,) = job["point"]
    assert_matches(frame, expected(frame, MODEL, SI_GE))


def test_the_entry_point_loads_nothing_heavy():
    script = "import sys, deltace.lammps as hook; hook.plugin_folder(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "ase", "deltace._core"} & set(modules)


def test_the_command_prints_only_the_path(command):
    assert command() == (0, f"{PLUGIN}\n", "")


def test_the_command_accepts_conda_forge_s_build(command, peer_lmp):
    assert command("--lmp", peer_lmp) == (0, f"{PLUGIN}\n", "")


def test_the_command_notices_wrong_numbers(command, monkeypatch):
    calculator = checking.Calculator
    monkeypatch.setattr(
        checking, "Calculator", lambda *_, **__: calculator(random_model(("Si", "C")))
    )
    status, output, errors = command()
    assert (status, output) == (1, "")
    assert "wrong energy" in errors


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--lmp", "missing"], "missing: not a program"),
        (["--lmp", "true"], "Is it LAMMPS?"),
        (["--build", "."], "no LAMMPS headers"),
        (["-o", "folder"], "--output needs --build"),
    ],
)
def test_bad_arguments(command, words, message):
    status, output, errors = command(*words)
    assert (status, output) == (1, "")
    assert message in errors


def test_an_installation_without_the_pair_style_says_so(command, monkeypatch, tmp_path):
    shutil.copy(PLUGIN, tmp_path)
    monkeypatch.setattr(checking, "plugin_folder", lambda: str(tmp_path))
    assert "without a ready-built LAMMPS plugin" in command()[2]
    job = Job(tmp_path).add("plugin clear", f"plugin load ./{LOADER}", "pair_style deltace")
    assert REMEDY in job.failure()


@pytest.mark.parametrize(
    ("version", "cause"),
    [("2025.7.22.2.0", "Pair class has other fields"), ("2024.8.29.3.0", "undefined symbol")],
)
def test_an_older_lammps_is_refused_but_runs_other_styles(command, older, tmp_path, version, cause):
    lmp = older(version) / "lmp"
    status, output, errors = command("--lmp", lmp)
    assert (status, output) == (1, "")
    assert cause in errors
    assert REMEDY in errors
    assert "Loaded 1 plugins" in Job(tmp_path).add("pair_style zero 1").run(lmp=lmp).output


def test_building_for_an_older_lammps(command, older, tmp_path):
    package, plugin = older("2025.7.22.2.0"), tmp_path / "a plugin" / LOADER
    result = command("--lmp", package / "lmp", "--build", package, "-o", plugin.parent)
    assert result == (0, f"{plugin}\n", "")
    load = f"plugin clear\nplugin load {quote(plugin)}"
    job = Job(tmp_path, model=MODEL).start(rattled_alloy(SI_GE, 3), SI_GE, before=load)
    job.use("model.dace Si Ge").record("point").run(lmp=package / "lmp")
    (frame,) = job["point"]
    assert_matches(frame, expected(frame, MODEL, SI_GE))
    assert "not built for this LAMMPS (its Pair class" in job.failure()


@pytest.mark.parametrize(
    ("header", "line", "message"),
    [
        ("pair.h", "virtual void finish() {}", "other virtual functions"),
        ("neigh_list.h", "int inum;", "another NeighList class"),
    ],
)
def test_a_build_against_the_wrong_source_tree_is_not_kept(
    command, tmp_path, monkeypatch, header, line, message
):
    headers = distribution("lammps").locate_file("lammps/include/lammps")
    path = shutil.copytree(headers, tmp_path / "src") / header
    added = "virtual void added() {}" if header == "pair.h" else "long added;"
    path.write_text(path.read_text().replace(line, added + line))
    monkeypatch.setenv("CXXFLAGS", "-O0")
    status, output, errors = command("--build", tmp_path, "-o", tmp_path / "out")
    assert (status, output) == (1, "")
    assert message in errors
    assert not (tmp_path / "out" / PAIR_LIBRARY).exists()


def test_a_compute_class_of_another_layout_is_refused(command, tmp_path, monkeypatch):
    headers = distribution("lammps").locate_file("lammps/include/lammps")
    path = shutil.copytree(headers, tmp_path / "src") / "compute.h"
    path.write_text(path.read_text().replace("int peratom_flag;", "long added; int peratom_flag;"))
    monkeypatch.setenv("CXXFLAGS", "-O0")
    assert command("--build", tmp_path, "-o", tmp_path / "out")[0] == 0
    load = f"plugin clear\nplugin load out/{LOADER}"
    job = Job(tmp_path).start(rattled_alloy(SI_GE), SI_GE, before=load)
    output = job.add("compute response all deltace/response").failure()
    assert "its Compute class has other fields" in output


def test_clear_frees_the_model(tmp_path):
    job = Job(tmp_path, first=MODEL, second=random_model(SI_GE, degree=7))
    for cycle in range(40):
        name = ("first", "second")[cycle % 2]
        job.start(rattled_alloy(SI_GE, 4), SI_GE).use(f"{name}.dace Si Ge")
        job.add("run 0 post no", "clear", "info memory")
    sizes = re.findall(r"reserved memory pool size: (\S+) Mbyte", job.run(threads=2).output)
    growth = (float(sizes[-1]) - float(sizes[9])) * 2**20
    assert growth < (tmp_path / "second.dace").stat().st_size


COUNTER = """
#include <errno.h>
#include <stdio.h>
static long count;
extern "C" void* __libc_malloc(size_t);
extern "C" void* __libc_calloc(size_t, size_t);
extern "C" void* malloc(size_t size) { return ++count, __libc_malloc(size); }
extern "C" void* calloc(size_t n, size_t size) { return ++count, __libc_calloc(n, size); }
__attribute__((destructor)) static void report() {
  printf("allocations by %s: %ld\\n", program_invocation_short_name, count);
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="wraps glibc's allocator")
def test_steps_allocate_nothing(tmp_path, monkeypatch):
    counter = tmp_path / "counter.so"
    compiler = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", counter]
    subprocess.run(compiler, input=COUNTER, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(counter))

    def allocations(steps):
        job = Job(tmp_path, model=random_response(SI_GE, "fixed"))
        job.start(rattled_alloy(SI_GE, 4), SI_GE).use("model.dace Si Ge", "field 0.01 0 0")
        job.add("fix move all npt temp 9 9 1 iso 0 0 10", "compute response all deltace/response")
        job.add("velocity all create 9 1", f"run {steps} post no").run(threads=2)
        return int(re.search(r"allocations by lmp: (\d+)", job.output)[1])

    # Starting MPI varies by a few.
    assert abs(allocations(210) - allocations(10)) < 50
