"""`deltace info`: what a model is, and where it came from."""

import argparse

from deltace.commands import add_mtp_elements
from deltace.loading import load
from deltace.summary import describe_model
from deltace.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .dace file, or a PACE or MTP potential")
    add_mtp_elements(parser)


def run(arguments: argparse.Namespace) -> None:
    model = load(arguments.model, arguments.elements)
    print(printable(f"{arguments.model}: {' '.join(model.elements)}, cutoff {model.cutoff:g} Å"))
    print(f"\n{describe_model(model)}")
