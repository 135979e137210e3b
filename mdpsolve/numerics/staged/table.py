"""A stage that is a small sparse matrix, applied along the axes that it touches.

A row is a cell of the touched axes, and a column one of the axes that the stage makes. The carried
axes that come last in memory form a contiguous run, over which the inner loops vectorise.
"""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from mdpsolve.numerics.arrays import NOTHING, Floats, Indices
from mdpsolve.numerics.jit import helper, kernel, unsigned
from mdpsolve.numerics.staged.stage import (
    Axis,
    Buffer,
    Frame,
    Offsets,
    Pass,
    Stage,
    TileView,
    offset,
    offsets,
    packed,
    whole,
)
from mdpsolve.numerics.vectors import VECTOR, larger, largest, loaded, plus_scaled, repeated, store

# A run that is long enough grows no further than lets all the columns stay in the first cache.
_LONG_RUN, _CACHED_CELLS = 64, 4096


class StageTable(NamedTuple):
    """A draw's entries have probabilities, and its rows rewards. An option has a code."""

    first_entry: Indices
    column: Indices
    reward: Floats
    probability: Floats = NOTHING
    code: Indices = np.zeros(0, np.uint32)


class _Walk(NamedTuple):
    """A job is one row at one cell of the carried axes that are outside the run."""

    outer_target: Offsets
    outer_source: Offsets
    row: Offsets
    row_target: Offsets
    column_source: Offsets
    run: int
    # Whether each row's entries lie side by side in the source.
    in_line: bool


class TableStage(Stage):
    """`rows` may include an axis that no cut has, such as time, and which every tile fixes."""

    runs_along_carried = True

    def __init__(
        self,
        before: Sequence[Axis],
        rows: Sequence[Axis],
        columns: Sequence[Axis],
        table: StageTable,
        chooses: bool,
        rounding: float,
        peak: float,
    ) -> None:
        self.before, self.rows, self.columns = before, rows, columns
        self.after = [*(axis for axis in before if axis not in rows), *columns]
        self.table, self.chooses, self.rounding, self._peak = table, chooses, rounding, peak
        self.cost = 0.5 + 0.2 * len(table.column) / (len(table.first_entry) - 1)

    @property
    def peak(self) -> float:
        return self._peak

    def unpaid(self) -> Self:
        twin = copy(self)
        twin.table = self.table._replace(reward=np.zeros(len(self.table.reward)))
        return twin

    def bind(self, frame: Frame) -> Pass:
        return _TablePass(self, frame)


class _TablePass:
    def __init__(self, stage: TableStage, frame: Frame) -> None:
        outer = {axis: n for axis, n in frame.extents.items() if axis not in stage.rows and n > 1}
        rows = {axis: n for axis, n in frame.extents.items() if axis in stage.rows}
        run, place = 1, offsets(whole(stage.columns), frame.source)
        for axis, extent in reversed(list(outer.items())):
            too_long = run >= _LONG_RUN and run * extent * len(place) > _CACHED_CELLS
            if too_long or not frame.target[axis] == frame.source[axis] == run:
                break
            run *= outer.pop(axis)
        self._stage, self._row_strides = stage, packed(whole(stage.rows))
        self._walk = walk = _Walk(
            offsets(outer, frame.target),
            offsets(outer, frame.source),
            offsets(rows, self._row_strides),
            offsets(rows, frame.target),
            place,
            run,
            run == 1 and stage.chooses and _in_line(stage.table, place),
        )
        self.jobs = len(walk.outer_target) * len(walk.row)

    def __call__(self, first: int, stop: int, thread: int, tile: TileView) -> None:
        given = first, stop, self._stage.table, self._walk, offset(tile.starts, self._row_strides)
        if self._stage.chooses:
            _choose(*given, tile.target, tile.source, *tile.preference)
        else:
            _average(*given, tile.target.values, tile.source.values)


def _in_line(table: StageTable, place: Offsets) -> bool:
    jumps = np.flatnonzero(np.diff(place.take(table.column)) != 1) + 1
    return bool(np.isin(jumps, table.first_entry).all())


