"""Keys with indices: those that declare a family, and those that give its members values."""

import ast
from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import TRUTHS, Evaluator
from mdpsolve.spec.formula import Formula, Origin, parse, words_in
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.rules.members import Member, Members
from mdpsolve.support.errors import InputError, suggest

MAX_MEMBERS = 2_000

Indices = Mapping[str, exact.Constant]


class Bracket(NamedTuple):
    """`[word in domain]`, or without a word, `[value]`."""

    word: str | None
    tree: ast.expr


class Covered(NamedTuple):
    """The members that a key gives a value. Where keys overlap, the least `breadth` counts."""

    key: Origin
    breadth: int
    members: list[Member]


class Key:
    """A name and its brackets, whose domains and values are formulas of the `constants`."""

    def __init__(
        self, origin: Origin, constants: Mapping[str, Any], listed: Collection[str]
    ) -> None:
        self.origin, self.constants, self.listed = origin, constants, listed
        # The names among the indices of the family that it covers, which no param hides.
        self.keys: Collection[str] = ()
        # Where it declares a family: the rules' own names that it uses, as constants or errors.
        self.lets: Mapping[str, Any] = {}
        formula = self.formula = parse(origin)
        tree, parts = formula.tree, list[ast.expr]()
        while isinstance(tree, ast.Subscript):
            parts[:0] = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
            tree = tree.value
        if not (name := formula.word(tree)):
            raise origin.error("this is not a name or a family", "write name[i in lo..hi]")
        self.name, self.brackets = name, [_bracket(formula, part) for part in parts]
        indices = [each.word for each in self.brackets if each.word]
        if len(set(indices)) < len(indices):
            raise origin.error("two indices have the same name", "rename one")

    def values(self, bracket: Bracket, indices: Indices, rows: int) -> list[exact.Constant]:
        """What a bracket ranges over, given the indices before it, in one of so many `rows`."""
        formula, tree = self.formula, bracket.tree
        plain = {**self.constants, **indices}
        known = {**self.lets, **plain}
        if not bracket.word and (word := formula.word(tree)) in self.listed and word not in plain:
            known = plain
        if bracket.word and isinstance(tree, ast.List | ast.Tuple):
            # As in a variable's domain, a param's name among other names is a name too.
            words = [word for item in tree.elts if (word := formula.word(item))]
            valued = known if len(words) < len(tree.elts) else plain
            if any(word not in valued and word not in TRUTHS for word in words):
                known |= {word: word for word in words}
        part = formula.part(tree)
        if not bracket.word and (word := formula.word(tree)) in self.keys and word not in indices:
            return [word]
        for name in part.names:
            if name not in known and not bracket.word and name not in self.listed:
                raise self.origin.error(f"'{name}' has no domain", f"write [{name} in lo..hi]")
        evaluator = Evaluator(part, known, self.listed)
        evaluator.copies = rows
        try:
            values = evaluator.elements(tree, MAX_MEMBERS) if bracket.word else [evaluator.result()]
        except exact.Undefined as undefined:
            raise self.origin.error(*undefined.args) from None
        for value in values:
            if not isinstance(value, Fraction | str) or {"[", "]"} & set(str(value)):
                fix = "give it names without brackets, or finite numbers"
                raise self.origin.error(f"an index cannot be {exact.show(value)}", fix)
        return values

    def declare(self, family: Members, node: Node) -> list[Member]:
        """Add this key's members to their family."""
        rows: list[tuple[Any, Indices]] = [(family, {})]
        for bracket in self.brackets:
            outer, rows = rows, []
            for row, indices in outer:
                for value in self.values(bracket, indices, len(outer)):
                    bound = {bracket.word: value} if bracket.word else {}
                    rows.append((row.add(value), {**indices, **bound}))
                if len(rows) > MAX_MEMBERS:
                    cause = f"the family is too large: it has over {MAX_MEMBERS:,} members"
                    raise self.origin.error(cause, "narrow its domains")
        return [Member(name, node, indices, len(rows)) for name, indices in rows]

    def cover(
        self, family: Members, node: Node, declared: Collection[str], within: Indices
    ) -> Covered:
        """The members of a family that this key stands for. A name alone stands for them all."""
        if self.brackets and len(self.brackets) != len(family.indices):
            raise self.origin.error("the number of indices is wrong", f"write {family.pattern}")
        rows: list[tuple[Any, Indices]] = [(family, within)]
        breadth = 0
        for bracket in self.brackets:
            free = rows and not bracket.word and self._free_index(bracket, rows, node, declared)
            index, outer, rows = free or bracket.word, rows, []
            breadth += bool(index) + bool(free)
            for row, indices in outer:
                for value in row.items if free else self.values(bracket, indices, len(outer)):
                    if value not in row.items:
                        cause = f"there is no member {row.name_at(value)}"
                        raise self.origin.error(cause, row.known)
                    rows.append((row.items[value], {**indices, index: value} if index else indices))
        if not self.brackets:
            rows, breadth = [(name, within) for name in family.names()], 2 * len(family.indices)
        members = [Member(name, node, indices, len(rows)) for name, indices in rows]
        return Covered(self.origin, breadth, members)

    def _free_index(
        self,
        bracket: Bracket,
        rows: list[tuple[Members, Indices]],
        node: Node,
        declared: Collection[str],
    ) -> str | None:
        """The word in a bracket, if it stands for every index there and not for one."""
        word, (first, bound) = self.formula.word(bracket.tree), rows[0]
        named = self.keys = [key for row, _ in rows for key in row.items if isinstance(key, str)]
        if word in named or word in bound:
            return None
        if word == first.indices[0]:
            return word
        for name in self.formula.part(bracket.tree).names:
            if name in declared and name not in self.constants and name not in bound:
                member = f"{first.name}[i]"
                fix = f"cover every member, as in {member}: ... if i == {name} else {member}"
                raise self.origin.error(f"the index here must be constant, unlike '{name}'", fix)
        if word is None or word in self.constants or word in TRUTHS:
            return None
        # A word that the value does not use is more likely a misspelt name than an index.
        if named and len(word) > 1 and word not in words_in(str(node.value)):
            cause = f"there is no member {first.name_at(word)}"
            raise self.origin.error(cause, suggest(word, named))
        return word


