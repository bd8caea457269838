"""The committee and the posterior of a fit, in the form that a model file holds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from deltace import _core
from deltace.arrays import Floats
from deltace.basis.assembly import Term
from deltace.basis.graph import ONE
from deltace.fitting.error_bars import calibration, held_back
from deltace.fitting.error_bars.calibration import Calibration
from deltace.fitting.error_bars.columns import SiteColumns
from deltace.fitting.error_bars.limits import limits_of
from deltace.fitting.error_bars.unknown_bonds import UnknownBond, unknown_bonds
from deltace.fitting.examples import FORCES, ROWS, Example, sample
from deltace.fitting.repulsion import Repulsion
from deltace.fitting.stages import Fit
from deltace.fitting.training import Training
from deltace.model import Model

# A member costs about half a plain step, and nearer two thirds in a site with many functions.
_MEMBERS, _MANY_FUNCTIONS = 6, 500
_FORCE, _ENERGY, _FIRST_MEMBER = range(3)  # outputs of a committee's site
_HELD_BACK_ATOMS = 3000
_POSTERIOR_WIDTH = 900  # columns; 1.6 MB


def uncertainty_of(
    fit: Fit,
    weights: Floats,
    examples: Sequence[Example],
    training: Training,
    repulsion: Repulsion,
    sites: Sequence[_core.Site],
) -> _core.Uncertainty:
    """`examples` are weighted as they were fitted. `weights` and `sites` are the final ones."""
    parts = _Parts(fit)
    return _core.Uncertainty(
        limits_of(sites, training, repulsion, fit.basis.cutoffs),
        parts.committee(weights, examples),
        parts.posterior(),
    )


class _Parts:
    def __init__(self, fit: Fit) -> None:
        self._basis, self._solution = basis, _ = fit
        self._sites = [SiteColumns(site) for site in basis.design_model().core.sites]
        self._unknown: list[list[UnknownBond]] = [
            unknown_bonds(basis.pairs, basis.cutoffs, centre) for centre in range(basis.elements)
        ]

    def _terms(self, columns: NDArray[np.intp]) -> list[list[Term]]:
        """By site."""
        centres, places = np.divmod(columns, self._basis.site_width)
        return [
            [site.terms[place] for place in places[centres == centre]]
            for centre, site in enumerate(self._sites)
        ]

    def committee(self, weights: Floats, examples: Sequence[Example]) -> _core.Committee:
        solution, columns = self._solution, self._solution.columns
        count = _MEMBERS - (len(columns) > _MANY_FUNCTIONS * len(self._sites))
        draws = np.random.default_rng(0).normal(size=(len(columns), count)) / np.sqrt(count)
        mean = solution.weights[columns]
        trial = held_back.HeldBack(
            mean=mean,
            root=np.triu(np.ascontiguousarray(solution.root[:-1, :-1])),
            draws=draws,
            change=weights[columns] - mean,
            balance=solution.balance,
            atoms=sum(len(item.frame) for item in examples),
        )
        energy, forces = self._calibrated(trial, sample(examples, _HELD_BACK_ATOMS))
        changes, sites = iter((trial.root @ draws).tolist()), []
        for site, terms, bonds, force in zip(
            self._sites, self._terms(columns), self._unknown, forces, strict=True
        ):
            members = {
                term._replace(output=output): change
                for term in terms
                for output, change in enumerate(next(changes), _FIRST_MEMBER)
            }
            own = {
                Term(ONE, ONE, _FORCE): force.floor,
                Term(ONE, ONE, _ENERGY): energy.floor,
                site.bond_sum({k: bond.force for k, bond in enumerate(bonds)}, _FORCE): 1.0,
                site.bond_sum({k: bond.energy for k, bond in enumerate(bonds)}, _ENERGY): 1.0,
            }
            sites.append(site.running_site(own | members, _FIRST_MEMBER + count))
        return _core.Committee(sites, [force.scale for force in forces], energy.scale)

    def _calibrated(
        self, trial: held_back.HeldBack, items: Sequence[Example]
    ) -> tuple[Calibration, list[Calibration]]:
        """That of the energy per atom, and those of each element's forces."""
        solution, count = self._solution, self._basis.elements
        pieces = zip(self._sites, self._terms(solution.columns), strict=True)
        evaluator = Model.from_sites(
            [site.design_site(terms) for site, terms in pieces], {}
        ).evaluator()
        outcomes, fitted_members = [], []
        for item in items:
            table = evaluator.design(*item.frame.structure)
            outcomes.append(trial.outcome(item, table, _HELD_BACK_ATOMS))
            fitted_members.append(table[ROWS[FORCES]] @ (trial.root @ trial.draws))

        errors, spreads = held_back.of_forces(outcomes)
        labels = solution.equations.counts.sum()
        errors *= calibration.optimism(sum(t.size for t in self._basis.mixing.values()), labels)
        pooled = calibration.calibrated(errors, spreads) or calibration.without_forces(
            labels, solution.determined.sum(), np.linalg.norm(np.vstack(fitted_members), axis=1)
        )
        sites = np.concatenate([self._basis.pairs.sites(item.frame) for item in items])
        energy = calibration.of_energy(*held_back.of_energies(items, outcomes), pooled)
        return energy, calibration.by_element(errors, spreads, sites, pooled, count)

    def posterior(self) -> _core.Posterior:
        """Exact for the simplest columns, given the others. Unknown bonds have a unit prior."""
        solution, kept = self._solution, self._simplest()
        part = replace(
            solution, columns=solution.columns[kept], precisions=solution.precisions[kept]
        )
        sites, is_fitted = [], []
        pieces = zip(self._sites, self._terms(part.columns), self._unknown, strict=True)
        for site, terms, bonds in pieces:
            unknown = [site.bond_sum({other: bond.energy}) for other, bond in enumerate(bonds)]
            sites.append(site.design_site(terms + unknown))
            is_fitted += [True] * len(terms) + [False] * len(unknown)
        root = np.eye(len(is_fitted))
        root[np.ix_(is_fitted, is_fitted)] = part.root[:-1, :-1]
        noise = [precision and precision**-0.5 for precision in solution.balance.tolist()]
        return _core.Posterior(sites, root[np.triu_indices_from(root)], noise)

    def _simplest(self) -> NDArray[np.intp]:
        """Places among the solution's columns. Each pair and each site keeps its first ones."""
        basis = self._basis
        centres, places = np.divmod(self._solution.columns, basis.site_width)
        turns = np.maximum(places - 1, 0) % basis.pair_count / basis.pair_count / 2
        for centre in range(basis.elements):
            many = (centres == centre) & (places >= basis.first_many)
            turns[many] = np.linspace(0, 1, np.count_nonzero(many))
        width = max(_POSTERIOR_WIDTH, 2 * basis.elements**2)
        return np.sort(np.argsort(turns, kind="stable")[:width])
