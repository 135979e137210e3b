"""What must be known of a workbook's archive before a sheet of it is read.

The reader lays a sheet out in full, so its size is checked first. It also shows a formula that has
no saved value as an empty cell, so such formulas are sought here.
"""

import io
import posixpath
import re
from functools import cache, reduce
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from mdpsolve.support.errors import InputError

MAX_UNPACKED_BYTES = 512 << 20
MAX_CELLS = 20_000_000
# Sheets pack to about a tenth. Past a few megabytes, this ratio is that of no real workbook.
MAX_PACKING_RATIO = 200
_SMALL_BYTES = 16 << 20

_AS_CSV = "save the sheet as CSV"
_TAG = rb"<(?:\w+:)?"
_PLACE = rb"""\br=["']([A-Za-z]{1,7})(\d{1,10})["']"""
# A cell that is only formatted closes its own tag.
_FILLED = re.compile(_TAG + rb"c\s[^<>]*?" + _PLACE + rb"[^<>]*+(?<!/)>(?!</)")
_UNPLACED = re.compile(_TAG + rb"c(?:[/>]|\s(?![^<>]*?\br=))")
_FORMULA = re.compile(
    rb"%bc(\s[^<>]*+)?>\s*%bf\b[^<]*+(?:</[^<>]*f>)?\s*(%bv\b[^<>]*>([^<]*))?" % (_TAG, _TAG, _TAG)
)
_SHARED = re.compile(rb"""\bt=["']s["'][^<>]*>\s*%bv>(\d{1,10})<""" % _TAG)


class Archive(NamedTuple):
    """A workbook that is whole, and within the limit once unpacked."""

    file: str
    parts: ZipFile

    def part(self, name: str) -> bytes:
        """Names match in any letter case. A part that is absent is empty."""
        names = {each.lower().replace("\\", "/"): each for each in self.parts.namelist()}
        return self.parts.read(names[name.lower()]) if name.lower() in names else b""

    def sheet_xml(self, name: str) -> bytes:
        links = ElementTree.fromstring(self.part("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        sheets = ElementTree.fromstring(self.part("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(each for each in sheets if each.get("name") == name)
        target = next(targets[value] for key, value in sheet.items() if key.endswith("}id"))
        target = target if target.startswith("xl/") else posixpath.join("/xl", target)
        return self.part(posixpath.normpath(target).lstrip("/"))

    def check_size(self, xml: bytes, place: str) -> None:
        height = width = 0
        for cell in _FILLED.finditer(xml):
            row, column = int(cell[2]), _column_number(cell[1])
            if row > height or column > width:
                height, width = max(row, height), max(column, width)
                if height * width > MAX_CELLS:
                    cause = f"with the cell {cell[1].decode()}{row}, the sheet spans {height:,} "
                    cause += f"rows and {width:,} columns, over the limit of {MAX_CELLS:,} cells"
                    raise InputError(cause, f"delete stray cells, or {_AS_CSV}", place, row)
        if _UNPLACED.search(xml):
            # A cell that states no place follows the one before it, and so does a row.
            rows = re.split(_TAG + rb"row\b", xml)[1:]
            stated = (re.match(rb"""[^<>]*?\br=["'](\d{1,10})""", row) for row in rows)
            last = reduce(lambda at, found: max(at + 1, int(found[1]) if found else 0), stated, 0)
            width += max((len(_UNPLACED.findall(row)) for row in rows), default=0)
            if max(height, last) * width > MAX_CELLS:
                cause = f"the sheet spans over the limit of {MAX_CELLS:,} cells"
                raise InputError(cause, f"delete stray cells, or {_AS_CSV}", place, last)
        # A text is stored once, however many cells show it.
        texts = re.split(_TAG + rb"si[\s/>]", self.part("xl/sharedStrings.xml"))[1:]
        if max(map(len, texts), default=0) * xml.count(b"v>") > MAX_UNPACKED_BYTES:
            sizes = dict(enumerate(map(len, texts)))
            if sum(sizes.get(int(at[1]), 0) for at in _SHARED.finditer(xml)) > MAX_UNPACKED_BYTES:
                cause = f"the sheet's text is over the limit of {MAX_UNPACKED_BYTES >> 20} MB"
                raise InputError(cause, "delete the columns of long texts", place)

    def unsaved_formulas(self, xml: bytes, place: str) -> list[tuple[int, int]]:
        """The row and column, from 0, of each formula that was never worked out."""
        if not re.search(rb"[<:]f[\s/>]", xml):
            return []
        formulas = _FORMULA.findall(xml)
        # Some libraries save 0 for every formula, and ask that it be worked out on opening.
        asks = re.search(rb"""fullCalcOnLoad=["'](1|true)""", self.part("xl/workbook.xml"))
        stand_ins = asks and all(value in (b"", b"0") for _, _, value in formulas)
        cells = []
        for attributes, saved, value in formulas:
            is_text = saved and re.search(rb"""\bt=["']str""", attributes)
            if (stand_ins and value) or not (value or is_text):
                if not (cell := re.search(_PLACE, attributes)):
                    fix = "open the workbook in a spreadsheet program, and save it"
                    raise InputError("a formula has no saved value", fix, place)
                cells.append((int(cell[2]) - 1, _column_number(cell[1]) - 1))
        return cells


def open_archive(data: bytes, file: str) -> Archive:
    parts = ZipFile(io.BytesIO(data))
    size = sum(part.file_size for part in parts.infolist())
    if size > min(MAX_UNPACKED_BYTES, max(MAX_PACKING_RATIO * len(data), _SMALL_BYTES)):
        cause = f"the workbook unpacks to {size >> 20:,} MB; the limit is "
        cause += f"{MAX_UNPACKED_BYTES >> 20} MB, and {MAX_PACKING_RATIO} times the file's size"
        raise InputError(cause, _AS_CSV, file)
    # Each part is unpacked only as far as its stated size, so one that understates it fails here.
    if damaged := parts.testzip():
        raise ValueError(f"its part {damaged} is corrupt")
    return Archive(file, parts)


@cache
def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - 64) * 26**at for at, letter in enumerate(reversed(letters.upper())))
