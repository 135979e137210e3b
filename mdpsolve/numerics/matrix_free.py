"""Solving a linear system that is known only by its products with vectors."""

from collections.abc import Callable

import numpy as np

from mdpsolve.numerics.arrays import Floats
from mdpsolve.numerics.linear import FINEST_REDUCTION, Goal, Solved

# The steps between two looks at the true residual, and the looks in a row that may show no gain.
_STEPS, _PATIENCE = 10, 30


class _Stop(Exception):
    pass


def solve_by_products(product: Callable[[Floats], Floats], rhs: Floats, goal: Goal) -> Solved:
    """By BiCGSTAB, which holds few vectors. It is erratic, so the best iterate seen is kept."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    size = float(np.abs(rhs).max())
    wanted, scaled = max(goal.reduction, FINEST_REDUCTION), rhs / (size or 1.0)
    best, least, work, steps, idle = np.zeros(len(rhs)), float(size > 0), 0, 0, 0

    def counted(vector: Floats) -> Floats:
        nonlocal work
        work += 1
        return product(np.ascontiguousarray(vector))

    def judge(solution: Floats) -> None:
        nonlocal best, least, idle
        residual, idle = float(np.abs(counted(solution) - scaled).max()), idle + 1
        if residual < least:
            best, least, idle = solution.copy(), residual, 0

    def after_step(solution: Floats) -> None:
        nonlocal steps
        steps += 1
        if not steps % _STEPS:
            judge(solution)
        if least <= wanted or work >= goal.max_work or idle >= _PATIENCE or goal.expired():
            raise _Stop

    system = LinearOperator((len(rhs), len(rhs)), counted, dtype=np.float64)
    try:
        # It starts afresh after a breakdown, or if the residual that it carries has drifted.
        while least > wanted and not idle:
            with np.errstate(all="ignore"):
                judge(bicgstab(system, scaled, best, rtol=0, atol=wanted, callback=after_step)[0])
    except _Stop:
        pass
    return Solved(best * size, least <= wanted, least * size, work)
