"""Continuous time where the answer has a closed form, and what is refused."""

import json
import pickle
from math import exp, inf, log

import numpy as np
import pytest
from click.testing import CliRunner

import mdpsolve
from mdpsolve import InputError, loads, solve
from mdpsolve.cli.main import program
from tests.spec.helpers import ROOT, assert_says, refusal

SERVICE = ROOT / "tests/cases/continuous-time/service-rate.yaml"
REPAIR = ROOT / "tests/cases/continuous-time/repair-time.yaml"
# Under `wait` nothing happens. `go` swaps the states, at rates 2 and 3.
WAITING = """
variables: {x: 0..1}
decisions: {a: [wait, go]}
params: {rest: 1}
events:
  swap: {rate: (2 + x) * (a == go), next: {x: 1 - x}, reward: 1}
reward_rate: rest * (1 + x) * (a == wait)
start: {x: 0}
"""
WAITING_TABLE = """
params: {rest: 1}
transitions:
  x=0: {a=wait: {to: x=1, rate: 0, reward: 9}, a=go: {to: x=1, rate: 2, reward: 1}}
  x=1: {a=wait: {to: x=0, rate: 0}, a=go: {to: x=0, rate: 3, reward: 1}}
reward_rate: {x=0: {a=wait: rest}, x=1: {a=wait: 2 * rest}}
start: x=0
"""
waiting = pytest.mark.parametrize("spec", [WAITING, WAITING_TABLE], ids=["rules", "table"])
HALF = {state: {"a=wait": 0.5, "a=go": 0.5} for state in ("x=0", "x=1")}


def command(*arguments, code=0):
    result = CliRunner(catch_exceptions=False).invoke(program, list(map(str, arguments)))
    assert result.exit_code == code, result.output
    return result.stdout + result.stderr


def test_the_service_rate_under_each_question():
    model = mdpsolve.load(SERVICE)
    assert solve(model).gain == pytest.approx(8.475)
    later = model.posed(discount=0.9).with_params(fee=2)
    assert solve(later).start_value == pytest.approx(21.782977, abs=1e-6)
    assert pickle.loads(pickle.dumps(solve(later))).q == pytest.approx(solve(later).q)


@waiting
def test_waiting_for_ever_earns_the_reward_rate(spec):
    discounted = solve(loads(spec, discount=0.5, params={"rest": 5}))
    assert discounted.q[[0, 2]] == pytest.approx(np.array([5, 10]) / log(2))
    assert discounted.start_value == pytest.approx(2 * (1 + 10 / log(2)) / (2 + log(2)))
    average = solve(loads(spec, criterion="average"))
    assert (average.gain, *average.q[[0, 2]]) == pytest.approx((2.4, -inf, -inf))
    assert solve(loads(spec, criterion="average", params={"rest": 5})).gain == pytest.approx(10)
    going = {"x=0": "a=go", "x=1": "a=wait"}
    for rest, total in [(1, inf), (0, 0), (-1, -inf)]:
        found = mdpsolve.evaluate(model := loads(spec, discount=1, params={"rest": rest}), going)
        assert (found.start_value, found.q[0]) == pytest.approx((1 + total, total))
        assert mdpsolve.simulate(model, going, episodes=3).returns.tolist() == [1 + total] * 3


@waiting
def test_an_action_that_waits_for_ever_is_not_drawn_again(spec):
    # It comes to rest in x=0 twice as often as in x=1, after one swap on average.
    model = loads(spec, criterion="average")
    found = mdpsolve.evaluate(model, HALF)
    assert (found.gain, *found.shares) == pytest.approx((4 / 3, 2 / 3, 1 / 3))
    assert mdpsolve.simulate(model, HALF, episodes=4000).mean == pytest.approx(4 / 3, abs=0.03)
    assert mdpsolve.evaluate(
        loads(spec, discount=1, params={"rest": 0}), HALF
    ).start_value == pytest.approx(1)
    discounted = mdpsolve.simulate(loads(spec, discount=0.5), HALF, episodes=4000)
    assert discounted.mean == pytest.approx(discounted.exact, rel=0.03)


def test_an_event_that_changes_nothing_pays():
    spec = "variables: {x: [0]}\nevents: {tip: {rate: 3, reward: 2}}"
    assert solve(loads(spec, criterion="average")).gain == pytest.approx(6)
    assert solve(loads(spec, discount=0.9)).values[0] == pytest.approx(-6 / log(0.9))


def test_an_event_that_cannot_happen_may_name_a_member_that_does_not_exist():
    spec = """
    criterion: average
    variables:
      q[i in 1..3]: 0..1
    events:
      enter: {rate: 1 - sum(q), next: {"q[1]": 1}}
      move[i in 1..3]:
        rate: q[i] * i if i < 3 else 0
        next:
          q[i]: 0
          q[i + 1]: 1
      leave: {rate: "4 * q[3]", next: {"q[3]": 0}, reward: 1}
    where: sum(q) <= 1
    """
    assert solve(loads(spec)).gain == pytest.approx(1 / (1 + 1 + 1 / 2 + 1 / 4))


