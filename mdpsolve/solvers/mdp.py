"""Solving a model whose states are seen, under any criterion."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from mdpsolve.model.criteria import Average, Discounted, Finite, OptimalityCriterion, Total
from mdpsolve.model.model import Model, observed_model
from mdpsolve.model.pair_values import PairSource, PairValues
from mdpsolve.model.policy import Policy
from mdpsolve.model.solution import Solution, Status, Stop
from mdpsolve.model.transitions import Storage
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.numerics.jit import expect_work
from mdpsolve.numerics.threads import limit_threads
from mdpsolve.operators.base import BellmanOperator
from mdpsolve.operators.choice import operator_of
from mdpsolve.solvers.criteria.base import CriterionSolver, Found, Naming, Problem
from mdpsolve.solvers.methods.linear_program import LinearProgram
from mdpsolve.solvers.methods.table import AUTO, MethodEntry, Task, method_named
from mdpsolve.solvers.methods.value_iteration import GaussSeidel
from mdpsolve.solvers.run import Checkpointer, LimitOptions, Limits
from mdpsolve.solvers.ties import lookahead
from mdpsolve.solvers.tolerance import Answer, Tolerance, largest_finite, natural_scale
from mdpsolve.support.activity import doing
from mdpsolve.support.errors import InputError, NeedsMatrix, blaming, option, whole_number

# The sweeps that a solve without a horizon is expected to take, in deciding whether to compile.
_USUAL_SWEEPS = 20


def solve_mdp(
    model: Model,
    method: str,
    limits: Limits,
    *,
    policy: Policy | None = None,
    sweeps: int | None = None,
    initial: ArrayLike | None = None,
    comm: Communicator = SERIAL,
    checkpointer: Checkpointer | None = None,
) -> Solution:
    """The best answer within the limits: the optimum, or the values of a given `policy`.

    A policy's values are the optimum of the model in which it is the only one. One of several ranks
    passes its share of the model, and gets its share of the answer.
    """
    criterion = _checked(model, policy).question.criterion
    if sweeps is not None:
        with blaming(model.file):
            model.require_equal_steps(option("sweeps"), f"use {option('max_iterations')}")
    entry = method_named(method, criterion.name, Task.EVALUATE if policy else Task.SOLVE)

    def solve(
        model: Model, policy: Policy | None, initial: ArrayLike | None, in_stages: bool
    ) -> Solution:
        if not model.timing:
            given = policy, sweeps, initial, comm, checkpointer, in_stages
            return _solve(model, entry, limits, *given)
        from mdpsolve.solvers import staged_timed
        from mdpsolve.solvers.criteria.timed import TimedSolve

        with blaming(model.file):
            guess = None if initial is None else model.sign * _guess(model, initial)
            if model.implicit:
                way = staged_timed.in_stages if in_stages else staged_timed.with_matrix
                return way(partial(solve, in_stages=in_stages), model, policy, guess)
            return TimedSolve(solve_mdp, model, method, limits, checkpointer).answer(policy, guess)

    attempt = partial(solve, model, policy, initial)
    if not (model.implicit and model.implicit.is_staged):
        return attempt(in_stages=False)
    if need := _need_for_matrix(model, entry, limits, policy, sweeps):
        model.require_room(need)
        return attempt(in_stages=False)
    try:
        build_stages(model, limits.threads)
        solution = attempt(in_stages=True)
    except NeedsMatrix as found:
        model.require_room(found.what)
        return attempt(in_stages=False)
    # With the matrix, each state can have a bound of its own, and a gain of its own.
    if solution.status is Status.NOT_CONVERGED and not solution.stop.cut_short:
        if not model.implicit.why_not_stored:
            return attempt(in_stages=False) if comm is SERIAL else solution
        why = "a sharper answer needs the whole matrix, which does not fit"
        return replace(solution, notes=(*solution.notes, why))
    return solution


def build_stages(model: Model, threads: int | None) -> None:
    """Like the building of a matrix, this is no part of a solve's time."""
    assert model.implicit
    with limit_threads(threads), blaming(model.file), doing("building the stages"):
        timed = model.timing and model.timed_implicit.reduction(model.discount)
        (timed.transitions if timed else model.implicit).staging()


def solves_in_stages(model: Model, method: str) -> bool:
    """Whether this method finds the optimum without the matrix."""
    if model.storage is not Storage.STAGED:
        return False
    return not _need_for_matrix(model, method_named(method, model.criterion), Limits(), None, None)


