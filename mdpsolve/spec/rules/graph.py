"""A spec's formulas as one graph of array operations, in which equal parts are shared.

NaN marks a value that is undefined. It spreads to all that depends on it, but not out of a branch
that is not taken, so it is an error only if it reaches a result that counts.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from copy import copy
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Mask
from mdpsolve.spec import exact
from mdpsolve.spec.formula import Origin
from mdpsolve.spec.rules.draws import complement
from mdpsolve.spec.rules.keys import Keys, name_code, only_numbers, table_code
from mdpsolve.support.errors import InputError

# Each step lists the draws beneath it, so a long sum of them takes the square of this in memory.
MAX_DRAWS = 2_000


class Ref(int):
    """A step's position in its graph. Each step comes after its inputs."""


Values = Mapping[Ref, Floats]


class Term(NamedTuple):
    """A compiled formula."""

    ref: Ref
    origin: Origin


class Kinds(NamedTuple):
    """What a step's value can be: a number, perhaps `whole`, or one of these names and tables."""

    numeric: bool = True
    codes: frozenset[float] = frozenset()
    whole: bool = False


class Lookup(NamedTuple):
    """An entry by table and key. The last row and column are for those not found."""

    tables: Keys
    keys: Keys
    entries: Floats

    def __call__(self, table: Floats, key: Floats) -> Floats:
        return self.entries[self.tables.find(table), self.keys.find(key)]


class Step(NamedTuple):
    """`data` is a constant's value, a given's name, a draw's distribution, or a function."""

    operation: str
    inputs: tuple[Ref, ...]
    data: Any
    origin: Origin
    kinds: Kinds
    # The variables and decisions, and the draws, that it depends on.
    givens: frozenset[Ref]
    draws: frozenset[Ref]
    may_fail: bool
    # Whether it is always a whole number or a code, and so free of rounding.
    exact: bool
    # Whether it can be infinite by intent, and not just by overflow.
    may_be_infinite: bool


# The share of its size by which the rounding of a formula's few operations can move a value.
_TRACE = 16 * ROUNDOFF
_TESTS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "not": np.logical_not,
}
_SAFE: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "negative": np.negative,
    "complement": lambda probability: complement(probability[None]),
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "round": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "nearest half": lambda value: np.rint(2 * value) / 2,
    "onto": lambda value, mark, size: np.where(abs(value - mark) < _TRACE * size, mark, value),
    "if": lambda condition, then, otherwise: np.where(condition != 0, then, otherwise),
}
_RISKY: dict[str, Callable[..., Any]] = {
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": np.power,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
}
# How many of an operation's first inputs could lose their NaN in it.
_HIDES_NAN = {**dict.fromkeys([*_TESTS, "**", "in"], 2), "if": 1}
_ALWAYS_WHOLE = {*_TESTS, "round", "floor", "ceil", "//", "in", "undefined"}
_KEEP_WHOLE = {"+", "-", "*", "%", "negative", "complement", "min", "max", "abs", "number", "if"}


def _key(operation: str, inputs: tuple[Ref, ...], data: Any) -> tuple[str, tuple[Ref, ...], Any]:
    """What equal steps have in common."""
    return operation, inputs, None if isinstance(data, Lookup) else data


