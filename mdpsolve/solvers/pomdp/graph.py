"""The beliefs that a search has chosen (points), and those one step beyond them (edges).

After an observation, a belief lies within the states that can give that observation. Observations
with the same such states share a pool, which holds its beliefs as dense rows over those states
alone. Points are numbered across the pools, after the corners: the beliefs sure of one state.
"""

from typing import Self

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.solvers.pomdp.process import HiddenProcess

# Up to this many states, a belief is split among points by a linear program; else it uses one.
MAX_SIMPLEX_STATES = 16
NO_POINT = -1

# Beliefs this close differ only by rounding.
_SAME_BELIEF = 2.0**-44


class Edges:
    """A row for each point, action and observation that can follow them."""

    def __init__(self, pair: Integers, observation: Integers, belief: Floats) -> None:
        count, size = belief.shape
        # point * actions + action
        self.pair, self.observation = pair, observation
        # The next belief, times the probability of the observation.
        self.belief = belief
        # The point that is this belief, if there is one.
        self.link = np.full(count, NO_POINT)
        # The belief as amounts of some points, and a rest by state. `slack` covers any excess.
        shape = count, size if size <= MAX_SIMPLEX_STATES else 1
        self.parts, self.amounts = np.zeros(shape, np.int64), np.zeros(shape)
        self.rest, self.slack = belief, np.zeros(count)

    def __len__(self) -> int:
        return len(self.pair)

    def extend(self, more: Self) -> None:
        for name, column in vars(more).items():
            setattr(self, name, np.concatenate([getattr(self, name), column]))


class Pool:
    def __init__(self, states: Integers, observations: Integers) -> None:
        self.states, self.observations = states, observations
        self.points: Integers = np.zeros(0, np.int64)
        self.beliefs: Floats = np.zeros((0, len(states)))
        self.edges = Edges(self.points, self.points, self.beliefs)
        self.known: dict[bytes, int] = {}


class BeliefGraph:
    """The start is the point `root`, alone in the last pool. No edge leads to that pool."""

    def __init__(self, process: HiddenProcess) -> None:
        self.process = process
        supports, which = np.unique(process.seen.any(axis=0).T, axis=0, return_inverse=True)
        self.pools = [
            Pool(np.flatnonzero(support), np.flatnonzero(which.ravel() == number))
            for number, support in enumerate(supports)
            if support.any()
        ]
        # Each state's position in the pool of each observation.
        self.position = np.cumsum(supports, axis=1)[which.ravel()] - 1
        self.root = self.point_count = process.state_count
        # Each point's expected reward for each action, and whether its edges are there.
        self.reward = process.reward.T.copy()
        self.expanded = np.zeros(self.root, bool)
        self.pools.append(start := Pool(np.flatnonzero(process.start), np.zeros(0, np.int64)))
        self.add(start, process.start[None, start.states])

    @property
    def cells(self) -> int:
        """The size of the edges' beliefs, which sets the time of a sweep and the memory."""
        return sum(pool.edges.belief.size + 8 * len(pool.edges) for pool in self.pools)

    def add(self, pool: Pool, beliefs: Floats) -> Integers:
        """The point of each of these beliefs, made if it is new. `expand` must follow."""
        beliefs = beliefs / beliefs.sum(axis=1, keepdims=True)
        points, fresh = [], []
        for row, key in enumerate(np.rint(beliefs / _SAME_BELIEF)):
            points.append(pool.known.setdefault(key.tobytes(), self.point_count))
            if points[-1] == self.point_count:
                fresh.append(row)
                self.point_count += 1
        pool.points = np.append(pool.points, np.array(points, np.int64)[fresh])
        pool.beliefs = np.concatenate([pool.beliefs, beliefs[fresh]])
        return np.array(points, np.int64)

    def expand(self, corners: Integers) -> None:
        """Make the edges of the new points, and of these corners."""
        process, first = self.process, len(self.reward)
        points = np.append(np.arange(first, self.point_count), corners)
        beliefs = np.zeros((len(points), process.state_count))
        beliefs[np.arange(len(points) - len(corners), len(points)), corners] = 1.0
        for pool in self.pools:
            new = pool.points >= first
            beliefs[np.ix_(pool.points[new] - first, pool.states)] = pool.beliefs[new]
        added = self.point_count - first
        self.reward = np.concatenate([self.reward, beliefs[:added] @ process.reward.T])
        self.expanded = np.append(self.expanded, np.ones(added, bool))
        self.expanded[corners] = True
        predicted = np.stack([beliefs @ moves for moves in process.moves], axis=1)
        for pool in self.pools[:-1]:
            seen = process.seen[:, pool.states][:, :, pool.observations].transpose(0, 2, 1)
            arriving = predicted[:, :, pool.states]
            point, action, kind = np.nonzero(np.einsum("pas,aos->pao", arriving, seen))
            pair = points[point] * process.action_count + action
            joint = arriving[point, action] * seen[action, kind]
            pool.edges.extend(Edges(pair, pool.observations[kind], joint))

    def backed_up(self, worth: list[Floats]) -> Floats:
        """Values by point and action, from the worth of each pool's edges."""
        pair = np.concatenate([pool.edges.pair for pool in self.pools])
        later = np.bincount(pair, np.concatenate(worth), self.reward.size)
        return self.reward + self.process.discount * later.reshape(self.reward.shape)
