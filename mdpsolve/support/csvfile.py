"""Users' CSV tables, as spreadsheets and people really save them."""

from __future__ import annotations

import csv
import io
import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath, collector_paused, read_text
from mdpsolve.support.names import first_few, numbered

_SEPARATORS = ",;\t|"
_OPENING_ROWS = 50
_MAX_PADDING_A_CHARACTER = 20
# What a column is called that marks the steps which end an episode.
ENDED = ("terminated", "terminal", "done", "is terminated", "is terminal", "is done")
_TRUE = ("1", "1.0", "true", "yes", "y", "t")
_FALSE = ("", "0", "0.0", "false", "no", "n", "f")

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)? ?%?")
_GROUPED_BY_COMMAS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SPACED_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}(\s\d{3})+([.,]\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+")
_MAY_BE_GROUPED = re.compile(r"\.\d{3}$", re.MULTILINE)
_DECIMAL_POINT = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)? ?%?")
_TOTAL = re.compile(r"((grand|sub|column)[ -]?)?(totals?|sum):?", re.IGNORECASE)
_TOTAL_OR_NAME = ("total", "sum")
# Words in the name of a column that says how long a step takes, or how much the next one counts.
TIMING = {
    **dict.fromkeys(["duration", "sojourn", "dwell", "dt"], "a step's duration"),
    "discount": "a discount for each step",
}


