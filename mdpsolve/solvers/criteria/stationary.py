"""What the criteria without a horizon share: each has an optimal policy that never changes."""

from abc import abstractmethod

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices, Mask
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.solvers.criteria.base import CriterionSolver, Found, Problem
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.solvers.loop import Method
from mdpsolve.solvers.methods.value_iteration import ValueIteration
from mdpsolve.solvers.textbook import sweeps_with_dead_ends, textbook_method, textbook_sweeps
from mdpsolve.solvers.tolerance import Answer


class StationarySolver(CriterionSolver):
    def solve(self, problem: Problem) -> Found:
        operator, sweeps = problem.operator, problem.sweeps
        method = None if sweeps is None else textbook_method(problem.method)
        if operator.matrix and operator.reward.min(initial=0.0) == -np.inf:
            # Value iteration meets dead ends a sweep at a time, as in the book. Others, at once.
            if isinstance(method, ValueIteration):
                return sweeps_with_dead_ends(problem)
            return self._around_dead_ends(problem)
        if not operator.has_pairs and operator.may_have_dead_ends:
            rest, doomed = operator.without_doomed()
            problem.values[doomed] = 0.0
            found = self.solve(problem._replace(operator=rest))
            return _with_doomed(found, doomed, found.answer.choice)
        if method is None:
            return self.optimum(problem)
        state = self.textbook_iterate(problem, method)
        return textbook_sweeps(problem, state, method, self.estimate)

    @abstractmethod
    def optimum(self, problem: Problem) -> Found:
        """Likewise, where every reward is finite and no sweeps are counted."""

    def textbook_iterate(self, problem: Problem, method: Method) -> Iterate:
        """The state in which a method's rounds are those of the textbook."""
        return Iterate(problem.operator, problem.values)

    def estimate(self, state: Iterate) -> Found:
        """The iterate's values as they stand, with what their last backup proves."""
        answer = Answer(state.values, state.choice)
        return Found(answer, answer)

    def viable(self, operator: BellmanOperator, safe: Mask) -> tuple[BellmanOperator, Mask]:
        """The operator of the `safe` pairs, in which other states end; and the pairs it kept."""
        return operator.with_matrix(operator.require_matrix().keep(safe)), safe

    def _around_dead_ends(self, problem: Problem) -> Found:
        """A state that has no action, or cannot avoid the risk of having none, is worth -inf."""
        operator, naming = problem.operator, problem.naming
        graph, safe = operator.graph, operator.reward > -np.inf
        doomed = graph.owning(~safe)
        if operator.discount:
            doomed, safe = graph.cannot_avoid(doomed, safe)
        rest, kept = self.viable(operator, safe)
        problem.values[doomed] = 0.0
        naming = naming._replace(pair_action=naming.pair_action[kept])
        found = self.solve(problem._replace(operator=rest, naming=naming))
        taken = kept.copy()
        taken[kept] = rest.pairs.taken(found.answer.choice)
        choice = operator.pairs.first_choice(taken, np.zeros(len(doomed), np.uint32))

        def q_values(_: BellmanOperator) -> Floats:
            assert found.q_values
            whole = np.full(len(kept), -np.inf)
            whole[safe] = found.q_values(rest)[safe[kept]]
            return whole

        return _with_doomed(found, doomed, choice)._replace(q_values=found.q_values and q_values)


def _with_doomed(found: Found, doomed: Mask, choice: Indices) -> Found:
    def lifted(answer: Answer) -> Answer:
        errors = np.where(doomed, 0.0, answer.errors)
        return Answer(np.where(doomed, -np.inf, answer.values), choice, errors)

    later = lifted(found.later)
    return Found(lifted(found.answer), later, None if found.bias is None else later.values)
