"""A file as the value of a param: p[row][column], or p[row]. An empty cell is a missing key."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from mdpsolve.spec import exact
from mdpsolve.spec.evaluate import constant_number
from mdpsolve.spec.formula import is_name
from mdpsolve.spec.keys import ParamTable, TableFile, distinct_keys, names_in
from mdpsolve.spec.named_tables import asking_for_sheet
from mdpsolve.spec.usage import Usage, folded
from mdpsolve.support.csvfile import read_table
from mdpsolve.support.csvlayout import is_numbers
from mdpsolve.support.csvmatrix import as_matrix
from mdpsolve.support.errors import Fault, InputError
from mdpsolve.support.names import look_alikes, typed_apart
from mdpsolve.support.table import Table

# Begins with a word, but is no amount such as EUR 5.
_PROSE = re.compile(r"(?![A-Z]{3} ?-?[\d.,]+$|(?i:inf|infinity|nan)$)[^\W\d]{2}|[^\W\d]$")
_SUMMARY = re.compile(r"(?i:total|sum|average|avg|mean|median|(min|max)(imum)?)[.:]?")


def read_param_table(path: str, named: TableFile, usage: Usage) -> ParamTable:
    table = _sheet(path, named)
    key = None
    if named.key is not None:
        key = table.find(named.key) if named.inherited else table.require(named.key)
    if key is None and (matrix := as_matrix(table)) is not None:
        return _as_lists(_keyed(matrix, usage), matrix)
    if len(table.header) < 2 or not len(table):
        fix = "give a header row, then rows that each have a key and values"
        raise InputError("the table has no values", fix, table.file, table.header_line)
    key = key or 0
    values = [at for at in range(len(table.header)) if at != key]
    if key and not table.header[0] and len(values) > 1:
        values.remove(0)  # a data frame's row numbers
    if named.param and len(values) > 1:
        values = _without_remarks(table, key, values, named.param, usage)
    table.note_unread(key, *values)
    header = [table.header[at] for at in (key, *values)]
    table = replace(table, header=header, columns=[table.columns[at] for at in (key, *values)])
    table.refuse_totals(0)
    try:
        return _keyed(table, usage)
    except InputError as error:
        if is_numbers(header[:1]) or (is_numbers(header[1:]) and not is_name(header[0])):
            hint = "; if this is a matrix, its first row and column must hold numbers alone"
            error.faults = [fault._replace(fix=fault.fix + hint) for fault in error.faults]
        raise


def _sheet(path: str, named: TableFile) -> Table:
    """Without a `sheet`, it is the one that bears the param's name, or the only one with values."""

    def fits(table: Table) -> bool:
        if named.key is not None:
            return table.find(named.key) is not None
        return (len(table.header) > 1 and len(table) > 0) or as_matrix(table) is not None

    expected, usual = filter(None, [named.key]), filter(None, [named.sheet, named.param])
    sheet = None if named.inherited else named.sheet
    with asking_for_sheet(named):
        return read_table(path, expected, sheet=sheet, usual_sheets=usual, fits=fits)


def _without_remarks(
    table: Table, key: int, values: list[int], param: str, usage: Usage
) -> list[int]:
    """Beside numbers, columns of text are remarks if the spec never picks a column."""
    keys = set(map(folded, table.columns[key]))
    kept = [
        at
        for at in values
        if folded(table.header[at]) in keys
        or isinstance(exact.atom(table.header[at]), Fraction)
        or not _is_prose(table.columns[at])
    ]
    if len(kept) in (0, len(values)) or usage.indexes_twice(param):
        return values
    picked = set(map(folded, usage.subscripts))
    return values if any(folded(table.header[at]) in picked for at in values) else kept


