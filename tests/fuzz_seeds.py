"""Writes small valid models into a folder, for core/fuzz to start from."""

import sys
from pathlib import Path

from models import random_error_bars, random_model, random_response

from deltace import Model, _core


def with_small_tables(site):
    """Mutations should mostly land on the structure of a model, not on its coefficients."""
    bonds = [
        _core.Bond(
            [0.01, 2.0, bond.knots[-1]],
            bond.coefficients[-2:, :3],
            bond.contributions,
            bond.switch_start,
            bond.switch_width,
        )
        for bond in site.bonds
    ]
    return _core.Site(site.element, 0, bonds, site.nodes, site.terms, site.weights, site.embedding)


def small_uncertainty(full):
    committee, posterior = full.committee, full.posterior
    zones = [_core.Zone(0, _core.Cause.SPARSE, -1, 1)]
    return _core.Uncertainty(
        [_core.Limits(limits.shortest, zones) for limits in full.limits],
        _core.Committee([*map(with_small_tables, committee.sites)], committee.force_scales, 1),
        _core.Posterior([*map(with_small_tables, posterior.sites)], posterior.root, [1, 1, 0]),
    )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    seeds = [
        random_model(order=4, degree=5, l_weight=0.5),
        random_model(("H", "O"), degree=3, l_weight=0.5, embedding="nearest"),
        random_model(("H", "O"), degree=4, l_weight=0.5, embedding="core", shared=True),
        random_response(degree=3),
        random_error_bars(("H", "O"), degree=2),
    ]
    for number, model in enumerate(seeds):
        sites = [with_small_tables(site) for site in model.core.sites]
        response = [with_small_tables(site) for site in model.core.response]
        uncertainty = small_uncertainty(model.core.uncertainty)
        seed = Model.from_sites(sites, {}, response=response, uncertainty=uncertainty)
        seed.save(folder / f"seed{number}.dace")
