"""Every value of a formula is a float. Names and tables are coded as floats too large to be met."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers

MIN_CODE = 2.0**1000
_CODE_STEP = 2.0**950


def name_code(name: str) -> float:
    digest = blake2b(name.encode(errors="surrogatepass"), digest_size=6).digest()
    return MIN_CODE + _CODE_STEP * int.from_bytes(digest)


def table_code(number: int) -> float:
    return -MIN_CODE - _CODE_STEP * number


def only_numbers(values: Floats) -> Floats:
    """NaN in place of each code."""
    return np.where((abs(values) >= MIN_CODE) & np.isfinite(values), np.nan, values)


class Keys:
    """Finds values among distinct keys: codes exactly, and numbers up to rounding."""

    def __init__(self, keys: Sequence[float] | Floats) -> None:
        self.order = np.argsort(keys)
        self.sorted: Floats = np.asarray(keys, float)[self.order]
        self.borders = self.sorted[:-1] / 2 + self.sorted[1:] / 2
        numbers = abs(self.sorted) < MIN_CODE
        with np.errstate(all="ignore"):
            gaps = np.diff(self.sorted, prepend=-np.inf, append=np.inf)
        rounding = 1e-12 * abs(self.sorted[numbers]).max(initial=1e-3)
        self.slack = numbers * np.fmin(rounding, 1e-6 * np.fmin(gaps[:-1], gaps[1:]))

    def nearest(self, values: Floats) -> Integers:
        """Positions in `sorted`."""
        return np.searchsorted(self.borders, values)

    def find(self, values: Floats) -> Integers:
        """Each value's position among the keys as given, or -1."""
        if not len(self.order):
            return np.full(np.shape(values), -1)
        nearest = self.nearest(values)
        found = abs(values - self.sorted.take(nearest)) <= self.slack.take(nearest)
        return np.where(found, self.order.take(nearest), -1)
