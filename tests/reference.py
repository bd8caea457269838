"""A slow evaluation of a model straight from its definition, sharing no code with the core."""

from fractions import Fraction
from functools import cache
from math import factorial as f

import numpy as np
from ase.neighborlist import neighbor_list
from scipy.special import lpmv

from deltace._core import NodeKind, Shape, Switch


def harmonics(l, units):
    """[bond, m], from associated Legendre functions."""
    angle = np.arctan2(units[:, 1], units[:, 0])
    columns = []
    for m in range(-l, l + 1):
        k = abs(m)
        norm = (-1) ** k * np.sqrt((2 if k else 1) * (2 * l + 1) * f(l - k) / f(l + k))
        wave = np.sin(k * angle) if m < 0 else np.cos(k * angle)
        columns.append(norm * lpmv(k, l, units[:, 2]) * wave)
    return np.column_stack(columns)


def complex_coupling(a, p, b, q, c):
    """Wigner's form of <a p, b q | c p+q> in exact arithmetic; the core uses Racah's."""
    m = p + q
    total = sum(
        Fraction(
            (-1) ** (k + b + q) * f(b + c + p - k) * f(a - p + k),
            f(k) * f(c - a + b - k) * f(c + m - k) * f(k + a - b - m),
        )
        for k in range(max(0, b + m - a), min(c - a + b, c + m) + 1)
    )
    square = Fraction(
        (2 * c + 1) * f(c + a - b) * f(c - a + b) * f(a + b - c) * f(c + m) * f(c - m),
        f(a + b + c + 1) * f(a - p) * f(a + p) * f(b - q) * f(b + q),
    )
    return (1 if total > 0 else -1) * float(total * total * square) ** 0.5


def to_complex(l):
    matrix = np.eye(2 * l + 1, dtype=complex)
    for m in range(1, l + 1):
        block = np.array([[(-1) ** m, 1j * (-1) ** m], [1, -1j]]) / 2**0.5
        matrix[np.ix_([l + m, l - m], [l + m, l - m])] = block
    return matrix


@cache
def coupling(a, b, c):
    tensor = np.zeros((2 * a + 1, 2 * b + 1, 2 * c + 1))
    for p in range(-a, a + 1):
        for q in range(max(-b, -c - p), min(b, c - p) + 1):
            tensor[a + p, b + q, c + p + q] = complex_coupling(a, p, b, q, c)
    real = np.einsum(
        "pqr,pi,qj,rk->ijk",
        tensor,
        to_complex(a),
        to_complex(b),
        to_complex(c).conj(),
        optimize=True,
    )
    return real.imag if (a + b + c) % 2 else real.real


def radial_values(knots, coefficients, lengths):
    interval = np.searchsorted(knots, lengths, side="right") - 1
    offset = lengths - (knots[interval] + knots[interval + 1]) / 2
    powers = offset[:, None] ** np.arange(coefficients.shape[1])
    return np.einsum("bp,bpc->bc", powers, coefficients[interval])


def step(x, start, width):
    t = np.clip((x - start) / width, 0, 1)
    return 10 * t**3 - 15 * t**4 + 6 * t**5


def embedded(function, output):
    x, m = abs(output), function.exponent
    if function.shape == Shape.FLOORED and output < -m:
        x = m + 0.3 * np.tanh((x - m) / 0.3)
    elif function.shape == Shape.POWER:
        blend = np.exp(-((1e6 * x) ** 3))
        x = (1 - blend) * x**m + blend * 1e-6 ** (m - 1) * x
    elif function.shape == Shape.SHIFTED_POWER:
        a = m ** (1 / (1 - m))
        x = (x + a * np.exp(-x)) ** m - a**m * np.exp(-x)
    return function.weight * np.sign(output) * x


def input_value(part, probe):
    """`probe` is the factors on the charge, the dipole and the polarizability."""
    charge, dipole, tensor = probe
    strengths, axes = np.linalg.eigh((tensor + tensor.T) / 2)
    anisotropy = strengths @ harmonics(2, axes.T) * (2 / 15) ** 0.5
    return np.atleast_1d([charge, dipole[[1, 2, 0]], np.trace(tensor), anisotropy][part])


def site_energy(site, vectors_by_element, probe):
    nodes = site.nodes
    values = [np.zeros(2 * l + 1) for _, l, _, _ in nodes]
    margins = [(np.inf, 1.0)]
    for bond, vectors in zip(site.bonds, vectors_by_element, strict=True):
        lengths = np.linalg.norm(vectors, axis=1)
        vectors, lengths = vectors[lengths < bond.knots[-1]], lengths[lengths < bond.knots[-1]]
        radials = radial_values(bond.knots, bond.coefficients, lengths)
        angular = cache(lambda l, units=vectors / lengths[:, None]: harmonics(l, units))
        for column, node in bond.contributions:
            values[node] += radials[:, column] @ angular(int(nodes[node, 1]))
        if site.embedding.switch == Switch.NEAREST_BOND:
            start, width = bond.switch_start, bond.switch_width
            margins += [(r - start, step(r, start, width)) for r in lengths]
    for k, (kind, l, left, right) in enumerate(nodes.tolist()):
        if kind == NodeKind.ONE.value:
            values[k] = np.ones(1)
        elif kind == NodeKind.INPUT.value:
            values[k] = input_value(left, probe)
        elif kind == NodeKind.COMPONENT.value:
            values[k] = values[left][right : right + 1]
        elif kind == NodeKind.COUPLING.value:
            tensor = coupling(int(nodes[left, 1]), int(nodes[right, 1]), l)
            values[k] = np.einsum("ijk,i,j", tensor, values[left], values[right])

    embedding = site.embedding
    outputs = np.zeros(embedding.outputs)
    for (left, right, output), weight in zip(site.terms, site.weights, strict=True):
        outputs[output] += weight * values[left] @ values[right]
    energy = sum(map(embedded, embedding.functions, outputs))
    if embedding.switch in (Switch.CORE, Switch.CROWDING):
        trigger = outputs[len(embedding.functions)]
        energy *= 1 - step(trigger, embedding.switch_start, embedding.switch_width)
        energy += outputs[-1]
    elif embedding.switch == Switch.NEAREST_BOND:
        on = min(margins)[1]
        energy = on * energy + (1 - on) * outputs[-1]
    return site.offset + energy


def site_energies(model, atoms, probe=None):
    """With a probe, those of the response."""
    centres, others, vectors = neighbor_list("ijD", atoms, model.cutoff)
    sites = np.array([model.elements.index(symbol) for symbol in atoms.symbols], int)
    return np.array(
        [
            site_energy(
                (model.core.response if probe else model.core.sites)[site],
                [
                    vectors[(centres == i) & (sites[others] == z)]
                    for z in range(len(model.elements))
                ],
                probe,
            )
            for i, site in enumerate(sites)
        ]
    )
