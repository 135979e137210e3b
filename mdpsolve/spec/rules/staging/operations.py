"""The steps that staging adds to a formula graph, and rewriting formulas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from mdpsolve.numerics.arrays import Floats
from mdpsolve.spec.formula import Origin
from mdpsolve.spec.rules.domains import Domain, Points
from mdpsolve.spec.rules.draws import Categorical, Distribution, Probabilities, undefined_where
from mdpsolve.spec.rules.graph import FormulaGraph, Kinds, Ref

# Faults are explained from the spec's own formulas, so these steps need no place in it.
_ORIGIN = Origin("")
_LARGEST = float(np.finfo(float).max)


@dataclass(frozen=True)
class Placing:
    """A field of `domain.place`: the position, the other position, or the other's share."""

    domain: Domain
    field: int = 0

    def __call__(self, values: Floats) -> Floats:
        placed = self.domain.place(values)
        if (result := placed[self.field]) is not None:
            return result
        return placed.position if self.field == 1 else 0 * placed.position


@dataclass(frozen=True)
class Nearest:
    points: Points

    def __call__(self, values: Floats) -> Floats:
        return np.where(np.isfinite(values), self.points.keys.nearest(values), np.nan)


@dataclass(frozen=True)
class ValueAt:
    domain: Domain

    def __call__(self, positions: Floats) -> Floats:
        return self.domain.values(np.nan_to_num(positions).astype(np.int64)) + 0 * positions


class Split(Distribution):
    """A real value's position on a grid: one of the two points beside it."""

    values = np.zeros(2)

    def __init__(self, points: Points) -> None:
        self.points = points

    def table(self, *arguments: Floats) -> Probabilities:
        position, other, share = self.points.place(arguments[0])
        if other is None or share is None:
            return position[None], np.ones((1, len(position)))
        return np.stack([position, other]), np.stack([1 - share, share])

    def fault(self, *arguments: float) -> tuple[str, str]:
        raise AssertionError("a value outside the grid is a fault of `next`")


class Race(Categorical):
    """Which of some moves is made, or else one more: none. Their chances add up to 1 at most."""

    def __init__(self, moves: int) -> None:
        super().__init__(np.arange(moves + 1.0).tolist())

    def table(self, *arguments: Floats) -> Probabilities:
        chances = np.stack(arguments)
        left = np.maximum(1 - chances.sum(axis=0), 0)
        return undefined_where(np.isnan(left), self.values, np.vstack([chances, left]))


def _barrier(condition: Floats) -> Floats:
    return np.where(np.isnan(condition), np.inf, np.where(condition != 0, 0.0, -np.inf))


def _defined(value: Floats, least: Floats) -> Floats:
    return np.where(value >= least, value, np.inf)


def _weigh(probability: Floats, value: Floats) -> Floats:
    return np.where(probability != 0, probability * value, 0.0)


def _pick(number: Floats, *options: Floats) -> Floats:
    numbers, *each = np.broadcast_arrays(number, *options)
    picked: Floats = np.take_along_axis(np.stack(each), numbers[None].astype(np.int64), 0)[0]
    return picked


_FUNCTIONS = {"barrier": _barrier, "defined": _defined, "weigh": _weigh, "pick": _pick}


class Builder:
    """Adds steps to a graph. Those whose inputs are all constant are worked out at once."""

    def __init__(self, graph: FormulaGraph) -> None:
        self.graph = graph

    def __call__(self, operation: str, *inputs: Ref | float, data: Any = None) -> Ref:
        refs = [each if isinstance(each, Ref) else self.constant(each) for each in inputs]
        return self._folded(operation, refs, data or _FUNCTIONS.get(operation), None)

    def constant(self, value: float) -> Ref:
        kinds = Kinds(whole=float(value).is_integer())
        return self.graph.add("constant", [], _ORIGIN, float(value), kinds)

    def number_of(self, ref: Ref) -> float | None:
        step = self.graph[ref]
        return float(step.data) if step.operation == "constant" else None

    def _folded(self, operation: str, inputs: list[Ref], data: Any, kinds: Kinds | None) -> Ref:
        graph, numbers = self.graph, [self.number_of(each) for each in inputs]
        if operation == "if" and numbers[0] is not None:
            return inputs[0 if np.isnan(numbers[0]) else 1 if numbers[0] else 2]
        ref = graph.add(operation, inputs, _ORIGIN, data, kinds)
        if None in numbers or operation in ("draw", "read"):
            return ref
        return self.constant(graph.compute([ref], {})[0].item())

    def substituted(self, roots: Sequence[Ref], replacements: Mapping[Ref, Ref]) -> list[Ref]:
        graph, new = self.graph, dict(replacements)
        for ref in graph.below(roots, replacements):
            step = graph[ref]
            if (inputs := [new.get(each, each) for each in step.inputs]) != list(step.inputs):
                new[ref] = self._folded(step.operation, inputs, step.data, step.kinds)
        return [new.get(root, root) for root in roots]

    def total(self, refs: Sequence[Ref]) -> Ref:
        return reduce(lambda one, other: self("+", one, other), refs) if refs else self.constant(0)

    def defined(self, ref: Ref) -> Ref:
        """+inf where it is undefined. Only a formula that means to can rule an action out."""
        return self("defined", ref, -np.inf if self.graph[ref].may_be_infinite else -_LARGEST)

    def barriers_and_rewards(self, terms: Sequence[Ref]) -> tuple[list[Ref], list[Ref]]:
        barriers = [each for each in terms if self.graph[each].operation == "barrier"]
        return barriers, [each for each in terms if each not in barriers]

    def worth(self, terms: Sequence[Ref]) -> Ref:
        """The terms' sum: -inf if a condition among them fails, else +inf if any is undefined."""
        barriers, rewards = self.barriers_and_rewards(terms)
        return self.total([*barriers, self.defined(self.total(rewards))])
