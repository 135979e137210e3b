"""A chain's stationary weights, by taking its states out one at a time.

This is the elimination of Grassmann, Taksar and Heyman (Operations Research 33, 1985). It never
subtracts, so each rounding changes one rate by a tiny share of itself. By the Markov chain tree
theorem, a weight is a sum of products that take one rate from each row. So changing the rates of m
rows by a share e changes no ratio of two weights by more than a share 2me, however slowly the chain
mixes.

Only the front is held as a matrix: the states that remain and that neighbour one taken out.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Integers, as_indices, pointers
from mdpsolve.numerics.jit import expect_work, helper, kernel, unsigned

# An underflow errs by under 1e-323, and shifts the weights by that times the steps to the root.
# While no state takes longer than this to move on, all of them together stay below UNDERFLOW.
_MAX_PASSAGE = 1e250
UNDERFLOW = 1e-40
# The front then takes half a gigabyte, and the rates that are kept one and a half.
_MAX_FRONT, _MAX_KEPT = 8000, 1 << 27
# A twentieth of a second, between two looks at the clock.
_OPERATIONS_AT_ONCE = 1e8
# A state with this many times the usual number of neighbours would widen any order but as the last.
_HUB = 10


class Moves(NamedTuple):
    """The moves of a chain to other states, by rising source. A state's class is closed."""

    source: Indices
    target: Indices
    rate: Floats
    class_of: Indices


class Order(NamedTuple):
    """The states in the order of elimination, and the size of the front at each."""

    states: Integers
    fronts: Floats

    @property
    def operations(self) -> float:
        """Infinite if the work would not fit in memory."""
        fits = self.fronts.max() <= _MAX_FRONT and self.fronts.sum() <= _MAX_KEPT
        return float(np.square(self.fronts).sum()) if fits else np.inf


class _Front(NamedTuple):
    rates: Floats
    row: Floats
    state: Indices
    # By state: its place in the front or -1, and the steps that a visit to it now stands for.
    place: NDArray[np.int32]
    steps: Floats


class _Kept(NamedTuple):
    """Each state's rates in and its rate out, when it was taken out. A root has no rate out."""

    first: Indices
    source: Indices
    rate: Floats
    pivot: Floats


def given_order(moves: Moves) -> Order:
    """The states by number, in the direction of most moves: the last should be likely."""
    states = np.arange(len(moves.class_of))
    rising = 2 * moves.rate.sum(where=moves.target > moves.source) >= moves.rate.sum()
    return _order(moves, states if rising else states[::-1])


