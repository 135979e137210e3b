"""Drawing an item from each of many weighted groups at once."""

from __future__ import annotations

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers


class Sampler:
    """Group g holds items pointer[g]:pointer[g+1], each drawn in proportion to its weight."""

    def __init__(self, pointer: Integers, weight: Floats) -> None:
        reached = np.concatenate([[0.0], np.cumsum(weight)])
        self._ends = reached[1:]
        self._before = reached[pointer[:-1]]
        self._total = reached[pointer[1:]] - self._before
        self._last = pointer[1:].astype(np.intp) - 1
        self._sure = bool(np.diff(pointer).max(initial=0) <= 1)

    def draw(self, groups: Integers, generator: np.random.Generator) -> Integers:
        """One item from each of these groups, none of which may be empty."""
        last = self._last[groups]
        if self._sure:
            return last
        marks = self._before[groups] + generator.random(len(groups)) * self._total[groups]
        # Rounding can carry a mark to the very end of its group.
        items: Integers = np.minimum(self._ends.searchsorted(marks, "right"), last)
        return items
