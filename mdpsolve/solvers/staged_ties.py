"""Q-values and ties of a staged model, worked out for the states that are asked about."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.pair_values import PairTable
from mdpsolve.model.policy import Policy
from mdpsolve.model.transitions import listed_in_chunks
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask
from mdpsolve.numerics.staged.stage import Buffer, Preference
from mdpsolve.operators.staged import StagedOperator
from mdpsolve.solvers.tolerance import Answer, largest_finite


@dataclass(frozen=True)
class StagedLookahead:
    """The fields are those of a `Lookahead`. One bound serves for all the later values."""

    model: Model
    later: Answer
    policy: Policy
    gains: Floats | None
    estimated: bool
    # The largest finite |Q| of a chosen pair, or thereabouts.
    magnitude: float

    @cached_property
    def _operator(self) -> StagedOperator:
        return StagedOperator(self.model)

    @cached_property
    def _carried_error(self) -> float:
        error = 0.0 if self.estimated else min(float(self.later.errors.max()), 1e300)
        if self.gains is not None:
            error += 128 * ROUNDOFF * largest_finite(self.later.values)
        return self.model.discount * error * (1 + 4 * ROUNDOFF)

    def table(self, states: Integers) -> PairTable:
        operator, values, transitions = self._operator, self.later.values, self.model.transitions
        lists = transitions.actions_in(states, 0)
        state = lists.by_pair(states)
        q, error = np.full(len(state), -np.inf), np.zeros(len(state))
        for phase in operator.phases:
            if len(at := np.flatnonzero(phase.holds(state))):
                shift = operator.shift(values, phase)
                ahead = operator.engine.looking_ahead(phase, state[at], lists.action[at])
                found = np.fmax(ahead(values, shift), -np.inf)
                q[at] = found + shift.discount * shift.origin
                spread = np.abs(found) + 2 * operator.engine.reach
                error[at] = operator.q_error(spread, np.abs(q[at]) + abs(shift.origin))
        error = np.where(np.isinf(q), 0.0, error + self._carried_error)
        tied = q + error >= lists.best_of_state(q - error)
        tied |= lists.action == lists.by_pair(self.policy.actions_at(0, states))
        if self.estimated or self.gains is not None:
            error[:] = np.inf
        if self.gains is not None:
            q -= np.nan_to_num(self.gains[state], neginf=0.0)
        return PairTable(
            *lists, self.model.sign * q + 0.0, tied, np.where(error < 1e299, error, np.inf)
        )

    def may_tie(self) -> Mask:
        """A state ties if the earliest and the latest of its nearly best actions differ."""
        # An operator of its own, whose arrays go once the ties are known.
        operator, values = replace(self)._operator, self.later.values
        size = max(largest_finite(values), self.magnitude)
        margin = 2 * (self._carried_error + operator.q_error(6 * size, 2 * size))
        result = Buffer(np.zeros(len(values)), np.zeros(len(values), np.uint32))
        chosen, ties = self.policy.actions_at(0), np.zeros(len(values), np.bool_)
        for latest in (False, True):
            operator.sweep(values, result, Preference(margin, latest), False)
            ties |= operator.recorded(result.codes) != chosen
        hopeless = np.flatnonzero(result.values == -np.inf)
        for some, lists in listed_in_chunks(self.model.transitions, hopeless, 0):
            ties[hopeless[some]] = np.diff(lists.first_pair) > 1
        return ties
