"""`deltace select`: the frames that are most worth a label."""

import argparse
from collections import Counter

from deltace.commands.test import load_beside_data
from deltace.data import DataOptions
from deltace.data.options import ENERGY_UNITS, LENGTH_UNITS
from deltace.errors import DataError
from deltace.selection import METHODS, select
from deltace.selection.output import check_selection_output, write_selection
from deltace.selection.pool import SOURCE_KEY
from deltace.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("pool", nargs="+", metavar="POOL", help="files of structures, with or without labels")
    add("-n", "--count", type=int, required=True, help="the number of frames to choose")
    add("-o", "--output", required=True, metavar="OUT.xyz", help="for those frames, the best first")
    add("--model", help="choose what would teach this model most")
    add("--method", choices=METHODS, help="default: gain with a model, and else fps")
    add("--train", nargs="+", action="extend", metavar="FILE", help="frames that you already have")
    add = parser.add_argument_group("reading data").add_argument
    add("--elements", nargs="+", metavar="SYMBOL", help="the elements of numbered types, in order")
    add("--format", help="mlip-cfg, n2p2 or a format of ASE (default: by name and content)")
    add("--length-unit", metavar="UNIT", help=", ".join(LENGTH_UNITS))
    add("--energy-unit", metavar="UNIT", help=", ".join(ENERGY_UNITS))


def run(arguments: argparse.Namespace) -> None:
    options = DataOptions().with_arguments(arguments)
    inputs = [*arguments.pool, *(arguments.train or ()), *filter(None, [arguments.model])]
    check_selection_output(arguments.output, inputs)
    chosen = select(
        arguments.pool,
        arguments.count,
        model=load_beside_data(arguments.model, options) if arguments.model else None,
        method=arguments.method,
        train=arguments.train,
        data=options,
    )
    if not chosen:
        raise DataError("nothing was written: every frame of the pool is in the training data")
    write_selection(arguments.output, chosen)
    for source, count in Counter(atoms.info[SOURCE_KEY] for atoms in chosen).items():
        print(printable(f"{source}: {count} chosen"))
    print(f"Wrote {arguments.output}")
