"""Curved grids against NumPy, and AR(1) processes against QuantEcon and their known moments."""

import numpy as np
import pytest
from scipy import stats

from tests.spec.helpers import assert_says, choices, load, refusal


def spec(domain, rest=""):
    return f"discount: 0.5\nvariables:\n  z: {domain}\n{rest}"


def chain(domain):
    model = load(spec(domain))
    rows = [[to.get(name, 0) for name in model.states] for _, to in choices(model).values()]
    return model.states.columns["z"], np.array(rows)


@pytest.mark.filterwarnings("ignore:The API of rouwenhorst")
@pytest.mark.parametrize(
    ("method", "arguments", "options"),
    [
        ("tauchen", (7, 0.9, 0.1), {}),
        ("tauchen", (2, -0.4, 2), {"mu": 1}),
        ("tauchen", (60, 0.99, 0.02), {"n_std": 2.5, "mu": -0.3}),
        ("rouwenhorst", (2, 0.5, 1), {}),
        ("rouwenhorst", (25, -0.95, 0.3), {"mu": 2}),
    ],
)
def test_processes_are_those_of_quantecon(method, arguments, options):
    wanted = getattr(pytest.importorskip("quantecon"), method)(*arguments, **options)
    given = ", ".join([*map(str, arguments), *(f"{k}={v}" for k, v in options.items())])
    points, matrix = chain(f"{method}({given})")
    assert points == pytest.approx(wanted.state_values, rel=1e-13, abs=1e-14)
    assert matrix == pytest.approx(wanted.P, abs=1e-13)


def test_rouwenhorst_has_the_moments_of_the_process():
    points, matrix = chain("rouwenhorst(101, 0.97, 0.2, mu=0.5)")
    mean = matrix @ points
    assert mean == pytest.approx(0.5 + 0.97 * points, abs=1e-11)
    assert matrix @ points**2 - mean**2 == pytest.approx(np.full(101, 0.04), abs=1e-10)


def test_tauchen_keeps_the_digits_of_its_tails():
    points, matrix = chain("tauchen(5, 0.8, 0.6)")
    assert points == pytest.approx([-3, -1.5, 0, 1.5, 3])
    assert matrix[0, -1] == pytest.approx(stats.norm.sf(2.25, -2.4, 0.6), rel=1e-12, abs=0)


def test_a_family_of_processes_moves_independently_and_is_simulated():
    model = load("discount: 0.5\nvariables:\n  z[i in 1..2]: rouwenhorst(2, i / 4, 1)")
    wanted = np.kron([5 / 8, 3 / 8], [3 / 4, 1 / 4])
    assert list(next(iter(choices(model).values()))[1].values()) == pytest.approx(wanted)
    successors, _ = model.rules.draw(np.zeros(20_000, int), np.random.default_rng(0))
    assert np.bincount(successors) / 20_000 == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize(
    ("domain", "points"),
    [
        ("geomspace(0.1, 50, 9)", np.geomspace(0.1, 50, 9)),
        ("geomspace(-8, -1, 4)", [-8, -4, -2, -1]),
        ("linspace(1, 17, 5, power=2)", [1, 2, 5, 10, 17]),
        ("linspace(0.1, 0.7, 30, power=0.5)", 0.1 + 0.6 * np.linspace(0, 1, 30) ** 0.5),
    ],
)
def test_curved_grids(domain, points):
    assert load(spec(domain)).states.columns["z"] == pytest.approx(points, rel=1e-14)
    varying = domain.replace("(", "(z * ")
    model = load(spec("[1]", f"decisions:\n  a: {varying}\nreward: a"))
    assert model.rows.reward == pytest.approx(points, rel=1e-14)


def test_sine_of_a_variable_is_compared_without_its_trace_of_rounding():
    model = load(spec("0..4", "reward: (sin(z * pi) == 0) + cos(z)"))
    assert model.rows.reward == pytest.approx(1 + np.cos(np.arange(5)))


@pytest.mark.parametrize(
    ("domain", "rest", "words"),
    [
        ("tauchen(5, 0.9, 1)", "next: {z: z}", ["line 4", "moves by itself", "remove it"]),
        ("tauchen(5, 1, 1)", "", ["line 3", "between -1 and 1"]),
        ("rouwenhorst(5, 0.5, 0)", "", ["sigma above 0"]),
        ("rouwenhorst(1e6, 0.5, 1)", "", ["2 to 2,000"]),
        ("rouwenhorst(5, 0.5, 1, n_std=2)", "", ["no named argument but mu="]),
        ("tauchen(5, 0.5, 1, 0, 3)", "", ["mu= and n_std= by name"]),
        ("tauchen(5, 0.5, 1e308)", "", ["too large"]),
        ("0..1", "  y: tauchen(5, 0.5, z)", ["line 4", "constants"]),
        ("0..1", "decisions:\n  a: tauchen(5, 0.5, 1)", ["variables only"]),
        ("[0, pi]", "reward: cos(z)", ["listed as a name", "points([0, pi])"]),
        ("geomspace(0, 1, 5)", "", ["cannot reach 0", "power=2"]),
        ("linspace(0, 1, 5, power=0)", "", ["above 0"]),
    ],
)
def test_refusals(domain, rest, words):
    assert_says(refusal(spec(domain, rest)), *words)
