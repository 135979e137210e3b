"""The Bellman operator of a stored matrix, with a sparse row for each pair."""

from __future__ import annotations

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from mdpsolve.model.policy import Policy
from mdpsolve.numerics import backup as kernels
from mdpsolve.numerics.arrays import NOTHING, ROUNDOFF, Floats, Indices, Mask, pointers
from mdpsolve.numerics.backup import Shortcuts
from mdpsolve.numerics.communicator import Size
from mdpsolve.numerics.components import closer_order
from mdpsolve.numerics.linear import ChainSolver, Goal, Solved
from mdpsolve.numerics.policy_rows import Held, hold_rows, make_slots, room_to_hold
from mdpsolve.numerics.quotient import renumber
from mdpsolve.numerics.rows import Chain, Rows
from mdpsolve.numerics.shared_rows import SharedRows, shared_rows
from mdpsolve.numerics.threads import Span, split, spread
from mdpsolve.operators.action_elimination import ActionGaps
from mdpsolve.operators.base import MAX_VALUE, TOO_LARGE, Backup, BellmanOperator, PolicySweep
from mdpsolve.support.errors import InputError

# Keeping action gaps costs about as much as reading four entries a pair, and they do not last
# while more than a tenth of the choices switch.
_MIN_WIDTH_FOR_GAPS, _FEW_SWITCHES = 4.5, 0.1
# Below this size, a block is solved quickly in any order.
_LARGE_BLOCK = 1000
# The cached properties, by what they depend on.
_OF_REWARDS = ("_relative_error", "_largest_reward_error")
_OF_MOVES = ("graph", "has_terminals", "_spans", "_chain_spans", "_slots", "_shared", "_held")


