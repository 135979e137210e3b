"""A log of actions, observations and rewards, in which no state is given."""

from typing import NamedTuple

import numpy as np

from mdpsolve.formats.logs import StepTable
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath
from mdpsolve.support.names import numbered


class HiddenLog(NamedTuple):
    """Steps, episode after episode. A step that ends one observes `len(observations)`: nothing."""

    actions: list[str]
    observations: list[str]
    action: Integers
    observation: Integers
    reward: Floats
    begins: Mask
    is_cost: bool
    file: str


def read_hidden_log(path: FilePath) -> HiddenLog:
    """A CSV file of `action`, `observation` and `reward` or `cost`, in the order of the steps."""
    steps = StepTable(path, ["observation"])
    table, ended = steps.table, steps.ended
    column = table.require("observation", "obs")
    steps.note_unread(column)
    seen = table.names(column, may_be_empty=steps.ended)
    spelt, spelling = steps.numbered("observation", seen)
    names, named = numbered([spelt[at] for at in spelling[~ended].tolist()])
    actions, action = steps.actions()
    if not names:
        raise InputError("every step ends its episode, so nothing is observed", file=table.file)
    if "*" in names or "*" in actions:
        row = seen.index("*") if "*" in names else int(np.argmax(action == actions.index("*")))
        raise table.error(row, "in a spec, '*' stands for every name", "rename it")
    observation = np.full(len(table), len(names))
    observation[~ended] = named
    order, begins = steps.episodes(ended)
    columns = action[order], observation[order], steps.rewards()[order]
    return HiddenLog(actions, names, *columns, begins, steps.is_cost, table.file)
