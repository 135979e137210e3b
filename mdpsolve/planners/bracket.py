"""A proof of how far each value is from the truth, which needs no discount.

If T(V + above) <= V + above, no policy earns more than V + above. If a policy's own backup does
not lower V - below, it earns at least that. Both hold at discount 1 once every loop loses reward.

`above` and `below` are the values of the same process with other rewards: each pair's advantage
under V, or its opposite, plus its rounding, plus a margin. The margin lets a rough solution pass,
and the inequalities are then checked pair by pair, so nothing rests on how they were found.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdpsolve.core.rows import ROUNDOFF, Floats, Indices, Mask, owners
from mdpsolve.core.search import Problem, Search
from mdpsolve.planners.adaptive import Adaptive
from mdpsolve.planners.converge import is_small
from mdpsolve.planners.evaluators import PolicyIteration
from mdpsolve.planners.gauges import ResidualGauge, Tolerance
from mdpsolve.planners.loop import Reading, Run, Stop, plan

_MOST_ITERATIONS = 200
_MOST_ATTEMPTS = 4


class Bracket(NamedTuple):
    """Each value's error bound. A policy of `sound` pairs earns the values within it."""

    error: Floats
    sound: Mask


class _CoverGauge(ResidualGauge):
    """Is also content once the cover is too large to be of use."""

    def __init__(self, margin: Floats | None, useless: float) -> None:
        super().__init__(Tolerance(0.0 if margin is None else 1.0), 0.5, margin)
        self._useless = useless

    def read(self, search: Search) -> Reading:
        reading = super().read(search)
        return reading._replace(wanted=math.inf) if search.magnitude > self._useless else reading


def bracket(
    problem: Problem, values: Floats, choice: Indices, margin: Floats | None, run: Run
) -> Bracket | None:
    """Bounds for `values`, if any are found. The margin is by state; None asks for the least."""
    rows = problem.rows
    advantage, doubt = problem.weigh(values)
    # Where a policy can linger for free, a cover grows without end, and `terraces` does better.
    useless = math.inf if rows.reward.all() or run.stop.cut_short else np.abs(values).max() or 1.0
    upper = _cover(problem, advantage + 2 * doubt, None, margin, useless, run)
    if upper is None:
        return None
    above, shortfall, taken = upper[0], 2 * doubt - advantage, rows.taken(choice)
    if margin is not None:
        # A margin wider than the advantages often covers both sides at once.
        sound = _surplus(problem, shortfall, above)[0] <= 0
        if sound[taken].all():
            return Bracket(above, sound)
    candidates = [taken]
    if is_small(rows) and not run.stop.cut_short:
        # Covering every tied pair leaves the caller free to choose among them.
        width = 2 * doubt + 8 * ROUNDOFF * rows.by_pair(np.abs(values)) + np.abs(above).max()
        candidates.insert(0, taken | (advantage >= -width))
    for wanted in candidates:
        if lower := _cover(problem, shortfall, wanted, margin, useless, run):
            return Bracket(np.maximum(above, lower[0]), lower[1])
    return None


def _surplus(problem: Problem, excess: Floats, cover: Floats) -> tuple[Floats, Floats]:
    """The most that excess + discount * P cover may exceed the cover, and rounding's part in it."""
    rows = problem.rows.with_rewards(excess)
    surplus, doubt = Problem(rows, problem.discount, problem.rounding).weigh(cover)
    surplus += doubt
    return surplus, doubt


def _cover(
    problem: Problem,
    excess: Floats,
    wanted: Mask | None,
    margin: Floats | None,
    useless: float,
    run: Run,
) -> tuple[Floats, Mask] | None:
    """An h with h >= excess + discount * P h on the wanted pairs, and where else that holds."""
    rows = problem.rows
    padded = excess if margin is None else excess + rows.by_pair(margin)
    cover = np.zeros(rows.state_count)
    for _ in range(_MOST_ATTEMPTS):
        sought = rows.with_rewards(padded)
        sought = sought if wanted is None else sought.keep(wanted)
        search = Search(Problem(sought, problem.discount, components=problem.components), cover)
        aside = Run(
            _MOST_ITERATIONS, math.inf if is_small(rows) else run.time_limit, None, run.began
        )
        gauge = _CoverGauge(margin, useless)
        plan(search, (PolicyIteration if margin is None else Adaptive)(close=True), gauge, aside)
        if aside.stop is Stop.INTERRUPTED:
            run.stop = aside.stop
            return None
        surplus, doubt = _surplus(problem, excess, cover)
        holds = surplus <= 0
        if (holds if wanted is None else holds[wanted]).all():
            return cover, holds
        if aside.stop.cut_short or search.magnitude > useless:
            return None
        # The cover has rounding of its own, in proportion to the chance of moving.
        pair = owners(rows.first_entry)
        moves = rows.probability * (rows.successor != rows.pair_state()[pair])
        pace = np.bincount(pair, moves, rows.pair_count) + 1 - problem.discount
        grain = 16 * ROUNDOFF * pace * rows.by_pair(np.abs(cover))
        padded = padded + 4 * (doubt + grain + np.maximum(surplus, 0.0))
    return None
