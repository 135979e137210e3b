"""A way of acting in a process."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mdpsolve.model.process import AnyProcess, Process, held
from mdpsolve.model.transitions import ActionLists, Stored, listed_in_chunks
from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, as_floats, denoised, pointers
from mdpsolve.numerics.pairs import PairIndex
from mdpsolve.numerics.rows import Rows

if TYPE_CHECKING:
    from mdpsolve.model.implicit import Implicit


def action_type(process: Process) -> np.dtype[Any]:
    """The smallest that holds each action's number, and -1."""
    return np.min_scalar_type(-len(process.actions))


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A choice in each state, or one for each step and state.

    Where rows are stored, a choice is counted among its state's pairs. A policy that draws its
    action then has a `mixture`, and its choices are the likeliest. Where they are not, a choice is
    an action, or -1 if terminal; and a policy that draws is `even`, or has a mixture for the pairs
    of its `support`. An even policy, and that of a solve that was cut short, are `loose`: a choice
    that is not allowed gives way to the first action that is.
    """

    transitions: Stored | Implicit
    choices: Integers
    mixture: Floats | None = None
    even: bool = False
    loose: bool = False
    support: ActionLists | None = None

    @classmethod
    def of_actions(cls, process: Process, actions: Integers) -> Self:
        """Take this allowed action in each state (-1 if terminal), or in each step and state."""
        if not isinstance(stored := process.transitions, Stored):
            return cls(stored, actions.astype(action_type(process), copy=False))
        states = np.arange(len(process.states))
        pairs = [stored.lists.find(states, each) for each in np.atleast_2d(actions)]
        return cls.of_pairs(process, np.reshape(pairs, actions.shape))

    @classmethod
    def of_pairs(cls, process: Process, pairs: Integers) -> Self:
        """Take this pair in each state (-1 if terminal), or in each step and state."""
        first = process.rows.first_pair[:-1].astype(np.int64)
        return cls(process.transitions, np.maximum(pairs - first, 0).astype(np.uint32))

    @classmethod
    def of_probabilities(cls, process: Process, probability: Floats) -> Self:
        """Take each pair with this probability in its state."""
        likeliest = cls.of_pairs(process, process.rows.best_pairs(probability))
        return replace(likeliest, mixture=probability)

    @classmethod
    def of_chances(cls, process: Process, lists: ActionLists, chance: Floats) -> Self:
        """Take each of these allowed actions with its probability. Each state has its list."""
        if process.implicit:
            likeliest = np.append(lists.action, -1)[lists.best_pairs(chance)]
            return replace(cls.of_actions(process, likeliest), mixture=chance, support=lists)
        return cls.of_probabilities(process, _among(held(process.transitions).lists, lists, chance))

    @classmethod
    def uniform(cls, process: Process) -> Self:
        """Take each of a state's actions equally often."""
        if process.implicit:
            return cls(
                process.implicit, np.full(len(process.states), -1, np.int8), even=True, loose=True
            )
        return cls.of_probabilities(process, _evenly(process.rows))

    def __repr__(self) -> str:
        steps = f", {len(self.choices):,} steps" * self.staged
        return f"<Policy: {len(self.transitions.terminal_at(0)):,} states{steps}>"

    @property
    def staged(self) -> bool:
        """Whether it has choices for each step of a horizon, first step first."""
        return self.choices.ndim == 2

    @cached_property
    def is_random(self) -> bool:
        mixture = self.mixture
        return self.even or (mixture is not None and bool(((mixture > 0) & (mixture < 1)).any()))

    @property
    def is_uniform(self) -> bool:
        mixture = self.mixture
        if mixture is None:
            return self.even
        if not self.support:
            return np.array_equal(mixture, _evenly(self.index))
        pairs = self.transitions.count_pairs(np.arange(len(self.choices)), 0)
        return pairs == len(mixture) and np.array_equal(mixture, _evenly(self.support))

    def actions_at(self, step: int | slice, states: Integers | slice = slice(None)) -> Integers:
        """The chosen action of these states at a step, or at each of some; -1 if terminal."""
        if isinstance(self.transitions, Stored):
            return self.transitions.actions_of(self.pairs_at(step, states))
        actions = self._choices_at(step, states).astype(np.int32)
        if self.loose and not isinstance(step, slice):
            states = np.arange(len(self.choices))[states]
            unfit = np.flatnonzero(~self.transitions.allows(states, actions, step))
            for some, lists in listed_in_chunks(self.transitions, states[unfit], step):
                actions[unfit[some]] = lists.firsts()
        return actions

    def chances(self, states: Integers, step: int = 0) -> tuple[ActionLists, Floats]:
        """For a policy that draws: these states' actions, and the probability of each."""
        if isinstance(self.transitions, Stored):
            lists, pairs = self.transitions.lists.take(states)
            return lists, self.probability[pairs]
        lists = self.transitions.actions_in(states, step)
        if not self.support or self.mixture is None:
            return lists, _evenly(lists)
        own, pairs = self.support.take(states)
        return lists, _among(lists, own, self.mixture[pairs])

    def drawn(self, states: Integers, step: int, generator: np.random.Generator) -> Integers:
        """Where rows are not stored: an action for each of these states, none of them terminal."""
        if not self.is_random:
            return self.actions_at(step, states)
        actions, marks = np.empty(len(states), np.int64), generator.random(len(states))
        if self.support and self.mixture is not None:
            lists, pairs = self.support.take(states)
            reached = np.append(0.0, np.cumsum(self.mixture[pairs]))
            at = np.searchsorted(reached, reached[lists.first_pair[:-1]] + marks, "right")
            return np.asarray(lists.action[np.minimum(at, lists.first_pair[1:]) - 1])
        for some, lists in listed_in_chunks(self.transitions, states, step):
            offsets = (marks[some] * np.diff(lists.first_pair)).astype(np.int64)
            actions[some] = lists.action[lists.first_pair[:-1] + offsets]
        return actions

    def at_step(self, step: int, process: Process) -> Policy:
        """Its choices at a step, as a policy of the stored process of that step."""
        if self.even:
            return Policy.uniform(process)
        if self.support and self.mixture is not None:
            return Policy.of_chances(process, self.support, self.mixture)
        return Policy.of_actions(process, self.actions_at(step))

    def _choices_at(self, step: int | slice, states: Integers | slice) -> Integers:
        return self.choices[step, states] if self.staged else self.choices[states]

    @property
    def index(self) -> PairIndex:
        """The pairs of the stored rows. This and all that follows need those."""
        return held(self.transitions).rows

    @cached_property
    def pairs(self) -> Integers:
        """The chosen pair of each state at the first step; -1 if terminal."""
        return self.pairs_at(0)

    @cached_property
    def probability(self) -> Floats:
        """That of taking each pair in its state, at the first step."""
        return self.probability_at(0)

    def pairs_at(self, step: int | slice, states: Integers | slice = slice(None)) -> Integers:
        """The chosen pair of these states at a step, counted from 0; -1 if terminal."""
        if not isinstance(self.transitions, Stored):
            actions, own = self.actions_at(step, states), np.arange(self.choices.shape[-1])[states]
            own = np.broadcast_to(own, actions.shape).ravel()
            return held(self.transitions).lists.find(own, actions.ravel()).reshape(actions.shape)
        first, stop = self.index.first_pair[:-1][states], self.index.first_pair[1:][states]
        pairs = np.add(first, self._choices_at(step, states), dtype=np.int64)
        pairs[..., first == stop] = -1
        return pairs

    def probability_at(self, step: int) -> Floats:
        if self.even:
            return _evenly(self.index)
        if (mixture := self.mixture) is not None:
            support = self.support
            return _among(held(self.transitions).lists, support, mixture) if support else mixture
        probability, pairs = np.zeros(self.index.pair_count), self.pairs_at(step)
        probability[pairs[pairs >= 0]] = 1.0
        return probability

    def chain(self, process: AnyProcess) -> AnyProcess:
        """The process whose one pair in each state is the first step's mix of pairs."""
        used, acting = self.probability > 0, ~process.rows.terminal()
        rows, weight = process.rows.keep(used), self.probability[used]
        followed = process.with_rows(rows, process.pair_action[self.pairs[acting]])
        if (mixed := int(np.diff(rows.first_pair).max())) <= 1:
            return followed
        state, terms = rows.pair_state(), weight * rows.reward
        mean, size, error = (
            as_floats(np.bincount(state, each, len(acting)))[acting]
            for each in (terms, np.abs(terms), weight * rows.reward_errors())
        )
        rounding = process.rounding + (2 * mixed + 4) * ROUNDOFF
        reward, noise = denoised(mean, size, rounding)
        mixture = Rows(
            pointers(acting),
            rows.first_entry[rows.first_pair[np.append(acting, True)]],
            rows.successor,
            rows.probability * np.repeat(weight, np.diff(rows.first_entry)),
            reward,
        )
        return followed.with_rows(mixture.with_rewards(reward, noise + error), rounding=rounding)


def _among(lists: ActionLists, some: ActionLists, chance: Floats) -> Floats:
    """The probability of each pair of the lists, given those of some of them."""
    whole = np.zeros(len(lists.action))
    whole[lists.find(some.pair_state(), some.action)] = chance
    return whole


def _evenly(index: PairIndex) -> Floats:
    counts = np.diff(index.first_pair)
    return as_floats(1.0 / np.repeat(counts, counts))