@kernel
def _average(
    first: int, stop: int, table: StageTable, walk: _Walk, base: int, target: Floats, source: Floats
) -> None:
    """target = reward + the sum of probability * source."""
    first_entry, column, reward, probability, _ = table
    place, run, rows = walk.column_source, unsigned(walk.run), len(walk.row)
    one, width = unsigned(1), unsigned(VECTOR)
    outer, at = unsigned(first // rows), unsigned(first % rows)
    for _job in range(stop - first):
        row = walk.row[at] + unsigned(base)
        to, origin = walk.outer_target[outer] + walk.row_target[at], walk.outer_source[outer]
        begin, end, paid = unsigned(first_entry[row]), unsigned(first_entry[row + one]), reward[row]
        at += one
        if at == rows:
            outer, at = outer + one, unsigned(0)
        if run < width:
            for k in range(run):
                total = paid
                for entry in range(begin, end):
                    total += probability[entry] * source[origin + k + place[column[entry]]]
                target[to + k] = total
            continue
        # Four vectors at a time. At the end of the run they overlap, and agree where they do.
        last = run - width
        for k in range(unsigned(0), run, unsigned(4 * VECTOR)):
            a, b = min(k, last), min(k + width, last)
            c, d = min(b + width, last), min(b + width + width, last)
            w = x = y = z = repeated(paid)
            for entry in range(begin, end):
                p, line = probability[entry], origin + place[column[entry]]
                w, x = plus_scaled(w, p, source, line + a), plus_scaled(x, p, source, line + b)
                y, z = plus_scaled(y, p, source, line + c), plus_scaled(z, p, source, line + d)
            store(target, to + a, w)
            store(target, to + b, x)
            store(target, to + c, y)
            store(target, to + d, z)


@helper
def _best_in_line(
    reward: Floats, start: int, later: Floats, line: int, count: int, margin: float, latest: bool
) -> tuple[float, int]:
    """The greatest value and the entry to take, in a row whose columns lie side by side."""
    width, last = unsigned(VECTOR), unsigned(count - VECTOR)
    most = repeated(-np.inf)
    for k in range(unsigned(0), unsigned(count), width):
        k = min(k, last)
        most = larger(plus_scaled(loaded(reward, start + k), 1.0, later, line + k), most)
    greatest, k = largest(most), unsigned(0)
    for step in range(unsigned(0), unsigned(count), width):
        k = last - min(step, last) if latest else min(step, last)
        values = plus_scaled(loaded(reward, start + k), 1.0, later, line + k)
        if largest(larger(values, repeated(-np.inf))) >= greatest - margin:
            break
    at = k
    for step in range(width):
        at = k + (width - unsigned(1) - step if latest else step)
        if reward[start + at] + later[line + at] >= greatest - margin:
            break
    return greatest, start + at


@kernel
def _choose(
    first: int,
    stop: int,
    table: StageTable,
    walk: _Walk,
    base: int,
    target: Buffer,
    source: Buffer,
    margin: float,
    latest: bool,
) -> None:
    """target = the greatest reward + source. The earliest within `margin` of it is taken."""
    first_entry, column, reward, _, code = table
    (best, chosen), (later, later_code) = target, source
    place, run, rows, one = walk.column_source, unsigned(walk.run), len(walk.row), unsigned(1)
    outer, at = unsigned(first // rows), unsigned(first % rows)
    more, way = len(later_code) > 0, 1 if latest else -1
    for _job in range(stop - first):
        row = walk.row[at] + unsigned(base)
        to, origin = walk.outer_target[outer] + walk.row_target[at], walk.outer_source[outer]
        count = int(first_entry[row + one] - first_entry[row])
        begin = int(first_entry[row]) + (0 if latest else count - 1)
        at += one
        if at == rows:
            outer, at = outer + one, unsigned(0)
        if run == one:
            best[to], taken = -np.inf, unsigned(0)
            if count >= VECTOR and walk.in_line:
                start = unsigned(first_entry[row])
                line = origin + place[column[start]]
                best[to], taken = _best_in_line(reward, start, later, line, count, margin, latest)
            elif count:
                most = -np.inf
                for entry in range(first_entry[row], first_entry[row + one]):
                    value = reward[entry] + later[origin + place[column[entry]]]
                    most = value if value > most else most
                best[to], taken = most, unsigned(begin + way * (count - 1))
                for _step in range(count - 1):
                    if reward[taken] + later[origin + place[column[taken]]] >= most - margin:
                        break
                    taken = unsigned(int(taken) - way)
            chosen[to] = code[taken] if count else 0
            if more and count:
                chosen[to] += later_code[origin + place[column[taken]]]
            continue
        for k in range(run):
            best[to + k], chosen[to + k] = -np.inf, 0
        for step in range(count):
            entry = unsigned(begin + way * step)
            paid, own, a = reward[entry], code[entry], origin + place[column[entry]]
            if more:
                for k in range(run):
                    value, most, held = paid + later[a + k], best[to + k], chosen[to + k]
                    offered = np.uint32(own + later_code[a + k])
                    chosen[to + k] = offered if value >= most - margin else held
                    best[to + k] = value if value > most else most
            else:
                for k in range(run):
                    value, most, held = paid + later[a + k], best[to + k], chosen[to + k]
                    chosen[to + k] = own if value >= most - margin else held
                    best[to + k] = value if value > most else most
