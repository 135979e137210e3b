"""Every command on models in which some states are worth -inf."""

from math import log
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

import mdpsolve
from mdpsolve.report.simulation import SimulationReport
from mdpsolve.report.solution import SolutionReport
from tests.studies.samples import loaded

ZERO_WEALTH = (Path(__file__).parents[1] / "faults/inputs/zero-wealth.yaml").read_text()
# `edge` is worth 1 / 0.55, by walking. `slope` cannot avoid the risk of `pit`.
PIT = """
discount: 0.9
start: edge
transitions:
  edge: {jump: {pit: 0.5, home: 0.5}, walk: {edge: 0.5, home: 0.5}}
  slope: {slide: {pit: 0.1, home: 0.9}, roll: pit}
  pit: {climb: edge, dig: pit}
  home: {rest: home}
rewards: {edge: {jump: 10, walk: 1}, slope: 1, pit: -inf}
"""


def test_zero_wealth(run, run_json):
    values = list(run_json("solve", ZERO_WEALTH)["values"].values())
    assert values[:2] == ["-inf", "-inf"] and values[2:] == approx([0, log(2), 2 * log(2)])
    rows = [line.split() for line in run("solve", ZERO_WEALTH).stdout.splitlines()]
    shown = [float(row[1]) for row in rows if row and row[0].startswith("w=")]
    assert shown == approx(list(map(float, values)), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "key", "edge", "slope"),
    [
        ("", "values", 1 / 0.55, "-inf"),
        ("--until home", "values", 2, "-inf"),
        ("--reach home", "values", 1, 0.9),
        ("--reach home --minimize", "values", 0.5, 0),
        ("--criterion average", "gains", 0, "-inf"),
        ("--sweeps 60", "values", 1 / 0.55, "-inf"),
    ],
)
def test_each_question(run_json, options, key, edge, slope):
    found = run_json("solve", PIT, "--q", *options.split())[key]
    assert (found["edge"], found["slope"]) == approx((edge, slope))


def test_a_gain_of_minus_infinity_that_all_states_share(run, run_json):
    spec = ZERO_WEALTH.replace("start: {w: 4}", "")
    assert run_json("solve", spec, "--criterion", "average")["gain"] == "-inf"
    assert "-inf per step" in run("solve", spec, "--criterion", "average").stdout


def test_tables_offer_no_action_that_is_ruled_out(run):
    assert "climb" not in run("solve", PIT, "--q").stdout
    assert "climb" not in run("evaluate", PIT, "--policy", "uniform", "--q").stdout
    assert "1 none 1 1 2 2" in " ".join(run("solve", ZERO_WEALTH).stdout.split())
    assert "w 0: none allowed" in " ".join(run("solve", ZERO_WEALTH, "--step", "2").stdout.split())


@pytest.mark.parametrize("width", [1, 60])
def test_a_grid_has_no_arrow_in_a_dead_end(run, width):
    cells = "cells: {P: {reward: -inf}}"
    spec = f"discount: 0.9\ngrid: {{map: 'P {'. ' * width}1', slip: 0, {cells}}}"
    shown = run("solve", spec, "--q").stdout
    assert "↑" not in shown.split("Q-values")[0] and ("P x" in shown or "\nx→" in shown)


def test_plots_say_what_is_infinite(tmp_path):
    model = loaded(tmp_path, PIT)
    SolutionReport(mdpsolve.solve(model)).draw(figure := Figure())
    assert "-inf; none allowed" in [text.get_text() for text in figure.axes[0].texts]
    simulation = mdpsolve.simulate(model, "uniform", episodes=50)
    SimulationReport(simulation, "").draw(figure := Figure())
    assert f"{np.isinf(simulation.returns).sum()} infinite" in figure.axes[0].get_xlabel()


def test_hidden_states_refuse_a_dead_end():
    seen = mdpsolve.load(Path(__file__).parents[2] / "specs/tiger.yaml")
    reward = np.where(seen.rows.pair_state() == 0, -np.inf, seen.rows.reward)
    rows, kept = seen.rows.with_rewards(reward).without_ruled_out()
    model = seen.with_rows(rows, seen.pair_action[kept])
    with pytest.raises(mdpsolve.InputError, match=f"ruled out in {seen.states[0]}, and states are"):
        mdpsolve.solve(model)


def test_sweeps_meet_a_dead_end_one_step_at_a_time(run_json):
    for sweeps in "1", "2", "3":
        swept = run_json("solve", PIT, "--sweeps", sweeps, "--q")
        stepped = run_json("solve", PIT, "--horizon", sweeps, "--q")
        assert (swept["values"], swept["q"]) == (stepped["values"], stepped["q"])


TRAP = """
discount: 1
start: a
terminal: [goal, trap]
transitions: {a: {risky: {goal: 0.5, trap: 0.5}, safe: goal}}
costs: {a: {risky: 1, safe: 3}}
"""


def test_a_terminal_state_that_until_misses_has_no_action(run, run_json):
    asked = TRAP, "--until", "goal"
    for command, *options in (["solve"], ["evaluate", "--policy", "uniform"]):
        lines = run(command, *asked, "--q", *options).stdout.splitlines()
        (row,) = (line.split() for line in lines if line.startswith("trap"))
        assert (row[1], row[-1]) == ("inf", "-")
    answer = run_json("solve", *asked, "--q")
    assert answer["policy"] == {"a": "safe", "goal": None, "trap": None}
    assert not answer["q"].get("trap")
    for file in ("policy.json", "policy.csv"):
        run("solve", *asked, "-o", file)
        assert run_json("evaluate", *asked, "--policy", file)["start_value"] == approx(3)
