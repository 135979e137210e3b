"""A Markov decision process: its states, actions, transitions and rewards."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.timing import Timing
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Integers, Mask, as_floats
from mdpsolve.numerics.rows import Rows
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import Names


class Outcomes(NamedTuple):
    """Each pair's outcomes before they were merged, with their own rewards (costs negated)."""

    first_entry: Indices
    successor: Indices
    probability: Floats
    reward: Floats


class Means(NamedTuple):
    """A mean for each pair, right to a relative `rounding` and, where terms cancel, to `noise`."""

    value: Floats
    rounding: float
    noise: Floats


class TimedDraws(NamedTuple):
    """One step of each of some pairs, with costs negated."""

    successor: Integers
    reward: Floats
    duration: Floats
    reward_rate: Floats


class Rules(Protocol):
    """What a rule spec can answer beyond its compiled rows."""

    def draw(self, pairs: Integers, generator: np.random.Generator) -> tuple[Integers, Floats]:
        """A next state and a reward (costs negated) for each of these pairs, drawn afresh."""

    def draw_timed(self, pairs: Integers, generator: np.random.Generator) -> TimedDraws:
        """Likewise, with the duration and the reward rate that the same draws give."""

    def mean(self, formula: str) -> Means:
        """The expected value of a formula for each pair; over its time, if that is drawn."""


class Observations(NamedTuple):
    """What makes a model a POMDP: probability[action, arrival state, observation]."""

    names: Names
    probability: Floats


class Layout(NamedTuple):
    """A grid's map: each cell's symbol as typed, and its state (-1 for a wall or a goto cell)."""

    symbol: NDArray[np.str_]
    state: NDArray[np.int32]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Process:
    """Every reward in here is to be maximised: a model of costs holds them negated.

    `terminal_value` and `final_value` have an entry for each state; the first is 0 but in terminal
    states. `pair_action` gives each pair's position in `actions`, and rises within a state.
    """

    rows: Rows
    pair_action: NDArray[np.int32]
    states: Names
    actions: Names
    terminal_value: Floats
    final_value: Floats | None = None
    start: Floats | None = None
    # How far a stored probability or reward may be from the stated one, relative to its size.
    rounding: float = 4 * ROUNDOFF
    labels: Mapping[str, Mask] = field(default_factory=dict)
    layout: Layout | None = None
    observations: Observations | None = None
    rules: Rules | None = None
    # Builds the unmerged outcomes, where a reward depends on the outcome. Only sampling needs them.
    # With durations, they are the rows' own entries.
    unmerged: Callable[[], Outcomes] | None = None
    # Only a process in continuous time has one.
    timing: Timing | None = None

    @property
    def pays(self) -> bool:
        """Whether any step earns or costs anything."""
        return bool(self.rows.reward.any() or (self.timing and self.timing.reward_rate.any()))

    def require_equal_steps(self, what: str, fix: str) -> None:
        """Refuse a process in continuous time, whose timing `what` would pass over."""
        if self.timing:
            stated = "rates" if self.timing.exponential else "durations"
            raise InputError(f"{what} needs steps of equal length, but the model has {stated}", fix)

    @property
    def reward_noise(self) -> float:
        """The most that any reward may be off because its terms cancelled."""
        return float(self.rows.reward_error.max(initial=0.0))

    def start_or_anywhere(self) -> Floats:
        """The probability of starting in each state: as stated, else alike in all that act."""
        if self.start is not None:
            return self.start
        weights = ~self.rows.terminal() | (self.rows.pair_count == 0)
        return as_floats(weights / weights.sum())

    def dead_ends(self) -> Mask:
        """The states in which every action is ruled out."""
        dead = np.zeros(self.rows.state_count, np.bool_)
        pairs = np.flatnonzero(self.rows.reward == -np.inf)
        dead[np.searchsorted(self.rows.first_pair, pairs, "right") - 1] = True
        return dead

    def values_at_horizon(self) -> Floats:
        """What each state is worth when no step is left."""
        final = 0.0 if self.final_value is None else self.final_value
        return np.where(self.rows.terminal(), self.terminal_value, final)

    def actions_of(self, pairs: Integers) -> Integers:
        """Each pair's action; -1 for -1, which stands for the pair of a terminal state."""
        if not self.rows.pair_count:
            return np.full(pairs.shape, -1, np.int32)
        return np.where(pairs < 0, np.int32(-1), self.pair_action[pairs])

    def outcomes(self) -> Outcomes:
        """The table to draw steps from. A rule spec draws with `rules.draw` instead."""
        if self.unmerged:
            return self.unmerged()
        rows = self.rows
        reward = np.repeat(rows.reward, np.diff(rows.first_entry))
        return Outcomes(rows.first_entry, rows.successor, rows.probability, reward)


AnyProcess = TypeVar("AnyProcess", bound=Process)
