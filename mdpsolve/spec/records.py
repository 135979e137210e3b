"""A table's transitions, however they were written, as columns of text."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import Integers
from mdpsolve.spec.named_tables import asking_for_sheet, named_table
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import Source
from mdpsolve.support.csvcolumns import HEADER_NAMES, with_usual_names
from mdpsolve.support.csvfile import ENDED, PAYOFFS, UNREADABLE, Table, plain_number, read_table
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import by_value, look_alikes, made_distinct, numbered, typed_apart

# Stands for a number whose fault has been noted.
FAULTY = "\0"

_TIMING_KEYS = ("rate", "duration", "reward_rate")
_OUTCOME_KEYS = ("to", "prob", "reward", *_TIMING_KEYS)
_RECORD_KEYS = ("from", "action", *_OUTCOME_KEYS)
_PER_RECORD = ("state", "action", "to", "prob", "reward", "line")
_NAMING = ("from", "action", "to")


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
    # What a `done` column says: the states that are terminal, and the records that end an episode
    # elsewhere, which lead to the last of those. Stored checkpoints know a repr without them.
    terminal: list[str] = field(default_factory=list, repr=False)
    diverted: list[int] = field(default_factory=list, repr=False)
    # The columns of continuous time that any record has. Each may stop short of the last records.
    timing: dict[str, list[str]] = field(default_factory=dict, repr=False)

    @cached_property
    def coded(self) -> dict[str, tuple[list[str], Integers]]:
        """For state, action and to: the distinct names, and each record's position among them."""
        return {column: numbered(getattr(self, column)) for column in ("state", "action", "to")}


def read_records(source: Source, node: Node) -> Records:
    """The value of `transitions`: nested mappings, a list of records, or a file's name."""
    if named := named_table(source, node):
        with asking_for_sheet(named):
            return read_csv_records(source, source.beside(named.file), named.sheet)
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
    return len(outcomes) > 1 and outcomes.keys() <= {*_OUTCOME_KEYS, "cost", "cost_rate"}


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
        for key in texts.keys() & _TIMING_KEYS:
            column = records.timing.setdefault(key, [])
            column += [""] * (len(records.state) - len(column)) + [texts[key]]
        records.state.append(state)
        records.action.append(action)
        records.to.append(to)
        records.prob.append(texts.get("prob", ""))
        records.reward.append(texts.get("reward", ""))
        records.line.append(node.line)


def read_csv_records(source: Source, path: str, sheet: str | None = None) -> Records:
    """A CSV file or workbook with columns from, action and to, and perhaps prob and a payoff."""
    table = read_table(
        path, HEADER_NAMES, sheet=sheet, usual_sheets=["transitions"], fits=_has_transitions
    )
    table = with_usual_names(table)
    named = list(map(table.require, _NAMING))
    prob, reward, cost = map(table.find, ("prob", "reward", "cost"))
    done = table.find(*ENDED)
    found = {key: table.find(key, key.replace("_", " ")) for key in (*_TIMING_KEYS, "cost_rate")}
    timed = {key: column for key, column in found.items() if column is not None}
    for word, column in {"reward": reward, "cost": cost, **timed}.items():
        if column is not None and word not in ("rate", "duration"):
            source.pays(word, table.header_line, table.file)
    timing = list(timed.values())
    payoff = cost if reward is None else reward
    pays = payoff is not None or bool(timed.keys() & {"reward_rate", "cost_rate"})
    table = table.with_numbers_in(prob, payoff, *timing)
    read = (*named, prob, payoff, *timing)
    table.refuse_columns(UNREADABLE | (PAYOFFS if pays else {}), *read)
    table.refuse_totals(named[0], table.columns[named[2]])
    unread = [name for at, name in enumerate(table.header) if name and at not in (*read, done)]
    if not pays and unread:
        # It may hold the rewards, and must not be passed over in silence.
        fix = "name it reward, cost or prob; to have it ignored, add a reward or cost column"
        raise InputError(f"the column '{unread[0]}' is unknown", fix, table.file, table.header_line)
    ended = np.zeros(len(table), bool) if done is None else table.truths(done)
    state, action, to = table.names(named[0]), table.names(named[1]), table.names(named[2], ended)
    numbers = [[""] * len(table) if at is None else table.formulas(at) for at in (prob, payoff)]
    (state, to), (action,) = by_value(state, to), by_value(action)
    records = Records(table.file, state, action, to, numbers[0], numbers[1], table.lines.tolist())
    records.decimal_comma = table.separator != "," and table.decimal_marks == ","
    records.timing = {k.replace("cost", "reward"): table.formulas(at) for k, at in timed.items()}
    if ended.any():
        _end_episodes(records, ended.tolist())
    table.note_unread(*read, done)
    return records


def _has_transitions(table: Table) -> bool:
    return None not in map(with_usual_names(table).find, _NAMING)


def _end_episodes(records: Records, ended: list[bool]) -> None:
    """Nothing is earned after a record that is done, even where its next state has actions.

    Gymnasium gives a terminal state rows that are done, stay there and pay 0. They are dropped.
    """
    rows = zip(records.state, records.to, records.reward, ended, strict=True)
    acting = {
        state
        for state, to, paid, done in rows
        if not done or to != state or plain_number(paid) != 0
    }
    names = {name.casefold() for name in {*records.state, *records.to}}
    end = made_distinct([*names, "end"])[-1]
    records.to = [to or end for to in records.to]
    records.terminal = [to for to in dict.fromkeys(compress(records.to, ended)) if to not in acting]
    kept = [state in acting for state in records.state]
    for column in _PER_RECORD:
        setattr(records, column, list(compress(getattr(records, column), kept)))
    records.timing = {key: list(compress(each, kept)) for key, each in records.timing.items()}
    ends = zip(records.to, compress(ended, kept), strict=True)
    records.diverted = [row for row, (to, done) in enumerate(ends) if done and to in acting]
    if records.diverted:
        records.terminal = [*(name for name in records.terminal if name != end), end]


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