def _need_for_matrix(
    model: Model, entry: MethodEntry, limits: Limits, policy: Policy | None, sweeps: int | None
) -> str | None:
    """What is asked that stages cannot answer, if anything."""
    criterion = model.question.criterion
    if criterion.needs_matrix:
        return f"{criterion.name} reward"
    if entry.make in (LinearProgram, GaussSeidel):
        return option("method", entry.name)
    if policy and policy.is_random:
        return "a policy that draws its actions"
    if (
        sweeps is not None
        and not criterion.is_staged
        and model.implicit
        and model.implicit.may_rule_out
    ):
        return f"{option('sweeps')}, where actions are ruled out,"
    return option("relative") if limits.relative else None


def _solve(
    model: Model,
    entry: MethodEntry,
    limits: Limits,
    policy: Policy | None,
    sweeps: int | None,
    initial: ArrayLike | None,
    comm: Communicator,
    checkpointer: Checkpointer | None,
    in_stages: bool,
) -> Solution:
    criterion = model.question.criterion
    staged = policy if policy and (policy.staged or model.time) else None
    run, solver = limits.begin(comm, checkpointer), _solver_for(criterion)
    if sweeps is not None:
        sweeps = whole_number(option("sweeps"), sweeps, 0)
        run.max_iterations = min(sweeps, run.max_iterations)
    with limit_threads(limits.threads), blaming(model.file):
        operator, actions = _operator(model, None if staged else policy, comm, in_stages)
        ends = criterion.end_values(model)
        expect_work((criterion.horizon or _USUAL_SWEEPS) * operator.size.entries)
        scale = 1.0 if in_stages else natural_scale(operator, ends)
        tolerance = Tolerance(limits.tol, limits.relative, scale, comm)
        if initial is not None and sweeps is None:
            ends = solver.first_values(ends, operator.terminal, _guess(model, initial))
        naming = Naming(model.states, model.actions, actions, model.sign)
        problem = Problem(operator, criterion, ends, entry, tolerance, run, naming, sweeps, staged)
        problem = problem._replace(prefers_endless=criterion.prefers_endless(model, model.sign))
        found = solver.solve(problem)
        chosen = policy or _policy_found(model, operator, found)
        if not policy and chosen.staged:
            problem = problem._replace(policy=chosen)
        truncated = sweeps is not None and run.iterations == sweeps
        status = Status.TRUNCATED if truncated else Status.CONVERGED
        if not (truncated or _is_accurate(model, problem, found)):
            status = Status.NOT_CONVERGED
            run.notes.append((Stop.STALLED if run.stop is Stop.REACHED else run.stop).value)
    answer = found.answer
    gains = None if found.bias is None else answer.values
    pair_values: Callable[[], PairValues | PairSource]
    if in_stages:
        from mdpsolve.solvers.staged_ties import StagedLookahead

        size = largest_finite(answer.values if found.bias is None else found.bias)
        pair_values = partial(StagedLookahead, model, found.later, chosen, gains, truncated, size)
    else:
        given = (found.later, chosen, model.sign, gains, found.q_values, truncated)
        pair_values = lookahead(model, comm, *given)
    return Solution(
        model=model,
        method=entry.name,
        status=status,
        stop=run.stop,
        iterations=run.iterations,
        seconds=run.seconds,
        notes=tuple(run.notes),
        storage=Storage.STAGED if in_stages else Storage.MATRIX,
        values=_in_users_units(model, answer.values if found.bias is None else found.bias),
        gains=None if gains is None else _in_users_units(model, gains),
        error_bounds=np.broadcast_to(answer.errors, len(answer.values)),
        relative_error_bound=answer.relative_error() if limits.relative else None,
        chosen=chosen,
        pair_values=pair_values,
    )


def policy_values(
    model: Model,
    policy: Policy,
    method: str = "linear",
    tol: float | None = None,
    **options: Unpack[LimitOptions],
) -> Solution:
    """A policy's values, and the Q-values of following it after any first action."""
    limits = Limits(tol, **options)
    return solve_mdp(model, method, limits, policy=policy).or_raise(limits.strict)


