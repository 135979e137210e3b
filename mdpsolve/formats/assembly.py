"""What every reader ends with: checked arrays, made into a Model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdpsolve.model.matrices import PairArrays
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, Mask
from mdpsolve.support.errors import InputError, suggest
from mdpsolve.support.names import made_distinct

# A small archive can unpack to more than memory holds.
MAX_UNPACKED_BYTES = 16 << 30

# Kinds of model that UMB and DRN hold and mdpsolve does not solve: the cause, and a fix.
INTERVALS = ("the model has intervals in place of numbers", "export it with single numbers")
CONTINUOUS = ("the model is in continuous time", "export a discrete-time model")
PLAYERS = ("the model is a game of several players", "export an MDP")
HIDDEN = ("the model has observations, which are not read from this format", "use a .pomdp file")


def assembled(pairs: PairArrays, labels: Mapping[str, Mask] | None = None, **options: Any) -> Model:
    """A checked model. The options, all optional, are `must_end` and those of `Model.from_pairs`.

    States without pairs are terminal. A discount or objective that is not given is left open.
    """
    state, must_end = pairs.state, bool(options.pop("must_end", False))
    options = {key: value for key, value in options.items() if value is not None}
    unstated = {"discount", "objective"} - set(options)
    if "horizon" in options or options.get("criterion") in ("total", "average"):
        unstated.discard("discount")
    if "discount" in unstated:
        options["discount"] = 1.0
    if "terminal" not in options:
        idle = np.ones(pairs.matrix.shape[1], bool)
        idle[state[(state >= 0) & (state < len(idle))]] = False
        options["terminal"] = np.flatnonzero(idle).tolist()
    model = replace(Model.from_pair_arrays(pairs, **options), labels=labels or {})
    criterion = replace(model.question.criterion, must_end=must_end)
    return model.asking(criterion=criterion, unstated=frozenset(unstated))


def checker_model(
    pairs: PairArrays,
    labels: Mapping[str, Mask],
    rewards: Sequence[str],
    asked: str | None,
    **options: Any,
) -> Model:
    """A UMB or DRN model, which starts at `init`. `rewards` names those still to choose from.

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


def added(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The sum of two kinds of reward, and the rounding that cancellation exposes."""
    with np.errstate(all="ignore"):  # sums that are not numbers are refused later
        opposed = np.signbit(first) != np.signbit(second)
        cancelled = np.where(opposed, np.minimum(np.abs(first), np.abs(second)), 0.0)
        return first + second, 8 * ROUNDOFF * cancelled


def chosen_reward(names: Sequence[str], wanted: str | None) -> int | None:
    """Which of a file's rewards to use: the one asked for, or the only one."""
    if wanted is None:
        return 0 if len(names) == 1 else None
    if wanted not in names:
        raise InputError(f"there is no reward '{wanted}'", suggest(wanted, names))
    return names.index(wanted)


def local_actions(
    state: Integers, label: Integers, names: Sequence[str]
) -> tuple[Integers, list[str]]:
    """Each choice's action and the actions' names, where a state may use a label several times."""
    names = made_distinct(name or "unnamed" for name in names)
    if np.all((state[1:] != state[:-1]) | (label[1:] > label[:-1])):
        return label, names
    order = np.lexsort((label, state))
    position = np.arange(len(order))
    begins = np.r_[True, (np.diff(state[order]) != 0) | (np.diff(label[order]) != 0)]
    repeat = np.empty(len(order), np.int64)
    repeat[order] = position - np.maximum.accumulate(position * begins)
    most = np.zeros(len(names), np.int64)
    np.maximum.at(most, label, repeat)
    first = np.cumsum(most + 1) - (most + 1)
    repeated = (name for name, more in zip(names, most, strict=True) for _ in range(more + 1))
    return first[label] + repeat, made_distinct(repeated)


def check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"the archive unpacks to {size / 2**30:,.1f} GB, over the limit of "
            f"{MAX_UNPACKED_BYTES >> 30} GB"
        )
