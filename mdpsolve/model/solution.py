"""An answer, with what is proven about it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask

# The version of results as JSON, which are also policy files.
SCHEMA = 1


class Status(StrEnum):
    CONVERGED = "converged"
    TRUNCATED = "truncated"
    NOT_CONVERGED = "not-converged"


class Stop(Enum):
    """Why an iteration ended, as a note for the user."""

    REACHED = "the tolerance was reached"
    STALLED = "rounding prevents a smaller bound"
    SLOW = "the bound has stopped falling"
    ITERATIONS = "stopped at the iteration limit"
    TIME = "stopped at the time limit"
    INTERRUPTED = "interrupted"

    @property
    def cut_short(self) -> bool:
        return self in (Stop.ITERATIONS, Stop.TIME, Stop.INTERRUPTED)


class Progress(NamedTuple):
    """One iteration: the bound so far, the largest change of a value, and the actions switched."""

    iteration: int
    error_bound: float
    change: float
    switched: int
    seconds: float


class PairValues(NamedTuple):
    """Each pair's Q-value, whether the bounds leave it a chance of being optimal, and its bound."""

    q: Floats
    tied: Mask
    error_bounds: Floats | float = np.inf


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """How a solve went, whether the model's states are seen or hidden."""

    model: Model
    method: str
    status: Status
    iterations: int
    seconds: float
    stop: Stop = Stop.REACHED
    # What a reader should know: which loops are infinite, or why the run stopped short.
    notes: tuple[str, ...] = ()

    def or_raise(self, strict: bool) -> Self:
        """Itself, unless Ctrl-C ended the run or, if `strict`, it did not converge."""
        if self.stop is Stop.INTERRUPTED:
            raise Interrupted(self)
        if strict and self.status == Status.NOT_CONVERGED:
            raise NotConverged(self)
        return self


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Result):
    """Values in the user's units, each within its entry of `error_bounds`, and a policy.

    Under average reward the bounds cover `gains`, and `values` is the policy's bias. Under a
    horizon, `values` and `policy` are those of the first step.
    """

    values: Floats
    error_bounds: Floats
    chosen: Policy
    pair_values: Callable[[], PairValues]
    relative_error_bound: float | None = None
    gains: Floats | None = None

    def __repr__(self) -> str:
        return f"<Solution by {self.method}: {self.status}, error bound {self.error_bound:.2g}>"

    @property
    def pairs(self) -> Integers:
        """The chosen pair (a row of `model.rows`) in each state; -1 if terminal."""
        return self.chosen.pairs

    @cached_property
    def error_bound(self) -> float:
        """The largest of the states' bounds."""
        return float(self.error_bounds.max())

    @property
    def start_error_bound(self) -> float:
        """The bound of `start_value` or, under average reward, of `gain`."""
        start = self.model.start
        return (
            self.error_bound if start is None else mean_bound(start, self.proven, self.error_bounds)
        )

    @cached_property
    def policy(self) -> Integers:
        """The chosen action in each state, as a position in `model.actions`; -1 if terminal."""
        return self.model.actions_of(self.pairs)

    @cached_property
    def stages(self) -> Integers | None:
        """With a horizon, a policy for each step, first step first."""
        chosen = self.chosen
        return self.model.actions_of(chosen.pairs_at(slice(None))) if chosen.staged else None

    @cached_property
    def _pair_values(self) -> PairValues:
        return self.pair_values()

    @property
    def q(self) -> Floats:
        """The Q-value of each pair. `model.rows.pairs_of(state)` says which are a state's."""
        return self._pair_values.q

    @property
    def q_error_bounds(self) -> Floats:
        """The bound of each Q-value."""
        return np.broadcast_to(self._pair_values.error_bounds, len(self.q))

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

    def __init__(self, solution: Result) -> None:
        super().__init__(solution)
        # A BeliefSolution, if the model has observations.
        self.solution: Solution | Any = solution

    def __str__(self) -> str:
        return "; ".join(
            [f"the error bound is {self.solution.error_bound:.2g}", *self.solution.notes]
        )


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a solve. `solution` is the best answer so far, with its true bound."""

    def __init__(self, solution: Result) -> None:
        super().__init__(solution)
        # A BeliefSolution, if the model has observations.
        self.solution: Solution | Any = solution
