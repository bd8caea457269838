"""deltace plugin"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from deltace.errors import DeltaceError
from deltace.lammps.building import build_plugin
from deltace.lammps.checking import check_plugin, installed_plugin
from deltace.lammps.running import find_lmp


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--lmp", metavar="PATH", help="the LAMMPS binary (default: lmp, beside deltace or in PATH)"
    )
    parser.add_argument(
        "--build",
        type=Path,
        metavar="LAMMPS_SOURCE",
        help="first compile the plugin against that binary's source tree or installed headers",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FOLDER",
        help="where --build puts the plugin (default: deltace-plugin)",
    )


def run(arguments: Namespace) -> None:
    if arguments.build:
        output = arguments.output or Path("deltace-plugin")
        plugin = build_plugin(arguments.build, output, find_lmp(arguments.lmp))
    elif arguments.output:
        raise DeltaceError("--output needs --build")
    else:
        plugin = installed_plugin()
        check_plugin(plugin, find_lmp(arguments.lmp))
    print(plugin)
