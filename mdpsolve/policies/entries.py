"""A policy as a list of (state, action, probability), and all that can be wrong with one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy, action_type
from mdpsolve.model.transitions import ActionLists, listed_in_chunks
from mdpsolve.numerics.arrays import Floats, Integers, Mask, distinct, is_one, pointers
from mdpsolve.support.errors import Fault, InputError, option, suggest
from mdpsolve.support.names import Names

# Enough to show a pattern, and few enough for one screen.
_MAX_FAULTS = 10
_NO_ACTION, _UNKNOWN = -1, -2


class Entries(NamedTuple):
    """An action of -1 is none. Without `probabilities`, each entry is a sure choice.

    The entries of the `defaulted` states count only where a state has a choice to make.
    """

    model: Model
    states: Integers
    actions: Integers
    probabilities: Floats | None = None
    file: str | None = None
    lines: Sequence[int] | Integers | None = None
    defaulted: Mask | None = None
    step: int = 0

    @classmethod
    def named(
        cls,
        model: Model,
        states: Sequence[str],
        actions: Sequence[str],
        probabilities: Floats | None = None,
        file: str | None = None,
        lines: Sequence[int] | Integers | None = None,
    ) -> Entries:
        """From names. An empty action is none, and a terminal state's action is ignored."""
        numbered = positions(model.states, states), positions(model.actions, actions)
        found = cls(model, *numbered, probabilities, file, lines)
        found.refuse(
            found.states < 0,
            lambda at: (f"there is no state '{states[at]}'", suggest(states[at], model.states)),
        )
        found.refuse(
            (found.actions == _UNKNOWN) & ~_never_acting(model)[found.states],
            lambda at: (f"there is no action '{actions[at]}'", found.offer(at, actions[at])),
        )
        return found

    def refuse(self, wrong: Mask, explain: Callable[[int], tuple[str, str]]) -> None:
        """Raise the first few faults, if there are any, each with its line."""
        if wrong.any():
            raise InputError.of(
                Fault(*explain(at), self.file, None if self.lines is None else int(self.lines[at]))
                for at in np.flatnonzero(wrong)[:_MAX_FAULTS].tolist()
            )

    def offer(self, at: int, typed: str = "") -> str:
        """The fix for a wrong action: those that the entry's state has."""
        offered = self.model.transitions.actions_in(self.states[at : at + 1], self.step)
        return suggest(typed, self.model.actions.take(offered.action))

    def _state(self, at: int) -> str:
        return self.model.states[int(self.states[at])] + self._when

    @property
    def _when(self) -> str:
        return f" at {self.model.step_name(self.step)}" if self.model.time else ""

    def policy(self) -> Policy:
        """A state that has only one action may be left out. Under `time`, it serves each step."""
        model = self.model
        if model.time:
            return of_stages([self] * len(model.time.steps))
        states, actions, probabilities = self._completed()
        order = np.argsort(states * np.int64(len(model.actions)) + actions, kind="stable")
        counts = np.bincount(states, minlength=len(model.states))
        lists = ActionLists(pointers(counts), actions[order])
        return Policy.of_chances(model, lists, probabilities[order])

    def sure(self, refusal: str, fix: str) -> Integers:
        """Each state's one action; -1 if terminal."""
        states, actions, probabilities = self._completed()
        if (probabilities < 1).any():
            raise InputError(f"{refusal} probabilities", fix, self.file)
        chosen = np.full(len(self.model.states), -1, action_type(self.model))
        chosen[states] = actions
        return chosen

    def _completed(self) -> tuple[Integers, Integers, Floats]:
        """The states, actions and probabilities of all the pairs that may be taken."""
        model, given = self.model, self.probabilities
        acting = ~model.transitions.terminal_at(self.step)
        probabilities = np.ones(len(self.states)) if given is None else given
        self.refuse(
            ~(np.isfinite(probabilities) & (probabilities >= 0)),
            lambda at: (
                f"a probability in {self._state(at)} is {probabilities[at]}",
                "give 0 to 1",
            ),
        )
        counted = (self.actions != _NO_ACTION) & (probabilities > 0) & acting[self.states]
        counted = self._allowed(counted)
        states, actions = self.states[counted], self.actions[counted]
        repeats = states if given is None else distinct([states, actions], len(states))[1]
        repeated = np.zeros(len(counted), bool)
        repeated[counted] = np.bincount(repeats)[repeats] > 1
        self.refuse(repeated, lambda at: (f"{self._state(at)} is listed twice", "keep one entry"))
        sums = np.bincount(states, probabilities[counted], len(acting))
        wrong = counted & ~is_one(sums[self.states])
        wrong[1:] &= ~wrong[:-1] | (np.diff(self.states) != 0)
        self.refuse(
            wrong,
            lambda at: (
                f"the probabilities in {self._state(at)} sum to {sums[self.states[at]]:.6g}",
                "make them sum to 1; fractions such as 1/3 are allowed",
            ),
        )
        left = np.flatnonzero(missing := acting & (sums == 0))
        only = self._only_actions(left)
        missing[left] = only < 0
        if missing.any():
            cause = f"the policy has no action for {model.states.some(missing)}{self._when}"
            fix = 'give every state an action; in YAML or JSON, "*" stands for those not listed'
            raise InputError(cause, fix, self.file)
        shares = np.append(probabilities[counted] / sums[states], np.ones(len(left)))
        return np.append(states, left), np.append(actions.astype(np.int64), only), shares

    def _only_actions(self, states: Integers) -> Integers:
        """The action of each of these states that has just one; else -1."""
        only = np.full(len(states), -1)
        for some, lists in listed_in_chunks(self.model.transitions, states, self.step):
            only[some] = np.where(np.diff(lists.first_pair) == 1, lists.firsts(), -1)
        return only

    def _allowed(self, counted: Mask) -> Mask:
        """The entries that count, once their actions are seen to be allowed."""
        model, count = self.model, len(self.model.actions)
        self.refuse(
            counted & ((self.actions < 0) | (self.actions >= count)),
            lambda at: (f"there is no action {self.actions[at]}", f"give 0 to {count - 1}"),
        )
        wrong, actions = counted.copy(), self.actions[counted].astype(np.int64)
        wrong[counted] = ~model.transitions.allows(self.states[counted], actions, self.step)
        if self.defaulted is not None:
            doubtful = self.states[wrong & self.defaulted[self.states]]
            counted = counted & ~np.isin(self.states, doubtful[self._only_actions(doubtful) >= 0])
        self.refuse(
            counted & wrong,
            lambda at: (
                f"{self._state(at)} has no action '{model.actions[int(self.actions[at])]}'",
                self.offer(at),
            ),
        )
        return counted


