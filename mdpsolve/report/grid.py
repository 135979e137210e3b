"""A grid's values and policy, as blocks."""

from typing import NamedTuple, Self

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.process import Layout
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.report.blocks import SHADES, ArrowMap, GridMap, Note, Role, Tile
from mdpsolve.report.numbers import Precision, usual_range

_ARROWS = "↑→↓←"
# In place of an arrow: where every action is ruled out, and in a terminal state.
_DEAD_END, _END = "x", "*"


class GridDrawing(NamedTuple):
    """Each state's chosen pair, and the further pairs whose arrows are drawn."""

    model: Model
    layout: Layout
    values: Floats
    pairs: Integers
    marked: Mask
    # Whether the others go in brackets, as a tied action may only idle.
    singles_out: bool

    def marking(self, marked: Mask) -> Self:
        """With the arrows of these pairs alone. The chosen one stays first if it is among them."""
        stays = np.append(marked, True)[self.pairs]
        pairs = np.where(stays, self.pairs, self.model.rows.best_pairs(marked.astype(float)))
        return self._replace(pairs=pairs, marked=marked)

    def with_values(self, precision: Precision) -> GridMap:
        def tiles(digits: int) -> list[Tile]:
            texts = precision._replace(digits=digits).texts(self.values)
            symbols = self.layout.symbol[self.layout.state >= 0].tolist()
            return list(map(self._tile, range(len(texts)), texts, symbols))

        return GridMap(self.layout.state, self.layout.symbol, tiles, precision.digits, self._shades)

    def with_q(self, q: Floats, precision: Precision, of_values: Precision) -> GridMap:
        grid = self.with_values(of_values)

        def tiles(digits: int) -> list[Tile]:
            texts, tiles = precision._replace(digits=digits).texts(q), grid.tiles(digits)
            for state in np.flatnonzero(self.pairs >= 0).tolist():
                sides = [Note("")] * len(_ARROWS)
                for pair in self.model.rows.pairs_of(state):
                    role = Role.CHOSEN if self.marked[pair] else Role.PLAIN
                    sides[self.model.pair_action[pair]] = Note(texts[pair], role)
                tiles[state] = tiles[state]._replace(q=sides)
            return tiles

        return grid._replace(tiles=tiles, digits=precision.digits, shades=None)

    def arrows_alone(self) -> ArrowMap:
        def arrows() -> str:
            actions = np.where(self.model.dead_ends(), -2, self.model.actions_of(self.pairs))
            return "".join(map((_ARROWS + _DEAD_END + _END).__getitem__, actions.tolist()))

        return ArrowMap(self.layout.state, arrows, self._shades)

    def has_brackets(self) -> bool:
        return any("(" in self._arrows(state) for state in range(len(self.pairs)))

    def _tile(self, state: int, value: str, symbol: str) -> Tile:
        if symbol == "." or symbol.lstrip("+-.")[:1].isdigit():
            symbol = ""
        return Tile(value, symbol or "end" * bool(self.pairs[state] < 0), self._arrows(state))

    def _arrows(self, state: int) -> str:
        if (chosen := int(self.pairs[state])) < 0:
            return ""
        if self.model.rows.reward[chosen] == -np.inf:
            return _DEAD_END
        pairs = [p for p in self.model.rows.pairs_of(state) if self.marked[p] or p == chosen]
        arrow = {pair: _ARROWS[self.model.pair_action[pair]] for pair in pairs}
        if self.singles_out and len(pairs) > 1:
            return f"{arrow.pop(chosen)}({''.join(arrow.values())})"
        return "".join(arrow.values())

    def _shades(self) -> list[int]:
        worth = self.model.sign * self.values
        low, high = usual_range(worth[self.pairs >= 0])
        # The two outer shades are for what lies beyond every ordinary cell.
        edges = np.linspace(low, np.nextafter(high, np.inf), SHADES - 1)
        shades: list[int] = np.digitize(worth, edges).tolist()
        return shades
