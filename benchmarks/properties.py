"""Lattice constant, elastic constants and vacancy energy of one-element models, as Markdown.

    python benchmarks/properties.py potentials/Cu.dace potentials/Si.dace --peers FOLDER

Each model is followed by the MTP of Zuo et al. (2020), FOLDER/<element>_Zuo2020.mtp, if there is
one. Elastic constants are central differences at 0.5 % strain with the atoms relaxed. The vacancy
is relaxed at fixed volume in 3 × 3 × 3 conventional cells.
"""

import argparse
import os
from pathlib import Path

from ase.units import GPa

import deltace
from deltace.properties import cubic_properties

SHARED = Path(os.environ.get("DELTACE_SHARED", Path(__file__).parents[2] / "shared"))
HEADINGS = ["a (Å)", "C11 (GPa)", "C12 (GPa)", "C44 (GPa)", "B (GPa)", "Vacancy (eV)"]


def row(name: str, model: deltace.Model) -> str:
    (element,) = model.elements
    found = cubic_properties(model, element)
    moduli = (found.c11, found.c12, found.c44, found.bulk_modulus)
    cells = [f"{found.lattice_constant:.3f}", *(f"{modulus / GPa:.1f}" for modulus in moduli)]
    name = name.replace("|", r"\|")
    return f"| {' | '.join([element, name, *cells, f'{found.vacancy_energy:.2f}'])} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--peers", type=Path, default=SHARED / "data" / "mtp", metavar="FOLDER")
    arguments = parser.parse_args()
    print(f"| Element | Model | {' | '.join(HEADINGS)} |\n|---|---|{'--:|' * len(HEADINGS)}")
    try:
        for name in arguments.models:
            model = deltace.load(name)
            if len(model.elements) > 1:
                parser.error(f"{name} has more than one element")
            print(row(Path(name).name, model))
            if (peer := arguments.peers / f"{model.elements[0]}_Zuo2020.mtp").is_file():
                print(row("published MTP", deltace.load(peer, model.elements)))
    except deltace.DeltaceError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
