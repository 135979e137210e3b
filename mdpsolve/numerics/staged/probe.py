"""Picking some cells out of a cut that is only ever held a tile at a time."""

import math

import numpy as np

from mdpsolve.numerics.arrays import Floats, Indices, Integers
from mdpsolve.numerics.jit import kernel
from mdpsolve.numerics.staged.schedule import TileSchedule
from mdpsolve.numerics.staged.stage import ByAxis, Preference, packed


class Probe:
    """The cells count through the whole of the schedule's first cut, as it lies in memory."""

    def __init__(self, schedule: TileSchedule, cell: Integers) -> None:
        self._schedule, frame = schedule, schedule.visited_frame
        self._tiled = {axis: n for axis, n in frame.extents.items() if n < axis.size}
        self._within = cell
        if not self._tiled:
            return
        counts = {axis: -(-axis.size // extent) for axis, extent in self._tiled.items()}
        self._tile_strides = packed(counts)
        axes = [
            (axis.size, extent, frame.source[axis], self._tile_strides.get(axis, 0))
            for axis, extent in reversed(list(frame.extents.items()))
        ]
        tile, within = np.empty((2, len(cell)), np.uint32)
        self._ends = np.zeros(math.prod(counts.values()) + 2, np.int64)
        _locate(cell, np.array(axes, np.uint64).ravel(), tile, within, self._ends)
        np.cumsum(self._ends, out=self._ends)
        self._order, self._within = np.empty((2, len(cell)), np.uint32)
        _sort_by_tile(tile, within, self._ends, self._order, self._within)

    def _span(self, starts: ByAxis) -> tuple[int, int]:
        tile = sum(
            -(-starts[axis] // n) * self._tile_strides[axis] for axis, n in self._tiled.items()
        )
        return self._ends[tile], self._ends[tile + 1]

    def values(self, starts: ByAxis) -> Floats:
        found = np.empty(len(self._within))

        def visit(starts: ByAxis, tile: Floats) -> None:
            if self._tiled:
                _pick(*self._span(starts), tile, self._within, self._order, found)
            else:
                tile.take(self._within, out=found, mode="clip")

        def wanted(starts: ByAxis) -> bool:
            known = self._tiled and starts.keys() >= self._tiled.keys()
            return not known or bool(range(*self._span(starts)))

        self._schedule.run(starts, Preference(), visit, wanted)
        return found


@kernel
def _locate(
    cell: Integers, axes: Integers, tile: Indices, within: Indices, counts: Integers
) -> None:
    """Each cell's tile and its place there. A tile's count goes two places after its number."""
    for at in range(len(cell)):
        left, number, place = np.uint64(cell[at]), np.uint64(0), np.uint64(0)
        for axis in range(0, len(axes), 4):
            size, extent = axes[axis], axes[axis + 1]
            left, position = left // size, left % size
            if extent < size:
                number += position // extent * axes[axis + 3]
                position -= min(position // extent * extent, size - extent)
            place += position * axes[axis + 2]
        tile[at], within[at] = number, place
        counts[int(number) + 2] += 1


@kernel
def _sort_by_tile(
    tile: Indices, within: Indices, ends: Integers, order: Indices, sorted_within: Indices
) -> None:
    for at in range(len(tile)):
        place = ends[tile[at] + 1]
        order[place], sorted_within[place] = at, within[at]
        ends[tile[at] + 1] += 1


@kernel
def _pick(
    first: int, stop: int, tile: Floats, within: Integers, order: Indices, found: Floats
) -> None:
    for at in range(first, stop):
        found[order[at]] = tile[within[at]]