def test_the_draws_of_events_do_not_multiply():
    spec = """
    discount: 0.9
    variables: {x: 0..9, y: 0..9}
    random:
      jump[k in 1..40]: uniform(0, 9)
    events:
      hit[k in 1..40]: {rate: k, next: {x: "jump[k]", y: "9 - jump[k]"}, reward: "jump[k]"}
    """
    model = loads(spec)
    assert model.rows.entry_count == 100 * 40 * 10
    assert solve(model).values == pytest.approx(-820 * 4.5 / log(0.9))


def test_gains_differ_between_closed_classes_with_steps_that_take_no_time():
    rows = [
        ("s", "gamble", "a", 0.5, 7, 0),
        ("s", "gamble", "c", 0.5, 7, 0),
        ("s", "safe", "c", 1, 0, 2),
        ("a", "go", "b", 1, 6, 0),
        ("b", "go", "a", 1, 0, 2),
        ("c", "go", "d", 1, 1, 3),
        ("d", "go", "c", 1, 3, 1),
    ]
    keys = "from", "action", "to", "prob", "reward", "duration"
    records = [dict(zip(keys, row, strict=True)) for row in rows]
    found = solve(mdpsolve.load({"transitions": records, "criterion": "average"}))
    assert np.all(abs(found.gains - [2, 3, 3, 1, 1]) <= found.error_bounds)
    assert found.error_bound < 1e-9
    assert found.values == pytest.approx([9.75, 6, 0, -0.5, 1.5], abs=1e-7)


def test_a_mean_counts_a_draw_for_as_long_as_it_lasts():
    spec = "criterion: average\nvariables: {x: [0]}\nrandom: {long: bernoulli(0.5)}\n"
    found = mdpsolve.evaluate(loads(spec + "duration: 1 + 8 * long"), "uniform", means=["long"])
    assert found.means["long"] == pytest.approx(0.9)


def test_a_duration_goes_with_a_value_that_is_split_between_points():
    spec = """
    discount: 0.5
    variables: {x: "linspace(0, 1, 2)"}
    random: {d: {1: 0.5, 3: 0.5}}
    next: {x: d / 4}
    duration: d
    terminal: x == 1
    terminal_reward: 1
    """
    assert solve(loads(spec)).values[0] == pytest.approx((1 / 16 + 3 / 64) / (1 - 3 / 16 - 1 / 64))


@pytest.mark.parametrize(
    "moves",
    [
        "events: {step: {rate: 1 + a, next: {x: x + 1}}}",
        "next: {x: x + 1}\nduration: 1 / (1 + a)",
    ],
)
def test_goals_and_ruled_out_actions_keep_the_timing(moves):
    spec = f"variables: {{x: 0..4}}\ndecisions: {{a: 0..2}}\nterminal: x == 4\n{moves}\n"
    spec += "cost_rate: inf if a == 2 or x == 0 else x\nstart: {x: 1}"
    model = loads(spec, until="x == 3")
    assert solve(model).values[:4] == pytest.approx([inf, 1.5, 1, 0])
    assert mdpsolve.simulate(model).mean == pytest.approx(1.5, rel=0.1)
    assert solve(loads(spec, reach="x == 3")).values == pytest.approx([0, 1, 1, 1, 0])
    most = loads(spec, discount=1, objective="maximize")
    assert solve(most).start_value == pytest.approx(6)
    assert mdpsolve.simulate(most).mean == pytest.approx(6, rel=0.1)
    assert solve(loads(spec, discount=0.9)).values[0] == inf


