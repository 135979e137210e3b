"""Solving a fully observed model, under any criterion."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from mdpsolve.core.jit import expect_work
from mdpsolve.core.rows import ROUNDOFF, Floats, Integers
from mdpsolve.core.search import Problem
from mdpsolve.core.team import ALONE, Team
from mdpsolve.core.threads import limit_threads
from mdpsolve.errors import InputError, whole_number
from mdpsolve.model import Criterion, Model, posed_model
from mdpsolve.planners.gauges import Tolerance
from mdpsolve.planners.loop import Keeper, Run, Stop
from mdpsolve.planners.methods import checked_method
from mdpsolve.planners.optimum import Answer, optimum
from mdpsolve.planners.ties import Lookahead
from mdpsolve.solution import Interrupted, NotConverged, Progress, Solution, Status

_USUAL_SWEEPS = 20


class Options(TypedDict, total=False):
    """The keyword options of `solve`."""

    relative: bool
    sweeps: int | None
    max_iterations: int | None
    time_limit: float | None
    threads: int | None
    initial: ArrayLike | None
    on_iteration: Callable[[Progress], None] | None
    strict: bool


class _Found(NamedTuple):
    """`answer.values` is what the bound covers; `source` is what the Q-values come from."""

    answer: Answer
    values: Floats
    source: Floats
    stage_choices: Integers | None = None


def solve(
    model: Model, method: str = "auto", tol: float | None = None, **options: Unpack[Options]
) -> Solution:
    """The optimal values and policy, with a proven bound on the values' error.

    `tol` is the bound to reach: absolute, or with `relative=True` a share of each state's value.
    `sweeps` stops after exactly that many sweeps of the textbook method. `max_iterations` and
    `time_limit` (seconds) cut a run short. `initial` is a first guess at the values.
    `on_iteration` is called with a Progress after each backup.

    Raises NotConverged if the tolerance is not reached, unless `strict=False`, and Interrupted on
    Ctrl-C. Both carry the best answer so far.
    """
    solution, interrupted = attempt(model, method, tol, options)
    return released(solution, interrupted, options)


def released(solution: Solution, interrupted: bool, options: Options) -> Solution:
    """The solution, or the exception that carries it."""
    if interrupted:
        raise Interrupted(solution)
    if solution.status == Status.NOT_CONVERGED and options.get("strict", True):
        raise NotConverged(solution)
    return solution


def attempt(
    model: Model,
    method: str,
    tol: float | None,
    options: Options,
    fixed_pairs: Integers | None = None,
    team: Team = ALONE,
    keeper: Keeper | None = None,
) -> tuple[Solution, bool]:
    """The best answer within the limits, and whether Ctrl-C ended the search for it.

    A member of a `team` passes its share of the model, and gets its share of the answer.
    """
    options = _checked(model, tol, options)
    method = checked_method(method, model.criterion)
    tolerance, sweeps = Tolerance(tol, options.get("relative", False)), options.get("sweeps")
    limits = (options.get("max_iterations"), options.get("time_limit"))
    most, seconds = (math.inf if limit is None else limit for limit in limits)
    run = Run(most, seconds, options.get("on_iteration"), team=team, keeper=keeper)
    expect_work((model.horizon or _USUAL_SWEEPS) * model.rows.entry_count)
    problem = problem_of(model)._replace(team=team)
    values = _first_values(model, None if sweeps is not None else options.get("initial"))
    with limit_threads(options.get("threads")):
        found = _find(model, problem, values, method, tolerance, sweeps, run, fixed_pairs)
    answer = found.answer
    if model.criterion != Criterion.FINITE and model.terminal_value.any():
        answer = _with_terminal_rounding(model, answer)
    team.refresh(found.values)
    answer = answer._replace(bound=team.greatest(answer.bound)[0])
    truncated = sweeps is not None and run.iterations == sweeps
    status = Status.TRUNCATED if truncated else _status(model, found, answer, tolerance, run)
    if status == Status.NOT_CONVERGED:
        run.notes.append((Stop.STALLED if run.stop is Stop.REACHED else run.stop).value)
    pairs = model.rows.chosen_pairs(answer.choice)
    gains = answer.values if model.average else None
    # An estimate's ties are those of its own numbers; its bound would rule nothing out.
    width = 0.0 if truncated else answer.bound
    solution = Solution(
        model=model,
        method=method,
        status=status,
        values=found.values + 0.0 if model.sign > 0 else 0.0 - found.values,
        pairs=pairs,
        error_bounds=np.broadcast_to(float(answer.bound), len(pairs)),
        iterations=run.iterations,
        seconds=run.seconds,
        pair_values=Lookahead(problem, found.source, gains, width, pairs, model.sign),
        relative_error_bound=answer.relative_bound if tolerance.relative else None,
        gains=None if gains is None else model.sign * gains + 0.0,
        stage_choices=found.stage_choices,
        notes=tuple(run.notes),
    )
    return solution, run.stop is Stop.INTERRUPTED


def problem_of(model: Model) -> Problem:
    return Problem(model.rows, model.discount, model.rounding)


def _find(
    model: Model,
    problem: Problem,
    values: Floats,
    method: str,
    tolerance: Tolerance,
    sweeps: int | None,
    run: Run,
    fixed_pairs: Integers | None,
) -> _Found:
    if model.horizon is not None:
        from mdpsolve.planners.horizon import induct

        if sweeps is not None:
            run.max_iterations = min(sweeps, run.max_iterations)
        answer, later, choices = induct(
            problem,
            values,
            model.horizon,
            run,
            relative=tolerance.relative,
            take_shortcuts=method != "q-iteration",
            fixed_pairs=fixed_pairs,
        )
        return _Found(answer, answer.values, later, choices)
    if sweeps is not None:
        from mdpsolve.planners.textbook import sweep

        return _Found(*sweep(problem, values, method, sweeps, model.average, run))
    if model.average:
        from mdpsolve.planners.average import solve_average

        answer, bias = solve_average(problem, values, method, tolerance, run)
        return _Found(answer, bias, bias)
    if model.discount == 1:
        from mdpsolve.planners.total import solve_total

        answer = solve_total(model, problem, values, method, tolerance, run)
    else:
        answer = optimum(problem, values, method, tolerance, run)
    return _Found(answer, answer.values, answer.values)


def _first_values(model: Model, initial: ArrayLike | None) -> Floats:
    if model.horizon is not None:
        return model.values_at_horizon()
    if initial is None:
        return model.terminal_value.copy()
    if np.shape(initial) != model.terminal_value.shape:
        raise InputError(f"initial must hold a value for each of {len(model.states):,} states")
    guess = model.sign * np.nan_to_num(np.asarray(initial, np.float64), posinf=0.0, neginf=0.0)
    return np.where(model.rows.terminal(), model.terminal_value, guess)


def _with_terminal_rounding(model: Model, answer: Answer) -> Answer:
    """Terminal values were rounded too. Each value is a mean of them, with weights of at most 1."""
    ends = model.terminal_value
    error = min(model.rounding, 4 * ROUNDOFF)
    # Where everything has one sign, that mean is no larger than the value itself.
    signs = np.concatenate([ends, model.rows.reward]) if answer.relative_bound < math.inf else ends
    relative = error
    if signs.min() < 0 < signs.max():
        relative *= np.abs(ends).max() / np.abs(answer.values[answer.values != 0]).min()
    return answer._replace(
        bound=answer.bound + error * float(np.abs(ends).max()),
        relative_bound=answer.relative_bound + float(relative),
    )


def _status(model: Model, found: _Found, answer: Answer, tolerance: Tolerance, run: Run) -> Status:
    bound = answer.relative_bound if tolerance.relative else answer.bound
    magnitude = _magnitude(answer.values, run.team) if tolerance.tol is None else 0.0
    if tolerance.accepts(bound, magnitude, False):
        return Status.CONVERGED
    # Where the values are 0 because large terms cancel, those terms set the scale of rounding.
    scale = max(magnitude, _magnitude(found.values, run.team))
    if model.average or model.reward_noise or scale <= bound:
        scale = max(scale, _magnitude(model.rows.reward, run.team), model.reward_noise / ROUNDOFF)
    at_rounding = run.stop in (Stop.REACHED, Stop.STALLED)
    return (
        Status.CONVERGED if tolerance.accepts(bound, scale, at_rounding) else Status.NOT_CONVERGED
    )


def _magnitude(numbers: Floats, team: Team) -> float:
    return team.greatest(float(np.abs(numbers).max(initial=0.0, where=np.isfinite(numbers))))[0]


def _checked(model: Model, tol: float | None, options: Options) -> Options:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected option {unknown.pop()!r}")
    posed_model(model)
    if model.observations is not None:
        fix = "add --fully-observable to treat the states as seen"
        raise InputError(
            "this needs states that are observed, and these are hidden", fix, model.file
        )
    if model.average and (terminal := model.rows.terminal()).any():
        state = model.states[int(terminal.argmax())]
        raise InputError(
            f"average reward needs a process that never ends, but {state} is terminal",
            "give it an action (to itself, or back to the start), or use total reward",
            model.file,
        )
    if tol is not None and not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise InputError(f"tol is {tol}", "give a positive number, such as 1e-6")
    if (seconds := options.get("time_limit")) is not None and not seconds >= 0:
        raise InputError(f"time_limit is {seconds}", "give a number of seconds")
    counts: Any = {}
    for name, least in [("sweeps", 0), ("max_iterations", 0), ("threads", 1)]:
        if (count := options.get(name)) is not None:
            counts[name] = whole_number(name, count, least)
    if model.horizon is not None and (options.get("sweeps") or 0) > model.horizon:
        raise InputError(f"the horizon allows only {model.horizon} sweeps", "ask for fewer")
    return cast(Options, options | counts)
