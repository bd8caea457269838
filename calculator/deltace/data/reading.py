"""From files and ase.Atoms to frames."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ase import Atoms
from ase.io import iread

from deltace.data.frame import Frame
from deltace.data.labels import Labeller, Record
from deltace.data.options import DataOptions
from deltace.errors import DataError
from deltace.files import PathLike

Source = PathLike | Atoms | Frame


def read_frames(
    sources: Source | Iterable[Source], options: DataOptions | Mapping[str, Any] | None = None
) -> list[Frame]:
    """The frames of all sources, in order. Frames pass through unchanged. Raises DataError."""
    if not isinstance(options, DataOptions):
        options = DataOptions.from_mapping(options or {})
    if isinstance(sources, str | os.PathLike | Atoms | Frame):
        sources = [sources]
    frames: list[Frame] = []
    loose = Labeller("structures", options)
    for place, source in enumerate(sources):
        if isinstance(source, Frame):
            frames.append(source)
        elif isinstance(source, Atoms):
            frames.append(loose.frame(_record(source), place))
        else:
            labeller = Labeller(os.fspath(source), options)
            images = iread(os.fspath(source), do_not_split_by_at_sign=True)
            frames += [labeller.frame(_record(atoms), k) for k, atoms in enumerate(images)]
    if not frames:
        raise DataError("there are no frames")
    return frames


def _record(atoms: Atoms) -> Record:
    values = {**atoms.info, **atoms.arrays, **(atoms.calc.results if atoms.calc else {})}
    return Record(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, values)
