"""What all figures share. Nothing here touches Matplotlib's global figures or backend."""

import io
from base64 import b64encode
from html import escape

from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: For `matplotlib.style.context`. Names from files are drawn as they are, and never as formulas.
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.hashsalt": "deltace",
    "text.parse_math": False,
}
_WIDTH = 10.5  # inches
_COLUMNS = 3


def panels(count: int, height: float = 3.2, *, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    """In rows of three."""
    rows, columns = -(-count // _COLUMNS), min(count, _COLUMNS)
    figure = Figure((_WIDTH * (columns + 1) / (_COLUMNS + 1), rows * height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharey=sharey).ravel()
    for spare in grid[count:]:
        spare.remove()
    return figure, list(grid[:count])


def image(figure: Figure, description: str) -> str:
    """An HTML element that holds the figure."""
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", dpi=200, metadata={"Date": None})
    data = b64encode(stream.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'
