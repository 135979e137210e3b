"""Topological value iteration (Dai, Mausam, Weld and Goldsmith, JAIR 42, 2011).

A strongly connected component depends only on those that it leads to. So each is solved by itself,
after them, with their values fixed.
"""

from collections.abc import Callable

import numpy as np

from mdpsolve.model.solution import Stop
from mdpsolve.numerics.backup import back_up_components
from mdpsolve.numerics.components import Components
from mdpsolve.numerics.quotient import cut_out
from mdpsolve.solvers.iterate import Iterate
from mdpsolve.solvers.loop import Method, iterate
from mdpsolve.solvers.run import Run
from mdpsolve.solvers.stopping import ResidualRule
from mdpsolve.solvers.tolerance import Tolerance

# A component's own iteration costs about as much as solving this many states with all the rest.
_STATES_AN_ITERATION = 4000
# A component that needs more is left to the iteration over all states, which has a safeguard.
_MAX_ITERATIONS = 30
# Sweeps of a large component only serve to find a good first policy: one will do for a rough goal.
_ROUGH, _SWEEPS_IF_LARGE = 1e-5, 8


def topological_value_iteration(
    state: Iterate, components: Components, reduction: float, method: Callable[[], Method], run: Run
) -> None:
    """Sweep each component in place where that is quick, and give the others to `method`."""
    operator, values, number = state.operator, state.values, 0
    matrix, position = operator.require_matrix(), np.zeros(len(values), np.uint32)
    sweeps = 1 if reduction > _ROUGH else _SWEEPS_IF_LARGE
    given = (matrix, components, values, operator.discount, reduction, sweeps)
    for _ in range(1 + len(values) // _STATES_AN_ITERATION):
        number = back_up_components(number, *given)
        if number == len(components.first) - 1 or run.expired():
            return
        states = np.sort(components.states[components.first[number] : components.first[number + 1]])
        if len(states) > len(values) / 2:
            return
        own = operator.with_matrix(cut_out(matrix, states, values, operator.discount, position))
        inner = type(state)(own, np.append(values[states], 0.0))
        auxiliary = run.auxiliary(_MAX_ITERATIONS)
        size = float(np.abs(inner.values).max())
        iterate(inner, method(), ResidualRule(Tolerance(size), max(reduction, 1e-14)), auxiliary)
        values[states] = inner.values[:-1]
        if auxiliary.stop is Stop.INTERRUPTED:
            return
        number += 1
