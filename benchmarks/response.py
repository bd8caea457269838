"""Default fits of responses beside λ-SOAP ridge regression: errors, learning curves and speed.

    OMP_NUM_THREADS=1 RAYON_NUM_THREADS=1 python benchmarks/response.py DATA errors [SET...]
    OMP_NUM_THREADS=1 RAYON_NUM_THREADS=1 python benchmarks/response.py DATA norm [SET...]
    OMP_NUM_THREADS=1 RAYON_NUM_THREADS=1 python benchmarks/response.py DATA speed

DATA is the folder of training sets. The peer needs `pip install featomic`. Frames are shuffled
once; the first are fitted and the last tested. With --cache, fits are kept and used again.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from lambda_soap import Ridge, Soap, fitted, spherical, tuned

import deltace
from deltace.accuracy import UNITS, figure, predict
from deltace.arrays import Floats
from deltace.data import Frame, read_frames
from deltace.data.frame import BORN, DIPOLE, POLARIZABILITY
from deltace.data.probe import rms
from deltace.fitting.response.fitter import INPUTS
from deltace.fitting.response.sites import joined

TUNING_FRAMES = 200  # for all of the peer's settings; up to 500, its sizes are then tuned again
ATOMIC = {"dipole_unit": "au", "polarizability_unit": "au"}


class Set(NamedTuple):
    options: dict[str, str]
    counts: tuple[int, ...]  #: Of frames that are fitted.
    labels: tuple[str, ...] = (DIPOLE, POLARIZABILITY)


SETS = {
    "water_monomer_response": Set(ATOMIC, (200, 500)),
    "water_dimer_response": Set(ATOMIC, (200, 500)),
    "water_bulk_response": Set(ATOMIC | {"polarizability_per": "H2O"}, (500,)),
    "qm7b_response": Set(ATOMIC, (1000,)),
    "qm7x_response": Set({"polarizability_unit": "au"}, (75,)),
    "spice_monomers_bec": Set({}, (100,), (DIPOLE, BORN)),
}


def structures(frames: Sequence[Frame]) -> list[Atoms]:
    return [Atoms(f.numbers, f.positions, cell=f.cell, pbc=f.pbc) for f in frames]


def values(frames: Sequence[Frame], label: str) -> Floats:
    """By frame, or for Born charges by atom."""
    parts = [getattr(frame, label) for frame in frames]
    return np.concatenate(parts) if label == BORN else np.array(parts)


@dataclass
class Study:
    name: str
    frames: list[Frame]
    cache: Path | None

    @classmethod
    def of(cls, data: Path, name: str, cache: Path | None) -> "Study":
        frames = read_frames(data / f"{name}.xyz.gz", SETS[name].options)
        return cls(
            name, [frames[k] for k in np.random.default_rng(1).permutation(len(frames))], cache
        )

    def test(self, count: int) -> list[Frame]:
        """Those whose elements are among the first frames'."""
        known = {number for frame in self.frames[:count] for number in frame.numbers}
        return [f for f in self.frames[max(SETS[self.name].counts) :] if known >= {*f.numbers}]

    def model(self, labels: Sequence[str], count: int) -> deltace.Model:
        path = self.cache and self.cache / f"{self.name}_{labels[0]}_{count}.dace"
        if path and path.exists():
            return deltace.load(path)
        start = time.process_time()
        model = deltace.fit(self.frames[:count], targets=labels)
        model = model.replaced(metadata=model.metadata | {"seconds": time.process_time() - start})
        if path:
            model.save(path)
        return model

    def peer(self, key: str, degree: int, labels: Floats) -> Ridge:
        """For the first frames, whose labels these are."""
        frames = structures(self.frames[: len(labels)])
        path = self.cache and self.cache / f"{self.name}_{key}{degree}_{len(labels)}.npz"
        if path and path.exists():
            with np.load(path) as kept:
                settings = json.loads(str(kept["soap"]))
                soap = Soap(**settings | {"numbers": tuple(settings["numbers"])})
                return Ridge(soap, degree, kept["weights"], 0.0)
        numbers = tuple(np.unique(np.concatenate([f.numbers for f in self.frames])).tolist())
        if len(labels) <= TUNING_FRAMES:
            ridge = tuned(
                Soap(numbers, radials=6 if len(numbers) < 3 else 4), degree, frames, labels
            )
        else:
            start = self.peer(key, degree, labels[:TUNING_FRAMES]).soap
            ridge = tuned(
                start, degree, frames, labels, ["radials", "max_l"] * (len(labels) <= 500)
            )
        if path:
            np.savez(path, soap=json.dumps(asdict(ridge.soap)), weights=ridge.weights)
        return ridge

    def peers(self, label: str, count: int) -> list[Ridge]:
        parts = spherical(values(self.frames[:count], label))
        return [self.peer(label, degree, labels) for degree, labels in parts.items()]


