"""YAML as a tree of text with line numbers. No scalar is interpreted, and no tag is run."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import yaml

from mdpsolve.support.errors import Fault, InputError
from mdpsolve.support.files import collector_paused

MAX_BYTES = 256 << 20
MAX_DEPTH = 50
MAX_ALIASED_NODES = 5_000_000
MAX_FAULTS = 50

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_HARMLESS_TAG = re.compile(r"!|tag:yaml.org,2002:(str|int|float|bool|null|seq|map)")
_SURROGATE_PAIR = re.compile(r"(?<!\\)\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}(\.\d*)?")
_TOO_DEEP = f"this is nested over {MAX_DEPTH} levels deep", "flatten it"
_ENDS = (yaml.MappingEndEvent, yaml.SequenceEndEvent)
# What the line of a syntax error looks like, and the likely fix.
_SYNTAX_FIXES = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (":\xa0", "replace the no-break space after the colon with a plain one"),
    (r"^\s*(map:\s*|([.#S]|[+-]?\d+)( +([.#S]|[+-]?\d+))+\s*)$", "write 'map: |' above its rows"),
    (r"^\s*```", "remove the ``` lines"),
    (r"(^|[\s{,])\*\s*:", 'write the star in quotes: "*"'),
    (r"""^[^"']*[{\[][^"']*\w\[""", "inside { } or [ ], put a formula that has [ ] in quotes"),
    (r""":\s+(['"]).*\1\s*\w|:\s+\[.*\]\s*[\w\[]""", "put the whole formula in double quotes"),
    (r"^[^{#]*: [^{#]*: ", "put text that holds ': ' in quotes, or start a new line"),
)


class Node:
    """A scalar's text, a list or a mapping. `style` is a scalar's quote or block sign, if any."""

    __slots__ = ("key_line", "line", "style", "value")

    def __init__(
        self, value: str | list[Node] | dict[str, Node], line: int | None, style: str = ""
    ) -> None:
        self.value = value
        self.line = self.key_line = line
        self.style = style


def parse_yaml(text: str, file: str | None = None, faults: list[Fault] | None = None) -> Node:
    """The document in a text. Duplicate keys go to `faults` if that is given, else are raised."""
    if text.startswith("{"):
        # JSON may write one character as two escapes, which YAML does not allow.
        text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    composer = _Composer(file)
    try:
        with collector_paused():
            root = composer.document(text)
    except (yaml.YAMLError, UnicodeError) as error:
        if not composer.split_formulas:
            raise _syntax_error(error, text, file) from None
    if composer.split_formulas or (composer.duplicates and faults is None):
        raise InputError.of((composer.split_formulas or composer.duplicates)[:MAX_FAULTS])
    if faults is not None:
        faults.extend(composer.duplicates[:MAX_FAULTS])
    return root


