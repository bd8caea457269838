"""The calculators of an NEB's images, which are evaluated together."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from ase import Atoms

from deltace import _core
from deltace.calculator import Calculator
from deltace.many import ON_REQUEST, State, add_responses, evaluate_states, state_of, system_of

_Member = tuple[int, "ImageCalculator", State]


class ImageCalculator(Calculator):
    """Belongs to one image of a band, and shares the evaluators of the calculator that made it."""

    def __init__(self, parent: Calculator, band: list[Atoms]) -> None:
        vars(self).update(parent.__getstate__(), _parent=parent, _band=band)
        self._parent: Calculator
        self._band: list[Atoms]
        self.reset()

    @property
    def _evaluator(self) -> _core.Evaluator:
        return self._parent._evaluator

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] | None = None,
        system_changes: Sequence[str] = (),
    ) -> None:
        wanted = set(properties or self.implemented_properties[:1])
        members = [
            (index, image.calc, state_of(image, self._reads_charge))
            for index, image in enumerate(self._band)
            if isinstance(image.calc, ImageCalculator) and image.calc._parent is self._parent
        ]
        if self._responses.field is not None or "dipole" in wanted:
            self._follow_the_band(members)
        if wanted - ON_REQUEST:
            self._evaluate([member for member in members if member[1]._lacks_energy(member[2])])
        # Left over: a structure from outside the band, or a property that needs a call of its own.
        is_known = atoms is not None and self._state == state_of(atoms, self._reads_charge)
        if not (is_known and self.results.keys() >= wanted):
            super().calculate(atoms, properties, system_changes)

    def _lacks_energy(self, state: State) -> bool:
        return self._state != state or "energy" not in self.results

    def _evaluate(self, members: Sequence[_Member]) -> None:
        if not members:
            return
        labels, _, states = zip(*members, strict=True)
        results = evaluate_states(self._parent._many_evaluator, states, labels, self._guard)
        for (label, calculator, state), result in zip(members, results, strict=True):
            if self._responses.field is not None:
                add_responses(result, self._responses, state, calculator._branch, label)
            if calculator._state != state:
                calculator.atoms = None
            calculator._state = state
            calculator.results.update(result)

    def _follow_the_band(self, members: Sequence[_Member]) -> None:
        """Each image continues the one before, so that wrapping puts no step in the band."""
        branch = None
        for _, calculator, state in members:
            branch = copy(branch or calculator._branch)
            self._responses.placed(system_of(state), branch, needs_dipole=False)
            if not np.array_equal(branch.shifts, calculator._branch.shifts):
                calculator.atoms = None
            calculator._branch = branch
