"""The HTML report, and the physical properties behind it."""

import subprocess
import sys
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from conftest import ROOT
from labelled import emt_frames
from models import random_model, rattled_alloy

import deltace
from deltace.cli import main
from deltace.data import read_frames
from deltace.orders import up_to_order
from deltace.properties import elastic_constants
from deltace.report import model_plots, write_report

FIGURES = [
    "Parity",
    "Errors by group",
    "Map of the data",
    "Learning curve",
    "Dimer curves",
    "Equation of state",
    "Energy by body order",
]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.figures, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if source := dict(attributes).get("src"):
            kind, data = source.split(",")
            assert kind == "data:image/svg+xml;base64"
            assert ElementTree.fromstring(b64decode(data)).tag.endswith("svg")
            self.figures.append(dict(attributes)["alt"])

    def handle_data(self, data):
        self.text += data


@pytest.mark.filterwarnings("error::deltace.ExtrapolationWarning")
def test_report_of_a_fit(tmp_path):
    images, group = emt_frames(("Cu",), 30), "<script>$x^{$--</td>"
    images[0].info["config_type"] = group
    train, model, report = (tmp_path / name for name in ("train.xyz", "m.dace", "r.html"))
    ase.io.write(train, images)
    words = ["fit", train, "-o", model, "--size", "small", "--cutoff", "5", "--report", report]
    assert main(list(map(str, words))) == 0
    page = Page(report)
    assert page.figures == FIGURES
    assert group in page.text
    assert not page.tags & {"script", "link", "a"}
    points = deltace.load(model).metadata["fit"]["learning_curve"]["rmse"]
    assert [point["frames"] for point in points] == [3, 6, 12, 25]
    assert points[-1]["forces"] < points[0]["forces"]


def test_report_on_molecules_with_energies_alone(tmp_path):
    images = [
        Atoms("SiC", [[0, 0, 0], [0, 0, r]], info={"REF_energy": -r}) for r in (1.8, 2.0, 2.2)
    ]
    write_report(tmp_path / "r.html", random_model(("Si", "C")), {"test": read_frames(images)})
    assert Page(tmp_path / "r.html").figures == [f for f in FIGURES if f != "Learning curve"]


@pytest.mark.parametrize("command", ["fit", "test"])
@pytest.mark.parametrize("victim", ["a.xyz", "m.dace"])
def test_report_replaces_neither_data_nor_model(tmp_path, monkeypatch, command, victim):
    monkeypatch.chdir(tmp_path)
    ase.io.write("a.xyz", emt_frames(("Cu",), 2))
    random_model(("Cu",)).save("m.dace")
    before = (tmp_path / victim).read_bytes()
    words = ["a.xyz", "-o", "m.dace"] if command == "fit" else ["m.dace", "a.xyz"]
    assert main([command, *words, "--report", victim]) == 1
    assert (tmp_path / victim).read_bytes() == before


def test_body_orders_add_up_and_the_first_is_a_pair_sum():
    model, atoms = random_model(), rattled_alloy()
    atoms.calc = deltace.Calculator(model)
    bars = model_plots.energy_by_order(model, read_frames(atoms)).axes[0].patches
    offset = model.core.sites[0].offset
    assert sum(bar.get_height() for bar in bars) == pytest.approx(
        atoms.get_potential_energy() / len(atoms) - offset
    )
    energy = deltace.Calculator(up_to_order(model, 2)).get_potential_energy
    trimer = Atoms("Si3", [[0, 0, 0], [2.2, 0, 0], [0.5, 2.3, 0]])
    pairs = sum(energy(trimer[pair]) for pair in ([0, 1], [0, 2], [1, 2]))
    assert energy(trimer) == pytest.approx(pairs - 3 * offset)


def test_elastic_constants_are_second_derivatives_of_the_energy():
    crystal = bulk("Cu", a=3.5898, cubic=True)

    def curvature(strain, step=0.005):
        cells = [crystal.cell @ (np.eye(3) + k * step * np.array(strain)) for k in (-1, 0, 1)]
        scaled = crystal.get_scaled_positions()
        energies = [
            EMT().get_potential_energy(Atoms("Cu4", scaled_positions=scaled, cell=cell, pbc=True))
            for cell in cells
        ]
        return np.dot(energies, [1, -2, 1]) / step**2 / crystal.get_volume()

    found = elastic_constants(EMT(), crystal)
    expected = [curvature(np.diag([1, 0, 0])), curvature([[0, 0, 0], [0, 0, 0.5], [0, 0.5, 0]])]
    assert [found[0, 0], found[3, 3]] == pytest.approx(expected, abs=0.5 * units.GPa)


def test_table_of_properties(shared, tmp_path):
    peers = shared / "data/mtp"
    deltace.load(peers / "Mo_Zuo2020.mtp", ["Mo"]).save(tmp_path / "Mo.dace")
    words = [sys.executable, ROOT / "benchmarks/properties.py", tmp_path / "Mo.dace"]
    table = subprocess.run([*words, "--peers", peers], capture_output=True, text=True, check=True)
    ours, peer = (line.strip("| ").split(" | ") for line in table.stdout.splitlines()[2:])
    assert ours[2:] == peer[2:]
    # Usual DFT values of a, C11, C12, C44, B and the vacancy.
    assert list(map(float, ours[2:])) == pytest.approx([3.168, 472, 158, 106, 263, 2.70], rel=0.05)
