"""A spec being read: its params, the faults found so far, and the checks that all forms share."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from fractions import Fraction
from typing import Any, TypeVar

from mdpsolve.numerics.arrays import is_one
from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import extended_number, finite
from mdpsolve.spec.formula import Formula, Origin, parse
from mdpsolve.spec.nodes import MAX_FAULTS, Node
from mdpsolve.support.errors import Fault, InputError, suggest
from mdpsolve.support.files import is_device
from mdpsolve.support.names import Names

# A `rest` this close to 0 is 0.
REST_TOLERANCE = 1e-12
ANY = "*"
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_MAX_SUGGESTIONS = 10
# A parsed formula takes some kilobytes, and a large table may have one in every cell.
_MAX_KEPT_FORMULAS = 20_000
# What other tools call our keys.
_USUAL_KEYS = {
    "gamma": "discount",
    "beta": "discount",
    "discount_factor": "discount",
    "steps": "horizon",
    "initial": "start",
    "initial_state": "start",
    "parameters": "params",
    "states": "variables",
    "actions": "decisions",
    "transitions": "next",
    "noise": "slip",
    "living_reward": "step_reward",
    "p": "prob",
    "probability": "prob",
    "next": "to",
    "state": "from",
}

Read = TypeVar("Read")


class Source:
    """Faults are gathered here, so that one run reports them all."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.params: dict[str, Any] = {}
        # Keys and listed values, which stand for themselves in formulas.
        self.listed: dict[str, None] = {}
        # The params' tables whose keys cannot be the steps of a time, each with the reason.
        self.broken_series: list[tuple[Any, Fault]] = []
        self._faults: dict[Fault, None] = {}
        self._payoff_key: tuple[str, int | None] | None = None
        # These two hold what no param can change, and are shared with every copy.
        self._formulas: dict[Origin, Formula] = {}
        self.kept: dict[str, Any] = {}
        # The whole spec, which is the first mapping whose fields are read.
        self.root: Node | None = None

    def copy(self) -> Source:
        """The source for one binding of params."""
        other = copy(self)
        other.params, other.listed, other._faults = {}, {}, dict(self._faults)
        other.broken_series = []
        return other

    def parse(self, origin: Origin) -> Formula:
        formula = self._formulas.get(origin) or parse(origin)
        if len(self._formulas) < _MAX_KEPT_FORMULAS:
            self._formulas[origin] = formula
        return formula

    def once(self, key: str, read: Callable[[], Read]) -> Read:
        """The value of a key that uses no param, kept for later bindings if it has no fault."""
        if key in self.kept:
            result: Read = self.kept[key][0]
            self._payoff_key = self._payoff_key or self.kept[key][1]
            return result
        result = read()
        if not self._faults:
            self.kept[key] = result, self._payoff_key
        return result

    @property
    def sign(self) -> int:
        """-1 if the spec speaks of costs, else 1."""
        return -1 if self._payoff_key and "cost" in self._payoff_key[0] else 1

    @property
    def pays_anything(self) -> bool:
        """Whether any key or column says reward or cost."""
        return self._payoff_key is not None

    def error(self, cause: str, fix: str, line: int | None) -> InputError:
        return InputError(cause, fix, self.file, line)

    def fault(self, cause: str, fix: str, line: int | None) -> None:
        self.note([Fault(cause, fix, self.file, line)])

    def note(self, faults: Iterable[Fault]) -> None:
        self._faults.update(dict.fromkeys(faults))
        if len(self._faults) >= MAX_FAULTS:
            self.check()

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Note an error in this block, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.note(error.faults)

    @contextmanager
    def inside(self, file: str) -> Iterator[None]:
        """In this block, lines are those of a file that the spec names."""
        spec, self.file = self.file, file
        try:
            yield
        finally:
            self.file = spec

    def check(self) -> None:
        """Stop here if anything is wrong."""
        if self._faults:
            raise self.failure()

    def failure(self) -> InputError:
        """One error for the faults so far, in the order of their lines."""
        faults = list(self._faults)[:MAX_FAULTS]
        faults.sort(key=lambda fault: (fault.file != self.file, fault.line or 0))
        return InputError.of(faults)

    def suggest(self, name: str, known: Iterable[str]) -> str:
        """The nearest known name. Searching is slow, so a flood of faults goes without."""
        return suggest(name, known) if len(self._faults) < _MAX_SUGGESTIONS else ""

    def beside(self, name: str) -> str:
        """The path of a file that the spec names."""
        path = os.path.join(os.path.dirname(self.file) or os.curdir * (name == "-"), name)
        if "\0" in path or is_device(path):
            raise self.error(f"{name!r} is not a regular file", "name a file beside the spec", None)
        return path

    def pays(self, key: str, line: int | None, file: str | None = None) -> None:
        """Record a key that says reward or cost. A spec keeps to one of them."""
        first, first_line = self._payoff_key = self._payoff_key or (key, line)
        if ("cost" in first) != ("cost" in key):
            cause = f"'{key}' mixes rewards and costs with '{first}' on line {first_line}"
            fix = "use one word throughout; a cost is a negative reward"
            self.note([Fault(cause, fix, file or self.file, line)])

    def fields(self, node: Node, known: Collection[str], what: str) -> dict[str, Node]:
        """A mapping with fixed keys. One that says cost is returned under its reward twin."""
        found = {}
        self.root = self.root or node
        for key, value in self.mapping(node, what).items():
            twin = key.replace("cost", "reward")
            if twin not in known:
                usual = _USUAL_KEYS.get(key.lower())
                costs = [each.replace("reward", "cost") for each in known if "cost" in key.lower()]
                fix = self.suggest(usual if usual and usual in known else key, costs or known)
                self.fault(f"{what} has no key '{key}'", fix, value.key_line)
                continue
            if "reward" in twin:
                self.pays(key, value.key_line)
            found[twin] = value
        return found

    def mapping(self, node: Node | None, what: str, fix: str = "") -> dict[str, Node]:
        if node is None or node.value == "":
            return {}
        if not isinstance(node.value, dict):
            fix = fix or "write 'key: value' lines, with a space after each colon"
            raise self.error(f"{what} must be a mapping, not {_kind(node)}", fix, node.line)
        return node.value

    def text(self, node: Node, what: str) -> str:
        if not isinstance(node.value, str):
            fix = "give one value, in quotes if it holds brackets or ': '"
            raise self.error(f"{what} cannot be {_kind(node)}", fix, node.line)
        if not node.value.strip():
            fix = "give a value; write decimals with a point, and put a space after each colon"
            raise self.error(f"{what} is empty", fix, node.line)
        return node.value

    def formula_text(self, node: Node, what: str) -> str:
        """A formula, which may be written as one of YAML's lists."""
        if isinstance(node.value, list):
            return f"[{', '.join(self.text(item, what) for item in node.value)}]"
        return self.text(node, what)

    def names(self, node: Node, kind: str) -> dict[str, int | None]:
        """One name or a list of distinct names, and their lines."""
        lines: dict[str, int | None] = {}
        for item in node.value if isinstance(node.value, list) else [node]:
            name = self.text(item, f"the {kind}'s name")
            if name in lines:
                self.fault(f"the {kind} '{name}' is listed twice", "keep one", item.line)
            lines[name] = item.line
        return lines

    def position(self, name: str, names: Names, kind: str, line: int | None) -> int:
        found = names.find(name)
        if found is None:
            raise self.error(f"there is no {kind} '{name}'", self.suggest(name, names), line)
        return found

    def number(self, node: Node, what: str) -> Fraction:
        value = self.extended_number(node, what)
        return finite(value, Origin(str(node.value), self.file, node.line))

    def extended_number(self, node: Node, what: str) -> Fraction | float:
        """A number that may be infinite."""
        text = self.text(node, what)
        if isinstance(value := exact.atom(text), Fraction):
            return value
        return self.evaluated(Origin(text, self.file, node.line))

    def outcomes(self, node: Node, what: str) -> dict[str, Node]:
        """Probabilities by name. A name alone is certain."""
        if isinstance(node.value, dict):
            return node.value
        return {self.text(node, what): Node("1", node.line)}

    def evaluated(self, origin: Origin) -> Fraction | float:
        return extended_number(origin, self.params, self.listed, self.parse)

    def flag(self, node: Node, what: str) -> bool:
        word = self.text(node, what).lower()
        return FLAGS[word] if word in FLAGS else bool(self.number(node, what))

    def probabilities(
        self, nodes: Mapping[str, Node], what: str, line: int | None
    ) -> dict[str, float]:
        """A distribution over names, one of which may take the `rest`."""
        rests = [name for name, node in nodes.items() if node.value == "rest"]
        if len(rests) > 1:
            raise self.error(f"{what} has more than one 'rest'", "keep one", line)
        stated = dict.fromkeys(nodes, Fraction(0))
        for name, node in nodes.items():
            if name not in rests:
                stated[name] = self.number(node, f"the probability of '{name}'")
        try:
            return distribution(stated, next(iter(rests), None), what)
        except exact.Undefined as undefined:
            negative = (nodes[name].line for name in nodes if stated[name] < 0)
            cause, fix = undefined.args
            raise self.error(cause, fix, next(negative, line)) from None


