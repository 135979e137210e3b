"""Each distribution against SciPy's."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from mdpsolve.spec.evaluate import constant_number
from tests.spec.helpers import assert_says, choices, load, refusal


def spec(draw, domain="-400..400", params="{}"):
    return (
        f"discount: 0.5\nparams: {params}\nvariables: {{x: {domain}}}\nterminal: x != 0\n"
        f"random:\n  d: {draw}\nnext: {{x: d}}\nreward: d"
    )


def chances(*arguments):
    ((_, outcomes),) = choices(load(spec(*arguments))).values()
    return {int(name[2:]): chance for name, chance in outcomes.items()}


def rounded(curve):
    edges = np.arange(-400.5, 401)
    cells = np.where(
        edges[1:] < curve.median(), np.diff(curve.cdf(edges)), -np.diff(curve.sf(edges))
    )
    return stats.rv_discrete(values=(np.arange(-400, 401), cells))


@pytest.mark.parametrize(
    ("draw", "reference"),
    [
        ("poisson(0)", stats.randint(0, 1)),
        ("poisson(3)", stats.poisson(3)),
        ("poisson(x + 200.5)", stats.poisson(200.5)),
        ("binomial(30, 0.2)", stats.binom(30, 0.2)),
        ("binomial(4, 1)", stats.binom(4, 1)),
        ("binomial(4, x)", stats.binom(4, 0)),
        ("bernoulli(1/4)", stats.bernoulli(0.25)),
        ("geometric(0.3)", stats.geom(0.3, loc=-1)),
        ("geometric(1)", stats.randint(0, 1)),
        ("negative_binomial(3.5, 0.38)", stats.nbinom(3.5, 0.38)),
        ("negative_binomial(x + 0.2, 0.1)", stats.nbinom(0.2, 0.1)),
        ("negative_binomial(900, 0.9)", stats.nbinom(900, 0.9)),
        ("negative_binomial(2, 1)", stats.randint(0, 1)),
        ("hypergeometric(7, 5, 9)", stats.hypergeom(12, 7, 9)),
        ("hypergeometric(300, x + 900, 200)", stats.hypergeom(1200, 300, 200)),
        ("hypergeometric(4, 0, 4)", stats.randint(4, 5)),
        ("hypergeometric(0, 0, 0)", stats.randint(0, 1)),
        ("round(weibull(1.5, 10))", rounded(stats.weibull_min(1.5, scale=10))),
        ("round(exponential(3))", rounded(stats.expon(scale=3))),
        ("round(beta(2, 5))", rounded(stats.beta(2, 5))),
        ("round(triangular(-2.2, 1, 9))", rounded(stats.triang(3.2 / 11.2, -2.2, 11.2))),
        ("round(triangular(0, 6, 6))", rounded(stats.triang(1, 0, 6))),
        ("uniform(-2, 3)", stats.randint(-2, 4)),
        ("round(normal(1.3, 4))", rounded(stats.norm(1.3, 4))),
        ("round(gamma(4, 2))", rounded(stats.gamma(4, scale=2))),
        ("round(lognormal(1, 0.5))", rounded(stats.lognorm(0.5, scale=np.e))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_chances(draw, reference):
    found = chances(draw)
    *_, last = values = sorted(found)
    for value in values[1:-1]:
        assert found[value] == pytest.approx(reference.pmf(value), rel=1e-10, abs=0)
    beyond = reference.pmf(np.arange(last + 1, 401)).sum()
    assert beyond < 1e-12
    assert found[last] == pytest.approx(reference.pmf(last) + beyond, rel=1e-6, abs=0)
    assert sum(found.values()) == pytest.approx(1, abs=1e-14)


def test_a_tail_ends_where_under_1e_12_remains():
    assert max(chances("geometric(1/2)")) == 39


@pytest.mark.parametrize(
    ("draw", "curve"),
    [
        ("normal(1, 2, n=5)", stats.norm(1, 2)),
        ("gamma(2, 3, n=5)", stats.gamma(2, scale=3)),
        ("lognormal(0, 0.5, n=5)", stats.lognorm(0.5)),
        ("weibull(0.8, 3, n=5)", stats.weibull_min(0.8, scale=3)),
        ("exponential(4, n=5)", stats.expon(scale=4)),
        ("beta(2, 0.7, n=5)", stats.beta(2, 0.7)),
        ("triangular(1, 2, 5, n=5)", stats.triang(0.25, 1, 4)),
        ("triangular(1, 1, 5, n=5)", stats.triang(0, 1, 4)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_slices_are_equally_likely_means(draw, curve):
    model = load(spec(draw, '"linspace(-50, 50, 3)"'))
    cuts = curve.ppf(np.linspace(0, 1, 6))
    means = [5 * curve.expect(lb=cuts[at], ub=cuts[at + 1]) for at in range(5)]
    _, drawn = model.rules.draw(np.zeros(200, int), np.random.default_rng(0))
    assert np.unique(drawn) == pytest.approx(means)
    assert model.rows.reward[0] == pytest.approx(curve.mean())


@pytest.mark.parametrize(
    "draw",
    [
        "{0: 1/4, 2: rest}",
        "{2: rest, 0: x + 1/4}",
        "choice([1/4, 0, 3/4])",
        "choice([x + 1/4], rest=2)",
        "choice([0, 2], [1/4, 3/4])",
        "choice([x], [1/4], rest=2)",
        "choice(rows[x], rest=2)",
        "2 * bernoulli(3/4)",
    ],
)
def test_every_way_to_list_chances(draw):
    assert chances(draw, "0..2", "{rows: {0: {0: 1/4}, 1: {0: 9}}}") == {0: 0.25, 2: 0.75}


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        ("normal(0, 1)", "discrete"),
        ("normal(0, 1, n=0)", "whole number"),
        ("poisson(x - 1)", "poisson(-1) is no distribution"),
        ("binomial(2.5, 0.5)", "whole n"),
        ("bernoulli(x + 1.5)", "1.5"),
        ("negative_binomial(2, 0)", "above 0"),
        ("negative_binomial(2, 1e-9)", "outcomes"),
        ("hypergeometric(2, 3, x + 6)", "hypergeometric(2, 3, 6) is no distribution"),
        ("exponential(2)", "discrete"),
        ("round(exponential(x))", "exponential(0) is no"),
        ("round(weibull(0.01, 1))", "outcomes"),
        ("beta(0, 1, n=3)", "above 0"),
        ("triangular(0, 3, 2, n=3)", "triangular(0, 3, 2)"),
        ("multinomial(3, 1)", "no family"),
        ("1 + multinomial(3, 1)", "whole formula"),
        ("geometric(0)", "above 0"),
        ("uniform(3, 1)", "lower first"),
        ("{0: 0.5, 1: 0.4}", "sum to 0.9"),
        ("{0: x - 1, 1: rest}", "negative"),
        ("choice([1, 2, 3], [0.5, 0.5])", "3 values and 2"),
        ("uniform(0, 1e12)", "outcomes"),
        ("poisson(1e300)", "outcomes"),
    ],
)
def test_refusals(draw, words):
    assert_says(refusal(spec(draw)), words, "line 6")


def test_slices_of_a_beta_that_hugs_its_ends_keep_its_mean():
    model = load(spec("beta(0.05, 0.02, n=40)", '"linspace(0, 1, 2)"'))
    assert model.rows.reward[0] == pytest.approx(5 / 7, rel=1e-12)


def test_arguments_that_differ_by_state():
    model = load("""
        discount: 0.5
        variables: {x: 0..30, y: 0..30}
        random:
          a: hypergeometric(x, 30 - x, y)
          b: negative_binomial(x + 1, 1 / (1 + y))
        next:
          x: a
          y: min(b, 30)
    """)
    for state, (_, outcomes) in enumerate(choices(model).values()):
        (x, y), values = divmod(state, 31), np.arange(31)
        if state % 37 == 0:
            second = stats.nbinom.pmf(values, x + 1, 1 / (1 + y))
            second[-1] = stats.nbinom.sf(29, x + 1, 1 / (1 + y))
            wanted = np.outer(stats.hypergeom.pmf(values, 30, x, y), second).ravel()
            found = [outcomes.get(name, 0) for name in model.states]
            assert found == pytest.approx(wanted, abs=2e-12)


def shared(draw, family="k in 1..3", params="{}"):
    return (
        f"discount: 0.5\nparams: {params}\nvariables:\n  x[{family}]: 0..6\nterminal: sum(x)\n"
        f"random:\n  got[{family}]: {draw}\nnext:\n  x[k]: got[k]"
    )


@pytest.mark.parametrize("varying", ["", " + x[1]"])
@pytest.mark.parametrize("weights", [[1, 2, 5], [0, 1, 1], [3, 0, 0], [10**15, 1, 3]])
def test_multinomial_is_within_its_rounding_bound(weights, varying):
    model = load(shared(f"multinomial(6, w[k - 1]{varying})", params={"w": weights}))
    ((_, outcomes),) = choices(model).values()
    assert sum(outcomes.values()) == pytest.approx(1, abs=1e-14)
    for name, found in outcomes.items():
        counts = [int(part[-1]) for part in name.split()]
        wanted = math.factorial(6) * math.prod(
            Fraction(weight, sum(weights)) ** count / math.factorial(count)
            for weight, count in zip(weights, counts, strict=True)
        )
        assert abs(Fraction(found) / wanted - 1) <= model.rounding < 1e-13
    draws = [s.data.function for s in model.rules.dynamics.graph.steps if s.operation == "draw"]
    assert draws == ["binomial"] * 2


def test_multinomial_draws_its_n_once_and_for_each_index_that_n_uses():
    model = load("""
        discount: 0.5
        variables: {x: 0..0}
        random:
          got[i in 1..2][k in 1..3]: multinomial(i * uniform(0, 2), k)
          all[i in 1..2][k in 1..3]: multinomial(9, i * k)
    """)
    formulas = "sum(got[2]) ** 2", "got[1][3]", "all[2][3]", "sum(all) == 9"
    means = [model.rules.mean(formula).value[0] for formula in formulas]
    assert means == pytest.approx([20 / 3, 1 / 2, 3, 1])


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        ("multinomial(3, 2 - k)", "for got[3]: the weight is negative"),
        ("multinomial(3, x[k])", "every weight is 0"),
        ("multinomial(2.5, k)", "whole n"),
        ("multinomial(k, 1)", "no family"),
    ],
)
def test_multinomial_refusals(draw, words):
    assert_says(refusal(shared(draw)), words, "line 7")


def test_a_lone_member_takes_the_whole_count():
    assert list(choices(load(shared("multinomial(4, 2)", "k in 1..1"))).values()) == [
        (0, {"x[1]=4": 1})
    ]
    assert_says(refusal(shared("multinomial(x[1] + 0.5, 2)", "k in 1..1")), "whole n")


@pytest.mark.parametrize(
    ("draw", "exact"),
    [
        (
            "negative_binomial(40, 0.3)",
            lambda k: math.comb(39 + k, k) * Fraction(3, 10) ** 40 * Fraction(7, 10) ** k,
        ),
        (
            "hypergeometric(300, 900, 200)",
            lambda k: Fraction(math.comb(300, k) * math.comb(900, 200 - k), math.comb(1200, 200)),
        ),
        (
            "round(weibull(2, 30))",
            lambda k: constant_number(f"exp(-({k - 0.5} / 30) ** 2) - exp(-({k + 0.5} / 30) ** 2)"),
        ),
        ("round(triangular(0, 300, 300))", lambda k: Fraction(2 * k, 300**2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_rounding_bound_covers_each_probability(draw, exact):
    found, bound = chances(draw), load(spec(draw)).rounding
    assert max(abs(Fraction(found[k]) / exact(k) - 1) for k in sorted(found)[1:-1]) <= bound < 1e-11
