"""Many small linear programs at once, alike but for their right-hand sides.

Callers check what they take from here, so an answer that is not optimal, or that is spoilt by
rounding, costs tightness and never truth.
"""

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.solvers.pomdp.process import chunks

# A smaller improvement is rounding noise, and a smaller pivot would magnify that noise.
_MIN_IMPROVEMENT = 1e-12
_MIN_PIVOT = 1e-9


def cheapest(
    columns: Floats, costs: Floats, unit_cost: float, targets: Floats
) -> tuple[Integers, Floats, Floats]:
    """The cheapest way to make each target from amounts of the columns and the unit vectors.

    Each row of `columns` is one column. Costs should be of the order of 1. For each target, this
    gives the columns in use, their amounts, and each coordinate's dual price. A place that a unit
    vector fills has column 0 and amount 0.
    """
    size = targets.shape[1]
    table = np.block([[np.eye(size), np.full((size, 1), unit_cost)], [columns, costs[:, None]]])
    parts = [_solve(table, targets[rows]) for rows in chunks(len(targets), len(table) + size**2)]
    basis, amount, price = map(np.concatenate, zip(*parts, strict=True))
    return np.maximum(basis - size, 0), np.where(basis < size, 0.0, amount), price


def _solve(table: Floats, targets: Floats) -> tuple[Integers, Floats, Floats]:
    count, size = targets.shape
    basis, amount = np.tile(np.arange(size), (count, 1)), targets.copy()
    inverse = np.tile(np.eye(size), (count, 1, 1))
    # The prices negated, and then 1: a product with the table gives the reduced costs.
    prices = np.tile(np.append(-table[:size, -1], 1.0), (count, 1))
    live = np.arange(count)
    for _ in range(4 * size + 20):
        reduced = prices[live] @ table.T
        entering = reduced.argmin(axis=1)
        cost = reduced[np.arange(len(live)), entering]
        direction = (inverse[live] @ table[entering, :-1, None])[:, :, 0]
        going = (cost < -_MIN_IMPROVEMENT) & (direction.max(axis=1) > _MIN_PIVOT)
        live, entering = live[going], entering[going]
        cost, direction = cost[going], direction[going]
        if not len(live):
            break
        room = amount[live] / np.maximum(direction, _MIN_PIVOT)
        leaving = np.where(direction > _MIN_PIVOT, room, np.inf).argmin(axis=1)
        each = np.arange(len(live))
        step, row = room[each, leaving], inverse[live, leaving] / direction[each, leaving, None]
        inverse[live] -= direction[:, :, None] * row[:, None, :]
        amount[live] = np.maximum(amount[live] - direction * step[:, None], 0.0)
        inverse[live, leaving], amount[live, leaving], basis[live, leaving] = row, step, entering
        prices[live, :-1] -= cost[:, None] * row
    return basis, amount, -prices[:, :-1]
