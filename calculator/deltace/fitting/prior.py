"""A Gaussian prior on the weights, whose log-precision is linear in a few traits of each column."""

import numpy as np

from deltace.arrays import Floats
from deltace.fitting.basis import Basis

_SHRINKAGE = 0.5  # on the change of each trait's coefficient, in one update
_LONGEST_STEP = 5.0  # in the logarithm of a precision


def traits(basis: Basis) -> Floats:
    """By [column, trait]: the element, the body order, and how often each channel is a factor.

    Offsets have no trait.
    """
    k = np.tile(np.arange(basis.pair_count), basis.elements)
    two_body = np.column_stack([np.ones_like(k), np.log1p(k)])
    powers = basis.many.powers
    orders = powers.sum(axis=1)
    many = np.hstack([orders[:, None] == np.unique(orders), powers, powers > 1])
    site = np.zeros((basis.site_width, two_body.shape[1] + many.shape[1]))
    site[1 : basis.first_many, : two_body.shape[1]] = two_body
    site[basis.first_many :, two_body.shape[1] :] = many
    centres = np.kron(np.eye(basis.elements), site.any(axis=1, keepdims=True))
    table = np.hstack([np.tile(site, (basis.elements, 1)), centres])
    if not basis.pairs.is_alloy:
        return table
    departures = np.zeros((basis.elements, basis.site_width, 1))
    departures[:, 1 : basis.first_many, 0] = np.repeat(
        1 - np.eye(basis.elements), basis.pair_count, 1
    )
    return np.hstack([table, table[:, :2] * departures.reshape(-1, 1)])


def updated(precisions: Floats, traits: Floats, weights: Floats, determined: Floats) -> Floats:
    """MacKay's step towards the greatest evidence, within the family that the traits span.

    `determined` is the share of each weight that the data, and not the prior, has fixed.
    """
    penalties = precisions * weights**2
    change = np.zeros(traits.shape[1])
    for _ in range(30):
        expected = penalties * np.exp(traits @ change)
        curvature = (traits.T * (expected + determined) / 2) @ traits
        curvature += _SHRINKAGE * np.eye(len(change))
        step = np.linalg.solve(curvature, traits.T @ (determined - expected) - _SHRINKAGE * change)
        change += step / max(1.0, np.abs(traits @ step).max() / 2)
    shift = traits @ change
    return np.asarray(
        precisions * np.exp(shift / max(1.0, np.abs(shift).max() / _LONGEST_STEP / 2))
    )
