"""What the model checkers' formats, UMB and DRN, have in common."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpsolve.formats.assembly import PairArrays, assembled
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Mask

# Kinds of model that these formats hold and mdpsolve does not solve: the cause, and a fix.
INTERVALS = ("the model has intervals in place of numbers", "export it with single numbers")
CONTINUOUS = ("the model is in continuous time", "export a discrete-time model")
PLAYERS = ("the model is a game of several players", "export an MDP")
HIDDEN = ("the model has observations, which are not read from this format", "use a .pomdp file")


def checker_model(
    pairs: PairArrays,
    labels: Mapping[str, Mask],
    rewards: Sequence[str],
    asked: str | None,
    **options: Any,
) -> Model:
    """A model that starts in its `init` states. `rewards` names those still to choose from.

    What an infinite number means depends on the objective. If none is `asked`, it rules out.
    """
    for paid in (pairs.reward, pairs.entry_reward):
        if paid is not None and len(infinite := paid[np.isinf(paid)]):
            options.setdefault(
                "objective", asked or ("minimize" if infinite[0] > 0 else "maximize")
            )
    if options.get("start") is None and "init" in labels and labels["init"].any():
        options["start"] = labels["init"] / labels["init"].sum()
    model = assembled(pairs, labels, **options)
    unstated = set(model.question.unstated) | ({"reward"} if len(rewards) > 1 else set())
    if np.all(pairs.state[1:] != pairs.state[:-1]):
        unstated.discard("objective")  # a Markov chain leaves nothing to choose
    return model.asking(unstated=frozenset(unstated), reward_names=rewards)