class FormulaGraph:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.coded: dict[float, exact.Constant] = {}
        # For `traces`: the step that gives each step's size.
        self.sizes: dict[Ref, Ref] = {}
        self._known: dict[Hashable, Ref] = {}
        self._table_codes: dict[int, float] = {}
        self._orders: dict[Hashable, list[tuple[Ref, list[Ref]]]] = {}

    def __getitem__(self, ref: Ref) -> Step:
        return self.steps[ref]

    def encode(self, value: exact.Constant) -> float:
        if isinstance(value, str):
            code = name_code(value)
        elif exact.is_table(value):
            code = self._table_codes.get(id(value), 0.0)
            if self.coded.get(code) is not value:
                code = self._table_codes[id(value)] = table_code(len(self.coded))
        else:
            return float(value)
        self.coded[code] = value
        return code

    def decode(self, value: float) -> exact.Constant:
        return self.coded.get(value, Fraction(repr(value)) if np.isfinite(value) else value)

    def show(self, value: float) -> str:
        """A value as it would stand in the name of a state."""
        decoded = self.decode(value)
        return decoded if isinstance(decoded, str) else exact.show(decoded)

    def kinds_of(self, values: Collection[exact.Constant]) -> Kinds:
        codes = frozenset(self.encode(value) for value in values if not exact.is_number(value))
        numbers = list(filter(exact.is_number, values))
        return Kinds(bool(numbers) or not codes, codes, not any(each % 1 > 0 for each in numbers))

    def add(
        self,
        operation: str,
        inputs: Sequence[Ref],
        origin: Origin,
        data: Any = None,
        kinds: Kinds | None = None,
    ) -> Ref:
        """A new step, or the same one made before. A draw is always new."""
        key = _key(operation, tuple(inputs), data)
        if key in self._known and operation != "draw":
            return self._known[key]
        ref = self._known[key] = Ref(len(self.steps))
        below = [self.steps[each] for each in inputs]
        givens = frozenset([ref] * (operation == "given")).union(*(s.givens for s in below))
        draws = frozenset([ref] * (operation == "draw")).union(*(s.draws for s in below))
        if len(draws) > MAX_DRAWS:
            raise origin.error(f"this depends on over {MAX_DRAWS:,} draws", "merge some of them")
        if operation == "constant":
            may_fail = not np.isfinite(data)
        else:
            safe = operation in _SAFE or operation in _TESTS or operation == "given"
            may_fail = not safe or any(step.may_fail for step in below)
        kinds = kinds or Kinds()
        terms = below[1:] if operation == "if" else below
        whole = kinds.whole or operation in _ALWAYS_WHOLE
        whole |= operation in _KEEP_WHOLE and all(step.exact for step in terms)
        infinite = operation == "log" or any(step.may_be_infinite for step in terms)
        if operation == "constant" or isinstance(data, Lookup):
            infinite = bool(np.isinf(data if operation == "constant" else data.entries).any())
        self.steps.append(
            Step(operation, key[1], data, origin, kinds, givens, draws, may_fail, whole, infinite)
        )
        return ref

    def given(self, name: str, kinds: Kinds | None = None) -> Ref:
        return self.add("given", [], Origin(name), name, kinds)

    def copied(self) -> "FormulaGraph":
        """One that can gain steps of its own."""
        twin = copy(self)
        twin.steps, twin._known, twin._orders = list(self.steps), dict(self._known), {}
        return twin

    def starting_from(self, known: Collection[Ref], roots: Iterable[Ref]) -> "FormulaGraph":
        """A copy for these roots, in which the `known` steps are givens. Refs stay as they are."""
        twin, none = copy(self), frozenset[Ref]()
        steps, twin._known, twin._orders = list(self.steps), {}, {}
        twin.steps = steps
        for ref in known:
            given = {"operation": "given", "inputs": (), "givens": none | {ref}, "draws": none}
            steps[ref] = steps[ref]._replace(**given)  # type: ignore[arg-type]
        for ref in self.below(roots, known):
            step = steps[ref]
            if inputs := [steps[each] for each in step.inputs]:
                draws = (step.draws & {ref}).union(*(each.draws for each in inputs))
                givens = none.union(*(each.givens for each in inputs))
                steps[ref] = step._replace(givens=givens, draws=draws)
            twin._known[_key(*step[:3])] = ref
        return twin

    def below(self, roots: Iterable[Ref], known: Collection[Ref] = ()) -> list[Ref]:
        """In order, these steps and all that they need beyond the `known` ones."""
        found: set[Ref] = set()
        pending = list(roots)
        while pending:
            if (ref := pending.pop()) not in found and ref not in known:
                found.add(ref)
                pending.extend(self.steps[ref].inputs)
        return sorted(found)

    def compute(
        self, roots: Sequence[Ref], known: Values, draw: Callable[..., Floats] | None = None
    ) -> list[Floats]:
        """The roots' values, which broadcast as the known ones do. `draw` samples a draw's step."""
        values = dict(known)
        with np.errstate(all="ignore"):
            for ref, spent in self._order(tuple(roots), frozenset(known)):
                step = self.steps[ref]
                inputs = [values[each] for each in step.inputs]
                run = draw if draw and step.operation == "draw" else self.run
                values[ref] = run(step, inputs)
                for each in spent:
                    del values[each]
        return [values[root] for root in roots]

    def _order(self, roots: tuple[Ref, ...], known: frozenset[Ref]) -> list[tuple[Ref, list[Ref]]]:
        """The steps to run, each with the values that are not needed after it."""
        if (roots, known) not in self._orders:
            spent: dict[Ref, list[Ref]] = {ref: [] for ref in self.below(roots, known)}
            last_use = {each: ref for ref in spent for each in self.steps[ref].inputs}
            for each in last_use.keys() - roots:
                spent[last_use[each]].append(each)
            self._orders[roots, known] = list(spent.items())
        return self._orders[roots, known]

    def run(self, step: Step, inputs: Sequence[Floats]) -> Floats:
        operation = step.operation
        result: Floats
        if operation in _SAFE:
            result = _SAFE[operation](*inputs)
        elif operation in _TESTS:
            result = _TESTS[operation](*inputs).astype(float)
        elif operation in _RISKY:
            result = _RISKY[operation](*inputs)
            if operation != "log" and (infinite := np.isinf(result)).any():
                # An infinity is passed on, but none is made by overflow or division by zero.
                infinite &= np.isfinite(inputs[0]) | (inputs[-1] == 0)
                result = np.where(infinite, np.nan, result)
        elif operation == "number":
            result = only_numbers(*inputs)
        elif callable(step.data):
            result = step.data(*inputs)
        else:
            result = np.array(step.data if operation == "constant" else np.nan)
        for ref, value in zip(step.inputs[: _HIDES_NAN.get(operation, 0)], inputs, strict=False):
            if self.steps[ref].may_fail and (undefined := np.isnan(value)).any():
                result = np.where(undefined, np.nan, result)
        return result

    def valid(self, term: Term, values: Floats, barring: float) -> Mask:
        """Which of a formula's values are finite, or are the infinity that it may take."""
        valid: Mask = np.isfinite(values)
        return valid | (values == barring) if self.steps[term.ref].may_be_infinite else valid

    def explain(self, term: Term, known: Values, place: str) -> InputError:
        """Why a formula has no finite value, given one value for each given and draw."""
        ref, origin = term
        steps = self.below([ref])
        value = {r: v.item() for r, v in zip(steps, self.compute(steps, known), strict=True)}
        if not np.isnan(value[ref]):
            if not self.steps[ref].may_be_infinite:
                return origin.error(f"the value is not finite, {place}", exact.TOO_LARGE[1])
            cause = f"the value is {value[ref]}, which is not finite, {place}"
            return origin.error(cause, f"give a finite number; {exact.RULING_OUT}")
        while True:
            step = self.steps[ref]
            counted = step.inputs
            if step.operation == "if":
                counted = counted[0], counted[1 if value[counted[0]] else 2]
            if not (undefined := [each for each in counted if np.isnan(value[each])]):
                break
            ref = undefined[0]
        cause, fix = self._cause(step, [value[each] for each in step.inputs])
        return step.origin.error(f"{cause}, {place}", fix)

    def _cause(self, step: Step, inputs: list[float]) -> tuple[str, ...]:
        if step.operation == "undefined":
            # Its input, if it has one, is the value to blame.
            cause, fix = step.data
            return cause.replace("{}", self.show(inputs[0])) if inputs else cause, fix
        if step.operation == "draw":
            return tuple(step.data.fault(*inputs))
        operands = list(map(self.decode, inputs))
        if step.operation == "number" and operands == ["pi"]:
            return "'pi' is listed as a name", "list numbers as points([0, pi])"
        try:
            if step.operation == "in":
                operands.reverse()
            exact.apply(step.operation, *operands[: 1 if step.operation == "len" else None])
        except exact.Undefined as undefined:
            return undefined.args
        return exact.TOO_LARGE
