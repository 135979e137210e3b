"""The numbers that studies set side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mdpsolve.model.solution import Solution
from mdpsolve.numerics.arrays import Floats

if TYPE_CHECKING:
    from mdpsolve.solvers.pomdp.solution import BeliefSolution


def headline(solution: Solution | BeliefSolution) -> float | None:
    """The one number that sums an answer up: the start value or, under average reward, the gain."""
    if isinstance(solution, Solution) and solution.gains is not None:
        return solution.gain
    return solution.start_value


def differences(first: Floats, second: Floats) -> Floats:
    """first - second, which is 0 where both are the same infinity."""
    result = np.zeros(len(first))
    np.subtract(first, second, out=result, where=first != second)
    return result


def student_t(freedom: int) -> float:
    """The 97.5% point of Student's t.

    Its series in 1 / freedom (Abramowitz and Stegun, 26.7.5) is good to four digits from 20 up. It
    spares a small run the import of scipy.special, which takes longer than the run.
    """
    if freedom >= 20:
        return 1.959964 + 2.372272 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
