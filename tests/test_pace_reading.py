"""The PACE readers on files as people save them, on bad files and on random damage."""

import re
from functools import cache, reduce
from operator import getitem

import numpy as np
import pace_files as files
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import rattled_alloy
from pace_files import dump

from deltace import Calculator, ModelError, load
from deltace.formats import pace

DOCUMENTS = {"yace": files.yace, "acejl": files.acejl_yace, "b_basis": files.b_basis}
KINDS = [*DOCUMENTS, "zbl", "text", "text_acejl"]


@cache
def sample(kind):
    if kind == "zbl":
        zbl = {"inner_cutoff_type": "zbl", "prehc": 1, "rcut_in": 1.5, "dcut_in": 0.2}
        return dump(files.yace(("ChebPow", "SBessel") * 2, arbitrary=[[1, 2, 1]], **zbl))
    if kind.startswith("text"):
        return files.text_ace(*(("ACE.jl.Basic", True) if kind == "text_acejl" else ()))
    return dump(DOCUMENTS[kind]())


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pace") / "potential"

    def read(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return read


def energy(model):
    atoms = rattled_alloy(model.elements)
    atoms.calc = Calculator(model, threads=1)
    return atoms.get_potential_energy()


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "blank_lines": lambda text: "\n" + text.replace("\n", "  \n\n").rstrip(),
    "latin_1_comment": lambda text: "# Universität\n".encode("latin-1") + text.encode(),
    "exponents": lambda text: text.replace("2.0e-05", "2E-5").replace("4.5\n", "45e-1\n"),
}


@pytest.mark.parametrize("kind", ["yace", "b_basis", "text"])
@pytest.mark.parametrize("way", SAVED)
def test_the_way_of_saving_does_not_matter(read, kind, way):
    assert energy(read(SAVED[way](sample(kind)))) == energy(read(sample(kind)))


def test_aliases_are_followed(read):
    text = sample("yace").replace("FS_parameters: [1, 1, 0.8, 0.5]", "FS_parameters: *fs")
    assert "*fs" in text
    text = text.replace("*fs", "&fs [1, 1, 0.8, 0.5]", 1)
    assert energy(read(text)) == energy(read(sample("yace")))


def test_nobelium_is_not_a_boolean(read):
    assert read(sample("yace").replace("[C, Si]", "[No, Y]")).elements == ("No", "Y")


BOND, FUNCTION, BLOCK = ("bonds", (0, 1)), ("functions", 1, 20), ("species", 0)
COUPLED = (*BLOCK, "nbody", 4)


@pytest.mark.parametrize(
    ("kind", "place", "value", "message"),
    [
        ("yace", ("charges",), 1, r"line 1: unknown field 'charges'"),
        ("yace", ("polypairpot",), 1, "unknown field 'polypairpot'"),
        ("yace", ("E0",), [1], "'E0' must be 2 finite numbers"),
        ("yace", ("E0",), [1, "nan"], "'E0' must be 2 finite numbers"),
        ("yace", ("elements",), ["C", "C"], "element C appears twice"),
        ("yace", ("embeddings", 1), None, "'1' is missing"),
        ("yace", ("embeddings", 0, "npoti"), "MLP", "npoti 'MLP' is not supported"),
        ("yace", ("embeddings", 0, "FS_parameters"), [1, 1, 1, 0], "exponents must be positive"),
        ("yace", BOND, None, r"\[0, 1\] is missing"),
        ("yace", ("bonds", (0, 2)), {}, r"unknown field \[0, 2\]"),
        ("yace", (*BOND, "radbasename"), "TEST_Zero", "'TEST_Zero' is not supported"),
        ("yace", (*BOND, "radbasename"), "ACE.jl.base", "'ACE.jl.base' is not supported"),
        ("yace", (*BOND, "splinenodalvals"), {}, "'splinenodalvals'.*not supported"),
        ("yace", (*BOND, "inner_cutoff_type"), "soft", "'soft' is not supported"),
        ("yace", (*BOND, "rcut"), "4,5", "'rcut' must be a number, not '4,5'"),
        ("yace", (*BOND, "rcut"), -1, "cutoff must lie between"),
        ("yace", (*BOND, "radparameters"), [0], "not finite"),
        ("yace", (*BOND, "lmax"), 13, "'lmax' must be a whole number from 0 to 12"),
        ("yace", (*BOND, "nradmax"), 3, "'radcoefficients' must be 3 × 3 × 4"),
        ("yace", (*FUNCTION, "mus"), [0, 2, 0], "no element number 2"),
        ("yace", (*FUNCTION, "ns"), [1, 3, 1], "n = 3"),
        ("yace", (*FUNCTION, "ls"), [0, 0, 0], "an m beyond its l"),
        ("yace", (*FUNCTION, "mu0"), 0, "'mu0' must be 1"),
        ("yace", (*FUNCTION, "ctildes"), [1e308] * 6, "too large"),
        ("yace", ("functions", 0, 0, "ls"), [1], "rank 1 has n = 1, l = 1"),
        ("acejl", (*BOND, "transform"), "agnesi", "unknown field 'transform'"),
        ("acejl", ("polypairpot",), None, "'polypairpot' is missing"),
        ("b_basis", ("species", 3), None, "no species block for Si C"),
        ("b_basis", ("species", 1, "speciesblock"), "C C", "second block for C"),
        ("b_basis", ("species", 3, "core-repulsion"), [1, 1], "blocks Si C and C Si differ"),
        ("b_basis", (*BLOCK, "inner_cutoff_type"), "zbl", "mix inner cutoff types"),
        ("b_basis", (*BLOCK, "NameOfCutoffFunctionij"), "exp", "'exp' is not supported"),
        ("b_basis", (*BLOCK, "density"), [], "unknown field 'density'"),
        ("b_basis", (*COUPLED, "lint"), [2, 1], "cannot be coupled"),
        ("b_basis", (*COUPLED, "nl"), [1, 2, 2, 2], "must be even"),
        ("b_basis", (*COUPLED, "type"), "C C C C Si", "does not belong"),
    ],
)
def test_bad_fields_are_refused_by_name(read, kind, place, value, message):
    """A value of None removes the field."""
    document = DOCUMENTS[kind]()
    parent = reduce(getitem, place[:-1], document)
    if value is None:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    with pytest.raises(ModelError, match=f"potential: .*{message}"):
        read(dump(document))


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("text", "nelements=1", "nelements=2", "must have one element"),
        ("text", "embedding-function: FinnisSinclair", "", "needs an 'embedding-function:'"),
        ("text", "=ChebExpCos", "=Gauss", "line 12: .*found 'Gauss'"),
        ("text", "dcut=", "r_in= 1\ndcut=", "expected 'dcut=', but found 'r_in'"),
        ("text", "size: 27", "size: 26", "expected the end of the file"),
        ("text", "size: 27", "size: 28", "found the end of the file"),
        ("yace", "E0:", "E0: [0, 0]\nE0:", "'E0' appears twice"),
        ("yace", "E0:", "E0: [", r"line \d+: not valid YAML"),
        ("yace", "E0:", "E0: *nothing\nx:", "line 2: the alias 'nothing' is not defined"),
        ("yace", "E0:", "---\nE0:", "one YAML mapping"),
        ("yace", "E0:", "\0E0:", "not valid YAML"),
    ],
)
def test_bad_text_is_refused(read, kind, old, new, message):
    with pytest.raises(ModelError, match=message):
        read(sample(kind).replace(old, new, 1))


