"""Exactly K sweeps of a method, on the model as it was stated: what a class works out by hand."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.criteria.gains import RelativeIterate
from mdpsolve.solvers.criteria.total import TotalIterate
from mdpsolve.solvers.iterate import Check, Iterate
from mdpsolve.solvers.loop import iterate
from mdpsolve.solvers.methods.table import METHODS
from mdpsolve.solvers.methods.value_iteration import (
    GaussSeidel,
    ModifiedPolicyIteration,
    ValueIteration,
)
from mdpsolve.solvers.run import Run, Stop
from mdpsolve.solvers.tolerance import Answer
from mdpsolve.support.errors import InputError

QValues = Callable[[BellmanOperator], Floats]


class _Counter:
    """A rule that is never satisfied. Its bound is for V itself, which is not extrapolated."""

    def __init__(self, average: bool) -> None:
        self._average, self._margin = average, 0.0
        self.previous = self._current = self.increment = np.zeros(0)

    def check(self, state: Iterate) -> Check:
        self.previous, self._current = self._current, state.values.copy()
        self.increment = state.residual.copy()
        state.back_up(self._margin)
        backup, gap = state.backup, 1 - state.operator.discount - ROUNDOFF
        self._margin = backup.rounding_error
        error = backup.rounding_error + 4 * ROUNDOFF * backup.magnitude
        bound = (backup.largest_residual + error) / gap if gap > 0 else math.inf
        if self._average:
            bound = (backup.high - backup.low) / 2 + 2 * error
        # The last values are the ones wanted, not the best, so each is called as good as any.
        return Check(bound, 1.0, -math.inf, -math.inf)


def textbook_sweeps(
    operator: BellmanOperator, values: Floats, name: str, sweeps: int, average: bool, run: Run
) -> tuple[Answer, QValues | None]:
    """Sweep `values` in place. Gives the answer (of gains, if `average`), and that sweep's Q."""
    if name == "linear":
        raise InputError("the method linear makes no sweeps", "use another method with --sweeps")
    method = ValueIteration() if name == "auto" else METHODS[name]()
    if operator.reward.min(initial=0.0) == -math.inf:
        return _sweeps_with_dead_ends(operator, values, sweeps, run)
    if average and not isinstance(method, ValueIteration):
        state: Iterate = RelativeIterate(operator, values, np.array([0, len(values)]))
    else:
        state = (Iterate if operator.discount < 1 else TotalIterate)(operator, values)
    # Each sweep is judged by the backup after it.
    run.iterations, run.max_iterations = -1, min(sweeps, run.max_iterations)
    method.begin(state, run)
    check = iterate(state, method, rule := _Counter(average), run)
    gain = np.full(len(values), (state.backup.low + state.backup.high) / 2)
    proven = state.gains if len(state.gains) else gain if average else values
    answer = Answer(proven, state.choice, np.full(1, check.bound))
    if not len(rule.previous):
        return answer, lambda other: other.pairs.by_pair(values)
    if isinstance(method, ValueIteration):
        return answer, partial(_q_values, rule.previous)
    if isinstance(method, GaussSeidel) and not average:
        return answer, partial(_q_values_in_place, rule.previous, values)
    if isinstance(method, ModifiedPolicyIteration) and not average:
        return answer, partial(_q_values, values - rule.increment)
    return answer, None


def _sweeps_with_dead_ends(
    operator: BellmanOperator, values: Floats, sweeps: int, run: Run
) -> tuple[Answer, QValues]:
    """Value iteration from the Q-values, since -inf leaves no residual. Nothing is proven."""
    pairs = operator.pairs
    q, state = pairs.by_pair(values), pairs.pair_state()
    while run.iterations < sweeps and not (stop := run.limit_met()):
        values[state] = pairs.best_of_state(q := _q_values(values, operator))
        run.count(math.inf, math.nan, 0)
    run.end(stop if run.iterations < sweeps and stop else Stop.ITERATIONS)
    ahead = _q_values(values, operator)
    choice = pairs.first_choice(
        ahead == pairs.best_of_state(ahead), np.zeros(len(values), np.uint32)
    )
    return Answer(values, choice), lambda _: q


def _q_values(values: Floats, operator: BellmanOperator) -> Floats:
    return operator.action_values(values, np.zeros(len(values)))[0]


def _q_values_in_place(old: Floats, new: Floats, operator: BellmanOperator) -> Floats:
    """Each state saw the new values of the states before it, and the old ones of the rest."""
    moves = operator.require_matrix().as_scipy().tocoo()
    seen = np.where(
        moves.col < operator.pairs.pair_state()[moves.row], new[moves.col], old[moves.col]
    )
    return operator.reward + operator.discount * np.bincount(moves.row, moves.data * seen)
