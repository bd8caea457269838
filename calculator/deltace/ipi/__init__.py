"""Forces for i-PI: in its own process, or over a socket."""

from importlib.util import find_spec

from deltace.errors import DeltaceError

if find_spec("ipi") is None:
    raise DeltaceError("i-PI is not installed: deltace's `ipi` extra brings it")

from deltace.ipi.client import run_client
from deltace.ipi.direct import ffdirect_xml
from deltace.ipi.driver import Driver

__all__ = ["Driver", "ffdirect_xml", "run_client"]
