"""Many structures in one call of the core."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms

from deltace import _core

State = tuple[bytes, bytes, bytes, bytes]
Results = dict[str, Any]


def state_of(atoms: Atoms) -> State:
    """All that results depend on. Comparing bytes is far quicker than ASE's own comparison."""
    arrays = atoms.arrays
    return (
        np.asarray(arrays["numbers"], np.int64).tobytes(),
        np.asarray(arrays["positions"], float).tobytes(),
        atoms.cell.array.tobytes(),
        atoms.pbc.tobytes(),
    )


def evaluate_states(
    evaluator: _core.ManyEvaluator, states: Sequence[State], labels: Sequence[int]
) -> list[Results]:
    """ASE's results for one or more structures. An error names a structure by its label."""
    numbers, positions, cells, pbc = zip(*states, strict=True)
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
