"""A spec that has been read, and needs its file no more. `reader.py` makes models of it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from mdpsolve.spec.mapping import MAPPING, mapping_node, naming_keys
from mdpsolve.spec.nodes import MAX_BYTES, Node, parse_yaml
from mdpsolve.spec.params import Param, given_param
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import Fault, suggest
from mdpsolve.support.files import FilePath, read_text

VERSION = 1
COMMON_KEYS = (
    *("discount", "horizon", "criterion", "final_reward", "start", "params", "expect"),
    *("name", "description", "version"),
)
FORM_KEYS = {
    "variables": (
        *("variables", "where", "decisions", "allowed", "random", "let", "next", "reward"),
        *("terminal", "terminal_reward", "events", "duration", "reward_rate", "time"),
    ),
    "grid": ("grid",),
    "transitions": (
        *("transitions", "states", "actions", "terminal", "rewards", "observations"),
        "reward_rate",
    ),
}
NULLS = ("null", "~")
# Here `null` can be a name.
_NAMING_KEYS = ("start", "terminal", "name", "description")


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """The keys of a spec, and its params as yet unevaluated. It stands wherever its path would.

    Whether a text is a formula, a name or a file can depend on the params. So each formula is
    parsed, and each file read, by the first binding that meets it, and kept for the others.
    """

    text: str
    fields: Mapping[str, Node]
    params: Mapping[str, Param]
    # The params as the spec has them, before any were set.
    declared: Mapping[str, Param]
    # Each binding starts from a copy, so that the faults of reading are reported with its own.
    source: Source
    # The whole of a spec that was given as a mapping.
    tree: Node | None = None

    def __fspath__(self) -> str:
        return self.source.file

    def with_params(self, values: Mapping[str, Any]) -> Program:
        """The same program with these params set. One that is set to text is read as YAML."""
        if not values:
            return self
        source, params = self.source.copy(), dict(self.params)
        with source.noting():
            for name, value in values.items():
                if name not in params:
                    fix = suggest(str(name), params) or "declare it under params"
                    raise source.error(f"there is no param '{name}' to set", fix, None)
                params[name] = given_param(name, value)
            return replace(self, params=params)
        raise source.failure()

    def placing_faults(self) -> AbstractContextManager[None]:
        """Inside the block, the faults of a mapping are placed by its keys."""
        return naming_keys(self.tree) if self.tree else nullcontext()

    def contents(self) -> str:
        """The spec's text and what has been read of its transitions' or map's file."""
        return self.text + repr(self.source.kept)


def read_program(path: FilePath) -> Program:
    """The program in a YAML or JSON file."""
    if isinstance(path, Program):
        return path
    return parse_program(read_text(path, MAX_BYTES), os.fspath(path))


def parse_program(text: str, file: str = "<text>") -> Program:
    """The program in a YAML or JSON text."""
    source = Source(file)
    duplicates: list[Fault] = []
    root = parse_yaml(text, file, duplicates)
    source.note(duplicates)
    return _program(source, root, text)


def mapping_program(spec: Mapping[Any, Any]) -> Program:
    """The program in a mapping. It keeps a copy, which later changes do not reach."""
    root = mapping_node(spec)
    text = json.dumps(root, default=attrgetter("value"))
    with naming_keys(root):
        return replace(_program(Source(MAPPING), root, text), tree=root)


def _program(source: Source, root: Node, text: str) -> Program:
    with source.noting():
        fields = _fields(source, root)
        nodes = source.mapping(fields.get("params"), "params")
        params = {name: Param(node, {}) for name, node in nodes.items()}
        return Program(text, fields, params, params, source)
    raise source.failure()


def _fields(source: Source, root: Node) -> dict[str, Node]:
    if not root.value:
        raise source.error("the spec is empty", "start from an example: mdpsolve init", None)
    typed = source.mapping(root, "a spec")
    if "version" in typed and source.number(typed["version"], "version") != VERSION:
        cause = f"this release reads specs of version {VERSION} only"
        raise source.error(cause, "upgrade mdpsolve", typed["version"].line)
    forms = [key for key in FORM_KEYS if key in typed]
    known = [*COMMON_KEYS, *(key for form in forms or FORM_KEYS for key in FORM_KEYS[form])]
    return {
        key: node
        for key, node in source.fields(root, known, "a spec").items()
        if key in forms or not _is_blank(key, node)
    }


def _is_blank(key: str, node: Node) -> bool:
    return not node.value or (node.value in NULLS and key not in _NAMING_KEYS)
