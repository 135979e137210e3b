"""The joint outcomes of some formulas, found one draw at a time.

After each draw, only the values that later steps need are kept, and outcomes that agree on them
are merged. Arrays have a row for each outcome and a column for each case, or broadcast to that;
a probability of 0 pads a column that has fewer outcomes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import ROUNDOFF, Floats, Integers, distinct
from mdpsolve.spec.rules.draws import BLOCK_CELLS, Family
from mdpsolve.spec.rules.graph import FormulaGraph, Ref, Values
from mdpsolve.support.errors import TooLarge

MAX_OUTCOMES = 20_000_000

# With this few outcomes, comparing all with all beats sorting, and repeats are not worth finding.
_FEW = 6
_TOP = float(np.finfo(float).max)


class Sheet(NamedTuple):
    """Some cases' outcomes. `error` bounds the relative error of a probability.

    `work` counts the outcomes that were listed for each case on the way.
    """

    values: dict[Ref, Floats]
    probability: Floats
    cases: int
    error: float = 0.0
    work: int = 0

    def cut(self, first: int, stop: int) -> Sheet:
        def columns(array: Floats) -> Floats:
            return array if array.shape[1] == 1 else array[:, first:stop]

        values = {ref: columns(array) for ref, array in self.values.items()}
        cases = min(stop, self.cases) - first
        return Sheet(values, columns(self.probability), cases, self.error, self.work)


class Summation:
    def __init__(self, graph: FormulaGraph, roots: Sequence[Ref]) -> None:
        self.graph, self.roots = graph, list(roots)
        self.draws = _draw_order(graph, roots)
        stage_of = {draw: stage for stage, draw in enumerate(self.draws, 1)}
        steps = graph.below(roots)
        born = {ref: max(map(stage_of.__getitem__, graph[ref].draws), default=0) for ref in steps}
        needed = dict.fromkeys(steps, 0) | dict.fromkeys(roots, len(self.draws) + 1)
        for ref in steps:
            for each in graph[ref].inputs:
                needed[each] = max(needed[each], born[ref])
        # What is kept before the first draw, and after each.
        self.live: list[list[Ref]] = [[] for _ in range(len(self.draws) + 1)]
        for ref in steps:
            if graph[ref].inputs or graph[ref].givens or ref in self.roots:
                for stage in range(born[ref], needed[ref]):
                    self.live[stage].append(ref)
        families = [graph[draw].data for draw in self.draws]
        widths = [np.inf if isinstance(each, Family) else each.width() for each in families]
        self.narrow = np.prod(widths) <= _FEW

    def cases(self, known: Values, count: int) -> tuple[Sheet, Integers | None]:
        """The distinct inputs among `count` pairs, and each pair's case (None: its own)."""
        inputs = self.graph.compute(self.live[0], known)
        varying = [each for each in inputs if each.size > 1]
        case = None
        if len(varying) < 2 if self.narrow and self.draws else self.draws:
            examples, case = distinct(varying, count)
            inputs = [each.take(examples) if each.size > 1 else each for each in inputs]
            count = len(examples)
        values = {ref: each.reshape(1, -1) for ref, each in zip(self.live[0], inputs, strict=True)}
        return Sheet(values, np.ones((1, 1)), count), case

    def work(self, known: Values, count: int) -> int:
        """About how many outcomes are listed for these pairs, going by the middle case."""
        start, _ = self.cases(known, count)
        middle = start.cases // 2
        return start.cases * next(self.outcomes(start.cut(middle, middle + 1))).work

    def outcomes(self, start: Sheet, traced: bool = False) -> Iterator[Sheet]:
        """The roots' values for a run of cases at a time. If `traced`, draws that lead to them."""
        pending = [(start, 0)]
        while pending:
            sheet, stage = pending.pop()
            if stage == len(self.draws):
                yield sheet
                continue
            step = self.graph[self.draws[stage]]
            arguments = np.broadcast_arrays(*self.graph.compute(step.inputs, sheet.values))
            cells = step.data.width(*arguments) * len(sheet.probability)
            if sheet.cases > (size := max(1, int(BLOCK_CELLS // cells))):
                firsts = reversed(range(0, sheet.cases, size))
                pending.extend((sheet.cut(first, first + size), stage) for first in firsts)
            elif cells > MAX_OUTCOMES:
                cause = f"one action has over {MAX_OUTCOMES:,} outcomes here"
                raise TooLarge.of(
                    step.origin.error(cause, "use narrower draws, or coarser units").faults
                )
            else:
                pending.append((self._draw(sheet, stage, arguments, traced), stage + 1))

    def _draw(self, sheet: Sheet, stage: int, arguments: Sequence[Floats], traced: bool) -> Sheet:
        draw, graph = self.draws[stage], self.graph
        family = graph[draw].data
        drawn, probability = family.probabilities(*(each.ravel() for each in arguments))
        shape = np.atleast_2d(arguments[0]).shape
        drawn, probability = (
            each.reshape(len(each), *(shape if each.shape[1] > 1 else (1, 1)))
            for each in (drawn, probability)
        )
        error = sheet.error + family.error_a_value * (len(probability) + 1)
        probability = probability * sheet.probability
        live = self.live[stage + 1]
        kept = live + [each for each in self.draws[: stage + 1] if traced and each not in live]
        results = graph.compute(kept, sheet.values | {draw: drawn})
        values = {
            ref: _flat(each, probability.shape) for ref, each in zip(kept, results, strict=True)
        }
        probability = probability.reshape(-1, probability.shape[2])
        work = sheet.work + len(probability)
        keys = [ref for ref in live if graph[ref].draws]
        before = [ref for ref in self.live[stage] if graph[ref].draws]
        if stage + 1 < len(self.draws) and not {draw, *before} <= set(keys):
            error += len(probability) * ROUNDOFF
            moved = keys + kept[len(live) :]
            columns, probability = merged([values[ref] for ref in moved], len(keys), probability)
            values.update(zip(moved, columns, strict=True))
        return Sheet(values, probability, sheet.cases, error, work)


def _flat(array: Floats, shape: tuple[int, ...]) -> Floats:
    """One axis for the outcomes, from one for the new draw's and one for the earlier ones."""
    array = array.reshape((1,) * (3 - array.ndim) + array.shape)
    if array.shape[:2] != (1, 1):
        array = np.broadcast_to(array, (*shape[:2], array.shape[2]))
    return array.reshape(-1, array.shape[2])


def _draw_order(graph: FormulaGraph, roots: Sequence[Ref]) -> list[Ref]:
    """Depth first and the larger part first, so that few values wait at any time."""
    order: list[Ref] = []
    seen: set[Ref] = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        ref, inputs_done = pending.pop()
        step = graph[ref]
        if inputs_done:
            order.append(ref)
        elif step.draws and ref not in seen:
            seen.add(ref)
            pending.extend([(ref, True)] * (step.operation == "draw"))
            inputs = sorted(step.inputs, key=lambda each: (len(graph[each].draws), -each))
            pending.extend((each, False) for each in inputs)
    return order


def merged(
    arrays: Sequence[Floats], key_count: int, probability: Floats
) -> tuple[list[Floats], Floats]:
    """Add up each column's outcomes that agree in the first `key_count` arrays."""
    probability, *arrays = np.broadcast_arrays(probability, *arrays)
    (height, width), keys = probability.shape, arrays[:key_count]
    if height <= _FEW:
        probability = probability.copy()
        for first, second in combinations(range(height), 2):
            same = np.logical_and.reduce([key[first] == key[second] for key in keys])
            if same.any():
                moved = probability[second] * same
                probability[first] += moved
                probability[second] -= moved
        if (used := probability.any(axis=1)).all():
            return arrays, probability
        return [each[used] for each in arrays], probability[used]
    key = keys[0]
    if key_count > 1:
        key = distinct([each.ravel() for each in keys], key.size)[1].reshape(key.shape) * 1.0
    # Sort each column, with undefined values first and padding last. Sorted runs are quick.
    key = np.ascontiguousarray(
        np.where(probability > 0, np.fmax(key.clip(-_TOP, _TOP), -np.inf), np.inf).T
    )
    order = np.argsort(key, axis=1, kind="stable")
    key = key.take(order + height * np.arange(width)[:, None])
    new = np.ones(key.shape, bool)
    np.not_equal(key[:, 1:], key[:, :-1], out=new[:, 1:])
    cell = (order * width + np.arange(width)[:, None]).ravel()
    starts, counts = np.flatnonzero(new), np.count_nonzero(new, axis=1)
    # The merged outcomes fill the top of each column.
    filled = np.arange(counts.max()) < counts[:, None]
    packed = np.zeros((len(arrays) + 1, *filled.shape))
    packed[0][filled] = np.add.reduceat(probability.take(cell), starts)
    for target, each in zip(packed[1:], arrays, strict=True):
        target[filled] = each.take(cell.take(starts))
    return [each.T for each in packed[1:]], packed[0].T
