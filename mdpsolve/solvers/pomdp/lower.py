"""The lower bound: the value of a controller that has a node for each point.

A node takes an action, and moves to another node on each observation. It is entered only from its
own pool, so it needs values for the pool's states alone. Each pool also has a node for each action
that repeats it for ever, which is where the search begins.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.solvers.pomdp.controller import NO_NODE, Controller, distinct_rows, reachable
from mdpsolve.solvers.pomdp.graph import NO_POINT, BeliefGraph
from mdpsolve.solvers.pomdp.process import chunks


class _Transition:
    """What an action can lead to from some states: pairs of a next state and an observation."""

    def __init__(self, graph: BeliefGraph, states: Integers, action: int) -> None:
        process = graph.process
        moves, seen = process.moves[action][states], process.seen[action]
        reached = np.flatnonzero((moves.sum(axis=0) > 0) & seen.any(axis=1))
        arrival, self.observation = np.nonzero(seen[reached])
        self._reward = process.reward[action, states]
        # The next state's position in the observation's pool, and the observation's probability.
        self._position = graph.position[self.observation, reached[arrival]]
        self._probability = seen[reached[arrival], self.observation]
        # Where each next state's pairs begin, and the discounted moves to those states.
        self._begins = np.searchsorted(arrival, np.arange(len(reached)))
        self._moves = process.discount * moves[:, reached]
        if not isinstance(moves, np.ndarray) and len(states) * len(reached) < 10_000:
            self._moves = self._moves.toarray()

    def needed(self, first_value: Integers, successor: Integers) -> Integers:
        needed: Integers = first_value[successor][:, self.observation] + self._position
        return needed

    def backed_up(self, arrivals: Floats) -> Floats:
        arrivals *= self._probability
        if len(self._begins) < len(self._probability):
            arrivals = np.add.reduceat(arrivals, self._begins, axis=1)
        values: Floats = self._reward + (self._moves @ arrivals.T).T
        return values


class _Group(NamedTuple):
    """A pool's nodes that share an action: where their values are, and those that they need."""

    step: _Transition
    own: Integers
    needed: Integers


class PolicyGraph(NamedTuple):
    """The nodes, pool after pool, and all their values in one array. The last is the start."""

    action: Integers
    successor: Integers
    groups: list[_Group]
    first_value: Integers
    values: Floats

    def swept(self) -> PolicyGraph:
        values = self.values.copy()
        for step, own, needed in self.groups:
            values[own] = step.backed_up(self.values.take(needed))
        return self._replace(values=values)


