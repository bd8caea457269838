"""A map of the frames in the space of their descriptors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from numpy.typing import NDArray
from scipy.linalg import eigh

from deltace.accuracy import NAMES, UNITS, Errors, components
from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.descriptors import Describer
from deltace.errors import DeltaceError
from deltace.model import Model
from deltace.report.drawing import panels
from deltace.text import printable

TITLE = "Map of the data"
CAPTION = (
    "Each point is a frame, placed by the first two principal components of the mean of its atoms' "
    "descriptors. Large errors where frames are sparse call for more data "
    "there. Of a large set, a sample is drawn that holds the worst frames."
)

_MOST_FRAMES = 1500
_MOST_ATOMS = 200_000
_MOST_COLUMNS = 3000
_COLOURS = [f"C{k}" for k in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # grey is for all other groups
_MARKERS = "o^sD"


class _Point(NamedTuple):
    frame: Frame
    set: int
    errors: list[float]  #: RMSE for each label that is shown; NaN where there is no label.


def _rmse(frame: Frame, predicted: Frame, label: str) -> float:
    given, found = components(frame, label), components(predicted, label)
    if given is None or found is None:
        return np.nan
    return float(np.sqrt(np.mean((found - given) ** 2))) / UNITS[label][1]


def _sample(points: Sequence[_Point]) -> list[_Point]:
    """In turn the worst by each label, one of each group of each set, and any others."""
    shuffled = np.random.default_rng(0).permutation(len(points)).tolist()
    errors = np.nan_to_num([point.errors for point in points])
    worst = np.argsort(-errors, axis=0)[: _MOST_FRAMES // 50].ravel().tolist()
    of_groups = {(points[k].set, points[k].frame.group): k for k in shuffled}
    wanted = [*worst, *list(of_groups.values())[: _MOST_FRAMES // 2], *shuffled]
    chosen = list(dict.fromkeys(wanted))[:_MOST_FRAMES]
    fitting = np.searchsorted(np.cumsum([len(points[k].frame) for k in chosen]), _MOST_ATOMS)
    return [points[k] for k in sorted(chosen[: max(3, int(fitting))])]


def _principal_components(features: Floats, orders: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Two coordinates, [axis, row], and the share of the variance along each."""
    centred = features - np.median(features, axis=0)
    spread = np.abs(centred).mean(axis=0)
    varies = spread > 1e-9 * np.abs(features).max(axis=0)
    if not varies.any():
        return np.zeros((2, len(features))), np.zeros(2)
    # Large columns count alike. Small ones, which symmetry may leave as mere noise, stay small.
    for order in np.unique(orders):
        spread[orders == order] += spread[orders == order].mean()
    # Products of densities have long tails, and one dense frame would crowd the rest into a point.
    scaled = np.arcsinh(centred[:, varies] / spread[varies])
    scaled -= scaled.mean(axis=0)
    gram = scaled @ scaled.T
    variances, axes = eigh(gram, subset_by_index=(len(gram) - 2, len(gram) - 1))
    variances = np.maximum(variances[::-1], 0)
    return (axes[:, ::-1] * np.sqrt(variances)).T, variances / np.trace(gram)


def data_map(model: Model, sets: Mapping[str, Errors]) -> Figure:
    """Coloured by group, and by the errors of the first two labels that the frames have."""
    try:
        describer = Describer(model)
    except DeltaceError:  # a response alone, or a potential with no terms
        describer = Describer(elements=model.elements, radial=3, angular=3)
    labels = [k for k in UNITS if any(getattr(e.overall, k) for e in sets.values())][:2]
    points = _sample(
        [
            _Point(frame, place, [_rmse(frame, predicted, label) for label in labels])
            for place, errors in enumerate(sets.values())
            for frame, predicted in zip(errors.frames, errors.predictions, strict=True)
        ]
    )
    columns = np.random.default_rng(0).permutation(describer.shape[0])[:_MOST_COLUMNS]
    portions = describer.stream_means(point.frame for point in points)
    features = np.vstack([means[:, columns] for means in portions])
    (x, y), shares = _principal_components(features, describer.labels["order"][columns])

    errors = np.array([point.errors for point in points]).T
    known = {k: values for k, values in zip(labels, errors, strict=True) if (values > 0).any()}
    figure, axes = panels(1 + len(known), 4.2, sharey=True)
    groups = dict(Counter(point.frame.group for point in points).most_common(len(_COLOURS)))
    colour_of = dict(zip(sorted(groups), _COLOURS, strict=False))
    colours = np.array([colour_of.get(point.frame.group, "0.7") for point in points])
    markers = np.array([_MARKERS[point.set % len(_MARKERS)] for point in points])

    for marker in dict.fromkeys(markers):
        own = markers == marker
        axes[0].scatter(x[own], y[own], c=colours[own], marker=marker, s=14, lw=0, alpha=0.8)
    for ax, (label, values) in zip(axes[1:], known.items(), strict=True):
        high = np.nanmax(values)
        low = np.clip(np.nanquantile(values, 0.05), high / 1000, high / 10)
        scale = LogNorm(low, high)
        order = np.argsort(values)  # the worst on top
        ax.scatter(x[np.isnan(values)], y[np.isnan(values)], c="0.85", s=6, lw=0)
        for marker in dict.fromkeys(markers):
            own = order[markers[order] == marker]
            shades = np.maximum(values[own], low)
            dots = ax.scatter(x[own], y[own], c=shades, norm=scale, marker=marker, s=14, lw=0)
        bar = figure.colorbar(
            dots, location="bottom", ticks=LogLocator(subs=(1, 3)), format="{x:g}"
        )
        bar.set_label(f"RMSE ({UNITS[label][0]})")
        bar.minorticks_off()
        ax.set_title(f"Error of the {NAMES[label]}")
    for ax in axes:
        ax.set_xlabel(f"first component ({shares[0]:.0%} of the variance)")
    axes[0].set(title="Group", ylabel=f"second component ({shares[1]:.0%})")

    keys = [(name, colour, "o") for name, colour in colour_of.items()]
    keys += [("other groups", "0.7", "o")] * bool((colours == "0.7").any())
    keys += [(name, "0.2", _MARKERS[k % len(_MARKERS)]) for k, name in enumerate(sets)]
    figure.legend(
        [Line2D([], [], color=colour, marker=marker, ls="", ms=4) for _, colour, marker in keys],
        [printable(name)[:24] for name, _, _ in keys],
        loc="outside upper center",
        ncols=6,
    )
    return figure
