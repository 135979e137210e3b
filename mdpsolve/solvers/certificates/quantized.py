"""Quantized bounds: a second certificate, for plateaus where a policy can linger almost for ever.

Any margin per step adds up without bound there. So the values are rounded to a coarse grid, which
makes a plateau exactly level. Value iteration on that grid, rounding outwards, then runs until they
are a super-solution, or a sub-solution, as `super_solution.py` defines them.
"""

import math

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Mask
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.tolerance import Answer

# The grid's step, as a share of the largest value: far above rounding, and far below 1e-6.
STEP = 2.0**-40
# Where a bound is found at all, it has been within this many sweeps, or entries read.
_MAX_SWEEPS, _MAX_WORK = 20_000, 1e10


def quantized_bounds(
    operator: BellmanOperator, values: Floats, choice: Indices, run: Run
) -> Answer:
    upper = _level(operator, values, 1.0, run)
    lower = upper and _level(operator, values, -1.0, run)
    if not (upper and lower):
        return Answer(values, choice)
    errors = np.maximum(upper[0] - values, values - lower[0]) * (1 + 2 * ROUNDOFF)
    errors += operator.terminal_errors(values).max()
    return Answer(values, operator.pairs.first_choice(lower[1], choice), errors, lower[1])


def _level(
    operator: BellmanOperator, values: Floats, way: float, run: Run
) -> tuple[Floats, Mask] | None:
    """Values that a backup does not move in this way, and the pairs that do not lower them."""
    acting = ~operator.terminal
    starts = operator.pairs.first_pair[:-1][acting].astype(np.int64)
    step = STEP * 2.0 ** math.frexp(float(np.abs(values).max()))[1]
    level = np.where(acting, np.round(values / step) * step, values)
    for _ in range(min(_MAX_SWEEPS, int(_MAX_WORK / (operator.size.entries + 1)))):
        advantage, error = operator.advantages(level)
        advantage += way * error
        gap = way * np.maximum.reduceat(advantage, starts)
        if (gap <= 0).all():
            return level, advantage >= 0
        if run.expired():
            break
        # Rounding down never carries a state past its neighbours.
        level[acting] += way * step * np.maximum(np.floor(gap / step), 1.0) * (gap > 0)
    return None
