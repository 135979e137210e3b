"""From formulas to steps of a graph. Parts that are constant are worked out exactly on the way."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import Evaluator, Lazy
from mdpsolve.spec.exact import Undefined
from mdpsolve.spec.formula import Formula
from mdpsolve.spec.rules.graph import FormulaGraph, Kinds, Lookup, Ref, Term
from mdpsolve.spec.rules.keys import Keys
from mdpsolve.spec.rules.members import Chosen, Members, Unready
from mdpsolve.spec.rules.traces import Traces
from mdpsolve.support.errors import InputError, suggest

MAX_LOOKUP_CELLS = 100_000_000

_log = logging.getLogger("mdpsolve")
_ZERO, _ONE = Fraction(0), Fraction(1)


class Varying(list[Any]):
    """A list that holds a value which is not constant."""


def varies(value: Any) -> bool:
    return isinstance(value, Ref | Varying | Members | Chosen)


class Compiler(Evaluator):
    """Gives a constant or a Ref."""

    instead_of_a_draw = "for a value that is drawn afresh on every step, name it under random"

    def __init__(
        self,
        formula: Formula,
        graph: FormulaGraph,
        declared: Mapping[str, Any],
        listed: Collection[str],
        copies: int = 1,
    ) -> None:
        super().__init__(formula, declared, listed)
        self.graph, self.copies = graph, copies
        self._traces = Traces(graph, formula.origin)

    def add(
        self, operation: str, *inputs: Any, data: Any = None, kinds: Kinds | None = None
    ) -> Ref:
        refs = [self.lift(each) for each in inputs]
        return self.graph.add(operation, refs, self.formula.origin, data, kinds)

    def lift(self, value: Any) -> Ref:
        self._refuse_family(value)
        if isinstance(value, Varying):
            raise self.error("a list of formulas cannot be used here", "pick one entry: [a, b][i]")
        if isinstance(value, Ref):
            return value
        graph = self.graph
        return self.add("constant", data=graph.encode(value), kinds=graph.kinds_of([value]))

    def term(self, value: Any, numeric: bool) -> Term:
        """A formula's result as a step."""
        try:
            return Term(self.lift(self.number(value) if numeric else value), self.formula.origin)
        except Undefined as undefined:
            raise self.error(*undefined.args) from None

    def tables(self, ref: Ref) -> dict[float, exact.Constant]:
        """The constant tables that a value can be, by code."""
        coded, codes = self.graph.coded, sorted(self.graph[ref].kinds.codes, key=abs)
        return {code: coded[code] for code in codes if exact.is_table(coded[code])}

    def deferred(self, work: Lazy) -> Any:
        """A value that may never count, so that its failure must wait until it does."""
        try:
            return work()
        except Undefined as undefined:
            return self.add("undefined", data=undefined.args, kinds=Kinds(False))

    def _refuse_family(self, value: Any) -> None:
        if isinstance(value, Members | Chosen):
            family = value if isinstance(value, Members) else value.family
            fix = f"pick a member, as in {family.pattern}, or write sum({family.name})"
            raise self.error(f"the family {family.name} is used as one value", fix)

    def number(self, value: Any) -> Any:
        self._refuse_family(value)
        if not isinstance(value, Ref):
            return exact.as_number(value)
        kinds = self.graph[value].kinds
        if kinds.codes and not kinds.numeric:
            # It can never be a number.
            exact.as_number(self.graph.coded[min(kinds.codes)])
        return self.add("number", value) if kinds.codes else value

    def collect(self, items: list[Any]) -> list[Any]:
        return Varying(items) if any(map(varies, items)) else items

    def branch(self, condition: Any, then: Lazy, otherwise: Lazy) -> Any:
        if not isinstance(condition, Ref):
            return super().branch(self.number(condition), then, otherwise)
        sides = [self.lift(self.deferred(side)) for side in (then, otherwise)]
        one, other = (self.graph[side].kinds for side in sides)
        kinds = Kinds(one.numeric or other.numeric, one.codes | other.codes)
        return self.add("if", self._traces.beside_zero(self.number(condition)), *sides, kinds=kinds)

    def each(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """Asks at once for all that is not yet compiled, so that a long sum is begun only twice."""
        results, needed = [], list[str]()
        for item in items:
            try:
                results.append(work(item))
            except Unready as unready:
                needed += unready.args
        if needed:
            raise Unready(*needed)
        return results

    def member(self, item: str | Members) -> Any:
        value = self.declared[item] if isinstance(item, str) else item
        if isinstance(value, InputError):
            raise value
        return value

    def of_all(self, function: str, items: Any) -> Any:
        if isinstance(items, Chosen):
            return self._within(items, lambda row: self.of_all(function, row))
        if isinstance(items, Members):
            items = self.each(self.member, items.names())
        elif isinstance(items, Ref) and self.tables(items):
            return self._lookup("index", items, _ZERO, lambda t: {_ZERO: self.of_all(function, t)})
        return super().of_all(function, items)

    def _member_at(self, family: Members, key: Any) -> Any:
        if not varies(key):
            return self.member(family.at(key))
        kinds = self.graph[key := self.lift(key)].kinds
        keys = [
            each
            for each in family.items
            if (self.graph.encode(each) in kinds.codes if isinstance(each, str) else kinds.numeric)
        ]
        values = self.each(self.member, map(family.at, keys))
        return self._chosen(Chosen(family, key, dict(zip(keys, values, strict=True))))

    def _within(self, chosen: Chosen, work: Callable[[Any], Any]) -> Any:
        """Work on each row that may be the chosen one."""
        values = self.each(lambda row: self.deferred(lambda: work(row)), chosen.options.values())
        return self._chosen(chosen._replace(options=dict(zip(chosen.options, values, strict=True))))

    def _chosen(self, chosen: Chosen) -> Any:
        family, key, options = chosen
        if any(isinstance(each, Members | Chosen) for each in options.values()):
            return chosen
        result = self.add("undefined", key, data=family.lacking("{}").args, kinds=Kinds(False))
        for value, option in reversed(options.items()):
            mark = self.lift(value)
            found = self.add("==", self._traces.beside(key, mark), mark)
            result = self.branch(found, _always(option), _always(result))
        return result

    def apply(self, operation: str, *operands: Any) -> Any:
        if not any(map(varies, operands)):
            return exact.apply(operation, *operands)
        first, last = operands[0], operands[-1]
        match operation:
            case "index" | "len" if isinstance(first, Chosen):
                return self._within(first, lambda row: self.apply(operation, row, *operands[1:]))
            case "index" if isinstance(first, Members):
                return self._member_at(first, last)
            case "len" if isinstance(first, Members):
                return Fraction(len(first.items))
            case "==" | "!=":
                first, last = self.lift(first), self.lift(last)
                self._check_comparable(first, last)
                return self.add(operation, self._traces.beside(first, last), last)
            case "in" if isinstance(last, Varying):
                return self.fold("max", [self.apply("==", first, item) for item in last])
            case "in":
                for item in last if isinstance(last, list) and self.formula.quoted else []:
                    self._check_comparable(self.lift(first), self.lift(item))
                return self._lookup("in", last, first, _members, missing=0.0)
            case "index" if isinstance(first, Varying):
                return self._pick(first, last)
            case "index":
                return self._lookup("index", first, last, exact.entries)
            case "len" if isinstance(first, Varying):
                return Fraction(len(first))
            case "len":
                return self._lookup("len", first, _ZERO, lambda each: {_ZERO: Fraction(len(each))})
            case "-" if (
                first == _ONE and not varies(first) and not self.graph[self.lift(last)].draws
            ):
                return self.add("complement", self.number(last))
            case "number":
                return self.number(first)
            case "round" if len(operands) == 2:
                scale = self.apply("**", Fraction(10), last)
                return self.apply("/", self.apply("round", self.apply("*", first, scale)), scale)
        return self._arithmetic(operation, [self.lift(self.number(each)) for each in operands])

    def _arithmetic(self, operation: str, inputs: list[Ref]) -> Any:
        traces, first, last = self._traces, inputs[0], inputs[-1]
        match operation:
            case _ if all(self.graph[each].exact for each in inputs):
                pass
            case "<" | "<=" | ">" | ">=":
                inputs[0] = traces.beside(first, last)
            case "floor" | "ceil" | "round":
                inputs[0] = traces.beside_half(first)
            case "sqrt" | "log" | "**" | "not":
                inputs[0] = traces.beside_zero(first)
            case "/":
                inputs[1] = traces.beside_zero(last)
            case "//":
                return self.apply("floor", self.apply("/", first, last))
            case "%":
                left = self.add("-", first, self.add("*", last, self.apply("//", first, last)))
                return traces.beside_zero(left)
        return self.add(operation, *inputs)

    def _check_comparable(self, *sides: Ref) -> None:
        """A comparison that can never hold is a slip, most often of spelling."""
        for one, other in [sides, sides[::-1]]:
            step, kinds = self.graph[one], self.graph[other].kinds
            names = sorted(n for n in map(self.graph.coded.get, kinds.codes) if isinstance(n, str))
            if names and not kinds.numeric and step.kinds.numeric and not step.kinds.codes:
                hidden = [name for name in names if name in self.formula.names]
                fix = f"'{hidden[0]}' is also declared: write it in quotes" if hidden else ""
                cause = f"a number is compared with a name, such as '{(hidden or names)[0]}'"
                raise self.error(cause, fix or "compare names with names")
            name = self.graph.coded.get(step.data) if step.operation == "constant" else None
            if isinstance(name, str) and name not in self.listed and name not in names:
                raise self.error(f"the name '{name}' is not listed", suggest(name, names))
            if isinstance(name, str) and names and name not in names:
                # No error: a param can rightly take a name out of a domain.
                _log.info("%s", self.error(f"'{name}' is compared with what can never be it"))

    def _pick(self, items: list[Any], index: Any) -> Any:
        positions = [Fraction(at) for at in range(len(items))]
        position = self.apply("index", positions, index)
        if not isinstance(position, Ref):
            return items[int(position)]
        result = items[-1]
        for at, item in zip(positions[:-1], items, strict=False):
            result = self.branch(self.apply("==", position, at), *map(_always, [item, result]))
        return result

    def _tables(self, table: Any) -> dict[float, exact.Constant]:
        ref = self.lift(table)
        tables = self.tables(ref)
        if not tables and self.graph[ref].operation != "undefined":
            raise Undefined("a single value is used as a list or mapping", "remove an index")
        return tables

    def _lookup(
        self,
        operation: str,
        table: Any,
        key: Any,
        entries: Callable[[exact.Constant], dict[Any, Any]],
        missing: float = np.nan,
    ) -> Ref:
        graph = self.graph
        rows = {code: entries(each) for code, each in self._tables(table).items()}
        if not varies(key) and not exact.is_table(key):
            rows = {code: {key: row[key]} if key in row else {} for code, row in rows.items()}
        columns: dict[float, int] = {}
        placed = [
            [columns.setdefault(graph.encode(each), len(columns)) for each in row]
            for row in rows.values()
        ]
        if len(rows) * len(columns) > MAX_LOOKUP_CELLS:
            raise self.error(f"the table has over {MAX_LOOKUP_CELLS:,} combinations of keys")
        cells = np.full((len(rows) + 1, len(columns) + 1), missing)
        cells[-1] = np.nan
        for cell_row, at, row in zip(cells, placed, rows.values(), strict=False):
            cell_row[at] = [graph.encode(value) for value in row.values()]
        lookup = Lookup(Keys(list(rows)), Keys(list(columns)), cells)
        kinds = graph.kinds_of([value for row in rows.values() for value in row.values()])
        return self.add(operation, table, key, data=lookup, kinds=kinds)


def _members(table: exact.Constant) -> dict[Any, Fraction]:
    return {each: _ONE for each in table if not exact.is_table(each)}


def _always(value: Any) -> Lazy:
    return lambda: value
