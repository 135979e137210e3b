"""Reading the domains of variables and decisions."""

import ast
import math
import re
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.spec import exact
from mdpsolve.spec.formula import GRIDS, PROCESSES, Formula, Origin, split_outside_brackets
from mdpsolve.spec.memory import ensure_fits
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.rules.compiler import Compiler, varies
from mdpsolve.spec.rules.domains import Domain, Listed, Points, Range, evenly_spaced
from mdpsolve.spec.rules.graph import Kinds, Ref, Term
from mdpsolve.spec.rules.members import Member
from mdpsolve.spec.rules.scope import Scope
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import InputError

MAX_VARYING_POINTS = 10_000
LARGEST_WHOLE = 2**52

_DOMAINS = "write lo..hi, a list, linspace(lo, hi, n) or points(list)"
_BY_POSITION = "keep one; to go by the list's positions, write 0..len({}) - 1"


class Bounds(NamedTuple):
    """A decision's range, which depends on the state."""

    low: Term
    high: Term


class Options(list[Term]):
    """A decision's values, which depend on the state."""


Stated = Domain | Bounds | Options


class DomainReader:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.source, self.graph = scope, scope.source, scope.graph
        self.domains: dict[str, Stated] = {}
        # A decision that ranges over a table's row has all rows' values, and a condition.
        self.conditions: list[Term] = []
        # The next values of the variables that move by themselves.
        self.moves: dict[str, Term] = {}

    def read(self, scope: Scope, may_vary: bool) -> Ref:
        """The domain of the member that this scope is within."""
        self.scope, (name, node, *_) = scope, scope.member
        conditions = len(self.conditions)
        domain: Stated
        if isinstance(node.value, list):
            texts = [self.source.text(item, f"a value of {name}") for item in node.value]
            origin = scope.origin(f"[{', '.join(texts[:50])}]", node.line)
            if any(re.search(r"\w\.\.[\w-]|^(\.\.+|…)$", text) for text in texts):
                raise origin.error("a range stands inside a list", "write lo..hi without brackets")
            entries = self.scope.entries(texts, node, False)
            labels = [
                None if isinstance(entry, Formula) and entry.names else text
                for text, entry in zip(texts, entries, strict=True)
            ]
            domain = self._listed(origin, list(map(self.scope.value_of, entries)), labels)
        else:
            text = self.source.text(node, f"the domain of {name}")
            origin, ends = scope.origin(text, node.line), split_outside_brackets(text, "..")
            domain = self._range(origin, ends) if ends[1:] else self._computed(name, origin)
        if not may_vary and (len(self.conditions) > conditions or not isinstance(domain, Domain)):
            if name in scope.sections["time"]:
                raise origin.error("the time's domain can use only constants", _DOMAINS)
            fix = "give it fixed bounds, and rule states out with 'where'"
            raise origin.error("a variable's domain can use only constants", fix)
        self.domains[name] = domain
        return self.given(name, domain)

    def given(self, name: str, domain: Stated) -> Ref:
        if not isinstance(domain, Domain):
            return self.graph.given(name, Kinds(whole=isinstance(domain, Bounds)))
        codes = frozenset(map(self.graph.encode, domain.names))
        return self.graph.given(name, Kinds(len(codes) < domain.size, codes, domain.whole))

    def _range(self, origin: Origin, texts: list[str]) -> Range | Bounds:
        if len(texts) != 2 or not all(texts):
            raise origin.error("this is not a range", _DOMAINS)
        if any(isinstance(end := exact.atom(text), Fraction) and end % 1 for text in texts):
            raise origin.error("a range holds whole numbers", "for others, use linspace(lo, hi, n)")
        terms = [self.scope.term(Node(text, origin.line), "a bound") for text in texts]
        if any(self.graph[term.ref].operation != "constant" for term in terms):
            return Bounds(*terms)
        ends = [self.graph[term.ref].data for term in terms]
        if max(map(abs, ends)) > LARGEST_WHOLE:
            raise origin.error("the range is too large", "keep its ends within 4e15")
        low, high = math.ceil(ends[0]), math.floor(ends[1])
        if low > high:
            raise origin.error(f"the range {low}..{high} is empty", "put the lower end first")
        return Range(low, high)

    def _computed(self, name: str, origin: Origin) -> Domain | Options:
        compiler = self.scope.compiler(self.scope.parse(origin.text, origin.line))
        call = compiler.formula.tree
        if isinstance(call, ast.Call) and compiler.formula.function(call) in GRIDS:
            function, named = str(compiler.formula.function(call)), compiler.formula.options(call)
            arguments = list(map(compiler.result, call.args))
            options = {key: compiler.result(value) for key, value in named.items()}
            if function in PROCESSES:
                return self._process(name, function, origin, arguments, options)
            return self._points(compiler, function, arguments, options.get("power", Fraction(1)))
        value = compiler.result()
        if isinstance(value, Ref) and (tables := compiler.tables(value).values()):
            items = dict.fromkeys(
                item for table in tables for item in table if not exact.is_table(item)
            )
            domain = self._listed(origin, list(items))
            allowed = compiler.apply("in", self.given(name, domain), value)
            self.conditions.append(Term(allowed, origin))
            return domain
        if not exact.is_table(value):
            raise origin.error("this is not a domain", _DOMAINS)
        for table, fault in self.source.broken_series:
            if table is value and name in self.scope.sections["time"]:
                raise InputError.of([fault])
        return self._listed(origin, list(value), twice=_BY_POSITION.format(origin.text))

    def _process(
        self, name: str, method: str, origin: Origin, arguments: list[Any], options: dict[str, Any]
    ) -> Points:
        from mdpsolve.spec.rules.autoregression import chain_of

        if name not in self.scope.sections["variables"]:
            raise origin.error(f"{method} is a domain for variables only", _DOMAINS)
        chain = chain_of(method, origin, arguments, options)
        domain = _distinct_points(origin, chain.points, [])
        draw = self.graph.add("draw", [self.given(name, domain)], origin, chain)
        self.moves[name] = Term(draw, origin)
        return domain

    def _points(
        self, compiler: Compiler, function: str, arguments: list[Any], power: Any
    ) -> Points | Options:
        origin = compiler.formula.origin
        if len(arguments) == 1:
            if not exact.is_table(arguments[0]):
                raise origin.error("points takes a list of numbers", "write points([0, 0.5, 2])")
            items = list(arguments[0])
        else:
            low, high, count = arguments
            most = MAX_VARYING_POINTS if varies(low) or varies(high) else math.inf
            if not isinstance(count, Fraction) or count % 1 or not 1 <= count <= most:
                fix = f"give 1 or more, and at most {MAX_VARYING_POINTS:,} between ends that vary"
                raise origin.error("the number of points must be a constant whole number", fix)
            ensure_fits(float(count), 0, 0, origin.file, origin.line)
            if not isinstance(power, Fraction) or power <= 0:
                raise origin.error("the power must be a constant above 0", "give one such as 2")
            if isinstance(low, Fraction) and isinstance(high, Fraction):
                points = _spaced(origin, function, low, high, int(count), power)
                return _distinct_points(origin, points, [low, high])
            first, last = (compiler.term(end, True).ref for end in (low, high))
            if not varies(low) and not varies(high):
                raise origin.error("a grid's ends must be finite numbers", _DOMAINS)
            shares = [at / max(count - 1, Fraction(1)) for at in range(int(count))]
            apply = compiler.apply
            if function == "geomspace":
                ratio = apply("/", last, first)
                items = [apply("*", first, apply("**", ratio, at)) for at in shares]
            else:
                shares = [apply("**", at, power) for at in shares]
                items = [apply("+", apply("*", first, 1 - s), apply("*", last, s)) for s in shares]
        if any(map(varies, items)):
            return Options([compiler.term(item, True) for item in items])
        if not items or not all(isinstance(item, Fraction) for item in items):
            raise origin.error("a grid's points must be finite numbers", _DOMAINS)
        return _distinct_points(origin, np.array(items, float), items)

    def _listed(
        self,
        origin: Origin,
        items: list[Any],
        labels: list[str | None] | None = None,
        twice: str = "keep one",
    ) -> Listed | Options:
        if any(map(varies, items)):
            compiler = self.scope.compiler(Formula(origin))
            return Options([compiler.term(item, True) for item in items])
        if not items or not all(isinstance(item, Fraction | str) for item in items):
            raise origin.error("a domain lists one or more names or finite numbers", _DOMAINS)
        labelled: dict[str, Fraction | str] = {}
        seen = set()
        for item, label in zip(items, labels or [None] * len(items), strict=True):
            label = label or str(exact.plain(item))
            if (code := self.graph.encode(item)) in seen:
                raise origin.error(f"'{label}' is listed twice", twice)
            seen.add(code)
            labelled[label] = item
        return Listed(labelled)


