"""An executor for jobs that spend their time in kernels, and so need no processes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mdpsolve.parallel.executor import Job, Result
from mdpsolve.support.signals import on_interrupt


class Threads(NamedTuple):
    """A thread cannot be killed, so `wind_up` must make the jobs end soon.

    Ctrl-C calls it, and the results are then whatever the jobs return.
    """

    workers: int
    wind_up: Callable[[], None]

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
        # A KeyboardInterrupt inside the pool could leave one of its locks held for ever.
        with on_interrupt(self.wind_up), ThreadPoolExecutor(self.workers) as pool:
            try:
                return iter(list(pool.map(function, jobs)))
            except BaseException:
                self.wind_up()
                raise