def _operator(
    model: Model, policy: Policy | None, comm: Communicator, in_stages: bool
) -> tuple[BellmanOperator, Integers]:
    """That of the model, or of a policy that is the same at every step; and its pairs' actions."""
    if not model.implicit:
        solved = policy.chain(model) if policy else model
        return operator_of(solved, comm), solved.pair_action
    operator = operator_of(model, comm, in_stages)
    operator = operator.following(policy, 0) if policy else operator
    # Only the graph analysis names pairs, and a horizon has none.
    named = None if model.question.criterion.is_staged else operator.pair_action
    return operator, np.zeros(0, np.int32) if named is None else named


def _policy_found(model: Model, operator: BellmanOperator, found: Found) -> Policy:
    if (stages := found.stage_choices) is None:
        return Policy(model.transitions, operator.recorded(found.answer.choice))
    return Policy(model.transitions, stages, loose=stages.ndim == 1)


def _solver_for(criterion: OptimalityCriterion) -> CriterionSolver:
    """Each is imported only when it is needed, for a quick start."""
    if isinstance(criterion, Finite):
        from mdpsolve.solvers.criteria.finite import FiniteSolver

        return FiniteSolver()
    if isinstance(criterion, Average):
        from mdpsolve.solvers.criteria.average import AverageSolver

        return AverageSolver()
    if isinstance(criterion, Total):
        from mdpsolve.solvers.criteria.total import TotalSolver

        return TotalSolver()
    from mdpsolve.solvers.criteria.discounted import DiscountedSolver

    assert isinstance(criterion, Discounted), f"no solver for {criterion}"
    return DiscountedSolver()


def _checked(model: Model, policy: Policy | None) -> Model:
    with blaming(observed_model(model).file):
        model.question.criterion.check(model)
    if policy and policy.staged and (steps := len(policy.choices)) != model.horizon:
        raise InputError(f"the policy has {steps} steps, but the horizon is {model.horizon}")
    return model


def _guess(model: Model, initial: ArrayLike) -> Floats:
    given = np.asarray(initial)
    if given.shape != model.terminal_value.shape or given.dtype.kind in "SU":
        raise InputError(f"initial must hold a value for each of {len(model.states):,} states")
    return model.sign * np.nan_to_num(given.astype(np.float64), posinf=0.0, neginf=0.0)


def _in_users_units(model: Model, values: Floats) -> Floats:
    """With no negative zeros."""
    return values + 0.0 if model.sign > 0 else 0.0 - values


def _is_accurate(model: Model, problem: Problem, found: Found) -> bool:
    """Where rounding is what stopped the run, each value may be off by a share of its own size."""
    answer, tolerance, run = found.answer, problem.tolerance, problem.run
    if tolerance.error_ratio(answer) <= 1:
        return True
    if run.stop not in (Stop.REACHED, Stop.STALLED):
        return False
    if tolerance.error_ratio(answer, sizes := answer.sizes()) <= 1:
        return True
    if tolerance.tol is not None or tolerance.relative or run.comm is not SERIAL:
        return False
    if not problem.operator.has_pairs:
        # A gain of 0 is measured against the bias, which is what it is worked out from.
        scale = min(largest_finite(found.later.values), 1.0) * (not largest_finite(sizes))
        return tolerance.error_ratio(answer, np.maximum(sizes, scale)) <= 1
    # A value that is 0, for all that its bound can tell, has the size of the terms that cancel.
    cancelled = (sizes == 0) & np.isfinite(answer.errors)
    if tolerance.error_ratio(answer, np.where(cancelled, np.inf, sizes)) > 1:
        return False
    terms = _without_cancelling(problem, found, problem.criterion.end_values(model)).sizes()
    if not largest_finite(sizes):
        # With no value to set the tolerance's scale, the rewards set it.
        terms = np.maximum(terms, min(tolerance.scale, largest_finite(problem.operator.reward)))
    return tolerance.error_ratio(answer, np.where(cancelled, terms, sizes)) <= 1


def _without_cancelling(problem: Problem, found: Found, ends: Floats) -> Answer:
    """What the policy would earn if every reward, and every term of one, were positive."""
    operator, stages = problem.operator, found.stage_choices
    kept = operator.pairs.taken(found.answer.choice) if stages is None else None
    unsigned = problem._replace(
        operator=operator.without_signs(kept),
        values=np.abs(ends),
        method=AUTO,
        tolerance=Tolerance(),
        run=problem.run.auxiliary(),
    )
    return _solver_for(problem.criterion).solve(unsigned).answer
