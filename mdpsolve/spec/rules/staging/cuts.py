"""What is live between two stages, and what each formula still depends on there."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats, Integers, sorted_distinct
from mdpsolve.numerics.staged.stage import Axis
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Values


class Quantities(Axis):
    """The combinations in which some quantities occur.

    While planning, a sample of them may stand for an estimated `size`.
    """

    def __init__(self, values: Mapping[Ref, Floats], size: int | None = None) -> None:
        self.values, self.listed = values, len(next(iter(values.values())))
        self.is_exact = size is None
        super().__init__(size or self.listed)

    @cached_property
    def _search(self) -> tuple[list[tuple[Floats, Integers]], Integers]:
        """For each quantity, its values and the codes so far; and the position of each code."""
        levels: list[tuple[Floats, Integers]] = []
        code: Integers = np.zeros(self.size, np.int64)
        for column in self.values.values():
            values = sorted_distinct(column)
            codes, code = np.unique(
                code * len(values) + values.searchsorted(column), return_inverse=True
            )
            levels.append((values, codes))
        return levels, np.argsort(code)

    def find(self, known: Values) -> Integers:
        """The positions of combinations that are on this axis."""
        code: Integers = np.zeros(1, np.int64)
        levels, position = self._search
        for ref, (values, codes) in zip(self.values, levels, strict=True):
            if values[-1] - values[0] == len(values) - 1 and not (values % 1).any():
                rank = np.nan_to_num(known[ref] - values[0]).astype(np.int64)
            else:
                # By midpoints, in case the last digit differs. NaN sorts last.
                rank = (values[:-1] / 2 + values[1:] / 2).searchsorted(known[ref]) + np.isnan(
                    known[ref]
                )
            code = code * len(values) + rank.clip(0, len(values) - 1)
            code = code if codes[-1] == len(codes) - 1 else codes.searchsorted(code)
        return position.take(code, mode="clip")


# Axes, the options of decisions that are yet to be made, and draws that are.
Support = frozenset[Quantities | Ref]


class Cut(NamedTuple):
    axes: tuple[Quantities, ...]
    undecided: tuple[Quantities, ...]
    terms: tuple[Ref, ...]

    @property
    def cells(self) -> int:
        return cells_of(self.axes)


class Outlook:
    """The formulas that remain at a cut.

    The `context` is time, or a variable that keeps time. It is known throughout, and is in no cut.
    """

    def __init__(
        self, graph: FormulaGraph, cut: Cut, positions: Collection[Ref], context: Quantities | None
    ) -> None:
        self.graph, self.cut, self.positions, self.context = graph, cut, positions, context
        self.known = (*filter(None, [context]), *cut.axes)
        self.axis_of = {ref: axis for axis in (*self.known, *cut.undecided) for ref in axis.values}
        self.support: dict[Ref, Support] = {r: frozenset([a]) for r, a in self.axis_of.items()}
        self.steps = graph.below([*cut.terms, *positions], self.axis_of)
        self.draws = [ref for ref in self.steps if graph[ref].operation == "draw"]
        self.pending: Support = frozenset([*cut.undecided, *self.draws])
        for ref in self.steps:
            self.support[ref] = self.support_of(graph[ref].inputs) | (self.pending & {ref})

    def support_of(self, refs: Iterable[Ref]) -> Support:
        return frozenset[Quantities | Ref]().union(*(self.support[ref] for ref in refs))

    def settled_by(self, known: Support) -> tuple[list[Ref], list[Ref]]:
        """The terms that follow from these, and the fewest quantities that later steps need."""
        support, graph, free = self.support, self.graph, frozenset([self.context])
        wanted = set(self.positions)
        for ref in self.steps:
            if not support[ref] <= known:
                wanted.update(graph[ref].inputs)
        live = {ref for ref in wanted if support[ref] <= known and not support[ref] <= free}
        # One that follows from the others need not be kept.
        derived: set[Ref] = set()
        for ref in self.steps:
            kept = (e in live or e in derived or support[e] <= free for e in graph[ref].inputs)
            if support[ref] <= known and graph[ref].operation != "draw" and all(kept):
                derived.add(ref)
        return [ref for ref in self.cut.terms if support[ref] <= known], sorted(live - derived)

    def awaited_by(self, refs: Sequence[Ref], known: Support) -> dict[Ref, Support]:
        """The decisions and draws, beyond those `known`, that each quantity meets next."""
        awaited: dict[Ref, Support] = dict.fromkeys(refs, frozenset())
        for ref in self.steps:
            for each in awaited.keys() & self.graph[ref].inputs:
                awaited[each] |= self.support[ref] & self.pending - known
        return awaited


def cells_of(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


def over(axes: Sequence[Quantities]) -> dict[Ref, Floats]:
    """The quantities of these axes, each along its own dimension."""
    return {
        ref: values.reshape(-1, *[1] * (len(axes) - 1 - at))
        for at, axis in enumerate(axes)
        for ref, values in axis.values.items()
    }
