"""How a spec names a table: by its file, or as {file, sheet}."""

from collections.abc import Iterator
from contextlib import contextmanager

from mdpsolve.spec.keys import TableFile
from mdpsolve.spec.nodes import Node
from mdpsolve.spec.source import Source
from mdpsolve.support.errors import AmbiguousSheet, InputError
from mdpsolve.support.tablefiles import is_table_file, is_workbook


def named_table(source: Source, node: Node, *more_keys: str) -> TableFile | None:
    """The table that a value names, if it names one."""
    if not isinstance(node.value, dict):
        return TableFile(str(node.value)) if _is_file(node) else None
    if not _is_file(node.value.get("file")):
        return None
    known = "file", "sheet", *more_keys
    for key in (key for key in node.value if key not in known):
        if _is_file(node.value[key]):
            return None  # a mapping of tables, one of which happens to be called `file`
        fix = source.suggest(key, known)
        raise source.error(f"a table has no key '{key}'", fix, node.value[key].key_line)
    texts = {key: source.text(item, f"the table's {key}") for key, item in node.value.items()}
    if "sheet" in texts and not is_workbook(texts["file"]):
        raise source.error("only a workbook has sheets", "remove it", node.value["sheet"].line)
    return TableFile(texts["file"], None, texts.get("sheet"), texts.get("key"))


def _is_file(node: Node | None) -> bool:
    return node is not None and isinstance(node.value, str) and is_table_file(node.value)


@contextmanager
def asking_for_sheet(named: TableFile) -> Iterator[None]:
    """Where several sheets fit, a spec can say which it means."""
    try:
        yield
    except AmbiguousSheet as error:
        fix = f"say which: {{file: {named.file}, sheet: NAME}}"
        raise InputError.of([error.faults[0]._replace(fix=fix)]) from None
