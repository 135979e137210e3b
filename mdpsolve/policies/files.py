"""Policy files: YAML, JSON and CSV, as people write them and as `solve` does."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from functools import cache
from itertools import count, takewhile
from math import fsum
from typing import Any

import numpy as np

from mdpsolve.model.implicit import Timeline
from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import SCHEMA
from mdpsolve.policies.entries import Entries, of_stages, positions
from mdpsolve.spec.evaluate import constant_number
from mdpsolve.spec.nodes import Node, parse_yaml
from mdpsolve.spec.source import REST_TOLERANCE
from mdpsolve.support.csvfile import Table, read_table
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath, collector_paused, read_text
from mdpsolve.support.names import Names
from mdpsolve.support.tablefiles import is_table_file

_FORM = "write `state: action`, or `state: {action: probability, ...}`, for each state"


class _Lined(dict[str, Any]):
    """A YAML mapping that knows the line of each key."""

    lines: dict[str, int]


def read_policy(model: Model, path: FilePath) -> Policy:
    file = os.fspath(path)
    if file != "-" and not os.path.exists(file):
        raise InputError("there is no such policy file", "name a file, uniform or optimal", file)
    with collector_paused():
        if is_table_file(file):
            return _from_table(
                model, read_table(file, ["state", "action", *model.states.variables])
            )
        return _from_document(model, _parse(read_text(file), file), file)


def _parse(text: str, file: str) -> Any:
    """Scalars stay text. JSON has its own parser, which is far quicker on a million states."""

    def unique(members: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(members)) < len(members):
            key = Counter(key for key, _ in members).most_common(1)[0][0]
            raise InputError(f"'{key}' is listed twice", "keep one entry", file)
        return mapping

    try:
        return json.loads(text, object_pairs_hook=unique, parse_int=str, parse_float=str)
    except (json.JSONDecodeError, RecursionError):
        return _unwrapped(parse_yaml(text, file))


def _unwrapped(node: Node) -> Any:
    if isinstance(node.value, dict):
        mapping = _Lined({key: _unwrapped(each) for key, each in node.value.items()})
        mapping.lines = {key: each.key_line or 0 for key, each in node.value.items()}
        return mapping
    return node.value if isinstance(node.value, str) else list(map(_unwrapped, node.value))


def _from_document(model: Model, document: Any, file: str) -> Policy:
    if not isinstance(document, dict):
        raise InputError("this is not a policy", _FORM, file)
    # A state may well be named `policy`, but its value is then no mapping of states.
    wrapped = isinstance(document.get("stages"), list) or (
        isinstance(document.get("policy"), dict)
        and ("policy" not in model.states or document.keys() >= {"schema", "values", "status"})
    )
    if not wrapped:
        return mapped_entries(model, document, file).policy()
    if (schema := document.get("schema", str(SCHEMA))) != str(SCHEMA):
        raise InputError(f"the file has schema {schema}", "read it with a newer mdpsolve", file)
    if not (stages := document.get("stages")):
        return mapped_entries(model, document.get("policy"), file).policy()
    if not isinstance(stages, list) or document.get("policy", stages[0]) != stages[0]:
        fix = "make them agree, or remove one"
        raise InputError("`policy` is not the first of the `stages`", fix, file)
    if isinstance(times := document.get("times"), list):
        _check_times(model, times, file)
    return of_stages([mapped_entries(model, stage, file) for stage in stages])


def _check_times(model: Model, times: list[Any], file: str, first: int = 0) -> None:
    """Steps that a file labels must be the model's, if that labels its own."""
    if not (time := model.time) or first + len(times) != len(time.steps):
        return
    for step, value in enumerate(times, first):
        if time.find(value) != step:
            cause = f"step {step + 1} of the policy is for {value}, not {time.steps[step]}"
            raise InputError(cause, f"solve again with this {time.name}", file)


def mapped_entries(model: Model, policy: Any, file: str | None = None) -> Entries:
    """From a mapping of states to actions, or to mappings of actions to probabilities."""
    if not isinstance(policy, Mapping):
        raise InputError("this is not a policy", _FORM, file)
    line_of = policy.lines if isinstance(policy, _Lined) else {}
    if "*" not in policy or "*" in model.states:
        return _listed_entries(model, policy, line_of, file)
    # "*" stands for the states that are not listed.
    listed = {state: choice for state, choice in policy.items() if state != "*"}
    rest, found = np.ones(len(model.states), bool), positions(model.states, list(map(str, listed)))
    rest[found[found >= 0]] = False
    listed |= dict.fromkeys(model.states.take(np.flatnonzero(rest)), policy["*"])
    return _listed_entries(model, listed, line_of, file)._replace(defaulted=rest)


