"""What a policy can bring about or avoid, whatever the probabilities are.

These are the qualitative analyses of probabilistic model checking: reachability with some or with
all probability, and maximal end components (Baier and Katoen, Principles of Model Checking, 10.6).
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Indices, Integers, Mask
from mdpsolve.numerics.components import all_moves, strong_components
from mdpsolve.numerics.jit import kernel, unsigned
from mdpsolve.numerics.rows import Rows


class Sources(NamedTuple):
    """The pairs that may lead to state s: pairs[first[s]:first[s+1]]."""

    first: Indices
    pairs: Indices
    pair_state: Indices


class EndComponents(NamedTuple):
    """The largest sets of states that a policy can roam for ever, and the pairs that stay in."""

    of_state: Integers  # -1 outside them
    inside: Mask
    total: int

    @classmethod
    def of(cls, group: Integers, members: Mask, inside: Mask) -> EndComponents:
        """The members' groups, numbered from 0."""
        numbers, numbered = np.unique(group[members], return_inverse=True)
        of_state = np.full(len(members), -1)
        of_state[members] = numbered
        return cls(of_state, inside, len(numbers))

    def within(self, states: Mask, pair_state: Indices) -> EndComponents:
        """Those that lie among these states, which hold all or none of each."""
        members = states & (self.of_state >= 0)
        return self.of(self.of_state, members, self.inside & states[pair_state])

    def touching(self, states: Mask) -> Mask:
        """The members of every component that holds one of these states."""
        touched = np.zeros(self.total + 1, np.bool_)
        touched[self.of_state[states]] = True
        touched[-1] = False
        return touched[self.of_state]


