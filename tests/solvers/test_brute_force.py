"""Every method against every policy, in exact fractions."""

import os
from contextlib import nullcontext
from fractions import Fraction
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdpsolve.model.policy import Policy
from mdpsolve.operators import base
from mdpsolve.solvers.mdp import policy_values
from mdpsolve.solvers.methods.table import METHODS
from mdpsolve.solvers.occupancy import long_run_shares
from mdpsolve.studies.solve import solve
from mdpsolve.support.errors import InputError
from tests.solvers import exact as oracle
from tests.solvers.exact import Exact, assert_within, exact_models

many = settings(max_examples=int(os.environ.get("MDPSOLVE_EXAMPLES", 200)))
methods = st.sampled_from(list(METHODS))
discounts = st.sampled_from([0, Fraction(1, 2), Fraction(9, 10), Fraction(99, 100)])
limits = st.sampled_from([None, None, 1, 2, 5])
any_models = exact_models() | exact_models(wild=True)
endless_models = exact_models(terminals=False) | exact_models(terminals=False, wild=True)


@pytest.fixture(params=["small", "as if large"])
def any_size(request, monkeypatch):
    """Small models are finished by policy iteration, which would hide a method that is broken."""
    if request.param != "small":
        monkeypatch.setattr(base, "_SMALL_STATES", 0)


def check(solution, exact, value_of, truth, limit):
    assert_within(solution.proven, truth, solution.error_bounds)
    earned = value_of(exact, solution.policy.tolist())
    assert_within(solution.proven, earned, 2 * solution.error_bounds)
    assert limit or solution.status == "converged"
    sizes = {abs(reward) for own in exact.pairs for reward, _ in own} | set(exact.ends.values())
    sizes = [abs(size) for size in sizes if size]
    if not limit and max(sizes, default=0) <= 100 * min(sizes, default=0):
        assert not [note for note in solution.notes if "policy iteration" in note]


@pytest.mark.usefixtures("any_size")
@many
@given(any_models, discounts, methods, limits)
def test_discounted(exact, discount, method, limit):
    value_of = partial(oracle.discounted, discount=discount)
    truth, _ = oracle.best(exact, value_of)
    model = exact.model(discount=float(discount))
    check(solve(model, method, max_iterations=limit, strict=False), exact, value_of, truth, limit)


@pytest.mark.usefixtures("any_size")
@many
@given(any_models, methods, limits)
def test_total(exact, method, limit):
    truth, undefined = oracle.best(exact, oracle.total)
    try:
        solution = solve(exact.model(discount=1), method, max_iterations=limit, strict=False)
    except InputError as error:
        assert undefined
        assert "criterion: average" in str(error)
    else:
        check(solution, exact, oracle.total, truth, limit)


@pytest.mark.usefixtures("any_size")
@many
@given(endless_models, methods, limits)
def test_average(exact, method, limit):
    truth, _ = oracle.best(exact, oracle.gains)
    solution = solve(exact.model(criterion="average"), method, max_iterations=limit, strict=False)
    check(solution, exact, oracle.gains, truth, limit)
    if not limit and base._SMALL_STATES:
        scale = float(np.abs(solution.model.rows.reward).max())
        assert_within(solution.values, oracle.bias(exact, solution.policy.tolist()), 1e-9 * scale)


@many
@given(any_models, st.integers(1, 6), discounts | st.just(1), st.sampled_from(["auto", "qvi"]))
def test_finite_horizon(exact, horizon, discount, method):
    solution = solve(exact.model(horizon=horizon, discount=float(discount)), method)
    truth = oracle.induction(exact, horizon, discount)
    assert_within(solution.values, truth, solution.error_bounds)
    earned = oracle.induction(exact, horizon, discount, solution.stages)
    assert_within(solution.values, earned, 2 * solution.error_bounds)
    again = policy_values(solution.model, solution.chosen)
    assert_within(again.values, earned, again.error_bound)


