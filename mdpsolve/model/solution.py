"""An answer, with what is proven about it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mdpsolve.model.model import Model
from mdpsolve.model.pair_values import HeldPairValues, PairSource, PairTable, PairValues
from mdpsolve.model.policy import Policy
from mdpsolve.model.process import held
from mdpsolve.model.transitions import PAIRS_AT_ONCE, ActionLists, Storage
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask, pointers, ranges
from mdpsolve.support.activity import doing

# The version of results as JSON, which are also policy files.
SCHEMA = 1
# Under a wide bound nearly every pair ties, and a staged model may have too many to list.
_MAX_ROUGH_PAIRS = 5e6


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
    # What the solve used: a staged model builds its matrix for a question that needs it.
    storage: Storage = Storage.MATRIX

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
    # Called once, if anyone asks. Only a stored model's may be whole arrays.
    pair_values: Callable[[], PairValues | PairSource]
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
        return self.actions_at(0)

    @cached_property
    def stages(self) -> Integers | None:
        """With a horizon, a policy for each step, first step first."""
        return self.actions_at(slice(None)) if self.chosen.staged else None

    def actions_at(self, step: int | slice, states: Integers | slice = slice(None)) -> Integers:
        """As `policy`, in these states, at a step counted from 0 or at each of some steps."""
        actions = self.chosen.actions_at(step, states)
        if self.model.question.stranded:
            actions[..., self.model.stranded[states]] = -1
        return actions

    def pair_table(self, states: ArrayLike) -> PairTable:
        """The actions of these states at the first step, with their Q-values and ties."""
        states = np.asarray(states, np.int64)
        if np.all(states[1:] > states[:-1]):
            return self._source.table(states)
        rising, position = np.unique(states, return_inverse=True)
        return self._source.table(rising).take(position)

    @cached_property
    def may_tie(self) -> Mask:
        """The states that may have several optimal actions. In others, only the chosen one is."""
        with doing("looking for ties"):
            return self._source.may_tie()

    @property
    def ties_are_worth_listing(self) -> bool:
        rough = self.status == Status.NOT_CONVERGED or self.stop is Stop.INTERRUPTED
        staged = self.storage is Storage.STAGED
        return not (rough and staged and self.model.size.pairs > _MAX_ROUGH_PAIRS)

    def tied_actions(self, states: Integers) -> ActionLists:
        """The actions of these states that may be optimal, the chosen ones included."""
        chosen, asked = self.policy[states], np.flatnonzero(self.may_tie[states])
        counts, found = (chosen >= 0).astype(np.int64), []
        size = max(PAIRS_AT_ONCE // self.model.most_actions, 1)
        for first in range(0, len(asked), size):
            table = self.pair_table(states[some := asked[first : first + size]])
            tied = table.lists.keep(table.tied)
            counts[some] = np.diff(tied.first_pair)
            found.append(tied.action)
        lists = ActionLists(pointers(counts), np.repeat(chosen, counts))
        if found:
            lists.action[ranges(lists.first_pair[asked], counts[asked])] = np.concatenate(found)
        return lists

    @cached_property
    def _source(self) -> PairSource:
        found = self.pair_values()
        if isinstance(found, PairValues):
            return HeldPairValues(held(self.model.transitions).lists, found)
        return found

    @cached_property
    def _pair_values(self) -> PairValues:
        held(self.model.transitions)
        if isinstance(self._source, HeldPairValues):
            return self._source.values
        return PairValues(*self.pair_table(np.arange(len(self.values)))[2:])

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