def narrow_order(moves: Moves) -> Order:
    """Reverse Cuthill-McKee, with hubs last."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    source, target, _, class_of = moves
    size = len(class_of)
    degree = np.bincount(source, minlength=size) + np.bincount(target, minlength=size)
    hub = degree > _HUB * degree.mean()
    kept = ~hub[source] & ~hub[target]
    graph = csr_array((np.ones(kept.sum()), (source[kept], target[kept])), (size, size))
    states = reverse_cuthill_mckee(graph)
    return _order(moves, states[np.argsort(hub[states], kind="stable")])


def _order(moves: Moves, states: Integers) -> Order:
    states = states[np.argsort(moves.class_of[states], kind="stable")]
    position, joins = _positions(states), np.arange(len(states), dtype=np.uint32)
    source, target = position[moves.source], position[moves.target]
    np.minimum.at(joins, source, target)
    np.minimum.at(joins, target, source)
    return Order(states, np.cumsum(np.bincount(joins, minlength=len(states)) - 1.0) + 1)


def _positions(states: Integers) -> Indices:
    position = np.empty(len(states), np.uint32)
    position[states] = np.arange(len(states))
    return position


def eliminated(
    moves: Moves, order: Order, expired: Callable[[], bool]
) -> tuple[Floats, float] | None:
    """Weights in the stationary proportions of each class, and the log of their ratios' error.

    None if time runs out, or if a class has two parts that are each too hard to leave.
    """
    for _ in range(2):
        if (kept := _censored(moves, order, expired)) is None:
            return None
        class_of, roots = moves.class_of[order.states], np.flatnonzero(kept.pivot == 0)
        first_roots = roots[np.unique(class_of[roots], return_index=True)[1]]
        weights = np.zeros(len(class_of))
        weights[first_roots] = 1.0
        _substitute(kept, weights)
        if len(first_roots) == len(roots):
            # A row that is touched rounds 6 times in its update, and once in the substitution.
            roundings = 7.0 * kept.first[-1] + 4 * len(weights) + len(moves.rate)
            return weights[_positions(order.states)], 2 * roundings * ROUNDOFF
        # The last state was too hard to reach. End with the likeliest instead.
        heaviest = np.zeros(len(weights))
        np.maximum.at(heaviest, class_of, weights)
        tops = np.flatnonzero(weights == heaviest[class_of])
        last = tops[np.unique(class_of[tops], return_index=True)[1]]
        order = _order(moves, np.append(np.delete(order.states, last), order.states[last]))
    return None


def _censored(moves: Moves, order: Order, expired: Callable[[], bool]) -> _Kept | None:
    size, width, room = len(order.states), int(order.fronts.max()), int(order.fronts.sum())
    position = _positions(order.states)
    source, target = position[moves.source], position[moves.target]
    # A move enters the front when the earlier of its two states is taken out.
    earlier = np.minimum(source, target)
    by_turn = np.argsort(earlier, kind="stable")
    first_move = pointers(np.bincount(earlier, minlength=size))
    moves = Moves(source[by_turn], target[by_turn], moves.rate[by_turn], moves.class_of)
    places = as_indices(np.zeros(width)), np.full(size, -1, np.int32)
    front = _Front(np.zeros(width * width), np.zeros(width), *places, np.ones(size))
    first = np.zeros(size + 1, np.uint32)
    kept = _Kept(first, np.empty(room, np.uint32), np.empty(room), np.zeros(size))
    work, count = np.cumsum(np.square(order.fronts + 3)), 0
    expect_work(work[-1])
    cuts = np.searchsorted(work, np.arange(0, work[-1], _OPERATIONS_AT_ONCE))
    for begin, stop in pairwise([*cuts.tolist(), size]):
        if expired():
            return None
        count = _take_out(begin, stop, count, first_move, moves, front, kept)
    return kept


@kernel
def _take_out(
    first: int, stop: int, count: int, first_move: Indices, moves: Moves, front: _Front, kept: _Kept
) -> int:
    """Take these states out of a front of `count` states. Returns its new size."""
    rates, row, state_at, place, steps = front
    first_kept, kept_source, kept_rate, pivots = kept
    width = len(row)
    for state in range(first, stop):
        count = _admit(state, count, state_at, place)
        for move in range(first_move[state], first_move[state + 1]):
            source, target = int(moves.source[move]), int(moves.target[move])
            count = _admit(source + target - state, count, state_at, place)
            rates[place[source] * width + place[target]] += moves.rate[move]
        count -= 1
        _swap(int(place[state]), count, count + 1, front)
        pivot, lost = 0.0, 0.0
        for at in range(count):
            row[at], rates[count * width + at] = rates[count * width + at], 0.0
            # Kahan's sum, whose error does not grow with the front.
            term = row[at] - lost
            total = pivot + term
            pivot, lost = total, (total - pivot) - term
        rates[count * width + count] = 0.0
        pivots[state] = pivot = pivot if steps[state] <= _MAX_PASSAGE * pivot else 0.0
        for at in range(count if pivot else 0):
            row[at] /= pivot
        end = int(first_kept[state])
        for at in range(count):
            rate, rates[at * width + count] = rates[at * width + count], 0.0
            if rate != 0 and pivot != 0:
                kept_source[end], kept_rate[end] = state_at[at], rate
                end += 1
                steps[state_at[at]] += rate * (steps[state] / pivot)
                begin = unsigned(at * width)
                for column in range(unsigned(count)):
                    rates[begin + column] += rate * row[column]
        first_kept[state + 1] = end
    return count


@helper
def _admit(state: int, count: int, state_at: Indices, place: NDArray[np.int32]) -> int:
    if place[state] >= 0:
        return count
    state_at[count], place[state] = state, count
    return count + 1


@helper
def _swap(one: int, other: int, count: int, front: _Front) -> None:
    """Exchange two places of the front."""
    rates, state_at, place, width = front.rates, front.state, front.place, len(front.row)
    for at in range(count):
        here, there = one * width + at, other * width + at
        rates[here], rates[there] = rates[there], rates[here]
    for at in range(count):
        here, there = at * width + one, at * width + other
        rates[here], rates[there] = rates[there], rates[here]
    state_at[one], state_at[other] = state_at[other], state_at[one]
    place[state_at[one]], place[state_at[other]] = one, other


@kernel
def _substitute(kept: _Kept, weights: Floats) -> None:
    first, source, rate, pivot = kept
    for state in range(len(weights) - 1, -1, -1):
        if pivot[state] != 0:
            inflow = 0.0
            for entry in range(first[state], first[state + 1]):
                inflow += weights[source[entry]] * rate[entry]
            weights[state] = inflow / pivot[state]
