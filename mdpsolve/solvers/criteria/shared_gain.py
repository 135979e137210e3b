"""Average reward without the graph: every gain lies between the least and the greatest residual.

That holds in any model. The two meet wherever all states share their best gain, as they do if each
can be reached from every other (Puterman, section 8.5.5).
"""

import numpy as np

from mdpsolve.model.solution import Stop
from mdpsolve.numerics.arrays import NOTHING, ROUNDOFF, Floats, Indices
from mdpsolve.numerics.linear import Goal
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.converge import converge
from mdpsolve.solvers.criteria.base import Problem
from mdpsolve.solvers.criteria.gains import GainRule, RelativeIterate
from mdpsolve.solvers.iterate import Check, Iterate
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.tolerance import DEFAULT, Answer, Tolerance

# Bounds that this many backups in a row leave as they are belong to different gains.
_PATIENCE = 30
# Sweeps find the mean of the relative values, if each ten of them gain a digit. Else solves do,
# each of which gains six digits if the chain mixes in 1,000 steps.
_SWEEPS_A_DIGIT, _DAMPING, _MAX_SOLVES, _MAX_WORK = 10, 1e-9, 3, 2000


def shared_gain(problem: Problem) -> tuple[Answer, Floats]:
    """An answer whose values are the gains, and its policy's bias."""
    operator, count = problem.operator, len(problem.values)
    state = RelativeIterate(operator, problem.values, np.array([0, count]))
    check = converge(state, problem.method, _MeetingRule(problem.tolerance), problem.run)
    gain = float(state.lows[0] + state.highs[0]) / 2
    error = check.bound + 4 * ROUNDOFF * abs(gain)
    bias, choice = state.values, state.choice
    del state
    operator.restart()
    if not problem.run.stop.cut_short:
        try:
            bias -= _long_run_mean(operator, choice, bias, problem.run.auxiliary())
        except KeyboardInterrupt:
            # The gain and the policy stand, and the bias is only off by a constant.
            problem.run.end(Stop.INTERRUPTED)
    return Answer(np.full(count, gain), choice, np.full(1, error)), bias


class _MeetingRule(GainRule):
    def __init__(self, tolerance: Tolerance) -> None:
        super().__init__(tolerance, 0.9)
        self._least, self._idle = np.inf, 0

    def check(self, state: Iterate) -> Check:
        check = super().check(state)
        self._idle = 0 if check.residual < (1 - DEFAULT) * self._least else self._idle + 1
        self._least = min(self._least, check.residual)
        stuck = self._idle > _PATIENCE + state.operator.diameter
        return check._replace(floor=np.inf) if stuck else check


def _long_run_mean(
    operator: BellmanOperator, choice: Indices, values: Floats, run: Run
) -> float | Floats:
    """Under the policy, from each state: the limit of P^n V."""
    sweep, vector, result = operator.policy_sweep(choice), values.copy(), np.empty(len(values))
    spans = [float(np.ptp(values))]
    while len(spans) <= _SWEEPS_A_DIGIT or spans[-1] <= spans[-1 - _SWEEPS_A_DIGIT] / 10:
        low, high = sweep(vector, 0.0, result, NOTHING)
        vector, result = result, vector
        spans.append(high - low)
        if high - low <= DEFAULT * spans[0] or run.expired():
            return (low + high) / 2
    for _ in range(_MAX_SOLVES):
        middle, span = float(vector.min() + vector.max()) / 2, float(np.ptp(vector))
        if span <= DEFAULT * spans[0] or run.expired():
            break
        goal = Goal(DEFAULT * spans[0] / span / 10, _MAX_WORK, run.expired)
        solved = operator.solve_policy(choice, _DAMPING, vector - middle, goal)
        vector = middle + _DAMPING * solved.solution
    return vector
