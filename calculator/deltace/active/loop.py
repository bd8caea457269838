"""`deltace.learn`: run, stop when unsure, select, label, refit, and go on."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from deltace.active.dynamics import Dynamics, Run, default_limit, shaken
from deltace.active.folder import FAILURES, LABELS, NUMBER_KEY, PREDICTION_KEY, Folder, opened
from deltace.active.labelling import Reference
from deltace.active.options import number, schedule_of, starts_of, whole
from deltace.calculator import Calculator
from deltace.data import DataOptions, Frame, Source, check_labels, read_frames
from deltace.errors import DeltaceError
from deltace.files import PathLike
from deltace.fitting import fit
from deltace.fitting.settings import Settings
from deltace.model import Model
from deltace.selection import select
from deltace.selection.pool import INDEX_KEY
from deltace.selection.selector import ShortPoolWarning
from deltace.threads import thread_count

_BATCH = 4  # labels between fits, or if that is more, this share of all so far:
_GROWTH = 0.125
_QUICK_FIT = {"size": "small", "radial_steps": 4}


class Learned(NamedTuple):
    """What `deltace.learn` returns."""

    model: Model
    labels: int  #: Those in the folder's labels.xyz.
    failures: int  #: Those in its failures.xyz.
    #: Whether every temperature was passed within the budget.
    converged: bool
    #: Where the dynamics of each starting structure has got to, with momenta.
    structures: list[Atoms]


def learn(
    structures: Atoms | Iterable[Atoms],
    reference: Any,
    folder: PathLike,
    *,
    temperatures: float | Iterable[float] = (300.0,),
    budget: int = 100,
    steps: int = 5000,
    timestep: float | None = None,
    pressure: float | None = None,
    tolerance: float | None = None,
    train: Source | Iterable[Source] | None = None,
    data: Mapping[str, Any] | None = None,
    seed: int = 0,
    threads: int | None = None,
    verbose: bool = False,
    **settings: Any,
) -> Learned:
    """Fit a potential to the frames of its own dynamics that it is least sure of.

    Parameters
    ----------
    structures : ase.Atoms, or several
        Where the dynamics starts.
    reference : ASE calculator
        Gives the labels: energy, forces and, if it can, stress.
    folder : path
        Holds the labels, the model and the state. The same call resumes a run that was killed.
    temperatures : one or several, in K
        Each in turn, until `steps` steps pass without doubt.
    budget : int
        The most calculations of the reference, failed ones and those before a resume included.
    steps : int
    timestep : float, optional
        In fs. By default 0.5 with hydrogen, and up to 3 for heavy atoms.
    pressure : float, optional
        In GPa, for cells that are periodic along all axes. By default the volume is fixed.
    tolerance : float, optional
        The stated force error of any atom, in eV/Å, that raises doubt. By default it follows the
        size of the forces, and the error that the model has where it has data.
    train : path, ase.Atoms, or several of those, optional
        Labels that you already have, by the same method. They join every fit.
    data : dict, optional
        The keys and units of `train`; see docs/data.md.
    threads, **settings
        As for `deltace.fit`. For quick fits, `size` is "small" and `radial_steps` 4. Unless
        `repair` is given, only the last fit searches for holes.
    seed : int
    verbose : bool
        Whether to print a line for each run of dynamics.
    """
    starts = starts_of(structures)
    if isinstance(reference, type) or not hasattr(reference, "get_forces"):
        raise DeltaceError(f"reference must be an ASE calculator, such as EMT(), not {reference!r}")
    dynamics = Dynamics(
        whole("steps", steps, 1),
        None if timestep is None else number("timestep", timestep),
        None if pressure is None else number("pressure", pressure, -100),
    )
    Settings.from_mapping(settings := _QUICK_FIT | settings)
    options = DataOptions.from_mapping(data or {})
    plan = _Plan(
        starts=starts,
        temperatures=schedule_of(temperatures),
        budget=whole("budget", budget, len(starts)),
        tolerance=None if tolerance is None else number("tolerance", tolerance),
        known=[] if train is None else read_frames(train, options),
        energy_key="free_energy" if options.energy_key == "free_energy" else None,
        compares_labels=train is not None and options.check_labels,
        settings=settings,
        seed=whole("seed", seed, 0),
        threads=thread_count(threads),
        verbose=verbose,
    )
    if plan.compares_labels:
        check_labels(plan.known)

    with opened(folder, starts) as files:
        loop = _Loop(plan, dynamics, Reference(reference, files), files)
        model = loop.run()
    if loop.left:
        warnings.warn(
            f"the model is still unsure at {loop.left[0]:g} K after {files.state.issued} "
            f"calculations of the reference, with a budget of {budget}",
            stacklevel=2,
        )
    counts = len(files.labelled), len(files.failed)
    return Learned(model, *counts, not loop.left, files.state.walkers)


class _Plan(NamedTuple):
    starts: list[Atoms]
    temperatures: list[float]
    budget: int
    tolerance: float | None
    known: list[Frame]
    energy_key: str | None
    compares_labels: bool  #: The known ones with each other, and with the reference's.
    settings: dict[str, Any]
    seed: int
    threads: int
    verbose: bool


def _group(temperature: float) -> str:
    return f"{temperature:g}K"


def _digest(starts: Sequence[Atoms], pressure: float | None) -> str:
    parts = [part for a in starts for part in (a.numbers, a.positions, a.cell.array, a.pbc)]
    rounded = np.concatenate([np.ravel(part) for part in parts]).round(4) + 0.0  # no −0
    return sha256(rounded.tobytes() + repr(pressure).encode()).hexdigest()


class _Loop:
    """Each step follows from the folder and the plan alone, so a resumed run goes the same way."""

    def __init__(self, plan: _Plan, dynamics: Dynamics, reference: Reference, folder: Folder):
        self._plan, self._dynamics, self._reference = plan, dynamics, reference
        self._folder, self._state = folder, folder.state

    def _forget_other_plans(self) -> None:
        """What an earlier call passed counts only if it was as strict, and of the same system."""
        plan, state = self._plan, self._state
        origin = _digest(plan.starts, self._dynamics.pressure)

        def holds(pair: tuple[list[float], float]) -> bool:
            (temperature, steps, limit), wanted = pair
            is_strict = steps >= self._dynamics.steps and limit <= (plan.tolerance or limit)
            return origin == state.origin and temperature == wanted and is_strict

        pairs = zip(state.passed, plan.temperatures, strict=False)
        kept = [passed for passed, _ in takewhile(holds, pairs)]
        if origin != state.origin or len(kept) < min(len(state.passed), len(plan.temperatures)):
            state.origin, state.passed, state.queue = origin, kept, self._folder.pending()
            state.walkers = [atoms.copy() for atoms in plan.starts]

    @property
    def left(self) -> list[float]:
        """The temperatures that are still to be passed."""
        return self._plan.temperatures[len(self._state.passed) :]

    @property
    def _spare(self) -> int:
        return max(self._plan.budget - self._state.issued, 0)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self._plan.seed, self._state.issued, len(self._state.passed)])

    def run(self) -> Model:
        plan = self._plan
        self._reference.require_same_method()
        self._forget_other_plans()
        self._reference.label_pending()
        self._label_every_element()
        if plan.compares_labels:
            check_labels(plan.known + self._own())
        while self.left:
            model = self._fit(own := self._own(), {"repair": False} | plan.settings)
            if chosen := self._explore(model, own):
                self._label(chosen, _group(self.left[0]))
            elif "repair" in plan.settings:
                return model
            else:
                break
        if plan.verbose:
            print(f"{len(self._folder.labelled)} labels: the last fit", flush=True)
        return self._fit(self._own(), plan.settings)

    def _own(self) -> list[Frame]:
        return read_frames(self._folder.path / LABELS, {"energy_key": self._plan.energy_key})

    def _fit(self, own: list[Frame], settings: Mapping[str, Any]) -> Model:
        frames, threads = self._plan.known + own, self._plan.threads
        model = fit(frames, data={"check_labels": False}, threads=threads, **settings)
        self._folder.keep(model)
        return model

    def _label_every_element(self) -> None:
        walkers = self._state.walkers
        while missing := {int(z) for a in walkers for z in a.numbers} - self._folder.elements:
            if not self._spare:
                symbols = " or ".join(chemical_symbols[z] for z in sorted(missing))
                raise self._reference.error(
                    f"the budget is spent, and no calculation with {symbols} succeeded"
                )
            new = [atoms for atoms in walkers if missing.intersection(atoms.numbers)]
            self._label(self._first_frames(new), "start")

    def _first_frames(self, walkers: Sequence[Atoms]) -> list[Atoms]:
        generator = self._generator()
        each = max(2, -(-_BATCH // len(walkers)))
        turns = zip(*(shaken(atoms, each, generator) for atoms in walkers), strict=True)
        return [atoms for turn in turns for atoms in turn][: self._spare]

    def _label(self, frames: Sequence[Atoms], group: str) -> None:
        for atoms in frames:
            atoms.info["config_type"] = group
            atoms.arrays.pop("momenta", None)
        self._folder.enqueue(frames)
        self._reference.label_pending()

    def _explore(self, model: Model, labelled: Sequence[Frame]) -> list[Atoms]:
        """Passes what temperatures it can. Returns the frames to label next, if any."""
        state = self._state
        limit = self._plan.tolerance or default_limit(model, labelled)
        for temperature in self.left:
            # A new calculator, since rounding depends on the history of its neighbour list.
            generator, calculator = self._generator(), Calculator(model, self._plan.threads)
            runs = [
                self._dynamics.run(atoms, calculator, temperature, limit, generator)
                for atoms in state.walkers
            ]
            self._report(temperature, limit, runs)
            state.walkers = [run.trusted for run in runs]
            if not (all(run.is_sure for run in runs) and self._is_borne_out(temperature, limit)):
                return self._choose(model, [atoms for run in runs for atoms in run.frames])
            state.passed.append([temperature, self._dynamics.steps, limit])
            self._folder.save()
        return []

    def _is_borne_out(self, temperature: float, limit: float) -> bool:
        """Error bars can be too narrow. So the last labels must have been predicted, and here."""
        errors = [
            self._folder.labelled.get(atoms.info[NUMBER_KEY])
            for atoms in self._state.queue
            if atoms.info["config_type"] == _group(temperature)
        ]
        return max((error for error in errors if error is not None), default=np.inf) <= limit

    def _choose(self, model: Model, frames: Sequence[Atoms]) -> list[Atoms]:
        count = min(max(_BATCH, int(_GROWTH * len(self._folder.labelled))), self._spare)
        if not count:
            return []
        failed = self._folder.path / FAILURES if self._folder.failed else None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ShortPoolWarning)
            chosen = select(frames, count, model=model, train=failed, threads=self._plan.threads)
        chosen, evaluator = [frames[a.info[INDEX_KEY]].copy() for a in chosen], model.evaluator()
        for atoms in chosen:
            structure = atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc
            atoms.arrays[PREDICTION_KEY] = evaluator.compute(*structure, False)[2]
        return chosen

    def _report(self, temperature: float, limit: float, runs: Sequence[Run]) -> None:
        if self._plan.verbose:
            failed = f" and {len(self._folder.failed)} failed" * bool(self._folder.failed)
            print(
                f"{len(self._folder.labelled)} labels{failed}: at {temperature:g} K, within "
                f"{limit:.3g} eV/Å for {min(run.steps for run in runs)} of "
                f"{self._dynamics.steps} steps",
                flush=True,
            )