def _bracket(formula: Formula, tree: ast.expr) -> Bracket:
    match tree:
        case ast.Compare(left=left, ops=[ast.In()], comparators=[domain]) if formula.word(left):
            return Bracket(formula.word(left), domain)
    return Bracket(None, tree)


def declared_by(key: Key, node: Node, family: Members | None) -> tuple[Members, list[Member]]:
    """The family that a key begins or adds to, and the members that it declares."""
    indices = [each.word or chr(ord("i") + at) for at, each in enumerate(key.brackets)]
    family = family or Members(key.name, indices)
    if not indices or len(indices) != len(family.indices):
        fix = f"give each key of {key.name} as many, as in {key.name}[i in lo..hi]"
        raise key.origin.error("the number of indices is wrong", fix)
    return family, key.declare(family, node)


def covered_by(
    origin: Origin,
    node: Node,
    names: Collection[str],
    kind: str,
    declared: Mapping[str, Any],
    listed: Collection[str],
    within: Indices,
) -> Covered:
    """Which of the `names` a key gives a value. The indices `within` are fixed already."""
    if origin.text in names:
        return Covered(origin, 0, [Member(origin.text, node, within)])
    name = origin.text.partition("[")[0].strip()
    family = declared.get(name)
    if isinstance(family, InputError):
        raise family
    if name in names:
        raise origin.error(f"'{name}' is not a family", "remove the index")
    if not isinstance(family, Members) or not all(each in names for each in family.names()):
        known = dict.fromkeys(each.partition("[")[0] for each in names)
        cause = f"there is no {kind} '{name}'"
        raise InputError(cause, suggest(name, known), origin.file, origin.line)
    constants = {name: value for name, value in declared.items() if exact.is_constant(value)}
    return Key(origin, constants, listed).cover(family, node, declared, within)


def narrowest(keys: Iterable[Covered]) -> Iterator[Member]:
    """Each member under the key that singles it out most: `x[1]` before `x[i]`."""
    rivals: dict[str, list[tuple[Covered, Member]]] = {}
    for key in keys:
        for member in key.members:
            rivals.setdefault(member.name, []).append((key, member))
    for name, found in rivals.items():
        (key, member), *others = sorted(found, key=lambda each: each[0].breadth)
        if others and others[0][0].breadth == key.breadth:
            raise others[0][0].key.error(f"{name} is also given by '{key.key.text}'", "keep one")
        yield member
