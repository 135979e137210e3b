from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from mdpsolve.model.transitions import Storage
from mdpsolve.spec.reader import read_spec
from mdpsolve.spec.rules.declared import listed_values
from mdpsolve.spec.rules.queries import over_states
from mdpsolve.spec.rules.thumb import actions_by_rule
from mdpsolve.support.errors import InputError
from tests.spec.helpers import ROOT, assert_says, choices, load, refusal

HEAD = "discount: 0.9\n"
X = HEAD + "variables: {x: 0..2}\n"


def rewards(text, files=None):
    return [reward for reward, _ in choices(load(text, files)).values()]


def test_states_are_combinations_that_pass_where():
    model = load(HEAD + "variables: {a: -1..0, b: [on, out of use, 0.50]}\nwhere: a or b != on")
    names = ["a=-1 b=on", "a=-1 b=out of use", "a=-1 b=0.50", "a=0 b=out of use", "a=0 b=0.50"]
    assert list(model.states) == names
    assert list(map(model.states.find, names)) == [0, 1, 2, 3, 4]
    assert list(map(model.states.find, ["b=0.5 a=0", "a=0 b=on", "a=0"])) == [4, None, None]
    assert model.states.columns["a"].tolist() == [-1, -1, -1, 0, 0]
    assert model.states.columns["b"][1] == "out of use"


def test_real_values_print_four_digits_and_split_linearly():
    model = load(HEAD + "variables:\n w: linspace(0, 1, 4)\nnext:\n w: min(w + 1/12, 1)")
    assert list(model.states) == ["w=0", "w=0.3333", "w=0.6667", "w=1"]
    assert choices(model)["w=0.3333", "step"][1] == pytest.approx(
        {"w=0.3333": 0.75, "w=0.6667": 0.25}
    )
    model = load(
        HEAD + "variables:\n w: points([0.3, 0.2, 0.1])\nnext:\n w: min(w + 0.1, 0.4) - 0.1"
    )
    assert model.rows.successor.tolist() == [0, 1, 2]


def test_two_variables_split_on_one_draw():
    model = load("""
        discount: 0.9
        variables: {a: "points([0, 1])", b: "points([0, 1])"}
        random: {d: bernoulli(1/2)}
        next: {a: d / 2, b: d / 4}
    """)
    assert model.rows.probability[:4].tolist() == [11 / 16, 1 / 16, 3 / 16, 1 / 16]


@pytest.mark.parametrize(
    ("decisions", "wanted"),
    [
        ("{u: x..1.5 * x}", [["u=0"], ["u=1"], ["u=2", "u=3"]]),
        ("{u: [0, x, batch]}", [["u=0", "u=2"], ["u=0", "u=1", "u=2"], ["u=0", "u=2"]]),
        ('{u: "linspace(0, x, 3)"}', [["u=0"], ["u=0", "u=0.5", "u=1"], ["u=0", "u=1", "u=2"]]),
        ('{u: "menu[x]"}', [["u=a"], ["u=a", "u=b"], ["u=b"]]),
        ("{u: [batch], v: x..u}", [[f"u=2 v={v}" for v in range(x, 3)] for x in range(3)]),
    ],
)
def test_decisions_may_depend_on_the_state(decisions, wanted):
    pairs = choices(
        load(f"{X}params: {{batch: 2, menu: [[a], [a, b], [b]]}}\ndecisions: {decisions}")
    )
    assert [[action for state, action in pairs if state == f"x={x}"] for x in range(3)] == wanted


def test_listed_names_stand_for_themselves_unless_hidden():
    body = HEAD + "params: {idle: 5, pay: {idle: 1, on-call: 2}}\nvariables: {m: [idle, on-call]}\n"
    assert rewards(body + "reward: pay[m] + idle * (m == 'idle') + (m in ['on-call'])") == [6, 3]
    assert load(body + "next: {m: on-call}").rows.successor.tolist() == [1, 1]
    assert_says(refusal(body + "reward: m == idle"), "quotes")
    assert_says(refusal(body + "reward: m == 'idel'"), "'idle'")
    assert_says(refusal(body + "reward: m + 1"), "not a number")


