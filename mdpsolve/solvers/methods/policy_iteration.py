"""Policy iteration, as Newton's method on T V - V = 0 (Puterman, section 6.4.3), with damping.

For the greedy policy's matrix P and the residual d = T V - V, a step solves

    (damping + 1 - discount * P) x = d

and adds x to V. Undamped, that gives the policy's own values. Damped, it looks about 1 / damping
steps ahead: the system is never singular, and x is bounded, whatever closed or nearly closed
classes the policy has. The next residual is at least damping * x, which is a weighted mean of d
and 0, so the residual's minimum over states never falls below what it was, or 0. An inexact solve
may miss that a little. A step that misses it grossly was solved wrongly, and is undone.

The damping is adjusted as in the Levenberg-Marquardt method (Nocedal and Wright, Numerical
Optimization, section 10.3): raised when a step fails, and lowered when it is what limits a step.
"""

import math
from typing import NamedTuple

from mdpsolve.numerics.arrays import Floats
from mdpsolve.numerics.communicator import Communicator
from mdpsolve.numerics.linear import Goal
from mdpsolve.solvers.iterate import Check, Iterate
from mdpsolve.solvers.loop import Incumbent, Method
from mdpsolve.solvers.methods.value_iteration import sweep_policy
from mdpsolve.solvers.run import Run

# When damping limits a step it falls fast, since the right one may lie 30 decades lower.
_FALL = 1e3
# After a failure it rises by this much, and halves with each success: one step in six then fails.
_RISE = 32.0
# The least damping after a failure. A Krylov method seldom copes with longer episodes than this.
_SAFE_DAMPING = 1e-6
# Beyond this it would be value iteration at the price of a solve.
_MAX_DAMPING = 1e-2
# Damping limits a step once it leaves this share of the residual in place.
_SATURATED = 0.01
# A step that moves the values by less than this share of them is no headway.
_TRIFLE = 1e-9
# The sweeps that any solve may cost; later ones may cost as much as all the work before them.
_MIN_WORK = 2000
# Below this many entries, a solve is quicker than trying sweeps first.
_MIN_ENTRIES_TO_SWEEP = 100_000


class _Step(NamedTuple):
    """What the last step should have left of the residual."""

    min_residual: float
    left_by_damping: float
    saturated: bool


class PolicyIteration(Method):
    """`rough` says that the first values may be far from any policy's."""

    def __init__(self, rough: bool = True) -> None:
        self._rough, self._sweeps_suffice = rough, True
        self._damping: float | None = None
        self._last: _Step | None = None

    def step(self, state: Iterate, check: Check, best: Incumbent, run: Run) -> bool:
        if self.undo_if_wrong(state, best):
            return True
        # On a chain that mixes in a few steps, sweeps are the quickest way to rounding level.
        if self._sweeps_suffice and state.operator.size.entries > _MIN_ENTRIES_TO_SWEEP:
            reduction = max(check.floor / check.residual / 100, 1e-16)
            self._sweeps_suffice = sweep_policy(state, reduction, run, enough=0.0)
            if self._sweeps_suffice:
                return True
            state.back_up()
        return self.solve(state, check, best, run, 0.0)

    def undo_if_wrong(self, state: Iterate, best: Incumbent) -> bool:
        """Judge the last step by the backup after it, and adjust the damping."""
        last, self._last, backup = self._last, None, state.backup
        if last is None or self._damping is None:
            return False
        if state.min_residual < last.min_residual - 16 * backup.rounding_error:
            state.values[:] = best.values
            self._fail()
            return True
        if last.saturated and backup.largest_residual <= 4 * last.left_by_damping:
            self._damping /= _FALL if self._damping <= state.damping else _RISE
        elif self._damping > state.damping:
            self._damping = max(self._damping / 2, state.damping)
        return False

    def forget_step(self) -> None:
        """The values have been moved by other means too, so the last step is not to blame."""
        self._last = self._last and self._last._replace(min_residual=-math.inf)

    def solve(
        self, state: Iterate, check: Check, best: Incumbent, run: Run, reduction: float
    ) -> bool:
        """Take a step, whose system is solved until its residual has shrunk by `reduction`."""
        operator, comm = state.operator, state.operator.comm
        damping = self._damping = state.damping if self._damping is None else self._damping
        state.prepare_policy(self._rough)
        self._rough = False
        size = _largest(state.residual, comm)
        goal = Goal(reduction, max(_MIN_WORK, state.work), run.expired)
        solved = operator.solve_policy(state.choice, damping, state.residual, goal)
        state.work += solved.work
        extent = _largest(step := solved.solution, comm)
        # An unfinished solve will do if it is better than the best values yet.
        useful = solved.done or solved.residual <= 0.1 * size * best.residual / check.residual
        if not (useful and extent < 1e300):
            self._fail()
            sweep_policy(state, 0.0, run, limit=50)
            return True
        if state.anchor(step):
            extent = _largest(step, comm)
        left = damping * extent
        least = state.min_residual - 2 * size - 10 * solved.residual
        self._last = _Step(least, left, left > _SATURATED * size)
        state.values += step
        headway = extent > _TRIFLE * state.backup.magnitude
        return headway or self._last.saturated or not damping

    def _fail(self) -> None:
        self._damping = min(max((self._damping or 0.0) * _RISE, _SAFE_DAMPING), _MAX_DAMPING)


def _largest(numbers: Floats, comm: Communicator) -> float:
    """The largest in size; NaN counts as inf."""
    largest = max(float(numbers.max()), -float(numbers.min()))
    return comm.max(math.inf if math.isnan(largest) else largest)[0]
