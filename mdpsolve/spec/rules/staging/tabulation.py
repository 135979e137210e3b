"""Listing a stage's outcomes: all of them, for its table, or a sample, to see how large that is."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import (
    ROUNDOFF,
    Floats,
    Indices,
    Integers,
    distinct,
    pointers,
    scattered,
)
from mdpsolve.numerics.jit import kernel
from mdpsolve.numerics.staged.stage import offsets, whole
from mdpsolve.numerics.staged.table_kernels import StageTable
from mdpsolve.numerics.threads import share, thread_count
from mdpsolve.spec.rules.draws import MIN_CHANCE
from mdpsolve.spec.rules.graph import FormulaGraph, Ref
from mdpsolve.spec.rules.staging.cuts import Quantities, Support, cells_of, over
from mdpsolve.spec.rules.staging.operations import Builder
from mdpsolve.spec.rules.summation import Sheet, Summation

# The outcomes that are worked on at once, and that a sample has.
_BLOCK, _SAMPLE = 1 << 16, 1 << 14
_NANOSECONDS_AN_OUTCOME, _NANOSECONDS_A_SORT = 40, 150
# It is held twice while the table is put together.
_BYTES_AN_ENTRY = 24
# Quantities get separate axes if that makes no more than this many times the combinations. Those
# that different stages need are worth parting even at some cost, for each table is then smaller.
_WASTE, _WASTE_TO_PART = 1.25, 2.0


class Tabulation(NamedTuple):
    """`table` is that of the sample, unless the axes `is_exact`."""

    axes: list[Quantities]
    table: StageTable
    is_exact: bool
    # In the whole stage: before merging, and after.
    outcomes: float
    entries: float
    rounding: float
    peak: float
    # To list it whole.
    nanoseconds: float
    memory: float


class _Block(NamedTuple):
    counts: Integers
    # Each entry's combination of the live quantities, and each combination's values.
    column: Indices
    values: list[Floats]
    # By entry, a probability or an option's code. The reward is by row, or by option.
    weight: np.ndarray
    reward: Floats
    outcomes: int
    rounding: float
    peak: float


class Lister:
    """The outcomes of some decisions' `options`, or else of draws, from each cell of the `rows`."""

    def __init__(
        self,
        graph: FormulaGraph,
        rows: Sequence[Quantities],
        options: dict[Quantities, int] | None,
        terms: Sequence[Ref],
        live: Mapping[Ref, Support],
    ) -> None:
        """`live` has the quantities to keep, with the decisions and draws that each meets next."""
        self.rows, self._options, self._live = rows, options, live
        known = [ref for axis in (*rows, *(options or ())) for ref in axis.values]
        self._graph = graph.starting_from(known, [*terms, *live])
        self._roots = [Builder(self._graph).worth(terms), *live]
        self._summation = Summation(self._graph, self._roots)
        self._listed = math.prod(axis.listed for axis in rows)
        self._width = self._row_width()
        # A sample, until the whole has been listed.
        self.known: Tabulation
        if (
            count := max(8 if self._width <= _SAMPLE else 2, int(_SAMPLE / self._width))
        ) >= self._listed:
            self.list_whole()
        else:
            self.known = self._joined([self._block(self._some(count))])

    def list_whole(self) -> None:
        firsts = range(0, self._listed, max(1, int(_BLOCK / self._width)))
        blocks: dict[int, list[_Block]] = {}

        def work(first: int, stop: int, _: int) -> None:
            for begin in firsts[first:stop]:
                blocks[begin] = self._block(
                    np.arange(begin, min(begin + firsts.step, self._listed))
                )

        cost = self._listed * self._width * _NANOSECONDS_AN_OUTCOME
        share(work, 0, len(firsts), cost, thread_count())
        self.known = self._joined([blocks.pop(first) for first in firsts])

    def _some(self, count: int) -> Integers:
        return np.unique((scattered(0, count) * min(self._listed, 2**62)).astype(np.int64))

    def _row_width(self) -> float:
        """About the outcomes of a row."""
        if self._options is not None:
            return cells_of(self._options)
        some = self._some(8)
        return max(sheet.work for sheet in self._sheets(some)) or 1

    def _known(self, rows: Integers) -> dict[Ref, Floats]:
        known: dict[Ref, Floats] = {}
        for axis in reversed(self.rows):
            rows, position = np.divmod(rows, axis.listed)
            known |= {ref: values.take(position) for ref, values in axis.values.items()}
        return known

    def _sheets(self, rows: Integers) -> list[Sheet]:
        first = self._summation.live[0]
        inputs = self._graph.compute(first, self._known(rows))
        values = {ref: each.reshape(1, -1) for ref, each in zip(first, inputs, strict=True)}
        return list(self._summation.outcomes(Sheet(values, np.ones((1, 1)), len(rows))))

    def _block(self, rows: Integers) -> list[_Block]:
        if self._options is None:
            return [self._drawn(sheet) for sheet in self._sheets(rows)]
        return [self._chosen(rows, self._options)]

    def _chosen(self, rows: Integers, options: dict[Quantities, int]) -> _Block:
        known = {r: v.reshape(-1, *[1] * len(options)) for r, v in self._known(rows).items()}
        shape = len(rows), *(axis.size for axis in options)
        results = self._graph.compute(self._roots, known | over(list(options)))
        reward, *live = (np.broadcast_to(each, shape).ravel() for each in results)
        kept = np.flatnonzero(reward > -np.inf)
        row, option = np.divmod(kept, cells_of(options))
        examples, column = distinct((live := [each.take(kept) for each in live]), len(kept))
        code = offsets(whole(list(options)), options).astype(np.uint32).take(option)
        given = column.astype(np.uint32), [each.take(examples) for each in live], code
        peak = _largest(reward := reward.take(kept))
        counts = np.bincount(row, minlength=len(rows))
        return _Block(counts, *given, reward, math.prod(shape), 2 * ROUNDOFF, peak)

    def _drawn(self, sheet: Sheet) -> _Block:
        shape = len(sheet.probability), sheet.cases
        probability = np.broadcast_to(sheet.probability, shape)
        paid, *live = (np.broadcast_to(sheet.values[root], shape) for root in self._roots)
        if not (possible := probability > MIN_CHANCE).all():
            # Padding takes the place of an outcome that can happen, and so adds no combination.
            some = possible.argmax(axis=0)[None]
            live = [np.where(possible, each, np.take_along_axis(each, some, 0)) for each in live]
            paid, probability = np.where(possible, paid, 0.0), probability * possible
        with np.errstate(all="ignore"):
            reward = (paid := paid * probability).sum(axis=0)
            peak = _largest(np.maximum(paid, 0.0).sum(axis=0))
        examples, outcome = distinct((live := [each.ravel() for each in live]), probability.size)
        counts, column = np.zeros(sheet.cases, np.int64), np.empty(len(outcome), np.uint32)
        weight, seen = np.empty(len(outcome)), np.full(len(examples), -1)
        total = _merge(
            outcome.astype(np.int64), probability.flatten(), seen, counts, column, weight
        )
        given = column[:total].copy(), [each.take(examples) for each in live], weight[:total].copy()
        rounding = sheet.error + (2 * shape[0] + 4) * ROUNDOFF
        return _Block(counts, *given, reward, probability.size, rounding, peak)

    def _joined(self, runs: list[list[_Block]]) -> Tabulation:
        blocks = [block for run in runs for block in run]
        counts, reward = (np.concatenate([b[field] for b in blocks]) for field in (0, 4))
        values = [np.concatenate(each) for each in zip(*(b.values for b in blocks), strict=True)]
        firsts = pointers(np.array([len(b.values[0]) if values else 1 for b in blocks]))
        scale = cells_of(self.rows) / len(counts)
        is_exact = scale == 1 and all(axis.is_exact for axis in self.rows)
        rounding, peak = max(b.rounding for b in blocks), max(b.peak for b in blocks)
        outcomes, entries = scale * sum(b.outcomes for b in blocks), scale * counts.sum()
        met = None
        if not is_exact:
            found = [b.column + first for b, first in zip(blocks, firsts, strict=False)]
            met = np.bincount(np.concatenate(found), minlength=firsts[-1])
        axes, code = _grouped(
            dict(zip(self._live, values, strict=True)),
            self._live,
            firsts[-1],
            met,
            entries,
            cells_of(self.rows),
        )
        column, weight = (np.empty(counts.sum(), each.dtype) for each in (code, blocks[0].weight))
        ends = pointers(np.array([len(b.column) for b in blocks]))
        runs.clear()
        for at in reversed(range(len(blocks))):
            block, span = blocks.pop(), slice(ends[at], ends[at + 1])
            column[span], weight[span] = code[firsts[at] :].take(block.column), block.weight
        table = StageTable(pointers(counts), column, reward)
        table = table._replace(**{"probability" if self._options is None else "code": weight})
        # Real values must be sorted to be told apart, and each block's combinations are held.
        real, held = sum(bool((np.floor(each) < each).any()) for each in values), scale * firsts[-1]
        time = outcomes * (_NANOSECONDS_AN_OUTCOME + _NANOSECONDS_A_SORT * real)
        time += _NANOSECONDS_A_SORT * held * len(values) / 2
        memory = _BYTES_AN_ENTRY * entries + held * (16 * len(values) + 40)
        return Tabulation(axes, table, is_exact, outcomes, entries, rounding, peak, time, memory)


