"""`deltace.fit`: the stages in order, and the record of what they chose."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from deltace.accuracy import measure_errors
from deltace.arrays import Floats
from deltace.data import DataOptions, Frame, Source, check_labels, describe_frames, read_frames
from deltace.errors import DataError
from deltace.fitting.examples import FORCES, KINDS, sample
from deltace.fitting.holes import repaired
from deltace.fitting.learning_curve import learning_curve
from deltace.fitting.settings import Settings
from deltace.fitting.sizing import Sizing
from deltace.fitting.stages import Fit, Stages
from deltace.fitting.team import Team
from deltace.fitting.training import Training
from deltace.fitting.tuning import Tuner
from deltace.model import Model
from deltace.threads import thread_count

_SEARCHED_ATOMS = 30_000  # of the data, from which the search for holes starts


def fit(
    frames: Source | Iterable[Source],
    *,
    test: Source | Iterable[Source] | None = None,
    data: DataOptions | Mapping[str, Any] | None = None,
    threads: int | None = None,
    verbose: bool = False,
    comm: Any = None,
    **settings: Any,
) -> Model:
    """Fit a potential to energies, forces and stresses.

    Parameters
    ----------
    frames : path, ase.Atoms, or several of those
        The training data.
    test : likewise, optional
        Data on which errors are measured. It has no effect on the model.
    data : dict, optional
        Keys, units and element names of the data; see docs/data.md.
    threads : int, optional
        By default OMP_NUM_THREADS, or all available cores if that is not set.
    verbose : bool
        Whether to show progress, the choices made and the tables of errors.
    comm : mpi4py communicator, optional
        All its ranks call `fit` and get the same model. Only rank 0 reads the data.
    **settings
        Such as `size`, `cutoff` or `weights`; see docs/fitting.md.

    Returns
    -------
    Model
        `metadata["fit"]` holds the settings and choices, and `metadata["errors"]` the errors.
    """
    checked = Settings.from_mapping(settings)
    data = data if isinstance(data, DataOptions) else DataOptions.from_mapping(data or {})
    team = Team(thread_count(threads), verbose and not (comm and comm.rank), comm)

    def lead() -> Model:
        sets = {"train": read_frames(frames, data)}
        if test is not None:
            sets["test"] = read_frames(test, data)
        everything = [frame for part in sets.values() for frame in part]
        team.say(describe_frames(everything))
        data.require_matches({frame.source for frame in everything})
        if data.check_labels:
            check_labels([_as_fitted(frame, checked) for frame in everything])
        return _fit(sets, checked, team)

    with threadpool_limits(team.threads):
        return team.run(lead)


def _as_fitted(frame: Frame, settings: Settings) -> Frame:
    """Without the labels that have no weight."""
    weights = zip(KINDS, settings.group_weights(frame.group), strict=True)
    unused: dict[str, Any] = {kind: None for kind, weight in weights if not weight}
    return replace(frame, **unused) if unused else frame


def _fit(sets: Mapping[str, Sequence[Frame]], settings: Settings, team: Team) -> Model:
    training = Training.prepare(sets["train"], settings)
    symbols = training.pairs.symbols
    for frame in sets.get("test", ()):
        if not _holds_only(frame, training):
            raise DataError(f"{frame.origin}: the training data has only {' '.join(symbols)}")
    sizing = Sizing(training, settings, team.threads)
    cutoffs, candidates = sizing.cutoffs(), sizing.candidate_terms()
    stages = Stages(training, sizing, Tuner(settings.weights, training.fixed_offsets), team)
    result = stages.weights(candidates, stages.radials(cutoffs))
    repulsion, weights, repair = training.repulsion(cutoffs), result.solution.weights, None
    if settings.repair:
        frames = [item.frame for item in sample(training.examples, _SEARCHED_ATOMS)]
        weights, repair = repaired(*result, repulsion, frames, team)
    repulsion = result.basis.with_floors(weights, repulsion, [e.frame for e in training.examples])
    offsets = np.kron(training.offsets, np.eye(1, result.basis.site_width)[0])
    sites = result.basis.sites(weights + offsets, repulsion)

    choices = _choices(result, weights + offsets)
    team.say("\n".join(f"{name:11}{_in_words(value)}" for name, value in choices.items()))
    sources = {name: list(dict.fromkeys(f.source for f in part)) for name, part in sets.items()}
    names = [PurePath(source).name for source in sources["train"]]
    record = {"data": names, "settings": settings.as_dict(), "choices": choices}
    if repair:
        record["holes"] = repair._asdict()
        team.say(f"{'holes':11}{repair}")
    if unseen := training.pairs.unseen(cutoffs):
        team.say(f"The data has no bond {', '.join(unseen)}; such atoms will only repel each other")
    errors = _errors(Model.from_sites(sites, {}), sets, training, team)
    if settings.learning_curve:
        record["learning_curve"] = learning_curve(stages, result, sets.get("test"))
    inputs = [source for part in sources.values() for source in part]
    return Model.from_sites(sites, {"fit": record, "errors": errors}, inputs)


def _holds_only(frame: Frame, training: Training) -> bool:
    return bool(np.isin(frame.numbers, training.pairs.numbers).all())


def _errors(
    model: Model, sets: Mapping[str, Sequence[Frame]], training: Training, team: Team
) -> dict[str, Any]:
    """Elements that occur only as lone atoms, or without a weight, are not in the model."""
    errors = {}
    for name, frames in sets.items():
        known = [frame for frame in frames if _holds_only(frame, training)]
        measured = measure_errors(model, known, team.threads)
        errors[name] = measured.as_dict()
        team.say(f"\nErrors on the {name} set\n{measured}\n{measured.outlier_text()}".rstrip())
    return errors


def _choices(result: Fit, weights: Floats) -> dict[str, Any]:
    basis, solution = result
    pairs, by_site = basis.pairs, weights.reshape(basis.elements, -1)
    used = by_site[:, basis.first_many :] != 0
    relative = np.sqrt(solution.balance / (solution.balance[FORCES] or solution.balance.max()))
    determined = round(solution.determined.sum())
    return {
        "cutoff": pairs.by_name(basis.cutoffs),
        "inner": pairs.by_name(pairs.inner),
        "order": int(basis.many.powers[used.any(axis=0)].sum(axis=1).max(initial=1)),
        "degree": round(basis.many.degree, 2),
        "functions": dict(zip(pairs.symbols, (1 + used.sum(axis=1)).tolist(), strict=True)),
        "prior": f"leaves {determined} of {len(solution.columns)} weights to the data",
        "weights": dict(zip(KINDS, relative.round(3).tolist(), strict=True)),
        "offsets": dict(zip(pairs.symbols, by_site[:, 0].tolist(), strict=True)),
    }


def _in_words(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_in_words(entry)}" for name, entry in value.items())
    return f"{value:.6g}" if isinstance(value, float) else str(value)
