"""Continuous time without stored rows: solve a reduction in stages, and map its answer back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdpsolve.model.criteria import Discounted
from mdpsolve.model.model import Model
from mdpsolve.model.pair_values import HeldPairValues, PairTable, PairValues
from mdpsolve.model.policy import Policy
from mdpsolve.model.process import held
from mdpsolve.model.reduction import endless_q, steps_of
from mdpsolve.model.solution import Solution
from mdpsolve.model.timing import entry_sums
from mdpsolve.model.transitions import PAIRS_AT_ONCE
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask, pointers
from mdpsolve.support.errors import NeedsMatrix

# Solves a model, or values a policy, from a first guess in the user's units.
Solve = Callable[[Model, Policy | None, Floats | None], Solution]


def in_stages(solve: Solve, model: Model, policy: Policy | None, guess: Floats | None) -> Solution:
    transitions, discount, tick, rounding = model.timed_implicit.reduction(model.discount)
    plain = replace(model, transitions=transitions, timing=None, rounding=rounding)
    unit = tick
    if discount < 1:
        plain, unit = plain.asking(criterion=Discounted(discount)), 1.0
    found = solve(plain, policy, None if guess is None else guess / unit)
    chosen = policy or replace(found.chosen, transitions=model.transitions)
    mapped = replace(found, model=model, values=unit * found.values, chosen=chosen)
    return replace(mapped, pair_values=partial(_TimedSource, mapped, found, tick))


def with_matrix(
    solve: Solve, model: Model, policy: Policy | None, guess: Floats | None
) -> Solution:
    stored = model.stored()
    found = solve(stored, policy and policy.at_step(0, stored), guess)

    def pair_values() -> HeldPairValues:
        values = PairValues(found.q, found.tied, found.q_error_bounds)
        return HeldPairValues(held(stored.transitions).lists, values)

    chosen = policy or Policy.of_actions(model, found.policy)
    return replace(found, model=model, chosen=chosen, pair_values=pair_values)


@dataclass(frozen=True)
class _TimedSource:
    """The Q-values of the steps as stated, from the rows of the states that are asked about."""

    solution: Solution
    reduced: Solution
    tick: float

    def table(self, states: Integers) -> PairTable:
        solution, model = self.solution, self.solution.model
        stored, rounding, _, timing = model.timed_implicit.built(states, 0)
        lists, q, error = stored.lists, np.zeros(0), np.zeros(0)
        if not timing or not len(lists.action):
            return PairTable(*lists, q, q > 0, error)
        rows, _, duration, rounding = steps_of(stored.rows, timing, model.discount, rounding)
        later = rows.probability * (model.sign * solution.values.take(rows.successor))
        q = rows.reward + entry_sums(rows, later)
        size = np.abs(rows.reward) + entry_sums(rows, np.abs(later))
        error = np.where(np.isinf(q), 0.0, rounding * size + rows.reward_errors())
        carried = solution.error_bounds.take(rows.successor).clip(max=1e300)
        carried = np.where(np.isinf(q), 0.0, entry_sums(rows, rows.probability * carried))
        if solution.gains is None:
            rank = q = np.where(timing.endless(rows), rows.reward, q)
            bounds = error = error + carried * (1 + rounding)
        else:
            # Actions rank by what they gain in a unit of time, as in the reduction.
            state = lists.by_pair(states)
            gain, own = (
                np.nan_to_num(model.sign * each.take(state), neginf=0.0)
                for each in (solution.gains, solution.values)
            )
            time, q = np.maximum(duration, self.tick), q - gain * duration
            rank, error = (q - own) / time, carried + (error + 8 * ROUNDOFF * np.abs(own)) / time
            if (endless := timing.endless(rows) & (q > -np.inf)).any():
                q[endless] = endless_q(timing.reward_rate, gain, carried, own)[endless]
            bounds = np.full(len(q), np.inf)
        tied = rank + error >= lists.best_of_state(rank - error)
        tied |= lists.action == lists.by_pair(solution.chosen.actions_at(0, states))
        bounds = np.where(bounds < 1e299, bounds, np.inf)
        return PairTable(*lists, model.sign * q + 0.0, tied, bounds)

    def may_tie(self) -> Mask:
        """The reduction blurs the differences of slow steps, so a few ties get a closer look."""
        model = self.solution.model
        try:
            ties = self.reduced.may_tie.copy()
        except NeedsMatrix:
            # A policy was valued, and some other action takes no time.
            ties = ~model.terminal
        if 0 < len(states := np.flatnonzero(ties)) * model.most_actions <= PAIRS_AT_ONCE:
            table = self.table(states)
            ties[states] = np.diff(pointers(table.tied)[table.first_pair]) > 1
        return ties
