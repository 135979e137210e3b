"""Solving one model on many ranks. Each runs the ordinary planner on its own range of states."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from mdpsolve.formats.loading import is_spec, load
from mdpsolve.model.criteria import Criterion
from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.policy import Policy
from mdpsolve.model.question import Question
from mdpsolve.model.solution import PairValues, Solution, Status
from mdpsolve.numerics.arrays import Floats, Integers, Mask, pointers
from mdpsolve.operators.choice import operator_of
from mdpsolve.parallel.checkpointer import FileCheckpointer
from mdpsolve.parallel.communicator import MpiCommunicator
from mdpsolve.parallel.ranks import Ranks
from mdpsolve.parallel.supply import Asked, Builder, NotInRanges, SpecSupply, Supply, outline
from mdpsolve.solvers.mdp import solve_mdp
from mdpsolve.solvers.methods.table import method_named
from mdpsolve.solvers.run import Limits
from mdpsolve.spec.form import Part
from mdpsolve.spec.reader import open_spec
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import NumberedNames

_log = logging.getLogger("mdpsolve")


class _NeedsWholeGraph(InputError):
    """The ranks have found, in their rows, something that keeps the solve to one of them."""


class _Task(NamedTuple):
    """What every rank is told."""

    cuts: list[int]
    question: Question
    actions: int
    method: str
    limits: Limits
    checkpoint: str | None
    all_pairs: bool


class _Share(NamedTuple):
    """A range of states' part of the answer. Only the pairs that a report needs are in it."""

    values: Floats
    error_bounds: Floats
    pair_counts: Integers
    choice: Integers
    action: Integers
    tied: Mask
    q: Floats
    q_error_bounds: Floats
    stage_choices: Integers


class _Outcome(NamedTuple):
    """What a rank has to say once its rows are gone. `fields` are those of a Solution."""

    share: _Share
    used_actions: Mask
    largest_reward: float
    fields: dict[str, Any]
    small: bool


class Spreader:
    """Stands in for `load` and `solve` on rank 0.

    Its solutions are for reports: their models have no transitions and, unless `with_q` or under
    a horizon, only the chosen and the tied pairs. With `whole`, `load` builds every row here.
    """

    def __init__(self, ranks: Ranks, with_q: bool, whole: bool = False) -> None:
        self._ranks, self._with_q, self._whole = ranks, with_q, whole
        self._supplies: list[Supply] = []

    def load(self, path: str, params: dict[str, Any] | None = None, **options: Any) -> Model:
        """The model, without its rows if the ranks can get those for themselves."""
        question = Asked(*map(options.get, Asked._fields))
        if self._whole or any(options[key] for key in options.keys() - Asked._fields):
            return load(path, params=params, **options)
        if is_spec(path):
            draft = open_spec(path, params or {}, question != Asked())
            if not draft.form.builds_in_parts:
                return draft.model().posed(*question)
            self._supplies.append(SpecSupply(draft, question))
        elif path.lower().endswith(".npz") and not params:
            from mdpsolve.parallel.archive import ArchiveSupply

            try:
                self._supplies.append(ArchiveSupply(path, question))
            except NotInRanges as error:
                return self._read_whole(partial(load, path, **options), error)
        else:
            return load(path, params=params, **options)
        return self._supplies[-1].model

    def solve(
        self,
        alone: Callable[..., Any],
        model: Model,
        method: str,
        tol: float | None,
        **options: Any,
    ) -> Any:
        """Solve on all ranks if that can be done, and else by `alone`, which is called likewise."""
        supplies = (each for each in self._supplies if each.model.rows is model.rows)
        supply = next(supplies, None) or Supply(model)
        posed_model(model)
        if not (obstacle := _obstacle(model, method, options)):
            try:
                solution, small = self._spread(supply, method, tol, options)
            except NotInRanges as error:
                whole = self._read_whole(supply.whole, error)
                return self.solve(alone, whole, method, tol, **options)
            except _NeedsWholeGraph as error:
                obstacle = str(error)
            else:
                if solution.status != Status.NOT_CONVERGED or solution.stop.cut_short or not small:
                    return solution.or_raise(options.get("strict", True))
                # One process has exact elimination.
                obstacle = "a bound this near to rounding"
        whole = supply.whole()
        _log.info("solving on one rank of %d: %s cannot be spread", self._ranks.size, obstacle)
        return alone(whole, method, tol, **options)

    def _read_whole(self, read: Callable[[], Model], error: NotInRanges) -> Model:
        model = read()
        _log.info("%s is read whole by one rank: %s", model.file, error)
        return model

    def _spread(
        self, supply: Supply, method: str, tol: float | None, options: dict[str, Any]
    ) -> tuple[Solution, bool]:
        ranks, model = self._ranks, supply.model
        cuts = supply.cuts(min(ranks.size, len(model.states)))
        builders = [supply.builder(*span) for span in pairwise(cuts)]
        limits = Limits(tol, False, options.get("max_iterations"), options.get("time_limit"))
        path = options.get("checkpoint") and os.fspath(options["checkpoint"])
        all_pairs = self._with_q or model.horizon is not None
        task = _Task(cuts, model.question, len(model.actions), method, limits, path, all_pairs)
        watched = task._replace(limits=replace(limits, on_iteration=options.get("on_iteration")))
        with ranks.ordered(partial(_take_part, task), ranks.size):
            outcomes = _take_part(watched, ranks, supply, builders)
        if isinstance(outcomes, InputError):
            raise outcomes
        solution = _joined(supply, outcomes)
        return solution, outcomes[0].small


