"""From files and ase.Atoms to frames."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ase import Atoms

from deltace.data.ase_formats import record_of
from deltace.data.formats import open_records
from deltace.data.frame import LABELS, LOOSE_SOURCE, RESPONSES, Frame, grouped
from deltace.data.labels import Labeller
from deltace.data.options import DataOptions
from deltace.data.sum_rules import with_born_order
from deltace.errors import DataError
from deltace.files import PathLike
from deltace.text import printable

Source = PathLike | Atoms | Frame

_MOST_FILES_LISTED = 8


def read_frames(
    sources: Source | Iterable[Source], options: DataOptions | Mapping[str, Any] | None = None
) -> list[Frame]:
    """The frames of all sources, in order. Frames pass through unchanged. Raises DataError."""
    if not isinstance(options, DataOptions):
        options = DataOptions.from_mapping(options or {})
    if isinstance(sources, str | os.PathLike | Atoms | Frame) or not isinstance(sources, Iterable):
        sources = [sources]
    frames: list[Frame] = []
    loose = None
    for place, source in enumerate(sources):
        if isinstance(source, Frame):
            frames.append(source)
        elif isinstance(source, Atoms):
            loose = loose or Labeller(LOOSE_SOURCE, options)
            with blaming(lambda: f"{LOOSE_SOURCE}, frame {place}"):  # noqa: B023
                frames.append(loose.frame(record_of(source), place))
        elif isinstance(source, str | os.PathLike):
            frames += _read_file(os.fspath(source), options)
        else:
            raise DataError(f"data must be paths or ase.Atoms, not {type(source).__name__}")
    if loose:
        with blaming(lambda: LOOSE_SOURCE):
            loose.finish()
    if not frames:
        raise DataError("there are no frames")
    return with_born_order(frames)


def require_readable(frames: Iterable[Frame], labels: Collection[str]) -> None:
    """Raises the DataError of the first of these responses that could not be read."""
    for frame in frames:
        for reading in frame.conventions.responses:
            if reading.fault and reading.label in labels:
                raise DataError(printable(f"{frame.origin}: {reading.fault}"))


def responses_in(frames: Sequence[Frame]) -> list[str]:
    """Those that some frame has, readable or not."""
    return [label for label in RESPONSES if any(frame.reading(label) for frame in frames)]


@contextmanager
def blaming(origin: Callable[[], str]) -> Iterator[None]:
    """Puts the origin before any error. ASE's readers meet a damaged file with all kinds."""
    try:
        yield
    except DataError as error:
        raise DataError(printable(f"{origin()}: {error}")) from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error!s:.200}"
        raise DataError(printable(f"{origin()}: cannot be read ({cause})")) from error


def _read_file(name: str, options: DataOptions) -> list[Frame]:
    frames: list[Frame] = []
    with blaming(lambda: name):
        records, options = open_records(name, options)
    labeller = Labeller(name, options)
    with blaming(lambda: f"{name}, frame {len(frames)}"):
        for record in records:
            frames.append(labeller.frame(record, len(frames)))
    with blaming(lambda: name):
        if not frames:
            raise DataError("it holds no frames")
        labeller.finish()
    return frames


def _response_words(frames: Sequence[Frame], label: str) -> str:
    readings = Counter(
        frame.reading(label) for frame in frames if getattr(frame, label) is not None
    )
    origins = [
        (f' from "{r.key}"' if r.key not in (label, None) else "")
        + (f" {r.manner}" if r.manner else "")
        + " (assumed)" * r.is_assumed
        for r in readings
        if r
    ]
    share = f" in {readings.total()}" * (readings.total() < len(frames))
    return label + ",".join(origins) + share if readings else f"no {label}"


def describe_frames(frames: Sequence[Frame], responses: Collection[str] = ()) -> str:
    """A line for each source, with the keys that its labels came from, and these responses."""
    sources = grouped(frames, lambda frame: frame.source)
    if len(sources) > _MOST_FILES_LISTED:
        sources = {f"{len(sources)} files": list(frames)}
    lines = []
    for source, part in sources.items():
        words = [f"{len(part)} frame{'s' * (len(part) > 1)}, {sum(map(len, part))} atoms"]
        has_potential = any(getattr(f, label) is not None for f in part for label in LABELS)
        for place, label in enumerate(LABELS if has_potential or not responses else ()):
            keys = Counter(f.conventions.keys[place] for f in part if getattr(f, label) is not None)
            named = ", ".join(f'"{key}"' for key in keys if key)
            words.append(label + (f" from {named}" if {*keys} - {label, None} else ""))
            if not keys:
                words[-1] = f"no {label}"
            elif keys.total() < len(part):
                words[-1] += f" in {keys.total()}"
        words += [_response_words(part, label) for label in RESPONSES if label in responses]
        if responses and (charged := sum(frame.charge != 0 for frame in part)):
            words.append(f"a total charge in {charged}")
        lines.append(printable(f"{source}: {'; '.join(words)}"))
    return "\n".join(lines)
