"""Every method, and the models and criteria that it fits."""

from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import NamedTuple

from mdpsolve.model.criteria import Criterion
from mdpsolve.solvers.loop import Method
from mdpsolve.solvers.methods.auto import Auto
from mdpsolve.solvers.methods.linear_program import LinearProgram
from mdpsolve.solvers.methods.policy_iteration import PolicyIteration
from mdpsolve.solvers.methods.value_iteration import (
    GaussSeidel,
    ModifiedPolicyIteration,
    QIteration,
    ValueIteration,
)
from mdpsolve.support.errors import InputError, option, suggest


class Task(Enum):
    SOLVE = auto()
    EVALUATE = auto()
    # Solving a model with observations.
    SOLVE_HIDDEN = auto()


class MethodEntry(NamedTuple):
    task: Task
    name: str
    short_name: str | None
    criteria: Collection[Criterion]
    # What it does between two backups of the states' values.
    make: Callable[[], Method] = Auto


_ANY = tuple(Criterion)
_ENDLESS = (Criterion.DISCOUNTED, Criterion.TOTAL, Criterion.AVERAGE)
_BOUNDED = (Criterion.DISCOUNTED, Criterion.FINITE)
_TABLE = (
    MethodEntry(Task.SOLVE, "auto", None, _ANY),
    MethodEntry(Task.SOLVE, "value-iteration", "vi", _ANY, ValueIteration),
    MethodEntry(Task.SOLVE, "gauss-seidel", None, _ENDLESS, GaussSeidel),
    MethodEntry(Task.SOLVE, "policy-iteration", "pi", _ENDLESS, PolicyIteration),
    MethodEntry(Task.SOLVE, "modified-policy-iteration", "mpi", _ENDLESS, ModifiedPolicyIteration),
    MethodEntry(Task.SOLVE, "q-iteration", "qvi", _ANY, QIteration),
    MethodEntry(Task.SOLVE, "linear", None, _ENDLESS, LinearProgram),
    # With one action in each state, policy iteration is a single linear solve.
    MethodEntry(Task.EVALUATE, "linear", None, _ANY, PolicyIteration),
    MethodEntry(Task.EVALUATE, "iterative", None, _ANY, ValueIteration),
    MethodEntry(Task.SOLVE_HIDDEN, "auto", None, _BOUNDED),
    MethodEntry(Task.SOLVE_HIDDEN, "exact", None, [Criterion.FINITE]),
    MethodEntry(Task.SOLVE_HIDDEN, "point-based", None, [Criterion.DISCOUNTED]),
    MethodEntry(Task.SOLVE_HIDDEN, "qmdp", None, _BOUNDED),
    MethodEntry(Task.SOLVE_HIDDEN, "fast-informed-bound", "fib", _BOUNDED),
)
AUTO = _TABLE[0]
METHODS = tuple(each.name for each in _TABLE if each.task is Task.SOLVE)


def methods_for(criterion: Criterion, task: Task = Task.SOLVE) -> tuple[str, ...]:
    """The names of the methods that fit a criterion."""
    return tuple(each.name for each in _TABLE if each.task is task and criterion in each.criteria)


def method_named(name: str, criterion: Criterion, task: Task = Task.SOLVE) -> MethodEntry:
    """A method, by its full or short name, if it fits the criterion."""
    entries, fitting = [each for each in _TABLE if each.task is task], methods_for(criterion, task)
    entry = next((each for each in entries if name in (each.name, each.short_name)), None)
    if entry and entry.name in fitting:
        return entry
    if task is Task.SOLVE_HIDDEN:
        seen = f"or treat the states as seen with {option('fully_observable')}"
        if not fitting:
            cause = f"a model with observations cannot be solved for {criterion} reward"
            raise InputError(cause, f"give a discount below 1 or a horizon, {seen}")
        cause = f"there is no method '{name}' for a {criterion} model with observations"
        raise InputError(cause, f"use one of: {', '.join(fitting)}; {seen}")
    if entry:
        unfit = "a finite horizon" if criterion == Criterion.FINITE else f"{criterion} reward"
        raise InputError(f"{entry.name} does not fit {unfit}", f"use one of: {', '.join(fitting)}")
    cause = f"there is no method '{name}'" + " of evaluation" * (task is Task.EVALUATE)
    raise InputError(cause, suggest(name, [each.name for each in entries]))
