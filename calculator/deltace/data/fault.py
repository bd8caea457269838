"""What the check of labels has found, in words."""

from collections.abc import Sequence
from typing import NamedTuple

from deltace.data.probe import Case


class Fault(NamedTuple):
    source: str
    finding: str
    options: str  #: Those that mend it, if any.
    groups: str = ""  #: Those at fault, in words, unless the whole file is.


def fault_in(
    part: Sequence[Case], cases: Sequence[Case], labels: str, finding: str, options: str
) -> Fault:
    """Names the part's groups, unless the fault is the whole file's."""
    first = part[0].frame
    groups = sorted({case.frame.group for case in part})
    in_file = {case.frame.group for case in cases if case.frame.source == first.source}
    named = f"the group{'s' * (len(groups) > 1)} {', '.join(groups[:5])}{', …' * (len(groups) > 5)}"
    named = named if len(groups) < len(in_file) else ""
    whose = f"the {labels} of {named}" if named else f"the {labels}"
    if len(part) == 1:
        whose += f" (frame {first.index})"
    return Fault(first.source, f"{whose} {finding}", options, named)


def times(factor: float) -> str:
    rounded = float(f"{factor:.2g}")
    return f"about {rounded:,.0f} times" if abs(rounded) >= 10 else f"about {rounded:g} times"
