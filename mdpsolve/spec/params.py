"""A spec's named constants: numbers, lists, mappings and CSV tables, which may use each other."""

import math
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import BUILT_IN, Evaluator, constant_number
from mdpsolve.spec.formula import Formula, Origin, is_name
from mdpsolve.spec.nodes import MAX_DEPTH, Node, parse_yaml
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import look_alikes, typed_apart

if TYPE_CHECKING:
    from mdpsolve.support.csvfile import Table

MAX_VALUES = 20_000_000

# Text that is a name, unless a param is among its words: `on call`, `on-call` or `1:30`.
WORDS = re.compile(r"[^\W\d]\w*([- ]\w+)*|\d+(:\d+)+")


class _ParamTable(NamedTuple):
    entries: dict[Any, Any]
    # Its keys and cells that are names.
    names: dict[str, None]


class Param(NamedTuple):
    """A param's value as typed, and the tables that it names, once they have been read."""

    node: Node
    tables: dict[str, _ParamTable]

    def as_typed(self) -> Any:
        return _as_plain(self.node)


def given_param(name: str, value: Any) -> Param:
    """A caller's value for a param. Text is read as YAML."""
    if isinstance(value, str):
        value = _as_plain(parse_yaml(value, f"the value set for {name}"))
    return Param(_as_node(value, name), {})


def bind_params(source: Source, params: Mapping[str, Param]) -> None:
    """Fill `source.params`, and list the names that they hold."""
    from graphlib import CycleError, TopologicalSorter

    reader = _Reader(source, params)
    uses: dict[str, list[str]] = {name: [] for name in params}
    for name, (value, tables) in params.items():
        check_name(source, name, value.key_line)
        with suppress(InputError):  # raised again when the value is worked out
            uses[name].extend(each for each in reader.prepare(value, tables) if each in params)
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise circular(source, cycle, params[cycle[0]].node.line) from None
    for name in order:
        try:
            source.params[name] = reader.value(*params[name])
            reader.limit(source.params[name], params[name].node.line)
        except InputError as error:
            source.params[name] = error
            source.note(error.faults)
    source.params = {name: source.params[name] for name in params}


def check_name(source: Source, name: str, line: int | None) -> None:
    if not is_name(name):
        fix = "use letters, digits and _, and none of: and or not if else in"
        source.fault(f"formulas cannot use '{name}' as a name", fix, line)


def circular(source: Source, cycle: list[str], line: int | None) -> InputError:
    cause = f"'{cycle[0]}' depends on itself: {' -> '.join(cycle[:20])}"
    return source.error(cause, "define one of them without the others", line)


def names_in(value: Any) -> Iterator[str]:
    """The keys and values of a constant that are names."""
    if isinstance(value, str):
        yield value
    elif exact.is_table(value):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from names_in(item)


def from_plain(value: Any) -> exact.Constant:
    """The inverse of `exact.plain`."""
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    if isinstance(value, dict):
        return {from_plain(key): from_plain(item) for key, item in value.items()}
    if isinstance(value, float) and math.isinf(value):
        return value
    return value if isinstance(value, str) else BUILT_IN.get(str(value), exact.atom(str(value)))


def _as_plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _as_plain(item) for key, item in node.value.items()}
    return node.value if isinstance(node.value, str) else [_as_plain(item) for item in node.value]


def _as_node(value: Any, name: str, depth: int = 0) -> Node:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str | os.PathLike | Real | Decimal):
        text = str(value)
        # A table named by the caller, unlike one named in the spec, is first sought where they are.
        return Node(os.path.abspath(text) if is_csv(text) and os.path.exists(text) else text, None)
    if depth < MAX_DEPTH and isinstance(value, Mapping):
        return Node({str(k): _as_node(item, name, depth + 1) for k, item in value.items()}, None)
    if depth < MAX_DEPTH and isinstance(value, list | tuple | range):
        return Node([_as_node(item, name, depth + 1) for item in value], None)
    raise InputError(f"the value set for {name} is not a number, text, list or mapping")


def is_csv(text: str) -> bool:
    return text.lower().endswith((".csv", ".tsv"))


