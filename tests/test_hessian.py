"""Hessians against finite differences of the forces: our own, ASE's and phonopy's."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.constraints import FixAtoms
from ase.io import read
from ase.vibrations import Vibrations
from hypothesis import given
from hypothesis import strategies as st
from models import cosines, random_model, rattled_alloy
from numpy.testing import assert_allclose, assert_array_equal
from phonopy import Phonopy
from phonopy.structure.atoms import PhonopyAtoms
from test_kernels import MODELS as KERNEL_MODELS

from deltace import Calculator, DeltaceError, Model, ModelError, StructureError, _core, load
from deltace.basis.assembly import Radials, Term, build_site
from deltace.basis.graph import ONE, Graph

MODELS = KERNEL_MODELS | {
    "crowding switch": {"elements": ("Si", "C"), "shared": True, "embedding": "crowding"},
    "pairs only": {"order": 1},
}


def differences(calculator, atoms, directions, step=1e-6):
    """The Hessian times each direction."""

    def forces(shift):
        moved = atoms.copy()
        moved.positions += shift.reshape(-1, 3)
        return calculator.get_forces(moved).ravel()

    return np.array([forces(-step * v) - forces(step * v) for v in directions]) / (2 * step)


def assert_matches_differences(model, atoms, directions=None, step=1e-6):
    calculator = Calculator(model, threads=1)
    directions = np.eye(3 * len(atoms)) if directions is None else directions
    expected = differences(calculator, atoms, directions, step)
    hessian = calculator.get_hessian(atoms)
    assert_array_equal(hessian, hessian.T)
    assert_allclose(directions @ hessian, expected, 0, 1e-6 * np.abs(expected).max() + 1e-8)
    return hessian


def silicon(graph, weights, densities, embedding=None):
    feeds = [(k % 5, node) for k, node in enumerate(densities)]
    radials = [Radials(cosines(4.0, 5, 0.3), feeds, 4.0)]
    return Model.from_sites([build_site("Si", graph, weights, radials, embedding=embedding)], {})


@pytest.mark.parametrize("name", MODELS)
def test_the_hessian_is_the_derivative_of_the_forces(name, instruction_set):
    model = random_model(**MODELS[name])
    hessian = assert_matches_differences(model, rattled_alloy(model.elements, 2)[1:])
    assert np.abs(hessian).max() > 1e-2


@given(
    name=st.sampled_from(list(MODELS)),
    repeat=st.tuples(*[st.integers(1, 2)] * 3),
    pbc=st.tuples(*[st.booleans()] * 3),
    scale=st.floats(0.75, 1.7),
    seed=st.integers(0, 1000),
)
def test_clusters_slabs_and_cells_smaller_than_the_cutoff(name, repeat, pbc, scale, seed):
    model = random_model(**MODELS[name])
    atoms = rattled_alloy(model.elements, repeat, seed)
    atoms.set_cell(atoms.cell * scale, scale_atoms=True)
    atoms.pbc = pbc
    assert_matches_differences(model, atoms)


def test_components_deep_products_and_high_l(instruction_set):
    graph, top = Graph(), _core.MAX_DENSITY_L
    s, p, d, high, higher = densities = [graph.density(l, 0) for l in (0, 1, 2, top - 2, top)]
    x, xy = graph.component(p, 1), graph.component(d, -2)
    square, looped = graph.couple(2, p, p), graph.couple(2, higher, high)
    deep = graph.couple(1, graph.couple(2, square, looped), p)
    weights = {
        Term(square, d): -0.2,
        Term(x, graph.component(p, 0)): 0.7,
        Term(graph.couple(0, x, x), graph.couple(0, xy, s)): 0.5,
        Term(graph.couple(0, graph.component(square, 1), x), xy): -0.6,
        Term(graph.component(deep, -1), ONE): 0.3,
        Term(deep, deep): 0.1,
        Term(looped, d): 0.4,
    }
    assert_matches_differences(silicon(graph, weights, densities), rattled_alloy())


@pytest.mark.parametrize("shape", _core.Shape.__members__.values())
@pytest.mark.parametrize("exponent", [0.5, 0.75, 2.0])
@pytest.mark.parametrize("output", [-3.0, -0.6, 0.4, 2e-6, -8e-7, 1e-11])
def test_each_part_of_each_embedding_function(shape, exponent, output):
    graph, trimer = Graph(), Atoms("Si3", [[0, 0, 0], [2.2, 0, 0], [1.0, 2.0, 0.2]])
    s = graph.density(0, 0)
    density = Calculator(silicon(graph, {Term(s, ONE): 1.0}, [s])).get_potential_energy(trimer) / 3
    scale = 1 / abs(output) if shape == _core.Shape.POWER else 1.0
    embedding = _core.Embedding([_core.EmbeddingFunction(shape, scale**exponent, exponent)])
    model = silicon(graph, {Term(s, ONE): output / density}, [s], embedding)
    assert_matches_differences(model, trimer)


@pytest.mark.parametrize(
    ("file", "scale"),
    [
        ("pace/AlLi_corerep.yace", 0.6),
        ("pace/Cu-PBE-core-rep.ace", 1.0),
        ("pace/YBCO.yace", 1.0),
        ("mtp/LiPS_Qi2021.mtp", 1.0),
    ],
)
def test_published_potentials(shared, file, scale):
    path = shared / "data" / file
    cells = read(path.with_name("benchmark_cells.xyz"), ":")
    atoms = next(cell for cell in cells if cell.info["potential"] == path.name)
    atoms.set_cell(atoms.cell * scale, scale_atoms=True)
    atoms.rattle(0.1, seed=0)
    directions = np.random.default_rng(0).normal(size=(3, 3 * len(atoms)))
    assert_matches_differences(load(path, atoms.info["type_order"].split(",")), atoms, directions)


def test_the_sparse_form_has_the_same_entries_and_grows_linearly():
    calculator = Calculator(random_model(("Si", "C"), degree=7))
    small = rattled_alloy(("Si", "C"), 6)
    hessian = calculator.get_hessian(small, sparse=True)
    assert_array_equal(hessian.toarray(), calculator.get_hessian(small))
    assert hessian.nnz < hessian.shape[0] ** 2 / 2

    large = small.repeat((10, 1, 1))
    hessian, per_cell = calculator.get_hessian(large, sparse=True), hessian.nnz
    assert hessian.nnz == 10 * per_cell
    direction = np.random.default_rng(0).normal(size=3 * len(large))
    assert_allclose(hessian @ direction, differences(calculator, large, [direction])[0], atol=1e-5)


def test_any_number_of_threads_gives_the_same_bits():
    model = random_model(**MODELS["nearest-bond switch"])
    atoms = rattled_alloy(model.elements, 4)
    expected = Calculator(model, threads=1).get_hessian(atoms)
    for threads in (2, 3, 40):
        calculator = Calculator(model, threads=threads)
        for _ in range(2):
            assert_array_equal(calculator.get_hessian(atoms), expected)


@pytest.mark.parametrize("name", MODELS)
def test_no_atoms_and_lone_atoms(name):
    calculator = Calculator(random_model(**MODELS[name]))
    assert calculator.get_hessian(Atoms()).shape == (0, 0)
    assert_array_equal(
        calculator.get_hessian(Atoms("Si2", [[0, 0, 0], [9, 0, 0]])), np.zeros((6, 6))
    )


def test_bad_structures_are_named_and_leave_the_calculator_usable():
    calculator, atoms = Calculator(random_model(), threads=2), rattled_alloy(repeat=3)
    expected, twins = calculator.get_hessian(atoms), atoms.copy()
    twins.positions[40] = twins.positions[7]
    with pytest.raises(StructureError, match=r"atoms 7 \(Si\) and 40 \(Si\) coincide"):
        calculator.get_hessian(twins)
    with pytest.raises(StructureError, match=r"atom 0 \(Si\) has too many neighbours"):
        calculator.get_hessian(bulk("Si", "sc", a=0.5))
    with pytest.raises(DeltaceError, match=r"would take 8 GB; use get_hessian\(atoms, sparse=True"):
        calculator.get_hessian(bulk("Si", "sc", a=6.0).repeat(22))
    assert_array_equal(calculator.get_hessian(atoms), expected)


def test_a_model_with_too_many_densities_is_refused():
    graph = Graph()
    densities = [graph.density(_core.MAX_DENSITY_L, n) for n in range(1400)]
    model = silicon(graph, {Term(node, node): 1.0 for node in densities}, densities)
    with pytest.raises(ModelError, match="too large for Hessians"):
        Calculator(model).get_hessian(rattled_alloy())


@pytest.mark.parametrize("indices", [None, [4, -1, 2]])
def test_vibrations_agree_with_ases_own(tmp_path, indices):
    cluster = rattled_alloy(("Si", "C"))[:7]
    cluster.pbc = False
    cluster.constraints = FixAtoms([0, 3])
    cluster.calc = Calculator(random_model(("Si", "C"), degree=7))
    ours = cluster.calc.get_vibrations(cluster, indices)
    theirs = Vibrations(cluster, indices and [2, 4, 6], name=tmp_path / "vib", delta=1e-5)
    theirs.run()
    theirs = theirs.get_vibrations()
    assert_array_equal(ours.get_indices(), theirs.get_indices())
    assert_allclose(ours.get_hessian(), theirs.get_hessian(), atol=1e-7)
    assert_allclose(ours.get_frequencies(), theirs.get_frequencies(), atol=1e-2)


@pytest.mark.parametrize("indices", [[], [2], [0, -2], [0.5], [True, False], [[0, 1]], 1])
def test_bad_indices_are_refused(indices):
    with pytest.raises(DeltaceError, match=r"indices|no atom"):
        Calculator(random_model()).get_vibrations(rattled_alloy(repeat=1), indices)


def phonopy_of(atoms, length=1.0, **options):
    cell = PhonopyAtoms(
        list(atoms.symbols), cell=atoms.cell[:] / length, positions=atoms.positions / length
    )
    return Phonopy(cell, [[2, 1, 0], [0, 2, 0], [0, 0, 2]], "P", **options)


def test_force_constants_agree_with_phonopys_own_in_any_units():
    calculator = Calculator(random_model(("Si", "C"), degree=7))
    atoms = rattled_alloy(("Si", "C"), 1)
    theirs = phonopy_of(atoms)
    theirs.generate_displacements(distance=1e-5, is_plusminus=True)
    theirs.forces = [
        calculator.get_forces(Atoms(cell.numbers, cell.positions, cell=cell.cell, pbc=True))
        for cell in theirs.supercells_with_displacements
    ]
    theirs.produce_force_constants(calculate_full_force_constants=False)
    assert_allclose(calculator.get_force_constants(theirs), theirs.force_constants, atol=1e-7)

    points = [[0.1, 0.2, 0.3], [0.5, 0, 0]]
    for ours in phonopy_of(atoms), phonopy_of(atoms, 0.529177211, calculator="qe"):
        ours.force_constants = calculator.get_force_constants(ours)
        assert_allclose(
            ours.run_qpoints(points).frequencies, theirs.run_qpoints(points).frequencies, atol=1e-4
        )
