"""`deltace convert` and `deltace.load`: choosing the format, provenance, and keeping files safe."""

import gzip
import hashlib

import pace_files as files
import pytest

from deltace import DeltaceError, ModelError, load
from deltace.cli import main


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "potential.yace"
    path.write_text(files.dump(files.yace()))
    return path


def test_convert_writes_what_load_reads(source, tmp_path, capsys):
    assert main(["convert", str(source), str(tmp_path / "out.dace")]) == 0
    assert "out.dace: C Si, cutoff 4.5 Å" in capsys.readouterr().out
    model = load(tmp_path / "out.dace")
    assert model.core.to_bytes() == load(source).core.to_bytes()
    assert model.metadata["source"] == {
        "format": "PACE .yace",
        "file": "potential.yace",
        "sha256": hashlib.sha256(source.read_bytes()).hexdigest(),
        "functions": 70,
    }


def test_content_decides_the_format(source, tmp_path):
    path = tmp_path / "misnamed.dace"
    for text, kind in [(files.text_ace(), ".ace"), (files.dump(files.b_basis()), "B-basis .yaml")]:
        path.write_text(text)
        assert load(path).metadata["source"]["format"] == f"PACE {kind}"
    load(source).save(tmp_path / "misnamed.yace")
    assert load(tmp_path / "misnamed.yace").elements == files.ELEMENTS


def test_mtp_files_get_their_elements(shared, tmp_path):
    words = ["convert", str(shared / "data/mtp/Cu_emt_level08.mtp"), str(tmp_path / "Cu.dace")]
    assert main(words) == 1
    assert main([*words, "--elements", "Cu"]) == 0
    assert load(tmp_path / "Cu.dace").elements == ("Cu",)


def test_elements_must_be_those_that_the_file_names(source):
    assert load(source, ["Si", "C"]).elements == ("C", "Si")
    with pytest.raises(ModelError, match="the file is for C Si, not Ge Si"):
        load(source, ["Ge", "Si"])


def test_the_source_is_never_replaced(source, tmp_path, capsys):
    before = source.read_bytes()
    (tmp_path / "link").symlink_to(source)
    assert main(["convert", str(source), str(tmp_path / "link")]) == 1
    assert "is an input" in capsys.readouterr().err
    with pytest.raises(DeltaceError, match="is an input"):
        load(source).save(source)
    assert source.read_bytes() == before


def test_another_potential_is_not_taken_for_the_output(source, tmp_path, capsys):
    """As in `deltace convert *.yace`, with two files."""
    other = tmp_path / "other.yace"
    other.write_text("months of work")
    assert main(["convert", str(source), str(other)]) == 1
    assert "is not a .dace file" in capsys.readouterr().err
    assert other.read_text() == "months of work"
    for _ in range(2):
        assert main(["convert", str(source), str(tmp_path / "model")]) == 0


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:5], "truncated"),
        (lambda data: data[:-9], "truncated"),
        (lambda data: data[:99] + bytes(99) + data[198:], "corrupt"),
        (lambda data: data.replace(b"\r\n", b"\n"), "start of this .dace file is damaged"),
        (
            lambda data: data.decode(errors="replace").encode(),
            "start of this .dace file is damaged",
        ),
        (gzip.compress, "not a model file"),
        (lambda data: b"\x89PNG\r\n\x1a\n", "not a model file"),
        (lambda data: b"2\n\nH 0 0 0\nH 0 0 1\n", "not a model file"),
    ],
)
def test_other_files_are_refused_and_the_output_is_kept(source, tmp_path, capsys, damage, message):
    data = load(source).core.to_bytes()
    (tmp_path / "bad").write_bytes(damage(data))
    (tmp_path / "out.dace").write_bytes(data)
    assert main(["convert", str(tmp_path / "bad"), str(tmp_path / "out.dace")]) == 1
    assert message in capsys.readouterr().err.partition("bad: ")[2]
    assert (tmp_path / "out.dace").read_bytes() == data


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(ModelError, match="absent: cannot read: No such file"):
        load(tmp_path / "absent")
    with pytest.raises(ModelError, match="not a regular file"):
        load(tmp_path)
