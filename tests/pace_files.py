"""Small seeded PACE files of every kind, and structures to try them on."""

import re
from itertools import combinations_with_replacement, product

import numpy as np
import yaml
from ase import Atoms

ELEMENTS = ("C", "Si")
PAIRS = list(product(range(2), repeat=2))
RADIALS, LMAX, BASIS = 2, 2, 4


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


def dump(document):
    """Pairs become keys like `? [0, 1]`."""
    return yaml.dump(document, Dumper=_Dumper, default_flow_style=None, sort_keys=False, width=9999)


def function(centre, mus, ns, ls, ms, coefficients):
    coefficients = np.reshape(coefficients, (len(ms), -1))
    return {
        "mu0": centre,
        "rank": len(ls),
        "ndensity": coefficients.shape[1],
        "num_ms_combs": len(ms),
        "mus": list(mus),
        "ns": list(ns),
        "ls": list(ls),
        "ms_combs": [m for orders in ms for m in orders],
        "ctildes": coefficients.ravel().tolist(),
    }


def invariant_functions(rng, centre, densities, elements=2):
    """Ranks 1 to 4: dot products times scalars, with factors in any order and some repeated."""
    functions = [
        function(centre, [mu], [n], [0], [[0]], 0.1 * rng.normal(size=densities))
        for mu in range(elements)
        for n in range(1, BASIS + 1)
    ]
    for l, scalars, _ in product(range(LMAX + 1), range(3), range(3)):
        rank, orders = 2 + scalars, range(-l, l + 1)
        mus, ns = rng.integers(elements, size=rank), rng.integers(1, RADIALS + 1, size=rank)
        ls, ms = [l, *[0] * scalars, l], [[m, *[0] * scalars, -m] for m in orders]
        weights = np.outer([(-1) ** abs(m) for m in orders], 0.2**rank * rng.normal(size=densities))
        functions.append(function(centre, mus.tolist(), ns.tolist(), ls, ms, weights))
    return functions


def arbitrary_function(rng, centre, densities, ls, count=8):
    """Random monomials, which are not invariant."""
    ms = rng.integers(np.negative(ls), np.add(ls, 1), size=(2000, len(ls)))
    ms = np.unique(ms[ms.sum(axis=1) == 0][:count], axis=0).tolist()
    mus, ns = rng.integers(2, size=len(ls)).tolist(), rng.integers(1, 3, size=len(ls)).tolist()
    weights = 0.4 ** len(ls) * rng.normal(size=(len(ms), densities))
    return function(centre, mus, ns, ls, ms, weights)


