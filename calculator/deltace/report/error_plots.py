"""Figures of a model's errors."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from deltace.accuracy import NAMES, UNITS, Errors, components, figure
from deltace.arrays import Floats
from deltace.data.frame import compositions
from deltace.report.drawing import panels
from deltace.text import printable

_MOST_POINTS = 20_000  # of one set in one panel
_MOST_GROUPS = 30
_PARITY_UNITS = UNITS | {"energy": ("eV/atom", 1.0), "forces": ("eV/Å", 1.0)}


def _labels(sets: Mapping[str, Errors]) -> list[str]:
    return [label for label in UNITS if any(getattr(e.overall, label) for e in sets.values())]


def _pairs(errors: Errors, label: str) -> Floats:
    """[2, component]: the labels and the predictions."""
    parts = [
        np.array([given, components(predicted, label)])
        for frame, predicted in zip(errors.frames, errors.predictions, strict=True)
        if (given := components(frame, label)) is not None
    ]
    return np.hstack([np.zeros((2, 0)), *parts])


def _thinned(pairs: Floats) -> Floats:
    """The worst points, and an even share of the rest."""
    worst = np.argsort(np.abs(pairs[1] - pairs[0]))[-_MOST_POINTS // 10 :]
    return pairs[
        :, np.union1d(worst, np.arange(0, pairs.shape[1], 1 + pairs.shape[1] // _MOST_POINTS))
    ]


def parity(sets: Mapping[str, Errors]) -> Figure:
    labels = _labels(sets)
    result, axes = panels(len(labels), 3.4)
    for ax, label in zip(axes, labels, strict=True):
        pairs = {name: _pairs(errors, label) for name, errors in sets.items()}
        if label == "energy":
            # Without the elements' own energies, which would hide all else.
            frames = [f for errors in sets.values() for f in errors.frames if f.energy is not None]
            shares = compositions(frames) / [[len(frame)] for frame in frames]
            joined = np.hstack(list(pairs.values()))
            joined -= shares @ np.linalg.lstsq(shares, joined[0], rcond=None)[0]
            ends = np.cumsum([part.shape[1] for part in pairs.values()])
            pairs = dict(zip(pairs, np.split(joined, ends[:-1], axis=1), strict=True))
        unit, size = _PARITY_UNITS[label]
        for colour, (name, errors) in enumerate(sets.items()):
            if statistic := getattr(errors.overall, label):
                text = f"{name}: RMSE {figure(statistic.rmse / UNITS[label][1])} {UNITS[label][0]}"
                points = _thinned(pairs[name]) / size
                ax.plot(*points, ".", color=f"C{colour}", ms=3, label=text, rasterized=True)
        ends = np.array([ax.get_xlim(), ax.get_ylim()])
        limits = (ends.min(), ends.max())
        ax.plot(limits, limits, color="0.4", linewidth=0.7, zorder=1)
        ax.set(xlim=limits, ylim=limits, aspect="equal", title=NAMES[label].capitalize())
        ax.set(xlabel=f"reference ({unit})", ylabel=f"model ({unit})")
        ax.legend(loc="upper left", markerscale=2.5, handletextpad=0)
    return result


def by_group(sets: Mapping[str, Errors]) -> Figure:
    """The largest groups."""
    sizes: Counter[str] = Counter()
    for errors in sets.values():
        sizes.update({group: summary.frames for group, summary in errors.groups.items()})
    groups, labels = sorted(dict(sizes.most_common(_MOST_GROUPS))), _labels(sets)
    result, axes = panels(len(labels), 1.0 + 0.3 * len(groups), sharey=True)
    thickness = 0.8 / len(sets)
    for ax, label in zip(axes, labels, strict=True):
        unit, size = UNITS[label]
        for place, (name, errors) in enumerate(sets.items()):
            found = [getattr(errors.groups.get(group), label, None) for group in groups]
            lengths = [statistic.rmse / size if statistic else 0 for statistic in found]
            rows = np.arange(len(groups)) - 0.4 + (place + 0.5) * thickness
            ax.barh(rows, lengths, thickness, label=name)
        ax.set(xlabel=f"RMSE ({unit})", title=NAMES[label].capitalize())
        ax.grid(axis="y", visible=False)
    axes[0].set_yticks(range(len(groups)), [printable(group)[:30] for group in groups])
    axes[0].invert_yaxis()
    result.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
    return result


def learning_curve(points: Sequence[Mapping[str, float]]) -> Figure:
    labels = [label for label in UNITS if label in points[0]]
    result, axes = panels(len(labels))
    counts = [point["frames"] for point in points]
    for ax, label in zip(axes, labels, strict=True):
        unit, size = UNITS[label]
        values = [point[label] / size for point in points]
        ax.loglog(counts, values, "o-", color="C1")
        ax.set(xlabel="training frames", ylabel=f"RMSE ({unit})", title=NAMES[label].capitalize())
        ax.set_ylim(min(values) / 1.5, max(values) * 1.5)
        ax.set_xticks(counts)
        steps = (1, 1.5, 2, 3, 5, 7) if max(values) < 5 * min(values) else (1, 3)
        ax.yaxis.set_major_locator(LogLocator(subs=steps))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(NullFormatter())
    return result
