"""Excel workbooks, written by another library than the one that reads them."""

import re
import struct
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pytest

from mdpsolve import InputError, evaluate, fit, load, solve
from mdpsolve.support.csvfile import read_table

INPUTS = Path(__file__).parents[1] / "faults" / "inputs"
HEADER = ["from", "action", "to", "prob", "reward"]
MOVES = [HEADER, ["a", "go", "a", 0.5, 1], ["a", "go", "b", 0.5, 2], ["b", "go", "b", 1, 3]]
VALUES = pytest.approx([4, 6])
SHEET = "xl/worksheets/sheet1.xml"


@pytest.fixture
def book(tmp_path):
    def book(rows=None, merged=(), hidden=(), name="m.xlsx", **sheets):
        made = openpyxl.Workbook()
        made.remove(made.active)
        for title, cells in (sheets or {"Sheet1": rows}).items():
            sheet = made.create_sheet(title)
            sheet.sheet_state = "hidden" if title in hidden else "visible"
            for row in cells:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        made.save(tmp_path / name)
        return tmp_path / name

    return book


def edited(path, pattern, text, part=SHEET):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    parts[part], count = re.subn(pattern, text, parts.get(part, ""))
    assert count
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return path


def values(path, **options):
    return solve(load(path, discount=0.5, **options), tol=1e-10).values


def spec(path, text):
    path.with_name("m.yaml").write_text(text)
    return path.with_name("m.yaml")


def param(path, value="m.xlsx", **options):
    text = f"discount: 0\nvariables: {{x: 0..0}}\nreward: 0\nparams: {{p: {value}}}"
    return load(spec(path, text), **options).params["p"]


def test_a_life_table():
    found = solve(load(INPUTS / "workbook.yaml"))
    assert found.start_value == pytest.approx(1 + 0.98 + 0.98 * 0.96)


@pytest.mark.parametrize("name", ["m.xlsx", "M.XLSX", "m.xlsm"])
def test_transitions_under_titles_with_gaps_and_merged_cells(book, name):
    rows = [["My model"], [], *([None, *row[:2], None, *row[2:]] for row in MOVES), [" "]]
    rows.insert(5, [])
    path = book(rows, merged=["A1:G1", "B4:B5", "C4:C7"], name=name)
    assert values(spec(path, f"transitions: {name}")) == VALUES


def test_a_model_and_a_log_given_directly(book):
    path = book(MOVES)
    assert values(path) == VALUES
    assert solve(fit(path, discount=0.5).model).values == VALUES


def test_a_policy(book):
    model = load(book([*MOVES, ["a", "rest", "a", 1, 1]], name="m.xlsm"), discount=0.5)
    policy = book([["state", "action"], ["a", "rest"], ["b", "go"]])
    assert evaluate(model, policy).values == pytest.approx([2, 6])


def test_thousands_of_states_are_as_in_csv(book, tmp_path):
    generator, count = np.random.default_rng(0), 2000
    to, paid = generator.integers(count, size=count), generator.normal(size=count).round(3)
    path = book([HEADER, *([at, "go", int(to[at]), 1, paid[at]] for at in range(count))])
    wanted = np.linalg.solve(np.eye(count) - 0.5 * np.eye(count)[to], paid)
    assert values(path) == pytest.approx(wanted, abs=1e-8)


def test_numbers_have_no_style_but_text_has(book):
    rows = [["k", "v"], [1, 1.234], [2, "0,5"], [3, "1.500"], [0.1 + 0.2, 1 / 3]]
    assert param(book(rows)) == {1: 1.234, 2: 0.5, 3: 1500, 0.3: 1 / 3}
    with pytest.raises(InputError, match=r"line 3: '1,234' .* may be"):
        param(book([["k", "v"], [1, 0.5], [2, "1,234"]]))


def test_truths_are_no_numbers(book):
    table = read_table(book([["k", "v"], [1, True], [2, 1], [3, False], [4, 0]]))
    assert table.columns[1] == ["true", "1", "false", "0"]


@pytest.mark.parametrize(
    ("keys", "texts"),
    [
        ([date(2024, 1, 15), datetime(2024, 1, 16)], ["2024-01-15", "2024-01-16"]),
        (
            [datetime(2024, 1, 15), datetime(2024, 1, 15, 0, 59, 59, 998000)],
            ["2024-01-15 00:00", "2024-01-15 01:00"],
        ),
        ([time(9), time(9, 30, 5)], ["09:00:00", "09:30:05"]),
        ([timedelta(hours=1), timedelta(hours=25)], ["01:00", "25:00"]),
    ],
)
def test_dates_and_times_are_names(book, keys, texts):
    assert list(param(book([["at", "price"], *([key, 1] for key in keys)]))) == texts


