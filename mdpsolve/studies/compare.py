"""Every method on one model, side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import combinations
from typing import Any, NamedTuple, Unpack

import numpy as np

from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.solution import Interrupted, Progress, Solution, Status
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.numerics.jit import is_compiling
from mdpsolve.parallel.executor import FORKS, Executor, Lost, Processes, Serial
from mdpsolve.solvers.mdp import solves_in_stages
from mdpsolve.solvers.methods.table import Task, method_named, methods_for
from mdpsolve.solvers.pomdp.budget import DEFAULT_SECONDS
from mdpsolve.solvers.pomdp.solution import BeliefSolution
from mdpsolve.solvers.run import LimitOptions
from mdpsolve.studies.results import differences, headline, if_interrupted
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import option

# Unless told otherwise, a method gets this many times as long as `auto` took, or a few seconds.
_PATIENCE = 10
_MIN_SECONDS = 3.0
# What a process of its own may take beyond that, to start and to hand its answer back.
_GRACE_SECONDS = 2.0
# A history is drawn on a log scale, where iterations under 2% apart look the same.
_HISTORY_STEP = 1.02
# The most transitions that a staged model builds for a method that was not asked for by name.
_MAX_UNASKED_ENTRIES = 2e7


@dataclass(frozen=True, eq=False, repr=False)
class MethodRun:
    """One method's answer. `values` are the gains under average reward, and None if it has none."""

    method: str
    status: Status = Status.NOT_CONVERGED
    seconds: float | None = None
    iterations: int | None = None
    error_bound: float = np.inf
    values: Floats | None = None
    policy: Integers | None = None
    start_value: float | None = None
    history: Sequence[Progress] = ()
    notes: tuple[str, ...] = ()
    # From the best answer: the largest difference, and the states where the action is not optimal.
    distance: float | None = None
    suboptimal_states: int | None = None
    # Where states are hidden: the lower and the upper bound at the start belief.
    bounds: tuple[float, float] | None = None
    error_bounds: Floats | None = None

    def __repr__(self) -> str:
        return f"<MethodRun by {self.method}: {self.status}, error bound {self.error_bound:.3g}>"


class Comparison(NamedTuple):
    """`agree` says that every two answers differ, in each state, by at most its two bounds.

    Where states are hidden, it says that some value lies within every method's bounds.
    """

    model: Model
    results: list[MethodRun]
    agree: bool
    time_limit: float

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.results)} methods: {'' if self.agree else 'dis'}agree>"


def compare(
    model: Model,
    methods: Sequence[str] = (),
    tol: float | None = None,
    *,
    on_method: Callable[[str], None] = lambda _: None,
    **options: Unpack[LimitOptions],
) -> Comparison:
    """Solve by these methods, or by all that fit, each within `time_limit` seconds.

    The other options are those of `solve`.
    """
    options["strict"] = False
    task = Task.SOLVE if posed_model(model).observations is None else Task.SOLVE_HIDDEN
    fitting = methods_for(model.criterion, task)
    if task is Task.SOLVE_HIDDEN:
        fitting = fitting[1:] or ("auto",)  # `auto` is one of the others by another name
    names = [methods] if isinstance(methods, str) else methods or fitting
    waiting = list(dict.fromkeys(method_named(name, model.criterion, task).name for name in names))
    # Where states are seen, `auto` sets the time limit and is the first answer to judge by.
    best, limit = None, options.get("time_limit") or DEFAULT_SECONDS
    if task is Task.SOLVE:
        on_method("auto")
        best = solve(model, "auto", tol=tol, **options)
        limit = options.get("time_limit") or max(_MIN_SECONDS, _PATIENCE * best.seconds)
        options["time_limit"] = limit
    runs: list[MethodRun] = []

    def judged() -> Comparison:
        if best is not None:
            return _judged(runs, best, limit)
        bounds = [run.bounds for run in runs if run.bounds]
        overlap = all(lower <= upper for lower, _ in bounds for _, upper in bounds)
        return Comparison(model, runs, overlap, limit)

    with if_interrupted(judged):
        while len(runs) < len(waiting):
            method, compiled = waiting[len(runs)], is_compiling()
            on_method(method)
            if best is None:
                _run(model, method, tol, options, runs)
            elif why := _why_left_out(model, method, bool(methods)):
                runs.append(MethodRun(method, notes=(why,)))
            elif method == "linear":
                runs.append(_run_linear(model, tol, options, limit))
            else:
                # Loads the method's kernels, which is no part of its time.
                solve(model, method, tol=tol, **(options | {"max_iterations": 2}))
                best = min(best, _run(model, method, tol, options, runs), key=_roughness)
                if compiled != is_compiling():
                    runs.clear()  # times from before the kernels were compiled are not comparable
    return judged()


