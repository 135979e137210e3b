"""How the cuts' arrays lie in memory, and which of them are only ever held a tile at a time.

An axis lives from the stage that makes it to the stage that touches it. The stages between can run
on one slice of it after another, so only the cuts at the two ends need be whole.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mdpsolve.numerics.staged.stage import Axis, ByAxis, Stage

# A tile of this many cells stays in cache, and takes far longer to fill than Python takes to ask.
TILE_CELLS = 1 << 17
# Contiguous cells that make an inner loop worth its start; and the tiles that make a cut large.
LONG_RUN, _LARGE = 64, 32

Layout = Sequence[Axis]


class Segment(NamedTuple):
    """Stages first..last. If there is an `axis`, they run on `extent` of its positions at once."""

    first: int
    last: int
    axis: Axis | None = None
    extent: int = 0


def layouts(first: Sequence[Axis], stages: Sequence[Stage]) -> list[Layout]:
    """Each cut's axes, with those that lead to the dearest tables first, so that runs are long."""
    heat: dict[Axis, float] = {}
    for stage in reversed(stages):
        made = max(
            (heat.get(axis, 0) for axis in stage.after if axis not in stage.before), default=0
        )
        own = stage.runs_along_carried * stage.cost * cells(stage.before, {})
        heat |= {axis: own + made for axis in stage.before if axis not in stage.after}

    def by_heat(axes: Sequence[Axis]) -> list[Axis]:
        return sorted(axes, key=lambda axis: -heat.get(axis, 0))

    result = [by_heat(first)]
    for stage in stages:
        kept = [axis for axis in result[-1] if axis in stage.after]
        # A table's run is made of the axes after the last that it touches. They must stay last.
        after = [axis in kept for axis in reversed(result[-1])]
        run = after.index(False) if stage.runs_along_carried and not all(after) else 0
        for axis in by_heat([axis for axis in stage.after if axis not in kept]):
            room = kept[: len(kept) - run]
            colder = (at for at, each in enumerate(room) if heat.get(each, 0) < heat.get(axis, 0))
            kept.insert(next(colder, len(room)), axis)
        result.append(kept)
    return list(result)


def cells(axes: Sequence[Axis], tiled: ByAxis) -> int:
    return math.prod(tiled.get(axis, axis.size) for axis in axes)


def segments(cuts: Sequence[Layout], first: int, last: int, tiled: ByAxis) -> list[Segment]:
    """Stages first..last, in order. Stage k lies between cuts k and k + 1."""
    if first >= last:
        return [Segment(first, last)] * (first == last)
    largest = max(range(first + 1, last + 1), key=lambda at: cells(cuts[at], tiled))
    size, layout, options = cells(cuts[largest], tiled), cuts[largest], []
    for place, axis in enumerate(layout if size > 2 * TILE_CELLS else ()):
        living = [at for at in range(first, last + 1) if axis in cuts[at]]
        begin, end = living[0], living[-1]
        ends = [at for at in (begin, end + 1) if first < at <= last]
        held = max((cells(cuts[at], tiled) for at in ends), default=0)
        # Slicing one of the last axes breaks up the runs, which only memory is worth.
        breaks = cells(layout[place + 1 :], tiled) < LONG_RUN
        worthwhile = held < size / 2 and size > _LARGE * TILE_CELLS if breaks else held <= size
        if worthwhile and axis not in tiled and axis.size > 1 and begin < largest:
            extent = _even_extent(axis.size, min(axis.size, round(size / TILE_CELLS)))
            merit = min(held, size / 2), breaks, begin - end, place
            options.append((merit, Segment(begin, end, axis, extent)))
    if (best := min(options, default=(None, None))[1]) is None:
        return segments(cuts, first, largest - 1, tiled) + segments(cuts, largest, last, tiled)
    earlier, later = (first, best.first - 1), (best.last + 1, last)
    return [*segments(cuts, *earlier, tiled), best, *segments(cuts, *later, tiled)]


def _even_extent(size: int, count: int) -> int:
    """For about `count` slices. The last overlaps its neighbour, which must waste little."""
    extent = -(-size // count)
    while -size % extent > size / 16:
        extent -= 1
    return extent


def tile_starts(size: int, extent: int) -> list[int]:
    return [min(start, size - extent) for start in range(0, size, extent)]


def held_cells(cuts: Sequence[Layout], first: int, last: int, tiled: ByAxis, threads: int) -> int:
    """About the most cells that are held at once for the cuts between these stages."""
    parts = segments(cuts, first, last, tiled)
    between = sorted(cells(cuts[part.first], tiled) for part in parts[1:])
    return sum(between[-2:]) + threads * sum(
        held_cells(cuts, part.first, part.last, {**tiled, part.axis: part.extent}, 1)
        for part in parts
        if part.axis
    )