def _largest(rewards: Floats) -> float:
    return float(rewards.max(initial=0.0, where=rewards < np.inf))


def _grouped(
    values: dict[Ref, Floats],
    awaited: Mapping[Ref, Support],
    count: int,
    met: Integers | None,
    entries: float,
    rows: int,
) -> tuple[list[Quantities], Indices]:
    """Axes for these combinations of quantities, and each one's cell among those axes.

    In a sample, each has been `met` some number of times, out of `entries` in all.
    """
    if not count:
        return [Quantities({ref: np.full(1, np.nan)}) for ref in values], np.zeros(0, np.uint32)
    examples, joint = distinct(values.values(), int(count))
    values = {ref: each.take(examples) for ref, each in values.items()}
    met = None if met is None else np.bincount(joint, met)

    def combinations(*refs: Ref) -> tuple[Integers, Integers]:
        if len(refs) == len(values):
            return (every := np.arange(len(examples))), every
        return distinct([values[ref] for ref in refs], len(examples))

    @cache
    def estimates(*refs: Ref) -> tuple[float, float]:
        """From how many were met just once or twice, Chao's lower one and Good's upper one."""
        found, which = combinations(*refs)
        if met is None:
            return len(found), len(found)
        times = np.bincount(which, met)
        once, twice = np.count_nonzero(times == 1), np.count_nonzero(times == 2)
        return len(found) + once * (once - 1) / (2 * twice + 2), len(
            found
        ) + once * entries / met.sum()

    def size(*refs: Ref) -> int:
        least, most = estimates(*refs)
        product = math.prod(int(min(estimates(ref))) for ref in refs)
        # A plan must not count on a cut to shrink where that is in doubt.
        return int(min(max(least, rows), most, product))

    axes, code = [], np.zeros(len(examples), np.int64)
    for refs in _independent(awaited, size):
        found, which = combinations(*refs)
        listed = {ref: values[ref].take(found) for ref in refs}
        axes.append(Quantities(listed, None if met is None else max(size(*refs), len(found))))
        code = code * len(found) + which
    return axes, code.astype(np.uint32).take(joint)


