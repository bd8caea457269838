"""A model in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from deltace import _core
from deltace.basis.graph import Graph
from deltace.model import Model
from deltace.orders import body_orders
from deltace.text import aligned, printable

_DEEPEST = 8  # levels of metadata
_INPUT_NAMES = ("charge", "dipole", "isotropic α", "anisotropic α")  # as in _core.Input


def describe_model(model: Model) -> str:
    """Tables of the sites and the cutoffs, then the metadata."""
    legible = {key: value for key, value in model.metadata.items() if key != "signatures"}
    metadata = "\n".join(map(printable, _outline(legible, 0)))
    tables = []
    if sites := model.core.sites:
        tables += [_sites(model), _cutoffs(sites, "cutoff (Å)")]
        tables.append(f"error bars: {'yes' if model.has_error_bars else 'no'}")
    if sites := model.core.response:
        tables += [_response(sites), _cutoffs(sites, "response cutoff (Å)")]
    return "\n\n".join([*tables, metadata])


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


def _response(sites: Sequence[_core.Site]) -> str:
    rows = [["response terms", *_INPUT_NAMES]]
    for site in sites:
        graph = Graph()
        numbers = graph.copied(site.nodes.tolist(), 0)
        needs = [graph.needed_for((numbers[a], numbers[b])) for a, b, _ in site.terms.tolist()]
        inputs = [graph.input(part) for part in _core.Input.__members__.values()]
        rows.append([site.element, *(str(sum(node in own for own in needs)) for node in inputs)])
    return aligned(rows)


def _cutoffs(sites: Sequence[_core.Site], title: str) -> str:
    rows = [[site.element, *(f"{bond.knots[-1]:.4g}" for bond in site.bonds)] for site in sites]
    return aligned([[title, *(site.element for site in sites)], *rows])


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
