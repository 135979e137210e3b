"""What rules and tables share of continuous time."""

import numpy as np

from mdpsolve.model.timing import Timing
from mdpsolve.numerics.arrays import Integers, Mask, pointers
from mdpsolve.numerics.rows import Rows
from mdpsolve.spec.form import RowBlock
from mdpsolve.spec.memory import Solving
from mdpsolve.spec.ruled_out import without_ruled_out

NO_TIME = (
    "a reward rate is paid over time, but the steps have no rates or durations",
    "state those, or pay it for each step as a reward or cost",
)


class TimedSolving(Solving):
    """A solve holds the stated rows, their timing and a uniformised copy, besides its own."""

    def bytes_for(self, states: float, pairs: float, entries: float) -> float:
        return super().bytes_for(states, 2 * pairs, entries + pairs) + 64 * pairs + 40 * entries


def negative(what: str, value: float, place: str) -> tuple[str, str]:
    """The cause and fix for a negative rate or duration."""
    fix = "give 0 or more" + "; at a rate of 0 it does not happen" * (what == "rate")
    return f"the {what} is {value:.9g}, which is negative, {place}", fix


def timeless(place: str) -> tuple[str, str]:
    """The cause and fix for a pair of `timeless_loop`."""
    cause = f"the duration is 0 {place}, and such steps could repeat for ever while no time passes"
    return cause, "give a step of that loop a duration above 0, or end in a terminal state"


def timeless_loop(rows: Rows, timing: Timing) -> int | None:
    """A pair of a loop that a policy can stay in, and that takes no time, if there is one."""
    if not (instant := timing.mean_durations(rows) == 0).any():
        return None
    from mdpsolve.numerics.graphs import Graph

    inside = Graph(rows).end_components(instant).inside
    return int(inside.argmax()) if inside.any() else None


def stored_timed(block: RowBlock, states: Integers | int, fatal: Mask | None) -> RowBlock:
    """`without_ruled_out` for a block with a timing."""
    assert block.timing
    if (stored := without_ruled_out(block, states, fatal)) is block:
        return block
    # The entries' numbers take the same route as their probabilities. A dead end's entry gets 1.
    numbered = block._replace(probability=np.arange(2, len(block.successor) + 2, dtype=float))
    origin = without_ruled_out(numbered, states, fatal).probability.astype(np.int64) - 2
    ends = pointers(block.entry_counts), pointers(stored.entry_counts)
    return stored._replace(timing=block.timing.moved(ends[0], origin, ends[1]))
