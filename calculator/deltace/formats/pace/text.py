"""The older text format, .ace, which holds one element."""

import math
import re
from collections.abc import Collection

import numpy as np

from deltace import _core
from deltace.arrays import Floats
from deltace.errors import ModelError
from deltace.formats.pace import acejl, potential, radials
from deltace.formats.pace.potential import MAX_RADIALS, Bond, Centre, Embedding, Function

_WORD = re.compile(r"[=:()<>]|[^\s=:()<>]+")
_LARGE = 1 << 31


class _Words:
    """A cursor over words and punctuation, whose errors name the line."""

    def __init__(self, text: str, start: int) -> None:
        lines = enumerate(text[start:].splitlines(), len(text[:start].splitlines()) + 1)
        self._rest = ((word, number) for number, line in lines for word in _WORD.findall(line))
        self.word, self.line = next(self._rest)

    def unexpected(self, wanted: str) -> ModelError:
        found = repr(self.word[:60]) if self.word else "the end of the file"
        return ModelError(f"line {self.line}: expected {wanted}, but found {found}")

    def take(self) -> str:
        word: str = self.word
        self.word, self.line = next(self._rest, ("", self.line))
        return word

    def expect(self, label: str) -> None:
        for word in _WORD.findall(label):
            if self.word != word:
                raise self.unexpected(repr(label))
            self.take()

    def choice(self, label: str, known: Collection[str]) -> str:
        self.expect(label)
        if self.word not in known:
            raise self.unexpected(f"{label!r} with one of {', '.join(known)}")
        return self.take()

    def integer(self, label: str, low: int = -_LARGE, high: int = _LARGE) -> int:
        self.expect(label)
        if not re.fullmatch(r"[-+]?[0-9]{1,10}", self.word) or not low <= int(self.word) <= high:
            raise self.unexpected("a whole number" + f" from {low} to {high}" * (low > -_LARGE))
        return int(self.take())

    def integers(self, opening: str, count: int, closing: str) -> list[int]:
        self.expect(opening)
        values = [self.integer("") for _ in range(count)]
        self.expect(closing)
        return values

    def number(self, label: str = "") -> float:
        self.expect(label)
        try:
            if math.isfinite(float(self.word)):
                return float(self.take())
        except ValueError:
            pass
        raise self.unexpected("a finite number")

    def numbers(self, label: str, count: int) -> Floats:
        self.expect(label)
        return np.array([self.number() for _ in range(count)])


def read_text(text: str, start: int) -> list[Centre]:
    """Whatever precedes `start`, the place of "nelements=", is a comment."""
    words = _Words(text, start)
    if words.integer("nelements=") != 1:
        raise ModelError("a text .ace file must have one element, as in ML-PACE; use its .yace")
    words.expect("elements:")
    element = words.take()
    lmax = words.integer("lmax=", 0, _core.MAX_DENSITY_L)
    embedding = _embedding(words)
    offset = words.number("E0:") if words.word == "E0" else 0.0
    basis = words.choice("radbasename=", [*radials.BASES, "ACE.jl.Basic"])
    bond = _bond(words, element, basis, lmax) if basis in radials.BASES else _acejl(words, lmax)

    densities = len(embedding.parameters)
    words.integer("rankmax=")
    words.integer("ndensitymax=", densities, densities)
    words.integer("num_c_tilde_max=")
    words.integer("num_ms_combinations_max=")
    functions = [
        _function(words, bond, densities, ranks)
        for label, ranks in [
            ("total_basis_size_rank1:", (1, 1)),
            ("total_basis_size:", (2, potential.MAX_RANK)),
        ]
        for _ in range(words.integer(label, 0))
    ]
    if words.word:
        raise words.unexpected("the end of the file")
    return [Centre(element, offset, embedding, [bond], functions)]


