"""What long work is under way, for a progress bar on another thread to show."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class Activity:
    name: str
    # The fraction that is done, if that is known.
    done: float | None = None


_under_way: list[Activity] = []


@contextmanager
def doing(name: str = "") -> Iterator[Activity]:
    """One without a name only says how far the work around it is."""
    _under_way.append(activity := Activity(name))
    try:
        yield activity
    finally:
        _under_way.remove(activity)


def activity_text() -> str:
    """The innermost name, and the outermost fraction."""
    activities = _under_way.copy()
    names = [each.name for each in activities if each.name]
    fractions = [f"{each.done:.0%}" for each in activities if each.done is not None]
    return " ".join(names[-1:] + fractions[:1])
