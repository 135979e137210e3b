"""A table's transitions, however they were written, as columns of text."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import Integers
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.params import is_csv
from mdpsolve.spec.source import Source
from mdpsolve.support.csvfile import ENDED, PAYOFFS, UNREADABLE, Table, read_table
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import by_value, look_alikes, numbered, typed_apart

# Stands for a number whose fault has been noted.
FAULTY = "\0"

_OUTCOME_KEYS = ("to", "prob", "reward")
_RECORD_KEYS = ("from", "action", *_OUTCOME_KEYS)
_COLUMNS = {
    "from": ("from", "state", "source", "from state"),
    "action": ("action",),
    "to": ("to", "next", "next state", "target", "to state"),
    "prob": ("prob", "probability", "p"),
    "reward": ("reward", "rewards"),
    "cost": ("cost", "costs"),
}


@dataclass
class Records:
    """An item in each list for each outcome. An empty `prob` is 1, and an empty `reward` 0."""

    file: str
    state: list[str] = field(default_factory=list)
    action: list[str] = field(default_factory=list)
    to: list[str] = field(default_factory=list)
    prob: list[str] = field(default_factory=list)
    reward: list[str] = field(default_factory=list)
    line: list[Any] = field(default_factory=list)
    # The lines of nested keys: a state's (with no action) and a pair's.
    key_lines: dict[tuple[str, str], int | None] = field(default_factory=dict)
    decimal_comma: bool = False

    @cached_property
    def coded(self) -> dict[str, tuple[list[str], Integers]]:
        """For state, action and to: the distinct names, and each record's position among them."""
        return {column: numbered(getattr(self, column)) for column in ("state", "action", "to")}


def read_records(source: Source, node: Node) -> Records:
    """The value of `transitions`: nested mappings, a list of records, or a CSV file's name."""
    if isinstance(node.value, str) and is_csv(node.value):
        return read_csv_records(source, source.beside(node.value))
    records = Records(source.file)
    if isinstance(node.value, list):
        for item in node.value:
            _add_record(source, records, item, _RECORD_KEYS, {})
        return records
    for state, choices in source.mapping(node, "transitions").items():
        records.key_lines[state, ""] = choices.key_line
        with source.noting():
            for action, outcomes in source.mapping(choices, f"the actions of '{state}'").items():
                records.key_lines[state, action] = outcomes.key_line
                _add_choice(source, records, state, action, outcomes)
    return records


def _add_choice(source: Source, records: Records, state: str, action: str, node: Node) -> None:
    outcomes = node.value
    if not outcomes:
        fix = "give a next state, or {state: probability, ...}"
        source.fault(f"'{action}' in '{state}' has no outcome", fix, node.key_line)
    elif isinstance(outcomes, list) or _is_one_outcome(outcomes):
        for item in outcomes if isinstance(outcomes, list) else [node]:
            _add_record(source, records, item, _OUTCOME_KEYS, {"from": state, "action": action})
    else:
        if isinstance(outcomes, str):
            outcomes = {outcomes: Node("1", node.line)}
        for to, probability in outcomes.items():
            if type(text := probability.value) is not str or not text:
                with source.noting():
                    source.text(probability, f"the probability of '{to}'")
                text = FAULTY
            records.prob.append(text)
            records.line.append(probability.key_line)
        records.to.extend(outcomes)
        records.state.extend([state] * len(outcomes))
        records.action.extend([action] * len(outcomes))
        records.reward.extend([""] * len(outcomes))


def _is_one_outcome(outcomes: str | dict[str, Node]) -> bool:
    """Whether this is {to: ..., reward: ...} without its list, not states that bear such names."""
    if isinstance(outcomes, str) or "to" not in outcomes:
        return False
    return len(outcomes) > 1 and outcomes.keys() <= {*_OUTCOME_KEYS, "cost"}


