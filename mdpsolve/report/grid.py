"""A grid drawn as a grid."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from mdpsolve.model.model import Model
from mdpsolve.model.process import Layout
from mdpsolve.numerics.arrays import Floats, Integers, Mask
from mdpsolve.report.numbers import Precision, outsized
from mdpsolve.report.text import BOLD, DIM, MAX_ROWS, Screen, fitted, plain, width_of

# From the worst value to the best, in the terminal's 256 colours.
_SHADES = (210, 216, 222, 229, 193, 157, 114)
# Unless, and even if, everything is asked for.
_MAX_BOXED_ROWS = 20, 100
_FEWEST_DIGITS = 3
# In place of an arrow, where every action is ruled out.
_DEAD_END = "x"

Cells = Callable[[Precision], Sequence[Sequence[str]]]


class GridDrawing(NamedTuple):
    """Each state's chosen pair, and the further pairs whose arrows are drawn."""

    model: Model
    layout: Layout
    screen: Screen
    values: Floats
    pairs: Integers
    marked: Mask
    # Whether the others go in brackets, as a tied action may only idle.
    singles_out: bool

    def marking(self, marked: Mask) -> GridDrawing:
        """With the arrows of these pairs alone. The chosen one stays first if it is among them."""
        stays = np.append(marked, True)[self.pairs]
        pairs = np.where(stays, self.pairs, self.model.rows.best_pairs(marked.astype(float)))
        return self._replace(pairs=pairs, marked=marked)

    def with_values(self, precision: Precision) -> list[str]:
        """Boxes of value and arrows; none if they do not fit."""

        def cells(precision: Precision) -> list[tuple[str, str]]:
            texts = precision.texts(self.values)
            return [(text, self._caption(state)) for state, text in enumerate(texts)]

        return self._fitting(cells, precision)

    def with_q(self, q: Floats, precision: Precision, of_values: Precision) -> list[str]:
        """Boxes with each action's Q-value on its side; none if they do not fit."""

        def cells(precision: Precision) -> list[tuple[str, str, str]]:
            texts = precision.texts(q)
            ends = of_values._replace(digits=precision.digits).texts(self.values)
            side = max(map(len, texts), default=0)
            middle = max(width_of(self._arrows(state)) for state in range(len(ends)))
            boxes = []
            for state, end in enumerate(ends):
                if self.pairs[state] < 0:
                    boxes.append(("", end, self._caption(state)))
                    continue
                by_action = {
                    int(self.model.pair_action[pair]): self.screen.paint(
                        texts[pair], BOLD if self.marked[pair] else ""
                    )
                    for pair in self.model.rows.pairs_of(state)
                }
                up, right, down, left = (by_action.get(action, "") for action in range(4))
                arrows = fitted(self._arrows(state), middle + 2, "^")
                boxes.append(
                    (up, fitted(left, side, "<") + arrows + fitted(right, side, ">"), down)
                )
            return boxes

        return self._fitting(cells, precision, shaded=False)

    def arrows_alone(self) -> Iterator[str]:
        """The chosen arrow of each cell, one character wide; nothing if even that does not fit."""
        height, width = self.layout.state.shape
        if not self.screen.everything and (width > self.screen.width or height > MAX_ROWS):
            return
        gap = " " * (2 * width <= self.screen.width)
        actions = np.where(self.model.dead_ends(), -2, self.model.actions_of(self.pairs)).tolist()
        glyphs, shades = self.screen.either("↑→↓←", "^>v<") + _DEAD_END + "*", self._shades()
        for states in self.layout.state.tolist():
            yield "".join(
                self.screen.paint(glyphs[actions[state]] + gap, shades[state])
                if state >= 0
                else "#" + gap
                for state in states
            ).rstrip()

    def _fitting(self, cells: Cells, precision: Precision, shaded: bool = True) -> list[str]:
        height, width = self.layout.state.shape
        if 2 * width > self.screen.width or height > _MAX_BOXED_ROWS[self.screen.everything]:
            return []
        room = (self.screen.width - 1) // width - 1
        for margins, digits in product((2, 0), range(precision.digits, _FEWEST_DIGITS - 1, -1)):
            boxes = cells(precision._replace(digits=digits))
            needed = max(width_of(line) for box in boxes for line in box)
            if needed + margins <= room:
                shades = self._shades() if shaded else [""] * len(boxes)
                return list(self._boxed(boxes, min(max(needed + 2, 5), room), shades))
        return []

    def _boxed(
        self, boxes: Sequence[Sequence[str]], width: int, shades: Sequence[str]
    ) -> Iterator[str]:
        screen = self.screen
        bar = screen.paint(screen.either("│", "|"), DIM)

        def rule(corners: str) -> str:
            left, middle, right, line = list(screen.either(corners + "─", "+++-"))
            spans = [line * width] * self.layout.state.shape[1]
            return screen.paint(left + middle.join(spans) + right, DIM)

        def part(state: int, symbol: str, line: int) -> str:
            if state >= 0:
                return screen.paint(fitted(boxes[state][line], width, "^"), shades[state])
            if symbol == "#":
                return screen.paint(screen.either("█", "#") * width, DIM)
            return fitted(plain(symbol)[:width] if line == 1 else "", width, "^")

        for number, row in enumerate(zip(self.layout.state, self.layout.symbol, strict=True)):
            yield rule("├┼┤" if number else "┌┬┐")
            for line in range(len(boxes[0])):
                yield bar + "".join(part(*cell, line) + bar for cell in zip(*row, strict=True))
        yield rule("└┴┘")

    def _arrows(self, state: int) -> str:
        glyphs, chosen = self.screen.either("↑→↓←", "^>v<"), int(self.pairs[state])
        if chosen < 0:
            return ""
        if self.model.rows.reward[chosen] == -np.inf:
            return _DEAD_END
        pairs = [p for p in self.model.rows.pairs_of(state) if self.marked[p] or p == chosen]
        arrow = {pair: glyphs[self.model.pair_action[pair]] for pair in pairs}
        if self.singles_out and len(pairs) > 1:
            return f"{arrow.pop(chosen)}({''.join(arrow.values())})"
        return "".join(arrow.values())

    def _caption(self, state: int) -> str:
        symbol = plain(str(self.layout.symbol[self.layout.state == state][0]))
        if symbol == "." or symbol.lstrip("+-.")[:1].isdigit():
            symbol = ""
        if self.pairs[state] < 0:
            return symbol or "end"
        return f"{symbol} {self._arrows(state)}".lstrip()

    def _shades(self) -> list[str]:
        if not self.screen.colour:
            return [""] * len(self.values)
        worth = self.model.sign * self.values
        ordinary = worth[np.isfinite(worth) & (self.pairs >= 0)]
        ordinary = ordinary[~outsized(ordinary)]
        ends = [ordinary.min(), ordinary.max()] if len(ordinary) else [0.0, 0.0]
        # The two outer shades are for what lies beyond every ordinary cell.
        edges = np.linspace(ends[0], np.nextafter(ends[1], np.inf), len(_SHADES) - 1)
        return [f"30;48;5;{_SHADES[level]}" for level in np.digitize(worth, edges).tolist()]
