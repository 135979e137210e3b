"""Rank 0 runs the command, and the other ranks carry out its tasks.

So only rank 0 parses options, prints and writes. A rank that fails tells rank 0, which raises the
error as its own and then ends the job. No rank ever waits inside MPI for another to arrive: it
polls, so that it notices failures and Ctrl-C, and leaves a shared core to those with work.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from time import monotonic, sleep
from typing import Any, TypeVar

from mpi4py import MPI
from mpi4py.util import pkl5

from mdpsolve.numerics.resources import allowed_cores, usable_cores
from mdpsolve.numerics.threads import limit_threads, thread_count
from mdpsolve.support.errors import InputError

Result = TypeVar("Result")

_MESSAGE, _FAILURE = range(2)
_LIKELY_NEEDED = ("mdpsolve.parallel.solve", "mdpsolve.spec.rules.form")
# Most waits within a solve are shorter than this, so a rank spins, and only then sleeps.
_SPIN_SECONDS = 0.02
_MAX_SLEEP_SECONDS = 0.002
# An abort can overtake what is on its way to the launcher's terminal.
_FLUSH_SECONDS = 0.2

_yield_core: Callable[[], None] = getattr(os, "sched_yield", lambda: None)


class Ranks:
    """All the processes of an MPI job, as one of them sees them."""

    def __init__(self, world: Any) -> None:
        self.world = pkl5.Intracomm(world)
        self.rank: int = world.rank
        self.size: int = world.size
        self._threads = _share_of_cores(world)
        # Whether other ranks are in the middle of a task, and so cannot be dismissed.
        self._busy = False

    def wait(self, ready: Callable[[], Result]) -> Result:
        """Poll until `ready` gives something true. Rank 0 raises any other rank's failure."""
        began = monotonic()
        while not (result := ready()):
            if (waited := monotonic() - began) < _SPIN_SECONDS:
                _yield_core()
            elif self.world.iprobe(tag=_FAILURE):
                raise self.world.recv(tag=_FAILURE)
            else:
                sleep(min(waited / 200, _MAX_SLEEP_SECONDS))
        return result

    def synchronized(self, communicator: Any) -> Any:
        """The communicator, once all its ranks are here and a blocking call on it is safe."""
        self.wait(communicator.Ibarrier().Test)
        return communicator

    def send(self, rank: int, message: object) -> None:
        self.world.send(message, rank, _MESSAGE)

    def sender(self) -> int | None:
        """A rank whose message has come, if any."""
        status = MPI.Status()
        return status.source if self.world.iprobe(tag=_MESSAGE, status=status) else None

    def receive(self, rank: int) -> Any:
        self.wait(lambda: self.world.iprobe(rank, _MESSAGE))
        return self.world.recv(source=rank, tag=_MESSAGE)

    @contextmanager
    def dispatched(self, task: Callable[[Ranks], object], count: int) -> Iterator[None]:
        """On rank 0: have ranks 1 to count - 1 call `task`, and finish it within the block."""
        # Threads that the user asked for hold for every rank.
        threads = None if thread_count() == self._threads else thread_count()
        self._busy = True
        for rank in range(1, count):
            self.send(rank, (task, threads))
        yield
        self._busy = False

    def serve(self) -> int:
        """On the other ranks: carry out tasks until dismissed with rank 0's exit code."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        logging.disable()
        try:
            # While rank 0 is importing too, rather than once it is waiting.
            for name in _LIKELY_NEEDED:
                import_module(name)
            while not isinstance(message := self.receive(0), int):
                task, threads = message
                with limit_threads(threads or self._threads):
                    task(self)
            return message
        except BaseException as error:
            if not isinstance(error, InputError | MemoryError | KeyboardInterrupt):
                error = RuntimeError(f"rank {self.rank} failed:\n{traceback.format_exc().strip()}")
            self.world.send(error, 0, _FAILURE)
            return self.wait(lambda: 0)  # never: rank 0 ends the job

    def lead(self, program: Callable[[], None]) -> None:
        """On rank 0: run the program, and end every rank with it."""
        code: Any = 0
        try:
            with limit_threads(self._threads):
                program()
        except SystemExit as ending:
            code = ending.code
        except BaseException:
            traceback.print_exc()
            code = 1
        if self._busy:
            self._abort(int(code or 1))
        for rank in range(1, self.size):
            self.send(rank, int(code or 0))
        sys.exit(code)

    def _abort(self, code: int) -> None:
        with suppress(OSError):
            sys.stdout.flush()
        sleep(_FLUSH_SECONDS)
        # The cause has been given, so MPI need not add a message of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        self.world.Abort(code)


def _share_of_cores(world: Any) -> int:
    """This rank's cores, divided among the ranks of its machine that may run on them."""
    cores = allowed_cores()
    machine = world.Split_type(MPI.COMM_TYPE_SHARED)
    sharing = sum(not cores.isdisjoint(others) for others in machine.allgather(cores))
    machine.Free()
    return usable_cores(int(sharing))