def test_a_date_is_no_probability(book):
    with pytest.raises(InputError, match=r"line 2: .* looks like a date"):
        values(book([HEADER, ["a", "go", "a", date(2024, 1, 2), 1]]))


def test_a_header_of_two_rows(book):
    rows = [["Age", "Sex"], [None, "Male", "Female"], [60, 1, 2]]
    path = book(rows, merged=["A1:A2", "B1:C1"])
    wanted = {60: {"Male": 1, "Female": 2}}
    assert param(path) == wanted
    assert param(path, "{file: m.xlsx, key: Age}") == wanted


def test_a_bare_matrix_away_from_the_corner(book):
    assert param(book([[], [None, 1, 2], [None, 3, 4.5]])) == [[1, 2], [3, 4.5]]


def test_formulas_are_their_saved_values(book):
    def with_reward(saved):
        path = book([*MOVES[:3], ["b", "go", "b", 1, "=1+1"]])
        return edited(path, r'<c r="E4".*?</c>', f'<c r="E4"{saved}</c>')

    assert values(with_reward("><f>1+1</f><v>3</v>")) == VALUES
    assert values(with_reward(' t="str"><f>""</f><v></v>')) == pytest.approx([2, 0])
    for unsaved in ["<f>1+1</f><v/>", "<f>1+1</f>", '<f t="shared" si="0"/>', "<f>1</f><v>0</v>"]:
        with pytest.raises(InputError, match="line 4: column 'reward' holds a formula with no"):
            values(with_reward(f">{unsaved}"))
    zero = edited(with_reward("><f>0</f><v>0</v>"), 'fullCalcOnLoad="1"', "", "xl/workbook.xml")
    assert values(zero) == pytest.approx([2, 0])
    with pytest.raises(InputError, match="line 4: column 'reward' holds the error #DIV/0!"):
        values(with_reward(' t="e"><f>1/0</f><v>#DIV/0!</v>'))


def test_a_column_that_is_not_read_may_hold_anything(book):
    extra = ["check", "#N/A", "=1/0", None]
    assert values(book([[*row, more] for row, more in zip(MOVES, extra, strict=True)])) == VALUES


def test_the_sheet_is_named_or_the_only_one_that_fits(book):
    one, two = [["k", "v"], ["a", 1]], [["j", "v"], ["a", 2]]
    path = book(Notes=[["Read me"], ["first"]], One=one, Two=two, Blank=[])
    assert param(path, "{file: m.xlsx, sheet: two}") == {"a": 2}
    assert param(path, "{file: m.xlsx, key: k}") == {"a": 1}
    with pytest.raises(InputError, match=r"any of the sheets One, Two\n.*sheet: NAME"):
        param(path)
    with pytest.raises(InputError, match=r"no sheet 'Three'\n.*Notes, One, Two, Blank"):
        param(path, "{file: m.xlsx, sheet: Three}")
    assert param(book(One=one, P=two)) == {"a": 2}
    assert param(book(One=one, Two=two, hidden=["Two"])) == {"a": 1}


def test_a_param_may_be_set_to_a_workbook(book):
    path = book(One=[["k", "v"], ["a", 1]], Two=[["k", "v"], ["a", 2]])
    assert param(path, "{file: old.xlsx, sheet: Two}", params={"p": path}) == {"a": 2}
    assert param(path, "0", params={"p": "{file: m.xlsx, sheet: One}"}) == {"a": 1}


def test_transitions_and_rewards_on_two_sheets(book):
    def two_sheets(last):
        pay = [["state", "reward"], ["a", 1.5], [last, 3]]
        path = book(Pay=pay, Moves=[row[:4] for row in MOVES])
        return spec(path, "transitions: m.xlsx\nrewards: m.xlsx")

    assert values(two_sheets("b")) == VALUES
    with pytest.raises(InputError, match="sheet 'Pay', line 3: there is no state 'c'"):
        values(two_sheets("c"))
    with pytest.raises(InputError, match=r"sheets Old, New\n.*'transitions'"):
        values(book(Old=MOVES, New=MOVES))


