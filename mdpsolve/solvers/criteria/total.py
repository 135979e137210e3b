"""Total reward: graph analysis first, so that the numerics meet only loops that lose reward.

1. A loop that can earn a positive mean reward is worth infinity, and so is reaching one safely.
2. A state that cannot be sure of ending, idling for free or reaching such a loop is worth -inf.
3. Each free loop becomes one state, which may also stop, for 0.

A loop here is an end component (de Alfaro, Formal Verification of Probabilistic Systems, 1997).
What is left is a stochastic shortest path problem, whose Bellman equation has one solution.

With `must_end`, never ending counts as an infinite total: either any loop pays, or only those that
gain and can be left for a sure end. None is free. A total is refused if it is undefined: it may be
inf or -inf, or it swings for ever.
"""

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices, Mask
from mdpsolve.numerics.components import Components
from mdpsolve.numerics.graphs import EndComponents, Graph
from mdpsolve.numerics.quotient import collapse
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.certificates.optimum import certified_optimum
from mdpsolve.solvers.criteria.base import Found, Problem
from mdpsolve.solvers.criteria.gains import SignRule, best_gains
from mdpsolve.solvers.criteria.stationary import StationarySolver
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.solvers.loop import Method
from mdpsolve.solvers.methods.table import AUTO
from mdpsolve.solvers.tolerance import Answer, Tolerance
from mdpsolve.support.errors import InputError

_USE_AVERAGE = "use `criterion: average`, a discount below 1, or a horizon"
# Values that one backup moves by this share are far from any policy's.
_FAR = 1e-4
# A model with rewards on no more than this share of its pairs is like a question of reachability.
_FEW_STEPS = 0.2


class _Undecided(Exception):
    """The run was cut short before it was known which loops pay."""


class TotalIterate(Iterate):
    """Without a discount, rough values and rounding both favour policies that all but never end."""

    contracts = False

    def __init__(
        self, operator: BellmanOperator, values: Floats, components: Components | None = None
    ) -> None:
        super().__init__(operator, values, components)
        paid = int(np.count_nonzero(operator.reward))
        self._mostly_free = paid <= _FEW_STEPS * operator.size.pairs
        # Values that are too high can last where steps are free, as if nothing were wrong.
        self.self_correcting = paid == operator.size.pairs
        # Damping bounds the values of a policy that never ends. It also bounds the steps over which
        # rounding adds up, and where most are free, a policy can take 1e20 of them.
        self.damping = 1e-6 if self._mostly_free else 1e-13
        self._solved_for: Indices | None = None

    def prepare_policy(self, rough: bool) -> None:
        if rough and self.backup.largest_residual > _FAR * self.backup.magnitude:
            # Where many steps pay and none costs, lasting long is the very aim.
            if self._mostly_free or self.operator.reward.min() < 0:
                self.choose(self._heading_for_the_end())
        elif self._solved_for is not None and not self.self_correcting:
            # Rounding must not pick among tied free steps: it adds up over however long they take.
            self.choice[:] = self._solved_for
            self.back_up_componentwise(0.0, escape_losses=False)
        self._solved_for = self.choice.copy()

    def _heading_for_the_end(self) -> Indices:
        """A proper policy: it heads for the best terminal states, or else for any."""
        terminal, graph = self.operator.terminal, self.operator.graph
        choice, every = self.choice.copy(), np.ones(self.operator.size.pairs, np.bool_)
        best = terminal & (self.values == self.values.max(where=terminal, initial=-np.inf))
        if not (arriving := graph.can_reach(best, every, choice) | terminal).all():
            graph.can_reach(arriving, every, choice)
        return choice

    def escape_losses(self, before: Indices, noise: Floats) -> bool:
        return self.lead_to(self.operator.terminal, before)

    def final_choice(self) -> Indices:
        every = np.ones(self.operator.size.pairs, np.bool_)
        return self.operator.graph.ending(self.choice, self.operator.terminal, every)


class TotalSolver(StationarySolver):
    def optimum(self, problem: Problem) -> Found:
        answer = _optimum(problem)
        return Found(answer, answer)

    def textbook_iterate(self, problem: Problem, method: Method) -> Iterate:
        return TotalIterate(problem.operator, problem.values)


