"""Converted PACE potentials against `pair_style pace`, and how they are lowered."""

import subprocess
import sys

import ase.io
import numpy as np
import pace_files as files
import pytest
from ase import Atoms
from lammps_jobs import Job
from models import rattled_alloy
from pace_files import dump, yace

from deltace import Calculator, ModelError, _core, load
from deltace.lammps.running import quote

PUBLISHED = [
    "AlLi_6gen.yace",
    "AlLi_corerep.yace",
    "CH_Willman2024.yace",
    "CaMg_linear.yace",
    "Cu-PBE-core-rep.ace",
    "InP_fitsnap.yace",
    "Si_autoplex.yace",
    "Ta_fitsnap.yace",
    "TiAl_ace1.yace",
    "YBCO.yace",
]
# At its usual step of 0.001 Å, ML-PACE's own splines put the forces of these out by over 1e-6.
NEED_FINER_SPLINES = ["InP_fitsnap.yace", "Ta_fitsnap.yace"]
ROUNDED = [("Cu-PBE-core-rep.ace", 6), ("CH_Willman2024.yace", 8), ("AlLi_6gen.yace", 10)]

BASES = ("ChebExpCos", "ChebPow", "ChebLinear", "SBessel")
BOTH = ("FinnisSinclair", "FinnisSinclairShiftedScaled")
INNER = {"rcut_in": (1.4, 1.7, 1.6, 2.3), "dcut_in": (0.5, 0.3, 0.4, 0.6)}
VARIANTS = {
    "bases_by_pair": lambda: yace(BASES),
    "embeddings": lambda: yace(parameters=([2, 1, 0.5, 0.3, -0.4, 2, 3, 1, 0, 2],) * 2, npoti=BOTH),
    "density_cutoff": lambda: yace(core_cutoff=(6, 5), prehc=-30, lambdahc=-0.8, **INNER),
    "density_cutoff_without_core": lambda: yace(core_cutoff=(1, 3)),
    "distance_cutoff": lambda: yace(
        core_cutoff=(9, 5), prehc=(30, 0, 20, 50), inner_cutoff_type="distance", **INNER
    ),
    "zbl": lambda: yace(BASES, prehc=(1, 0.5, 0, 1), inner_cutoff_type="zbl", **INNER),
    "zbl_without_widths": lambda: yace(
        prehc=1, inner_cutoff_type="zbl", rcut_in=0.7, dcut_in=0, dcut=0
    ),
    "mixed_inner_cutoffs": lambda: yace(
        prehc=5, inner_cutoff_type=("zbl", "density", "zbl", "distance"), **INNER
    ),
    "smaller_pair": lambda: yace(
        nradbasemax=(4, 2, 4, 4),
        nradmax=(2, 1, 2, 2),
        radcoefficients=tuple(np.full((n, 3, k), 0.3).tolist() for n, k in [(2, 4), (1, 2)])
        + (np.eye(6, 4).reshape(2, 3, 4).tolist(),) * 2,
    ),
    "not_invariant": lambda: yace(
        lmax=12,
        arbitrary=[[12, 12], [2, 1], [3, 1, 2], [1, 1, 1], [4, 2, 3, 1], [1] * 6, [1, 1, *[0] * 7]],
    ),
    "acejl": files.acejl_yace,
}
GENERATED = {
    **{f"{name}.yace": lambda make=make: dump(make()) for name, make in VARIANTS.items()},
    "b_basis.yaml": lambda: dump(files.b_basis()),
    "text.ace": files.text_ace,
    "acejl.ace": lambda: files.text_ace("ACE.jl.Basic"),
    "acejl_pair.ace": lambda: files.text_ace("ACE.jl.Basic", has_pair=True),
}


def run_peer(folder, peer_lmp, cases):
    """For each name with a file's text and a cell: the model, and the peer's frames for it."""
    job, models = Job(folder), {}
    for number, (name, (text, cell)) in enumerate(cases.items()):
        (folder / name).write_text(text)
        models[name] = model = load(folder / name)
        elements = model.elements
        for atoms in files.disordered(cell), files.collisions(elements, model.cutoff):
            job.start(atoms, elements).add("neighbor 0 nsq", "pair_style pace")
            job.add(f"pair_coeff * * {quote(folder / name)} {' '.join(elements)}")
            job.record(f"{'bulk' if atoms.pbc.any() else 'clusters'}{number}")
    job.run(lmp=peer_lmp, timeout=300)
    return {
        name: (model, job[f"bulk{number}"][0], job[f"clusters{number}"][0])
        for number, (name, model) in enumerate(models.items())
    }


