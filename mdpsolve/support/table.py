"""The cells of a user's table, and the names, numbers and truths that they spell."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdpsolve.support.csvlayout import folded_name
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import first_few, numbered

# Stands in a workbook's cell for a formula that was never worked out.
UNSAVED = "#UNSAVED!"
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
# Cells that would pass for arithmetic, or nearly. 1/3 is a fraction, and 1-0.3 a complement.
_DATE_TIME_OR_RANGE = re.compile(
    r"""(?!1\ ?-\ ?0?\.\d) [+-]?[\d.,]+\ ?%? (\ ?-\ ?-?[\d.,]+\ ?%?)+  # 10-20, 2024-01-15
    | \d+ (\ ?[/.]\ ?) \d+ \2 \d+ | 0\d/\d+ | \d+/0\d                   # 15/1/24, 01/2024
    | (.*[\ T])? \d+:\d\d .*                                          # 12:30""",
    re.VERBOSE,
)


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
    separator: str
    # The columns whose numbers settle the file's decimal mark; None for all.
    numeric: list[int] | None = None
    # Names that `find` answers with a column that has been found already, or with none.
    roles: Mapping[str, int | None] = field(default_factory=dict)
    # The texts of a workbook's number cells, which have no style, and of its cells with no value.
    plain: frozenset[str] = field(default=frozenset(), repr=False)
    broken: frozenset[str] = field(default=frozenset(), repr=False)

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, cause: str, fix: str = "") -> InputError:
        return InputError(cause, fix, self.file, int(self.lines[row]))

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the header has, in any letter case."""
        folded = list(map(folded_name, self.header))
        for name in map(folded_name, names):
            if name in self.roles:
                if self.roles[name] is not None:
                    return self.roles[name]
                continue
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

    def cells(self, column: int) -> list[str]:
        """A column that is to be read, and so must have no cell without a value."""
        cells = self.columns[column]
        if self.broken and (found := self.broken.intersection(cells)):
            row = min(map(cells.index, found))
            what, fix = f"the error {cells[row]}", "correct its formula, or type a value"
            if cells[row] == UNSAVED:
                what = "a formula with no saved value"
                fix = "open the workbook in a spreadsheet program, recalculate it and save it"
            raise self.error(row, f"column '{self.header[column]}' holds {what}", fix)
        return cells

    def names(self, column: int, may_be_empty: NDArray[np.bool_] | bool = False) -> list[str]:
        """A column of names, none of them empty but in the marked rows."""
        if not all(cells := self.cells(column)):
            empty = np.array([not cell for cell in cells]) & np.logical_not(may_be_empty)
            if empty.any():
                cause = f"'{self.header[column]}' is empty"
                raise self.error(int(empty.argmax()), cause, "fill it in, or remove the row")
        return cells

    def number_texts(self, column: int) -> list[str]:
        """A column, with its numbers respelt to have a decimal point and no grouping."""
        return self._respelt(self.cells(column), self.lines, f"column '{self.header[column]}'")

    def formulas(self, column: int) -> list[str]:
        """Numbers or formulas. As a formula, an accountant's (5) would lose its sign."""
        cells = self.number_texts(column)
        self.refuse_dates(column, cells)
        if "(" in "".join(cells):
            for row, cell in enumerate(cells):
                if re.fullmatch(r"\([\d\s.,%]+\)", cell):
                    cause = f"'{cell}' in column '{self.header[column]}' may or may not be negative"
                    raise self.error(row, cause, "write a minus sign, or nothing, for the brackets")
        return cells

    def header_texts(self) -> list[str]:
        """The header, respelt likewise. Above decimal points, 0,1 is a name."""
        if _marks(chain(*self.columns), self.plain) == ".":
            return [
                name.replace(",", "") if _GROUPED_BY_COMMAS.fullmatch(name) else name
                for name in self.header
            ]
        return self._respelt(self.header, [self.header_line] * len(self.header), "the header")

    @cached_property
    def _may_group_by_points(self) -> bool:
        """Where the decimal mark is a comma, cells are split by something else, or hold commas."""
        texts = map("\n".join, [self.header, *self.columns])
        return self.separator != "," or any(
            "," in text or re.search(r"\.\d{3}\.", text) for text in texts
        )

    @cached_property
    def decimal_marks(self) -> str:
        """The decimal marks that the file may be using. Only a single one settles its style."""
        numeric = (
            self.columns if self.numeric is None else [self.columns[at] for at in self.numeric]
        )
        if marks := _marks(chain(self.header, *numeric), self.plain):
            return marks
        # A name such as 0,1 proves no decimal comma, but it casts doubt on the point in 1.500.
        in_doubt = self.separator != "," or _marks(chain(*self.columns), self.plain) == ","
        return ",." if in_doubt else ""

    def _respelt(self, cells: list[str], lines: Any, place: str) -> list[str]:
        joined = "\n".join(cells)
        if not joined.isascii():
            cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in cells]
        if " " in joined or not joined.isascii():
            cells = [re.sub(r"\s", "", c) if _SPACED_NUMBER.fullmatch(c) else c for c in cells]
        if "," not in joined and not (_MAY_BE_GROUPED.search(joined) and self._may_group_by_points):
            return cells
        mark, respelt = self.decimal_marks, {}
        for cell in filterfalse(self.plain.__contains__, dict.fromkeys(cells)):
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

    def refuse_columns(self, words: Mapping[str, tuple[str, str]], *read: int | None) -> None:
        """An unread column of numbers must not bear one of these words, which say what it holds."""
        for at, name in enumerate(self.header):
            for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]", name):
                found = words.get(word.lower()) or words.get(word.lower().removesuffix("s"))
                if found and at not in read and re.search(r"\d", "".join(self.columns[at])):
                    what, fix = found
                    cause = f"the column '{name}' would change the model, but {what} cannot be read"
                    fix += "; if it means something else, rename it"
                    raise InputError(cause, fix, self.file, self.header_line)

    def refuse_dates(self, column: int, cells: list[str]) -> None:
        """A date, a time or a range among a column's `number_texts` must not be worked out."""
        joined = "\n".join(cells)
        if "/" in joined or ":" in joined or re.search(r"-(?<=[\d% ]-)", joined):
            for cell in filter(_DATE_TIME_OR_RANGE.fullmatch, dict.fromkeys(cells)):
                row, name = cells.index(cell), self.header[column]
                cause = f"'{self.columns[column][row]}' in column '{name}' looks like a date, "
                fix = "write one number; a spreadsheet may have turned it into a date"
                raise self.error(row, f"{cause}a time or a range", fix)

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
            self.refuse_dates(column, cells)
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
        words, positions = numbered(self.cells(column))
        for position, word in enumerate(words):
            if word.lower() not in _TRUE + _FALSE:
                row, name = int(np.argmax(positions == position)), self.header[column]
                raise self.error(row, f"column '{name}' holds '{word}'", "write true or false")
        return np.array([word.lower() in _TRUE for word in words], bool).take(positions)


def _marks(cells: Iterable[str], plain: frozenset[str]) -> str:
    """The decimal marks that these cells show beyond doubt: a comma, a point, both or none."""
    marks = set()
    for text in {cell for cell in cells if "," in cell or "." in cell} - plain:
        cell = re.sub(r"\s", "", text).replace("\N{MINUS SIGN}", "-")
        if _EITHER_WAY.fullmatch(cell):
            continue
        if _DECIMAL_POINT.fullmatch(cell) or _GROUPED_BY_COMMAS.fullmatch(cell):
            marks.add(".")
        elif _DECIMAL_COMMA.fullmatch(cell) or _GROUPED_BY_POINTS.fullmatch(cell):
            marks.add(",")
    return "".join(sorted(marks))


def plain_number(cell: str) -> float:
    """Such as 0.25, 1/4 or 25%; NaN for any other text."""
    with suppress(ValueError, ZeroDivisionError):
        if cell.endswith("%"):
            return float(f"{cell[:-1].strip()}e-2")
        above, slash, below = cell.partition("/")
        return float(above) / float(below) if slash else float(cell)
    return np.nan
