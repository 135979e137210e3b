"""The transitions of a rule spec whose rows are not stored."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpsolve.model.implicit import StepRows
from mdpsolve.model.transitions import ActionLists, Storage, Stored
from mdpsolve.numerics.arrays import Floats, Integers, Mask, pointers
from mdpsolve.numerics.communicator import Size
from mdpsolve.spec.form import Part
from mdpsolve.spec.rules.builder import BlockBuilder, PerState, Wanted
from mdpsolve.spec.rules.domains import Domain
from mdpsolve.spec.rules.dynamics import PairEntries
from mdpsolve.spec.rules.mean import Mean
from mdpsolve.spec.rules.space import BLOCK, Pairs
from mdpsolve.spec.rules.summation import MAX_OUTCOMES
from mdpsolve.support.errors import TooLarge

if TYPE_CHECKING:
    from mdpsolve.numerics.staged.engine import Staging

# Listing this many candidates takes a fraction of a second.
_MAX_COUNTED = 4_000_000
# The keys that do not bear on the process.
_ASIDE = ("name", "description", "expect", "start", "params", "discount", "horizon", "criterion")


class ImplicitRules:
    """The `Implicit` of a model. It holds nothing for each pair."""

    is_staged = False

    def __init__(self, form: BlockBuilder) -> None:
        self.form = form

    def staging(self) -> Staging:
        raise AssertionError("the caller asks `is_staged` first")

    @property
    def why_not_stored(self) -> TooLarge | None:
        return storable if isinstance(storable := self.form.storable, TooLarge) else None

    def lent(self) -> Stored | None:
        form = self.form
        return None if form.time or form.storage is Storage.STAGED else self._whole

    @cached_property
    def _whole(self) -> Stored:
        return _step_rows(self.form.part(0, len(self.form.states))).stored

    @cached_property
    def _each(self) -> PerState:
        form = self.form
        if isinstance(form.storable, PerState):
            return form.storable
        try:
            return form.estimate(form.acting(np.arange(len(form.states)), 0), to_store=False)
        except TooLarge:
            most = float(math.prod(form.choices.most_values.values()))
            return PerState(most, most, most * min(MAX_OUTCOMES, len(form.states)))

    @property
    def size(self) -> Size:
        acting = np.count_nonzero(~self.terminal_at(0))
        pairs, entries = (round(each * acting) for each in self._each[1:])
        return Size(len(self.form.states), pairs, entries)

    @property
    def pays(self) -> bool:
        steps = (self.form.graph[term.ref] for term in self.form.payoffs())
        return any(step.operation != "constant" or step.data for step in steps)

    @property
    def may_rule_out(self) -> bool:
        return self.form.may_bar or self.form.terminals.may_be_fatal

    @property
    def terminals_vary(self) -> bool:
        return self.form.terminals.vary

    def terminal_at(self, step: int) -> Mask:
        mask, _, fatal = self.form.terminals.at(step)
        return mask if fatal is None else mask & ~fatal

    def terminal_value_at(self, step: int) -> Floats:
        _, value, fatal = self.form.terminals.at(step)
        return value if fatal is None else np.where(fatal, 0.0, value)

    def _listed(self, states: Integers, step: int) -> Iterator[tuple[Integers, Integers, Mask]]:
        """For each block of these rising states: pair counts, actions, and which are dead ends."""
        form = self.form
        building = form.terminals.may_be_fatal
        size = form.block_size(self._each if building else PerState(self._each.candidates))
        for first in range(0, len(states), size):
            some = states[first : first + size]
            if building:
                # Only its row shows whether a pair may lead to a fatal state.
                stored = self.rows_of(some, step)
                dead = stored.dead_ends(np.arange(len(some)), step)
                yield np.diff(stored.rows.first_pair), stored.pair_action, dead
                continue
            pairs, counts = form.pairs_of(Wanted(some, step))
            lists, dead = ActionLists(pointers(counts), pairs.action), np.zeros(len(some), bool)
            if form.may_bar and len(pairs.state):
                kept = form.possible(pairs)
                dead = (counts > 0) & lists.keep(kept).terminal()
                kept[lists.first_pair[:-1][dead]] = True
                lists = lists.keep(kept)
            yield np.diff(lists.first_pair), lists.action, dead

    def actions_in(self, states: Integers, step: int) -> ActionLists:
        if not len(states):
            return ActionLists(pointers(states), states)
        rising, position = np.unique(states.astype(np.int64), return_inverse=True)
        counts, actions, _ = map(np.concatenate, zip(*self._listed(rising, step), strict=True))
        return ActionLists(pointers(counts), actions).take(position)[0]

    def count_pairs(self, states: Integers, step: int) -> int | None:
        if len(states) * self._each.candidates > _MAX_COUNTED:
            return None
        return sum(len(actions) for _, actions, _ in self._listed(np.sort(states), step))

    def _surely_allowed(self, states: Integers, actions: Integers, step: int) -> Mask:
        """The pairs that are allowed and not ruled out. That leaves out those of dead ends."""
        form, moment = self.form, self.form.clock.at(step)
        fine, fatal = np.zeros(len(states), bool), form.terminals.fatal_around(step)[1]
        acting = np.flatnonzero(~form.terminals.at(step).mask[states] & (actions >= 0))
        size = BLOCK if fatal is None else form.block_size(self._each.of_one_pair())
        for first in range(0, len(acting), size):
            at = acting[first : first + size]
            at = at[form.choices.permitted(states[at], actions[at], moment)]
            if len(at) and form.may_bar:
                at = at[form.possible(form.choices.taking(states[at], actions[at], moment))]
            if len(at) and fatal is not None:
                entries = self._entries(form.choices.taking(states[at], actions[at], moment))
                starts = np.cumsum(entries.counts) - entries.counts
                at = at[~np.logical_or.reduceat(fatal[entries.successor], starts)]
            fine[at] = True
        return fine

    def _entries(self, pairs: Pairs) -> PairEntries:
        dynamics = self.form.dynamics
        return dynamics.rows(pairs, dynamics.factors(pairs), self.form.actions)

    def allows(self, states: Integers, actions: Integers, step: int) -> Mask:
        fine = self._surely_allowed(states, actions, step)
        doubtful = np.flatnonzero(~fine & (actions >= 0) & self.may_rule_out)
        doubtful = doubtful[self.dead_ends(states[doubtful], step)]
        fine[doubtful] = self.actions_in(states[doubtful], step).action == actions[doubtful]
        return fine

    def dead_ends(self, states: Integers, step: int, taken: Integers | None = None) -> Mask:
        if not self.may_rule_out:
            return np.zeros(len(states), bool)
        dead = ~self.terminal_at(step)[states]
        if taken is not None:
            dead &= ~self._surely_allowed(states, taken, step)
        if dead.any():
            rising, position = np.unique(states[dead].astype(np.int64), return_inverse=True)
            found = np.concatenate([each for *_, each in self._listed(rising, step)])
            dead[dead.copy()] = found[position]
        return dead

    def rows_of(self, states: Integers, step: int, actions: Integers | None = None) -> Stored:
        return self.built(states, step, actions).stored

    def built(self, states: Integers, step: int, actions: Integers | None = None) -> StepRows:
        return _step_rows(self.form.rows_of(Wanted(states, step, actions), self._each))

    def rows_taking(self, actions: Integers, step: int) -> StepRows:
        return self.built(np.arange(len(actions)), step, actions)

    def stepper(self, states: Integers) -> Callable[[int], StepRows]:
        return _Stepper(self, states)

    def draw(
        self, states: Integers, actions: Integers, step: int, generator: np.random.Generator
    ) -> tuple[Integers, Floats]:
        form, moment = self.form, self.form.clock.at(step)
        successor, reward = states.astype(np.int64), np.full(len(states), form.barring)
        moving = np.flatnonzero(~self.dead_ends(states, step, actions))
        for first in range(0, len(moving), BLOCK):
            at = moving[first : first + BLOCK]
            known = form.choices.taking(states[at], actions[at], moment).known
            successor[at], reward[at] = form.dynamics.sample(known, len(at), generator)
        return successor, form.source.sign * reward + 0.0

    def stored(self) -> dict[str, Any]:
        form = self.form
        assert not form.time
        # Actions keep their numbers, even those that no state has, so that policies carry over.
        return form.whole(form.part(0, len(form.states)), np.ones(len(form.actions), bool))

    def fingerprint(self) -> str:
        source = self.form.source
        fields = {key: node for key, node in self.form.fields.items() if key not in _ASIDE}
        return json.dumps(fields, default=attrgetter("value")) + repr((source.params, source.sign))


class _Stepper:
    """Where the time bears on rewards alone, or on nothing, the rest is built only once."""

    def __init__(self, rules: ImplicitRules, states: Integers) -> None:
        form = self._form = rules.form
        self._states, self._mean = states, Mean(form.graph, form.dynamics.reward.ref)
        stated = form.choices.stated.values()
        domains = [term for each in stated if not isinstance(each, Domain) for term in each]
        shaping = [*domains, *form.choices.conditions, *form.dynamics.next.values()]
        self._repriced = form.clock.moves([form.dynamics.reward])
        self._reshaped = form.clock.moves(shaping) or form.terminals.vary
        self._reshaped |= self._repriced and rules.may_rule_out
        self._each: PerState | None = None
        self._kept: StepRows | None = None

    def __call__(self, step: int) -> StepRows:
        form = self._form
        if self._kept:
            return self._with_rewards(self._kept, step) if self._repriced else self._kept
        if not self._each and len(acting := form.acting(self._states, step)):
            self._each = form.estimate(acting, step)
        built = _step_rows(form.rows_of(Wanted(self._states, step), self._each))
        self._kept = None if self._reshaped else built._replace(lasting=True)
        return self._kept or built

    @cached_property
    def _blocks(self) -> list[Pairs]:
        assert self._kept
        stored, form = self._kept.stored, self._form
        states = stored.rows.by_pair(self._states)
        pairs = form.choices.taking(states, stored.pair_action, form.clock.at(0))
        firsts = range(0, len(states), 2 * BLOCK)
        return [pairs.changed(itemgetter(slice(first, first + 2 * BLOCK))) for first in firsts]

    def _with_rewards(self, kept: StepRows, step: int) -> StepRows:
        form, (stored, rounding, *_) = self._form, kept
        dynamics, moment, done = form.dynamics, form.clock.at(step), 0
        reward, error = np.zeros((2, stored.rows.pair_count))
        for pairs in self._blocks:
            means = dynamics.means(self._mean, dynamics.reward, pairs.at(moment), form.actions)
            some = slice(done, done := done + len(pairs.state))
            reward[some], rounding = (
                form.source.sign * means.value + 0.0,
                max(rounding, means.rounding),
            )
            error[some] = means.noise if len(means.noise) else 0.0
        return StepRows(
            Stored(stored.rows.with_rewards(reward, error), stored.pair_action), rounding, True
        )


def _step_rows(part: Part) -> StepRows:
    return StepRows(Stored(part.rows, part.pair_action), part.rounding, timing=part.timing)
