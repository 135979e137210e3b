"""Reading users' tables, as spreadsheets and people really save them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from itertools import compress

from mdpsolve.support.csvlayout import SEPARATORS, find_layout, folded_name, split_cells
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import FilePath, collector_paused, read_text
from mdpsolve.support.table import Table, guard, plain_number, unguard
from mdpsolve.support.tablefiles import is_workbook

__all__ = ["Table", "guard", "plain_number", "read_table", "unguard"]

# What a column is called that marks the steps which end an episode.
ENDED = (
    *("terminated", "terminal", "done", "is terminated", "is terminal", "is done"),
    *("terminateds", "terminations", "terminals", "dones"),
)


def unreadable(what: str, fix: str, words: str) -> dict[str, tuple[str, str]]:
    """For `refuse_columns`: words in a column's name, what such a column holds, and the fix."""
    return dict.fromkeys(words.split(), (what, fix))


_EQUAL_STEPS = "convert to steps of equal length"
ONE_PAYOFF = "a second column of rewards or costs", "combine them in one column"
TIMING = {
    **unreadable("a step's duration", _EQUAL_STEPS, "duration sojourn dwell dt"),
    **unreadable(
        "a discount for each step",
        "remove it, and give one discount for all steps",
        "discount discounting gamma \N{GREEK SMALL LETTER GAMMA}",
    ),
}
# In a model, unlike a log, a time is how long a step takes.
UNREADABLE = {
    **TIMING,
    **unreadable(
        "durations under this name",
        "give the transitions one such column, named duration",
        "duration sojourn dwell dt time delay second minute hour day",
    ),
    **unreadable(
        "rates under this name",
        "among the transitions, name it rate (in place of prob), reward_rate or cost_rate",
        "rate intensity hazard",
    ),
    **unreadable(
        "probabilities under this name",
        "keep one such column, named prob",
        "prob probability probabilities chance",
    ),
}
PAYOFFS = unreadable(*ONE_PAYOFF, "reward cost payoff penalty penalties profit revenue utility")


def read_table(
    path: FilePath,
    expected: Iterable[str] = (),
    *,
    sheet: str | None = None,
    usual_sheets: Iterable[str] = (),
    fits: Callable[[Table], bool] | None = None,
) -> Table:
    """Read a table. Its header is the row with most `expected` names, else the first full one.

    Of a workbook it is the `sheet`, else the first of the `usual_sheets` that it has, else the only
    one that `fits`: by default, that has an expected name.
    """
    file, names = os.fspath(path), set(map(folded_name, expected))
    if is_workbook(file):
        from mdpsolve.support.workbook import read_sheet

        return read_sheet(file, names, sheet, usual_sheets, fits)
    text = read_text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("the text holds a NUL character", "save it as UTF-8 CSV", file, line)
    if not re.search(rf'[^\s"{SEPARATORS}]', text):
        raise InputError("the table is empty", "give a header row, then the data", file)
    separator, header_row = find_layout(text[: 1 << 20], names)
    with collector_paused():
        header, header_line, cells, lines = split_cells(text, separator, header_row, file)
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
    header, columns = list(compress(header, used)), list(compress(columns, used))
    return Table(file, header, header_line, columns, lines, separator)
