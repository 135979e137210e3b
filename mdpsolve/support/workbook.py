"""A sheet of an Excel workbook as a table. Only saved values are read, so nothing in it runs."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, islice, zip_longest
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from mdpsolve.support.csvlayout import OPENING_ROWS, find_header, folded_name, is_numbers
from mdpsolve.support.errors import AmbiguousSheet, InputError
from mdpsolve.support.files import collector_paused, reading
from mdpsolve.support.moments import moment_names
from mdpsolve.support.names import first_few
from mdpsolve.support.table import UNSAVED, Table, unguard
from mdpsolve.support.tablefiles import WORKBOOK_SUFFIXES
from mdpsolve.support.xlsx import MAX_CELLS, MAX_UNPACKED_BYTES, Archive, open_archive

_SAVE_AGAIN = "open it in a spreadsheet program, and save it as .xlsx or CSV"
# How an .xls file begins, and any workbook that has a password.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"

# The first and last cells of a range, each as a row and column from 0.
_Range = tuple[tuple[int, int], tuple[int, int]]


def read_sheet(
    file: str,
    expected: set[str],
    sheet: str | None,
    usual_sheets: Iterable[str],
    fits: Callable[[Table], bool] | None,
) -> Table:
    """What `read_table` does for a workbook."""
    data = _contents(file)
    with _telling_of_damage(file):
        archive = open_archive(data, file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    wanted = usual_sheets if sheet is None else [sheet]
    chosen = [name for each in wanted for name in names if name.casefold() == each.casefold()][:1]
    if sheet is not None and not chosen:
        fix = f"name one of: {first_few(names, len(names), 20)}"
        raise InputError(f"the workbook has no sheet '{sheet}'", fix, file)
    tables = {}
    for name in chosen or [
        each.name for each in sheets if each.visible == SheetVisibleEnum.Visible
    ]:
        place = file if len(names) == 1 else f"{file}, sheet '{name}'"
        with collector_paused():
            if (table := _table(*_cells(archive, book, name, place), expected, place)) is not None:
                tables[name] = table
    if not tables:
        what = f"the sheet '{chosen[0]}'" if chosen else "the workbook"
        raise InputError(f"{what} is empty", "give a header row, then the data", file)
    if len(tables) == 1:
        return tables.popitem()[1]
    fits = fits or (lambda table: not expected.isdisjoint(map(folded_name, table.header)))
    fitting = [name for name, table in tables.items() if fits(table)] or list(tables)
    if len(fitting) > 1:
        cause = f"the table may be on any of the sheets {first_few(fitting, len(fitting), 20)}"
        usual = next(iter(usual_sheets), None)
        fix = f"rename the right one '{usual}'" if usual else "hide or remove the others"
        raise AmbiguousSheet(cause, fix, file)
    return tables[fitting[0]]


def _contents(file: str) -> bytes:
    if not file.lower().endswith(WORKBOOK_SUFFIXES):
        raise InputError(f"{os.path.splitext(file)[1]} workbooks are not read", _SAVE_AGAIN, file)
    with reading(file) as stream:
        if os.fstat(stream.fileno()).st_size > MAX_UNPACKED_BYTES:
            cause = f"the workbook is over the limit of {MAX_UNPACKED_BYTES >> 20} MB"
            raise InputError(cause, "save the sheet as CSV", file)
        data = stream.read(MAX_UNPACKED_BYTES)
    if not data:
        raise InputError("the file is empty", "save the workbook again", file)
    if data.startswith(_COMPOUND_FILE):
        cause = "the workbook has a password, or is in the old .xls format"
        raise InputError(cause, f"{_SAVE_AGAIN}, without a password", file)
    if not data.startswith(b"PK"):
        raise InputError("this is not a workbook", "if it is text, end its name in .csv", file)
    return data


@contextmanager
def _telling_of_damage(place: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the reader is no Exception
        # Of a part that ends early, the reader gives only the name of the open tag.
        detail = str(error)[:200] if " " in str(error) else "a part is missing or cut short"
        cause = f"the workbook is damaged: {detail}"
        raise InputError(cause, _SAVE_AGAIN, place) from None


def _cells(
    archive: Archive, book: CalamineWorkbook, name: str, place: str
) -> tuple[list[list[Any]], list[_Range]]:
    """A sheet's rows from A1 on, and its merged ranges."""
    with _telling_of_damage(place):
        xml = archive.sheet_xml(name)
        archive.check_size(xml, place)
        unsaved = archive.unsaved_formulas(xml, place)
        del xml
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        for row, column in unsaved:
            rows.extend([] for _ in range(len(rows), row + 1))
            rows[row].extend([""] * (column + 1 - len(rows[row])))
            rows[row][column] = UNSAVED
        return rows, sheet.merged_cell_ranges


