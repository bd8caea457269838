"""`deltace potentials`: the ready-made potentials."""

import argparse

from deltace.shipped import potential_path, shipped_potentials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="print only this one's path")


def run(arguments: argparse.Namespace) -> None:
    if arguments.name is not None:
        print(potential_path(arguments.name))
        return
    for name, path in shipped_potentials().items():
        print(f"{name:8}{path}")
