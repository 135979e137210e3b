"""A solution state by state, for JSON and CSV: a chunk of states at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.solution import Solution
from mdpsolve.model.transitions import ActionLists, Storage
from mdpsolve.numerics.arrays import Floats, Integers, Mask, pointers
from mdpsolve.report.writers import CHUNK, ByState, json_members, json_numbers, json_strings
from mdpsolve.support.names import Names, by_family, family_heading

Encoder = Callable[[list[str]], Iterable[Any]]
# Gives some states' actions, and a number for each.
NumbersOf = Callable[[Integers], tuple[ActionLists, Floats]]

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

    def actions(self, actions: Integers) -> ByState:
        def encode(some: Integers) -> list[str]:
            return self.action_names(actions[some], json_strings, "null")

        return ByState(self.model.states, self.states, encode)

    def ties(self, solution: Solution) -> ByState:
        """The tied actions of the states that have several."""

        def encode(some: Integers) -> list[str]:
            tied = solution.tied_actions(some)
            groups = _groups(self.action_names(tied.action, json_strings), tied.first_pair)
            return [f"[{', '.join(each)}]" if len(each) > 1 else "" for each in groups]

        return self._by_pair(solution.may_tie, encode)._replace(has_gaps=True)

    def by_action(self, numbers_of: NumbersOf, positive: bool = False) -> ByState:
        """A number for each action of the states that have any, or for each whose is `positive`."""

        def encode(some: Integers) -> list[str]:
            lists, numbers = numbers_of(some)
            kept = self.stated(some, lists) & (numbers > 0 if positive else True)
            names = self.action_names(lists.action[kept], json_strings)
            entries = list(json_members(names, json_numbers(numbers[kept])))
            groups = _groups(entries, pointers(kept)[lists.first_pair])
            return [f"{{{', '.join(each)}}}" for each in groups]

        return self._by_pair(~self.model.terminal, encode)

    def _by_pair(self, wanted: Mask, encode: Callable[[Integers], list[str]]) -> ByState:
        states = self.states[wanted[self.states]]
        return ByState(self.model.states, states, encode, self.chunk_size(self.model.most_actions))

    def chunk_size(self, width: int) -> int:
        """How many states to write at a time, given this many cells for each."""
        # In stages, asking for any Q-values may cost as much as a backup.
        cells = (32 if self.model.storage is Storage.STAGED else 4) * CHUNK
        return min(max(cells // max(width, 1), 1), CHUNK)

    def stated(self, states: Integers, lists: ActionLists) -> Mask:
        """Which of these states' pairs are the user's own."""
        return lists.by_pair(~self.model.stranded[states])

    def action_names(self, actions: Integers, encode: Encoder = list, none: Any = "") -> list[Any]:
        """The names of these actions, each made only once, in lists of their shape."""
        distinct, position = np.unique(actions, return_inverse=True)
        names = [none] * int((distinct < 0).any())
        known, distinct = self.model.actions, distinct[distinct >= 0]
        names += encode(brief_names(known, distinct) if self.brief else known.take(distinct))
        listed: list[Any] = np.array(names, object)[position.reshape(actions.shape)].tolist()
        return listed

    def other_actions(self, marked: ActionLists, chosen: Integers) -> Iterator[list[str]]:
        """For each of some states, its marked actions but for the chosen one. -1 has none."""
        own = marked.by_pair(chosen)
        others = marked.keep((marked.action != own) & (own >= 0))
        return _groups(self.action_names(others.action), others.first_pair)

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

    def action_columns(self, actions: Integers) -> dict[str, Any]:
        """The name of each action and, in a rule spec, its decisions."""
        columns: dict[str, Any] = {"action": self.action_names(actions)}
        for name, column in self.model.actions.columns.items():
            columns[_heading("action", name)] = np.where(
                actions < 0, np.array(None), column[actions]
            )
        return columns

    def action_matrix(self, prefix: str, states: Integers, numbers_of: NumbersOf) -> dict[str, Any]:
        """A column for each action, empty where a state lacks it."""
        lists, numbers = numbers_of(states)
        cells = np.full((len(self.model.actions), len(states)), None)
        kept = self.stated(states, lists)
        cells[lists.action[kept], lists.pair_state()[kept]] = numbers[kept] + 0.0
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
