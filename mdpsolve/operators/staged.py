"""The Bellman operator of a chain of stages, which holds nothing for any pair or transition.

Each stage adds a relative error to each of its terms, so a Q-value is off by at most their sum
times the mean size of its terms. Those of the later values are at most `reach`, the largest
|discount * (V - origin)|. Those of the rewards add up to |R| + 2 P at most, where R is the pair's
reward and P covers the positive terms. A pair that matters has |R| <= |Q - discount * origin| +
reach, and any other falls short of the best by far more than its error.
"""

from __future__ import annotations

import math
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.policy import Policy, action_type
from mdpsolve.model.transitions import listed_in_chunks
from mdpsolve.numerics.arrays import NOTHING, ROUNDOFF, Floats, Indices, Integers, Mask
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.numerics.linear import Goal, Solved
from mdpsolve.numerics.matrix_free import solve_by_products
from mdpsolve.numerics.staged.engine import (
    Collected,
    Engine,
    Phase,
    Shift,
    collect,
    combined,
    dooming,
)
from mdpsolve.numerics.staged.stage import NO_CODES, Buffer, Preference
from mdpsolve.operators.base import (
    MAX_VALUE,
    TOO_LARGE,
    Backup,
    BellmanOperator,
    Cycle,
    PolicySweep,
)
from mdpsolve.operators.stored import StoredOperator
from mdpsolve.support.errors import InputError

# A policy's rows are stored only up to this size. An entry costs a sweep this many nanoseconds,
# with a share of building it.
_MAX_POLICY_ENTRIES, _AN_ENTRY = 15e6, 4.0


