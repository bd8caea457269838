"""What a fit prints and stores about itself."""

from collections.abc import Mapping, Sequence
from typing import Any

from deltace.accuracy import measure_errors
from deltace.data import Frame
from deltace.fitting.stages import Fit
from deltace.fitting.team import Team
from deltace.model import Model


def basis_choices(fit: Fit) -> dict[str, Any]:
    basis, solution = fit
    pairs = basis.pairs
    used = solution.weights.reshape(basis.elements, -1)[:, basis.first_many :] != 0
    determined = round(solution.determined.sum())
    return {
        "cutoff": pairs.by_name(basis.cutoffs),
        "inner": pairs.by_name(pairs.inner),
        "order": int(basis.many.powers[used.any(axis=0)].sum(axis=1).max(initial=1)),
        "degree": round(basis.many.degree, 2),
        "functions": dict(zip(pairs.symbols, (1 + used.sum(axis=1)).tolist(), strict=True)),
        "prior": f"leaves {determined} of {len(solution.columns)} weights to the data",
    }


def in_words(choices: Mapping[str, Any]) -> str:
    """A line for each choice."""
    return "\n".join(f"{name:11}{_value_in_words(value)}" for name, value in choices.items())


def _value_in_words(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_value_in_words(entry)}" for name, entry in value.items())
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def reported_errors(model: Model, name: str, frames: Sequence[Frame], team: Team) -> dict[str, Any]:
    """Prints the table for a named set, and returns it for the metadata."""
    measured = measure_errors(model, frames, team.threads)
    team.say(f"\nErrors on the {name} set\n{measured}\n{measured.outlier_text()}".rstrip())
    return measured.as_dict()
