"""The page's sections, in order."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.metadata import version
from typing import Any

import matplotlib.style
import numpy as np
from ase.data import chemical_symbols
from matplotlib.figure import Figure

from deltace.accuracy import Errors, measure_errors, responses_of
from deltace.data import Frame, describe_frames
from deltace.error_bars import ExtrapolationWarning
from deltace.errors import DataError
from deltace.files import REPORT_FILE, PathLike, check_output, write_atomically
from deltace.model import Model
from deltace.report import data_map, error_plots, model_plots
from deltace.report.drawing import STYLE, image
from deltace.summary import describe_model
from deltace.text import printable

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1020px;
       margin: 2em auto; padding: 0 1em }
h2 { margin: 1.6em 0 0.3em; border-bottom: 1px solid #ddd }
p { color: #555; margin: 0.4em 0 }
img { max-width: 100% }
pre, .wide { overflow-x: auto }
pre { background: #f6f6f6; padding: 0.8em; font-size: 13px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 0.8em 0 }
caption { text-align: left; font-weight: 600 }
th, td { padding: 0.1em 0.8em; text-align: right }
tr > :first-child { text-align: left; padding-left: 0 }
th[colspan] { text-align: center }
tbody { border-top: 1px solid #bbb }
tbody tr:last-child { font-weight: 600 }
</style>
"""


def write_report(path: PathLike, model: Model, sets: Mapping[str, Sequence[Frame]]) -> None:
    """Write the page, atomically. `sets` holds frames by name, such as "train" and "test"."""
    if not sets or not all(sets.values()):
        raise DataError("a report needs frames in each set")
    check_output(
        path, REPORT_FILE, [*model.inputs, *{f.source for part in sets.values() for f in part}]
    )
    kind = "potential" if model.core.sites else "response"
    title = escape(printable(f"deltace {kind} for {' '.join(model.elements)}"))
    with (
        matplotlib.style.context(["default", STYLE]),
        # The curves of the model leave the data on purpose.
        warnings.catch_warnings(action="ignore", category=ExtrapolationWarning),
    ):
        body = "\n".join(_sections(model, sets))
    page = f"{_HEAD}<title>{title}</title>\n<h1>{title}</h1>\n{body}\n</html>\n"
    write_atomically(path, page.encode())


def _section(title: str, caption: str, figure: Figure | None = None) -> str:
    picture = image(figure, title) if figure else ""
    return f"<h2>{escape(title)}</h2>\n<p>{escape(caption)}</p>\n{picture}"


def _table(name: str, errors: Errors) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(printable(cell))}" for cell in cells)

    labels, headings, *rows = errors.rows()
    spans = zip(labels[2::2], labels[3::2], strict=True)
    top = "".join(f'<th colspan="2">{label} ({unit})' for label, unit in spans)
    return (
        f'<div class="wide"><table><caption>{escape(name)}</caption>'
        f"<thead><tr><th><th>{top}{row('th', headings)}"
        f"<tbody>{''.join(row('td', cells) for cells in rows)}</table></div>"
    )


def _sections(model: Model, sets: Mapping[str, Sequence[Frame]]) -> Iterator[str]:
    frames = [frame for part in sets.values() for frame in part]
    errors = {name: measure_errors(model, part) for name, part in sets.items()}
    if not any(any(measured.overall[1:]) for measured in errors.values()):
        raise DataError("a report needs labels that the model predicts")
    yield f"<pre>{escape(describe_frames(frames, responses_of(model)))}</pre>"
    yield _section(
        "Parity",
        "Energies are per atom, less a constant for each element. All else is by "
        "component. Of a large set, a sample is drawn that holds the worst points.",
        error_plots.parity(errors),
    )
    yield _section("Errors by group", "By config_type.", error_plots.by_group(errors))
    for name, measured in errors.items():
        yield _table(name, measured)
        if outliers := measured.outlier_text(most=50):
            yield f"<pre>{escape(outliers)}</pre>"
    yield _section(data_map.TITLE, data_map.CAPTION, data_map.data_map(model, errors))
    if model.core.sites:
        yield _learning_curve("Learning curve", model.metadata.get("fit"))
    for name in responses_of(model):
        records = model.metadata.get("response")
        if isinstance(records, dict) and name in records:
            yield _learning_curve(f"Learning curve of the {name}", records[name])
    if model.core.sites:
        yield from _potential_sections(model, frames)
    yield _section("The model", f"This page was made by deltace {version('deltace')}.")
    yield f"<pre>{escape(describe_model(model))}</pre>"


def _potential_sections(model: Model, frames: Sequence[Frame]) -> Iterator[str]:
    counts = np.bincount(np.concatenate([frame.numbers for frame in frames]))
    common = np.argsort(-counts, kind="stable")[: model_plots.MOST_ELEMENTS]
    elements = [chemical_symbols[number] for number in sorted(common) if counts[number]]
    yield _section(
        "Dimer curves",
        "Two atoms in vacuum. Unless the data holds dimers, the well is an extrapolation; at short "
        "range the energy should rise without a dip.",
        model_plots.dimers(model, elements),
    )
    yield _section(
        "Equation of state",
        "The frame of lowest energy, scaled uniformly and not relaxed. Grey points are the "
        "reference energies of frames with the same composition.",
        model_plots.equations_of_state(model, frames),
    )
    yield _section(
        "Energy by body order",
        "What the terms that multiply one, two, … densities add to the energy. A product of "
        "densities holds lower orders too, so these parts may largely cancel.",
        model_plots.energy_by_order(model, frames),
    )


def _learning_curve(title: str, record: Any) -> str:
    try:
        curve = record["learning_curve"]
        place, figure = curve["on"], error_plots.learning_curve(curve["rmse"])
    except (LookupError, TypeError, ValueError):
        return _section(
            title,
            "The model holds none. A fit to five frames or more stores one with --report, or with "
            "the setting learning_curve.",
        )
    return _section(
        title,
        f"Errors on the {printable(str(place))}, with the weights refitted to parts of the "
        "training data. The basis and the prior come from all of it, which flatters the small "
        "parts. A curve that still falls calls for more data; a flat one, for a larger model.",
        figure,
    )