class Lower:
    """`q` is by point and action, and `worth` by pool and edge. Both are estimates."""

    def __init__(self, graph: BeliefGraph, blind: Floats) -> None:
        self.graph, self.process = graph, process = graph, graph.process
        self._steps = [
            [_Transition(graph, pool.states, action) for action in range(len(process.moves))]
            for pool in graph.pools
        ]
        self._vectors = [blind[:, pool.states] for pool in graph.pools]
        self.q, self.worth = np.zeros(0), [np.zeros(0)]

    def improve(self, sweeps: int, precision: float) -> PolicyGraph:
        """Give each point its best plan of one step, and move the values towards the new plans'."""
        graph, process, action_count = self.graph, self.process, self.process.action_count
        self._vectors = [
            np.concatenate([old, old[_best(pool.beliefs[len(old) - action_count :], old)[0]]])
            for pool, old in zip(graph.pools, self._vectors, strict=True)
        ]
        self.worth = [
            _best(pool.edges.belief, vectors)[1]
            for pool, vectors in zip(graph.pools, self._vectors, strict=True)
        ]
        self.q = graph.backed_up(self.worth)
        action = self.q.argmax(axis=1)
        once = often = self._plan(action, self._vectors).swept()
        for _ in range(sweeps):
            before, often = often.values, often.swept()
            changes = often.values - before
            if not process.leaks:
                often.values[:] += process.beyond(max(float(changes.min()), 0.0))
            if process.beyond(float(np.abs(changes).max())) <= precision:
                break
        # A node that changes can spoil it for others that lead to it. So each point keeps the best
        # vector that it has seen, and the plan handed out leads to the nodes as they now are.
        latest = self._by_pool(often)
        tables = map(np.concatenate, zip(latest, self._by_pool(once), self._vectors, strict=True))
        self._vectors = [
            np.r_[table[:action_count], table[_best(pool.beliefs, table)[0]]]
            for pool, table in zip(graph.pools, tables, strict=True)
        ]
        return self._plan(action, latest)

    def _by_pool(self, plan: PolicyGraph) -> list[Floats]:
        parts = np.split(plan.values, np.cumsum([each.size for each in self._vectors])[:-1])
        return [part.reshape(each.shape) for part, each in zip(parts, self._vectors, strict=True)]

    def by_corner(self) -> Floats:
        """By point: for a corner, what the best node earns there."""
        best = np.full(self.graph.point_count, -np.inf)
        for pool, vectors in zip(self.graph.pools, self._vectors, strict=True):
            best[pool.states] = np.maximum(best[pool.states], vectors.max(axis=0))
        return np.where(best > -np.inf, best, -self.process.magnitude)

    def _successors(self, action: Integers, tables: list[Floats]) -> Integers:
        """By node and observation, the node whose vector in `tables` suits the belief then."""
        graph, process, action_count = self.graph, self.process, self.process.action_count
        successor = np.zeros((graph.point_count, process.observation_count), np.int64)
        blind, first = np.zeros((action_count, process.observation_count), np.int64), 0
        for pool, vectors in zip(graph.pools, tables, strict=True):
            edges = pool.edges
            blind[:, pool.observations] = first + np.arange(action_count)[:, None]
            point, taken = np.divmod(edges.pair, action_count)
            rows = np.flatnonzero(taken == action[point])
            # What a point cannot observe, other beliefs that use its node may.
            typical = process.seen[:, pool.states][:, :, pool.observations].sum(axis=0).T
            best = _best(np.r_[typical, edges.belief[rows]], vectors)[0]
            fallback, node = np.split(best, [len(typical)])
            own = action_count + np.searchsorted(pool.points, edges.link[rows])
            successor[:, pool.observations] = first + fallback
            node = np.where(edges.link[rows] == NO_POINT, node, own)
            successor[point[rows], edges.observation[rows]] = first + node
            first += len(vectors)
        return np.concatenate([np.r_[blind, successor[pool.points]] for pool in graph.pools])

    def _plan(self, chosen: Integers, tables: list[Floats]) -> PolicyGraph:
        """The plan in which the points take these actions, and the nodes have these vectors."""
        blind, successor = np.arange(self.process.action_count), self._successors(chosen, tables)
        action = np.concatenate([np.r_[blind, chosen[pool.points]] for pool in self.graph.pools])
        sizes = np.concatenate([np.full(len(each), each.shape[1]) for each in tables])
        first_value = np.cumsum(sizes) - sizes
        groups, first = [], 0
        for steps, vectors in zip(self._steps, tables, strict=True):
            for taken, step in enumerate(steps):
                nodes = first + np.flatnonzero(action[first : first + len(vectors)] == taken)
                own = first_value[nodes, None] + np.arange(vectors.shape[1])
                if len(nodes):
                    groups.append(_Group(step, own, step.needed(first_value, successor[nodes])))
            first += len(vectors)
        values = np.concatenate([vectors.ravel() for vectors in tables])
        return PolicyGraph(action, successor, groups, first_value, values)


def proven(
    graph: BeliefGraph, plan: PolicyGraph, precision: float, must_stop: Callable[[], bool]
) -> Controller:
    """The nodes that the start leads to, with values in every state that they surely earn."""
    process = graph.process
    successor = np.where(process.seen.sum(axis=1)[plan.action] > 0, plan.successor, NO_NODE)
    nodes, renumbered = reachable(successor, len(successor) - 1)
    sizes = np.diff(plan.first_value, append=len(plan.values))
    kept = np.repeat(np.isin(np.arange(len(successor)), nodes), sizes)
    groups = []
    for step, own, needed in plan.groups:
        if len(rows := np.flatnonzero(kept.take(own[:, 0]))):
            groups.append(_Group(step, own[rows], needed[rows]))
    plan = plan._replace(groups=groups)
    while True:
        before, plan = plan.values, plan.swept()
        changes = np.compress(kept, plan.values - before)
        if process.is_settled(changes, precision) or must_stop():
            break
    sure = plan.values + process.floor(changes)
    vectors = np.empty((len(nodes), process.state_count))
    everywhere = np.arange(process.state_count)
    for action in range(process.action_count):
        step = _Transition(graph, everywhere, action)
        rows = np.flatnonzero(plan.action[nodes] == action)
        for some in chunks(len(rows), len(step.observation)):
            needed = step.needed(plan.first_value, successor[nodes[rows[some]]])
            vectors[rows[some]] = step.backed_up(sure.take(needed)) - 2 * process.allowance
    return Controller(process.offered[plan.action[nodes]], renumbered, vectors).merged()


def _best(beliefs: Floats, vectors: Floats) -> tuple[Integers, Floats]:
    """Each belief's best vector, and its value."""
    best, distinct = np.zeros(len(beliefs), np.int64), distinct_rows(vectors)[0]
    table = vectors[distinct].T
    for rows in chunks(len(beliefs), len(distinct)):
        best[rows] = distinct[(beliefs[rows] @ table).argmax(axis=1)]
    return best, np.einsum("es,es->e", beliefs, vectors[best])
