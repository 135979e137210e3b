"""The names that a rule spec declares, each compiled after those that it uses."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import TRUTHS
from mdpsolve.spec.formula import Formula, Origin, is_name
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.params import check_name, circular, names_in
from mdpsolve.spec.rules.compiler import Compiler
from mdpsolve.spec.rules.draws import REST
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Term
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import InputError

SECTIONS = ("variables", "decisions", "random", "let")
MAX_NAMES = 2_000

# Takes a name, its domain and whether that may depend on the state.
ReadDomain = Callable[[str, Node, bool], Ref]

_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_CHOICE_VALUES = re.compile(r"choice\(\s*\[([^\]]*)\]\s*,\s*(?!rest\b)|rest\s*=\s*(\w+)")


class _Unready(Exception):
    """A formula uses a name that must be compiled first."""


class Scope(Mapping[str, Any]):
    """Maps each declared name to a constant or Ref."""

    def __init__(self, source: Source, fields: Mapping[str, Node]) -> None:
        self.source, self.graph = source, FormulaGraph()
        self.compiled = dict(source.params)
        self.sections: dict[str, dict[str, Node]] = {section: {} for section in SECTIONS}
        self._section_of = dict.fromkeys(source.params, "params")
        for section in SECTIONS:
            with source.noting():
                for name, node in source.mapping(fields.get(section), section).items():
                    self._declare(section, name, node)
        texts = [text for key, node in fields.items() if key != "params" for text in _texts(node)]
        self._quoted = {"".join(found) for text in texts for found in _QUOTED.findall(text)}
        self._list_names()

    def __getitem__(self, name: str) -> Any:
        if name in self._section_of and name not in self.compiled:
            raise _Unready(name)
        return self.compiled[name]

    def __contains__(self, name: object) -> bool:
        return name in self._section_of

    def __iter__(self) -> Iterator[str]:
        return iter(self._section_of)

    def __len__(self) -> int:
        return len(self._section_of)

    def _declare(self, section: str, name: str, node: Node) -> None:
        check_name(self.source, name, node.key_line)
        if name in self._section_of:
            cause = f"'{name}' is declared twice, under {self._section_of[name]} and {section}"
            self.source.fault(cause, "rename one", node.key_line)
        elif sum(map(len, self.sections.values())) == MAX_NAMES:
            cause = f"the rules declare over {MAX_NAMES:,} names"
            raise self.source.error(cause, "move data to params", node.key_line)
        else:
            self._section_of[name], self.sections[section][name] = section, node

    def _list_names(self) -> None:
        listed = self.source.listed
        for node in [*self.sections["variables"].values(), *self.sections["decisions"].values()]:
            if isinstance(node.value, list):
                listed.update(dict.fromkeys(names_in(self.entries(_texts(node), node, False))))
        for node in self.sections["random"].values():
            if isinstance(node.value, dict):
                listed.update(dict.fromkeys(names_in(self.entries(list(node.value), node, True))))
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
        numbers = len(bare) < len(texts) or (
            not keys and all(n in self.source.params for n in bare)
        )
        if numbers and not any(isinstance(entry, str) for entry in entries):
            return entries
        return [t if is_name(t) else entry for t, entry in zip(texts, entries, strict=True)]

    def compile(self, name: str, read_domain: ReadDomain) -> None:
        waiting = [name] * (name not in self.compiled)
        while waiting:
            name = waiting[-1]
            section = self._section_of[name]
            node = self.sections[section][name]
            try:
                if section in ("variables", "decisions"):
                    self.compiled[name] = read_domain(name, node, section == "decisions")
                else:
                    self.compiled[name] = self._define(name, node, section == "random")
            except _Unready as unready:
                if (needed := unready.args[0]) not in waiting:
                    waiting.append(needed)
                    continue
                cycle = [name, *waiting[waiting.index(needed) :]]
                self.compiled[name] = circular(self.source, cycle, node.line)
            except InputError as error:
                self.compiled[name] = error
            if isinstance(failure := self.compiled[waiting.pop()], InputError):
                self.source.note(failure.faults)

    def _define(self, name: str, node: Node, random: bool) -> Any:
        if random and isinstance(node.value, dict):
            return self._weighted(name, node, node.value)
        if not random and isinstance(node.value, list):
            node = Node(f"[{', '.join(self.source.text(n, name) for n in node.value)}]", node.line)
        return self._lazily(self.source.text(node, name), node.line, random)

    def parse(self, text: str, line: int | None) -> Formula:
        return self.source.parse(Origin(text, self.source.file, line))

    def compiler(self, formula: Formula, random: bool = False) -> Compiler:
        return Compiler(formula, self.graph, self, self.source.listed, random)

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
        compiler = self.compiler(formula, random=True)
        return compiler.deferred(lambda: compiler.choose(values, weights))

    def _lazily(self, text: str, line: int | None, random: bool = False) -> Any:
        """A value whose failure waits until it counts. One that uses no name is a plain slip."""
        compiler = self.compiler(self.parse(text, line), random)
        if not compiler.formula.names:
            return compiler.result()
        return compiler.deferred(lambda: compiler.value(compiler.formula.tree))


def _texts(node: Node) -> list[str]:
    if isinstance(node.value, str):
        return [node.value]
    items = node.value.values() if isinstance(node.value, dict) else node.value
    return [text for item in items for text in _texts(item)]
