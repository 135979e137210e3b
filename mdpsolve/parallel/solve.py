"""Solving one model on many ranks. Each runs the ordinary solver on its own range of states."""

import logging
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from mdpsolve.model.model import Model
from mdpsolve.model.pair_values import PairValues
from mdpsolve.model.policy import Policy
from mdpsolve.model.question import Question
from mdpsolve.model.solution import Solution, Status
from mdpsolve.numerics.arrays import Floats, Integers, Mask, pointers
from mdpsolve.operators.choice import operator_of
from mdpsolve.parallel.checkpoint import FileCheckpointer, may_be_of_matrix
from mdpsolve.parallel.communicator import MpiCommunicator
from mdpsolve.parallel.model import DistributedModel, distributed, read_whole
from mdpsolve.parallel.ranks import Ranks
from mdpsolve.parallel.sources import CannotPartition, RowBuilder, RowSource, without_transitions
from mdpsolve.solvers.mdp import solve_mdp, solves_in_stages
from mdpsolve.solvers.methods.table import method_named
from mdpsolve.solvers.run import Limits
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath
from mdpsolve.support.names import NumberedNames


class _NeedsWholeGraph(InputError):
    """The ranks have found something that keeps the solve to one of them."""


class _Task(NamedTuple):
    """What every rank is told."""

    offsets: list[int]
    question: Question
    actions: int
    method: str
    limits: Limits
    checkpoint: FilePath | None
    all_pairs: bool


class _LocalSolution(NamedTuple):
    """A range of states' part of the answer. Only the pairs that a report needs are in it."""

    values: Floats
    error_bounds: Floats
    pair_counts: Integers
    choices: Integers
    action: Integers
    tied: Mask
    q: Floats
    q_error_bounds: Floats


class _RankResult(NamedTuple):
    """What a rank has to say once its rows are gone. `fields` are those of a Solution."""

    share: _LocalSolution
    used_actions: Mask
    largest_reward: float
    fields: dict[str, Any]
    small: bool


def solve_distributed(
    ranks: Ranks,
    model: DistributedModel,
    method: str,
    limits: Limits,
    checkpoint: FilePath | None,
    serial_option: str | None,
) -> Solution | Model:
    """On rank 0: the solution or else, after a notice, the whole model for one rank to solve.

    `serial_option` names an option that was given and that cannot be spread.
    """
    as_matrix = None if serial_option else model.as_matrix
    if checkpoint and as_matrix and may_be_of_matrix(checkpoint, model, False):
        model = distributed(as_matrix(), model.with_q)
    if not (obstacle := _obstacle(model, method) or serial_option):
        try:
            if model.implicit:
                return _shared(ranks, model.source.whole(), method, limits, checkpoint)
            return _spread(ranks, model, method, limits, checkpoint)
        except CannotPartition as error:
            whole = distributed(read_whole(model.source.whole, error), model.with_q)
            return solve_distributed(ranks, whole, method, limits, checkpoint, None)
        except _NeedsWholeGraph as error:
            obstacle = str(error)
    alone = model.source.whole()
    notice = "solving on one rank of %d: %s cannot be spread"
    logging.getLogger("mdpsolve").info(notice, ranks.size, obstacle)
    return alone


def _obstacle(model: Model, method: str) -> str | None:
    """What keeps this solve to one rank, as it needs the whole graph."""
    if model.observations is not None:
        return "a model with observations"
    if model.timing:
        return "a model in continuous time"
    if solves_in_stages(model, method):
        return None
    if model.time:
        return "the matrix of a model with 'time'"
    if model.question.criterion.needs_graph and not solves_in_stages(model, "auto"):
        return f"{model.criterion} reward"
    name = method_named(method, model.criterion).name
    return f"the method {name}" if name == "linear" or model.implicit else None


def _shared(
    ranks: Ranks, model: Model, method: str, limits: Limits, checkpoint: FilePath | None
) -> Solution:
    from mdpsolve.parallel.staged import solve_shared

    assert model.implicit
    solution = solve_shared(ranks, model, method, limits, checkpoint)
    if solution is None:
        raise _NeedsWholeGraph("work in stages on machines that differ")
    stalled = solution.status == Status.NOT_CONVERGED and not solution.stop.cut_short
    if stalled and not model.implicit.why_not_stored:
        raise _NeedsWholeGraph("a sharper answer, which needs the matrix,")
    return solution


def _spread(
    ranks: Ranks, model: DistributedModel, method: str, limits: Limits, checkpoint: FilePath | None
) -> Solution:
    source = model.source
    offsets = source.offsets(min(ranks.size, len(model.states)))
    builders = [source.builder(*span) for span in pairwise(offsets)]
    all_pairs = model.with_q or model.question.criterion.is_staged
    # Each rank's threads are set as the task is dispatched.
    limits = replace(limits, threads=None)
    task = _Task(offsets, model.question, len(model.actions), method, limits, checkpoint, all_pairs)
    unwatched = task._replace(limits=replace(limits, on_iteration=None))
    with ranks.dispatched(partial(_solve_on_rank, unwatched), ranks.size):
        results = _solve_on_rank(task, ranks, source, builders)
    if isinstance(results, InputError):
        raise results
    solution = _joined(source, results)
    if solution.status == Status.NOT_CONVERGED and not solution.stop.cut_short and results[0].small:
        # One process has exact elimination.
        raise _NeedsWholeGraph("a bound this near to rounding")
    return solution


