import csv
import io
import json
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.sparse import identity

import mdpsolve
from mdpsolve.report.numbers import Precision, bound_text
from mdpsolve.report.solution import SolutionReport
from mdpsolve.report.writers import CHUNK, csv_pieces, json_pieces
from tests.studies.samples import (
    CORRIDOR,
    HOSTILE_NAMES,
    MACHINE,
    RACING,
    REPAIR,
    SHOP,
    TWO,
    hostile,
)

TIED = 'discount: 1\ngrid: {map: "S .\\n. +9", step_reward: -1}\n'


def words(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_json(run_json):
    answer = run_json("solve", RACING, "--q", "--method", "pi")
    assert [answer[key] for key in ("schema", "criterion", "objective", "method", "status")] == [
        *(1, "discounted", "maximize", "policy-iteration", "converged")
    ]
    assert answer["start_value"] == approx(15.5)
    assert answer["values"] == approx({"cool": 15.5, "warm": 14.5, "broken": 0})
    assert answer["policy"] == {"cool": "fast", "warm": "slow", "broken": None}
    assert answer["q"]["cool"] == approx({"slow": 14.95, "fast": 15.5})
    assert answer["ties"] == {}


def test_json_of_each_criterion(run_json):
    assert [stage["worn"] for stage in run_json("solve", MACHINE)["stages"]] == [
        "repair",
        "run",
        "run",
    ]
    assert run_json("solve", REPAIR)["gain"] == approx(1)
    assert run_json("solve", TIED)["ties"] == {"r0c0": ["right", "down"]}
    endless = "discount: 1\ntransitions: {a: {x: a}, b: {x: b}}\nrewards: {a: 1, b: -1}"
    assert run_json("solve", endless)["values"] == {"a": "inf", "b": "-inf"}


def test_gains_that_differ(run, run_json):
    spec = (
        "criterion: average\nstart: b\ntransitions: {a: {x: a}, b: {x: b}}\nrewards: {a: 1, b: 2}"
    )
    answer = run_json("solve", spec)
    assert (answer["gain"], answer["gains"]) == (approx(2), approx({"a": 1, "b": 2}))
    assert ["a", "1", "0", "x"] in words(run("solve", spec))


def test_csv_has_a_column_for_each_variable_and_decision(run):
    output = run("solve", SHOP, "--format", "csv", "--q", "--where", "stock < 2").stdout
    first, second = csv.DictReader(io.StringIO(output))
    assert [first[key] for key in ("state", "stock", "action", "order")] == [
        "stock=0",
        "0",
        "order=2",
        "2",
    ]
    assert float(first["value"]) == approx(5) == float(first["q:order=2"])
    assert second["q:order=6"] == ""


def test_output_of_many_blocks():
    count = 2 * CHUNK + 5
    model = mdpsolve.Model.from_arrays([identity(count)] * 2, np.arange(count), horizon=1)
    report = SolutionReport(mdpsolve.solve(model), q=True)
    answer = json.loads("".join(json_pieces(report)))
    assert list(answer["values"].values()) == list(range(count))
    assert len(answer["ties"]) == len(answer["q"]) == count
    rows = list(csv.DictReader(io.StringIO("".join(csv_pieces(report)))))
    assert [float(row["value"]) for row in rows] == list(range(count))


@pytest.mark.parametrize("file", ["policy.json", "policy.csv"])
@pytest.mark.parametrize("spec", [RACING, MACHINE, SHOP, TWO, hostile(), hostile(horizon=2)])
def test_the_output_is_a_policy_file(run, run_json, spec, file):
    run("solve", spec, "--q", "-o", file)
    answer = run_json("evaluate", spec, "--policy", file)
    assert answer["values"] == approx(run_json("solve", spec)["values"])


@pytest.mark.parametrize("file", ["policy.json", "policy.csv"])
def test_a_random_policy_reads_back(run, run_json, file):
    run("evaluate", RACING, "--policy", "uniform", "-o", file)
    assert run_json("evaluate", RACING, "--policy", file)["start_value"] == approx(0.15 / 0.20125)


def test_names_stay_text(run):
    table = run("solve", hostile()).stdout
    assert all(name in table for name in HOSTILE_NAMES)
    assert "'=1+1" in run("solve", hostile(), "--format", "csv").stdout
    escaping = 'discount: 0.5\nname: "\\e[2J"\ntransitions: {"\\e[31m": {"\\a": "\\e[31m"}}'
    for command in ("solve", "check"):
        output = run(command, escaping).stdout
        assert "\\x1b[31m" in output
        assert not {"\x1b", "\a"} & set(output)


def test_a_line_break_in_a_name_starts_no_row(run):
    run("solve", 'discount: 0\ntransitions: {"a\\r=1": {"b\\n=2": "a\\r=1"}}', "-o", "out.csv")
    with open("out.csv", newline="") as file:
        assert list(csv.reader(file))[1:] == [["a\r=1", "0.0", "b\n=2", ""]]


def test_wide_characters_line_up(run):
    lines = run("solve", "discount: 0\ntransitions: {東京: {go: abcd}, abcd: {go: 東京}}").stdout
    assert "\n東京 " + lines.split("\nabcd ")[1].splitlines()[0] in lines


def test_a_grid_is_drawn_as_a_grid(run):
    assert (
        """\
+-----+-----+-----+
|  8  |  9  | 10  |
|  >  |  >  | end |
+-----+-----+-----+
|  7  |#####|  9  |
| S ^ |#####|  ^  |
+-----+-----+-----+
"""
        in run("solve", CORRIDOR, charset="ascii").stdout
    )


def test_tied_arrows_and_q_values_round_a_cell(run):
    assert "S →(↓)" in run("solve", TIED).stdout
    assert "S →↓" in run("solve", TIED, "--discount", "0.9").stdout
    lines = run("solve", CORRIDOR, "--q").stdout.split("Q-values")[1].splitlines()
    assert [line.split("│")[2].split() for line in lines[2:5]] == [["8"], ["7", "→", "9"], ["8"]]


def test_a_policy_over_one_variable_is_ranges(run):
    output = run("solve", SHOP.replace("2: 1/2", "5: 1/2").replace("room: 6", "room: 9")).stdout
    assert "stock 0 to 4: order 5 - stock\nstock 5 to 9: order 0\n" in output


def test_a_range_claims_no_state_that_was_left_out(run):
    output = run("solve", SHOP, "--where", "stock == 3 or stock >= 5").stdout
    assert "stock 3:      order 0\nstock 5 to 6: order 0\n" in output


def test_a_policy_over_two_variables_is_a_table(run):
    lines = words(run("solve", TWO))
    assert ["a", "0", "1", "2", "3"] in lines
    assert ["1", "low", "low", "high", "high"] in lines


def test_more_variables_are_sliced(run):
    three = TWO.replace("b: 0..3", "b: 0..3, c: 0..1")
    assert "where c == " in run("solve", three).stdout
    assert "b 2 to 3: pick high" in run("solve", three, "--where", "a == 1 and c == 0").stdout


def test_a_large_model_prints_its_first_rows(run):
    large = SHOP.replace("room: 6", "room: 80")
    assert "69 more states: --all" in run("solve", large).stdout
    assert "stock=80" in run("solve", large, "--all").stdout


def test_sweeps_are_labelled_estimates(run, run_json):
    answer = run_json("solve", RACING, "--method", "vi", "--sweeps", "2", "--state", "cool")
    assert (answer["status"], answer["values"]) == ("truncated", {"cool": approx(3.35)})
    result = run("solve", RACING, "--method", "vi", "--sweeps", "2", "--trace")
    assert "estimate" in result.stdout
    assert result.stderr.count("iteration") >= 2


def test_not_converged_gives_the_best_answer_and_code_3(run_json):
    answer = run_json("solve", RACING, "--method", "vi", "--max-iterations", "2", code=3)
    assert answer["status"] == "not-converged"
    assert abs(answer["values"]["cool"] - 15.5) <= float(answer["error_bound"])


def test_reach_on_any_model(run_json):
    assert run_json("solve", RACING, "--reach", "broken")["start_value"] == approx(1)
    assert run_json("solve", RACING, "--reach", "warm", "--minimize")["start_value"] == 0


@given(st.lists(st.floats(-1e15, 1e15), min_size=1, max_size=4), st.floats(1e-18, 1e12))
def test_no_digit_goes_beyond_the_bound(values, bound):
    for value, text in zip(values, Precision(bound).texts(values), strict=True):
        printed = Decimal(text)
        last_place = 10.0 ** printed.normalize().as_tuple().exponent
        assert not printed or last_place >= 2 * bound * (1 - 1e-9)
        assert abs(float(printed) - value) <= max(10 * bound, 1e-5 * max(map(abs, values)))
    assert bound <= float(bound_text(bound)) <= 1.11 * bound


@pytest.mark.parametrize(
    ("values", "bound", "texts"),
    [
        ([15.5, 0, -1e-17], 1e-13, ["15.5", "0.0", "0.0"]),
        ([1603.59744], 0.004, ["1603.6"]),
        ([1234567.0], 300, ["1.235e+06"]),
        ([1.5e-9, np.inf], 1e-20, ["1.5e-09", "inf"]),
        ([1000, 0.000123], 1e-12, ["1000", "0.000123"]),
    ],
)
def test_numbers(values, bound, texts):
    assert Precision(bound).texts(values) == texts
