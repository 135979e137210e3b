"""Action elimination: skipping the pairs that cannot have caught up with a state's best.

Between two backups, the difference of two Q-values in one state moves by at most the discount
times the span of the values' change. While those moves add up to less than the state's action gap,
its choice stands. This is the test of Hastings and van Nunen; see Puterman, section 6.7.
"""

import numpy as np

from mdpsolve.numerics.arrays import Floats
from mdpsolve.operators.base import Backup

# Enough states to estimate a share to within a few percent. A prime, to avoid models' periods.
_SAMPLE = 211
# Skipping breaks the stream of reads, and measures faster only from this share of the states on.
_MIN_SKIPPED = 0.7


class ActionGaps:
    """A state's choice beats its other pairs by at least its entry of `gaps`, less `movement`."""

    def __init__(self, values: Floats) -> None:
        self.gaps, self.movement = np.zeros(len(values)), 0.0
        self._previous = values.copy()

    def follow(self, values: Floats, discount: float, relative_error: float, last: Backup) -> None:
        """Add the most that any gap can have moved since the `last` backup."""
        moved = np.subtract(values, self._previous, out=self._previous)
        least, most = float(moved.min()), float(moved.max())
        size = abs(least) + abs(most) + self.movement + last.magnitude + last.largest_residual
        rounding = 8 * relative_error * size + 2 * last.rounding_error
        self.movement += discount * (most - least) + rounding
        self._previous[:] = values

    def threshold(self, margin: float) -> float:
        """The gap above which a state is skipped; inf if too few would be."""
        safe, stride = self.movement + margin, -(-len(self.gaps) // _SAMPLE)
        return safe if np.mean(self.gaps[::stride] > safe) >= _MIN_SKIPPED else np.inf
