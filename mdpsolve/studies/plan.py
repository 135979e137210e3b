"""The sequence of actions from the start."""

from collections.abc import Container
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple, Unpack

import numpy as np

from mdpsolve.model.model import Model, observed_model
from mdpsolve.model.solution import Interrupted, Solution
from mdpsolve.numerics.arrays import as_floats
from mdpsolve.studies.check import Choice, choices_in
from mdpsolve.studies.solve import SolveOptions, solve
from mdpsolve.support.errors import InputError, Unfinished, option

# Probabilities this close differ only by rounding.
_SAME_PROBABILITY = 1e-9


class Ending(StrEnum):
    TERMINAL = "terminal"
    HORIZON = "horizon"
    DEAD_END = "dead-end"
    LOOP = "loop"
    # In continuous time, under an action that lets nothing more happen.
    IDLE = "idle"
    CUT_SHORT = "cut-short"


class PlanStep(NamedTuple):
    """An action, its expected reward, and the probability of the outcome that is followed."""

    state: int
    action: str
    reward: float
    successor: int
    probability: float


class Plan(NamedTuple):
    """A route, its probability and its discounted total: its end counts, repeats do not.

    In continuous time `durations` has each step's mean, and its reward is all that it earns,
    discounted to its beginning.
    """

    solution: Solution
    start: int
    steps: list[PlanStep]
    ending: Ending
    probability: float
    total: float
    durations: list[float] | None = None

    def __repr__(self) -> str:
        return f"<Plan of {len(self.steps):,} steps: {self.ending}, total {self.total:.6g}>"


def plan(
    model: Model | Solution,
    start: str | None = None,
    steps: int | None = None,
    **options: Unpack[SolveOptions],
) -> Plan:
    """Follow the optimal policy through its likeliest outcomes, until it ends or loops.

    The options are those of `solve`, for a model that is not solved yet.
    """
    solution = model if isinstance(model, Solution) else None
    model = model.model if isinstance(model, Solution) else observed_model(model)
    if start is not None:
        first, probability = model.states.require(start, "state"), 1.0
    elif model.start is not None:
        first, probability = int(model.start.argmax()), float(model.start.max())
    else:
        fix = f"add `start:` to the spec, or give {option('start', 'STATE')}"
        raise InputError("the model has no start to plan from", fix, model.file)
    try:
        solution = solution or solve(model, **options)
    except Interrupted as interruption:
        raise Unfinished(plan(interruption.solution, start, steps)) from None
    if start is not None:
        begun = replace(model, start=as_floats(np.arange(len(model.states)) == first))
        solution = replace(solution, model=begun)
    state, total, weight = first, 0.0, 1.0
    route: list[PlanStep] = []
    seen: set[int] = set()
    durations: list[float] = []
    while not (ending := _ending(solution, state, len(route), steps, seen)):
        seen.add(state)
        action = int(solution.chosen.actions_at(len(route), np.array([state]))[0])
        (choice,) = choices_in(model, state, len(route), action)
        successor, likelihood = _likeliest(choice, solution, seen)
        reward, discount = choice.reward, model.discount
        if model.timing:
            reward, discount, duration = _timed_step(model, state, action, successor)
            durations.append(duration)
        route.append(PlanStep(state, choice.action, reward, successor, likelihood))
        total += weight * reward
        state, weight, probability = successor, weight * discount, probability * likelihood
        if durations and durations[-1] == np.inf:
            ending = Ending.IDLE
            break
    if ending in (Ending.TERMINAL, Ending.HORIZON):
        over = ending == Ending.HORIZON
        ends = model.values_at_horizon() if over else model.terminal_value_at(len(route))
        total += weight * model.sign * float(ends[state])
    if ending == Ending.DEAD_END:
        total = -model.sign * np.inf
    timed = durations if model.timing else None
    return Plan(solution, first, route, ending, probability, total, timed)


def _timed_step(
    model: Model, state: int, action: int, successor: int
) -> tuple[float, float, float]:
    """All that a pair's step earns; and its mean discount and duration, if it ends there."""
    from mdpsolve.model.reduction import steps_of

    row, timing = model.timed_pair(state, action)
    step = steps_of(row, timing, model.discount, model.rounding)
    reward, there = model.sign * float(step.rows.reward[0]) + 0.0, row.successor == successor
    if timing.endless(row)[0]:
        return reward * np.inf if reward and not len(step.leak) else reward, 0.0, np.inf
    times = np.broadcast_to(
        step.duration if timing.exponential else timing.rate_or_duration, len(there)
    )
    discount = step.rows.probability[there].sum() / row.probability[there].sum()
    return reward, float(discount), float(np.average(times[there], weights=row.probability[there]))


def _ending(
    solution: Solution, state: int, taken: int, most: int | None, seen: Container[int]
) -> Ending | None:
    model, here = solution.model, np.array([state])
    action = solution.chosen.actions_at(min(taken, model.question.criterion.stages - 1), here)
    if action[0] < 0:
        return Ending.TERMINAL
    if taken == model.horizon:
        return Ending.HORIZON
    if model.transitions.dead_ends(here, taken, action)[0]:
        return Ending.DEAD_END
    if taken == most:
        return Ending.CUT_SHORT
    # A policy with stages may act otherwise on its return.
    repeats = state in seen and model.question.criterion.stages == 1
    return Ending.LOOP if repeats and most is None else None


def _likeliest(choice: Choice, solution: Solution, seen: Container[int]) -> tuple[int, float]:
    """A successor and its probability. Among equally likely ones, a new state, then the best."""
    equal = choice.probabilities >= choice.probabilities.max() - _SAME_PROBABILITY
    states, probabilities = choice.successors[equal].tolist(), choice.probabilities[equal].tolist()
    outcomes = zip(states, probabilities, strict=True)
    sign, values = solution.model.sign, solution.values
    return max(outcomes, key=lambda each: (each[0] not in seen, sign * values[each[0]]))
