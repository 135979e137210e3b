"""Independent jobs on MPI ranks: the executor that `--jobs` stands for under a launcher."""

import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from queue import SimpleQueue
from time import sleep
from typing import Any, NamedTuple, TypeVar

from mdpsolve.numerics.threads import limit_threads, thread_count
from mdpsolve.parallel.ranks import Ranks

Job = TypeVar("Job")
Result = TypeVar("Result")

# Rank 0's own job needs the interpreter more than its polling does.
_POLL_SECONDS = 0.001


class RankJobs(NamedTuple):
    """Each rank gets the next job when it is free. Rank 0 runs its own on a second thread."""

    ranks: Ranks
    workers: int

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
        if not jobs:
            return
        ranks, count = self.ranks, min(self.workers, len(jobs))
        # Rank 0 works on a copy too, so that no result depends on where it was made.
        packed = pickle.dumps(function)
        inbox: SimpleQueue[Any] = SimpleQueue()
        outbox: SimpleQueue[Any] = SimpleQueue()
        own = (packed, inbox.get, outbox.put, thread_count())
        threading.Thread(target=_work, args=own, daemon=True).start()
        waiting = enumerate(jobs)
        finished: dict[int, Any] = {}

        def assign(rank: int) -> None:
            (partial(ranks.send, rank) if rank else inbox.put)(next(waiting, None))

        def collect() -> bool:
            rank = ranks.sender() if outbox.empty() else 0
            if rank is None:
                sleep(_POLL_SECONDS)
                return False
            position, finished[position] = ranks.receive(rank) if rank else outbox.get()
            assign(rank)
            return True

        def result_of(position: int) -> Any:
            while position not in finished:
                ranks.wait(collect)
            if isinstance(result := finished.pop(position), BaseException):
                raise result
            return result

        with ranks.dispatched(partial(_serve, packed), count):
            for rank in range(count):
                assign(rank)
            yield from map(result_of, range(len(jobs) - 1))
            last = result_of(len(jobs) - 1)
        yield last


def _serve(packed: bytes, ranks: Ranks) -> None:
    _work(packed, partial(ranks.receive, 0), partial(ranks.send, 0), thread_count())


def _work(
    packed: bytes, take: Callable[[], Any], give: Callable[[Any], None], threads: int
) -> None:
    function = None
    with limit_threads(threads):
        for position, job in iter(take, None):
            try:
                function = function or pickle.loads(packed)
                result = function(job)
            except Exception as error:
                result = error
            give((position, result))
