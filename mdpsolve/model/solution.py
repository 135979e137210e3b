"""An answer, with what is proven about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask, as_floats

# The version of results as JSON, which are also policy files.
SCHEMA = 1


class Status(StrEnum):
    CONVERGED = "converged"
    TRUNCATED = "truncated"
    NOT_CONVERGED = "not-converged"


class Progress(NamedTuple):
    """One iteration: the bound so far, the largest change of a value, and the actions switched."""

    iteration: int
    error_bound: float
    change: float
    switched: int
    seconds: float


class PairValues(NamedTuple):
    """Each pair's Q-value, and whether the bound leaves it a chance of being optimal."""

    q: Floats
    tied: Mask


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """Values in the user's units, each within its entry of `error_bounds`, and a policy.

    Under average reward the bound covers `gains`, and `values` is the policy's bias. Under a
    horizon, `values` and `policy` are those of the first step.
    """

    model: Model
    method: str
    status: Status
    values: Floats
    # The chosen pair (a row of `model.rows`) in each state; -1 if terminal.
    pairs: Integers
    error_bounds: Floats
    iterations: int
    seconds: float
    pair_values: Callable[[], PairValues]
    relative_error_bound: float | None = None
    gains: Floats | None = None
    # The position of the chosen pair among its state's, by step and state.
    stage_choices: Integers | None = None
    # What a reader should know: which loops are infinite, or why the run stopped short.
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Solution by {self.method}: {self.status}, error bound {self.error_bound:.2g}>"

    @cached_property
    def error_bound(self) -> float:
        """The largest of the states' bounds."""
        return float(self.error_bounds.max())

    @cached_property
    def tightest_bounds(self) -> Floats:
        """`error_bounds`, or what the relative bound proves where that is less."""
        relative = self.relative_error_bound
        if relative is None or not relative < 0.5:
            return self.error_bounds
        sizes = np.where(np.isfinite(self.proven), np.abs(self.proven), 0.0)
        return np.minimum(self.error_bounds, relative / (1 - relative) * sizes)

    @property
    def start_error_bound(self) -> float:
        """The bound of `start_value` or, under average reward, of `gain`."""
        start = self.model.start
        return (
            self.error_bound
            if start is None
            else mean_bound(start, self.proven, self.tightest_bounds)
        )

    @cached_property
    def q_error_bounds(self) -> Floats:
        """The bound of each Q-value, from those of the states that it leads to."""
        model, rows = self.model, self.model.rows
        if model.average or not rows.pair_count:
            return np.full(rows.pair_count, np.inf)
        first = rows.first_entry[:-1].astype(np.int64)
        rounding = model.rounding + (int(np.diff(rows.first_entry).max()) + 4) * ROUNDOFF
        sizes = np.where(np.isfinite(self.values), np.abs(self.values), 0.0)
        doubt = self.tightest_bounds + rounding * sizes
        later = np.add.reduceat(rows.probability * doubt[rows.successor], first)
        own = rounding * np.abs(rows.reward) + rows.reward_errors() + rows.by_pair(doubt)
        return as_floats(np.where(np.isfinite(rows.reward), own + later, 0.0))

    @cached_property
    def policy(self) -> Integers:
        """The chosen action in each state, as a position in `model.actions`; -1 if terminal."""
        return self.model.actions_of(self.pairs)

    @cached_property
    def stage_pairs(self) -> Integers | None:
        """With a horizon, the chosen pair by step (first step first) and state."""
        return None if self.stage_choices is None else self.pairs_at(slice(None))

    @cached_property
    def stages(self) -> Integers | None:
        """With a horizon, a policy for each step, first step first."""
        return None if self.stage_pairs is None else self.model.actions_of(self.stage_pairs)

    @cached_property
    def _pair_values(self) -> PairValues:
        return self.pair_values()

    @property
    def q(self) -> Floats:
        """The Q-value of each pair. `model.rows.pairs_of(state)` says which are a state's."""
        return self._pair_values.q

    @property
    def tied(self) -> Mask:
        """For each pair, whether the bound leaves it a chance of being optimal."""
        return self._pair_values.tied

    @property
    def proven(self) -> Floats:
        """What `error_bound` covers: the gains under average reward, else the values."""
        return self.values if self.gains is None else self.gains

    @property
    def start_value(self) -> float | None:
        """The value expected from the model's start, if it has one."""
        return self._at_start(self.values)

    @property
    def gain(self) -> float | None:
        """The gain that all states share, else the start's."""
        if self.gains is None:
            return None
        shared = self.gains.min() == self.gains.max()
        return float(self.gains[0]) if shared else self._at_start(self.gains)

    def pairs_at(self, step: int | slice, states: Integers | slice = slice(None)) -> Integers:
        """The chosen pair of each state at a step, counted from 0."""
        pairs = self.pairs[states]
        if self.stage_choices is None:
            return pairs
        first = self.model.rows.first_pair[:-1][states].astype(np.int64)
        return np.where(pairs < 0, -1, first + self.stage_choices[step, states])

    def as_policy(self) -> Policy:
        """The chosen actions, for `evaluate` and `simulate`."""
        stages = self.stage_pairs
        return Policy.of_pairs(self.model, self.pairs if stages is None else stages)

    def _at_start(self, numbers: Floats) -> float | None:
        start = self.model.start
        if start is None:
            return None
        possible = start > 0
        with np.errstate(invalid="ignore"):
            mean = float(np.sum(start[possible] * numbers[possible]))
        return None if np.isnan(mean) else mean


def mean_bound(weights: Floats, numbers: Floats, bounds: Floats) -> float:
    """The bound of a weighted mean of numbers, each within its own bound."""
    possible = (weights > 0) & np.isfinite(numbers)
    weights, sizes = weights[possible], np.abs(numbers[possible])
    rounding = 0.0 if np.all(weights == 1) else (np.log2(len(weights)) + 32) * ROUNDOFF
    return float(np.sum(weights * (bounds[possible] + rounding * sizes)) * (1 + rounding))


class NotConverged(RuntimeError):
    """The tolerance was not reached. `solution` is the best answer so far, with its true bound."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self.solution = solution

    def __str__(self) -> str:
        return "; ".join(
            [f"the error bound is {self.solution.error_bound:.2g}", *self.solution.notes]
        )


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a solve. `solution` is the best answer so far, with its true bound."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self.solution = solution
