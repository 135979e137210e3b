"""Each rule on a few scripted steps, against arithmetic done by hand."""

from math import exp

import numpy as np
import pytest

from mdpsolve.policies.stated import as_policy
from mdpsolve.solvers.learning import records
from mdpsolve.solvers.learning.learner import Learner
from mdpsolve.solvers.learning.settings import LearnerSettings
from tests.learning.samples import spec

# The pairs are A-on, A-off, B-on and B-off, in that order.
LOOP = """
discount: 0.5
start: A
terminal: [T]
transitions:
  A: {on: B, off: T}
  B: {on: A, off: T}
rewards: {A: {on: 1}, B: {on: 4, off: 2}, T: 10}
"""
ENDLESS = """
criterion: average
start: A
transitions:
  A: {on: B, off: A}
  B: {on: A, off: B}
rewards: {A: {on: 1}, B: {on: 4, off: 2}}
"""
# Random numbers that pick the first or the second action when all are equally likely.
ON, OFF = 0.01, 0.99
MOSTLY_OFF = {"A": {"on": 0.75, "off": 0.25}, "B": {"on": 0.2, "off": 0.8}}


@pytest.fixture
def scripted(tmp_path):
    def scripted(method, picks, steps, known=None, text=LOOP, policies=(None, None), **settings):
        model = spec(tmp_path, text)
        target, behaviour = (each and as_policy(model, each) for each in policies)
        learner = Learner(LearnerSettings(model, method, target, behaviour, settings), 0)
        if known is not None:
            learner.memory.weight[:] = known
        learner.walk.random_buffer[1 : 2 * len(picks) : 2] = np.multiply(picks, 2**32)
        learner.advance(learner.rule, steps)
        return learner

    return scripted


def weights(learner):
    return pytest.approx(learner.memory.weight.tolist(), abs=1e-12)


@pytest.mark.parametrize(
    ("method", "ahead"),
    [("q-learning", 8), ("sarsa", 4), ("expected-sarsa", 0.75 * 8 + 0.25 * 4)],
)
def test_one_step_control(scripted, method, ahead):
    # At epsilon 0.5, 0.45 explores into the second action.
    learner = scripted(method, [ON, 0.45], 1, [2, 0, 8, 4], epsilon=0.5, alpha=0.25)
    assert weights(learner) == [2 + 0.25 * (1 + 0.5 * ahead - 2), 0, 8, 4]


def test_expected_sarsa_under_softmax(scripted):
    learner = scripted("expected-sarsa", [ON, ON], 1, [2, 0, 8, 4], temperature=2, alpha=1)
    ahead = (8 * exp(4) + 4 * exp(2)) / (exp(4) + exp(2))
    assert weights(learner) == [1 + 0.5 * ahead, 0, 8, 4]


def test_an_ended_episode_has_its_terminal_value_ahead(scripted):
    assert weights(scripted("q-learning", [OFF], 1, epsilon=1, alpha=1)) == [0, 5, 0, 0]


@pytest.mark.parametrize("method", ["q-learning", "sarsa", "monte-carlo"])
def test_an_episode_cut_short_has_the_estimate_ahead(scripted, method):
    learner = scripted(method, [ON, ON], 1, [0, 0, 8, 4], epsilon=1, alpha=1, episode_steps=1)
    assert weights(learner) == [1 + 0.5 * 8, 0, 8, 4]
    assert learner.walk.tally[records.CUT] == 1


def test_td(scripted):
    learner = scripted("td", [ON, ON], 1, [2, 6, 0], policies=("uniform", None), alpha=0.25)
    assert weights(learner) == [2 + 0.25 * (1 + 3 - 2), 6, 0]


def test_off_policy_td_weighs_the_error(scripted):
    learner = scripted("td", [ON, ON], 1, [2, 6, 0], policies=(MOSTLY_OFF, "uniform"), alpha=0.25)
    assert weights(learner) == [2 + 0.25 * 1.5 * (1 + 3 - 2), 6, 0]


def test_traces_pass_an_error_back_and_end_with_the_episode(scripted):
    # A-on errs by 1, B-off by 2 + 5 = 7, and the next episode's A-off by 5.
    picks = [ON, OFF, 0, OFF]
    learner = scripted("sarsa", picks, 3, epsilon=1, alpha=0.5, lambda_=0.8)
    assert weights(learner) == [0.5 * (1 + 0.4 * 7), 2.5, 0, 3.5]
    learner = scripted("td", picks, 2, policies=("uniform", None), alpha=0.5, lambda_=0.8)
    assert weights(learner) == [0.5 * (1 + 0.4 * 7), 3.5, 0]


