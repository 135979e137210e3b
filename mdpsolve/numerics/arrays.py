"""The array types that kernels are compiled for, and arithmetic on groups of items."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Item = TypeVar("Item", bound=np.generic)

# The relative error of one float64 operation.
ROUNDOFF = 2.0**-53
# Probabilities that sum to within this of 1 are rescaled; others are refused.
SUM_TOLERANCE = 1e-5
MAX_ENTRIES = 2**32 - 2
NOTHING: Floats = np.zeros(0)


def as_indices(values: ArrayLike) -> Indices:
    array = np.asarray(values)
    array = array.view(np.uint32) if array.dtype == np.int32 else array
    return np.require(array, np.uint32, ["C", "A"])


def as_floats(values: ArrayLike) -> Floats:
    return np.require(values, np.float64, ["C", "A", "E"])


def pointers(counts: NDArray[Any]) -> Indices:
    """Where each group begins, and the last one ends, given the groups' sizes."""
    result = np.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, dtype=np.uint32, out=result[1:])
    return result


def owners(pointer: Integers) -> Indices:
    """The group of each item, given where the groups begin."""
    return np.repeat(np.arange(len(pointer) - 1, dtype=np.uint32), np.diff(pointer))


def sorted_distinct(values: Any) -> NDArray[Any]:
    """np.unique, which without a second result imports numpy.ma: 4% of a small run."""
    return np.unique(values, return_counts=True)[0]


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
        if size * span >= 2**62:
            code, size = _ranks(code)
        code, size = code * span + part, size * span
    if size > 4 * count > 0:
        code, size = _ranks(code)
    example = np.full(size, -1)
    example[code] = np.arange(count)
    present = example >= 0
    return example[present], (np.cumsum(present) - 1).take(code)


def _ranks(code: Integers) -> tuple[NDArray[np.int64], int]:
    values, rank = np.unique(code, return_inverse=True)
    return rank.astype(np.int64, copy=False), len(values)


def scattered(first: int, stop: int) -> Floats:
    """Fractions of these multiples of the golden ratio: even, and in step with no stride."""
    return as_floats(np.arange(first, stop) * 0.6180339887498949 % 1)


def ranges(starts: Integers, counts: Integers) -> Integers:
    """start, start + 1, ... for `count` steps, for each start in turn."""
    counts = counts.astype(np.int64, copy=False)
    result = np.repeat(starts.astype(np.int64, copy=False) - (np.cumsum(counts) - counts), counts)
    result += np.arange(len(result))
    return result


def is_one(sums: NDArray[Any] | float) -> Mask:
    """Whether each sum is near enough to 1 for its terms to be rescaled. NaN is not."""
    # The slack lets a sum that is off by exactly the tolerance pass, however it was rounded.
    return np.asarray(abs(sums - 1) <= SUM_TOLERANCE + 1e-15)


def denoised(means: Floats, sizes: Floats, rounding: float | Floats) -> tuple[Floats, Floats]:
    """Means whose terms add up to `sizes` in size, and the error that cancelling leaves in each.

    A fair bet pays exactly nothing: a trace of rounding must not pass for a loop that pays.
    """
    with np.errstate(invalid="ignore"):
        noise = np.where(np.isinf(means), 0.0, rounding * (sizes - np.abs(means)))
    return np.where(np.abs(means) < noise, 0.0, means), 2 * noise
