"""A report as JSON or CSV text, in pieces, so that a million states need little memory."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from math import isfinite
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.solution import SCHEMA
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.report.blocks import Block, Page
from mdpsolve.support.activity import doing
from mdpsolve.support.names import Names

# States written at a time: enough to hide the cost of a NumPy call, in little memory.
CHUNK = 1 << 14
_QUOTED = frozenset(',"\r\n')

Cells = Sequence[Any] | NDArray[Any]
Columns = Mapping[str, Cells]


class Report(Protocol):
    """A result for people, and for programs."""

    def blocks(self, page: Page) -> Iterable[Block]:
        """What a person reads. A `Picture` comes early, so that a plot need not make the rest."""

    def document(self) -> Mapping[str, Any]:
        """The JSON object, less its `schema`. Iterators become lists."""

    def sheet(self) -> Iterable[Columns]:
        """The CSV's rows, as chunks of columns."""


class ByState(NamedTuple):
    """A JSON object with these states as keys. `encode` gives the JSON texts of some states."""

    names: Names
    states: Integers
    encode: Callable[[Integers], Iterable[str]]
    chunk_size: int = CHUNK
    # Whether a text may be empty, which leaves its state out.
    has_gaps: bool = False

    def members(self) -> Iterator[Iterator[str]]:
        """A chunk at a time, and none empty."""
        for states in chunks(self.states, self.chunk_size):
            texts = self.encode(states)
            if self.has_gaps:
                texts = list(texts)
                states, texts = states[list(map(bool, texts))], filter(None, texts)
            if len(states):
                yield json_members(json_strings(self.names.take(states)), texts)


def chunks(items: Integers, size: int) -> Iterator[Integers]:
    with doing() as activity:
        for first in range(0, len(items), size):
            activity.done = first / len(items)
            yield items[first : first + size]


def json_numbers(numbers: Floats) -> Iterable[str]:
    return map(repr if np.isfinite(numbers).all() else _json_number, (numbers + 0.0).tolist())


def json_strings(texts: Iterable[str]) -> list[str]:
    from json.encoder import encode_basestring_ascii

    return list(map(encode_basestring_ascii, texts))


def json_members(keys: Iterable[str], values: Iterable[str]) -> Iterator[str]:
    return map(": ".join, zip(keys, values, strict=True))


def _json_number(number: float) -> str:
    if isfinite(number):
        return repr(number + 0.0)
    return '"inf"' if number > 0 else '"-inf"' if number < 0 else "null"


def json_pieces(report: Report) -> Iterator[str]:
    yield from _json({"schema": SCHEMA, **report.document()}, "\n")
    yield "\n"


def _json(value: Any, newline: str) -> Iterator[str]:
    from json import dumps

    inner = newline + "  "
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        yield _json_number(value)
    elif value is None or isinstance(value, str | int):
        yield dumps(value)
    elif isinstance(value, ByState):
        yield from _enclosed("{}", ([f",{inner}".join(each)] for each in value.members()), newline)
    elif isinstance(value, Mapping):
        members = (chain([f"{dumps(str(key))}: "], _json(value[key], inner)) for key in value)
        yield from _enclosed("{}", members, newline)
    else:
        yield from _enclosed("[]", (_json(each, inner) for each in value), newline)


def _enclosed(brackets: str, items: Iterable[Iterable[str]], newline: str) -> Iterator[str]:
    before = brackets[0]
    for item in items:
        yield f"{before}{newline}  "
        yield from item
        before = ","
    yield newline + brackets[1] if before == "," else brackets


def csv_pieces(report: Report) -> Iterator[str]:
    """Made a column at a time, which is twice as fast as the csv module's cell at a time."""
    for number, columns in enumerate(report.sheet()):
        if not number:
            yield ",".join(_csv_cells(list(columns))) + "\n"
        rows = zip(*map(_csv_cells, columns.values()), strict=True)
        yield "\n".join([*map(",".join, rows), ""])


def _csv_cells(cells: Cells) -> Iterable[str]:
    from mdpsolve.support.csvfile import guard

    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "fiub":
            return map(repr, (cells + 0).tolist())
        cells = cells.tolist()
    # Text that begins with a letter or digit needs no guard, and one search can show that.
    with suppress(TypeError):
        joined = "\0" + "\0".join(cells)
        if not any(mark in joined for mark in _QUOTED) and not re.search(r"\0[^\w\0]", joined):
            return cells

    @cache
    def quoted(text: str) -> str:
        text = guard(text)
        return '"' + text.replace('"', '""') + '"' if _QUOTED.intersection(text) else text

    return [quoted(c) if isinstance(c, str) else "" if c is None else str(c) for c in cells]


def columns_of(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Records as columns, with None where a record lacks a key."""
    keys = dict.fromkeys(key for record in records for key in record)
    return {key: [record.get(key) for record in records] for key in keys}