# A-on, B-on, A-on, B-off: the returns are 4.125, 6.25, 4.5 and 7 (with T's 10), last step last.
TWICE_ROUND = [ON, ON, ON, OFF]


def test_monte_carlo_counts_first_visits_only(scripted):
    learner = scripted("monte-carlo", TWICE_ROUND, 4, policies=("uniform", None))
    assert weights(learner) == [4.125, 6.25, 0]
    assert weights(scripted("monte-carlo", TWICE_ROUND, 4, epsilon=1)) == [4.125, 0, 6.25, 7]


def test_exploring_starts_take_one_random_action_and_then_the_best(scripted):
    one_way = LOOP.replace("B: {on: A, off: T}", "B: {on: T, off: T}")
    learner = scripted("monte-carlo-es", [], 0, [-9, 0, 0, 1], one_way)
    learner.walk.random_buffer[:4] = np.multiply([0.1, ON, 0, ON], 2**32)
    learner.advance(learner.rule, 2)
    assert weights(learner) == [4.5, 0, 0, 7]


@pytest.mark.parametrize(
    ("importance", "expected"),
    [("ordinary", (2.4 * 4.5 + 0.5 * 5) / 2), ("weighted", (2.4 * 4.5 + 0.5 * 5) / 2.9)],
)
def test_importance_sampling(scripted, importance, expected):
    # A-on, B-off has the ratio 1.5 * 1.6 and the return 4.5; then A-off has 0.5 and 5.
    options = {"policies": (MOSTLY_OFF, "uniform"), "importance": importance}
    learner = scripted("monte-carlo-off-policy", [ON, OFF, 0, OFF], 3, **options)
    assert learner.memory.weight[0] == pytest.approx(expected)


def test_off_policy_control_stops_at_an_action_that_is_not_greedy(scripted):
    learner = scripted("monte-carlo-off-policy", [ON, OFF], 2, epsilon=1, alpha="1/n")
    assert weights(learner) == [4.5, 0, 0, 7]
    assert learner.memory.seen.tolist() == [2, 0, 0, 1]
    learner = scripted("monte-carlo-off-policy", [ON, OFF], 2, [0, 0, 9, 0], epsilon=1, alpha="1/n")
    assert weights(learner) == [0, 0, 9, 7]


def test_actor_critic(scripted):
    learner = scripted("actor-critic", [ON, ON], 1, [2, 6, 0], alpha=0.25, actor_alpha=0.5)
    assert weights(learner) == [2.5, 6, 0]
    # The first error is also the mean size of errors, so the actor takes it as 1.
    assert learner.memory.preference.tolist() == [0.25, -0.25, 0, 0]
    assert learner.memory.probability[0] == pytest.approx(1 / (1 + exp(-0.5)))


@pytest.mark.parametrize(("other", "gain"), [(0, 0.05 * 7), (3, 0)])
def test_r_learning_moves_its_gain_on_greedy_steps_only(scripted, other, gain):
    learner = scripted("r-learning", [ON, ON], 1, [2, other, 8, 4], ENDLESS, epsilon=1, alpha=0.5)
    assert weights(learner) == [2 + 0.5 * 7, other, 8, 4]
    assert learner.walk.sums[records.GAIN] == pytest.approx(gain)


def test_semi_gradient_steps(scripted):
    features = np.array([[1, 2], [1, 3], [0, 0]])
    options = {"features": features, "alpha": 0.1}
    # V(A) = 2 and V(B) = 3, so the error is 1 + 1.5 - 2.
    learner = scripted("td", [ON, ON], 1, [0, 1], policies=("uniform", None), **options)
    assert weights(learner) == [0.05, 1.1]
    # Q(A, on) = 2, Q(B, on) = 3 and Q(B, off) = 7.
    for method, error in [("q-learning", 2.5), ("sarsa", 0.5)]:
        learner = scripted(method, [ON, ON], 1, [0, 1, 7, 0], epsilon=1, **options)
        assert weights(learner) == [0.1 * error, 1 + 0.2 * error, 7, 0]


def test_least_squares(scripted):
    # One weight for both states: w = 1 + w / 2 and w = 7 sum to 2 w = 8 + w / 2.
    options = {"policies": ("uniform", None), "features": "1"}
    learner = scripted("least-squares", [ON, OFF], 2, **options)
    assert learner.estimates().values.tolist() == pytest.approx([16 / 3, 16 / 3, 10])
