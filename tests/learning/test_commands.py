"""learn, fit, solve --epsilon and compare --learners, on the command line."""

import json
import shlex

import pytest
from click.testing import CliRunner

from mdpsolve.cli.main import program
from tests.learning.samples import ROOT
from tests.learning.test_logs import LOG


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)

    def run(line, code=0):
        words = [str(ROOT / w) if w.startswith("specs/") else w for w in shlex.split(line)]
        result = CliRunner(catch_exceptions=False).invoke(program, words)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--format json" in line else result

    return run


def test_learned_json_is_a_policy_file(run, tmp_path):
    run("learn specs/forest.yaml --steps 1e5 --runs 3 -o learned.json")
    learned = json.loads((tmp_path / "learned.json").read_text())
    assert learned["values"]["young"] == pytest.approx(26.244, abs=0.5)
    assert (learned["policy"]["old"], learned["policy_loss"]) == ("wait", 0)
    assert [each["seed"] for each in learned["runs"]] == [0, 1, 2]
    assert learned["intervals"]["regret"][0] < learned["regret"] < learned["intervals"]["regret"][1]
    evaluated = run("evaluate specs/forest.yaml --policy learned.json --format json")
    assert evaluated["start_value"] == pytest.approx(26.244)


@pytest.mark.parametrize(
    "line",
    [
        "specs/cliff.yaml --method sarsa --epsilon 0.1 --runs 2 --q",
        "specs/maintenance.yaml",
        "specs/house-sale.yaml --method actor-critic",
        "specs/inventory.yaml --rule 'order = max(0, 8 - stock)' --features 1,stock",
        "specs/gridworld.yaml --policy uniform --method least-squares",
    ],
)
def test_every_format(run, tmp_path, line):
    line = f"learn {line} --steps 3000"
    assert "Policy loss" in run(line).stdout
    assert run(f"{line} --format csv").stdout.startswith("state,")
    assert run(f"{line} --format json --plot curves.svg")["steps"] == 3000
    assert "regret so far" in (tmp_path / "curves.svg").read_text()


def test_divergence_exits_with_3(run):
    line = "learn specs/gridworld.yaml --features 1,row,col --alpha 1"
    assert run(f"{line} --format json", 3)["status"] == "diverged"
    assert "diverged" in run(line, 3).stderr


def test_fit_writes_a_spec_and_reports_what_is_rare(run, tmp_path):
    report = run("fit log.csv --discount 0.5 --rare 2 -o fitted.yaml --format json")
    assert report["counts"] == {"A": {"go": 1, "quit": 1}, "B": {"go": 3}}
    assert (len(report["rare"]), report["untried"], report["terminal"]) == (2, 1, ["end"])
    assert run("solve fitted.yaml --format json")["policy"]["A"] == "quit"
    piped = run("fit log.csv --discount 0.5 --rare 2")
    assert piped.stdout == (tmp_path / "fitted.yaml").read_text()
    assert "taken as terminal" in piped.stderr


def test_learning_from_a_log_with_or_without_a_model(run):
    alone = run("learn --log log.csv --discount 1 --method monte-carlo --format json")
    assert alone["values"]["A"] == 2.5
    assert run("learn specs/cliff.yaml --log log.csv --method monte-carlo --format json") == alone
    assert "batch td" in run("learn --log log.csv --discount 0.9").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit log.csv", "states no discount"),
        ("fit log.csv --discount 1 -o log.csv", "overwrite an input"),
        ("learn --log log.csv --discount 1 -o log.csv", "overwrite an input"),
        ("learn --log log.csv", "states no discount"),
        ("learn --log log.csv --discount 1 --alpha 0.1", "takes no --alpha"),
        ("learn --log log.csv --discount 1 --method sarsa", "does not learn from a log"),
        ("learn specs/forest.yaml --policy uniform --q --steps 10", "no Q-values"),
        ("solve specs/forest.yaml --epsilon 2", "from 0 to 1"),
    ],
)
def test_bad_usage(run, line, message):
    assert message in run(line, 2).stderr


def test_solve_epsilon(run):
    value = run("solve specs/bandit.yaml --epsilon 0.2 --format json")["start_value"]
    assert value == pytest.approx(0.8 * 1.5 + 0.2 * (1 + 1.2 + 0.8 + 1.5) / 4)


def test_compare_puts_learners_beside_planners(run):
    line = "compare specs/forest.yaml --method pi --learners --steps 20000"
    compared = run(f"{line} --format json --plot compared.png")
    methods = [each["method"] for each in compared["results"]]
    assert (methods[:2], len(methods)) == (["policy-iteration", "q-learning"], 8)
    assert compared["agree"]
    assert "actor-critic" in run(line).stdout
