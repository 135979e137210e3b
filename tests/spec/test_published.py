"""Models with families, against published answers and against code written for each model alone."""

import pytest

import mdpsolve
from tests.spec.helpers import ROOT


def answer(path, params):
    solution = mdpsolve.solve(mdpsolve.load(ROOT / path, params=params))
    return solution.start_value if solution.gain is None else solution.gain


@pytest.mark.parametrize(
    ("name", "params", "value"),
    [
        ("perishable", {"life": 2, "lead": 2, "most": 4}, 1528.489242),
        ("perishable", {"life": 3, "lead": 1, "most": 4}, 1479.058898),
        ("perishable", {"life": 2, "lead": 3, "most": 3}, 1543.487095),
        ("machines", {"count": 4}, 173.661919),
        ("two_products", {"life": 2, "most_a": 4, "most_b": 3}, 3.207538),
        ("platelets", {"life": 3, "most": 5}, 656.864550),
        ("savings", {"points": 30}, -30.558122),
    ],
)
def test_the_large_models_at_small_sizes(name, params, value):
    assert answer(f"benchmarks/large/{name}.yaml", params) == pytest.approx(value, abs=3e-6)


@pytest.mark.parametrize(
    ("name", "params", "gain"),
    [
        ("lead-time", {"lead": 1}, 4.04),
        ("lead-time", {"lead": 3}, 4.60),
        ("perishable", {"life": 3}, 2.40),
    ],
)
def test_the_examples_at_other_published_sizes(name, params, gain):
    assert answer(f"specs/{name}.yaml", params) == pytest.approx(gain, abs=0.005)
