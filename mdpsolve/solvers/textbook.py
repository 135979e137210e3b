"""Exactly K sweeps of a method, on the model as it was stated: what a class works out by hand."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mdpsolve.numerics.arrays import NOTHING, Floats
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.criteria.base import Found, Problem
from mdpsolve.solvers.iterate import Check, Iterate
from mdpsolve.solvers.loop import Method, iterate
from mdpsolve.solvers.methods.linear_program import LinearProgram
from mdpsolve.solvers.methods.table import AUTO, MethodEntry
from mdpsolve.solvers.methods.value_iteration import (
    GaussSeidel,
    ModifiedPolicyIteration,
    ValueIteration,
)
from mdpsolve.solvers.tolerance import Answer
from mdpsolve.support.errors import InputError, option


class _Counter:
    """A rule that is never satisfied, and remembers the sweep before."""

    def __init__(self, estimate: Callable[[Iterate], Found]) -> None:
        self._estimate, self._margin = estimate, 0.0
        self.previous = self._current = self.increment = NOTHING

    def check(self, state: Iterate) -> Check:
        self.previous, self._current = self._current, state.values.copy()
        self.increment = state.residual.copy()
        state.back_up(self._margin)
        self._margin = state.backup.rounding_error
        # The last values are the ones wanted, not the best, so each is called as good as any.
        return Check(float(self._estimate(state).answer.errors.max()), 1.0, -math.inf, -math.inf)


def textbook_method(entry: MethodEntry) -> Method:
    if entry.make is LinearProgram:
        fix = f"use another method with {option('sweeps')}"
        raise InputError(f"the method {entry.name} makes no sweeps", fix)
    return ValueIteration() if entry is AUTO else entry.make()


def textbook_sweeps(
    problem: Problem, state: Iterate, method: Method, estimate: Callable[[Iterate], Found]
) -> Found:
    """The last sweep's values, with the Q-values that it took them from."""
    run, values, rule = problem.run, state.values, _Counter(estimate)
    # Each sweep is judged by the backup after it.
    run.iterations = -1
    method.begin(state, run)
    iterate(state, method, rule, run)
    found = estimate(state)
    if not len(rule.previous):
        return found._replace(q_values=lambda operator: operator.pairs.by_pair(values))
    if isinstance(method, ValueIteration):
        return found._replace(q_values=partial(_q_values, rule.previous))
    if isinstance(method, GaussSeidel) and state.relaxation == 1:
        return found._replace(q_values=partial(_q_values_in_place, rule.previous, values))
    if isinstance(method, ModifiedPolicyIteration) and state.relaxation == 1:
        return found._replace(q_values=partial(_q_values, values - rule.increment))
    return found


def sweeps_with_dead_ends(problem: Problem) -> Found:
    """Value iteration from the Q-values, since -inf leaves no residual. Nothing is proven."""
    operator, values, run = problem.operator, problem.values, problem.run
    pairs = operator.pairs
    q, state = pairs.by_pair(values), pairs.pair_state()
    while not (stop := run.limit_met()):
        values[state] = pairs.best_of_state(q := _q_values(values, operator))
        run.count(math.inf, math.nan, 0)
    run.end(stop)
    ahead, first = _q_values(values, operator), np.zeros(len(values), np.uint32)
    answer = Answer(values, pairs.first_choice(ahead == pairs.best_of_state(ahead), first))
    return Found(answer, answer, q_values=lambda _: q)


def _q_values(values: Floats, operator: BellmanOperator) -> Floats:
    return operator.action_values(values, np.zeros(len(values)))[0]


def _q_values_in_place(old: Floats, new: Floats, operator: BellmanOperator) -> Floats:
    """Each state saw the new values of the states before it, and the old ones of the rest."""
    moves = operator.require_matrix().as_scipy().tocoo()
    earlier = moves.col < operator.pairs.pair_state()[moves.row]
    seen = np.where(earlier, new[moves.col], old[moves.col])
    return operator.reward + operator.discount * np.bincount(moves.row, moves.data * seen)
