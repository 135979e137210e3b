"""Scores, seeds, schedules and refusals."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdpsolve import InputError, Model, evaluate, learn, softened, solve
from mdpsolve.solvers.learning.methods import schedule
from mdpsolve.support.errors import Unfinished
from tests.learning.samples import ROOT, case, example, random_arrays, spec


def finals(learning):
    return [run.scores[-1] for run in learning.runs]


def test_scores_of_a_bandit_follow_from_its_pulls():
    learning = learn(example("bandit"), steps=20_000, epsilon=1)
    pulls, (score,) = learning.learned.visits, finals(learning)
    assert score.steps == score.episodes == pulls.sum() == 20_000
    assert pulls == pytest.approx([5000] * 4, rel=0.05)
    assert score.regret == pytest.approx(pulls @ [0.5, 0.3, 0.7, 0])
    assert score.mean_return == pytest.approx(pulls @ learning.solution.q / 20_000)
    assert score.value_error == pytest.approx(abs(learning.values[0] - 1.5))


@pytest.mark.parametrize("name", ["cliff", "house-sale"])
def test_regret_is_what_the_episodes_fell_short_by(name):
    model = example(name)
    (score,) = finals(learn(model, "sarsa", episodes=20_000, episode_steps=10**6))
    shortfall = score.episodes * (solve(model).start_value - score.mean_return)
    assert score.regret == pytest.approx(shortfall, rel=0.15 if model.horizon else 1e-9)


def test_the_loss_and_the_bound_are_true_of_a_poor_learner():
    model = Model.from_arrays(*random_arrays(4), discount=0.9)
    learning, exact = learn(model, steps=20), solve(model)
    assert learning.policy_loss == pytest.approx(evaluate(model, learning.policy).policy_loss)
    assert learning.policy_loss > 0.1
    assert np.abs(learning.values - exact.values).max() <= learning.solution.error_bound


@pytest.mark.parametrize("name", ["gridworld", "job-search"])
def test_a_seed_fixes_the_result_however_runs_are_shared_out(name):
    model, options = example(name), {"steps": 50_000, "runs": 3, "seed": 7}
    alone = finals(learn(model, threads=1, **options))
    assert len(set(alone)) == 3
    for way in ({"threads": 3}, {"jobs": 2}, {"curves": True}):
        assert finals(learn(model, **way, **options)) == alone
    assert finals(learn(model, steps=50_000, seed=9)) == alone[2:]


SMALL_RUNS = """
import sys, mdpsolve
model = mdpsolve.load("specs/gridworld.yaml")
for method, options in [
    ("sarsa", {"lambda_": 0.5, "features": "1, row, col"}),
    ("expected-sarsa", {"exploration": "softmax"}),
    ("monte-carlo-off-policy", {}),
    ("actor-critic", {}),
]:
    print(mdpsolve.learn(model, method, steps=300, **options).values.tolist())