def evaluated(model, frame, pbc):
    symbols = np.array(model.elements)[frame.types - 1]
    calculator = Calculator(model, threads=1)
    return Atoms(symbols, frame.positions, cell=frame.cell, pbc=pbc, calculator=calculator)


def assert_agrees(model, bulk, clusters):
    atoms = evaluated(model, bulk, pbc=True)
    assert np.abs(bulk.forces).max() > 0.01
    np.testing.assert_allclose(atoms.get_potential_energies(), bulk.energies, rtol=0, atol=1e-8)
    np.testing.assert_allclose(atoms.get_forces(), bulk.forces, rtol=0, atol=1e-6)
    np.testing.assert_allclose(atoms.get_stress(), bulk.stress, rtol=0, atol=1e-7)

    # Collisions reach thousands of eV, so there the same tolerances are relative.
    atoms = evaluated(model, clusters, pbc=False)
    np.testing.assert_allclose(atoms.get_potential_energies(), clusters.energies, 1e-8, 1e-8)
    sizes = np.maximum(1, np.linalg.norm(clusters.forces, axis=1, keepdims=True))
    np.testing.assert_allclose((atoms.get_forces() - clusters.forces) / sizes, 0, atol=1e-6)


@pytest.fixture(scope="module")
def cells(shared):
    frames = ase.io.read(shared / "data/pace/benchmark_cells.xyz", ":")
    return {atoms.info["potential"]: atoms for atoms in frames}


@pytest.fixture(scope="module")
def published(shared, cells, peer_lmp, tmp_path_factory):
    texts = {name: (shared / "data/pace" / name).read_text() for name in PUBLISHED}
    cases = {name: (text, cells[name]) for name, text in texts.items()}
    for name in NEED_FINER_SPLINES:
        cases[f"coarse_{name}"] = cases[name]
        cases[name] = files.with_spline_step(texts[name], 0.00025), cells[name]
    for name, digits in ROUNDED:
        cases[f"{digits}_{name}"] = files.rounded(texts[name], digits), cells[name]
    tool = [sys.executable, shared / "tools/random_yace.py", "C", "Si", "--order=4", "--degree=9"]
    cases["random.yace"] = subprocess.check_output(tool, text=True), rattled_alloy(files.ELEMENTS)
    return run_peer(tmp_path_factory.mktemp("published"), peer_lmp, cases)


@pytest.fixture(scope="module")
def generated(peer_lmp, tmp_path_factory):
    cases = {
        name: (
            files.with_spline_step(make(), 0.0002),
            rattled_alloy(["Si"] if name.endswith(".ace") else files.ELEMENTS),
        )
        for name, make in GENERATED.items()
    }
    return run_peer(tmp_path_factory.mktemp("generated"), peer_lmp, cases)


@pytest.mark.parametrize("name", [*PUBLISHED, *(f"{d}_{n}" for n, d in ROUNDED), "random.yace"])
def test_published_and_rounded_files_agree_with_the_peer(published, name):
    assert_agrees(*published[name])


@pytest.mark.parametrize("name", GENERATED)
def test_variants_agree_with_the_peer(generated, name):
    assert_agrees(*generated[name])


@pytest.mark.parametrize("name", NEED_FINER_SPLINES)
def test_the_peer_comes_closer_as_its_splines_are_refined(published, name):
    coarse, fine = (
        np.abs(evaluated(model, frame, pbc=False).get_forces() - frame.forces).max()
        for model, _, frame in (published[f"coarse_{name}"], published[name])
    )
    assert fine < coarse / 5


def count_components(model):
    kind = _core.NodeKind.COMPONENT.value
    return sum(np.count_nonzero(site.nodes[:, 0] == kind) for site in model.core.sites)


def count_terms(model):
    return sum(len(site.terms) for site in model.core.sites)


@pytest.mark.parametrize("stem", ["Si_autoplex", "YBCO"])
def test_b_basis_equals_its_exported_yace(shared, cells, stem):
    atoms, results = files.disordered(cells[f"{stem}.yace"]), []
    for suffix in "yaml", "yace":
        model = load(shared / f"data/pace/{stem}.{suffix}")
        assert count_components(model) == 0
        atoms.calc = Calculator(model)
        results.append(np.c_[atoms.get_potential_energies(), atoms.get_forces()])
    np.testing.assert_allclose(*results, rtol=0, atol=1e-10)


def test_rounding_costs_terms_only_where_it_matters(shared, tmp_path):
    text, models = (shared / "data/pace/AlLi_6gen.yace").read_text(), {}
    for digits in 17, 11, 6:
        (tmp_path / "rounded").write_text(files.rounded(text, digits))
        models[digits] = load(tmp_path / "rounded")
    assert count_components(models[17]) == count_components(models[11]) == 0
    assert count_terms(models[11]) == count_terms(models[17])
    assert count_terms(models[17]) < count_terms(models[6]) < 5 * count_terms(models[17])


