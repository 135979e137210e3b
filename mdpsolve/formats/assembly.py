"""What every reader ends with: checked arrays, made into a Model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdpsolve.model.matrices import PairArrays
from mdpsolve.model.model import Model
from mdpsolve.model.outcomes import mean_rewards, with_outcomes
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
    """A checked model. The options are those of `Model.from_pairs`, but none is required.

    States without pairs are terminal. A discount or objective that is not given is left open.
    """
    pairs = with_mean_rewards(pairs)
    state, action, matrix, reward = pairs[:4]
    options = {key: value for key, value in options.items() if value is not None}
    unstated = {"discount", "objective"} - set(options)
    if "horizon" in options or options.get("criterion") in ("total", "average"):
        unstated.discard("discount")
    if "discount" in unstated:
        options["discount"] = 1.0
    if "terminal" not in options:
        idle = np.ones(matrix.shape[1], bool)
        idle[state[(state >= 0) & (state < len(idle))]] = False
        options["terminal"] = np.flatnonzero(idle).tolist()
    model = Model.from_pairs(state, action, matrix, reward, **options)
    model = with_outcomes(model, model.sign, pairs)
    return replace(model, labels=labels or {}).asking(unstated=frozenset(unstated))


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


def with_mean_rewards(pairs: PairArrays) -> PairArrays:
    """Checked pairs whose `entry_reward` is all that an outcome pays, and `reward` its mean."""
    state, _, matrix, reward, entry_reward, error = pairs
    check_pointers(matrix.indptr, len(state), len(matrix.data), "the transitions' row pointers")
    if entry_reward is None:
        return pairs
    with np.errstate(invalid="ignore"):  # opposite infinities are refused later
        paid = entry_reward + np.repeat(reward, np.diff(matrix.indptr))
    mean, cancelled = mean_rewards(matrix, paid)
    reward = np.where(np.isinf(reward), reward, mean)
    return pairs._replace(reward=reward, entry_reward=paid, reward_error=error + cancelled)


def added(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The sum of two kinds of reward, and the rounding that cancellation exposes."""
    with np.errstate(all="ignore"):  # sums that are not numbers are refused later
        opposed = np.signbit(first) != np.signbit(second)
        cancelled = np.where(opposed, np.minimum(np.abs(first), np.abs(second)), 0.0)
        return first + second, 8 * ROUNDOFF * cancelled


def check_pointers(pointer: Integers, groups: int, items: int, what: str) -> None:
    """Refuse pointers that do not cut `items` into `groups` runs."""
    ends_fit = pointer.shape == (groups + 1,) and pointer[0] == 0 and pointer[-1] == items
    if not ends_fit or np.any(pointer[1:] < pointer[:-1]):
        raise InputError(f"{what} are out of order or of the wrong length")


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
