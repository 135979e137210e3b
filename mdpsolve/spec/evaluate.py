"""The meaning of a formula whose names are all constants."""

import ast
import math
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from functools import reduce
from itertools import chain
from typing import Any

from mdpsolve.spec import exact
from mdpsolve.spec.exact import Undefined
from mdpsolve.spec.formula import FUNCTIONS, GRIDS, OPERATORS, Formula, Origin, parse
from mdpsolve.support.errors import InputError, suggest

Lazy = Callable[[], Any]

TRUTHS = {
    **dict.fromkeys(["true", "True", "TRUE"], Fraction(1)),
    **dict.fromkeys(["false", "False", "FALSE"], Fraction(0)),
}
BUILT_IN = {"inf": math.inf, **TRUTHS}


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
        for name in formula.names:
            if name not in declared and name not in listed and name not in BUILT_IN:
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

    def value(self, tree: ast.expr) -> Any:
        value = self.value
        match tree:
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
        if name in self.declared:
            return self.declared[name]
        return name if name in self.listed else BUILT_IN[name]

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
        arguments = [self.value(argument) for argument in tree.args]
        if name == "clip":
            return self.apply("min", self.apply("max", *arguments[:2]), arguments[2])
        if name not in ("min", "max"):
            return self.apply(name, *arguments)
        if len(arguments) == 1:
            if not isinstance(arguments[0], list) or not arguments[0]:
                raise self.error(f"{name} takes two or more numbers, or a list of them")
            arguments = arguments[0]
        return self.fold(name, arguments)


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
