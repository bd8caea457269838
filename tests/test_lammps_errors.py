"""Bad scripts, files and structures stop LAMMPS with a message that names the cause."""

import json
import os
import struct
import subprocess
import sys
from importlib.metadata import files

import pytest
from ase import Atoms
from lammps_jobs import Job, needs_lmp
from models import random_model, random_response
from response_cases import only

from deltace import Model, _core
from deltace.lammps.running import LammpsError, quote, run_script

MODEL = random_model(("Si", "Ge"))
GOOD = MODEL.core.to_bytes()
FILES = {
    "empty": (b"", "the file is empty"),
    "header": (GOOD[:12], "the file is truncated"),
    "truncated": (GOOD[:-100], "the file is truncated"),
    "corrupt": (GOOD[:-1] + bytes([GOOD[-1] ^ 1]), "the file is corrupt"),
    "newer": (GOOD[:8] + struct.pack("<I", _core.FORMAT_VERSION + 1) + GOOD[12:], "format version"),
    "foreign": (b"elements: [Si, Ge]\nE0: [0, 0]\n", "not a deltace model file"),
    "oversized": (GOOD, "the file is too large"),
}
BOX = "region box block 0 9 0 9 0 9\ncreate_box 2 box{}\nmass * 28\ncreate_atoms 1 single 1 1 1"
METAL = "units metal\n" + BOX.format("")
BONDED = "units metal\natom_style bond\n" + BOX.format(" bond/types 1")
COEFF = "pair_style deltace\npair_coeff * * "
USE = COEFF + "model.dace Si Ge"
VARYING = random_response(("Si", "Ge"))
RESPONSES = {
    "varying": VARYING,
    "fixed": random_response(("Si", "Ge"), "fixed"),
    "trace": only(VARYING, "TRACE"),
    "alone": Model.from_sites([], {}, response=VARYING.core.response),
    "silicon": Model.from_sites(MODEL.core.sites, {}, response=random_response().core.response),
}
ASK = "compute r all deltace/response {}\nthermo_style custom step c_r[1]\nrun 0"
UNUSED = "compute r all deltace/response\nrun 0"


def responding(name, keywords="", commands="run 0"):
    return f"{METAL}\npair_style deltace {keywords}\npair_coeff * * {name}.dace Si Ge\n{commands}"


SCRIPTS = {
    "short field": ("pair_style deltace field 1 0", "any of `field X Y Z`"),
    "field of words": ("pair_style deltace field x y z", "Expected floating point"),
    "field without response": (responding("model", "field 1 0 0"), "no dipole for a field"),
    "charge without dipole": (responding("trace", "charge 1"), "no dipole for a field or charge"),
    "no potential": (responding("alone"), "write `pair_style deltace potential no`"),
    "no response": (responding("model", "potential no"), "has no dipole or polarizability"),
    "response element": (responding("silicon", "field 1 0 0"), "response of silicon.dace has no"),
    "compute without response": (responding("model", "", ASK.format("")), "with a model that has"),
    "compute without style": (f"{METAL}\n{ASK.format('')}", "needs a run of pair_style deltace"),
    "compute lacks": (responding("trace", "", ASK.format("")), "the model has no dipole"),
    "compute word": (responding("fixed", "", ASK.format("born")), "and charge, not born"),
    "compute group": (
        responding("fixed", "", "group g id 1\ncompute r g deltace/response"),
        "the group must be all",
    ),
    "two responses": (
        f"{METAL}\npair_style hybrid/overlay deltace deltace\n"
        + "".join(f"pair_coeff * * deltace {k} fixed.dace Si Ge\n" for k in (1, 2))
        + ASK.format(""),
        "more than one pair style deltace has a response",
    ),
    "no gap": (
        responding("varying", "", "create_atoms 2 single 1 1 7\n" + ASK.format("dipole")),
        "refit the model with periodic frames",
    ),
    "no gap in a field": (
        responding("varying", "field 1 0 0", "create_atoms 2 single 1 1 7\nrun 0"),
        "this system has no dipole",
    ),
    "atoms changed": (
        responding("fixed", "", UNUSED + "\ncreate_atoms 1 single 3 3 3\nprint $(c_r[1])"),
        "`run 0` first",
    ),
    "style changed": (
        responding("fixed", "", UNUSED + "\npair_style deltace\nprint $(c_r[1])"),
        "needs a run of",
    ),
    "field without setup": (
        responding("fixed", "", "run 0\npair_style deltace field 1 0 0\nrun 1 pre no"),
        "needs a run with `pre yes`",
    ),
    "scale of a type in a field": (
        responding("fixed", "field 1 0 0", "variable s equal 2")
        + "\nfix s all adapt 1 pair deltace scale 1 1 v_s\nrun 0",
        "the same for all types",
    ),
    **{
        name: (f"{METAL}\n{COEFF}{name}.dace Si Ge", f"{name}.dace: {message}")
        for name, (_, message) in FILES.items()
    },
    "missing": (f"{METAL}\n{COEFF}none.dace Si Ge", "none.dace: cannot read"),
    "folder": (f"{METAL}\n{COEFF}. Si Ge", ".: not a regular file"),
    "element": (f"{METAL}\n{COEFF}model.dace Si Cu", "has no element Cu; it has Si Ge"),
    "too few": (f"{METAL}\n{COEFF}model.dace Si", "for each of 2 atom types"),
    "too many": (f"{METAL}\n{USE} Si", "for each of 2 atom types"),
    "all null": (f"{METAL}\n{COEFF}model.dace NULL NULL", "every atom type is NULL"),
    "one pair": (f"{METAL}\n{USE.replace('* *', '1 1')}", "* *"),
    "no coefficients": (f"{METAL}\npair_style deltace\nrun 0", "coeffs are not set"),
    "cuda": ("pair_style deltace device cuda", "device cuda is not available"),
    "option": ("pair_style deltace 5.0", "expected `pair_style deltace`"),
    "newton": (f"newton off\n{METAL}\n{USE}\nrun 0", "use `newton on`"),
    **{
        units: (f"units {units}\n{BOX.format('')}\n{USE}", f"units {units} are not supported")
        for units in ("lj", "si", "cgs", "electron", "micro", "nano")
    },
    "special default": (f"{BONDED}\n{USE}\nrun 0", "special_bonds hides 1-2"),
    "special 1-4": (f"{BONDED}\n{USE}\nspecial_bonds lj 1 1 0\nrun 0", "special_bonds hides 1-4"),
    "special hybrid": (
        f"{BONDED}\npair_style hybrid deltace\npair_coeff * * deltace model.dace Si Ge\nrun 0",
        "special_bonds hides 1-2",
    ),
    "scale of a pair": (
        f"{METAL}\n{USE}\nvariable s equal 2\nfix s all adapt 1 pair deltace scale 1 2 v_s\nrun 0",
        "cannot be set for types 1 2 apart",
    ),
    "scale of all pairs with one type": (
        f"{METAL}\n{USE}\nvariable s equal 0\nfix s all adapt 1 pair deltace scale * 2 v_s\nrun 0",
        "cannot be set for types 1 2 apart",
    ),
    "coincident": (
        f"{METAL}\n{USE}\ncreate_atoms 2 single 1 1 1\nreset_timestep 7\nrun 0",
        "at step 7, atom IDs 1 and 2 coincide",
    ),
    "scale not finite": (
        f"{METAL}\n{USE}\ncreate_atoms 2 single 1 1 3\nvariable s equal 1e308*1e308\n"
        "fix s all adapt 1 pair deltace scale * * v_s\nrun 0",
        "not finite",
    ),
}