def test_limits(read, monkeypatch):
    with pytest.raises(ModelError, match="nested more than 16 deep"):
        read("bonds: " + "[" * 20 + "]" * 20)
    doubling = "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(60))
    with pytest.raises(ModelError, match="aliases repeat more than"):
        read("bonds: &a0 [1]\n" + doubling)
    with pytest.raises(ModelError, match="nest"):
        read("bonds: " + "[" * 1_000_000)
    with pytest.raises(ModelError, match="more than 1048576 monomials"):
        read(dump(files.yace(lmax=6, arbitrary=[[6] * 12])))
    for module, limit, kind, message in [
        (pace.b_basis, "MAX_COEFFICIENTS", "b_basis", "over 5 coefficients"),
        (pace.leftovers, "MAX_TERMS", "zbl", "over 5 terms"),
        (pace, "MAX_BYTES", "yace", "too large"),
    ]:
        monkeypatch.setattr(module, limit, 5)
        with pytest.raises(ModelError, match=message):
            read(sample(kind))


@pytest.mark.parametrize("kind", ["yace", "text"])
def test_a_file_cut_within_a_function_is_refused(read, kind):
    with pytest.raises(ModelError):
        read(sample(kind)[:-100])


WORDS = [
    *("", "0", "1", "-1", "2", "3", "12", "0.5", "-0.5", "255", "1e-300", "1e300", "-1e300", "1e9"),
    *("nan", "inf", "9" * 30, "[]", "[[1]]", "[1]", "{}", "{a: 1}", "~", "x", "é", "'", "&a", "*a"),
    *("[", "]", "{", ":", "?", "#", "\n", "<", "=", "Si", "zbl", "ChebPow", "!!python/object:os.x"),
]


@cache
def places(kind):
    """The words of a file, grouped by the label before them, so that rare fields get their turn."""
    groups, label = {}, ""
    for word in re.finditer(r"[\w.+-]+", sample(kind)):
        label = word[0] if word[0][0].isalpha() else label
        groups.setdefault(label, []).append(word.span())
    return list(groups.values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=100)
@given(seed=st.integers(0, 2**32))
def test_fuzzed_files_are_read_or_refused(read, kind, seed):
    rng, text = np.random.default_rng(seed), sample(kind)
    spans = [rng.choice(places(kind)[k]) for k in rng.choice(len(places(kind)), rng.integers(1, 3))]
    for start, end in sorted(map(tuple, spans), reverse=True):
        end += rng.integers(200) * (rng.random() < 0.05)
        text = text[:start] + rng.choice(WORDS[:14] if seed % 2 else WORDS) + text[end:]
    try:
        model = read(text)
    except ModelError as error:
        assert re.fullmatch(r"\S+potential: .{5,300}", str(error))
    else:
        model.evaluator()
