"""`deltace.fit`: the stages in order, and the record of what they chose."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from deltace.arrays import Floats
from deltace.data import DataOptions, Frame, Source, check_labels, describe_frames, read_frames
from deltace.data.frame import RESPONSES
from deltace.data.reading import require_readable, responses_in
from deltace.data.response_checks import check_responses
from deltace.errors import DataError, DeltaceError
from deltace.files import PathLike
from deltace.fitting import signatures
from deltace.fitting.error_bars import uncertainty_of
from deltace.fitting.examples import FORCES, KINDS, sample
from deltace.fitting.holes import repaired
from deltace.fitting.learning_curve import learning_curve
from deltace.fitting.record import basis_choices, in_words, reported_errors
from deltace.fitting.response.fitter import fit_responses
from deltace.fitting.settings import TARGETS, Settings
from deltace.fitting.sizing import Sizing
from deltace.fitting.stages import Fit, Stages
from deltace.fitting.team import Team
from deltace.fitting.training import Training
from deltace.fitting.tuning import Tuner
from deltace.loading import load
from deltace.model import Model
from deltace.threads import thread_count

_SEARCHED_ATOMS = 30_000  # of the data, from which the search for holes starts


def fit(
    frames: Source | Iterable[Source],
    *,
    test: Source | Iterable[Source] | None = None,
    data: DataOptions | Mapping[str, Any] | None = None,
    add_to: Model | PathLike | None = None,
    threads: int | None = None,
    verbose: bool = False,
    comm: Any = None,
    **settings: Any,
) -> Model:
    """Fit a potential to energies, forces and stresses, or responses such as the dipole, or both.

    Parameters
    ----------
    frames : path, ase.Atoms, or several of those
        The training data.
    test : likewise, optional
        Data on which errors are measured. It has no effect on the model.
    data : dict, optional
        Keys, units and element names of the data; see docs/data.md.
    add_to : Model or path, optional
        A model to which the fitted responses are added; all else in it is kept.
    threads : int, optional
        By default OMP_NUM_THREADS, or all available cores if that is not set.
    verbose : bool
        Whether to show progress, the choices made and the tables of errors.
    comm : mpi4py communicator, optional
        All its ranks call `fit` and get the same model. Only rank 0 reads the data.
    **settings
        Such as `targets`, `size` or `cutoff`; see docs/fitting.md and docs/response.md.

    Returns
    -------
    Model
        `metadata["fit"]` holds the settings and choices, and `metadata["errors"]` the errors.
        `metadata["response"]` holds the like for each response.
    """
    checked = Settings.from_mapping(settings)
    data = data if isinstance(data, DataOptions) else DataOptions.from_mapping(data or {})
    team = Team(thread_count(threads), verbose and not (comm and comm.rank), comm)

    def lead() -> Model:
        earlier = add_to if add_to is None or isinstance(add_to, Model) else load(add_to)
        sets = {"train": read_frames(frames, data)}
        if test is not None:
            sets["test"] = read_frames(test, data)
        model = _fit_targets(sets, checked, data, earlier, team)
        return model.replaced(inputs=[add_to]) if isinstance(add_to, str | PurePath) else model

    with threadpool_limits(team.threads):
        return team.run(lead)


def _fit_targets(
    sets: Mapping[str, Sequence[Frame]],
    settings: Settings,
    data: DataOptions,
    model: Model | None,
    team: Team,
) -> Model:
    """`model` is the one to add to."""
    potential, responses = _targets(sets["train"], settings, is_added=model is not None)
    everything = [frame for part in sets.values() for frame in part]
    require_readable(everything, responses)
    team.say(describe_frames(everything, responses))
    if potential and not settings.targets and (seen := responses_in(sets["train"])):
        team.say(f"Not fitted, unless --targets names them: {', '.join(seen)}")
    data.require_matches({frame.source for frame in everything})
    _require_groups(sets["train"], settings)
    if potential and data.check_labels:
        check_labels([_as_fitted(frame, potential) for frame in everything])
    if potential and not responses:
        return _fit(sets, potential, team)

    settings = replace(settings, targets=responses)
    if data.check_labels:
        check_responses([_as_fitted(frame, settings) for frame in everything])
    sites, records = fit_responses(sets, settings, team, earlier=model, check=data.check_labels)
    if potential:
        team.say("\nPotential")
        model = _fit(sets, potential, team)
    inputs = list(dict.fromkeys(frame.source for frame in everything))
    if model:
        metadata = model.metadata | {"response": records}
        return model.replaced(response=sites, metadata=metadata, inputs=inputs)
    return Model.from_sites([], {"response": records}, inputs, response=sites)


def _targets(
    frames: Sequence[Frame], settings: Settings, is_added: bool
) -> tuple[Settings | None, list[str]]:
    """The settings of the potential, if one is to be fitted, and the responses that are."""
    seen = responses_in(frames)
    if not settings.targets:
        if is_added and not seen:
            raise DataError(
                "there is nothing to add: the data has no dipoles, polarizabilities or Born charges"
            )
        has_potential = any(getattr(frame, kind) is not None for frame in frames for kind in KINDS)
        if is_added or (seen and not has_potential):
            return None, [label for label in seen if settings.weights.get(label) != 0] or seen
        return settings, []
    kinds = [target for target in settings.targets if target in KINDS]
    if kinds and is_added:
        raise DeltaceError(f"only responses can be added to a model, and {kinds[0]} is none")
    responses = [label for label in RESPONSES if label in settings.targets]
    for label in responses:
        if label not in seen:
            raise DataError(
                f"{label} is a target, but no frame has that label. Name its key with "
                f"--{label.split('_')[0]}-key"
            )
    return replace(settings, targets=kinds) if kinds else None, responses


def _require_groups(frames: Sequence[Frame], settings: Settings) -> None:
    if unknown := settings.groups.keys() - (groups := {frame.group for frame in frames}):
        raise DataError(f"no frame has config_type {min(unknown)!r}; there are {sorted(groups)}")


def _as_fitted(frame: Frame, settings: Settings) -> Frame:
    """Without the labels that have no weight."""
    weights = zip(TARGETS, settings.group_weights(frame.group, TARGETS), strict=True)
    return frame.with_only([label for label, weight in weights if weight])


def _fit(sets: Mapping[str, Sequence[Frame]], settings: Settings, team: Team) -> Model:
    training = Training.prepare(sets["train"], settings)
    symbols = training.pairs.symbols
    for frame in sets.get("test", ()):
        if not _holds_only(frame, training):
            raise DataError(f"{frame.origin}: the training data has only {' '.join(symbols)}")
    sizing = Sizing(training, settings, team.threads)
    cutoffs, candidates = sizing.cutoffs(), sizing.candidate_terms()
    stages = Stages(training, sizing, Tuner(settings.weights, training.fixed_offsets), team)
    learned = stages.radials(cutoffs)
    result = stages.weights(candidates, learned)
    repulsion, weights, repair = training.repulsion(cutoffs), result.solution.weights, None
    if settings.repair:
        frames = [item.frame for item in sample(training.examples, _SEARCHED_ATOMS)]
        weights, repair = repaired(*result, repulsion, frames, team)
    repulsion = result.basis.with_floors(weights, repulsion, [e.frame for e in training.examples])
    offsets = np.kron(training.offsets, np.eye(1, result.basis.site_width)[0])
    sites = result.basis.sites(weights + offsets, repulsion)
    fitted = stages.trusted(training.without_repulsion(training.examples, cutoffs), learned)
    uncertainty = uncertainty_of(result, weights, fitted, training, repulsion, sites)

    choices = _choices(result, weights + offsets)
    team.say(in_words(choices))
    sources = {name: list(dict.fromkeys(f.source for f in part)) for name, part in sets.items()}
    names = [PurePath(source).name for source in sources["train"]]
    record = {"data": names, "settings": settings.as_dict(), "choices": choices}
    if repair:
        record["holes"] = repair._asdict()
        team.say(f"{'holes':11}{repair}")
    if unseen := training.pairs.unseen(cutoffs):
        team.say(f"The data has no bond {', '.join(unseen)}; such atoms will only repel each other")
    errors = _errors(bare := Model.from_sites(sites, {}), sets, training, team)
    if settings.learning_curve:
        record["learning_curve"] = learning_curve(stages, result, sets.get("test"))
    inputs = [source for part in sources.values() for source in part]
    known = signatures.recorded(bare, (item.frame for item in training.examples))
    metadata = {"fit": record, "errors": errors, signatures.KEY: known}
    return Model.from_sites(sites, metadata, inputs, uncertainty=uncertainty)


def _holds_only(frame: Frame, training: Training) -> bool:
    return bool(np.isin(frame.numbers, training.pairs.numbers).all())


def _errors(
    model: Model, sets: Mapping[str, Sequence[Frame]], training: Training, team: Team
) -> dict[str, Any]:
    """Elements that occur only as lone atoms, or without a weight, are not in the model."""
    errors = {}
    for name, frames in sets.items():
        known = [frame for frame in frames if _holds_only(frame, training)]
        errors[name] = reported_errors(model, name, known, team)
    return errors


def _choices(result: Fit, weights: Floats) -> dict[str, Any]:
    basis, solution = result
    offsets = weights[:: basis.site_width].tolist()
    relative = np.sqrt(solution.balance / (solution.balance[FORCES] or solution.balance.max()))
    return basis_choices(result) | {
        "weights": dict(zip(KINDS, relative.round(3).tolist(), strict=True)),
        "offsets": dict(zip(basis.pairs.symbols, offsets, strict=True)),
    }
