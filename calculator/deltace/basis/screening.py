"""Ziegler, Biersack and Littmark's universal screening: the sum of weight × exp(-decay × r)."""

import numpy as np

from deltace.arrays import Floats

ZBL_WEIGHTS = np.array([0.18175, 0.50986, 0.28022, 0.02817])
_DECAYS = np.array([3.1998, 0.94229, 0.4029, 0.20162])
_LENGTH = 0.4685  # Å


def zbl_decays(first: int, second: int) -> Floats:
    """Per Å, for two atomic numbers."""
    return np.asarray(_DECAYS * (first**0.23 + second**0.23) / _LENGTH)
