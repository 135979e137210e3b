"""Specs with `time`, against the same models with the time as a variable."""

import random

import numpy as np
import pytest
from scipy.optimize import linprog

import mdpsolve
from tests.spec.helpers import ROOT, assert_says, load, refusal


def generated(seed):
    """A spec in which a random set of formulas use the time, and its twin without `time`."""
    rng = random.Random(seed)
    first, steps, top = rng.randint(-2, 9), rng.randint(1, 6), rng.randint(2, 6)
    last = first + steps - 1

    def either(*formulas):
        """The first does not use the time."""
        return formulas[0] if rng.random() < 0.5 else rng.choice(formulas)

    word = rng.choice(["reward", "cost"])
    worst = "-inf" if word == "reward" else "inf"
    paid = either("sin(x + 2 * a) + d * y", "sin(x + a * t) + d * t / 3", "(a - 1) ** 2 * (t % 2)")
    if rng.random() < 0.3:
        paid = f"{worst} if {either('a + x == 3', 'x == t % 7', 'a == t % 3')} else {paid}"
    ends = either("false", "x == 0", "x == t % 4", "t % 3 == 0")
    worth = either("y + 1", "x + t / 2", f"{worst} if (y + t) % 3 == 0 else 2")
    spec = {
        "discount": rng.choice([1, 0.9]),
        "variables": {"x": f"0..{top}", "y": [0, 1]},
        "decisions": {"a": either("0..2", "0..(x + t) % 4", "[0, t % 3, x / 2]")},
        "allowed": either("true", "a == 0 or (a + t) % 2 == 0", "a <= x"),
        "random": {"d": f"binomial(2, {either('0.3', '(t % 4 + 1) / 5')})"},
        "next": {"x": f"clip(x + ceil(a) - d + {either('0', 't % 2')}, 0, {top})", "y": "d == 1"},
        word: paid,
        "terminal": ends,
        f"terminal_{word}": worth,
        f"final_{word}": "x / 3",
    }
    # The twin's clock stops at the last time, which is the one that the horizon goes by.
    twin = spec | {"horizon": steps, "variables": {"t": f"{first}..{last}", **spec["variables"]}}
    twin["next"] = {"t": f"min(t + 1, {last})", **spec["next"]}
    return spec | {"time": {"t": f"{first}..{last}"}}, twin


def both(seed):
    spec, twin = generated(seed)
    model = mdpsolve.load(spec)
    try:
        return model, mdpsolve.load(twin)
    except mdpsolve.InputError as error:
        assert "every state is terminal" in str(error)
        pytest.skip("only time can end every state at once")


def assert_same_values(found, wanted):
    count = len(found.values)
    slack = found.error_bounds + wanted.error_bounds[:count]
    with np.errstate(invalid="ignore"):
        near = np.abs(found.values - wanted.values[:count]) <= slack
    assert np.all(near | (found.values == wanted.values[:count]))
    assert found.error_bound < 1e-9


@pytest.mark.parametrize("seed", range(80))
def test_time_is_a_variable_that_counts_the_steps(seed):
    model, twin = both(seed)
    found, wanted, count = mdpsolve.solve(model), mdpsolve.solve(twin), len(model.states)
    assert_same_values(found, wanted)
    tables = found.pair_table(range(count)), wanted.pair_table(range(count))
    assert model.actions.take(tables[0].action) == twin.actions.take(tables[1].action)
    assert tables[0].q == pytest.approx(tables[1].q, abs=1e-9)
    assert tables[0].tied.tolist() == tables[1].tied.tolist()
    # Its policy, followed in the twin, is optimal there; the twin's other times are never met.
    stages = wanted.stages.copy()
    for step, actions in enumerate(found.stages):
        names = [twin.actions.index(model.actions[a]) if a >= 0 else -1 for a in actions]
        stages[step, step * count : (step + 1) * count] = names
    assert_same_values(found, mdpsolve.evaluate(twin, stages).solution)
    assert_same_values(mdpsolve.evaluate(model, found.stages).solution, wanted)
    assert_same_values(*(mdpsolve.evaluate(each, "uniform").solution for each in (model, twin)))


@pytest.mark.parametrize("seed", range(25))
def test_episodes_and_plans_are_those_of_the_twin(seed):
    model, twin = both(seed)
    start = "x=2 y=1"
    theirs = f"{model.time.steps[0]} {start}"
    for policy in ("optimal", "uniform"):
        run = mdpsolve.simulate(model, policy, start=start, episodes=3000)
        exact = mdpsolve.simulate(twin, policy, start=theirs, episodes=1).exact
        assert run.mean == pytest.approx(exact, abs=1e-9 + 4.5 * (run.deviation or 0) / 3000**0.5)
    mine, wanted = mdpsolve.plan(model, start), mdpsolve.plan(twin, theirs)
    if mine.probability > 0.5:
        assert (mine.ending, mine.total) == (wanted.ending, pytest.approx(wanted.total))


def test_thousands_of_states_against_backward_induction():
    model = mdpsolve.loads("""
        discount: 0.99
        time: {day: 1..12}
        variables: {x: 0..2999}
        decisions: {move: -20..20}
        allowed: 0 <= x + move < 3000
        next: {x: x + move}
        reward: sin(x * day / 50) - abs(move) / 30
    """)
    x, moves, values = np.arange(3000), np.arange(-20, 21), np.zeros(3000)
    for day in range(12, 0, -1):
        ahead = np.pad(values, 20, constant_values=-np.inf)[x[:, None] + moves + 20]
        values = np.sin(x * day / 50) + (0.99 * ahead - abs(moves) / 30).max(axis=1)
    assert mdpsolve.solve(model).values == pytest.approx(values, abs=1e-11)


