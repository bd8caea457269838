"""From structures to features."""

import os
from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, Unpack

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from numpy.typing import NDArray

from deltace import _core
from deltace.arrays import Floats
from deltace.data.frame import Frame
from deltace.descriptors.columns import Columns
from deltace.descriptors.options import (
    Expansion,
    Options,
    Symmetry,
    check_names,
    expansion_of,
    symbols_of,
    symmetry_of,
)
from deltace.descriptors.result import Descriptors, Details
from deltace.descriptors.sites import expansion_site, model_site
from deltace.errors import DeltaceError, StructureError
from deltace.files import PathLike
from deltace.loading import load
from deltace.memory import memory_limit
from deltace.model import Model
from deltace.threads import thread_count

Structures = Atoms | Frame | Iterable[Atoms | Frame]

_PORTION_ATOMS = 20_000
_PORTION_NUMBERS = 1 << 22
_ALWAYS_FITS = 1 << 28  # bytes
_MEMORY_SHARE = 0.8


class _Joined(NamedTuple):
    """The core's arguments for many structures."""

    counts: NDArray[np.int64]
    numbers: NDArray[np.int64]
    positions: Floats
    cells: Floats
    pbc: NDArray[np.bool_]
    labels: range


#: A structure's numbers, positions, cell and periodicity.
State = tuple[bytes, bytes, bytes, bytes]


def _states(structures: Structures) -> Iterator[State]:
    """Each is copied as it comes: a generator may move the same atoms and yield them again."""
    if isinstance(structures, Atoms | Frame):
        structures = [structures]
    if isinstance(structures, str | bytes | os.PathLike) or not isinstance(structures, Iterable):
        raise DeltaceError(
            f"structures must be one ase.Atoms or many, not {structures!r:.60}; "
            'ase.io.read(path, ":") reads a file'
        )
    for index, one in enumerate(structures):
        if not isinstance(one, Atoms | Frame):
            raise StructureError(f"structure {index} is a {type(one).__name__}, not an ase.Atoms")
        yield (
            np.asarray(one.numbers, np.int64).tobytes(),
            np.asarray(one.positions, float).tobytes(),
            np.asarray(one.cell.array if isinstance(one, Atoms) else one.cell, float).tobytes(),
            np.asarray(one.pbc, bool).tobytes(),
        )


