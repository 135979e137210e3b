"""What a model holds, without solving it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.studies.survey import Survey, survey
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
    survey: Survey
    # That of `choices`, counted from 0.
    step: int = 0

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
    storage: str | None


def check(
    model: Model | FilePath,
    states: Sequence[str] = (),
    *,
    step: object = None,
    **options: Unpack[_LoadOptions],
) -> Summary:
    """Summarise a model, or a file loaded with these options. A bad one raises InputError.

    Under `time`, the actions of `states` are those at its value `step`, or else at the first.
    """
    if not isinstance(model, Model):
        from mdpsolve.formats.loading import load

        model = load(model, **options)
    if model.timing and not model.unposed:
        with blaming(model.file):
            model.question.criterion.check(model)
    asked = [model.states.require(name, "state") for name in states]
    at, found = 0 if step is None else model.step_of(step), survey(model)
    choices = {state: choices_in(model, state, at) for state in asked}
    return Summary(
        model, int(np.count_nonzero(model.terminal)), found.reward_range, choices, found, at
    )


def choices_in(model: Model, state: int, step: int = 0, action: int | None = None) -> list[Choice]:
    """A state's actions, or just this one. Each has its successors once and in order."""
    taken = None if action is None else np.array([action])
    stored = model.transitions.rows_of(np.array([state]), step, taken)
    rows, choices = stored.rows, []
    for pair, name in enumerate(model.actions.take(stored.pair_action)):
        entries = rows.entries_of(pair)
        successors, position = np.unique(rows.successor[entries], return_inverse=True)
        probabilities = np.asarray(np.bincount(position, rows.probability[entries]), float)
        reward = model.sign * float(rows.reward[pair]) + 0.0
        choices.append(Choice(name, reward, successors, probabilities))
    return choices


def timing_of(model: Model, state: int, choice: Choice) -> ChoiceTiming:
    row, timing = model.timed_pair(state, model.actions.index(choice.action))
    probabilities = choice.probabilities
    if timing.exponential:
        rates = probabilities * timing.rate_or_duration
        return ChoiceTiming(rates, model.sign * float(timing.reward_rate[0]) + 0.0)
    spent = row.probability * timing.rate_or_duration
    position = np.unique(row.successor, return_inverse=True)[1]
    paid = np.average(timing.reward_rate, weights=spent if spent.any() else None)
    return ChoiceTiming(
        np.bincount(position, spent) / probabilities, model.sign * float(paid) + 0.0
    )
