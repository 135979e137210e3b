"""Running a method to its end, and taking its values on to rounding level."""

from mdpsolve.model.solution import Stop
from mdpsolve.solvers.iterate import Check, Iterate, StoppingRule
from mdpsolve.solvers.loop import iterate
from mdpsolve.solvers.methods.auto import Auto
from mdpsolve.solvers.methods.policy_iteration import PolicyIteration
from mdpsolve.solvers.methods.table import MethodEntry
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.stopping import RoundingRule
from mdpsolve.solvers.tolerance import Tolerance

# Refinement that only sharpens ties takes two or three steps; it is not worth many more.
_MAX_OPTIONAL_STEPS = 50


def converge(state: Iterate, entry: MethodEntry, rule: StoppingRule, run: Run) -> Check:
    """Run a method. If it would take too long, `auto` goes on from where it stands."""
    method = entry.make()
    if not (run.checkpointer and run.checkpointer.resume(state)) and not state.work:
        method.begin(state, run)
    check = iterate(state, method, rule, run)
    if run.stop is Stop.SLOW and not isinstance(method, Auto | PolicyIteration):
        run.notes.append(f"{entry.name} would take millions of sweeps; auto took over")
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
        iterate(state, PolicyIteration(rough=False), rule, run.auxiliary(_MAX_OPTIONAL_STEPS))
