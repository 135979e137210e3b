"""Refusing a model that cannot be built and solved in memory, before it is built."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from mdpsolve.numerics.arrays import MAX_ENTRIES
from mdpsolve.numerics.resources import memory_limit
from mdpsolve.support.errors import InputError, TooLarge

# Python, NumPy and the compiled kernels.
PROGRAM_BYTES = 100e6
# For a state, a pair and an entry: the stored rows, with what a solve adds.
_BYTES = 100, 32, 12
# Total and average reward analyse the graph, and solve copies of its parts.
_UNDISCOUNTED_BYTES = 350, 64, 36
_SMALLER = "use fewer or smaller variables, decisions or draws"

limit = cache(memory_limit)


class Solving(NamedTuple):
    """What of a question bears on the memory that answering it takes."""

    undiscounted: bool = False
    horizon: int = 0
    needs_matrix: bool = False
    discount: float = 1.0

    def bytes_for(self, states: float, pairs: float, entries: float) -> float:
        a_state, a_pair, an_entry = _UNDISCOUNTED_BYTES if self.undiscounted else _BYTES
        return (
            PROGRAM_BYTES + (a_state + self.horizon) * states + a_pair * pairs + an_entry * entries
        )


_DISCOUNTED = Solving()


def ensure_fits(
    states: float,
    pairs: float,
    entries: float,
    file: str | None,
    line: int | None,
    solving: Solving = _DISCOUNTED,
) -> None:
    if solving.bytes_for(states, pairs, entries) > limit():
        room = f"there are {gigabytes(limit())}"
    elif max(states, entries) > MAX_ENTRIES:
        room = f"one process holds {MAX_ENTRIES:,} transitions"
    else:
        return
    cause = f"the model is too large: {_need(states, pairs, entries, solving)}; {room}"
    raise TooLarge(cause, _SMALLER + ", or a shorter horizon" * bool(solving.horizon), file, line)


@contextmanager
def fitting(
    size: tuple[float, float, float], file: str | None, line: int | None, solving: Solving
) -> Iterator[None]:
    """Build rows of about this size, if they should fit. Others may be using the memory, though."""
    ensure_fits(*size, file, line, solving)
    with telling_of_shortage(file, _need(*size, solving)):
        yield


@contextmanager
def telling_of_shortage(file: str | None, need: str = "") -> Iterator[None]:
    """Give the figures that are known if memory runs out."""
    try:
        yield
    except MemoryError as error:
        known = filter(None, [need or str(error), f"the limit is {gigabytes(limit())}"])
        cause = f"memory ran out while the model was built: {'; '.join(known)}"
        raise InputError(cause, "free some memory, or make the model smaller", file) from None


def _need(states: float, pairs: float, entries: float, solving: Solving) -> str:
    if states > 1e15:
        return "over 1e15 states need more memory than any machine has"
    size = f"{states:,.0f} states" + (f" and about {entries:,.0f} transitions" if entries else "")
    return f"{size} need {gigabytes(solving.bytes_for(states, pairs, entries))} of memory to solve"


def gigabytes(count: float) -> str:
    return f"{count / 1e9:,.2f} GB"
