"""Q-values, and the actions that the bounds cannot rule out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import PairValues
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Mask
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.tolerance import Answer


@dataclass(frozen=True)
class Lookahead:
    """One step before the `later` values. It is taken only if someone asks."""

    operator: BellmanOperator
    later: Answer
    policy: Policy
    sign: float
    # Under average reward the errors are those of the gains, and the values are the bias.
    gains: Floats | None = None
    # Other Q-values to show, in the place of those that rank the actions.
    shown: Callable[[BellmanOperator], Floats] | None = None
    # An estimate's ties are those of its own numbers; its bound would rule nothing out.
    estimated: bool = False

    def __call__(self) -> PairValues:
        """Q-values in the user's units; under average reward, less the gain."""
        operator, pairs, values = self.operator, self.operator.pairs, self.later.values
        errors = np.minimum(
            np.broadcast_to(self.later.errors, len(values)), 0 if self.estimated else 1e300
        )
        eligible = np.ones(pairs.pair_count, np.bool_)
        if self.gains is not None:
            unpaid = operator.with_rewards(np.zeros(pairs.pair_count))
            eligible = _may_be_best(operator, *unpaid.action_values(self.gains, errors), eligible)
            # The bias has no bound, so allow it a few dozen roundings, of its own and its peers'.
            sizes = np.where(np.isfinite(values), np.abs(values), 0.0)
            errors = errors + 64 * ROUNDOFF * (sizes + np.median(sizes))
        q, error = operator.action_values(values, errors)
        tied = _may_be_best(operator, q, error, eligible)
        tied[self.policy.pairs[self.policy.pairs >= 0]] = True
        bounds = (
            np.inf
            if self.estimated or self.gains is not None
            else np.where(error < 1e299, error, np.inf)
        )
        if self.gains is not None:
            q -= pairs.by_pair(np.where(np.isfinite(self.gains), self.gains, 0.0))
        return PairValues(
            self.sign * (self.shown(operator) if self.shown else q) + 0.0, tied, bounds
        )


def _may_be_best(operator: BellmanOperator, q: Floats, error: Floats, eligible: Mask) -> Mask:
    surely = operator.pairs.best_of_state(np.where(eligible, q - error, -np.inf))
    return eligible & (q + error >= surely)
