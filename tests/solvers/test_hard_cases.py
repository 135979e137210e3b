"""One named test for each way in which a solver gives a wrong answer or none."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mdpsolve
from mdpsolve import InputError, Interrupted, Model, NotConverged, solve
from mdpsolve.solvers.methods.table import METHODS, methods_for
from mdpsolve.solvers.occupancy import long_run_shares
from tests.solvers.exact import Exact, assert_within, closed_classes

CASES = Path(__file__).parents[1] / "cases"
SOLVABLE = [
    path for kind in ("table", "grid", "average") for path in sorted(CASES.glob(f"{kind}/*"))
]
every_method = pytest.mark.parametrize("method", METHODS)


@pytest.mark.parametrize("path", SOLVABLE, ids=lambda path: path.stem)
def test_known_answers_under_every_method(path):
    model = mdpsolve.load(path)
    expected = model.expect
    for method in methods_for(model.criterion):
        solution = solve(model, method)
        close = {"abs": expected.tolerance}
        for state, value in expected.values.items():
            assert solution.values[state] == pytest.approx(value, **close)
        for state, actions in expected.policy.items():
            pairs = model.rows.pairs_of(state)
            tied = {model.pair_action[pair] for pair in pairs if solution.tied[pair]}
            assert actions == (tied if isinstance(actions, frozenset) else solution.policy[state])
        for name in ("start_value", "gain"):
            if (value := getattr(expected, name)) is not None:
                assert getattr(solution, name) == pytest.approx(value, **close)


def test_one_gauss_seidel_sweep_is_the_textbook_one():
    model = mdpsolve.load(CASES / "grid/four-by-three.yaml")
    values = dict(zip(model.states, solve(model, "gauss-seidel", sweeps=1).values, strict=True))
    assert (values["r0c2"], values["r1c2"]) == pytest.approx((77, 48.6))


def slow_loop(steps):
    leaving = Fraction(1, steps)
    return Exact([[(1, {0: 1 - leaving, 1: leaving})], []], {1: 0}), [steps, 0]


def slow_cycle(steps):
    leaving = Fraction(2, steps)
    pairs = [[(1, {1: 1})], [(1, {0: 1 - leaving, 2: leaving})], []]
    return Exact(pairs, {2: 0}), [steps, steps - 1, 0]


def run_of_successes(length):
    """The steps until `length` one-in-ten chances come off in a row."""
    tenth = Fraction(1, 10)
    pairs = [[(1, {0: 1 - tenth, state + 1: tenth})] for state in range(length)]
    truth = [Fraction(10 ** (length + 1) - 10 ** (state + 1), 9) for state in range(length + 1)]
    return Exact([*pairs, []], {length: 0}), truth


@every_method
@pytest.mark.parametrize("chain", [slow_loop(10**6), slow_cycle(10**6), run_of_successes(6)])
def test_a_chain_that_takes_a_million_steps(chain, method):
    solution = solve(chain[0].model(discount=1), method)
    assert solution.error_bound < 1e-2
    assert_within(solution.values, chain[1], solution.error_bound)


@every_method
@pytest.mark.parametrize("chain", [slow_loop(10**30), slow_cycle(10**30), run_of_successes(30)])
def test_a_chain_that_takes_1e30_steps_gets_a_true_bound(chain, method):
    solution = solve(chain[0].model(discount=1), method, strict=False)
    assert_within(solution.values, chain[1], solution.error_bound)
    assert solution.status == "not-converged" or solution.error_bound <= 1.2e24


def test_a_discount_near_one_is_no_obstacle_where_episodes_are_short():
    exact, discount = slow_loop(2)[0], 1 - Fraction(1, 10**12)
    solution = solve(exact.model(discount=float(discount)), tol=1e-12)
    assert_within(solution.values, [1 / (1 - discount / 2), 0], solution.error_bound)


@pytest.mark.parametrize("name", ["table/late-switch", "grid/frozen-lake", "average/maintenance"])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_scaling_the_rewards_scales_the_values(name, scale):
    model = mdpsolve.load(CASES / f"{name}.yaml")
    rows = model.rows._replace(reward=scale * model.rows.reward)
    plain, scaled = solve(model), solve(model.with_rows(rows))
    assert scaled.proven == pytest.approx(scale * plain.proven, rel=1e-9, abs=0)
    assert scaled.policy.tolist() == plain.policy.tolist()


def test_shares_of_two_wells_with_a_high_wall_between():
    """Crossing takes about 1e50 steps."""
    down = [Fraction(9 if state <= 50 else 1, 10) for state in range(102)]
    pairs = [[(0, {max(s - 1, 0): p, min(s + 1, 101): 1 - p})] for s, p in enumerate(down)]
    pairs[101] = [(0, {100: Fraction(1, 90), 101: Fraction(89, 90)})]
    exact = Exact(pairs, {})
    model = exact.model(criterion="average", start=0)
    [truth] = closed_classes(exact.chain([0] * 102)[1])
    shares = long_run_shares(model, mdpsolve.Policy.uniform(model))
    assert shares == pytest.approx([float(truth[state]) for state in range(102)], rel=1e-12, abs=0)


def test_rewards_that_cancel_in_a_loop_are_refused():
    exact = Exact([[(1, {1: 1}), (0, {2: 1})], [(-1, {0: 1})], []], {2: 0})
    with pytest.raises(InputError, match="among 0, 1 for ever"):
        solve(exact.model(discount=1))


def test_a_gamble_between_both_infinities_is_refused():
    half = Fraction(1, 2)
    exact = Exact([[(0, {1: half, 2: half})], [(1, {1: 1})], [(-1, {2: 1})]], {})
    with pytest.raises(InputError, match="inf or of -inf"):
        solve(exact.model(discount=1))


def test_a_tolerance_is_never_loosened():
    with pytest.raises(NotConverged, match="rounding") as caught:
        solve(mdpsolve.load(CASES / "table/span-stop.yaml"), tol=1e-18)
    assert_within(caught.value.solution.values, [201, 199], caught.value.solution.error_bound)


def test_many_sweeps_are_all_made():
    model = slow_cycle(10**9)[0].model(discount=1)
    assert solve(model, sweeps=3000).values[0] == pytest.approx(3000, rel=1e-5)


@pytest.mark.parametrize("name", ["table/late-switch", "grid/four-by-three", "average/maintenance"])
def test_ctrl_c_gives_the_answer_so_far(name):
    def interrupt(progress):
        if progress.iteration == 3:
            raise KeyboardInterrupt

    model = mdpsolve.load(CASES / f"{name}.yaml")
    with pytest.raises(Interrupted) as caught:
        solve(model, "value-iteration", on_iteration=interrupt)
    so_far = caught.value.solution
    assert so_far.status == "not-converged"
    assert np.abs(so_far.proven - solve(model).proven).max() <= so_far.error_bound


def test_values_beyond_float64_are_refused():
    with pytest.raises(InputError, match="too large"):
        solve(Model.from_arrays([[[1.0]]], [1e308], discount=0.9))


@pytest.mark.parametrize("posed", [{"discount": 0.9}, {"discount": 1}, {"horizon": 3}])
@every_method
def test_a_model_of_terminal_states_alone(posed, method):
    model = Model.from_pairs([], [], np.zeros((0, 2)), [], terminal={0: 1, 1: -2}, **posed)
    if method in methods_for(model.criterion):
        solution = solve(model, method)
        assert (solution.values.tolist(), solution.policy.tolist()) == ([1, -2], [-1, -1])
        assert len(solution.q) == 0


@pytest.mark.parametrize("option", [{"tol": 0}, {"tol": math.nan}, {"sweeps": -1}, {"threads": 0}])
def test_senseless_options_are_refused(option):
    with pytest.raises(InputError):
        solve(slow_loop(2)[0].model(discount=1), **option)