def distribution(stated: Mapping[Any, Any], rest: Any, what: str) -> dict[Any, float]:
    """Exact probabilities, checked and scaled to sum to 1. The key `rest` gets what is left."""
    if (negative := next((each for each in stated.values() if each < 0), None)) is not None:
        raise exact.Undefined(*negative_probability(what, negative))
    total: Any = sum(stated.values(), Fraction(0))
    if rest is not None and 1 - total > REST_TOLERANCE:
        stated, total = {**stated, rest: stated.get(rest, 0) + 1 - total}, Fraction(1)
    if not is_one(total):
        raise exact.Undefined(*wrong_sum(what, stated.values()))
    return {key: float(each / total) for key, each in stated.items()}


def endless_gain(sign: int) -> tuple[str, str]:
    """The cause and fix of an infinity on the wrong side."""
    what = "a reward of inf" if sign > 0 else "a cost of -inf"
    return f"{what} is not allowed", f"give a finite number; {exact.RULING_OUT}"


def negative_probability(what: str, value: Any) -> tuple[str, str]:
    """The cause and fix of a probability below 0."""
    return f"{what} has a negative probability, {float(value):.9g}", "give one from 0 to 1"


def wrong_sum(what: str, probabilities: Iterable[Any]) -> tuple[str, str]:
    """The cause and fix of probabilities that do not sum to 1."""
    numbers = [min(float(each), 1e300) for each in probabilities]
    total = sum(numbers)
    fix = "lower them" if total > 1 else "correct them, or write 'rest' for one"
    simple = [Fraction(number).limit_denominator(12) for number in numbers[:12]]
    if abs(total - 1) < 0.02 and sum(simple) == 1:
        fix = f"if they are rounded, write fractions: {', '.join(map(str, simple))}"
    elif abs(total - 100) < 0.1:
        fix = "write a percentage with its sign, as in 80%"
    return f"the probabilities of {what} sum to {total:.9g}, not 1", fix


def _kind(node: Node) -> str:
    return f"'{node.value[:60]}'" if isinstance(node.value, str) else exact.show(node.value)
