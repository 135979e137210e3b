"""The one way to report bad input, and the one way to cut a study short."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from math import inf
from numbers import Real
from typing import Any, NamedTuple, Self, cast

# So that a misspelt name among millions is still refused at once.
_MAX_SUGGESTIONS_SEARCHED = 20_000
_on_command_line = False


class Fault(NamedTuple):
    """One thing that is wrong, where it is, and how to mend it."""

    cause: str
    fix: str = ""
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.file, f"line {self.line}" if self.line else ""]))
        text = f"{place}: {self.cause}" if place else self.cause
        return f"{text}\n  fix: {self.fix}" if self.fix else text


class InputError(ValueError):
    """A model, file or option that cannot be used. `faults` lists all that is wrong with it."""

    def __init__(
        self, cause: str, fix: str = "", file: str | None = None, line: int | None = None
    ) -> None:
        super().__init__(cause)
        self.faults = [Fault(cause, fix, file, line)]

    @classmethod
    def of(cls, faults: Iterable[Fault]) -> Self:
        """One error for several faults."""
        listed = list(faults)
        error = cls(*listed[0])
        error.faults = listed
        return error

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class AmbiguousSheet(InputError):
    """Several sheets of a workbook may hold the table."""


class TooLarge(InputError):
    """A model that would take too much memory or time in this form. Another may still serve."""


class NeedsMatrix(TooLarge):
    """`what` a model has, that stages cannot solve."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} needs the whole matrix", "make the model small enough to store")
        self.what = what


class Unfinished(KeyboardInterrupt):
    """Ctrl-C during a study. `result` is what it would have returned, as far as it had got."""

    def __init__(self, result: Any) -> None:
        self.result = result


def option(keyword: str, value: object = "", flag: str = "") -> str:
    """How a message names a setting: as a keyword or, on the command line, as an option.

    `flag` is the whole of the latter, where it is not spelt like the keyword.
    """
    if _on_command_line:
        return flag or f"--{keyword.replace('_', '-')} {value}".rstrip()
    return f"{keyword}={value}" if value != "" else keyword


@contextmanager
def naming_options() -> Iterator[None]:
    """Inside the block, messages name the command line's options, on every thread."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def suggest(name: str, known: Iterable[str], most: int = 12) -> str:
    """The fix for an unknown name: the known one that it misspells, or else the first few."""
    from difflib import get_close_matches

    typed = str(name)[:200].casefold()
    by_folded = {each.casefold(): each for each in islice(known, _MAX_SUGGESTIONS_SEARCHED)}
    alike = [each for each in by_folded if _may_misspell(typed, each)]
    if nearest := get_close_matches(typed, alike, n=1, cutoff=0.75):
        return f"did you mean '{by_folded[nearest[0]]}'?"
    if not by_folded:
        return ""
    more = ", ..." if len(by_folded) > most else ""
    return f"use one of: {', '.join(islice(by_folded.values(), most))}{more}"


def _may_misspell(typed: str, known: str) -> bool:
    """A slip seldom adds a word or changes a number: log10 is not log."""
    if abs(len(typed) - len(known)) > 2:
        return False
    numbers = [re.findall(r"[1-9]\d*", each) for each in (typed, known)]
    return numbers[0] == numbers[1]


@contextmanager
def blaming(file: str | None) -> Iterator[None]:
    """Name this file in the faults that name none."""
    try:
        yield
    except InputError as error:
        error.faults = [fault._replace(file=fault.file or file) for fault in error.faults]
        raise


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    """A count that a caller gave, which may be written as 1e6."""
    if (
        isinstance(value, Real)
        and value % 1 == 0
        and least <= float(value) <= (inf if most is None else most)
    ):
        return int(cast(int, value))
    within = f"from {least} to {most:,}" if most is not None else f"of {least} or more"
    raise bad_number(name, value, f"give a whole number {within}")


def bad_number(name: str, value: object, fix: str) -> InputError:
    shown = f"the text {value!r}" if isinstance(value, str) else value
    return InputError(f"{name} is {shown}", fix)


def check_keywords(function: str, given: Iterable[str], known: type) -> None:
    """Refuse a keyword that the TypedDict `known` lacks, as Python does for a named parameter."""
    for keyword in set(given) - set(known.__annotations__):
        raise TypeError(f"{function}() got an unexpected keyword argument '{keyword}'")