def _why_left_out(model: Model, method: str, asked: bool) -> str | None:
    """If `auto` needs the matrix too, it has been seen to fit."""
    if not solves_in_stages(model, "auto") or solves_in_stages(model, method):
        return None
    assert model.implicit
    if model.implicit.why_not_stored:
        return "it needs the whole matrix, which does not fit"
    if not asked and model.size.entries > _MAX_UNASKED_ENTRIES:
        return f"it needs the whole matrix; {option('methods', flag='--method')} asks for it"
    return None


def _run(
    model: Model, method: str, tol: float | None, options: LimitOptions, runs: list[MethodRun]
) -> Any:
    """Solve, and add the run to `runs`. Bounds at a belief are worth adding even after Ctrl-C."""
    history: list[Progress] = []

    def record(progress: Progress) -> None:
        if len(history) > 1 and progress.iteration < _HISTORY_STEP * history[-2].iteration:
            history.pop()
        history.append(progress)
        if watcher := options.get("on_iteration"):
            watcher(progress)

    try:
        found = solve(model, method, tol=tol, **(options | {"on_iteration": record}))
    except Interrupted as interruption:
        if isinstance(interruption.solution, BeliefSolution):
            runs.append(_summary(method, interruption.solution, history))
        raise
    runs.append(_summary(method, found, history))
    return found


def _summary(method: str, found: Solution | BeliefSolution, history: list[Progress]) -> MethodRun:
    facts = (found.status, found.seconds, found.iterations, found.error_bound)
    run = MethodRun(method, *facts, start_value=headline(found), history=history)
    run = replace(run, notes=found.notes if found.status != Status.CONVERGED else ())
    if isinstance(found, BeliefSolution):
        return replace(run, method=found.method, bounds=(found.lower_bound, found.upper_bound))
    return replace(run, values=found.proven, policy=found.policy, error_bounds=found.error_bounds)


def _roughness(solution: Solution) -> tuple[bool, float, float]:
    """The usual bound counts before the largest, which one huge value may set."""
    usual = float(np.quantile(solution.error_bounds, 0.5, method="lower"))
    return solution.status != Status.CONVERGED, usual, solution.error_bound


def _run_linear(
    model: Model, tol: float | None, options: LimitOptions, seconds: float
) -> MethodRun:
    """In a process of its own: HiGHS hears no Ctrl-C, and can overrun its time or the memory."""

    def job(method: str) -> MethodRun:
        runs: list[MethodRun] = []
        _run(model, method, tol, options, runs)
        return runs[0]

    import_module("scipy.optimize")
    executor: Executor = Processes(1, seconds + _GRACE_SECONDS) if FORKS else Serial()
    (run,) = executor.map(job, ["linear"])
    return MethodRun("linear", notes=(run.cause,)) if isinstance(run, Lost) else run


def _judged(runs: list[MethodRun], best: Solution, time_limit: float) -> Comparison:
    answers, judged = [(best.proven, best.error_bounds)], []
    for run in runs:
        if run.values is not None and run.error_bounds is not None:
            answers.append((run.values, run.error_bounds))
        if run.values is not None and run.policy is not None:
            distance = float(np.abs(differences(run.values, best.proven)).max())
            others, suboptimal = np.flatnonzero(run.policy != best.policy), 0
            if best.ties_are_worth_listing:
                tied = best.tied_actions(others).find(np.arange(len(others)), run.policy[others])
                suboptimal = int(np.count_nonzero(tied < 0))
            run = replace(run, distance=distance, suboptimal_states=suboptimal)
        judged.append(run)
    agree = all(
        np.all(np.abs(differences(first, second)) <= first_bound + second_bound)
        for (first, first_bound), (second, second_bound) in combinations(answers, 2)
    )
    return Comparison(best.model, judged, agree, time_limit)
