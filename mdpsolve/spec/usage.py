"""How a spec spells and indexes things, which settles how it means a table to be read."""

import re
from collections.abc import Iterator
from functools import cached_property
from unicodedata import normalize

from mdpsolve.spec.nodes import Node

_QUOTED_OR_SUBSCRIPT = re.compile(r"""'([^']*)'|"([^"]*)"|\[\s*(\w+)\s*\]""")
_BRACKET = re.compile(r"\[|\](\s*\[)?")


class Usage:
    """The keys and values of a spec, as text."""

    def __init__(self, root: Node | None) -> None:
        self._keys: set[str] = set()
        self._values = set(self._walk(root)) if root else set()

    def _walk(self, node: Node) -> Iterator[str]:
        if isinstance(node.value, str):
            yield node.value
            return
        if isinstance(node.value, dict):
            self._keys.update(node.value)
        for item in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from self._walk(item)

    @cached_property
    def text(self) -> str:
        return "\n".join(self._values | self._keys)

    @cached_property
    def subscripts(self) -> set[str]:
        """What formulas put alone in brackets, or in quotes."""
        return {"".join(found) for found in _QUOTED_OR_SUBSCRIPT.findall(self.text)}

    @cached_property
    def _words(self) -> set[str]:
        return {*re.findall(r"\w+", self.text), *self.subscripts, *self._values, *self._keys}

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        """What may be a table's keys, by their folded form. A key of the spec declares a name."""
        names: dict[str, list[str]] = {}
        for name in (self.subscripts | self._values) - self._keys:
            names.setdefault(folded(name), []).append(name)
        return names

    def composed(self, name: str) -> str:
        """A name with its accents as keyboards type them, unless the spec has it otherwise."""
        if name.isascii() or name in self._words:
            return name
        apart = normalize("NFD", name)
        return apart if apart != name and apart in self._words else normalize("NFC", name)

    def heading(self, name: str, rows: dict[str, str]) -> str:
        """A column's name in the letter case of the spec, or else of a row, by its folded form."""
        if name in self._words:
            return name
        spellings = self._names.get(folded(name), [])
        return rows.get(folded(name)) or (spellings[0] if len(spellings) == 1 else name)

    def indexes_twice(self, name: str) -> bool:
        """Whether any formula has name[...][...]."""
        for use in re.finditer(rf"\b{re.escape(name)}\s*(?=\[)", self.text):
            depth = 0
            for bracket in _BRACKET.finditer(self.text, use.end()):
                if bracket[1] and depth == 1:
                    return True
                if not (depth := depth + bracket[0].count("[") - bracket[0].count("]")):
                    break
        return False


def folded(name: str) -> str:
    return normalize("NFC", name).casefold()