def _table(
    rows: list[list[Any]], merged: list[_Range], expected: set[str], place: str
) -> Table | None:
    has_cells = [row.count("") < len(row) for row in rows]
    plain: set[str] = set()
    broken = {UNSAVED}
    cells = zip_longest(*compress(rows, has_cells), fillvalue="")
    columns = [_texts(column, plain, broken) for column in cells]
    # Cells of spaces alone have only now become empty.
    filled = list(map(any, zip(*columns, strict=True)))
    if not any(filled):
        return None
    columns = [list(compress(column, filled)) for column in columns]
    lines = np.flatnonzero(has_cells)[filled] + 1
    opening = [list(row) for row in zip(*(each[:OPENING_ROWS] for each in columns), strict=True)]
    top = find_header(opening, expected, _width(opening))[0]
    corner = int(lines[top]) - 1, next(at for at, cell in enumerate(opening[top]) if cell)
    for first, (last_row, _) in merged:
        # Of a header of several rows, the last names the columns.
        if first == corner and not is_numbers(opening[top]):
            top = max(top, int(np.searchsorted(lines, last_row + 2)) - 1)
            break
    _fill_merged(columns, lines, merged, top, place)
    columns = [column[top:] for column in columns if any(column[top:])]
    header = [column.pop(0) for column in columns]
    if not broken.isdisjoint(header):
        cause = "a formula in the first row has no saved value, or gives an error"
        raise InputError(cause, "type the values", place, int(lines[top]))
    kinds: dict[str, Any] = {"plain": frozenset(plain), "broken": frozenset(broken)}
    return Table(place, header, int(lines[top]), columns, lines[top + 1 :], ",", **kinds)


def _width(opening: list[list[str]]) -> int:
    """The table ends with the last column that has two cells. A remark may stand beyond it."""
    counts = [len(opening) - column.count("") for column in zip(*opening, strict=True)]
    return 1 + max((at for at, count in enumerate(counts) if count > 1), default=len(counts))


def _fill_merged(
    columns: list[list[str]], lines: Any, merged: list[_Range], top: int, place: str
) -> None:
    """From the header down, each cell of a merged range has the range's value."""
    left = MAX_CELLS
    for (first_row, first_column), (last_row, last_column) in merged:
        first, stop = np.searchsorted(lines, [first_row + 1, last_row + 2]).tolist()
        spanned = columns[first_column : last_column + 1]
        if first < stop and spanned and lines[first] == first_row + 1:
            value, first = spanned[0][first], max(first, top)
            if (left := left - max(stop - first, 1) * len(spanned)) < 0:
                raise InputError("merged ranges overlap", _SAVE_AGAIN, place, first_row + 1)
            for column in spanned:
                # A name that is merged over an empty column heads only one.
                if column is spanned[0] or any(islice(column, top + 1, top + OPENING_ROWS)):
                    column[first:stop] = [value] * (stop - first)


def _texts(cells: Sequence[Any], plain: set[str], broken: set[str]) -> list[str]:
    """A column as text. Those of numbers are added to `plain`, and those of errors to `broken`."""
    kinds = set(map(type, cells))
    if bool in kinds or CellError in kinds:
        # As keys of a mapping, True would be 1.
        broken.update(cell.value for cell in cells if isinstance(cell, CellError))
        cells = [
            str(cell).lower() if isinstance(cell, bool) else getattr(cell, "value", cell)
            for cell in cells
        ]
    distinct = set(cells)
    numbers = {cell: _number(cell) for cell in distinct if isinstance(cell, int | float)}
    plain.update(numbers.values())
    texts = {cell: unguard(cell.strip()) for cell in distinct if isinstance(cell, str)}
    moments = moment_names(distinct.difference(numbers, texts))
    return list(map({**numbers, **texts, **moments}.__getitem__, cells))


def _number(value: float) -> str:
    """Every digit, but for the noise that a spreadsheet hides: its 0.1 + 0.2 is 0.3."""
    if value % 1 == 0 and abs(value) < 1e16:
        return str(int(value))
    shown = f"{value:.15g}"
    return shown if shown == f"{value:.12g}" else repr(value)
