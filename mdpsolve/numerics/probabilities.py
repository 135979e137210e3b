"""The test that probabilities from a file sum to 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import SUM_TOLERANCE, Mask


def is_one(sums: NDArray[Any] | float) -> Mask:
    """Whether each sum is near enough to 1 for its terms to be rescaled. NaN is not."""
    # The slack lets a sum that is off by exactly the tolerance pass, however it was rounded.
    return np.asarray(abs(sums - 1) <= SUM_TOLERANCE + 1e-15)
