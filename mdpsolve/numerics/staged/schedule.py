"""Running a chain of stages backwards, tile by tile, on all threads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Floats
from mdpsolve.numerics.communicator import SERIAL, Communicator
from mdpsolve.numerics.staged.stage import (
    NO_CODES,
    Buffer,
    ByAxis,
    Frame,
    Pass,
    Preference,
    Stage,
    TileView,
    offset,
    packed,
)
from mdpsolve.numerics.staged.tiling import Layout, Segment, cells, segments, tile_starts
from mdpsolve.numerics.threads import share, thread_count

# Work of more nanoseconds than this for each cell of its result is worth sharing among ranks.
_WORTH_SENDING = 8.0

# Given where a tile of the first cut starts, and its values.
Visit = Callable[[ByAxis, Floats], None]


class _Room:
    """Memory that several cuts use in turn. Inside a loop over tiles, each thread has its own."""

    def __init__(self, copies: int, given: Floats | None = None) -> None:
        self.copies, self.cells, self.coded_cells = copies, 0, 0
        self._buffers = {} if given is None else {0: Buffer(given, NO_CODES)}

    def buffer(self, thread: int) -> Buffer:
        thread %= self.copies
        if thread not in self._buffers:
            codes = np.empty(self.coded_cells, np.uint32)
            self._buffers[thread] = Buffer(aligned(self.cells), codes)
        return self._buffers[thread]


def aligned(count: int) -> Floats:
    """An array that starts a cache line."""
    spare = np.empty(count + 8)
    first = -spare.ctypes.data % 64 // 8
    return spare[first : first + count]


class _Slot:
    """A cut's place in a room. It holds one tile of the axes that were tiled when it was made."""

    def __init__(self, room: _Room, layout: Layout, tiled: ByAxis, coded: bool) -> None:
        self._room, self._coded, self.cells = room, coded, cells(layout, tiled)
        self.strides = packed({axis: tiled.get(axis, axis.size) for axis in layout})
        self._whole = {axis: self.strides[axis] for axis in layout if axis not in tiled}
        room.cells = max(room.cells, self.cells)
        room.coded_cells = max(room.coded_cells, self.cells * coded)

    def at(self, starts: ByAxis, thread: int) -> Buffer:
        values, codes = self._room.buffer(thread)
        span = slice(offset(starts, self._whole), self.cells)
        return Buffer(values[span], codes[span] if self._coded else NO_CODES)


class _Node(NamedTuple):
    """One stage, or a loop of `body` over `tiles`."""

    target: _Slot
    source: _Slot
    nanoseconds: float
    # Whether it writes the first cut.
    opens: bool
    call: Pass | None = None
    tiles: Sequence[ByAxis] = ()
    body: Sequence["_Node"] = ()


class _Request(NamedTuple):
    preference: Preference
    visit: Visit | None
    wanted: Callable[[ByAxis], bool] | None