def _is_prose(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return not filled or 2 * sum(map(bool, map(_PROSE.match, filled))) > len(filled)


def _keyed(table: Table, usage: Usage) -> ParamTable:
    """The values of a table whose first column holds the keys."""
    row_names = list(map(usage.composed, table.number_texts(0)))
    rows = distinct_keys(row_names, table.file, table.lines.tolist())
    texts = [table.number_texts(column) for column in range(1, len(table.header))]
    cells: dict[str, Any] = {
        text: _cell(usage.composed(text))
        for column in texts
        for text in dict.fromkeys(column)
        if text
    }
    words = {text: exact.infinity(text) for text in cells if isinstance(cells[text], str)}
    # Among other names, `inf` is a name too.
    cells |= {t: v for t, v in words.items() if v and (v < 0 or all(words.values()))}
    for name, column in zip(table.header[1:], texts, strict=True):
        _check_numbers(table, name, column, cells)
    result: dict[Any, Any]
    if len(texts) == 1:
        columns = []
        result = {row: cells[text] for row, text in zip(rows, texts[0], strict=True) if text}
    else:
        header = _headings(table, rows, usage)
        columns = distinct_keys(header, table.file, [table.header_line] * len(texts))
        result = {
            row: {key: cells[text] for key, text in zip(columns, line, strict=True) if text}
            for row, *line in zip(rows, *texts, strict=True)
        }
    _check_spelling(table, rows, columns)
    names = dict.fromkeys(names_in([*rows, *columns, *cells.values()]))
    return ParamTable(result, names, _broken_series(table, row_names))


def _broken_series(table: Table, keys: list[str]) -> Fault | None:
    """A gap or a summary does a look-up no harm, but would take or add a step of time."""
    for row, (key, *cells) in enumerate(zip(keys, *table.columns[1:], strict=True)):
        if _SUMMARY.fullmatch(key):
            cause, fix = f"the row '{key}' looks like a summary, not a time", "remove or rename it"
        elif not any(cells):
            cause, fix = f"the time '{key}' has no value", "fill it in, or remove the row"
        else:
            continue
        return Fault(cause, fix, table.file, int(table.lines[row]))
    return None


def _headings(table: Table, rows: list[Any], usage: Usage) -> list[str]:
    """The names of the columns of values, in the letter case that they are looked up by."""
    header = list(map(usage.composed, table.header_texts()[1:]))
    if len(set(map(folded, header))) < len(header):
        return header
    by_fold = {folded(row): row for row in rows if isinstance(row, str)}
    same = set(rows)
    return [name if name in same else usage.heading(name, by_fold) for name in header]


def _as_lists(keyed: ParamTable, matrix: Table) -> ParamTable:
    """A matrix without gaps is what the same numbers would be in YAML's lists."""
    if not all(map(all, matrix.columns)):
        return keyed
    rows = keyed.entries.values()
    return keyed._replace(entries=[list(r.values()) if isinstance(r, dict) else r for r in rows])


def _cell(text: str) -> Fraction | str:
    value = exact.atom(text)
    if isinstance(value, str) and re.fullmatch(r"[+-]?[\d.]+ ?(%|/ ?[\d.]+)?", text):
        with suppress(InputError):
            return constant_number(text)
    return value


def _check_numbers(table: Table, name: str, texts: list[str], cells: Mapping[str, Any]) -> None:
    """Among numbers, a cell such as $5, n/a or #DIV/0! is a fault, not a name."""
    words = [text for text in texts if text and isinstance(cells[text], str)]
    if 2 * len(words) < sum(map(bool, texts)):
        for word in words:
            if not is_name(word) or word.lower() in ("nan", "na", "inf", "infinity", "null"):
                cause = f"column '{name}' holds '{word}', which is not a number"
                raise table.error(texts.index(word), cause, "write a number, or leave it empty")


def _check_spelling(table: Table, rows: list[Any], columns: list[Any]) -> None:
    """Keys that look alike are meant to differ only if both are rows and columns."""
    both = set(rows).intersection(columns)
    for keys in (rows, columns):
        spelt = {str(exact.plain(key)): key for key in keys}
        for one, other in look_alikes(spelt):
            if not both >= {spelt[one], spelt[other]}:
                line = table.lines[rows.index(spelt[other])] if keys is rows else table.header_line
                fix = "keep one, or rename one"
                raise InputError(typed_apart("key", one, other), fix, table.file, int(line))
