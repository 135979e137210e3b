"""The one way in to solving a model, with states seen or hidden, on one process or many."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from mdpsolve.model.model import Model, posed_model
from mdpsolve.model.solution import Progress, Solution
from mdpsolve.parallel.launch import led_ranks
from mdpsolve.solvers.mdp import solve_mdp
from mdpsolve.solvers.run import Checkpointer, LimitOptions, Limits
from mdpsolve.support.errors import InputError, option
from mdpsolve.support.files import FilePath


class MethodOptions(LimitOptions, total=False):
    """The keywords of `solve` that also apply to a given policy, and to hidden states."""

    method: str
    tol: float | None


class SolveOptions(MethodOptions, total=False):
    sweeps: int | None
    initial: ArrayLike | None
    checkpoint: FilePath | None


def solve(
    model: Model,
    method: str = "auto",
    tol: float | None = None,
    *,
    relative: bool = False,
    sweeps: int | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    initial: ArrayLike | None = None,
    on_iteration: Callable[[Progress], None] | None = None,
    checkpoint: FilePath | None = None,
    strict: bool = True,
) -> Solution | Any:
    """The optimal values and policy, with a proven bound on each value's error.

    `tol` is the bound to reach: absolute or, if `relative`, a share of each state's value. `sweeps`
    stops after exactly that many sweeps of the textbook method. `max_iterations` and `time_limit`
    (in seconds) cut a run short. `initial` is a first guess at the values. `on_iteration` is called
    after each backup. `checkpoint` is a file to save to now and then, and to resume from.

    A model with observations gives a BeliefSolution, which `isinstance` tells apart. Its bounds at
    the start belief are at most `tol` apart.

    Raises NotConverged if the tolerance is not reached, unless `strict=False`, and Interrupted on
    Ctrl-C. Both carry the best answer so far.
    """
    limits = Limits(tol, relative, max_iterations, time_limit, threads, on_iteration, strict)
    posed_model(model)
    if ranks := led_ranks():
        from mdpsolve.parallel.model import DistributedModel
        from mdpsolve.parallel.solve import solve_distributed

        if isinstance(model, DistributedModel):
            serial = {"sweeps": sweeps, "relative": relative or None, "initial": initial}
            named = next((option(name) for name, each in serial.items() if each is not None), None)
            spread = solve_distributed(ranks, model, method, limits, checkpoint, named)
            if isinstance(spread, Solution):
                return spread.or_raise(strict)
            model = spread
    if model.observations is not None:
        from mdpsolve.solvers.pomdp.solve import solve_pomdp

        for name, given in {"sweeps": sweeps, "initial": initial, "checkpoint": checkpoint}.items():
            if given is not None:
                cause = f"{option(name)} does not apply to a model with observations"
                raise InputError(cause, "drop it")
        return solve_pomdp(model, method, limits).or_raise(strict)
    checkpointer: Checkpointer | None = None
    if checkpoint is not None:
        from mdpsolve.parallel.checkpoint import FileCheckpointer, may_be_of_matrix

        if sweeps is not None:
            cause = "sweeps are counted from zero, and take no checkpoint"
            raise InputError(cause, "drop one of them")
        if model.implicit and not model.implicit.why_not_stored:
            model = model.stored() if may_be_of_matrix(checkpoint, model, relative) else model
        checkpointer = FileCheckpointer(checkpoint, model, relative)
    found = solve_mdp(
        model, method, limits, sweeps=sweeps, initial=initial, checkpointer=checkpointer
    )
    return found.or_raise(strict)
