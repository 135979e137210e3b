"""Finding equal cases, so that the builders of grids and rules work out each only once."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Integers


def distinct(columns: Iterable[NDArray[Any]], count: int) -> tuple[Integers, Integers]:
    """One position for each distinct combination of values, and each position's combination."""
    code, size = np.zeros(count, np.int64), 1
    for column in columns if count else ():
        low, high = float(column.min()), float(column.max())
        if high - low < 4 * count and np.array_equal(column, np.rint(column)):
            part, span = (column - low).astype(np.int64), int(high - low) + 1
        else:
            values, part = np.unique(column, return_inverse=True)
            span = len(values)
        code, size = code * span + part, size * span
        if size > 4 * count:
            values, code = np.unique(code, return_inverse=True)
            size = len(values)
    example = np.full(size, -1)
    example[code] = np.arange(count)
    present = example >= 0
    return example[present], (np.cumsum(present) - 1).take(code)
