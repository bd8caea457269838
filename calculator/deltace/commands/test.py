"""`deltace test`: a model's errors on labelled structures."""

import argparse
from dataclasses import replace

from deltace.accuracy import measure_errors, responses_of
from deltace.data import DataOptions, describe_frames, read_frames
from deltace.errors import DataError, ModelError
from deltace.files import REPORT_FILE, check_output
from deltace.loading import load
from deltace.model import Model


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


def load_beside_data(path: str, options: DataOptions) -> Model:
    """The elements may be meant for the data alone, so only a model that lacks them gets them."""
    try:
        return load(path)
    except ModelError:
        if not options.elements:
            raise
        return load(path, options.elements)


def run(arguments: argparse.Namespace) -> None:
    options = DataOptions().with_arguments(arguments)
    if arguments.report:
        check_output(arguments.report, REPORT_FILE, [arguments.model, *arguments.data])
    model = load_beside_data(arguments.model, options)
    if not options.elements and len(model.elements) == 1:
        options = replace(options, elements=model.elements)
    frames = read_frames(arguments.data, options)
    errors = measure_errors(model, frames)
    found = describe_frames(frames, responses_of(model))
    if not any(errors.overall[1:]):
        raise DataError(f"the data has no label that {arguments.model} predicts:\n{found}")
    print("\n\n".join(filter(None, [found, str(errors), errors.outlier_text()])))
    if arguments.report:
        from deltace.report import write_report  # Matplotlib is slow to import

        write_report(arguments.report, model, {"test": frames})
        print(f"\nWrote {arguments.report}")
