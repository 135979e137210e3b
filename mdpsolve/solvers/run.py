"""The limits of one solve, and its tally."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol

from mdpsolve.model.solution import Progress
from mdpsolve.numerics.communicator import SERIAL, Communicator

if TYPE_CHECKING:
    from mdpsolve.solvers.iterate import Iterate

# What proving a bound may take after the time limit or Ctrl-C, so that a run ends within a second.
GRACE_SECONDS = 0.4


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


class Checkpointer(Protocol):
    """Saves an iterate now and then, so that a later run can take it up."""

    def resume(self, state: Iterate) -> dict[str, Any]:
        """Follow this iterate, and restore its values if they were saved. Returns all that was."""

    def save(self, state: Iterate, now: bool = False, **more: Any) -> None:
        """If it is time to, save its values and `more`: numbers, or arrays that end in states."""


@dataclass
class Run:
    max_iterations: float = math.inf
    time_limit: float = math.inf
    on_iteration: Callable[[Progress], None] | None = None
    comm: Communicator = SERIAL
    checkpointer: Checkpointer | None = None
    began: float = field(default_factory=perf_counter)
    iterations: int = 0
    stop: Stop = Stop.REACHED
    notes: list[str] = field(default_factory=list)
    _parent: Run | None = None

    @property
    def seconds(self) -> float:
        return perf_counter() - self.began

    @property
    def seconds_left(self) -> float:
        return max(self.time_limit - self.seconds, 0.0)

    def expired(self) -> bool:
        return self.comm.agree(self.seconds > self.time_limit)

    def aside(self, max_iterations: float = math.inf) -> Run:
        """A run for auxiliary work, whose iterations the user does not see or limit."""
        limit = self.time_limit + (GRACE_SECONDS if self._parent is None else 0.0)
        return Run(max_iterations, limit, comm=self.comm, began=self.began, _parent=self)

    def count(self, bound: float, change: float, switched: int) -> None:
        self.iterations += 1
        if self.on_iteration and self.iterations > 0:
            self.on_iteration(Progress(self.iterations, bound, change, switched, self.seconds))

    def limit_met(self) -> Stop | None:
        if self.stop is Stop.INTERRUPTED:
            return self.stop
        if self.iterations >= self.max_iterations:
            return Stop.ITERATIONS
        return Stop.TIME if self.expired() else None

    def end(self, stop: Stop) -> None:
        """Record why. Running out of time, and Ctrl-C, also end the run that this one serves."""
        if self.stop is not Stop.INTERRUPTED:
            self.stop = stop
        if stop is Stop.INTERRUPTED:
            self.time_limit = min(self.time_limit, self.seconds)
        if self._parent and stop in (Stop.TIME, Stop.INTERRUPTED):
            self._parent.end(stop)
