"""Small pieces of wording."""

from collections.abc import Iterable

from mdpsolve.support.names import first_few


def plain(text: str) -> str:
    """A user's text with its control characters spelled out, so that it stays text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def listed(names: Iterable[str], count: int, most: int = 4) -> str:
    return first_few(names, count, most)
