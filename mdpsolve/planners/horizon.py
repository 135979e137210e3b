"""A finite horizon, by backward induction."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdpsolve.core.rows import ROUNDOFF, Floats, Integers, Rows, pointers
from mdpsolve.core.search import Problem, Search
from mdpsolve.errors import InputError
from mdpsolve.planners.gauges import largest_ratio
from mdpsolve.planners.loop import Run, Stop
from mdpsolve.planners.optimum import Answer

MOST_STAGE_BYTES = 1 << 32


class Induction(NamedTuple):
    """The first step's answer, the values one step later, and (if finished) each step's choices."""

    answer: Answer
    next_values: Floats
    stage_choices: Integers | None


def induct(
    problem: Problem,
    values: Floats,
    horizon: int,
    run: Run,
    *,
    relative: bool,
    take_shortcuts: bool = True,
    fixed_pairs: Integers | None = None,
) -> Induction:
    """Work back from the final `values`, taking `fixed_pairs` by step and state if given."""
    rows = problem.rows
    choices = _room_for_choices(rows, horizon)
    one_signed = relative and not _mixed_signs(rows.reward, values, len(rows.reward_error))
    search = Search(problem, values)
    search.take_shortcuts = take_shortcuts and not relative
    (bound,) = search.team.greatest(problem.rounding * float(np.abs(values).max()))
    later, step, margin = values, horizon, 0.0
    if saved := run.keeper and run.keeper.resume(search):
        step, bound, margin = saved["step"], saved["bound"], saved["margin"]
        choices[step:, : saved["choices"].shape[1]] = saved["choices"]

    def keep(now: bool) -> None:
        # The last step is always taken afresh: it leaves the values that Q-values come from.
        if run.keeper and step:
            more = {"step": step, "bound": bound, "margin": margin, "choices": choices[step:]}
            run.keeper.keep(search, now, **more)

    try:
        while step and not (stop := run.limit_met()):
            if fixed_pairs is not None:
                pairs = fixed_pairs[step - 1]
                fixed = rows.take(pointers(pairs >= 0), pairs[pairs >= 0])
                search = Search(problem._replace(rows=fixed), search.values)
            search.improve(margin, as_change=False)
            later, search.values, search.change = search.values, search.change, search.values
            step -= 1
            choices[step] = search.choice
            bound = problem.discount * bound * (1 + 4 * ROUNDOFF) + search.slack + margin
            margin = 0.0 if relative else search.slack / 4
            run.count(math.inf if step else bound, search)
            keep(now=False)
        keep(now=True)
        run.stop = stop if step and stop else Stop.REACHED
    except KeyboardInterrupt:
        run.stop = Stop.INTERRUPTED
    if step:
        return Induction(Answer(search.values, search.choice, math.inf), later, None)
    relative_bound = math.inf
    if one_signed:
        # Terms of one sign never cancel, so each step adds only a relative error.
        relative_bound = math.expm1(2 * (horizon + 1) * search.relative_error)
    elif relative:
        least = np.abs(search.values[~rows.terminal()]).min(initial=math.inf, keepdims=True)
        relative_bound = largest_ratio(np.full(1, bound), np.maximum(least - bound, 0.0))
    return Induction(Answer(search.values, search.choice, bound, relative_bound), later, choices)


def _mixed_signs(rewards: Floats, values: Floats, noise: float) -> bool:
    positive = rewards.max(initial=0.0) > 0 or values.max() > 0
    return bool(noise or (positive and (rewards.min(initial=0.0) < 0 or values.min() < 0)))


def _room_for_choices(rows: Rows, horizon: int) -> Integers:
    dtype = np.min_scalar_type(int(np.diff(rows.first_pair).max()))
    if (size := horizon * rows.state_count * dtype.itemsize) > MOST_STAGE_BYTES:
        raise InputError(
            f"a policy for each of {horizon:,} steps and {rows.state_count:,} states takes "
            f"{size / 2**30:,.0f} GB, over the limit of {MOST_STAGE_BYTES >> 30} GB",
            "shorten the horizon, or use a discount or average reward in its place",
        )
    return np.empty((horizon, rows.state_count), dtype)
