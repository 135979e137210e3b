"""Every command, on a spec with `time`."""

from pathlib import Path

import pytest

import mdpsolve

# Buy one unit at 3 and sell it at 9; then buy at 2 and sell at 4.
TRADE = """
params: {price: prices.csv, fee: 0}
time: {hour: price}
variables: {held: 0..1}
decisions: {buy: -held..1 - held}
next: {held: held + buy}
reward: -price[hour] * buy - fee * abs(buy)
start: {held: 0}
"""
HOURS = [f"2024-03-01 0{hour}:00" for hour in range(5)]
AGES = """
time: {age: 60..63}
variables: {saved: 0..4}
decisions: {spend: 0..saved}
next: {saved: saved - spend}
reward: (age - 59) * min(spend, 2)
start: {saved: 4}
"""


@pytest.fixture(autouse=True)
def prices(tmp_path):
    rows = [f"{hour},{price}" for hour, price in zip(HOURS, [5, 3, 9, 2, 4], strict=True)]
    (tmp_path / "prices.csv").write_text("\n".join(["hour,price", *rows]))


def test_steps_are_labelled_by_a_tables_keys(run, run_json):
    result = run_json("solve", TRADE)
    assert (result["start_value"], result["time"], result["times"]) == (8, "hour", HOURS)
    assert [stage["held=0"] for stage in result["stages"]][1:4] == ["buy=1", "buy=0", "buy=1"]
    assert HOURS[3] in run("solve", TRADE).stdout
    assert f"at hour={HOURS[1]}" in run("solve", TRADE, "--step", HOURS[1]).stdout
    steps = run_json("plan", TRADE)["steps"]
    assert [(each["time"], each["reward"]) for each in steps] == list(
        zip(HOURS, [0, -3, 9, -2, 4], strict=True)
    )
    assert HOURS[4] in run("plan", TRADE).stdout
    assert run_json("simulate", TRADE)["mean"] == 8
    assert run_json("compare", TRADE)["agree"]
    assert "passed" in run("batch", TRADE + "expect: {start_value: 8}").stdout


def test_step_takes_the_times_values(run, run_json):
    shown = run("solve", AGES, "--step", "62", "--where", "saved == age - 58").stdout
    assert "saved=4" in shown and "spend=2" in shown and "saved=3" not in shown
    assert "from 60 to 63" in run("solve", AGES, "--step", "2", code=2).stderr
    (result,) = run_json("check", AGES, "--state", "saved=1", "--step", "63")["results"]
    assert result["compiled"]["saved=1"]["spend=1"] == {"reward": 4, "outcomes": {"saved=0": 1}}
    assert result["pairs"] == 4 * 15


def test_rules_may_use_the_time(run, run_json):
    result = run_json("evaluate", AGES, "--rule", "spend = min(saved, age >= 62)")
    assert (result["start_value"], result["policy_loss"]) == (7, 7)
    refused = run("evaluate", AGES, "--rule", "spend = age == 61", code=2).stderr
    assert "spend=1 at age=61, in state saved=0, which is not allowed" in refused
    swept = run_json("sweep", TRADE, "--set", "fee=0,2", "--rule", "buy = (price[hour] < 4) - held")
    assert [(each["start_value"], each["rule_value"]) for each in swept["results"]] == [
        (8, 8),
        (2, 0),
    ]
    assert "at hour=2024" in swept["results"][1]["changes"][0]["state"]


@pytest.mark.parametrize("name", ["policy.json", "policy.csv"])
def test_saved_policies(run, run_json, name):
    run("solve", TRADE, "-o", name)
    assert run_json("evaluate", TRADE, "--policy", name)["start_value"] == 8
    run("solve", AGES, "-o", name)
    later = AGES.replace("60..63", "61..64")
    assert "of the policy is for" in run("evaluate", later, "--policy", name, code=2).stderr


def test_policies_as_people_write_them(run, run_json):
    rows = [f"{age},{saved},{saved * (age == 61)}" for saved in range(5) for age in range(60, 64)]
    Path("long.csv").write_text("\n".join(["age,saved,spend", *rows]))
    assert run_json("evaluate", AGES, "--policy", "long.csv")["start_value"] == 4
    Path("same.yaml").write_text('"*": spend=1')
    assert run_json("evaluate", AGES, "--policy", "same.yaml")["start_value"] == 10
    refused = run(
        "evaluate", AGES + "allowed: age != 62 or spend != 1", "--policy", "same.yaml", code=2
    )
    assert "saved=2 at age=62 has no action 'spend=1'" in refused.stderr
    assert "all 5 equally" in run("evaluate", AGES, "--policy", "uniform").stdout


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["solve", "--horizon", "3"], "--horizon 3 contradicts 'time'"),
        (["solve", "--criterion", "average"], "--criterion average contradicts 'time'"),
        (["sweep", "--set", "horizon=2,3"], "contradicts 'time'"),
        (["solve", "--reach", "saved=0"], "--reach needs"),
        (["solve", "--until", "saved=0"], "--until needs"),
        (["solve", "--epsilon", "0.1"], "--epsilon needs"),
        (["learn"], "learning needs"),
        (["convert", "out.npz"], "writing a model file needs"),
        (["evaluate", "--policy", "optimal", "--mean", "saved"], "--mean needs"),
    ],
)
def test_refusals_name_time(run, command, words):
    said = run(command[0], AGES, *command[1:], code=2).stderr
    assert words in said and "'time'" in said


def test_what_agrees_with_time_is_taken(run_json):
    options = "--horizon", "4", "--criterion", "finite", "--discount", "0.5"
    assert run_json("solve", AGES, *options)["start_value"] == 4


def test_a_solve_that_is_cut_short_resumes(run, run_json):
    spec = AGES + "terminal: saved == 63 - age\nterminal_reward: age - 57\n"
    whole = run_json("solve", spec)
    run("solve", spec, "--checkpoint", "c", "--max-iterations", "2", code=3)
    resumed = run_json("solve", spec, "--checkpoint", "c")
    assert (resumed["iterations"], resumed["values"]) == (2, whole["values"])
    assert resumed["stages"] == whole["stages"]
    other = spec.replace("- 59", "- 58")
    assert "different model" in run("solve", other, "--checkpoint", "c", code=2).stderr


def test_a_policy_that_is_cut_short_keeps_to_what_is_allowed():
    model = mdpsolve.loads(AGES + "allowed: spend == 0 or age == 63")
    run = mdpsolve.simulate(model, max_iterations=1, strict=False, episodes=3)
    assert run.returns.tolist() == [8] * 3


@pytest.mark.parametrize("spec", [AGES, TRADE])
def test_plots_are_labelled_by_the_time(run, spec):
    pytest.importorskip("matplotlib")
    run("solve", spec, "--plot", "plot.svg")
    assert ("age = 62" if spec is AGES else HOURS[2]) in Path("plot.svg").read_text()
