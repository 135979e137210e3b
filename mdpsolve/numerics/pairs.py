"""The (state, action) pairs of a process, apart from where they lead."""

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Floats, Indices, Integers, Item, Mask, owners, pointers, ranges
from mdpsolve.numerics.jit import kernel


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

    def chosen_pairs(self, choice: Integers) -> NDArray[np.int64]:
        """Each state's pair number `choice`, counted among all pairs; -1 if terminal."""
        pairs = np.add(self.first_pair[:-1], choice, dtype=np.int64)
        pairs[self.terminal()] = -1
        return pairs

    def taken(self, choice: Integers) -> Mask:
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


@kernel
def _find_first(first_pair: Indices, wanted: Mask, choice: Indices) -> None:
    for state in range(len(choice)):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if wanted[pair]:
                choice[state] = pair - first_pair[state]
                break
