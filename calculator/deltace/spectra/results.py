"""Spectra as data: the lines of normal modes, and continuous curves."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from ase import Atoms, units

from deltace.arrays import Floats
from deltace.errors import DeltaceError
from deltace.files import FileKind, PathLike, check_output, write_atomically
from deltace.spectra.intensities import stokes_factor
from deltace.spectra.options import between, checked_temperature
from deltace.text import aligned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLE_FILE = FileKind(".csv", b"wavenumber [cm-1],")
RESOLUTION = 10.0  # cm⁻¹, by default
_IMAGE_FILES = {".png": b"\x89PNG", ".pdf": b"%PDF", ".svg": b"<?xml"}
_INACTIVE = 1e-8  # of the strongest Raman activity


def image_kind(path: PathLike) -> FileKind:
    if (suffix := Path(path).suffix.lower()) not in _IMAGE_FILES:
        raise DeltaceError(f"{path}: a plot's name must end in {', '.join(_IMAGE_FILES)}")
    return FileKind(suffix, _IMAGE_FILES[suffix])


def checked_resolution(resolution: float) -> float:
    return between("the resolution", resolution, 0.01, 1000, "cm⁻¹")


def checked_laser(laser: float) -> float:
    return between("the laser's wavelength", laser, 100, 20_000, "nm")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Bands:
    """Intensities at `wavenumbers`, in cm⁻¹. They are those of the whole structure or cell."""

    wavenumbers: Floats
    intensities: Mapping[str, Floats]
    volume: float | None  #: In Å³, if the cell is periodic in all directions.
    inputs: tuple[Path, ...] = ()  #: Files that no output may replace.
    _PER: ClassVar[str] = ""

    def _of(self, kind: str, response: str) -> Floats:
        if kind not in self.intensities:
            raise DeltaceError(f"there is no such spectrum without a {response}")
        return self.intensities[kind]

    @property
    def infrared(self) -> Floats:
        """The Napierian absorption, in km/mol."""
        return self._of("infrared", "dipole")

    @property
    def raman_isotropic(self) -> Floats:
        """45 a², in Å⁴/amu."""
        return self._of("raman_isotropic", "polarizability")

    @property
    def raman_anisotropic(self) -> Floats:
        """7 γ², in Å⁴/amu."""
        return self._of("raman_anisotropic", "polarizability")

    @property
    def raman(self) -> Floats:
        """The activity 45 a² + 7 γ², in Å⁴/amu."""
        return self.raman_isotropic + self.raman_anisotropic

    @property
    def depolarization(self) -> Floats:
        """3 γ² / (45 a² + 4 γ²), for linearly polarized light; NaN where nothing scatters."""
        is_active = self.raman > _INACTIVE * max(self.raman.max(), _INACTIVE)
        squared = np.where(is_active, self.raman_anisotropic / 7, np.nan)
        return np.asarray(3 * squared / (self.raman_isotropic + 4 * squared))

    def raman_cross_section(self, laser: float, temperature: float) -> Floats:
        """Of Stokes scattering at 90°, in cm²/sr, for a wavelength in nm and a temperature in K."""
        conditions = checked_laser(laser), checked_temperature(temperature)
        return self.raman * stokes_factor(self.wavenumbers, *conditions)

    def columns(self) -> dict[str, Floats]:
        """The table, by headings that name the units."""
        table = {"wavenumber [cm-1]": self.wavenumbers}
        if "infrared" in self.intensities:
            table[f"IR [km/mol{self._PER}]"] = self.infrared
        if "raman_isotropic" in self.intensities:
            table[f"Raman [A^4/amu{self._PER}]"] = self.raman
            table[f"isotropic [A^4/amu{self._PER}]"] = self.raman_isotropic
            table[f"anisotropic [A^4/amu{self._PER}]"] = self.raman_anisotropic
            table["depolarization"] = self.depolarization
        return table

    def save(self, path: PathLike, extra: Mapping[str, Floats] | None = None) -> None:
        """Write `columns()`, and any `extra` ones, as a CSV file, atomically."""
        check_output(path, TABLE_FILE, self.inputs)
        table, stream = {**self.columns(), **(extra or {})}, io.BytesIO()
        rows = np.column_stack(list(table.values()))
        np.savetxt(stream, rows, "%.8g", ",", header=",".join(table), comments="")
        write_atomically(path, stream.getvalue())

    def _write_image(self, figure: "Figure", path: PathLike | None) -> "Figure":
        if path is not None:
            check_output(path, kind := image_kind(path), self.inputs)
            figure.savefig(stream := io.BytesIO(), format=kind.suffix[1:], dpi=150)
            write_atomically(path, stream.getvalue())
        return figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Spectrum(Bands):
    """Curves on an even grid. Intensities are per cm⁻¹, so a band's area is that of its line."""

    resolution: float  #: The full width at half maximum of a sharp line, in cm⁻¹.
    _PER = " per cm-1"

    @property
    def absorption(self) -> Floats:
        """The refractive index times the Napierian absorption coefficient, in cm⁻¹."""
        if self.volume is None:
            raise DeltaceError("an absorption coefficient needs a cell that is periodic in 3D")
        return np.asarray(self.infrared * 1e5 / (units.mol * self.volume * 1e-24))

    def area(self, kind: str, low: float = 0.0, high: float = np.inf) -> float:
        """Under a curve, such as "infrared" or "raman", between two wavenumbers."""
        if kind not in (kinds := ("infrared", "raman", "raman_isotropic", "raman_anisotropic")):
            raise DeltaceError(f"there is no curve {kind!r}; there are {', '.join(kinds)}")
        inside = (low <= self.wavenumbers) & (self.wavenumbers <= high)
        return float(np.trapezoid(getattr(self, kind)[inside], self.wavenumbers[inside]))

    def columns(self) -> dict[str, Floats]:
        table = super().columns()
        if self.volume is not None and "infrared" in self.intensities:
            table["n * absorption [cm-1]"] = self.absorption
        return table

    def plot(self, path: PathLike | None = None, *, lines: "Modes | None" = None) -> "Figure":
        """A Matplotlib figure, also written to a .png, .pdf or .svg file if one is named.

        `lines` are drawn as sticks, with a scale of their own.
        """
        from deltace.spectra.plots import draw  # Matplotlib is slow to import

        return self._write_image(draw(self, lines), path)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Modes(Bands):
    """Normal modes, from the lowest. An imaginary frequency is a negative wavenumber."""

    atoms: Atoms  #: The structure that vibrates, with its masses.
    displacements: Floats  #: ∂r/∂Q by [mode, atom, axis], in 1/√amu.
    dipole_derivatives: Floats | None  #: ∂μ/∂Q by [mode, axis], in e/√amu.
    raman_tensors: Floats | None  #: ∂α/∂Q by [mode, axis, axis], in e Å/V/√amu.

    def broadened(self, resolution: float = RESOLUTION) -> Spectrum:
        """Each real mode as a Gaussian of this full width at half maximum, in cm⁻¹."""
        width = checked_resolution(resolution)
        step, sigma = width / 8, width / np.sqrt(8 * np.log(2))
        grid = np.arange(0, max(self.wavenumbers[-1], 0) + 5 * width, step)
        real = self.wavenumbers > 0
        centres = self.wavenumbers[real, None]
        near = np.rint(centres / step).astype(int) + np.arange(-32, 33)
        shapes = np.exp(-0.5 * ((near * step - centres) / sigma) ** 2) / np.sqrt(2 * np.pi) / sigma
        shapes[near == 0] *= 2  # a tail below zero is mirrored, which keeps the area
        curves = {
            kind: np.bincount(abs(near).ravel(), (shapes * lines[real, None]).ravel(), len(grid))
            for kind, lines in self.intensities.items()
        }
        return Spectrum(
            wavenumbers=grid,
            intensities={kind: np.asarray(curve, float) for kind, curve in curves.items()},
            volume=self.volume,
            inputs=self.inputs,
            resolution=width,
        )

    def plot(self, path: PathLike | None = None, *, resolution: float = RESOLUTION) -> "Figure":
        """The lines and their broadened curves; see `Spectrum.plot`."""
        return self.broadened(resolution).plot(path, lines=self)

    def __repr__(self) -> str:
        table = {name: part for name, part in self.columns().items() if "tropic" not in name}
        rows = [["mode", *table]]
        for mode, (wavenumber, *values) in enumerate(zip(*table.values(), strict=True)):
            cells = ["-" if np.isnan(value) else f"{value:.3f}" for value in values]
            rows.append([str(mode), f"{abs(wavenumber):.1f}{'i' * int(wavenumber < 0)}", *cells])
        return aligned(rows)
