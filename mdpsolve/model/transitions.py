"""What can be asked of a process's transitions by state, whether or not they are stored.

A `step` counts from 0, and matters only where the process has `time`.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Indices, Integers, Mask, pointers, ranges
from mdpsolve.numerics.communicator import Size
from mdpsolve.numerics.pairs import PairIndex
from mdpsolve.numerics.rows import Rows
from mdpsolve.support.errors import InputError, option, suggest

# About the most pairs that are listed together, unless one state has more.
PAIRS_AT_ONCE = 1 << 18


class Storage(StrEnum):
    """How a rule spec's transitions are held."""

    AUTO = "auto"
    MATRIX = "matrix"
    STAGED = "staged"

    @classmethod
    def of(cls, name: str | None) -> Storage:
        if name not in [None, *cls]:
            raise InputError(f"there is no storage '{name}'", suggest(str(name), cls))
        return cls(name or cls.AUTO)

    def require_rules(self, file: str) -> None:
        """For a model that has none."""
        if self is Storage.STAGED:
            cause = f"{option('storage', self)} needs a spec of rules, with variables"
            raise InputError(cause, "drop it", file)


class StorageNeeds(NamedTuple):
    """About how many bytes a solve takes either way; None if there is no plan of stages."""

    auto: Storage
    matrix: float
    staged: float | None = None
    # On one core: to build the stages, and for one backup.
    building_seconds: float = 0.0
    backup_seconds: float = 0.0


class _Lists(NamedTuple):
    first_pair: Indices
    action: Integers


class ActionLists(_Lists, PairIndex):
    """Some actions of each of some states, rising within a state. States count from 0 here."""

    def keep(self, kept: Mask) -> ActionLists:
        """These pairs alone."""
        return ActionLists(pointers(kept)[self.first_pair], self.action[kept])

    def take(self, states: Integers) -> tuple[ActionLists, Integers]:
        """The lists of these states, and the pairs that they are made of."""
        pairs, first_pair = self.pairs_of_each(states)
        return ActionLists(first_pair, self.action[pairs]), pairs

    def of(self, state: int) -> Integers:
        return self.action[self.first_pair[state] : self.first_pair[state + 1]]

    def firsts(self) -> Integers:
        """Each state's first action; -1 if it has none."""
        return np.where(self.terminal(), -1, np.append(self.action, -1)[self.first_pair[:-1]])

    def find(self, states: Integers, actions: Integers) -> Integers:
        """The pair of each state and action, or -1: a bisection of every state's list at once."""
        if not len(self.action):
            return np.full(len(states), -1)
        low, stop = self.first_pair[states].astype(np.int64), self.first_pair[1:][states]
        high = stop.astype(np.int64)
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = (low + high) // 2
            before = (self.action.take(middle, mode="clip") < actions) & (middle < high)
            low, high = np.where(before, middle + 1, low), np.where(before, high, middle)
        return np.where((low < stop) & (self.action.take(low, mode="clip") == actions), low, -1)


class Transitions(Protocol):
    """A ruled-out action is not allowed. A dead end has one action, which pays -inf and stays."""

    @property
    def size(self) -> Size:
        """That of one step: an estimate, unless the rows are stored."""

    @property
    def pays(self) -> bool:
        """Whether any step may earn or cost anything."""

    def terminal_at(self, step: int) -> Mask:
        """Which states have no actions."""

    def actions_in(self, states: Integers, step: int) -> ActionLists:
        """The allowed actions of these states, of which there are few enough to list them."""

    def count_pairs(self, states: Integers, step: int) -> int | None:
        """How many actions these states have in all; None if that would take long to count."""

    def allows(self, states: Integers, actions: Integers, step: int) -> Mask:
        """Whether each state has its action."""

    def dead_ends(self, states: Integers, step: int, taken: Integers | None = None) -> Mask:
        """Which of these states have every action ruled out.

        `taken` is an action for each, or -1. One that is not ruled out spares the search.
        """

    def rows_of(self, states: Integers, step: int, actions: Integers | None = None) -> Stored:
        """The rows of these rising states, or of one allowed action in each that is not terminal.

        Their states count from 0, and their successors as in the whole process.
        """


def listed_in_chunks(
    transitions: Transitions, states: Integers, step: int
) -> Iterator[tuple[slice, ActionLists]]:
    """The allowed actions of any number of states, each chunk with its place among them."""
    count, pairs, _ = transitions.size if len(states) else (1, 1, 1)
    size = max(PAIRS_AT_ONCE * count // max(pairs, count), 1)
    for first in range(0, len(states), size):
        yield (some := slice(first, first + size)), transitions.actions_in(states[some], step)


class Stored:
    """Transitions that are held. `pair_action` gives each pair's action, and rises in a state."""

    def __init__(self, rows: Rows, pair_action: NDArray[np.int32]) -> None:
        self.rows, self.pair_action = rows, pair_action

    @property
    def lists(self) -> ActionLists:
        return ActionLists(self.rows.first_pair, self.pair_action)

    @property
    def size(self) -> Size:
        return Size(self.rows.state_count, self.rows.pair_count, self.rows.entry_count)

    @property
    def pays(self) -> bool:
        return bool(self.rows.reward.any())

    def terminal_at(self, step: int) -> Mask:
        return self.rows.terminal()

    def actions_in(self, states: Integers, step: int) -> ActionLists:
        return self.lists.take(states)[0]

    def count_pairs(self, states: Integers, step: int) -> int:
        return int(np.diff(self.rows.first_pair)[states].sum())

    def allows(self, states: Integers, actions: Integers, step: int) -> Mask:
        return self.lists.find(states, actions) >= 0

    def dead_ends(self, states: Integers, step: int, taken: Integers | None = None) -> Mask:
        return self._dead[states]

    @cached_property
    def _dead(self) -> Mask:
        dead = np.zeros(self.rows.state_count, np.bool_)
        pairs = np.flatnonzero(self.rows.reward == -np.inf)
        dead[np.searchsorted(self.rows.first_pair, pairs, "right") - 1] = True
        return dead

    def rows_of(self, states: Integers, step: int, actions: Integers | None = None) -> Stored:
        rows = self.rows
        if actions is None:
            pairs, first_pair = rows.pairs_of_each(states)
        else:
            pairs = self.lists.find(states, actions)
            pairs, first_pair = pairs[pairs >= 0], pointers(pairs >= 0)
        # Not `Rows.take`, whose kernel a large model would compile for the sake of a few rows.
        widths = rows.first_entry[1:][pairs] - rows.first_entry[pairs]
        entries = ranges(rows.first_entry[pairs], widths)
        moves = rows.successor[entries], rows.probability[entries]
        some = Rows(first_pair, pointers(widths), *moves, rows.reward[pairs])
        return Stored(
            some.with_rewards(some.reward, rows.reward_errors()[pairs]), self.pair_action[pairs]
        )

    def actions_of(self, pairs: Integers) -> Integers:
        """Each pair's action; -1 for -1, which stands for the pair of a terminal state."""
        if not self.rows.pair_count:
            return np.full(pairs.shape, -1, np.int32)
        return np.where(pairs < 0, np.int32(-1), self.pair_action[pairs])
