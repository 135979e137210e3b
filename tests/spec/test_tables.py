import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpsolve.spec.reader import read_transitions
from tests.spec.helpers import assert_says, choices, load, refusal

HEAD = "discount: 0.9\n"
LOOP = "transitions: {a: {go: a}}\n"
BET = {("s", "bet"): (1.0, {"s": 0.75, "end": 0.25}), ("s", "quit"): (0.0, {"end": 1.0})}
BET_CSV = "from,action,to,prob,reward\ns,bet,s,75%,4\ns,quit,end,,\ns,bet,end,rest,-8\n"


@pytest.mark.parametrize(
    "body",
    [
        "{s: {bet: {s: 3/4, end: rest}, quit: end}}\nrewards: {s: {bet: {s: 4, end: -8}}}",
        "{s: {bet: [{to: s, prob: .75, reward: 3}, {to: end, prob: .25, reward: -9}], quit: end}}"
        "\nrewards: {s: {bet: 1}}",
        "[{from: s, action: bet, to: s, prob: 0.75, reward: 4}, {from: s, action: quit, to: end},"
        " {from: s, action: bet, to: end, prob: 0.25, reward: -8}]",
        "bet.csv",
    ],
)
def test_every_way_to_write_a_table(body):
    model = load(f"{HEAD}terminal: [end]\ntransitions: {body}", {"bet.csv": BET_CSV})
    assert choices(model) == BET
    assert model.outcomes().reward.tolist() == [4, -8, 0]


def test_a_bare_csv_table(tmp_path):
    path = tmp_path / "bet.csv"
    path.write_text(BET_CSV.replace("reward", "Cost"))
    assert "no discount" in str(read_transitions(path).unposed)
    model = read_transitions(path).posed(discount=0.5)
    assert (choices(model), model.objective, model.unposed) == (BET, "minimize", None)
    path.write_text(BET_CSV.replace("reward", "payoff"))
    with pytest.raises(ValueError, match="payoff"):
        read_transitions(path)


@pytest.mark.parametrize("slip", ["Caf\u00e9", "cafe\u0301", "caf\u00e9."])
def test_a_slip_in_a_csv_table_makes_no_new_state(tmp_path, slip):
    path = tmp_path / "slip.csv"
    path.write_bytes(f"from,action,to\ncaf\u00e9,stay,caf\u00e9\ncaf\u00e9,go,{slip}\n".encode())
    with pytest.raises(ValueError, match="line 3: the states"):
        read_transitions(path)


def test_json_is_a_spec():
    spec = {"discount": 0.9, "horizon": None, "transitions": {"😀": {"go": {"😀": 1e0}}}}
    assert list(load(json.dumps(spec, indent="\t")).states) == ["😀"]


def test_names_are_the_text_as_typed():
    names = ["no", "on", "null", "010", "1_0", "1:30", "café", "1"]
    lines = "".join(f'  {name}: {{go: "1"}}\n' for name in names)
    model = load(f"{HEAD}start: null\ntransitions:\n{lines}")
    assert (list(model.states), model.start.argmax()) == (names, 2)


