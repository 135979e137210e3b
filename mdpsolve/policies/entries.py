"""A policy as a list of (state, action, probability), and all that can be wrong with one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy
from mdpsolve.numerics.arrays import Floats, Integers, Mask, is_one
from mdpsolve.support.errors import Fault, InputError, option, suggest
from mdpsolve.support.names import Names

# Enough to show a pattern, and few enough for one screen.
_MAX_FAULTS = 10
_NO_ACTION, _UNKNOWN = -1, -2


class Entries(NamedTuple):
    """An action of -1 is none. Without `probabilities`, each entry is a sure choice."""

    model: Model
    states: Integers
    actions: Integers
    probabilities: Floats | None = None
    file: str | None = None
    lines: Sequence[int] | Integers | None = None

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
            (found.actions == _UNKNOWN) & ~model.rows.terminal()[found.states],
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
        pairs = self.model.rows.pairs_of(int(self.states[at]))
        return suggest(typed, self.model.actions.take(self.model.pair_action[pairs]))

    def _state(self, at: int) -> str:
        return self.model.states[int(self.states[at])]

    def policy(self) -> Policy:
        """A state that has only one action may be left out."""
        rows, given = self.model.rows, self.probabilities
        probabilities = np.ones(len(self.states)) if given is None else given
        self.refuse(
            ~(np.isfinite(probabilities) & (probabilities >= 0)),
            lambda at: (
                f"a probability in {self._state(at)} is {probabilities[at]}",
                "give 0 to 1",
            ),
        )
        counted = (self.actions != _NO_ACTION) & (probabilities > 0) & ~rows.terminal()[self.states]
        pairs = self._pairs(counted)
        repeats = pairs if self.probabilities is not None else self.states[counted]
        repeated = np.zeros(len(counted), bool)
        repeated[counted] = np.bincount(repeats)[repeats] > 1
        self.refuse(repeated, lambda at: (f"{self._state(at)} is listed twice", "keep one entry"))
        sums = np.bincount(self.states[counted], probabilities[counted], rows.state_count)
        wrong = counted & ~is_one(sums[self.states])
        wrong[1:] &= ~wrong[:-1] | (np.diff(self.states) != 0)
        self.refuse(
            wrong,
            lambda at: (
                f"the probabilities in {self._state(at)} sum to {sums[self.states[at]]:.6g}",
                "make them sum to 1; fractions such as 1/3 are allowed",
            ),
        )
        widths = np.diff(rows.first_pair)
        if (missing := (sums == 0) & (widths > 1)).any():
            cause = f"the policy has no action for {self.model.states.some(missing)}"
            fix = 'give every state an action; in YAML or JSON, "*" stands for those not listed'
            raise InputError(cause, fix, self.file)
        by_pair = np.zeros(rows.pair_count)
        by_pair[rows.first_pair[:-1][widths == 1]] = 1.0
        by_pair[pairs] = probabilities[counted] / sums[self.states[counted]]
        return Policy.of_probabilities(self.model, by_pair)

    def _pairs(self, counted: Mask) -> Integers:
        model, count = self.model, len(self.model.actions)
        self.refuse(
            counted & ((self.actions < 0) | (self.actions >= count)),
            lambda at: (f"there is no action {self.actions[at]}", f"give 0 to {count - 1}"),
        )
        keys = np.append(model.rows.pair_state().astype(np.int64) * count + model.pair_action, -1)
        wanted = self.states.astype(np.int64) * count + self.actions.astype(np.int64)
        pairs = np.searchsorted(keys[:-1], wanted)
        self.refuse(
            counted & (keys[pairs] != wanted),
            lambda at: (
                f"{self._state(at)} has no action '{model.actions[int(self.actions[at])]}'",
                self.offer(at),
            ),
        )
        return pairs[counted]


def of_stages(stages: Sequence[Entries]) -> Policy:
    """A policy for each step, first step first."""
    model, file = stages[0].model, stages[0].file
    if len(stages) != (horizon := model.horizon):
        has = f"a horizon of {horizon:,}" if horizon else "no horizon"
        cause = f"the policy is for {len(stages):,} steps, and the model has {has}"
        raise InputError(cause, f"give {option('horizon', len(stages))}", file)
    pairs, state = np.full((len(stages), len(model.states)), -1), model.rows.pair_state()
    for step, entries in enumerate(stages):
        taken = np.flatnonzero(by_pair := entries.policy().probability)
        if (by_pair[taken] < 1).any():
            raise InputError(f"step {step + 1} has probabilities", "give one action a state", file)
        pairs[step, state[taken]] = taken
    return Policy.of_pairs(model, pairs)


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
