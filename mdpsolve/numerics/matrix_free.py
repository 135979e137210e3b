"""Solving (1 + damping - W) x = rhs, for a chain's weights W that are known only by their products.

Where all rows of W have one sum, the constant vector is an eigenvector, and its eigenvalue is by
far the smallest. Measuring each vector from its mean before W is applied moves that one to
about 1, and no other (Wielandt's deflation). The solution then lacks only a constant.
"""

from collections.abc import Callable

import numpy as np

from mdpsolve.numerics.arrays import NOTHING, Floats
from mdpsolve.numerics.jit import kernel, unsigned
from mdpsolve.numerics.krylov import Search, bicgstab
from mdpsolve.numerics.linear import FINEST_REDUCTION, Goal, Solved

# With no preconditioner, a residual must cross the chain before it falls.
_IDLE_ROUNDS = 50


def solve_by_products(
    carry: Callable[[Floats, float, Floats, Floats], object],
    row_sum: float | None,
    damping: float,
    rhs: Floats,
    goal: Goal,
) -> Solved:
    """`carry` is a policy's sweep: from a vector and an origin, it writes W (vector - origin)."""
    size, work = float(np.abs(rhs).max()), 0
    leak = 0.0 if row_sum is None else 1 - row_sum + damping

    def apply(vector: Floats, result: Floats, against: Floats) -> tuple[float, float]:
        nonlocal work
        work += 1
        carry(vector, float(vector.mean()) if leak else 0.0, result, NOTHING)
        return _subtract_from(1 + damping, vector, result, against)

    wanted, best, least = max(goal.reduction, FINEST_REDUCTION) * size, np.zeros(len(rhs)), size
    left = rhs.copy()
    # It starts afresh after a breakdown, or if the residual that it carries has drifted.
    while least > wanted and work < goal.max_work and not goal.expired():
        search = _search_from(np.divide(left, least, out=left))
        product = float(np.einsum("i,i", search.shadow, left))
        limits = wanted / least, (goal.max_work - work) / 2, _IDLE_ROUNDS, goal.expired
        found = bicgstab(apply, search, product, *limits)[0]
        del search
        with np.errstate(over="ignore", invalid="ignore"):
            found *= least
            found += best
            apply(found, left, left)
            before, residual = least, float(np.abs(np.subtract(rhs, left, out=left)).max())
        if residual < least:
            best, least = found, residual
        if not residual < before / 2:
            break
    if leak and row_sum:
        best += row_sum * best.mean() / leak
    return Solved(best, least <= wanted, least, work)


def _search_from(residual: Floats) -> Search:
    """A shadow with no pattern, since a chain's own structure may be orthogonal to any other."""
    shadow = np.random.default_rng(0).random(len(residual))
    shadow += residual
    return Search.of(residual, shadow, residual.copy(), NOTHING)


@kernel
def _subtract_from(
    diagonal: float, vector: Floats, result: Floats, against: Floats
) -> tuple[float, float]:
    """Returns the result's products with `against` and with itself."""
    product = square = 0.0
    for row in range(unsigned(len(vector))):
        result[row] = total = diagonal * vector[row] - result[row]
        product, square = product + total * against[row], square + total * total
    return product, square