class _Composer:
    """Builds nodes from the parser's events, so that limits hold before any harm is done."""

    next_event: Callable[[], Any]

    def __init__(self, file: str | None) -> None:
        self.file = file
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.size = self.aliased = self.deepest = 0
        self.duplicates: list[Fault] = []
        self.split_formulas: list[Fault] = []

    def document(self, text: str) -> Node:
        self.next_event = _Loader(text).get_event
        self.next_event()
        if isinstance(self.next_event(), yaml.StreamEndEvent):
            return Node("", 1)
        root = self.node(self.next_event(), 0, False)
        self.next_event()
        while isinstance(start := self.next_event(), yaml.DocumentStartEvent):
            if self.node(self.next_event(), 0, False).value:
                raise self.error("a second document starts here", "keep one in a file", start)
            self.next_event()
        return root

    def error(self, cause: str, fix: str, event: Any) -> InputError:
        return InputError(cause, fix, self.file, event.start_mark.line + 1)

    def node(self, event: Any, depth: int, in_flow: bool) -> Node:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self.alias(event, depth)
        if event.tag and not _HARMLESS_TAG.fullmatch(event.tag):
            raise self.error(f"the YAML tag '{event.tag}' is not allowed", "remove it", event)
        line, size_before = event.start_mark.line + 1, self.size
        self.size += 1
        if kind is yaml.ScalarEvent:
            text = event.value
            node, height = Node(text, line, event.style or ""), 0
            if in_flow and "(" in text and not event.style and text.count("(") > text.count(")"):
                cause = f"inside {{ }} or [ ], YAML cut '{text[:200]}' at a comma or bracket"
                fix = f'quote the whole formula: "{text[:200]}...)"'
                self.split_formulas.append(Fault(cause, fix, self.file, line))
        else:
            deepest_before, self.deepest = self.deepest, 0
            self.descend(depth + 1, event)
            read = self.mapping if kind is yaml.MappingStartEvent else self.sequence
            node = Node(read(depth + 1, event.flow_style), line)
            height, self.deepest = self.deepest - depth, max(self.deepest, deepest_before)
        if event.anchor:
            self.anchors[event.anchor] = node, self.size - size_before, height
        return node

    def descend(self, depth: int, event: Any) -> None:
        if depth > MAX_DEPTH:
            raise self.error(*_TOO_DEEP, event)
        self.deepest = max(self.deepest, depth)

    def alias(self, event: Any, depth: int) -> Node:
        if event.anchor not in self.anchors:
            cause = f"no anchor &{event.anchor} ends before the alias *{event.anchor}"
            raise self.error(cause, "define it above, or put the text in quotes", event)
        node, size, height = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_NODES:
            cause = f"aliases expand to over {MAX_ALIASED_NODES:,} values"
            raise self.error(cause, "state a model of this size as rules", event)
        self.descend(depth + height, event)
        return Node(node.value, node.line, node.style)

    def sequence(self, depth: int, in_flow: bool) -> list[Node]:
        items: list[Node] = []
        last = grouped = None
        doubtful = False
        while type(event := self.next_event()) not in _ENDS:
            items.append(self.node(event, depth, in_flow))
            if in_flow and last:
                joined, gap = _joined_digits(last, event), _gap(last, event)
                grouped = grouped or joined
                doubtful |= gap > 1 or bool(joined and event.value.startswith("0"))
            last = event
        # Without any space, [100,200] is plainly two numbers.
        if grouped and doubtful:
            self.split_number(grouped, last)
        return items

    def split_number(self, text: str, event: Any) -> None:
        fix = "write one number without thousands separators, and two with a space after the comma"
        self.split_formulas += self.error(f"YAML cuts {text} at its comma", fix, event).faults

    def mapping(self, depth: int, in_flow: bool) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        next_event = self.next_event
        scalar: Any = yaml.ScalarEvent
        event: Any = None
        # Nearly all of a large table is bare scalars in mappings, which are spared a call each.
        while type(key := next_event()) not in _ENDS:
            if type(key) is not scalar or key.anchor or key.tag or "(" in (name := key.value):
                name = self.node(key, depth, in_flow).value
                if not isinstance(name, str):
                    raise self.error("this key is a list or mapping", "put it in quotes", key)
            before, event = event, next_event()
            if type(event) is not scalar or event.anchor or event.tag or "(" in event.value:
                value = self.node(event, depth, in_flow)
            else:
                value = Node(event.value, event.start_mark.line + 1, event.style or "")
                if not event.value and (grouped := _joined_digits(before, key)):
                    self.split_number(grouped, key)
            line = value.key_line = key.start_mark.line + 1
            if name == "<<" and not getattr(key, "style", None):
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise self.error("<< merges only mappings", "write <<: *anchor", key)
                    merged.update({k: v for k, v in source.value.items() if k not in merged})
            elif entries.setdefault(name, value) is not value:
                cause = f"'{name}' is given twice, on lines {entries[name].key_line} and {line}"
                self.duplicates.append(Fault(cause, "keep one, or rename one", self.file, line))
        self.size += len(entries)
        return merged | entries if merged else entries


def _gap(first: Any, second: Any) -> int:
    """The characters between two events; 0 if they are on different lines."""
    end, start = first.end_mark, second.start_mark
    return int(start.column - end.column) if end.line == start.line else 0


def _joined_digits(first: Any, second: Any) -> str | None:
    """The number, such as 1,500, that two neighbouring scalars may have been meant as."""
    if type(first) is type(second) is yaml.ScalarEvent and _gap(first, second) == 1:
        text = f"{first.value},{second.value}"
        return text if _GROUPED.fullmatch(text) else None
    return None


def _syntax_error(error: Exception, text: str, file: str | None) -> InputError:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        line = error.problem_mark.line + 1
        if "nesting depth" in str(error.problem):
            return InputError(*_TOO_DEEP, file, line)
        opened = error.context_mark.line + 1 if error.context_mark else line
        lines = ["", *text.splitlines(), "", ""]
        suspects = [lines[at][:300] for at in (line, opened, line - 1)]
        fix = next(
            (fix for each in suspects for sign, fix in _SYNTAX_FIXES if re.search(sign, each)),
            "check the indentation, brackets and quotes here and just above",
        )
        context = f" ({error.context} from line {opened})" if opened != line else ""
        return InputError(f"this is not valid YAML: {error.problem}{context}", fix, file, line)
    found = re.search("[^\t\n\r -~\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]", text)
    if found is None:
        return InputError(f"this is not valid YAML: {error}", file=file)
    cause = f"YAML does not allow the character U+{ord(found[0]):04X}"
    fix = "remove it, and save the file as UTF-8"
    return InputError(cause, fix, file, text.count("\n", 0, found.start()) + 1)
