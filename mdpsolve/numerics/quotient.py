"""Smaller rows in which sets of states are merged into one."""

from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import NOTHING, Floats, Indices, Integers, Mask, as_indices, pointers
from mdpsolve.numerics.graphs import EndComponents
from mdpsolve.numerics.rows import Rows

STOP = -1


class Quotient(NamedTuple):
    """Merged rows, each old state's new number, and each new pair's old number (or STOP)."""

    rows: Rows
    new_state: Indices
    old_pair: Integers

    def lower(self, values: Floats) -> Floats:
        """Values for the merged states, taken from one member of each."""
        merged = np.zeros(self.rows.state_count)
        merged[self.new_state] = values
        return merged

    def lift(self, pairs: Mask, old_count: int) -> tuple[Mask, Mask]:
        """The old pairs among these, and the old states for which stopping is among them."""
        old = np.zeros(old_count + 1, np.bool_)
        old[self.old_pair[pairs]] = True
        stopping = np.zeros(self.rows.state_count, np.bool_)
        stopping[self.rows.pair_state()[pairs & (self.old_pair == STOP)]] = True
        return old[:-1], stopping[self.new_state]


def collapse(
    rows: Rows, kept: Mask, loops: EndComponents, stop_reward: Floats, stop_error: Floats = NOTHING
) -> Quotient:
    """The kept pairs, with each end component merged into its first state.

    A component with a finite `stop_reward` gets a last pair, which pays that, to within any
    `stop_error`, and leads to a terminal state added at the end.
    """
    states = np.arange(rows.state_count, dtype=np.uint32)
    if not loops.total:
        return Quotient(rows if kept.all() else rows.keep(kept), states, np.flatnonzero(kept))
    members = np.flatnonzero(loops.of_state >= 0)
    leaders = members[np.unique(loops.of_state[members], return_index=True)[1]]
    leader = states.copy()
    leader[members] = leaders[loops.of_state[members]]
    numbers = pointers(leader == states)
    new_state, end = numbers[leader], int(numbers[-1])
    stops = np.isfinite(stop_reward)
    ends = np.full(stops.sum(), end)
    errors = stop_error[stops] if len(stop_error) else np.zeros(len(ends))
    moved = rows._replace(successor=new_state[rows.successor])
    with_stops = moved.extended(ends, stop_reward[stops], errors)
    owner = np.concatenate([rows.by_pair(new_state)[kept], new_state[leaders[stops]]])
    pairs = np.append(np.flatnonzero(kept), rows.pair_count + np.arange(len(ends)))
    pairs = pairs[np.argsort(owner, kind="stable")]
    merged = with_stops.take(pointers(np.bincount(owner, minlength=end + 1)), pairs)
    return Quotient(merged, new_state, np.where(pairs < rows.pair_count, pairs, STOP))


def renumber(rows: Rows, order: Integers) -> tuple[Rows, Integers]:
    """The rows of the states in `order`, which lead to no others; and each pair's old number."""
    position = np.zeros(rows.state_count, np.uint32)
    position[order] = np.arange(len(order), dtype=np.uint32)
    pairs, first_pair = rows.pairs_of_each(order)
    moved = rows.take(first_pair, pairs)
    return moved._replace(successor=position[moved.successor]), pairs


def cut_out(rows: Rows, states: Indices, values: Floats, discount: float, scratch: Indices) -> Rows:
    """The rows of these states, where leaving them pays the value there and ends.

    The one terminal state comes last. `scratch` has a 0 for each state, before and after.
    """
    pairs, first_pair = rows.pairs_of_each(states)
    own = rows.take(first_pair, pairs)
    scratch[states] = np.arange(len(states), 0, -1, dtype=np.uint32)
    from_end = scratch[own.successor]
    scratch[states] = 0
    leaving = np.where(from_end == 0, own.probability * values[own.successor], 0.0)
    paid = np.add.reduceat(leaving, own.first_entry[:-1].astype(np.int64))
    return own._replace(
        first_pair=np.append(own.first_pair, own.first_pair[-1]),
        successor=as_indices(len(states) - from_end),
        reward=own.reward + discount * paid,
    )
