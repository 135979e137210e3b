"""Every method on one model, side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.solution import Progress, Solution, Status
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.numerics.jit import is_compiling
from mdpsolve.parallel.executor import FORKS, Executor, Lost, Processes, Serial
from mdpsolve.solvers.methods.table import method_named, methods_for
from mdpsolve.studies.results import differences, headline
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import Unfinished

# Unless told otherwise, a method gets this many times as long as `auto` took, or a few seconds.
_PATIENCE = 10
_MIN_SECONDS = 3.0
_GRACE_SECONDS = 2.0
_HISTORY_STEP = 1.02


@dataclass(frozen=True, eq=False)
class MethodRun:
    """One method's answer. `values` are the gains under average reward, and None if it has none."""

    method: str
    status: Status = Status.NOT_CONVERGED
    seconds: float | None = None
    iterations: int | None = None
    error_bound: float = np.inf
    values: Floats | None = None
    pairs: Integers | None = None
    start_value: float | None = None
    history: Sequence[Progress] = ()
    notes: tuple[str, ...] = ()
    # From the best answer: the largest difference, and the states where the action is not optimal.
    distance: float | None = None
    suboptimal_states: int | None = None
    # Where states are hidden: the lower and the upper bound at the start belief.
    bounds: tuple[float, float] | None = None
    error_bounds: Floats | None = None


class Comparison(NamedTuple):
    """`agree` says that every two answers differ, in each state, by at most its two bounds."""

    model: Model
    results: list[MethodRun]
    agree: bool
    time_limit: float


def compare(
    model: Model,
    methods: Sequence[str] = (),
    tol: float | None = None,
    *,
    time_limit: float | None = None,
    on_method: Callable[[str], None] = lambda _: None,
    **options: Any,
) -> Comparison:
    """Solve by these methods, or by all that fit, each within `time_limit` seconds.

    The other options are those of `solve`.
    """
    options = {**options, "tol": tol, "strict": False, "time_limit": time_limit}
    methods = [methods] if isinstance(methods, str) else methods
    if posed_model(model).observations is not None:
        from mdpsolve.studies.compare_hidden import compare_hidden

        return compare_hidden(model, methods, on_method, options)
    chosen = [method_named(name, model.criterion).name for name in methods]
    on_method("auto")
    best = solve(model, "auto", **options)
    options["time_limit"] = limit = time_limit or max(_MIN_SECONDS, _PATIENCE * best.seconds)
    waiting = list(dict.fromkeys(chosen or methods_for(model.criterion)))
    runs: list[MethodRun] = []
    try:
        while len(runs) < len(waiting):
            method, compiled = waiting[len(runs)], is_compiling()
            on_method(method)
            if method == "linear":
                runs.append(_run_linear(model, options))
                continue
            # Loads the method's kernels, which is no part of its time.
            solve(model, method, **{**options, "max_iterations": 2})
            solution, run = _run(model, options, method)
            best = min(best, solution, key=_roughness)
            # Once kernels are compiled, the times taken before are no longer comparable.
            runs = [*runs, run] if compiled == is_compiling() else []
    except KeyboardInterrupt:
        raise Unfinished(_judged(runs, best, limit)) from None
    return _judged(runs, best, limit)


def _run(model: Model, options: dict[str, Any], method: str) -> tuple[Solution, MethodRun]:
    history: list[Progress] = []

    def record(progress: Progress) -> None:
        if len(history) > 1 and progress.iteration < _HISTORY_STEP * history[-2].iteration:
            history.pop()
        history.append(progress)

    solution = solve(model, method, on_iteration=record, **options)
    run = MethodRun(
        method,
        solution.status,
        solution.seconds,
        solution.iterations,
        solution.error_bound,
        solution.proven,
        solution.pairs,
        headline(solution),
        history,
        solution.notes if solution.status != Status.CONVERGED else (),
        error_bounds=solution.error_bounds,
    )
    return solution, run


def _roughness(solution: Solution) -> tuple[bool, float, float]:
    """The usual bound counts before the largest, which one huge value may set."""
    usual = float(np.quantile(solution.error_bounds, 0.5, method="lower"))
    return solution.status != Status.CONVERGED, usual, solution.error_bound


def _run_linear(model: Model, options: dict[str, Any]) -> MethodRun:
    """In a process of its own: HiGHS hears no Ctrl-C, and can overrun its time or the memory."""
    import_module("scipy.optimize")
    patience = options["time_limit"] + _GRACE_SECONDS
    executor: Executor = Processes(1, patience) if FORKS else Serial()
    (run,) = executor.map(lambda method: _run(model, options, method)[1], ["linear"])
    return MethodRun("linear", notes=(run.cause,)) if isinstance(run, Lost) else run


def _judged(runs: list[MethodRun], best: Solution, time_limit: float) -> Comparison:
    def apart(first: Floats, second: Floats) -> float:
        return float(np.abs(differences(first, second)).max())

    def judge(run: MethodRun) -> MethodRun:
        if run.values is None or run.pairs is None:
            return run
        return replace(
            run,
            distance=apart(run.values, best.proven),
            suboptimal_states=int(np.count_nonzero(~best.tied[run.pairs[run.pairs >= 0]])),
        )

    answers = [
        (run.values, run.error_bounds)
        for run in runs
        if run.values is not None and run.error_bounds is not None
    ]
    agree = all(
        np.all(np.abs(differences(first, second)) <= first_bound + second_bound)
        for (first, first_bound), (second, second_bound) in combinations(
            [(best.proven, best.error_bounds), *answers], 2
        )
    )
    return Comparison(best.model, list(map(judge, runs)), agree, time_limit)
