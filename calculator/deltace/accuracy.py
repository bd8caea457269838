"""How far a model's predictions lie from the labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from ase.units import GPa

from deltace import _core
from deltace.arrays import Floats
from deltace.branches import Branch, System
from deltace.data.frame import BORN, DIPOLE, LABELS, POLARIZABILITY, RESPONSES, Frame
from deltace.data.options import POLARIZABILITY_UNITS
from deltace.data.reading import require_readable
from deltace.errors import DataError, StructureError
from deltace.model import Model
from deltace.responses import Responses
from deltace.text import aligned, printable
from deltace.threads import thread_count

#: For each label, the unit that is shown and its size in eV and Å.
UNITS = {"energy": ("meV/atom", 1e-3), "forces": ("meV/Å", 1e-3), "stress": ("GPa", GPa)}
UNITS |= {DIPOLE: ("e·Å", 1.0), POLARIZABILITY: ("Å³", POLARIZABILITY_UNITS["angstrom^3"])}
UNITS |= {BORN: ("e", 1.0)}
#: For headings and titles.
NAMES = {label: label for label in UNITS} | {BORN: "Born charges"}

_OUTLIER_FACTOR = 10.0
# Errors below these, in eV and Å, are not worth a look however they compare.
_NEGLIGIBLE = {"energy": 0.01, "forces": 0.1, "stress": 1.0 * GPa}
_NEGLIGIBLE |= {DIPOLE: 0.02, POLARIZABILITY: 0.1 * UNITS[POLARIZABILITY][1], BORN: 0.05}


class Statistic(NamedTuple):
    """In ASE's units: of the energy per atom, or else by component."""

    rmse: float
    mae: float


class Summary(NamedTuple):
    """A statistic is None if no frame has the label, or the model does not."""

    frames: int
    energy: Statistic | None
    forces: Statistic | None
    stress: Statistic | None
    dipole: Statistic | None
    polarizability: Statistic | None
    born_effective_charges: Statistic | None


class Outlier(NamedTuple):
    frame: Frame
    label: str
    rmse: float
    usual: float

    def __str__(self) -> str:
        unit, size = UNITS[self.label]
        return printable(
            f"{self.frame.origin} ({self.frame.group}): {NAMES[self.label]} off by "
            f"{figure(self.rmse / size)} {unit}, where {figure(self.usual / size)} is usual"
        )


@dataclass(frozen=True)
class Errors:
    """A model's errors on some frames. Printing gives the table."""

    frames: Sequence[Frame]
    predictions: Sequence[Frame]  #: The same structures with the model's labels.
    overall: Summary
    groups: dict[str, Summary]

    def rows(self) -> list[list[str]]:
        """Two lines of headings, the groups if there are several, and all frames together."""
        labels = [label for label in UNITS if getattr(self.overall, label)]
        rows = [["", "", *(text for label in labels for text in (NAMES[label], UNITS[label][0]))]]
        rows.append(["group", "frames", *["RMSE", "MAE"] * len(labels)])
        groups = self.groups.items() if len(self.groups) > 1 else ()
        for name, summary in [*groups, ("all", self.overall)]:
            rows.append([name, str(summary.frames)])
            for label in labels:
                statistic = getattr(summary, label)
                rows[-1] += [figure(x / UNITS[label][1]) for x in statistic or ()] or ["-", "-"]
        return rows

    def __str__(self) -> str:
        return aligned(self.rows())

    def as_dict(self) -> dict[str, Any]:
        """For a model's metadata; in eV and Å."""

        def plain(summary: Summary) -> dict[str, Any]:
            found = {label: s._asdict() for label in UNITS if (s := getattr(summary, label))}
            return {"frames": summary.frames, **found}

        return {**plain(self.overall), "groups": {k: plain(v) for k, v in self.groups.items()}}

    def outliers(self) -> list[Outlier]:
        """Frames with ten times the median error of both their group and the whole, worst first."""
        found = []
        for label in UNITS:
            errors = [
                (frame, float(np.sqrt(np.mean(difference**2))))
                for frame, predicted in zip(self.frames, self.predictions, strict=True)
                if (difference := _difference(frame, predicted, label)) is not None
            ]
            by_group = defaultdict(list)
            for frame, error in errors:
                by_group[frame.group].append(error)
            overall = float(np.median([error for _, error in errors] or [0.0]))
            usual = {
                group: max(overall, float(np.median(values)) if len(values) > 2 else 0.0)
                for group, values in by_group.items()
            }
            found += [
                Outlier(frame, label, error, usual[frame.group])
                for frame, error in errors
                if error > max(_OUTLIER_FACTOR * usual[frame.group], _NEGLIGIBLE[label])
            ]
        return sorted(found, key=lambda outlier: outlier.usual / outlier.rmse)

    def outlier_text(self, most: int = 8) -> str:
        """A paragraph that names the worst outliers; empty if there are none."""
        outliers = self.outliers()
        lines = [f"  {outlier}" for outlier in outliers[:most]]
        if len(outliers) > most:
            lines.append(f"  and {len(outliers) - most} more")
        return "\n".join(["Outlying frames; check their labels:", *lines]) if lines else ""


