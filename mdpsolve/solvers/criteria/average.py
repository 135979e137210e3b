"""Average reward, for periodic, slowly mixing and multichain models alike.

Every policy settles in an end component, and the best gain is the same throughout each. So first
find each component's gain, and then the best way to settle: a total-reward problem in which
stopping in a component pays its gain (Ashok, Chatterjee, Daca, Kretinsky and Meggendorfer, Value
Iteration for Long-run Average Reward in Markov Decision Processes, 2017).
"""

import math

import numpy as np

from mdpsolve.model.criteria import Total
from mdpsolve.model.solution import Stop
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Indices, Mask
from mdpsolve.numerics.graphs import EndComponents, Graph
from mdpsolve.numerics.linear import solve_chain
from mdpsolve.numerics.quotient import collapse
from mdpsolve.numerics.recurrence import Recurrence
from mdpsolve.numerics.stationary import Effort
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.certificates.optimum import certified_optimum
from mdpsolve.solvers.criteria.base import Found, Problem
from mdpsolve.solvers.criteria.gains import GainRule, Gains, RelativeIterate, best_gains
from mdpsolve.solvers.criteria.shared_gain import shared_gain
from mdpsolve.solvers.criteria.stationary import StationarySolver
from mdpsolve.solvers.criteria.total import TotalIterate
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.solvers.loop import Method, iterate
from mdpsolve.solvers.methods.policy_iteration import PolicyIteration
from mdpsolve.solvers.methods.table import AUTO
from mdpsolve.solvers.methods.value_iteration import ValueIteration
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.stopping import RoundingRule
from mdpsolve.solvers.tolerance import Answer, largest_finite

# Collecting the most on the way is a courtesy, and a few steps usually find it.
_MAX_BIAS_ITERATIONS = 50


class AverageSolver(StationarySolver):
    def optimum(self, problem: Problem) -> Found:
        answer, bias = _optimum(problem) if problem.operator.has_pairs else shared_gain(problem)
        return Found(answer, answer._replace(values=bias), bias)

    def textbook_iterate(self, problem: Problem, method: Method) -> Iterate:
        if isinstance(method, ValueIteration):
            return super().textbook_iterate(problem, method)
        return RelativeIterate(problem.operator, problem.values, np.array([0, len(problem.values)]))

    def estimate(self, state: Iterate) -> Found:
        """Every gain lies between the least and the greatest residual."""
        backup = state.backup
        radius = (backup.high - backup.low) / 2
        gains = np.full(len(state.values), state.min_residual + radius)
        error = radius + 2 * backup.rounding_error + 8 * ROUNDOFF * backup.magnitude
        answer = Answer(gains, state.choice, np.full(1, error))
        return Found(answer, answer._replace(values=state.values), state.values)

    def viable(self, operator: BellmanOperator, safe: Mask) -> tuple[BellmanOperator, Mask]:
        """No state may end, so the others stay put for nothing."""
        matrix = operator.require_matrix()
        marked = matrix._replace(reward=np.where(safe, matrix.reward, -np.inf))
        rest, kept = marked.without_ruled_out()
        reward, error = (
            np.where(safe[kept], each, 0.0) for each in (rest.reward, rest.reward_errors())
        )
        return operator.with_matrix(rest.with_rewards(reward, error)), kept


def _optimum(problem: Problem) -> tuple[Answer, Floats]:
    """An answer whose values are the gains, and its policy's bias."""
    operator, values = problem.operator, problem.values
    tolerance, run = problem.tolerance, problem.run
    graph, everything = operator.graph, np.ones(operator.size.pairs, np.bool_)
    loops = graph.end_components(everything)
    single = loops.total == 1
    # With one component every state has its gain, and the states outside are solved along with it.
    group, inside = (np.zeros(len(values), np.int64), everything) if single else loops[:2]
    # With several, the certificate for settling doubles their errors, and adds its own.
    share = 0.9 if single else 0.1
    no_choice = np.zeros(len(values), np.uint32)

    def suffice(low: Floats, high: Floats) -> bool:
        middle, radius = _middle(low, high)
        asked = tolerance._replace(tol=tolerance.target(abs(middle.max())))
        return asked.error_ratio(Answer(middle, no_choice, radius)) <= (1 if single else 2 * share)

    found = best_gains(problem, group, inside, GainRule(tolerance, share), suffice)
    choice = operator.pairs.first_choice(found.taken, no_choice)
    if single:
        middle, radius = _middle(found.low, found.high)
        answer = Answer(middle[group], choice, radius)
    else:
        answer = _shared_if_alike(_settle(problem, graph, loops, found, choice))
    return answer, _bias(operator, answer.choice, answer.values, found.relative_values, run)


