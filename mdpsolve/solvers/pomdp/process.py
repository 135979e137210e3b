"""A POMDP as matrices.

Terminal states are folded away: arriving in one pays its value at once, and nothing is observed.
So the probabilities of an action's observations may sum to less than 1. A belief here is any
vector of weights that are not negative, and values scale with it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, owners, sorted_distinct
from mdpsolve.operators.choice import operator_of
from mdpsolve.support.errors import InputError

# Up to this size, dense products are quick, and spare the import of SciPy.
_MAX_DENSE_STATES = 200
# Leaves room below the largest float for sums and products of values.
_LARGEST_VALUE = 1e250


class HiddenProcess:
    """Holds `reward[action, state]`, `moves[action][state, next]` and `seen[action, next, seen]`.

    Actions are numbered within `offered`, the model's actions that its states have.
    """

    def __init__(self, model: Model) -> None:
        if model.observations is None:
            raise InputError("the model has no observations: its state is known", file=model.file)
        if (dead := model.dead_ends()).any():
            raise InputError(
                f"every action is ruled out in {model.states.some(dead)}, and states are hidden",
                "give a finite penalty there",
                model.file,
            )
        rows = operator_of(model).require_matrix()
        self.pairs, terminal = rows, rows.terminal()
        self.discount, self.leaks = model.discount, bool(terminal.any())
        _, self.state_count, self.observation_count = shape = model.observations.probability.shape
        self.offered, self.terminal = _offered(model, np.diff(rows.first_pair)), terminal
        self.start = model.start_or_anywhere()

        pair_state, pair = rows.pair_state(), owners(rows.first_entry)
        action, state = model.pair_action[pair], pair_state[pair]
        parting = np.bincount(pair, rows.probability * model.terminal_value[rows.successor])
        self.reward = np.tile(model.terminal_value, (shape[0], 1))
        self.reward[model.pair_action, pair_state] = rows.reward + model.discount * parting
        self.moves = [
            _matrix(state[own], rows.successor[own], rows.probability[own], shape[1])
            for own in (action == each for each in self.offered)
        ]
        arrives = np.zeros(shape[:2], bool)
        arrives[action, rows.successor] = True
        self.seen: Floats = model.observations.probability * (arrives & ~terminal)[:, :, None]
        self.reward, self.seen = self.reward[self.offered], self.seen[self.offered]
        self.action_count = len(self.offered)

        self.final = model.values_at_horizon()
        steps = min(model.horizon or np.inf, 1 / max(1 - model.discount, ROUNDOFF))
        # No policy's value is larger than this, either way.
        self.magnitude = float(np.abs(rows.reward).max()) * steps + float(np.abs(self.final).max())
        if self.magnitude > _LARGEST_VALUE:
            raise InputError("the values may overflow", "scale the rewards down", model.file)
        # What one backup of a belief of weight 1 can lose to rounding, the model's own included.
        terms = 2 * shape[1] + 2 * shape[2] + int(np.diff(rows.first_entry).max()) + 64
        self.allowance: float = (2 * model.rounding + terms * ROUNDOFF) * self.magnitude
        self.allowance += model.reward_noise

    def successors(self, beliefs: Floats, action: int) -> Floats:
        """The weights of the next states, by belief, observation and state."""
        joint: Floats = (beliefs @ self.moves[action])[:, None, :] * self.seen[action].T
        return joint

    def values_before(self, action: int, arrivals: Floats) -> Floats:
        """Rows of values by state, from rows of what arriving in each state is worth."""
        values: Floats = self.reward[action] + self.discount * (self.moves[action] @ arrivals.T).T
        return values

    def at_start(self, values: Floats) -> float:
        """The least that these values by state can be worth from the start."""
        return float(values @ self.start) - self.allowance

    def beyond(self, change: float) -> float:
        """All that endless further backups add, if the last added this much everywhere."""
        return change * self.discount / (1 - self.discount)

    def is_settled(self, changes: Floats, precision: float) -> bool:
        """Whether a policy's values, after these changes, are known to within `precision`."""
        spread = np.abs(changes).max() if self.leaks else np.ptp(changes, axis=-1).max()
        return self.beyond(float(spread) - 2 * self.allowance) <= precision

    def floor(self, changes: Floats) -> float:
        """What may be added to a policy's backed-up values, to leave them below its true ones."""
        least = float(changes.min(initial=0.0 if self.leaks else np.inf))
        return self.beyond(least - 2 * self.allowance) - 2 * self.allowance


def _offered(model: Model, counts: Integers) -> Integers:
    """The actions that every state offers. Which ones are on offer must tell nothing."""
    offered = sorted_distinct(model.pair_action)
    if not len(offered):
        raise InputError("every state is terminal", file=model.file)
    if len(odd := np.flatnonzero((counts > 0) & (counts != len(offered)))):
        cause = f"state {model.states[int(odd[0])]} lacks some actions, but states are hidden"
        raise InputError(cause, "give every state the same actions", model.file)
    return offered


def _matrix(row: Integers, column: Integers, value: Floats, size: int) -> Any:
    if size > _MAX_DENSE_STATES:
        from scipy.sparse import csr_array

        return csr_array((value, (row.astype(np.int32), column.astype(np.int32))), (size, size))
    matrix = np.zeros((size, size))
    np.add.at(matrix, (row, column), value)
    return matrix


def chunks(count: int, width: int) -> Iterator[slice]:
    """Runs of rows that keep a table of this width within the processor's cache."""
    size = max(16, (1 << 18) // max(width, 1))
    return (slice(first, first + size) for first in range(0, count, size))
