"""`deltace convert`: a PACE or MTP potential as a .dace file."""

import argparse

from deltace.commands import add_mtp_elements
from deltace.files import MODEL_FILE, check_output
from deltace.loading import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="FILE", help="a PACE .yace, .ace or .yaml, or an MLIP .mtp or .almtp"
    )
    parser.add_argument("output", metavar="MODEL.dace", help="the file to write")
    add_mtp_elements(parser)


def run(arguments: argparse.Namespace) -> None:
    check_output(arguments.output, MODEL_FILE, [arguments.source])
    model = load(arguments.source, arguments.elements)
    model.save(arguments.output)
    print(f"Wrote {arguments.output}: {' '.join(model.elements)}, cutoff {model.cutoff:g} Å")