def _middle(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    middle = (low + high) / 2
    return middle, high - middle + 4 * ROUNDOFF * np.abs(middle)


def _shared_if_alike(answer: Answer) -> Answer:
    """If one gain lies within every state's bound, give them all that one."""
    gains, errors = answer.values, answer.errors
    low, high = float(np.max(gains - errors)), float(np.min(gains + errors))
    if not -math.inf < low <= high:
        return answer
    shared = np.full(len(gains), (low + high) / 2)
    errors = errors + np.abs(gains - shared) + 2 * ROUNDOFF * np.abs(shared)
    return answer._replace(values=shared, errors=errors)


def _settle(
    problem: Problem, graph: Graph, loops: EndComponents, found: Gains, staying_choice: Indices
) -> Answer:
    """Each state's gain, and a policy that earns it."""
    operator, tolerance, run = problem.operator, problem.tolerance, problem.run
    pairs, (middle, radius) = operator.pairs, _middle(found.low, found.high)
    unpaid = operator.require_matrix().with_rewards(np.zeros(pairs.pair_count))
    quotient = collapse(unpaid, ~loops.inside, loops, middle, radius)
    merged, auxiliary = operator.with_matrix(quotient.rows), run.auxiliary()
    sizes = np.abs(middle)
    target = tolerance.target(abs(middle.max())) * (sizes.min() if tolerance.relative else 1.0)
    asked, zeros = tolerance._replace(tol=target / 2, relative=False), np.zeros(merged.size.states)
    answer = certified_optimum(
        TotalIterate, Problem(merged, Total(), zeros, AUTO, asked, auxiliary, problem.naming)
    )
    if run.stop is Stop.REACHED:
        run.end(auxiliary.stop)
    exits, staying = quotient.lift(answer.usable(merged), pairs.pair_count)
    # Wherever the process settles, its gain is one of the components'.
    gains = np.clip(answer.values[quotient.new_state], middle.min(), middle.max())
    widest = (found.high.max() - found.low.min()) * (1 + 2 * ROUNDOFF) + radius.max()
    errors = np.minimum(np.broadcast_to(answer.errors, len(zeros))[quotient.new_state], widest)
    usable = (exits | loops.inside) & ~staying[graph.pair_state]
    choice = graph.ending(pairs.first_choice(usable, staying_choice), staying, usable)
    if usable.sum() > np.sum(~staying) and not run.stop.cut_short:
        bias = _bias(operator, choice, gains, found.relative_values, run)
        best = _best_way_there(operator, usable, gains, bias, run)
        choice = graph.ending(pairs.first_choice(best, choice), staying, usable)
    return Answer(gains, choice, errors)


def _best_way_there(
    operator: BellmanOperator, usable: Mask, gains: Floats, bias: Floats, run: Run
) -> Mask:
    """Of the pairs that all lead to the best gain, those that collect the most on the way."""
    passing = operator.with_rewards(operator.reward - operator.pairs.by_pair(gains), usable)
    state = TotalIterate(passing, bias)
    # The gains are only as right as their bound, so a finer bias would mean nothing.
    rule = RoundingRule(1e-12 * min(largest_finite(bias), 1.0))
    iterate(state, PolicyIteration(rough=False), rule, run.auxiliary(_MAX_BIAS_ITERATIONS))
    best = usable.copy()
    best[usable] = passing.pairs.taken(state.choice)
    return best


def _bias(
    operator: BellmanOperator, choice: Indices, gains: Floats, relative_values: Floats, run: Run
) -> Floats:
    """The policy's bias, from values that are right on its closed classes up to a constant each."""
    chain = operator.require_matrix().keep(operator.pairs.taken(choice))
    classes, expired = Recurrence(chain), (run if run.stop.cut_short else run.auxiliary()).expired
    means = classes.class_means(relative_values, Effort(expired=expired))
    bias = np.where(classes.recurrent, relative_values - means, 0.0)
    if not classes.recurrent.all():
        advantage, _ = operator.with_matrix(chain).advantages(bias)
        passing = chain.keep(~classes.recurrent).follow(np.zeros_like(choice))
        excess = np.where(classes.recurrent, 0.0, advantage - gains)
        leak = classes.recurrent.astype(np.float64)
        bias += solve_chain(passing, 1.0, leak, excess, expired=expired).solution
    return bias