def _add_record(
    source: Source, records: Records, node: Node, keys: tuple[str, ...], texts: dict[str, str]
) -> None:
    try:
        for key, value in source.fields(node, keys, "a transition").items():
            texts[key] = source.text(value, key)
        state, action, to = texts["from"], texts["action"], texts["to"]
    except KeyError as missing:
        source.fault(f"this transition has no {missing}", "add it", node.line)
    except InputError as error:
        source.note(error.faults)
    else:
        records.state.append(state)
        records.action.append(action)
        records.to.append(to)
        records.prob.append(texts.get("prob", ""))
        records.reward.append(texts.get("reward", ""))
        records.line.append(node.line)


def read_csv_records(source: Source, path: str) -> Records:
    """A CSV file with columns from, action and to, and perhaps prob and reward or cost."""
    table = read_table(path, [name for names in _COLUMNS.values() for name in names])
    named = [table.require(*_COLUMNS[key]) for key in ("from", "action", "to")]
    prob, reward, cost = (table.find(*_COLUMNS[key]) for key in ("prob", "reward", "cost"))
    for word, column in [("reward", reward), ("cost", cost)]:
        if column is not None:
            source.pays(word, table.header_line, table.file)
    payoff = cost if reward is None else reward
    table = table.with_numbers_in(prob, payoff)
    table.refuse_columns(UNREADABLE | ({} if payoff is None else PAYOFFS), *named, prob, payoff)
    table.refuse_totals(named[0], table.columns[named[2]])
    unread = [name for at, name in enumerate(table.header) if name and at not in (*named, prob)]
    if payoff is None and unread:
        # It may hold the rewards, and must not be passed over in silence.
        fix = "name it reward, cost or prob; to have it ignored, add a reward or cost column"
        raise InputError(f"the column '{unread[0]}' is unknown", fix, table.file, table.header_line)
    state, action, to = map(table.names, named)
    numbers = [[""] * len(table) if at is None else _numbers(table, at) for at in (prob, payoff)]
    (state, to), (action,) = by_value(state, to), by_value(action)
    records = Records(table.file, state, action, to, numbers[0], numbers[1], table.lines.tolist())
    records.decimal_comma = table.separator != "," and table.decimal_marks == ","
    _check_ends(table, records)
    table.note_unread(*named, prob, payoff, table.find(*ENDED))
    return records


def _numbers(table: Table, column: int) -> list[str]:
    """Numbers or formulas. As a formula, an accountant's (5) would lose its sign."""
    cells = table.number_texts(column)
    table.refuse_dates(column, cells)
    if "(" in "".join(cells):
        for row, cell in enumerate(cells):
            if re.fullmatch(r"\([\d\s.,%]+\)", cell):
                cause = f"'{cell}' in column '{table.header[column]}' may or may not be negative"
                raise table.error(row, cause, "write a minus sign, or nothing, for the brackets")
    return cells


def _check_ends(table: Table, records: Records) -> None:
    """A model's episodes end in states, so a column must not say that they end elsewhere."""
    if (column := table.find(*ENDED)) is not None:
        acting = set(records.state)
        for row in np.flatnonzero(table.truths(column)).tolist():
            if records.to[row] in acting:
                cause = f"this row ends the episode in '{records.to[row]}', which has actions"
                fix = "lead it to a state without rows of its own; for a log, run: mdpsolve fit"
                raise table.error(row, cause, fix)


def check_spelling(records: Records, declared: Collection[str] = ()) -> None:
    """A slip in typing must not make a new state, or split one state's actions between two.

    States that look alike are meant to differ if they are `declared`, or have an action in common.
    """
    left, reached = (dict.fromkeys(records.coded[column][0]) for column in ("state", "to"))
    alike = list(look_alikes(left | reached, records.decimal_comma))
    actions: dict[str, set[str]] = {name: set() for pair in alike for name in pair}
    for state, action in zip(records.state, records.action, strict=True) if alike else ():
        if state in actions:
            actions[state].add(action)
    for one, other in alike:
        # A nested mapping names a state once, so one that is also reached is no slip.
        nested = records.key_lines and all(
            name in left and name in reached for name in (one, other)
        )
        if not (nested or one in declared or other in declared or actions[one] & actions[other]):
            row = (records.state if other in left else records.to).index(other)
            fix = "spell them alike or, if they differ, list both under a spec's states"
            raise InputError(typed_apart("state", one, other), fix, records.file, records.line[row])