def spread(labels: Floats, label: str) -> float:
    """The error by component of the best constant that is the same in any orientation."""
    return rms(labels - (0 if label == DIPOLE else np.eye(3) * np.einsum("nii", labels).mean() / 3))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(figure(c) if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def errors(study: Study, with_peer: bool) -> None:
    labels = SETS[study.name].labels
    for count in SETS[study.name].counts:
        test = study.test(count)
        both = study.model(labels, count) if BORN in labels else None
        for label in labels:
            model, given = both or study.model([label], count), values(test, label)
            scale = spread(given, label) / 100
            found = [(values(predict(model, test), label) - given).reshape(len(given), -1)]
            if with_peer and not both:
                wanted, frames = spherical(given), structures(test)
                parts = [p.predict(frames) - wanted[p.degree] for p in study.peers(label, count)]
                found.append(np.hstack(parts))
            sizes = [np.linalg.norm(part, axis=1) / given[0].size ** 0.5 for part in found]
            shares = [float(f(part) / scale) for part in sizes for f in (rms, np.median)]
            ratio = [shares[0] / shares[2]] if shares[2:] else ["-"] * 3
            unit, size = UNITS[label]
            rmse = f"{figure(rms(sizes[0]) / size)} {unit}"
            row(study.name, label, count, rmse, *shares, *ratio, round(model.metadata["seconds"]))


def norm(study: Study) -> None:
    """The MAE of the dipole's length, from the vector and from two fits of the length itself."""
    most = max(SETS[study.name].counts)
    lengths = np.linalg.norm(values(study.frames, DIPOLE), axis=1)
    soap = study.peer("norm", 0, lengths[:TUNING_FRAMES, None]).soap
    for count in (n for n in (10, 25, 50, 100, 200, 500, 1000) if n <= most):
        test = study.test(count)
        scalars = [
            replace(f.with_only(()), energy=y)
            for f, y in zip(study.frames[:count], lengths, strict=False)
        ]
        as_energy = deltace.fit(scalars, repair=False, data={"check_labels": False})
        found = [
            np.linalg.norm(values(predict(study.model([DIPOLE], count), test), DIPOLE), axis=1),
            values(predict(as_energy, test), "energy"),
            fitted(soap, 0, structures(scalars), lengths[:count, None]).predict(structures(test))[
                :, 0
            ],
        ]
        given = np.linalg.norm(values(test, DIPOLE), axis=1)
        row(study.name, count, *(float(np.abs(part - given).mean()) for part in found))


def seconds(call: Callable[[], Any]) -> float:
    """The least of many, in half a second."""
    times, end = [], time.perf_counter() + 0.5
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def speed(study: Study) -> None:
    """Forces are the shipped water potential's. The peer makes a neighbour list in each call."""
    count = max(SETS[study.name].counts)
    labels, frame = (DIPOLE, POLARIZABILITY), study.test(count)[0]
    parts = [(study.model([label], count).core.response, INPUTS[label]) for label in labels]
    model = deltace.load("water").replaced(response=joined(parts))
    peers = [peer for label in labels for peer in study.peers(label, count)]
    calculators = {peer.soap: peer.soap.calculator() for peer in peers}

    def by_peer(atoms: Atoms) -> dict[int, Floats]:
        """Parts with the same settings share their expansion."""
        found = {}
        for soap, calculator in calculators.items():
            own = [peer for peer in peers if peer.soap == soap]
            features = soap.features(calculator, [atoms], [peer.degree for peer in own])
            found |= {p.degree: part @ p.weights for p, part in zip(own, features, strict=True)}
        return found

    for repeat in (1, 3):
        atoms = structures([frame])[0].repeat(repeat)
        numbers, positions, *box = atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc
        evaluator, responder = model.evaluator(skin=1.0), model.responder(skin=1.0)
        dipole, alpha, _ = responder.respond(numbers, positions, *box, 0.0)
        ours, theirs = spherical(dipole[None]) | spherical(alpha[None]), by_peer(atoms)
        for degree, found in ours.items():
            assert rms(found - theirs[degree]) < 0.3 * rms(found)
        fresh = partial(model.responder().respond, numbers)
        times = [
            seconds(partial(evaluator.compute, numbers, positions, *box, False)),
            seconds(partial(responder.respond, numbers, positions, *box, 0.0)),
            seconds(lambda: [fresh(positions + shift, *box, 0.0) for shift in (1, 2)]) / 2,  # noqa: B023
            seconds(partial(by_peer, atoms)),
        ]
        row(
            len(atoms),
            *(1e6 * t / len(atoms) for t in times),
            times[1] / times[0],
            times[3] / times[2],
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=["errors", "norm", "speed"])
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--cache", type=Path, help="a folder")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()

    def studies(*usual: str) -> Iterator[Study]:
        return (Study.of(arguments.data, name, arguments.cache) for name in arguments.sets or usual)

    if arguments.task == "errors":
        row(
            "set",
            "label",
            "frames",
            "RMSE",
            "%",
            "median %",
            "λ-SOAP %",
            "median %",
            "ratio",
            "fit, s",
        )
        for study in studies(*SETS):
            errors(study, not arguments.no_peer)
    elif arguments.task == "norm":
        row("set", "frames", "vector, e·Å", "scalar", "scalar by SOAP")
        for study in studies("water_dimer_response"):
            norm(study)
    else:
        row(
            "atoms",
            "forces, µs/atom",
            "response",
            "with a new list",
            "λ-SOAP",
            "over forces",
            "gain",
        )
        speed(next(studies("water_bulk_response")))


if __name__ == "__main__":
    main()
