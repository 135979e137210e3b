"""Solving where no bound comes with a backup: iterate, attempt a certificate, and tighten.

This serves total reward, once every loop loses reward, and relative tolerances under a discount.
"""

import numpy as np

from mdpsolve.model.solution import Stop
from mdpsolve.numerics.arrays import Indices
from mdpsolve.numerics.components import all_moves, strong_components
from mdpsolve.solvers.certificates.quantized import STEP, quantized_bounds
from mdpsolve.solvers.certificates.super_solution import certify
from mdpsolve.solvers.converge import converge, refine
from mdpsolve.solvers.criteria.base import Problem
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.stopping import ResidualRule
from mdpsolve.solvers.tolerance import FINE, Answer, Tolerance

# The residual to ask for first, as a share of the tolerance: it suits episodes of 1,000 steps.
_FIRST_SHARE = 1e-4


def certified_optimum(kind: type[Iterate], problem: Problem) -> Answer:
    """The answer, by an iterate of this kind."""
    operator, values, tolerance = problem.operator, problem.values, problem.tolerance
    if not tolerance.relative:
        return _optimum(kind, problem)
    # Only the graph can show that a value is exactly 0, so those states are settled first.
    graph, reward = operator.graph, operator.reward
    ends, free = np.where(operator.terminal, values, 0.0), reward == 0
    if reward.max(initial=0.0) <= 0 and ends.max() <= 0:
        costly = (ends < 0) | ~(operator.terminal | graph.owning(free))
        worth_something, idle = graph.cannot_avoid(costly, free)
    else:
        worth_something = graph.can_reach((ends != 0) | graph.owning(~free), free)
        idle = ~worth_something[graph.pair_state]
    if not idle.any():
        return _optimum(kind, problem)
    kept = worth_something[graph.pair_state]
    values[~worth_something] = 0.0
    rest = operator.with_matrix(operator.require_matrix().keep(kept))
    answer = _optimum(kind, problem._replace(operator=rest))
    certified = idle.copy()
    certified[kept] = answer.usable(rest)
    return answer._replace(
        choice=operator.pairs.first_choice(certified, answer.choice), certified=certified
    )


def sharpest(state: Iterate, choice: Indices, tolerance: Tolerance, run: Run) -> Answer:
    """The best bounds that can be proven for the iterate's values."""
    operator = state.operator
    answer = certify(state, choice, None, run)
    wide = tolerance.coarseness(answer) > (FINE if operator.is_small else 1)
    wide = wide and answer.errors.max() > 1e3 * STEP * np.abs(state.values).max()
    if operator.matrix is None or not wide or run.stop.cut_short or operator.reward.all():
        return answer
    quantized = quantized_bounds(operator, state.values, choice, run.auxiliary())
    return tolerance.best_of(*sorted([answer, quantized], key=lambda each: each.errors.max()))


def _optimum(kind: type[Iterate], problem: Problem) -> Answer:
    operator, values = problem.operator, problem.values
    tolerance, run = problem.tolerance, problem.run
    components = strong_components(all_moves(operator.require_matrix()), downstream_first=True)
    state, rule = kind(operator, values, components), ResidualRule(tolerance, _FIRST_SHARE)
    answer = Answer(values, state.choice)
    while True:
        check = converge(state, problem.method, rule, run)
        if operator.is_small or run.stop.cut_short:
            break
        weights = np.abs(values) if tolerance.relative else np.ones(len(values))
        # The margin must exceed the residuals by enough for a rough solve to pass.
        margin = 8 * max(check.residual, check.floor / 16) * weights
        answer = certify(state, state.choice, margin, run)
        if answer.errors.max() == np.inf and (state.final_choice() != state.choice).any():
            answer = certify(state, state.final_choice(), margin, run)
        if (ratio := tolerance.error_ratio(answer)) <= 1:
            return answer
        answer = answer._replace(values=values.copy(), choice=answer.choice.copy())
        if run.stop is not Stop.REACHED or not check.residual:
            break
        rule.share *= check.residual / check.target / min(4 * ratio, 1e3)
    if not run.stop.cut_short:
        refine(state, tolerance, run, needed=run.stop is not Stop.REACHED)
    if run.stop.cut_short and not operator.is_small:
        return answer
    return tolerance.best_of(sharpest(state, state.final_choice(), tolerance, run), answer)
