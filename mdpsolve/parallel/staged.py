"""Solving a staged model on many ranks. Each holds it all, and does a share of each backup.

All run the same solver on the same numbers, and so take the same steps without being told.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.solution import Solution
from mdpsolve.numerics.threads import limit_threads, thread_count
from mdpsolve.parallel.checkpoint import FileCheckpointer
from mdpsolve.parallel.communicator import SharingCommunicator
from mdpsolve.parallel.ranks import Ranks
from mdpsolve.solvers.mdp import build_stages, solve_mdp
from mdpsolve.solvers.run import Limits
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath


class _Task(NamedTuple):
    model: Model
    method: str
    limits: Limits
    checkpoint: FilePath | None


def solve_shared(
    ranks: Ranks, model: Model, method: str, limits: Limits, checkpoint: FilePath | None
) -> Solution | None:
    """On rank 0. None if the ranks are not alike enough to work together."""
    task = _Task(model, method, replace(limits, threads=None), checkpoint)
    sent = task._replace(
        model=replace(model, recipe=None, expect=None),
        limits=replace(task.limits, on_iteration=None),
    )
    with ranks.dispatched(partial(_solve_on_rank, sent), ranks.size):
        result = _solve_on_rank(task, ranks)
    if isinstance(result, InputError):
        raise result
    return result


def _solve_on_rank(task: _Task, ranks: Ranks) -> Solution | InputError | None:
    """A fault in the model is met by every rank at the same point."""
    model, comm = task.model, SharingCommunicator(ranks)
    # The threads decide how a backup is cut into jobs.
    with limit_threads(min(comm.everyones(thread_count()))):
        try:
            build_stages(model, None)
            outline: Any = _outline(model)
        except InputError as error:
            outline = error
        outlines = comm.everyones(outline)
        if faults := [each for each in outlines if isinstance(each, InputError)]:
            return faults[0]
        if any(each != outline for each in outlines):
            return None
        checkpointer = None
        if task.checkpoint:
            checkpointer = FileCheckpointer(task.checkpoint, model, False, comm)
        try:
            with comm.interrupted_together():
                return solve_mdp(
                    model, task.method, task.limits, comm=comm, checkpointer=checkpointer
                )
        except InputError as error:
            # Unless it is rank 0's alone, such as a checkpoint that cannot be written.
            if task.checkpoint and error.faults[0].file != model.file:
                raise
            return error


def _outline(model: Model) -> object:
    """What must be the same on two ranks for them to round every number alike."""
    from llvmlite import binding

    assert model.implicit
    staging = model.implicit.staging()
    stages = [(type(stage).__name__, stage.cost) for stage in staging.stages]
    cuts = [[axis.size for axis in cut] for cut in staging.cuts]
    # The last bits of a dot product show the BLAS library and its number of threads.
    probe = np.sin(np.arange(1 << 17))
    products = [float(probe[shift:] @ probe[:-shift]) for shift in range(1, 5)]
    return stages, cuts, products, binding.get_host_cpu_name(), np.__version__
