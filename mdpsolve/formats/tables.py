"""Models as tables: YAML and JSON specs, which `spec` reads, and CSV records."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from math import isfinite
from typing import Any, BinaryIO

import numpy as np

from mdpsolve.formats.encoding import Feature, check_held, notice, tell_of_end, without_terminals
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, owners
from mdpsolve.support.csvfile import guard
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import look_alikes, typed_apart

# Rows are turned into text this many at a time, which bounds the memory.
_BLOCK = 1 << 16
_PLAIN = re.compile(r"\w[\w.=+-]*(?: \w[\w.=+-]*)*", re.ASCII)
# YAML takes JSON's escapes, but no surrogate pairs, and allows none of these as they are.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")

# Writes a name or another text.
_Quote = Callable[[str], str]


def write_yaml(model: Model, file: BinaryIO) -> None:
    check_held(model, ".yaml", [Feature.MUST_END, Feature.LABELS])
    for key, value in _sections(model, _plain):
        if isinstance(value, str):
            file.write(f"{key}: {value}\n".encode())
        else:
            file.write(f"{key}:\n".encode())
            for name, items in value:
                nested = " " + items if isinstance(items, str) else "\n    ".join(["", *items])
                file.write(f"  {name}:{nested}\n".encode())


def write_json(model: Model, file: BinaryIO) -> None:
    check_held(model, ".json", [Feature.MUST_END, Feature.LABELS])
    for number, (key, value) in enumerate(_sections(model, _quoted)):
        file.write(f'{"," if number else "{"}\n  "{key}": '.encode())
        if isinstance(value, str):
            file.write(value.encode())
            continue
        for position, (name, items) in enumerate(value):
            nested = items if isinstance(items, str) else _braced(items)
            file.write(f"{',' if position else '{'}\n    {name}: {nested}".encode())
        file.write(b"\n  }")
    file.write(b"\n}\n")


def _quoted(text: str) -> str:
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)


def _plain(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else _quoted(text)


def _number(value: float) -> str:
    """JSON has no infinity, so that is written as text."""
    return repr(float(value)) if isfinite(value) else f'"{value}"'


def _braced(items: Any) -> str:
    return f"{{{', '.join(items)}}}"


def _by_name(names: list[str], numbers: Floats) -> str:
    """A mapping of the numbers that are not 0."""
    used = np.flatnonzero(numbers)
    both = zip(used.tolist(), numbers[used].tolist(), strict=True)
    return _braced(f"{names[at]}: {number}" for at, number in both)


# A key's value on one line, or its names, each with a value or with `name: value` items.
_Section = tuple[str, str | Iterator[tuple[str, str | list[str]]]]


def _check_names(model: Model, file: str, fits: Callable[[str], bool]) -> None:
    for name in chain(model.states, model.actions):
        if name == "*" or not fits(name):
            raise InputError(f"{file} cannot hold the name {name!r}", "convert to .npz")


def _sections(model: Model, quote: _Quote) -> Iterator[_Section]:
    _check_names(model, "a spec", lambda name: bool(name.strip()))
    if not model.rows.pair_count:
        raise InputError("a spec needs a state that is not terminal", "convert to .npz")
    states, actions = list(map(quote, model.states)), list(map(quote, model.actions))
    paid = "reward" if model.sign > 0 else "cost"
    yield "version", "1"
    for key, text in (("name", model.name), ("description", model.description)):
        if text:
            yield key, quote(text)
    for key, value in model.question.criterion.options().items():
        yield key, quote(str(value)) if isinstance(value, str) else repr(value)
    if model.question.criterion.is_staged and model.final_value is not None:
        final = np.where(model.rows.terminal(), 0.0, model.sign * model.final_value)
        yield f"final_{paid}", _by_name(states, final) if final.any() else "0"
    yield "states", f"[{', '.join(states)}]"
    yield "actions", f"[{', '.join(actions)}]"
    if terminal := np.flatnonzero(model.rows.terminal()).tolist():
        yield "terminal", f"[{', '.join(states[state] for state in terminal)}]"
    if model.start is not None:
        yield "start", _by_name(states, model.start)
    outcomes = _outcome_texts(model, states, quote, paid)
    yield "transitions", _grouped(model, states, actions, outcomes)
    if model.observations is not None:
        names = list(map(quote, model.observations.names))
        rows = (
            [
                f"{states[at]}: {_by_name(names, seen[at])}"
                for at in np.flatnonzero(seen.any(axis=1))
            ]
            for seen in model.observations.probability
        )
        yield "observations", (both for both in zip(actions, rows, strict=True) if both[1])
    reward = np.zeros(0) if model.unmerged else model.sign * model.rows.reward
    if reward.any() or model.terminal_value.any():
        yield f"{paid}s", _rewards(model, states, actions, reward)
    elif not model.unmerged:
        yield f"{paid}s", "0"
    if model.expect:
        yield "expect", _expected(model, states, actions, quote)


def _grouped(
    model: Model, states: list[str], actions: list[str], texts: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """For each state, its pairs' texts that are not empty."""
    action = model.pair_action.tolist()
    for state, (first, stop) in zip(states, pairwise(model.rows.first_pair.tolist()), strict=True):
        if items := [
            f"{actions[action[at]]}: {texts[at]}" for at in range(first, stop) if texts[at]
        ]:
            yield state, items