def guard(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula, and that `unguard` gives back."""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """The text that `guard` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


@dataclass(frozen=True, eq=False)
class Table:
    """The cells under a header, by column, and the line of each row."""

    file: str
    header: list[str]
    header_line: int
    columns: list[list[str]]
    lines: NDArray[np.int64]
    # The columns whose numbers settle the file's decimal mark; None for all.
    numeric: list[int] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, cause: str, fix: str = "") -> InputError:
        return InputError(cause, fix, self.file, int(self.lines[row]))

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the header has, in any letter case."""
        folded = list(map(_fold, self.header))
        for name in map(_fold, names):
            if folded.count(name) > 1:
                cause = f"two columns are named '{self.header[folded.index(name)]}'"
                raise InputError(cause, "rename or remove one", self.file, self.header_line)
            if name in folded:
                return folded.index(name)
        return None

    def require(self, *names: str) -> int:
        column = self.find(*names)
        if column is None:
            cause = f"there is no column '{names[0]}' in the header: {', '.join(self.header[:20])}"
            raise InputError(cause, "add it, or rename a column", self.file, self.header_line)
        return column

    def note_unread(self, *read: int | None) -> None:
        """Say which columns are passed over, in case one of them matters."""
        if unread := [name for at, name in enumerate(self.header) if name and at not in read]:
            names = first_few(unread, len(unread), 10)
            logging.getLogger("mdpsolve").info(
                "%s: these columns are ignored: %s", self.file, names
            )

    def with_numbers_in(self, *columns: int | None) -> Table:
        """This table, once it is known that its other columns hold names or are not read."""
        return replace(self, numeric=[column for column in columns if column is not None])

    def number_texts(self, column: int) -> list[str]:
        """A column, with its numbers respelt to have a decimal point and no grouping."""
        return self._respelt(self.columns[column], self.lines, f"column '{self.header[column]}'")

    def header_texts(self) -> list[str]:
        """The header, respelt likewise. Above decimal points, 0,1 is a name."""
        if _marks(chain(*self.columns)) == ".":
            return [
                name.replace(",", "") if _GROUPED_BY_COMMAS.fullmatch(name) else name
                for name in self.header
            ]
        return self._respelt(self.header, [self.header_line] * len(self.header), "the header")

    @cached_property
    def _has_commas(self) -> bool:
        """Whether any cell may show a decimal comma, as 1.234.567 does too."""
        texts = map("\n".join, [self.header, *self.columns])
        return any("," in text or re.search(r"\.\d{3}\.", text) for text in texts)

    @cached_property
    def _file_marks(self) -> str:
        """The decimal marks that the file's numbers show."""
        numeric = (
            self.columns if self.numeric is None else [self.columns[at] for at in self.numeric]
        )
        if marks := _marks(chain(self.header, *numeric)):
            return marks
        # A name such as 0,1 proves no decimal comma, but it casts doubt on the point in 1.500.
        return ",." if _marks(chain(*self.columns)) == "," else ""

    def _respelt(self, cells: list[str], lines: Any, place: str) -> list[str]:
        joined = "\n".join(cells)
        if not joined.isascii():
            cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in cells]
        if " " in joined or not joined.isascii():
            cells = [re.sub(r"\s", "", c) if _SPACED_NUMBER.fullmatch(c) else c for c in cells]
        if "," not in joined and not (_MAY_BE_GROUPED.search(joined) and self._has_commas):
            return cells
        distinct = dict.fromkeys(cells)
        mark = self._file_marks if len(self._file_marks) < 2 else _marks(distinct) or ",."
        respelt = {}
        for cell in distinct:
            if _EITHER_WAY.fullmatch(cell):
                whole, decimal = re.sub("[.,]", "", cell), cell.replace(",", ".")
                if mark == ",." or (not mark and "," in cell):
                    cause = f"'{cell}' in {place} may be {whole} or {decimal}"
                    fix = f"write {whole}, or {decimal}0; keep to one decimal mark in a file"
                    raise InputError(cause, fix, self.file, int(lines[cells.index(cell)]))
                respelt[cell] = decimal if mark in cell else whole
            elif _GROUPED_BY_COMMAS.fullmatch(cell):
                respelt[cell] = cell.replace(",", "")
            elif _DECIMAL_COMMA.fullmatch(cell) or (
                mark == "," and _GROUPED_BY_POINTS.fullmatch(cell)
            ):
                respelt[cell] = cell.replace(".", "").replace(",", ".")
        return [respelt.get(cell, cell) for cell in cells]

    def refuse_columns(self, words: Mapping[str, str], *read: int | None) -> None:
        """An unread column of numbers must not bear one of these words, which say what it holds."""
        for at, name in enumerate(self.header):
            for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name):
                what = words.get(word.lower()) or words.get(word.lower().removesuffix("s"))
                if what and at not in read and re.search(r"\d", "".join(self.columns[at])):
                    cause = f"the column '{name}' would change the model, but {what} cannot be read"
                    fix = "convert to steps of equal length; if it means something else, rename it"
                    raise InputError(cause, fix, self.file, self.header_line)

    def refuse_totals(self, column: int, known: Collection[str] = ()) -> None:
        """A row that sums up the others is no state or key, unless its name is `known` as one."""
        cells = self.columns[column]
        for name in filter(_TOTAL.fullmatch, dict.fromkeys(cells)):
            if name in known or (cells.count(name) > 1 and name.lower() in _TOTAL_OR_NAME):
                continue
            # Damage may be minor, major or total.
            row = cells.index(name)
            if name.lower() not in _TOTAL_OR_NAME or self._sums_up(row, column):
                fix = "remove the row; if it is a state or key, give it another name"
                raise self.error(row, f"the row '{name}' looks like a total of the others", fix)

    def _sums_up(self, row: int, keys: int) -> bool:
        for column in range(len(self.header)):
            numbers = np.array([plain_number(cell) for cell in self.number_texts(column)])
            others = np.delete(numbers, row)
            if column == keys:
                if len(others) and not np.isnan(others).any():
                    return True
            elif numbers[row] and np.isclose(np.nansum(others), numbers[row], rtol=0.01, atol=0):
                return True
        return False

    def numbers(self, column: int, empty: float | None = None) -> NDArray[np.float64]:
        """A column of finite numbers. `empty` is what a blank cell means, if that is allowed."""
        cells = self.number_texts(column)
        try:
            values = np.fromiter(map(float, cells), np.float64, len(cells))
        except ValueError:
            distinct, positions = numbered(cells)
            values = np.array([plain_number(cell) if cell else empty for cell in distinct], float)
            values = values[positions]
        if len(wrong := np.flatnonzero(~np.isfinite(values))):
            cell, name = cells[wrong[0]], self.header[column]
            found = f"holds '{cell}', which is not a finite number" if cell else "is empty"
            raise self.error(wrong[0], f"column '{name}' {found}", "write a number such as -1.5")
        return values

    def truths(self, column: int) -> NDArray[np.bool_]:
        """A column of true and false, however spelt. A blank cell is false."""
        words, positions = numbered(self.columns[column])
        for position, word in enumerate(words):
            if word.lower() not in _TRUE + _FALSE:
                row, name = int(np.argmax(positions == position)), self.header[column]
                raise self.error(row, f"column '{name}' holds '{word}'", "write true or false")
        return np.array([word.lower() in _TRUE for word in words], bool).take(positions)


