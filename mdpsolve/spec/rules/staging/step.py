"""A rule spec's step as it is planned: options to choose, terms to add and places to go."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdpsolve.spec.rules.declared import Bounds, Options
from mdpsolve.spec.rules.domains import WHOLE_TOLERANCE, Combinations, Domain, Points
from mdpsolve.spec.rules.graph import FormulaGraph, Kinds, Ref
from mdpsolve.spec.rules.space import Choices
from mdpsolve.spec.rules.staging.cuts import Quantities
from mdpsolve.spec.rules.staging.operations import Builder, Nearest, Placing, Split, ValueAt
from mdpsolve.support.errors import TooLarge

MAX_OPTIONS = 20_000_000


class Decision(NamedTuple):
    """`options` holds its values or, where the state sets those, their numbers."""

    name: str
    options: Quantities
    value: Ref
    # Its position in its domain.
    position: Ref


class StepFormulas:
    """A condition on actions is a term too, which is 0 or -inf. Costs are negated."""

    def __init__(
        self,
        graph: FormulaGraph,
        choices: Choices,
        following: Mapping[str, Ref],
        reward: Ref,
        sign: float,
        factors: Sequence[Ref] = (),
    ) -> None:
        """`factors` of the reward go inside its brackets, whatever they depend on."""
        self._factors = factors
        self.graph, self.states, self.actions = graph, choices.states, choices.actions
        build = self.build = Builder(graph)
        self._place = choices.file, choices.line
        self.decisions: list[Decision] = []
        self._numbered: dict[Ref, Ref] = {}
        conditions = [term.ref for term in choices.conditions]
        for name in self.actions.domains:
            conditions += self._decide(name, choices)
        terms = [build("barrier", part) for each in conditions for part in self._all(each)]
        terms += self._terms(reward if sign > 0 else build("negative", reward))
        roots = build.substituted([*following.values(), *terms], self._numbered)
        self.terms = tuple(roots[len(following) :])
        self.positions = {
            name: self._position(ref, self.states.domains[name])
            for name, ref in zip(following, roots, strict=False)
        }
        # A code counts the combinations of options, as an action's number counts those of values.
        self.code_strides, stride = {}, 1
        for decision in reversed(self.decisions):
            self.code_strides[decision.options], stride = stride, stride * decision.options.size

    @property
    def codes_are_actions(self) -> bool:
        return not self._numbered

    def too_large(self, why: str) -> TooLarge:
        return TooLarge(f"the model is too large: {why}", "use smaller decisions", *self._place)

    def _decide(self, name: str, choices: Choices) -> list[Ref]:
        """Add a decision, and give the conditions that its domain sets."""
        build, stated, domain = self.build, choices.stated[name], self.actions.domains[name]
        given, number = self.graph.given(name), self.graph.given(f"#{name}", Kinds(whole=True))
        count, value, conditions = domain.size, given, []
        if isinstance(stated, Bounds):
            low = build("ceil", build("-", stated.low.ref, WHOLE_TOLERANCE))
            high = build("floor", build("+", stated.high.ref, WHOLE_TOLERANCE))
            conditions = [build("<=", low, given), build("<=", given, high)]
            if 2 * choices.most_values[name] < domain.size:
                count, value = max(choices.most_values[name], 1), build("+", low, number)
        elif isinstance(stated, Options) and isinstance(domain, Points):
            picked = build("pick", number, *(term.ref for term in stated))
            nearest = build("nearest", picked, data=Nearest(domain))
            count, value = len(stated), build("value at", nearest, data=ValueAt(domain))
        if count > MAX_OPTIONS:
            raise self.too_large(f"{name} has {count:,} values; the limit is {MAX_OPTIONS:,}")
        if value == given:
            options = Quantities({given: domain.values(np.arange(count))})
        else:
            options = Quantities({number: np.arange(float(count))})
            (value,) = build.substituted([value], self._numbered)
            self._numbered[given] = value
        position = build("position", value, data=Placing(domain))
        self.decisions.append(Decision(name, options, value, position))
        return conditions

    def _all(self, condition: Ref) -> Iterator[Ref]:
        """The parts of a condition that are joined by `and`."""
        step = self.graph[condition]
        if step.operation == "if" and step.inputs[2] in (step.inputs[0], self.build.constant(0)):
            yield from self._all(step.inputs[0])
            yield from self._all(step.inputs[1])
        elif not self.build.number_of(condition):
            yield condition

    def _terms(self, root: Ref) -> Iterator[Ref]:
        """The terms of a sum. A factor of one variable or none goes inside its brackets."""
        build = self.build
        pending: list[tuple[Ref, Sequence[tuple[str, Sequence[Ref]]]]] = [(root, [])]
        while pending:
            ref, outside = pending.pop()
            operation, inputs = self.graph[ref][:2]
            if operation == "*" and self._is_factor(inputs[0]):
                inputs = inputs[::-1]
            if operation in ("+", "-", "negative"):
                minus = [("negative", ())] * (operation != "+")
                pending += [(inputs[-1], [*minus, *outside]), *((e, outside) for e in inputs[:-1])]
            elif operation in ("*", "/") and self._is_factor(inputs[1]):
                pending.append((inputs[0], [(operation, inputs[1:]), *outside]))
            elif outside or build.number_of(ref) != 0:
                for operation, others in outside:
                    ref = build(operation, ref, *others)
                yield ref

    def _is_factor(self, ref: Ref) -> bool:
        step = self.graph[ref]
        simple = len(step.givens) <= 1 and not step.draws and not step.may_be_infinite
        return simple or ref in self._factors

    def _position(self, ref: Ref, domain: Domain) -> Ref:
        if isinstance(domain, Points) and not self._is_on(domain, ref):
            return self.build("draw", ref, data=Split(domain))
        return self.build("position", ref, data=Placing(domain))

    def _is_on(self, grid: Points, ref: Ref) -> bool:
        """Whether this is a variable or decision that never lies between the grid's points."""
        step = self.graph[ref]
        if step.operation != "given":
            return False
        domain = (self.states.domains | self.actions.domains).get(step.data)
        return bool(domain and grid.place(domain.values(np.arange(domain.size))).share is None)

    def variable_axis(self, names: Sequence[str], some: Combinations | None = None) -> Quantities:
        """The combinations of these variables: all of them, or `some`."""
        some = some or Combinations({name: self.states.domains[name] for name in names})
        values = some.values(np.arange(len(some)))
        return Quantities({self.graph.given(name): values[name] for name in names})
