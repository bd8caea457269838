"""Fits each response by itself, and joins them in one model."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols

from deltace import _core
from deltace.accuracy import responses_of
from deltace.data import Frame
from deltace.data.boxes import unboxed
from deltace.data.consistency import refuse
from deltace.data.frame import BORN, DIPOLE, POLARIZABILITY
from deltace.errors import DataError
from deltace.fitting.examples import KINDS, Example
from deltace.fitting.learning_curve import learning_curve
from deltace.fitting.record import basis_choices, in_words, reported_errors
from deltace.fitting.response.cells import cell_faults
from deltace.fitting.response.examples import DipoleExample, PolarizabilityExample
from deltace.fitting.response.quantum import on_one_branch
from deltace.fitting.response.sites import Part, joined
from deltace.fitting.response.stages import (
    ResponseSizing,
    ResponseStages,
    ResponseTraining,
    ResponseTuner,
    longest_cutoff,
)
from deltace.fitting.settings import Settings
from deltace.fitting.stages import Fit
from deltace.fitting.team import Team
from deltace.fitting.training import surveyed
from deltace.model import Model

#: The parts that share no weights, with the labels and the inputs of each.
_LABELS = {DIPOLE: (DIPOLE, BORN), POLARIZABILITY: (POLARIZABILITY,)}
INPUTS = {
    DIPOLE: (_core.Input.CHARGE, _core.Input.DIPOLE),
    POLARIZABILITY: (_core.Input.TRACE, _core.Input.ANISOTROPY),
}


class Fitted(NamedTuple):
    """A model's whole response."""

    sites: list[_core.Site]
    records: dict[str, Any]  #: For the metadata, by part.


def fit_responses(
    sets: Mapping[str, Sequence[Frame]],
    settings: Settings,
    team: Team,
    *,
    earlier: Model | None,
    check: bool,
) -> Fitted:
    """Those that are the settings' targets, beside the others that an earlier model has."""
    names = [name for name, labels in _LABELS.items() if {*labels} & {*(settings.targets or ())}]
    labelled = {name: _labelled(sets, name, settings) for name in names}
    elements = {name: _elements(part["train"]) for name, part in labelled.items()}
    parts: list[Part] = []
    records = {}
    for name in _LABELS:
        if earlier and name in responses_of(earlier) and name not in names:
            parts.append((earlier.core.response, INPUTS[name]))
            elements[f"model's {name}"] = {site.element for site in earlier.core.response}
            if isinstance(known := earlier.metadata.get("response"), dict) and name in known:
                records[name] = known[name]
    _require_alike(elements)
    if earlier and earlier.core.sites and (extra := elements[names[0]] - {*earlier.elements}):
        known = " ".join(earlier.elements)
        raise DataError(f"the data has {min(extra)}, but the model to add to has only {known}")

    is_open = not any(frame.pbc.any() for frame in sets["train"])
    trainings = {name: _training(name, labelled[name]["train"], settings) for name in names}
    for name, training in trainings.items():
        team.say(f"\n{name.capitalize()}")
        stages, own = _stages(name, training, settings, team, is_open), labelled[name]
        cutoffs, candidates = stages.sizing.cutoffs(), stages.sizing.candidate_terms()
        for fault in cell_faults(stages, cutoffs) if check else ():
            refuse(fault, own["train"])
        fit = stages.weights(candidates, stages.radials(cutoffs))
        weights = fit.solution.weights.copy()
        weights[:: fit.basis.site_width] += training.offsets
        model, choices = fit.basis.model(weights), _choices(fit, training)
        team.say(in_words(choices))
        if unseen := training.pairs.unseen(cutoffs):
            team.say(f"The data has no bond {', '.join(unseen)}; such atoms will ignore each other")
        records[name] = {
            "data": list(dict.fromkeys(PurePath(frame.source).name for frame in own["train"])),
            "settings": settings.as_dict(),
            "choices": choices,
            "errors": {key: reported_errors(model, key, part, team) for key, part in own.items()},
        }
        if settings.learning_curve:
            records[name]["learning_curve"] = learning_curve(stages, fit, own.get("test"))
        parts.append((model.core.response, INPUTS[name]))
    return Fitted(joined(parts), records)


