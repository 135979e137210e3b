"""What the user asks of one solve, and its tally."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from time import perf_counter
from typing import Any, Protocol, TypedDict

from mdpsolve.model.solution import Progress, Stop
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.support.errors import bad_number, option, whole_number

# What proving a bound may take after the time limit or Ctrl-C, so that a run ends within a second.
GRACE_SECONDS = 0.4


class LimitOptions(TypedDict, total=False):
    """The keywords of `solve` that every study passes on to it."""

    relative: bool
    max_iterations: int | None
    time_limit: float | None
    threads: int | None
    on_iteration: Callable[[Progress], None] | None
    strict: bool


@dataclass(frozen=True)
class Limits:
    """The keywords of `solve` with these names, checked."""

    tol: float | None = None
    relative: bool = False
    max_iterations: int | None = None
    time_limit: float | None = None
    threads: int | None = None
    on_iteration: Callable[[Progress], None] | None = None
    strict: bool = True

    def __post_init__(self) -> None:
        if self.tol is not None and not (isinstance(self.tol, Real) and 0 < self.tol < math.inf):
            raise bad_number(option("tol"), self.tol, "give a number above 0, such as 1e-6")
        if (limit := self.time_limit) is not None and not (isinstance(limit, Real) and limit >= 0):
            raise bad_number(option("time_limit"), limit, "give a number of seconds")
        for name, least in ("max_iterations", 0), ("threads", 1):
            if (count := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(option(name), count, least))

    def begin(self, comm: Communicator = SERIAL, checkpointer: Checkpointer | None = None) -> Run:
        limits = (
            math.inf if each is None else each for each in (self.max_iterations, self.time_limit)
        )
        iterations, seconds = limits
        return Run(iterations, seconds, self.on_iteration, comm, checkpointer)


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

    def auxiliary(self, max_iterations: float = math.inf) -> Run:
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
