"""`deltace spectrum`: infrared and Raman spectra, as a table and a plot."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import deque
from pathlib import Path

from deltace.errors import DeltaceError, StructureError
from deltace.files import check_output
from deltace.loading import load
from deltace.model import Model
from deltace.spectra import harmonic_spectrum, md_spectrum, record
from deltace.spectra.beads import grouped_into_runs
from deltace.spectra.harmonic import FMAX
from deltace.spectra.options import checked_temperature, own_calculator
from deltace.spectra.power import WINDOWS
from deltace.spectra.recording import require_distinct
from deltace.spectra.results import (
    RESOLUTION,
    TABLE_FILE,
    checked_laser,
    checked_resolution,
    image_kind,
)
from deltace.spectra.trajectories import NO_CELL, FileOptions, read_structures
from deltace.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    ways = parser.add_subparsers(required=True, dest="way", metavar="WAY")
    summary = "from the normal modes of a molecule, or of a crystal at Γ"
    harmonic = ways.add_parser("harmonic", help=summary, description=f"A spectrum {summary}.")
    _add_shared(harmonic, 1, "STRUCTURE", "a file that ASE reads; its last frame is used")
    harmonic.add_argument("--relax", action="store_true", help="go to the nearest minimum first")
    harmonic.add_argument(
        "--fmax", type=float, default=FMAX, help="the largest force, in eV/Å (default: %(default)g)"
    )
    harmonic.add_argument(
        "--allow-imaginary", action="store_true", help="list imaginary frequencies as negative"
    )

    summary = "from classical or path-integral dynamics"
    md = ways.add_parser("md", help=summary, description=f"A spectrum {summary}.")
    _add_shared(md, "+", "TRAJECTORY", "independent runs, or all of i-PI's files of beads")
    md.add_argument("--temperature", type=float, required=True, metavar="K", help="of the runs")
    md.add_argument("--interval", type=float, metavar="FS", help="the time between frames")
    md.add_argument(
        "--timestep", type=float, metavar="FS", help="that of one step, for files with step numbers"
    )
    md.add_argument("--skip", type=int, default=0, metavar="FRAMES", help="at each file's start")
    md.add_argument("--beads", action="store_true", help="the files are the beads of one run")
    md.add_argument("--window", choices=WINDOWS, default="hann", help="default: %(default)s")
    md.add_argument("--laser", type=float, metavar="NM", help="also list the Raman cross section")
    md.add_argument(
        "--no-check-sampling",
        dest="check_sampling",
        action="store_false",
        help="accept frames that are too far apart for the fastest vibration",
    )


def _add_shared(parser: ArgumentParser, count: int | str, files: str, about: str) -> None:
    parser.add_argument("model", metavar="MODEL", help="with a dipole, a polarizability or both")
    parser.add_argument("files", metavar=files, nargs=count, help=about)
    parser.add_argument("-o", "--output", required=True, metavar="TABLE.csv")
    parser.add_argument("--plot", metavar="IMAGE", help=".png, .pdf or .svg (default: TABLE.png)")
    parser.add_argument(
        "--resolution", type=float, metavar="WIDTH", help=f"in cm⁻¹ (default: {RESOLUTION:g})"
    )
    parser.add_argument(
        "--masses",
        nargs="+",
        type=_mass,
        default=[],
        metavar="ATOM=AMU",
        help="isotopes, by element or by index from 0, as in H=2.014 0=17.999",
    )
    parser.add_argument("--charge", type=float, help="the total (default: the file's, or 0)")
    parser.add_argument("--elements", nargs="+", metavar="SYMBOL", help="of LAMMPS' atom types")
    parser.add_argument(
        "--cell", nargs="+", metavar="X", help=f"for plain XYZ: A B C [α β γ], or {NO_CELL}"
    )
    parser.add_argument("--format", help="ASE's name for it, if it is not recognised")
    parser.add_argument("--threads", type=int, help="default: OMP_NUM_THREADS, or all cores")


def _mass(text: str) -> tuple[str | int, float]:
    atom, _, mass = text.partition("=")
    try:
        return int(atom) if atom.isdecimal() else atom, float(mass)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not like H=2.014 or 0=17.999") from None


def run(arguments: Namespace) -> None:
    table, inputs = arguments.output, [arguments.model, *arguments.files]
    check_output(table, TABLE_FILE, inputs)
    image = arguments.plot or Path(table).with_suffix(".png")
    check_output(image, image_kind(image), inputs)
    if Path(table).resolve() == Path(image).resolve():
        raise DeltaceError(f"{table} cannot be both the table and the plot; -o names a .csv file")
    if arguments.resolution is not None:
        checked_resolution(arguments.resolution)
    cell = arguments.cell[0] if len(arguments.cell or ()) == 1 else arguments.cell
    options = FileOptions(format=arguments.format, elements=arguments.elements, cell=cell)
    way = _harmonic if arguments.way == "harmonic" else _md
    way(arguments, load(arguments.model), options, image)
    print(printable(f"Wrote {table} and {image}"))


def _harmonic(arguments: Namespace, model: Model, options: FileOptions, image: Path) -> None:
    (path,) = arguments.files
    (atoms,) = deque(read_structures(path, options, is_dynamics=False), maxlen=1)
    if arguments.charge is not None:
        atoms.info["charge"] = arguments.charge
    names = "relax", "fmax", "allow_imaginary", "threads"
    settings = {name: getattr(arguments, name) for name in names}
    try:
        modes = harmonic_spectrum(model, atoms, masses=dict(arguments.masses), **settings)
    except StructureError as error:
        raise StructureError(f"{path}: {error}") from None
    kind = "periodic" if atoms.pbc.any() else "not periodic"
    print(printable(f"{path}: {atoms.get_chemical_formula()}, {kind}"))
    if arguments.relax:
        moved = ((modes.atoms.positions - atoms.positions) ** 2).sum(axis=1).max() ** 0.5
        print(f"Relaxing moved an atom by up to {moved:.2g} Å")
    print(modes)
    modes.plot(image, resolution=arguments.resolution or RESOLUTION)
    modes.save(arguments.output)


def _md(arguments: Namespace, model: Model, options: FileOptions, image: Path) -> None:
    temperature, laser = checked_temperature(arguments.temperature), arguments.laser
    if laser is not None:
        checked_laser(laser)
        if "polarizability" not in own_calculator(model, 1)[1]:
            raise DeltaceError("--laser is for Raman spectra, but the model has no polarizability")
    require_distinct(arguments.files)
    names = "interval", "timestep", "skip", "charge", "check_sampling", "threads"
    settings = {name: getattr(arguments, name) for name in names} | vars(options)
    runs = [arguments.files] if arguments.beads else grouped_into_runs(arguments.files, options)
    recordings = []
    for beads in runs:
        recordings.append(found := record(model, *beads, masses=dict(arguments.masses), **settings))
        name = beads[0] if len(beads) == 1 else f"{len(beads)} beads from {beads[0]}"
        frames = f"{len(found)} frames of {found.formula}, {found.interval:g} fs apart"
        print(printable(f"{name}: {frames}"), flush=True)
    spectrum = md_spectrum(
        recordings,
        temperature,
        resolution=arguments.resolution,
        window=arguments.window,
        check_sampling=arguments.check_sampling,
    )
    print(f"Up to {spectrum.wavenumbers[-1]:.0f} cm⁻¹, resolved to {spectrum.resolution:.3g} cm⁻¹")
    extra = {}
    if laser is not None:
        extra["cross section [cm^2/sr per cm-1]"] = spectrum.raman_cross_section(laser, temperature)
    spectrum.plot(image)
    spectrum.save(arguments.output, extra)