def test_a_csv_row_as_a_draw():
    model = load(
        HEAD + "params: {p: p.csv}\nvariables: {s: [well, ill]}\n"
        "random:\n d: choice(p[s], rest=well)\nnext: {s: d}",
        {"p.csv": "from,ill,dead\nwell,0.1,\nill,0.6,0\n"},
    )
    assert choices(model)["s=ill", "step"][1] == {"s=well": 0.4, "s=ill": 0.6}


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("reward: 2 / x if x else 0", [0, 2, 1]),
        ("reward: x and 2 / x", [0, 2, 1]),
        ("let: {r: 2 / x}\nreward: r if x else 0", [0, 2, 1]),
        ("params: {z: 0}\nlet: {r: 1 / z}\nreward: r if x > 5 else 1 / z if x > 4 else 3", [3] * 3),
        ("terminal: x == 0\nreward: 2 / x\nnext: {x: x - 1}", [2, 1]),
        ("where: x > 0\nreward: 2 / x", [2, 1]),
        ("decisions: {u: 0..1}\nallowed: u\nreward: 1 / u\nnext: {x: 9 - 9 * u}", [1, 1, 1]),
        ("random: {d: {0: 0, 2: 1}}\nreward: 1 / d\nnext: {x: 4 - d}", [0.5] * 3),
        ("random:\n d: uniform(1, x)\nreward: d if x else 0", [0, 1, 1.5]),
        ("params: {p: [4, 5]}\nreward: p[x - 1] if x else 0", [0, 4, 5]),
    ],
)
def test_nothing_is_an_error_where_it_does_not_count(body, wanted):
    assert rewards(X + body) == wanted


def test_a_fair_bet_pays_exactly_nothing():
    assert rewards(X + "random: {w: bernoulli(1/7)}\nreward: 0.6 * x if w else -0.1 * x") == [0] * 3


@pytest.mark.parametrize(
    "draw", ['{1: "p[x]", 0: rest}', '{1: "p[x]", 0: "1 - p[x]"}', "bernoulli(p[x])"]
)
def test_a_small_remainder_keeps_its_digits(draw):
    model = load(f"{X}params: {{p: [0.999999, 1, 1]}}\nrandom:\n d: {draw}\nnext: {{x: d}}")
    assert choices(model)["x=0", "step"][1]["x=0"] == 1e-6


def test_many_draws_are_summed_in_stages():
    coins = [f"c{number}" for number in range(60)]
    draws = ", ".join(f"{coin}: bernoulli(1/2)" for coin in coins)
    model = load(f"{X}random: {{{draws}}}\nnext:\n x: min({' + '.join(coins)}, 2)")
    assert model.rows.probability[:2].tolist() == [2.0**-60, 60 * 2.0**-60]


@pytest.mark.parametrize(
    ("start", "wanted"),
    [
        ("{x: 1, w: 2}", [0, 0, 0, 1]),
        ("{x: 0}", [0.5, 0.5, 0, 0]),
        ("{x: 0, w: 0.5}", [0.75, 0.25, 0, 0]),
        ("w > x", [0, 0.5, 0, 0.5]),
        ("x=1 w=0", [0, 0, 1, 0]),
    ],
)
def test_start(start, wanted):
    model = load(f'{HEAD}variables: {{x: 0..1, w: "points([0, 2])"}}\nstart: {start}')
    assert model.start.tolist() == wanted


def test_terminal_and_final_costs():
    model = load(X + "horizon: 2\nterminal: x == 0\nterminal_cost: 5\nfinal_cost: 2 / x")
    assert (model.terminal_value.tolist(), model.final_value.tolist()) == ([-5, 0, 0], [0, -2, -1])


