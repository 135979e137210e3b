"""Ctrl-C and SIGTERM. Python raises KeyboardInterrupt between any two steps of any code."""

from __future__ import annotations

import os
import signal
import sys
import threading
from _thread import interrupt_main, start_new_thread
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from time import sleep
from types import FrameType

INTERRUPTED = 128 + signal.SIGINT

# Too short for a person to notice, and long enough for an import to make progress.
_RETRY_SECONDS = 0.01
_TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def handling(number: int, handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Inside the block, this signal calls `handler`."""
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread runs handlers, or may set them
        return
    before = signal.getsignal(number)
    try:
        signal.signal(number, handler)
        yield
    finally:
        signal.signal(number, before)


@contextmanager
def on_interrupt(action: Callable[[], object]) -> Iterator[None]:
    """Inside the block Ctrl-C calls this, and raises nothing. If it was ignored, it still is."""
    handled = callable(signal.getsignal(signal.SIGINT))
    with handling(signal.SIGINT, lambda *_: action()) if handled else nullcontext():
        yield


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Hold Ctrl-C back until the end of a short block that it must not cut in two."""
    pressed: list[bool] = []
    try:
        with on_interrupt(lambda: pressed.append(True)):
            yield
    finally:
        if pressed:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def before_termination(clean_up: Callable[[], object]) -> Iterator[None]:
    """Call this first, if SIGTERM or a closed terminal ends the process inside the block."""

    def terminate(number: int, _: object) -> None:
        clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process outlives its own signals

    with ExitStack() as stack:
        for number in _TERMINATING:
            if signal.getsignal(number) == signal.SIG_DFL:
                stack.enter_context(handling(number, terminate))
        yield


def run_interruptibly(program: Callable[[], None]) -> None:
    """Run a whole process's work so that Ctrl-C always ends it, with exit code 130.

    An import that is cut short may fail in its own way, or carry on as if an optional module were
    missing, and Python drops what a finalizer raises. In both places, Ctrl-C is tried again.
    """
    pressed = False

    def interrupt(_: int, frame: FrameType | None) -> None:
        nonlocal pressed
        pressed = True
        if not _is_importing(frame):
            raise KeyboardInterrupt
        start_new_thread(_interrupt_soon, ())

    def dropped(event: sys.UnraisableHookArgs) -> None:
        if issubclass(event.exc_type, KeyboardInterrupt):
            start_new_thread(_interrupt_soon, ())
        else:
            sys.__unraisablehook__(event)

    if not callable(signal.getsignal(signal.SIGINT)):
        program()
        return
    sys.unraisablehook = dropped
    try:
        try:
            signal.signal(signal.SIGINT, interrupt)
            program()
        finally:
            signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    except BaseException:
        if not pressed:
            raise
    if pressed:
        sys.exit(INTERRUPTED)


def _is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_filename != "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return frame is not None


def _interrupt_soon() -> None:
    sleep(_RETRY_SECONDS)
    if hasattr(signal, "pthread_kill"):  # a real signal also wakes a thread that waits
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        interrupt_main()
