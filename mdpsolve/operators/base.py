"""The Bellman operator, as solvers see it.

    Q(s, a) = r(s, a) + discount * sum over s' of P(s' | s, a) V(s')
    (T V)(s) = max over a of Q(s, a)

A terminal state has no pairs, and T leaves its value alone. Q - V is a pair's advantage, and
T V - V is the Bellman residual. See Puterman, Markov Decision Processes (1994), chapter 6.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mdpsolve.model.policy import Policy
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Integers, Mask
from mdpsolve.numerics.communicator import SERIAL, Communicator, Size
from mdpsolve.numerics.graphs import Graph
from mdpsolve.numerics.linear import Goal, Solved
from mdpsolve.numerics.pairs import PairIndex
from mdpsolve.numerics.rows import Rows

# Leaves room below float64's 1.8e308 for the sums that a backup makes.
MAX_VALUE = 1e305
TOO_LARGE = ("the values are too large for float64", "scale the rewards down")
# Up to this size, solving to rounding level takes a fraction of a second, and is done unasked.
_SMALL_STATES, _SMALL_ENTRIES = 10_000, 2_000_000


class Backup(NamedTuple):
    """What one application of T showed."""

    # The least residual of a chosen pair, and the greatest of any pair.
    low: float
    high: float
    # The least and greatest T V.
    least: float
    most: float
    # The number of states whose choice changed.
    switched: int
    # How far rounding, the model's own included, may have moved any state's result.
    rounding_error: float

    @property
    def largest_residual(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def magnitude(self) -> float:
        """The largest |T V|."""
        return max(abs(self.least), abs(self.most))


class Cycle(NamedTuple):
    """The states that a sweep in place meets last. `period` is 0 unless the clock goes round."""

    states: Indices
    period: int


class PolicySweep(Protocol):
    def __call__(
        self, vector: Floats, origin: float, result: Floats, total: Floats
    ) -> tuple[float, float]:
        """Set `result` to discount * P (vector - origin), add it to any `total`; give its range."""


class BellmanOperator(ABC):
    """T for one process and discount. A `choice` gives each state's pair, counted within the state.

    Rewards are always maximised. Whatever a method returns is the same on every rank of
    `comm`, or else is that rank's share of an array.
    """

    discount: float
    # If not, it lacks every member that has or gives something for each pair.
    has_pairs = True
    pairs: PairIndex
    # By pair: the reward, and how far it may be off because its terms cancelled.
    reward: Floats
    reward_error: Floats
    # How far the model's numbers may be from the stated ones, relative to their size.
    rounding: float
    size: Size
    comm: Communicator = SERIAL
    # Every transition, if the operator holds them all: graph analysis needs that.
    matrix: Rows | None = None
    # Each pair's action, if the operator has that and its model does not.
    pair_action: Integers | None = None
    # Where they depend on the time: this step's values of terminal states, which T does not set.
    terminal_values: Floats | None = None

    @property
    @abstractmethod
    def has_terminals(self) -> bool:
        """Whether any state is terminal. If none is, T (V + c) = T V + discount * c."""

    @abstractmethod
    def back_up(
        self, values: Floats, result: Floats, choice: Indices, margin: float, *, as_residual: bool
    ) -> Backup:
        """Write T V - V, or else T V, into `result`, and the greedy pairs into `choice`.

        A later pair displaces an earlier one only if it is better by more than `margin`.
        """

    @abstractmethod
    def restart(self, exhaustive: bool = False) -> None:
        """Forget earlier backups, as when `choice` is changed from outside.

        If `exhaustive`, later ones compute each pair's Q-value from its own row.
        """

    @abstractmethod
    def back_up_in_place(self, values: Floats, gains: Floats, backwards: bool = False) -> None:
        """A Gauss-Seidel sweep, with each state's rewards less its gain if there are `gains`."""

    @abstractmethod
    def policy_sweep(self, choice: Indices) -> PolicySweep:
        """The linear part of a policy's own operator. It holds until `choice` changes."""

    @abstractmethod
    def solve_policy(self, choice: Indices, damping: float, rhs: Floats, goal: Goal) -> Solved:
        """Solve (damping + 1 - discount * P) x = rhs."""

    def advantages(self, values: Floats) -> tuple[Floats, Floats]:
        """Each pair's Q - V, and a bound on the error that all rounding leaves in it."""
        raise NotImplementedError

    def action_values(self, values: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """Each pair's Q, and a bound on its error, given one on each value's. Both may be inf."""
        raise NotImplementedError

    def granularity(self, values: Floats) -> Floats:
        """For each pair, how far its advantage can move if each value moves by one rounding."""
        raise NotImplementedError

    def with_rewards(self, reward: Floats, kept: Mask | None = None) -> BellmanOperator:
        """The operator of the same transitions under other, exact rewards; of these pairs alone."""
        raise NotImplementedError

    def with_matrix(self, matrix: Rows) -> BellmanOperator:
        """The operator of other transitions and rewards, under the same discount."""
        raise NotImplementedError

    @abstractmethod
    def with_discount(self, discount: float) -> Self:
        """The operator of the same transitions and rewards, under another discount."""

    @abstractmethod
    def following(self, policy: Policy, step: int) -> BellmanOperator:
        """The operator of what a policy of the model does at a step, counted from 0."""

    def at_step(self, step: int) -> BellmanOperator:
        """The operator of a step of the horizon. It holds until another is asked for."""
        return self

    def recorded(self, choice: Indices) -> Integers:
        """A choice as a `Policy` of the model holds it: as actions, if the model is implicit."""
        return choice

    @property
    def choice_type(self) -> np.dtype[Any]:
        """The smallest that holds what is `recorded`."""
        return np.min_scalar_type(int(np.diff(self.pairs.first_pair).max()))

    @property
    def may_have_dead_ends(self) -> bool:
        """Whether any state may have every action ruled out, at any step."""
        return bool(self.comm.max(self.reward.min(initial=0.0) == -np.inf)[0])

    def without_signs(self, kept: Mask | None) -> BellmanOperator:
        """As `with_rewards`, if every reward, and every term of one, were positive."""
        return self.with_rewards(reward_sizes(self.reward, self.reward_error, self.rounding), kept)

    @property
    def backup_work(self) -> float:
        """What a backup costs, in sweeps of one policy."""
        return 1 + self.size.pairs / self.size.states

    @property
    def diameter(self) -> int:
        """About the most backups that a change may take to cross the model."""
        return self.size.states

    @property
    def cycle(self) -> Cycle | None:
        """If the operator knows of a clock, backwards through whose turns it sweeps in place."""
        return None

    def without_doomed(self) -> tuple[BellmanOperator, Mask]:
        """The operator in which states that cannot avoid a dead end are terminal; and those states.

        Where there are pairs, graph analysis finds them instead.
        """
        raise NotImplementedError

    @property
    def is_small(self) -> bool:
        return self.size.states <= _SMALL_STATES and self.size.entries <= _SMALL_ENTRIES

    def terminal_errors(self, values: Floats) -> Floats:
        """How far each terminal value may be from the stated one; 0 in other states."""
        return min(self.rounding, 4 * ROUNDOFF) * np.where(self.terminal, abs(values), 0.0)

    @property
    def terminal(self) -> Mask:
        """Which states have no pairs."""
        return self.pairs.terminal()

    @cached_property
    def graph(self) -> Graph:
        """What a policy can bring about or avoid, whatever the probabilities are."""
        return Graph(self.require_matrix())

    def require_matrix(self) -> Rows:
        assert self.matrix is not None, "the caller checks that the question fits the operator"
        return self.matrix


def reward_sizes(reward: Floats, error: Floats, rounding: float) -> Floats:
    """A reward's error is a few times the model's rounding of the terms that cancelled in it."""
    sizes: Floats = np.abs(reward) + error / (8 * rounding)
    sizes[np.isinf(sizes)] = 0.0
    return sizes
