"""A table of numbers alone, which is a matrix counted from 0."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mdpsolve.support.csvlayout import is_numbers
from mdpsolve.support.errors import InputError
from mdpsolve.support.table import Table


def as_matrix(table: Table) -> Table | None:
    """The table with keys for its rows and columns, if it has none. One row is read as a column.

    An empty corner, or any name, shows that a table has keys of its own.
    """
    header, columns, lines = table.header, table.columns, table.lines
    if not (header and header[0]) or (len(header) > 1 and not is_numbers(header)):
        return None
    if not is_numbers(list(set(columns[0]) - table.broken) or header):
        return None
    if is_numbers(header):
        _refuse_numbered_columns(table)
        columns = [[first, *cells] for first, cells in zip(header, columns, strict=True)]
        lines = np.append(table.header_line, lines)
    if len(columns) == 1:
        _refuse_gaps(table.file, lines)
    if len(lines) == 1:
        columns, lines = [[cells[0] for cells in columns]], lines.repeat(len(columns))
    columns = [counted(len(lines)), *columns]
    return replace(table, header=["", *counted(len(columns) - 1)], columns=columns, lines=lines)


def counted(count: int) -> list[str]:
    return list(map(str, range(count)))


def _refuse_gaps(file: str, lines: NDArray[np.int64]) -> None:
    """In one column an empty cell is an empty row, and skipping it would renumber the rest."""
    steps = np.diff(lines)
    if len(steps) and steps.min() < steps.max():
        line = int(lines[np.argmax(steps > steps.min())] + steps.min())
        fix = "fill it in, or remove the row"
        raise InputError("the column of numbers has an empty cell", fix, file, line)


def _refuse_numbered_columns(table: Table) -> None:
    """A data frame heads its columns 0, 1, 2, which must not pass for a row of the matrix."""
    width = len(table.header)
    if width > 1 and len(table) and table.header == counted(width):
        reals = all(re.search("[.,]", cell) for cells in table.columns for cell in cells)
        if reals or len(table) == width > 2:
            cause = "the first row may number the columns, or be a row of the matrix"
            fix = "remove it if it numbers them; otherwise write its 0 as 0.0, or add keys"
            raise InputError(cause, fix, table.file, table.header_line)
