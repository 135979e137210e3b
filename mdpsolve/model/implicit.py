"""Transitions that are worked out when they are asked for, with nothing held for each pair."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from mdpsolve.model.timing import Timing
from mdpsolve.model.transitions import Stored, Transitions
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.support.errors import InputError, TooLarge
from mdpsolve.support.names import Names

if TYPE_CHECKING:
    from mdpsolve.model.timing import TimedDraws
    from mdpsolve.numerics.staged.engine import Staging


class Timeline(NamedTuple):
    """A spec's `time`. `steps` has a name such as age=25 for each step."""

    name: str
    steps: Names

    @property
    def values(self) -> list[Any]:
        """Each step's number or text."""
        values: list[Any] = self.steps.columns[self.name].tolist()
        return values

    def label(self, step: int) -> str:
        return self.steps[step].removeprefix(f"{self.name}=")

    def find(self, value: object) -> int | None:
        """The step of a value, which may be written as 30 or as age=30."""
        return self.steps.find(f"{self.name}={str(value).removeprefix(f'{self.name}=')}")

    def require(self, value: object) -> int:
        if (step := self.find(value)) is None:
            fix = f"give one from {self.label(0)} to {self.label(-1)}"
            raise InputError(f"there is no {self.name} '{value}'", fix)
        return step


class StepRows(NamedTuple):
    """Some states' rows at one step, and how far their numbers may be off, relatively."""

    stored: Stored
    rounding: float
    # Whether every step has these same pairs and successors, if not the same rewards.
    lasting: bool = False
    timing: Timing | None = None


class Implicit(Transitions, Protocol):
    # Whether it has a `staging`. If not, it builds one step's rows at a time.
    is_staged: bool

    def staging(self) -> Staging:
        """Its chain of stages, which is built at the first call."""

    @property
    def why_not_stored(self) -> TooLarge | None:
        """None if one step's rows would fit."""

    def lent(self) -> Stored | None:
        """Its rows, for a caller who asks for arrays by pair and left the storage to us."""

    @property
    def may_rule_out(self) -> bool:
        """False if it is sure that no action is ruled out, at any step."""

    @property
    def terminals_vary(self) -> bool:
        """Whether the terminal states, or their values, depend on the time."""

    def terminal_value_at(self, step: int) -> Floats:
        """As `Process.terminal_value`. The horizon itself counts as the last step."""

    def stepper(self, states: Integers) -> Callable[[int], StepRows]:
        """Builds these rising states' rows for one step after another, if they fit."""

    def rows_taking(self, actions: Integers, step: int) -> StepRows:
        """The rows of this action in each state; -1 if terminal."""

    def draw(
        self, states: Integers, actions: Integers, step: int, generator: np.random.Generator
    ) -> tuple[Integers, Floats]:
        """A next state and a reward (costs negated) for each state and its allowed action."""

    def stored(self) -> dict[str, Any]:
        """The fields of the same process with its rows stored, if they fit. Not under `time`."""

    def fingerprint(self) -> str:
        """Text that differs between processes that may differ."""


class Reduction(NamedTuple):
    """Ordinary transitions with a timed process's values under `discount`, or else its gains.

    Each of their steps takes one `tick`. Their bias, times that, is the timed process's.
    """

    transitions: Implicit
    discount: float
    tick: float
    rounding: float


class TimedImplicit(Implicit, Protocol):
    """In continuous time."""

    def reduction(self, discount: float) -> Reduction:
        """For this discount, or for average reward if it is 1."""

    def built(self, states: Integers, step: int, actions: Integers | None = None) -> StepRows:
        """As `rows_of`, with their rounding and their timing."""

    def draw_timed(
        self, states: Integers, actions: Integers, generator: np.random.Generator
    ) -> TimedDraws:
        """A step for each state and its allowed action, which is not ruled out."""