def test_a_declared_or_formatted_range_costs_nothing(book):
    path = edited(book(MOVES), r'<dimension ref="[^"]*"', '<dimension ref="A1:XFD1048576"')
    far = '<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'
    assert values(edited(path, "</sheetData>", far)) == VALUES


def test_cells_need_not_state_their_places(book):
    path = edited(book(MOVES), r'(<c|<row) r="\w+"', r"\1")
    assert values(path) == VALUES
    far = f'<row r="900000">{"<c/>" * 90}<c><v>1</v></c></row></sheetData>'
    with pytest.raises(InputError, match=r"line 900000: .* 20,000,000 cells"):
        values(edited(path, "</sheetData>", far))


def test_an_oversized_workbook_is_refused(book):
    far = '<row r="900000"><c r="CA900000"><v>1</v></c></row></sheetData>'
    with pytest.raises(InputError, match=r"line 900000: .*CA900000.* 20,000,000 cells"):
        values(edited(book(MOVES), "</sheetData>", far))
    path = edited(book(MOVES), "</sheetData>", " " * (20 << 20) + "</sheetData>")
    with pytest.raises(InputError, match="unpacks to 20 MB; the limit is"):
        values(path)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(SHEET.encode()) - 22, 1000)
    path.write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        values(path)


def test_a_long_text_in_many_cells_is_refused(book):
    texts = f"<sst><si><t>{'x' * 1_000_000}</t></si></sst>"
    path = edited(book(MOVES), "(?s)^.*$", texts, "xl/sharedStrings.xml")
    rows = "".join(f'<row><c r="A{at}" t="s"><v>0</v></c></row>' for at in range(5, 605))
    with pytest.raises(InputError, match="text is over the limit"):
        values(edited(path, "</sheetData>", f"{rows}</sheetData>"))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("m.xlsx", lambda data: data[: len(data) // 2], "damaged"),
        ("m.xlsx", lambda data: data[:900] + bytes(900) + data[1800:], "damaged"),
        ("m.xlsx", lambda data: b"from,action,to", "not a workbook"),
        ("m.xlsx", lambda data: b"\xd0\xcf\x11\xe0" + data, "password"),
        ("m.xls", bytes, r"\.xls workbooks are not read"),
        ("m.ods", bytes, r"\.ods workbooks are not read"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(book, name, damage, message):
    path = book(MOVES, name=name)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"{name}: .*{message}.*\n  fix"):
        param(path, name)


def test_a_sheet_that_breaks_off_is_damaged(book):
    with pytest.raises(InputError, match="damaged"):
        values(edited(book(MOVES), '<row r="4".*', ""))


def test_the_reader_is_imported_only_for_a_workbook():
    code = (
        "import sys, mdpsolve; mdpsolve.load(sys.argv[1]); print('python_calamine' in sys.modules)"
    )
    command = [sys.executable, "-c", code, INPUTS / "bare-matrix.yaml"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "False"


def test_transitions_and_rewards_name_their_sheets(book):
    moves = [row[:4] for row in MOVES]
    stuck = [moves[0], ["a", "go", "a", 1], ["b", "go", "b", 1]]
    low, high = ([["state", "reward"], ["a", 1.5 * k], ["b", 3 * k]] for k in (1, 2))
    path = book(transitions=stuck, Base=moves, Low=low, High=high)
    text = "transitions: {file: m.xlsx, sheet: base}\n"
    assert values(spec(path, text + "rewards: {file: m.xlsx, sheet: Low}")) == VALUES
    assert values(spec(path, text + "rewards: {file: m.xlsx, sheet: High}")) / 2 == VALUES
    for more, words in [
        ("rewards: m.xlsx", "say which: {file: m.xlsx, sheet: NAME}"),
        ("rewards: {file: m.xlsx, sheet: Mid}", "no sheet 'Mid'"),
        ("rewards: {file: m.xlsx, key: state}", "line 2: a table has no key 'key'"),
        ("", "reward"),
    ]:
        with pytest.raises(InputError, match=re.escape(words)):
            values(spec(path, text + more))


def test_a_state_may_be_called_file(tmp_path):
    text = "transitions: {file: {go: sheet}, sheet: {go: sheet}}\nrewards: {file: 1, sheet: 3}"
    assert values(spec(tmp_path / "m", text)) == VALUES


def test_a_sheet_that_is_cut_short(book):
    with pytest.raises(InputError, match="damaged: a part is missing or cut short"):
        values(edited(book(MOVES), r"(?<=<t>prob).*", ""))
