"""`deltace.select`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from ase import Atoms
from threadpoolctl import threadpool_limits

from deltace.data import DataOptions
from deltace.errors import DataError, DeltaceError
from deltace.files import PathLike
from deltace.fitting.signatures import fitted_among
from deltace.loading import load
from deltace.model import Model
from deltace.selection.cur import Cur
from deltace.selection.farthest import Farthest
from deltace.selection.gain import Gain
from deltace.selection.points import DescriptorSpace
from deltace.selection.pool import Pool, Sources
from deltace.threads import thread_count

METHODS = ("gain", "fps", "cur")

_ROUND = 32  # frames that are chosen from one shortlist

#: The next frames, of which there are at most so many.
Chooser = Callable[[Farthest, int], list[int]]


def select(
    pool: Sources,
    count: int,
    *,
    model: Model | PathLike | None = None,
    method: str | None = None,
    train: Sources | None = None,
    data: DataOptions | Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> list[Atoms]:
    """The frames that are most worth a label, the best first.

    Parameters
    ----------
    pool : path, ase.Atoms, or an iterable of those
        It is read once, and needs no labels.
    count : int
        Copies of a frame count once; if the pool has fewer others, a warning says so.
    model : Model or path, optional
    method : "gain", "fps" or "cur", optional
        By default information gain if the model has error bars, and else farthest points.
    train : as `pool`, optional
        Frames that you already have. A model knows those that it was fitted to.
    data : dict, optional
        The format, element names and units of the files; see docs/data.md.
    threads : int, optional
        By default OMP_NUM_THREADS, or all available cores if that is not set.

    Returns
    -------
    list of ase.Atoms
        Copies, whose `info` also has `selected_from` and `selected_index`.
    """
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise DeltaceError(f"the count must be a positive whole number, not {count!r}")
    options = data if isinstance(data, DataOptions) else DataOptions.from_mapping(data or {})
    model = model if model is None or isinstance(model, Model) else load(model)
    if model and not options.elements and len(model.elements) == 1:
        options = replace(options, elements=model.elements)
    method, threads = _method(method, model), thread_count(threads)
    choose: Chooser = Cur().choose if method == "cur" else Farthest.ahead

    with TemporaryFile() as first, TemporaryFile() as second, threadpool_limits(threads):
        frames, known = Pool(first, options), Pool(second, options)
        known.extend(() if train is None else train)
        frames.extend(pool)
        fitted: list[int] = []
        if not len(frames):
            raise DataError("the pool holds no frames")
        if model and method == "gain":
            gain = Gain(model, frames)
            farthest, choose = Farthest(gain.points(frames)), gain.choose
            farthest.cover(np.zeros_like(farthest.coordinates[:1]))
            farthest.cover(gain.points(known).coordinates)
            for index in range(len(known)):
                gain.label(known[index])
            fitted = fitted_among(model, (frames[index] for index in range(len(frames))))
            farthest.cover(farthest.coordinates[fitted])
            for index in fitted:
                gain.remember(frames[index])
        else:
            space = DescriptorSpace(frames, known, threads)
            farthest = Farthest(space.points(frames))
            farthest.cover(space.points(known).coordinates)
        chosen = _in_rounds(choose, farthest, count)
        if len(chosen) < count:
            new = " that are new" * bool(len(known) or fitted)
            found = f"the pool has only {len(chosen)} distinct frames{new}, of {len(frames)} in all"
            warnings.warn(found, ShortPoolWarning, stacklevel=2)
        return [frames.atoms(index) for index in chosen]


class ShortPoolWarning(UserWarning):
    """Fewer frames were chosen than asked for."""


def _method(method: str | None, model: Model | None) -> str:
    has_error_bars = bool(model and model.has_error_bars)
    if method is None:
        if model and not has_error_bars:
            warnings.warn(
                "the model has no error bars, as only those fitted by this version do; "
                "taking the farthest points instead",
                stacklevel=3,
            )
        return "gain" if has_error_bars else "fps"
    if method not in METHODS:
        raise DeltaceError(f"the method cannot be {method!r}; choose from {', '.join(METHODS)}")
    if method == "gain" and not has_error_bars:
        raise DeltaceError("the method gain needs a model with error bars, as `deltace fit` makes")
    if method != "gain" and model:
        raise DeltaceError(f"the method {method} uses no model; give its training data as train")
    return method


def _in_rounds(choose: Chooser, farthest: Farthest, count: int) -> list[int]:
    chosen: list[int] = []
    while len(chosen) < count and (more := choose(farthest, min(_ROUND, count - len(chosen)))):
        farthest.cover(farthest.coordinates[more])
        chosen += more
    return chosen
