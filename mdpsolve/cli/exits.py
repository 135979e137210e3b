"""Exit codes, and the one way that an error reaches the user."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum

from mdpsolve.support.errors import InputError


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def tell(message: str) -> None:
    """Write a message, which may hold users' text, to standard error."""
    from mdpsolve.report.text import plain

    with suppress(OSError):
        print("\n".join(map(plain, message.split("\n"))), file=sys.stderr, flush=True)


def complain(error: InputError) -> None:
    for fault in error.faults:
        tell(f"error: {fault}")


def _shortage(error: MemoryError) -> InputError:
    from mdpsolve.numerics.resources import memory_limit, peak_memory, refused_bytes

    figures = {"held": peak_memory(), "asked for another": refused_bytes(error)}
    known = [f"{verb} {size / 1e9:,.2f} GB" for verb, size in figures.items() if size]
    cause = "there is not enough memory for this job"
    if known:
        cause += f": it {' and '.join(known)}, and the limit is {memory_limit() / 1e9:,.2f} GB"
    return InputError(cause, "make the model smaller, or give the job more memory")


@contextmanager
def ending_cleanly() -> Iterator[None]:
    """Turn all that can go wrong without a bug into a message and an exit code."""
    try:
        yield
    except (InputError, MemoryError) as error:
        complain(error if isinstance(error, InputError) else _shortage(error))
        sys.exit(Exit.BAD_INPUT)
    except KeyboardInterrupt:
        tell("interrupted")
        sys.exit(Exit.INTERRUPTED)
    except OSError as error:
        # Python would try again at exit to flush what could not be written.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(Exit.CLOSED_PIPE)
        complain(InputError(error.strerror or str(error), file=error.filename))
        sys.exit(Exit.BAD_INPUT)
