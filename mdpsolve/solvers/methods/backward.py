"""Backward value iteration (Dai and Hansen, ICAPS 2007): work outwards from the goals.

On a large map with a few goals or hazards, nearly all states have the same first residual d. Adding
d / (1 - discount) to them all solves every state that is far from the others. The rest are swept in
place, in the order in which a search backwards from the goals meets them.
"""

import math

import numpy as np

from mdpsolve.numerics.backup import back_up_outwards
from mdpsolve.numerics.graphs import Graph
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.solvers.run import Run

# Enough states to find the 5% and 95% quantiles. A prime, to avoid models' periods.
_SAMPLE = 211
# Listing each state's predecessors costs several backups, which wide rows do not repay.
_MAX_ENTRIES_A_STATE = 64
# Sweeps go on while the change falls at this rate, give or take the leeway: any slower, and
# sweeps of one policy on all cores are quicker.
_RATE, _LEEWAY = 0.7, 4


def common_residual(state: Iterate) -> float | None:
    """The residual that nine states in ten share, if they do and the method applies."""
    operator, backup = state.operator, state.backup
    thin = operator.size.entries <= _MAX_ENTRIES_A_STATE * operator.size.states
    if not state.contracts or operator.matrix is None or not thin:
        return None
    sample = np.sort(state.residual[np.linspace(0, len(state.values) - 1, _SAMPLE).astype(int)])
    level = sample[-_SAMPLE // 20] - sample[_SAMPLE // 20] <= 1e-9 * (backup.high - backup.low)
    return float(sample[_SAMPLE // 2]) if level else None


def backward_value_iteration(state: Iterate, common: float, goal: float, run: Run) -> bool:
    """Sweep until no change is above `goal`, unless that is slow or takes in most states."""
    operator, terminal = state.operator, state.operator.terminal
    state.values += np.where(terminal, 0.0, common / (1 - operator.discount))
    listed = terminal | (np.abs(state.residual - common) > goal)
    order, count = np.empty(len(listed), np.uint32), int(listed.sum())
    order[:count] = np.flatnonzero(listed)
    matrix = operator.require_matrix()
    given = (matrix, Graph(matrix).sources, state.values, operator.discount, goal)
    listing = (order, listed, np.zeros_like(listed))
    allowance = math.inf
    while not run.expired():
        change, count = back_up_outwards(*given, *listing, count)
        if change <= goal or change > allowance or count > len(order) / 2:
            return change <= goal
        allowance = _RATE * min(allowance, _LEEWAY * change)
    return False
