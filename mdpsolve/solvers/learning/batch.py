"""Least squares on all the steps at once, for linear features or a caller's own approximator.

LSTD (Bradtke and Barto, 1996) solves for the weights w at which

    sum over steps of x(s) (r + discount * x(s') w - x(s) w) = 0

and LSPI (Lagoudakis and Parr, 2003) alternates that with making the policy greedy.

Steps from the same pair have the same prediction, so it is enough to keep their number, their
total reward and how often they led to each state.
"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import spsolve

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.operators.choice import operator_of
from mdpsolve.solvers.learning.records import Environment, Features, Kept
from mdpsolve.support.errors import InputError

# Keeps the equations regular where features overlap, or a policy never ends.
_RIDGE = 1e-10
# LSPI may wander among policies without repeating one; exact policy iteration needs far fewer.
_MAX_POLICIES = 50
# A round of L-BFGS takes up to 20 steps, and so it needs fewer rounds.
_MAX_ROUNDS = {"l-bfgs": 2000, "gradient": 20_000}
# A relative change far below the sampling error of any run.
_SETTLED = 1e-7

_log = logging.getLogger("mdpsolve")


class Approximator(NamedTuple):
    """A differentiable estimate, and the weights to start from.

    Both functions are called with (weights, states, actions): two arrays of positions, but
    `actions` is None when a given policy is valued. `value` returns a number for each state, in
    the model's own units, and `gradient` a row of derivatives by the weights.
    """

    weights: ArrayLike
    value: Callable[[Floats, Integers, Integers | None], ArrayLike]
    gradient: Callable[[Floats, Integers, Integers | None], ArrayLike]


class Fitted(NamedTuple):
    """An estimate for each pair or, where a given policy is valued, each state."""

    numbers: Floats
    weights: Floats
    diverged: bool = False


class Batch:
    """Totals by item: a pair or, where a given policy is valued, a state."""

    def __init__(self, model: Model, env: Environment, by_pair: bool) -> None:
        self._model, self._env, self._by_pair = model, env, by_pair
        self._pairs = operator_of(model).pairs
        states = np.arange(self._pairs.state_count)
        self._states = self._pairs.by_pair(states) if self._by_pair else states
        self._count, self._paid = np.zeros((2, len(self._states)))
        self._moves: Any = csr_array((len(self._states), len(states)))
        self._largest = 0.0

    def add(self, kept: Kept, count: int) -> None:
        """Take in the first `count` steps, each weighted by its importance ratio."""
        env = self._env
        item = (kept.pair if self._by_pair else kept.state)[:count]
        ratio, successor = kept.ratio[:count], kept.successor[:count]
        paid = kept.reward[:count] + env.discount * env.end_value[successor]
        np.add.at(self._count, item, ratio)
        np.add.at(self._paid, item, ratio * paid)
        self._largest = max(self._largest, float(np.abs(paid).max(initial=0.0)))
        onward = ~env.ends[successor]
        moves = (ratio[onward], (item[onward], successor[onward]))
        self._moves += csr_array(moves, shape=self._moves.shape)

    def _followed(self, numbers: Floats) -> Integers:
        """The item whose estimate stands for each state."""
        return self._pairs.best_pairs(numbers) if self._by_pair else self._states

    def linear(self, features: Features) -> Fitted:
        """LSTD: the weights at which the semi-gradient updates cancel. To find a policy, LSPI."""
        model = self._model
        design: Any = csr_array((features.value, features.column, features.first))[self._states]
        if self._by_pair:
            shift = np.repeat(model.pair_action * features.width, np.diff(design.indptr))
            shape = (len(self._states), features.width * len(model.actions))
            design = csr_array((design.data, design.indices + shift, design.indptr), shape=shape)
        gram = design.T @ diags_array(self._count) @ design
        gram += diags_array(np.where(gram.diagonal() > 0, _RIDGE * gram.diagonal(), 1.0))
        onward, paid = model.discount * design.T @ self._moves, design.T @ self._paid
        followed = self._followed(np.zeros(len(self._states)))
        tried: set[bytes] = set()
        while followed.tobytes() not in tried and len(tried) < _MAX_POLICIES:
            tried.add(followed.tobytes())
            weights = np.atleast_1d(spsolve((gram - onward @ design[followed]).tocsc(), paid))
            followed = self._followed(design @ weights)
        return Fitted(design @ weights, weights, not np.isfinite(weights).all())

    def iterated(self, approximator: Approximator, optimizer: str, reach: float) -> Fitted:
        """Fitted value iteration: fix the targets, move the weights towards them, and repeat."""
        model, seen = self._model, self._count > 0
        actions = model.pair_action if self._by_pair else None
        curve = _Curve(approximator, self._states, actions, self._count, model.sign)
        improve = curve.descend if optimizer == "gradient" else curve.minimise
        weights = np.array(approximator.weights, float).ravel()
        numbers = curve.value(weights)
        limit = reach * max(self._largest, np.abs(numbers).max())
        for _ in range(_MAX_ROUNDS[optimizer]):
            ahead = self._moves @ numbers[self._followed(numbers)]
            targets = (self._paid + model.discount * ahead) / np.where(seen, self._count, 1)
            with np.errstate(all="ignore"):
                weights = improve(weights, targets)
                before, numbers = numbers, curve.value(weights)
            if not (size := np.abs(numbers[seen]).max(initial=0.0)) <= limit:
                return Fitted(numbers, weights, True)
            if np.abs(numbers - before)[seen].max(initial=0.0) <= _SETTLED * size:
                break
        else:
            _log.info("the approximator's weights were still moving when fitting stopped")
        return Fitted(numbers, weights)


class _Curve(NamedTuple):
    """An approximator's squared error over the items, by how often each was seen."""

    approximator: Approximator
    states: Integers
    actions: Integers | None
    often: Floats
    sign: float

    def value(self, weights: Floats) -> Floats:
        return self._call("value", weights, self.states.shape)

    def _call(self, name: str, weights: Floats, shape: tuple[int, ...]) -> Floats:
        function = getattr(self.approximator, name)
        result = np.asarray(function(weights, self.states, self.actions), float)
        if result.shape != shape:
            raise InputError(f"the approximator's {name} has the shape {result.shape}, not {shape}")
        signed: Floats = self.sign * result
        return signed

    def _slopes(self, weights: Floats) -> Floats:
        return self._call("gradient", weights, (len(self.states), len(weights)))

    def descend(self, weights: Floats, targets: Floats) -> Floats:
        """One gradient step, of the length that would be best were the approximator linear."""
        slopes, errors = self._slopes(weights), targets - self.value(weights)
        direction = (self.often * errors) @ slopes
        if not (bend := self.often @ (slopes @ direction) ** 2):
            return weights
        step: Floats = direction * (direction @ direction / bend)
        for _ in range(30):
            if self.often @ (targets - self.value(weights + step)) ** 2 <= self.often @ errors**2:
                return weights + step
            step /= 2
        return weights

    def minimise(self, weights: Floats, targets: Floats) -> Floats:
        from scipy.optimize import minimize

        if not (before := self.often @ (targets - self.value(weights)) ** 2):
            return weights

        def loss(trial: Floats) -> tuple[float, Floats]:
            errors = self.value(trial) - targets
            weighted = self.often * errors / before
            return float(weighted @ errors), 2 * weighted @ self._slopes(trial)

        limits: Any = {"maxiter": 20, "gtol": 0.0}
        return np.array(minimize(loss, weights, jac=True, method="L-BFGS-B", options=limits).x)
