"""The `deltace` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from deltace.errors import DeltaceError

# Each is a module of deltace.commands with add_arguments(parser) and run(arguments).
# Only the one in use is imported.
COMMANDS = {
    "fit": "fit energies, forces and stresses, or responses such as dipoles",
    "test": "print a model's errors on labelled structures",
    "select": "choose the frames of a pool or trajectory that are most worth a label",
    "convert": "turn a PACE or MTP potential into a .dace file",
    "info": "describe a model",
    "potentials": "list the ready-made potentials, or print the path of one",
    "plugin": "check the LAMMPS plugin against a binary, and print its path",
    "ipi": "give forces to i-PI, in its process or over a socket",
    "spectrum": "compute an IR or Raman spectrum, harmonic or from a trajectory",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="deltace", description="Fit and run fast, body-ordered interatomic potentials."
    )
    parser.add_argument("--version", action="version", version=f"deltace {version('deltace')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"deltace.commands.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    warnings.formatwarning = lambda message, *_, **__: f"deltace: warning: {message}\n"
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # as from `| head`. Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DeltaceError, OSError) as error:
        print(f"deltace: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
