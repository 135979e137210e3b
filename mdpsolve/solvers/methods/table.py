"""The methods of `solve`, and running one to its end."""

from __future__ import annotations

from collections.abc import Callable

from mdpsolve.model.model import Criterion
from mdpsolve.solvers.iterate import Check, Iterate, StoppingRule
from mdpsolve.solvers.loop import Method, iterate
from mdpsolve.solvers.methods.auto import Auto
from mdpsolve.solvers.methods.linear_program import LinearProgram
from mdpsolve.solvers.methods.policy_iteration import PolicyIteration
from mdpsolve.solvers.methods.value_iteration import (
    GaussSeidel,
    ModifiedPolicyIteration,
    QIteration,
    ValueIteration,
)
from mdpsolve.solvers.run import Run, Stop
from mdpsolve.solvers.stopping import RoundingRule
from mdpsolve.solvers.tolerance import Tolerance
from mdpsolve.support.errors import InputError, suggest

METHODS: dict[str, Callable[[], Method]] = {
    "auto": Auto,
    "value-iteration": ValueIteration,
    "gauss-seidel": GaussSeidel,
    "policy-iteration": PolicyIteration,
    "modified-policy-iteration": ModifiedPolicyIteration,
    "q-iteration": QIteration,
    "linear": LinearProgram,
}
SHORT_NAMES = {
    "vi": "value-iteration",
    "pi": "policy-iteration",
    "mpi": "modified-policy-iteration",
    "qvi": "q-iteration",
}

# Refinement that only sharpens ties takes two or three steps; it is not worth many more.
_MAX_OPTIONAL_STEPS = 50


def methods_for(criterion: Criterion) -> tuple[str, ...]:
    """The methods that fit a criterion."""
    finite = criterion == Criterion.FINITE
    return ("auto", "value-iteration", "q-iteration") if finite else tuple(METHODS)


def checked_method(name: str, criterion: Criterion) -> str:
    """A method's full name, if it fits the criterion."""
    method = SHORT_NAMES.get(name, name)
    if method not in METHODS:
        raise InputError(f"there is no method '{name}'", suggest(name, METHODS))
    if method not in methods_for(criterion):
        raise InputError(
            f"{method} does not fit a finite horizon, which is solved by backward induction",
            f"use one of: {', '.join(methods_for(criterion))}",
        )
    return method


def converge(state: Iterate, name: str, rule: StoppingRule, run: Run) -> Check:
    """Run a method. If it would take too long, `auto` goes on from where it stands."""
    method = METHODS[name]()
    if not (run.checkpointer and run.checkpointer.resume(state)):
        method.begin(state, run)
    check = iterate(state, method, rule, run)
    if run.stop is Stop.SLOW and not isinstance(method, Auto | PolicyIteration):
        run.notes.append(f"{name} would take millions of sweeps; policy iteration finished")
        check = iterate(state, Auto(), rule, run)
    if run.checkpointer:
        run.checkpointer.save(state, now=True)
    return check


def refine(state: Iterate, tolerance: Tolerance, run: Run, needed: bool) -> None:
    """Take each value to the level of its own rounding, or of the tolerance's scale.

    If that is not `needed` for the tolerance, it only makes all methods show the same ties.
    """
    rule = RoundingRule(tolerance.resolution(state.values))
    if needed:
        iterate(state, Auto(rough=False), rule, run)
    else:
        iterate(state, PolicyIteration(rough=False), rule, run.aside(_MAX_OPTIONAL_STEPS))