def yace(
    bases=("ChebExpCos",) * 4,
    parameters=([1, 1, 0.8, 0.5],) * 2,
    npoti=("FinnisSinclairShiftedScaled",) * 2,
    core_cutoff=(100000, 250),
    lmax=LMAX,
    arbitrary=(),
    **bond,
):
    """Two elements, with other settings for each ordered pair. `bond` overrides them."""
    rng = np.random.default_rng(1)
    densities = [len(own) // 2 for own in parameters]
    return {
        "elements": list(ELEMENTS),
        "E0": [-1.5, 2e-05],
        "deltaSplineBins": 0.001,
        "embeddings": {
            k: {
                "ndensity": densities[k],
                "FS_parameters": parameters[k],
                "npoti": npoti[k],
                "rho_core_cutoff": core_cutoff[0],
                "drho_core_cutoff": core_cutoff[1],
            }
            for k in range(2)
        },
        "bonds": {
            pair: {
                "nradmax": RADIALS,
                "lmax": lmax,
                "nradbasemax": BASIS,
                "radbasename": bases[k],
                "radparameters": [2 + 0.5 * k],
                "radcoefficients": (0.5 * rng.normal(size=(RADIALS, lmax + 1, BASIS))).tolist(),
                "prehc": 0,
                "lambdahc": 0.7 + 0.1 * k,
                "rcut": 4.5 - 0.2 * k,
                "dcut": 0.3,
            }
            | {key: value[k] if isinstance(value, tuple) else value for key, value in bond.items()}
            for k, pair in enumerate(PAIRS)
        },
        "functions": {
            k: invariant_functions(rng, k, densities[k])
            + [arbitrary_function(rng, k, densities[k], ls) for ls in arbitrary]
            for k in range(2)
        },
    }


def _polynomials(rng, rcut, pl):
    xl, xr = ((3.4 / (1 + r)) ** 2 for r in (rcut, 1.2))
    recursion = {key: (0.5 * rng.normal(size=BASIS)).tolist() for key in "ABC"}
    limits = {"rcut": rcut, "xl": xl, "xr": xr, "pl": 2, "pr": pl}
    return {"p": 2, "r0": 2.4, **limits, "maxn": BASIS, "recursion_coefficients": recursion}


def acejl_yace():
    rng = np.random.default_rng(2)
    repulsions = {
        pair: {"ri": 1.5 + 0.1 * sum(pair), "e0": -0.3, "A": 2.0, "B": 0.7} for pair in PAIRS[:3]
    }
    return yace(parameters=([1, 1],) * 2) | {
        "lmax": LMAX,
        "bonds": {
            pair: {"radbasename": "ACE.jl.base", **_polynomials(rng, 4.4 - 0.1 * k, 2)}
            for k, pair in enumerate(PAIRS)
        },
        "polypairpot": _polynomials(rng, 4.9, 0)
        | {"coefficients": {pair: rng.normal(size=BASIS).tolist() for pair in PAIRS}},
        "reppot": {"coefficients": repulsions},
    }


def _words(values):
    return " ".join(map(str, np.ravel(values).tolist()))


def _polynomial_text(rng, rcut, pr):
    p = _polynomials(rng, rcut, pr)
    rows = "\n".join(map(_words, np.transpose(list(p["recursion_coefficients"].values()))))
    return (
        f"transform parameters: p=2 r0=2.4\n"
        f"cutoff parameters: rcut={rcut} xl={p['xl']} xr={p['xr']} pl=2 pr={pr}\n"
        f"recursion coefficients: maxn = {BASIS}\n{rows}\ntests: ntests = 1\n r=9.0\n"
        + " 0.0 0.0\n"
        * BASIS
    )


def text_ace(basis="ChebExpCos", has_pair=False):
    """Silicon. With ACE.jl's basis it is linear, and lacks the optional lines as old files do."""
    rng = np.random.default_rng(3)
    if basis == "ACE.jl.Basic":
        densities, embedding, offset = 1, "2 FS parameters: 1.0 1.0", ""
        radial = f"haspair: {'ft'[has_pair]}\n{_polynomial_text(rng, 4.4, 2)}"
        radial += has_pair * (
            f"begin repulsive potential\nbegin polypairpot\n{_polynomial_text(rng, 4.9, 0)}"
            f"coefficients\n{_words(rng.normal(size=BASIS))}\nend polypairpot\nspline parameters\n"
            "   e_0 + B  exp(-A*(r/ri-1)) * (ri/r)\nri=1.6\ne0=-0.3\nA=2.0\nB=0.7\n"
            "end repulsive potential\n"
        )
    else:
        densities, offset = 2, "E0: -2.5\n"
        embedding = "embedding-function: FinnisSinclair\n4 FS parameters: 1.0 1.0 0.5 0.5"
        radial = (
            f"nradbase={BASIS}\nnradmax={RADIALS}\ncutoffmax=4.5\ndeltaSplineBins=0.001\n"
            "core repulsion parameters: 40.0 1.1\nradparameter= 2.5\ncutoff= 4.5\ndcut= 0.2\n"
            f"crad= {_words(0.5 * rng.normal(size=BASIS * RADIALS * (LMAX + 1)))}\n"
        )
    blocks = []
    for f in invariant_functions(rng, 0, densities, elements=1):
        rows = np.reshape(f["ms_combs"], (-1, f["rank"])), np.reshape(f["ctildes"], (-1, densities))
        blocks.append(
            f"ctilde_basis_func: rank={f['rank']} ndens={densities} mu0=0 mu=( {_words(f['mus'])} )"
            f"\nn=( {_words(f['ns'])} )\nl=( {_words(f['ls'])} )\nnum_ms={f['num_ms_combs']}\n"
            + "".join(f"< {_words(ms)} >: {_words(c)}\n" for ms, c in zip(*rows, strict=True))
        )
    return (
        f"# A comment\nnelements=1\nelements: Si\n\nlmax={LMAX}\n\n{embedding}\n"
        f"core energy-cutoff parameters: 30.0 20.0\n{offset}\nradbasename={basis}\n{radial}\n"
        f"rankmax=4\nndensitymax={densities}\n\nnum_c_tilde_max=99\nnum_ms_combinations_max=5\n"
        f"total_basis_size_rank1: {BASIS}\n{''.join(blocks[:BASIS])}"
        f"total_basis_size: {len(blocks) - BASIS}\n{''.join(blocks[BASIS:])}"
    )


# nl and lint, up to rank 8, with odd couplings and with degrees in rising and falling order.
_COUPLINGS = [
    ([1, 1], []),
    ([1, 2, 1], [1]),
    ([2, 2, 2], [2]),
    ([1, 2, 2, 1], [2, 2]),
    ([2, 1, 1, 2], [3, 3]),
    ([1, 1, 1, 1], [1, 1]),
    ([1, 2, 1, 1, 1], [2, 2, 1]),
    ([1, 0, 2, 1, 2], [1, 2, 2]),
    ([1, 1, 1, 2, 1, 0], [2, 2, 1, 1]),
    ([1, 1, 0, 1, 1, 1, 1], [2, 1, 1, 1, 1]),
    ([1, 1, 1, 0, 1, 1, 0, 1], [2, 1, 2, 1, 2, 2]),
]


def b_basis():
    """The block "Si C" takes its radial functions from "C Si", which has them in the flat form."""
    rng = np.random.default_rng(4)
    blocks = []
    for names in [("C",), ("Si",), ("C", "Si"), ("Si", "C")]:
        block = {"speciesblock": " ".join(names)}
        if len(names) == 1:
            block |= {"ndensityi": 2, "npoti": "FinnisSinclair", "parameters": [1, 1, 0.3, 2]}
        if names != ("Si", "C"):
            mixing = 0.5 * rng.normal(size=(RADIALS, LMAX + 1, BASIS))
            block |= {
                "nradmaxi": RADIALS,
                "lmaxi": LMAX,
                "nradbaseij": BASIS,
                "rcutij": 4.2 + 0.1 * len(blocks),
                "dcutij": 0.1,
                "NameOfCutoffFunctionij": "cos" if blocks else "",
                "radbase": "SBessel",
                "radparameters": [5.25],
                "radcoefficients": (mixing if len(names) == 1 else mixing.ravel()).tolist(),
                "core-repulsion": [30.0, 0.9],
                "inner_cutoff_type": "distance",
                "r_in": 1.5,
                "delta_in": 0.4,
            }
        block["nbody"] = [
            {
                "type": " ".join([names[0], *rng.choice(names, len(ls) - 1), names[-1]]),
                "nr": rng.integers(1, RADIALS + 1, len(ls)).tolist(),
                "nl": ls,
                **({"lint": inner} if inner else {}),
                "c": (0.3 * rng.normal(size=2)).tolist(),
            }
            for ls, inner in [([0], []), *_COUPLINGS]
        ]
        block["nbody"][2]["skip"] = True
        blocks.append(block)
    return {"metadata": {"user": "me"}, "global": {"DeltaSplineBins": 0.001}, "species": blocks}


def with_spline_step(text, step):
    return re.sub(r"([dD]eltaSplineBins[:=] ?)[\d.e-]+", rf"\g<1>{step:f}", text)


def rounded(text, digits):
    """A .yace or .ace file with its functions' coefficients rounded."""

    def row(match):
        numbers = re.sub(r"[^\s,]+", lambda number: f"{float(number[0]):.{digits}g}", match[2])
        return match[1] + numbers

    return re.sub(r"(ctildes: \[|>:)([^\]\n]*)", row, text)


def disordered(cell, seed=0):
    """At least 48 atoms: strained, rattled, and with the elements shuffled."""
    rng = np.random.default_rng(seed)
    atoms = cell.repeat(int(np.ceil((48 / len(cell)) ** (1 / 3))))
    atoms.set_cell(atoms.cell @ (np.eye(3) + 0.02 * rng.normal(size=(3, 3))), scale_atoms=True)
    atoms.positions += 0.08 * rng.normal(size=(len(atoms), 3))
    swapped = rng.choice(len(atoms), len(atoms) // 4, replace=False)
    atoms.numbers[swapped] = atoms.numbers[np.roll(swapped, 1)]
    return atoms


def collisions(elements, cutoff):
    """Dimers from 0.3 Å to beyond the cutoff, each also with a third atom, all far apart."""
    rng = np.random.default_rng(0)
    distances = np.r_[np.arange(0.3137, 2.2, 0.0713), np.linspace(2.2137, cutoff + 0.2, 12)]
    distances = np.r_[distances, cutoff - 0.0053]
    cases = list(product(combinations_with_replacement(elements, 2), distances, (2, 3)))
    grid = product(range(int(len(cases) ** (1 / 3)) + 1), repeat=3)
    symbols, positions = [], []
    for (pair, distance, count), place in zip(cases, grid, strict=False):
        along, across, _ = np.linalg.qr(rng.normal(size=(3, 3)))[0]
        cluster = [0 * along, distance * along, 2.3 * across - 0.4 * along][:count]
        symbols += [*pair, rng.choice(elements)][:count]
        positions += [atom + np.multiply(place, 3 * cutoff + 4) for atom in cluster]
    return Atoms(symbols, positions)
