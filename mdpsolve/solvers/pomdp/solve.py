"""Solving a POMDP."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mdpsolve.model.model import Criterion, Model, posed_model
from mdpsolve.model.solution import Interrupted, NotConverged, Progress, Status
from mdpsolve.numerics.arrays import Floats
from mdpsolve.solvers.pomdp.budget import Budget
from mdpsolve.solvers.pomdp.controller import Controller
from mdpsolve.solvers.pomdp.finite import backward_induction
from mdpsolve.solvers.pomdp.informed import blind_values, informed_backup, informed_bounds
from mdpsolve.solvers.pomdp.process import Process
from mdpsolve.solvers.pomdp.search import search
from mdpsolve.solvers.pomdp.solution import BeliefSolution
from mdpsolve.support.errors import InputError, suggest

DEFAULT_TOL = 1e-3
DEFAULT_SECONDS = 60.0
MAX_STEPS = 10_000
QUICK_METHODS = ("qmdp", "fast-informed-bound")

_SHORT_NAMES = {"fib": "fast-informed-bound"}


def methods_for(criterion: Criterion) -> tuple[str, ...]:
    """The methods that fit a POMDP under a criterion. `auto` is the first."""
    return ("exact" if criterion == Criterion.FINITE else "point-based", *QUICK_METHODS)


def checked_method(name: str, model: Model) -> str:
    """A method's full name, if it fits the model and the model can be solved."""
    posed_model(model)
    seen = "or treat the states as seen with --fully-observable"
    if model.criterion not in (Criterion.DISCOUNTED, Criterion.FINITE):
        cause = f"a model with observations cannot be solved for {model.criterion} reward"
        raise InputError(cause, f"give a discount below 1 or a horizon, {seen}", model.file)
    if (model.horizon or 0) > MAX_STEPS:
        cause = f"a model with observations can have a horizon of at most {MAX_STEPS:,}"
        raise InputError(cause, "give a discount in its place", model.file)
    method, fitting = _SHORT_NAMES.get(name, name), ("auto", *methods_for(model.criterion))
    if method not in fitting:
        cause = f"there is no method '{name}' for a {model.criterion} model with observations"
        raise InputError(cause, f"{suggest('', fitting)}; {seen}")
    return method


def solve_pomdp(
    model: Model,
    method: str = "auto",
    tol: float | None = None,
    *,
    relative: bool = False,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    on_iteration: Callable[[Progress], None] | None = None,
    strict: bool = True,
) -> BeliefSolution:
    """Bounds at the start belief that are at most `tol` apart, and a policy that earns them.

    If a limit comes first, NotConverged carries the best answer so far; without `strict`, that
    answer is returned. The quick methods stop when they are done, with status `truncated`.
    """
    method = checked_method(method, model)
    tol = DEFAULT_TOL if tol is None else tol
    seconds = DEFAULT_SECONDS if time_limit is None else time_limit
    if not (tol > 0 and seconds > 0 and (max_iterations is None or max_iterations > 0)):
        raise InputError("tol, time_limit and max_iterations must be above 0")
    budget, process = Budget(tol, relative, seconds, max_iterations, on_iteration), Process(model)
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
    solution = BeliefSolution(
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
    # Both errors ask of a solution only its bound and its notes.
    carried: Any = solution
    if budget.interrupted:
        raise Interrupted(carried)
    if strict and solution.status == Status.NOT_CONVERGED:
        raise NotConverged(carried)
    return solution


def _optimistic_vectors(model: Model, process: Process, method: str, budget: Budget) -> Floats:
    """An upper bound on each action's Q-values, by state."""
    if model.horizon and method != "qmdp":
        bounds = process.final[:, None]
        for _ in range(model.horizon):
            bounds = informed_backup(process, bounds)
        budget.iterations = model.horizon
        return bounds.T
    from mdpsolve.solvers.solve import solve

    seen = solve(replace(model, observations=None), strict=False, time_limit=budget.time_limit)
    budget.iterations = seen.iterations
    bounds = np.repeat(model.terminal_value[:, None], process.action_count, axis=1)
    bounds[~process.terminal] = model.sign * seen.q.reshape(-1, process.action_count)
    bounds = np.minimum(bounds + 2 * seen.error_bound, process.magnitude) + process.allowance
    if method != "qmdp":
        bounds = informed_bounds(process, bounds, 1e-9 * process.magnitude, budget.is_half_over)
    return bounds.T
