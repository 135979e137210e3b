"""How a POMDP is solved and bounded under each criterion. Quick upper bounds are Q-values."""

from dataclasses import replace

import numpy as np

from mdpsolve.model.criteria import Finite
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats
from mdpsolve.solvers.mdp import solve_mdp
from mdpsolve.solvers.pomdp.budget import Budget
from mdpsolve.solvers.pomdp.controller import Controller
from mdpsolve.solvers.pomdp.finite import backward_induction
from mdpsolve.solvers.pomdp.informed import blind_values, informed_backup, informed_bounds, repeated
from mdpsolve.solvers.pomdp.process import HiddenProcess
from mdpsolve.solvers.pomdp.search import search
from mdpsolve.solvers.run import Limits


class BeliefProblem:
    """Discounted reward."""

    def __init__(self, model: Model) -> None:
        self.model, self.process = model, HiddenProcess(model)

    def solve(self, budget: Budget) -> tuple[Controller, Controller, float]:
        """The controller, the first step's vectors and actions, and an upper bound at the start."""
        controller, upper = search(self.process, budget)
        return controller, controller, upper

    def qmdp(self, budget: Budget) -> Floats:
        """As if states were seen from the next step on (Littman, Cassandra and Kaelbling, 1995)."""
        model, process, limits = self.model, self.process, Limits(time_limit=budget.run.time_limit)
        seen = solve_mdp(replace(model, observations=None), "auto", limits).or_raise(strict=False)
        budget.run.iterations = seen.iterations
        bounds = np.repeat(model.terminal_value[:, None], process.action_count, axis=1)
        bounds[~process.terminal] = model.sign * seen.q.reshape(-1, process.action_count)
        return np.minimum(bounds + 2 * seen.error_bound, process.magnitude) + process.allowance

    def informed(self, budget: Budget) -> Floats:
        process, bounds = self.process, self.qmdp(budget)
        return informed_bounds(process, bounds, 1e-9 * process.magnitude, budget.is_half_over)

    def blind(self, budget: Budget) -> Floats:
        return blind_values(self.process, 0.0, budget.is_half_over)


class _FiniteProblem(BeliefProblem):
    def solve(self, budget: Budget) -> tuple[Controller, Controller, float]:
        return backward_induction(self.process, self.model.question.criterion.stages, budget)

    def informed(self, budget: Budget) -> Floats:
        bounds = self.process.final[:, None]
        for _ in range(horizon := self.model.question.criterion.stages):
            bounds = informed_backup(self.process, bounds)
        budget.run.iterations = horizon
        return bounds

    def blind(self, budget: Budget) -> Floats:
        """Lower bounds, by action and state, on what repeating that action to the horizon earns."""
        process = self.process
        values, going = np.tile(process.final, (process.action_count, 1)), process.seen.sum(axis=2)
        for _ in range(self.model.question.criterion.stages):
            values = repeated(process, going * values) - process.allowance
        return values


def belief_problem(model: Model) -> BeliefProblem:
    finite = isinstance(model.question.criterion, Finite)
    return _FiniteProblem(model) if finite else BeliefProblem(model)
