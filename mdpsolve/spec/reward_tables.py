"""The file that `rewards` names, as the mapping that it stands for."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from mdpsolve.spec.keys import TableFile
from mdpsolve.spec.named_tables import asking_for_sheet
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import ANY, Source
from mdpsolve.support.csvcolumns import HEADER_NAMES, with_usual_names
from mdpsolve.support.csvfile import PAYOFFS, UNREADABLE, Table, read_table
from mdpsolve.support.csvlayout import is_numbers
from mdpsolve.support.csvmatrix import as_matrix, counted
from mdpsolve.support.errors import InputError
from mdpsolve.support.names import Names

# A state, perhaps an action and a next state; what they pay; and the line.
_Entry = tuple[list[str], str, int]


def read_reward_table(source: Source, named: TableFile) -> Table:
    """Among a workbook's sheets, that of the transitions is passed over."""

    def fits(table: Table) -> bool:
        return len(table.header) > 1 and with_usual_names(table).find("prob") is None

    path, usual = source.beside(named.file), ("rewards", "costs")
    with asking_for_sheet(named):
        return read_table(path, HEADER_NAMES, sheet=named.sheet, usual_sheets=usual, fits=fits)


def reward_tree(source: Source, table: Table, states: Names, actions: Names, acting: int) -> Node:
    """Rewards by state, then action, then next state. `acting` states are not terminal."""
    if (matrix := as_matrix(table)) is not None:
        _check_shape(matrix, states, actions, acting)
        columns = list(range(1, len(matrix.header)))
        entries = _wide(matrix, 0, columns) if len(columns) > 1 else _long(matrix, [0], 1)
    else:
        entries = _entries(source, with_usual_names(table), actions)
    spellings = [_Spelling(states), _Spelling(actions), _Spelling(states)]
    tree: dict[str, Node] = {}
    for typed, text, line in entries:
        keys = [spelling[key] for key, spelling in zip(typed, spellings, strict=False)]
        if not _added(tree, keys, text, line):
            cause = f"the reward of {', '.join(keys)} is given twice"
            raise InputError(cause, "keep one row", table.file, line)
    if not tree:
        fix = "give a header row, then rows that each have a state and its reward"
        raise InputError("the table has no rewards", fix, table.file, table.header_line)
    return Node(tree, table.header_line)


def _added(tree: dict[str, Node], keys: list[str], text: str, line: int) -> bool:
    """Put a reward in the tree, unless another is in its way."""
    for key in keys[:-1]:
        if key not in tree:
            tree[key] = Node({}, line)
        if not isinstance(below := tree[key].value, dict):
            return False
        tree = below
    leaf = Node(text, line)
    return tree.setdefault(keys[-1], leaf) is leaf


class _Spelling(dict[str, str]):
    """Each name as the model has it: 1.0 may be its 1, and accents may be encoded otherwise."""

    def __init__(self, names: Names) -> None:
        super().__init__({name: name for name in names})

    def __missing__(self, name: str) -> str:
        others = re.sub(r"^(-?\d+)\.0+$", r"\1", name), normalize("NFC", name)
        return next((other for other in (*others, normalize("NFD", name)) if other in self), name)


def _entries(source: Source, table: Table, actions: Names) -> Iterator[_Entry]:
    # A column that is named after an action holds its rewards, even if that is `a` or `next`.
    spelling = _Spelling(actions)
    headed = [at for at, name in enumerate(table.header) if spelling[name] in actions]
    headed = [at for at in headed if at and not _holds_names(table, at)]
    state, action, to = (
        None if (at := table.find(role)) in headed else at for role in ("from", "action", "to")
    )
    if state is None and 0 not in (action, to):
        state = 0
    others = [at for at in range(len(table.header)) if at not in (state, action, to)]
    numeric = [at for at in others if not _holds_names(table, at)]
    if headed and state is not None and action is None:
        return _wide(table.with_numbers_in(*numeric), state, numeric)
    paid = table.find("reward", "cost", "value", "payoff")
    if paid is None:
        if len(numeric := numeric or others) != 1:
            cause = f"no column holds the rewards: {', '.join(table.header[:20])}"
            fix = "name one reward or cost, or name each after an action"
            raise InputError(cause, fix, table.file, table.header_line)
        paid = numeric[0]
    if len(table) and not any(table.columns[paid]):
        cause = f"column '{table.header[paid]}' is empty"
        raise InputError(cause, "fill in the rewards", table.file, table.header_line)
    for word in ("reward", "cost"):
        if table.find(word) is not None or word in table.header[paid].lower():
            source.pays(word, table.header_line, table.file)
    table.refuse_columns(UNREADABLE | PAYOFFS, state, action, to, paid)
    table.note_unread(state, action, to, paid)
    keys = [state, action, to][: 3 if to is not None else 2 if action is not None else 1]
    return _long(table.with_numbers_in(paid), keys, paid)


def _holds_names(table: Table, column: int) -> bool:
    cells = set(table.columns[column]) - table.broken - {""}
    return bool(cells) and not any(is_numbers([cell]) for cell in cells)


def _long(table: Table, keys: list[int | None], paid: int) -> Iterator[_Entry]:
    """A row for each reward. Keys that are left empty at the end stand for all."""
    if keys[0] is not None:
        table.refuse_totals(keys[0])
    columns = [
        [ANY] * len(table) if at is None else table.names(at, may_be_empty=level > 0)
        for level, at in enumerate(keys)
    ]
    for text, line, *names in zip(
        table.formulas(paid), table.lines.tolist(), *columns, strict=True
    ):
        while not names[-1]:
            names.pop()
        yield [name or ANY for name in names], text or "0", line


def _wide(table: Table, state: int, columns: list[int]) -> Iterator[_Entry]:
    """A row for each state, and a column for each action."""
    table.refuse_totals(state)
    table.note_unread(state, *columns)
    rows = table.names(state), table.lines.tolist(), *map(table.formulas, columns)
    for name, line, *texts in zip(*rows, strict=True):
        for at, text in zip(columns, texts, strict=True):
            if text:
                yield [name, table.header[at]], text, line


def _check_shape(matrix: Table, states: Names, actions: Names, acting: int) -> None:
    height, width = len(matrix), len(matrix.header) - 1
    for count, names, least, kind, part in [
        (height, states, acting, "state", "row"),
        (width if width > 1 else 0, actions, len(actions) if width > 1 else 0, "action", "column"),
    ]:
        if count < least or not all(name in names for name in counted(count)):
            cause = f"a file of numbers alone has a {part} for each {kind}, from 0 to {count - 1}, "
            cause += f"but the {kind}s are {names!r}"
            fix = "add a header row, and a first column that names the states"
            raise InputError(cause, fix, matrix.file, matrix.header_line)
