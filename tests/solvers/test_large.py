"""The paths that only large models take, against SciPy's sparse LU and linear programs."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.sparse.linalg import spsolve

from benchmarks import workloads
from mdpsolve import Model, Policy, load, solve
from mdpsolve.operators import base
from mdpsolve.solvers.mdp import policy_values
from mdpsolve.solvers.occupancy import long_run_shares

SHAPES = {
    "random": lambda: workloads.random(1500, successors=30, discount=0.99),
    "grid": lambda: workloads.grid(70),
    "plain": lambda: workloads.grid(70, discount=0.6),
    "inventory": lambda: workloads.inventory(150, 40, 8.0),
    "queue": lambda: workloads.queue(70),
    "savings": lambda: workloads.savings(70),
    "forest": lambda: workloads.forest(30_000),
}


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    """Refinement would hide what the methods themselves reach."""
    monkeypatch.setattr(base, "_SMALL_STATES", 0)


@pytest.fixture(params=[(name, mixed) for name in SHAPES for mixed in (False, True)], ids=str)
def pairs(request):
    name, mixed = request.param
    return workloads.shuffled(SHAPES[name]()) if mixed else SHAPES[name]()


def best_of_state(pairs, q):
    return np.maximum.reduceat(q, np.flatnonzero(np.diff(pairs.state, prepend=-1)))


def values_of(pairs, chosen):
    system = sparse.eye(len(chosen)) - pairs.discount * pairs.transitions[chosen]
    return spsolve(system.tocsc(), pairs.rewards[chosen])


def optimal_values(pairs, chosen):
    while True:
        values = values_of(pairs, chosen)
        q = pairs.rewards + pairs.discount * (pairs.transitions @ values)
        best = best_of_state(pairs, q)
        better = np.flatnonzero((q == best[pairs.state]) & (q > q[chosen][pairs.state] + 1e-11))
        if not len(better):
            return values
        chosen = chosen.copy()
        chosen[pairs.state[better]] = better


def test_discounted(pairs):
    model = Model.from_pairs(*pairs[:4], discount=pairs.discount)
    truth = optimal_values(pairs, solve(model).pairs)
    for method, limit in [("auto", None), ("pi", None), ("mpi", None), ("auto", 3), ("vi", 40)]:
        solution = solve(model, method, 1e-4, max_iterations=limit, strict=bool(not limit))
        assert np.abs(solution.values - truth).max() <= solution.error_bound + 1e-8
    earned = values_of(pairs, solution.pairs)
    assert np.abs(solution.values - earned).max() <= 2 * solution.error_bound + 1e-8


@pytest.mark.parametrize("relative", [False, True])
def test_total_reward_equals_discounting_by_a_chance_of_ending(pairs, relative):
    size, rewards = pairs.transitions.shape[1], pairs.rewards - pairs.rewards.max() - 1
    ending = np.full((len(rewards), 1), 1 - pairs.discount)
    matrix = sparse.hstack([pairs.discount * pairs.transitions, ending], "csr")
    model = Model.from_pairs(*pairs[:2], matrix, rewards, discount=1, terminal=[size])
    solution = solve(model, relative=relative)
    truth = optimal_values(pairs._replace(rewards=rewards), solution.pairs[:-1])
    error = np.abs(solution.values[:-1] - truth) - 1e-11 * np.abs(truth)
    assert error.max() <= solution.error_bound
    assert not relative or (error / -truth).max() <= solution.relative_error_bound <= 1e-6


def test_finite_horizon(pairs):
    solution = solve(Model.from_pairs(*pairs[:4], horizon=30, discount=pairs.discount))
    values = np.zeros(pairs.transitions.shape[1])
    for step in reversed(range(30)):
        q = pairs.rewards + pairs.discount * (pairs.transitions @ values)
        values = best_of_state(pairs, q)
        assert np.abs(q[solution.chosen.pairs_at(step)] - values).max() <= solution.error_bound
    assert np.abs(solution.values - values).max() <= solution.error_bound


@pytest.mark.parametrize(
    "pairs", [workloads.queue(40), workloads.inventory(60, 20, 5.0), workloads.random(300)]
)
def test_average_reward_and_its_shares(pairs):
    count, size = pairs.transitions.shape
    leaving = sparse.csr_matrix((np.ones(count), (np.arange(count), pairs.state)))
    balance = sparse.vstack([(leaving - pairs.transitions).T, np.ones((1, count))])
    program = optimize.linprog(-pairs.rewards, A_eq=balance, b_eq=np.append(np.zeros(size), 1))
    model = Model.from_pairs(*pairs[:4], criterion="average")
    solution = solve(model)
    assert abs(solution.gain + program.fun) <= solution.error_bound + 1e-5
    for policy in (solution.chosen, Policy.uniform(model)):
        shares = long_run_shares(model, policy)
        flow = (shares[pairs.state] * policy.probability) @ pairs.transitions
        assert np.abs(flow - shares).sum() < 1e-11
    earned = long_run_shares(model, solution.chosen) @ pairs.rewards[solution.pairs]
    assert abs(earned - solution.gain) <= 2 * solution.error_bound


@pytest.mark.parametrize(
    ("side", "holes", "rewards"),
    [(50, 0.2, (0, 1, 0)), (90, 0.1, (0, 1, 0)), (110, 0.02, (-1, 0, -10_000))],
)
def test_maps_on_which_some_policies_all_but_never_end(side, holes, rewards, tmp_path):
    cells = np.random.default_rng(side).choice(
        list(".H#"), (side, side), p=[0.9 - holes, holes, 0.1]
    )
    cells[:3, :3] = cells[-3:, -3:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    step, goal, hole = rewards
    ends = {"G": {"terminal": True, "reward": goal}, "H": {"terminal": True, "reward": hole}}
    grid = {"map": "\n".join(map("".join, cells)), "slip": 0.2, "step_reward": step, "cells": ends}
    (path := tmp_path / "map.json").write_text(json.dumps({"discount": 1, "grid": grid}))
    model = load(path)
    solution = solve(model)
    assert solution.error_bound <= 1e-6
    # The optimality equation holds, and a slight discount, which keeps policies brisk, earns less.
    finite = np.isfinite(solution.values) & (solution.pairs >= 0)
    assert solution.q[solution.pairs[finite]] == pytest.approx(solution.values[finite], abs=1e-6)
    brisk = policy_values(model, solve(model.posed(1 - 1e-6), tol=1e-2).chosen)
    assert brisk.start_value - 2e-6 <= solution.start_value <= brisk.start_value + 0.05


def test_a_long_gamblers_ruin_with_free_idling():
    size = 50_000
    inner = np.repeat(np.arange(1, size), 2)
    step = np.tile([0, 1], size - 1)
    targets = np.stack([inner - step, inner + step], axis=1).ravel()
    matrix = sparse.csr_matrix((np.full(len(targets), 0.5), targets, 2 * np.arange(len(inner) + 1)))
    ends = {0: 0, size: 1}
    solution = solve(Model.from_pairs(inner, step, matrix, 0 * inner, discount=1, terminal=ends))
    assert (
        np.abs(solution.values - np.arange(size + 1) / size).max() <= solution.error_bound + 2e-16
    )
    assert (solution.policy[1:-1] == 1).all()


@pytest.mark.parametrize(("side", "holes", "slip"), [(90, 0.1, 0.2), (100, 0.2, 0.2)])
def test_a_frozen_lake_where_a_policy_can_linger_for_ever(tmp_path, side, holes, slip):
    cells = np.where(np.random.default_rng(1).random((side, side)) < holes, "H", ".")
    cells[:2, :2] = cells[-2:, -2:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    (tmp_path / "map.txt").write_text("\n".join(map("".join, cells)))
    (tmp_path / "lake.yaml").write_text(
        f"discount: 1\ngrid:\n  map_file: map.txt\n  slip: {slip}\n"
        "  cells: {H: {terminal: true}, G: {terminal: true, reward: 1}}"
    )
    solution = solve(load(tmp_path / "lake.yaml"))
    # A chance lies between its discounted value and 1.
    hurried = solve(load(tmp_path / "lake.yaml", discount=1 - 1e-6))
    assert solution.error_bound <= 1e-6
    assert (hurried.values - 2e-6 <= solution.values).all()
    assert solution.values.max() <= 1 + solution.error_bound


def test_compiled_and_interpreted_kernels_agree_to_the_bit():
    script = (
        "import sys, mdpsolve; from mdpsolve.numerics import jit; jit._BREAK_EVEN_SECONDS = 1e9\n"
        "for name in 'gridworld', 'maintenance', 'inventory':\n"
        "    solution = mdpsolve.solve(mdpsolve.load(f'specs/{name}.yaml'))\n"
        "    print(solution.values.tolist(), solution.error_bound)\n"
        "print('numba' in sys.modules)"
    )
    interpreted, compiled = (
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "MDPSOLVE_COMPILE": mode}, text=True
        ).splitlines()
        for mode in ("", "always")
    )
    assert (interpreted.pop(), compiled.pop()) == ("False", "True")
    assert interpreted == compiled
