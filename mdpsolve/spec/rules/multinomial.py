"""A multinomial draw as a chain of binomial ones, each on what the earlier members leave."""

import ast
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from typing import Any

from mdpsolve.numerics.arrays import ROUNDOFF
from mdpsolve.spec.exact import Undefined
from mdpsolve.spec.rules.compiler import Compiler
from mdpsolve.spec.rules.counts import Binomial
from mdpsolve.spec.rules.graph import Kinds
from mdpsolve.spec.rules.members import Member

_ZERO, _ONE = Fraction(0), Fraction(1)


def shared_out(
    own: Member, drawn: Iterable[Member], compiler_for: Callable[[Member], Compiler]
) -> dict[str, Any]:
    """The values of one member, and of those among the `drawn` that share its n.

    Those are the members that agree on any index that n uses.
    """
    formula = (compiler := compiler_for(own)).formula
    assert isinstance(formula.tree, ast.Call)
    total, weight = formula.tree.args
    fixed = own.indices.keys() & formula.part(total).names
    if len(fixed) == len(own.indices):
        fix = "write got[k in DOMAIN]: multinomial(n, weight), where only the weight uses k"
        raise formula.origin.error("multinomial has no family to share n among", fix)
    members = [
        each
        for each in drawn
        if each.node is own.node and all(each.indices[i] == own.indices[i] for i in fixed)
    ]

    def weight_of(member: Member) -> Any:
        inner = compiler_for(member)
        return inner.deferred(lambda: _weight(inner, inner.value(weight)))

    weights = compiler.each(weight_of, members)
    rest = compiler.deferred(lambda: compiler.number(compiler.value(total)))
    if len(members) == 1:
        rest = compiler.deferred(partial(_count, compiler, rest))
    names = [member.name for member in members]
    return dict(zip(names, _chain(compiler, rest, weights), strict=True))


def _weight(compiler: Compiler, value: Any) -> Any:
    def fail() -> Any:
        raise Undefined("the weight is negative", "give 0 or more")

    return compiler.branch(compiler.apply(">=", value, _ZERO), lambda: value, fail)


def _count(compiler: Compiler, value: Any) -> Any:
    """A lone member takes all of n, with no draw to check it."""

    def fail() -> Any:
        raise Undefined("n is no count", "give a whole n of 0 or more")

    whole = compiler.apply("abs", compiler.apply("round", value))
    return compiler.branch(compiler.apply("==", value, whole), lambda: value, fail)


def _chain(compiler: Compiler, rest: Any, weights: list[Any]) -> list[Any]:
    """A share and its complement are both quotients of sums, so no digits cancel."""
    apply, onward = compiler.apply, [_ZERO]
    for weight in reversed(weights):
        onward.append(apply("+", weight, onward[-1]) if onward[1:] else weight)
    onward.reverse()

    def part(amount: Any, whole: Any, otherwise: Fraction) -> Any:
        return compiler.branch(whole, lambda: apply("/", amount, whole), lambda: otherwise)

    def fail() -> Any:
        raise Undefined("every weight is 0", "give some member a weight above 0")

    def nothing() -> Any:
        return compiler.branch(total, fail, lambda: _ZERO)

    total, values = rest, []
    rest = compiler.deferred(lambda: compiler.branch(onward[0], lambda: total, nothing))
    for at, weight in enumerate(weights[:-1]):
        shares = part(weight, onward[at], _ZERO), part(onward[at + 1], onward[at], _ONE)
        binomial = Binomial()
        # Sums of weights that vary are rounded at each term.
        roundings = 4 if isinstance(onward[at], Fraction) else 4 + 2 * (len(weights) - at)
        binomial.error_a_value += roundings * ROUNDOFF
        values.append(compiler.add("draw", rest, *shares, data=binomial, kinds=Kinds(whole=True)))
        rest = apply("-", rest, values[-1])
    return [*values, rest]
