"""What `solve` shows beside a penalty, after a few sweeps, and under a question set twice."""

from pathlib import Path

import pytest
from pytest import approx

from tests.studies.samples import RACING

ROOT = Path(__file__).parents[2]
# One sweep has not yet told `near` what `far` is worth.
PATIENCE = """
discount: 1
terminal: [end]
transitions:
  near: {take: end, wait: far}
  far: {left: end, right: end}
"""


def lines(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_a_penalty_changes_no_other_row(run):
    shown = lines(run("solve", (ROOT / "tests/faults/shown/penalty.yaml").read_text()))
    assert "fine 20 rich" in shown and "Start value 20" in shown


def test_values_and_q_come_from_the_same_sweep(run):
    racing = (ROOT / "specs/racing.yaml").read_text()
    shown = lines(run("solve", racing, "--discount", "1", "--sweeps", "2", "--q"))
    assert {"cool 3.5 fast", "warm 2.5 slow", "cool 3 3.5*", "warm 2.5* -10"} <= set(shown)


@pytest.mark.parametrize(("key", "sign"), [("rewards", ""), ("costs", "-")])
def test_a_star_marks_the_best_q_of_the_sweep(run, key, sign):
    spec = PATIENCE + f"{key}: {{near: {{take: {sign}1}}, far: {sign}5}}"
    shown = lines(run("solve", spec, "--sweeps", "1", "--q"))
    assert {f"near {sign}1 wait", f"near {sign}1* 0", f"far {sign}5* {sign}5*"} <= set(shown)


def test_a_grids_q_arrows_are_those_of_the_sweep(run):
    spec = "discount: 0.9\ngrid: {map: '. . 1', slip: 0}"
    values, q = run("solve", spec, "--sweeps", "0", "--q").stdout.split("Q-values")
    assert values.count("↑") == 1 and q.count("↑→↓←") == 2


@pytest.mark.parametrize("command", ["solve", "sweep", "batch"])
@pytest.mark.parametrize(("name", "one", "other"), [("discount", 0.5, 0), ("horizon", 2, 3)])
def test_a_question_set_twice_is_refused(run, command, name, one, other):
    result = run(command, RACING, "--set", f"{name}={one}", f"--{name}", str(other), code=2)
    assert f"--set and --{name} both give" in result.stdout + result.stderr


def test_a_param_may_share_its_name_with_an_option(run_json):
    spec = "params: {discount: 1}\ndiscount: 0\ntransitions: {a: {go: a}}\nrewards: discount"
    found = run_json("solve", spec, "--set", "discount=3", "--discount", "0.5")
    assert found["values"] == approx({"a": 6})