class StagedOperator(BellmanOperator):
    """A `choice` holds the chain's codes, which `recorded` turns into actions.

    Every rank of `sharing` holds all the values, and works out a share of each backup.
    """

    has_pairs = False

    def __init__(self, model: Model, sharing: Communicator = SERIAL) -> None:
        assert model.implicit
        staging = model.implicit.staging()
        self._model, self._implicit, self._staging = model, model.implicit, staging
        self.engine = Engine(staging, sharing)
        self.discount, self.size = model.discount, model.size
        stages = staging.stages
        self.rounding = (
            model.rounding + sum(s.rounding for s in stages) + (len(stages) + 8) * ROUNDOFF
        )
        self._choosing = max(sum(stage.chooses for stage in stages), 1)
        # The states that are worth -inf whatever is done, and are left out as terminal ones are.
        self._doomed: Mask | None = None
        # The states that the last backup found to be worth -inf.
        self._hopeless: Mask | None = None
        self._last_policy: tuple[Integers, StoredOperator] | None = None
        self.step = -1
        self.at_step(0)

    def at_step(self, step: int) -> Self:
        step *= bool(self._model.time)
        if step != self.step:
            self.step, self.phases = step, self._staging.phases(step)
            self._fatal = self._staging.fatal_at(step)
            if self._implicit.terminals_vary:
                self.terminal_values = self._implicit.terminal_value_at(step)
        return self

    @property
    def terminal(self) -> Mask:
        terminal = self._implicit.terminal_at(self.step)
        return terminal if self._doomed is None else terminal | self._doomed

    @cached_property
    def has_terminals(self) -> bool:
        return self._implicit.terminals_vary or bool(self.terminal.any())

    @property
    def may_have_dead_ends(self) -> bool:
        return self._implicit.may_rule_out and self._doomed is None

    @property
    def backup_work(self) -> float:
        sweep = _AN_ENTRY * self._policy_entries if self._sweeps_rows else self._staging.sweep_cost
        return self._staging.backup_cost / sweep

    @property
    def diameter(self) -> int:
        return min(
            self.size.states, sum(axis.size for axis in self._staging.cuts[0]) * len(self.phases)
        )

    @property
    def cycle(self) -> Cycle | None:
        return Cycle(self.phases[-1].states, self._staging.period) if len(self.phases) > 1 else None

    def back_up(
        self, values: Floats, result: Floats, choice: Indices, margin: float, *, as_residual: bool
    ) -> Backup:
        if self.has_terminals:
            np.copyto(result, 0.0 if as_residual else values, where=self.terminal)
        preference = Preference(margin / self._choosing)
        found, error = self.sweep(values, Buffer(result, choice), preference, as_residual)
        low, high = found.low - margin, found.high
        if self.has_terminals or not low <= high:
            low, high = min(low, 0.0), max(high, 0.0)
        least, most = (found.least, found.most) if found.least <= found.most else (0.0, 0.0)
        if self.has_terminals:
            ends = values[self.terminal]
            least, most = min(least, ends.min(initial=least)), max(most, ends.max(initial=most))
        return Backup(low, high, least, most, found.switched, error)

    def sweep(
        self, values: Floats, result: Buffer, preference: Preference, as_residual: bool
    ) -> tuple[Collected, float]:
        """Back up each phase in turn. Also gives a bound on any state's rounding."""
        parts, error = [], 0.0
        for phase in self.phases:
            shift = self.shift(values, phase)
            phase, found = self._best(phase, values, shift, preference)
            parts.append(part := collect(phase, found, values, shift, result, as_residual))
            if part.least <= part.most:
                size = max(abs(part.least), abs(part.most))
                if not size < MAX_VALUE:
                    raise InputError(*TOO_LARGE)
                centre = shift.discount * shift.origin
                spread = max(abs(part.least - centre), abs(part.most - centre)) + preference.margin
                error = max(
                    error, self.q_error(spread + 2 * self.engine.reach, size + abs(shift.origin))
                )
        total, self._hopeless = combined(parts), None
        if total.infinite or self._fatal is not None:
            self._account_for(result.values)
        return total, error

    def shift(self, values: Floats, phase: Phase) -> Shift:
        origin = float(values[phase.states[0]]) if len(phase.states) else 0.0
        return Shift(origin if np.isfinite(origin) else 0.0, self.discount)

    def q_error(self, spread: Any, size: Any) -> Any:
        """Of Q-values, given |Q - discount * origin| + 2 * reach, and |Q| + |origin|."""
        peak = self._staging.peak + sum(stage.peak for stage in self._staging.stages)
        return self.rounding * (spread + 2 * peak) + 6 * ROUNDOFF * size

    def _best(
        self, phase: Phase, values: Floats, shift: Shift, preference: Preference
    ) -> tuple[Phase, Buffer]:
        """Each state's best Q-value less discount * origin, and where in that array it is."""
        return phase, self.engine.back_up(phase, values, shift, preference)

    def _account_for(self, results: Floats) -> None:
        """Raise the fault that an infinite result stands for, unless it is a dead end's."""
        acting = ~self.terminal
        if self._fatal is not None:
            results[self._fatal & acting] = -np.inf
        wrong = results == np.inf if self._implicit.may_rule_out else np.isinf(results)
        if (wrong := wrong & acting).any():
            self._implicit.rows_of(np.array([wrong.argmax()]), self.step)
            raise InputError(*TOO_LARGE)
        self._hopeless = (results == -np.inf) & acting

    def without_doomed(self) -> tuple[Self, Mask]:
        twin, count = copy(self), self.size.states
        doomed = twin._doomed = self._hopeless = np.zeros(count, np.bool_)
        values, result = np.zeros(count), Buffer(np.zeros(count), np.zeros(count, np.uint32))
        while True:
            twin.sweep(values, result, Preference(), False)
            if twin._hopeless is None or not twin._hopeless.any():
                break
            doomed |= twin._hopeless
            risked = doomed & bool(self.discount)
            twin.phases = [
                phase.keeping(~doomed)._replace(landing=dooming(phase.landing, risked))
                for phase in twin.phases
            ]
        for stale in ("has_terminals", "_policy_entries"):
            twin.__dict__.pop(stale, None)
        return twin, doomed

    def restart(self, exhaustive: bool = False) -> None:
        """Its backups do not rest on one another, so this only lets their arrays go."""
        self.engine.release()

    def back_up_in_place(self, values: Floats, gains: Floats, backwards: bool = False) -> None:
        """A phase at a time."""
        result, phases = Buffer(values, np.zeros(len(values), np.uint32)), self.phases
        try:
            for phase in phases:
                self.phases = [phase]
                self.sweep(values, result, Preference(), False)
                if len(gains):
                    values[phase.states] -= gains[0]
        finally:
            self.phases = phases

    def _actions(self, phase: Phase, choice: Indices) -> Integers:
        return self._staging.actions(phase.states, choice.take(phase.states), self.step)

    @cached_property
    def _policy_entries(self) -> float:
        """About how many a policy's rows have; infinite if they cannot stand in for its stages."""
        states, pairs, entries = self.size
        plain = self._doomed is None and not self._model.timing
        return entries / max(pairs, 1) * states if plain else math.inf

    @property
    def _sweeps_rows(self) -> bool:
        """The stages after the decisions work for every action, where a policy needs just one."""
        entries = self._policy_entries
        return entries <= _MAX_POLICY_ENTRIES and _AN_ENTRY * entries < self._staging.sweep_cost

    def _stored_policy(self, choice: Indices) -> tuple[StoredOperator, Indices]:
        """The operator of a policy's own rows, and its one choice."""
        actions = self.recorded(choice)
        if not (self._last_policy and np.array_equal(actions, self._last_policy[0])):
            self._last_policy = None
            rows = self._implicit.rows_taking(actions, self.step).stored.rows
            self._last_policy = actions, StoredOperator(rows, self.discount)
        return self._last_policy[1], np.zeros(len(choice), np.uint32)

    def policy_sweep(self, choice: Indices) -> PolicySweep:
        if self._sweeps_rows:
            return StoredOperator.policy_sweep(*self._stored_policy(choice))
        ahead = [self.engine.following(p, self._actions(p, choice), False) for p in self.phases]

        def sweep(
            vector: Floats, origin: float, result: Floats, total: Floats
        ) -> tuple[float, float]:
            if self.has_terminals:
                result[:] = 0.0
            for phase, look_ahead in zip(self.phases, ahead, strict=True):
                whole = len(phase.states) == len(result)
                result[slice(None) if whole else phase.states] = look_ahead(
                    vector, Shift(origin, self.discount)
                )
            if len(total):
                total += result
            return float(result.min()), float(result.max())

        return sweep

    def solve_policy(self, choice: Indices, damping: float, rhs: Floats, goal: Goal) -> Solved:
        # With the rows there is a preconditioner, which a chain that mixes slowly needs.
        if self._policy_entries <= _MAX_POLICY_ENTRIES:
            return StoredOperator.solve_policy(*self._stored_policy(choice), damping, rhs, goal)
        sweep = self.policy_sweep(choice)
        row_sum = None if self.has_terminals else self.discount
        return solve_by_products(sweep, row_sum, damping, rhs, goal)

    def with_discount(self, discount: float) -> Self:
        twin = copy(self)
        twin.discount, twin._last_policy = discount, None
        return twin

    def following(self, policy: Policy, step: int) -> BellmanOperator:
        return _PolicyOperator(self.at_step(step), policy.actions_at(step))

    @property
    def choice_type(self) -> np.dtype[Any]:
        return action_type(self._model)

    def recorded(self, choice: Indices) -> Integers:
        if self._staging.codes_are_actions and not self.has_terminals:
            actions = choice.astype(self.choice_type)
        else:
            actions = np.full(len(choice), -1, self.choice_type)
            for phase in self.phases:
                actions[phase.states] = self._actions(phase, choice)
        # Where nothing helps, the first action is taken.
        hopeless = NO_CODES if self._hopeless is None else np.flatnonzero(self._hopeless)
        for some, lists in listed_in_chunks(self._implicit, hopeless, self.step):
            actions[hopeless[some]] = lists.firsts()
        return actions


class _PolicyOperator(StagedOperator):
    """That of one action in each state."""

    def __init__(self, whole: StagedOperator, actions: Integers) -> None:
        self.__dict__.update(whole.__dict__)
        self._taken = actions

    @property
    def backup_work(self) -> float:
        return 1.0

    def _actions(self, phase: Phase, choice: Indices | None = None) -> Integers:
        return self._taken.take(phase.states)

    def _best(
        self, phase: Phase, values: Floats, shift: Shift, preference: Preference
    ) -> tuple[Phase, Buffer]:
        found = self.engine.following(phase, self._actions(phase), True)(values, shift)
        cell = np.arange(len(found), dtype=np.uint32)
        return phase._replace(cell=cell, reward=NOTHING), Buffer(found, NO_CODES)

    def recorded(self, choice: Indices) -> Integers:
        return self._taken
