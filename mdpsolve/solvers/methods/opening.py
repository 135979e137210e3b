"""How `auto` opens on a staged model, where a policy's sweep may cost as much as a backup.

Plain backups go first, for as long as they converge well. If the model has a clock, such as the
weekday, sweeps go backwards through its turns, and each does the work of as many backups as there
are turns. If that clock goes round, a sweep is itself a backup of the last turn's states, whose
discount is that of the whole cycle. So its change can be extrapolated as in MacQueen's bounds, or
else shows what a cycle gains.
"""

import math

from mdpsolve.operators.base import Cycle
from mdpsolve.solvers.iterate import Check, Iterate
from mdpsolve.solvers.run import Run
from mdpsolve.support.activity import doing

# A backup that costs more sweeps of a policy than this is worth sparing.
_DEAR_BACKUP = 4.0
# Backups go on while this many of them halve the residual. The first may take twice as long.
_PATIENCE = 5


class Opening:
    def __init__(self) -> None:
        self._halved_to, self._idle = math.inf, 0

    def step(self, state: Iterate, check: Check, run: Run) -> bool:
        """Returns False, having done nothing, once other steps are the better bet."""
        cycle = state.operator.cycle
        if check.residual <= self._halved_to / 2:
            self._idle = -_PATIENCE if self._halved_to == math.inf and not cycle else 0
            self._halved_to = check.residual
        elif cycle:
            return False
        self._idle += 1
        if cycle:
            with doing("sweeping through the cycle"):
                _sweep_cycles(state, cycle, max(check.target / 2, check.floor), run)
        elif state.backup_work <= _DEAR_BACKUP and self._idle <= _PATIENCE:
            state.values += state.residual
        else:
            return False
        return True


def _sweep_cycles(state: Iterate, cycle: Cycle, goal: float, run: Run) -> None:
    """Until the change is within `goal`, or falls too slowly."""
    operator, values, gains = state.operator, state.values, state.gains[:1].copy()
    period = 0 if operator.has_terminals else cycle.period
    watched = cycle.states if period else slice(None)
    halved_to, idle = math.inf, 0
    while idle < _PATIENCE and not run.expired():
        change = -values[watched]
        operator.back_up_in_place(values, gains)
        change += values[watched]
        state.work += state.backup_work
        low, high = float(change.min()), float(change.max())
        if (size := max(-low, high)) <= goal:
            return
        halved_to, idle = (size, 0) if size < halved_to / 2 else (halved_to, idle + 1)
        if period and len(gains):
            gains += (low + high) / 2 / period
        elif period:
            discount = operator.discount**period
            values[watched] += discount / (1 - discount) * (low + high) / 2
