"""Finding, building and checking the LAMMPS plugin, and running LAMMPS from Python.

PyPI's `lmp` imports this module at every start, so it imports next to nothing.
"""

from importlib.util import find_spec
from pathlib import Path

LOADER = "deltaceplugin.so"
PAIR_LIBRARY = "libdeltace_pair.so"


def plugin_folder() -> str:
    """The `lammps.plugins` entry point. It never fails: `lmp` skips a folder that is missing."""
    # In an editable install, the compiled files are not beside this one.
    core = find_spec("deltace._core")
    package = Path(core.origin).parent if core and core.origin else Path(__file__).parents[1]
    return str(package / "lammps_plugin")