def _join(states: Sequence[State], first: int = 0) -> _Joined:
    numbers, positions, cells, pbc = (b"".join([s[part] for s in states]) for part in range(4))
    return _Joined(
        np.array([len(state[0]) // 8 for state in states], np.int64),
        np.frombuffer(numbers, np.int64),
        np.frombuffer(positions),
        np.frombuffer(cells),
        np.frombuffer(pbc, bool),
        range(first, first + len(states)),
    )


def _require_memory(numbers: int, what: str) -> None:
    if (needed := 8 * numbers) <= _ALWAYS_FITS:
        return
    if needed > (limit := _MEMORY_SHARE * memory_limit()):
        raise DeltaceError(
            f"{what} need {needed / 1e9:,.1f} GB of memory, and the limit is {limit / 1e9:.1f} GB; "
            "use a smaller basis, or pass fewer structures at a time to a deltace.Describer"
        )


class _Recipe(NamedTuple):
    """All that a Describer is made from."""

    basis: Model | Expansion
    symmetry: Symmetry
    threads: int


def _recipe(model: Model | PathLike | None, options: Options) -> _Recipe:
    check_names(options, model is not None)
    symmetry, threads = symmetry_of(options), thread_count(options.get("threads"))
    if model is None:
        return _Recipe(expansion_of(options), symmetry, threads)
    given = options.get("elements")
    elements = None if given is None else symbols_of(given)
    if isinstance(model, str | os.PathLike):
        model = load(model, elements)
    elif not isinstance(model, Model):
        raise DeltaceError(f"model must be a deltace.Model or a path, not {model!r:.60}")
    elif elements is not None and set(elements) != set(model.elements):
        raise DeltaceError(f"the model is for {' '.join(model.elements)}, not {' '.join(elements)}")
    return _Recipe(model, symmetry, threads)


class Describer:
    """One basis for many calls. It takes the model and options of `deltace.describe`.

    Without a model it needs `elements`.

    Attributes
    ----------
    elements : tuple of str
        The model's, or else by atomic number.
    shape : tuple of int
        Of one atom's features: (columns,), or (2λ + 1, columns) for a degree λ above 0.
    """

    def __init__(self, model: Model | PathLike | None = None, **options: Unpack[Options]) -> None:
        self._start(_recipe(model, options))

    def _start(self, recipe: _Recipe) -> None:
        self._recipe = basis, symmetry, threads = recipe
        self.elements = basis.elements
        if isinstance(basis, Expansion):
            sites = [expansion_site(basis, symmetry)]
        elif not basis.core.sites:
            raise DeltaceError("the model has only a response; describe with a potential, or none")
        else:
            sites = [model_site(site, symmetry) for site in basis.core.sites]
        self._columns = Columns(self.elements, sites, symmetry.components)
        if not (count := self._columns.count):
            raise DeltaceError(f"the model's potential has no features of {symmetry}")
        self.shape = (symmetry.components, count) if symmetry.degree else (count,)
        self._core = _core.Describer(
            self.elements, sites, symmetry.components, chemical_symbols, threads
        )

    @property
    def columns(self) -> NDArray[np.object_]:
        """As `Descriptors.columns`."""
        return self._columns.names

    @property
    def labels(self) -> NDArray[np.void]:
        """As `Descriptors.labels`."""
        return self._columns.labels

    def __call__(
        self,
        structures: Structures,
        *,
        position_gradients: bool = False,
        strain_gradients: bool = False,
    ) -> Descriptors:
        """As `deltace.describe`."""
        return self._describe(_join([*_states(structures)]), position_gradients, strain_gradients)

    def _describe(self, joined: _Joined, by_positions: bool, by_strain: bool) -> Descriptors:
        atoms, size = len(joined.numbers), prod(self.shape)
        what = f"{size:,} features for each of {atoms:,} atoms"
        rows = atoms * (7 if by_strain else 1)
        _require_memory(rows * size, what)
        starts = self._core.pair_starts(*joined) if by_positions else None
        if starts is not None:
            count = int(starts[-1])
            what += f", with gradients for {count:,} pairs,"
            _require_memory(rows * size + count * (3 * size + 2), what)
        values, pairs, positions, strain = self._core.compute(*joined, starts, bool(by_strain))
        details = Details(
            self._columns,
            joined.counts,
            joined.numbers,
            pairs if by_positions else None,
            positions.reshape(-1, 3, *self.shape) if by_positions else None,
            strain.reshape(-1, 6, *self.shape) if by_strain else None,
        )
        return Descriptors(values.reshape(-1, *self.shape), details)

    def stream_means(self, structures: Structures, *, by_element: bool = False) -> Iterator[Floats]:
        """As `means`, for a few structures at a time, in memory that does not grow with them."""
        shape = self._mean_shape(by_element)
        most, first, atoms = max(1, _PORTION_NUMBERS // prod(shape)), 0, 0
        portion: list[State] = []

        def means() -> Floats:
            joined = _join(portion, first)
            sums = self._core.sums(*joined, bool(by_element)).reshape(len(portion), -1)
            sums /= np.maximum(joined.counts, 1)[:, None]
            return sums.reshape(-1, *shape)

        for state in _states(structures):
            portion.append(state)
            atoms += len(state[0]) // 8 + 1
            if len(portion) == most or atoms >= _PORTION_ATOMS:
                yield means()
                first, atoms, portion = first + len(portion), 0, []
        if portion:
            yield means()

    def means(self, structures: Structures, *, by_element: bool = False) -> Floats:
        """Each structure's mean over its atoms, [structure, ...]; zeros if it has none.

        With `by_element`, [structure, element, ...]: what the atoms of each element add to it.
        """
        shape = self._mean_shape(by_element)

        def require(count: int) -> None:
            # Twice, for the portions and their join.
            _require_memory(2 * count * prod(shape), f"the means of {count:,} structures")

        if isinstance(structures, Sized) and not isinstance(structures, Atoms | Frame):
            require(len(structures))
        portions, count = [np.zeros((0, *shape))], 0
        for portion in self.stream_means(structures, by_element=by_element):
            require(count := count + len(portion))
            portions.append(portion)
        return np.concatenate(portions)

    def _mean_shape(self, by_element: bool) -> tuple[int, ...]:
        return (len(self.elements), *self.shape) if by_element else self.shape

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_recipe, (self._recipe,)

    def __repr__(self) -> str:
        return f"<deltace.Describer for {' '.join(self.elements)}, {self.shape[-1]:,} columns>"


def _from_recipe(recipe: _Recipe) -> Describer:
    describer = Describer.__new__(Describer)
    describer._start(recipe)
    return describer


_recent = lru_cache(maxsize=4)(_from_recipe)


def describe(
    structures: Structures,
    model: Model | PathLike | None = None,
    *,
    position_gradients: bool = False,
    strain_gradients: bool = False,
    **options: Unpack[Options],
) -> Descriptors:
    """The features of each atom, as a NumPy array with labelled columns.

    Parameters
    ----------
    structures : ase.Atoms, or an iterable of them
    model : Model or path, optional
        Use this potential's own basis, with columns for each element at the centre. Of the options
        below, only `degree`, `parity` and `threads` then apply, and `elements` for an MTP file.
    position_gradients, strain_gradients : bool
        Whether the result also has these.
    elements : sequence of symbols or atomic numbers, optional
        By default those in the structures. Give them to get the same columns in every call.
    cutoff : float, default 5 Å
    order : int, default 2
        The most densities in a product, up to 4. Order 2 adds the power spectrum, and 3 the
        bispectrum.
    radial, angular : int, or one for each order from 1
        The number of radial functions, and the highest l. The defaults fall with the order.
    width : float, default 0
        The standard deviation, in Å, of a Gaussian on each neighbour, as in SOAP.
    taper : float, default 0.5 Å
        Neighbours fade out over this distance before the cutoff.
    degree : int, default 0
        λ: features rotate like the 2λ + 1 real harmonics, for λ = 1 like (y, z, x).
    parity : "even" or "odd", optional
        Under inversion. By default that of the harmonics; the other gives pseudotensors.
    threads : int, optional
        By default OMP_NUM_THREADS, or else all cores.
    """
    joined = _join([*_states(structures)])
    if model is None and options.get("elements") is None:
        options["elements"] = np.unique(joined.numbers).tolist()
    describer = _recent(_recipe(model, options))
    return describer._describe(joined, position_gradients, strain_gradients)