class StoredOperator(BellmanOperator):
    _exhaustive: bool

    def __init__(self, rows: Rows, discount: float, rounding: float = 0.0) -> None:
        self.discount, self._solver = discount, ChainSolver()
        self.hold(rows, rounding)
        self.restart()

    def hold(self, rows: Rows, rounding: float, same_moves: bool = False) -> None:
        """Take other rows. With the `same_moves`, only their rewards are new."""
        self.pairs = self.matrix = self._rows = self._own_rows = rows
        self.reward, self.reward_error, self.rounding = rows.reward, rows.reward_errors(), rounding
        self.size = Size(rows.state_count, rows.pair_count, rows.entry_count)
        # The same operator with neighbouring states numbered closely, once that is seen to matter.
        self._renumbered: tuple[Indices, StoredOperator] | None = None
        self._order_known = False
        for name in _OF_REWARDS if same_moves else _OF_REWARDS + _OF_MOVES:
            vars(self).pop(name, None)
        # New moves may serve for a single backup, which does not repay a search for shortcuts.
        self.restart(self._exhaustive if same_moves else True)

    def restart(self, exhaustive: bool = False) -> None:
        self._exhaustive, self._just_held, self._backups = exhaustive, False, 0
        self._gaps: ActionGaps | None = None

    def back_up(
        self, values: Floats, result: Floats, choice: Indices, margin: float, *, as_residual: bool
    ) -> Backup:
        self.comm.exchange(values)
        shortcuts = Shortcuts() if self._exhaustive else self._shortcuts(values, choice, margin)
        job = kernels.Job(values, self.discount, as_residual, margin, result, choice)
        reports = spread(kernels.back_up, self._spans, self._rows, shortcuts, job)
        lows, highs, leasts, mosts, switches = zip(*reports, strict=True)
        fall, high, depth, most = self.comm.max(-min(lows), max(highs), -min(leasts), max(mosts))
        low, high = (min(-fall, 0.0), max(high, 0.0)) if self.has_terminals else (-fall, high)
        found = Backup(low, high, -depth, most, int(self.comm.sum(sum(switches))[0]), 0.0)
        if not abs(low) + abs(high) + found.magnitude < MAX_VALUE:
            raise InputError(*TOO_LARGE)
        self._last = found._replace(rounding_error=self._rounding_error(found, margin, as_residual))
        self._just_held, self._backups = False, self._backups + 1
        return self._last

    def back_up_in_place(self, values: Floats, gains: Floats, backwards: bool = False) -> None:
        if self._renumbered is None:
            self.comm.exchange(values)
            kernels.back_up_in_place(backwards, self._rows, values, self.discount, gains)
            return
        order, twin = self._renumbered
        moved = values[order]
        twin.back_up_in_place(moved, gains[order] if len(gains) else gains, backwards)
        values[order] = moved

    def policy_sweep(self, choice: Indices) -> PolicySweep:
        chain = self._chain(choice)

        def sweep(
            vector: Floats, origin: float, result: Floats, total: Floats
        ) -> tuple[float, float]:
            self.comm.exchange(vector)
            given = (chain, vector, self.discount, origin, not self._held.copies, result, total)
            lows, highs = zip(*spread(kernels.apply_chain, self._chain_spans, *given), strict=True)
            fall, high = self.comm.max(-min(lows), max(highs))
            return -fall, high

        return sweep

    def solve_policy(self, choice: Indices, damping: float, rhs: Floats, goal: Goal) -> Solved:
        if self._renumbered is not None:
            order, twin = self._renumbered
            solved = twin.solve_policy(choice[order], damping, rhs[order], goal)
            solved.solution[order] = solved.solution.copy()
            return solved
        leak = np.full(len(rhs), (1 - self.discount) + damping)
        if self.has_terminals:
            leak[self.terminal] = 1.0
        solved = self._solver.solve(self._chain(choice), self.discount, leak, rhs, goal)
        if not self._order_known and solved.largest_block >= _LARGE_BLOCK:
            self._renumber()
        return solved

    def advantages(self, values: Floats) -> tuple[Floats, Floats]:
        advantage, error = np.empty(len(self.reward)), np.empty(len(self.reward))
        self.comm.exchange(values)
        given = (self._rows, values, self.discount, self.rounding, advantage, error)
        spread(kernels.advantages, self._spans, *given)
        if len(self._rows.reward_error):
            error += self.reward_error
        return advantage, error

    def action_values(self, values: Floats, errors: Floats) -> tuple[Floats, Floats]:
        sizes = np.where(np.isfinite(values), np.abs(values), 0.0)
        with np.errstate(invalid="ignore"):
            q = self.reward + self._expectations(values)
        # An action that risks both infinities counts as the worse.
        q[np.isnan(q)] = -np.inf
        error = self._expectations(errors + self._relative_error * sizes)
        error += self._relative_error * (np.abs(self.reward) + error) + self.reward_error
        return q, np.where(np.isinf(q), 0.0, error)

    def granularity(self, values: Floats) -> Floats:
        sizes = np.empty(len(self.reward))
        self.comm.exchange(values)
        given = (self._rows, values, self.discount, sizes)
        spread(kernels.moving_sizes, self._spans, *given)
        sizes *= ROUNDOFF
        return sizes

    def with_rewards(self, reward: Floats, kept: Mask | None = None) -> StoredOperator:
        rows = self._rows.with_rewards(reward)
        return self.with_matrix(rows if kept is None else rows.keep(kept))

    def with_matrix(self, matrix: Rows) -> StoredOperator:
        return StoredOperator(matrix, self.discount, self.rounding)

    def with_discount(self, discount: float) -> Self:
        # What is known of the rows holds under any discount, and takes a few backups to find.
        _ = self._shared
        twin = copy(self)
        twin.discount, twin._renumbered, twin._order_known = discount, None, False
        twin.restart()
        return twin

    def following(self, policy: Policy, step: int) -> StoredOperator:
        pairs = policy.pairs_at(step)
        return self.with_matrix(self._rows.take(pointers(pairs >= 0), pairs[pairs >= 0]))

    @cached_property
    def has_terminals(self) -> bool:
        return bool(self.comm.max(bool(self._own_rows.terminal().any()))[0])

    @cached_property
    def _spans(self) -> list[Span]:
        """A range of states for each thread."""
        return split(self._own_rows.first_pair, self._rows.entry_count)

    @cached_property
    def _chain_spans(self) -> list[Span]:
        """Likewise, for work on the chosen rows."""
        slots, own = self._slots[0], self._own_rows.state_count
        return split(slots[: own + 1], int(slots[-1]) + 2 * own)

    @cached_property
    def _slots(self) -> tuple[Indices, int]:
        return make_slots(self._rows)

    @cached_property
    def _relative_error(self) -> float:
        """Of a row's sum: the model's own, one rounding for each entry, and six for the rest."""
        return self.rounding + (self.comm.max(self._slots[1])[0] + 6) * ROUNDOFF

    @cached_property
    def _largest_reward_error(self) -> float:
        return self.comm.max(float(self._rows.reward_error.max(initial=0.0)))[0]

    @cached_property
    def _shared(self) -> SharedRows | None:
        return shared_rows(self._rows)

    @cached_property
    def _held(self) -> Held:
        return room_to_hold(self._rows, self._slots[0])

    def _chain(self, choice: Indices) -> Chain:
        """The chosen rows: copied close together, for speed, unless that takes too much memory."""
        spread(hold_rows, self._chain_spans, self._rows, choice, self._held)
        self._just_held = True
        return self._held.chain

    def _expectations(self, numbers: Floats) -> Floats:
        """For each pair, the discounted mean of these numbers over its next states."""
        rows, means = self._rows, np.zeros(len(self.reward))
        if self.discount:
            every = Chain(rows.first_entry[:-1], rows.first_entry[1:], *rows[2:4])
            self.comm.exchange(numbers)
            given = (every, numbers, self.discount, 0.0, False, means, NOTHING)
            spread(kernels.apply_chain, split(rows.first_entry), *given)
        return means

    def _rounding_error(self, found: Backup, margin: float, as_residual: bool) -> float:
        """A pair that matters has a reward of at most the residual, range and decay of V."""
        residual = found.largest_residual + margin
        size = found.magnitude + residual
        extent = found.most - found.least + 2 * residual if as_residual else 2 * size
        terms = residual + 2 * extent + 2 * (1 - self.discount) * size
        return self._relative_error * terms + 6 * ROUNDOFF * size + self._largest_reward_error

    def _shortcuts(self, values: Floats, choice: Indices, margin: float) -> Shortcuts:
        rows = self._rows
        if not self._backups and not values.any():
            return Shortcuts(all_zero=True)
        if shared := self._shared:
            means, origin = np.empty(len(shared.distinct.begin)), float(values[0])
            given = (shared.distinct, values, self.discount, origin, False, means, NOTHING)
            spread(kernels.apply_chain, shared.spans, *given)
            means += self.discount * origin
            return Shortcuts(shared_row=shared.row_of_pair, shared_mean=means)
        if self._gaps is None:
            wide = rows.entry_count >= _MIN_WIDTH_FOR_GAPS * rows.pair_count
            calm = self._backups > 1 and self._last.switched <= _FEW_SWITCHES * self.size.states
            if not (wide and calm and rows.pair_count >= 2 * len(values)):
                return Shortcuts()
            self._gaps = ActionGaps(values)
        gaps = self._gaps
        gaps.follow(values, self.discount, self._relative_error, self._last)
        found = Shortcuts(gaps=gaps.gaps, movement=gaps.movement, safe=gaps.threshold(margin))
        if found.safe == np.inf:
            return found
        return found._replace(chosen=self._held.chain if self._just_held else self._chain(choice))

    def _renumber(self) -> None:
        """Sweeps in place, and the preconditioner, need neighbours to have near numbers."""
        self._order_known = True
        if (order := closer_order(self._rows)) is not None:
            twin = StoredOperator(renumber(self._rows, order)[0], self.discount)
            twin._order_known, self._renumbered = True, (order, twin)