def figure(value: float) -> str:
    """At least three significant digits, without an exponent where that is readable."""
    if not 1e-4 <= abs(value) < 1e7:
        return f"{value:.3g}"
    return f"{value:.{max(0, 2 - int(np.floor(np.log10(abs(value)))))}f}"


def components(frame: Frame, label: str) -> Floats | None:
    """The numbers that errors are taken over: energy per atom, or all components."""
    if (value := getattr(frame, label)) is None:
        return None
    return np.ravel(value / len(frame) if label == "energy" else value)


def _difference(frame: Frame, predicted: Frame, label: str) -> Floats | None:
    given, found = components(frame, label), components(predicted, label)
    return None if given is None or found is None else found - given


def _summary(pairs: Sequence[tuple[Frame, Frame]]) -> Summary:
    def statistic(label: str) -> Statistic | None:
        parts = [part for pair in pairs if (part := _difference(*pair, label)) is not None]
        if not parts:
            return None
        errors = np.concatenate(parts)
        return Statistic(float(np.sqrt(np.mean(errors**2))), float(np.mean(np.abs(errors))))

    return Summary(len(pairs), *map(statistic, UNITS))


def responses_of(model: Model) -> list[str]:
    """Those of RESPONSES that the model gives."""
    return [label for label in RESPONSES if label in Responses(model, 1).properties]


def _potential(evaluator: _core.Evaluator, frame: Frame) -> dict[str, Any]:
    energy, _, forces, virial, _ = evaluator.compute(*frame.structure, False)
    stress = virial / -volume if (volume := frame.volume) > 0 else None
    return {"energy": energy, "forces": forces, "stress": stress}


def _responses(responses: Responses, frame: Frame, labels: Sequence[str]) -> dict[str, Any]:
    found = responses.compute(System(*frame.structure, frame.charge), Branch(), labels)
    if frame.dipole is not None and DIPOLE in labels:
        found[DIPOLE] += frame.quanta(frame.dipole - found[DIPOLE])
    return {label: found[label] for label in labels}


def predict(model: Model, frames: Iterable[Frame], threads: int | None = None) -> list[Frame]:
    """The frames with the model's labels in the place of their own.

    Those are a potential's energy, forces and, where the cell has a volume, stress, and the
    responses that both frame and model have. A cell's dipole is on the branch nearest its label.
    """
    responses, labels = Responses(model, threads), responses_of(model)
    evaluator = model.evaluator(threads=thread_count(threads)) if model.core.sites else None
    predictions = []
    for frame in frames:
        found: dict[str, Any] = dict.fromkeys((*LABELS, *RESPONSES))
        wanted = [label for label in labels if getattr(frame, label) is not None]
        try:
            if evaluator:
                found |= _potential(evaluator, frame)
            if wanted:
                found |= _responses(responses, frame, wanted)
        except StructureError as error:
            raise DataError(f"{frame.origin}: {error}") from None
        predictions.append(replace(frame, **found))
    return predictions


def measure_errors(model: Model, frames: Sequence[Frame], threads: int | None = None) -> Errors:
    """RMSE and MAE of the energy per atom and of all other labels' components, also by group."""
    require_readable(frames, responses_of(model))
    predictions = predict(model, frames, threads)
    pairs = list(zip(frames, predictions, strict=True))
    by_group = defaultdict(list)
    for pair in pairs:
        by_group[pair[0].group].append(pair)
    groups = {group: _summary(by_group[group]) for group in sorted(by_group)}
    return Errors(frames, predictions, _summary(pairs), groups)
