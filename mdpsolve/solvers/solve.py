"""Solving a fully observed model, under any criterion."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypedDict, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.solution import Interrupted, NotConverged, Progress, Solution, Status
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.numerics.jit import expect_work
from mdpsolve.numerics.threads import limit_threads
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.operators.stored import StoredOperator
from mdpsolve.solvers.dead_ends import without_dead_ends
from mdpsolve.solvers.methods.table import checked_method
from mdpsolve.solvers.run import Checkpointer, Run, Stop
from mdpsolve.solvers.ties import Lookahead
from mdpsolve.solvers.tolerance import Answer, Tolerance, largest_finite, natural_scale
from mdpsolve.support.errors import InputError, whole_number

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
    """`answer.values` is what the bounds cover; `later` is what the Q-values come from."""

    answer: Answer
    values: Floats
    later: Answer
    stage_choices: Integers | None = None
    shown_q: Callable[[BellmanOperator], Floats] | None = None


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
    return released(*attempt(model, method, tol, options), options)


def released(solution: Solution, stop: Stop, options: Options) -> Solution:
    """The solution, or the exception that carries it."""
    if stop is Stop.INTERRUPTED:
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
    comm: Communicator = SERIAL,
    checkpointer: Checkpointer | None = None,
) -> tuple[Solution, Stop]:
    """The best answer within the limits, and why the search for it ended.

    A member of a `team` passes its share of the model, and gets its share of the answer.
    """
    options = _checked(model, tol, options)
    method, sweeps = checked_method(method, model.criterion), options.get("sweeps")
    limits = (options.get("max_iterations"), options.get("time_limit"))
    most, seconds = (math.inf if limit is None else limit for limit in limits)
    run = Run(most, seconds, options.get("on_iteration"), comm, checkpointer)
    expect_work((model.horizon or _USUAL_SWEEPS) * model.rows.entry_count)
    values = _first_values(model, None if sweeps is not None else options.get("initial"))
    with limit_threads(options.get("threads")):
        operator = operator_of(model, comm)
        scale = natural_scale(operator, values if model.horizon else model.terminal_value)
        tolerance = Tolerance(tol, options.get("relative", False), scale, comm)
        found = _find(model, operator, values, method, tolerance, sweeps, run, fixed_pairs)
    answer = found.answer
    truncated = sweeps is not None and run.iterations == sweeps
    status = Status.TRUNCATED if truncated else Status.CONVERGED
    if not (truncated or _is_accurate(model, found, tolerance, run)):
        status = Status.NOT_CONVERGED
        run.notes.append((Stop.STALLED if run.stop is Stop.REACHED else run.stop).value)
    pairs = model.rows.chosen_pairs(answer.choice)
    gains = answer.values if model.average else None
    # An estimate's ties are those of its own numbers; its bound would rule nothing out.
    errors = np.zeros(1) if truncated else found.later.errors
    given = (found.later.values, errors, pairs, model.sign, gains, found.shown_q)
    solution = Solution(
        model=model,
        method=method,
        status=status,
        values=found.values + 0.0 if model.sign > 0 else 0.0 - found.values,
        pairs=pairs,
        error_bounds=np.broadcast_to(answer.errors, len(pairs)),
        iterations=run.iterations,
        seconds=run.seconds,
        # A fresh operator, so that the solution does not keep the solve's working memory.
        pair_values=Lookahead(operator_of(model, comm), *given),
        relative_error_bound=answer.relative_error() if tolerance.relative else None,
        gains=None if gains is None else model.sign * gains + 0.0,
        stage_choices=found.stage_choices,
        notes=tuple(run.notes),
    )
    return solution, run.stop


def operator_of(model: Model, comm: Communicator = SERIAL) -> BellmanOperator:
    if comm is SERIAL:
        return StoredOperator(model.rows, model.discount, model.rounding)
    from mdpsolve.operators.distributed import DistributedOperator

    return DistributedOperator(model.rows, model.discount, model.rounding, comm)


def _find(
    model: Model,
    operator: BellmanOperator,
    values: Floats,
    method: str,
    tolerance: Tolerance,
    sweeps: int | None,
    run: Run,
    fixed_pairs: Integers | None,
) -> _Found:
    if model.horizon is not None:
        from mdpsolve.solvers.criteria.finite import solve_finite

        if sweeps is not None:
            run.max_iterations = min(sweeps, run.max_iterations)
        given = (model.horizon, tolerance, run, method == "q-iteration", fixed_pairs)
        answer, later, choices = solve_finite(operator, values, *given)
        return _Found(answer, answer.values, later, choices)
    # Value iteration meets dead ends a sweep at a time, as in the book. Others meet them at once.
    sweeps_with_infinity = sweeps is not None and method in (
        "auto",
        "value-iteration",
        "q-iteration",
    )
    if (
        operator.matrix
        and not sweeps_with_infinity
        and (viable := without_dead_ends(model, keep_loops=model.average))
    ):
        rest, values[viable.doomed] = viable.model, 0.0
        found = _find(rest, operator_of(rest), values, method, tolerance, sweeps, run, None)
        answer = Answer(
            viable.lift(found.answer.values, -np.inf),
            viable.lift_choice(model, found.answer.choice),
            viable.lift(found.answer.errors, 0.0),
        )
        values, shown = viable.lift(found.values, -np.inf), found.shown_q
        shown = shown and partial(viable.lift_q, shown, operator_of(rest))
        return _Found(answer, values, answer._replace(values=values), shown_q=shown)
    if sweeps is not None:
        from mdpsolve.solvers.textbook import textbook_sweeps

        answer, shown = textbook_sweeps(operator, values, method, sweeps, model.average, run)
        return _Found(answer, values, answer._replace(values=values), shown_q=shown)
    if model.average:
        from mdpsolve.solvers.criteria.average import solve_average

        answer, bias = solve_average(operator, values, method, tolerance, run)
        return _Found(answer, bias, answer._replace(values=bias))
    if model.discount == 1:
        from mdpsolve.solvers.criteria.total import solve_total

        answer = solve_total(model, operator, values, method, tolerance, run)
    else:
        from mdpsolve.solvers.criteria.discounted import solve_discounted

        answer = solve_discounted(operator, values, method, tolerance, run)
    return _Found(answer, answer.values, answer)


def _first_values(model: Model, initial: ArrayLike | None) -> Floats:
    if model.horizon is not None:
        return model.values_at_horizon()
    if initial is None:
        return model.terminal_value.copy()
    if np.shape(initial) != model.terminal_value.shape:
        raise InputError(f"initial must hold a value for each of {len(model.states):,} states")
    guess = model.sign * np.nan_to_num(np.asarray(initial, np.float64), posinf=0.0, neginf=0.0)
    return np.where(model.rows.terminal(), model.terminal_value, guess)


def _is_accurate(model: Model, found: _Found, tolerance: Tolerance, run: Run) -> bool:
    """Where rounding is what stopped the run, each value may be off by a share of its own size."""
    answer = found.answer
    if tolerance.shortfall(answer) <= 1:
        return True
    if run.stop not in (Stop.REACHED, Stop.STALLED):
        return False
    if tolerance.shortfall(answer, sizes := answer.sizes()) <= 1:
        return True
    if tolerance.tol is not None or tolerance.relative or run.comm is not SERIAL:
        return False
    # A value that is 0, for all that its bound can tell, has the size of the terms that cancel.
    cancelled = (sizes == 0) & np.isfinite(answer.errors)
    if tolerance.shortfall(answer, np.where(cancelled, np.inf, sizes)) > 1:
        return False
    terms = _without_cancelling(model, found, run.aside()).sizes()
    if not largest_finite(sizes):
        # With no value to set the tolerance's scale, the rewards set it.
        terms = np.maximum(terms, min(tolerance.scale, largest_finite(model.rows.reward)))
    return tolerance.shortfall(answer, np.where(cancelled, terms, sizes)) <= 1


def _without_cancelling(model: Model, found: _Found, run: Run) -> Answer:
    """What the policy would earn if every reward, and every term of one, were positive."""
    rows, stages = model.rows, found.stage_choices
    sizes = np.abs(rows.reward) + rows.reward_errors() / (8 * model.rounding)
    rows, pairs = rows.with_rewards(np.where(np.isfinite(sizes), sizes, 0.0)), None
    kept = rows.taken(found.answer.choice) | (stages is not None)
    if stages is not None:
        pairs = np.where(rows.terminal(), -1, stages + rows.first_pair[:-1].astype(np.int64))
    unsigned = replace(
        model, rows=rows.keep(kept), pair_action=model.pair_action[kept], must_end=False
    )
    values = np.abs(_first_values(model, None))
    given = (values, "auto", Tolerance(), None, run, pairs)
    return _find(unsigned, operator_of(unsigned), *given).answer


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