class Graph:
    """Questions about the rows' graph. Masks are over states, but `allowed` is over pairs."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.pair_state = rows.pair_state()

    @cached_property
    def sources(self) -> Sources:
        first = np.zeros(self.rows.state_count + 2, np.uint32)
        pairs = np.empty(self.rows.entry_count, np.uint32)
        _list_sources(self.rows, first, pairs)
        return Sources(first[:-1], pairs, self.pair_state)

    @cached_property
    def moving(self) -> Mask:
        """The pairs that may leave their state."""
        return self.crossing(np.arange(self.rows.state_count, dtype=np.uint32))

    def crossing(self, group: Indices) -> Mask:
        """The pairs that may lead to a state of another group."""
        crosses = np.empty(self.rows.pair_count, np.bool_)
        _find_crossing(self.rows, group, crosses)
        return crosses

    def risking(self, states: Mask) -> Mask:
        """The pairs that may lead to one of these states."""
        rows = self.rows
        if not states.any() or not rows.pair_count:
            return np.zeros(rows.pair_count, np.bool_)
        begins = rows.first_entry[:-1].astype(np.int64)
        return np.logical_or.reduceat(states[rows.successor], begins)

    def owning(self, pairs: Mask) -> Mask:
        """The states that have one of these pairs."""
        return self._count(pairs) > 0

    def can_reach(self, goal: Mask, allowed: Mask, choice: Indices | None = None) -> Mask:
        """The states with some chance of reaching `goal`. Writes a way there into `choice`."""
        reached, order = self._attract(goal, allowed.copy(), np.ones(len(goal), np.uint32))
        if choice is not None and len(order):
            _head_for(self.rows, allowed, order, goal.copy(), choice)
        return reached

    def cannot_avoid(self, danger: Mask, allowed: Mask) -> tuple[Mask, Mask]:
        """The states where each allowed pair risks `danger` some day, and the pairs that do not."""
        safe = allowed & ~danger[self.pair_state]
        return self._attract(danger, safe, self._count(safe))[0], safe

    def surely_reach(self, goal: Mask, choice: Indices) -> Mask:
        """The states from which a policy reaches `goal` with probability 1, and that policy."""
        allowed = self.moving & ~goal[self.pair_state]
        lost = np.zeros_like(goal)
        while True:
            hopeful = self.can_reach(goal, allowed, choice)
            if np.array_equal(~hopeful, lost):
                return hopeful
            lost, allowed = self.cannot_avoid(~hopeful, allowed)

    def ending(self, choice: Indices, goal: Mask, allowed: Mask) -> Indices:
        """`choice`, but with allowed pairs that head for `goal` where it would never get there."""
        arriving = self.can_reach(goal, self.rows.taken(choice))
        mended = choice.copy()
        if not arriving.all():
            self.can_reach(arriving, allowed, mended)
        return mended

    def end_components(self, allowed: Mask) -> EndComponents:
        rows = self.rows
        # Pairs that only stay put are set aside, or a chain of them would cost a round each.
        roaming = allowed & self.moving
        group = alone = np.arange(rows.state_count, dtype=np.uint32)
        while roaming.any():
            _, roaming = self.cannot_avoid(~self.owning(roaming), roaming)
            if not roaming.any():
                break
            roamed = rows if np.array_equal(roaming, self.moving) else rows.keep(roaming)
            group = strong_components(all_moves(roamed)).of_state
            crossing = roaming & self.crossing(group)
            if not crossing.any():
                break
            roaming &= ~crossing
        inside = roaming | (allowed & ~self.moving)
        return EndComponents.of(group if roaming.any() else alone, self.owning(inside), inside)

    def _count(self, pairs: Mask) -> Indices:
        counts = np.zeros(self.rows.state_count, np.uint32)
        _count_pairs(self.pair_state, pairs, counts)
        return counts

    def _attract(self, seeds: Mask, live: Mask, options: Indices) -> tuple[Mask, Indices]:
        """The states reached backwards from `seeds`, and the order in which they were."""
        reached, queue, count = seeds.copy(), np.empty(len(seeds), np.uint32), 0
        if seeds.any() and live.any():
            count = _spread_back(self.sources, live, options, reached, queue)
        return reached, queue[:count]


@kernel
def _count_pairs(pair_state: Indices, pairs: Mask, counts: Indices) -> None:
    for pair in range(len(pairs)):
        counts[pair_state[pair]] += pairs[pair]


@kernel
def _list_sources(rows: Rows, first: Indices, pairs: Indices) -> None:
    first_pair, first_entry, successor, _, _, _ = rows
    for entry in range(len(successor)):
        first[unsigned(successor[entry] + 2)] += 1
    for state in range(2, len(first)):
        first[state] += first[state - 1]
    for pair in range(unsigned(first_pair[len(first_pair) - 1])):
        for entry in range(first_entry[pair], first_entry[pair + unsigned(1)]):
            slot = unsigned(successor[entry] + 1)
            pairs[first[slot]] = pair
            first[slot] += 1


@kernel
def _find_crossing(rows: Rows, group: Indices, crosses: Mask) -> None:
    first_pair, first_entry, successor, _, _, _ = rows
    for state in range(len(group)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            leaves = False
            for entry in range(first_entry[pair], first_entry[pair + 1]):
                if group[successor[entry]] != group[state]:
                    leaves = True
                    break
            crosses[pair] = leaves


@kernel
def _spread_back(
    sources: Sources, live: Mask, options: Indices, reached: Mask, queue: Indices
) -> int:
    """Strike out the live pairs that lead to reached states; `options` strikes reach a state."""
    first, pairs, pair_state = sources
    count, place = 0, 0
    for state in range(len(reached)):
        if reached[state]:
            queue[count] = state
            count += 1
    while place < count:
        target = queue[place]
        place += 1
        for index in range(first[target], first[target + 1]):
            pair = pairs[index]
            if live[pair]:
                live[pair] = False
                source = pair_state[pair]
                if not reached[source]:
                    options[source] -= 1
                    if options[source] == 0:
                        reached[source], queue[count] = True, source
                        count += 1
    return count


@kernel
def _head_for(rows: Rows, allowed: Mask, order: Indices, nearer: Mask, choice: Indices) -> None:
    """In each state, choose the pair likeliest to lead to one that is earlier in `order`."""
    first_pair, first_entry, successor, probability, _, _ = rows
    for place in range(len(order)):
        state, best = order[place], 0.0
        if nearer[state]:
            continue
        for pair in range(first_pair[state], first_pair[state + 1]):
            if allowed[pair]:
                weight = 0.0
                for entry in range(first_entry[pair], first_entry[pair + 1]):
                    weight += probability[entry] if nearer[successor[entry]] else 0.0
                if weight > best:
                    best, choice[state] = weight, pair - first_pair[state]
        nearer[state] = True