def _listed_entries(
    model: Model, policy: Mapping[Any, Any], line_of: Mapping[str, int], file: str | None
) -> Entries:
    if not line_of and set(map(type, policy.values())) <= {str, type(None)}:
        sure = [choice or "" for choice in policy.values()]
        return Entries.named(model, list(map(str, policy)), sure, file=file)
    number = cache(lambda text: float(constant_number(text)))
    states, actions, lines = [], [], []
    probabilities: list[float] = []
    for state, choice in policy.items():
        line = line_of.get(state, line_of.get("*", 0))
        if isinstance(choice, list | tuple):
            raise InputError(f"the action of {state} is a list", _FORM, file, line)
        first, rest = len(probabilities), None
        for action, probability in choice.items() if isinstance(choice, dict) else [(choice, None)]:
            if probability == "rest" and rest is None:
                probability, rest = 0, len(probabilities)
            states.append(str(state))
            actions.append("" if action is None else str(action))
            lines.append(line)
            try:
                probabilities.append(1.0 if probability is None else number(str(probability)))
            except InputError:
                cause = f"the probability of {action} in {state} is '{probability}'"
                raise InputError(cause, "write a number such as 1/3", file, line) from None
        if rest is not None and (left := 1 - fsum(probabilities[first:])) > REST_TOLERANCE:
            probabilities[rest] = left
    return Entries.named(model, states, actions, np.array(probabilities), file, lines)


def _from_table(model: Model, table: Table) -> Policy:
    named = table.find("state"), table.find("action")
    table = table.with_numbers_in(*(at for at in range(len(table.header)) if at not in named))
    states = _names(table, "state", model.states) or table.columns[table.require("state")]

    def entries(actions: list[str], probabilities: Any = None) -> Entries:
        return Entries.named(model, states, actions, probabilities, table.file, table.lines)

    actions = _names(table, "action", model.actions)
    if actions is None:
        return _from_probability_columns(model, table, states)
    if (column := table.find("probability", "prob", "chance")) is not None:
        return entries(actions, table.numbers(column, empty=1.0)).policy()
    timed = {name[5:]: at for at, name in enumerate(table.header) if re.match(r"step \w+=", name)}
    if model.time and not timed and (column := _column(table, "time", model.time.name)) is not None:
        return _by_time(entries(actions), model.time, table.number_texts(column))
    _check_times(model, list(timed), table.file, 1)
    numbered = takewhile(lambda at: at is not None, (table.find(f"step {k}") for k in count(2)))
    later = timed.values() or numbered
    stages = [entries(actions), *(entries(table.columns[at or 0]) for at in later)]
    return of_stages(stages) if len(stages) > 1 else stages[0].policy()


def _by_time(entries: Entries, time: Timeline, values: list[str]) -> Policy:
    """From a row for each time and state."""
    found = {value: time.find(value) for value in set(values)}
    steps = np.array([-1 if (step := found[value]) is None else step for value in values])
    span = f"give one from {time.label(0)} to {time.label(-1)}"
    entries.refuse(steps < 0, lambda at: (f"there is no {time.name} '{values[at]}'", span))
    order, lines = np.argsort(steps, kind="stable"), np.asarray(entries.lines)
    groups = np.split(order, np.searchsorted(steps[order], np.arange(1, len(time.steps))))
    states, actions = entries.states, entries.actions
    return of_stages(
        [entries._replace(states=states[at], actions=actions[at], lines=lines[at]) for at in groups]
    )


def _column(table: Table, kind: str, name: str) -> int | None:
    """A member's heading is first sought as it is spelt, since x[-1] is not x[1]."""
    if "[" in name and table.header.count(name) == 1:
        return table.header.index(name)
    return table.find(f"{kind}.{name}", name)


def _names(table: Table, kind: str, known: Names) -> list[str] | None:
    """Each row's state or action: by its name, by its variables or decisions, or by both."""
    named = table.find(kind)
    parts = {name: _column(table, kind, name) for name in known.columns}
    found = {name: at for name, at in parts.items() if at is not None}
    if named in found.values():  # a variable or decision is itself called that
        named = None
    if not parts or len(found) < len(parts) or (named is not None and kind == "state"):
        return None if named is None else table.columns[named]
    columns = [
        table.number_texts(at) if known.columns[name].dtype.kind in "if" else table.columns[at]
        for name, at in found.items()
    ]
    name_of = cache(lambda *cells: " ".join(map("{}={}".format, found, cells)) * any(cells))
    made = list(map(name_of, *columns))
    if named is not None:
        given = table.columns[named]
        if len(rows := np.flatnonzero(positions(known, made) != positions(known, given))):
            cause = f"the {kind} is '{given[rows[0]]}', but the other columns say '{made[rows[0]]}'"
            raise table.error(rows[0], cause, f"make them agree, or remove the column '{kind}'")
    return made


def _from_probability_columns(model: Model, table: Table, states: list[str]) -> Policy:
    """A column of probabilities for each action, headed `p:ACTION` or just `ACTION`."""
    marked = {name[2:]: at for at, name in enumerate(table.header) if name.startswith("p:")}
    columns = marked or {name: at for at, name in enumerate(table.header) if name in model.actions}
    if not columns:
        table.require("action")
    probabilities = np.stack([table.numbers(at, empty=0.0) for at in columns.values()], axis=1)
    rows, places = np.nonzero(probabilities)
    states = np.array(states, object)[rows].tolist()
    actions = np.array(list(columns), object)[places].tolist()
    given = probabilities[rows, places]
    return Entries.named(model, states, actions, given, table.file, table.lines[rows]).policy()