class _Reader:
    def __init__(self, source: Source, declared: Collection[str]) -> None:
        self.source, self.declared = source, declared
        self.scalars: dict[tuple[str, int | None], Any] = {}
        self.tables: dict[str, _ParamTable] = {}
        self.measures: dict[int, tuple[int, int, Any]] = {}
        self.total = 0

    def prepare(self, node: Node, tables: dict[str, _ParamTable]) -> Iterator[str]:
        """List the names in a value, and give those that its formulas use."""
        if isinstance(node.value, str):
            if isinstance(found := self.scalar(node, tables), Formula):
                yield from found.names
            return
        if isinstance(node.value, dict):
            self.source.listed.update(dict.fromkeys(names_in(list(map(exact.atom, node.value)))))
        for item in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from self.prepare(item, tables)

    def scalar(self, node: Node, tables: dict[str, _ParamTable]) -> Any:
        """A number, a name, a table, or a formula that is yet to be worked out."""
        text = self.source.text(node, "a param")
        if isinstance(number := exact.atom(text), Fraction):
            return number
        if is_csv(text):
            if text not in tables:
                tables[text] = self.tables[text] = self.tables.get(text) or self.table(text)
            self.source.listed.update(tables[text].names)
            return tables[text].entries
        if (text, node.line) not in self.scalars:
            found: str | Formula
            if WORDS.fullmatch(text) and not any(
                word in self.declared or word in BUILT_IN for word in re.split("[- ]", text)
            ):
                found = text
                self.source.listed[text] = None
            else:
                found = self.source.parse(Origin(text, self.source.file, node.line))
                self.source.listed.update(dict.fromkeys(found.quoted))
            self.scalars[text, node.line] = found
        return self.scalars[text, node.line]

    def value(self, node: Node, tables: dict[str, _ParamTable]) -> exact.Constant:
        if isinstance(node.value, list):
            return [self.value(item, tables) for item in node.value]
        if isinstance(node.value, dict):
            lines = [item.key_line for item in node.value.values()]
            keys = _keys(list(node.value), self.source.file, lines)
            values = [self.value(item, tables) for item in node.value.values()]
            return dict(zip(keys, values, strict=True))
        found = self.scalar(node, tables)
        if isinstance(found, Formula):
            return Evaluator(found, self.source.params, self.source.listed).result()
        return found

    def limit(self, value: exact.Constant, line: int | None) -> None:
        """Params that repeat each other can grow as aliases can."""
        size, height = self.measure(value)
        if height > MAX_DEPTH or self.total + size > MAX_VALUES:
            cause = f"params hold over {MAX_VALUES:,} values, or over {MAX_DEPTH} levels"
            raise self.source.error(cause, "compute them with formulas where they are used", line)
        self.total += size

    def measure(self, value: exact.Constant) -> tuple[int, int]:
        if not exact.is_table(value):
            return 1, 0
        if id(value) not in self.measures:
            parts = list(map(self.measure, value.values() if isinstance(value, dict) else value))
            height = max((height for _, height in parts), default=0)
            self.measures[id(value)] = 1 + sum(size for size, _ in parts), 1 + height, value
        return self.measures[id(value)][:2]

    def table(self, name: str) -> _ParamTable:
        """A CSV file as p[row][column], or p[row]. An empty cell is a missing key."""
        from mdpsolve.support.csvfile import read_table

        table = read_table(self.source.beside(name))
        if len(table.header) < 2 or not len(table):
            fix = "give a header row, then rows that each have a key and values"
            raise InputError("the table has no values", fix, table.file, table.header_line)
        header = table.header_texts()
        if len(header) == 2 and all(isinstance(exact.atom(c), Fraction) for c in header):
            fix = "add a first row that names the two columns"
            raise InputError("the table has no header", fix, table.file, table.header_line)
        table.refuse_totals(0)
        lines = table.lines.tolist()
        rows = _keys(table.number_texts(0), table.file, lines)
        texts = [table.number_texts(column) for column in range(1, len(table.header))]
        cells: dict[str, Any] = {
            text: _cell(text) for column in texts for text in dict.fromkeys(column) if text
        }
        words = {text: exact.infinity(text) for text in cells if isinstance(cells[text], str)}
        # Among other names, `inf` is a name too.
        cells |= {t: v for t, v in words.items() if v and (v < 0 or all(words.values()))}
        for name, column in zip(table.header[1:], texts, strict=True):
            _check_numbers(table, name, column, cells)
        result: dict[Any, Any]
        if len(texts) == 1:
            columns = []
            result = {row: cells[text] for row, text in zip(rows, texts[0], strict=True) if text}
        else:
            columns = _keys(header[1:], table.file, [table.header_line] * len(texts))
            result = {
                row: {key: cells[text] for key, text in zip(columns, line, strict=True) if text}
                for row, *line in zip(rows, *texts, strict=True)
            }
        _check_spelling(table, rows, columns)
        return _ParamTable(result, dict.fromkeys(names_in([*rows, *columns, *cells.values()])))


def _cell(text: str) -> Fraction | str:
    value = exact.atom(text)
    if isinstance(value, str) and re.fullmatch(r"[+-]?[\d.]+ ?(%|/ ?[\d.]+)?", text):
        with suppress(InputError):
            return constant_number(text)
    return value


def _check_numbers(table: "Table", name: str, texts: list[str], cells: Mapping[str, Any]) -> None:
    """Among numbers, a cell such as $5, n/a or #DIV/0! is a fault, not a name."""
    words = [text for text in texts if text and isinstance(cells[text], str)]
    if 2 * len(words) < sum(map(bool, texts)):
        for word in words:
            if not is_name(word) or word.lower() in ("nan", "na", "inf", "infinity", "null"):
                cause = f"column '{name}' holds '{word}', which is not a number"
                raise table.error(texts.index(word), cause, "write a number, or leave it empty")


def _check_spelling(table: "Table", rows: list[Any], columns: list[Any]) -> None:
    """Keys that look alike are meant to differ only if both are rows and columns."""
    both = set(rows).intersection(columns)
    for keys in (rows, columns):
        spelt = {str(exact.plain(key)): key for key in keys}
        for one, other in look_alikes(spelt):
            if not both >= {spelt[one], spelt[other]}:
                line = table.lines[rows.index(spelt[other])] if keys is rows else table.header_line
                fix = "keep one, or rename one"
                raise InputError(typed_apart("key", one, other), fix, table.file, int(line))


def _keys(texts: list[str], file: str, lines: list[int | None]) -> list[Fraction | str]:
    """Keys that differ by value, as 1 and 1.0 do not."""
    keys: dict[Fraction | str, int | None] = {}
    for text, line in zip(texts, lines, strict=True):
        key = exact.atom(text)
        if not text:
            raise InputError("a key is empty", "name each row and column", file, line)
        if key in keys:
            cause = f"the key '{text}' is given twice, on lines {keys[key]} and {line}"
            raise InputError(cause, "keep one", file, line)
        keys[key] = line
    return list(keys)