def test_expectations_of_states_that_an_override_removed_are_dropped():
    model = read_spec(ROOT / "specs/gambler.yaml", params={"goal": 30})
    assert list(model.expect.values) == [25]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            "decisions: {u: [1]}\nrandom: {d: {0: .5, 7: .5}}\nnext: {x: d * u}",
            ["line 5", "'d * u'", "is 7", "state x=0, action u=1, draw d=7"],
        ),
        (
            "random:\n d: uniform(0, 3)\n e: poisson(1)\n"
            "let: {r: 1 / (d - 2 * x - 2)}\nreward: r > e",
            ["line 6", "division by zero", "x=0", "d=2"],
        ),
        ("next: {x: x / 2}", ["0.5", "x=1"]),
        ("where: x != 1\nnext: {x: 1}", ["where", "x=1", "x=0"]),
        ("params: {p: [1, 2, 3]}\nreward: p[x - 1]", ["index -1", "x=0"]),
        ("params: {p: {0: 1}}\nreward: p[x]", ["no key 1", "x=1"]),
        ("reward: log(x - 1) ** 0", ["log(-1)"]),
        ("reward: 1e308 * x * x", ["finite"]),
        ("decisions: {u: 1..x}", ["x=0 has no action"]),
        ("decisions: {u: 0..1}\nterminal: u", ["decision 'u'"]),
        ("random: {d: poisson(1)}\nlet: {e: d + 1}\nallowed: e", ["draw"]),
        ("let: {a: b, b: a + 1}", ["depends on itself"]),
        ("let: {x: 1}", ["declared twice"]),
        ("next: {y: 1}", ["no variable 'y'"]),
        ("next: {x: max(x - 1, 0)}", ["quote"]),
        ("reward: poisson(1)", ["random"]),
        ("reward: 9**9**9", ["too large"]),
        ("reward: x.real", ["attributes"]),
        ("reward: __import__('os')", ["no function"]),
        ("reward: 1\nterminal_cost: 1", ["mixes"]),
        ("decisions: {u: 0..1e12}", ["too large"]),
        ("decisions: {u: [1, 1.0]}", ["twice"]),
        ("decisions: {u: 0..0.5}", ["linspace"]),
        ("decisions: {u: [0..5]}", ["brackets"]),
        ("start: {x: 7}", ["0..2"]),
        ("terminal_reward: 1", ["no state is terminal"]),
        ("start: 7", ["{x: ...}"]),
        ("random: {d: choice([0, 1], [0.5, 0.5])}", ["quote"]),
        ("let: {a: nope}\nreward: typo\nnext: {x: oops}", ["nope", "typo", "oops"]),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_refusals(body, words):
    assert_says(refusal(X + body), *words)


@pytest.mark.parametrize(
    "body",
    [
        "variables: {x: 0..1e12}",
        'variables: {x: "linspace(0, 1, 1e12)"}',
        "variables: {x: 0..1e5}\ndecisions: {u: 0..1e5}",
        "variables: {x: 0..1e6}\nrandom:\n d: uniform(0, 1e5)\nnext: {x: d}",
    ],
)
def test_a_model_that_cannot_fit_is_refused_with_its_size(body):
    assert_says(refusal(HEAD + body, storage=Storage.MATRIX), "too large", "GB")


def test_a_model_of_many_blocks_is_whole_and_reports_its_first_fault():
    walk = HEAD + "variables: {x: 0..199999}\nterminal: 50000 < x < 150000\nreward: x\n"
    model = load(walk + "next:\n x: max(x - 1, 0)")
    acting = np.r_[:50_001, 150_000:200_000]
    assert np.array_equal(model.rows.reward, acting)
    assert np.array_equal(model.rows.successor, np.maximum(acting - 1, 0))
    assert_says(refusal(walk + "next:\n x: x if x < 32000 else -1"), "state x=32000")