def test_a_fair_bet_at_every_step_is_worth_nothing():
    model = mdpsolve.loads("""
        time: {t: 1..4}
        variables: {x: 0..1}
        random: {win: bernoulli(1 / (t + 2))}
        reward: (t + 1) / 10 if win else -0.1
    """)
    assert mdpsolve.solve(model).values.tolist() == [0, 0]


PLAIN = "time: {age: 1..3}\nvariables: {x: 0..2}\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PLAIN + "horizon: 3", ["line 3", "'horizon' also sets"]),
        (PLAIN + "criterion: average", ["line 3", "'criterion' is not finite"]),
        (PLAIN + "duration: 2", ["line 3", "'time'", "'duration' is for continuous time"]),
        (PLAIN + "events: {e: {rate: 1}}", ["line 3", "'events' is for continuous time"]),
        (PLAIN + "where: x < age", ["line 3", "cannot use the time 'age'"]),
        (PLAIN + "final_reward: age", ["line 3", "cannot use the time 'age'"]),
        (PLAIN + "params: {age: 1}", ["'age' is declared twice"]),
        (PLAIN + "next: {age: 2}", ["line 3", "no variable 'age'"]),
        ("time: {age: 1..3}\nvariables: {x: 0..age}", ["line 2", "only constants"]),
        ("time: {age: 1..x}\nvariables: {x: 0..2}", ["line 1", "the time's domain"]),
        ("time: {a: 1..2, b: 1..2}\nvariables: {x: 0..2}", ["line 1", "takes one name"]),
        ("time: 25..85\nvariables: {x: 0..2}", ["line 1", "must be a mapping"]),
        ("time: {t: 1..1e9}\nvariables: {x: 0..2}", ["line 1", "1,000,000,000 steps"]),
        ("time: {t: 1..2}\ngrid: {map: S . +1}\ndiscount: 1", ["line 1", "no key 'time'"]),
    ],
)
def test_what_cannot_go_with_time(text, words):
    assert_says(refusal(text), *words)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("reward: x / (age - 2)", "at age=2, in state x=0"),
        ("next: {x: x + (age == 2)}", "the next x is 3, outside 0..2, at age=2, in state x=2"),
        ("allowed: age + x != 2", "at age=2, the state x=0 has no action|at age=1, the state x=1"),
        ("terminal: 1 / (age - 2) > 5", "at age=2, in state x=0"),
    ],
)
@pytest.mark.parametrize("study", [mdpsolve.solve, mdpsolve.check])
def test_faults_name_the_time(rule, words, study):
    with pytest.raises(mdpsolve.InputError, match=words) as caught:
        study(mdpsolve.loads(PLAIN + rule))
    assert caught.value.faults[0].line == 3


def test_the_shipped_battery_against_a_linear_program():
    model = mdpsolve.load(ROOT / "specs/battery.yaml")
    price = np.array(list(model.params["price"].values()))
    charge = np.hstack([np.tri(24), -np.tri(24)])
    limits = np.vstack([charge, -charge]), [10] * 24 + [0] * 24
    best = -linprog(np.append(price, 2 - price), *limits, bounds=(0, 3)).fun
    assert mdpsolve.solve(model).start_value == pytest.approx(best) == model.expect.start_value


SERIES = """
    params: {price: %s}
    time: {t: %s}
    variables: {x: 0..0}
    reward: price[t]
"""


@pytest.mark.parametrize(
    ("table", "domain", "words"),
    [
        ("t,p\n00:00,1\n01:00,\n02:00,3", "price", "line 3: the time '01:00' has no value"),
        ("t,p\n2020,1\n2021,3\nAverage,2", "price", "line 4: the row 'Average' looks like"),
        ("p\n1\n2\n\n4", "0..len(price) - 1", "line 4: the column of numbers has an empty"),
        ("p\n30\n20", "price", "0..len(list) - 1 its positions"),
        ("p\n30\n30", "price", "write 0..len(price) - 1"),
        ("t,low,high\n1,2,3", "price", "the keys are 'low', 'high'"),
    ],
)
def test_a_series_neither_loses_nor_gains_steps(table, domain, words):
    with pytest.raises(mdpsolve.InputError) as caught:
        mdpsolve.solve(load(SERIES % ("p.csv", domain), {"p.csv": table}))
    assert_says(caught.value, words)


@pytest.mark.parametrize(
    ("param", "table", "domain"),
    [
        ("{file: p.csv, key: t}", ",t,p\n0,mon,1\n1,tue,3", "price"),
        ("p.csv", "t,p\n1,1\n2,\n3,3\nAverage,2", "[1, 3]"),
        ("p.csv", "p\n\n1\n\n2\n\n1\n\n", "0..2"),
    ],
)
def test_series_as_they_are_saved(param, table, domain):
    model = load(SERIES % (param, domain), {"p.csv": table})
    assert mdpsolve.solve(model).values == pytest.approx([4])


def test_time_without_a_name():
    assert_says(refusal("time: 1..3\nvariables: {x: 0..1}"), "line 1", "write time: {age: 25..85}")
