"""The figure of a spectrum."""

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from deltace.report.drawing import STYLE
from deltace.spectra.results import Modes, Spectrum

_SHOWN = 0.99  # of the area of each curve
# The first kind of each panel, its quantity and unit, and its curves.
_PANELS = {
    "infrared": ("IR intensity", "km/mol", ["infrared"]),
    "raman_isotropic": ("Raman activity", "Å⁴/amu", ["raman_isotropic", "raman_anisotropic"]),
}


def draw(spectrum: Spectrum, lines: Modes | None) -> Figure:
    panels = {kind: panel for kind, panel in _PANELS.items() if kind in spectrum.intensities}
    with style.context(STYLE):
        figure = Figure((8, 0.6 + 2.6 * len(panels)), layout="constrained")
        column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
        for axes, (quantity, unit, kinds) in zip(column, panels.values(), strict=True):
            for kind in kinds:
                label = kind.removeprefix("raman_")
                axes.plot(spectrum.wavenumbers, spectrum.intensities[kind], lw=1, label=label)
            axes.set_ylabel(f"{quantity} [{unit} per cm⁻¹]")
            axes.set_ylim(bottom=0)
            if len(kinds) > 1:
                axes.legend(loc="upper left")
            if lines is not None and kinds[0] in lines.intensities:
                heights = sum(lines.intensities[kind] for kind in kinds)
                sticks = axes.twinx()
                sticks.vlines(lines.wavenumbers, 0, heights, color="0.35", lw=0.6)
                sticks.plot(lines.wavenumbers, heights, ".", color="0.35", ms=4, clip_on=False)
                sticks.set_ylabel(f"harmonic lines [{unit}]", color="0.35")
                sticks.set_ylim(bottom=0)
                sticks.grid(False)
                sticks.spines["right"].set_visible(True)
        column[0].set_title(f"resolution {spectrum.resolution:.3g} cm⁻¹", loc="right")
        column[-1].set_xlabel("wavenumber [cm⁻¹]")
        column[-1].set_xlim(*_range(spectrum, lines))
    return figure


def _range(spectrum: Spectrum, lines: Modes | None) -> tuple[float, float]:
    ends = [0.0, *(() if lines is None else lines.wavenumbers[[0, -1]])]
    for curve in spectrum.intensities.values():
        areas = curve.cumsum()
        ends.append(spectrum.wavenumbers[np.searchsorted(areas, _SHOWN * areas[-1])])
    return 1.1 * min(ends), 1.08 * max(ends) + 3 * spectrum.resolution
