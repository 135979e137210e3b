"""Finding a CSV text's separator and header, and splitting it into cells."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.support.errors import InputError

SEPARATORS = ",;\t|"
# Enough rows to get past any titles, and to outvote them.
OPENING_ROWS = 50
# Padding short rows must not let a small file take much memory.
_MAX_PADDING_A_CHARACTER = 20
_NUMBER = re.compile(
    r"[+\-\N{MINUS SIGN}]?([.,]?\d[\d., \xa0\u202f]*([eE][+-]?\d+)?(/\d+|%)?|[iI]nf)"
)


def is_numbers(cells: list[str]) -> bool:
    """Whether these cells hold some numbers, in any style, and nothing else."""
    filled = list(filter(None, map(str.strip, cells)))
    return bool(filled) and all(map(_NUMBER.fullmatch, filled))


def folded_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_layout(opening: str, expected: set[str]) -> tuple[str, int]:
    """The separator and the header's row: those that make the opening rows most like a table."""
    best, layout = (0, 0, False, 0), (",", 0)
    for separator in SEPARATORS:
        rows: list[tuple[int, list[str]]] = []
        with suppress(csv.Error):
            filled = (each for each in enumerate(_reader(opening, separator)) if _filled(each[1]))
            rows.extend(islice(filled, OPENING_ROWS))
        if not rows:
            continue
        width, alike = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0]
        header, matches = find_header([row for _, row in rows], expected, width)
        # 0,5;0,5 has more cells at its commas, but they are not numbers.
        score = (matches, alike if width > 1 else 0, width > 1 and is_numbers(rows[-1][1]), width)
        if score > best:
            best, layout = score, (separator, rows[header][0])
    return layout


def find_header(rows: list[list[str]], expected: set[str], width: int) -> tuple[int, int]:
    """Which of these filled rows is the header, and how many `expected` names it has."""
    matches = [len(expected.intersection(map(folded_name, row))) for row in rows]
    if max(matches):
        return matches.index(max(matches)), max(matches)
    # A header fills every column that holds data, but perhaps for the corner.
    ends = [max(at for at, cell in enumerate(row) if cell.strip()) for row in rows]
    last = max((end for end in ends if end < width), default=0)
    header = next(at for at, end in enumerate(ends) if end >= last)
    # The first rows of a matrix are no titles, even if they end in gaps.
    if rows[header][0].strip() or not any(row[0].strip() for row in rows):
        while header and is_numbers(rows[header]) and is_numbers(rows[header - 1]):
            header -= 1
    return header, 0


def split_cells(
    text: str, separator: str, header_row: int, file: str
) -> tuple[list[str], int, list[str], NDArray[np.int64]]:
    """The header and its line; then the cells, padded to its width, and each row's line."""
    # Spaces after a closing quote are harmless, so only a quote left open calls for strictness.
    reader = _reader(text, separator, strict=text.count('"') % 2 == 1)
    cells: list[str] = []
    # Where each row ends, from the one above the header on.
    ends = [0]
    try:
        for _ in islice(reader, header_row):
            ends[0] = reader.line_num
        header = next(reader)
        ends.append(reader.line_num)
        width, padding_left = len(header), _MAX_PADDING_A_CHARACTER * len(text)
        for row in reader:
            if len(row) != width:
                padding_left -= width - len(row)
                if _filled(row[width:]) or padding_left < 0:
                    cause = f"this row has {len(row)} cells, and the header {width}"
                    fix = "quote a cell that holds the separator, and write decimals with a point"
                    raise InputError(cause, fix, file, ends[-1] + 1)
                row = (row + [""] * width)[:width]
            cells += row
            ends.append(reader.line_num)
    except csv.Error as error:
        fix = "close the quotes around the cell"
        raise InputError(f"this is not CSV: {error}", fix, file, ends[-1] + 1) from None
    return header, ends[0] + 1, cells, np.array(ends[1:-1], np.int64) + 1
