"""Seeded runs approach the exact answer, on every kind of model."""

from dataclasses import replace

import numpy as np
import pytest

from mdpsolve import Model, learn, softened, solve
from mdpsolve.solvers.learning.learner import Learner
from mdpsolve.solvers.learning.methods import CONTROL, PREDICTION
from mdpsolve.solvers.learning.settings import LearnerSettings
from tests.learning.samples import case, example, random_arrays, spec

EPISODIC = [name for name in CONTROL if name != "r-learning"]
TABULAR = [name for name in EPISODIC if name != "least-squares"]


@pytest.mark.parametrize("method", EPISODIC)
def test_defaults_solve_the_four_by_three_world(method):
    learning = learn(case("grid/four-by-three-unit"), method, steps=2_000_000, runs=10)
    assert np.median(learning.scores("policy_loss")) <= 0.02
    assert learning.solution.start_value == pytest.approx(0.7053, abs=0.03)


@pytest.mark.parametrize("method", ["q-learning", "sarsa", "expected-sarsa", "actor-critic"])
def test_other_step_learners_under_average_cost(method):
    learning = learn(case("average/maintenance"), method)
    assert learning.policy_loss < 0.015
    assert learning.solution.gain == pytest.approx(95 / 219, abs=0.02)


def test_r_learning_finds_the_best_maintenance_policy():
    learning = learn(case("average/maintenance"), "r-learning", runs=10)
    assert learning.scores("policy_loss").tolist() == [0] * 10
    model = learning.solution.model
    assert model.actions.take(learning.policy[1:4]) == ["run", "run", "repair"]
    assert learning.solution.gain == pytest.approx(95 / 219, abs=0.01)


def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_earns_more():
    cliff, options = example("cliff"), {"epsilon": 0.1, "steps": 200_000, "runs": 5}
    bold, wary = (learn(cliff, method, **options) for method in ("q-learning", "sarsa"))
    assert bold.scores("policy_loss").tolist() == [0] * 5
    assert set(wary.scores("policy_loss").round()) <= {2, 4}
    assert wary.interval("mean_return")[0] > bold.interval("mean_return")[1] + 10


@pytest.mark.parametrize("method", ["sarsa", "expected-sarsa", "monte-carlo"])
def test_on_policy_learners_approach_the_best_soft_policy(method):
    model = case("grid/four-by-three-unit")
    soft = solve(softened(model, 0.3))
    learning = learn(model, method, epsilon=0.3, steps=15_000_000)
    assert learning.values == pytest.approx(soft.values, abs=0.03)
    assert abs(soft.start_value - solve(model).start_value) > 0.1


@pytest.mark.parametrize("method", EPISODIC)
def test_a_continuing_task_of_costs_without_a_start(method):
    model = Model.from_arrays(*random_arrays(1), discount=0.8, objective="minimize")
    learning = learn(model, method)
    assert learning.policy_loss < 0.03
    assert learning.values == pytest.approx(solve(model).values, abs=0.12)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((name, {}) for name in PREDICTION),
        ("td", {"lambda_": 0.7}),
        ("td", {"behaviour": "uniform"}),
        ("least-squares", {"behaviour": "uniform"}),
        ("monte-carlo-off-policy", {"importance": "ordinary"}),
    ],
)
@pytest.mark.parametrize("ending", [False, True])
def test_prediction(method, options, ending):
    chances, rewards = random_arrays(2)
    policy = np.random.default_rng(0).dirichlet([8, 4, 2], 5)
    moves = np.einsum("sa,ast->st", policy, chances)
    paid = np.einsum("sa,ast,ast->s", policy, chances, rewards)
    if ending:
        moves[4], paid[4], policy[4] = 0, 3, 0
    terminal = {4: 3.0} if ending else ()
    model = Model.from_arrays(chances, rewards, discount=0.7, terminal=terminal)
    learning = learn(model, method, policy=policy, **options)
    assert learning.values == pytest.approx(
        np.linalg.solve(np.eye(5) - 0.7 * moves, paid), abs=0.06
    )


