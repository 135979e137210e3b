"""Where a policy spends its time, with a proven bound.

    occupancy = the mean over t < n of start P^t

P is the policy's transition matrix. With stages, n is the horizon. Otherwise this is the limit as n
grows, which exists for every finite chain (Puterman, Markov Decision Processes, appendix A).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.process import Means
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Mask, ranges
from mdpsolve.numerics.censoring import UNDERFLOW
from mdpsolve.numerics.components import all_moves, strong_components
from mdpsolve.numerics.recurrence import Recurrence
from mdpsolve.numerics.stationary import Effort, Shares
from mdpsolve.operators.choice import operator_of

# The most that the errors of all the states' shares may add up to.
MAX_SHARES_ERROR = 1e-6


class Occupancy(NamedTuple):
    """The share of time in each state and on each pair, and the pairs that may have any."""

    shares: Shares
    by_pair: Floats
    used: Mask

    @property
    def error_bounds(self) -> Floats:
        """That of each state's share."""
        return self.shares.relative * self.shares.values + self.shares.absolute

    def mean(self, quantity: Means, rounding: float) -> tuple[float, float]:
        """A quantity's mean per step, and its bound. `rounding` is that of the model."""
        weights, numbers = self.by_pair[self.used], quantity.value[self.used]
        relative = self.shares.relative + 2 * rounding + (len(numbers) + 2) * ROUNDOFF
        errors = quantity.rounding * np.abs(numbers) + quantity.noise[self.used]
        sizes = np.abs(numbers) + errors
        bound = np.sum(weights * (relative * sizes + errors))
        bound += self.shares.absolute * sizes.max(initial=0.0)
        return float(np.sum(weights * numbers)), 1.01 * float(bound)


def occupancy(
    model: Model, policy: Policy, patient: bool, expired: Callable[[], bool]
) -> Occupancy | None:
    """That of the long run or, if the policy has stages, of its steps. None if it is not proven."""
    if expired():
        return None
    found: Occupancy | None
    if model.timing:
        found = _by_time(model, policy, Effort(MAX_SHARES_ERROR, patient, expired))
    elif policy.staged:
        found = _over_steps(model, policy, expired)
    else:
        found = _in_the_long_run(model, policy, Effort(MAX_SHARES_ERROR, patient, expired))
    return found if found and found.shares.error_bound <= MAX_SHARES_ERROR else None


def long_run_shares(model: Model, policy: Policy) -> Floats:
    """A quick estimate of the long-run share of time in each state."""
    return _in_the_long_run(model, policy, Effort()).shares.values


def _in_the_long_run(model: Model, policy: Policy, effort: Effort) -> Occupancy:
    chain, pairs = operator_of(policy.chain(model)), policy.index
    classes = Recurrence(chain.require_matrix())
    shares, kept = classes.shares(model.start_or_anywhere(), chain.rounding, effort)
    by_pair = pairs.by_pair(shares.values) * policy.probability
    return Occupancy(shares, by_pair, pairs.by_pair(kept) & (policy.probability > 0))


def _by_time(model: Model, policy: Policy, effort: Effort) -> Occupancy:
    """In continuous time: each closed class's share, split by its visits times their durations."""
    from mdpsolve.model.reduction import embedded

    plain, acting, duration, resting = embedded(model, policy)
    assert acting
    # An iterative answer's error grows with the spread of the durations.
    visits = _in_the_long_run(plain, acting, effort._replace(goal=effort.goal / 1e3))
    chain, state = operator_of(acting.chain(plain)), acting.index.pair_state()
    class_of = strong_components(all_moves(chain.require_matrix())).of_state
    shares, count = visits.shares.values, len(class_of)
    # A terminal state is a class by itself, so any stay will do.
    stay = np.bincount(state, acting.probability * duration, count) + chain.terminal
    held, spent = (np.bincount(class_of, each)[class_of] for each in (shares, shares * stay))
    pace = np.divide(held, spent, out=np.zeros(count), where=spent > 0)
    longest = np.zeros(count)
    np.maximum.at(longest, class_of, stay)
    spread = float(np.max(longest[class_of] * pace))
    terms = count + int(np.diff(acting.index.first_pair).max()) + 4
    relative = 1.01 * (3 * visits.shares.relative + 2 * plain.rounding + 3 * terms * ROUNDOFF)
    by_state, by_pair = shares * stay * pace, visits.by_pair * duration * pace[state]
    used, own, pairs = visits.used.copy(), len(model.states), len(model.pair_action)
    np.add.at(by_state, state[resting], by_state[own:].copy())
    by_pair[resting] += by_pair[pairs:]
    used[resting] |= used[pairs:]
    found = Shares(by_state[:own], relative, 1.01 * visits.shares.absolute * (1 + 2 * spread))
    return Occupancy(found, by_pair[:pairs], used[:pairs])


def _over_steps(model: Model, policy: Policy, expired: Callable[[], bool]) -> Occupancy | None:
    """Nothing is subtracted, so each step adds its roundings to every share's relative error."""
    rows, here = operator_of(model).require_matrix(), model.start_or_anywhere()
    count, widths = len(here), np.diff(rows.first_entry)
    by_state, by_pair = np.zeros(count), np.zeros(rows.pair_count)
    possible, used = here > 0, np.zeros(rows.pair_count, np.bool_)
    error = model.rounding + count * ROUNDOFF
    for pairs in map(policy.pairs_at, range(steps := len(policy.choices))):
        if expired():
            return None
        acting = possible & (pairs >= 0)
        taken = pairs[acting]
        by_state += here
        by_pair[taken] += here[acting]
        used[taken] = True
        entries = ranges(rows.first_entry[taken], widths[taken])
        flows = np.repeat(here[acting], widths[taken]) * rows.probability[entries]
        terms = np.bincount(rows.successor[entries], minlength=count)
        here = np.bincount(rows.successor[entries], flows, count) + here * ~acting
        possible = (terms > 0) | (possible & ~acting)
        error += model.rounding + (int(terms.max()) + 3) * ROUNDOFF
    shares = Shares(by_state / steps, 1.01 * float(np.expm1(error)), UNDERFLOW)
    return Occupancy(shares, by_pair / steps, used)
