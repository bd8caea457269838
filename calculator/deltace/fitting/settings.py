"""What a user may choose. Whatever is left as None is chosen from the data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, NamedTuple, Self, cast

from ase.data import chemical_symbols

from deltace.data.frame import BORN, DIPOLE, POLARIZABILITY, RESPONSES
from deltace.errors import DeltaceError
from deltace.fitting.examples import KINDS


class Size(NamedTuple):
    """Counts of functions are for a single element; more elements get more."""

    #: The number of radial functions for each l.
    radials: tuple[int, ...]
    learning: int  #: Functions in the basis that learns them.
    atoms: int  #: Of the data, from which they are learned.
    candidates: int  #: Functions that the final ones are chosen from.
    neighbours: int  #: Of an average atom, unless that needs a cutoff outside these:
    cutoffs: tuple[float, float]
    #: The share by which errors must fall, to be worth twice the run time.
    price: float


SIZES = {
    "small": Size((3, 3, 2, 2, 1), 250, 5000, 700, 20, (4.0, 5.2), 0.15),
    "medium": Size((5, 5, 4, 4, 3, 2, 1), 500, 8000, 2400, 36, (4.7, 6.0), 0.05),
    "large": Size((7, 6, 6, 5, 4, 3, 2, 1), 1000, 16000, 4800, 48, (5.3, 6.6), 0.003),
}

TARGETS = (*KINDS, *RESPONSES)
_SPELLINGS = dict.fromkeys(("born", "bec", "becs", "born_charges", "born_effective_charge"), BORN)
_SPELLINGS |= dict.fromkeys(("polarisability", "polarizabilities", "alpha"), POLARIZABILITY)
_SPELLINGS |= dict.fromkeys(("dipoles", "dipole_moment", "mu"), DIPOLE)

MAX_ORDER = 6
CUTOFFS = (1.0, 12.0)  # Å


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/fitting.md describes each setting."""

    size: str = "medium"
    functions: int | None = None
    targets: Sequence[str] | None = None
    cutoff: float | Mapping[str, float] | None = None
    inner: float | Mapping[str, float] | None = None
    order: int | None = None
    degree: float | None = None
    radial_steps: int | None = None
    prior: float = 1.0
    weights: Mapping[str, float] = field(default_factory=dict)
    groups: Mapping[str, float | Mapping[str, float]] = field(default_factory=dict)
    offsets: Mapping[str, float] = field(default_factory=dict)
    robust: bool = True
    repair: bool = True
    learning_curve: bool = False

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            value = getattr(self, name)
            if value is not None or getattr(Settings, name, ()) is not None:
                object.__setattr__(self, name, check(name, value))

    @classmethod
    def from_mapping(cls, table: Mapping[str, Any]) -> Self:
        """From keyword arguments or a TOML table. Unknown keys are errors."""
        for key in table:
            _one_of("a setting", key, [setting.name for setting in fields(cls)])
        return cls(**table)

    def as_dict(self) -> dict[str, Any]:
        """The settings that are not left to the fit."""
        return {name: value for name, value in asdict(self).items() if value not in (None, {})}

    def group_weights(self, group: str, kinds: Sequence[str] = KINDS) -> list[float]:
        """By kind of label; 0 for kinds that are not fitted."""
        given = self.groups.get(group, 1.0)
        return [
            (given.get(kind, 1.0) if isinstance(given, Mapping) else given)
            * (kind in (self.targets or KINDS) and self.weights.get(kind) != 0)
            for kind in kinds
        ]


def _one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    close = get_close_matches(str(value), choices, 1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"
    raise DeltaceError(f"{name} cannot be {value!r}; {hint}")


Check = Callable[[str, Any], Any]


def _between(low: float, high: float, whole: bool = False) -> Check:
    def check(name: str, value: Any) -> float:
        kind = Integral if whole else Real
        if (
            isinstance(value, bool)
            or not isinstance(value, kind)
            or not low <= cast(float, value) <= high
        ):
            noun = "a whole number" if whole else "a number"
            raise DeltaceError(f"{name} must be {noun} from {low:g} to {high:g}, not {value!r}")
        return round(float(value)) if whole else float(value)

    return check


def _table(key_check: Check, value_check: Check) -> Check:
    def check(name: str, table: Any) -> dict[str, Any]:
        if not isinstance(table, Mapping):
            raise DeltaceError(f"{name} must be a table, not {table!r}")
        checked = {key_check(name, k): value_check(f"{name}.{k}", v) for k, v in table.items()}
        if len(checked) < len(table):
            raise DeltaceError(f"{name} names an entry twice: {', '.join(table)}")
        return checked

    return check


def _number_or(table: Check, number: Check) -> Check:
    return lambda name, value: (table if isinstance(value, Mapping) else number)(name, value)


def _element(name: str, value: Any) -> str:
    if (symbol := str(value).strip().capitalize()) not in chemical_symbols[1:]:
        raise DeltaceError(f"{name}: {value!r} is not a chemical symbol")
    return symbol


def _pair(name: str, value: Any) -> str:
    if len(parts := str(value).split("-")) != 2:
        raise DeltaceError(f'{name}: write a pair of elements like "H-O", not {value!r}')
    return "-".join(sorted((_element(name, part) for part in parts), key=chemical_symbols.index))


def _kind(name: str, value: Any) -> str:
    word = value.strip().lower().replace("-", "_") if isinstance(value, str) else None
    known = _SPELLINGS.get(word or "", word)
    return _one_of(f"a label in {name}", known if known in TARGETS else value, TARGETS)


def _targets(name: str, value: Any) -> list[str]:
    if not value or not isinstance(value, Sequence):
        raise DeltaceError(f"{name} must be a list of {', '.join(TARGETS)}, not {value!r}")
    words = [value] if isinstance(value, str) else value
    return list(dict.fromkeys(_kind(name, word) for word in words))


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise DeltaceError(f"{name} must be true or false, not {value!r}")
    return value


_WEIGHT, _CUTOFF, _INNER = _between(0, 1e6), _between(*CUTOFFS), _between(0.1, 5)
_CHECKS: dict[str, Check] = {
    "size": lambda name, value: _one_of(name, value, list(SIZES)),
    "functions": _between(1, 1e7, whole=True),
    "targets": _targets,
    "cutoff": _number_or(_table(_pair, _CUTOFF), _CUTOFF),
    "inner": _number_or(_table(_pair, _INNER), _INNER),
    "order": _between(1, MAX_ORDER, whole=True),
    "degree": _between(2, 40),
    "radial_steps": _between(0, 100, whole=True),
    "prior": _between(1e-6, 1e6),
    "weights": _table(_kind, _WEIGHT),
    "groups": _table(lambda _, group: str(group), _number_or(_table(_kind, _WEIGHT), _WEIGHT)),
    "offsets": _table(_element, _between(-1e7, 1e7)),
    "robust": _switch,
    "repair": _switch,
    "learning_curve": _switch,
}