@pytest.mark.parametrize(
    "options", [{"lambda_": 0.8}, {"exploration": "softmax"}, {"epsilon": "50/n"}]
)
def test_sarsa_with_traces_and_other_exploration(options):
    assert learn(case("grid/four-by-three-unit"), "sarsa", **options).policy_loss <= 0.02


@pytest.mark.parametrize("method", TABULAR)
def test_a_horizon_gets_a_policy_for_each_step(method):
    model = example("house-sale")
    learning, exact = learn(model, method), solve(model)
    assert np.array_equal(learning.solution.stages, exact.stages)
    assert learning.solution.start_value == pytest.approx(exact.start_value, rel=0.01)
    assert learning.value_error < 1.5


def test_prediction_under_a_horizon_with_final_values(tmp_path):
    text = "horizon: 3\nfinal_cost: 8\ndiscount: 0.5\ntransitions: {a: {x: a, y: a}}\n"
    model = spec(tmp_path, text + "costs: {a: {x: 1, y: 3}}")
    for policy, value in [("uniform", 2 * 1.75 + 1), ("optimal", 1.75 + 1)]:
        learning = learn(model, policy=policy, steps=200_000)
        assert learning.values[0] == pytest.approx(value, abs=0.02)
        assert learning.value_error < 0.02


@pytest.mark.parametrize("method", ["q-learning", "monte-carlo-off-policy"])
def test_greedy_learners_do_not_settle_for_idling(method):
    assert np.median(learn(example("frozen-lake"), method, runs=3).scores("policy_loss")) < 0.05


@pytest.mark.parametrize("method", TABULAR)
@pytest.mark.parametrize("name", ["free-loop", "overshoot"])
def test_no_learner_stays_put_on_a_lucky_estimate(method, name):
    assert learn(case(f"table/{name}"), method, steps=200_000, runs=4).policy_loss == 0


@pytest.mark.parametrize("method", TABULAR)
@pytest.mark.parametrize("factor", [2.0**-40, 2.0**40])
def test_defaults_ignore_the_scale_of_rewards(method, factor):
    chances, rewards = random_arrays(3)
    plain, scaled = (
        learn(Model.from_arrays(chances, rewards * each, discount=0.9), method, steps=100_000)
        for each in (1, factor)
    )
    assert np.array_equal(plain.values * factor, scaled.values)


COIN = "discount: 0\nvariables: {x: 0..1}\nrandom: {coin: bernoulli(0.5)}\nnext: {x: coin}\n"


@pytest.mark.parametrize(
    "text",
    [
        COIN + "reward: 2 * coin",
        "discount: 0\ntransitions: {a: {x: [{to: a, prob: 0.5, reward: 2}, {to: a, prob: 0.5}]}}",
    ],
)
def test_rewards_are_drawn_not_averaged(tmp_path, text):
    last_rewards = {
        learn(spec(tmp_path, text), alpha=1, steps=50, seed=seed).values[0] for seed in range(12)
    }
    assert last_rewards == {0, 2}


def test_a_rule_specs_draws_are_never_used_twice(tmp_path):
    class Counting:
        made = 0

        def draw(self, pairs, _):
            self.made += len(pairs)
            return 1 - pairs, np.arange(self.made - len(pairs), self.made, dtype=float)

    model = replace(spec(tmp_path, COIN + "reward: coin"), rules=Counting())
    learner, seen = Learner(LearnerSettings(model, "least-squares", None, None, {}), 0), []
    learner.batch.add = lambda kept, count: seen.extend(kept.reward[:count])
    while learner.advance(learner.rule, 60_000):
        pass
    assert len(seen) == len(set(seen)) == 60_000


def test_a_rule_spec():
    learning = learn(example("inventory"), runs=2)
    assert learning.policy_loss < 0.02 * learning.exact.values.max()


def test_a_state_that_only_idles_ends_an_episode():
    chances = np.array([[[0, 1], [0, 1]]], float)
    learning = learn(Model.from_arrays(chances, np.array([3.0, 0]), discount=1, start=0), steps=50)
    assert learning.values.tolist() == [3, 0]
    assert learning.runs[0].scores[-1].episodes == 50
