"""Laying out text for a terminal. Plain strings, because importing rich would slow every start."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from textwrap import wrap
from typing import NamedTuple

from mdpsolve.support.names import first_few

BOLD, DIM, RED, GREEN, YELLOW = "1", "2", "31", "32", "33"

# A list longer than the first number is cut to the second.
MAX_ROWS, FIRST_ROWS = 60, 12

_ESCAPES = re.compile("\x1b\\[[0-9;]*m")
_MAYBE_NOT_ONE_COLUMN = re.compile("[^ -\u02ff←-↓]")


def plain(text: str) -> str:
    """A user's text with its control characters spelled out, so that it stays text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def width_of(text: str) -> int:
    """The columns that a text takes up."""
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    if text.isascii() or not _MAYBE_NOT_ONE_COLUMN.search(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fitted(text: str, width: int, align: str) -> str:
    """Pad on the right (`<`), the left (`>`) or both sides (`^`)."""
    return format(text, f"{align}{max(width + len(text) - width_of(text), 1)}")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], count: int, most: int = 4) -> str:
    return first_few(map(plain, names), count, most)


class Screen(NamedTuple):
    """What the output can show. With `everything`, no list is cut short."""

    width: int = 80
    colour: bool = False
    unicode: bool = True
    everything: bool = False

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour and style and text else text

    def either(self, unicode: str, fallback: str) -> str:
        return unicode if self.unicode else fallback

    def shown(self, count: int) -> int:
        """How many of these rows to print."""
        return count if self.everything or count <= MAX_ROWS else FIRST_ROWS

    def rest(self, count: int, noun: str) -> Iterator[str]:
        """Say how to get the rows that were left out, if any were."""
        if left := count - self.shown(count):
            more = counted(left, f"more {noun}")
            yield from self.say(f"... {more}: --all prints them, and -o FILE.csv saves them", DIM)

    def say(self, text: str, style: str = "") -> Iterator[str]:
        """A paragraph, which may hold users' text."""
        for line in wrap(plain(text), self.width, break_on_hyphens=False, break_long_words=False):
            yield self.paint(line, style)

    def table(self, columns: Mapping[str, Sequence[str]], numeric: Iterable[str] = ()) -> list[str]:
        """Columns under their headings, the `numeric` ones aligned right. Cells must be `plain`."""
        right = set(numeric)
        laid_out = []
        for heading, cells in columns.items():
            align = ">" if heading in right else "<"
            heading = plain(heading)
            simple = (joined := "".join(cells)).isascii() and "\x1b" not in joined
            width = max(width_of(heading), max(map(len if simple else width_of, cells), default=0))
            top = [
                fitted(self.paint(heading, BOLD), width, align),
                self.paint(self.either("─", "-") * width, DIM),
            ]
            if simple:
                laid_out.append([*top, *map(f"{{:{align}{max(width, 1)}}}".format, cells)])
            else:
                laid_out.append(top + [fitted(cell, width, align) for cell in cells])
        return ["  ".join(row).rstrip() for row in zip(*laid_out, strict=True)]

    def facts(self, facts: Mapping[str, str]) -> Iterator[str]:
        """A label and its text on each line."""
        indent = max((width_of(plain(label)) for label in facts), default=0) + 2
        for label, text in facts.items():
            lines = self._replace(width=max(self.width - indent, 30)).say(text)
            for number, line in enumerate(lines):
                yield fitted("" if number else self.paint(plain(label), BOLD), indent, "<") + line
