"""The names of states and actions. Those of a large model are made on demand."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, overload
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from mdpsolve.support.errors import InputError, suggest

# Names are made this many at a time, which bounds the memory.
_BLOCK = 1 << 16
_IDLE_ZEROS = re.compile(r"(?<![\d.,])0+(?=\d)|(?<=\d)(?:\.0+|(\.\d*[1-9])0+)(?![\d.])")
MIN_DIGITS = 4
MAX_SHORT_DIGITS = 9


class Names(Sequence[str]):
    """A sequence of distinct names that can also be searched quickly."""

    @abstractmethod
    def take(self, indices: NDArray[np.integer[Any]]) -> list[str]:
        """The names at these positions."""

    def find(self, name: str) -> int | None:
        """The position of a name, or None."""
        return self._positions.get(name)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self)}

    @property
    def variables(self) -> list[str]:
        """The names of the `columns`."""
        return list(self.columns)

    def column(self, name: str) -> NDArray[Any]:
        """One of the `columns`, without holding the others."""
        return self.columns[name]

    @property
    def columns(self) -> Mapping[str, NDArray[Any]]:
        """Each variable's value (number or text) at each position, where names are made of some."""
        return {}

    def labels(self, indices: NDArray[np.integer[Any]]) -> Mapping[str, list[str]]:
        """Each variable's value as it stands in the names at these positions."""
        return {}

    def in_full(self) -> Names:
        """These names, with real values given to twelve digits."""
        return self

    def suggestion(self, name: str) -> str:
        """The fix for a name that is not among these."""
        return suggest(name, self)

    def require(self, name: str, kind: str) -> int:
        """The position of a name that the user gave for a `kind`, such as "state"."""
        position = self.find(name)
        if position is None:
            raise InputError(f"there is no {kind} '{name}'", self.suggestion(name))
        return position

    def index(self, value: Any) -> int:  # type: ignore[override]
        return self.require(str(value), "name")

    def some(self, marked: NDArray[np.bool_], most: int = 5) -> str:
        """The first few of the marked names, for a message."""
        positions = np.flatnonzero(marked)
        return first_few(self.take(positions[:most]), len(positions), most)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        return self.take(np.array([range(len(self))[index]]))[0]

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _BLOCK):
            yield from self[first : first + _BLOCK]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.find(name) is not None

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) <= 20 else f"<{len(self):,} names: {self[0]}, ...>"


class ListedNames(Names):
    """Names given one by one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def take(self, indices: NDArray[np.integer[Any]]) -> list[str]:
        return [self._names[index] for index in indices.tolist()]


class NumberedNames(Names):
    """0, 1, 2, ..."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def take(self, indices: NDArray[np.integer[Any]]) -> list[str]:
        return list(map(str, indices.tolist()))

    def find(self, name: str) -> int | None:
        if name.isdecimal() and len(name) < 20 and str(int(name)) == name:
            return int(name) if int(name) < self._count else None
        return None


def numbered(cells: Sequence[str]) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct cells in order of first appearance, and each cell's position among them."""
    positions = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
    return list(positions), np.fromiter(map(positions.__getitem__, cells), np.int64, len(cells))


def made_distinct(names: Iterable[str], mark: str = "#") -> list[str]:
    """The names, with `#2`, `#3`, ... after those that came before."""
    uses: dict[str, int] = {}
    for name in names:
        unused = name
        while unused in uses:
            uses[name] += 1
            unused = f"{name}{mark}{uses[name]}"
        uses[unused] = 1
    return list(uses)


def first_few(names: Iterable[str], count: int, most: int = 5) -> str:
    """The first few of `count` names, and how many more there are."""
    shown = ", ".join(islice(names, most))
    return f"{shown} and {count - most:,} more" if count > most else shown


def split_member(name: str) -> tuple[str, list[str]]:
    """The family and the indices in a name such as `x[1][a]`. Any other name has no indices."""
    family, bracket, indices = name.partition("[")
    return (family, indices[:-1].split("][")) if bracket and name[-1] == "]" else (name, [])


def by_family(names: Iterable[str]) -> dict[str, list[str]]:
    """The members of each family. Any other name stands alone."""
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(split_member(name)[0], []).append(name)
    return families


def family_heading(members: list[str]) -> str:
    """As in stock[1..3] or x[tea,milk], which says in what order the members come."""
    family, indices = split_member(members[0])[0], [split_member(each)[1] for each in members]
    for position in zip(*indices, strict=True):
        keys = list(dict.fromkeys(position))
        first = int(keys[0]) if re.fullmatch(r"-?\d+", keys[0]) else 0
        counting = len(keys) > 1 and keys == list(map(str, range(first, first + len(keys))))
        family += f"[{keys[0]}..{keys[-1]}]" if counting else f"[{','.join(keys)}]"
    return family


def decimals_of(value: float) -> int:
    """How many decimals show a real value: all of a short decimal, else four significant digits."""
    text = f"{value:.{MAX_SHORT_DIGITS - 1}e}"
    digits, _, exponent = text.partition("e")
    short = abs(float(text) - value) <= 1e-15 * abs(value)
    shown = len(digits.partition(".")[2].rstrip("0")) if short else MIN_DIGITS - 1
    return max(shown - int(exponent), 0)


def by_value(*columns: list[str]) -> list[list[str]]:
    """Columns of names, in which 1.0 is 1 if the two occur together.

    A data frame writes whole numbers as 1.0 in a column that has gaps, and as 1 elsewhere.
    Other programs write 1E+00.
    """
    names = set().union(*columns)
    whole = {name: found[1] for name in names if (found := re.fullmatch(r"(-?\d+)\.0+", name))}
    for name in names:
        if re.fullmatch(r"-?\d(\.\d+)?[eE]\+(0\d|1[0-4])", name) and float(name).is_integer():
            whole[name] = str(int(float(name)))
    if len({whole.get(name, name) for name in names}) == len(names):
        return list(columns)
    return [list(map(whole.get, cells, cells)) for cells in columns]


def look_alikes(names: Iterable[str], decimal_comma: bool = False) -> Iterator[tuple[str, str]]:
    """Pairs of names that differ only in letter case, accents' encoding, spacing, a full stop, the
    decimal mark, or zeros that do not change a number.

    1,1 and 1,10 may be cells of a grid, so they are alike only where there is a `decimal_comma`.
    """
    first: dict[str, str] = {}
    for name in names:
        folded = " ".join(normalize("NFKC", name).casefold().split()).rstrip(".")
        pair = "," in folded and re.fullmatch(r"(-?\d+),(\d+)", folded)
        if pair and (decimal_comma or not re.search("[1-9]0+$", pair[2])):
            folded = f"{pair[1]}.{pair[2]}"
        other = first.setdefault(_IDLE_ZEROS.sub(r"\1", folded) if "0" in folded else folded, name)
        if other != name:
            yield other, name


def typed_apart(kind: str, one: str, other: str) -> str:
    """The cause of refusing two look-alikes."""
    return f"the {kind}s {one!a} and {other!a} differ only in how they are typed"
