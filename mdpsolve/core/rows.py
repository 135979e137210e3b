"""The one storage form: a sparse row for each allowed (state, action) pair."""

from __future__ import annotations

from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdpsolve.core.jit import kernel, unsigned
from mdpsolve.core.threads import split, spread
from mdpsolve.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Item = TypeVar("Item", bound=np.generic)

# The relative error of one float64 operation.
ROUNDOFF = 2.0**-53
# Probabilities that sum to within this of 1 are rescaled; others are refused.
SUM_TOLERANCE = 1e-5
MOST_ENTRIES = 2**32 - 2
NOTHING: Floats = np.zeros(0)


class Chain(NamedTuple):
    """One row for each state: entries begin[s]:end[s], in arrays that may hold others too."""

    begin: Indices
    end: Indices
    successor: Indices
    probability: Floats


class PairIndex:
    """Which pairs are whose: state s owns pairs first_pair[s]:first_pair[s+1].

    A state without pairs is terminal. A `choice` counts each state's pairs from 0.
    """

    first_pair: Indices

    @property
    def state_count(self) -> int:
        return len(self.first_pair) - 1

    @property
    def pair_count(self) -> int:
        return int(self.first_pair[-1])

    def terminal(self) -> Mask:
        """Which states have no pairs."""
        mask: Mask = self.first_pair[1:] == self.first_pair[:-1]
        return mask

    def pairs_of(self, state: int) -> range:
        return range(self.first_pair[state], self.first_pair[state + 1])

    def pairs_of_each(self, states: Integers) -> tuple[Integers, Indices]:
        """These states' pairs end to end, and where each state's begin among them."""
        first = self.first_pair[states]
        counts = self.first_pair[1:][states] - first
        return ranges(first, counts), pointers(counts)

    def pair_state(self) -> Indices:
        """The state of each pair."""
        return owners(self.first_pair)

    def chosen_pairs(self, choice: Indices) -> NDArray[np.int64]:
        """Each state's pair number `choice`, counted among all pairs; -1 if terminal."""
        pairs = np.add(self.first_pair[:-1], choice, dtype=np.int64)
        pairs[self.terminal()] = -1
        return pairs

    def taken(self, choice: Indices) -> Mask:
        """Which pairs are their state's pair number `choice`."""
        taken = np.zeros(self.pair_count + 1, np.bool_)
        taken[self.chosen_pairs(choice)] = True
        return taken[:-1]

    def best_of_state(self, numbers: Floats) -> Floats:
        """For each pair, the greatest of these numbers among its state's pairs."""
        acting, best = ~self.terminal(), np.zeros(self.state_count)
        best[acting] = np.maximum.reduceat(numbers, self.first_pair[:-1][acting].astype(np.int64))
        return self.by_pair(best)

    def best_pairs(self, numbers: Floats) -> NDArray[np.int64]:
        """Each state's first pair with the greatest of these numbers; -1 if terminal."""
        best = numbers == self.best_of_state(numbers)
        return self.chosen_pairs(self.first_choice(best, np.zeros(self.state_count, np.uint32)))

    def first_choice(self, wanted: Mask, otherwise: Indices) -> Indices:
        """The number of each state's first wanted pair."""
        choice = otherwise.copy()
        _find_first(self.first_pair, wanted, choice)
        return choice

    def by_pair(self, by_state: NDArray[Item]) -> NDArray[Item]:
        """Each state's item, once for each of its pairs."""
        return np.repeat(by_state, np.diff(self.first_pair))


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
        if np.size(successor) > MOST_ENTRIES:
            raise InputError(
                f"the model has {np.size(successor):,} transitions; one process holds at most "
                f"{MOST_ENTRIES:,}"
            )
        return cls(
            as_indices(first_pair),
            as_indices(first_entry),
            as_indices(successor),
            as_floats(probability),
            as_floats(reward),
        )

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
        begin, end = self.first_entry[:-1].copy(), self.first_entry[1:].copy()
        begin[pairs] = self.entry_count + np.arange(len(dead))
        end[pairs] = begin[pairs] + 1
        successor = np.append(self.successor, as_indices(dead))
        probability = np.append(self.probability, np.ones(len(dead)))
        chain = Chain(begin[kept], end[kept], successor, probability)
        return self._gathered(pointers(kept)[self.first_pair], np.flatnonzero(kept), chain), kept

    def entries_of(self, pair: int) -> slice:
        return slice(int(self.first_entry[pair]), int(self.first_entry[pair + 1]))

    def keep(self, kept: Mask) -> Rows:
        """These pairs alone. A state that keeps none becomes terminal."""
        return self.take(pointers(kept)[self.first_pair], np.flatnonzero(kept))

    def take(self, first_pair: Indices, pairs: Integers) -> Rows:
        """These pairs in this order, grouped into states anew."""
        ends = self.first_entry
        chain = Chain(ends[pairs], ends[1:][pairs], self.successor, self.probability)
        return self._gathered(first_pair, pairs, chain)

    def _gathered(self, first_pair: Indices, pairs: Integers, chain: Chain) -> Rows:
        """The rewards of these pairs, with the chain's rows as their own."""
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
        chance = as_floats(np.bincount(which, self.probability))
        return self._replace(first_entry=ends, successor=key.astype(np.uint32), probability=chance)

    def as_scipy(self) -> Any:
        """The probabilities as a SciPy sparse array, with a row for each pair."""
        from scipy.sparse import csr_array

        arrays = (self.probability, self.successor, self.first_entry)
        return csr_array(arrays, (self.pair_count, self.state_count), copy=True)

    def follow(self, choice: Indices) -> Chain:
        """The chain of taking each state's pair number `choice`. Terminal rows are empty."""
        begin, end = np.empty_like(choice), np.empty_like(choice)
        _locate(self.first_pair, self.first_entry, choice, begin, end)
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