def _outcome_texts(model: Model, states: list[str], quote: _Quote, paid: str) -> list[str]:
    if not model.unmerged:
        _, ends, successor, probability, _, _ = model.rows.merged()
        items = [
            f"{states[to]}: {p}"
            for to, p in zip(successor.tolist(), probability.tolist(), strict=True)
        ]
        return [_braced(items[first:stop]) for first, stop in pairwise(ends.tolist())]
    ends, successor, probability, reward = model.outcomes()
    record = _braced(f"{quote(key)}: %s" for key in ("to", "prob", paid))
    columns = (successor.tolist(), probability.tolist(), (model.sign * reward + 0.0).tolist())
    items = [record % (states[to], p, _number(r)) for to, p, r in zip(*columns, strict=True)]
    return [f"[{', '.join(items[first:stop])}]" for first, stop in pairwise(ends.tolist())]


def _rewards(
    model: Model, states: list[str], actions: list[str], reward: Floats
) -> Iterator[tuple[str, str]]:
    if reward.any():
        texts = [_number(each) if each else "" for each in reward.tolist()]
        for name, items in _grouped(model, states, actions, texts):
            yield name, _braced(items)
    for state in np.flatnonzero(model.terminal_value).tolist():
        yield states[state], repr(float(model.sign * model.terminal_value[state]))


def _expected(
    model: Model, states: list[str], actions: list[str], quote: _Quote
) -> Iterator[tuple[str, str]]:
    def choice(best: int | frozenset[int]) -> str:
        if isinstance(best, frozenset):
            return f"[{', '.join(actions[action] for action in sorted(best))}]"
        no_action = '""' if "null" in model.actions else "null"
        return actions[best] if best >= 0 else no_action

    for key, value in model.expect._asdict().items() if model.expect else ():
        if key in ("values", "policy"):
            text: Callable[[Any], str] = _number if key == "values" else choice
            if items := [f"{states[at]}: {text(each)}" for at, each in value.items()]:
                yield quote(key), _braced(items)
        elif value is not None:
            yield quote(key), _number(value)


def write_csv(model: Model, file: BinaryIO) -> None:
    _check_names(model, "a CSV table", lambda name: name == name.strip() != "")
    for one, other in look_alikes(model.states):
        raise InputError(
            typed_apart("state", one, other), "convert to .yaml, which keeps them apart"
        )
    # A table's terminal states are those that it leads to and never leaves, and they are worth 0.
    unmentioned = model.rows.terminal()
    unmentioned[model.rows.successor] = False
    encoded = without_terminals(model) if unmentioned.any() or model.terminal_value.any() else model
    held = (Feature.HORIZON, Feature.AVERAGE, Feature.SPREAD, Feature.DEAD_ENDS)
    check_held(encoded, ".csv", [each for each in Feature if each not in held], ["discount"])
    tell_of_end(model, encoded)
    if "discount" not in model.question.unstated:
        options = model.question.criterion.options_text()
        notice(f"a CSV table states no criterion; solve it with {options}")
    ends, successor, probability, reward = encoded.outcomes()
    pair, state = owners(ends), encoded.rows.pair_state()
    states = np.array(list(map(guard, encoded.states)), object)
    actions = np.array(list(map(guard, encoded.actions)), object)
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["from", "action", "to", "prob", "reward" if model.sign > 0 else "cost"])
    for first in range(0, len(pair), _BLOCK):
        block = slice(first, first + _BLOCK)
        columns = (
            states[state[pair[block]]],
            actions[encoded.pair_action[pair[block]]],
            states[successor[block]],
            probability[block],
            model.sign * reward[block] + 0.0,
        )
        writer.writerows(zip(*(column.tolist() for column in columns), strict=True))
    text.detach()
