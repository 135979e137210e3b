"""A grid's values and policy, as blocks."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mdpsolve.model.model import Model
from mdpsolve.model.pair_values import PairTable
from mdpsolve.model.process import Layout
from mdpsolve.model.transitions import ActionLists
from mdpsolve.numerics.arrays import Floats, Integers
from mdpsolve.report.blocks import SHADES, ArrowMap, GridMap, Note, Role, Tile
from mdpsolve.report.numbers import Precision, usual_range
from mdpsolve.spec.gridmoves import EXIT, STEPS
from mdpsolve.spec.gridnames import jumps_of

# In the order of STEPS. The action after a grid's moves is its exit.
_ARROWS = "↑→↓←↗↘↙↖"
# In place of an arrow: where every action is ruled out, where the episode ends, and for a jump.
_DEAD_END, _END, _JUMP = "x", "*", "@"


class GridDrawing(NamedTuple):
    """Each state's chosen action, and the further actions whose arrows are drawn."""

    model: Model
    layout: Layout
    values: Floats
    chosen: Integers
    marked: ActionLists
    # Whether the others go in brackets, as a tied action may only idle.
    singles_out: bool

    def marking(self, marked: ActionLists) -> Self:
        """With these actions' arrows alone. The chosen one stays first if it is among them."""
        stays = (marked.find(np.arange(len(self.chosen)), self.chosen) >= 0) | (self.chosen < 0)
        return self._replace(chosen=np.where(stays, self.chosen, marked.firsts()), marked=marked)

    def with_values(self, precision: Precision) -> GridMap:
        def tiles(digits: int) -> list[Tile]:
            texts = precision._replace(digits=digits).texts(self.values)
            symbols = self._symbols().tolist()
            return [self._tile(state, texts[state], symbols) for state in range(len(symbols))]

        return GridMap(self.layout.state, self.layout.symbol, tiles, precision.digits, self._shades)

    def with_q(
        self, table: PairTable, precision: Precision, of_values: Precision
    ) -> GridMap | None:
        """None if there are diagonal moves, for which a tile has no sides."""
        if list(STEPS)[-1] in self.model.actions:
            return None
        grid = self.with_values(of_values)

        def tiles(digits: int) -> list[Tile]:
            texts, tiles = precision._replace(digits=digits).texts(table.q), grid.tiles(digits)
            for state in np.flatnonzero(self._actions() >= 0).tolist():
                sides = [Note("")] * 4
                for pair in table.lists.pairs_of(state):
                    starred = (action := table.action[pair]) in self.marked.of(state)
                    sides[action] = Note(texts[pair], Role.CHOSEN if starred else Role.PLAIN)
                tiles[state] = tiles[state]._replace(q=sides)
            return tiles

        return grid._replace(tiles=tiles, digits=precision.digits, shades=None)

    def arrows_alone(self) -> ArrowMap:
        def arrows() -> str:
            actions = np.where(self.model.dead_ends(), -3, self._actions())
            return "".join(map((_ARROWS + _DEAD_END + _JUMP + _END).__getitem__, actions.tolist()))

        return ArrowMap(self.layout.state, arrows, self._shades)

    def has_brackets(self) -> bool:
        moving = np.flatnonzero(self._actions() >= 0).tolist()
        return any("(" in self._arrows(state) for state in moving)

    def _symbols(self) -> NDArray[np.str_]:
        return self.layout.symbol[self.layout.state >= 0]

    def _actions(self) -> Integers:
        """Each state's chosen move; -1 where it is terminal or exits, and -2 where it jumps."""
        actions = np.where(self.chosen == self.model.actions.find(EXIT), -1, self.chosen)
        jumping = np.flatnonzero(np.isin(self._symbols(), list(jumps_of(self.model.states))))
        actions[jumping[actions[jumping] >= 0]] = -2
        return actions

    def _tile(self, state: int, value: str, symbols: list[str]) -> Tile:
        symbol = symbols[state]
        target = jumps_of(self.model.states).get(symbol)
        if target is not None and self._arrows(state) not in ("", _DEAD_END):
            return Tile(value, f"{symbol} to {symbols[target]}", "")
        if symbol == "." or symbol.lstrip("+-.")[:1].isdigit():
            symbol = ""
        return Tile(value, symbol or "end" * bool(self.chosen[state] < 0), self._arrows(state))

    def _arrows(self, state: int) -> str:
        if (chosen := int(self.chosen[state])) < 0:
            return ""
        if self.model.transitions.dead_ends(np.array([state]), 0)[0]:
            return _DEAD_END
        if self.model.actions[chosen] == EXIT:
            return EXIT
        arrow = {each: _ARROWS[each] for each in sorted({chosen, *self.marked.of(state).tolist()})}
        if self.singles_out and len(arrow) > 1:
            return f"{arrow.pop(chosen)}({''.join(arrow.values())})"
        return "".join(arrow.values())

    def _shades(self) -> list[int]:
        worth = self.model.sign * self.values
        low, high = usual_range(worth[self.chosen >= 0])
        # The two outer shades are for what lies beyond every ordinary cell.
        edges = np.linspace(low, np.nextafter(high, np.inf), SHADES - 1)
        shades: list[int] = np.digitize(worth, edges).tolist()
        return shades
