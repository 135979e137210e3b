"""The limits of one solve. A round over beliefs is long, so each is foreseen from the last."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import inf

from mdpsolve.model.solution import Stop
from mdpsolve.solvers.run import GRACE_SECONDS, Limits
from mdpsolve.support.errors import InputError

# Bounds on a POMDP close slowly, so the tolerance is loose and there is always a time limit.
DEFAULT_TOL = 1e-3
DEFAULT_SECONDS = 60.0


class Budget:
    """A `run` that stops before it is late, and whose `note` says why."""

    def __init__(self, limits: Limits) -> None:
        if limits.time_limit == 0 or limits.max_iterations == 0:
            raise InputError("tol, time_limit and max_iterations must be above 0")
        self.run = replace(limits, time_limit=limits.time_limit or DEFAULT_SECONDS).begin()
        self.tol, self._relative, self.note = limits.tol or DEFAULT_TOL, limits.relative, ""
        # The last iteration's error bound, when it ended, and how long it took.
        self._bound, self._ended, self._duration = inf, 0.0, 0.0

    def is_half_over(self) -> bool:
        return self.run.seconds > self.run.time_limit / 2

    def is_overdue(self) -> bool:
        return self.run.seconds > self.run.time_limit + GRACE_SECONDS

    def has_time_for(self, iterations: float) -> bool:
        """Whether this many iterations like the last one fit in the time that is left."""
        return self.run.seconds + iterations * self._duration <= self.run.time_limit

    def is_close(self, lower: float, upper: float) -> bool:
        return upper - lower <= self.tol * (max(lower, -upper, 0.0) if self._relative else 1.0)

    def stop(self, note: str) -> None:
        self.note = self.note or note

    def count(self, error_bound: float, foresight: float = 1.5) -> None:
        """Count an iteration, and stop unless there is time for one `foresight` times as long."""
        run, now = self.run, self.run.seconds
        run.count(error_bound, abs(self._bound - error_bound), 0)
        # The first iteration includes setting up, and says little of the next.
        self._duration = now - self._ended if run.iterations > 1 else 0.0
        self._bound, self._ended = error_bound, now
        if run.iterations == run.max_iterations:
            self.stop(f"stopped at the limit of {run.iterations:,} iterations")
        if not self.has_time_for(foresight):
            self.stop(f"stopped at the time limit of {run.time_limit:g} s")

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C ends the block, and the time with it."""
        try:
            yield
        except KeyboardInterrupt:
            self.run.end(Stop.INTERRUPTED)
            self.stop("interrupted")
