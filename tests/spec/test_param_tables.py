"""Params that are read from files: key columns, matrices, remarks and other spellings."""

from pathlib import Path
from unicodedata import normalize

import pytest

from mdpsolve import load as load_file
from mdpsolve import solve
from tests.spec.helpers import assert_says, load, refusal

INPUTS = Path(__file__).parents[1] / "faults" / "inputs"
HEAD = "discount: 0\nvariables: {x: 0..0}\n"


def param(table, value="p.csv", reward="0", **options):
    spec = f"{HEAD}params: {{p: {value}}}\nreward: {reward}"
    return load(spec, {"p.csv": table}, **options).params["p"]


def test_bare_matrices():
    assert solve(load_file(INPUTS / "bare-matrix.yaml")).values == pytest.approx([16 / 3, 4, 0])


@pytest.mark.parametrize(
    ("table", "wanted"),
    [
        ("0,1\n1,0\n", [[0, 1], [1, 0]]),
        ("Moves\n\n0,5;1/2;0\n25%;0;0,75\n", [[0.5, 0.5, 0], [0.25, 0, 0.75]]),
        ("0,25;0,75\n0,5;0,5\n", [[0.25, 0.75], [0.5, 0.5]]),
        ("0,25\t0,75\n0,5\t0,5\n", [[0.25, 0.75], [0.5, 0.5]]),
        (",1,2\n,3,4\n", [[1, 2], [3, 4]]),
        ("1,,\n,2,\n3,,4\n", {0: {0: 1}, 1: {1: 2}, 2: {0: 3, 2: 4}}),
        ("5\n6\n7\n", [5, 6, 7]),
        ("5,6,7\n", [5, 6, 7]),
        ("price\n5\n6\n", [5, 6]),
        ("2024\n,1,2\n7,3,4\n", {7: {1: 3, 2: 4}}),
        ("from,1,2\n7,3,4\n", {7: {1: 3, 2: 4}}),
    ],
)
def test_numbers_alone_are_counted_from_0(table, wanted):
    assert param(table) == wanted


@pytest.mark.parametrize(
    ("table", "value", "words"),
    [
        ("0,1\n0.5,0.5\n0.25,0.75\n", "p.csv", ["line 1", "may number the columns"]),
        ("n/a,1,2\n0,1,2\n0,3,4\n", "p.csv", ["twice", "if this is a matrix"]),
        ("1,2\n3,$4\n5,6\n", "p.csv", ["line 2", "'$4'"]),
        ("k,v\n1,2\n", "{file: p.csv, key: age}", ["no column 'age'", "k, v"]),
        ("k,v\n1,2\n", "{file: p.csv, keys: k}", ["line 3", "did you mean 'key'"]),
        ("k,v\n1,2\n", "{file: p.csv, sheet: one}", ["line 3", "only a workbook"]),
    ],
)
def test_refusals(table, value, words):
    assert_says(refusal(f"{HEAD}params: {{p: {value}}}\nreward: 0", {"p.csv": table}), *words)


def test_a_key_column_need_not_be_first():
    table = "Rates,,\nv,Age,w\n1,60,2\n3,61,4\n"
    wanted = {60: {"v": 1, "w": 2}, 61: {"v": 3, "w": 4}}
    assert param(table, "{file: p.csv, key: age}") == wanted
    assert param(table, "{a: {file: p.csv, key: age}}") == {"a": wanted}


@pytest.mark.parametrize(("table", "key"), [("v,age\n1,60\n", 60), ("years,v\n70,1\n", 70)])
def test_a_file_that_is_set_keeps_the_key_if_it_has_it(table, key):
    assert param(table, "{file: old.xlsx, sheet: s, key: age}", params={"p": "p.csv"}) == {key: 1}


def test_other_mappings_keep_their_meaning():
    assert param("", "{file: 3, key: 4}") == {"file": 3, "key": 4}
    assert param("k,v\na,1\n", "{file: p.csv, disk: p.csv}") == {"file": {"a": 1}, "disk": {"a": 1}}


def test_a_column_of_remarks_is_left_out_unless_the_spec_picks_columns():
    table = "k,v,note\n0,5,as quoted\n1,6,\n"
    assert param(table, reward="p[x]") == {0: 5, 1: 6}
    whole = {0: {"v": 5, "note": "as quoted"}, 1: {"v": 6}}
    assert param(table, reward="p[x][v]") == whole
    assert param(table, reward="p[[0, 1][x]][v if x == 0 else note]") == whole


@pytest.mark.parametrize("amount", ["$5", "EUR 5", "5 kg"])
def test_amounts_are_no_remarks(amount):
    assert param(f"k,price,stock\n0,{amount},7\n") == {0: {"price": amount, "stock": 7}}


def test_a_header_takes_the_letter_case_of_the_spec_or_the_rows():
    assert param("K,MALE,Other\n0,1,2\n", reward="p[x][male]") == {0: {"male": 1, "Other": 2}}
    assert param("K,LOW,HIGH\nlow,1,2\nhigh,3,4\n")["high"] == {"low": 3, "high": 4}
    assert param("k,X,y\n0,1,2\n", reward="p[x][y]") == {0: {"X": 1, "y": 2}}


def test_decomposed_accents_are_the_same_name():
    table = normalize("NFD", "k,été,hiver\ncafé,1,2\n")
    assert param(table, reward="p[café][été]") == {"café": {"été": 1, "hiver": 2}}
