"""MPI ranks that solve one model: each with a range of its states, or with a share of its work."""

import signal
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import Floats, Indices
from mdpsolve.numerics.communicator import Communicator
from mdpsolve.numerics.jit import kernel, unsigned
from mdpsolve.numerics.rows import Rows
from mdpsolve.parallel.ranks import Ranks
from mdpsolve.support.signals import handling

# Merged at a time, which bounds the room that MPI takes for it.
_ITEMS_AT_ONCE = 1 << 20


class _Together(Communicator):
    """Ranks that stop together."""

    def __init__(self, ranks: Ranks, communicator: Any) -> None:
        self._ranks, self._communicator, self._interrupted = ranks, communicator, False

    def _reduced(self, numbers: list[float], operation: Any) -> tuple[float, ...]:
        array = np.array(numbers, np.float64)
        self._ranks.wait(self._communicator.Iallreduce(MPI.IN_PLACE, array, operation).Test)
        return tuple(array.tolist())

    def agree(self, stop: bool) -> bool:
        stopping, interrupted = self._reduced([stop, self._interrupted], MPI.MAX)
        if interrupted:
            self._interrupted = False
            raise KeyboardInterrupt
        return bool(stopping)

    def interrupted_together(self) -> AbstractContextManager[None]:
        """Hold back Ctrl-C until the next `agree`, where every rank raises it."""

        def note(*_: object) -> None:
            self._interrupted = True

        return handling(signal.SIGINT, note)

    def broadcast(self, item: object) -> Any:
        return self._synchronized().bcast(item)

    def _synchronized(self) -> Any:
        return self._ranks.synchronized(self._communicator)


class SharingCommunicator(_Together):
    """Every rank has all the states and the same numbers, so those need no reducing."""

    def __init__(self, ranks: Ranks) -> None:
        super().__init__(ranks, ranks.world)

    def own_span(self, jobs: int) -> tuple[int, int]:
        rank, size = self._ranks.rank, self._ranks.size
        return jobs * rank // size, jobs * (rank + 1) // size

    def merge_by_max(self, *arrays: Any) -> None:
        communicator = self._synchronized()
        for array in arrays:
            for first in range(0, len(array), _ITEMS_AT_ONCE):
                some = array[first : first + _ITEMS_AT_ONCE]
                if some.dtype.kind == "f":
                    # Both mean ruled out, and the order of comparing would decide between them.
                    np.fmax(some, -np.inf, out=some)
                communicator.Allreduce(MPI.IN_PLACE, some, MPI.MAX)

    def everyones(self, item: object) -> list[Any]:
        """Every rank's item, on every rank."""
        return list(self._synchronized().allgather(item))

    def gather(self, item: object) -> list[Any]:
        """Rank 0's own item is the whole."""
        return [] if self._ranks.rank else [item]

    def scatter_states(self, by_state: Any) -> Any:
        return self.broadcast(by_state)


class MpiCommunicator(_Together):
    """Rank r of the communicator owns the states offsets[r]:offsets[r+1]."""

    def __init__(self, ranks: Ranks, communicator: Any, offsets: list[int]) -> None:
        super().__init__(ranks, communicator)
        self._offsets = offsets
        self._first, stop = offsets[communicator.rank : communicator.rank + 2]
        self.count = stop - self._first

    def connect(self, rows: Rows) -> Rows:
        """This rank's rows, renumbered in place and followed by their ghosts."""
        # Only the pages that hold a ghost take up memory.
        place = np.zeros(self._offsets[-1], np.uint32)
        _mark_ghosts(rows.successor, self._first, self.count, place)
        ghosts = np.flatnonzero(place).astype(np.uint32)
        place[ghosts] = self.count + np.arange(len(ghosts))
        _renumber(rows.successor, self._first, self.count, place)
        runs = np.searchsorted(ghosts, self._offsets).tolist()
        asked = self._synchronized().alltoall([ghosts[begin:end] for begin, end in pairwise(runs)])
        self._incoming = [
            (rank, slice(self.count + begin, self.count + end))
            for rank, (begin, end) in enumerate(pairwise(runs))
            if begin < end
        ]
        self._outgoing = [
            (rank, states.astype(np.intp) - self._first, np.empty(len(states)))
            for rank, states in enumerate(asked)
            if len(states)
        ]
        return rows._replace(first_pair=np.pad(rows.first_pair, (0, len(ghosts)), "edge"))

    def own_count(self, states: int) -> int:
        return self.count

    def exchange(self, numbers: Floats) -> None:
        comm = self._communicator
        requests = [comm.Irecv(numbers[ghosts], rank) for rank, ghosts in self._incoming]
        for rank, states, buffer in self._outgoing:
            requests.append(comm.Isend(numbers.take(states, out=buffer, mode="clip"), rank))
        self._ranks.wait(lambda: MPI.Request.Testall(requests))

    def max(self, *numbers: float) -> tuple[float, ...]:
        # Whether NaN is the greatest would depend on the order of comparing.
        return self._reduced([each if each == each else np.inf for each in numbers], MPI.MAX)

    def sum(self, *numbers: float) -> tuple[float, ...]:
        return self._reduced(list(numbers), MPI.SUM)

    def gather(self, item: object) -> list[Any]:
        return self._synchronized().gather(item) or []

    def scatter(self, items: list[Any] | None) -> Any:
        """This rank's own of rank 0's items."""
        return self._synchronized().scatter(items)

    def scatter_states(self, by_state: NDArray[Any] | None) -> Any:
        shares = [
            None if by_state is None else by_state[..., a:b] for a, b in pairwise(self._offsets)
        ]
        return self.scatter(shares)


@kernel
def _mark_ghosts(successor: Indices, first: int, count: int, place: Indices) -> None:
    for entry in range(unsigned(len(successor))):
        if not 0 <= int(successor[entry]) - first < count:
            place[successor[entry]] = 1


@kernel
def _renumber(successor: Indices, first: int, count: int, place: Indices) -> None:
    for entry in range(unsigned(len(successor))):
        own = int(successor[entry]) - first
        successor[entry] = own if 0 <= own < count else int(place[successor[entry]])
