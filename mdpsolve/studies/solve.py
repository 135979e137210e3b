"""Solving a model of either kind: with its states seen, or hidden."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.solution import Solution
from mdpsolve.solvers.solve import solve as solve_mdp
from mdpsolve.support.errors import InputError

if TYPE_CHECKING:
    from mdpsolve.solvers.pomdp.solution import BeliefSolution


def solve(
    model: Model, method: str = "auto", tol: float | None = None, **options: Any
) -> Solution | BeliefSolution:
    """The optimal values and policy, to within `tol`.

    A model with observations gives a BeliefSolution, whose bounds at the start belief are at most
    `tol` apart. Both kinds take `relative`, `max_iterations`, `time_limit`, `on_iteration` and
    `strict`; a model without observations also takes `sweeps`, `initial`, `threads` and
    `checkpoint`, a file to save to now and then, and to resume from if it exists.
    If a limit comes first, NotConverged carries the best answer so far; with `strict=False`, that
    answer is returned.
    """
    if posed_model(model).observations is None:
        if (checkpoint := options.pop("checkpoint", None)) is None:
            return solve_mdp(model, method, tol, **options)
        from mdpsolve.parallel.checkpointer import solve_kept

        return solve_kept(checkpoint, model, method, tol, **options)
    from mdpsolve.solvers.pomdp.solve import solve_pomdp

    for name in ("sweeps", "initial", "checkpoint"):
        if options.pop(name, None) is not None:
            raise InputError(f"{name} does not apply to a model with observations", "drop it")
    if options.pop("threads", None) is not None:
        notice = "a model with observations runs on NumPy's threads, which OMP_NUM_THREADS sets"
        logging.getLogger("mdpsolve").info(notice)
    return solve_pomdp(model, method, tol, **options)
