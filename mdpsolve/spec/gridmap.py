"""A grid's map, and what its symbols mean."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Integers
from mdpsolve.spec.nodes import MAX_BYTES, Node
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import Fault, InputError
from mdpsolve.support.files import read_text
from mdpsolve.support.names import numbered

FLOOR, WALL, START = ".", "#", "S"
MAX_SYMBOL_LENGTH = 32

_CELL_KEYS = ("terminal", "reward", "on_enter", "goto")


class Map(NamedTuple):
    """Each cell's position in `symbols`, and the file and line of each row."""

    symbols: list[str]
    cells: Integers
    file: str
    lines: list[int]


class Meaning(NamedTuple):
    """What a symbol does. `reward` is its R(s), and so a terminal cell's value."""

    reward: Fraction | float
    terminal: bool = False
    on_enter: Fraction | float = Fraction(0)
    goto: Node | None = None


def read_map(source: Source, fields: Mapping[str, Node], line: int | None) -> Map:
    if ("map" in fields) == ("map_file" in fields):
        raise source.error("a grid needs either map or map_file", "give one of them", line)
    file, typed = _map_lines(source, fields)
    lines = [number for number, text in typed if text.strip()]
    rows = [text.strip() for _, text in typed if text.strip()]
    if not rows:
        raise source.error("the map is empty", "give a row of cells on each line", line)
    if any(len(row.split(maxsplit=1)) > 1 for row in rows):
        split = [row.split() for row in rows]
        widths = list(map(len, split))
        symbols, cells = numbered([cell for row in split for cell in row])
    else:
        _check_digits(rows, source.mapping(fields.get("cells"), "cells"), file, lines)
        widths = list(map(len, rows))
        characters = np.frombuffer("".join(rows).encode("utf-32-le"), "<u4")
        present = np.bincount(characters) > 0
        symbols = list(map(chr, np.flatnonzero(present).tolist()))
        cells = (np.cumsum(present) - 1)[characters]
    usual = int(np.bincount(widths).argmax()) if len(widths) > 2 else widths[0]
    if uneven := [row for row, width in enumerate(widths) if width != usual]:
        fix = f"make the rows equally long, with {WALL} for walls, and space them all alike"
        raise InputError.of(
            Fault(f"this row has {widths[row]} cells, not {usual}", fix, file, lines[row])
            for row in uneven
        )
    return Map(symbols, cells.astype(np.int32).reshape(len(rows), usual), file, lines)


def _check_digits(rows: list[str], defined: Collection[str], file: str, lines: list[int]) -> None:
    """Where each character is a cell, 10 may be meant as one number."""
    for row, line in zip(rows, lines, strict=True):
        for found in re.finditer("(?<![0-9])[1-9][0-9]+", row):
            if not all(digit in defined for digit in found[0]):
                number, shown = found[0][:20], row[max(found.start() - 8, 0) : found.start()]
                one, several = " ".join([*shown, number]), " ".join(shown + number)
                cause = f"'{number}' may be one cell, as in '{one}', or several, as in '{several}'"
                raise InputError(cause, "put spaces between the cells of every row", file, line)


def _map_lines(source: Source, fields: Mapping[str, Node]) -> tuple[str, list[tuple[int, str]]]:
    if "map_file" in fields:
        path = source.beside(source.text(fields["map_file"], "map_file"))
        rows = source.once("map_file", lambda: read_text(path, MAX_BYTES)).splitlines()
        return path, list(enumerate(rows, 1))
    node = fields["map"]
    if isinstance(node.value, list):
        return source.file, [(row.line or 0, source.text(row, "a map's row")) for row in node.value]
    if not node.value:
        fix = "write 'map: |' above its rows; without the bar, # starts a comment"
        raise source.error("the map is empty", fix, node.key_line)
    text, line = source.text(node, "the map"), node.line or 0
    if node.style == ">" or (node.style != "|" and "\n" not in text and line != node.key_line):
        raise source.error("YAML joins these rows into one", "write 'map: |'", node.key_line)
    if node.style == "|":
        return source.file, list(enumerate(text.splitlines(), line + 1))
    return source.file, [(line, row) for row in text.splitlines()]


def read_meanings(source: Source, fields: Mapping[str, Node], grid: Map) -> list[Meaning]:
    """The meaning of each of the map's symbols."""
    floor = Meaning(Fraction(0))
    if "step_reward" in fields:
        with source.noting():
            floor = Meaning(source.extended_number(fields["step_reward"], "the step's reward"))
    meanings = dict.fromkeys([FLOOR, WALL, START], floor)
    cells = source.mapping(fields.get("cells"), "cells")
    for code, symbol in enumerate(grid.symbols):
        if symbol in meanings:
            continue
        short = len(symbol) <= MAX_SYMBOL_LENGTH
        if short and (symbol not in cells or not symbol.isidentifier()):
            with suppress(InputError):
                value = source.extended_number(Node(symbol, None), "a cell")
                meanings[symbol] = Meaning(value, terminal=True)
        if not short or (symbol not in meanings and symbol not in cells):
            cause = f"the map's symbol '{symbol[:40]}' has no meaning"
            fix = f"use . # S or a number, or define it under cells, in {MAX_SYMBOL_LENGTH}"
            line = grid.lines[int(np.argmax((grid.cells == code).any(axis=1)))]
            source.note([Fault(cause, f"{fix} characters at most", grid.file, line)])
    for symbol, node in cells.items():
        with source.noting():
            meanings[symbol] = _meaning(source, symbol, node, meanings.get(symbol, floor), floor)
    return [meanings.get(symbol, floor) for symbol in grid.symbols]


def _meaning(source: Source, symbol: str, node: Node, usual: Meaning, floor: Meaning) -> Meaning:
    if symbol == WALL:
        raise source.error(f"'{WALL}' is always a wall", "use another symbol", node.key_line)
    fields = source.fields(node, _CELL_KEYS, f"the cell '{symbol}'")
    terminal = usual.terminal
    if "terminal" in fields:
        terminal = source.flag(fields["terminal"], "terminal")
    elif len(symbol) == 1:
        terminal = False  # a digit that is defined is a symbol like any letter
    elif terminal and "reward" in fields:
        cause = f"'{symbol}' is a number, which ends the episode, but has a reward of its own"
        raise source.error(cause, "add 'terminal: true' or 'terminal: false'", node.key_line)
    if "goto" in fields and (terminal or "reward" in fields or symbol == START):
        cause = f"'{symbol}' has a goto, so it is no state: not terminal, paying or the start"
        raise source.error(cause, "give it only goto and on_enter", node.key_line)
    reward = floor.reward if not terminal else usual.reward if usual.terminal else Fraction(0)
    numbers = {"reward": reward, "on_enter": Fraction(0)}
    numbers |= {key: source.extended_number(fields[key], key) for key in numbers if key in fields}
    return Meaning(numbers["reward"], terminal, numbers["on_enter"], fields.get("goto"))
