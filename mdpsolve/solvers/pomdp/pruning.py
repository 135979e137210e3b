"""Dropping the vectors that are nowhere the best."""

from collections.abc import Callable

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.solvers.pomdp.controller import distinct_rows
from mdpsolve.solvers.pomdp.process import chunks
from mdpsolve.solvers.pomdp.simplex import cheapest

# A vector that is better by no more than this share of the vectors' spread is dropped too.
_NEGLIGIBLE = 1e-10


def pruned(vectors: Floats, trifle: float, spend: Callable[[int], None]) -> tuple[Integers, float]:
    """The rows to keep, and the most that any belief loses by the others' going.

    A vector goes if a mixture of kept ones is as good in every state, but for `trifle`. Otherwise
    the same linear program gives a belief where it beats them all, and the best one there is kept.
    `spend` is told of each piece of work before it is done.
    """
    spread = np.ptp(vectors, axis=0)
    if not (scale := float(spread.max())):
        return np.zeros(1, np.int64), 0.0
    # From 1 to 2, so that the cheapest cover of a vector costs over 1 just where it is needed.
    table = 1 + (vectors - vectors.min(axis=0))[:, spread > 0] / scale
    size, loss = table.shape[1], 0.0
    kept = np.unique((table + 1e-9 * table.mean(axis=1, keepdims=True)).argmax(axis=0))
    left = np.setdiff1d(distinct_rows(table)[0], kept)
    while len(left):
        columns, fresh, covered = np.r_[table[kept], -np.eye(size)], [], []
        costs = np.r_[np.ones(len(kept)), np.zeros(size)]
        for some in chunks(len(left), len(columns) + size**2):
            rows = left[some]
            spend(len(rows) * size**2 * (len(columns) + 8 * size))
            column, amount, belief = cheapest(columns, costs, 2.0, table[rows])
            amount = amount * costs[column]
            shares = amount / np.maximum(amount.sum(axis=1, keepdims=True), 1e-300)
            excess = (table[rows] - (shares[:, None, :] @ columns[column])[:, 0]).max(axis=1)
            goes = excess <= max(trifle / scale, _NEGLIGIBLE)
            loss = max(loss, float(excess[goes].max(initial=0.0)))
            covered.append(rows[goes])
            fresh.append(left[(belief[~goes][:64] @ table[left].T).argmax(axis=1)])
        kept = np.union1d(kept, np.concatenate(fresh))
        left = np.setdiff1d(left, np.concatenate([kept, *covered]))
    return kept, loss * scale