def _solve_on_rank(
    task: _Task,
    ranks: Ranks,
    source: RowSource | None = None,
    builders: list[RowBuilder] | None = None,
) -> list[_RankResult] | InputError:
    """On rank 0, which has the `source`: every rank's result, or the first fault in the model."""
    # Ranks beyond the number of states have nothing to do.
    color = 0 if ranks.rank < len(task.offsets) - 1 else MPI.UNDEFINED
    if not (group := ranks.synchronized(ranks.world).Split(color)):
        return []
    comm = MpiCommunicator(ranks, pkl5.Intracomm(group), task.offsets)
    result = _solve_local(task, comm, source, comm.scatter(builders))
    return result if isinstance(result, InputError) else comm.gather(result)


def _solve_local(
    task: _Task, comm: MpiCommunicator, source: RowSource | None, builder: RowBuilder
) -> _RankResult | InputError:
    try:
        part, report = builder()
    except InputError as error:
        report = error
    # If any rank has found a fault, all stop with the first.
    reports = comm.gather(report)
    found = next((each for each in reports if isinstance(each, InputError)), None)
    fault: InputError | None = comm.broadcast(found or (source and source.fault(reports)))
    if fault:
        return fault
    rounding, worst = comm.max(part.rounding, -part.rows.reward.min(initial=0.0))
    if worst == np.inf and not task.question.criterion.is_staged:
        return _NeedsWholeGraph("a model with dead ends")
    model = Model(
        **part._replace(rounding=rounding).fields(),
        states=NumberedNames(comm.count),
        actions=NumberedNames(task.actions),
        terminal_value=comm.scatter_states(source.model.terminal_value if source else None),
        final_value=comm.scatter_states(source.model.final_value if source else None),
        question=task.question,
    )
    checkpointer = None
    if task.checkpoint:
        checkpointer = FileCheckpointer(task.checkpoint, model, False, comm)
    rows = comm.connect(model.rows)
    ghosts = (0, rows.state_count - comm.count)
    model = model.with_rows(
        rows,
        states=NumberedNames(rows.state_count),
        terminal_value=np.pad(model.terminal_value, ghosts),
        final_value=None if model.final_value is None else np.pad(model.final_value, ghosts),
    )
    with comm.interrupted_together():
        solution = solve_mdp(model, task.method, task.limits, comm=comm, checkpointer=checkpointer)
    used = np.zeros(task.actions, np.bool_)
    used[model.pair_action] = True
    names = ("method", "status", "iterations", "seconds", "notes", "stop")
    return _RankResult(
        _local_solution(solution, comm.count, task),
        used,
        max(rows.reward.max(initial=0.0), -rows.reward.min(initial=0.0)),
        {name: getattr(solution, name) for name in names},
        operator_of(model, comm).is_small,
    )


def _local_solution(solution: Solution, count: int, task: _Task) -> _LocalSolution:
    first_pair, pairs = solution.model.rows.first_pair[: count + 1], solution.pairs[:count]
    tied, chosen = solution.tied, solution.chosen
    kept = np.ones_like(tied) if task.all_pairs else tied
    before = pointers(kept)
    choice = np.where(pairs < 0, np.uint32(0), before[pairs] - before[first_pair[:-1]])
    return _LocalSolution(
        solution.values[:count],
        solution.error_bounds[:count],
        np.diff(before[first_pair]),
        chosen.choices[:, :count] if chosen.staged else choice,
        solution.model.pair_action[kept],
        tied[kept],
        solution.q if task.all_pairs else np.zeros(0),
        solution.q_error_bounds if task.all_pairs else np.zeros(0),
    )


def _joined(source: RowSource, results: list[_RankResult]) -> Solution:
    """One solution from the ranks' shares, each of which is let go once it is copied."""
    columns = list(zip(*(each.share for each in results), strict=True))
    results[:] = [each._replace(share=None) for each in results]  # type: ignore[arg-type]
    whole = _LocalSolution(
        *(np.concatenate(columns.pop(0), axis=-1) for _ in _LocalSolution._fields)
    )
    reward = max(each.largest_reward for each in results)
    used = np.any([each.used_actions for each in results], axis=0)
    part = without_transitions(pointers(whole.pair_counts), whole.action, reward)
    model, q, bounds = source.shown(part, used), whole.q, whole.q_error_bounds
    if not len(q):
        q, bounds = np.broadcast_to([[np.nan], [np.inf]], (2, len(whole.tied)))
    return Solution(
        model=model,
        values=whole.values,
        error_bounds=whole.error_bounds,
        chosen=Policy(model.transitions, whole.choices),
        pair_values=partial(PairValues, q, whole.tied, bounds),
        **results[0].fields,
    )
