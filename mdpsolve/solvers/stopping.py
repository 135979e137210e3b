"""Stopping rules that ask only for a small residual. That proves nothing by itself.

They tell when a certificate is worth attempting. A rule that also gives a bound is with its
criterion.
"""

import math

from mdpsolve.numerics.arrays import Floats
from mdpsolve.solvers.iterate import Check, Iterate, largest_ratio
from mdpsolve.solvers.tolerance import Tolerance


class ResidualRule:
    """Each residual must be within a `share` of the tolerance, times its weight if it has one."""

    def __init__(self, tolerance: Tolerance, share: float, weights: Floats | None = None) -> None:
        self.share, self._tolerance, self._weights = share, tolerance, weights
        self._heaviest = 1.0 if weights is None else float(weights.max())

    def check(self, state: Iterate) -> Check:
        state.back_up()
        backup, relative = state.backup, self._tolerance.relative
        # A residual is the difference of two backups' results, each a few roundings off.
        residual, floor = backup.largest_residual, 6 * backup.rounding_error
        if (weights := state.values if relative else self._weights) is not None:
            residual = largest_ratio(state.residual, weights)
            floor /= (backup.magnitude if relative else self._heaviest) or 1.0
        target = self.share * self._tolerance.target(backup.magnitude)
        return Check(math.inf, min(residual, 1e300), target, min(floor, 1e299))


class RoundingRule:
    """Each residual must be within its own rounding error, or an absolute `floor`."""

    # Within this many times its rounding error, a residual that stops falling is let be.
    SLACK = 4.0

    def __init__(self, floor: float) -> None:
        self._floor = max(floor, 1e-300)

    def check(self, state: Iterate) -> Check:
        ratio = state.back_up_componentwise(self._floor)
        residual = state.backup.largest_residual
        return Check(math.inf, residual, 0.0, residual * self.SLACK / max(ratio, 1.0))
