"""What standard error shows during long work: notices always, a progress bar on a terminal."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from mdpsolve.cli.exits import tell
from mdpsolve.model.solution import Progress
from mdpsolve.report.numbers import bound_text
from mdpsolve.report.text import plain
from mdpsolve.support.activity import activity_text

_QUIET_SECONDS = 0.7
_REFRESH_SECONDS = 0.15

# A worker forked in the middle of another thread's import could wait for that import for ever.
_importing = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(f"note: {record.getMessage()}")


class Meter:
    """How far the work is. Setting it costs next to nothing: another thread draws it."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._latest: Progress | None = None
        self._done = 0
        self._total: int | None = None

    def say(self, task: str) -> None:
        self._task, self._latest = task, None

    def iteration(self, progress: Progress) -> None:
        self._latest = progress

    def count(self, done: int, total: int) -> None:
        self._done, self._total = done, total

    def _text(self) -> str:
        text = plain(self._task)
        if latest := self._latest:
            text += f": iteration {latest.iteration:,}, bound {bound_text(latest.error_bound)}"
        if self._total:
            text += f": {self._done:,} of {self._total:,}"
        return f"{text} ({activity})" if (activity := activity_text()) else text

    def show_until(self, finished: threading.Event) -> None:
        began = monotonic()
        if finished.wait(_QUIET_SECONDS):
            return
        with _importing:
            from rich import progress
            from rich.console import Console

        with progress.Progress(
            progress.BarColumn(16),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True, soft_wrap=False),
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
            get_time=monotonic,
        ) as bar:
            task = bar.add_task(self._text(), total=None)
            bar.tasks[0].start_time = began
            while not finished.wait(_REFRESH_SECONDS):
                bar.update(task, description=self._text(), completed=self._done, total=self._total)
                bar.refresh()


@contextmanager
def working(task: str, bar: bool = True) -> Iterator[Meter]:
    """Show the library's notices and, if the block takes a while, a progress bar."""
    meter, finished = Meter(task), threading.Event()
    painter = threading.Thread(target=meter.show_until, args=(finished,), daemon=True)
    if bar and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        painter.start()
    log, notices = logging.getLogger("mdpsolve"), _Notices()
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    try:
        yield meter
    finally:
        log.removeHandler(notices)
        finished.set()
        if painter.is_alive():
            painter.join()
