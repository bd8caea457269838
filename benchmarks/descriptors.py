"""Times deltace.Describer beside featomic and DScribe on the SOAP power spectrum, on one thread.

Needs `pip install featomic dscribe`.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["RAYON_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import featomic
import numpy as np
from ase import Atoms
from ase.build import bulk, molecule
from descriptor_peers import featomic_hypers, kernel, mismatch
from dscribe.descriptors import SOAP
from interfaces import best_seconds

import deltace

BASIS = {"cutoff": 5.0, "width": 0.5, "radial": 8, "angular": 6}
#: The three use different radial functions, so they agree only where those are nearly complete.
CONVERGED = BASIS | {"radial": 14}
TOLERANCE = 5e-3
TARGET = 5
DSCRIBE_PADDING = BASIS["width"] * np.sqrt(-2 * np.log(1e-3))  # which it adds to its cutoff


def molecules(symbols: str, atoms: int) -> list[Atoms]:
    """With the shape of ethanol."""
    rng, shape = np.random.default_rng(0), molecule("CH3CH2OH").positions
    return [Atoms(symbols, shape + 0.05 * rng.normal(size=shape.shape)) for _ in range(atoms // 9)]


def crystal(symbols: str, atoms: int) -> list[Atoms]:
    rng = np.random.default_rng(0)
    cell = bulk("Cu", cubic=True).repeat(round((atoms / 4) ** (1 / 3)))
    cell.rattle(0.1, rng=rng)
    cell.symbols = rng.permutation(np.resize(Atoms(symbols).numbers, len(cell)))
    return [cell]


CASES: dict[str, Callable[[int], list[Atoms]]] = {
    "C9": partial(molecules, "C9"),
    "ethanol": partial(molecules, "CCOHHHHHH"),
    "Cu": partial(crystal, "Cu"),
    "CuNiCoFe": partial(crystal, "CuNiCoFe"),
}


def power_spectrum(features: deltace.Descriptors) -> np.ndarray:
    return features * (features.labels["order"] == 2)


def check_featomic(structures: list[Atoms]) -> float:
    """The kernel between atoms, and the gradient of the sum of its diagonal."""
    calculator = featomic.SoapPowerSpectrum(**featomic_hypers(**CONVERGED))
    tensor = calculator.compute(structures, gradients=["positions"])
    tensor = tensor.keys_to_samples("center_type")
    block = tensor.keys_to_properties(["neighbor_1_type", "neighbor_2_type"]).block()
    unit = (4 * np.pi * BASIS["width"] ** 2) ** 1.5  # its Gaussians have unit norm
    values, gradient = block.values / unit, block.gradient("positions")
    samples, systems, atoms = gradient.samples.values.T
    expected, found = np.zeros((2, len(values), 3))
    moved = systems * len(structures[0]) + atoms
    np.add.at(expected, moved, np.einsum("pac,pc->pa", gradient.values, values[samples]) / unit)

    features = deltace.describe(structures, position_gradients=True, **CONVERGED)
    ours, (centres, moved) = power_spectrum(features), features.pairs.T
    np.add.at(found, moved, np.einsum("pac,pc->pa", features.position_gradients, ours[centres]))
    return max(mismatch(kernel(ours), kernel(values)), mismatch(found, expected))


def check_dscribe() -> float:
    """Normalised kernels in a molecule that is smaller than the cutoff, which DScribe does not
    taper. Each centre is taken out, since DScribe would count it as a neighbour."""
    (atoms,), count, ls = molecules("C9", 9), 12, BASIS["angular"] + 1
    soap = SOAP(species=["C"], r_cut=5, n_max=count, l_max=ls - 1, sigma=BASIS["width"])
    theirs = np.vstack(
        [soap.create(atoms[np.arange(9) != k], atoms.positions[[k]]) for k in range(9)]
    )
    first, second = np.triu_indices(count)
    theirs *= np.tile(np.where(first == second, 1, np.sqrt(2)), ls)
    ours = kernel(power_spectrum(deltace.describe(atoms, **CONVERGED)))
    return mismatch(ours / ours.max(), kernel(theirs) / kernel(theirs).max())


def microseconds_per_atom(structures: list[Atoms], gradients: bool) -> list[float]:
    """For deltace, featomic and DScribe. All see the same neighbours, and none times its set-up."""
    elements, size = sorted(set(structures[0].symbols)), len(structures[0])
    ours = deltace.Describer(elements=elements, threads=1, **BASIS)
    spectrum = featomic.SoapPowerSpectrum(**featomic_hypers(**BASIS))
    soap = SOAP(
        species=elements,
        r_cut=BASIS["cutoff"] - DSCRIBE_PADDING,
        n_max=BASIS["radial"],
        l_max=BASIS["angular"],
        sigma=BASIS["width"],
        periodic=structures[0].pbc.all(),
    )
    assert soap.get_number_of_features() == (ours.labels["order"] == 2).sum()
    derivatives = partial(soap.derivatives, method="analytical", attach=True)
    is_offered = not (gradients and soap.periodic)  # there DScribe has only finite differences
    times = [
        best_seconds(partial(ours, structures, position_gradients=gradients), 5),
        best_seconds(partial(spectrum.compute, structures, gradients=["positions"] * gradients), 2),
        best_seconds(partial(derivatives if gradients else soap.create, structures), 2)
        if is_offered
        else np.nan,
    ]
    return [1e6 * time / size / len(structures) for time in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"of {', '.join(CASES)}")
    parser.add_argument("--atoms", type=int, default=2048, help="an eighth as many with gradients")
    arguments = parser.parse_args()
    differences = [check_dscribe(), *(check_featomic(CASES[name](32)) for name in arguments.cases)]
    print(
        f"Kernels differ by {differences[0]:.1e} (DScribe), {max(differences[1:]):.1e} (featomic)"
    )
    if not np.max(differences) < TOLERANCE:
        sys.exit("the results do not agree")

    print("| µs/atom | Atoms | deltace | featomic | DScribe | Ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name in arguments.cases:
        for gradients in (False, True):
            structures = CASES[name](arguments.atoms // (8 if gradients else 1))
            times = microseconds_per_atom(structures, gradients)
            ratios.append(np.nanmin(times[1:]) / times[0])
            cells = " | ".join(f"{x:,.1f}".replace("nan", "–") for x in [*times, ratios[-1]])
            size = f"{len(structures)} × {len(structures[0])}"
            print(f"| {name}{', gradients' * gradients} | {size} | {cells} |", flush=True)
    if min(ratios) < TARGET:
        sys.exit(f"a ratio is below the target of {TARGET}")


if __name__ == "__main__":
    main()
