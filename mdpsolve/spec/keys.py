"""The keys and names of params, whether they are typed in the spec or read from a table."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from mdpsolve.spec import exact
from mdpsolve.support.errors import Fault, InputError


class TableFile(NamedTuple):
    """A table that a spec names. `param` is the name of the param whose whole value it is."""

    file: str
    param: str | None = None
    sheet: str | None = None
    key: str | None = None
    # The sheet and key are those of the file that this one replaces, and it may lack them.
    inherited: bool = False


class ParamTable(NamedTuple):
    entries: Any
    # Its keys and cells that are names.
    names: dict[str, None]
    # Why its keys cannot be the steps of a time, if they cannot.
    broken_series: Fault | None = None


def names_in(value: Any) -> Iterator[str]:
    """The keys and values of a constant that are names."""
    if isinstance(value, str):
        yield value
    elif exact.is_table(value):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from names_in(item)


def distinct_keys(texts: list[str], file: str, lines: list[int | None]) -> list[Fraction | str]:
    """Keys that differ by value, as 1 and 1.0 do not."""
    keys: dict[Fraction | str, int | None] = {}
    for text, line in zip(texts, lines, strict=True):
        key = exact.atom(text)
        if not text:
            raise InputError("a key is empty", "name each row and column", file, line)
        if key in keys:
            cause = f"the key '{text}' is given twice, on lines {keys[key]} and {line}"
            raise InputError(cause, "keep one, or rename one", file, line)
        keys[key] = line
    return list(keys)
