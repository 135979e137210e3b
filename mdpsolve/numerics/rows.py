"""A stored matrix: a sparse row for each allowed (state, action) pair."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mdpsolve.numerics.arrays import (
    MAX_ENTRIES,
    NOTHING,
    Floats,
    Indices,
    Integers,
    Mask,
    as_floats,
    as_indices,
    owners,
    pointers,
)
from mdpsolve.numerics.jit import kernel, unsigned
from mdpsolve.numerics.pairs import PairIndex
from mdpsolve.numerics.threads import split, spread
from mdpsolve.support.errors import InputError


class Chain(NamedTuple):
    """One row for each state: entries begin[s]:end[s], in arrays that may hold others too."""

    begin: Indices
    end: Indices
    successor: Indices
    probability: Floats


class _RowArrays(NamedTuple):
    first_pair: Indices
    first_entry: Indices
    successor: Indices
    probability: Floats
    reward: Floats
    # How far each reward may be off because its terms cancelled. Empty if none did.
    reward_error: Floats = NOTHING


class Rows(_RowArrays, PairIndex):
    """Pair k owns entries first_entry[k]:first_entry[k+1].

    A pair's probabilities are positive and sum to 1, up to rounding; its successors may come in any
    order, and may repeat. Rewards are always maximised. They are finite, but for the -inf of a dead
    end: see `without_ruled_out`.
    """

    @classmethod
    def of(
        cls,
        first_pair: ArrayLike,
        first_entry: ArrayLike,
        successor: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
    ) -> Self:
        """Rows in the types that kernels are compiled for, copying only what must be converted."""
        if np.size(successor) > MAX_ENTRIES:
            raise InputError(
                f"the model has {np.size(successor):,} transitions; one process holds at most "
                f"{MAX_ENTRIES:,}"
            )
        indices = as_indices(first_pair), as_indices(first_entry), as_indices(successor)
        return cls(*indices, as_floats(probability), as_floats(reward))

    @property
    def entry_count(self) -> int:
        return len(self.successor)

    def with_rewards(self, reward: Floats, error: Floats | float = 0.0) -> Rows:
        """These transitions under other rewards, each of which may be off by its `error`."""
        errors = as_floats(np.broadcast_to(error, reward.shape)) if np.any(error) else NOTHING
        return self._replace(reward=reward, reward_error=errors)

    def reward_errors(self) -> Floats:
        """`reward_error`, with an entry for each pair."""
        errors = self.reward_error
        return errors if len(errors) else np.broadcast_to(0.0, self.pair_count)

    def without_ruled_out(self) -> tuple[Rows, Mask]:
        """These rows without the pairs whose reward is -inf, and which pairs are kept.

        A state that has no other pair is a dead end. It keeps its first, which stays put.
        """
        kept = self.reward > -np.inf
        if kept.all():
            return self, kept
        dead = np.flatnonzero(~self.terminal() & (np.diff(pointers(kept)[self.first_pair]) == 0))
        pairs = self.first_pair[dead]
        kept[pairs] = True
        taken = np.flatnonzero(kept)
        taken[np.searchsorted(taken, pairs)] = self.pair_count + np.arange(len(dead))
        staying = self.extended(dead, self.reward[pairs], self.reward_errors()[pairs])
        return staying.take(pointers(kept)[self.first_pair], taken), kept

    def extended(self, successor: Integers, reward: Floats, error: Floats) -> Rows:
        """These pairs, then one that surely leads to each successor, for `take` to give a state."""
        ends = as_indices(self.entry_count + 1 + np.arange(len(successor)))
        return self._replace(
            first_entry=np.append(self.first_entry, ends),
            successor=np.append(self.successor, as_indices(successor)),
            probability=np.append(self.probability, np.ones(len(successor))),
        ).with_rewards(np.append(self.reward, reward), np.append(self.reward_errors(), error))

    def entries_of(self, pair: int) -> slice:
        return slice(int(self.first_entry[pair]), int(self.first_entry[pair + 1]))

    def keep(self, kept: Mask) -> Rows:
        """These pairs alone. A state that keeps none becomes terminal."""
        return self.take(pointers(kept)[self.first_pair], np.flatnonzero(kept))

    def take(self, first_pair: Indices, pairs: Integers) -> Rows:
        """These pairs in this order, grouped into states anew."""
        ends = self.first_entry
        chain = Chain(ends[pairs], ends[1:][pairs], self.successor, self.probability)
        pointer = pointers(chain.end - chain.begin)
        successor, probability = np.empty(pointer[-1], np.uint32), np.empty(pointer[-1])
        spread(_copy_rows, split(pointer), chain, pointer, successor, probability)
        errors = self.reward_error[pairs] if len(self.reward_error) else NOTHING
        return Rows(first_pair, pointer, successor, probability, self.reward[pairs], errors)

    def merged(self) -> Rows:
        """These rows, with each one's successors rising and none repeated."""
        key = owners(self.first_entry).astype(np.uint64) << np.uint64(32) | self.successor
        if np.all(key[1:] > key[:-1]):
            return self
        key, which = np.unique(key, return_inverse=True)
        ends = pointers(np.bincount((key >> np.uint64(32)).astype(np.int64)))
        weight = as_floats(np.bincount(which, self.probability))
        return self._replace(first_entry=ends, successor=key.astype(np.uint32), probability=weight)

    def as_scipy(self) -> Any:
        """The probabilities as a SciPy sparse array, with a row for each pair."""
        from scipy.sparse import csr_array

        arrays = (self.probability, self.successor, self.first_entry)
        return csr_array(arrays, (self.pair_count, self.state_count), copy=True)

    def follow(self, choice: Indices) -> Chain:
        """The chain of taking each state's pair number `choice`. Terminal rows are empty."""
        pairs = np.add(self.first_pair[:-1], choice, dtype=np.intp)
        begin, end = self.first_entry[pairs], self.first_entry[pairs + ~self.terminal()]
        return Chain(begin, end, self.successor, self.probability)


@kernel
def _copy_rows(
    first: int, stop: int, chain: Chain, pointer: Indices, successor: Indices, probability: Floats
) -> None:
    begin, end, old_successor, old_probability = chain
    for row in range(first, stop):
        place = unsigned(pointer[row])
        for entry in range(begin[row], end[row]):
            successor[place], probability[place] = old_successor[entry], old_probability[entry]
            place += unsigned(1)
