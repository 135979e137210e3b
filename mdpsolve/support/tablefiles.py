"""Which files hold tables. It imports nothing, as every spec asks this of its params."""

CSV_SUFFIXES = (".csv", ".tsv")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
# Known only so that a message can say how to save them.
OTHER_WORKBOOK_SUFFIXES = (".xls", ".xlsb", ".ods")
TABLE_SUFFIXES = (*CSV_SUFFIXES, *WORKBOOK_SUFFIXES, *OTHER_WORKBOOK_SUFFIXES)


def is_table_file(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES)


def is_workbook(name: str) -> bool:
    return name.lower().endswith(WORKBOOK_SUFFIXES + OTHER_WORKBOOK_SUFFIXES)
