"""`deltace fit`."""

import argparse
import os
import sys
import tomllib
from pathlib import Path
from typing import Any

from deltace.commands.test import load_beside_data
from deltace.data import DataOptions, read_frames
from deltace.errors import DeltaceError
from deltace.files import MODEL_FILE, REPORT_FILE, check_output
from deltace.fitting import fit
from deltace.fitting.settings import SIZES, TARGETS, Settings

_SETTING_FLAGS = ("targets", "size", "functions", "cutoff")
_LARGEST_CONFIG = 1 << 20  # bytes
# What the launchers of MPICH and its relatives, and of Open MPI, tell their processes.
_WORLD_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help="files of labelled structures")
    add("-o", "--output", required=True, metavar="MODEL.dace", help="the model to write")
    add("--test", nargs="+", action="extend", metavar="FILE", help="data to measure errors on")
    add("--config", metavar="FILE.toml", help="settings; options given here override them")
    targets = f"of {', '.join(TARGETS)} (default: the first three, if the data has any of them)"
    add("--targets", nargs="+", metavar="LABEL", help=targets)
    add("--add-to", metavar="MODEL", help="a model to which the fitted responses are added")
    add("--elements", nargs="+", metavar="SYMBOL", help="the elements of types 0, 1, ... in DATA")
    add("--size", choices=list(SIZES), help="trades accuracy for run time (default: medium)")
    add("--functions", type=int, metavar="COUNT", help="the most functions for each element")
    add("--cutoff", type=float, metavar="Å", help="for all pairs (default: chosen from the data)")
    add("--report", metavar="FILE.html", help="write a page with plots of the errors and the model")
    DataOptions.add_arguments(parser)


def read_config(path: str) -> tuple[dict[str, Any], DataOptions]:
    """The settings of a TOML file, and the options in its table [data]."""
    with Path(path).open("rb") as stream:
        content = stream.read(_LARGEST_CONFIG + 1)
    if len(content) > _LARGEST_CONFIG:
        raise DeltaceError(f"{path}: too large for a file of settings")
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
        options = DataOptions.from_mapping(table.pop("data", {}))
        Settings.from_mapping(table)
    except (ValueError, RecursionError) as error:
        raise DeltaceError(f"{path}: {error}") from None
    return table, options


def _communicator() -> Any:
    """MPI's world, if mpiexec started several processes."""
    if all(os.environ.get(name, "1") == "1" for name in _WORLD_SIZES):
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        raise DeltaceError("fitting under MPI needs mpi4py: pip install mpi4py") from None
    if MPI.COMM_WORLD.size == 1:
        raise DeltaceError("mpi4py uses another MPI library than this mpiexec")

    def abort(*failure: Any) -> None:
        """The other ranks would wait for ever."""
        sys.__excepthook__(*failure)
        MPI.COMM_WORLD.Abort(1)

    sys.excepthook = abort
    return MPI.COMM_WORLD


def run(arguments: argparse.Namespace) -> None:
    settings, options = read_config(arguments.config) if arguments.config else ({}, DataOptions())
    settings |= {k: v for k in _SETTING_FLAGS if (v := getattr(arguments, k)) is not None}
    others = filter(None, [arguments.config, arguments.add_to])
    inputs = [*arguments.data, *(arguments.test or ()), *others]
    check_output(arguments.output, MODEL_FILE, inputs)
    if arguments.report:
        check_output(arguments.report, REPORT_FILE, inputs)
        if Path(arguments.report).resolve() == Path(arguments.output).resolve():
            raise DeltaceError(f"{arguments.report}: the model and the report need a name each")
        settings.setdefault("learning_curve", True)
    options = options.with_arguments(arguments)
    comm = _communicator()
    is_lead = not (comm and comm.rank)
    try:
        model = fit(
            arguments.data,
            test=arguments.test,
            data=options,
            add_to=load_beside_data(arguments.add_to, options) if arguments.add_to else None,
            threads=1 if comm and "OMP_NUM_THREADS" not in os.environ else None,
            verbose=True,
            comm=comm,
            **settings,
        )
    except (DeltaceError, OSError):
        if is_lead:
            raise
        return
    if is_lead:
        model.save(arguments.output)
        print(f"\nWrote {arguments.output}")
    if is_lead and arguments.report:
        from deltace.report import write_report  # Matplotlib is slow to import

        files = {"train": arguments.data, "test": arguments.test}
        sets = {name: read_frames(part, options) for name, part in files.items() if part}
        write_report(arguments.report, model, sets)
        print(f"Wrote {arguments.report}")