def _labelled(
    sets: Mapping[str, Sequence[Frame]], name: str, settings: Settings
) -> dict[str, list[Frame]]:
    """The frames that have targets of this part, with no other response."""
    labels = [label for label in _LABELS[name] if label in (settings.targets or ())]
    found = {
        key: [frame.with_only(labels) for frame in frames if any(map(frame.reading, labels))]
        for key, frames in sets.items()
    }

    def counts(frame: Frame, label: str) -> bool:
        return bool(frame.reading(label) and settings.group_weights(frame.group, [label])[0])

    found["train"] = [f for f in found["train"] if any(counts(f, label) for label in labels)]
    for label in labels:
        if not any(counts(frame, label) for frame in found["train"]):
            raise DataError(f"{label} is a target, but no frame has that label with a weight")
    elements = _elements(found["train"])
    for frame in found.get("test", ()):
        if not _elements([frame]) <= elements:
            symbols = " ".join(sorted(elements))
            raise DataError(f"{frame.origin}: the training data has only {symbols}")
    return {key: frames for key, frames in found.items() if frames}


def _elements(frames: Sequence[Frame]) -> set[str]:
    return {chemical_symbols[z] for z in np.unique(np.concatenate([f.numbers for f in frames]))}


def _require_alike(elements: Mapping[str, set[str]]) -> None:
    """An element that one response lacked would silently add nothing to it."""
    if len({frozenset(symbols) for symbols in elements.values()}) > 1:
        lists = (f"the {name} has {' '.join(sorted(own))}" for name, own in elements.items())
        raise DataError(f"one model's responses need the same elements, but {' and '.join(lists)}")


def _training(name: str, frames: Sequence[Frame], settings: Settings) -> ResponseTraining:
    molecules = [*takewhile(bool, (unboxed(frame, longest_cutoff(settings)) for frame in frames))]
    if len(molecules) == len(frames):
        frames = [molecule for molecule in molecules if molecule]
    pairs = surveyed(frames, settings)
    charges, inputs = np.zeros(len(pairs.numbers)), INPUTS[name]
    weights = [settings.group_weights(frame.group, _LABELS[name]) for frame in frames]
    examples: list[Example]
    if is_fixed := name == DIPOLE and any(frame.pbc.any() for frame in frames):
        frames, charges = on_one_branch(frames, pairs)
    if name == POLARIZABILITY:
        examples = [PolarizabilityExample.of(f, *w) for f, w in zip(frames, weights, strict=True)]
    else:
        examples = [
            DipoleExample.of(frame, own, charges[pairs.sites(frame)] if is_fixed else None)
            for frame, own in zip(frames, weights, strict=True)
        ]
    return ResponseTraining(pairs, examples, charges, [is_fixed] * len(charges), inputs[is_fixed:])


def _stages(
    name: str, training: ResponseTraining, settings: Settings, team: Team, is_open: bool
) -> ResponseStages:
    places = zip(KINDS, _LABELS[name], strict=False)
    given = {kind: settings.weights[label] for kind, label in places if settings.weights.get(label)}
    tuner = ResponseTuner(given, training.fixed_offsets)
    return ResponseStages(
        training, ResponseSizing(training, settings, team.threads, is_open), tuner, team
    )


def _choices(fit: Fit, training: ResponseTraining) -> dict[str, Any]:
    choices = basis_choices(fit)
    if _core.Input.CHARGE in training.inputs:
        return choices | {"charges": "vary with the surroundings"}
    if _core.Input.DIPOLE in training.inputs:
        fixed = dict(zip(training.pairs.symbols, training.offsets.tolist(), strict=True))
        return choices | {"charges": fixed if training.offsets.any() else "none"}
    return choices
