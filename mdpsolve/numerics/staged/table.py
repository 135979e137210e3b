"""A stage that is a small sparse matrix, applied along the axes that it touches.

A row is a cell of the touched axes, and a column one of the axes that the stage makes. The carried
axes that come last in memory form a contiguous run, over which the inner loops vectorise.
"""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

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
from mdpsolve.numerics.staged.table_kernels import (
    SPAN,
    StageTable,
    TableWalk,
    average,
    choose,
    gather,
    scatter,
)
from mdpsolve.numerics.staged.tiling import LONG_RUN, cells
from mdpsolve.numerics.vectors import VECTOR

# A run that is long enough grows no further than lets all the columns stay in the first cache.
_CACHED_CELLS = 8192
# The cells of a block that is transposed; and what starting a row costs, in entries.
_BLOCK_CELLS, _A_ROW = 1 << 16, 3


def cell_cost(width: float, carried: int, chooses: bool) -> float:
    """Nanoseconds for a cell whose row has `width` entries, beside this many carried cells."""
    return 0.4 + width * ((0.3 if chooses else 0.08) + 1 / carried)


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
        carried = cells([axis for axis in before if axis not in rows], {})
        self.cost = cell_cost(len(table.column) / (len(table.first_entry) - 1), carried, chooses)

    @property
    def peak(self) -> float:
        return self._peak

    def unpaid(self) -> Self:
        twin = copy(self)
        twin.table = self.table._replace(reward=np.zeros(len(self.table.reward)))
        return twin

    def bind(self, frame: Frame) -> Pass:
        walk, width = _walk(self, frame), len(self.table.column) / (len(self.table.first_entry) - 1)
        rows, columns = len(walk.row), len(walk.column_source)
        is_short = walk.run < VECTOR and not (walk.in_line and width >= VECTOR)
        # Copying a cell costs about as much as two entries that are not vectorised.
        pays = (width + _A_ROW) * rows > 2 * (rows + columns) and max(rows, columns) <= _BLOCK_CELLS
        if is_short and pays and walk.run * len(walk.outer_target) >= VECTOR:
            return _TransposingPass(self, walk, frame.threads)
        return _TablePass(self, walk)


def _walk(stage: TableStage, frame: Frame) -> TableWalk:
    outer = {axis: n for axis, n in frame.extents.items() if axis not in stage.rows and n > 1}
    rows = {axis: n for axis, n in frame.extents.items() if axis in stage.rows}
    run, place = 1, offsets(whole(stage.columns), frame.source)
    for axis, extent in reversed(list(outer.items())):
        too_long = run >= LONG_RUN and run * extent * len(place) > _CACHED_CELLS
        if too_long or not frame.target[axis] == frame.source[axis] == run:
            break
        run *= outer.pop(axis)
    return TableWalk(
        offsets(outer, frame.target),
        offsets(outer, frame.source),
        offsets(rows, packed(whole(stage.rows))),
        offsets(rows, frame.target),
        place,
        run,
        run == 1 and stage.chooses and _in_line(stage.table, place),
    )


def _in_line(table: StageTable, place: Offsets) -> bool:
    jumps = np.flatnonzero(np.diff(place.take(table.column)) != 1) + 1
    return bool(np.isin(jumps, table.first_entry).all())


class _TablePass:
    def __init__(self, stage: TableStage, walk: TableWalk) -> None:
        self._stage, self._walk, self._row_strides = stage, walk, packed(whole(stage.rows))
        self.jobs = len(walk.outer_target) * len(walk.row)

    def __call__(self, first: int, stop: int, thread: int, tile: TileView) -> None:
        given = first, stop, self._stage.table, self._walk, offset(tile.starts, self._row_strides)
        if self._stage.chooses:
            choose(*given, tile.target, tile.source, *tile.preference)
        else:
            average(*given, tile.target.values, tile.source.values)


class _TransposingPass:
    """Where the carried cells do not lie side by side, blocks are copied so that they do."""

    def __init__(self, stage: TableStage, walk: TableWalk, threads: int) -> None:
        within = np.arange(walk.run, dtype=np.uint64)
        self._outer = [np.add.outer(each, within).ravel() for each in walk[:2]]
        self._inner = walk.row_target, walk.column_source
        rows, columns = map(len, self._inner)
        # An odd multiple, so that the lines do not all fall in one set of the cache.
        most = min(_BLOCK_CELLS // max(rows, columns), len(self._outer[0]) + SPAN, 1024)
        self._run = run = SPAN * (max(most // SPAN - 1, 0) | 1)
        zero, lines = within[:1], np.arange(max(rows, columns), dtype=np.uint64) * run
        self._pass = _TablePass(
            stage, TableWalk(zero, zero, walk.row, lines[:rows], lines[:columns], run, False)
        )
        self._blocks = [
            [
                Buffer(np.zeros(n * run), np.zeros(n * run * stage.chooses, np.uint32))
                for n in (rows, columns)
            ]
            for _ in range(threads)
        ]
        self.jobs = -(-len(self._outer[0]) // run)

    def __call__(self, first: int, stop: int, thread: int, tile: TileView) -> None:
        (target, source), (rows, columns), run = self._blocks[thread], self._inner, self._run
        source = source._replace(codes=source.codes[: None if len(tile.source.codes) else 0])
        block = TileView(tile.starts, target, source, tile.preference)
        for job in range(first, stop):
            to, origin = (each[job * run : (job + 1) * run] for each in self._outer)
            gather(tile.source.values, origin, columns, source.values, run)
            if len(source.codes):
                gather(tile.source.codes, origin, columns, source.codes, run)
            self._pass(0, self._pass.jobs, thread, block)
            scatter(tile.target.values, to, rows, target.values, run)
            if len(target.codes):
                scatter(tile.target.codes, to, rows, target.codes, run)
