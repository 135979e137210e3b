"""Solving a POMDP."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.solution import Status, Stop
from mdpsolve.numerics.arrays import Floats
from mdpsolve.solvers.mdp import solve_mdp
from mdpsolve.solvers.methods.table import Task, method_named
from mdpsolve.solvers.pomdp.budget import Budget
from mdpsolve.solvers.pomdp.controller import Controller
from mdpsolve.solvers.pomdp.finite import backward_induction
from mdpsolve.solvers.pomdp.informed import blind_values, informed_backup, informed_bounds
from mdpsolve.solvers.pomdp.process import HiddenProcess
from mdpsolve.solvers.pomdp.search import search
from mdpsolve.solvers.pomdp.solution import BeliefSolution
from mdpsolve.solvers.run import Limits
from mdpsolve.support.errors import InputError, blaming

DEFAULT_TOL = 1e-3
DEFAULT_SECONDS = 60.0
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
    seconds = DEFAULT_SECONDS if limits.time_limit is None else limits.time_limit
    if not seconds or limits.max_iterations == 0:
        raise InputError("tol, time_limit and max_iterations must be above 0")
    given = (limits.relative, seconds, limits.max_iterations, limits.on_iteration)
    budget, process = Budget(limits.tol or DEFAULT_TOL, *given), HiddenProcess(model)
    controller: Controller | None = None
    if method in QUICK_METHODS:
        vectors, actions = _optimistic_vectors(model, process, method, budget), process.offered
        upper = float((vectors @ process.start).max()) + process.allowance
        lower = max(map(process.at_start, blind_values(process, 0.0, budget.is_half_over)))
        budget.stop("one bound is optimistic, and the other is what repeating an action earns")
    else:
        if model.horizon:
            controller, (actions, _, vectors), upper = backward_induction(
                process, model.horizon, budget
            )
        else:
            controller, upper = search(process, budget)
            actions, _, vectors = controller
        lower = process.at_start(controller.vectors[0])
    close = budget.is_close(lower, upper)
    status = Status.TRUNCATED if method in QUICK_METHODS else Status.NOT_CONVERGED
    return BeliefSolution(
        stop=Stop.INTERRUPTED if budget.interrupted else Stop.REACHED,
        model=model,
        method=method,
        status=Status.CONVERGED if close else status,
        lower_bound=(lower if model.sign > 0 else -upper) + 0.0,
        upper_bound=(upper if model.sign > 0 else -lower) + 0.0,
        vectors=model.sign * vectors + 0.0,
        vector_actions=actions,
        controller=controller,
        iterations=budget.iterations,
        seconds=budget.seconds,
        notes=() if close else (budget.note or "rounding holds the bounds apart",),
    )


def _optimistic_vectors(
    model: Model, process: HiddenProcess, method: str, budget: Budget
) -> Floats:
    """An upper bound on each action's Q-values, by state."""
    if model.horizon and method != "qmdp":
        bounds = process.final[:, None]
        for _ in range(model.horizon):
            bounds = informed_backup(process, bounds)
        budget.iterations = model.horizon
        return bounds.T
    limits = Limits(time_limit=budget.time_limit)
    seen = solve_mdp(replace(model, observations=None), "auto", limits).or_raise(strict=False)
    budget.iterations = seen.iterations
    bounds = np.repeat(model.terminal_value[:, None], process.action_count, axis=1)
    bounds[~process.terminal] = model.sign * seen.q.reshape(-1, process.action_count)
    bounds = np.minimum(bounds + 2 * seen.error_bound, process.magnitude) + process.allowance
    if method != "qmdp":
        bounds = informed_bounds(process, bounds, 1e-9 * process.magnitude, budget.is_half_over)
    return bounds.T
