"""Families against the same specs written out in full."""

import random
import re

import numpy as np
import pytest

import mdpsolve
from mdpsolve.spec.rules.queries import over_states
from mdpsolve.support.errors import InputError
from tests.spec.helpers import assert_same_choices, assert_says, choices, load, refusal


def flattened(model):
    """The choices, with x[1][2] spelt x_1_2."""

    def flat(name):
        return re.sub(r"\[(\w+)\]", r"_\1", name)

    return {
        (flat(state), flat(action)): (reward, {flat(to): p for to, p in outcomes.items()})
        for (state, action), (reward, outcomes) in choices(model).items()
    }


class Writer:
    """Random formulas of an index i: the text, and a function that writes it out for one i."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        low = self.random.randint(0, 2)
        self.keys = list(range(low, low + self.random.randint(1, 3)))
        self.domain = f"{low}..{self.keys[-1]}"

    def formula(self, families, depth=3):
        keys, pick = self.keys, self.random.choice
        name, kind = pick(families), self.random.randrange(9 if depth else 4)
        if kind == 0:
            return f"{name}[i]", lambda i: f"{name}_{i}"
        if kind == 1:
            text = f"({name}[i - 1] if i > {keys[0]} else i)"
            return text, lambda i: f"{name}_{i - 1}" if i > keys[0] else str(i)
        if kind == 2:
            cases = " ".join(f"{name}_{k} if s == {k} else" for k in keys)
            return f"{name}[s]", lambda i: f"({cases} 99)"
        if kind == 3:
            function = pick(["sum", "prod", "min", "max", "any", "all"])
            return f"{function}({name})", lambda i: fold(function, [f"{name}_{k}" for k in keys])
        (a, write_a), (b, write_b) = (self.formula(families, depth - 1) for _ in "ab")
        if kind == 4:
            function = pick(["sum", "prod", "any", "all"])
            return (
                f"{function}({name}[j] + {a} for j in i + 1..{keys[-1]})",
                lambda i: fold(function, [f"{name}_{j} + {write_a(i)}" for j in keys if j > i]),
            )
        if kind == 5:
            return (
                f"sum({a} for i in {self.domain} if {name}[i] if i != {keys[-1]})",
                lambda i: fold("sum", [f"{write_a(j)} if {name}_{j} else 0" for j in keys[:-1]]),
            )
        sign = pick(["+", "-", "*", "<", "or"])
        return f"({a} {sign} {b})", lambda i: f"({write_a(i)} {sign} {write_b(i)})"

    def specs(self):
        head = f"discount: 0.9\nvariables:\n  s: {self.domain}\n"
        short = long = head

        def add(section, name, template, families):
            nonlocal short, long
            text, write = self.formula(families) if families else ("", lambda i: "")
            key = f"{name}[i]" if section == "next" else f"{name}[i in {self.domain}]"
            heading = f"{section}:\n" * bool(section)
            short += f"{heading}  {key}: {template.format(text)}\n"
            long += heading
            long += "".join(f"  {name}_{k}: {template.format(write(k))}\n" for k in self.keys)

        add("", "x", "0..1", [])
        add("decisions", "a", "0..{} % 2", ["x"])
        add("random", "d", "bernoulli(1 / (2 + abs({})))", ["x", "a"])
        add("let", "y", "{}", ["x", "a", "d"])
        add("next", "x", "{} % 2", ["x", "y", "d"])
        text, write = self.formula(["x", "a", "y"])
        short += f"reward: sum({text} for i in {self.domain})"
        return short, f"{long}reward: {fold('sum', list(map(write, self.keys)))}"


def fold(function, terms):
    terms = [f"({term})" for term in terms]
    if function in ("min", "max"):
        return f"{function}({', '.join(terms * 2)})"
    sign, empty = {"sum": "+0", "prod": "*1", "any": ("or", "0"), "all": ("and", "1")}[function]
    text = f"({f' {sign} '.join([empty, *terms])})"
    return f"({text} != 0)" if function in ("any", "all") else text


@pytest.mark.parametrize("seed", range(40))
def test_generated_families_equal_their_members_written_out(seed):
    short, long = Writer(seed).specs()
    assert_same_choices(flattened(load(short)), choices(load(long)))


def spec(*lines, variables="x[i in 1..3]: 0..1"):
    return "\n".join(["discount: 0.5", "variables:", f"  {variables}", *lines])


def successor(model, state):
    ((name, _),) = next(v for k, v in choices(model).items() if k[0] == state)[1].items()
    return name


@pytest.mark.parametrize(
    ("domain", "keys"),
    [
        ("n - 1..n", "1 2"),
        ("[north, south]", "north south"),
        ("[n, south]", "n south"),
        ("[n, 2 * n]", "2 4"),
        ("['on call', 0.5]", "on call 0.5"),
        ("price", "tea milk"),
        ("sizes", "10 5"),
        ("[j for j in 1..5 if j % n]", "1 3 5"),
    ],
)
def test_domains(domain, keys):
    params = "params: {n: 2, price: {tea: 3, milk: 4}, sizes: [10, 5]}"
    model = load(spec(params, "reward: sum(x)", variables=f"x[k in {domain}]: 0..1"))
    assert " ".join(name[2:-1] for name in model.states.columns) == keys
    assert [model.states.find(name) for name in model.states] == list(range(len(model.states)))
    assert model.rows.reward[-1] == len(model.states.columns)


def test_an_empty_family_declares_nothing():
    text = spec("  y: 0..1", "next:", "  x[i]: 7", "start: {x: 0}", variables="x[i in 1..0]: 0..9")
    model = load(text + "\nreward: sum(x) + prod(x) + len(x) + y")
    assert list(model.states) == ["y=0", "y=1"]
    assert model.rows.reward.tolist() == [1, 2]


def test_two_indices_may_be_ragged_and_may_vary():
    rest = (
        "  s: 1..3",
        "  t: 1..2",
        "where: t < s or s == 1",
        "next:",
        "  x[i][j]: x[i][j] and j > 1",
    )
    reward = "reward: 100 * sum(x) + 10 * sum(x[s]) + (x[s, t] if len(x[s]) else 5)"
    model = load(spec(*rest, reward, variables="x[i in 1..3][j in 1..i - 1]: 0..1"))
    full = "x[2][1]=1 x[3][1]=0 x[3][2]=1"
    paid = [
        choices(model)[f"{full} {rest}", "step"][0] for rest in ["s=1 t=1", "s=3 t=1", "s=3 t=2"]
    ]
    assert paid == [205, 210, 211]
    assert successor(model, f"{full} s=1 t=1") == "x[2][1]=0 x[3][1]=0 x[3][2]=1 s=1 t=1"


@pytest.mark.parametrize(
    "keys",
    [
        ["x[1]: 0", "x[i]: x[i - 1]"],
        ["x[k]: x[k - 1]", "x[last - 2]: 0"],
        ["x[i in 2..last]: x[i - 1]", "x: 0"],
        ["x[1]: 0", "x[2]: x[1]", "x[last]: x[2]"],
    ],
)
def test_the_narrowest_key_under_next_counts(keys):
    model = load(spec("params: {last: 3}", "next:", *(f"  {key}" for key in keys)))
    assert successor(model, "x[1]=1 x[2]=0 x[3]=1") == "x[1]=0 x[2]=1 x[3]=0"


def test_named_indices():
    model = load("""
        discount: 0.5
        params: {room: {tea: 1, milk: 2}}
        variables:
          x[good in room]: [0, "room[good]"]
          last: [tea, milk]
        random:
          asked: choice(share)
        let:
          share[good in room]: 1/4 if good == last else 3/4
        next:
          x[milk]: 2
          last: asked
        reward: x[asked]
        start: {x: {milk: 2, tea: 0}, last: tea}
    """)
    state = model.states[model.start.argmax()]
    assert state == "x[tea]=0 x[milk]=2 last=tea"
    assert choices(model)[state, "step"][0] == 1.5


@pytest.mark.parametrize(
    "start",
    [
        "{x: [0, 1, 1]}",
        "{x: first}",
        "\n  x: 1\n  x[1]: 0",
        "\n  x[i]: i > 1",
        "x[1]=0 x[2]=1 x[3]=1",
        "sum(x) == 2 and not x[1]",
    ],
)
def test_start(start):
    model = load(spec("params: {first: [0, 1, 1]}", f"start: {start}"))
    assert model.start[model.states.index("x[1]=0 x[2]=1 x[3]=1")] == 1


def test_long_sums_and_chains_need_no_depth():
    lets = [
        "total: sum(2 * y[j] for j in 1..900)",
        "y[i in 1..900]: y[i + 1] + 1 if i < 900 else x",
    ]
    model = load(
        spec("let:", *(f"  {each}" for each in lets), "reward: total", variables="x: 0..1")
    )
    assert model.rows.reward.tolist() == [899 * 900, 901 * 900]
    drawn = "random:", "  d[i in 1..300]: bernoulli(1/3)", "reward: max(sum(d), 0)"
    assert load(spec(*drawn)).rows.reward[0] == pytest.approx(100)


def test_sums_are_chains_that_share_their_beginnings():
    model = load(spec("let:", "  two: sum(x[j] for j in 1..2)", "  three: sum(x)"))
    names, graph = model.rules.declared, model.rules.dynamics.graph
    assert graph[names["three"]][:2] == ("+", (names["two"], names["x[3]"]))


def test_a_minimum_over_those_that_meet_a_condition():
    text = spec("reward: min(5 - j for j in 1..3 if x[j])")
    assert load(text + "\nwhere: any(x)").rows.reward.tolist() == [2, 3, 2, 4, 2, 3, 2]
    assert_says(refusal(text), "nothing to choose from", "x[1]=0 x[2]=0 x[3]=0")


def test_declared_names_hide_new_words():
    model = load(spec("params: {sum: 2, for: 3, all: [1]}", "reward: sum * for + sum(all)"))
    assert model.rows.reward[0] == 7


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["reward: x[4]"], ["line 4", "no member x[4]", "1..3"]),
        (["let:", "  y[i in 1..3]: x[i + 1]"], ["line 5", "for y[3]", "no member x[4]"]),
        (["next:", "  x[i]: x[i - 1]"], ["line 5", "for x[1]", "no member x[0]"]),
        (["reward: x[x[1]]"], ["line 4", "no member x[0]", "in state x[1]=0"]),
        (["next:", "  x[i]: x[i] + (i == 2)"], ["the next x[2] is 2"]),
        (["next:", "  x[4]: 0"], ["line 5", "no member x[4]"]),
        (["  s: 1..3", "next:", "  x[s]: 0"], ["line 6", "must be constant", "if i == s"]),
        (["next:", "  x[i]: 0", "  x[j]: 1"], ["line 6", "x[1] is also given"]),
        (["next:", "  x[i][j]: 0"], ["number of indices", "x[i]"]),
        (["next:", "  y[i]: 0"], ["no variable 'y'"]),
        (["  y[k in [tea, milk]]: 0..1", "next:", "  y[mylk]: 0"], ["y[mylk]", "'milk'"]),
        (["reward: x"], ["family x is used as one value", "sum(x)"]),
        (["reward: 1 if x else 0"], ["family x"]),
        (["reward: sum(x[j] for j in 1..x[1])"], ["constants", "if j <="]),
        (["reward: sum(v for v in x)"], ["constant domain"]),
        (["  y[i in 1..10 ** 12]: 0..1"], ["line 4", "too large", "2,000"]),
        (["  y[i in 1..1000][j in 1..1000]: 0..1"], ["line 4", "too large"]),
        (["  y[i in 1..500]: 0..9"], ["too large", "over 1e15 states"]),
        (["let:", "  y[i in 1..2000]: sum(j for j in 1..2000)"], ["2,000 times over"]),
        (["  y[i in 1..2000][j in [k for k in 1..999 if 0]]: 0..1"], ["2,000 times over"]),
        (["  y[i]: 0..1"], ["line 4", "[i in lo..hi]"]),
        (["  y[i in [1, 1]]: 0..1"], ["y[1] is declared twice"]),
        (["  y[i in 1..n]: 0..1", "reward: y[1]"], ["line 4", "'n' is unknown"]),
        (["let: {x: 1}"], ["'x' is declared twice"]),
        (["let:", "  y[i in 1..3]: sum(y)"], ["depends on itself", "y[1]"]),
        (["let:", "  y[i in 1..99]: typo"], ["for y[1]", "'typo'"]),
        (["start: {x: [0, 1]}"], ["line 4", "2 values, for 3"]),
        (["start: {x: [0, 1, 2]}"], ["the start of x[3]"]),
    ],
    ids=lambda value: value[-1].strip(),
)
def test_refusals(lines, words):
    error = refusal(spec(*lines))
    assert_says(error, *words)
    assert len(error.faults) == 1


SHOP = spec(
    *("decisions:", "  fix[i in 1..3]: 0..x[i]", "random:", "  d[i in 1..3]: bernoulli(i / 4)"),
    *("next:", "  x[i]: max(x[i] - fix[i], d[i])", "cost: sum(x) + any(fix)", "start: {x: 0}"),
)


def test_rules_and_formulas_over_a_built_model():
    model = load(SHOP)
    assert over_states(model, "sum(j * x[j] for j in 1..3)").tolist() == [0, 3, 2, 5, 1, 4, 3, 6]
    found = mdpsolve.evaluate(model, rules=["fix[i] = x[i] >= 1", "fix[2] = 0"], means=["sum(x)"])
    table = {
        state: "fix[1]={} fix[2]=0 fix[3]={}".format(*re.findall(r"=(\d)", state)[::2])
        for state in model.states
    }
    assert np.allclose(found.values, mdpsolve.evaluate(model, table).values)
    with pytest.raises(InputError, match=r"no rule decides fix\[2\]"):
        mdpsolve.evaluate(model, rules=["fix[1] = 0"])


LETS = """
    discount: 0.5
    params: {n: 3, rate: {low: 1, high: 2}}
    variables:
      x[i in %s]: 0..1
    let:
      last: before + 1
      before: n - 2
      sizes: [1, last]
      low: 7
      high: 8
      moving: last + x[1]
      flag: x == 1
      ring: ring + 1
      y[k in [low, high]]: rate[k]
    reward: sum(x) + y['high']
"""


@pytest.mark.parametrize("domain", ["1..last", "sizes", "[1, last]", "[j for j in 1..last]"])
def test_a_domain_uses_constant_lets(domain):
    text = re.sub(r" +(flag|ring):.*\n", "", LETS)
    assert choices(load(text % domain)) == choices(load(text % "1..2"))
    assert mdpsolve.solve(load(text % domain, params={"n": 3})).values[-1] == pytest.approx(8)


@pytest.mark.parametrize(
    ("domain", "words"),
    [
        ("1..moving", "line 5: in 'x[i in 1..moving]': a family's domain can use only params"),
        ("1..flag", "constant let names, unlike 'x'"),
        ("1..ring", "line 14: 'ring' depends on itself"),
    ],
)
def test_a_domain_refuses_other_lets(domain, words):
    assert_says(refusal(LETS % domain), words)
