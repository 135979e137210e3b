"""What a model holds, without solving it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.support.errors import blaming
from mdpsolve.support.files import FilePath


class Choice(NamedTuple):
    """An action as compiled: its expected reward in the user's units, and where it leads."""

    action: str
    reward: float
    successors: Integers
    probabilities: Floats


class ChoiceTiming(NamedTuple):
    """For each successor of a Choice, the rate of going there or the mean duration of doing so.

    `reward_rate` is in the user's units, and is the mean over the step's time.
    """

    rates_or_durations: Floats
    reward_rate: float


class Summary(NamedTuple):
    """A valid model, and the actions of the states that were asked for."""

    model: Model
    terminal_states: int
    # The least and the most of a pair's expected reward, in the user's units.
    reward_range: tuple[float, float] | None
    choices: dict[int, list[Choice]]

    def __repr__(self) -> str:
        return f"<Summary of {self.model!r}>"


class _LoadOptions(TypedDict, total=False):
    """The keywords of `load`."""

    params: Mapping[str, Any] | None
    discount: float | None
    horizon: int | None
    criterion: str | None
    objective: str | None
    reward: str | None
    until: str | Sequence[str] | None
    reach: str | Sequence[str] | None
    avoid: str | Sequence[str] | None
    fully_observable: bool


def check(
    model: Model | FilePath, states: Sequence[str] = (), **options: Unpack[_LoadOptions]
) -> Summary:
    """Summarise a model, or a file loaded with these options. A bad one raises InputError."""
    if not isinstance(model, Model):
        from mdpsolve.formats.loading import load

        model = load(model, **options)
    if model.timing and not model.unposed:
        with blaming(model.file):
            model.question.criterion.check(model)
    rows = model.rows
    paid = rows.reward[rows.reward > -np.inf]
    ends = [model.sign * end(paid) + 0.0 for end in (np.min, np.max) if len(paid)]
    asked = [model.states.require(name, "state") for name in states]
    return Summary(
        model,
        int(np.count_nonzero(rows.terminal())),
        (min(ends), max(ends)) if ends else None,
        {state: [choice_of(model, pair) for pair in rows.pairs_of(state)] for state in asked},
    )


def choice_of(model: Model, pair: int) -> Choice:
    """A pair's outcomes, each successor once and in order."""
    entries = model.rows.entries_of(pair)
    successors, position = np.unique(model.rows.successor[entries], return_inverse=True)
    return Choice(
        model.actions[int(model.pair_action[pair])],
        model.sign * float(model.rows.reward[pair]) + 0.0,
        successors,
        np.asarray(np.bincount(position, model.rows.probability[entries]), float),
    )


def timing_of(model: Model, pair: int) -> ChoiceTiming:
    assert model.timing
    timing, rows = model.timing.of_pair(model.rows, pair), model.rows
    probabilities = choice_of(model, pair).probabilities
    if timing.exponential:
        rates = probabilities * timing.rate_or_duration
        return ChoiceTiming(rates, model.sign * float(timing.reward_rate[0]) + 0.0)
    entries = rows.entries_of(pair)
    spent = rows.probability[entries] * timing.rate_or_duration
    position = np.unique(rows.successor[entries], return_inverse=True)[1]
    paid = np.average(timing.reward_rate, weights=spent if spent.any() else None)
    return ChoiceTiming(
        np.bincount(position, spent) / probabilities, model.sign * float(paid) + 0.0
    )
