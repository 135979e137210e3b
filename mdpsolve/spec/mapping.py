"""A spec given as Python's own mappings and lists.

It has no lines, so each value is numbered in their place, and a fault's number is turned back
into the keys that lead to it.
"""

import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from itertools import count
from numbers import Real
from typing import Any

from mdpsolve.spec.nodes import MAX_DEPTH, Node
from mdpsolve.support.errors import Fault, InputError

MAPPING = "<mapping>"

_Keys = tuple[Any, ...]


def mapping_node(spec: Mapping[Any, Any]) -> Node:
    """The tree that the same spec would give as YAML."""
    return _node(spec, (), count(1))


def builtin(value: Any, place: _Keys | str) -> Any:
    """NumPy's and pandas's values as Python's own. Dates among keys are named as in a workbook."""
    if hasattr(value, "axes"):  # a pandas Series or DataFrame
        if not all(labels.is_unique for labels in value.axes):
            raise InputError("this table has a label twice", "give each once", _place(place))
        value = value.to_dict() if value.ndim == 1 else value.to_dict("index")
    elif hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping) and any(hasattr(key, "strftime") for key in value):
        from mdpsolve.support.moments import key_names

        named = dict(zip(key_names(list(value)), value.values(), strict=True))
        if len(named) < len(value):
            fix = "give each time once, to the second"
            raise InputError("two keys name the same time", fix, _place(place))
        return named
    return value


def _node(value: Any, keys: _Keys, numbers: Iterator[int]) -> Node:
    number = next(numbers)
    value = builtin(value, keys)
    if not isinstance(value, Mapping | list | tuple | range):
        return Node(_text(value, keys), number)
    if len(keys) >= MAX_DEPTH:
        cause = f"this is nested over {MAX_DEPTH} levels deep, or holds itself"
        raise InputError(cause, "flatten it", _place(keys[:3]))
    if not isinstance(value, Mapping):
        return Node([_node(item, (*keys, at), numbers) for at, item in enumerate(value)], number)
    entries: dict[str, Node] = {}
    for key, item in value.items():
        name = _text(key.item() if hasattr(key, "item") else key, keys)
        if name in entries:
            raise InputError(f"'{name}' is given twice", "keep one, or rename one", _place(keys))
        entries[name] = _node(item, (*keys, name), numbers)
    return Node(entries, number)


def _text(value: Any, keys: _Keys) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and math.isnan(value):
        raise InputError("this is nan", "give a number, or leave it out", _place(keys))
    if isinstance(value, str | os.PathLike | Real | Decimal):
        return str(value)
    fix = "give numbers, text, lists and mappings; write a formula as text"
    raise InputError(f"a {type(value).__name__} has no meaning here", fix, _place(keys))


def _place(keys: _Keys | str) -> str:
    return keys if isinstance(keys, str) else MAPPING + "".join(f"[{key!r}]" for key in keys)


@contextmanager
def naming_keys(root: Node) -> Iterator[None]:
    """In the faults of this mapping, put keys in the place of lines."""

    def place(number: int) -> str:
        keys: _Keys = ()
        node = root
        while node.line != number and not isinstance(node.value, str):
            items = node.value.items() if isinstance(node.value, dict) else enumerate(node.value)
            # Values are numbered before their parts, and in order.
            if not (before := [each for each in items if (each[1].line or 0) <= number]):
                break
            key, node = before[-1]
            keys += (key,)
        return _place(keys)

    def placed(fault: Fault) -> Fault:
        if fault.file != MAPPING:
            return fault

        def at(found: re.Match[str]) -> str:
            return "at " + " and ".join(place(int(each)) for each in found.groups() if each)

        cause = re.sub(r"\bon lines? (\d+)(?: and (\d+))?", at, fault.cause)
        return Fault(cause, fault.fix, place(fault.line or 0))

    try:
        yield
    except InputError as error:
        error.faults = list(map(placed, error.faults))
        raise
