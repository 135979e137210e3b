"""The loops of a stage that is a table."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpsolve.numerics.arrays import NOTHING, Floats, Indices
from mdpsolve.numerics.jit import helper, kernel, unsigned
from mdpsolve.numerics.staged.stage import NO_CODES, Buffer, Offsets
from mdpsolve.numerics.vectors import VECTOR, larger, largest, loaded, plus_scaled, repeated, store

# The cells that `average` sums at once.
SPAN = 4 * VECTOR


class StageTable(NamedTuple):
    """A draw's entries have probabilities, and its rows rewards. An option has a code."""

    first_entry: Indices
    column: Indices
    reward: Floats
    probability: Floats = NOTHING
    code: Indices = NO_CODES


class TableWalk(NamedTuple):
    """A job is one row at one cell of the carried axes that are outside the run."""

    outer_target: Offsets
    outer_source: Offsets
    row: Offsets
    row_target: Offsets
    column_source: Offsets
    run: int
    # Whether each row's entries lie side by side in the source.
    in_line: bool


@kernel
def average(
    first: int,
    stop: int,
    table: StageTable,
    walk: TableWalk,
    base: int,
    target: Floats,
    source: Floats,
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
        for k in range(unsigned(0), run, unsigned(SPAN)):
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
def choose(
    first: int,
    stop: int,
    table: StageTable,
    walk: TableWalk,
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


@kernel
def gather(
    array: NDArray[Any], outer: Offsets, inner: Offsets, lines: NDArray[Any], run: int
) -> None:
    """lines[i, o] = array[outer[o] + inner[i]], where a line has room for `run` items."""
    for first in range(0, len(outer), VECTOR):
        for i in range(len(inner)):
            for o in range(first, min(first + VECTOR, len(outer))):
                lines[unsigned(i * run + o)] = array[outer[unsigned(o)] + inner[unsigned(i)]]


@kernel
def scatter(
    array: NDArray[Any], outer: Offsets, inner: Offsets, lines: NDArray[Any], run: int
) -> None:
    """The reverse of `gather`."""
    for first in range(0, len(outer), VECTOR):
        for i in range(len(inner)):
            for o in range(first, min(first + VECTOR, len(outer))):
                array[outer[unsigned(o)] + inner[unsigned(i)]] = lines[unsigned(i * run + o)]
