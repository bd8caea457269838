"""The compiled core. core/include/deltace has the contract of each class."""

import enum
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deltace.arrays import Floats, Ints

FORMAT_VERSION: int
INPUT_L: list[int]
MAX_COUPLED_L: int
MAX_CUTOFF: float
MAX_DENSITY_L: int
MAX_ELEMENTS: int
MAX_INTERVALS: int
NO_ERROR_BARS: str

class Shape(enum.Enum):
    LINEAR = 0
    POWER = 1
    SHIFTED_POWER = 2
    FLOORED = 3

class Switch(enum.Enum):
    NONE = 0
    CORE = 1
    NEAREST_BOND = 2
    CROWDING = 3

class NodeKind(enum.Enum):
    ONE = 0
    DENSITY = 1
    COUPLING = 2
    COMPONENT = 3
    INPUT = 4

class Input(enum.Enum):
    CHARGE = 0
    DIPOLE = 1
    TRACE = 2
    ANISOTROPY = 3

class EmbeddingFunction:
    shape: Shape
    weight: float
    exponent: float
    def __init__(self, shape: Shape = ..., weight: float = 1, exponent: float = 1) -> None: ...

class Embedding:
    functions: list[EmbeddingFunction]
    switch: Switch
    switch_start: float
    switch_width: float
    outputs: int
    def __init__(
        self,
        functions: Sequence[EmbeddingFunction] = ...,
        switch: Switch = ...,
        switch_start: float = 0,
        switch_width: float = 0,
    ) -> None: ...

class Bond:
    knots: Floats
    coefficients: Floats  # [interval, power, column]
    contributions: Ints  # rows of column, node
    switch_start: float
    switch_width: float
    def __init__(
        self,
        knots: ArrayLike,
        coefficients: ArrayLike,
        contributions: ArrayLike,
        switch_start: float = 0,
        switch_width: float = 0,
    ) -> None: ...

class Site:
    element: str
    offset: float
    bonds: list[Bond]
    nodes: Ints  # rows of kind, l, left, right
    terms: Ints  # rows of left, right, output
    weights: Floats
    embedding: Embedding
    def __init__(
        self,
        element: str,
        offset: float,
        bonds: Sequence[Bond],
        nodes: ArrayLike,
        terms: ArrayLike,
        weights: ArrayLike,
        embedding: Embedding = ...,
    ) -> None: ...

class Cause(enum.Enum):
    CROWDED = 0
    SPARSE = 1
    LOW_ENERGY = 2

class Zone:
    output: int
    cause: Cause
    low: float
    high: float
    def __init__(self, output: int, cause: Cause, low: float, high: float) -> None: ...

class Limits:
    shortest: list[float]
    zones: list[Zone]
    def __init__(self, shortest: Sequence[float], zones: Sequence[Zone]) -> None: ...

class Committee:
    sites: list[Site]
    force_scales: list[float]
    energy_scale: float
    def __init__(
        self, sites: Sequence[Site], force_scales: Sequence[float], energy_scale: float
    ) -> None: ...

class Posterior:
    sites: list[Site]
    root: NDArray[np.float32]
    noise: list[float]
    def __init__(self, sites: Sequence[Site], root: ArrayLike, noise: Sequence[float]) -> None: ...

class Uncertainty:
    limits: list[Limits]
    committee: Committee
    posterior: Posterior
    def __init__(
        self, limits: Sequence[Limits] = ..., committee: Committee = ..., posterior: Posterior = ...
    ) -> None: ...

class Model:
    sites: list[Site]
    uncertainty: Uncertainty
    response: list[Site]
    metadata: bytes
    cutoff: float
    def __init__(
        self,
        sites: Sequence[Site],
        metadata: str | bytes,
        response: Sequence[Site] = ...,
        uncertainty: Uncertainty = ...,
    ) -> None: ...
    def to_bytes(self) -> bytes: ...

class Evaluator:
    """Releases the GIL. Virials are -dE/dstrain, in the order xx yy zz yz xz xy."""

    instruction_set: str
    list_builds: int
    #: Which atoms of the last `compute` were outside the training data, and why; or else empty.
    departure: str
    def __init__(
        self,
        model: Model,
        symbols: Sequence[str],
        threads: int = 1,
        skin: float = 0,
        instruction_set: str = "",
    ) -> None: ...
    def compute(
        self,
        numbers: ArrayLike,
        positions: ArrayLike,
        cell: ArrayLike,
        pbc: ArrayLike,
        atom_virials: bool,
        /,
    ) -> tuple[float, Floats, Floats, Floats, Floats]:
        """Energy, site energies, forces, virial, and per-atom virials if asked for."""

    def design(
        self,
        numbers: ArrayLike,
        positions: ArrayLike,
        cell: ArrayLike,
        pbc: ArrayLike,
        /,
        varied: int = 0,
        scales: ArrayLike | None = None,
        energy_only: bool = False,
        by_atom: bool = False,
        probe: ArrayLike | None = None,
        charge_factors: ArrayLike | None = None,
    ) -> Floats:
        """One column for each term: its energy, six virial components and 3N forces.

        With `by_atom` the rows are the site energies. Input nodes take their values from `probe`,
        as in Responder.couple, and from `charge_factors`, by atom; forces hold both fixed.
        """

    def hessian(
        self, numbers: ArrayLike, positions: ArrayLike, cell: ArrayLike, pbc: ArrayLike, /
    ) -> tuple[Floats, ArrayLike, ArrayLike]:
        """3 × 3 blocks in compressed rows: their entries, their columns, and where rows start."""

