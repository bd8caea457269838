"""Tables of errors, and the commands `test` and `info`."""

from dataclasses import replace

import ase.io
import numpy as np
import pytest
from models import random_model, rattled_alloy

import deltace
from deltace.accuracy import measure_errors
from deltace.cli import main
from deltace.data import read_frames
from deltace.orders import body_orders


def own_labels(count):
    images = [rattled_alloy(seed=seed) for seed in range(count)]
    for atoms in images:
        atoms.calc = deltace.Calculator(random_model(), threads=1)
    return read_frames(images)


def test_errors_of_known_size():
    a, b, c = own_labels(3)
    frames = [
        replace(a, group="a", energy=a.energy + 0.003 * len(a), forces=a.forces + 0.1),
        replace(
            b, group="b", energy=b.energy - 0.004 * len(b), forces=None, stress=b.stress + 0.01
        ),
        replace(c, group="c", energy=None, forces=c.forces - 0.3, stress=None),
    ]
    errors = measure_errors(random_model(), frames)
    assert errors.overall.energy == pytest.approx((0.005 / np.sqrt(2), 0.0035))
    assert errors.overall.forces == pytest.approx((np.sqrt(0.05), 0.2))
    assert errors.overall.stress == pytest.approx((0.01 / np.sqrt(2), 0.005))
    assert str(errors).splitlines()[3].split() == [
        "b",
        "1",
        "4.00",
        "4.00",
        "-",
        "-",
        "1.60",
        "1.60",
    ]


def test_only_the_outlier_is_named():
    rng = np.random.default_rng(0)
    frames = [replace(f, energy=f.energy + 0.05 * rng.normal()) for f in own_labels(12)]
    assert measure_errors(random_model(), frames).outlier_text() == ""
    frames[5] = replace(frames[5], energy=frames[5].energy + 8)
    (outlier,) = measure_errors(random_model(), frames).outliers()
    assert (outlier.frame.index, outlier.label) == (5, "energy")


def test_an_unknown_element_names_its_frame(tmp_path, capsys):
    images = [rattled_alloy(("Si",)), rattled_alloy(("Si", "Ge"))]
    for atoms in images:
        atoms.info["REF_energy"] = 1.0
    ase.io.write(tmp_path / "a.xyz", images)
    random_model().save(tmp_path / "m.dace")
    assert main(["test", str(tmp_path / "m.dace"), str(tmp_path / "a.xyz")]) == 1
    assert "a.xyz, frame 1: atom" in capsys.readouterr().err


def test_published_errors_of_an_mtp(shared, capsys):
    files = [shared / "data/mtp/Mo_Zuo2020.mtp", shared / "data/training/mlearn_Mo_test.xyz.gz"]
    assert main(["test", *map(str, files), "--elements", "Mo"]) == 0
    (row,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("all ")]
    assert row.split()[:5] == ["all", "23", "3.98", "2.94", "151"]


def test_info_prints_metadata_as_text(tmp_path, capsys):
    metadata = {"note\x1b]0;": "\x1b[2J\x9bred", "deep": {"list": [{"a": 0.5}] * 30}}
    sites = random_model(("Si", "C")).core.sites
    deltace.Model.from_sites(sites, metadata).save(tmp_path / "m.dace")
    assert main(["info", str(tmp_path / "m.dace")]) == 0
    text = capsys.readouterr().out
    assert text.replace("\n", "").isprintable()
    assert r"\x1b[2J\x9bred" in text
    assert "Si C, cutoff 4.5 Å" in text
    assert ["C", "4.4", "4.1"] in [line.split() for line in text.splitlines()]


@pytest.mark.parametrize("order", [1, 2, 4])
def test_body_orders(order):
    assert set(body_orders(random_model(order=order).core.sites[0])) == set(range(2, order + 2))
