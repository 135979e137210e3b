"""Solving a POMDP."""

import logging

from mdpsolve.model.model import Model
from mdpsolve.model.solution import Status
from mdpsolve.solvers.methods.table import Task, method_named
from mdpsolve.solvers.pomdp.budget import Budget
from mdpsolve.solvers.pomdp.criteria import belief_problem
from mdpsolve.solvers.pomdp.solution import BeliefSolution
from mdpsolve.solvers.run import Limits
from mdpsolve.support.errors import InputError, blaming

# Each step of a horizon keeps a set of vectors.
MAX_STEPS = 10_000
QUICK_METHODS = ("qmdp", "fast-informed-bound")


def solve_pomdp(model: Model, method: str, limits: Limits) -> BeliefSolution:
    """Bounds at the start belief that are at most `tol` apart, and a policy that earns them.

    The quick methods stop when they are done, with status `truncated`.
    """
    with blaming(model.file):
        method = method_named(method, model.criterion, Task.SOLVE_HIDDEN).name
    if model.question.criterion.stages > MAX_STEPS:
        cause = f"a model with observations can have a horizon of at most {MAX_STEPS:,}"
        raise InputError(cause, "give a discount in its place", model.file)
    if limits.threads is not None:
        notice = "a model with observations runs on NumPy's threads, which OMP_NUM_THREADS sets"
        logging.getLogger("mdpsolve").info(notice)
    budget, problem = Budget(limits), belief_problem(model)
    process, controller = problem.process, None
    if method in QUICK_METHODS:
        bounds = problem.qmdp(budget) if method == "qmdp" else problem.informed(budget)
        vectors, actions = bounds.T, process.offered
        upper = float((vectors @ process.start).max()) + process.allowance
        lower = max(map(process.at_start, problem.blind(budget)))
        budget.stop("one bound is optimistic, and the other is what repeating an action earns")
    else:
        controller, (actions, _, vectors), upper = problem.solve(budget)
        lower = process.at_start(controller.vectors[0])
    close = budget.is_close(lower, upper)
    status = Status.TRUNCATED if method in QUICK_METHODS else Status.NOT_CONVERGED
    return BeliefSolution(
        stop=budget.run.stop,
        model=model,
        method=method,
        status=Status.CONVERGED if close else status,
        lower_bound=(lower if model.sign > 0 else -upper) + 0.0,
        upper_bound=(upper if model.sign > 0 else -lower) + 0.0,
        vectors=model.sign * vectors + 0.0,
        vector_actions=actions,
        controller=controller,
        iterations=budget.run.iterations,
        seconds=budget.run.seconds,
        notes=() if close else (budget.note or "rounding holds the bounds apart",),
    )
