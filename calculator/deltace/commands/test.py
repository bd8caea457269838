"""`deltace test`: a model's errors on labelled structures."""

import argparse
from dataclasses import replace

from deltace.accuracy import measure_errors
from deltace.data import DataOptions, describe_frames, read_frames
from deltace.errors import ModelError
from deltace.files import REPORT_FILE, check_output
from deltace.loading import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .dace file, or a PACE or MTP potential")
    parser.add_argument("data", metavar="DATA", nargs="+", help="files of labelled structures")
    parser.add_argument(
        "--elements",
        nargs="+",
        metavar="SYMBOL",
        help="for an MTP or data file that numbers its atom types: their elements, in order",
    )
    parser.add_argument("--report", metavar="FILE.html", help="write a page with plots")
    DataOptions.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    options = DataOptions().with_arguments(arguments)
    if arguments.report:
        check_output(arguments.report, REPORT_FILE, [arguments.model, *arguments.data])
    try:
        model = load(arguments.model)
    except ModelError:
        # The elements may be meant for the data alone, so only a model that lacks them gets them.
        if not options.elements:
            raise
        model = load(arguments.model, options.elements)
    if not options.elements and len(model.elements) == 1:
        options = replace(options, elements=model.elements)
    frames = read_frames(arguments.data, options)
    errors = measure_errors(model, frames)
    print("\n\n".join(filter(None, [describe_frames(frames), str(errors), errors.outlier_text()])))
    if arguments.report:
        from deltace.report import write_report  # Matplotlib is slow to import

        write_report(arguments.report, model, {"test": frames})
        print(f"\nWrote {arguments.report}")
