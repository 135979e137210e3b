"""The meaning of a formula whose names are all constants."""

import ast
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from fractions import Fraction
from functools import reduce
from itertools import chain
from typing import Any

from mdpsolve.spec import exact
from mdpsolve.spec.exact import Undefined
from mdpsolve.spec.formula import FUNCTIONS, GRIDS, OPERATORS, Formula, Origin, is_range, parse
from mdpsolve.support.errors import InputError, suggest

Lazy = Callable[[], Any]

TRUTHS = {
    **dict.fromkeys(["true", "True", "TRUE"], Fraction(1)),
    **dict.fromkeys(["false", "False", "FALSE"], Fraction(0)),
}
BUILT_IN = {"inf": math.inf, **TRUTHS}
# As the whole value of a param, pi is a name, which `exact` takes for the number where one is due.
_CONSTANTS = {**BUILT_IN, "pi": exact.PI}

# Within other loops, and in a family, a `for` counts once for each time that it is worked out.
MAX_TERMS = 500_000

_ZERO, _ONE = Fraction(0), Fraction(1)
# The operation that joins the terms, and the term that changes nothing.
_FOLDS = {
    "sum": ("+", _ZERO),
    "prod": ("*", _ONE),
    "any": ("max", _ZERO),
    "all": ("min", _ONE),
    "min": ("min", math.inf),
    "max": ("max", -math.inf),
}
_DOMAINS = "write lo..hi, a list, or the name of a param that is a list or mapping"