@kernel
def _locate(
    first_pair: Indices, first_entry: Indices, choice: Indices, begin: Indices, end: Indices
) -> None:
    for state in range(len(choice)):
        pair = first_pair[state] + choice[state]
        begin[state] = first_entry[pair]
        end[state] = first_entry[pair + 1] if pair < first_pair[state + 1] else first_entry[pair]


@kernel
def _find_first(first_pair: Indices, wanted: Mask, choice: Indices) -> None:
    for state in range(len(choice)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if wanted[pair]:
                choice[state] = pair - first_pair[state]
                break


def as_indices(values: ArrayLike) -> Indices:
    array = np.asarray(values)
    return np.require(
        array.view(np.uint32) if array.dtype == np.int32 else array, np.uint32, ["C", "A"]
    )


def as_floats(values: ArrayLike) -> Floats:
    return np.require(values, np.float64, ["C", "A", "E"])


def pointers(counts: NDArray[Any]) -> Indices:
    """Where each group begins, and the last one ends, given the groups' sizes."""
    result = np.zeros(len(counts) + 1, np.uint32)
    np.cumsum(counts, dtype=np.uint32, out=result[1:])
    return result


def owners(pointer: Integers) -> Indices:
    """The group of each item, given where the groups begin."""
    return np.repeat(np.arange(len(pointer) - 1, dtype=np.uint32), np.diff(pointer))


def ranges(starts: Integers, counts: Integers) -> Integers:
    """start, start + 1, ... for `count` steps, for each start in turn."""
    counts = counts.astype(np.int64, copy=False)
    result = np.repeat(starts.astype(np.int64, copy=False) - (np.cumsum(counts) - counts), counts)
    result += np.arange(len(result))
    return result


def denoised(means: Floats, sizes: Floats, rounding: float | Floats) -> tuple[Floats, Floats]:
    """Means whose terms add up to `sizes` in size, and the error that cancelling leaves in each.

    A fair bet pays exactly nothing: a trace of rounding must not pass for a loop that pays.
    """
    with np.errstate(invalid="ignore"):
        noise = np.where(np.isinf(means), 0.0, rounding * (sizes - np.abs(means)))
    return np.where(np.abs(means) < noise, 0.0, means), 2 * noise
