"""The limits of one solve. A round over beliefs is long, so each is foreseen from the last."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter

from mdpsolve.model.solution import Progress

# What tidying up may take after the time limit or Ctrl-C.
_GRACE_SECONDS = 0.5
_AT_FIRST = Progress(0, float("inf"), 0.0, 0, 0.0)


@dataclass
class Budget:
    tol: float
    relative: bool
    time_limit: float
    max_iterations: int | None
    on_iteration: Callable[[Progress], None] | None
    began: float = field(default_factory=perf_counter)
    iterations: int = 0
    note: str = ""
    interrupted: bool = False
    _last: Progress = _AT_FIRST
    _duration: float = 0.0

    @property
    def seconds(self) -> float:
        return perf_counter() - self.began

    def is_half_over(self) -> bool:
        return self.seconds > self.time_limit / 2

    def is_overdue(self) -> bool:
        return self.seconds > self.time_limit + _GRACE_SECONDS

    def has_time_for(self, iterations: float) -> bool:
        """Whether this many iterations like the last one fit in the time that is left."""
        return self.seconds + iterations * self._duration <= self.time_limit

    def is_close(self, lower: float, upper: float) -> bool:
        return upper - lower <= self.tol * (max(lower, -upper, 0.0) if self.relative else 1.0)

    def stop(self, note: str) -> None:
        self.note = self.note or note

    def count(self, error_bound: float, foresight: float = 1.5) -> None:
        """Count an iteration, and stop unless there is time for one `foresight` times as long."""
        self.iterations += 1
        last = self._last
        self._last = Progress(
            self.iterations, error_bound, abs(last.error_bound - error_bound), 0, self.seconds
        )
        if self.on_iteration:
            self.on_iteration(self._last)
        if self.iterations == self.max_iterations:
            self.stop(f"stopped at the limit of {self.iterations:,} iterations")
        self._duration = self._last.seconds - last.seconds if last.iteration else 0.0
        if not self.has_time_for(foresight):
            self.stop(f"stopped at the time limit of {self.time_limit:g} s")

    def is_over(self, lower: float, upper: float) -> bool:
        """Count an iteration that ends with these bounds, and say whether it is the last."""
        self.count((upper - lower) / 2)
        return bool(self.note) or self.is_close(lower, upper)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C ends the block, and the time with it."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted, self.time_limit = True, self.seconds
            self.stop("interrupted")
