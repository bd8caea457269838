"""One module for each subcommand of `deltace`."""

import argparse


def add_mtp_elements(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--elements",
        nargs="+",
        metavar="SYMBOL",
        help="for an MTP file: its elements, in the order of its species",
    )
