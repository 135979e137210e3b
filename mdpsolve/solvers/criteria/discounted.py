"""Discounted reward, with MacQueen's bounds (Puterman, theorem 6.6.3).

With d = T V - V and H = discount / (1 - discount), in every state

    T V + H * min(d)  <=  V*  <=  T V + H * max(d)

The answer is the middle of that range. Its one bound includes the rounding of the largest value, so
where that is too much for some other state, each state gets a certificate of its own.
"""

import math

import numpy as np

from mdpsolve.model.solution import Stop
from mdpsolve.numerics.arrays import ROUNDOFF
from mdpsolve.solvers.certificates.optimum import certified_optimum, sharpest
from mdpsolve.solvers.converge import converge, refine
from mdpsolve.solvers.criteria.base import Found, Problem
from mdpsolve.solvers.criteria.stationary import StationarySolver
from mdpsolve.solvers.iterate import Check, Iterate
from mdpsolve.solvers.tolerance import FINE, Answer, Tolerance

# The share of the tolerance that is spent on preferring earlier actions among near ties.
_TIE_SHARE = 0.1


class DiscountedSolver(StationarySolver):
    def optimum(self, problem: Problem) -> Found:
        relative = problem.tolerance.relative
        answer = certified_optimum(Iterate, problem) if relative else _extrapolated(problem)
        return Found(answer, answer)

    def estimate(self, state: Iterate) -> Found:
        """|V* - V| <= max |d| / (1 - discount)."""
        backup, gap = state.backup, max(1 - state.operator.discount - ROUNDOFF, 1e-300)
        error = backup.largest_residual + backup.rounding_error + 4 * ROUNDOFF * backup.magnitude
        answer = Answer(state.values, state.choice, np.full(1, error / gap))
        return Found(answer, answer)


def _extrapolated(problem: Problem) -> Answer:
    operator, tolerance, run = problem.operator, problem.tolerance, problem.run
    state, rule = Iterate(operator, problem.values), SpanRule(tolerance)
    answer = rule.answer(state, converge(state, problem.method, rule, run))
    met = tolerance.suffices(answer, at_rounding=run.stop is not Stop.REACHED)
    if run.stop.cut_short or (met and not operator.is_small) or not operator.has_pairs:
        return answer
    state.values[:] = answer.values
    refine(state, tolerance, run, needed=not met)
    choice, rule.margin = state.final_choice(), state.backup.rounding_error
    refined = rule.answer(state, rule.check(state))
    fine = tolerance.coarseness(refined) <= FINE
    if run.stop.cut_short or (fine and tolerance.error_ratio(refined) <= 1):
        return tolerance.best_of(refined, answer)
    return tolerance.best_of(sharpest(state, choice, tolerance, run), refined, answer)


class SpanRule:
    def __init__(self, tolerance: Tolerance) -> None:
        self.margin, self._shift, self._tolerance = 0.0, 0.0, tolerance

    def check(self, state: Iterate) -> Check:
        state.up_to_constant = True
        state.back_up(self.margin)
        backup, discount = state.backup, state.operator.discount
        # The stated discount may be a rounding above the stored one.
        gap = max(1 - discount - ROUNDOFF, 1e-300)
        horizon, span = discount / gap, backup.high - backup.low
        self._shift = horizon * (backup.high + backup.low) / 2 if gap > 1e-300 else 0.0
        # The last term is the rounding of the terminal values, which are no larger than T V.
        rounding = backup.rounding_error + 8 * ROUNDOFF * backup.largest_residual / gap
        fixed = rounding / gap + self.margin + 4 * ROUNDOFF * backup.magnitude
        bound = horizon * span / 2 + fixed
        magnitude = max(abs(backup.least + self._shift), abs(backup.most + self._shift))
        target = self._tolerance.target(magnitude - 2 * bound)
        wanted = 2 * (target - fixed) / horizon if horizon else math.copysign(1, target - fixed)
        self.margin = _TIE_SHARE * gap * target
        residual = span if horizon else 0.0
        return Check(bound, residual, wanted * (1 - 1e-9), 3 * backup.rounding_error)

    def answer(self, state: Iterate, check: Check) -> Answer:
        """The middle of the range that the last check proved."""
        operator, errors = state.operator, np.full(1, check.bound)
        estimate = np.add(state.residual, self._shift, out=state.residual)
        if operator.has_terminals:
            terminal = operator.terminal
            estimate[terminal] = 0.0
            errors = np.where(terminal, operator.terminal_errors(state.values), errors)
        estimate += state.values
        state.residual = np.zeros(len(estimate))
        return Answer(estimate, state.choice.copy(), errors)
