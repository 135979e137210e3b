"""Q-values, and the actions that the bounds cannot rule out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.pair_values import HeldPairValues, PairSource, PairValues
from mdpsolve.model.policy import Policy
from mdpsolve.model.process import held
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Mask
from mdpsolve.numerics.communicator import Communicator
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.operators.choice import operator_of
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


def lookahead(
    model: Model, comm: Communicator, later: Answer, policy: Policy, *rest: Any
) -> Callable[[], PairValues | PairSource]:
    """A solution's `pair_values`. The `rest` are the other fields of a Lookahead."""
    if model.implicit:
        return partial(_of_first_step, model, later, policy, *rest)
    # A fresh operator, so that the solution does not keep the solve's working memory.
    return Lookahead(operator_of(model, comm), later, policy, *rest)


def _of_first_step(model: Model, later: Answer, policy: Policy, *rest: Any) -> PairSource:
    """One step's rows fit, as they did in the solve."""
    first = model.of_step(0)
    values = Lookahead(operator_of(first), later, policy.at_step(0, first), *rest)()
    return HeldPairValues(held(first.transitions).lists, values)


def _may_be_best(operator: BellmanOperator, q: Floats, error: Floats, eligible: Mask) -> Mask:
    surely = operator.pairs.best_of_state(np.where(eligible, q - error, -np.inf))
    return eligible & (q + error >= surely)
