"""Average reward, for periodic, slowly mixing and multichain models alike.

Every policy settles in an end component, and the best gain is the same throughout each. So first
find each component's gain, and then the best way to settle: a total-reward problem in which
stopping in a component pays its gain. The two bounds add up.
"""

from __future__ import annotations

import numpy as np

from mdpsolve.core.graphs import EndComponents, Graph
from mdpsolve.core.linear import solve_chain
from mdpsolve.core.quotient import collapse
from mdpsolve.core.recurrence import Recurrence
from mdpsolve.core.rows import ROUNDOFF, Floats, Indices, Mask
from mdpsolve.core.search import Problem, Search
from mdpsolve.planners.evaluators import PolicyIteration
from mdpsolve.planners.gains import Gains, best_gains
from mdpsolve.planners.gauges import GainGauge, ResidualGauge, Tolerance, largest_ratio
from mdpsolve.planners.loop import Run, Stop, plan
from mdpsolve.planners.optimum import Answer, optimum

_MOST_BIAS_ITERATIONS = 50


def solve_average(
    problem: Problem, values: Floats, method: str, tolerance: Tolerance, run: Run
) -> tuple[Answer, Floats]:
    """An answer whose values are the gains, and its policy's bias."""
    rows, graph = problem.rows, Graph(problem.rows)
    everything = np.ones(rows.pair_count, np.bool_)
    loops = graph.end_components(everything)
    single = loops.total == 1
    # With one component every state has its gain, and the states outside are solved along with it.
    group, inside = (np.zeros(len(values), np.int64), everything) if single else loops[:2]
    gauge = GainGauge(tolerance, 0.9 if single else 0.25)
    found = best_gains(problem, group, inside, values, method, gauge, run)
    middle = (found.low + found.high) / 2
    bound = float(np.max(found.high - middle + 4 * ROUNDOFF * np.abs(middle)))
    choice = rows.first_choice(found.taken, np.zeros(len(values), np.uint32))
    gains = middle[group]
    if not single:
        gains, choice, settling = _settle(problem, graph, loops, found, choice, tolerance, run)
        bound += settling
        if (extent := float(np.ptp(gains))) <= 2 * bound < np.inf:
            gains[:] = gains.min() + extent / 2
            bound += extent / 2 + 2 * ROUNDOFF * abs(gains[0])
    least = np.maximum(np.abs(gains).min(keepdims=True) - bound, 0.0)
    answer = Answer(gains, choice, bound, largest_ratio(np.full(1, bound), least))
    return answer, _bias(problem, choice, gains, found.relative_values)


def _settle(
    problem: Problem,
    graph: Graph,
    loops: EndComponents,
    found: Gains,
    staying_choice: Indices,
    tolerance: Tolerance,
    run: Run,
) -> tuple[Floats, Indices, float]:
    """Each state's gain, a policy that earns it, and what this step adds to the bound."""
    rows, middle = problem.rows, (found.low + found.high) / 2
    unpaid = rows.with_rewards(np.zeros(rows.pair_count))
    quotient = collapse(unpaid, ~loops.inside, loops, middle)
    merged = Problem(quotient.rows, 1.0, problem.rounding)
    sizes = np.abs(middle)
    target = tolerance.target(sizes.max()) * (sizes.min() if tolerance.relative else 1.0)
    aside = Run(time_limit=run.time_limit, began=run.began)
    zeros = np.zeros(merged.rows.state_count)
    answer = optimum(merged, zeros, "auto", Tolerance(float(target) / 4), aside)
    run.stop = aside.stop if run.stop is Stop.REACHED else run.stop
    exits, staying = quotient.lift(answer.usable(merged), rows.pair_count)
    # Wherever the process settles, its gain is one of the components'.
    gains = np.clip(answer.values[quotient.new_state], middle.min(), middle.max())
    bound = min(answer.bound, float(np.ptp(middle)) * (1 + 2 * ROUNDOFF))
    usable = (exits | loops.inside) & ~staying[graph.pair_state]
    choice = graph.ending(rows.first_choice(usable, staying_choice), staying, usable)
    if usable.sum() > np.sum(~staying) and not run.stop.cut_short:
        bias = _bias(problem, choice, gains, found.relative_values)
        best = _best_way_there(problem, usable, gains, bias)
        choice = graph.ending(rows.first_choice(best, choice), staying, usable)
    return gains, choice, bound


def _best_way_there(problem: Problem, usable: Mask, gains: Floats, bias: Floats) -> Mask:
    """Of the pairs that all lead to the best gain, those that collect the most on the way."""
    rows = problem.rows
    passing = rows._replace(reward=rows.reward - rows.by_pair(gains)).keep(usable)
    search = Search(problem._replace(rows=passing), bias)
    gauge = ResidualGauge(Tolerance(), 1e-6)
    plan(search, PolicyIteration(close=True), gauge, Run(_MOST_BIAS_ITERATIONS))
    search.improve(search.slack)
    best = usable.copy()
    best[usable] = passing.taken(search.choice)
    return best


def _bias(problem: Problem, choice: Indices, gains: Floats, relative_values: Floats) -> Floats:
    """The policy's bias, from values that are right on its closed classes up to a constant each."""
    chain = problem.rows.keep(problem.rows.taken(choice))
    classes = Recurrence(chain)
    bias = np.where(classes.recurrent, relative_values - classes.class_means(relative_values), 0.0)
    if not classes.recurrent.all():
        advantage, _ = problem._replace(rows=chain).weigh(bias)
        passing = chain.keep(~classes.recurrent).follow(np.zeros_like(choice))
        excess = np.where(classes.recurrent, 0.0, advantage - gains)
        bias += solve_chain(passing, 1.0, classes.recurrent.astype(np.float64), excess).solution
    return bias