def _spaced(
    origin: Origin, function: str, low: Fraction, high: Fraction, count: int, power: Fraction
) -> Any:
    if function == "geomspace":
        if float(low) == 0 or float(high) == 0 or (low < 0) != (high < 0):
            fix = "give both ends one sign; a grid from 0 is linspace(0, hi, n, power=2)"
            raise origin.error("a geometric grid cannot reach 0", fix)
        return np.geomspace(float(low), float(high), count)
    if power == 1:
        return evenly_spaced(low, high, count)
    shares = evenly_spaced(Fraction(0), Fraction(1), count) ** float(power)
    return float(low) * (1 - shares) + float(high) * shares


def _distinct_points(origin: Origin, points: Any, stated: list[Fraction]) -> Points:
    with np.errstate(all="ignore"):
        gaps = np.diff(np.sort(points))
    if not np.all((gaps > 0) & (gaps < 1e300)) or abs(points).max() > 1e300:
        raise origin.error("the grid's points are not all different, or too large", _DOMAINS)
    decimals = (each for each in stated if each == Fraction(repr(float(each))))
    return Points(points, frozenset(map(float, decimals)))


def listed_values(text: str, most: float = math.inf) -> list[int | float] | None:
    """The values of a constant lo..hi, linspace or geomspace; None for any other text."""
    is_range = re.fullmatch(r"[^./]*[^./]\.\.[^./][^.]*|[-+\d.]*\d\.\.[-+\d.]+", text)
    is_grid = re.match(r"\s*(lin|geom)space\(", text)
    if not is_grid and not (is_range and split_outside_brackets(text, "..")[1:]):
        return None
    scope = Scope(Source(""), {}).within(Member("a sweep", Node(text, None)))
    reader = DomainReader(scope)
    reader.read(scope, may_vary=False)
    (domain,) = reader.domains.values()
    assert isinstance(domain, Domain)
    if domain.size > most:
        raise Origin(text).error(f"there are {domain.size:,} values", f"keep it to {most:,}")
    return list(domain.column(np.arange(domain.size)).tolist())
