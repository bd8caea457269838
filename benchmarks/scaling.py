"""Strong and weak scaling of LAMMPS: measured on the cores at hand, and modelled beyond them.

A periodic box of n atoms on one rank has the halo of a domain of n atoms, and packs and unpacks it
alike. The model takes that measured step, and adds the network's time for that measured halo.
"""

import argparse
import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ase import Atoms
from cases import find_cases
from lammps_timing import FROZEN, deltace_commands, step_time

import deltace
from deltace.lammps.frames import single_point, write_structure
from deltace.lammps.running import run_script
from deltace.threads import thread_count

MESSAGES = 12  # positions out and forces back, across six faces
BYTES_PER_GHOST = 48
DOMAINS = (32_768, 4096, 512, 64)


def halo_size(atoms: Atoms, elements: list[str], commands: str) -> float:
    with TemporaryDirectory() as folder:
        structure = write_structure(atoms, Path(folder, "structure.data"), elements)
        output = run_script(f"units metal\n{structure}\n{commands}\nrun 0", folder)
    return float(re.findall(r"Nghost: +(\S+)", output)[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", default="Si-4-16", help="as for peers.py")
    parser.add_argument("--latency", type=float, default=2.0, help="of a message, in µs")
    parser.add_argument("--bandwidth", type=float, default=1.0, help="of one rank, in GB/s")
    arguments = parser.parse_args()
    case = find_cases([arguments.case])[0]
    pair = deltace_commands(case.convert(), case.elements)
    timed = partial(step_time, elements=case.elements, commands=f"{pair}\n{FROZEN}")

    atoms = case.structure(4096)
    forces, alone = deltace.Calculator(case.model_path).get_forces(atoms), timed(atoms)
    print("| Ranks | Strong efficiency, measured | Weak efficiency, measured |\n|--:|--:|--:|")
    for ranks in (2**power for power in range(1, thread_count(None).bit_length())):
        found = single_point(atoms, pair, case.elements, ranks=ranks).forces
        np.testing.assert_allclose(found, forces, atol=1e-9)
        strong, weak = (timed(at, ranks=ranks) for at in (atoms, atoms.repeat((ranks, 1, 1))))
        print(f"| {ranks} | {alone / strong / ranks:.0%} | {alone / weak / ranks:.0%} |")

    print(
        "\n| Atoms a rank | Halo, measured | Step, µs, measured | Network, µs, modelled "
        "| Weak efficiency, modelled | Strong efficiency, modelled |\n|--:|--:|--:|--:|--:|--:|"
    )
    best = None
    for domain in map(case.structure, DOMAINS):
        halo, step = halo_size(domain, case.elements, pair), timed(domain) * len(domain)
        best = best or step / len(domain)
        network = MESSAGES * arguments.latency + BYTES_PER_GHOST * halo / 1e3 / arguments.bandwidth
        total = step + network
        print(
            f"| {len(domain):,} | {halo:,.0f} | {step:,.0f} | {network:.0f} "
            f"| {step / total:.0%} | {best * len(domain) / total:.0%} |"
        )


if __name__ == "__main__":
    main()
