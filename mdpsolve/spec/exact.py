"""Arithmetic on constants, in exact fractions, so that a model's numbers are rounded only once."""

import math
import operator
import re
import sys
from collections.abc import Callable
from decimal import Context, Decimal, DecimalException
from fractions import Fraction
from typing import Any

from mdpsolve.support.errors import suggest
from mdpsolve.support.names import first_few

# A Fraction (or an infinite float), a name, or a list or mapping of constants.
Constant = Any

# Roots, logarithms and fractions that outgrow _MAX_BITS keep this many digits.
DIGITS = Context(prec=100, Emin=-999, Emax=999)
_MAX_BITS = 8192
PI = Fraction(
    "3.14159265358979323846264338327950288419716939937510"
    "58209749445923078164062862089986280348253421170679"
)
_LARGEST = int(sys.float_info.max)
_PLAIN_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_INFINITY = re.compile(r"([+-]?)(\.?inf|infinity|\N{INFINITY})", re.IGNORECASE)
RULING_OUT = "to rule an action out, give it a reward of -inf or a cost of inf"
TOO_LARGE = "a number is too large", f"use larger units; {RULING_OUT}"


class Undefined(Exception):
    """An operation has no value. That is an error only where the value counts."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)


def literal(text: str) -> Fraction:
    """The number that these digits spell."""
    try:
        return bounded(Fraction(DIGITS.create_decimal(text.replace("_", ""))))
    except DecimalException:
        raise Undefined(*TOO_LARGE) from None


def atom(text: str) -> Fraction | str:
    """A key or listed value: a number if it is plainly one, else a name, as 010 and 1_0 are."""
    try:
        return literal(text) if _PLAIN_NUMBER.fullmatch(text) else text
    except Undefined:
        return text


def infinity(text: str) -> float | None:
    """The infinity that a text spells, as YAML, R, JSON writers or spreadsheets do."""
    found = _INFINITY.fullmatch(text)
    return None if found is None else -math.inf if found[1] == "-" else math.inf


def to_decimal(number: Fraction) -> Decimal:
    return DIGITS.divide(number.numerator, number.denominator)


def bounded(number: Fraction) -> Fraction:
    if number.numerator.bit_length() > 1023 and abs(number) > _LARGEST:
        raise Undefined(*TOO_LARGE)
    if number.denominator.bit_length() > _MAX_BITS:
        return Fraction(to_decimal(number))
    return number


def is_number(value: Constant) -> bool:
    return isinstance(value, Fraction | float)


def is_table(value: Constant) -> bool:
    return isinstance(value, list | dict)


def is_constant(value: object) -> bool:
    return type(value) in (Fraction, float, str, list, dict)


def show(value: Constant) -> str:
    """A constant, as a message names it."""
    if is_table(value):
        return "a list" if isinstance(value, list) else "a mapping"
    return f"'{value}'" if isinstance(value, str) else f"{float(value):.12g}"


def as_number(value: Constant) -> Constant:
    if is_table(value):
        fix = "pick one entry, as in p[key]"
        if isinstance(value, dict) and value:
            fix += f"; the keys are {first_few(map(show, value), len(value), 6)}"
        raise Undefined(f"{show(value)} is used as a number", fix)
    if isinstance(value, str):
        if value == "pi":
            return PI  # listed as a name, as in a param, but used as a number
        fix = f"check its spelling, or compare it, as in x == {show(value)}"
        if value.lower() in ("yes", "no", "on", "off"):
            fix = f"list it as [false, true], or compare it, as in x == {show(value)}"
        raise Undefined(f"{show(value)} is a name, not a number", fix)
    return value


def plain(value: Constant) -> Any:
    """A constant in Python's everyday types."""
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, Fraction):
        whole = value.denominator == 1 and abs(value.numerator) < 2**63
        return value.numerator if whole else float(value)
    return value


def entries(table: Constant) -> dict[Constant, Constant]:
    """A list's or mapping's values by key."""
    if not is_table(table):
        raise Undefined(f"{show(table)} is not a list or mapping", "remove an index")
    return table if isinstance(table, dict) else {Fraction(k): v for k, v in enumerate(table)}


