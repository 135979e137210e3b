"""A stage that stores no table: its rewards, and where it leads, are computed at every backup."""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from mdpsolve.numerics.arrays import NOTHING
from mdpsolve.numerics.staged.assembler import Assembler, Expression
from mdpsolve.numerics.staged.lanes import WIDTH, LaneProgram, Op, Scratch, run_lanes
from mdpsolve.numerics.staged.stage import Axis, ByAxis, Frame, Pass, Stage, TileView, packed, whole
from mdpsolve.numerics.staged.tiling import tile_starts

_MAX_LANES = 256
# With this many options, the lanes are a cell's options, not neighbouring cells.
_MANY_OPTIONS = 48
_MAX_CEILINGS = 1 << 25


class Body(NamedTuple):
    """A turn is worth barrier + reward + later, times its probability if it has one."""

    later: Expression
    reward: Expression | None = None
    barrier: Expression | None = None
    probability: Expression | None = None


class ComputedStage(Stage):
    """`turns` are the axes of its draw, or of its decisions, whose codes have `code_strides`.

    The body may use an axis that no cut has. If that `recurs`, a ceiling on the reward of each run
    of options is kept, so that later backups can skip the runs that cannot win.
    """

    def __init__(
        self,
        cuts: tuple[Sequence[Axis], Sequence[Axis]],
        turns: Sequence[Axis],
        code_strides: ByAxis | None,
        body: Body,
        recurs: Sequence[Axis] | None,
        cost: float,
        rounding: float,
    ) -> None:
        self.before, self.after = cuts
        self.turns, self.code_strides, self.chooses = turns, code_strides, code_strides is not None
        self.body, self.recurs, self.cost, self.rounding = body, recurs, cost, rounding
        # From its passes: the greatest reward that they have noted, and how many notes add up.
        self.greatest, self.notes = 0.0, 0
        self.ceilings = NOTHING

    @property
    def peak(self) -> float:
        return self.greatest * self.notes

    def unpaid(self) -> Self:
        twin = copy(self)
        twin.body = self.body._replace(reward=None, barrier=None)
        return twin

    def bind(self, frame: Frame) -> Pass:
        return _ComputedPass(self, frame)


