"""Rewards of wildly mixed size, which make a cheap loop look better than the only way out."""

import os
import random
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from benchmarks import shapes
from mdpsolve import Model, solve
from tests.solvers import exact as oracle
from tests.solvers import reference
from tests.solvers.exact import Exact, assert_within

SCALES = [Fraction(1, 10**6), 1, 1, 1, 10**9, 10**15]


def drawn(seed, terminals):
    """Costs only, so that nothing cancels and every run must converge."""
    rng = random.Random(seed)
    acting = rng.randint(2, 5)
    size = acting + terminals

    def pair():
        weights = {rng.randrange(size): rng.randint(1, 9) for _ in range(rng.choice([1, 1, 2]))}
        row = {to: Fraction(weight, sum(weights.values())) for to, weight in weights.items()}
        return -rng.randint(1, 9) * rng.choice(SCALES), row

    ends = {state: -rng.randint(0, 3) * rng.choice(SCALES) for state in range(acting, size)}
    pairs = [[pair() for _ in range(rng.randint(1, 3))] for _ in range(acting)]
    return Exact(pairs + [[] for _ in ends], ends)


@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize(
    ("posed", "value_of"),
    [
        ({"discount": 0.99}, partial(oracle.discounted, discount=Fraction(99, 100))),
        ({"discount": 1}, oracle.total),
        ({"criterion": "average"}, oracle.gains),
    ],
    ids=["discounted", "total", "average"],
)
def test_small_models(posed, value_of, small, monkeypatch):
    monkeypatch.setattr("mdpsolve.operators.base._SMALL_STATES", 100 * small)
    failed = []
    for seed in range(int(os.environ.get("MDPSOLVE_EXAMPLES", 100))):
        exact = drawn(seed, 2 * ("discount" in posed))
        solution = solve(exact.model(**posed), strict=False, time_limit=20)
        assert_within(solution.proven, oracle.best(exact, value_of)[0], solution.error_bounds)
        earned = value_of(exact, solution.policy.tolist())
        assert_within(solution.proven, earned, 2 * solution.error_bounds)
        if solution.status != "converged":
            failed.append(seed)
    assert not failed


@pytest.mark.parametrize("toll", [1e10, 1e15, 1e200])
@pytest.mark.parametrize("method", ["auto", "policy-iteration", "linear"])
def test_a_toll_on_the_way_to_a_better_gain(toll, method):
    rows = np.eye(3)[[0, 1, 2, 2, 0]]
    given = ([0, 0, 1, 2, 2], [0, 1, 0, 0, 1], rows, [3, 3, -toll, 9, 9])
    solution = solve(Model.from_pairs(*given, criterion="average"), method)
    assert (solution.gain, solution.policy.tolist()) == (pytest.approx(9), [1, 0, 0])


@pytest.mark.parametrize("price", [1e18, 1e100])
def test_an_exit_that_costs_far_more_than_waiting(price):
    model = Model.from_pairs([0, 0], [0, 1], np.eye(2), [-1, 0], discount=1, terminal={1: -price})
    solution = solve(model)
    assert (solution.values[0], solution.policy[0]) == (pytest.approx(-price), 1)


def test_pits_that_a_long_queue_all_but_never_reaches():
    matrices, rewards = shapes.birth_death(12_000)
    plain = solve(shapes.posed(matrices, rewards, "average"))
    rewards[[158, 4808, 6968, 8130, 9593]] = -1e12
    assert solve(shapes.posed(matrices, rewards, "average")).gain == pytest.approx(plain.gain)


@pytest.mark.parametrize(("size", "question"), [(3000, "average"), (12_000, "0.95")])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_ring_of_costs_over_fourteen_decades(size, question, seed):
    matrices, rewards = shapes.ring(size, seed)
    rewards *= -(10.0 ** np.random.default_rng(seed).integers(-6, 9, rewards.shape))
    solution = solve(shapes.posed(matrices, rewards, question))
    policy = solution.policy
    if question == "average":
        # The best that any one state earns by staying put is within reach of all.
        stays = np.column_stack([each.diagonal() == 1 for each in matrices])
        assert solution.gain >= rewards[stays].max() - solution.error_bound
    else:
        truth = reference.optimal_values(matrices, rewards, policy, 0.95)
        assert solution.values == pytest.approx(truth, rel=1e-6, abs=2e-6)
