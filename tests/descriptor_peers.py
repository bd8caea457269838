"""SOAP from featomic, in the units of deltace.describe."""

import featomic
import numpy as np


def featomic_hypers(cutoff, width, radial, angular, taper=0.5):
    return {
        "cutoff": {"radius": cutoff, "smoothing": {"type": "ShiftedCosine", "width": taper}},
        "density": {"type": "Gaussian", "width": width, "center_atom_weight": 0.0},
        "basis": {
            "type": "TensorProduct",
            "max_angular": angular,
            "radial": {"type": "Gto", "max_radial": radial - 1},
        },
    }


def featomic_densities(structures, **basis):
    """For each l, [atom, m, channel], with Gaussians of unit integral instead of unit norm."""
    tensor = featomic.SphericalExpansion(**featomic_hypers(**basis)).compute(structures)
    tensor = tensor.keys_to_samples("center_type").keys_to_properties("neighbor_type")
    return [block.values / (4 * np.pi * basis["width"] ** 2) ** 0.75 for block in tensor]


def kernel(features):
    flat = np.reshape(features, (len(features), -1))
    return flat @ flat.T


def mismatch(first, second):
    """The largest difference of two arrays, relative to the largest entry."""
    return np.abs(first - second).max() / np.abs(second).max()