def test_a_file_of_rates_with_a_cost_rate(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("From;Action;To;Rate;Cost rate\na;go;b;0,5;3\na;go;a;9;\nb;go;a;2;8\n")
    assert solve(mdpsolve.load(path, criterion="average")).gain == pytest.approx(4)


def test_a_plan_adds_up_over_time():
    spec = "discount: exp(-0.1)\nstart: a\nterminal: c\nrewards: {c: 7}\n"
    spec += "reward_rate: 1\ntransitions:\n"
    spec += "  a: {go: {to: b, duration: 2, reward: 5}}\n  b: {go: {to: c, duration: 3}}"
    route = mdpsolve.plan(loads(spec))
    assert route.durations == [2, 3]
    assert route.total == pytest.approx(5 + 10 * (1 - exp(-0.5)) + 7 * exp(-0.5))
    resting = mdpsolve.plan(loads(WAITING, criterion="average", params={"rest": 5}))
    assert (resting.ending, resting.durations) == ("idle", [0.5, inf])


def test_commands_speak_of_time(tmp_path):
    assert "8.475 per unit of time" in command("solve", SERVICE)
    assert "cost per unit of time" in command("simulate", SERVICE, "--steps", 50)
    shown = json.loads(command("check", SERVICE, "--state", "n=2", "--format", "json"))
    choice = shown["results"][0]["compiled"]["n=2"]["speed=4"]
    assert (choice["cost_rate"], choice["rate"]) == (15, pytest.approx({"n=1": 4, "n=3": 3}))
    sheet = command("check", REPAIR, "--state", "machine=down", "--format", "csv").splitlines()
    assert (sheet[0].split(",")[-1], float(sheet[-1].split(",")[-1])) == ("duration", 20)
    assert json.loads(command("compare", REPAIR, "--format", "json"))["agree"]
    points = mdpsolve.sweep(mdpsolve.load(SERVICE, discount=0.9), {"fee": [0, 2]}).points
    assert points[1].value == pytest.approx(21.782977)
    saved = tmp_path / "run.npz"
    command("solve", SERVICE, "--checkpoint", saved)
    # Only a cost rate differs.
    other = "--set", "wage={2: 1, 4: 13, 8: 21}", "--checkpoint", saved
    assert "different model" in command("solve", SERVICE, *other, code=2)


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve", "--horizon", 3],
        ["check", "--horizon", 3],
        ["solve", "--sweeps", 3],
        ["solve", "--epsilon", 0.1],
        ["learn"],
        *(["convert", f"out.{suffix}"] for suffix in ("yaml", "json", "csv", "npz", "umb", "mdp")),
    ],
    ids=str,
)
def test_what_needs_equal_steps_refuses(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, *rest = arguments
    assert "needs steps of equal length" in command(name, SERVICE, *rest, code=2)
    assert not list(tmp_path.iterdir())


RULES = "discount: 0.9\nvariables: {x: 0..2}\ndecisions: {a: [on, off]}\n"
RULES += "random: {d: {0: 0.5, 3: 0.5}}\n"
TABLE = "discount: 0.9\ntransitions:\n- {from: a, action: go, to: b, %s}\n"
TABLE += "- {from: b, action: go, to: a, %s}\n"
FAULTS = [
    (
        RULES + "events:\n  e[k in 1..2]: {rate: 3 - k * x}",
        "line 6",
        "-1",
        "x=2, action a=on",
        "e[2]",
    ),
    (RULES + "events:\n  e: {rate: 2 - d}", "line 6", "negative", "event e, draw d=3"),
    (RULES + "events:\n  e: {rate: 1 / x}", "line 6", "x=0", "event e"),
    (RULES + "events:\n  e: {rate: 1, next: {x: x + 1}}", "line 6", "outside", "event e"),
    (RULES + "events:\n  e: {next: {x: 0}}", "line 6", "has no rate"),
    (RULES + "events:\n  e: {rate: 1, nxt: {x: 0}}", "line 6", "next"),
    (RULES + "events: {e: {rate: 1}}\nreward: 1", "line 6", "reward_rate"),
    (RULES + "events: {e: {rate: 1}}\nduration: 1", "line 6", "no duration of its own"),
    (RULES + "events: {e: {rate: 1, cost: 1}}\nreward_rate: 1", "mixes rewards and costs"),
    (RULES + "events: {e: {rate: 1}}\nhorizon: 3", "line 6", "continuous time"),
    (RULES + "duration: 2 - d", "line 5", "duration is -1", "x=0, action a=on, draw d=3"),
    (RULES + "duration: d * (x < 2 or a == on)", "line 5", "x=2, action a=off", "for ever"),
    (RULES + "reward_rate: 1", "line 5", "no rates or durations"),
    (TABLE % ("rate: 1", "rate: -2"), "line 4", "rate is -2", "'go' in 'b'"),
    (TABLE % ("duration: -1", "duration: 2"), "line 3", "duration is -1"),
    (TABLE % ("duration: 0", "duration: 0"), "line 3", "'go' in 'a'", "for ever"),
    (TABLE % ("duration: 1", "prob: 1"), "line 4", "no duration"),
    (TABLE % ("rate: 1", "prob: 1"), "line 4", "rates and probabilities"),
    (TABLE % ("rate: 1", "duration: 1"), "line 4", "rates and durations"),
    (TABLE % ("prob: 1", "reward_rate: 1"), "line 4", "no rates or durations"),
    (TABLE % ("rate: 1", "rate: 1") + "observations: {go: {a: x, b: x}}", "line 5", "hidden"),
    (
        TABLE % ("rate: 1", "rate: 1, cost_rate: 1")
        + "- {from: b, action: go, to: b, rate: 1, cost_rate: 2}",
        "line 5",
        "two reward or cost rates",
    ),
]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[-1])
def test_faults(fault):
    assert_says(refusal(fault[0]), *fault[1:])


def test_a_variable_that_moves_by_steps_is_refused_among_events():
    spec = "discount: 0.9\nvariables: {z: 'tauchen(3, 0.5, 1)'}\nevents: {e: {rate: 1}}"
    assert_says(refusal(spec), "line 3", "z moves by itself")


def test_a_discount_of_zero_is_refused():
    with pytest.raises(InputError, match="discount of 0"):
        solve(loads(WAITING, discount=0))