class ErrorEvaluator:
    """As Evaluator, for a model's error bars."""

    def __init__(
        self,
        model: Model,
        symbols: Sequence[str],
        threads: int = 1,
        skin: float = 0,
        instruction_set: str = "",
    ) -> None: ...
    def compute(
        self, numbers: ArrayLike, positions: ArrayLike, cell: ArrayLike, pbc: ArrayLike, /
    ) -> tuple[float, Floats]:
        """One standard deviation of the energy, and of a force component of each atom."""

class ManyEvaluator:
    """As Evaluator, for structures whose atoms follow one another in the arrays."""

    departure: str
    list_builds: int
    def __init__(self, model: Model, symbols: Sequence[str], threads: int, skin: float) -> None: ...
    def compute(
        self,
        counts: ArrayLike,
        numbers: ArrayLike,
        positions: ArrayLike,
        cells: ArrayLike,
        pbc: ArrayLike,
        labels: Sequence[int],
        /,
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Energies, site energies, forces and virials. An error names a structure by its label."""

class Describer:
    """Takes structures as ManyEvaluator does. Results are rows of [component, column], flat."""

    def __init__(
        self,
        elements: Sequence[str],
        sites: Sequence[Site],
        components: int,
        symbols: Sequence[str],
        threads: int,
        instruction_set: str = "",
    ) -> None: ...
    def pair_starts(
        self,
        counts: ArrayLike,
        numbers: ArrayLike,
        positions: ArrayLike,
        cells: ArrayLike,
        pbc: ArrayLike,
        labels: Sequence[int],
        /,
    ) -> NDArray[np.int64]:
        """The first pair of each atom, and then the number of pairs."""

    def compute(
        self,
        counts: ArrayLike,
        numbers: ArrayLike,
        positions: ArrayLike,
        cells: ArrayLike,
        pbc: ArrayLike,
        labels: Sequence[int],
        pair_starts: ArrayLike | None,
        strain: bool,
        /,
    ) -> tuple[Floats, NDArray[np.int64], Floats, Floats]:
        """Values, pairs, and derivatives by positions and by strain; empty if not asked for."""

    def sums(
        self,
        counts: ArrayLike,
        numbers: ArrayLike,
        positions: ArrayLike,
        cells: ArrayLike,
        pbc: ArrayLike,
        labels: Sequence[int],
        by_element: bool,
        /,
    ) -> Floats:
        """A row for each structure, or for each structure and element."""

class ResponseContents:
    charges: bool
    varying_charges: bool
    dipole: bool
    polarizability: bool
    def __init__(self, model: Model, /) -> None: ...

class Responder:
    """As Evaluator, for a model's response. Charges sit at the positions as they are given."""

    def __init__(
        self,
        model: Model,
        symbols: Sequence[str],
        threads: int = 1,
        skin: float = 0,
        instruction_set: str = "",
    ) -> None: ...
    def respond(
        self,
        numbers: ArrayLike,
        positions: ArrayLike,
        cell: ArrayLike,
        pbc: ArrayLike,
        charge: float,
        /,
    ) -> tuple[Floats, Floats, Floats]:
        """Dipole, polarizability, and by atom 13 numbers: charge, own dipole, polarizability."""

    def couple(
        self,
        numbers: ArrayLike,
        positions: ArrayLike,
        cell: ArrayLike,
        pbc: ArrayLike,
        charge: float,
        probe: ArrayLike,
        atom_virials: bool,
        /,
    ) -> tuple[float, Floats, Floats, Floats, Floats]:
        """As Evaluator.compute, for the energy probe · (dipole, polarizability), 12 numbers."""

def field_probe(field: Sequence[float], /) -> Floats: ...
def clebsch_gordan(a: int, b: int, c: int, /) -> Floats: ...
def instruction_sets() -> list[str]: ...
def parse_model(data: bytes, name: str) -> Model: ...
def read_model(path: bytes) -> Model: ...
