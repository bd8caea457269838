"""Which reader a file needs."""

import re
from collections.abc import Iterator
from pathlib import Path

from ase.io.formats import UnknownFileTypeError, filetype, ioformats, open_with_compression

from deltace.data.ase_formats import (
    read_database,
    read_lammps_dump,
    read_n2p2,
    read_with_ase,
    record_of,
)
from deltace.data.extxyz import read_extxyz
from deltace.data.ipi_xyz import read_ipi_xyz
from deltace.data.labels import KINDS_OF, Record
from deltace.data.lines import read_lines
from deltace.data.mlip_cfg import read_cfg
from deltace.data.options import NO_KEY, DataOptions
from deltace.errors import DataError

_CONVERT = "write it as extended XYZ with ase.io.write"
_PICKLE = (
    "it is a pickle, such as pacemaker's, and loading one can run code. "
    f"If you trust it, load it with pandas and {_CONVERT}"
)
_PICKLE_SUFFIXES = {".pckl", ".pkl", ".pickle", ".pt"}
_REFUSED = {
    rb"\A(\x80[\x02-\x05]|PickleTrajectory)": _PICKLE,
    rb'\A\s*(#.*\s*)?\{\s*"Dataset"': (
        f"FitSNAP's JSON is not read; {_CONVERT}. Its stresses are positive under compression"
    ),
    rb'\A\s*[\[{][\s\S]*"@module":\s*"pymatgen': (
        f"pymatgen's JSON is not read; convert it with pymatgen's AseAtomsAdaptor and {_CONVERT}"
    ),
    rb"\A(\xff\xfe|\xfe\xff)": "it is UTF-16 text; save it as UTF-8",
    rb"\A\x1f\x8b": "it is compressed with gzip, so its name must end in .gz",
}
# By content first: ASE takes .cfg for AtomEye's format, and goes by parts of a name such as CONFIG.
_SIGNATURES = {
    rb"(?im)^[ \t\r]*BEGIN_CFG": "mlip-cfg",
    rb"(?i)\A(\s*#.*\n)*\s*begin\b.*\n\s*(comment|lattice|atom|energy|charge)\b": "n2p2",
    rb"\A\s*\d+\s*#\s*CELL[(\[{]": "i-pi",
    rb"(?i)\A\s*\d+[ \t]*[\r\n].*\b(Properties|Lattice)\s*=": "extxyz",
}
_ALIASES = {"xyz": "extxyz", "runnerdata": "n2p2"}
_SERVERS = ("mysql", "postgresql")
# Formats that hold whatever their writer put in. ASE knows the keys and units of all others.
_FREE_FORMATS = {"extxyz", "mlip-cfg", "n2p2", "traj", "bundletrajectory", "db", "json"}
_FREE_FORMATS |= {"lammps-dump-text", "lammps-dump-binary", "netcdftrajectory", "i-pi"}


def open_records(name: str, options: DataOptions) -> tuple[Iterator[Record], DataOptions]:
    """A file's records, and the options that apply to them."""
    path = Path(name).absolute()  # ASE takes some relative names for addresses of databases
    head = head_of(path)
    own = options.for_file(name)
    format = format_of(path, head, own.format)
    if format not in _FREE_FORMATS:
        own = _for_program_output(options).for_file(name)

    if format == "extxyz":
        return read_extxyz(read_lines(str(path))), own
    if format == "i-pi":
        return map(record_of, read_ipi_xyz(read_lines(str(path)))), own
    if format == "mlip-cfg":
        return read_cfg(read_lines(str(path)), own.elements), own
    if format == "n2p2":
        if not (own.energy_unit and own.length_unit):
            raise DataError(
                "n2p2 files do not state their units. Give both, as in --energy-unit hartree "
                "--length-unit bohr or --energy-unit eV --length-unit angstrom"
            )
        return read_n2p2(read_lines(str(path))), own
    if format in ("db", "json"):
        return read_database(str(path), format), own
    if format.startswith("lammps-dump"):
        is_named = re.search(rb"ITEM: ATOMS.* element\b", head)
        if not (own.elements or is_named):
            raise DataError("it numbers its atom types; name them in order with --elements")
        if format == "lammps-dump-text":
            return read_lammps_dump(read_lines(str(path)), None if is_named else own.elements), own
        return read_with_ase(str(path), format, specorder=own.elements), own
    return read_with_ase(str(path), format), own


def head_of(path: Path) -> bytes:
    if not path.exists():
        raise DataError("no such file")
    if path.is_dir():
        if not (path / "metadata.json").exists():
            raise DataError("it is a folder; name the files in it")
        return b""
    if not path.is_file():
        raise DataError("it is not a regular file")
    if _PICKLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes[-2:]}:
        raise DataError(_PICKLE)
    with open_with_compression(str(path), "rb") as stream:
        head: bytes = stream.read(4096).removeprefix(b"\xef\xbb\xbf")
    if not head:
        raise DataError("it is empty")
    for pattern, reason in _REFUSED.items():
        if re.search(pattern, head):
            raise DataError(reason)
    return head


def format_of(path: Path, head: bytes, given: str | None) -> str:
    signed = (format for pattern, format in _SIGNATURES.items() if re.search(pattern, head))
    try:
        format = (given or next(signed, None) or filetype(str(path))).lower()
    except UnknownFileTypeError:
        format = ""
    format = _ALIASES.get(format, format)
    readable = format in ioformats and ioformats[format].can_read and format not in _SERVERS
    if readable or format in _FREE_FORMATS:
        return format
    raise DataError(
        f"{f'the format {given!r}' if given else 'its format'} is not known. With --format, name "
        f"mlip-cfg, n2p2 or a file format that `ase info --formats` lists; or {_CONVERT}"
    )


def _for_program_output(options: DataOptions) -> DataOptions:
    """Without the keys, units and signs that are meant for the other files."""
    kept = {
        option: value
        for option in (f"{kind}_key" for kinds in KINDS_OF.values() for kind in kinds)
        if (value := getattr(options, option) or "").lower() in (NO_KEY, "free_energy")
    }
    return DataOptions.from_mapping({"files": options.files, **kept})
