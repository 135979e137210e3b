"""A Markov decision process: its states, actions, transitions and rewards."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.timing import TimedDraws, Timing
from mdpsolve.model.transitions import Storage, Stored
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Integers, Mask, as_floats
from mdpsolve.numerics.communicator import Size
from mdpsolve.numerics.rows import Rows
from mdpsolve.support.errors import InputError, TooLarge
from mdpsolve.support.names import Names

if TYPE_CHECKING:
    from mdpsolve.model.implicit import Implicit, StepRows, TimedImplicit, Timeline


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
    states. Under `time`, what takes no step is that of the first.
    """

    transitions: Stored | Implicit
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
    # Only a process in continuous time has one. If that is implicit, its arrays are empty.
    timing: Timing | None = None
    # A process that changes from step to step has one, and is implicit.
    time: Timeline | None = None

    @property
    def implicit(self) -> Implicit | None:
        """Its transitions, if they are not stored."""
        return None if isinstance(self.transitions, Stored) else self.transitions

    @property
    def timed_implicit(self) -> TimedImplicit:
        assert self.timing and self.implicit
        return cast("TimedImplicit", self.implicit)

    def timed_pair(self, state: int, action: int) -> tuple[Rows, Timing]:
        """The row of an allowed pair in continuous time, and its timing."""
        given = np.array([state]), 0, np.array([action])
        if isinstance(stored := self.transitions, Stored):
            pair = int(stored.lists.find(*given[::2])[0])
            timing = self.timing and self.timing.of_pair(stored.rows, pair)
            stored = stored.rows_of(*given)
        else:
            stored, _, _, timing = self.timed_implicit.built(*given)
        assert timing
        return stored.rows, timing

    @property
    def rows(self) -> Rows:
        return held(self.transitions).rows

    @property
    def pair_action(self) -> NDArray[np.int32]:
        """Each pair's position in `actions`, which rises within a state."""
        return held(self.transitions).pair_action

    @property
    def terminal(self) -> Mask:
        """Which states have no actions."""
        return self.transitions.terminal_at(0)

    @property
    def size(self) -> Size:
        """The states, pairs and transitions of one step. If implicit, they are estimates."""
        return self.transitions.size

    @cached_property
    def most_actions(self) -> int:
        """No state has more. It is at least 1, and says how many states to ask about at once."""
        most = len(self.actions) if self.implicit else np.diff(self.rows.first_pair).max()
        return max(int(most), 1)

    def with_rows(self, rows: Rows, pair_action: Integers | None = None, **fields: Any) -> Self:
        """The process with other rows, other actions for their pairs, and these other fields."""
        actions = self.pair_action if pair_action is None else np.asarray(pair_action, np.int32)
        return replace(self, transitions=Stored(rows, actions), **fields)

    def stored(self, what: str = "storing the rows") -> Self:
        """The process with its rows, which are built now if they fit. `what` needs them."""
        if self.time:
            cause = f"{what} needs a model that is the same at every step, but this has 'time'"
            fix = f"make {self.time.name} a variable that counts the steps, and give a horizon"
            raise InputError(cause, fix)
        self.require_room(what)
        return replace(self, **self.implicit.stored()) if self.implicit else self

    def require_room(self, what: str) -> None:
        """Refuse `what`, which needs one step's rows, if those would not fit."""
        if self.implicit and (error := self.implicit.why_not_stored):
            cause, fix, file, line = error.faults[0]
            raise TooLarge(f"{what} needs the whole matrix, and for that {cause}", fix, file, line)

    @property
    def storage(self) -> Storage:
        return Storage.STAGED if self.implicit and self.implicit.is_staged else Storage.MATRIX

    def of_step(self, step: int, built: StepRows | None = None) -> Self:
        """The stored process of one step of an implicit one. Its rows may be `built` already."""
        assert self.implicit
        stored, rounding, _, timing = built or self.implicit.stepper(np.arange(len(self.states)))(
            step
        )
        ends = self.terminal_value_at(step)
        return replace(
            self,
            transitions=stored,
            rounding=rounding,
            terminal_value=ends,
            time=None,
            timing=timing,
        )

    def terminal_value_at(self, step: int) -> Floats:
        return self.implicit.terminal_value_at(step) if self.implicit else self.terminal_value

    def step_name(self, step: int) -> str:
        """Such as age=25, or else step 1."""
        return self.time.steps[step] if self.time else f"step {step + 1}"

    @property
    def pays(self) -> bool:
        """Whether any step earns or costs anything."""
        return bool(self.transitions.pays or (self.timing and self.timing.reward_rate.any()))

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
        weights = ~self.terminal | self.terminal.all()
        return as_floats(weights / weights.sum())

    def dead_ends(self, step: int = 0, taken: Integers | None = None) -> Mask:
        """The states in which every action is ruled out. A policy's actions speed the search."""
        return self.transitions.dead_ends(np.arange(len(self.states)), step, taken)

    def values_at_horizon(self) -> Floats:
        """What each state is worth when no step is left."""
        final = 0.0 if self.final_value is None else self.final_value
        last = len(self.time.steps) - 1 if self.time else 0
        return np.where(self.transitions.terminal_at(last), self.terminal_value_at(last), final)

    def outcomes(self) -> Outcomes:
        """The table to draw steps from. A rule spec draws with `rules.draw` instead."""
        if self.unmerged:
            return self.unmerged()
        rows = self.rows
        reward = np.repeat(rows.reward, np.diff(rows.first_entry))
        return Outcomes(rows.first_entry, rows.successor, rows.probability, reward)


def held(transitions: Stored | Implicit) -> Stored:
    """The stored transitions. Asking for those of an implicit process may build them."""
    if isinstance(transitions, Stored):
        return transitions
    if lent := transitions.lent():
        return lent
    fix = "ask by state, with solution.pair_table or check; or, without 'time', use model.stored()"
    raise InputError("the model's rows are not stored, so it has no arrays by pair", fix)


AnyProcess = TypeVar("AnyProcess", bound=Process)
