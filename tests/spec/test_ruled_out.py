"""A reward of -inf, in every form."""

import json
from math import inf, log

import numpy as np
import pytest

from mdpsolve import convert
from mdpsolve import load as load_file
from mdpsolve.numerics.rows import Rows
from mdpsolve.spec.reader import open_spec
from tests.spec.helpers import assert_same_choices, assert_says, choices, load, refusal

HEAD = "discount: 0.9\n"
TABLE = """
    discount: 0.9
    terminal: [end]
    transitions:
      a:
        risk: [{to: b, prob: 0.5, reward: -inf}, {to: a, prob: 0.5}]
        safe: [{to: b, prob: 0, reward: -inf}, {to: a, prob: 0.5, reward: 2}, {to: end, prob: 0.5}]
      b: {risk: a, safe: end}
    rewards: {b: -.inf}
"""
TABLE_CHOICES = {("a", "safe"): (1, {"a": 0.5, "end": 0.5}), ("b", "risk"): (-inf, {"b": 1})}
GRID = (
    HEAD
    + "grid:\n  map: S . X . -inf\n  slip: 0.2\n  cells: {X: {on_enter: -inf}, S: {reward: -inf}}"
)
WEALTH = HEAD + "variables: {w: 0..2}\ndecisions: {c: 0..2}\nnext: {w: w - c}\n"


def test_rows_without_ruled_out_pairs():
    rows = Rows.of(
        [0, 2, 2, 4, 5],
        [0, 1, 3, 5, 6, 7],
        [1, 0, 3, 0, 1, 3, 2],
        [1, 0.25, 0.75, 0.5, 0.5, 1, 1],
        [-inf, 4, -inf, -inf, 5],
    )._replace(reward_error=np.arange(5.0))
    left, kept = rows.without_ruled_out()
    assert kept.tolist() == [False, True, True, False, True]
    assert [each.tolist() for each in left] == [
        [0, 1, 1, 2, 3],
        [0, 2, 3, 4],
        [0, 3, 2, 2],
        [0.25, 0.75, 1, 1],
        [4, -inf, 5],
        [1, 2, 4],
    ]
    assert [each.tolist() for each in left.without_ruled_out()[0]] == [a.tolist() for a in left]


def test_a_table():
    model = load(TABLE)
    assert choices(model) == TABLE_CHOICES
    assert [each.tolist() for each in model.outcomes()] == [
        [0, 2, 3],
        [0, 2, 1],
        [0.5, 0.5, 1],
        [2, 0, -inf],
    ]


@pytest.mark.parametrize("cost", ["inf", "Inf", "Infinity", "+inf", "-log(0)"])
def test_a_csv_table_of_costs(cost):
    table = f"from,action,to,cost\na,x,a,{cost}\na,y,b,1\nb,x,a,{cost}\n"
    model = load(HEAD + "transitions: t.csv", {"t.csv": table})
    assert choices(model) == {("a", "y"): (1, {"b": 1}), ("b", "x"): (inf, {"b": 1})}


def test_a_param_may_be_named_like_infinity():
    model = load(HEAD + "params: {INF: 9}\ntransitions: {a: {x: a}}\nrewards: -INF")
    assert choices(model) == {("a", "x"): (-9, {"a": 1})}


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".csv"])
@pytest.mark.parametrize("spec", [TABLE, WEALTH + "reward: log(c) if c <= w else -inf"])
def test_dead_ends_survive_conversion(tmp_path, spec, suffix):
    convert(model := load(spec), path := tmp_path / f"model{suffix}")
    assert choices(load_file(path)) == choices(model)
    assert suffix != ".json" or json.loads(path.read_text())


def test_a_grid():
    model = load(GRID)
    assert_same_choices(
        choices(model),
        {
            ("r0c0", "up"): (-inf, {"r0c0": 1}),
            ("r0c1", "left"): (0, {"r0c0": 0.8, "r0c1": 0.2}),
            ("r0c2", "up"): (0, {"r0c2": 0.8, "r0c1": 0.1, "r0c3": 0.1}),
            ("r0c2", "right"): (0, {"r0c3": 0.8, "r0c2": 0.2}),
            ("r0c2", "down"): (0, {"r0c2": 0.8, "r0c1": 0.1, "r0c3": 0.1}),
            ("r0c2", "left"): (0, {"r0c1": 0.8, "r0c2": 0.2}),
            ("r0c3", "up"): (-inf, {"r0c3": 1}),
            ("r0c4", "up"): (-inf, {"r0c4": 1}),
        },
    )
    ends, successor, chance, reward = model.outcomes()
    assert (
        np.add.reduceat(chance * reward, ends[:-1].astype(int)).tolist()
        == model.rows.reward.tolist()
    )
    assert successor[reward == -inf].tolist() == [0, 3, 4]
    assert not model.terminal_value.any()


def test_a_grid_without_slip_risks_nothing_at_its_sides():
    found = choices(load(GRID.replace("0.2", "0")))
    assert [action for state, action in found if state == "r0c3"] == ["up", "down"]


