"""The test that probabilities from a file sum to 1."""

from __future__ import annotations

import numpy as np

from mdpsolve.numerics.arrays import SUM_TOLERANCE, Floats, Mask


def is_one(sums: Floats | float) -> Mask:
    """Whether each sum is near enough to 1 for its terms to be rescaled. NaN is not."""
    return np.less_equal(np.abs(sums - 1), SUM_TOLERANCE)