print("numba" in sys.modules)
"""


def test_interpreted_and_compiled_runs_agree_to_the_bit():
    def lines(mode):
        environment = {**os.environ, "MDPSOLVE_COMPILE": mode}
        command = [sys.executable, "-c", SMALL_RUNS]
        return subprocess.check_output(command, cwd=ROOT, env=environment, text=True).splitlines()

    interpreted, compiled = lines(""), lines("always")
    assert interpreted[:-1] == compiled[:-1]
    assert (interpreted[-1], compiled[-1]) == ("False", "True")


@pytest.mark.skipif(sys.platform == "win32", reason="it signals its own main thread")
def test_ctrl_c_gives_what_was_learned_so_far():
    def interrupt(done, _):
        if done == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(Unfinished) as caught:
        learn(example("forest"), steps=10**8, runs=4, threads=1, on_progress=interrupt)
    (score,) = finals(caught.value.result)
    assert 3 * 10**6 <= score.steps < 10**8


def test_the_first_budget_to_run_out_ends_the_run():
    assert finals(learn(example("bandit"), steps=70, episodes=30))[0].steps == 30
    assert finals(learn(example("cliff"), steps=70, episodes=30))[0].steps == 70


def test_schedules():
    assert [schedule("1..0.01", "x").level(p) for p in (0, 0.5, 1)] == pytest.approx([1, 0.1, 0.01])
    assert schedule("0.8..0", "x").level(0.75) == pytest.approx(0.2)
    assert schedule("1/4", "x") == schedule(0.25, "x")
    assert schedule("20 / n", "x").patience == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "q-lerning"}, "did you mean 'q-learning'"),
        ({"method": "td"}, "add --policy"),
        ({"method": "sarsa", "policy": "uniform"}, "finds a policy of its own"),
        ({"method": "r-learning"}, "for average reward"),
        ({"lambda_": 0.5}, "use sarsa"),
        ({"method": "sarsa", "lambda_": 1.5}, "lambda is 1.5"),
        ({"method": "monte-carlo", "features": "row"}, "takes no --features"),
        ({"epsilon": 0.1, "temperature": 1}, "do not go together"),
        *(({"epsilon": bad}, "epsilon is") for bad in (-1, 2, "nan", "0/n", "1..", "a", "1/0")),
        ({"alpha": 3}, "alpha is 3"),
        ({"steps": 0}, "steps is 0"),
        ({"steps": 1.5}, "whole number"),
        ({"runs": 0}, "runs is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"exploration": "softmx"}, "did you mean 'softmax'"),
        ({"policy": "uniform", "behaviour": "optimal"}, "never takes"),
        ({"features": "rw"}, "row"),
        ({"features": "0"}, "0 in every state"),
        ({"features": "tiles, row"}, "cannot be mixed"),
        ({"features": "tiles(0)"}, "out of range"),
        ({"features": np.ones((3, 2))}, "shape"),
    ],
)
def test_refusals(as_options, options, message):
    with pytest.raises(InputError, match=message):
        learn(example("gridworld"), **options)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda: case("pomdp/tiger"), {}, "hidden"),
        (lambda: example("maintenance"), {"method": "monte-carlo"}, "average reward does not"),
        (lambda: example("house-sale"), {"features": "one-hot"}, "depend on the step"),
        (lambda: example("cliff", horizon=10**6), {}, "over the limit"),
    ],
)
def test_models_that_a_learner_cannot_take(model, options, message):
    with pytest.raises(InputError, match=message):
        learn(model(), **options)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.05, 0.5, 1]), st.booleans())
def test_the_best_soft_policy_is_the_best_of_all_soft_policies(seed, epsilon, costs):
    chances, rewards = random_arrays(seed, 3, 2)
    sign, paid, values = -1 if costs else 1, (chances * rewards).sum(axis=2), []
    for actions in np.ndindex(2, 2, 2):
        policy = epsilon / 2 + (1 - epsilon) * np.eye(2)[list(actions)]
        moves = np.einsum("sa,ast->st", policy, chances)
        values.append(np.linalg.solve(np.eye(3) - 0.9 * moves, (policy * paid.T).sum(axis=1)))
    objective = "minimize" if costs else "maximize"
    model = Model.from_arrays(chances, rewards, discount=0.9, objective=objective)
    best = sign * np.max(sign * np.array(values), axis=0)
    solution = solve(softened(model, epsilon))
    assert np.abs(solution.values - best).max() <= solution.error_bound + 1e-13


@pytest.mark.parametrize("name", ["table/uneven-actions", "table/horizon", "average/maintenance"])
def test_at_epsilon_one_every_policy_is_the_uniform_one(name):
    model = case(name)
    uniform = evaluate(model, "uniform").solution.proven
    assert solve(softened(model, 1)).proven == pytest.approx(uniform, abs=1e-5)


TRAP = "discount: 0.5\nstart: a\nterminal: [t]\ntransitions: {a: {stay: a, quit: t}}\n"


def test_off_policy_returns_where_only_the_behaviour_ends(tmp_path):
    model = spec(tmp_path, TRAP + "rewards: {a: {stay: 1}}")
    options = {"policy": "optimal", "behaviour": "uniform", "steps": 100_000}
    assert learn(model, "monte-carlo-off-policy", **options).values[0] == pytest.approx(2, abs=0.05)


def test_a_free_loop_under_until_is_refused(tmp_path):
    with pytest.raises(InputError, match="idling for ever"):
        learn(spec(tmp_path, TRAP + "costs: {a: {quit: 1}}", until="t"))