def converted(tmp_path, document):
    (tmp_path / "model.yace").write_text(dump(document))
    return load(tmp_path / "model.yace")


def test_elements_may_differ_in_their_number_of_densities(tmp_path):
    """ML-PACE misreads such a file, so the reference is the same with a density of zeros added."""
    document = yace(parameters=([0.7, 0.5], [1, 1, 1, 0.5]))
    with pytest.warns(UserWarning, match="pair_style pace misreads"):
        uneven = converted(tmp_path, document)
    document["embeddings"][0] |= {"ndensity": 2, "FS_parameters": [0.7, 0.5, 1, 2]}
    for function in document["functions"][0]:
        function |= {
            "ndensity": 2,
            "ctildes": np.outer(function["ctildes"], [1, 0]).ravel().tolist(),
        }
    atoms, forces = rattled_alloy(files.ELEMENTS), []
    for model in uneven, converted(tmp_path, document):
        forces.append(Calculator(model).get_forces(atoms))
    np.testing.assert_allclose(*forces, rtol=0, atol=1e-9)


def test_an_untrained_template_is_refused(tmp_path):
    document = yace()
    for functions in document["functions"].values():
        for function in functions:
            function["ctildes"] = [0.0] * len(function["ctildes"])
    with pytest.raises(ModelError, match="untrained template"):
        converted(tmp_path, document)


def test_surplus_parameters_change_nothing(tmp_path):
    document, atoms = yace(), rattled_alloy(files.ELEMENTS)
    expected = Calculator(converted(tmp_path, document)).get_forces(atoms)
    for section, key in ("embeddings", "FS_parameters"), ("bonds", "radparameters"):
        for fields in document[section].values():
            fields[key] = [*fields[key], 3, 0.5]
    forces = Calculator(converted(tmp_path, document)).get_forces(atoms)
    np.testing.assert_array_equal(forces, expected)


def test_nothing_is_computed_that_cannot_matter(tmp_path):
    identity = np.tile(np.eye(2, 4)[:, None], (1, 3, 1)).tolist()
    document = yace(parameters=([2, 1, 3, 1, 0, 0.5],) * 2, radcoefficients=identity)
    plain = converted(tmp_path, document)
    for site in plain.core.sites:
        assert site.embedding.outputs == 1
        # Two radial functions serve every l, and one column holds all two-body terms.
        assert {bond.coefficients.shape[2] for bond in site.bonds} == {3}

    own = document["functions"][0]
    own += [*own, files.function(0, [0, 1, 1], [1, 2, 2], [2, 1, 1], [[0, 0, 0]], [0, 0, 5])]
    assert count_terms(converted(tmp_path, document)) == count_terms(plain)


@pytest.mark.parametrize("ls", [[0] * 20, [1, 1, *[0] * 14], [2] * 8])
def test_high_ranks_are_the_product_of_their_factors(tmp_path, ls):
    """In a dimer along z, each density with m = 0 is its radial function times √(2l + 1)."""
    document = yace(("ChebLinear",) * 4, ([1, 1],) * 2, radcoefficients=[[[1, 0, 0, 0]] * 3] * 2)
    rank = len(ls)
    document["functions"][0] = [files.function(0, [0] * rank, [1] * rank, ls, [[0] * rank], [1e9])]
    atoms = Atoms("C2", [[0, 0, 0], [0, 0, 3.6]])
    atoms.calc = Calculator(converted(tmp_path, document))
    energy = 1e9 * np.prod([0.4 * (2 * l + 1) ** 0.5 for l in ls]) - 1.5
    assert atoms.get_potential_energy() == pytest.approx(2 * energy, rel=1e-10)


def test_a_square_root_does_not_magnify_the_tables_error_at_the_cutoff(tmp_path):
    """One density, the product of ChebExpCos' two cosine envelopes, whose root is known."""
    document = yace(parameters=([1, 0.5],) * 2, npoti=("FinnisSinclair",) * 2, dcut=0.01)
    document["functions"][0] = [files.function(0, [0], [1], [0], [[0]], [100])]
    calculator = Calculator(converted(tmp_path, document))
    for r in np.linspace(4.4901, 4.498, 15):
        a, b = np.pi * r / 9, np.pi * (r - 4.49) / 0.02
        slope = -20 * np.pi * (np.sin(a) * np.cos(b) / 9 + np.cos(a) * np.sin(b) / 0.02)
        forces = calculator.get_forces(Atoms("C2", [[0, 0, 0], [r, 0, 0]]))
        assert forces[0, 0] == pytest.approx(slope, abs=1e-6)