def _embedding(words: _Words) -> Embedding:
    is_named = words.word == "embedding-function"
    name = words.choice("embedding-function:", potential.EMBEDDINGS) if is_named else None
    count = words.integer("", 2, 2 * potential.MAX_DENSITIES)
    if count % 2:
        raise ModelError(f"line {words.line}: the number of FS parameters must be even")
    parameters = words.numbers("FS parameters:", count).reshape(-1, 2)
    if not is_named and (parameters[:, 1] != 1).any():
        raise ModelError("the embedding is not linear, so the file needs an 'embedding-function:'")
    cutoff, width = words.numbers("core energy-cutoff parameters:", 2)
    return Embedding(potential.EMBEDDINGS[name or "FinnisSinclair"], parameters, cutoff, width)


def _bond(words: _Words, element: str, basis: str, lmax: int) -> Bond:
    size = words.integer("nradbase=", 1, MAX_RADIALS)
    count = words.integer("nradmax=", 0, MAX_RADIALS)
    words.number("cutoffmax=")
    words.number("deltaSplineBins=")
    strength, decay = words.numbers("core repulsion parameters:", 2)
    scale, cutoff, width = map(words.number, ("radparameter=", "cutoff=", "dcut="))
    mixing = words.numbers("crad=", size * count * (lmax + 1)).reshape(size, count, lmax + 1)
    pair = radials.Settings(basis, scale, mixing.transpose(1, 2, 0), cutoff, width, strength, decay)
    return radials.bonds_from([element], {(0, 0): pair}, "density")[0][0]


def _polynomials(words: _Words) -> acejl.Polynomials:
    p = words.integer("transform parameters: p=", 1, acejl.MAX_POWER)
    r0, rcut, xl, xr = map(words.number, ("r0=", "cutoff parameters: rcut=", "xl=", "xr="))
    pl, pr = (words.integer(label, 0, acejl.MAX_POWER) for label in ("pl=", "pr="))
    count = words.integer("recursion coefficients: maxn =", 1, MAX_RADIALS)
    recursion = words.numbers("", 3 * count).reshape(count, 3)
    # Sample values and slopes, which are no part of the potential.
    for _ in range(words.integer("tests: ntests =", 0)):
        words.numbers("r=", 1 + 2 * count)
    return acejl.Polynomials(p, r0, rcut, xl, xr, pl, pr, recursion)


def _acejl(words: _Words, lmax: int) -> Bond:
    has_pair = words.choice("haspair:", ("t", "f")) == "t"
    basis = _polynomials(words)
    if not has_pair:
        return acejl.polynomial_bond(basis, None, lmax, basis.rcut)
    words.expect("begin repulsive potential begin polypairpot")
    pair_basis = _polynomials(words)
    coefficients = words.numbers("coefficients", len(pair_basis.recursion))
    words.expect("end polypairpot spline parameters")
    words.expect("e_0 + B exp(-A*(r/ri-1)) * (ri/r)")
    repulsion = acejl.Repulsion(*(words.number(f"{name}=") for name in acejl.Repulsion._fields))
    words.expect("end repulsive potential")
    pair = acejl.PairPotential(pair_basis, coefficients, repulsion)
    return acejl.polynomial_bond(basis, pair, lmax, max(basis.rcut, pair_basis.rcut))


def _function(words: _Words, bond: Bond, densities: int, ranks: tuple[int, int]) -> Function:
    line = words.line
    rank = words.integer("ctilde_basis_func: rank=", *ranks)
    words.integer("ndens=", densities, densities)
    words.integer("mu0=", 0, 0)
    indices = [words.integers(opening, rank, ")") for opening in ("mu=(", "n=(", "l=(")]
    factors = potential.checked_factors(line, [bond], *indices)
    ms, coefficients = [], []
    for _ in range(words.integer("num_ms=", 0, potential.MAX_MONOMIALS)):
        ms += words.integers("<", rank, ">:")
        coefficients.append(words.numbers("", densities))
    return potential.checked_function(line, factors, ms, np.reshape(coefficients, (-1, densities)))
