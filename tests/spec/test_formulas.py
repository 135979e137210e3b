import math
from fractions import Fraction

import pytest

from mdpsolve.spec.evaluate import constant_number
from mdpsolve.support.errors import InputError
from tests.spec.helpers import assert_says, choices, load, refusal

LOOP = "discount: 0.5\ntransitions: {a: {go: a}}\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 - 0.999999", Fraction(1, 10**6)),
        ("1/3 + 1/6", 0.5),
        ("80%", Fraction(4, 5)),
        ("-2 ** 2 + 2 ** -1", -3.5),
        ("-7 // 2 + -7 % 4", -3),
        ("0.1 + 0.2 == 0.3", 1),
        ("1 < 2 < 2", 0),
        ("(0 or 5) + (2 and 3) + (not 4)", 8),
        ("1 if 1 else 1 / 0", 1),
        ("0 and 1 / 0", 0),
        ("2 in [1, 2] and 3 not in [1, 2]", 1),
        ("min(3, 1, 2) + max([4, 5]) + abs(-1) + clip(9, 0, 2)", 9),
        ("round(2.5) + floor(-0.5) + ceil(0.5) + round(0.26, 1)", Fraction(23, 10)),
        ("sqrt(2.25) + exp(0) + log(1)", 2.5),
        ("sum(j for j in 1..100 if j % 2) + sum([]) + prod(j for j in 1..0)", 2501),
        ("sum(i * j for i in 1..3 for j in i + 1..3) + prod([2, 3])", 17),
        ("sum(sum(j for j in 1..j) for j in 1..3)", 10),
        ("any(j > 2 for j in [1, 3]) + 2 * all([1, 0]) + 4 * all([]) + 8 * any([0, -5])", 13),
        ("min((j - 2) ** 2 for j in -5..5 if j != 2) + [j * j for j in 0..4][3]", 10),
        ("(3 in 1..3) + (4 in 1..3)", 1),
        ("sin(pi) + cos(pi / 3) + sin(-pi / 6) * 4 + cos(1000 * pi)", -0.5),
        ("min(3, inf) +\n 1_000 + 010", 1013),
    ],
)
def test_constants_are_exact(text, value):
    assert constant_number(text) == value


@pytest.mark.parametrize("angle", [1e-9, 0.5, 2, -4, 355, 1e15])
def test_sine_and_cosine(angle):
    for name, function in [("sin", math.sin), ("cos", math.cos)]:
        assert constant_number(f"{name}({angle})") == pytest.approx(function(angle), rel=1e-15)


def test_functions_keep_digits_that_floats_would_lose():
    assert float(constant_number("1 - exp(-1e-12)")) == -math.expm1(-1e-12)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("9**9**9", "too large"),
        ("1e999999999", "too large"),
        ("__import__('os')", "no function '__import__'"),
        ("(1).real", "attributes"),
        ("(" * 10_000 + "1" + ")" * 10_000, "nested"),
        ("-" * 10_000 + "1", "nested"),
        ("+".join("1" * 10_000), "nested"),
        ("1+" * 100_000, "characters"),
        ("2 ^ 3", "**"),
        ("80% * 2", "0.8"),
        ("1 / 0", "division by zero"),
        ("log(0)", "log(0)"),
        ("(-8) ** 0.5", "no value"),
        ("[1, 2][-1]", "no index -1"),
        ("0,5", "point"),
        ("2 x", "operator"),
        ("lambda: 1", "':'"),
        ("[x for x in [1]]", "a list is used as a number"),
        ("sum(j for j in 1..3) + j", "'j' is unknown"),
        ("sum(j for j in 1..10**12)", "too large"),
        ("sum(i * j for i in 1..1000 for j in 1..1000)", "1,000 times over"),
        ("sum(" * 40 + "1" + " for j in [1])" * 40, "nested"),
        ("sum(j for j in 3)", "constant domain"),
        ("max(j for j in 1..0)", "nothing to choose from"),
        ("sum(3)", "a family, a list or a loop"),
        ("1..3", "range"),
        ("sum(j for j in 1...3)", "two dots"),
        ("sqr(2)", "sqrt"),
        ("clip(1, 2)", "3 arguments"),
        ("1 if 1 else typo", "typo"),
        ("poisson(2)", "one fixed number"),
        ("inf", "finite"),
        ("'a' * 9", "a name, not a number"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, words):
    with pytest.raises(InputError) as caught:
        constant_number(text)
    assert_says(caught.value, words)


def paid(declared, formula, files=None, **options):
    model = load(f'{LOOP}params: {declared}\nrewards: "{formula}"', files, **options)
    return choices(model)["a", "go"][0]


def test_params_use_each_other_in_any_order():
    params = "{gamma: 2 * lambda, lambda: 3, t: {low: [1, gamma], 2.0: 7}}"
    assert paid(params, "t[low][1] + t['low'][0] + t[2] + t['2']") == 21


def test_a_declared_or_listed_name_hides_pi():
    assert paid("{pi: 3, beta: 2}", "pi * beta") == 6
    assert paid("{t: {pi: 4}, key: pi}", "t[key] + t[pi]") == 8
    assert paid("{angle: pi, twice: 2 * pi}", "cos(angle) + twice") == 2 * math.pi - 1


def test_params_may_hold_loops():
    assert paid("{s: sum(w), j: 9, w: '[j * n for j in 1..n]', n: 3}", "s + j") == 27


def test_params_are_overridden_by_values_or_yaml_text():
    params = "{p: 1, q: 2 * p, v: [1]}"
    assert paid(params, "q + v[1]", params={"p": "1/4", "v": "[0, 10]"}) == 10.5
    assert paid(params, "q + v[1]", params={"p": 0.1, "v": (0, 0.1)}) == 0.3
    assert_says(refusal(LOOP + "params: {price: 1}", params={"prise": 2}), "prise", "'price'")


def test_csv_params():
    files = {"one.csv": "hour,price\n1,5\n2.0,7%\n", "two.csv": ";a;b\nx;1,5;\ny;3;4\n"}
    params = "{p: one.csv, q: two.csv}"
    assert paid(params, "p[2] + q[x][a] + q['y']['b']", files) == 5.57
    dirty = files | {"one.csv": "hour,price\n1,5\n2,$7\n3,6\n"}
    assert_says(refusal(f"{LOOP}params: {params}", dirty), "line 3", "'$7'")
    for formula, words in [("p[3]", "no key 3"), ("q[x][b]", "no key 'b'")]:
        assert_says(refusal(f"{LOOP}params: {params}\nrewards: {formula}", files), words)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ("{a: b + 1, b: 2 * a}", "depends on itself"),
        ("{my-rate: 1}", "my-rate"),
        ("{a: {1: 2, 1.0: 3}}", "twice"),
        ("{a: gone.csv}", "cannot read"),
        ("{a: max(1, 2), b: 1}", "quote"),
        (str({"p0": [1] * 9} | {f"p{i + 1}": [f"p{i}"] * 9 for i in range(12)}), "values"),
    ],
)
def test_bad_params(params, words):
    assert_says(refusal(f"{LOOP}params: {params}"), words)
