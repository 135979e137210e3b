"""A process with the question asked of it, however they were stated."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypedDict, Unpack

import numpy as np

from mdpsolve.model.criteria import Criterion, stated_criterion
from mdpsolve.model.process import Process
from mdpsolve.model.question import Objective, Question
from mdpsolve.model.transitions import StorageNeeds, Stored
from mdpsolve.numerics.arrays import Mask
from mdpsolve.numerics.communicator import Size
from mdpsolve.support.errors import InputError, blaming, option, whole_number
from mdpsolve.support.names import ListedNames, Names, NumberedNames

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from mdpsolve.model.matrices import PairArrays


class Expectation(NamedTuple):
    """A spec's known answers. A policy entry is the chosen action, or all the optimal ones."""

    tolerance: float
    values: Mapping[int, float]
    policy: Mapping[int, int | frozenset[int]]
    start_value: float | None = None
    gain: float | None = None


class Recipe(Protocol):
    """A spec that has been read, with what was asked of it. `formats/loading.py` makes them."""

    @property
    def param_names(self) -> Collection[str]: ...

    def make(self, params: Mapping[str, Any]) -> Model:
        """The model with these params set, and the others as they were."""

    def posed(self, discount: float | None, horizon: int | None, criterion: str | None) -> Recipe:
        """The recipe whose models are then asked this."""

    def contents(self) -> str:
        """Text that differs between recipes that may make different models."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Process):
    question: Question = field(default_factory=Question)
    name: str = ""
    description: str = ""
    file: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    expect: Expectation | None = None
    # Only a model from a spec with params has one.
    recipe: Recipe | None = None
    # Only a rule spec has this. It is given the model, and the size of one step.
    storage_needs: Callable[[Model, Size], StorageNeeds] | None = None

    def __repr__(self) -> str:
        size = "no stored rows" if self.implicit else f"{self.rows.entry_count:,} transitions"
        return (
            f"<Model {self.name or self.file or ''}: {self.criterion}, {len(self.states):,} "
            f"states, {len(self.actions):,} actions, {size}>"
        )

    @property
    def criterion(self) -> Criterion:
        return self.question.criterion.name

    @property
    def discount(self) -> float:
        return self.question.criterion.discount

    @property
    def horizon(self) -> int | None:
        return self.question.criterion.horizon

    @property
    def objective(self) -> Objective:
        return self.question.objective

    @property
    def sign(self) -> float:
        """The factor between stored rewards and the user's numbers, either way."""
        return self.question.objective.sign

    @property
    def unposed(self) -> InputError | None:
        """Why the model cannot be solved as it is, if its file leaves the question open."""
        return self.question.gap(self.file)

    def posed(
        self,
        discount: float | None = None,
        horizon: int | None = None,
        criterion: str | None = None,
    ) -> Model:
        """The same process under another discount, horizon or criterion."""
        with blaming(self.file):
            question = self.question.posed(discount, horizon, criterion)
        if question is self.question:
            return self
        recipe = self.recipe and self.recipe.posed(discount, horizon, criterion)
        return replace(self, question=question, recipe=recipe)

    def with_params(self, /, **params: object) -> Model:
        """The same spec under other params, asked the same question. It is not read again.

        Values are as for `load`. The params that are not named stay as they were set.
        """
        if not params:
            return self
        if self.recipe is None:
            cause = f"'{next(iter(params))}' cannot be set: the model has no spec with params"
            raise InputError(cause, "load a spec that declares it under params", self.file)
        return self.recipe.make(params)

    @cached_property
    def stranded(self) -> Mask:
        """The states whose one pair is a loop that stands in for being terminal."""
        stranded = np.zeros(len(self.states), np.bool_)
        stranded[list(self.question.stranded)] = True
        return stranded

    def step_of(self, label: object) -> int:
        """The step, from 0, that a user names by a value of `time`, or else by counting from 1."""
        with blaming(self.file):
            if self.time:
                return self.time.require(label)
            with suppress(ValueError):
                label = float(str(label))
                label = int(label) if label.is_integer() else label
            number, criterion = whole_number(option("step"), label, 1), self.question.criterion
            if number > (criterion.horizon or 0):
                has = f"{criterion.stages:,} steps" if criterion.is_staged else "no horizon"
                raise InputError(f"there is no step {number}: the model has {has}")
        return number - 1

    def asking(self, **parts: Any) -> Model:
        """The same process, with these fields of its question replaced."""
        return replace(self, question=replace(self.question, **parts))

    @classmethod
    def from_pairs(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        transitions: Any,
        rewards: ArrayLike,
        *,
        discount: float | None = None,
        horizon: int | None = None,
        criterion: str | None = None,
        objective: str = Objective.MAXIMIZE,
        states: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        start: Mapping[Any, float] | ArrayLike | None = None,
        terminal: Mapping[Any, float | None] | ArrayLike | None = None,
        final_reward: ArrayLike | None = None,
    ) -> Model:
        """A model with one row of `transitions` (sparse or dense) for each allowed pair.

        `terminal` lists the states that have no pairs, or maps them to their values. With
        `objective="minimize"` the rewards are costs. A reward of minus infinity (a cost of
        infinity) rules its action out. Arrays that are already in the stored form are shared, not
        copied: leave them unchanged while the model is in use. pandas labels are followed.
        """
        from mdpsolve.model import labels, matrices, per_state

        given = {"state": state, "action": action, "transitions": transitions, "rewards": rewards}
        named: dict[str, Any] = {"states": states, "actions": actions, "start": start}
        named |= {"terminal": terminal, "final_reward": final_reward}
        state, action, transitions, rewards = labels.of_pairs(given, named)
        states, actions, start, terminal, final_reward = named.values()
        question = Question(stated_criterion(discount, horizon, criterion), Objective.of(objective))
        sign = question.objective.sign
        rows, pair_action = matrices.ordered_rows(state, action, transitions, rewards)
        action_count = max(
            int(pair_action.max(initial=0)) + 1, 0 if actions is None else len(actions)
        )
        rows, pair_action, rounding = matrices.allowed_rows(rows, pair_action, sign)
        state_names = _names(states, rows.state_count, "states")
        if isinstance(start, str | Mapping):
            start = {
                state_names.require(state, "state") if isinstance(state, str) else state: share
                for state, share in ({start: 1.0} if isinstance(start, str) else start).items()
            }
        action_names = _names(actions, action_count, "actions")
        ends = per_state.terminal_numbers(terminal, state_names)
        terminal_value, final_value = per_state.terminal_values(rows, ends, sign), None
        if final_reward is not None:
            final_value = sign * per_state.by_state(rows, final_reward, "final_reward")
        return cls(
            transitions=Stored(rows, pair_action),
            states=state_names,
            actions=action_names,
            terminal_value=terminal_value,
            question=question,
            final_value=final_value,
            start=None if start is None else per_state.probabilities_of(rows, start, "start"),
            rounding=rounding,
        )

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        *,
        layout: str = "action-first",
        discount: float | None = None,
        horizon: int | None = None,
        criterion: str | None = None,
        objective: str = Objective.MAXIMIZE,
        states: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        start: Mapping[Any, float] | ArrayLike | None = None,
        terminal: Mapping[Any, float | None] | ArrayLike | None = None,
        final_reward: ArrayLike | None = None,
    ) -> Model:
        """A model from P[action, state, next state], dense or as a list of sparse matrices.

        `rewards` is R[state], R[state, action] or R[action, state, next state]. With `layout`
        "state-first" three indices are [state, action, next state] in both, and with "action-last"
        [state, next state, action]. The other keywords are those of `from_pairs`.
        """
        from mdpsolve.model import labels, per_state, stacking

        named: dict[str, Any] = {"states": states, "actions": actions, "start": start}
        named |= {"terminal": terminal, "final_reward": final_reward}
        transitions, rewards = labels.of_arrays(transitions, rewards, named, layout)
        sign = Objective.of(objective).sign
        ends = per_state.terminal_numbers(named["terminal"], named["states"])
        pairs, named["terminal"] = stacking.stacked_pairs(transitions, rewards, sign, ends, layout)
        named |= {"objective": objective, "criterion": criterion}
        return cls.from_pair_arrays(pairs, discount=discount, horizon=horizon, **named)

    @classmethod
    def from_gymnasium(
        cls,
        env: Any,
        *,
        discount: float | None = None,
        horizon: int | None = None,
        criterion: str | None = None,
        **others: Unpack[_Others],
    ) -> Model:
        """The model behind a Gymnasium environment that lists its transitions in `P`.

        States and actions keep their numbers. A state that is entered only as an episode terminates
        is terminal. Other terminating steps lead to an extra last state, `end`. The other keywords
        are those of `from_pairs`.
        """
        from mdpsolve.model import environment

        pairs, named = environment.listed_transitions(env)
        named |= {"criterion": criterion, **others}
        model = cls.from_pair_arrays(pairs, discount=discount, horizon=horizon, **named)
        return replace(model, name=getattr(getattr(env, "spec", None), "id", ""))

    @classmethod
    def from_pair_arrays(cls, pairs: PairArrays, **options: Any) -> Model:
        """`from_pairs` for the package's readers, whose rewards may depend on the outcome."""
        from mdpsolve.model.outcomes import with_mean_rewards, with_outcomes

        pairs = with_mean_rewards(pairs)
        model = cls.from_pairs(*pairs[:4], **options)
        return with_outcomes(model, model.sign, pairs)


class _Others(TypedDict, total=False):
    objective: str
    states: Sequence[str]
    actions: Sequence[str]
    start: Mapping[Any, float] | ArrayLike
    final_reward: ArrayLike


def posed_model(model: object) -> Model:
    """The model, once it is seen to be one, with a whole question to answer."""
    if not isinstance(model, Model):
        raise InputError(f"a {type(model).__name__} is not a Model", "pass mdpsolve.load(path)")
    if refusal := model.unposed:
        raise refusal
    return model


def observed_model(model: object) -> Model:
    """Likewise, and with states that are seen."""
    if (checked := posed_model(model)).observations is not None:
        fix = f"add {option('fully_observable')} to treat the states as seen"
        raise InputError(
            "this needs states that are observed, and these are hidden", fix, checked.file
        )
    return checked


def _names(given: Sequence[str] | None, count: int, kind: str) -> Names:
    if given is None:
        return NumberedNames(count)
    names = given if isinstance(given, Names) else ListedNames(map(str, given))
    if len(names) != count or (names is not given and len(set(names)) != count):
        raise InputError(f"{kind} must be {count:,} different names")
    return names
