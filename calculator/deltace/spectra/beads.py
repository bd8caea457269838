"""Which files are the beads of one path integral."""

import re
from collections.abc import Sequence
from pathlib import Path

from deltace.errors import DataError
from deltace.files import PathLike
from deltace.spectra.trajectories import FileOptions, read_structures

_NUMBERED = re.compile(r"(.*_)(\d+)(\.\D*)")  # as i-PI names them: run.pos_07.xyz


def grouped_into_runs(paths: Sequence[PathLike], options: FileOptions) -> list[list[PathLike]]:
    """Each file by itself, but i-PI's beads together if their names differ in the number alone."""
    runs: dict[object, list[PathLike]] = {}
    for path in paths:
        is_bead = "bead" in next(read_structures(path, options)).info
        parts = _NUMBERED.fullmatch(Path(path).name) if is_bead else None
        key = (Path(path).parent.resolve(), parts[1]) if parts else path
        runs.setdefault(key, []).append(path)
    return list(runs.values())


def require_all_beads(paths: Sequence[PathLike], beads: Sequence[int]) -> None:
    """`beads` are the numbers in i-PI's files. A part of a ring has a spectrum of its own."""
    count = len(beads)
    is_whole = sorted(beads) == list(range(count))
    if parts := _NUMBERED.fullmatch(Path(paths[0]).name):
        digits = len(parts[2])  # i-PI gives as many as the number of beads has
        following = Path(paths[0]).with_name(f"{parts[1]}{count:0{digits}}{parts[3]}")
        is_whole &= len(str(count)) >= digits and not following.exists()
    if not is_whole:
        raise DataError(
            f"{paths[0]}: a path integral needs the file of each of its beads, once, but those "
            f"given are of {', '.join(map(str, sorted(beads)))}"
        )