def _index(table: Constant, key: Constant) -> Constant:
    if is_table(key):
        raise Undefined(f"{show(key)} is used as a key", "write p[a][b]")
    if isinstance(table, list):
        if isinstance(key, Fraction) and key.denominator == 1 and 0 <= key < len(table):
            return table[key.numerator]
        fix = f"use 0 to {len(table) - 1}"
        if isinstance(key, Fraction) and key in table:
            fix += "; as a domain, a list gives its values, and 0..len(list) - 1 its positions"
        raise Undefined(f"the list has no index {show(key)}", fix)
    if key not in entries(table):
        known = (str(plain(each)) for each in table)
        raise Undefined(f"there is no key {show(key)}", suggest(str(plain(key)), known))
    return table[key]


def _contains(value: Constant, table: Constant) -> bool:
    if not is_table(table) or is_table(value):
        raise Undefined("'in' needs a value and a list", "write x in [a, b]")
    return value in table


def _power(base: Fraction, exponent: Fraction) -> Fraction | Decimal:
    size = max(base.numerator.bit_length(), base.denominator.bit_length())
    if exponent.denominator == 1 and abs(exponent) * size <= _MAX_BITS:
        return base**exponent.numerator
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    return DIGITS.power(to_decimal(base), to_decimal(exponent))


def _round(number: Fraction, digits: Fraction = Fraction(0)) -> Fraction:
    if digits.denominator != 1 or abs(digits) > 300:
        raise ValueError
    return round(number, int(digits))


def _log(number: Fraction) -> Decimal | float:
    if number < 0:
        raise ValueError
    return DIGITS.ln(to_decimal(number)) if number else -math.inf


def _sine(angle: Fraction) -> Fraction:
    """The last digits are dropped, so that sin(pi) is 0 and cos(pi / 3) is 1/2."""
    if abs(angle) > 10**30:
        raise ValueError
    turns = round(angle / PI)
    term = total = to_decimal(angle - turns * PI)
    square, power = DIGITS.multiply(term, term), 1
    while term and term.adjusted() > -70:
        power += 2
        term = DIGITS.divide(DIGITS.multiply(term, square), power * (1 - power))
        total = DIGITS.add(total, term)
    return round(-Fraction(total) if turns % 2 else Fraction(total), 60)


_ON_ANYTHING: dict[str, Callable[..., Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "in": _contains,
    "index": _index,
    "len": lambda table: len(entries(table)),
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": _power,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "negative": operator.neg,
    "number": operator.pos,
    "not": operator.not_,
    "min": min,
    "max": max,
    "abs": abs,
    "round": _round,
    "floor": math.floor,
    "ceil": math.ceil,
    "sqrt": lambda number: DIGITS.sqrt(to_decimal(number)),
    "exp": lambda number: DIGITS.exp(to_decimal(number)),
    "log": _log,
    "sin": _sine,
    "cos": lambda angle: _sine(angle + PI / 2),
}


def apply(operation: str, *operands: Constant) -> Constant:
    """The result of one operation."""
    try:
        if operation in _ON_ANYTHING:
            result = _ON_ANYTHING[operation](*operands)
        else:
            result = _ON_NUMBERS[operation](*map(as_number, operands))
        if isinstance(result, str | list | dict) or result in (math.inf, -math.inf):
            return result
        return bounded(Fraction(result))
    except ZeroDivisionError:
        raise Undefined("division by zero", "guard it, as in a / b if b else 0") from None
    except (ArithmeticError, ValueError, AttributeError) as error:
        if type(error).__name__ == "Overflow":
            raise Undefined(*TOO_LARGE) from None
        shown = [show(operand) for operand in operands]
        call = f"{operation}({', '.join(shown)})"
        written = call if operation.isalpha() else f" {operation} ".join(shown)
        raise Undefined(f"{written} has no value", "guard it with if ... else") from None