class Evaluator:
    """Walks a formula. `declared` names have values, and `listed` ones stand for themselves.

    A declared name whose own definition failed holds that error, which each use raises again.
    """

    instead_of_a_draw = (
        "give one fixed number. If it is uncertain, solve for several values with mdpsolve sweep; "
        "to learn it while acting, make it part of a hidden state, in a table with observations"
    )

    def __init__(
        self, formula: Formula, declared: Mapping[str, Any], listed: Collection[str] = ()
    ) -> None:
        self.formula, self.declared, self.listed = formula, declared, listed
        self.error = formula.origin.error
        # The indices of the loops that are under way, and how many times their body is worked out.
        self.bound: dict[str, Any] = {}
        self.copies = 1
        for name in formula.names:
            if name not in declared and name not in listed and name not in _CONSTANTS:
                fix = suggest(name, chain(declared, listed)) or "declare it under params"
                raise self.error(f"the name '{name}' is unknown", fix)
            if isinstance(failure := declared.get(name), InputError):
                raise failure

    def result(self, part: ast.expr | None = None) -> Any:
        """The value of the formula, or of a part of it."""
        try:
            return self.value(part or self.formula.tree)
        except Undefined as undefined:
            raise self.error(*undefined.args) from None

    def apply(self, operation: str, *operands: Any) -> Any:
        return exact.apply(operation, *operands)

    def collect(self, items: list[Any]) -> list[Any]:
        return items

    def branch(self, condition: Any, then: Lazy, otherwise: Lazy) -> Any:
        return then() if exact.as_number(condition) else otherwise()

    def each(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return [work(item) for item in items]

    def value(self, tree: ast.expr) -> Any:
        value = self.value
        match tree:
            case ast.BinOp(op=ast.BitOr()):
                return self.elements(tree, MAX_TERMS // self.copies)
            case ast.GeneratorExp() | ast.ListComp():
                return self.collect([term for _, term in self.generated(tree, self._no_gaps)])
            case ast.Name(id=placeholder):
                return self.leaf(placeholder)
            case ast.BinOp(left=left, op=sign, right=right):
                return self.apply(OPERATORS[type(sign)], value(left), value(right))
            case ast.UnaryOp(op=sign, operand=operand):
                return self.apply(OPERATORS[type(sign)], value(operand))
            case ast.BoolOp(op=sign, values=parts):
                result = value(parts[0])
                for part in parts[1:]:
                    result = self.connect(result, OPERATORS[type(sign)], part)
                return result
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return self.branch(value(test), lambda: value(then), lambda: value(otherwise))
            case ast.Compare():
                return self.compare(tree)
            case ast.Subscript(value=table, slice=key):
                keys = key.elts if isinstance(key, ast.Tuple) else [key]
                return self.fold("index", [value(table), *map(value, keys)])
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self.collect([value(item) for item in items])
        assert isinstance(tree, ast.Call)
        return self.call(str(self.formula.function(tree)), tree)

    def leaf(self, placeholder: str) -> Any:
        if placeholder in self.formula.literals:
            return self.formula.literals[placeholder]
        name = self.formula.words[placeholder]
        if name in self.bound:
            return self.bound[name]
        if name in self.declared:
            return self.declared[name]
        return name if name in self.listed else _CONSTANTS[name]

    def fold(self, operation: str, operands: list[Any]) -> Any:
        return reduce(lambda left, right: self.apply(operation, left, right), operands)

    def connect(self, left: Any, word: str, right: ast.expr) -> Any:
        settled, go_on = lambda: left, lambda: self.value(right)
        return self.branch(left, *((go_on, settled) if word == "and" else (settled, go_on)))

    def compare(self, tree: ast.Compare) -> Any:
        operands = [self.value(tree.left)]

        def link() -> Any:
            at = len(operands) - 1
            operands.append(self.value(tree.comparators[at]))
            sign = OPERATORS[type(tree.ops[at])]
            holds = self.apply(sign.removeprefix("not "), *operands[-2:])
            return self.apply("not", holds) if sign == "not in" else holds

        result = link()
        for _ in tree.ops[1:]:
            result = self.branch(result, link, Fraction)
        return result

    def call(self, name: str, tree: ast.Call) -> Any:
        if name not in FUNCTIONS:
            as_domain = "name it under variables or decisions, as a whole domain"
            fix = as_domain if name in GRIDS else self.instead_of_a_draw
            raise self.error(f"{name}(...) cannot be used here", fix)
        if name in _FOLDS and len(tree.args) == 1:
            if isinstance(tree.args[0], ast.GeneratorExp | ast.ListComp):
                return self._of_generated(name, tree.args[0])
            return self.of_all(name, self.value(tree.args[0]))
        arguments = [self.value(argument) for argument in tree.args]
        if name == "clip":
            return self.apply("min", self.apply("max", *arguments[:2]), arguments[2])
        return self.fold(name, arguments) if name in _FOLDS else self.apply(name, *arguments)

    def of_all(self, function: str, items: Any) -> Any:
        """A sum or the like of a list's or mapping's values, as a chain from left to right."""
        operation, neutral = _FOLDS[function]
        if not exact.is_table(items):
            several = "two or more numbers, " * (function == operation)
            cause = f"{function} takes {several}a family, a list or a loop"
            raise self.error(cause, f"write {function}(formula for j in lo..hi)")
        if not items and function == operation:
            raise _no_terms(function)
        terms = [self.apply("number", item) for item in exact.entries(items).values()]
        if function in ("any", "all"):
            terms = [self.apply("!=", term, _ZERO) for term in terms]
        return self.fold(operation, terms or [neutral])

    def _of_generated(self, function: str, tree: ast.GeneratorExp | ast.ListComp) -> Any:
        operation, neutral = _FOLDS[function]
        found = self.generated(tree, lambda: neutral)
        result = self.of_all(function, [term for _, term in found])
        if function != operation or any(exact.is_number(kept) for kept, _ in found):
            return result

        def fail() -> Any:
            raise _no_terms(function)

        return self.branch(self.of_all("any", [kept for kept, _ in found]), lambda: result, fail)

    def _no_gaps(self) -> Any:
        fix = "move the condition into the entry: x if condition else 0"
        raise self.error("the length of a list must be constant", fix)

    def generated(
        self, tree: ast.GeneratorExp | ast.ListComp, absent: Lazy, level: int = 0, guard: Any = _ONE
    ) -> list[tuple[Any, Any]]:
        """Each term's condition and value. One that is never met leaves its term out."""
        clause, bound, copies = tree.generators[level], self.bound, self.copies
        values = self.elements(clause.iter, MAX_TERMS // copies)

        def terms_at(value: Any) -> list[tuple[Any, Any]]:
            self.bound, kept = bound | {str(self.formula.word(clause.target)): value}, guard
            for test in clause.ifs:
                kept = self.connect(kept, "and", test)
            if exact.is_number(kept) and not kept:
                return []
            if level + 1 < len(tree.generators):
                return self.generated(tree, absent, level + 1, kept)
            return [(kept, self.branch(kept, lambda: self.value(tree.elt), absent))]

        try:
            self.copies *= len(values)
            return list(chain.from_iterable(self.each(terms_at, values)))
        finally:
            self.bound, self.copies = bound, copies

    def elements(self, tree: ast.expr, most: int) -> list[Any]:
        """What an index ranges over: a range's integers, a list's values or a mapping's keys."""
        values: Iterable[Any]
        if is_range(tree):
            low, high = self.value(tree.left), self.value(tree.right)
            if not isinstance(low, Fraction) or not isinstance(high, Fraction):
                fix = "give it fixed ends; a loop can add a condition, as in 1..n if j <= x"
                raise self.error("the ends of this range must be finite constants", fix)
            low, high = math.ceil(low), math.floor(high)
            values, count = map(Fraction, range(low, high + 1)), high + 1 - low
        elif exact.is_table(table := self.value(tree)):
            values, count = table, len(table)
        else:
            fix = f"{_DOMAINS}; a family is looped over by index, as in x[i] for i in lo..hi"
            raise self.error("an index needs a constant domain", fix)
        if count > most:
            again = f", {self.copies:,} times over" * (self.copies > 1)
            cause = f"the domain is too large: it has {min(count, 1e300):,.12g} values{again}"
            raise self.error(cause, f"keep it to {most:,}")
        return list(values)


def _no_terms(function: str) -> Undefined:
    fix = f"guard it with if ... else, or add a value, as in {function}(x if condition else 0 ...)"
    return Undefined(f"{function} has nothing to choose from", fix)


def extended_number(
    origin: Origin,
    params: Mapping[str, Any],
    listed: Collection[str],
    parse: Callable[[Origin], Formula] = parse,
) -> Fraction | float:
    """The number, or the infinite float, that a formula over params comes to."""
    if (infinite := exact.infinity(origin.text)) and origin.text.lstrip("+-") not in params:
        return infinite
    try:
        value: Fraction | float = exact.as_number(Evaluator(parse(origin), params, listed).result())
    except Undefined as undefined:
        raise origin.error(*undefined.args) from None
    return value


def constant_number(text: str) -> Fraction:
    """The finite number that a formula without names comes to."""
    origin = Origin(text)
    return finite(extended_number(origin, {}, ()), origin)


def finite(value: Fraction | float, origin: Origin) -> Fraction:
    if not isinstance(value, Fraction):
        raise origin.error("the number is not finite", "give a finite number")
    return value
