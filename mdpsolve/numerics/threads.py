"""Running a kernel over several ranges at once."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.resources import allowed_cores, usable_cores
from mdpsolve.support.activity import Activity, doing
from mdpsolve.support.signals import interrupts_deferred

Result = TypeVar("Result")
Span = tuple[int, int]

# Waking a thread costs as much as this many inner-loop steps.
_MIN_WORK_A_THREAD = 60_000
_MIN_NANOSECONDS_A_THREAD, _MAX_NANOSECONDS_A_SLICE = 100_000, 10_000_000
_MIN_NANOSECONDS_TO_SHOW = 5e8

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
_workers: list[threading.Thread] = []


def thread_count() -> int:
    """The threads that kernels may use here."""
    return _limit.get() or usable_cores()


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use this many threads inside the block. None keeps the present limit."""
    token = _limit.set(count or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def split(pointer: NDArray[np.integer[Any]], work: int | None = None) -> list[Span]:
    """A range of items for each thread worth using, where item i weighs pointer[i+1] - pointer[i].

    `work` is the number of inner-loop steps in all, if that is not the total weight.
    """
    first, last = int(pointer[0]), int(pointer[-1])
    parts = min(thread_count(), (last - first if work is None else work) // _MIN_WORK_A_THREAD)
    marks = [first + (last - first) * part // parts for part in range(1, parts)]
    cuts = np.searchsorted(pointer, np.array(marks, pointer.dtype)).tolist()
    return list(zip([0, *cuts], [*cuts, len(pointer) - 1], strict=True))


def spread(function: Callable[..., Result], spans: Sequence[Span], *args: Any) -> list[Result]:
    """`function(first, stop, *args)` for each span, all at once."""
    return together([partial(function, *span, *args) for span in spans])


def share(
    work: Callable[[int, int, int], object], first: int, stop: int, nanoseconds: float, threads: int
) -> None:
    """`work(begin, end, thread)` for slices of these jobs, each taken by the first thread free.

    The slices are short, given about how long all the work takes, so that Ctrl-C is soon noticed.
    """
    threads = max(1, min(threads, int(nanoseconds // _MIN_NANOSECONDS_A_THREAD)))
    count = max(nanoseconds / _MAX_NANOSECONDS_A_SLICE, 1 if threads == 1 else 4 * threads)
    size = max(1, math.ceil((stop - first) / count))
    waiting = iter(range(first, stop, size))

    def take_slices(thread: int) -> None:
        try:
            for begin in waiting:
                activity.done = (begin - first) / (stop - first)
                work(begin, min(begin + size, stop), thread)
        finally:
            # After a failure, leave nothing for the other threads.
            for _ in waiting:
                pass

    is_long = nanoseconds > _MIN_NANOSECONDS_TO_SHOW
    with doing() if is_long else nullcontext(Activity("")) as activity:
        together([partial(take_slices, thread) for thread in range(threads)])


def together(calls: Sequence[Callable[[], Result]]) -> list[Result]:
    """Make each call on a thread of its own. None outlives this, even after Ctrl-C."""
    if len(calls) == 1:
        return [calls[0]()]
    if len(_workers) < len(calls) - 1:
        _start_workers(len(calls) - 1)
    results: list[Any] = [None] * len(calls)
    failures: list[BaseException] = []
    finished: SimpleQueue[None] = SimpleQueue()
    running = [threading.Lock() for _ in calls]

    def run(position: int) -> None:
        with running[position]:
            try:
                if not failures:
                    results[position] = calls[position]()
            except BaseException as failure:
                failures.append(failure)
        finished.put(None)

    try:
        for position in range(1, len(calls)):
            _jobs.put(partial(run, position))
        results[0] = calls[0]()
        for _ in range(1, len(calls)):
            finished.get()
    except BaseException as failure:
        # After Ctrl-C no count of jobs sent or finished can be trusted. So call off those that
        # have not begun, and wait on the locks, which only a running job holds.
        failures.append(failure)
        with interrupts_deferred():
            for lock in running:
                with lock:
                    pass
        raise
    if failures:
        raise failures[0]
    return results


def abandonable(call: Callable[[], Result], seconds: float = math.inf) -> Result:
    """Wait for a long library call on a thread of its own, which Ctrl-C leaves behind.

    So does TimeoutError, once these seconds have passed.
    """
    from concurrent.futures import Future

    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as failure:
            outcome.set_exception(failure)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return outcome.result(min(seconds, threading.TIMEOUT_MAX))


def _start_workers(count: int) -> None:
    with interrupts_deferred():
        while len(_workers) < count:
            worker = threading.Thread(target=_work, args=(_jobs,), daemon=True)
            worker.start()
            _workers.append(worker)
            if len(_workers) + 1 == len(allowed_cores()):
                _pin_workers()


def _pin_workers() -> None:
    """Linux tends to wake a thread on its waker's core, where a short job then waits its turn."""
    if hasattr(os, "sched_setaffinity"):
        with suppress(OSError):
            for worker, core in zip(_workers, sorted(allowed_cores())[1:], strict=False):
                os.sched_setaffinity(cast(int, worker.native_id), {core})


def _work(jobs: SimpleQueue[Callable[[], None]]) -> None:
    _limit.set(1)  # a worker that waited for other workers could wait for ever
    while True:
        jobs.get()()


def _forget_workers() -> None:
    global _jobs
    _jobs = SimpleQueue()
    _workers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
