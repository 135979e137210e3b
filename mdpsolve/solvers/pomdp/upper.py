"""The upper bound: an optimistic Q-value for each point and action.

The true Q-values are convex in the belief. So if an edge's belief is split into amounts of points
and corners, the same amounts of their bounds are a bound for it, action by action. With corners
alone that is the fast informed bound, and each new point tightens it.
"""

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.solvers.pomdp.graph import MAX_SIMPLEX_STATES, BeliefGraph, Pool
from mdpsolve.solvers.pomdp.informed import hastened
from mdpsolve.solvers.pomdp.process import chunks
from mdpsolve.solvers.pomdp.simplex import cheapest

# A norm of this order stands in for a maximum, so that a matrix product can rank the points.
_ORDER = 16
# Its power of -_ORDER must not overflow.
_SMALLEST = 1e-9


class Upper:
    def __init__(self, graph: BeliefGraph, corners: Floats) -> None:
        self.graph, self.process = graph, graph.process
        self.q = corners

    def grow(self) -> None:
        """Give the new points a first bound."""
        fresh = np.full((self.graph.point_count - len(self.q), self.q.shape[1]), np.inf)
        for pool in self.graph.pools:
            new = pool.points >= len(self.q)
            fresh[pool.points[new] - len(self.q)] = pool.beliefs[new] @ self.q[pool.states]
        self.q = np.concatenate([self.q, fresh + self.process.allowance])

    def mixed(self, pool: Pool, values: Floats) -> Floats:
        """Values by point and action, mixed as each edge of the pool is split."""
        edges = pool.edges
        return _mixed(edges.parts, edges.amounts, values) + edges.rest @ values[pool.states]

    def settle(self, sweeps: int, precision: float) -> None:
        """Back up every point, until the bounds change by less than `precision`."""
        graph, process, q = self.graph, self.process, self.q
        for _ in range(sweeps):
            worth = [_largest(self.mixed(pool, q)) + pool.edges.slack for pool in graph.pools]
            backed_up = graph.backed_up(worth) + process.allowance
            before, q = q, hastened(process, q, np.where(graph.expanded[:, None], backed_up, q))
            if process.beyond(float((before - q).max())) <= precision:
                break
        # Taking the least after each sweep would keep the bounds from falling in step.
        self.q = np.minimum(self.q, q)

    def split(self, pool: Pool, rows: Integers) -> None:
        """Split these edges afresh, where the pool's points now give a lower bound."""
        value = self.q.max(axis=1)
        gain = pool.beliefs @ value[pool.states] - value[pool.points]
        useful = np.flatnonzero(gain > _SMALLEST * gain.max(initial=0.0))
        if not len(useful) or not len(rows):
            return
        points, gain = pool.beliefs[useful], gain[useful] / gain.max()
        edges = pool.edges
        beliefs = edges.belief[rows]
        if len(pool.states) <= MAX_SIMPLEX_STATES:
            column, amounts, _ = cheapest(points, -gain, 0.0, beliefs)
        else:
            column, amounts = _sawtooth(points, gain, beliefs)
        parts = pool.points[useful[column]]
        rest, slack = self._left_over(beliefs, (amounts[:, None, :] @ points[column])[:, 0])
        corners = self.q[pool.states]
        old = _mixed(edges.parts[rows], edges.amounts[rows], self.q) + edges.rest[rows] @ corners
        new = _mixed(parts, amounts, self.q) + rest @ corners
        better = _largest(new) + slack < _largest(old) + edges.slack[rows]
        rows = rows[better]
        edges.parts[rows], edges.amounts[rows] = parts[better], amounts[better]
        edges.rest[rows], edges.slack[rows] = rest[better], slack[better]

    def link(self, pool: Pool, rows: Integers, points: Integers) -> None:
        """Make these edges lead to these points, whose beliefs are theirs."""
        edges, beliefs = pool.edges, pool.edges.belief[rows]
        amounts = np.zeros_like(edges.amounts[rows])
        amounts[:, 0] = beliefs.sum(axis=1)
        used = amounts[:, :1] * pool.beliefs[np.searchsorted(pool.points, points)]
        edges.parts[rows], edges.amounts[rows] = points[:, None], amounts
        edges.rest[rows], edges.slack[rows] = self._left_over(beliefs, used)
        edges.link[rows] = points

    def _left_over(self, beliefs: Floats, used: Floats) -> tuple[Floats, Floats]:
        """What the corners must supply, and the most that supplying too much can be worth."""
        excess = np.maximum(used - beliefs, 0.0).sum(axis=1)
        return np.maximum(beliefs - used, 0.0), 2 * self.process.magnitude * excess


def _mixed(parts: Integers, amounts: Floats, values: Floats) -> Floats:
    mixed: Floats = np.einsum("ek,eka->ea", amounts, values.take(parts, axis=0))
    return mixed


def _largest(table: Floats) -> Floats:
    """Each row's maximum. NumPy is much quicker across long rows than along short ones."""
    largest: Floats = np.ascontiguousarray(table.T).max(axis=0)
    return largest


def _sawtooth(points: Floats, gain: Floats, beliefs: Floats) -> tuple[Integers, Floats]:
    """For each belief, the point whose largest amount within it gains the most, and that amount."""
    dearness = (points / gain[:, None]) ** _ORDER
    shares = np.maximum(beliefs / beliefs.sum(axis=1, keepdims=True), _SMALLEST)
    scarcity = shares**-_ORDER
    best = np.concatenate(
        [(scarcity[rows] @ dearness.T).argmin(axis=1) for rows in chunks(len(beliefs), len(gain))]
    )
    chosen = points[best]
    with np.errstate(over="ignore"):
        fits = np.divide(beliefs, chosen, out=np.full_like(beliefs, np.inf), where=chosen > 0)
    return best[:, None], fits.min(axis=1, keepdims=True)
