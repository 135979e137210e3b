"""Random draws as tables: a row for each possible value, and a column for each set of arguments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Mask, distinct, is_one
from mdpsolve.spec import exact
from mdpsolve.spec.rules.keys import Keys
from mdpsolve.spec.source import REST_TOLERANCE, distribution, negative_probability, wrong_sum

# In place of a probability: what the others leave.
REST = "rest"
# An endless tail ends where less than this remains.
TAIL = 1e-12
# Smaller probabilities would lose digits, and slow the processor.
MIN_CHANCE = 1e-300
# The most values that are worked on at once, where there is a choice.
BLOCK_CELLS = 1 << 17

Probabilities = tuple[Floats, Floats]


class Distribution(ABC):
    """Arguments come as equally long arrays. With unsound ones, the draw is NaN for certain."""

    # The relative error of a probability, for each value that the draw has.
    error_a_value = 4 * ROUNDOFF
    # The table's values, where the arguments cannot add to them.
    values: Floats
    _fixed: tuple[list[float], Probabilities] | None = None

    def width(self, *arguments: Floats) -> float:
        """At least as many rows as `table` gives."""
        return len(self.values)

    @abstractmethod
    def table(self, *arguments: Floats) -> Probabilities:
        """The values (perhaps one column for all) and their probabilities."""

    @abstractmethod
    def fault(self, *arguments: float) -> tuple[str, str]:
        """What is wrong with unsound arguments, and the fix."""

    def probabilities(self, *arguments: Floats) -> Probabilities:
        """`table` without its empty rows. That of constant arguments is kept."""
        constants = [each.item() for each in arguments if each.size == 1]
        if (fixed := self._fixed) and fixed[0] == constants and len(constants) == len(arguments):
            return fixed[1]
        with np.errstate(all="ignore"):
            values, probability = self.table(*arguments)
        if not (used := probability.any(axis=1)).all():
            values, probability = values[used], probability[used]
        if len(constants) == len(arguments):
            self._fixed = constants, (values, probability)
        return values, probability

    def sample(self, arguments: Sequence[Floats], uniform: Floats) -> Floats:
        """A value for each of these numbers from 0 to 1."""
        if all(each.size == 1 for each in arguments):
            values, probability = self.probabilities(*(each.reshape(1) for each in arguments))
            return values.take(np.searchsorted(np.cumsum(probability[:-1]), uniform, "right"))
        arguments, result = np.broadcast_arrays(*arguments), np.empty(len(uniform))
        size = max(1, int(BLOCK_CELLS // self.width(*arguments)))
        for first in range(0, len(uniform), size):
            part = slice(first, first + size)
            values, probability = self.probabilities(*(each[part] for each in arguments))
            running = np.cumsum(probability, axis=0)
            row = np.count_nonzero(running <= uniform[part] * running[-1], axis=0)
            result[part] = np.take_along_axis(values, row[None], axis=0)[0]
        return result


def complement(probabilities: Floats) -> Floats:
    """1 minus the sum down the first axis. Short decimals cancel exactly, as in 1 - 0.999999."""
    left: Floats = 1 - probabilities.sum(axis=0)
    if not (small := (abs(left) < 0.125) & (left != 0)).any():
        return left
    digits = np.rint(probabilities * 1e15)
    short = np.all(digits / 1e15 == probabilities, axis=0)
    return np.where(small & short, (1e15 - digits.sum(axis=0)) / 1e15, left)


def undefined_where(unsound: Mask, values: Floats, probability: Floats) -> Probabilities:
    if unsound.any():
        values = np.where(unsound, np.nan, values)
        probability = np.where(unsound, np.arange(len(probability))[:, None] == 0, probability)
    return values, probability


class Categorical(Distribution):
    """Fixed values, whose probabilities are the arguments. One value more takes the rest."""

    def __init__(self, values: Sequence[float]) -> None:
        self.values = np.array(values)[:, None]

    def table(self, *arguments: Floats) -> Probabilities:
        probability = np.stack(arguments)
        if len(arguments) < len(self.values):
            left = complement(probability)
            probability = np.vstack([probability, left * (left > REST_TOLERANCE)])
        # 1 - a - b may come out a trace below 0.
        sound = probability.min(axis=0) >= -REST_TOLERANCE
        total = np.maximum(probability, 0, out=probability).sum(axis=0)
        sound &= is_one(total)
        return undefined_where(~sound, self.values, probability / total)

    def fault(self, *arguments: float) -> tuple[str, str]:
        if min(arguments) < -REST_TOLERANCE:
            return negative_probability("the draw", min(arguments))
        return wrong_sum("the draw", arguments)


def exact_probabilities(table: exact.Constant, rest: exact.Constant | None) -> dict[Any, float]:
    """A constant list or mapping as a distribution over its keys, with `rest` as one more key."""
    entries = exact.entries(table)
    if rest is None:
        rest = next((key for key, value in entries.items() if value == REST), None)
        entries = entries if rest is None else entries | {rest: Fraction(0)}
    stated = {key: exact.as_number(value) for key, value in entries.items()}
    return {key: each for key, each in distribution(stated, rest, "the draw").items() if each}


class TableRow(Distribution):
    """The argument is the code of a constant table, which has the probability of each key."""

    def __init__(self, rows: dict[float, dict[float, float] | exact.Undefined]) -> None:
        self.faults = {c: row.args for c, row in rows.items() if isinstance(row, exact.Undefined)}
        sound = {code: row for code, row in rows.items() if isinstance(row, dict)}
        self.tables = Keys(list(sound))
        columns = [*sound.values(), {np.nan: 1.0}]
        self.values, self.probability = np.zeros((2, max(map(len, columns)), len(columns)))
        for at, column in enumerate(columns):
            self.values[: len(column), at] = list(column)
            self.probability[: len(column), at] = list(column.values())

    def table(self, *arguments: Floats) -> Probabilities:
        column = self.tables.find(arguments[0])
        return self.values[:, column], self.probability[:, column]

    def fault(self, *arguments: float) -> tuple[str, str]:
        return self.faults.get(arguments[0], ("choice needs a list or mapping", ""))


class Family(Distribution):
    """A textbook distribution. Its table is made once for each distinct set of arguments."""

    function: str
    needs: str
    # Sound arguments, which stand in for unsound ones.
    usual: tuple[float, ...]
    # How many of the arguments the user wrote.
    written = 2

    @abstractmethod
    def sound(self, *arguments: Floats) -> Mask: ...

    @abstractmethod
    def span(self, *arguments: Floats) -> tuple[Any, Any]:
        """The lowest and highest row's number."""

    @abstractmethod
    def fill(self, numbers: Floats, *arguments: Floats) -> Probabilities:
        """The table, given each cell's number. Numbers may run on beyond a column's span."""

    def _mended(self, arguments: Sequence[Floats]) -> tuple[Mask, list[Floats]]:
        sound = self.sound(*arguments) & np.isfinite(sum(arguments))
        return sound, [np.where(sound, *each) for each in zip(arguments, self.usual, strict=True)]

    def width(self, *arguments: Floats) -> float:
        with np.errstate(all="ignore"):
            low, high = self.span(*self._mended(arguments)[1])
            countable = np.all(abs(low) + abs(high) < 2**53)
            return float(np.max(high - low)) + 1 if countable else np.inf

    def table(self, *arguments: Floats) -> Probabilities:
        examples, column = distinct(arguments, len(arguments[0]))
        sound, mended = self._mended([each[examples] for each in arguments])
        low, high = self.span(*mended)
        numbers = np.arange(int(np.max(high - low)) + 1.0)[:, None] + low + np.zeros(len(sound))
        values, probability = self.fill(numbers, *mended)
        probability = probability * (probability > MIN_CHANCE)
        values, probability = undefined_where(~sound, values, probability)
        used = probability.any(axis=1)
        return values[used].take(column, axis=1), probability[used].take(column, axis=1)

    def fault(self, *arguments: float) -> tuple[str, str]:
        shown = ", ".join(map(exact.show, arguments[: self.written]))
        return f"{self.function}({shown}) is no distribution", f"give it {self.needs}"


def lumped(probability: Floats) -> Floats:
    """The upper tail, from where less than TAIL remains, added to the last value before it."""
    onward = np.cumsum(probability[::-1], axis=0)[::-1]
    kept = onward >= TAIL
    last = kept & ~np.concatenate([kept[1:], np.zeros_like(kept[:1])])
    return np.where(last, onward, probability * kept)
