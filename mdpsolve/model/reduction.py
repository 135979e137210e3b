"""Ordinary models with the values of a model in continuous time (Puterman, chapter 11).

Let R be all that a pair's step pays, discounted to its beginning; t its mean duration; and w the
probability of an entry, times the discount over its duration. What the w lack of 1 is the leak.

    discounted and total    0 = max of R + sum of w * (V' - V) - leak * V
    average                 0 = max of R + sum of w * (h' - h) - t * gain

The first is a total-reward problem in which the leak ends the process. Both stay true when a pair's
terms are scaled by any c > 0, and 1 - c is put on staying. That is uniformisation: it gives every
pair one leak, which is a discount; or one duration, which is Schweitzer's transformation.
"""

from dataclasses import replace
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.criteria import Discounted, OptimalityCriterion, Total
from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.model.timing import Timing, entry_sums
from mdpsolve.numerics.arrays import NOTHING, ROUNDOFF, Floats, Integers, as_indices, denoised
from mdpsolve.numerics.rows import Rows
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import Names

# A weight that would underflow is held at this, so that what can happen still can.
_MIN_WEIGHT = 1e-300
# Uniformising costs digits as the shortest step's leak falls. Below this leak, and this time, the
# total-reward problem keeps more of them. Elsewhere it only takes longer.
_MIN_UNIFORM_LEAK, _MIN_UNIFORM_TIME = 1e-6, 1e-2


class Steps(NamedTuple):
    """Rows whose probabilities are the weights w, and whose rewards are R."""

    rows: Rows
    # Empty without a discount.
    leak: Floats
    # A pair that waits for ever is taken to loop, as slowly as the slowest of the others.
    duration: Floats
    # With the discount taken as exact, but for what it does to steps that have durations.
    rounding: float


def steps_of(rows: Rows, timing: Timing, discount: float, rounding: float) -> Steps:
    force = -log(discount)
    stated_error = rounding + (int(np.diff(rows.first_entry).max(initial=0)) + 4) * ROUNDOFF
    rounding = 3 * stated_error
    duration, weight, leak = timing.mean_durations(rows), rows.probability, NOTHING
    if (endless := timing.endless(rows)).any():
        duration[endless] = duration.max(where=~endless, initial=0.0) or 1.0
    dead = rows.reward == -np.inf
    once, error = np.where(dead, 0.0, rows.reward), rows.reward_errors()
    flows = timing.reward_rate, np.abs(timing.reward_rate), timing.reward_rate_error
    with np.errstate(all="ignore"):
        if timing.exponential:
            span = 1 / (timing.rate_or_duration + force) if force else duration
            if force:
                kept, leak = timing.rate_or_duration * span, force * span
                weight = weight * np.repeat(kept, np.diff(rows.first_entry))
                once, error = kept * once, kept * error
            paid, size, paid_error = (span * each for each in flows)
        else:
            span = weight * timing.rate_or_duration
            if force:
                decay = force * timing.rate_or_duration
                lost, weight = -weight * np.expm1(-decay), weight * np.exp(-decay)
                span, leak = lost / force, entry_sums(rows, lost)
                most = min(float(decay.max(initial=0.0)), -log(_MIN_WEIGHT))
                rounding += most * (stated_error + ROUNDOFF / force)
            paid, size, paid_error = (entry_sums(rows, span * each) for each in flows)
        reward, noise = denoised(once + paid, np.abs(once) + size, rounding)
    _check_finite(reward, duration)
    reward[dead] = -np.inf
    weighted = rows._replace(probability=np.maximum(weight, _MIN_WEIGHT) if force else weight)
    errors = noise + (error + paid_error) * (1 + rounding)
    return Steps(weighted.with_rewards(reward, errors), leak, duration, rounding)


def endless_q(rate: Floats, gain: Floats, error: Floats, bias: Floats) -> Floats:
    """Under average reward, the Q-values of waiting for ever at these reward rates."""
    level = np.abs(rate - gain) <= error + 4 * ROUNDOFF * np.abs(gain)
    return np.where(level, bias, np.copysign(np.inf, rate - gain))


class Untimed(NamedTuple):
    """An ordinary model, whose first states and pairs are those of a timed one; and a policy."""

    model: Model
    policy: Policy | None
    # Each pair's mean duration in the timed model.
    duration: Floats = NOTHING
    # The pairs that lead to an added state each, to wait there for ever.
    resting: Integers = np.zeros(0, np.int64)


def embedded(model: Model, policy: Policy | None = None) -> Untimed:
    """The model seen at its steps, with no discount: each pays all that it earns over time."""
    assert model.timing
    rows, _, duration, rounding = steps_of(model.rows, model.timing, 1.0, model.rounding)
    plain = _ordinary(model, rows, rounding, model.question.criterion)
    if policy is None or policy.mixture is None:
        return Untimed(plain, policy, duration)
    # An action that is drawn, and then waits for ever, must not be drawn anew at each loop.
    resting = np.flatnonzero(model.timing.endless(rows) & (policy.mixture % 1 > 0))
    if not len(resting):
        return Untimed(plain, policy, duration)
    added = rows.state_count + np.arange(len(resting))
    longer = rows.extended(added, rows.reward[resting], rows.reward_errors()[resting])
    longer.successor[rows.first_entry[resting]] = added
    ends = as_indices(rows.pair_count + 1 + np.arange(len(resting)))
    longer = longer._replace(first_pair=np.append(rows.first_pair, ends))
    plain = _with_states(plain, longer, rows.pair_state()[resting])
    plain = plain.with_rows(longer, np.append(model.pair_action, model.pair_action[resting]))
    mixed = Policy.of_probabilities(plain, np.append(policy.mixture, np.ones(len(resting))))
    return Untimed(plain, mixed, np.append(duration, duration[resting]), resting)


