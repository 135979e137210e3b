"""Running independent jobs side by side."""

from __future__ import annotations

import logging
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from mdpsolve.numerics.threads import limit_threads, thread_count
from mdpsolve.parallel.launch import led_ranks
from mdpsolve.support.errors import InputError
from mdpsolve.support.signals import interrupts_deferred, on_interrupt

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Job = TypeVar("Job")
Result = TypeVar("Result")

# A forked worker starts at once, and shares its parent's model and loaded kernels.
FORKS = sys.platform == "linux"


class Lost(NamedTuple):
    """In place of the result of a job whose process ended without one."""

    cause: str


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many jobs run at once."""

    def map(
        self, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[Result | Lost]:
        """Each job's result, in order. What a job raises is raised here."""


def executor_for(jobs: int | Executor | None) -> Executor:
    """An executor for this many jobs at once; by default, one for each core, or MPI rank."""
    if (ranks := led_ranks()) and isinstance(jobs, int | None) and jobs != 1:
        from mdpsolve.parallel.jobs import RankJobs

        return RankJobs(ranks, min(jobs or ranks.size, ranks.size))
    if jobs is None:
        # Elsewhere a worker imports the caller's script afresh, which only the caller may choose.
        jobs = thread_count() if FORKS else 1
    if not isinstance(jobs, int):
        return jobs
    if jobs < 1:
        raise InputError(f"jobs is {jobs}", "give 1 or more")
    return Serial() if jobs == 1 else Processes(jobs)


class Serial:
    workers = 1

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
        return map(function, jobs)


class Threads(NamedTuple):
    """For jobs that spend their time in kernels, and so need no processes.

    A thread cannot be killed, so `wind_up` must make the jobs end soon. Ctrl-C calls it, and the
    results are then whatever the jobs return.
    """

    workers: int
    wind_up: Callable[[], None]

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
        from concurrent.futures import ThreadPoolExecutor

        # A KeyboardInterrupt inside the pool could leave one of its locks held for ever.
        with on_interrupt(self.wind_up), ThreadPoolExecutor(self.workers) as pool:
            try:
                return iter(list(pool.map(function, jobs)))
            except BaseException:
                self.wind_up()
                raise


class Processes(NamedTuple):
    """Worker processes that share out the cores.

    A job whose worker dies, or that has run for `patience` seconds, is lost by itself. That is why
    this is no library's pool: ProcessPoolExecutor then fails every job, and multiprocessing.Pool
    waits for ever. They also pickle the function for each job, where a fork shares its model.
    """

    workers: int
    patience: float | None = None

    def map(
        self, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[Result | Lost]:
        from multiprocessing.connection import wait

        threads = max(thread_count() // max(min(self.workers, len(jobs)), 1), 1)
        waiting = list(reversed(range(len(jobs))))
        workers: list[_Worker] = []
        finished: dict[int, Any] = {}
        try:
            for position in range(len(jobs)):
                while position not in finished:
                    while waiting and len(workers) < self.workers:
                        # Until it ignores Ctrl-C, a new worker has its parent's handler.
                        with interrupts_deferred():
                            workers.append(_Worker(function, jobs, threads))
                        workers[-1].assign(waiting.pop())
                    ready = wait([worker.connection for worker in workers], self.patience and 0.05)
                    for worker in [each for each in workers if each.is_due(ready, self.patience)]:
                        finished[worker.job] = result = worker.collect()
                        if waiting and not isinstance(result, Lost):
                            worker.assign(waiting.pop())
                        else:
                            workers.remove(worker)
                            worker.dismiss()
                if isinstance(result := finished.pop(position), Exception):
                    raise result
                yield result
        finally:
            for worker in workers:
                worker.dismiss()


class _Worker:
    def __init__(self, function: Callable[[Any], Any], jobs: Sequence[Any], threads: int) -> None:
        from multiprocessing import get_context

        context: Any = get_context("fork" if FORKS else "spawn")
        self.connection, other_end = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(other_end, self.connection, function, jobs, threads), daemon=True
        )
        self._process.start()
        other_end.close()

    def assign(self, job: int) -> None:
        self.job, self._began = job, monotonic()
        self.connection.send(job)

    def is_due(self, ready: Sequence[object], patience: float | None) -> bool:
        return self.connection in ready or (
            patience is not None and monotonic() - self._began > patience
        )

    def collect(self) -> Any:
        try:
            return self.connection.recv() if self.connection.poll() else Lost("it ran out of time")
        except (EOFError, OSError):
            return Lost("its process was killed, perhaps for lack of memory")

    def dismiss(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _serve(
    connection: Connection,
    other_end: Connection,
    function: Callable[[Any], Any],
    jobs: Sequence[Any],
    threads: int,
) -> None:
    other_end.close()  # so that the parent's death ends the connection
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    with limit_threads(threads), suppress(EOFError, OSError):
        while True:
            job = jobs[connection.recv()]
            try:
                result = function(job)
            except Exception as error:
                result = error
            connection.send(result)
