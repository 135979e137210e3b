"""Blocks as lines for a terminal. Plain strings, because importing rich would slow every start."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, product
from textwrap import wrap
from typing import Any, assert_never

from mdpsolve.report.blocks import (
    MAX_ROWS,
    ArrowMap,
    Block,
    Break,
    Cases,
    Checklist,
    CrossTable,
    DataTable,
    Facts,
    GridMap,
    Heading,
    Note,
    Page,
    Picture,
    Role,
    Tile,
    Verbatim,
)
from mdpsolve.report.text import plain

_STYLES = {
    Role.PLAIN: "",
    Role.STRONG: "1",
    Role.CHOSEN: "1",
    Role.FAINT: "2",
    Role.BAD: "31",
    Role.GOOD: "32",
    Role.CAUTION: "33",
}
_BOLD, _DIM = _STYLES[Role.STRONG], _STYLES[Role.FAINT]
# Black on red, through yellow, to green, in the terminal's 256 colours.
_SHADES = [f"30;48;5;{colour}" for colour in (210, 216, 222, 229, 193, 157, 114)]
# Diagonals become the digits of a keypad.
_ASCII = str.maketrans("↑→↓←↗↘↙↖·─│█┌┬┐├┼┤└┴┘", "^>v<9317.-|#+++++++++")
# A row of boxes takes three lines or more. The limits without and with `everything`.
_MAX_BOXED_ROWS = 20, 100
# With fewer, neighbouring values would look the same.
_MIN_DIGITS = 3

_ESCAPES = re.compile("\x1b\\[[0-9;]*m")
_MAYBE_NOT_ONE_COLUMN = re.compile("[^ -\u02ff←-↓]")


def width_of(text: str) -> int:
    """The columns that a text takes up."""
    if "\x1b" in text:
        text = _ESCAPES.sub("", text)
    if text.isascii() or not _MAYBE_NOT_ONE_COLUMN.search(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fitted(text: str, width: int, align: str) -> str:
    """Pad on the right (`<`), the left (`>`) or both sides (`^`)."""
    return format(text, f"{align}{max(width + len(text) - width_of(text), 1)}")


@dataclass(frozen=True)
class Screen(Page):
    """What the terminal can show."""

    width: int = 80
    colour: bool = False
    unicode: bool = True
    everything: bool = False

    @property
    def max_columns(self) -> int:
        return self.width // 6  # a short number, its star and the gap

    def fits(self, block: Note | DataTable | GridMap) -> bool:
        if isinstance(block, GridMap):
            return self._boxes(block) is not None
        if isinstance(block, Note):
            return width_of(block.text) <= self.width
        _, rule = islice(self._table(block), 2)
        return width_of(rule) <= self.width

    @property
    def arrow(self) -> str:
        return "→" if self.unicode else "->"

    def glyphs(self, symbols: str) -> str:
        return symbols if self.unicode else symbols.translate(_ASCII)

    def lines(self, blocks: Iterable[Block]) -> Iterator[str]:
        """Each line is made when it is asked for."""
        after_break = False
        for block in blocks:
            if isinstance(block, Break):
                yield from [""] * (not after_break)
                after_break = True
            elif (first := next(lines := iter(self._laid_out(block)), None)) is not None:
                after_break = False
                yield first
                yield from lines

    def _laid_out(self, block: Block) -> Iterable[str]:
        match block:
            case Heading(text, level=3):
                return [self._paint(plain(text), _BOLD)]
            case Heading(text):
                return self._wrapped(text, self.width, _BOLD)
            case Note(text, role):
                return self._wrapped(text, self.width, _STYLES[role])
            case Facts():
                return self._facts(block)
            case DataTable():
                return self._table(block)
            case Cases(cases, shown):
                width = max(width_of(plain(when)) for when, _ in cases) + 1
                return (
                    f"{fitted(plain(when) + ':', width, '<')} {plain(then)}"
                    for when, then in cases[:shown]
                )
            case Checklist():
                return self._checklist(block)
            case CrossTable():
                return self._cross_table(block)
            case GridMap():
                return self._grid(block)
            case ArrowMap():
                return self._arrow_map(block)
            case Verbatim(lines):
                return lines
            case Picture() | Break():
                return ()
        assert_never(block)

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour and style and text else text

    def _cell(self, cell: str | Note) -> str:
        if isinstance(cell, str):
            return plain(cell)
        return self._paint(plain(cell.text), _STYLES[cell.role])

    def _wrapped(self, text: str, width: int, style: str = "") -> Iterator[str]:
        for line in wrap(plain(text), width, break_on_hyphens=False, break_long_words=False):
            yield self._paint(line, style)

    def _facts(self, block: Facts) -> Iterator[str]:
        indent = max((width_of(plain(label)) for label in block.facts), default=0) + 2
        for label, text in block.facts.items():
            for number, line in enumerate(self._wrapped(text, max(self.width - indent, 30))):
                yield fitted("" if number else self._paint(plain(label), _BOLD), indent, "<") + line

    def _table(self, table: DataTable) -> Iterator[str]:
        headings, rules, columns = [], [], []
        for name, cells in table.columns.items():
            align, heading = ">" if name in table.numeric else "<", self._paint(plain(name), _BOLD)
            width, padded = self._column(cells, table.chosen.get(name), width_of(heading), align)
            headings.append(fitted(heading, width, align))
            rules.append(self._paint(self.glyphs("─" * width), _DIM))
            columns.append(padded)
        yield from ("  ".join(row).rstrip() for row in (headings, rules))
        yield from map(str.rstrip, map("  ".join, zip(*columns, strict=True)))

    def _column(
        self, cells: Sequence[Any], chosen: Sequence[bool] | None, least: int, align: str
    ) -> tuple[int, Iterator[str]]:
        """A column's width, and its cells, which are padded only as they are read."""
        simple = False
        # One look at the whole column shows that no cell needs more than its length.
        with suppress(TypeError):
            simple = (joined := "".join(cells)).isascii() and joined.isprintable()
        texts = cells if simple else list(map(self._cell, cells))
        stars = chosen is not None
        width = max(least, max(map(len if simple else width_of, texts), default=0) + stars)
        marked: Iterable[str] = texts
        if chosen is not None:
            marked = map(str.__add__, texts, map(" *".__getitem__, chosen))
        if simple:
            return width, map(f"{{:{align}{max(width, 1)}}}".format, marked)
        return width, map(partial(fitted, width=width, align=align), marked)

    def _checklist(self, block: Checklist) -> Iterator[str]:
        width = max((width_of(item.verdict.text) for item in block.items), default=0)
        for verdict, name, remark, messages in block.items:
            aside = self._cell(Note.aside(f"({remark})"))
            yield f"{fitted(self._cell(verdict), width, '<')}  {plain(name)} {aside}"
            yield from (" " * (width + 4) + plain(message) for message in messages)

    def _cross_table(self, table: CrossTable) -> Iterator[str]:
        """Turned if it is much wider than tall, and thinned until it fits."""
        if len(table.columns) > max(len(table.rows), self.width // 4):
            table = table.transposed()
        text = cache(lambda code: plain(table.text(code)))

        def column(label: str, codes: list[int]) -> list[str]:
            width = max(map(width_of, [plain(label), *map(text, set(codes))]))
            cells = [self._paint(plain(label), _BOLD), *map(text, codes)]
            return [fitted(cell, width, ">") for cell in cells]

        down = 1 if self.everything else -(-len(table.rows) // MAX_ROWS)
        side = list(map(plain, [table.down, *table.rows[::down]]))
        side_width = max(map(width_of, side))
        side = [self._paint(fitted(label, side_width, ">"), _BOLD) + " " for label in side]
        across = 1 if self.everything else -(-2 * len(table.columns) // self.width)
        while True:
            codes = table.codes[::down, ::across].T
            body = list(map(column, table.columns[::across], (each.tolist() for each in codes)))
            lines = [" ".join(cells).rstrip() for cells in zip(side, *body, strict=True)]
            if self.everything or len(body) == 1 or width_of(lines[0]) <= self.width:
                break
            across += 1
        yield " " * (side_width + 2) + self._paint(plain(table.across), _BOLD)
        yield from lines
        if down > 1 or across > 1:
            skipped = "Rows or columns are skipped: see --where and --all."
            yield from self._wrapped(skipped, self.width, _DIM)

    def _arrow_map(self, grid: ArrowMap) -> Iterator[str]:
        height, width = grid.state.shape
        if not self.everything and (width > self.width or height > MAX_ROWS):
            return
        gap = " " * (2 * width <= self.width)
        arrows, shades = self.glyphs(grid.arrows()), grid.shades() if self.colour else None
        for states in grid.state:
            yield "".join(
                self._paint(arrows[state] + gap, _SHADES[shades[state]] if shades else "")
                if state >= 0
                else "#" + gap
                for state in states.tolist()
            ).rstrip()

    def _boxes(self, grid: GridMap) -> tuple[list[tuple[str, ...]], int] | None:
        """The lines of each state's box, with as many digits as fit, and the width of a box."""
        height, width = grid.state.shape
        if 2 * width > self.width or height > _MAX_BOXED_ROWS[self.everything]:
            return None
        room = (self.width - 1) // width - 1
        for margins, digits in product((2, 0), range(grid.digits, _MIN_DIGITS - 1, -1)):
            boxes = list(self._contents(grid.tiles(digits)))
            needed = max(width_of(line) for box in boxes for line in box)
            if needed + margins <= room:
                return boxes, min(max(needed + 2, 5), room)
        return None

    def _contents(self, tiles: list[Tile]) -> Iterator[tuple[str, ...]]:
        side = max((len(q.text) for tile in tiles for q in tile.q), default=0)
        middle = max(len(tile.arrows) for tile in tiles) + 2
        for tile in tiles:
            arrows = self.glyphs(tile.arrows)
            if tile.q:
                up, right, down, left = map(self._cell, tile.q)
                between = fitted(arrows, middle, "^")
                yield up, fitted(left, side, "<") + between + fitted(right, side, ">"), down
            else:
                caption = " ".join(filter(None, [plain(tile.label), arrows]))
                yield *[""] * bool(side), tile.value, caption

    def _grid(self, grid: GridMap) -> Iterator[str]:
        if (fitting := self._boxes(grid)) is None:
            return
        boxes, width = fitting
        shades = grid.shades() if grid.shades and self.colour else None
        bar = self._paint(self.glyphs("│"), _DIM)

        def rule(corners: str) -> str:
            spans = corners[1].join(["─" * width] * grid.state.shape[1])
            return self._paint(self.glyphs(corners[0] + spans + corners[2]), _DIM)

        def part(state: int, symbol: str, line: int) -> str:
            if state >= 0:
                shade = _SHADES[shades[state]] if shades else ""
                return self._paint(fitted(boxes[state][line], width, "^"), shade)
            if symbol == "#":
                return self._paint(self.glyphs("█" * width), _DIM)
            return fitted(plain(symbol)[:width] if line == 1 else "", width, "^")

        for number, row in enumerate(zip(grid.state, grid.symbol, strict=True)):
            yield rule("├┼┤" if number else "┌┬┐")
            for line in range(len(boxes[0])):
                yield bar + "".join(part(*cell, line) + bar for cell in zip(*row, strict=True))
        yield rule("└┴┘")
