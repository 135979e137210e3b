"""Values on their way to a fixed point, and what the last backup showed about them."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpsolve.core.backup import Job, Shortcuts, back_up, back_up_chain, weigh_pairs
from mdpsolve.core.components import Components
from mdpsolve.core.holding import Held, hold_rows, make_slots, room_to_hold
from mdpsolve.core.rows import NOTHING, ROUNDOFF, Chain, Floats, Indices, Integers, Rows
from mdpsolve.core.sharing import SharedRows, shared_rows
from mdpsolve.core.team import ALONE, Team
from mdpsolve.core.threads import Span, split, spread
from mdpsolve.errors import InputError

_NONE = np.zeros(0, np.uint32)
_NO_SHORTCUTS = Shortcuts(
    _NONE, NOTHING, NOTHING, 0.0, 0.0, Chain(_NONE, _NONE, _NONE, NOTHING), False
)
# Leads are kept for rows this wide, once no more than this share of the choices switch.
_LEAST_WIDTH_FOR_LEADS, _FEW_SWITCHES = 4.5, 0.1
# Skipping breaks the stream of reads, and pays only if this share of the states are skipped.
_MOST_SETTLED = 0.7
_SAMPLE = 211


class Problem(NamedTuple):
    """Rows and a discount. `rounding` is as in Model.

    `components`, if known, are those of these rows or of rows with more pairs. In a `team` of
    several, the rows are one member's share.
    """

    rows: Rows
    discount: float
    rounding: float = 0.0
    components: Components | None = None
    team: Team = ALONE

    def spans(self) -> list[Span]:
        """A range of states for each thread."""
        return split(self.team.own(self.rows).first_pair, self.rows.entry_count)

    def weigh(self, values: Floats) -> tuple[Floats, Floats]:
        """Each pair's Q(s, a) - V(s), and a bound on the error that all rounding leaves in it."""
        advantage, doubt = np.empty(self.rows.pair_count), np.empty(self.rows.pair_count)
        given = (self.rows, values, self.discount, self.rounding)
        spread(weigh_pairs, self.spans(), *given, advantage, doubt)
        if len(self.rows.reward_error):
            doubt += self.rows.reward_error
        return advantage, doubt