def test_order():
    body = "terminal: [z]\ntransitions: {b: {y: z, x: a}, a: {x: a, y: b}}\n"
    assert list(choices(load(HEAD + body))) == [("b", "y"), ("b", "x"), ("a", "y"), ("a", "x")]
    assert list(load(HEAD + body).states) == ["b", "a", "z"]
    model = load(f"{HEAD}{body}states: [z, a, b]\nactions: [x, y]")
    assert list(choices(model)) == [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")]


def test_stars_and_terminal_values():
    body = HEAD + "terminal: [t, u]\ntransitions: {a: {x: t, y: u}, b: {x: t, y: {t: .5, u: .5}}}\n"
    model = load(body + 'costs: {a: {x: 1}, t: 7, "*": {x: 2, "*": {t: 4, "*": 6}}}')
    assert [reward for reward, _ in choices(model).values()] == [1, 0, 2, 5]
    assert model.terminal_value.tolist() == [0, 0, -7, 0]
    assert not load(body + "rewards: 3").terminal_value.any()
    assert not load(body + 'rewards: {"*": 3}').terminal_value.any()


def test_anchors_and_merges():
    model = load(HEAD + "transitions:\n a: &usual {x: a, y: a}\n b: {<<: *usual, y: b}")
    assert [list(to) for _, to in choices(model).values()] == [["a"], ["a"], ["a"], ["b"]]


def outcomes(text):
    return choices(load(f"{HEAD}terminal: [b, c]\ntransitions: {{a: {{go: {text}}}}}"))["a", "go"]


def test_numbers_are_rounded_once():
    assert outcomes("{a: 0.999999, b: 1 - 0.999999}")[1]["b"] == 1e-6
    assert outcomes("{a: 0.999999, b: rest}")[1]["b"] == 1e-6
    assert outcomes("{a: 0.9999999999999, b: rest, c: 0}")[1] == {"a": 1}
    assert outcomes("{a: 0.33333, b: 0.33333, c: 0.33333}")[1]["a"] == pytest.approx(1 / 3, 1e-15)
    assert outcomes("[{to: a, prob: .1}, {to: a, prob: .2}, {to: b, prob: .7}]")[1]["a"] == 0.3
    assert outcomes("[{to: a, prob: 1/7, reward: .6}, {to: b, prob: 6/7, reward: -.1}]")[0] == 0


@given(st.lists(st.tuples(st.integers(1, 999), st.integers(-(10**9), 10**9)), min_size=1))
def test_a_mean_reward_is_the_nearest_float(draws):
    total = sum(weight for weight, _ in draws)
    listed = ", ".join(f"{{to: b, prob: {w}/{total}, reward: {r}e-3}}" for w, r in draws)
    assert outcomes(f"[{listed}]")[0] == float(sum(Fraction(w * r, 1000 * total) for w, r in draws))


def test_start_final_cost_and_expect():
    model = load("""
        name: Two
        horizon: 2 * 2
        terminal: [t]
        transitions: {a: {x: b, y: t}, b: {x: a}}
        start: {a: 1/4, b: rest}
        final_cost: {a: 5, "*": 1}
        expect: {values: {b: -inf}, policy: {a: [x, y], b: x}, start_value: 1/2}
    """)
    assert (model.name, model.horizon, model.discount) == ("Two", 4, 1)
    assert (model.start.tolist(), model.final_value.tolist()) == ([0.25, 0.75, 0], [-5, -1, 0])
    assert model.expect == (1e-6, {1: -np.inf}, {0: {0, 1}, 1: 0}, 0.5, None)


def test_overrides_replace_or_supply_the_question():
    assert load(LOOP, discount=0.5).discount == 0.5
    assert load(HEAD + LOOP, criterion="average").criterion == "average"
    assert load("criterion: average\n" + LOOP, horizon=3).criterion == "finite"


def test_observations():
    model = load("""
        discount: 0.9
        terminal: [t]
        transitions: {a: {look: a, go: t}, b: {look: b, go: a}}
        observations:
          look: {a: {hot: 0.8, "*": 0.1}, "*": cold}
          "*": {"*": {mild: rest, hot: 1/4}}
    """)
    assert list(model.observations.names) == ["hot", "cold", "mild"]
    assert model.observations.probability.tolist() == [
        [[0.8, 0.1, 0.1], [0, 1, 0], [0, 0, 0]],
        [[0.25, 0, 0.75], [0.25, 0, 0.75], [0, 0, 0]],
    ]
    assert model.start.tolist() == [0.5, 0.5, 0]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("transitions: {a: {go: {a: 1.5, b: -0.5}}, b: {go: a}}", "negative"),
        ("transitions: {a: {go: {a: .nan}}}", "line 2"),
        ("transitions: {a: {go: {a: rest, b: rest}}, b: {go: a}}", "more than one"),
        ("transitions: {a: {go: {a: 1.2, b: rest}}, b: {go: a}}", "sum to 1.2"),
        ("transitions: {a: {go: {a: 0,5, b: 0,5}}, b: {go: a}}", "point"),
        ("transitions: {a: {go: {a: min(1, 2)}}}", "quote"),
        ("transitions: {a: {go: a}, b: }", "'b' has no action"),
        ("transitions: {a: {go: }}", "no outcome"),
        ("transitions: [{from: a, to: a}]", "action"),
        ("transitions: {a: {go: [{to: a, probability: 1}]}}", "'prob'"),
        ("transitions: {a: {go: [{to: a, cost: 1}]}}\nrewards: 1", "mixes"),
        (LOOP + "terminal: [a]", "terminal state 'a' has actions"),
        (LOOP + "states: [a, b]", "'b' has no action"),
        (LOOP + "states: [a, a]", "twice"),
        (LOOP + "actions: [goo]", "'goo'"),
        (LOOP + "rewards: inf", "finite"),
        (LOOP + "rewards: 1e999", "too large"),
        (LOOP + "rewards: {a: {og: 1}}", "no action 'og'"),
        (LOOP + "rewards: {*: 1}", "quotes"),
        (LOOP + "reward: 1", "'rewards'"),
        (LOOP + "terminal: t\nrewards: {t: {go: 1}}", "one number"),
        ("transitions: {a: {x: a}, b: {y: a}}\nrewards: {a: {y: 1}}", "'a' has no action 'y'"),
        (LOOP + "criterion: average", "takes no discount"),
        (LOOP + "horizon: 2.5", "whole"),
        (LOOP + "start: b", "no state 'b'"),
        (LOOP + "expect: {start_value: 1}", "no start"),
        (LOOP + "expect: {policy: {a: stop}}", "no action 'stop'"),
        (LOOP + "grid: {map: S1}", "exactly one"),
        (LOOP + "version: 2", "version 1"),
        (LOOP + "observations: {go: {a: {x: 0.5}}}", "sum to 0.5"),
        ("transitions: {a: {go: b}, b: {go: a}}\nobservations: {go: {a: x}}", "ends in 'b'"),
        ('transitions: {a: {x: a}, b: {y: a}}\nobservations: {"*": {"*": o}}', "same actions"),
        ("transitions: !!python/object/apply:os.getcwd []", "tag"),
        ("transitions:\n\ta: b", "tabs"),
        ("transitions: &t {a: *t}", "anchor"),
        (LOOP + "---\na: 1", "second document"),
        (LOOP + "name: \x07", "U+0007"),
        ("transitions: " + "[" * 100_000, "nested"),
        (BOMB, "aliases"),
    ],
    ids=lambda value: value[-24:],
)
def test_refusals(body, words):
    assert_says(refusal(HEAD + body), words)


def test_all_faults_are_reported_in_one_run():
    error = refusal("""\
        discount: 1.5
        colour: red
        transitions:
          warm: {wait: wram}
          cool: {wait: {cool: 0.5}, run: {cool: q}}
          cool: {wait: cool}
        rewards: {col: 1}
        start: hot
        expect: {values: {cold: 1}}
    """)
    assert [fault.line for fault in error.faults] == [1, 2, 4, 5, 5, 6, 7, 8, 9]


def test_an_accountants_brackets_do_not_lose_a_sign():
    spec, head = "discount: 0.9\ntransitions: t.csv", "from,action,to,reward\na,x,a,"
    assert_says(refusal(spec, {"t.csv": head + "(1.5)"}), "line 2", "negative")
    assert choices(load(spec, {"t.csv": head + "(1 + 2) / 2"}))["a", "x"][0] == 1.5