def _independent(awaited: Mapping[Ref, Support], size: Callable[..., int]) -> list[list[Ref]]:
    """Each quantity that is nearly free of the others by itself, and the rest together."""
    groups, tied, allowed = [], list(awaited), float(size(*awaited))
    for ref, sources in awaited.items():
        others = [each for each in tied if each != ref]
        apart = sources and all(sources.isdisjoint(awaited[each]) for each in others)
        if others and size(ref) * size(*others) <= allowed * (_WASTE_TO_PART if apart else _WASTE):
            groups.append([ref])
            tied, allowed = others, allowed / size(ref)
    return sorted([*groups, tied]) if tied else []


@kernel
def _merge(
    outcome: Integers,
    probability: Floats,
    seen: Integers,
    counts: Integers,
    column: Indices,
    weight: Floats,
) -> int:
    """Add up each row's outcomes that agree. They come row fastest, and leave row slowest."""
    total, rows = 0, len(counts)
    for row in range(rows):
        first = total
        for at in range(row, len(outcome), rows):
            if not probability[at]:
                continue
            if seen[outcome[at]] < first:
                seen[outcome[at]], column[total], weight[total] = total, outcome[at], 0.0
                total += 1
            weight[seen[outcome[at]]] += probability[at]
        counts[row] = total - first
    return total
