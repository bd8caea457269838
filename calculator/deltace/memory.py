"""How much memory there is."""

import os
from pathlib import Path


def memory_limit() -> int:
    """Bytes: the machine's, or less in a container or a batch job."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    group = Path("/sys/fs/cgroup/memory.max")
    text = group.read_text().strip() if os.access(group, os.R_OK) else ""
    return min(limit, int(text)) if text.isdecimal() else limit
