"""Compiling the formulas under `random`, which alone may hold draws."""

import ast
from fractions import Fraction
from typing import Any

from mdpsolve.spec import exact
from mdpsolve.spec.exact import Undefined
from mdpsolve.spec.formula import DRAWS
from mdpsolve.spec.rules import draws
from mdpsolve.spec.rules.compiler import Compiler, Varying, varies
from mdpsolve.spec.rules.continuous import CURVES, Continuous
from mdpsolve.spec.rules.counts import COUNTS
from mdpsolve.spec.rules.graph import Kinds, Ref
from mdpsolve.spec.rules.members import Members

MAX_SLICES = 1_000_000

_ZERO, _ONE = Fraction(0), Fraction(1)


class DrawCompiler(Compiler):
    def call(self, name: str, tree: ast.Call) -> Any:
        inner, rounded = tree.args[0], False
        if name == "round" and len(tree.args) == 1 and isinstance(inner, ast.Call):
            rounded = self.formula.function(inner) in CURVES and not inner.keywords
            name, tree = (str(self.formula.function(inner)), inner) if rounded else (name, tree)
        if name not in DRAWS:
            return super().call(name, tree)
        if name == "multinomial":
            fix = "write got[k in DOMAIN]: multinomial(n, weight), and use got[k] under let"
            raise self.error("multinomial must be the whole formula of a family", fix)
        arguments = [self.value(each) for each in tree.args]
        option = self.value(tree.keywords[0].value) if tree.keywords else None
        if name == "choice":
            return self._choice(arguments, option)
        arguments = list(map(self.number, arguments))
        if name == "bernoulli":
            return self.choose([_ZERO, _ONE], [self.apply("-", _ONE, *arguments), *arguments])
        if name in CURVES:
            slices = None if rounded else self._slices(name, option)
            return self._draw(Continuous(name, slices), arguments, Kinds(whole=rounded))
        if name in ("binomial", "negative_binomial", "geometric"):
            arguments.append(self.apply("-", _ONE, arguments[-1]))
        return self._draw(COUNTS[name](), arguments, Kinds(whole=True))

    def _draw(self, distribution: draws.Distribution, arguments: list[Any], kinds: Kinds) -> Ref:
        return self.add("draw", *arguments, data=distribution, kinds=kinds)

    def _slices(self, name: str, count: Any) -> int:
        if count is None:
            fix = f"write round({name}(...)) for whole values, or {name}(..., n=15) for 15 slices"
            raise self.error(f"{name} must say how it is made discrete", fix)
        if not isinstance(count, Fraction) or count % 1 or not 1 <= count <= MAX_SLICES:
            raise self.error(f"n must be a constant whole number from 1 to {MAX_SLICES:,}")
        return int(count)

    def _choice(self, arguments: list[Any], rest: Any) -> Any:
        probabilities = arguments[-1]
        if varies(rest) or exact.is_table(rest):
            raise self.error("rest must be one constant key")
        if len(arguments) == 1:
            return self._key(probabilities, rest)
        values = arguments[0]
        if isinstance(values, list):
            sizes = {len(probabilities)} if isinstance(probabilities, list) else set()
            if isinstance(probabilities, Ref):
                sizes = {len(each) for each in self._tables(probabilities).values()}
            if wrong := sizes - {len(values), len(values) - (rest is not None)}:
                raise self.error(f"there are {len(values)} values and {min(wrong)} probabilities")
            if rest is not None:
                values, rest = self.collect([*values, rest]), Fraction(len(values))
        return self.apply("index", values, self._key(probabilities, rest))

    def _key(self, probabilities: Any, rest: Any) -> Any:
        """A draw among the keys of a list or mapping of probabilities."""
        graph = self.graph
        if isinstance(probabilities, Members):
            values, entries = list(probabilities.items), probabilities.items.values()
            probabilities = self.collect(self.each(self.member, entries))
            return self._choice([values, probabilities], rest)
        if isinstance(probabilities, Varying):
            keys = [Fraction(at) for at in range(len(probabilities))]
            if rest is None and draws.REST in probabilities:
                rest = keys.pop(probabilities.index(draws.REST))
                probabilities = [probabilities[int(key)] for key in keys]
            keys += [rest] * (rest is not None)
            family = draws.Categorical(list(map(graph.encode, keys)))
            return self._draw(family, list(map(self.number, probabilities)), graph.kinds_of(keys))
        rows: dict[float, dict[float, float] | Undefined] = {}
        keys = [rest] * (rest is not None)
        for code, table in self._tables(probabilities).items():
            keys.extend(exact.entries(table))
            try:
                rows[code] = {
                    graph.encode(key): probability
                    for key, probability in draws.exact_probabilities(table, rest).items()
                }
            except Undefined as undefined:
                rows[code] = undefined
        return self._draw(draws.TableRow(rows), [probabilities], graph.kinds_of(keys))

    def choose(self, values: list[Any], probabilities: list[Any]) -> Any:
        """A draw among values."""
        key = self._key(self.collect(probabilities), None)
        return self.apply("index", self.collect(values), key)
