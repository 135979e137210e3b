"""What the results of studies share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np

from mdpsolve.model.solution import Solution
from mdpsolve.numerics.arrays import Floats
from mdpsolve.support.errors import Unfinished

if TYPE_CHECKING:
    from mdpsolve.solvers.pomdp.solution import BeliefSolution

Value = TypeVar("Value")


class OfSolution(Generic[Value]):
    """An attribute that a result takes from its `solution`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: Any, owner: type | None = None) -> Value:
        return cast(Value, self if result is None else getattr(result.solution, self._name))


@contextmanager
def if_interrupted(so_far: Callable[[], object]) -> Iterator[None]:
    """Ctrl-C raises Unfinished, with the result so far."""
    try:
        yield
    except KeyboardInterrupt:
        raise Unfinished(so_far()) from None


def headline(solution: Solution | BeliefSolution) -> float | None:
    """The one number that sums an answer up: the start value or, under average reward, the gain."""
    if isinstance(solution, Solution) and solution.gains is not None:
        return solution.gain
    return solution.start_value


def differences(first: Floats, second: Floats) -> Floats:
    """first - second, which is 0 where both are the same infinity."""
    return np.subtract(first, second, out=np.zeros(len(first)), where=first != second)


def student_t(freedom: int) -> float:
    """The 97.5% point of Student's t.

    Its series in 1 / freedom (Abramowitz and Stegun, 26.7.5) is good to four digits from 20 up. It
    spares a small run the import of scipy.special, which takes longer than the run.
    """
    if freedom >= 20:
        return 1.959964 + 2.372272 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
