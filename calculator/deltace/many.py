"""Many structures in one call of the core."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from ase import Atoms

from deltace import _core
from deltace.arrays import cell_volume
from deltace.branches import Branch, System
from deltace.error_bars import ERRORS, ErrorBars, Guard
from deltace.errors import StructureError
from deltace.responses import NEEDS, Responses, total_charge

State = tuple[bytes, bytes, bytes, bytes, float]
Results = dict[str, Any]
_MOST_BYTES = 50_000_000
ON_REQUEST = frozenset([*NEEDS, *ERRORS])  #: Properties that do not come with the energy.


def state_of(atoms: Atoms, reads_charge: bool) -> State:
    """All that results depend on. Comparing bytes is far quicker than ASE's own comparison."""
    arrays = atoms.arrays
    return (
        np.asarray(arrays["numbers"], np.int64).tobytes(),
        np.asarray(arrays["positions"], float).tobytes(),
        atoms.cell.array.tobytes(),
        atoms.pbc.tobytes(),
        total_charge(atoms.info) if reads_charge else 0.0,
    )


def system_of(state: State) -> System:
    numbers, positions, cell, pbc, charge = state
    return System(
        np.frombuffer(numbers, np.int64),
        np.frombuffer(positions).reshape(-1, 3),
        np.frombuffer(cell).reshape(3, 3),
        np.frombuffer(pbc, bool),
        charge,
    )


def portions(states: Iterable[State], most: int) -> Iterator[list[State]]:
    """Runs of at most so many states, which also end once they hold _MOST_BYTES of positions."""
    portion, size = [], 0
    for state in states:
        portion.append(state)
        size += len(state[1])
        if len(portion) == most or size >= _MOST_BYTES:
            yield portion
            portion, size = [], 0
    if portion:
        yield portion


def evaluate_states(
    evaluator: _core.ManyEvaluator, states: Sequence[State], labels: Sequence[int], guard: Guard
) -> list[Results]:
    """ASE's results for one or more structures. An error names a structure by its label."""
    numbers, positions, cells, pbc, _ = zip(*states, strict=True)
    counts = np.fromiter(map(len, numbers), np.int64) // np.dtype(np.int64).itemsize
    vectors = np.frombuffer(b"".join(cells)).reshape(-1, 3, 3)
    energy, energies, forces, virials = evaluator.compute(
        counts,
        np.frombuffer(b"".join(numbers), np.int64),
        np.frombuffer(b"".join(positions)),
        vectors,
        np.frombuffer(b"".join(pbc), bool),
        labels,
    )
    guard.report(evaluator.departure)
    with np.errstate(all="ignore"):
        volumes = np.abs(np.linalg.det(vectors))
        stresses = virials / -volumes[:, None]
    ends = np.cumsum(counts)
    results = [
        {
            "energy": value,
            "free_energy": value,
            "energies": energies[start:end],
            "forces": forces[start:end],
            "stress": stress,
        }
        for value, start, end, stress in zip(
            energy.tolist(), (ends - counts).tolist(), ends.tolist(), stresses, strict=True
        )
    ]
    for index in np.flatnonzero(~(volumes > 0)).tolist():
        del results[index]["stress"]
    return results


def add_responses(
    results: Results,
    responses: Responses,
    state: State,
    branch: Branch,
    label: int,
    names: Collection[str] = (),
) -> None:
    """Complete one structure's results with the field's part, and the named responses."""
    system = system_of(state)
    with _naming(label):
        if results and responses.field is not None:
            responses.add_field(results, system, branch, cell_volume(system.cell))
        if names:
            found = responses.compute(system, branch, names)
            for name in names:
                results[name] = found[name]


def add_error_bars(
    results: Results, error_bars: ErrorBars, state: State, label: int, names: Collection[str]
) -> None:
    with _naming(label):
        found = error_bars.compute(system_of(state))
    results |= {name: found[name] for name in names}


@contextmanager
def _naming(label: int) -> Iterator[None]:
    try:
        yield
    except StructureError as error:
        raise StructureError(f"structure {label}: {error}") from None
