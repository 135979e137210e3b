"""Following a controller: in simulated episodes, and through all that can happen."""

from __future__ import annotations

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Integers, Mask, pointers
from mdpsolve.numerics.sampling import Sampler
from mdpsolve.solvers.pomdp.controller import NO_NODE, Controller
from mdpsolve.solvers.pomdp.process import HiddenProcess
from mdpsolve.solvers.pomdp.solution import BeliefSolution
from mdpsolve.support.errors import InputError


class Follower:
    """Chooses for many episodes at once. It uses their states only to draw what they observe."""

    def __init__(self, solution: BeliefSolution) -> None:
        model, controller = solution.model, solution.controller
        if controller is None:
            raise InputError(f"{solution.method} gives no controller to follow", "use auto")
        process = HiddenProcess(model)
        self._first_pair, self._successor = process.pairs.first_pair, controller.successor
        self._action = np.searchsorted(process.offered, controller.action)
        seen = process.seen.reshape(-1, process.observation_count)
        self._observation = np.nonzero(seen)[1]
        self._sampler = Sampler(pointers(np.count_nonzero(seen, axis=1)), seen[seen > 0])
        self._state_count = process.state_count
        self._nodes = np.zeros(0, np.int64)

    def __call__(
        self, episodes: Integers, states: Integers, step: int, generator: np.random.Generator
    ) -> Integers:
        """The pair that each of these episodes takes, now that it has arrived in its state."""
        if step:
            nodes = self._nodes[episodes]
            drawn = self._sampler.draw(self._action[nodes] * self._state_count + states, generator)
            self._nodes[episodes] = self._successor[nodes, self._observation[drawn]]
        else:
            self._nodes = np.zeros(episodes.max() + 1, np.int64)
        pairs: Integers = self._first_pair[states] + self._action[self._nodes[episodes]]
        return pairs


def possible_observations(model: Model, controller: Controller) -> Mask:
    """By node and observation, whether a run from the start can meet it."""
    process = HiddenProcess(model)
    action = np.searchsorted(process.offered, controller.action)
    states = np.zeros(controller.vectors.shape, bool)
    possible = np.zeros(controller.successor.shape, bool)
    states[0], waiting = process.start > 0, {0}
    while waiting:
        node = waiting.pop()
        arrivals = process.successors(states[None, node].astype(float), action[node])[0] > 0
        possible[node] = arrivals.any(axis=1) & (controller.successor[node] != NO_NODE)
        for observation in np.flatnonzero(possible[node]):
            later = controller.successor[node, observation]
            if (arrivals[observation] & ~states[later]).any():
                states[later] |= arrivals[observation]
                waiting.add(later)
    return possible
