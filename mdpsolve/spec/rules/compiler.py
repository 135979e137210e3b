"""From formulas to steps of a graph. Parts that are constant are worked out exactly on the way."""

import ast
import logging
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import Evaluator, Lazy
from mdpsolve.spec.exact import Undefined
from mdpsolve.spec.formula import DRAWS, Formula
from mdpsolve.spec.rules import draws
from mdpsolve.spec.rules.continuous import CURVES, Continuous
from mdpsolve.spec.rules.graph import FormulaGraph, Kinds, Lookup, Ref, Term
from mdpsolve.spec.rules.keys import Keys
from mdpsolve.spec.rules.traces import Traces
from mdpsolve.support.errors import suggest

MAX_LOOKUP_CELLS = 100_000_000
MAX_SLICES = 1_000_000

_log = logging.getLogger("mdpsolve")
_ZERO, _ONE = Fraction(0), Fraction(1)


class Varying(list[Any]):
    """A list that holds a value which is not constant."""


def varies(value: Any) -> bool:
    return isinstance(value, Ref | Varying)


class Compiler(Evaluator):
    """Gives a constant or a Ref. Only a `random` formula may hold draws."""

    instead_of_a_draw = "for a value that is drawn afresh on every step, name it under random"

    def __init__(
        self,
        formula: Formula,
        graph: FormulaGraph,
        declared: Mapping[str, Any],
        listed: Collection[str],
        random: bool = False,
    ) -> None:
        super().__init__(formula, declared, listed)
        self.graph, self.random = graph, random
        self._traces = Traces(graph, formula.origin)

    def add(
        self, operation: str, *inputs: Any, data: Any = None, kinds: Kinds | None = None
    ) -> Ref:
        refs = [self.lift(each) for each in inputs]
        return self.graph.add(operation, refs, self.formula.origin, data, kinds)

    def lift(self, value: Any) -> Ref:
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

    def number(self, value: Any) -> Any:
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
            return super().branch(condition, then, otherwise)
        sides = [self.lift(self.deferred(side)) for side in (then, otherwise)]
        one, other = (self.graph[side].kinds for side in sides)
        kinds = Kinds(one.numeric or other.numeric, one.codes | other.codes)
        return self.add("if", self._traces.beside_zero(self.number(condition)), *sides, kinds=kinds)

    def apply(self, operation: str, *operands: Any) -> Any:
        if not any(map(varies, operands)):
            return exact.apply(operation, *operands)
        first, last = operands[0], operands[-1]
        match operation:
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

    def call(self, name: str, tree: ast.Call) -> Any:
        if not self.random:
            return super().call(name, tree)
        inner, rounded = tree.args[0], False
        if name == "round" and len(tree.args) == 1 and isinstance(inner, ast.Call):
            rounded = self.formula.function(inner) in CURVES and not inner.keywords
            name, tree = (str(self.formula.function(inner)), inner) if rounded else (name, tree)
        if name not in DRAWS:
            return super().call(name, tree)
        arguments = [self.value(each) for each in tree.args]
        option = self.value(tree.keywords[0].value) if tree.keywords else None
        if name == "choice":
            return self._choice(arguments, option)
        arguments = list(map(self.number, arguments))
        if name == "bernoulli":
            return self.choose([_ZERO, _ONE], [self.apply("-", _ONE, *arguments), *arguments])
        if name in CURVES:
            slices = None if rounded else self._slices(name, option)
            return self._draw(Continuous(name, slices), arguments, Kinds(whole=rounded))
        if name in ("binomial", "geometric"):
            arguments.append(self.apply("-", _ONE, arguments[-1]))
        families = (draws.Poisson(), draws.Binomial(), draws.Geometric(), draws.Uniform())
        family = next(each for each in families if each.function == name)
        return self._draw(family, arguments, Kinds(whole=True))

    def _draw(self, distribution: draws.Distribution, arguments: list[Any], kinds: Kinds) -> Ref:
        return self.add("draw", *arguments, data=distribution, kinds=kinds)

    def _slices(self, name: str, count: Any) -> int:
        if count is None:
            fix = f"write round({name}(...)) for whole values, or {name}(..., n=15) for 15 slices"
            raise self.error(f"{name} must say how it is made discrete", fix)
        if not isinstance(count, Fraction) or count % 1 or not 1 <= count <= MAX_SLICES:
            raise self.error(f"n must be a constant whole number from 1 to {MAX_SLICES:,}")
        return int(count)

    def _choice(self, arguments: list[Any], rest: Any) -> Any:
        probabilities = arguments[-1]
        if varies(rest) or exact.is_table(rest):
            raise self.error("rest must be one constant key")
        if len(arguments) == 1:
            return self._key(probabilities, rest)
        values = arguments[0]
        if isinstance(values, list):
            sizes = {len(probabilities)} if isinstance(probabilities, list) else set()
            if isinstance(probabilities, Ref):
                sizes = {len(each) for each in self._tables(probabilities).values()}
            if wrong := sizes - {len(values), len(values) - (rest is not None)}:
                raise self.error(f"there are {len(values)} values and {min(wrong)} probabilities")
            if rest is not None:
                values, rest = self.collect([*values, rest]), Fraction(len(values))
        return self.apply("index", values, self._key(probabilities, rest))

    def _key(self, probabilities: Any, rest: Any) -> Ref:
        """A draw among the keys of a list or mapping of probabilities."""
        graph = self.graph
        if isinstance(probabilities, Varying):
            keys = [Fraction(at) for at in range(len(probabilities))]
            if rest is None and draws.REST in probabilities:
                rest = keys.pop(probabilities.index(draws.REST))
                probabilities = [probabilities[int(key)] for key in keys]
            keys += [rest] * (rest is not None)
            family = draws.Categorical(list(map(graph.encode, keys)))
            return self._draw(family, list(map(self.number, probabilities)), graph.kinds_of(keys))
        rows: dict[float, dict[float, float] | Undefined] = {}
        keys = [rest] * (rest is not None)
        for code, table in self._tables(probabilities).items():
            keys.extend(exact.entries(table))
            try:
                rows[code] = {
                    graph.encode(key): probability
                    for key, probability in draws.exact_probabilities(table, rest).items()
                }
            except Undefined as undefined:
                rows[code] = undefined
        return self._draw(draws.TableRow(rows), [probabilities], graph.kinds_of(keys))

    def choose(self, values: list[Any], probabilities: list[Any]) -> Any:
        """A draw among values."""
        key = self._key(self.collect(probabilities), None)
        return self.apply("index", self.collect(values), key)


def _members(table: exact.Constant) -> dict[Any, Fraction]:
    return {each: _ONE for each in table if not exact.is_table(each)}


def _always(value: Any) -> Lazy:
    return lambda: value
