"""Value iteration and its kin (Puterman, sections 6.3, 6.5 and 8.5).

    value iteration              V <- V + relaxation * (T V - V)
    Gauss-Seidel                 the same, a state at a time, from the newest values
    modified policy iteration    V <- (T_policy)^m V, for the greedy policy

They are slow where the discount is near 1 and the chain mixes slowly.
"""

import math

import numpy as np

from mdpsolve.solvers.iterate import Check, Iterate
from mdpsolve.solvers.loop import Incumbent, Method
from mdpsolve.solvers.run import Run

# Modified policy iteration's m: enough sweeps for this reduction, up to a limit. Beyond either, the
# next backup would change the policy more than further sweeps change the values.
_REDUCTION, _MAX_SWEEPS = 0.05, 60
# Sweeps that each shrink the residual by this factor are never given up for a linear solve.
_FAST_RATE = 0.8
# The few linear solves that finish an iteration cost about as much as this many sweeps; an eighth
# of it if the chain is nearly deterministic, and so falls into tiny blocks.
_SWEEPS_A_SOLVE, _SWEEPS_A_THIN_SOLVE = 200, 25


class ValueIteration(Method):
    can_regress = False

    def step(self, state: Iterate, check: Check, best: Incumbent, run: Run) -> bool:
        relaxed = state.relaxation != 1
        state.values += state.relaxation * state.residual if relaxed else state.residual
        return True


class QIteration(ValueIteration):
    """Computes every pair's Q-value in every sweep."""

    def begin(self, state: Iterate, run: Run) -> None:
        state.operator.restart(exhaustive=True)


class GaussSeidel(Method):
    def step(self, state: Iterate, check: Check, best: Incumbent, run: Run) -> bool:
        before = state.values.copy() if state.relaxation != 1 else None
        state.operator.back_up_in_place(state.values, state.gains)
        if before is not None:
            state.values[:] = before + state.relaxation * (state.values - before)
        return True


class ModifiedPolicyIteration(Method):
    def step(self, state: Iterate, check: Check, best: Incumbent, run: Run) -> bool:
        reduction = max(_REDUCTION, check.target / check.residual / 2)
        sweep_policy(state, reduction, run, _MAX_SWEEPS)
        return True


def sweep_policy(
    state: Iterate, reduction: float, run: Run, limit: int = 400, enough: float = math.inf
) -> bool:
    """Sweep under the greedy policy until the increments' span has shrunk by `reduction`.

    Each increment is the last one carried through the chain, so only that is computed; the last is
    left in `state.residual`. Gives up, and returns False, once a linear solve would be the quicker
    way to shrink them by `enough`.
    """
    operator, size = state.operator, state.operator.size
    sweep = operator.policy_sweep(state.choice)
    state.values += state.residual
    low, high = state.backup.low, state.backup.high
    # A constant in the increments only shifts all the values, and can be left out.
    centred = state.up_to_constant and not operator.has_terminals
    affordable = _SWEEPS_A_THIN_SOLVE if size.entries <= 2 * size.pairs else _SWEEPS_A_SOLVE
    spans, quick = [high - low if centred else max(high, 0.0) - min(low, 0.0)], False
    while len(spans) <= limit and not (quick := spans[-1] <= reduction * spans[0]):
        # The rate is measured over three sweeps, once the first two have passed.
        rate = min(spans[-1] / spans[-4], 1.0) ** (1 / 3) if len(spans) > 4 else 0.0
        if rate > _FAST_RATE and spans[-1] * rate**affordable > enough * spans[0]:
            break
        if not len(spans) % 16 and run.expired():
            break
        origin = (low + high) / 2 if centred else 0.0
        low, high = sweep(state.residual, origin, state.spare, state.values)
        state.residual, state.spare = state.spare, state.residual
        spans.append(high - low if centred else max(high, 0.0) - min(low, 0.0))
    state.work += len(spans) - 1
    if state.relaxation != 1:
        state.values -= np.multiply(state.residual, 1 - state.relaxation, out=state.spare)
    return quick