def _lanes_of(extents: ByAxis) -> dict[Axis, int]:
    """A box of the last axes. It may take a part of the first of them."""
    lanes: dict[Axis, int] = {}
    for axis, extent in reversed(list(extents.items())):
        if (room := _MAX_LANES // math.prod(lanes.values())) < 2:
            break
        if extent > 1:
            lanes = {axis: -(-extent // -(-extent // room)), **lanes}
        if extent > room:
            break
    return lanes


def _steps(extents: ByAxis, lanes: ByAxis) -> dict[Axis, list[int]]:
    """Where the lanes' box starts along each axis that it does not fill."""
    return {
        axis: tile_starts(extent, lanes.get(axis, 1))
        for axis, extent in extents.items()
        if extent > lanes.get(axis, 1)
    }


class _ComputedPass:
    def __init__(self, stage: ComputedStage, frame: Frame) -> None:
        self._stage, options = stage, whole(stage.turns)
        many = min(_MANY_OPTIONS, math.prod(frame.extents.values()))
        across = stage.chooses and math.prod(options.values()) >= many
        lanes = _lanes_of(options if across else frame.extents)
        cell_steps, turn_steps = _steps(frame.extents, lanes), _steps(options, lanes)
        self.jobs = math.prod(map(len, cell_steps.values()))
        turns = math.prod(map(len, turn_steps.values()))
        ceiling_strides = self._room_for_ceilings(turns if across else 0)
        fixed = [frame.target, stage.code_strides or {}, ceiling_strides]
        assembler = Assembler(lanes, turn_steps, frame.source, fixed)
        self._assemble(assembler, across)
        sections, pointers = assembler.finished()
        moving = [each.strides for each in pointers if each.strides is not None]

        def strides(axis: Axis) -> np.ndarray:
            return np.array([each.get(axis, 0) for each in moving], np.int64)

        turn_offsets = np.zeros((1, len(moving)), np.int64)
        for axis, starts in turn_steps.items():
            moved = np.outer(starts, strides(axis))
            turn_offsets = (turn_offsets[:, None] + moved).reshape(-1, len(moving))
        turn_offsets[:, 2] = np.arange(turns)
        self._program = LaneProgram(
            np.array([line for section in sections for line in section], np.uint32).ravel(),
            WIDTH * len(sections[0]),
            WIDTH * (len(sections[0]) + len(sections[1])),
            assembler.count,
            np.array(
                [[len(s), lanes.get(a, 1), s[-1]] for a, s in cell_steps.items()], int
            ).ravel(),
            np.array([*map(strides, cell_steps)], np.uint64).ravel(),
            turn_offsets.astype(np.uint64).ravel(),
            np.concatenate(assembler.lane_offsets),
            len(moving),
        )
        # The buffers begin where the tile does, but the tables and ceilings do not.
        in_buffers = [0, *(line[3] for part in sections for line in part if _reads(line[0]))]
        self._tile_strides = {}
        for axis in {axis for each in moving for axis in each}:
            moved = self._tile_strides[axis] = strides(axis).astype(np.uint64)
            if axis in frame.source:
                moved[in_buffers[1:]] -= np.uint64(frame.source[axis])
            moved[0] = 0
        self._allocate(assembler, [each.base for each in pointers], len(moving), frame.threads)

    def _room_for_ceilings(self, turns: int) -> ByAxis:
        stage, self._ceilings = self._stage, NOTHING
        if turns < 3 or stage.recurs is None or not stage.body.reward:
            return {}
        extents = whole([*stage.recurs, *stage.before]) | {Axis(turns): turns}
        if (size := math.prod(extents.values())) > _MAX_CEILINGS:
            return {}
        if not len(stage.ceilings):
            stage.ceilings = np.full(size, np.inf)
        self._ceilings = stage.ceilings
        return packed(extents)

    def _assemble(self, assembler: Assembler, across: bool) -> None:
        (total, paid, barrier, probability), stage = self._stage.body, self._stage
        if len(self._ceilings):
            assembler.emit(Op.SKIP_IF_CLOSED)
            assembler.emit(Op.SKIP_IF_BEATEN, total)
        if barrier:
            if stage.chooses:
                assembler.emit(Op.SKIP_IF_BARRED, barrier)
            paid = Expression(Op.ADD, [barrier, paid]) if paid else barrier
        if paid:
            paid = Expression(Op.NOTE_PEAK, [paid])
            if len(self._ceilings):
                assembler.emit(Op.NOTE_CEILING, paid)
            total = Expression(Op.ADD, [paid, total])
        total = Expression(Op.WEIGH, [probability, total]) if probability else total
        if across:
            assembler.emit(Op.BEST_LANE, total)
        elif stage.chooses:
            assembler.emit(Op.BEST, total, assembler.register(), assembler.register())
        else:
            assembler.emit(Op.SUM, total, assembler.register())

    def _allocate(self, assembler: Assembler, bases: list[int], moving: int, threads: int) -> None:
        """The pool has the tables, and then each thread's registers, in whole cache lines."""
        size, registers = -(-assembler.count // 8) * 8 + 8, len(bases) - moving
        self._pool = np.concatenate([*assembler.tables, np.zeros(threads * registers * size + 8)])
        first = assembler.pool_size + -(self._pool.ctypes.data // 8 + assembler.pool_size) % 8
        self._bases, self._scratch = np.array(bases[:moving], np.uint64), []
        for thread in range(threads):
            at = np.zeros((3, len(bases) + 8), np.uint64)
            at[:, moving:-8] = first + (thread * registers + np.arange(registers)) * size
            self._scratch.append(Scratch(at[0], at[1], at[2], np.zeros(8)))
        notes = np.count_nonzero(self._program.instructions[::WIDTH] == Op.NOTE_PEAK)
        self._stage.notes = max(self._stage.notes, int(notes))

    def __call__(self, first: int, stop: int, thread: int, tile: TileView) -> None:
        scratch, origin = self._scratch[thread], self._bases
        for axis, start in tile.starts.items():
            if axis in self._tile_strides:
                origin = origin + self._tile_strides[axis] * start
        scratch.origin[: len(origin)] = origin
        given = self._program, scratch, self._pool, self._ceilings, tile.target, tile.source.values
        run_lanes(first, stop, *given, *tile.preference)
        self._stage.greatest = max(self._stage.greatest, *(each.peak[0] for each in self._scratch))


def _reads(op: int) -> bool:
    return Op.READ_RUN <= op <= Op.READ_SCATTERED
