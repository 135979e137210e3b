"""A huge number that the optimal policy avoids changes nothing elsewhere."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from benchmarks import shapes
from mdpsolve import Model, evaluate, load, solve
from mdpsolve.solvers.methods.table import METHODS, methods_for

FAULTS = Path(__file__).parents[1] / "faults" / "solving"
QUESTIONS = {
    "discounted": {"discount": 0.95},
    "total": {"discount": 1},
    "average": {"criterion": "average"},
    "finite": {"horizon": 12},
}


def plain_and_trapped(size, scale, criterion, penalty, returns):
    """A model, and the same with a new first state, the trap, and a new first action that risks it.

    The trap costs `penalty`, and then either `returns` to the others or lasts for ever.
    """
    matrices, rewards = shapes.lattice(size)
    if criterion == "total":
        matrices, rewards = shapes.with_exits(matrices, rewards, spacing=50)
    size, rewards, ends = len(rewards), scale * rewards, [len(rewards) - 1] * (criterion == "total")
    plain = Model.from_arrays(matrices, rewards, terminal=ends, **QUESTIONS[criterion])
    after = size if criterion == "total" and not returns else int(returns)
    first = sparse.csr_array(([1.0], ([0], [after])), shape=(1, size + 1))
    matrices = [
        sparse.vstack([first, sparse.hstack([np.full((size, 1), risk), (1 - risk) * each])])
        for risk, each in [(0.25, matrices[0]), *((0.0, each) for each in matrices)]
    ]
    rewards = np.column_stack([rewards[:, 0], rewards])
    rewards = np.vstack([np.full(rewards.shape[1], -penalty), rewards])
    # Under a horizon, the last step would take the risk for free.
    rewards[1:, 0] -= scale
    ends = [end + 1 for end in ends]
    return plain, Model.from_arrays(matrices, rewards, terminal=ends, **QUESTIONS[criterion])


def assert_unchanged(plain, trapped, method, scale):
    wanted, found = solve(plain, tol=1e-10 * scale), solve(trapped, method)
    gap, bounds = np.abs(found.proven[1:] - wanted.proven), found.error_bounds[1:]
    assert (gap <= bounds + wanted.error_bounds).all()
    assert bounds.max() <= 1e-6 * min(1, np.abs(wanted.proven).max())
    assert (found.policy[1:] != 0).all()
    loss = plain.rows.best_of_state(wanted.q) - wanted.q
    ordinary = (trapped.rows.pair_state() > 0) & (trapped.pair_action > 0)
    assert loss[found.tied[ordinary]].max() <= 1e-4 * scale
    assert not found.tied[(trapped.rows.pair_state() > 0) & ~ordinary].any()


@pytest.mark.parametrize("returns", [False, True])
@pytest.mark.parametrize("penalty", [1e7, 1e15, 1e250, math.inf])
@pytest.mark.parametrize("scale", [1, 1e-9])
@pytest.mark.parametrize("criterion", QUESTIONS)
class TestAnAvoidedTrap:
    def test_by_every_method(self, criterion, scale, penalty, returns):
        plain, trapped = plain_and_trapped(25, scale, criterion, penalty, returns)
        for method in methods_for(plain.criterion):
            assert_unchanged(plain, trapped, method, scale)

    def test_in_a_large_model(self, criterion, scale, penalty, returns, monkeypatch):
        monkeypatch.setattr("mdpsolve.operators.base._SMALL_STATES", 0)
        assert_unchanged(
            *plain_and_trapped(1200, scale, criterion, penalty, returns), "auto", scale
        )


@pytest.mark.parametrize("posed", QUESTIONS.values(), ids=QUESTIONS)
def test_an_avoided_gamble_whose_outcomes_cancel(posed):
    stay, gamble = [[0.5, 0.5], [0, 1]], [[0.5, 0.5], [0, 1]]
    paid = np.zeros((3, 2, 2))
    paid[0, 0], paid[1, 0], paid[2, 0] = [1e15, -1.01e15], 1, 2
    model = Model.from_arrays([gamble, stay, stay], paid, **posed)
    solution = solve(model)
    assert solution.error_bound < 1e-9
    assert solution.tied[:3].tolist() == [False, False, True]


@pytest.mark.parametrize("method", METHODS)
def test_a_penalty_for_going_broke(method):
    model = load(FAULTS / "../shown/penalty.yaml")
    solution = solve(model, method)
    assert solution.values == pytest.approx([20, -1e16], rel=1e-12)
    assert model.actions[solution.policy[0]] == "rich"
    assert solution.error_bounds[0] < 1e-9
    assert solution.error_bound == solution.error_bounds[1] < 1e10
    assert evaluate(model, {"fine": "poor"}).policy_loss == pytest.approx(10)


@pytest.mark.parametrize("penalty", [-1e15, -1e300, "-inf"])
def test_growth_under_any_penalty(penalty):
    mild, harsh = (
        solve(load(FAULTS / "growth.yaml", params={"penalty": each})) for each in (-1e6, penalty)
    )
    names = [[each.model.actions[a] for a in each.policy[1:]] for each in (mild, harsh)]
    assert names[0] == names[1]
    assert harsh.values[30] == pytest.approx(-22.306415, abs=1e-6)


@pytest.mark.parametrize("pit", [1e6, 1e15])
def test_a_deep_pit_on_a_large_map(pit):
    solution = solve(load(FAULTS / "pit.yaml", params={"pit": pit}))
    assert solution.start_value == pytest.approx(-0.728534, abs=1e-6)
    assert solution.start_error_bound <= 1e-6


def test_wealth_that_runs_out():
    model = load(FAULTS / "../inputs/zero-wealth.yaml")
    assert solve(model).values == pytest.approx([-math.inf, -math.inf, 0, math.log(2), math.log(4)])
    assert np.isneginf(solve(model.posed(0.9, criterion="discounted")).values).all()
    assert np.isneginf(evaluate(model, "uniform").values).all()


@pytest.mark.parametrize("method", [name for name in METHODS if name != "linear"])
@pytest.mark.parametrize("sweeps", range(4))
@pytest.mark.parametrize("posed", [{"discount": 1}, {"discount": 0.9}])
def test_values_and_q_values_are_of_one_sweep(method, sweeps, posed):
    solution = solve(
        load(FAULTS.parents[2] / "specs/gridworld.yaml", **posed), method, sweeps=sweeps
    )
    acting = solution.pairs >= 0
    own = solution.model.rows.by_pair(solution.values)
    same = np.isclose(solution.q, own, rtol=0, atol=1e-5)
    assert set(solution.model.rows.pair_state()[same]) == set(np.flatnonzero(acting))
    if "policy" not in method:
        assert solution.model.rows.best_of_state(solution.q) == pytest.approx(own)


def test_racing_after_two_sweeps():
    solution = solve(load(FAULTS.parents[2] / "specs/racing.yaml", discount=1), sweeps=2)
    assert (solution.values.tolist(), solution.q.tolist()) == ([3.5, 2.5, 0], [3, 3.5, 2.5, -10])
