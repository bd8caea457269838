"""The ready-made potentials that are installed with the package."""

from pathlib import Path

from deltace import _core
from deltace.errors import ModelError


def shipped_potentials() -> dict[str, Path]:
    folder = Path(_core.__file__).with_name("potentials")
    return {path.stem: path for path in sorted(folder.glob("*.dace"))}


def potential_path(name: str) -> Path:
    """The file of a ready-made potential, such as "Cu", for programs that need a path."""
    if name not in (known := shipped_potentials()):
        raise ModelError(f"there is no ready-made potential {name!r}; there are {', '.join(known)}")
    return known[name]
