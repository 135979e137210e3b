"""The names that a rule spec declares, each compiled after those that it uses."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from copy import copy
from typing import Any

from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import TRUTHS
from mdpsolve.spec.formula import Formula, Origin, is_name
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.params import check_name, circular, names_in
from mdpsolve.spec.rules.compiler import Compiler
from mdpsolve.spec.rules.drawing import DrawCompiler
from mdpsolve.spec.rules.draws import REST
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Term
from mdpsolve.spec.rules.members import Member, NoMember, Unready
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import InputError

SECTIONS = ("time", "variables", "decisions", "random", "let")
_WITH_DOMAINS = SECTIONS[:3]
MAX_NAMES = 10_000
NAME_THE_TIME = "write time: {age: 25..85}"

# Takes the scope within a name, and whether its domain may depend on the state.
ReadDomain = Callable[["Scope", bool], Ref]

_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_CHOICE_VALUES = re.compile(r"choice\(\s*\[([^\]]*)\]\s*,\s*(?!rest\b)|rest\s*=\s*(\w+)")


class Scope(Mapping[str, Any]):
    """Maps each declared name to a constant, a Ref or a family's Members."""

    def __init__(self, source: Source, fields: Mapping[str, Node]) -> None:
        self.source, self.graph = source, FormulaGraph()
        self.compiled = dict(source.params)
        # The member whose formulas are being read.
        self.member = Member("", Node("", None))
        self.sections: dict[str, dict[str, Member]] = {section: {} for section in SECTIONS}
        self._section_of = dict.fromkeys(source.params, "params")
        # The first error in each definition, which all its members share.
        self._failures: dict[Node, InputError] = {}
        self._fields = fields
        for section in SECTIONS:
            with source.noting():
                fix = NAME_THE_TIME if section == "time" else ""
                self._declare(section, source.mapping(fields.get(section), section, fix))
        texts = [text for key, node in fields.items() if key != "params" for text in _texts(node)]
        self._quoted = {"".join(found) for text in texts for found in _QUOTED.findall(text)}
        self._list_names()

    def __getitem__(self, name: str) -> Any:
        if name in self.member.indices:
            return self.member.indices[name]
        if name in self._section_of and name not in self.compiled:
            raise Unready(name)
        return self.compiled[name]

    def __contains__(self, name: object) -> bool:
        return name in self._section_of or name in self.member.indices

    def __iter__(self) -> Iterator[str]:
        return iter(self._section_of)

    def __len__(self) -> int:
        return len(self._section_of)

    def within(self, member: Member) -> Scope:
        """The same scope, in which formulas see a member's indices and errors name it."""
        inner = copy(self)
        inner.member = member
        return inner

    def members(
        self, entries: Mapping[str, Node], families: dict[str, Any] | None = None
    ) -> list[Member]:
        """What the keys `name` and `name[i in DOMAIN]` declare. Faults are noted.

        `families` gets each family's Members, or the error in its key.
        """
        source, found = self.source, dict[str, Member]()
        families = {} if families is None else families
        for key, node in entries.items():
            members = self._family(key, node, families) if "[" in key else [Member(key, node)]
            for member in members:
                if found.setdefault(member.name, member) is not member:
                    source.fault(f"{member.name} is declared twice", "keep one", node.key_line)
                    break
            if len(found) > MAX_NAMES:
                raise self._too_many(node)
        return list(found.values())

    def _family(self, text: str, node: Node, families: dict[str, Any]) -> list[Member]:
        from mdpsolve.spec.rules.constants import constants_for
        from mdpsolve.spec.rules.families import Key, declared_by

        source, name = self.source, text.partition("[")[0].strip()
        if isinstance(families.get(name), InputError):
            return []
        try:
            key = Key(Origin(text, source.file, node.key_line), source.params, source.listed)
            key.lets = constants_for(key, source, self._fields, SECTIONS)
            families[name], members = declared_by(key, node, families.get(name))
        except InputError as error:
            families[name], members = error, []
            source.note(error.faults)
        for member in members:
            source.listed.update(dict.fromkeys(names_in(list(member.indices.values()))))
        return members

    def assigned(
        self, entries: Mapping[str, Node], names: Collection[str], kind: str
    ) -> list[Member]:
        """Which of the `names` the keys `name`, `name[i]` and `name[1]` give values.

        Faults are noted. `kind` is what the names are, such as "variable".
        """
        source, within = self.source, self.member.indices
        if all(key in names for key in entries):
            return [Member(key, node, within) for key, node in entries.items()]
        from mdpsolve.spec.rules.families import covered_by, narrowest

        keys = []
        for key, node in entries.items():
            with source.noting():
                origin = self.origin(key, node.key_line)
                keys.append(
                    covered_by(origin, node, names, kind, self.compiled, source.listed, within)
                )
        with source.noting():
            return list(narrowest(keys))
        return []

    def next_terms(self, node: Node | None, moves: Mapping[str, Term] = {}) -> dict[str, Term]:
        """Each variable's next value. One that is left out stays, unless it `moves` by itself."""
        source, variables = self.source, self.sections["variables"]
        terms = {
            name: Term(self.graph.given(name), Origin(name, source.file)) for name in variables
        }
        for member in self.assigned(source.mapping(node, "next"), variables, "variable"):
            name, value = member.name, member.node
            if value in self._failures:
                continue
            try:
                if name in moves:
                    cause = f"{name} moves by itself, as its domain says, so it takes no next value"
                    fix = "remove it here, or give it a plain grid such as linspace(lo, hi, n)"
                    raise source.error(cause, fix, value.key_line)
                terms[name] = self.within(member).term(value, f"the next {name}", numeric=False)
            except InputError as error:
                self._fail(value, error)
        return terms | dict(moves)

    def _fail(self, node: Node, error: InputError) -> InputError:
        error = self._failures.setdefault(node, error)
        self.source.note(error.faults)
        return error

    def _too_many(self, node: Node) -> InputError:
        cause = f"the rules declare over {MAX_NAMES:,} names and members"
        return self.source.error(cause, "use smaller families; move data to params", node.key_line)

    def _declare(self, section: str, entries: Mapping[str, Node]) -> None:
        families: dict[str, Any] = {}
        members = self.members(entries, families)
        lines = {key.partition("[")[0].strip(): node.key_line for key, node in entries.items()}
        for name, family in families.items():
            if self._claim(name, section, lines[name]):
                self.compiled[name] = family
        for member in members:
            family = member.name.partition("[")[0]
            if family == member.name:
                check_name(self.source, family, member.node.key_line)
            elif self.compiled.get(family) is not families[family]:
                continue
            if self._claim(member.name, section, member.node.key_line):
                self.sections[section][member.name] = member
            if len(self._section_of) > MAX_NAMES + len(self.source.params):
                raise self._too_many(member.node)

    def _claim(self, name: str, section: str, line: int | None) -> bool:
        if name in self._section_of:
            cause = f"'{name}' is declared twice, under {self._section_of[name]} and {section}"
            self.source.fault(cause, "rename one", line)
            return False
        self._section_of[name] = section
        return True

    def _list_names(self) -> None:
        listed = self.source.listed
        for member in [each for key in _WITH_DOMAINS for each in self.sections[key].values()]:
            if isinstance((node := member.node).value, list):
                entries = self.within(member).entries(_texts(node), node, False)
                listed.update(dict.fromkeys(names_in(entries)))
        for member in self.sections["random"].values():
            if isinstance((node := member.node).value, dict):
                entries = self.within(member).entries(list(node.value), node, True)
                listed.update(dict.fromkeys(names_in(entries)))
            elif isinstance(node.value, str):
                for found in _CHOICE_VALUES.findall(node.value):
                    words = map(str.strip, "".join(found).split(","))
                    listed.update((w, None) for w in words if is_name(w) and w not in TRUTHS)
                if re.search(rf"[\[,]\s*{REST}\s*[,\]]", node.value):
                    listed[REST] = None

    def entries(self, texts: list[str], node: Node, keys: bool) -> list[Any]:
        """A list's entries, or a draw's keys: numbers, names, and formulas yet to be compiled.

        A bare declared name is its value among numbers, unless a formula quotes it. Among names,
        it is a name too. `true` and `false` are 1 and 0, unless the spec uses them as names.
        """
        taken = self, self.source.listed, self._quoted
        if all(text in TRUTHS and not any(text in each for each in taken) for text in texts):
            return [TRUTHS[text] for text in texts]
        entries: list[Any] = [exact.atom(text) for text in texts]
        for at, text in enumerate(entries):
            if isinstance(text, str) and text not in self._quoted:
                with suppress(InputError):
                    formula = self.parse(text, node.line)
                    arithmetic = formula.names or re.search("[*/%+ (]", text)
                    if arithmetic and all(name in self for name in formula.names):
                        entries[at] = formula
        bare = [text for text in texts if is_name(text)]
        constants = self.member.indices if keys else {*self.source.params, *self.member.indices}
        numbers = len(bare) < len(texts) or all(name in constants for name in bare)
        if numbers and not any(isinstance(entry, str) for entry in entries):
            return entries
        return [t if is_name(t) else entry for t, entry in zip(texts, entries, strict=True)]

    def compile(self, name: str, read_domain: ReadDomain) -> None:
        # Each name waits for the next one, and then for those in its list.
        waiting: dict[str, list[str]] = {} if name in self.compiled else {name: []}
        while waiting:
            name = next(reversed(waiting))
            section = self._section_of[name]
            member = self.sections[section][name]
            try:
                if waiting[name]:
                    if (needed := waiting[name].pop()) in self.compiled:
                        continue
                    if needed not in waiting:
                        waiting[needed] = []
                        continue
                    cycle = [name, *list(waiting)[list(waiting).index(needed) :]]
                    raise circular(self.source, cycle, member.node.line)
                if member.node in self._failures:
                    raise self._failures[member.node]
                inner = self.within(member)
                if section in _WITH_DOMAINS:
                    self.compiled[name] = read_domain(inner, section == "decisions")
                else:
                    self.compiled[name] = inner._define(name, member.node, section == "random")
            except Unready as unready:
                waiting[name] = list(unready.args[::-1])
                continue
            except InputError as error:
                self.compiled[name] = self._fail(member.node, error)
            del waiting[name]

    def _define(self, name: str, node: Node, random: bool) -> Any:
        if random and isinstance(node.value, dict):
            return self._weighted(name, node, node.value)
        text = (self.source.text if random else self.source.formula_text)(node, name)
        formula = self.parse(text, node.line)
        if random and formula.function(formula.tree) == "multinomial":
            from mdpsolve.spec.rules.multinomial import shared_out

            def compiler_for(member: Member) -> Compiler:
                inner = self.within(member)
                return inner.compiler(inner.parse(text, node.line), random=True)

            drawn = self.sections["random"].values()
            self.compiled.update(shared_out(self.member, drawn, compiler_for))
            return self.compiled[name]
        return self._lazily(text, node.line, random)

    def parse(self, text: str, line: int | None) -> Formula:
        formula = self.source.parse(Origin(text, self.source.file, line))
        if (origin := self.origin(text, line)).member:
            formula = copy(formula)
            formula.origin = origin
        return formula

    def origin(self, text: str, line: int | None) -> Origin:
        name = self.member.name
        return Origin(text, self.source.file, line, name if "[" in name else "")

    def compiler(self, formula: Formula, random: bool = False) -> Compiler:
        kind = DrawCompiler if random else Compiler
        return kind(formula, self.graph, self, self.source.listed, self.member.copies)

    def term(self, node: Node, what: str, numeric: bool = True) -> Term:
        text = self.source.text(node, what)
        if not numeric and text in self.source.listed and not is_name(text) and "'" not in text:
            # A name such as out-of-stock needs no second pair of quotes where it stands alone.
            text = f"'{text}'"
        compiler = self.compiler(self.parse(text, node.line))
        return compiler.term(compiler.result(), numeric)

    def value_of(self, entry: Any) -> Any:
        return self.compiler(entry).result() if isinstance(entry, Formula) else entry

    def _weighted(self, name: str, node: Node, probabilities: dict[str, Node]) -> Any:
        """A draw written as a mapping from values to probabilities."""
        source = self.source
        texts = {
            key: source.text(n, f"the probability of '{key}'") for key, n in probabilities.items()
        }
        if list(texts.values()).count(REST) > 1 or not texts:
            cause = f"the draw '{name}' needs values, and at most one 'rest'"
            raise source.error(cause, "write {value: probability, ...}", node.line)
        weights = [
            t if t == REST else self._lazily(t, probabilities[k].line) for k, t in texts.items()
        ]
        values = [self.value_of(entry) for entry in self.entries(list(texts), node, True)]
        shown = ", ".join(f"{key}: {text}" for key, text in texts.items())
        formula = Formula(Origin(f"{name}: {{{shown}}}", source.file, node.key_line))
        compiler = DrawCompiler(formula, self.graph, self, source.listed)
        return compiler.deferred(lambda: compiler.choose(values, weights))

    def _lazily(self, text: str, line: int | None, random: bool = False) -> Any:
        """A value whose failure waits until it counts.

        One that uses no name is a plain slip, and so is a constant index that a family lacks.
        """
        compiler = self.compiler(self.parse(text, line), random)
        if not compiler.formula.names:
            return compiler.result()

        def work() -> Any:
            try:
                return compiler.value(compiler.formula.tree)
            except NoMember as slip:
                raise compiler.error(*slip.args) from None

        return compiler.deferred(work)


def _texts(node: Node) -> list[str]:
    if isinstance(node.value, str):
        return [node.value]
    items = node.value.values() if isinstance(node.value, dict) else node.value
    return [text for item in items for text in _texts(item)]
