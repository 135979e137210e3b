"""Where the ranks get their rows from: each builds them, reads them, or is sent them."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpsolve.formats.loading import Overrides
from mdpsolve.model.model import Model
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.numerics.rows import Rows
from mdpsolve.spec.form import Form, Part
from mdpsolve.spec.reader import Draft
from mdpsolve.support.errors import InputError

# Run on a rank: its rows, and whatever RowSource.fault wants to know of them.
RowBuilder = Callable[[], tuple[Part, Any]]


class CannotPartition(InputError):
    """A file must be read whole, whether to solve it or to say what is wrong with it."""


class RowSource:
    """A model that rank 0 holds whole. In the subclasses, `model` has no rows."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def whole(self) -> Model:
        """The model with all its rows, for one rank to solve."""
        return self.model

    def offsets(self, parts: int) -> list[int]:
        """Where each of these many ranges of states begins, and the last ends. None is empty."""
        count = len(self.model.states)
        offsets = [0]
        for part, mark in enumerate(self._quantiles(np.arange(1, parts) / parts).tolist(), 1):
            offsets.append(min(max(mark, offsets[-1] + 1), count - (parts - part)))
        return [*offsets, count]

    def _quantiles(self, fractions: Floats) -> Integers:
        """The states before which these fractions of the work lie."""
        rows = self.model.rows
        return np.searchsorted(rows.first_entry[rows.first_pair], fractions * rows.entry_count)

    def builder(self, first: int, stop: int) -> RowBuilder:
        """What is sent to the rank that owns these states."""
        rows, model = self.model.rows, self.model
        begin, end = rows.first_pair[[first, stop]]
        low, high = rows.first_entry[[begin, end]]
        share = Rows(
            rows.first_pair[first : stop + 1] - begin,
            rows.first_entry[begin : end + 1] - low,
            rows.successor[low:high],
            rows.probability[low:high],
            rows.reward[begin:end],
            rows.reward_error[begin:end],
        )
        return partial(_sent, Part(share, model.pair_action[begin:end], model.rounding))

    def fault(self, reports: list[Any]) -> InputError | None:
        """What is wrong, if the ranks' reports on their rows do not add up."""
        return None

    def shown(self, part: Part, used: Mask) -> Model:
        """The model with only these pairs. `used` marks the actions that any pair had."""
        return replace(self.model, **part.fields(), rules=None, unmerged=None)


def _sent(part: Part) -> tuple[Part, None]:
    return part._replace(rows=part.rows._replace(successor=part.rows.successor.copy())), None


class SpecSource(RowSource):
    """Rules or a grid. Ranks are sent the checked form, so they need not see its files."""

    def __init__(self, draft: Draft, overrides: Overrides) -> None:
        self._draft, self._overrides = draft, overrides
        self._form = copy(draft.form)
        self._form.terminal_value = np.zeros(0)
        nothing = without_transitions(
            np.zeros(len(draft.form.states) + 1, np.uint32), np.zeros(0, np.int32)
        )
        self.model = self.shown(nothing, np.ones(len(draft.form.actions), bool))

    def whole(self) -> Model:
        return self._draft.model().posed(*self._overrides)

    def _quantiles(self, fractions: Floats) -> Integers:
        return self._form.marks(fractions)

    def builder(self, first: int, stop: int) -> RowBuilder:
        return partial(_built, self._form, first, stop)

    def shown(self, part: Part, used: Mask) -> Model:
        return self._draft.model(part, used).posed(*self._overrides)


def _built(form: Form, first: int, stop: int) -> tuple[Part, None]:
    return form.part(first, stop), None


def without_transitions(first_pair: Any, pair_action: Any, reward: float = 0.0) -> Part:
    """Rank 0's stand-in for rows that it never holds: pairs without entries, all with one reward.

    A report names actions by a Model's pairs and scales by its largest reward, and a Model cannot
    be made without Rows.
    """
    count = len(pair_action)
    ends, rewards = np.broadcast_to(np.uint32(0), count + 1), np.broadcast_to(reward, count)
    return Part(Rows(first_pair, ends, np.zeros(0, np.uint32), np.zeros(0), rewards), pair_action)
