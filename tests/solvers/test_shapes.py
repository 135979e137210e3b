"""Generated models of 1,000 to 30,000 states, against plain policy iteration on SciPy."""

from itertools import count

import numpy as np
import pytest

from benchmarks import shapes
from mdpsolve import solve
from mdpsolve.operators import stored
from mdpsolve.solvers.methods import auto
from tests.solvers import reference

# LU fills in on the shapes without locality, so those stay small.
SIZES = dict.fromkeys(shapes.SHAPES, (3000, 12_000)) | {
    "ring": (1000, 3000, 11_000),
    "cycle": (10_000, 30_000),
    "scattered": (1500,),
    "islands": (2000,),
}
CASES = [(name, size) for name, sizes in SIZES.items() for size in sizes]


def assert_optimal(solution, matrices, rewards, question):
    policy = np.maximum(solution.policy, 0)
    if question == "average":
        earned, truth = (
            reference.gains_of(matrices, rewards, policy)[0],
            reference.optimal_gains(matrices, rewards, policy),
        )
    else:
        given = (matrices, rewards, policy, float(question) if question != "total" else 1.0)
        if question == "total":
            given = (*shapes.with_exits(matrices, rewards), policy, 1.0, [len(rewards)])
        earned, truth = reference.values_of(*given), reference.optimal_values(*given)
    # The reference has rounding of its own.
    slack = 2e-8 + 1e-9 * np.abs(truth) + 1e-14 * np.abs(solution.values).max()
    assert (np.abs(solution.proven - truth) <= solution.error_bounds + slack).all()
    assert (np.abs(solution.proven - earned) <= 2 * solution.error_bounds + slack).all()
    assert (solution.error_bounds <= 1e-6 * np.maximum(1, np.abs(solution.proven))).all()


@pytest.mark.parametrize("question", shapes.QUESTIONS)
@pytest.mark.parametrize(("name", "size"), CASES)
def test_auto(name, size, question):
    arrays = shapes.SHAPES[name][0](size, seed=size)
    assert_optimal(solve(shapes.posed(*arrays, question)), *arrays, question)


@pytest.mark.parametrize("method", ["policy-iteration", "linear"])
@pytest.mark.parametrize("name", ["ring", "lattice", "cycle", "tree", "islands"])
def test_policies_with_many_closed_classes(name, method):
    arrays = shapes.SHAPES[name][0](3000 if method != "linear" else 1000)
    assert_optimal(solve(shapes.posed(*arrays, "average"), method), *arrays, "average")


@pytest.mark.parametrize("question", ["0.99", "average", "total"])
@pytest.mark.parametrize("fault", ["garbage", "nothing"])
def test_auto_converges_whatever_its_linear_solver_returns(question, fault, monkeypatch):
    honest, rng = stored.StoredOperator.solve_policy, np.random.default_rng(0)

    def lying(*given):
        solved = honest(*given)
        noise = rng.normal(size=len(solved.solution)) * (fault == "garbage")
        return solved._replace(solution=solved.solution * noise)

    monkeypatch.setattr(stored.StoredOperator, "solve_policy", lying)
    monkeypatch.setattr(auto, "sweep_policy", lambda *_, **__: False)
    arrays = shapes.lattice(1000)
    model = shapes.posed(*arrays, question)
    monkeypatch.setattr("mdpsolve.operators.base._SMALL_STATES", 0)
    assert_optimal(solve(model), *arrays, question)


@pytest.mark.parametrize("method", ["auto", "policy-iteration", "modified-policy-iteration"])
def test_a_run_that_is_cut_short_gives_the_best_bound_that_it_saw(method):
    model, worse = shapes.posed(*shapes.ring(12_000), "0.99999"), 0
    for limit in count(2):
        seen = []
        solution = solve(
            model, method, max_iterations=limit, on_iteration=seen.append, strict=False
        )
        assert solution.error_bound <= 1.001 * min(each.error_bound for each in seen)
        if (worse := worse + (seen[-1].error_bound > 2 * solution.error_bound)) == 3:
            break
        assert limit < 30
