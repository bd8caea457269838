"""Reading MTP files: right energies from good files, and named causes for bad ones."""

import hashlib
import re
from contextlib import suppress
from itertools import combinations, product

import numpy as np
import pytest
from ase import Atoms
from ase.data import chemical_symbols
from hypothesis import given, settings
from hypothesis import strategies as st
from mtp_files import Contraction, RandomMtp, contractions

from deltace import Calculator, DeltaceError, ModelError, load
from deltace.formats.mtp import MAX_TEXT_BYTES

PAIR = ["Ti", "Al"]
SMALL = RandomMtp(contractions(10), species=2, basis_size=3)
TEXT = SMALL.text()
ACTIVE_SET = b"#MVS_v1.1\nenergy_weight 1\n#" + bytes(range(256)) + b"#\nBEGIN_CFG\nEND_CFG\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("mtp") / "pot.mtp"

    def read(content, elements=PAIR):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, elements)

    return read


def cluster(elements):
    """Five atoms, with bonds below min_dist and beyond max_dist, and one atom alone."""
    positions = [[0, 0, 0], [1.5, 0.4, 0.3], [-0.7, 2.2, 0.5], [0.3, -1, 2.1], [2.9, 2, -1.3]]
    return Atoms(list(np.resize(elements, 6)), [*positions, [20, 0, 0]])


def energies(model, elements=PAIR):
    return Calculator(model, threads=1).get_property("energies", cluster(elements))


def assert_converts(read, mtp, elements=PAIR):
    expected = mtp.energies(cluster(elements), elements)
    assert energies(read(mtp.text(), elements), elements) == pytest.approx(expected, 1e-11, 1e-11)


@pytest.mark.parametrize("level", range(2, 19, 2))
def test_whole_levels_match_their_definition(read, level):
    assert_converts(read, RandomMtp(contractions(level), species=2))


@settings(max_examples=15)
@given(st.lists(st.sampled_from(contractions(28)), min_size=1, max_size=4, unique=True))
def test_any_functions_of_level_28_match_their_definition(read, functions):
    assert_converts(read, RandomMtp(functions, species=2))


@pytest.mark.parametrize("size", [1, 2, 10, 12])
def test_sizes_of_the_radial_basis(read, size):
    assert_converts(read, RandomMtp(contractions(8), species=2, basis_size=size))


def test_the_highest_rank(read):
    assert_converts(read, RandomMtp([Contraction(((0, 12), (0, 12)), ((0, 1, 12),))], species=2))


def test_products_of_up_to_eight_tensors(read):
    assert_converts(read, RandomMtp(contractions(16, factors=8), species=2))


def test_species_numbers_of_two_digits(read):
    assert_converts(read, RandomMtp(contractions(6), species=12), chemical_symbols[12:0:-1])


def test_functions_without_weight_cost_nothing(read):
    mtp = RandomMtp(contractions(12), species=2)
    mtp.weights[[len(function.tensors) > 2 for function in mtp.functions]] = 0
    assert_converts(read, mtp)
    assert len(read(mtp.text()).core.sites[0].terms) == np.count_nonzero(mtp.weights)
    mtp.weights[:] = 0
    assert_converts(read, mtp)


def test_elements_follow_the_numbers_of_the_species(read):
    swapped = read(SMALL.text(labels=[1, 0]), PAIR[::-1])
    assert energies(swapped) == pytest.approx(energies(read(TEXT)), abs=1e-12)


def test_species_that_are_atomic_numbers_must_not_be_swapped(read):
    text = SMALL.text(labels=[22, 13])
    assert energies(read(text, ["Al", "Ti"])) == pytest.approx(energies(read(TEXT)), abs=1e-12)
    with pytest.raises(ModelError, match="give --elements Al Ti"):
        read(text, ["Ti", "Al"])