class Search:
    """Holds `values`, whose terminal entries never change. `improve` sets the other fields.

    For average reward, `groups` are the pointers of runs of states that share a gain. Changes are
    then measured from the middle of their group's range, which is kept in `gains`.
    """

    def __init__(self, problem: Problem, values: Floats, groups: Integers | None = None) -> None:
        self.problem, self.rows, self.discount = problem, problem.rows, problem.discount
        self.values, self.groups, self.gains = values, groups, NOTHING
        self.team, self.size = problem.team, problem.team.size(self.rows)
        self.change = np.zeros(len(values))
        self.choice = np.zeros(len(values), np.uint32)
        self.low = self.high = self.least = self.most = self.margin = 0.0
        self.switched = self.sweeps = 0
        self.take_shortcuts = True
        # At discount 1: the last choice whose values were solved for, which is known to end.
        self.ending: Indices | None = None
        self._spans = problem.spans()
        self._slots, widest = make_slots(self.rows)
        ends, width, self.reward_error = self.team.greatest(
            bool(self.team.own(self.rows).terminal().any()),
            widest,
            float(self.rows.reward_error.max(initial=0.0)),
        )
        self.has_terminals = bool(ends)
        self.relative_error = problem.rounding + (width + 6) * ROUNDOFF
        self._lead, self._previous, self._drift = NOTHING, NOTHING, 0.0
        self._backups, self._as_change, self._just_held = 0, True, False
        self.lows = self.highs = NOTHING

    def improve(self, margin: float = 0.0, as_change: bool = True) -> None:
        """Back up every state: `choice` is greedy to within `margin`, and `change` its TV - V."""
        self.team.refresh(self.values)
        job = Job(self.values, self.discount, as_change, margin, self.change, self.choice)
        reports = spread(back_up, self._spans, self.rows, self._shortcuts(margin), job)
        lows, highs, leasts, mosts, switches = zip(*reports, strict=True)
        fall, self.high, depth, self.most = self.team.greatest(
            -min(lows), max(highs), -min(leasts), max(mosts)
        )
        self.low, self.least, self.switched = -fall, -depth, int(self.team.total(sum(switches))[0])
        if self.has_terminals:
            self.low, self.high = min(self.low, 0.0), max(self.high, 0.0)
        self.margin, self._as_change, self._just_held = margin, as_change, False
        self._backups += 1
        self.sweeps += 1
        if not abs(self.low) + abs(self.high) + self.magnitude < 1e305:
            raise InputError("the values are too large for float64", "scale the rewards down")
        if self.groups is not None:
            self._centre(self.groups)

    def choose(self, choice: Indices, change: Floats) -> None:
        """Put other pairs in the place of the greedy ones, with their Q - V."""
        self.choice[:], self.change[:], self._just_held = choice, change, False
        self._lead[:] = 0.0

    def adopt(self, other: Search, order: Indices) -> None:
        """Take over the last backup of a search whose state order[s] is this one's state s."""
        self.values, self.change = other.values[order], other.change[order]
        self.choice, self.switched = other.choice[order], other.switched
        self.low, self.high = other.low, other.high

    @property
    def largest_change(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def magnitude(self) -> float:
        """The largest |TV|."""
        return max(abs(self.least), abs(self.most))

    @property
    def slack(self) -> float:
        """How far rounding, the model's own included, may have moved a state's backup.

        A pair that matters has a reward of at most |change| + the values' range + the decay.
        """
        change = self.largest_change + self.margin
        size = self.magnitude + change
        extent = self.most - self.least + 2 * change if self._as_change else 2 * size
        terms = change + 2 * extent + 2 * (1 - self.discount) * size
        return self.relative_error * terms + 6 * ROUNDOFF * size + self.reward_error

    @cached_property
    def shared(self) -> SharedRows | None:
        return shared_rows(self.rows)

    def chain(self) -> Chain:
        """The chosen rows: copied close together, for speed, unless that takes too much memory."""
        chain = self._held.chain
        copying = chain.successor is not self.rows.successor
        spread(hold_rows, self.chain_spans, self.rows, self.choice, self._held, copying)
        self._just_held = True
        return chain

    @cached_property
    def chain_spans(self) -> list[Span]:
        """A range of states for each thread that works on the chosen rows."""
        own = self._spans[-1][1]
        return split(self._slots[: own + 1], int(self._slots[-1]) + 2 * own)

    @cached_property
    def spare(self) -> Floats:
        """Room for a number for each state."""
        return np.empty_like(self.values)

    @cached_property
    def _held(self) -> Held:
        return room_to_hold(self.rows, self._slots)

    def _centre(self, groups: Integers) -> None:
        self.lows = np.minimum.reduceat(self.change, groups[:-1])
        self.highs = np.maximum.reduceat(self.change, groups[:-1]) + self.margin
        self.gains = np.repeat((self.lows + self.highs - self.margin) / 2, np.diff(groups))
        self.change -= self.gains

    def _shortcuts(self, margin: float) -> Shortcuts:
        rows, values = self.rows, self.values
        if not self.take_shortcuts:
            return _NO_SHORTCUTS
        if self._backups == 0 and not values.any():
            return _NO_SHORTCUTS._replace(blank=True)
        if shared := self.shared:
            means, origin = np.empty(len(shared.distinct.begin)), float(values[0])
            given = (shared.distinct, values, self.discount, origin, False, means, NOTHING)
            spread(back_up_chain, shared.spans, *given)
            means += self.discount * origin
            return _NO_SHORTCUTS._replace(shared_row=shared.row_of_pair, shared_mean=means)
        if self._lead is NOTHING:
            wide = rows.entry_count >= _LEAST_WIDTH_FOR_LEADS * rows.pair_count
            calm = self._backups > 1 and self.switched <= _FEW_SWITCHES * self.size.states
            if not (wide and calm and rows.pair_count >= 2 * len(values)):
                return _NO_SHORTCUTS
            self._lead, self._previous = np.zeros(len(values)), values.copy()
        self._add_drift()
        safe, chosen = self._drift + margin, _NO_SHORTCUTS.chosen
        if np.mean(self._lead[:: -(-len(values) // _SAMPLE)] > safe) < _MOST_SETTLED:
            safe = np.inf
        else:
            chosen = self._held.chain if self._just_held else self.chain()
        return _NO_SHORTCUTS._replace(lead=self._lead, drift=self._drift, safe=safe, chosen=chosen)

    def _add_drift(self) -> None:
        """The most that the gap between two of a state's Q-values can have moved."""
        moved = np.subtract(self.values, self._previous, out=self._previous)
        least, most = float(moved.min()), float(moved.max())
        size = abs(least) + abs(most) + abs(self._drift) + self.magnitude + self.largest_change
        rounding = 8 * self.relative_error * size + 2 * self.slack
        self._drift += self.discount * (most - least) + rounding
        self._previous[:] = self.values
