"""Linear features, least squares and a caller's own approximator."""

import numpy as np
import pytest

from mdpsolve import Approximator, InputError, Model, learn
from mdpsolve.solvers.learning.features import basis_of
from mdpsolve.studies.learn import Diverged
from tests.learning.samples import example, random_arrays


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("q-learning", {}),
        ("sarsa", {"alpha": 0.1, "epsilon": 0.2}),
        ("sarsa", {"lambda_": 0.8}),
        ("expected-sarsa", {}),
        ("td", {"policy": "uniform", "lambda_": 0.5}),
    ],
)
@pytest.mark.parametrize("name", ["gridworld", "maintenance", "job-search"])
def test_one_hot_features_equal_the_table(name, method, options):
    table, one_hot = (
        learn(example(name), method, steps=100_000, features=features, **options)
        for features in (None, "one-hot")
    )
    assert np.array_equal(table.values, one_hot.values)
    assert np.array_equal(table.policy, one_hot.policy)


@pytest.mark.parametrize("method", ["td", "least-squares"])
@pytest.mark.parametrize("unit", ["1", "1e6"])
def test_a_line_is_learned_whatever_the_features_scale(method, unit):
    features = ["1", f"max(position, 0) * {unit}"]
    learning = learn(example("random-walk"), method, policy="uniform", features=features)
    assert learning.learned.weights[0] * [1, float(unit)] == pytest.approx([0, 1 / 6], abs=0.01)


@pytest.mark.parametrize("method", ["td", "least-squares"])
def test_features_too_few_settle_at_the_projected_fixed_point(method):
    chances, rewards = random_arrays(5, 6, 1)
    features = np.c_[np.ones(6), np.arange(6.0)]
    moves, paid = chances[0], (chances * rewards).sum(axis=2)[0]
    shares = np.linalg.matrix_power(moves, 200)[0]
    weighted = features.T * shares
    weights = np.linalg.solve(weighted @ (features - 0.6 * moves @ features), weighted @ paid)
    model = Model.from_arrays(chances, rewards, discount=0.6)
    learning = learn(model, method, policy="uniform", features=features, episode_steps=10**6)
    assert learning.values == pytest.approx(features @ weights, abs=0.02)


@pytest.mark.parametrize("method", ["q-learning", "sarsa", "least-squares"])
def test_control_on_tiles(method):
    assert learn(example("gridworld"), method, features="tiles").policy_loss <= 0.02


def test_nearer_states_share_more_tiles():
    model = example("random-walk", params={"length": 64})
    features = basis_of(model, "tiles(8, 4)", ~model.rows.terminal(), True).features
    tiles = features.column.reshape(65, 8)
    assert [np.sum(tiles[20] == tiles[20 + gap]) for gap in (0, 2, 8, 16)] == [8, 7, 4, 0]


def test_divergence_is_reported():
    """Two states worth w and 2w. Off the policy's own distribution, the first step feeds itself."""
    chances = np.array([[[0, 1], [0, 1]], [[1, 0], [1, 0]]], float)
    model = Model.from_arrays(chances, np.ones(2), discount=0.99)
    options = {"policy": [0, 0], "features": np.array([[1], [2]]), "alpha": 0.01}
    assert not learn(model, **options).diverged
    with pytest.raises(Diverged) as caught:
        learn(model, behaviour=np.array([[0.2, 0.8]] * 2), **options)
    assert caught.value.learning.diverged


def power_curve():
    """height * (position / 6) ** power, which is exact at a height and a power of 1."""

    def value(weights, states, _):
        return weights[0] * (states / 6) ** weights[1]

    def gradient(weights, states, _):
        share = np.maximum(states / 6, 1e-9)
        return np.c_[share ** weights[1], weights[0] * share ** weights[1] * np.log(share)]

    return Approximator([0.3, 2.0], value, gradient)


@pytest.mark.parametrize("optimizer", ["gradient", "l-bfgs"])
def test_an_approximator_that_is_not_linear(optimizer):
    options = {"approximator": power_curve(), "optimizer": optimizer}
    learning = learn(example("random-walk"), policy="uniform", **options)
    assert learning.learned.weights == pytest.approx([1, 1], abs=0.02)


@pytest.mark.parametrize("optimizer", ["gradient", "l-bfgs"])
def test_an_approximator_of_q_values_in_costs(optimizer):
    model = Model.from_arrays(*random_arrays(6, 3, 2), discount=0.5, objective="minimize")
    table = Approximator(
        np.zeros(6),
        lambda weights, states, actions: weights[2 * states + actions],
        lambda _, states, actions: np.eye(6)[2 * states + actions],
    )
    learning = learn(model, approximator=table, optimizer=optimizer)
    assert learning.learned.weights == pytest.approx(learning.exact.q, abs=0.02)


def test_an_approximator_of_the_wrong_shape_is_refused():
    wrong = power_curve()._replace(gradient=lambda *_: np.ones(2))
    with pytest.raises(InputError, match="gradient has the shape"):
        learn(example("random-walk"), policy="uniform", approximator=wrong, steps=100)
