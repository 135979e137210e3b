"""Q-values and ties, asked for by states, so that no model need hold them for every pair."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from mdpsolve.model.transitions import ActionLists
from mdpsolve.numerics.arrays import Floats, Indices, Integers, Mask, pointers


class PairValues(NamedTuple):
    """Each pair's Q-value, whether the bounds leave it a chance of being optimal, and its bound."""

    q: Floats
    tied: Mask
    error_bounds: Floats | float = np.inf


class PairTable(NamedTuple):
    """Likewise, for the pairs of some states. The kth owns first_pair[k]:first_pair[k+1]."""

    first_pair: Indices
    action: Integers
    q: Floats
    tied: Mask
    error_bounds: Floats

    @property
    def lists(self) -> ActionLists:
        return ActionLists(self.first_pair, self.action)

    def take(self, states: Integers) -> PairTable:
        """The table of these of its states."""
        lists, pairs = self.lists.take(states)
        return PairTable(*lists, self.q[pairs], self.tied[pairs], self.error_bounds[pairs])


class PairSource(Protocol):
    def table(self, states: Integers) -> PairTable:
        """Every allowed pair of these rising states. A chosen pair is always tied."""

    def may_tie(self) -> Mask:
        """At least the states with several tied pairs. Reports count these as the ties."""


class HeldPairValues(NamedTuple):
    """The source whose arrays are whole."""

    lists: ActionLists
    values: PairValues

    def table(self, states: Integers) -> PairTable:
        q, tied, bounds = self.values
        return PairTable(*self.lists, q, tied, np.broadcast_to(bounds, len(q))).take(states)

    def may_tie(self) -> Mask:
        return np.diff(pointers(self.values.tied)[self.lists.first_pair]) > 1
