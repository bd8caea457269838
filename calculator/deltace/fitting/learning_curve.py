"""Errors on unseen frames against the number of frames fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltace.accuracy import UNITS, measure_errors
from deltace.data import Frame
from deltace.fitting.equations import Columns
from deltace.fitting.stages import Fit, Stages

_HELD_OUT = 0.15  # the share of the training frames, if there is no test set
_POINTS = 6
_FEWEST = 3  # frames


def learning_curve(stages: Stages, fit: Fit, test: Sequence[Frame] | None) -> dict[str, Any]:
    """Refits the weights to nested halves of the data. The basis and the prior stay as they are."""
    training, basis = stages.training, fit.basis
    examples = stages.trusted(training.without_repulsion(training.examples, basis.cutoffs), fit)
    examples = [examples[k] for k in np.random.default_rng(0).permutation(len(examples))]
    held_out = 0 if test else int(np.ceil(_HELD_OUT * len(examples)))
    unseen, examples = test or [item.frame for item in examples[:held_out]], examples[held_out:]
    columns, repulsion = Columns(basis.design_model()), training.repulsion(basis.cutoffs)
    points = []
    for count in sorted(n for k in range(_POINTS) if (n := len(examples) >> k) >= _FEWEST):
        equations = stages.team.equations(columns, examples[:count], "learning curve")
        weights = replace(fit.solution, equations=equations).weights
        weights[:: basis.site_width] += training.offsets
        errors = measure_errors(basis.model(weights, repulsion), unseen, stages.team.threads)
        found = {name: getattr(errors.overall, name) for name in UNITS if name != "stress"}
        points.append({"frames": count} | {name: s.rmse for name, s in found.items() if s})
    return {"on": "test set" if test else "held-out frames", "rmse": points}
