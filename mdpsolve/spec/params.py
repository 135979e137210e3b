"""A spec's named constants: numbers, lists, mappings and tables, which may use each other."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import BUILT_IN, Evaluator
from mdpsolve.spec.formula import Formula, Origin, is_name
from mdpsolve.spec.keys import ParamTable, TableFile, distinct_keys
from mdpsolve.spec.keys import names_in as names_in
from mdpsolve.spec.mapping import builtin
from mdpsolve.spec.named_tables import named_table
from mdpsolve.spec.nodes import MAX_DEPTH, Node, parse_yaml
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import InputError
from mdpsolve.support.tablefiles import is_table_file

if TYPE_CHECKING:
    from mdpsolve.spec.usage import Usage

MAX_VALUES = 20_000_000

# Text that is a name, unless a param is among its words: `on call`, `on-call` or `1:30`.
WORDS = re.compile(r"[^\W\d]\w*([- ]\w+)*|\d+(:\d+)+")


_Tables = dict[TableFile, ParamTable]


class Param(NamedTuple):
    """A param's value as typed, and the tables that it names, once they have been read."""

    node: Node
    tables: _Tables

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
    # A Series without labels of its own is a list.
    is_list = getattr(value, "ndim", 0) == 1 and hasattr(value, "axes")
    is_list = is_list and list(value.index) == list(range(len(value)))
    value = value.tolist() if is_list else builtin(value, f"the value set for {name}")
    if isinstance(value, str | os.PathLike | Real | Decimal):
        text = str(value)
        # A table named by the caller, unlike one named in the spec, is first sought where they are.
        return Node(
            os.path.abspath(text) if is_table_file(text) and os.path.exists(text) else text, None
        )
    if depth < MAX_DEPTH and isinstance(value, Mapping):
        return Node({str(k): _as_node(item, name, depth + 1) for k, item in value.items()}, None)
    if depth < MAX_DEPTH and isinstance(value, list | tuple | range):
        return Node([_as_node(item, name, depth + 1) for item in value], None)
    raise InputError(f"the value set for {name} is not a number, text, list or mapping")


class _Reader:
    def __init__(self, source: Source, declared: Mapping[str, Param]) -> None:
        self.source, self.declared = source, declared
        self.scalars: dict[tuple[str, int | None], Any] = {}
        self.tables: _Tables = {}
        self.names = {id(param.node): name for name, param in declared.items()}
        self.measures: dict[int, tuple[int, int, Any]] = {}
        self.total = 0

    def prepare(self, node: Node, tables: _Tables) -> Iterator[str]:
        """List the names in a value, and give those that its formulas use."""
        if named := self.table_file(node):
            self.table(named, tables)
            return
        if isinstance(node.value, str):
            if isinstance(found := self.scalar(node), Formula):
                yield from found.names
            return
        if isinstance(node.value, dict):
            self.source.listed.update(dict.fromkeys(names_in(list(map(exact.atom, node.value)))))
        for item in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from self.prepare(item, tables)

    def scalar(self, node: Node) -> Any:
        """A number, a name, or a formula that is yet to be worked out."""
        text = self.source.text(node, "a param")
        if isinstance(number := exact.atom(text), Fraction):
            return number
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

    def value(self, node: Node, tables: _Tables) -> exact.Constant:
        if named := self.table_file(node):
            return self.table(named, tables)
        if isinstance(node.value, list):
            return [self.value(item, tables) for item in node.value]
        if isinstance(node.value, dict):
            lines = [item.key_line for item in node.value.values()]
            keys = distinct_keys(list(node.value), self.source.file, lines)
            values = [self.value(item, tables) for item in node.value.values()]
            return dict(zip(keys, values, strict=True))
        found = self.scalar(node)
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

    def table_file(self, node: Node) -> TableFile | None:
        """The table that a value names: as a file's name, or as {file, sheet, key}."""
        if not (named := named_table(self.source, node, "key")):
            return None
        name = self.names.get(id(node))
        written = self.written.get(name or "") if isinstance(node.value, str) else None
        if written and isinstance(written.value, dict) and (old := self.table_file(written)):
            return old._replace(file=named.file, param=name, inherited=True)
        return named._replace(param=name)

    def table(self, named: TableFile, tables: _Tables) -> exact.Constant:
        if named not in tables:
            from mdpsolve.spec.param_tables import read_param_table

            if named not in self.tables:
                path = self.source.beside(named.file)
                self.tables[named] = read_param_table(path, named, self.usage)
            tables[named] = self.tables[named]
        self.source.listed.update(tables[named].names)
        if fault := tables[named].broken_series:
            self.source.broken_series.append((tables[named].entries, fault))
        return tables[named].entries

    @cached_property
    def written(self) -> dict[str, Node]:
        """The params as the spec has them, before any were set."""
        root = self.source.mapping(self.source.root, "a spec")
        return (
            params.value
            if (params := root.get("params")) and isinstance(params.value, dict)
            else {}
        )

    @cached_property
    def usage(self) -> "Usage":
        from mdpsolve.spec.usage import Usage

        return Usage(self.source.root)