class TileSchedule:
    """Fill `source`, which is the last cut, and then `run`.

    If the first cut is `visited`, it is not kept. Its tiles, whose shape is `visited_frame`, are
    handed to a function instead.
    """

    visited_frame: Frame

    def __init__(
        self,
        stages: Sequence[Stage],
        cuts: Sequence[Layout],
        source: Floats,
        visited: bool = False,
        comm: Communicator = SERIAL,
    ) -> None:
        self._stages: list[Stage | None] = [None] * visited + [*stages]
        self._cuts, self._comm = [cuts[0]] * visited + [*cuts], comm
        self._threads = thread_count()
        self._coded = sum(bool(stage and stage.chooses) for stage in self._stages)
        self._source = _Slot(_Room(1, source), cuts[-1], {}, False)
        self._target = _Slot(_Room(1), [] if visited else cuts[0], {}, bool(self._coded))
        self._target = self._target if self._stages else self._source
        self._nodes = self._plan(0, len(self._stages) - 1, {}, self._target, self._source)

    def run(
        self,
        starts: ByAxis,
        preference: Preference,
        visit: Visit | None = None,
        wanted: Callable[[ByAxis], bool] | None = None,
    ) -> Buffer:
        """The first cut, where `starts` fixes any axis that no cut has.

        Tiles that are not `wanted` are skipped.
        """
        request = _Request(preference, visit, wanted)
        for node in self._nodes:
            if node.call or node.tiles:
                self._share(node, starts, request)
            else:
                self._run(node, starts, 0, request)
        return self._target.at({}, 0)

    def _share(self, node: _Node, starts: ByAxis, request: _Request) -> None:
        target, comm = node.target.at({}, 0), self._comm
        count = node.call.jobs if node.call else len(node.tiles)
        if node.call:
            tile = TileView(starts, target, node.source.at({}, 0), request.preference)
            work = partial(node.call, tile=tile)
        else:
            work = partial(self._loop, node=node, starts=starts, request=request)
        dear = node.nanoseconds > _WORTH_SENDING * node.target.cells
        if comm is SERIAL or request.visit or not dear:
            share(work, 0, count, node.nanoseconds, self._threads)
            return
        first, stop = comm.own_span(count)
        target.values[:], target.codes[:] = -np.inf, 0
        share(work, first, stop, node.nanoseconds * (stop - first) / count, self._threads)
        comm.merge_by_max(*target)

    def _loop(
        self, first: int, stop: int, thread: int, node: _Node, starts: ByAxis, request: _Request
    ) -> None:
        for tile in node.tiles[first:stop]:
            inner = {**starts, **tile}
            if not (node.opens and request.wanted) or request.wanted(inner):
                for each in node.body:
                    self._run(each, inner, thread, request)

    def _run(self, node: _Node, starts: ByAxis, thread: int, request: _Request) -> None:
        if node.tiles:
            self._loop(0, len(node.tiles), thread, node, starts, request)
        elif node.call:
            ends = node.target.at(starts, thread), node.source.at(starts, thread)
            node.call(0, node.call.jobs, thread, TileView(starts, *ends, request.preference))
        elif request.visit:
            request.visit(starts, node.source.at(starts, thread).values)

    def _plan(
        self, first: int, last: int, tiled: ByAxis, target: _Slot, source: _Slot
    ) -> list[_Node]:
        """The nodes of stages first..last, in the order in which they run."""
        parts = segments(self._cuts, first, last, tiled)
        rooms = [_Room(self._threads if tiled else 1) for _ in range(2)]
        between = [
            _Slot(rooms[at % 2], self._cuts[part.first], tiled, part.first < self._coded)
            for at, part in enumerate(parts[1:])
        ]
        slots = [target, *between, source]
        nodes = [self._node(part, tiled, *slots[at : at + 2]) for at, part in enumerate(parts)]
        return nodes[::-1]

    def _node(self, part: Segment, tiled: ByAxis, target: _Slot, source: _Slot) -> _Node:
        first, last, axis, extent = part
        if axis is None:
            extents = {each: tiled.get(each, each.size) for each in self._cuts[first]}
            frame = Frame(extents, target.strides, source.strides, self._threads)
            if (stage := self._stages[first]) is None:
                self.visited_frame = frame
                return _Node(target, source, 0.0, True)
            cost = stage.cost * cells(self._cuts[first], tiled)
            return _Node(target, source, cost, not first, stage.bind(frame))
        body: Sequence[_Node] = self._plan(first, last, {**tiled, axis: extent}, target, source)
        tiles: list[ByAxis] = [{axis: start} for start in tile_starts(axis.size, extent)]
        cost = len(tiles) * sum(each.nanoseconds for each in body)
        if len(body) == 1 and body[0].tiles:
            # One long loop is easier to share among threads than a short one around another.
            tiles = [{**outer, **inner} for outer in tiles for inner in body[0].tiles]
            body = body[0].body
        return _Node(target, source, cost, not first, None, tiles, body)
