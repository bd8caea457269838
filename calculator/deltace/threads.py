"""How many threads to use."""

import os
from numbers import Integral

from deltace.errors import DeltaceError


def thread_count(threads: int | None) -> int:
    """`threads` if given, else OMP_NUM_THREADS if set, else the cores that this process may use."""
    if threads is not None:
        if not isinstance(threads, Integral) or threads < 1:
            raise DeltaceError(f"threads must be a positive whole number, not {threads!r}")
        return int(threads)
    if setting := os.environ.get("OMP_NUM_THREADS", "").strip():
        outermost = setting.split(",")[0].strip()
        if not outermost.isdecimal() or int(outermost) < 1:
            raise DeltaceError(f"OMP_NUM_THREADS must be a positive whole number, not {setting!r}")
        return int(outermost)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
