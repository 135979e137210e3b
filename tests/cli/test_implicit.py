"""A model without stored rows gives each command's output, as the stored one does."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import mdpsolve
from mdpsolve.model.transitions import ActionLists, Storage
from mdpsolve.numerics.arrays import pointers
from mdpsolve.spec.rules import storage
from mdpsolve.spec.rules.implicit import ImplicitRules
from mdpsolve.spec.rules.storage import unstored

STOCK = """
params: {price: 8, most: 6}
variables: {stock: 0..most}
decisions: {order: 0..most - stock}
random: {demand: "binomial(4, 0.5)"}
next: {stock: "max(stock + order - demand, 0)"}
reward: price * min(demand, stock + order) - 2 * order - 3 * (order > 0) - stock
final_reward: stock
start: {stock: 0}
expect: {policy: {stock=6: [order=0]}}
"""
# Ties, costs, a terminal state, a dead end, two decisions, and more states than a screen holds.
WALK = """
params: {price: 1}
variables: {x: 0..8, y: 0..7}
decisions: {dx: [0, 1], dy: "0..min(1, 7 - y)"}
allowed: x + dx <= 8
random: {slips: bernoulli(0.25)}
next: {x: x + dx * (1 - slips), y: y + dy * (1 - slips)}
cost: inf if (x == 2 and y == 5) or (x == 4 and dx and dy) else price + dx * dy
terminal: x == 8 and y == 7
terminal_cost: -3
start: {x: 1, y: 3}
"""
# A terminal state that must be avoided, and decisions on a grid that varies.
LEDGE = """
params: {price: 1}
variables: {x: 0..5}
decisions: {push: "[0, 1, min(x, 2)]"}
random: {gust: bernoulli(0.5)}
next: {x: "clip(x + push - 1 + gust * (x == 3), 0, 5)"}
reward: price * x - push / 4
terminal: x == 5
terminal_reward: -inf
start: {x: 1}
"""
CASES = {
    "stock": (STOCK, "order = max(0, 4 - stock)", "stock=2"),
    "walk": (WALK, "dx = x < 8 and not (x == 2 and y == 5)", "x=4 y=2"),
    "ledge": (LEDGE, "push = 0", "x=4"),
}
TIMES = re.compile(r"[\d.]+ m?s\b|\"seconds\": .*")


def by_steps(rules):
    """As under `time`."""
    rules.storage = Storage.STAGED
    return ImplicitRules(rules)


@pytest.fixture
def either_way(run, monkeypatch):
    def either_way(*arguments, **keywords):
        outputs = []
        for way in (unstored, by_steps):
            monkeypatch.setattr(storage, "unstored", way)
            result = run(*arguments, **keywords)
            outputs.append(TIMES.sub("", result.stdout + result.stderr))
        assert outputs[0] == outputs[1]
        return result

    return either_way


def rules_of(case):
    rules = [CASES[case][1], *["dy = 0"] * (case == "walk")]
    return [word for rule in rules for word in ("--rule", rule)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("layout", ["table", "json", "csv"])
def test_each_command_under_a_horizon(either_way, case, layout):
    spec, _, state = CASES[case]
    for command, *options in [
        ["solve"],
        ["solve", "--q"],
        ["solve", "--q", "--state", state, "--state", state[:-1] + "0"],
        ["solve", "--step", "3", "--all"],
        ["solve", "--sweeps", "2", "--q"],
        ["evaluate", "--policy", "optimal", "--q"],
        ["simulate", "--episodes", "50"],
        ["simulate", "--episodes", "50", *rules_of(case)],
        ["plan"],
        ["sweep", "--set", "price=1,3,20", "-j", "1", *rules_of(case)],
        ["check", "--state", state],
    ]:
        either_way(command, spec, *options, "--horizon", "5", "--format", layout)


@pytest.mark.parametrize("case", CASES)
def test_policies_that_never_change(either_way, case):
    for options in (rules_of(case), ["--policy", "uniform"], [*rules_of(case), "--shares"]):
        either_way("evaluate", CASES[case][0], "--horizon", "5", "--q", *options)


@pytest.mark.parametrize(
    ("case", "question"),
    [
        ("stock", ["--discount", "0.9"]),
        ("stock", ["--criterion", "average"]),
        ("walk", ["--discount", "1"]),
        ("ledge", ["--discount", "0.9"]),
    ],
)
def test_other_criteria(either_way, case, question):
    spec = CASES[case][0]
    either_way("solve", spec, *question, "--q", "--format", "json")
    either_way("plan", spec, *question)
    either_way("simulate", spec, *question, "--episodes", "20", "--steps", "30")
    either_way("evaluate", spec, *question, *rules_of(case), "--shares")


@pytest.mark.parametrize("name", ["policy.json", "policy.csv"])
@pytest.mark.parametrize("case", CASES)
def test_saved_policies(either_way, case, name):
    spec = CASES[case][0] + "horizon: 4\n"
    either_way("solve", spec, "-o", name)
    result = either_way("evaluate", spec, "--policy", name, "--format", "json")
    assert json.loads(result.stdout)["policy_loss"] == 0


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ('{"*": order=1}', 0),
        ('{"*": order=2}', 2),
        ("{stock=0: order=1}", 2),
        ('{stock=5: order=4, "*": order=0}', 2),
    ],
)
def test_policy_files_are_checked_alike(either_way, policy, code):
    Path("policy.yaml").write_text(policy)
    either_way("evaluate", STOCK, "--horizon", "3", "--policy", "policy.yaml", code=code)


def test_batch_and_plots(either_way, run, monkeypatch):
    assert "passed" in either_way("batch", STOCK + "horizon: 3\n").stdout
    pytest.importorskip("matplotlib")
    pictures = set()
    for way in (unstored, by_steps):
        monkeypatch.setattr(storage, "unstored", way)
        run("solve", WALK, "--horizon", "3", "--plot", "plot.svg")
        pictures.add(Path("plot.svg").read_bytes())
    assert len(pictures) == 1


def test_rows_are_built_only_on_request(monkeypatch):
    stored = mdpsolve.solve(mdpsolve.loads(STOCK, horizon=3))
    monkeypatch.setattr(storage, "unstored", by_steps)
    solution = mdpsolve.solve(model := mdpsolve.loads(STOCK, horizon=3))
    for owner, name in [
        (model, "rows"),
        (model, "pair_action"),
        (solution, "q"),
        (solution, "pairs"),
    ]:
        with pytest.raises(mdpsolve.InputError, match="not stored"):
            getattr(owner, name)
    assert solution.chosen.choices.dtype == np.int8
    table = solution.pair_table(range(7))
    assert (table.q.tolist(), table.tied.tolist()) == (stored.q.tolist(), stored.tied.tolist())
    assert model.stored().rows.probability.tolist() == stored.model.rows.probability.tolist()


def test_finding_pairs_in_lists():
    listed = np.random.default_rng(0).random((300, 37)) < np.linspace(0, 1, 300)[:, None]
    lists = ActionLists(pointers(listed.sum(axis=1)), np.nonzero(listed)[1])
    wanted = np.where(listed.ravel(), np.cumsum(listed) - 1, -1)
    assert lists.find(*np.indices(listed.shape).reshape(2, -1)).tolist() == wanted.tolist()