@pytest.mark.parametrize("name", ["inventory", "savings", "blackjack", "job-search"])
def test_draws_follow_the_rows(name):
    model, count = read_spec(ROOT / f"specs/{name}.yaml"), 20_000
    rows = model.rows
    pairs = np.array([0, rows.pair_count // 2, rows.pair_count - 1])
    successor, reward = model.rules.draw(np.tile(pairs, count), np.random.default_rng(1))
    for at, pair in enumerate(pairs):
        entries, size = rows.entries_of(pair), rows.state_count
        wanted = np.bincount(rows.successor[entries], rows.probability[entries], size)
        assert np.bincount(successor[at::3], minlength=size) / count == pytest.approx(
            wanted, abs=0.015
        )
        paid = reward[at::3]
        assert abs(paid.mean() - rows.reward[pair]) <= 4 * paid.std() / count**0.5 + 1e-9


def test_draws_keep_each_outcomes_own_cost_and_split():
    model = load("""
        discount: 0.9
        variables: {x: "points([0, 1])"}
        random:
          d: binomial(1, 0.5 + x / 4)
        next: {x: 0.25}
        cost: 10 * d - 5
    """)
    successor, reward = model.rules.draw(np.ones(9999, int), np.random.default_rng(0))
    assert set(reward) == {5, -5}
    assert (successor.mean(), (reward > 0).mean()) == pytest.approx((0.25, 0.25), abs=0.02)
    assert model.rules.mean("d * d + x").value == pytest.approx([0.5, 1.75])


def test_formulas_over_states():
    grid = read_spec(ROOT / "specs/gridworld.yaml")
    assert np.flatnonzero(over_states(grid, "row == 1 and col > 0 or r0c0")).tolist() == [0, 5, 6]
    labelled = replace(grid, labels={"done": grid.rows.terminal(), "top": np.arange(11) < 4})
    assert np.flatnonzero(over_states(labelled, "done and not top")).tolist() == [6]
    model = load(X + "params: {k: 3}\nlet: {y: k * x}\ndecisions: {u: [0]}")
    assert over_states(model, "y + k").tolist() == [3, 6, 9]
    with pytest.raises(InputError, match="decision"):
        over_states(model, "u")


def test_rules_of_thumb():
    model = read_spec(ROOT / "specs/inventory.yaml")
    actions = actions_by_rule(replace(model, params={"S": 3}), ["order = max(0, S - stock)"])
    assert actions[:5].tolist() == [3, 2, 1, 0, 0]
    for rule, words in [("order = 12", "stock=9"), ("oder = 1", "'order'"), ("12", "order =")]:
        with pytest.raises(InputError, match=words):
            actions_by_rule(model, [rule])
    grid = read_spec(ROOT / "specs/gridworld.yaml")
    actions = actions_by_rule(grid, ["action = right if row == 0 else up"])
    assert actions[:5].tolist() == [1, 1, 1, -1, 0]


def test_listed_values():
    assert listed_values("-1..2") == [-1, 0, 1, 2]
    assert listed_values("linspace(0.1, 0.3, 3)") == [0.1, 0.2, 0.3]
    assert [listed_values(text) for text in ("3", "../prices.csv", "1,2")] == [None] * 3


def test_a_sweep_is_refused_before_its_values_are_listed():
    with pytest.raises(InputError, match="1,000,000,000 values"):
        listed_values("1..1e9", most=10)


def test_true_and_false_in_a_domain_are_truth_values():
    model = load("""
        discount: 0.9
        variables: {lit: [false, true]}
        decisions: {flip: [True, False]}
        random: {jam: {true: 1/4, false: rest}}
        next: {lit: "lit if jam else lit != flip"}
        reward: 2 * lit + (flip == true)
        start: {lit: true}
    """)
    assert choices(model)["lit=true", "flip=True"] == (3, {"lit=false": 0.75, "lit=true": 0.25})
    assert model.start.tolist() == [0, 1]
    assert model.states.columns["lit"].tolist() == ["false", "true"]
    assert actions_by_rule(model, ["flip = not lit"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "use", ["reward: 3 * (lit == 'true')", "params: {p: {true: 3, false: 0}}\nreward: p[lit]"]
)
def test_true_and_false_are_names_where_a_spec_uses_them_so(use):
    assert rewards(HEAD + "variables: {lit: [false, true]}\n" + use) == [0, 3]


@pytest.mark.parametrize(
    ("draw", "means"),
    [
        ("choice([8, 4], [rest, 1/4])", [7, 7, 7]),
        ("choice([8, 4], [rest, x / 4])", [8, 7, 6]),
        ("choice([x / 4, rest, 1/2])", [1.5, 1.25, 1]),
        ("choice(p[x % 2])", [5, 2, 5]),
    ],
)
def test_rest_may_stand_among_any_probabilities(draw, means):
    params = "params: {p: [{2: 1/4, 6: rest}, {2: rest}]}\n"
    assert rewards(f"{X}{params}random:\n d: {draw}\nreward: d") == pytest.approx(means)


@pytest.mark.parametrize("use", ["reward: min(x, d)", "next: {x: x if d > x else 0}"])
def test_endless_summing_is_refused(use):
    text = HEAD + "variables: {x: 0..999999}\nrandom:\n d: uniform(0, 999999)\n" + use
    assert_says(refusal(text, storage=Storage.MATRIX), "line 4", "1e+12 outcomes")
    assert_says(refusal(text), "even in stages", "minutes", "x (1,000,000), the draw d")


def test_summing_that_states_share_counts_once():
    text = HEAD + "variables: {x: 0..999999}\nrandom:\n d: uniform(0, 199999)\n"
    model = load(text + "reward: min(x % 2, d)")
    assert model.rows.reward[:2] == pytest.approx([0, 1 - 1 / 200000])


def test_a_very_wide_rounded_draw_keeps_its_chances():
    text = X + "random:\n d: round(lognormal(5, 1.2))\nreward: d <= 99"
    assert rewards(text)[0] == pytest.approx(NormalDist(5, 1.2).cdf(np.log(99.5)), rel=1e-12)


@pytest.mark.parametrize(
    ("draw", "fix"),
    [("logspace(0, 1, 5)", "geomspace(lo, hi, n)"), ("binomial(n=2, p=1)", "in order")],
)
def test_habits_from_other_languages_get_their_fix(draw, fix):
    assert_says(refusal(f"{X}random:\n d: {draw}"), fix)


def test_a_lone_variables_value_is_a_start_and_null_is_none():
    spec = HEAD + "params: {times: [1:30, noon]}\nvariables: {t: times}\nstart: "
    assert load(spec + "1:30").start.tolist() == [1, 0]
    assert load(spec + "null").start is None
    assert load(HEAD + "transitions: {null: {x: null}}\nstart: null").start.tolist() == [1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (X + "params: {c: [1,000]}", "cuts 1,000"),
        (X + "params: {c: [1,500, 2,500]}", "cuts 1,500"),
        (X + "params: {c: {a: 1,500, b: 2}}", "cuts 1,500"),
        (X + "reward: min(x, 1,000)", "thousands"),
        (HEAD + "variables: {x: [0, 1, ..., 5]}", "lo..hi"),
    ],
)
def test_slips_that_would_parse_as_something_else(text, words):
    assert_says(refusal(text), words)


def test_a_list_without_spaces_is_read_as_it_stands():
    assert rewards(X + "params: {c: [100,200,\n  300]}\nreward: c[x]") == [100, 200, 300]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (X + "reward: x == 1 or 2", "x in [a, b]"),
        (X + "final_reward: 5", "only where there is a horizon"),
        (HEAD + "variables: {m: [idle]}\ndecisions: {u: [go]}\nreward: m == go", "never be it"),
    ],
)
def test_what_is_allowed_but_likely_a_slip_gets_a_note(caplog, text, note):
    with caplog.at_level("INFO", "mdpsolve"):
        load(text)
    assert note in caplog.text
