"""A CSV log of steps, and which of its episodes really ended."""

from typing import NamedTuple

import numpy as np

from mdpsolve.formats.logs import StepTable
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.files import FilePath
from mdpsolve.support.names import made_distinct

_FROM = ("from", "state", "from state")
_TO = ("to", "next state", "next", "to state")


class Log(NamedTuple):
    """Steps, episode after episode. `reward` is as logged: a cost, if `is_cost`.

    States that are never left come last in `states`. Those that are not `terminal` are where the
    log breaks off.
    """

    file: str
    states: list[str]
    actions: list[str]
    terminal: Mask
    # Whether a column said where episodes end, rather than our taking states never left as ends.
    ends_stated: bool
    is_cost: bool
    state: Integers
    action: Integers
    reward: Floats
    successor: Integers
    begins: Mask
    lines: Integers

    def jumps(self) -> Integers:
        """The steps that do not begin where the one before them, in their episode, led."""
        return np.flatnonzero((self.state[1:] != self.successor[:-1]) & ~self.begins[1:]) + 1


def read_log(path: FilePath) -> Log:
    steps = StepTable(path, _FROM + _TO)
    table, count = steps.table, len(steps.table)
    if table.find(*_FROM) is None and table.find("observation", "obs") is not None:
        cause = "the log has observations, and no column 'from'"
        fix = f"give fit {option('hidden_states', 'N')}"
        raise InputError(cause, fix, table.file, table.header_line)
    source, target = table.require(*_FROM), table.require(*_TO)
    steps.note_unread(source, target)
    table.refuse_totals(source, table.columns[target])
    states, both = steps.numbered(
        "state", table.names(source), table.names(target, may_be_empty=steps.ended)
    )
    actions, chosen = steps.actions()
    state = both[:count]
    successor: Integers = both[count:]
    terminal = np.arange(len(states)) > state.max()
    if steps.ends_stated:
        states, successor, terminal = _with_stated_ends(states, successor, terminal, steps.ended)
    order, begins = steps.episodes(terminal[successor], state[1:] != successor[:-1])
    return Log(
        table.file,
        states,
        actions,
        terminal,
        steps.ends_stated,
        steps.is_cost,
        state[order],
        chosen[order],
        steps.rewards()[order],
        successor[order],
        begins,
        table.lines[order],
    )


def _with_stated_ends(
    states: list[str], successor: Integers, never_left: Mask, ended: Mask
) -> tuple[list[str], Integers, Mask]:
    """Where a step ends its episode in a state that others go on from, or in none, it leads to a
    terminal state of its own."""
    terminal = never_left & np.array(list(map(bool, states)))
    terminal &= np.bincount(successor[ended], minlength=len(states)) > 0
    successor = np.where(ended & ~terminal[successor], len(states), successor)
    used = np.append(~never_left, False)
    used[successor] = True
    names = [name for name, kept in zip(made_distinct([*states, "end"]), used, strict=True) if kept]
    return names, (np.cumsum(used) - 1)[successor], np.append(terminal, True)[used]