def leaking(model: Model, steps: Steps | None = None) -> Model:
    """The total-reward model that has the values and Q-values of a discounted or total one."""
    rows, leak, _, rounding = steps or _steps(model)
    if not len(leak):
        return _ordinary(model, rows, rounding, model.question.criterion)
    # The stated discount may be a rounding away, which is much of a small leak.
    rounding -= ROUNDOFF / log(model.discount)
    ending = _with_entries(rows, np.full(len(leak), rows.state_count), leak)
    ending = ending._replace(first_pair=np.append(rows.first_pair, rows.first_pair[-1]))
    return _with_states(_ordinary(model, rows, rounding, Total()), ending, np.zeros(1, np.int64))


def discounted(model: Model, policy: Policy | None) -> Untimed:
    """A model with the values of a discounted one: uniformised, unless a step is too short."""
    steps, force = _steps(model), -log(model.discount)
    # A step of at most one unit of time leaks no more for a rounding of the stated discount than
    # solvers allow for a rounding of their own.
    least = min(float(steps.leak.min(initial=1.0)) * (1 - 2 * steps.rounding), force, 0.5)
    if least < min(_MIN_UNIFORM_LEAK, _MIN_UNIFORM_TIME * force) or least < 8 * ROUNDOFF:
        plain = leaking(model, steps)
        if policy is not None:
            policy = replace(
                policy, transitions=plain.transitions, choices=np.pad(policy.choices, (0, 1))
            )
        return Untimed(plain, policy)
    discount = float(np.nextafter(1 - least, 1))
    scale = (1 - discount) / steps.leak
    plain = _ordinary(model, steps.rows, steps.rounding, Discounted(discount))
    return _uniformised(Untimed(plain, policy), scale, scale)


def per_unit_of_time(steps: Untimed, duration: Floats) -> tuple[Untimed, float]:
    """A model whose gains are these steps' for each unit of time; and the time of its own steps.

    Its bias, times that time, is theirs.
    """
    tick = float(duration.min()) * (1 - 2 * steps.model.rounding)
    with np.errstate(over="ignore"):
        return _uniformised(steps, tick / duration, 1 / duration), tick


def _steps(model: Model) -> Steps:
    assert model.timing
    return steps_of(model.rows, model.timing, model.discount, model.rounding)


def uniform_rows(rows: Rows, scale: Floats, reward_scale: Floats, discount: float) -> Rows:
    """The rows of `Steps`, with each pair's weights scaled and the rest put on staying."""
    moving = np.repeat(scale / discount, np.diff(rows.first_entry))
    moving *= rows.probability
    np.maximum(moving, _MIN_WEIGHT, out=moving)
    with np.errstate(all="ignore"):
        reward, error = reward_scale * rows.reward, reward_scale * rows.reward_errors()
    _check_finite(reward[rows.reward > -np.inf])
    scaled = rows._replace(probability=moving).with_rewards(reward, error)
    return _with_entries(scaled, rows.pair_state(), (1 - scale) / discount)


def _uniformised(steps: Untimed, scale: Floats, reward_scale: Floats) -> Untimed:
    model, policy, rows = steps.model, steps.policy, steps.model.rows
    scaled = uniform_rows(rows, scale, reward_scale, model.discount)
    # The chance of staying is right only to within the errors of the others, but a backup measures
    # values from the state's own, or else counts their whole range: hence the third share.
    rounding = 3 * model.rounding
    if policy is not None and policy.mixture is not None:
        # A step that was scaled down must be drawn as much more often.
        weight, state = policy.mixture / np.maximum(scale, _MIN_WEIGHT), rows.pair_state()
        policy = replace(policy, mixture=weight / np.bincount(state, weight)[state])
        rounding += 2 * model.rounding + int(np.diff(rows.first_pair).max()) * ROUNDOFF
    return steps._replace(model=model.with_rows(scaled, rounding=rounding), policy=policy)


def _with_entries(rows: Rows, successor: Integers, probability: Floats) -> Rows:
    """Each pair with one more entry, where its probability is above 0."""
    adding = probability > 0
    at = rows.first_entry[1:][adding].astype(np.int64)
    return Rows.of(
        rows.first_pair,
        rows.first_entry + np.append(0, np.cumsum(adding)),
        np.insert(rows.successor, at, successor[adding]),
        np.insert(rows.probability, at, probability[adding]),
        rows.reward,
    )._replace(reward_error=rows.reward_error)


def _ordinary(model: Model, rows: Rows, rounding: float, criterion: OptimalityCriterion) -> Model:
    untimed = model.with_rows(rows, rounding=rounding, timing=None, rules=None, unmerged=None)
    return untimed.asking(criterion=criterion)


def _with_states(model: Model, rows: Rows, namesakes: Integers) -> Model:
    """The model with these rows, whose added states bear the names of some others."""
    more = (0, len(namesakes))
    return model.with_rows(
        rows,
        states=_Namesakes(model.states, namesakes),
        terminal_value=np.pad(model.terminal_value, more),
        final_value=None,
        start=np.pad(model.start_or_anywhere(), more),
    )


class _Namesakes(Names):
    def __init__(self, names: Names, added: Integers) -> None:
        self._names, self._added = names, added

    def __len__(self) -> int:
        return len(self._names) + len(self._added)

    def take(self, indices: NDArray[np.integer[Any]]) -> list[str]:
        return self._names.take(np.append(np.arange(len(self._names)), self._added)[indices])


def _check_finite(*arrays: Floats) -> None:
    if not all(np.isfinite(each).all() for each in arrays):
        cause = "the rewards and times are too far apart for float64"
        raise InputError(cause, "use other units of reward or time")
