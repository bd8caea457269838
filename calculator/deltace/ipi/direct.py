"""The driver inside i-PI's process, for `<ffdirect>`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ipi.engine.forcefields import FFDirect
from ipi.utils.softexit import softexit

from deltace.arrays import Floats
from deltace.errors import DeltaceError
from deltace.files import PathLike
from deltace.ipi.driver import Driver, Result

_REQUIRED = {"model", "template"}
_OPTIONAL = {"threads", "extras", "charge", "potential", "verbosity"}  # i-PI adds the last


def ffdirect_xml(
    model: PathLike,
    template: PathLike,
    beads: int,
    threads: int | None = None,
    *,
    extras: Sequence[str] = (),
    charge: float | None = None,
    potential: bool = True,
) -> str:
    """The block of i-PI's input that defines the force field "deltace". Options are `Driver`'s."""
    if beads < 1:
        raise DeltaceError(f"there must be at least one bead, not {beads}")
    # To report a fault now, not from inside i-PI.
    Driver(model, template, threads, extras=extras, charge=charge, potential=potential)
    parameters = f"model: {_path_text(model)}, template: {_path_text(template)}"
    if threads is not None:
        parameters += f", threads: {threads}"
    if extras:
        parameters += f", extras: {' '.join(extras)}"
    if charge is not None:
        parameters += f", charge: {float(charge)}"
    if not potential:
        parameters += ", potential: false"
    return (
        '<ffdirect name="deltace">\n'
        "  <pes>custom</pes>\n"
        f"  <pes_path>{_path_text(Path(__file__).with_name('deltace_pes.py'))}</pes_path>\n"
        f"  <parameters>{{ {parameters} }}</parameters>\n"
        f"  <batch_size>{beads}</batch_size>\n"
        "</ffdirect>"
    )


def _path_text(path: PathLike) -> str:
    text = str(Path(path).absolute() if Path(path).is_file() else path)  # or a ready model's name
    # i-PI splits its parameters at commas, and writes them to restart files unescaped.
    if set(text) & set(",{}<>&") or not text.isprintable():
        raise DeltaceError(f"{text}: i-PI's input cannot hold a path with any of , {{ }} < > &")
    return text


class DirectDriver(Driver):
    """Ends i-PI on an error, which would otherwise leave its other threads waiting for ever."""

    def __init__(self, **parameters: Any) -> None:
        try:
            if not _REQUIRED <= parameters.keys() <= _REQUIRED | _OPTIONAL:
                given = ", ".join(key for key in parameters if key != "verbosity") or "none"
                raise DeltaceError(
                    "<parameters> takes model, template and optionally threads, extras, charge and "
                    f"potential; it has {given}"
                )
            if not isinstance(threads := parameters.get("threads"), int | None):
                raise DeltaceError(f"threads must be a whole number, not {threads}")
            if not isinstance(potential := parameters.get("potential", True), bool):
                raise DeltaceError(f"potential must be true or false, not {potential}")
            super().__init__(
                str(parameters["model"]),
                str(parameters["template"]),
                threads,
                extras=str(parameters.get("extras", "")).split(),
                charge=parameters.get("charge"),
                potential=potential,
            )
        except DeltaceError as error:
            sys.exit(f"deltace: error: {error}")
        # Only a polling thread sends off a batch that is not full; without one, i-PI hangs when
        # it asks for fewer forces than <batch_size>. It hands a driver no reference to its owner.
        owner = sys._getframe(1).f_locals.get("self")
        if isinstance(owner, FFDirect) and owner.batch_size > 1:
            owner.threaded = True

    def __call__(
        self, cell: Floats | list[Floats], positions: Floats | list[Floats]
    ) -> Result | list[Result]:
        try:
            return super().__call__(cell, positions)
        except (DeltaceError, MemoryError) as error:
            _stop(error)


def _stop(error: Exception) -> NoReturn:
    """i-PI's soft exit saves the last good step as RESTART, but would report success."""
    print(f"deltace: error: {error}", file=sys.stderr, flush=True)
    if softexit.hard_exit:  # i-PI is the program, and not a library in someone's script
        softexit.register_function(_exit_with_failure)
    softexit.cleanup("bad", "deltace cannot evaluate a structure.")
    sys.exit(1)


def _exit_with_failure() -> NoReturn:
    sys.stdout.flush()
    os._exit(1)
