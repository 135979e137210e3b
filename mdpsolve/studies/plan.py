"""The sequence of actions from the start."""

from collections.abc import Container
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple, Unpack

import numpy as np

from mdpsolve.model.model import Model, observed_model
from mdpsolve.model.solution import Interrupted, Solution
from mdpsolve.numerics.arrays import as_floats
from mdpsolve.studies.check import Choice, choice_of
from mdpsolve.studies.solve import SolveOptions, solve
from mdpsolve.support.errors import InputError, Unfinished, option

# Probabilities this close differ only by rounding.
_SAME_PROBABILITY = 1e-9


class Ending(StrEnum):
    TERMINAL = "terminal"
    HORIZON = "horizon"
    DEAD_END = "dead-end"
    LOOP = "loop"
    CUT_SHORT = "cut-short"


class PlanStep(NamedTuple):
    """An action, its expected reward, and the probability of the outcome that is followed."""

    state: int
    action: str
    reward: float
    successor: int
    probability: float


class Plan(NamedTuple):
    """A route, its probability and its discounted total: its end counts, repeats do not."""

    solution: Solution
    start: int
    steps: list[PlanStep]
    ending: Ending
    probability: float
    total: float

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
    while not (ending := _ending(model, state, len(route), steps, seen)):
        seen.add(state)
        pair = int(solution.chosen.pairs_at(len(route), slice(state, state + 1))[0])
        choice = choice_of(model, pair)
        successor, likelihood = _likeliest(choice, solution, seen)
        route.append(PlanStep(state, choice.action, choice.reward, successor, likelihood))
        total += weight * choice.reward
        state, weight, probability = successor, weight * model.discount, probability * likelihood
    if ending in (Ending.TERMINAL, Ending.HORIZON):
        total += weight * model.sign * float(model.values_at_horizon()[state])
    if ending == Ending.DEAD_END:
        total = -model.sign * np.inf
    return Plan(solution, first, route, ending, probability, total)


def _ending(
    model: Model, state: int, taken: int, most: int | None, seen: Container[int]
) -> Ending | None:
    if not model.rows.pairs_of(state):
        return Ending.TERMINAL
    if taken == model.horizon:
        return Ending.HORIZON
    if model.rows.reward[model.rows.first_pair[state]] == -np.inf:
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
