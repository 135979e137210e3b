"""A family as formulas see it. Each member is a declared name of its own, such as `stock[2]`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from mdpsolve.spec import exact
from mdpsolve.spec.nodes import Node
from mdpsolve.support.errors import suggest
from mdpsolve.support.names import split_member


class Unready(Exception):
    """A formula uses these names, which must be compiled first."""


class NoMember(exact.Undefined):
    """An index that a family lacks."""


class Member(NamedTuple):
    """A name, the value that defines it, and the indices that its formulas may use.

    `copies` is the number of members that share this definition.
    """

    name: str
    node: Node
    indices: Mapping[str, exact.Constant] = {}
    copies: int = 1


class Members:
    """By its first index, a family's members or, if there are more `indices`, its rows."""

    def __init__(self, name: str, indices: list[str]) -> None:
        self.name, self.indices = name, indices
        self.items: dict[exact.Constant, str | Members] = {}

    def name_at(self, key: exact.Constant) -> str:
        return f"{self.name}[{exact.plain(key)}]"

    def add(self, key: exact.Constant) -> str | Members:
        name, later = self.name_at(key), self.indices[1:]
        return self.items.setdefault(key, Members(name, later) if later else name)

    def at(self, key: exact.Constant) -> str | Members:
        if exact.is_table(key):
            raise NoMember(f"{exact.show(key)} is used as an index", f"write {self.pattern}")
        if key not in self.items:
            raise self.lacking(exact.plain(key))
        return self.items[key]

    def lacking(self, shown: object) -> NoMember:
        fix = f"{self.known}, or guard it with if ... else"
        return NoMember(f"there is no member {self.name}[{shown}]", fix)

    def names(self) -> Iterator[str]:
        for item in self.items.values():
            yield from item.names() if isinstance(item, Members) else [item]

    @property
    def pattern(self) -> str:
        return self.name + "".join(f"[{index}]" for index in self.indices)

    @property
    def known(self) -> str:
        """The fix for an index that it lacks."""
        keys = list(map(exact.plain, self.items))
        if not keys:
            return f"give {self.name} some members"
        if isinstance(keys[0], int) and keys == list(range(keys[0], keys[0] + len(keys))):
            return f"keep the index within {keys[0]}..{keys[-1]}"
        return suggest("", map(str, keys))


class Chosen(NamedTuple):
    """The row of a family that a `key` which varies picks from these `options`."""

    family: Members
    key: Any
    options: dict[exact.Constant, Any]


def families_among(names: Iterable[str]) -> dict[str, Members]:
    """The families that these names are members of."""
    families: dict[str, Members] = {}
    for name in names:
        family, keys = split_member(name)
        if keys:
            indices = [chr(ord("i") + at) for at in range(len(keys))]
            row: str | Members = families.setdefault(family, Members(family, indices))
            for key in keys:
                row = row.add(exact.atom(key)) if isinstance(row, Members) else row
    return families
