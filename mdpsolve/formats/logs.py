"""What every log of steps has: actions, rewards, episodes and their ends."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.support.csvcolumns import HEADER_NAMES, with_usual_names
from mdpsolve.support.csvfile import ENDED, ONE_PAYOFF, TIMING, Table, read_table, unreadable
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath
from mdpsolve.support.names import by_value, look_alikes, numbered, typed_apart


def _has_steps(table: Table) -> bool:
    table = with_usual_names(table)
    return None not in (table.find("action"), table.find("reward", "cost"))


class StepTable:
    """A log's table. `expected` names the further columns that help to find its header."""

    def __init__(self, path: FilePath, expected: Iterable[str]) -> None:
        table = read_table(path, [*expected, *HEADER_NAMES], usual_sheets=["log"], fits=_has_steps)
        table = with_usual_names(table)
        self.is_cost = table.find("reward") is None
        self._action, self._paid = table.require("action"), table.require("reward", "cost")
        self.table = table.with_numbers_in(self._paid)
        if not self.is_cost and table.find("cost") is not None:
            cause = "the log has both rewards and costs"
            raise InputError(cause, "keep one column", table.file, table.header_line)
        if not len(table):
            raise InputError("the log has no steps", "give a row for each", table.file)
        flags, cut = table.find(*ENDED), table.find("truncated")
        self.ends_stated = flags is not None
        self.ended: Mask = np.zeros(len(table), bool) if flags is None else table.truths(flags)
        # `done` is taken to be set by a time limit too, where `truncated` tells those apart.
        self.truncated: Mask = np.zeros(len(table), bool) if cut is None else table.truths(cut)
        if flags == table.find("done", "is done", "dones"):
            self.ended &= ~self.truncated
        self._read = (self._action, self._paid, flags, cut, table.find("episode"))

    def note_unread(self, *further: int) -> None:
        # A running total, such as `episode reward`, is common in logs and changes nothing.
        opposite = unreadable(*ONE_PAYOFF, "reward" if self.is_cost else "cost")
        self.table.refuse_columns(TIMING | opposite, *self._read, *further)
        self.table.note_unread(*self._read, *further)

    def numbered(self, kind: str, *columns: list[str]) -> tuple[list[str], Integers]:
        """The distinct names in these columns, and each cell's position among them, end to end."""
        names, positions = numbered(list(chain(*by_value(*columns))))
        for one, other in look_alikes(names):
            row = int(np.argmax(positions == names.index(other))) % len(self.table)
            fix = "spell them alike, or rename one"
            raise self.table.error(row, typed_apart(kind, one, other), fix)
        return names, positions

    def actions(self) -> tuple[list[str], Integers]:
        return self.numbered("action", self.table.names(self._action))

    def rewards(self) -> Floats:
        """As logged: costs, if `is_cost`."""
        return self.table.numbers(self._paid)

    def episodes(self, ends: Mask, breaks: Mask | None = None) -> tuple[Integers, Mask]:
        """The rows episode after episode, and which of them then begin one.

        `ends` marks the rows that end an episode. Without a column of episodes, one also begins
        at each row after the first that `breaks` marks.
        """
        order = np.arange(len(self.table))
        if (column := self.table.find("episode")) is not None:
            episode = numbered(self.table.names(column))[1]
            order = np.argsort(episode, kind="stable")
            breaks = np.diff(episode[order]) != 0
        follows_end = (ends | self.truncated)[order][:-1]
        return order, np.append(True, follows_end if breaks is None else breaks | follows_end)
