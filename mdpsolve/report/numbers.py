"""Numbers as text, with no digit that their bound does not support."""

from collections.abc import Sequence
from math import ceil, floor, isfinite, isnan, log10
from typing import Any, NamedTuple, Self

import numpy as np

from mdpsolve.model.solution import Solution, Status
from mdpsolve.numerics.arrays import Floats, Integers, Mask, sorted_distinct

DIGITS = 6
# The digits that every double holds.
_FLOAT_DIGITS = 15
# The powers of ten that read well without an exponent.
_PLAIN_POWERS = range(-4, 12)
# Finer than any double, to stand for a bound of 0.
_FINEST_DECIMAL = 400
# A ratio that would cost the smaller number half of its digits.
_WIDE_GAP = 1000.0


class Precision(NamedTuple):
    """How well some numbers are known: to within `bound`, or, where that is None, as estimates.

    The bound is one for all, or one for each. `relative` numbers are not rounded at one place.
    """

    bound: Floats | float | None = None
    relative: bool = False
    digits: int = DIGITS

    @classmethod
    def of(cls, solution: Solution, tol: float | None = None) -> Self:
        """That of each state's value, or gain. A fine `tol` brings out further digits."""
        if solution.status != Status.CONVERGED:
            return cls()
        relative, digits = solution.relative_error_bound is not None, DIGITS
        if tol and isfinite(tol):
            lead = -1 if relative else _lead(solution.proven[~outsized(solution.proven)])
            digits = min(max(digits, lead + 1 - floor(log10(tol))), _FLOAT_DIGITS)
        return cls(solution.error_bounds, relative, digits)

    @classmethod
    def of_start(cls, solution: Solution, tol: float | None = None) -> Self:
        """That of the start value, or gain."""
        return cls.of(solution, tol).within(solution.start_error_bound)

    def within(self, bound: Floats | float) -> Self:
        """That of other numbers from the same answer. Estimates stay estimates."""
        return self if self.bound is None else self._replace(bound=bound)

    def at(self, positions: Integers | Sequence[int]) -> Self:
        """That of some of the numbers."""
        bound = self.bound
        return self.within(bound[positions]) if isinstance(bound, np.ndarray) else self

    def texts(self, numbers: Floats | Sequence[float]) -> list[str]:
        """A column of numbers: rounded at one place, unless that would wrong some of them."""
        values = np.asarray(numbers, float) + 0.0
        if self.bound is None:
            return [f"{value:.{self.digits}g}" for value in values.tolist()]
        sure = np.broadcast_to(_decimals(self.bound), values.shape)
        if (decimals := self._common_decimals(values, sure)) is None:
            return list(map(self._alone, values.tolist(), sure.tolist()))
        rounded = values.round(decimals)
        while decimals and np.array_equal(rounded, rounded.round(decimals - 1), equal_nan=True):
            decimals -= 1
        return [f"{value:.{decimals}f}" for value in (rounded + 0.0).tolist()]

    def text(self, number: float) -> str:
        return self.texts([number])[0]

    def _common_decimals(self, values: Floats, sure: Integers) -> int | None:
        values, sure = values[np.isfinite(values)], sure[np.isfinite(values)]
        lead, sizes = _lead(values), np.abs(values)
        if self.relative or lead not in _PLAIN_POWERS or not len(values):
            return None
        known = sizes > 10.0 ** -np.minimum(sure, 300)
        places = np.minimum(sure, max(self.digits - 1 - lead, 0))
        decimals = int(places.min())
        # A rough number, or a huge one, must not cost the others their digits.
        if decimals < 0 or np.any(places[known] > decimals + 1) or outsized(sizes[known]).any():
            return None
        hides = self.digits >= DIGITS and np.any(sizes[known] < 10.0**-decimals)
        return None if hides else decimals

    def _alone(self, value: float, sure: int) -> str:
        value = round(value, sure) + 0.0
        if not value or not isfinite(value):
            return f"{value:g}"
        return f"{value:.{max(min(self.digits, floor(log10(abs(value))) + 1 + sure), 1)}g}"


ESTIMATE = Precision()


def bound_text(bound: float) -> str:
    """Two digits, rounded up, so that it is still a bound."""
    nearest = f"{bound:.2g}"
    if not 1e-300 < bound < 1e300:
        return nearest
    unit = 10.0 ** (floor(log10(bound)) - 1)
    return nearest if float(nearest) >= bound else f"{ceil(bound / unit) * unit:.2g}"


def seconds_text(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.{2 if seconds < 10 else 1}f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def value_text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if not isinstance(value, float):
        return str(value)
    short = f"{value + 0.0:.12g}"
    return short if float(short) == value else f"{value + 0.0:.6g}"


def score_text(score: float, digits: int = 4) -> str:
    return "-" if isnan(score) else f"{float(f'{score:.{digits}g}'):,.10g}"


def percent_text(share: float) -> str:
    """A share, never rounded to all or nothing."""
    text = f"{100 * share:.4g}"
    return ">99.99%" if text == "100" and share < 1 - 1e-9 else f"{text}%"


def outsized(values: Floats) -> Mask:
    """The huge numbers: those beyond the first wide gap in size, such as penalties."""
    sizes = np.abs(values)
    if sizes.max(initial=0.0) / _WIDE_GAP < 1:
        return np.zeros(sizes.shape, np.bool_)
    steps = sorted_distinct(np.maximum(sizes[(sizes > 0) & (sizes < np.inf)], 1.0))
    beyond = steps[1:][steps[1:] / _WIDE_GAP >= steps[:-1]]
    return np.asarray(sizes >= beyond.min(initial=np.inf))


def usual_range(values: Floats) -> tuple[float, float]:
    """The least and the most of the finite numbers that are not huge; 0 if there are none."""
    usual = values[np.isfinite(values) & ~outsized(values)]
    return (usual.min(), usual.max()) if len(usual) else (0.0, 0.0)


def are_uneven(bounds: Floats) -> bool:
    """Whether the largest of these bounds says little about some of the numbers."""
    return bool(bounds.max() / _WIDE_GAP > bounds.min(initial=np.inf, where=bounds > 0))


def _decimals(bound: Floats | float) -> Integers:
    """The last decimal place that is worth at least twice the bound."""
    with np.errstate(divide="ignore"):
        places = np.floor(-np.log10(2 * np.fmin(bound, 1e300)))
    return np.asarray(np.minimum(places, _FINEST_DECIMAL), np.int64)


def _lead(values: Floats) -> int:
    """The power of ten of the largest finite value."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0.0)
    return floor(log10(largest)) if largest else 0