@pytest.mark.parametrize(
    "payoff",
    [
        "reward: log(c) if 0 < c <= w else -inf",
        "reward: log(c * (c <= w))",
        "reward: 2 * log(c * (c <= w)) / 2",
        "cost: -log(c * (c <= w))",
        "params: {u: u.csv}\nreward: u[w][c]",
    ],
)
def test_rules_need_no_next_state_for_what_is_ruled_out(payoff):
    table = f"w,0,1,2\n0,-inf,-inf,-inf\n1,-inf,0,-inf\n2,-Inf,0,{log(2)}\n"
    model = load(WEALTH + payoff, {"u.csv": table})
    assert_same_choices(
        choices(model),
        {
            ("w=0", "c=0"): (-model.sign * inf, {"w=0": 1}),
            ("w=1", "c=1"): (0, {"w=0": 1}),
            ("w=2", "c=1"): (0, {"w=1": 1}),
            ("w=2", "c=2"): (model.sign * log(2), {"w=0": 1}),
        },
    )


def test_only_outcomes_that_can_happen_rule_out():
    model = load(
        HEAD + "variables: {x: 0..2}\nrandom: {d: bernoulli(x / 2), e: poisson(1)}\n"
        "next: {x: x + 5 * d}\nreward: e + (-inf if d else 1)"
    )
    wanted = {(f"x={x}", "step"): (-inf if x else 2, {f"x={x}": 1}) for x in range(3)}
    assert_same_choices(choices(model), wanted)
    successor, reward = model.rules.draw(np.tile([2, 0, 1], 50), np.random.default_rng(0))
    assert successor.tolist() == [2, 0, 1] * 50
    assert (reward == -inf).tolist() == [True, False, True] * 50
    assert np.isfinite(model.reward_noise)


@pytest.mark.parametrize(
    "spec",
    [
        "terminal: [x=1]\nstates: [x=0, x=1]\ntransitions: {x=0: {a=0: x=0, a=1: x=1}}\n"
        "rewards: {x=1: -inf}",
        "variables: {x: 0..1}\ndecisions: {a: 0..1}\nnext: {x: a}\nterminal: x == 1\n"
        "terminal_reward: -inf",
    ],
)
def test_a_terminal_state_worth_minus_infinity(spec):
    model = load("horizon: 1\n" + spec)
    assert choices(model) == {("x=0", "a=0"): (0, {"x=0": 1}), ("x=1", "a=0"): (-inf, {"x=1": 1})}
    assert not model.terminal_value.any()


MANY = """
discount: 0.9
variables: {x: 0..39999}
decisions: {a: 0..2}
next: {x: x - a}
reward: -inf if x % 7 == 3 or a > x else a
terminal: x % 1000 == 500
terminal_reward: -inf
"""


def test_many_blocks_against_a_plain_loop():
    wanted = {}
    for x in range(40000):
        stuck = x % 7 == 3 or x % 1000 == 500
        for a in [] if stuck else [a for a in range(3) if a <= x and (x - a) % 1000 != 500]:
            wanted[f"x={x}", f"a={a}"] = (a, {f"x={x - a}": 1})
        if stuck:
            wanted[f"x={x}", "a=0"] = (-inf, {f"x={x}": 1})
    assert choices(load(MANY)) == wanted


@pytest.mark.parametrize("spec", [MANY, GRID])
def test_parts_join_to_the_whole(tmp_path, spec):
    (path := tmp_path / "spec.yaml").write_text(spec)
    form = open_spec(path, {}, posed=False).form
    count = len(form.states)
    whole, *parts = (form.part(*span).rows for span in [(0, count), (0, 2), (2, 4), (4, count)])
    for field in ("successor", "probability", "reward"):
        assert np.array_equal(
            np.concatenate([getattr(p, field) for p in parts]), getattr(whole, field)
        )


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("transitions: {a: {x: a}}\nrewards: inf", "a reward of inf"),
        ("transitions: {a: {x: a}}\ncosts: -inf", "a cost of -inf"),
        ("transitions: {a: {x: a}}\nrewards: -1e999", "reward of -inf"),
        ("transitions: {a: {x: a}}\nrewards: inf - inf", "has no value"),
        ("transitions: {a: {x: {a: inf}}}", "not finite"),
        ("transitions: {a: {x: a}}\nrewards: -inf\nobservations: {x: {a: o}}", "observations"),
        ("grid: {map: S inf}", "a reward of inf"),
        ("variables: {x: 0..1}\nreward: -log(x)", "the value is inf"),
        ("variables: {x: 0..1}\ncost: log(x)", "the value is -inf"),
        ("variables: {x: 0..1}\nreward: x * log(x)", "has no value"),
        ("variables: {x: 0..1}\nreward: log(x) / x", "division by zero"),
        ("variables: {x: 0..1}\nreward: -1e200 * x * 1e200", "not finite"),
        ("variables: {x: 0..1}\nnext: {x: log(x)}", "not finite"),
        (
            "variables: {x: 0..1}\nrandom: {d: bernoulli(0.9), e: bernoulli(0.5)}\n"
            "reward: (2 * d - 1) * log(e)",
            "the value is inf",
        ),
    ],
)
def test_other_infinities_are_refused(spec, words):
    assert_says(refusal(HEAD + spec), words)
