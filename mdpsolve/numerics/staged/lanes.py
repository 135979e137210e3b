"""An interpreter for a stage that is computed as it is needed, some hundreds of cells at a time.

Each instruction is one loop over the *lanes*, which vectorises and stays in the first cache. Its
operands are numbers of *pointers* into one pool of memory, which holds tables and scratch space.
The operations mean what they do in `spec/rules/graph.py`, NaN included.

For each cell, the program runs once for each *turn*. A turn is one value of the stage's draw or
decisions while the lanes are cells, or a run of decisions while the lanes are those.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import ROUNDOFF, Floats
from mdpsolve.numerics.jit import helper, kernel, unsigned
from mdpsolve.numerics.staged.stage import Buffer, Offsets

# As in the graph's `onto`.
TRACE = 16 * ROUNDOFF
# An instruction: the operation, its number of lanes, and pointers to the result and three inputs.
WIDTH = 6
# The first pointers, which are into the target, among the codes, and into the ceilings.
TARGET, CODE, CEILING = range(3)


class Op(IntEnum):
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MIN = auto()
    MAX = auto()
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    IF = auto()
    ONTO = auto()
    ABS = auto()
    ROUND = auto()
    FLOOR = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    SIN = auto()
    COS = auto()
    POWER = auto()
    MODULO = auto()
    # a * b + c.
    SCALE_AND_ADD = auto()
    # a - b if that is a whole number from 0 to below c, and else NaN.
    POSITION = auto()
    # 0 if a holds, -inf if not, and +inf if it is undefined.
    BARRIER = auto()
    # a, with +inf for NaN and for anything below b.
    DEFINED = auto()
    # a * b, and 0 if a is 0 whatever b is.
    WEIGH = auto()
    # A table's first number is its length. How many at c are below a, about b; number a of b.
    LOCATE = auto()
    TAKE = auto()
    # The number at a in every lane; the numbers at a plus the lanes' offsets in row b.
    FILL = auto()
    GATHER = auto()
    # The source at pointer a plus the lanes' offsets in row b, plus c: one number, or each lane's.
    READ_RUN = auto()
    READ_SHIFTED = auto()
    READ_SCATTERED = auto()
    # End the turn if all is ruled out: by a; by the ceiling on its reward; by that, and a to come.
    SKIP_IF_BARRED = auto()
    SKIP_IF_CLOSED = auto()
    SKIP_IF_BEATEN = auto()
    # Keep the greatest of a: as the turn's ceiling; as the peak of all finite rewards.
    NOTE_CEILING = auto()
    NOTE_PEAK = auto()
    # Fold a into the result: by sum; by maximum in each lane, with codes at b; across the lanes.
    SUM = auto()
    BEST = auto()
    BEST_LANE = auto()


class LaneProgram(NamedTuple):
    instructions: NDArray[np.uint32]
    # Those before the first run once, and those before the second once for each cell.
    each_cell: int
    each_turn: int
    lanes: int
    # For each axis of the cells: its number of steps, their size, and where the last one starts.
    steps: NDArray[np.int64]
    # By that axis and pointer; by turn and pointer; by row and lane. Only the first pointers move.
    strides: Offsets
    turn_offsets: Offsets
    lane_offsets: Offsets
    moving: int


class Scratch(NamedTuple):
    """One thread's pointers: at the tile's first cell, at the present cell, and at this turn."""

    origin: Offsets
    cell: Offsets
    at: Offsets
    peak: Floats


@helper
def _unless_overflow(result: float, first: float, last: float) -> float:
    """An infinity is passed on, but none is made."""
    made = (abs(result) == np.inf) & ((abs(first) < np.inf) | (last == 0))
    return np.nan if made else result


@helper
def _truth(holds: bool, left: float, right: float) -> float:
    return np.nan if (left != left) | (right != right) else (1.0 if holds else 0.0)


@helper
def _greatest(pool: Floats, a: int, count: int, floor: float, limit: float) -> float:
    """The greatest lane up to `limit`, or `floor`. Counting vectorises, so that comes first."""
    above = 0
    for k in range(count):
        above += (pool[a + k] > floor) & (pool[a + k] <= limit)
    for k in range(count if above else unsigned(0)):
        if floor < pool[a + k] <= limit:
            floor = pool[a + k]
    return floor


@helper
def _compute(op: int, n: int, pool: Floats, d: int, a: int, b: int, c: int) -> None:
    if op == Op.ADD:
        for k in range(n):
            pool[d + k] = pool[a + k] + pool[b + k]
    elif op == Op.SUBTRACT:
        for k in range(n):
            pool[d + k] = pool[a + k] - pool[b + k]
    elif op == Op.MULTIPLY:
        for k in range(n):
            pool[d + k] = pool[a + k] * pool[b + k]
    elif op == Op.DIVIDE:
        for k in range(n):
            x, y = pool[a + k], pool[b + k]
            pool[d + k] = _unless_overflow(np.divide(x, y), x, y)
    elif op == Op.MIN:
        for k in range(n):
            x, y = pool[a + k], pool[b + k]
            pool[d + k] = x if (x < y) | (x != x) else y
    elif op == Op.MAX:
        for k in range(n):
            x, y = pool[a + k], pool[b + k]
            pool[d + k] = x if (x > y) | (x != x) else y
    elif op == Op.LESS:
        for k in range(n):
            x, y = pool[a + k], pool[b + k]
            pool[d + k] = _truth(x < y, x, y)
    elif op == Op.AT_MOST:
        for k in range(n):
            x, y = pool[a + k], pool[b + k]
            pool[d + k] = _truth(x <= y, x, y)
    elif op == Op.EQUAL:
        for k in range(n):
            x, y = pool[a + k], pool[b + k]
            pool[d + k] = _truth(x == y, x, y)
    elif op == Op.IF:
        for k in range(n):
            x, y, z = pool[a + k], pool[b + k], pool[c + k]
            pool[d + k] = x if x != x else (y if x != 0 else z)
    elif op == Op.ONTO:
        for k in range(n):
            x, y = pool[a + k], pool[b + k]
            pool[d + k] = y if abs(x - y) < TRACE * pool[c + k] else x
    elif op == Op.ABS:
        for k in range(n):
            pool[d + k] = abs(pool[a + k])
    elif op == Op.ROUND:
        for k in range(n):
            pool[d + k] = np.rint(pool[a + k])
    elif op == Op.FLOOR:
        for k in range(n):
            pool[d + k] = np.floor(pool[a + k])
    elif op == Op.SQRT:
        for k in range(n):
            pool[d + k] = np.sqrt(pool[a + k])
    elif op == Op.SCALE_AND_ADD:
        for k in range(n):
            pool[d + k] = pool[a + k] * pool[b + k] + pool[c + k]
    elif op == Op.POSITION:
        for k in range(n):
            x, y = pool[a + k], np.rint(pool[a + k])
            z = y - pool[b + k]
            pool[d + k] = z if (abs(x - y) <= 1e-9) & (z >= 0) & (z < pool[c + k]) else np.nan
    elif op == Op.BARRIER:
        for k in range(n):
            x = pool[a + k]
            pool[d + k] = np.inf if x != x else (0.0 if x != 0 else -np.inf)
    elif op == Op.DEFINED:
        for k in range(n):
            pool[d + k] = pool[a + k] if pool[a + k] >= pool[b + k] else np.inf
    elif op == Op.WEIGH:
        for k in range(n):
            x, y = pool[a + k], pool[b + k]
            pool[d + k] = x * y if x != 0 else 0.0
    elif op == Op.TAKE:
        size, b = pool[b], b + unsigned(1)
        for k in range(n):
            x = pool[a + k]
            inside = (x >= 0) & (x < size)
            y = pool[b + unsigned(int(x if inside else 0.0))]
            pool[d + k] = y if inside else np.nan
    elif op == Op.LOCATE:
        for k in range(n):
            x, guess = pool[a + k], pool[b + k]
            known = (x == x) & (guess == guess)
            pool[d + k] = (
                _count_below(x, pool, int(c) + 1, int(pool[c]), int(guess)) if known else x
            )
    else:
        for k in range(n):
            pool[d + k] = _one_at_a_time(op, pool[a + k], pool[b + k])


@helper
def _count_below(x: float, pool: Floats, first: int, size: int, guess: int) -> int:
    """In a sorted table. The search widens from a guess."""
    low, high, step = guess, guess, 1
    while low > 0 and not pool[unsigned(first + low - 1)] < x:
        low, high, step = max(low - step, 0), low - 1, 2 * step
    while high < size and pool[unsigned(first + high)] < x:
        low, high, step = high + 1, min(high + step, size), 2 * step
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if pool[unsigned(first + middle)] < x else (low, middle)
    return low


@helper
def _one_at_a_time(op: int, x: float, y: float) -> float:
    """The operations that do not vectorise."""
    if x != x:
        return x
    if op == Op.LOG:
        return float(np.log(x))
    if op == Op.EXP:
        return _unless_overflow(np.exp(x), x, x)
    if op == Op.SIN:
        return float(np.sin(x))
    if op == Op.COS:
        return float(np.cos(x))
    return (
        y if y != y else _unless_overflow(np.power(x, y) if op == Op.POWER else np.mod(x, y), x, y)
    )


@kernel
def run_lanes(
    first: int,
    stop: int,
    program: LaneProgram,
    scratch: Scratch,
    pool: Floats,
    ceilings: Floats,
    target: Buffer,
    source: Floats,
    margin: float,
    latest: bool,
) -> None:
    """Fill cells first..stop of the target. Of near ties, the last one visited is chosen."""
    instructions, each_cell, each_turn, _, steps, strides, turn_offsets, spread, moving = program
    origin, cell, at, peak = scratch
    lanes, turns = unsigned(program.lanes), len(turn_offsets) // moving
    fold, result = instructions[-WIDTH], origin[instructions[2 - WIDTH]]
    codes = origin[instructions[4 - WIDTH]]
    begin, guess = 0, 0
    for job in range(first, stop):
        for pointer in range(moving):
            cell[pointer] = origin[pointer]
        left = job
        for axis in range(len(steps) // 3 - 1, -1, -1):
            start = unsigned(min(left % steps[3 * axis] * steps[3 * axis + 1], steps[3 * axis + 2]))
            left //= steps[3 * axis]
            for pointer in range(moving):
                cell[pointer] += start * strides[axis * moving + pointer]
        for k in range(lanes if fold != Op.BEST_LANE else unsigned(0)):
            pool[result + k] = 0.0 if fold == Op.SUM else -np.inf
        best, bar, chosen = -np.inf, -np.inf, unsigned(0)
        # The last cell's best turn goes first, and so sets a bar that few others reach.
        for visit in range(-1 if fold == Op.BEST_LANE and turns > 2 else 0, turns):
            turn = guess if visit < 0 else visit if latest else turns - 1 - visit
            for pointer in range(moving):
                at[pointer] = cell[pointer] + turn_offsets[turn * moving + pointer]
            here, begin = unsigned(begin), each_turn
            while here < len(instructions):
                op, n = instructions[here], unsigned(instructions[here + unsigned(1)])
                d, a = at[instructions[here + unsigned(2)]], at[instructions[here + unsigned(3)]]
                row, c = instructions[here + unsigned(4)], at[instructions[here + unsigned(5)]]
                here += unsigned(WIDTH)
                count, row_start = 0, unsigned(row) * lanes
                if op < Op.FILL:
                    _compute(op, n, pool, d, a, at[row], c)
                elif op == Op.FILL:
                    value = pool[a]
                    for k in range(n):
                        pool[d + k] = value
                elif op == Op.GATHER:
                    for k in range(n):
                        pool[d + k] = pool[a + spread[row_start + k]]
                elif op == Op.READ_SCATTERED:
                    for k in range(n):
                        shift = pool[c + k]
                        place = (
                            a + spread[row_start + k] + unsigned(int(shift if shift >= 0 else 0))
                        )
                        pool[d + k] = source[place] if shift >= 0 else np.inf
                elif op <= Op.READ_SHIFTED:
                    if not pool[c] >= 0:
                        for k in range(n):
                            pool[d + k] = np.inf
                    elif op == Op.READ_RUN:
                        a += unsigned(int(pool[c]))
                        for k in range(n):
                            pool[d + k] = source[a + k]
                    else:
                        a += unsigned(int(pool[c]))
                        for k in range(n):
                            pool[d + k] = source[a + spread[row_start + k]]
                elif op == Op.SKIP_IF_BARRED:
                    for k in range(n):
                        count += pool[a + k] > -np.inf
                    if not count:
                        if len(ceilings):
                            ceilings[at[CEILING]] = -np.inf
                        break
                elif op == Op.SKIP_IF_CLOSED:
                    if ceilings[at[CEILING]] == -np.inf:
                        break
                elif op == Op.SKIP_IF_BEATEN:
                    ceiling = ceilings[at[CEILING]]
                    for k in range(n):
                        count += ceiling + pool[a + k] >= bar
                    if not count and ceiling < np.inf:
                        break
                elif op == Op.NOTE_CEILING:
                    if ceilings[at[CEILING]] == np.inf:
                        ceilings[at[CEILING]] = _greatest(pool, a, n, -np.inf, np.inf)
                elif op == Op.NOTE_PEAK:
                    peak[0] = _greatest(pool, a, n, peak[0], 1.7e308)
                elif op == Op.SUM:
                    for k in range(n):
                        pool[d + k] += pool[a + k]
                elif op == Op.BEST:
                    code = float(at[CODE])
                    for k in range(n):
                        value, most, held = pool[a + k], pool[d + k], pool[codes + k]
                        pool[codes + k] = code if value >= most - margin else held
                        pool[d + k] = value if value > most else most
                else:
                    for k in range(n):
                        count += pool[a + k] >= bar
                    for step in range(n if count else unsigned(0)):
                        k = step if latest else n - step - unsigned(1)
                        if pool[a + k] >= bar:
                            chosen = at[CODE] + spread[unsigned(CODE) * lanes + k]
                            if pool[a + k] > best:
                                best, guess = pool[a + k], turn
                                bar = best - margin
        begin, to = each_cell, cell[TARGET]
        if fold == Op.BEST_LANE:
            target.values[to], target.codes[to] = best, chosen
            continue
        for k in range(lanes):
            target.values[to + spread[k]] = pool[result + k]
        for k in range(lanes if fold == Op.BEST else unsigned(0)):
            target.codes[to + spread[k]] = int(pool[codes + k])
