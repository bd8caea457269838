"""`deltace convert`: a PACE or MTP potential as a .dace file."""

import argparse
from pathlib import Path

from deltace.commands import add_mtp_elements
from deltace.errors import DeltaceError
from deltace.files import check_output
from deltace.loading import is_dace, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="FILE", help="a PACE .yace, .ace or .yaml, or an MLIP .mtp or .almtp"
    )
    parser.add_argument("output", metavar="MODEL.dace", help="the file to write")
    add_mtp_elements(parser)


def run(arguments: argparse.Namespace) -> None:
    check_output(arguments.output, [arguments.source])
    if Path(arguments.output).exists() and not is_dace(arguments.output):
        raise DeltaceError(
            f"{arguments.output} exists and is not a .dace file; choose another name"
        )
    model = load(arguments.source, arguments.elements)
    model.save(arguments.output)
    print(f"Wrote {arguments.output}: {' '.join(model.elements)}, cutoff {model.cutoff:g} Å")