def test_provenance_and_the_source_is_never_replaced(read):
    content = TEXT.encode() + ACTIVE_SET
    model = read(content)
    assert model.metadata["source"] == {
        "format": "MTP",
        "file": "pot.mtp",
        "sha256": hashlib.sha256(content).hexdigest(),
        "functions": len(SMALL.functions),
    }
    with pytest.raises(DeltaceError, match="is an input"):
        model.save(model.inputs[0])


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", " \n\n"),
        TEXT.replace("\t", "    ").rstrip(),
        TEXT.replace(" = ", "=").replace(", ", ","),
        TEXT.replace(", ", ",\n"),
        "\ufeff\n" + TEXT,
        TEXT.replace("min_dist", "MIN_DIST"),
        TEXT.replace("_dist", "_val").replace("radial_basis_size", "basis_size"),
        TEXT.replace("potential_tag =", "potential_tag = Ångström 5").encode("latin-1"),
        re.sub(r"potential_.*\n", "", TEXT),
        TEXT.replace("scaling = 0.05", "scaling = .1").replace("\tmin", "\tscaling = 5E-1\n\tmin"),
        TEXT.encode() + ACTIVE_SET,
    ],
    ids=range(13),
)
def test_spellings_give_the_same_model(read, content):
    assert energies(read(content)).tolist() == energies(read(TEXT)).tolist()


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        (None, r"2 species: give --elements .*none given"),
        (["Ti"], r"2 species: give --elements .*1 given"),
        (["Ti", "Al", "V"], "3 given"),
        (["Ti,Al"], "'Ti,Al' is not a chemical symbol"),
        ("CO", "'CO' is not a chemical symbol"),
        (["Ti", "Ti"], "Ti is given twice"),
        (["Ti", "Xx"], "'Xx' is not a chemical symbol"),
        (["Ti", "X"], "'X' is not a chemical symbol"),
    ],
)
def test_bad_elements(read, elements, message):
    with pytest.raises(ModelError, match=message):
        read(TEXT, elements)


def test_a_template_is_refused_before_its_elements_are_asked_for(read):
    template = re.sub(r"(?m)^(\t\t|\tradial_coeffs|species_coeffs|moment_coeffs).*\n", "", TEXT)
    with pytest.raises(ModelError, match="untrained template"):
        read(template, None)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("MTP", "MTPs", "not an MLIP potential"),
        ("1.1.0", "2.0.0", "line 2: version is '2.0.0'"),
        ("RBChebyshev", "RBBessel", "line 7: radial_basis_type 'RBBessel' is not supported"),
        ("potential_tag", "shift_coeffs", "line 6: unknown field 'shift_coeffs'"),
        ("\tradial_funcs", "magnetic_basis_type = BChebyshev\nradial_funcs", "magnetic MTP"),
        ("potential_tag =", "scaling = 2", "line 6: scaling was already given on line 4"),
        ("\tmax_dist.*\n", "", "max_dist is missing"),
        ("moment_coeffs.*", "", "moment_coeffs is missing"),
        ("max_dist.*", "max_dist = 1.8", "line 8: min_dist is 1.8, which is not below"),
        ("max_dist.*", "max_dist = 500", "a cutoff must lie between"),
        ("max_dist.*", "max_dist = 4,6", "line 9: max_dist holds more numbers than the 1"),
        ("0.05", "nan", "line 4: scaling holds 'nan', which is not a number"),
        ("0.05", "1e999", "too large"),
        ("0.05", "1e308", "not finite"),
        ("species_count = 2", "species_count = 3", "each ordered pair of the 3 species"),
        ("species_count = 2", "species_count = 2.5", "not a 32-bit integer"),
        ("species_count = 2", "species_count = 999", "the limits are 1 and 128"),
        ("\t1-0", "\t0-1", "each ordered pair"),
        ("basis_size = 3", "basis_size = 4", "radial_coeffs 0-0 holds 9 numbers, where 12"),
        ("times_count.*", "times_count = 2000000000", "the limits are 0 and 1000000"),
        ("basic = {{0", "basic = {{7", "has the radial function 7; the limits are 0 and 2"),
        ("basic = {{0, 0", "basic = {{0, -1", "has the power -1"),
        ("basic = {{0, 0, 0", "basic = {{0, 6, 7", "has the tensor rank 13"),
        ("times = {{0", "times = {{9999", "alpha_index_times has the moment 9999"),
        ("mapping = {0", "mapping = {-1", "alpha_moment_mapping has the moment -1"),
        ("mapping = {0", "mapping = {1", "function 1 of alpha_moment_mapping changes under"),
        (r"(times = {{0, 0, 1), \d+", r"\1, 0", "adds to moment 0 after its use"),
        (r"(times = {{0, 0, 1), \d+", r"\1, 1", "mixes products of different tensors"),
        ("}\n$", "", "moment_coeffs has a missing or misplaced brace"),
        ("}\n$", "} 7", "moment_coeffs holds"),
    ],
)
def test_faults_are_named(read, pattern, replacement, message):
    with pytest.raises(ModelError, match=rf"pot\.mtp: .*{re.escape(message)}"):
        read(re.sub(pattern, replacement, TEXT, count=1))


