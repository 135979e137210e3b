"""Going through a model's rows, to count them and to meet any fault in its formulas."""

from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.process import held
from mdpsolve.model.timing import Timing
from mdpsolve.model.transitions import Storage, StorageNeeds, Stored
from mdpsolve.numerics.arrays import Integers, Mask
from mdpsolve.numerics.communicator import Size
from mdpsolve.support.activity import doing
from mdpsolve.support.errors import blaming

# Rows that are not stored are built this many entries at a time, and for a few seconds in all.
_ENTRIES_AT_ONCE, _MAX_ENTRIES = 2e6, 2e7
# A staged model's entries may each sum many outcomes, and a backup checks it better than a sample.
_MAX_STAGED_ENTRIES = 5e5
# On one core, to build the stages and to back up each step once.
_MAX_SECONDS = 20.0


class Survey(NamedTuple):
    """Totals over all steps. If only some states were `visited`, they are estimates."""

    pairs: int
    transitions: int
    # The least and the most of a pair's expected reward, in the user's units.
    reward_range: tuple[float, float] | None
    # At any step.
    dead_ends: Mask
    visited: int
    # Whether every state's formulas were worked out, by its rows or by a backup.
    complete: bool = True
    needs: StorageNeeds | None = None
    # In continuous time, the least and the most rate or duration; and likewise the reward rate.
    time_range: tuple[float, float] | None = None
    reward_rate_range: tuple[float, float] | None = None


def survey(model: Model) -> Survey:
    count, steps = len(model.states), len(model.time.steps) if model.time else 1
    dead, totals = np.zeros(count, bool), np.zeros(2)
    ends: list[list[float]] = [[], [], []]

    def visit(states: Integers, stored: Stored, timing: Timing | None) -> None:
        totals[:] += stored.size[1:]
        dead[states] |= stored.dead_ends(np.arange(len(states)), 0)
        if not (alive := stored.rows.reward > -np.inf).any():
            return
        found = [(model.sign, stored.rows.reward[alive])]
        if timing:
            if not timing.exponential:
                alive = np.repeat(alive, np.diff(stored.rows.first_entry))
            found += [(1, timing.rate_or_duration[alive]), (model.sign, timing.reward_rate[alive])]
        for own, (sign, numbers) in zip(ends, found, strict=False):
            own.extend(sign * float(end) + 0.0 for end in (numbers.min(), numbers.max()))

    visited, in_stages = np.arange(count), model.storage is Storage.STAGED
    if not model.implicit:
        visit(visited, held(model.transitions), model.timing)
    else:
        width = max(model.size.entries / count, 1)
        budget = _MAX_STAGED_ENTRIES if in_stages and steps == 1 else _MAX_ENTRIES
        if (most := max(int(budget / steps / width), 1)) < count:
            visited = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
        size = max(int(_ENTRIES_AT_ONCE / width), 1)
        for first in range(0, len(visited), size):
            build = model.implicit.stepper(states := visited[first : first + size])
            for step in range(steps):
                built = build(step)
                visit(states, built.stored, built.timing)
    pairs, transitions = (round(each * (count / len(visited))) for each in totals.tolist())
    if not (complete := len(visited) == count) and steps == 1:
        # That estimate lists the actions of more states.
        _, pairs, transitions = model.size
    one_step = Size(count, pairs // steps, transitions // steps)
    needs = model.storage_needs(model, one_step) if model.storage_needs else None
    if needs and not complete and in_stages and not model.timing:
        complete = needs.building_seconds + steps * needs.backup_seconds <= _MAX_SECONDS
        dead = _backed_up(model, steps) if complete else dead
    paid, times, rates = ((min(own), max(own)) if own else None for own in ends)
    return Survey(pairs, transitions, paid, dead, len(visited), complete, needs, times, rates)


def _backed_up(model: Model, steps: int) -> Mask:
    """A backup of each step meets any fault in any state's formulas. Returns the dead ends."""
    from mdpsolve.operators.staged import StagedOperator
    from mdpsolve.solvers.mdp import build_stages

    build_stages(model, None)
    operator, count = StagedOperator(model), len(model.states)
    values, result, choice = np.zeros(count), np.zeros(count), np.zeros(count, np.uint32)
    dead = np.zeros(count, bool)
    with blaming(model.file), doing("trying every state") as activity:
        for step in range(steps):
            activity.done = step / steps if step else None
            operator.at_step(step).back_up(values, result, choice, 0.0, as_residual=False)
            # To have no action at all is a fault, which listing the actions raises.
            hopeless = np.flatnonzero(result == -np.inf)
            dead[hopeless] |= model.transitions.dead_ends(hopeless, step)
    return dead
