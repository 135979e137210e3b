"""What a simulated episode is under each criterion."""

from math import ceil, log
from typing import NamedTuple

from mdpsolve.model.criteria import Average, Discounted, Finite, OptimalityCriterion

# An episode that has not ended by then is probably in a loop that it never leaves.
_MAX_DEFAULT_STEPS = 100_000


class EpisodeDesign(NamedTuple):
    """The default size of a simulation, and what it measures."""

    steps: int = _MAX_DEFAULT_STEPS
    episodes: int = 1000
    # Whether a return is the mean reward per step, after a warm-up that is not counted.
    per_step: bool = False


def design_for(criterion: OptimalityCriterion, negligible: float, timed: bool) -> EpisodeDesign:
    """A discounted episode runs until later rewards have a `negligible` weight.

    If it is `timed`, the steps that this takes are not known beforehand.
    """
    match criterion:
        case Finite():
            return EpisodeDesign(criterion.horizon)
        case Average():
            # Few and long, since each episode's mean is biased by where it began.
            return EpisodeDesign(steps=10_000, episodes=100, per_step=True)
        case Discounted() if not timed:
            steps = ceil(log(negligible) / log(max(criterion.discount, negligible)))
            return EpisodeDesign(min(steps, _MAX_DEFAULT_STEPS))
    return EpisodeDesign()