def test_a_wrong_multiplicity_is_never_approximated(read):
    places = [match.start() for match in re.finditer(r"(?<=, )2(?=, \d\d}[,}])", TEXT)]
    assert len(places) > 3
    for k in places:
        with pytest.raises(ModelError, match="changes under rotation"):
            read(TEXT[:k] + "3" + TEXT[k + 1 :])


def products_of_components(functions):
    """A short file that claims costly functions, each of one xx...x component of its tensors."""
    basic, times, mapping = list(product(range(8), range(13), [0], [0])), [], []
    for tensors in functions:
        moment, *others = (basic.index((*tensor, 0, 0)) for tensor in tensors)
        for other in others:
            times.append((moment, other, 1, moment := len(basic) + len(times)))
        mapping.append(moment)
    mtp = RandomMtp([Contraction(((7, 0),), ())] * len(mapping), species=2)
    return mtp.text(tables=(len(basic) + len(times), basic, times, mapping))


def test_limits_on_size(read):
    with pytest.raises(ModelError, match="at most 32 MiB"):
        read(TEXT + " " * MAX_TEXT_BYTES)
    with pytest.raises(ModelError, match="more than 8 tensors"):
        read(RandomMtp([Contraction(((0, 0),) * 9, ())], species=2).text())
    with pytest.raises(ModelError, match="a level of 56 or more; the limit is 32"):
        read(products_of_components([[(0, 12)] * 4]))
    with pytest.raises(ModelError, match="over 10000 products of densities"):
        read(products_of_components(combinations([(mu, 6) for mu in range(8)], 4)))
    with pytest.raises(ModelError, match="over 2000 invariants"):
        read(products_of_components([list(enumerate([4, 4, 3, 3, 3, 3]))]))


def test_a_file_cut_anywhere_is_refused(read):
    for end in range(0, len(TEXT) - 1, 7):
        with pytest.raises(ModelError):
            read(TEXT[:end])


TOKENS = re.findall(r"[\w.+-]+|.", TEXT, re.DOTALL)
REPLACEMENTS = [*"{},=\n#\0é01239", "", "-1", "12", "1e300", "1e-300", "inf", "9" * 5000, "0-0"]
MEANINGFUL = [k for k, token in enumerate(TOKENS) if token not in " \t,"]


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(MEANINGFUL), st.sampled_from(REPLACEMENTS), max_size=2))
@pytest.mark.filterwarnings("error")
def test_fuzzed_files_are_refused_or_give_an_invariant_model(read, changes):
    with suppress(DeltaceError):
        model = read("".join(changes.get(k, token) for k, token in enumerate(TOKENS)))
        turned = cluster(PAIR)
        turned.rotate(50, (1, 2, 3))
        found = Calculator(model, threads=1).get_property("energies", turned)
        assert found == pytest.approx(energies(model), rel=1e-6, abs=1e-9)
