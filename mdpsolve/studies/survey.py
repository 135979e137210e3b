"""Going through a model's rows, to count them and to meet any fault in its formulas."""

from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.process import held
from mdpsolve.model.transitions import Stored
from mdpsolve.numerics.arrays import Integers, Mask

# Rows that are not stored are built this many entries at a time, and for a few seconds in all.
_ENTRIES_AT_ONCE, _MAX_ENTRIES = 2e6, 2e7


class Survey(NamedTuple):
    """Totals over all steps. If only some states were `visited`, they are estimates."""

    pairs: int
    transitions: int
    # The least and the most of a pair's expected reward, in the user's units.
    reward_range: tuple[float, float] | None
    # At any step.
    dead_ends: Mask
    visited: int


def survey(model: Model) -> Survey:
    count = len(model.states)
    dead, totals, ends = np.zeros(count, bool), np.zeros(2), list[float]()

    def visit(states: Integers, stored: Stored) -> None:
        totals[:] += stored.size[1:]
        dead[states] |= stored.dead_ends(np.arange(len(states)), 0)
        if len(paid := stored.rows.reward[stored.rows.reward > -np.inf]):
            ends.extend(model.sign * float(end) + 0.0 for end in (paid.min(), paid.max()))

    visited = np.arange(count)
    if not model.implicit:
        visit(visited, held(model.transitions))
    else:
        steps, width = (
            len(model.time.steps) if model.time else 1,
            max(model.size.entries / count, 1),
        )
        if (most := max(int(_MAX_ENTRIES / steps / width), 1)) < count:
            visited = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
        size = max(int(_ENTRIES_AT_ONCE / width), 1)
        for first in range(0, len(visited), size):
            build = model.implicit.stepper(states := visited[first : first + size])
            for step in range(steps):
                visit(states, build(step).stored)
    pairs, transitions = (round(each * (count / len(visited))) for each in totals.tolist())
    return Survey(pairs, transitions, (min(ends), max(ends)) if ends else None, dead, len(visited))
