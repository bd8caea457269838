"""A model file opens whole, or not at all. core/fuzz does the same under sanitizers."""

import os
import struct
import zlib
from contextlib import suppress
from itertools import chain

import numpy as np
import pytest
from ase import Atoms
from hypothesis import given, settings
from hypothesis import strategies as st
from models import random_model, rattled_alloy
from numpy.testing import assert_array_equal

import deltace
from deltace import Calculator, DeltaceError, Model, ModelError, StructureError, _core
from deltace.posterior import Posterior

MODEL = random_model(("Si", "C"), degree=6, embedding="nearest")
GOOD = MODEL.core.to_bytes()


def sealed(payload, version=_core.FORMAT_VERSION):
    header = struct.pack("<IIQ", version, zlib.crc32(payload), len(payload))
    return b"\x89DACE\r\n\x1a" + header + payload


def array(code, *items, fields=1):
    return struct.pack(f"<Q{len(items)}{code}", len(items) // fields, *items)


def count(number):
    return struct.pack("<Q", number)


def pair_sites(terms, offset=0, outputs=1, table="d"):
    """One site, Ar. Its nodes are 1, Σ (3 - r)² for r below 3, and the trace of the probe."""
    bond = array("d", 1.0, 3.0) + struct.pack("<ii", 2, 1) + array(table, 1.0, -2.0, 1.0)
    bond += array("i", 0, 1, fields=2) + struct.pack("<dd", 0, 0)
    nodes = [(0, 0, 0, 0), (1, 0, 0, 0), (4, 0, 2, 0)][: 1 + max(max(t[:2]) for t in terms)]
    site = array("B", *b"Ar") + struct.pack("<d", offset) + count(1) + bond
    site += array("i", *chain(*nodes), fields=4) + array("i", *chain(*terms), fields=3)
    site += array("d", *terms.values()) + count(outputs) + outputs * struct.pack("<idd", 0, 1, 1)
    return count(1) + site + struct.pack("<idd", 0, 0, 0)


def version_1_file():
    """Written from docs/model-file.md alone: E = -1.5 + 2 Σ (3 - r)²."""
    return sealed(array("B", *b'{"note": "pair"}') + pair_sites({(1, 0, 0): 2.0}, -1.5), version=1)


def version_2_file(shortest=2.0, zone=(0, 0, 1.0, np.inf), scale=3.0, root=(1.0, 2.0, 3.0)):
    """Likewise, with a response, limits, a committee of one, and a posterior."""
    payload = version_1_file()[24:] + pair_sites({(1, 2, 0): 4.0})
    payload += count(1) + array("d", shortest) + count(1) + struct.pack("<iidd", *zone)
    payload += pair_sites({(0, 0, 0): 0.5, (0, 0, 1): 0.25, (1, 0, 2): 0.1}, outputs=3, table="f")
    payload += array("d", scale) + struct.pack("<d", 7.0)
    payload += pair_sites({(0, 0, 0): 0.0, (1, 0, 0): 0.0}, table="f")
    return sealed(payload + array("f", *root) + struct.pack("<3d", 0.5, 0, 0), version=2)


def argon(distance):
    return [18, 18], [[0, 0, 0], [0, 0, distance]], np.zeros((3, 3)), [False] * 3


def test_format_version_2_opens_with_its_meaning():
    model = Model(_core.parse_model(version_2_file(), "sample"))
    assert model.core.to_bytes() == version_2_file()
    evaluator = model.evaluator()
    assert evaluator.compute(*argon(2.5), False)[0] == pytest.approx(-2)
    assert not evaluator.departure
    for distance, words in (2.2, "more crowded"), (1.9, "1.90 Å apart"):
        evaluator.compute(*argon(distance), False)
        assert words in evaluator.departure
    assert model.responder().respond(*argon(2.5), 0)[1] == pytest.approx(2 * np.eye(3))
    energy_error, force_errors = model.error_evaluator().compute(*argon(2.5))
    assert energy_error == pytest.approx(np.hypot(2 * 0.25, 7 * 2 * 0.1 * 0.25))
    assert force_errors == pytest.approx(2 * [np.hypot(0.5, 3 * 0.2 / np.sqrt(3))])
    rows = Posterior(model).rows(Atoms("Ar2", argon(2.5)[1]))
    assert rows == pytest.approx(np.array([[2, 2 * 2 + 0.5 * 3]]))


def test_format_version_1_opens_with_its_meaning(tmp_path):
    (tmp_path / "pair.dace").write_bytes(version_1_file())
    model = deltace.load(tmp_path / "pair.dace")
    assert (model.elements, model.cutoff, model.metadata) == (("Ar",), 3.0, {"note": "pair"})
    dimer = Atoms("Ar2", [[0, 0, 0], [0, 0, 2.5]], calculator=Calculator(model))
    assert dimer.get_potential_energy() == pytest.approx(2 * (-1.5 + 2 * 0.25))
    assert dimer.get_forces()[1] == pytest.approx([0, 0, 4])


def test_a_saved_model_is_unchanged(tmp_path):
    path = tmp_path / "modèle 1.dace"
    MODEL.save(path)
    assert path.read_bytes() == sealed(GOOD[24:]) == deltace.load(path).core.to_bytes()
    atoms = rattled_alloy(MODEL.elements)
    assert_array_equal(Calculator(path).get_forces(atoms), Calculator(MODEL).get_forces(atoms))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (GOOD[:5], "truncated"),
        (GOOD[:20], "truncated"),
        (GOOD[:-1], "truncated"),
        (GOOD + b"\0", "corrupt"),
        (GOOD[:-9] + b"\1" + GOOD[-8:], "checksum"),
        (sealed(GOOD[24:], version=99), "version 99 is newer .* Upgrade"),
        (sealed(GOOD[24:] + b"\0"), "left over"),
        (sealed(struct.pack("<Q", 2**62)), "too long"),
        (version_2_file(shortest=np.nan), "need a distance"),
        (version_2_file(zone=(1, 0, 0, 1)), "invalid zone"),
        (version_2_file(zone=(0, 3, 0, 1)), "invalid zone"),
        (version_2_file(scale=-1), "invalid scales"),
        (version_2_file(root=(1, 2)), "2 numbers for 2 terms"),
        (version_2_file(root=(1, 2, np.inf)), "not finite"),
        (_core.Model(MODEL.core.sites, b"\xff").to_bytes(), "metadata"),
        (_core.Model(MODEL.core.sites, "[" * 100000).to_bytes(), "metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(tmp_path, data, message):
    (tmp_path / "bad.dace").write_bytes(data)
    with pytest.raises(ModelError, match=rf"bad\.dace: .*{message}"):
        deltace.load(tmp_path / "bad.dace")


def test_an_oversized_file_is_refused_unread(tmp_path):
    path = tmp_path / "huge.dace"
    path.write_bytes(GOOD[:16] + struct.pack("<Q", 2**36 - 24))
    os.truncate(path, 2**36)
    with pytest.raises(ModelError, match="too large"):
        deltace.load(path)


@given(st.integers(0, len(GOOD) - 1) | st.integers(0, 30), st.integers(0, 7))
def test_any_flipped_bit_is_noticed(place, bit):
    data = bytearray(GOOD)
    data[place] ^= 1 << bit
    with pytest.raises(ModelError):
        _core.parse_model(bytes(data), "flipped")


@settings(max_examples=300)
@given(st.integers(0, len(version_1_file()) - 25), st.binary(min_size=1, max_size=8))
def test_nonsense_with_a_right_checksum_is_refused_or_gives_finite_numbers(place, patch):
    payload = bytearray(version_1_file()[24:])
    payload[place : place + len(patch)] = patch
    with suppress(ModelError, StructureError):
        model = Model(_core.parse_model(sealed(bytes(payload), version=1), "patched"))
        dimer = Atoms("Ar2", [[0, 0, 0], [0, 0, 2.5]], calculator=Calculator(model))
        assert np.isfinite([dimer.get_potential_energy(), *dimer.get_forces().ravel()]).all()


@settings(max_examples=300)
@given(st.integers(0, len(version_2_file()) - 25), st.binary(min_size=1, max_size=8))
def test_nonsense_in_error_bars_is_refused_or_gives_finite_numbers(place, patch):
    payload = bytearray(version_2_file()[24:])
    payload[place : place + len(patch)] = patch
    with suppress(ModelError, StructureError):
        model = Model(_core.parse_model(sealed(bytes(payload)), "patched"))
        assert np.isfinite(np.append(*model.error_evaluator().compute(*argon(2.5)))).all()


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "model.dace"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        MODEL.save(path)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_model_is_never_saved_over_its_input(tmp_path):
    (tmp_path / "train.xyz").write_text("data")
    (tmp_path / "link").symlink_to(tmp_path / "train.xyz")
    with pytest.raises(DeltaceError, match="is an input"):
        Model(MODEL.core, [tmp_path / "train.xyz"]).save(tmp_path / "link")
    assert (tmp_path / "train.xyz").read_text() == "data"


def test_only_a_writable_model_file_is_replaced(tmp_path):
    for name in ("frames.xyz", "kept.dace"):
        (tmp_path / name).write_text("data")
    (tmp_path / "link.dace").symlink_to(tmp_path / "frames.xyz")
    (tmp_path / "kept.dace").chmod(0o444)
    refusals = {"frames.xyz": "not a .dace", "link.dace": "not a .dace", "kept.dace": "read-only"}
    for name, message in refusals.items():
        with pytest.raises(DeltaceError, match=message):
            MODEL.save(tmp_path / name)
        assert (tmp_path / name).read_text() == "data"
