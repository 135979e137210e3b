"""The method `auto`: inexact policy iteration, with value iteration as its safeguard.

Each policy is evaluated only as far as the next backup is likely to keep: this is an inexact Newton
method, with the forcing terms of Eisenstat and Walker (SIAM J. Sci. Comput. 17, 1996). Evaluation
is by sweeps while they shrink the residual well, and by a linear solve once they do not.

Such steps are usually quick, but need not converge. So when the best residual norm has not halved
for a while, value iteration starts from the best values yet, and the two sequences take turns until
it does. Either it halves again and again, or value iteration is given unlimited work on one
sequence. That converges once the criterion's solver has reduced the model (and, for average reward,
with relaxed steps). So in exact arithmetic the best norm goes to 0. No bound rests on this.
"""

import math
from functools import partial

from mdpsolve.numerics.arrays import NOTHING
from mdpsolve.solvers.iterate import Check, Iterate, StoppingRule
from mdpsolve.solvers.loop import Incumbent, Method, iterate
from mdpsolve.solvers.methods.backward import backward_value_iteration, common_residual
from mdpsolve.solvers.methods.opening import Opening
from mdpsolve.solvers.methods.policy_iteration import PolicyIteration
from mdpsolve.solvers.methods.topological import topological_value_iteration
from mdpsolve.solvers.methods.value_iteration import ValueIteration, sweep_policy
from mdpsolve.solvers.run import Run

# The forcing term is FORCING * (the last step's reduction) ** ORDER. Eisenstat and Walker allow
# any factor up to 1 and any order from 1 to 2; these measured best on benchmarks/workloads.py.
_FORCING, _ORDER = 0.7, 1.3
# The least reduction worth a backup, and worth setting up a linear solve.
_LOOSEST_SWEEPS, _LOOSEST_SOLVE = 0.3, 0.02
# The steps without a halving of the residual that count as a stall.
_PATIENCE = 8
# A linear solve costs about as much as backing up this many pairs for each state.
_PAIRS_A_SOLVE = 20
# The safeguard's work, as a share of the stalled steps': a stall then costs half as much again.
_SAFE_SHARE = 0.5
# Once the safeguard is this far ahead, the steps that stalled have nothing left to offer.
_OVERTAKEN = 100


class Auto(Method):
    """`rough` says that the first values may be far from any policy's."""

    patient = False

    def __init__(self, rough: bool = True) -> None:
        self._newton = InexactNewton(rough)
        # The values of whichever sequence is waiting its turn, if there are two.
        self._waiting = NOTHING
        # The residual and the work at the Newton steps' last halving, and the steps since.
        self._halved_to, self._work, self._idle = math.inf, 0.0, 0
        self._safe_until: float | None = None
        self._opening: Opening | None = Opening()

    def step(self, state: Iterate, check: Check, best: Incumbent, run: Run) -> bool:
        opening = None if state.operator.has_pairs else self._opening
        if opening and opening.step(state, check, run):
            return True
        self._opening = None
        if self._safe_until is not None:
            if check.residual <= self._halved_to / _OVERTAKEN:
                self._newton, self._safe_until = InexactNewton(rough=False), None
            elif state.work < self._safe_until:
                return ValueIteration().step(state, check, best, run)
            else:
                self._swap(state)
                self._work, self._idle, self._safe_until = state.work, 0, None
                return True
        if check.residual <= min(self._halved_to / 2, best.residual):
            self._halved_to, self._work, self._idle = check.residual, state.work, 0
            self._waiting = NOTHING
        self._idle += 1
        if self._idle <= _PATIENCE:
            return self._newton.step(state, check, best, run)
        if not len(self._waiting):
            self._waiting = best.values.copy()
        self._swap(state)
        self._safe_until = state.work + _SAFE_SHARE * (state.work - self._work)
        return True

    def _swap(self, state: Iterate) -> None:
        state.values[:], self._waiting = self._waiting, state.values.copy()


class InexactNewton(Method):
    def __init__(self, rough: bool) -> None:
        self._rough, self._solver = rough, PolicyIteration(rough)
        self._sweeps_suffice, self._warmed = True, False
        self._last = self._best = math.inf
        self._idle = self._stalled_work = 0

    def step(self, state: Iterate, check: Check, best: Incumbent, run: Run) -> bool:
        if self._solver.undo_if_wrong(state, best):
            return True
        residual, first = check.residual, self._last == math.inf
        # A policy that has stopped changing is worth evaluating in full.
        forcing = _FORCING * min(residual / self._last, 1) ** _ORDER if state.backup.switched else 0
        self._idle = 0 if residual < self._best / 2 else self._idle + 1
        self._last, self._best = residual, min(self._best, residual)
        # The reduction that would end the iteration.
        enough = max(check.target / 2, check.floor / 30) / residual
        if first and self._start(state, enough, residual, run):
            self._best = math.inf
            return True
        forcing = 1.0 if first else forcing
        if self._sweeps_suffice and self._idle < _PATIENCE:
            reduction = max(min(forcing, _LOOSEST_SWEEPS), min(enough, 0.5))
            self._sweeps_suffice = sweep_policy(state, reduction, run, enough=enough)
            return True
        if self._rough and not self._warmed:
            self._warmed = True
            if state.warm_start(partial(_solve_auxiliary, run), check.target):
                self._last = self._best = residual
                return True
        # A solve's error is held to a share of the best norm, or it could feed the next one's.
        # Without a matrix, its sweeps are all that it costs, and so it may stop as early as those.
        loosest = _LOOSEST_SOLVE if state.operator.has_pairs else _LOOSEST_SWEEPS
        loosest *= self._best / residual
        loosest = loosest if state.self_correcting else 0.0
        useful = self._solver.solve(state, check, best, run, min(max(forcing, enough), loosest))
        size = state.operator.size
        self._stalled_work += _PAIRS_A_SOLVE * size.states if self._idle else 0
        if self._stalled_work >= 2 * size.pairs and self._idle and not len(state.gains):
            # Better actions are creeping outwards a state a step. Sweeps in place carry them far.
            self._stalled_work = 0
            self._solver.forget_step()
            for backwards in (True, False):
                state.operator.back_up_in_place(state.values, state.gains, backwards)
        return useful

    def _start(self, state: Iterate, enough: float, residual: float, run: Run) -> bool:
        """Find good first values from the model's structure, if it has one that helps."""
        if components := state.components:
            method = partial(InexactNewton, self._rough)
            topological_value_iteration(state, components, enough / 100, method, run)
            self._sweeps_suffice = False
            return True
        if self._rough and (common := common_residual(state)) is not None:
            goal = enough * residual / 2
            self._sweeps_suffice = backward_value_iteration(state, common, goal, run)
            return True
        return False


def _solve_auxiliary(run: Run, state: Iterate, rule: StoppingRule) -> None:
    iterate(state, Auto(), rule, run.auxiliary())