def _obstacle(model: Model, method: str, options: dict[str, Any]) -> str | None:
    """What keeps this solve to one rank: it needs the whole graph, or an order of states."""
    if model.observations is not None:
        return "a model with observations"
    if model.criterion in (Criterion.TOTAL, Criterion.AVERAGE):
        return f"{model.criterion} reward"
    if method_named(method, model.criterion).name == "linear":
        return "the method linear"
    if options.get("sweeps") is not None:
        return "--sweeps"
    return "--relative" if options.get("relative") else None


def _take_part(
    task: _Task, ranks: Ranks, supply: Supply | None = None, builders: list[Builder] | None = None
) -> list[_Outcome] | InputError:
    """On rank 0, which has the `supply`: every rank's outcome, or the first fault in the model."""
    # Ranks beyond the number of states have nothing to do.
    group = ranks.met(ranks.world).Split(0 if ranks.rank < len(task.cuts) - 1 else MPI.UNDEFINED)
    if not group:
        return []
    comm = MpiCommunicator(ranks, pkl5.Intracomm(group), task.cuts)
    outcome = _solve_share(task, comm, supply, comm.scatter(builders))
    return outcome if isinstance(outcome, InputError) else comm.gather(outcome)


def _solve_share(
    task: _Task, comm: MpiCommunicator, supply: Supply | None, builder: Builder
) -> _Outcome | InputError:
    part = _agreed_part(comm, supply, builder)
    if isinstance(part, InputError):
        return part
    rounding, worst = comm.max(part.rounding, -part.rows.reward.min(initial=0.0))
    if worst == np.inf and task.question.criterion.horizon is None:
        return _NeedsWholeGraph("a model with dead ends")
    model = Model(
        **part._replace(rounding=rounding)._asdict(),
        states=NumberedNames(comm.count),
        actions=NumberedNames(task.actions),
        terminal_value=comm.deal(supply.model.terminal_value if supply else None),
        final_value=comm.deal(supply.model.final_value if supply else None),
        question=task.question,
    )
    keeper = None
    if task.checkpoint:
        keeper = FileCheckpointer(task.checkpoint, model, False, comm)
    rows = comm.connect(model.rows)
    ghosts = (0, rows.state_count - comm.count)
    model = replace(
        model,
        rows=rows,
        states=NumberedNames(rows.state_count),
        terminal_value=np.pad(model.terminal_value, ghosts),
        final_value=None if model.final_value is None else np.pad(model.final_value, ghosts),
    )
    with comm.interrupted_together():
        solution = solve_mdp(model, task.method, task.limits, comm=comm, checkpointer=keeper)
    used = np.zeros(task.actions, np.bool_)
    used[model.pair_action] = True
    names = ("method", "status", "iterations", "seconds", "notes", "stop")
    return _Outcome(
        _share_of(solution, comm.count, task),
        used,
        max(rows.reward.max(initial=0.0), -rows.reward.min(initial=0.0)),
        {name: getattr(solution, name) for name in names},
        operator_of(model, comm).is_small,
    )


def _agreed_part(
    comm: MpiCommunicator, supply: Supply | None, builder: Builder
) -> Part | InputError:
    """This rank's rows, unless any rank has found a fault: all then get the first."""
    try:
        part, report = builder()
    except InputError as error:
        report = error
    reports = comm.gather(report)
    fault = next((each for each in reports if isinstance(each, InputError)), None)
    fault = comm.announce(fault or (supply and supply.fault(reports)))
    return fault or part


def _share_of(solution: Solution, count: int, task: _Task) -> _Share:
    first_pair, pairs = solution.model.rows.first_pair[: count + 1], solution.pairs[:count]
    tied, stages = solution.tied, solution.chosen.choices if solution.chosen.staged else None
    kept = np.ones_like(tied) if task.all_pairs else tied
    before = pointers(kept)
    return _Share(
        solution.values[:count],
        solution.error_bounds[:count],
        np.diff(before[first_pair]),
        np.where(pairs < 0, np.uint32(0), before[pairs] - before[first_pair[:-1]]),
        solution.model.pair_action[kept],
        tied[kept],
        solution.q if task.all_pairs else np.zeros(0),
        solution.q_error_bounds if task.all_pairs else np.zeros(0),
        np.zeros((0, count), np.uint8) if stages is None else stages[:, :count],
    )


def _joined(supply: Supply, outcomes: list[_Outcome]) -> Solution:
    """One solution from the ranks' shares, each of which is let go once it is copied."""
    columns = list(zip(*(each.share for each in outcomes), strict=True))
    outcomes[:] = [each._replace(share=None) for each in outcomes]  # type: ignore[arg-type]
    whole = _Share(*(np.concatenate(columns.pop(0), axis=-1) for _ in _Share._fields))
    reward = max(each.largest_reward for each in outcomes)
    used = np.any([each.used_actions for each in outcomes], axis=0)
    model = supply.shown(outline(pointers(whole.pair_counts), whole.action, reward), used)
    return Solution(
        model=model,
        values=whole.values,
        error_bounds=whole.error_bounds,
        chosen=Policy(
            model.rows, whole.stage_choices if len(whole.stage_choices) else whole.choice
        ),
        pair_values=partial(PairValues, whole.q, whole.tied, whole.q_error_bounds),
        **outcomes[0].fields,
    )
