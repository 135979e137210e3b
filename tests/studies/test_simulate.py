import numpy as np
import pytest
from pytest import approx
from scipy import stats

from mdpsolve import plan, simulate
from mdpsolve.numerics.sampling import Sampler
from mdpsolve.studies.episodes import CUT_SHORT, IDLE
from mdpsolve.studies.plan import Ending
from mdpsolve.studies.results import student_t
from tests.studies.samples import BET, CORRIDOR, MACHINE, RACING, REPAIR, SHOP, loaded


def test_a_sampler_draws_by_weight_within_each_group():
    weights = np.array([1, 0.1, 0, 0.2, 0.3, 0.4, 0.5, 0.5, 0])
    sampler = Sampler(np.array([0, 1, 1, 6, 9], np.uint32), weights)
    draws = sampler.draw(np.repeat([0, 2, 3], 40_000), np.random.default_rng(1))
    shares = np.bincount(draws, minlength=9) / 40_000
    assert shares == approx(weights, abs=0.01)
    assert not shares[weights == 0].any()


@pytest.mark.parametrize("freedom", [1, 5, 19, 20, 50, 10_000])
def test_students_t(freedom):
    assert student_t(freedom) == approx(stats.t.ppf(0.975, freedom), rel=1e-4)


@pytest.mark.parametrize(
    ("spec", "policy", "exact"),
    [
        (RACING, None, 15.5),
        (RACING, {"*": "fast"}, -2.5 / 0.55),
        (RACING, "uniform", 0.15 / 0.20125),
        (MACHINE, None, 13.625),
        (BET, None, 2),
        (REPAIR, None, 1),
        (SHOP, None, 5),
    ],
)
def test_the_mean_agrees_with_the_exact_value(tmp_path, spec, policy, exact):
    steps = 300 if spec is REPAIR else None
    run = simulate(loaded(tmp_path, spec), policy, episodes=3000, steps=steps)
    assert run.exact == approx(exact)
    # Twice the interval is four standard errors, whatever the seed.
    assert abs(run.mean - exact) < run.interval[1] - run.interval[0]


def test_the_interval_covers_the_truth_19_times_in_20(tmp_path):
    bet = loaded(tmp_path, BET)
    intervals = [simulate(bet, episodes=200, seed=seed).interval for seed in range(200)]
    assert 180 <= sum(low <= 2 <= high for low, high in intervals) < 200


def test_rewards_are_drawn_and_not_averaged(tmp_path):
    assert set(simulate(loaded(tmp_path, BET)).quantiles.values()) == {-10, 10}
    assert set(simulate(loaded(tmp_path, SHOP), steps=1).returns) == {-0.5, 5.5}


def test_a_seed_fixes_the_result(tmp_path):
    racing = loaded(tmp_path, RACING)
    first, again, other = (simulate(racing, seed=seed).returns.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_an_episode_cut_short_gets_no_terminal_value(tmp_path):
    corridor = loaded(tmp_path, CORRIDOR)
    short, whole = simulate(corridor, steps=2), simulate(corridor, steps=3)
    assert (short.mean, set(short.endings)) == (-2, {CUT_SHORT})
    assert (whole.mean, set(whole.endings)) == (7, {corridor.states.find("r0c2")})


def test_an_episode_that_can_only_idle_is_over(tmp_path):
    spec = "discount: 1\nstart: a\ntransitions: {a: {go: b}, b: {stay: b}}\nrewards: {a: 3}"
    run = simulate(loaded(tmp_path, spec))
    assert (run.mean, set(run.endings), set(run.lengths)) == (3, {IDLE}, {1})


def test_a_sure_route(tmp_path):
    route = plan(loaded(tmp_path, CORRIDOR))
    assert [step.action for step in route.steps] == ["up", "right", "right"]
    assert (route.ending, route.probability, route.total) == (Ending.TERMINAL, 1, 7)


def test_the_likeliest_route_follows_each_steps_policy(tmp_path):
    route = plan(loaded(tmp_path, MACHINE))
    assert [step.action for step in route.steps] == ["repair", "run", "run"]
    assert (route.ending, route.probability, route.total) == (Ending.HORIZON, 0.75**2, 16)


def test_a_route_stops_where_it_loops(tmp_path):
    racing = loaded(tmp_path, RACING)
    assert (plan(racing).ending, len(plan(racing).steps)) == (Ending.LOOP, 2)
    assert plan(racing, "warm", steps=5).probability == 0.5**5


def test_a_periodic_model_is_simulated_in_every_phase(tmp_path):
    spec = "criterion: average\nvariables: {t: 0..2}\nnext: {t: (t + 1) % 3}\nstart: t=0\n"
    run = simulate(loaded(tmp_path, spec + "reward: 300 * (t - 1)"), steps=301, episodes=400)
    assert np.unique(np.rint(run.returns * 301)).tolist() == [-300, 0, 300]
    assert run.returns.mean() == approx(0, abs=0.15)
