"""The file that i-PI's `<pes_path>` names. i-PI imports it as a top-level module."""

from deltace.ipi.direct import DirectDriver

__DRIVER_NAME__ = "deltace"
__DRIVER_CLASS__ = DirectDriver.__name__