@many
@given(exact_models(), discounts | st.just(1), methods)
def test_ties_are_exactly_the_optimal_actions(exact, discount, method):
    value_of = oracle.total if discount == 1 else partial(oracle.discounted, discount=discount)
    truth, undefined = oracle.best(exact, value_of)
    if undefined or not np.isfinite(np.array(truth, float)).all():
        return
    solution = solve(exact.model(discount=float(discount)), method)
    optimal = [
        [r + discount * sum(p * truth[t] for t, p in row.items()) == truth[s] for r, row in own]
        for s, own in enumerate(exact.pairs)
    ]
    assert solution.tied.tolist() == [tie for own in optimal for tie in own]
    first = [own.index(True) if own else -1 for own in optimal]
    if value_of(exact, first) == truth:
        assert solution.policy.tolist() == first


@pytest.mark.usefixtures("any_size")
@many
@given(any_models, discounts | st.just(1), methods)
def test_relative_bounds(exact, discount, method):
    value_of = oracle.total if discount == 1 else partial(oracle.discounted, discount=discount)
    truth, undefined = oracle.best(exact, value_of)
    if undefined:
        return
    solution = solve(exact.model(discount=float(discount)), method, relative=True, strict=False)
    for value, true in zip(solution.values, truth, strict=True):
        if abs(true) < np.inf > solution.relative_error_bound:
            assert_within([value], [true], Fraction(solution.relative_error_bound) * abs(true))
    numbers = [r for own in exact.pairs for r, _ in own] + list(exact.ends.values())
    if min(numbers) >= 0 or max(numbers) <= 0:
        assert solution.status == "converged"


@many
@given(any_models, discounts, st.sampled_from(list(METHODS)[:-1]), st.integers(0, 4))
def test_the_bound_covers_truncated_sweeps(exact, discount, method, sweeps):
    value_of = partial(oracle.discounted, discount=discount)
    solution = solve(exact.model(discount=float(discount)), method, sweeps=sweeps)
    assert (solution.status, solution.iterations) == ("truncated", sweeps)
    check(solution, exact, value_of, oracle.best(exact, value_of)[0], True)
    if method == "value-iteration":
        by_hand = oracle.induction(exact, sweeps, discount)
        scale = np.abs(solution.model.rows.reward).max() + np.abs(solution.values).max()
        assert_within(solution.values, by_hand, 1e-13 * scale)


def uniformly_mixed(exact):
    def mix(own):
        row = {t: sum(r.get(t, 0) for _, r in own) / len(own) for _, each in own for t in each}
        return [(Fraction(sum(reward for reward, _ in own), len(own)), row)] if own else []

    return Exact([mix(own) if own else [] for own in exact.pairs], exact.ends)


@many
@given(exact_models(), discounts | st.just(1), st.sampled_from(["linear", "iterative"]))
def test_a_stochastic_policy(exact, discount, method):
    value_of = oracle.total if discount == 1 else partial(oracle.discounted, discount=discount)
    truth, undefined = oracle.best(uniformly_mixed(exact), value_of)
    model = exact.model(discount=float(discount))
    if undefined:
        with pytest.raises(InputError):
            policy_values(model, Policy.uniform(model), method)
    else:
        solution = policy_values(model, Policy.uniform(model), method)
        assert_within(solution.values, truth, solution.error_bound)


@many
@given(exact_models(), st.booleans())
def test_long_run_shares(exact, eliminate):
    model = exact.model(discount=0.5, start=0)
    _, rows = uniformly_mixed(exact).chain([0] * len(exact.pairs))
    size = range(len(rows))
    truth = [oracle.long_run_means([int(s == t) for s in size], rows)[0] for t in size]
    with (
        nullcontext()
        if eliminate
        else patch("mdpsolve.numerics.stationary.eliminated", return_value=None)
    ):
        assert_within(long_run_shares(model, Policy.uniform(model)), truth, 1e-12)
