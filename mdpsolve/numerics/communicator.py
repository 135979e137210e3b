"""The ranks that solve one problem together. This is the plain case, of one rank.

Whatever steers a solver must be the same on every rank, so it passes through `max`, `sum` or
`agree`, and all ranks call these in the same order. `operators/distributed.py` explains ghosts.
"""

from typing import Any, NamedTuple

from mdpsolve.numerics.arrays import Floats


class Size(NamedTuple):
    states: int
    pairs: int
    entries: int


class Communicator:
    def own_count(self, states: int) -> int:
        """How many of this rank's states are not ghosts."""
        return states

    def own_span(self, jobs: int) -> tuple[int, int]:
        """This rank's share of some jobs that every rank could do."""
        return 0, jobs

    def merge_by_max(self, *arrays: Any) -> None:
        """Give each item of these arrays the greatest value that any rank has for it."""

    def exchange(self, numbers: Floats) -> None:
        """Give each ghost the number that its owner has for it."""

    def max(self, *numbers: float) -> tuple[float, ...]:
        """The greatest of each of these numbers among the ranks."""
        return numbers

    def sum(self, *numbers: float) -> tuple[float, ...]:
        """The sum of each of these numbers over the ranks."""
        return numbers

    def agree(self, stop: bool) -> bool:
        """Whether any rank wants to stop. This is also where all learn of a Ctrl-C."""
        return stop

    def gather(self, item: object) -> list[Any]:
        """On rank 0, every rank's item; elsewhere, none."""
        return [item]

    def broadcast(self, item: object) -> Any:
        """Rank 0's item, on every rank."""
        return item

    def scatter_states(self, by_state: Any) -> Any:
        """This rank's share of rank 0's array, whose last axis runs over all the states."""
        return by_state


SERIAL = Communicator()
