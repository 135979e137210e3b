import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpsolve.support.csvfile import guard, read_table, unguard
from mdpsolve.support.errors import InputError

CLEAN = "from,to,prob\na,b,0.25\nb,a,1250.5\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *expected):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return read_table(tmp_path / "table.csv", expected)

    return read


@pytest.mark.parametrize("expected", [(), ("from", "prob")])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Moves, by hand\n\n" + CLEAN,
        "Moves,,\nmade:,today,\n,,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        ' FROM , "To",Prob\n"a", b ,25%\nb,a,"1,250.5"',
        "from;to;prob\na;b;0,25\nb;a;1\u00a0250,5\n",
        "from;to;prob\na;b;1/4\nb;a;1.250,5\n",
    ],
)
def test_a_table_reads_alike_however_it_was_saved(read, text, expected):
    table = read(text, *expected)
    assert table.columns[table.require("from")] == ["a", "b"]
    assert table.numbers(table.require("p", "prob")).tolist() == [0.25, 1250.5]


def test_lines_allow_for_titles_gaps_and_line_breaks_in_cells(read):
    table = read('Title\nname,x\n"two\nlines",1\n\nlast,2\n')
    assert (table.header_line, table.lines.tolist()) == (2, [3, 6])


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("k;x\na;1\nb;1,234\n", 3, "1234 or 1.234"),
        ("k;x\n0,5;0.5\n1;0,5\nb;1.234\n", 4, "1234 or 1.234"),
        ("k,x\na,1\nb,n/a\n", 3, "'n/a'"),
        ("k,x\na,nan\n", 2, "finite"),
        ("k,x\na,1\nb,\n", 3, "empty"),
        ("k,x\na,1\nb,0,5\n", 3, "3 cells"),
        ('k,x\na,1\n"b,2\nc,3\n', 3, "quotes"),
        ("k,x,X\na,1,2\n", 1, "two columns"),
        ("k,y\na,1\n", 1, "no column 'x'"),
        ("\n,,\n", None, "empty"),
    ],
)
def test_refusals_name_the_line_and_cause(read, text, line, words):
    with pytest.raises(InputError, match=words) as caught:
        table = read(text, "k")
        table.numbers(table.require("x"))
    assert caught.value.faults[0].line == line


def test_other_cells_settle_what_a_comma_means(read):
    assert read("k;x\na;0,5\nb;1,234\n").numbers(1).tolist() == [0.5, 1.234]
    assert read("k;x\na;0.5\nb;1,234\n").numbers(1).tolist() == [0.5, 1234]


def test_truths(read):
    assert read("k,x\na,TRUE\nb,\nc,0\nd,yes\n").truths(1).tolist() == [True, False, False, True]
    with pytest.raises(InputError, match="line 3: column 'x' holds 'maybe'"):
        read("k,x\na,1\nb,maybe\n").truths(1)


@given(st.text("=+-@'\t1a.", max_size=5))
def test_a_guarded_cell_is_no_formula_and_comes_back(text):
    assert unguard(guard(text)) == text
    if guard(text).startswith(tuple("=+-@\t")):
        float(text)


def test_guarded_names_read_back_from_a_file(tmp_path):
    names = ["=1+1", "'=x", "-1", "-a", "@home", "it's", "'plain"]
    with open(tmp_path / "names.csv", "w", newline="") as file:
        csv.writer(file).writerows([["name", "n"], *([guard(name), 1] for name in names)])
    assert read_table(tmp_path / "names.csv").columns[0] == names