def read_table(path: FilePath, expected: Iterable[str] = ()) -> Table:
    """Read a table. Its header is the row with most `expected` names, else the first full one."""
    file, text = os.fspath(path), read_text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("the text holds a NUL character", "save it as UTF-8 CSV", file, line)
    if not re.search(rf'[^\s"{_SEPARATORS}]', text):
        raise InputError("the table is empty", "give a header row, then the data", file)
    names = set(map(_fold, expected))
    separator, header_row = _layout(text[: 1 << 20], names)
    with collector_paused():
        header, header_line, cells, lines = _cells(text, separator, header_row, file)
        if not text.isascii() or any(space in text for space in ' \t"' if space != separator):
            cells = list(map(str.strip, cells))
        columns = [cells[column :: len(header)] for column in range(len(header))]
    if columns and not all(columns[0]):
        filled = list(map(any, zip(*columns, strict=True)))
        columns, lines = [list(compress(cells, filled)) for cells in columns], lines[filled]
    if "'" in text:
        columns = [list(map(unguard, cells)) for cells in columns]
    header = [unguard(name.strip()) for name in header]
    used = [bool(name) or any(cells) for name, cells in zip(header, columns, strict=True)]
    return Table(
        file, list(compress(header, used)), header_line, list(compress(columns, used)), lines
    )


def _marks(cells: Iterable[str]) -> str:
    """The decimal marks that these cells show beyond doubt: a comma, a point, both or none."""
    marks = set()
    for text in {cell for cell in cells if "," in cell or "." in cell}:
        cell = re.sub(r"\s", "", text).replace("\N{MINUS SIGN}", "-")
        if _EITHER_WAY.fullmatch(cell):
            continue
        if _DECIMAL_POINT.fullmatch(cell) or _GROUPED_BY_COMMAS.fullmatch(cell):
            marks.add(".")
        elif _DECIMAL_COMMA.fullmatch(cell) or _GROUPED_BY_POINTS.fullmatch(cell):
            marks.add(",")
    return "".join(sorted(marks))


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def plain_number(cell: str) -> float:
    """Such as 0.25, 1/4 or 25%; NaN for any other text."""
    with suppress(ValueError, ZeroDivisionError):
        if cell.endswith("%"):
            return float(f"{cell[:-1].strip()}e-2")
        above, slash, below = cell.partition("/")
        return float(above) / float(below) if slash else float(cell)
    return np.nan


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _layout(opening: str, expected: set[str]) -> tuple[str, int]:
    """The separator and the header's row: those that make the opening rows most like a table."""
    best, layout = (0, 0, 0), (",", 0)
    for separator in _SEPARATORS:
        rows: list[tuple[int, list[str]]] = []
        with suppress(csv.Error):
            filled = (each for each in enumerate(_reader(opening, separator)) if _filled(each[1]))
            rows.extend(islice(filled, _OPENING_ROWS))
        if not rows:
            continue
        width, alike = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0]
        matches = [len(expected.intersection(map(_fold, row))) for _, row in rows]
        if max(matches):
            header = rows[matches.index(max(matches))][0]
        else:
            # A header fills every column that holds data, but perhaps for the corner.
            used = [[at for at, cell in enumerate(row) if cell.strip()] for _, row in rows]
            last = max((each[-1] for each in used if each[-1] < width), default=0)
            header = next((rows[at][0] for at, each in enumerate(used) if each[-1] >= last), 0)
        score = (max(matches), alike if width > 1 else 0, width)
        if score > best:
            best, layout = score, (separator, header)
    return layout


def _cells(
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
