"""From an expression over tables to instructions for `lanes.py`.

A part that is the same in all lanes is computed for one, and a part that is the same in all turns
once for each cell.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import NOTHING, Floats
from mdpsolve.numerics.staged.lanes import WIDTH, Op
from mdpsolve.numerics.staged.stage import Axis, ByAxis, Offsets, offsets, packed, whole

# The most cells of a table that stands for a part of a formula.
MAX_TABLE = 1 << 20
_ONCE, _EACH_CELL, _EACH_TURN = range(3)


@dataclass(frozen=True, eq=False)
class Expression:
    """Without an operation, a table over `axes`.

    A read of the source has its position on each of `axes` as its inputs. A `table` that goes with
    an operation is what that locates in, or takes from.
    """

    op: Op | None
    inputs: Sequence["Expression"] = ()
    axes: Sequence[Axis] = ()
    table: Floats = field(default_factory=lambda: NOTHING)


def constant(value: float) -> Expression:
    return Expression(None, table=np.array(value, float))


class Pointer(NamedTuple):
    """One that moves, into the pool or another array; or a register, whose `base` is its number."""

    base: int
    strides: ByAxis | None


class Assembler:
    """Takes expressions in the order in which they are to run."""

    def __init__(
        self, lanes: ByAxis, turning: Iterable[Axis], source: ByAxis, fixed: Sequence[ByAxis]
    ) -> None:
        """`fixed` has the strides of the first pointers, which get the first rows too."""
        self._lanes, self._turning, self._source = lanes, set(turning), source
        self.count = math.prod(lanes.values())
        self.pointers = [Pointer(0, strides) for strides in fixed]
        self.lane_offsets = [offsets(lanes, strides) for strides in fixed]
        self.tables: list[Floats] = []
        self.pool_size = 0
        self._sections: list[list[list[int]]] = [[], [], []]
        self._axes: dict[Expression, frozenset[Axis]] = {}
        # Each node's pointer, for one lane or for all.
        self._made: dict[tuple[Expression, bool], int] = {}
        self._reads: dict[Expression, tuple[ByAxis, Expression]] = {}

    def register(self) -> int:
        self.pointers.append(Pointer(0, None))
        return len(self.pointers) - 1

    def emit(self, op: Op, node: Expression | None = None, result: int = 0, extra: int = 0) -> None:
        """An instruction of each turn, on all lanes of a node."""
        value = self.value(node) if node else 0
        self._sections[_EACH_TURN].append([op, self.count, result, value, extra, 0])

    def value(self, root: Expression) -> int:
        """The pointer to a node's lanes, with the instructions that it takes."""
        for node in self._pending(root):
            self._compute(node)
        return self._in_all_lanes(root)

    def _inputs(self, node: Expression) -> Sequence[Expression]:
        if node.op is not Op.READ_SCATTERED:
            return node.inputs
        if node not in self._reads:
            self._reads[node] = self._address(node)
        return [self._reads[node][1]]

    def _pending(self, root: Expression) -> Iterator[Expression]:
        """Those not yet computed, inputs first."""
        stack = [root]
        while stack:
            if stack[-1] in self._axes:
                stack.pop()
            elif missing := [each for each in self._inputs(stack[-1]) if each not in self._axes]:
                stack.extend(reversed(missing))
            else:
                yield stack.pop()

    def _address(self, read: Expression) -> tuple[ByAxis, Expression]:
        """The strides of a read, and what must be added to them."""
        strides = {axis: n for axis, n in self._source.items() if axis not in read.axes}
        tables: list[Expression] = []
        computed = []
        for axis, position in zip(read.axes, read.inputs, strict=True):
            stride, table = self._source[axis], position.table
            if position.op:
                computed.append((position, constant(stride)))
            elif table.ndim == 1 and np.array_equal(table, np.arange(len(table))):
                strides[position.axes[0]] = strides.get(position.axes[0], 0) + stride
            else:
                tables.append(Expression(None, axes=position.axes, table=table * stride))
                if len(tables) > 1 and (both := _sum_of_tables(*tables[-2:])):
                    tables[-2:] = [both]
        shift, *others = tables or [constant(0)]
        for table_node in others:
            shift = Expression(Op.ADD, [shift, table_node])
        for position, scale in computed:
            shift = Expression(Op.SCALE_AND_ADD, [position, scale, shift])
        return strides, shift

    def _compute(self, node: Expression) -> None:
        inputs = self._inputs(node)
        # A table is laid out with the lanes' axes last, so that it can be read in place.
        order = [axis for axis in node.axes if axis not in self._lanes]
        order += [axis for axis in self._lanes if axis in node.axes]
        strides = packed(whole(order)) if node.op is None else {}
        strides = dict(self._reads[node][0]) if node in self._reads else strides
        axes = self._axes[node] = frozenset(strides).union(*(self._axes[each] for each in inputs))
        wide = self._is_wide(node)
        spread = offsets(self._lanes, strides)
        in_a_run = not wide or np.array_equal(spread, np.arange(self.count))
        if node.op is None:
            result = self._table(spanning(node, order).ravel(), strides)
            if not in_a_run:
                result = self._add(axes, Op.GATHER, True, result, self._row(spread))
        elif node in self._reads:
            scattered = self._is_wide(inputs[0])
            op = Op.READ_SCATTERED if scattered else Op.READ_RUN if in_a_run else Op.READ_SHIFTED
            self.pointers.append(Pointer(0, strides))
            given = len(self.pointers) - 1, self._row(spread), self._made[inputs[0], scattered]
            result = self._add(axes, op, wide, *given)
        else:
            used = [
                self._in_all_lanes(each) if wide else self._made[each, False] for each in inputs
            ]
            if len(node.table):
                used.append(self._table(np.append(len(node.table), node.table), {}))
            if node.op is Op.NOTE_PEAK:
                self._section(axes).append([node.op, self.count if wide else 1, 0, used[0], 0, 0])
            result = used[0] if node.op is Op.NOTE_PEAK else self._add(axes, node.op, wide, *used)
        self._made[node, wide] = result

    def _is_wide(self, node: Expression) -> bool:
        return not self._axes[node].isdisjoint(self._lanes)

    def _in_all_lanes(self, node: Expression) -> int:
        if (node, True) not in self._made:
            self._made[node, True] = self._add(
                self._axes[node], Op.FILL, True, self._made[node, False]
            )
        return self._made[node, True]

    def _section(self, axes: frozenset[Axis]) -> list[list[int]]:
        return self._sections[_EACH_TURN if axes & self._turning else _EACH_CELL if axes else _ONCE]

    def _add(self, axes: frozenset[Axis], op: Op, wide: bool, *inputs: int) -> int:
        result = self.register()
        self._section(axes).append([op, self.count if wide else 1, result, *inputs, 0, 0][:WIDTH])
        return result

    def _table(self, table: Floats, strides: ByAxis) -> int:
        self.pointers.append(Pointer(self.pool_size, strides))
        self.tables.append(table)
        self.pool_size += len(table)
        return len(self.pointers) - 1

    def _row(self, spread: Offsets) -> int:
        self.lane_offsets.append(spread)
        return len(self.lane_offsets) - 1

    def finished(self) -> tuple[list[list[list[int]]], list[Pointer]]:
        """The sections, and the pointers that they now refer to: first all that move."""
        moving = [at for at, each in enumerate(self.pointers) if each.strides is not None]
        number = {at: new for new, at in enumerate(moving)}
        lines = [(at, line) for at, section in enumerate(self._sections) for line in section]
        born: dict[int, int] = {}
        last_use: dict[int, float] = {}
        for at, (section, line) in enumerate(lines):
            born[line[2]] = section
            for used in _inputs_of(line):
                # What an earlier section made is needed again in the next cell or turn.
                last_use[line[used]] = at if born.get(line[used]) == section else math.inf
        free: list[int] = []
        total = len(moving)
        for at, (_, line) in enumerate(lines):
            # A result never takes an input's place, since loops that overlap do not vectorise.
            folds = line[0] >= Op.SUM
            for place in (2, 4) if line[0] == Op.BEST else (2,):
                if line[place] not in number:
                    lasting = folds or last_use.get(line[place]) == math.inf
                    number[line[place]] = free.pop() if free and not lasting else total
                    total += number[line[place]] == total
            spent = {line[used] for used in _inputs_of(line) if last_use[line[used]] == at}
            free += [number[each] for each in sorted(spent) if number[each] >= len(moving)]
            for place in (2, *_inputs_of(line)):
                line[place] = number[line[place]]
        registers = [Pointer(at, None) for at in range(total - len(moving))]
        return self._sections, [self.pointers[at] for at in moving] + registers


def _inputs_of(line: list[int]) -> tuple[int, ...]:
    """Which of an instruction's fields are pointers that it reads."""
    return (3, 5) if Op.GATHER <= line[0] <= Op.READ_SCATTERED else (3, 4, 5)


def _sum_of_tables(one: Expression, other: Expression) -> Expression | None:
    axes = list(dict.fromkeys([*one.axes, *other.axes]))
    if math.prod(axis.size for axis in axes) > max(one.table.size, other.table.size, 4096):
        return None
    return Expression(None, axes=axes, table=spanning(one, axes) + spanning(other, axes))


def spanning(node: Expression, axes: Sequence[Axis]) -> Floats:
    """A table, with a dimension for each of these axes."""
    order = sorted(range(len(node.axes)), key=lambda at: axes.index(node.axes[at]))
    shape = [axis.size if axis in node.axes else 1 for axis in axes]
    return node.table.transpose(order).reshape(shape)
