"""Where a move on a grid ends, given its walls and wind."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from mdpsolve.numerics.arrays import Integers, Mask
from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import Evaluator
from mdpsolve.spec.formula import Origin
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import Source

# Rows down and columns right. Each four go clockwise, so neighbours among them are at right angles.
STEPS = {
    "up": (-1, 0),
    "right": (0, 1),
    "down": (1, 0),
    "left": (0, -1),
    "up-right": (-1, 1),
    "down-right": (1, 1),
    "down-left": (1, -1),
    "up-left": (-1, -1),
}
EXIT = "exit"
_MOVE_COUNTS = {"four": 4, "king": 8}


class Terrain:
    """Cells are numbered in reading order, on the map with a wall around it."""

    def __init__(self, source: Source, fields: Mapping[str, Node], wall: Mask) -> None:
        self._wall = np.pad(wall, 1, constant_values=True)
        self.moves = list(STEPS)[:4]
        with source.noting():
            if "moves" in fields:
                self.moves = list(STEPS)[: _move_count(source, fields["moves"])]
        self._wind: Integers | None = None
        with source.noting():
            if "wind" in fields:
                self._wind = np.pad(_read_wind(source, fields["wind"], *wall.shape), 1)
                # For each cell, the nearest rows above and below that hold a wall in its column.
                rows = np.arange(len(self._wall), dtype=np.int32)[:, None]
                self._above = np.maximum.accumulate(np.where(self._wall, rows, 0))
                self._below = np.minimum.accumulate(np.where(self._wall, rows, len(rows))[::-1])
                self._below = self._below[::-1].copy()

    def cell(self, row: Integers, col: Integers) -> Integers:
        return (row + 1) * int(self._wall.shape[1]) + col + 1

    def made_from(self, here: Integers) -> tuple[Integers, Mask]:
        """By cell and move: the cell on which it ends, and whether it hit a wall."""
        here, width = here[:, None], self._wall.shape[1]
        down, right = np.array([STEPS[name] for name in self.moves]).T
        if self._wind is not None:
            push = self._wind[here % width]
            # A move against the wind cancels one cell of it.
            against = down * (down * push > 0)
            down, push = down - against, push - against
        met = here + (down * width + right)
        bumped = self._wall.take(met)
        ends = np.where(bumped, here, met)
        if self._wind is not None:
            row = ends // width
            blown = np.clip(row - push, self._above.take(ends) + 1, self._below.take(ends) - 1)
            ends += (blown - row) * width
        return ends, bumped


def _move_count(source: Source, node: Node) -> int:
    name = source.text(node, "moves")
    name = str(source.params.get(name, name))
    if name.lower() not in _MOVE_COUNTS:
        raise source.error(f"moves is '{name[:40]}'", "write four or king", node.line)
    return _MOVE_COUNTS[name.lower()]


def _read_wind(source: Source, node: Node, height: int, width: int) -> Integers:
    if isinstance(node.value, list):
        wind: exact.Constant = [source.number(each, "the wind") for each in node.value]
    else:
        origin = Origin(source.text(node, "the wind"), source.file, node.line)
        wind = Evaluator(source.parse(origin), source.params, source.listed).result()
    if not isinstance(wind, list) or len(wind) != width:
        has = f"has {len(wind):,} numbers" if isinstance(wind, list) else "is not a list"
        cause = f"the wind {has}, and the map has {width:,} columns"
        raise source.error(cause, "list a number for each column, as in [0, 1, 0]", node.line)
    for each in wind:
        if not isinstance(each, Fraction) or each.denominator != 1:
            fix = "give a whole number of cells; a negative one pushes down"
            raise source.error(f"the wind cannot be {exact.show(each)}", fix, node.line)
    return np.array([max(-height, min(int(each), height)) for each in wind])
