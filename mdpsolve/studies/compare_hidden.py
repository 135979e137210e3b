"""Every method on one POMDP, side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mdpsolve.model.model import Model
from mdpsolve.model.solution import Interrupted, Progress
from mdpsolve.solvers.methods.table import Task, method_named, methods_for
from mdpsolve.solvers.pomdp.solve import DEFAULT_SECONDS
from mdpsolve.studies.compare import Comparison, MethodRun
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import Unfinished


def compare_hidden(
    model: Model, methods: Sequence[str], on_method: Callable[[str], None], options: dict[str, Any]
) -> Comparison:
    """The methods agree if some value lies within all their bounds."""
    chosen = [
        method_named(name, model.criterion, Task.SOLVE_HIDDEN).name
        for name in methods or methods_for(model.criterion, Task.SOLVE_HIDDEN)[1:] or ["auto"]
    ]
    runs: list[MethodRun] = []
    history: list[Progress] = []

    def record(found: Any) -> None:
        facts = ("method", "status", "seconds", "iterations", "error_bound", "start_value", "notes")
        fields = {name: getattr(found, name) for name in facts}
        runs.append(
            MethodRun(history=history, bounds=(found.lower_bound, found.upper_bound), **fields)
        )

    def judged() -> Comparison:
        bounds = [run.bounds for run in runs if run.bounds]
        agree = all(lower <= upper for lower, _ in bounds for _, upper in bounds)
        return Comparison(model, runs, agree, options["time_limit"] or DEFAULT_SECONDS)

    try:
        for method in dict.fromkeys(chosen):
            on_method(method)
            history = []
            record(solve(model, method, on_iteration=history.append, **options))
    except KeyboardInterrupt as interruption:
        if isinstance(interruption, Interrupted):
            record(interruption.solution)
        raise Unfinished(judged()) from None
    return judged()
