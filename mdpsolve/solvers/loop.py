"""The one loop: back up and check, then stop or take a step."""

from __future__ import annotations

import math

from mdpsolve.model.solution import Stop
from mdpsolve.numerics.arrays import NOTHING
from mdpsolve.solvers.iterate import Check, Iterate, StoppingRule
from mdpsolve.solvers.run import Run

# A method that would need more backups than this is too slow to wait for.
_HOPELESS_BACKUPS = 5e6
# Rounding can hide a dozen useless steps behind a residual that is not yet at its floor.
_MAX_FUTILE_STEPS = 12
# The backups to wait at the floor for a halving: more while the policy still changes.
_PATIENCE, _PATIENCE_WHILE_SWITCHING = 2, 6
# The backups, beyond one for each state, over which the rate of convergence is first measured.
_FIRST_WINDOW = 500


class Method:
    """Moves the values between two backups. One instance serves one iteration."""

    # Whether a step can leave the bound worse than it was.
    can_regress = True
    # Whether, under a limit, it goes on however slowly. The user chose it, and may be timing it.
    patient = True

    def begin(self, state: Iterate, run: Run) -> None:
        """Set the first values, if the method has its own."""

    def step(self, state: Iterate, check: Check, best: Incumbent, run: Run) -> bool:
        """Returns False if the step was too small to matter."""
        raise NotImplementedError


class Incumbent:
    """The values with the smallest residual norm so far."""

    def __init__(self) -> None:
        self.values, self.residual, self.floor = NOTHING, math.inf, math.inf

    def offer(self, state: Iterate, check: Check) -> None:
        if check.residual < self.residual:
            # Ctrl-C may come between any two of these lines.
            self.residual = math.inf
            if len(self.values):
                self.values[:] = state.values
            else:
                self.values = state.values.copy()
            self.residual, self.floor = check.residual, check.floor


def iterate(state: Iterate, method: Method, rule: StoppingRule, run: Run) -> Check:
    """Iterate until `run.stop`. The state then holds the best values seen, and their backup."""
    stagnation, best = _Stagnation(state, method, run), Incumbent()
    try:
        while True:
            check = rule.check(state)
            run.count(check.bound, state.backup.largest_residual, state.backup.switched)
            reached = Stop.REACHED if check.residual <= check.target else None
            if stop := reached or run.limit_met() or stagnation.verdict(check, best):
                run.end(stop)
                break
            if method.can_regress:
                best.offer(state, check)
            stagnation.futile += not method.step(state, check, best, run)
            if run.checkpointer:
                run.checkpointer.save(state)
    except KeyboardInterrupt:
        # Whatever state the values were left in, one more backup bounds them.
        run.end(Stop.INTERRUPTED)
        state.operator.restart()
        check = rule.check(state)
    refinable = run.stop is Stop.STALLED and state.operator.has_pairs
    if best.residual < check.residual and run.stop is not Stop.REACHED and not refinable:
        state.values[:] = best.values
        check = rule.check(state)
    return check


class _Stagnation:
    """Notices when iterating no longer helps."""

    def __init__(self, state: Iterate, method: Method, run: Run) -> None:
        self._state, self._counted = state, state.work
        self.futile = self._idle = 0
        self._halved_to = self._least = self._at_window = math.inf
        # A change may take a backup for each state to cross the model.
        patient = method.patient and min(run.max_iterations, run.time_limit) < math.inf
        self._window = math.inf if patient else _FIRST_WINDOW + state.operator.diameter

    def verdict(self, check: Check, best: Incumbent) -> Stop | None:
        state = self._state
        self._idle += 1
        self._least = min(self._least, check.residual)
        if check.residual < self._halved_to / 2:
            self._halved_to, self._idle, self.futile = check.residual, 0, 0
        patience = _PATIENCE_WHILE_SWITCHING if state.backup.switched else _PATIENCE
        # A step that overshoots raises the floor. Without pairs, no refinement would mend that.
        overshot = not state.operator.has_pairs and 2 * best.residual < check.floor < math.inf
        overshot = overshot and 2 * best.residual < check.residual and 2 * best.floor < check.floor
        if (
            check.residual <= check.floor
            and not overshot
            and (self._idle >= patience or not check.residual)
        ):
            return Stop.STALLED
        # A rule with no floor has no use for the residual, and only counts the steps.
        if self.futile >= _MAX_FUTILE_STEPS and check.floor >= 0:
            return Stop.SLOW
        if (backups := (state.work - self._counted) / state.backup_work) >= self._window:
            goal = max(check.target, check.floor, 1e-300)
            rate = math.log(self._at_window / self._least) / backups
            if not math.log(self._least / goal) < rate * _HOPELESS_BACKUPS or rate == 0:
                return Stop.SLOW
            self._window, self._at_window = 2 * self._window, self._least
            self._counted = state.work
        return None