def _never_acting(model: Model) -> Mask:
    varying = model.implicit and model.implicit.terminals_vary
    return np.zeros(len(model.states), bool) if varying else model.terminal


def of_stages(stages: Sequence[Entries]) -> Policy:
    """A policy for each step, first step first."""
    model, file = stages[0].model, stages[0].file
    if len(stages) != (horizon := model.horizon):
        has = f"a horizon of {horizon:,}" if horizon else "no horizon"
        cause = f"the policy is for {len(stages):,} steps, and the model has {has}"
        fix = (
            "give it a step for each time"
            if model.time
            else f"give {option('horizon', len(stages))}"
        )
        raise InputError(cause, fix, file)
    actions = np.empty((len(stages), len(model.states)), action_type(model))
    for step, entries in enumerate(stages):
        refusal = "a model with 'time' takes no" if model.time else f"step {step + 1} has"
        fix = "give one action a state" + ", or use the policy uniform" * bool(model.time)
        actions[step] = entries._replace(step=step).sure(refusal, fix)
    return Policy.of_actions(model, actions)


def positions(known: Names, names: Sequence[str]) -> Integers:
    """Where each name is. Where names are made of one variable, its bare value will do."""
    if len(names) == len(known) and names == known[:]:
        return np.arange(len(known))
    variables = list(known.columns)
    prefix = f"{variables[0]}=" if len(variables) == 1 else ""
    distinct = dict.fromkeys(names, _UNKNOWN)
    # A table is quicker than many searches. It also finds a name that CSV has stripped.
    table = (
        {name.strip(): at for at, name in enumerate(known)} if len(known) < 20 * len(names) else {}
    )
    exact = not table or len(table) < len(known)
    for name in distinct:
        found = None if exact else table.get(name)
        for spelling in (name, prefix + name):
            found = known.find(spelling) if found is None else found
        distinct[name] = found if found is not None else _UNKNOWN if name else _NO_ACTION
    return np.fromiter(map(distinct.__getitem__, names), np.int64, len(names))