def _optimum(problem: Problem) -> Answer:
    operator, values, naming = problem.operator, problem.values, problem.naming
    must_end = problem.criterion.must_end
    graph, rows = operator.graph, operator.require_matrix()
    loops = graph.end_components(np.ones(rows.pair_count, np.bool_))
    if not loops.total:
        return certified_optimum(TotalIterate, problem)
    choice, looping = np.zeros(rows.state_count, np.uint32), loops.of_state >= 0
    shuns_endless = must_end and not problem.prefers_endless
    if shuns_endless and (loops.inside & (rows.reward > 0)).any():
        lost = ~graph.surely_reach(rows.terminal(), choice)
        loops = graph.end_components(loops.inside & ~lost[graph.pair_state] & ~graph.risking(lost))
    free = graph.end_components(loops.inside & (rows.reward == 0))
    if problem.prefers_endless:
        paying, choice = loops.of_state >= 0, rows.first_choice(loops.inside, choice)
    else:
        try:
            paying = _paying_loops(problem, graph, loops, free, choice)
        except _Undecided:
            return Answer(values, choice)
    idling = (free.of_state >= 0) & (not must_end)
    safe = graph.surely_reach(rows.terminal() | idling | paying, choice)
    allowed = safe[graph.pair_state] & ~graph.risking(~safe)
    boundless = graph.can_reach(paying, allowed, choice)
    mixing = graph.risking(boundless) & ~boundless[graph.pair_state]
    if mixing.any() and not shuns_endless:
        pair = int(np.argmax(mixing))
        raise InputError(
            f"in state {naming.states[int(graph.pair_state[pair])]}, action "
            f"{naming.actions[int(naming.pair_action[pair])]} may lead to a total of inf or of "
            "-inf, so its value is undefined",
            _USE_AVERAGE,
        )
    _name_loops(problem, paying, naming.sign)
    _name_loops(problem, ~safe & looping, -naming.sign)

    finite = safe & ~boundless
    values[~finite] = 0.0
    free = free.within(finite, graph.pair_state)
    kept = allowed & finite[graph.pair_state] & ~free.inside
    quotient = collapse(rows, kept, free, np.full(free.total, -np.inf if must_end else 0.0))
    merged = operator.with_matrix(quotient.rows)
    answer = certified_optimum(
        TotalIterate, problem._replace(operator=merged, values=quotient.lower(values))
    )
    exits, stopping = quotient.lift(answer.usable(merged), rows.pair_count)
    usable = exits | free.inside
    choice = rows.first_choice(usable, choice)
    if free.total:
        choice = graph.ending(choice, rows.terminal() | stopping | ~finite, usable)
    values = answer.values[quotient.new_state]
    values[~finite] = np.where(boundless, np.inf, -np.inf)[~finite]
    errors = np.broadcast_to(answer.errors, len(answer.values))[quotient.new_state]
    return Answer(values, choice, np.where(finite, errors, 0.0))


def _paying_loops(
    problem: Problem,
    graph: Graph,
    loops: EndComponents,
    free: EndComponents,
    choice: Indices,
) -> Mask:
    """The states of loops with a positive best mean reward; writes their policy into `choice`."""
    rows = problem.operator.require_matrix()
    earning = loops.inside & (rows.reward > 0)
    if not earning.any():
        return np.zeros(rows.state_count, np.bool_)
    paying = loops.touching(graph.owning(earning))
    mixed = paying & loops.touching(graph.owning(loops.inside & (rows.reward < 0)))
    routes = loops.inside.copy()
    if mixed.any():
        in_mixed = mixed[graph.pair_state]
        winning, taken = _winning(problem, graph, loops.within(mixed, graph.pair_state), free)
        paying &= ~mixed | winning
        earning[in_mixed], routes[in_mixed] = taken[in_mixed], free.inside[in_mixed]
    earning &= paying[graph.pair_state]
    choice[:] = rows.first_choice(earning, choice)
    graph.can_reach(graph.owning(earning), routes, choice)
    return paying


def _winning(
    problem: Problem,
    graph: Graph,
    mixed: EndComponents,
    free: EndComponents,
) -> tuple[Mask, Mask]:
    """Among loops with rewards of both signs, the states of those that gain, and the pairs to take.

    Free loops are merged first: they would hide a best mean of 0 that other rewards earn.
    """
    rows = problem.operator.require_matrix()
    quotient = collapse(rows, mixed.inside & ~free.inside, free, np.full(free.total, -np.inf))
    merged, auxiliary = quotient.rows, problem.run.auxiliary()
    group = np.full(merged.state_count, -1)
    group[quotient.new_state] = mixed.of_state
    everything, zeros = np.ones(merged.pair_count, np.bool_), np.zeros(merged.state_count)
    signs = problem._replace(
        operator=problem.operator.with_matrix(merged), values=zeros, run=auxiliary
    )
    signs = signs._replace(method=AUTO, tolerance=Tolerance(relative=True))
    gains = best_gains(signs, group, everything, SignRule(), _signs_known)
    if auxiliary.stop.cut_short:
        raise _Undecided
    if (level := (gains.low <= 0) & (gains.high >= 0)).any():
        states = problem.naming.states.some(mixed.of_state == np.argmax(level))
        raise InputError(
            f"a policy can stay among {states} for ever on rewards that cancel out, at least to "
            "within rounding, so the total never settles",
            _USE_AVERAGE,
        )
    winning = np.append(gains.low > 0, False)[mixed.of_state]
    return winning, quotient.lift(gains.taken, rows.pair_count)[0]


def _signs_known(low: Floats, high: Floats) -> bool:
    return bool(np.all((low > 0) | (high < 0)))


def _name_loops(problem: Problem, states: Mask, sign: float) -> None:
    if states.any():
        total = "inf" if sign > 0 else "-inf"
        named = problem.naming.states.some(states)
        problem.run.notes.append(f"looping for ever through {named} totals {total}")
