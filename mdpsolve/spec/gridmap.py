"""A grid's map, as typed or as a spreadsheet saves it."""

import csv
import re
from collections.abc import Collection, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from mdpsolve.numerics.arrays import Integers
from mdpsolve.spec.nodes import MAX_BYTES, Node
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import Fault, InputError
from mdpsolve.support.files import read_text
from mdpsolve.support.names import numbered
from mdpsolve.support.tablefiles import CSV_SUFFIXES, is_workbook

_BRACKETS = re.compile(r"\(.*\)")
_IDLE_DECIMALS = re.compile(r"\.0+(e\+00)?$")


class Map(NamedTuple):
    """Each cell's position in `symbols`, and the file and line of each row."""

    symbols: list[str]
    cells: Integers
    file: str
    lines: list[int]


def read_map(source: Source, fields: Mapping[str, Node], line: int | None) -> Map:
    if ("map" in fields) == ("map_file" in fields):
        raise source.error("a grid needs either map or map_file", "give one of them", line)
    defined = source.mapping(fields.get("cells"), "cells")
    if "map_file" in fields and is_workbook(name := source.text(fields["map_file"], "map_file")):
        sheet = source.once("map_file", lambda: _read_workbook(source.beside(name)))
        return _from_sheet(*sheet, defined, ",")
    file, typed = _map_lines(source, fields)
    lines = [number for number, text in typed if text.strip()]
    rows = [text.strip() for _, text in typed if text.strip()]
    if not rows:
        raise source.error("the map is empty", "give a row of cells on each line", line)
    if separator := _separator(rows, defined, file):
        split = [_split(text, separator, file, number) for number, text in typed if text.strip()]
        return _from_sheet(split, lines, file, defined, separator)
    if any(len(row.split(maxsplit=1)) > 1 for row in rows):
        split = [row.split() for row in rows]
        widths = list(map(len, split))
        symbols, cells = numbered([cell for row in split for cell in row])
    else:
        _check_digits(rows, defined, file, lines)
        widths = list(map(len, rows))
        characters = np.frombuffer("".join(rows).encode("utf-32-le"), "<u4")
        present = np.bincount(characters) > 0
        symbols = list(map(chr, np.flatnonzero(present).tolist()))
        cells = (np.cumsum(present) - 1)[characters]
    return _checked(symbols, cells, widths, file, lines)


def _checked(
    symbols: list[str], cells: Integers, widths: list[int], file: str, lines: list[int]
) -> Map:
    usual = int(np.bincount(widths).argmax()) if len(widths) > 2 else widths[0]
    if uneven := [row for row, width in enumerate(widths) if width != usual]:
        fix = "make the rows equally long, with # for walls, and space them all alike"
        raise InputError.of(
            Fault(f"this row has {widths[row]} cells, not {usual}", fix, file, lines[row])
            for row in uneven
        )
    return Map(symbols, cells.astype(np.int32).reshape(len(lines), usual), file, lines)


def _separator(rows: list[str], defined: Collection[str], file: str) -> str | None:
    """What parts the cells of most rows, if it is not spaces. A comma may also be a symbol."""
    rows = [_BRACKETS.sub("", row) for row in rows]
    for mark in "\t;," if file.lower().endswith(CSV_SUFFIXES) else ";,":
        parted = [row for row in rows if mark in row]
        if 2 * len(parted) >= len(rows) and not any(mark in symbol for symbol in defined):
            spaced = re.compile(rf"[^\s{mark}][^\S{mark}]+[^\s{mark}]")
            if not all(map(spaced.search, parted)):
                return mark
    return None


def _split(row: str, separator: str, file: str, line: int) -> list[str]:
    try:
        return next(csv.reader([row], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"this is not CSV: {error}", "save it again", file, line) from None


def _read_workbook(path: str) -> tuple[list[list[str]], list[int], str]:
    from mdpsolve.support.csvfile import read_table

    table = read_table(path, usual_sheets=["map"])
    columns = map(table.cells, range(len(table.header)))
    rows = [table.header, *map(list, zip(*columns, strict=True))]
    return rows, [table.header_line, *table.lines.tolist()], table.file


def _from_sheet(
    rows: list[list[str]], lines: list[int], file: str, defined: Collection[str], separator: str
) -> Map:
    """Empty rows and columns around the map are dropped. Its numbers are read as a table's are."""
    from mdpsolve.support.csvfile import Table, unguard

    texts, positions = numbered([cell for row in rows for cell in row])
    widths = list(map(len, rows))
    first = np.repeat(lines, widths)[np.unique(positions, return_index=True)[1]]
    texts = [unguard(text.strip()) for text in texts]
    texts = Table(file, ["map"], lines[0], [texts], first, separator).number_texts(0)
    # A program may save the symbol 1 as 1.0.
    short = [text if text in defined else _IDLE_DECIMALS.sub("", text) for text in texts]
    symbols, code = numbered([a if a in defined else b for a, b in zip(short, texts, strict=True)])
    cells = _checked(symbols, code[positions], widths, file, lines).cells
    if "" in symbols:
        filled = cells != symbols.index("")
        kept, used = filled.any(axis=1), np.flatnonzero(filled.any(axis=0))
        if not len(used):
            raise InputError("the map is empty", "give a row of cells on each line", file, lines[0])
        cells, lines = cells[kept, used[0] : used[-1] + 1], list(compress(lines, kept))
        if len(gaps := np.argwhere(cells == symbols.index(""))):
            cause = f"cell {used[0] + gaps[0, 1] + 1} of this row is empty"
            fix = "write . for floor and # for a wall, and remove any title or heading"
            raise InputError(cause, fix, file, lines[gaps[0, 0]])
        cells = cells - (cells > symbols.index(""))
        symbols.remove("")
    top = [symbols[code] for code in cells[0]]
    if len(top) > 2 and len(cells) > 1 and top == [str(column) for column in range(len(top))]:
        fix = "remove it; if these are cells, write +1 for 1"
        raise InputError("this row may only number the columns", fix, file, lines[0])
    return Map(symbols, cells, file, lines)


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