# LAMMPS' Python module survives an error, so one process can try every script.
RUNNER = """
import ctypes, json, sys
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
from lammps import lammps

def message(script):
    with lammps(cmdargs=["-screen", "none", "-log", "none"]) as instance:
        try:
            instance.commands_string(script)
        except Exception as error:
            return str(error)
    return ""

json.dump({name: message(script) for name, script in json.load(sys.stdin).items()}, sys.stdout)
"""


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    needs_lmp()
    folder = tmp_path_factory.mktemp("errors")
    MODEL.save(folder / "model.dace")
    for name, model in RESPONSES.items():
        model.save(folder / f"{name}.dace")
    for name, (content, _) in FILES.items():
        (folder / f"{name}.dace").write_bytes(content)
    os.truncate(folder / "oversized.dace", 3 << 30)
    library = next(file for file in files("mpich") if file.name == "libmpi.so.12").locate()
    scripts = {name: script for name, (script, _) in SCRIPTS.items()}
    result = subprocess.run(
        [sys.executable, "-c", RUNNER, library],
        input=json.dumps(scripts | {"good": f"{METAL}\n{USE}\nrun 0"}),
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", SCRIPTS)
def test_message(messages, name):
    assert SCRIPTS[name][1] in messages[name]


def test_a_good_script_runs_after_all_those_errors(messages):
    assert messages["good"] == ""


@pytest.mark.parametrize("arguments", [[], ["-screen", "none"]])
def test_an_error_on_one_rank_ends_the_job(tmp_path, arguments):
    atoms = Atoms("Si2Ge2", [[5, 1, 1], [7, 1, 1], [30, 1, 1], [30, 1, 1]], cell=[40, 9, 9], pbc=1)
    job = Job(tmp_path, model=MODEL).start(atoms, ("Si", "Ge")).use("model.dace Si Ge")
    output = job.add("run 10").failure(ranks=2, arguments=arguments, timeout=60)
    assert "atom IDs 3 and 4 coincide" in output


def test_a_bad_file_ends_a_parallel_job(tmp_path):
    (tmp_path / "cut.dace").write_bytes(GOOD[:-1])
    job = Job(tmp_path).add(METAL).use("cut.dace Si Ge")
    assert "cut.dace: the file is truncated" in job.failure(ranks=2, timeout=60)


def test_a_script_that_runs_too_long_is_stopped(tmp_path):
    needs_lmp()
    with pytest.raises(LammpsError, match="did not finish"):
        run_script(f"{METAL}\nrun 2000000000", tmp_path, timeout=0.5)


@pytest.mark.parametrize("text", ["two\nlines", "both ' and \""])
def test_text_that_lammps_would_misread_is_refused(text):
    with pytest.raises(LammpsError, match="cannot be written"):
        quote(text)
