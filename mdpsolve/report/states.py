"""A solution state by state, for JSON and CSV: a chunk of states at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Integers, Mask, pointers
from mdpsolve.report.writers import CHUNK, ByState, json_members, json_numbers, json_strings
from mdpsolve.support.names import Names, by_family, family_heading

Encoder = Callable[[list[str]], Iterable[Any]]

# The columns that a policy file is read by, or that a variable could be mistaken for.
_OWN_COLUMNS = ("state", "action", "value", "gain", "ties", "probability", "loss", "share")


class Listing(NamedTuple):
    """Some states of a model."""

    model: Model
    states: Integers
    # Whether a family of decisions is named once, as in renew=0,1,0. That is for people to read.
    brief: bool = False

    def numbers(self, numbers: Floats) -> ByState:
        return ByState(self.model.states, self.states, lambda some: json_numbers(numbers[some]))

    def actions(self, pairs: Integers) -> ByState:
        def encode(some: Integers) -> list[str]:
            return self.action_names(pairs[some], json_strings, "null")

        return ByState(self.model.states, self.states, encode)

    def ties(self, tied: Mask) -> ByState:
        """The tied actions of the states that have several."""

        def encode(some: Integers) -> list[str]:
            pairs, cuts = self.pairs(some, tied)
            names = self.action_names(pairs, json_strings)
            return [f"[{', '.join(each)}]" for each in _groups(names, cuts)]

        counts = np.diff(pointers(tied)[self.model.rows.first_pair])
        return self._by_pair(counts > 1, encode)

    def by_action(self, numbers: Floats, kept: Mask | None = None) -> ByState:
        """A number for each action of the states that have any."""

        def encode(some: Integers) -> list[str]:
            pairs, cuts = self.pairs(some, kept)
            names = self.action_names(pairs, json_strings)
            entries = list(json_members(names, json_numbers(numbers[pairs])))
            return [f"{{{', '.join(each)}}}" for each in _groups(entries, cuts)]

        return self._by_pair(~self.model.rows.terminal(), encode)

    def _by_pair(self, wanted: Mask, encode: Callable[[Integers], list[str]]) -> ByState:
        states = self.states[wanted[self.states]]
        return ByState(self.model.states, states, encode, self.chunk_size())

    def chunk_size(self, columns: int = 0) -> int:
        """How many states to write at a time, given their pairs and a sheet this wide."""
        widest = int(np.diff(self.model.rows.first_pair).max())
        return max(4 * CHUNK // max(widest, columns, 4), 1)

    def pairs(self, states: Integers, kept: Mask | None = None) -> tuple[Integers, Integers]:
        """The kept pairs of these states, and where each state's begin."""
        pairs, cuts = self.model.rows.pairs_of_each(states)
        wanted = self.model.stated_pairs(pairs) >= 0
        if kept is not None:
            wanted &= kept[pairs]
        return pairs[wanted], pointers(wanted)[cuts]

    def action_names(self, pairs: Integers, encode: Encoder = list, none: Any = "") -> list[str]:
        """The names of these pairs' actions, each made only once."""
        actions, position = np.unique(self.model.actions_of(pairs), return_inverse=True)
        names = [none] * int((actions < 0).any())
        known, actions = self.model.actions, actions[actions >= 0]
        names += encode(brief_names(known, actions) if self.brief else known.take(actions))
        listed: list[str] = np.array(names, object)[position].tolist()
        return listed

    def other_actions(
        self, states: Integers, marked: Mask, chosen: Integers
    ) -> Iterator[list[str]]:
        """For each state, its marked actions but for the chosen one."""
        pairs, cuts = self.pairs(states, marked)
        other = pairs != np.repeat(chosen[states], np.diff(cuts))
        return _groups(self.action_names(pairs[other]), pointers(other)[cuts])

    def shown_columns(self, states: Integers) -> dict[str, list[str]]:
        """The name of each state or, where there are families, a column for each."""
        labels = self.model.states.labels(states[:1])
        if len(families := by_family(labels)) == len(labels):
            return {"state": self.model.states.take(states)}
        labels, columns = self.model.states.labels(states), {}
        for members in families.values():
            widths = [max(map(len, labels[each]), default=0) for each in members]
            rows = zip(*(labels[each] for each in members), strict=True)
            cells = [" ".join(map(str.rjust, row, widths)) for row in rows]
            columns[_heading("state", family_heading(members))] = cells
        return columns

    def key_columns(self, states: Integers) -> dict[str, Any]:
        """The name of each state and, in a rule spec, its variables."""
        variables = {} if self.model.layout else self.model.states.columns
        columns = {_heading("state", name): column[states] for name, column in variables.items()}
        return {"state": self.model.states.take(states), **columns}

    def action_columns(self, pairs: Integers) -> dict[str, Any]:
        """The name of each pair's action and, in a rule spec, its decisions."""
        actions = self.model.actions_of(pairs)
        columns: dict[str, Any] = {"action": self.action_names(pairs)}
        for name, column in self.model.actions.columns.items():
            columns[_heading("action", name)] = np.where(
                actions < 0, np.array(None), column[actions]
            )
        return columns

    def action_matrix(self, prefix: str, states: Integers, numbers: Floats) -> dict[str, Any]:
        """A column for each action, empty where a state lacks it."""
        pairs, cuts = self.pairs(states)
        cells = np.full((len(self.model.actions), len(states)), None)
        rows = np.repeat(np.arange(len(states)), np.diff(cuts))
        cells[self.model.pair_action[pairs], rows] = numbers[pairs] + 0.0
        return {prefix + name: cells[at] for at, name in enumerate(self.model.actions)}


def brief_names(names: Names, indices: Integers) -> list[str]:
    """Names in which each family stands once, before its members' values."""
    if not (labels := names.labels(indices)):
        return names.take(indices)
    parts = [
        [f"{family}={','.join(row)}" for row in zip(*map(labels.__getitem__, members), strict=True)]
        for family, members in by_family(labels).items()
    ]
    return list(map(" ".join, zip(*parts, strict=True)))


def _heading(kind: str, name: str) -> str:
    return f"{kind}.{name}" if name.lower() in _OWN_COLUMNS else name


def _groups(texts: list[str], cuts: Integers) -> Iterator[list[str]]:
    return (texts[first:stop] for first, stop in pairwise(cuts.tolist()))
