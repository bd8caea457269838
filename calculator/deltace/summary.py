"""A model in words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from deltace import _core
from deltace.model import Model
from deltace.orders import body_orders
from deltace.text import aligned, printable

_DEEPEST = 8  # levels of metadata


def describe_model(model: Model) -> str:
    """Tables of the sites and the cutoffs, then the metadata."""
    metadata = "\n".join(map(printable, _outline(model.metadata, 0)))
    return f"{_sites(model)}\n\n{_cutoffs(model)}\n\n{metadata}"


def _sites(model: Model) -> str:
    sites = model.core.sites
    counts = [Counter(body_orders(site).tolist()) for site in sites]
    orders = sorted({order for count in counts for order in count})
    rows = [
        ["element", "offset (eV)", "embedding", "max l", "terms", *(f"{n}-body" for n in orders)]
    ]
    for site, count in zip(sites, counts, strict=True):
        linear = {f.shape for f in site.embedding.functions} <= {
            _core.Shape.LINEAR,
            _core.Shape.FLOORED,
        }
        kinds, degrees = site.nodes.T[:2]
        rows.append(
            [
                site.element,
                f"{site.offset:.6f}",
                "linear" if linear else "nonlinear",
                str(degrees[kinds == _core.NodeKind.DENSITY.value].max(initial=0)),
                str(count.total()),
                *(str(count[order]) for order in orders),
            ]
        )
    return aligned(rows)


def _cutoffs(model: Model) -> str:
    rows = [[s.element, *(f"{bond.knots[-1]:.4g}" for bond in s.bonds)] for s in model.core.sites]
    return aligned([["cutoff (Å)", *model.elements], *rows])


def _outline(table: dict[str, Any], depth: int) -> Iterator[str]:
    """A line for each entry. Short tables stay on the line of their key."""
    for key, value in table.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        line = f"{'  ' * depth}{key}: {_inline(value, depth)}"
        if isinstance(value, dict) and len(line) > 100 and depth < _DEEPEST:
            yield f"{'  ' * depth}{key}:"
            yield from _outline(value, depth + 1)
        else:
            yield line


def _inline(value: Any, depth: int) -> str:
    if isinstance(value, dict | list) and depth > _DEEPEST:
        return "..."
    if isinstance(value, dict):
        return f"{{{', '.join(f'{k}: {_inline(v, depth + 1)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(_inline(item, depth + 1) for item in value)}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
