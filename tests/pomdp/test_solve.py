from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdpsolve import InputError, Interrupted, NotConverged, Status, convert, load, simulate
from mdpsolve.model.process import Observations
from mdpsolve.solvers.pomdp import finite, search
from mdpsolve.solvers.pomdp.finite import pruned
from mdpsolve.studies.solve import solve
from mdpsolve.support.names import NumberedNames
from tests.pomdp.helpers import TIGER, controller_values, random_pomdp, tiny_pomdps, tree_search


def covers(solution, value, slack=0.0):
    return solution.lower_bound - slack <= value <= solution.upper_bound + slack


def promised(solution):
    """The bound that the policy must earn, costs negated."""
    return solution.lower_bound if solution.model.sign > 0 else -solution.upper_bound


def test_tiger_listens_until_one_side_leads_by_two():
    model = load(TIGER)
    solution = solve(model, tol=1e-7)
    assert solution.status == Status.CONVERGED and solution.gap <= 1e-7
    assert solution.start_value == pytest.approx(19.3714, abs=5e-5)
    assert len(solution.controller.action) == 5
    actions = [model.actions[solution.action_at([p, 1 - p])] for p in (0.01, 0.15, 0.5, 0.97)]
    assert actions == ["open-left", "listen", "listen", "open-right"]


@pytest.mark.parametrize(
    ("file", "low", "high"),
    [
        ("Tiger.pomdp", 19.3711, 19.3721),
        ("tiger_aaai.POMDP", 1.933439 - 1e-4, 1.933439 + 1e-4),
        ("three_state.pomdp", 20.8260, 20.8269),
        ("term3.pomdp", 10.5876 - 1e-4, 10.5876 + 1e-4),
        ("test04.pomdp", 51.6905 - 1e-4, 51.6905 + 1e-4),
    ],
)
def test_published_answers(public_models, file, low, high):
    solution = solve(load(public_models / "cassandra" / file))
    assert solution.gap <= 1e-3
    assert solution.lower_bound <= high and low <= solution.upper_bound


@settings(max_examples=60)
@given(tiny_pomdps(horizon=st.integers(1, 4), discount=st.sampled_from([0.8, 1])))
def test_a_horizon_agrees_with_tree_search_at_every_belief(model):
    solution, truth = solve(model), tree_search(model, model.horizon)
    assert covers(solution, truth) and solution.gap < 1e-8
    assert controller_values(model, solution.controller)[0] @ model.start >= promised(solution)
    belief = np.random.default_rng(0).dirichlet(np.ones(len(model.states)))
    best = model.sign * (model.sign * solution.vectors @ belief).max()
    assert best == pytest.approx(tree_search(model, model.horizon, belief), abs=1e-8)
    for method in ("qmdp", "fib"):
        assert covers(solve(model, method), truth)


@pytest.mark.parametrize(("most_beliefs", "exact"), [(3000, True), (5, False)])
def test_a_horizon_too_large_for_whole_sets_keeps_true_bounds(monkeypatch, most_beliefs, exact):
    for name, value in (("_LITTLE_WORK", 500), ("_MUCH_WORK", 0), ("_MAX_BELIEFS", most_beliefs)):
        monkeypatch.setattr(finite, name, value)
    model = random_pomdp(3, 4, 3, 2, density=1, horizon=5)
    solution = solve(model, strict=False)
    assert covers(solution, tree_search(model, 5))
    assert (solution.status == Status.CONVERGED) == exact
    assert controller_values(model, solution.controller)[0] @ model.start >= solution.lower_bound


def test_a_long_horizon_approaches_the_discounted_value():
    model = load(TIGER, discount=0.75)
    assert solve(model.posed(horizon=60)).start_value == pytest.approx(1.933439, abs=1e-3)


def test_pruning_keeps_just_the_vectors_that_are_best_somewhere():
    angles = np.linspace(0, np.pi / 2, 9)
    tangents = np.column_stack([np.cos(angles), np.sin(angles)])
    chords = (tangents[1:] + tangents[:-1]) / 2 - 1e-6
    kept, loss = pruned(np.r_[tangents, chords, tangents], 0.0, lambda _: None)
    assert (kept.tolist(), loss) == (list(range(9)), 0)


@settings(max_examples=40)
@given(tiny_pomdps(discount=st.sampled_from([0, 0.1, 0.5, 0.9])), st.sampled_from([1, 3, 12]))
def test_bounds_are_true_wherever_the_search_stops(model, rounds):
    solution = solve(model, tol=1e-9, max_iterations=rounds, strict=False)
    earned = controller_values(model, solution.controller)
    assert np.all(earned >= solution.controller.vectors)
    assert earned[0] @ model.start >= promised(solution)
    # Five steps are off by no more than what the discount leaves of the rest.
    largest = np.abs(model.rows.reward).max() / (1 - model.discount) + abs(model.terminal_value[0])
    assert covers(solution, tree_search(model, 5), model.discount**5 * largest)
    others = [solve(model, method) for method in ("qmdp", "fib")]
    for other in [*others, solve(model, max_iterations=14, strict=False)]:
        assert other.lower_bound <= solution.upper_bound
        assert solution.lower_bound <= other.upper_bound


@pytest.mark.parametrize("question", [{"discount": 0.9}, {"horizon": 4}])
@pytest.mark.parametrize(("states", "ends"), [(3, False), (5, True), (20, False)])
def test_perfect_observations_give_the_values_of_the_mdp(states, ends, question):
    model = random_pomdp(states, states, 2, 1, ends, density=2 / states, **question)
    perfect = Observations(NumberedNames(states), np.tile(np.eye(states), (2, 1, 1)))
    model = replace(model, observations=perfect, start=np.eye(states)[1])
    seen, solution = solve(replace(model, observations=None)), solve(model, tol=1e-6)
    assert covers(solution, seen.start_value, seen.error_bound)


def test_many_states_that_are_alike_change_nothing():
    """Past 200 states the matrices are sparse, and past 16 a belief is split by the sawtooth."""
    copies, tiger = 101, load(TIGER, discount=0.75)
    moves = [np.eye(2), np.full((2, 2), 0.5), np.full((2, 2), 0.5)]
    model = type(tiger).from_arrays(
        [np.kron(np.roll(np.eye(copies), 1, axis=0), each) for each in moves],
        np.tile(tiger.rows.reward.reshape(2, 3), (copies, 1)),
        discount=0.75,
    )
    seen = tiger.observations._replace(probability=np.tile(tiger.observations[1], (1, copies, 1)))
    assert covers(solve(replace(model, observations=seen)), 1.933439, 1e-6)


def test_quick_methods_on_the_tiger_by_hand():
    qmdp, informed = solve(load(TIGER), "qmdp"), solve(load(TIGER), "fib")
    assert (qmdp.status, qmdp.controller) == (Status.TRUNCATED, None)
    assert qmdp.upper_bound == pytest.approx(-1 + 0.95 * 200)
    assert informed.upper_bound == pytest.approx((-1 + 0.95 * 10) / (1 - 0.95**2))
    assert qmdp.lower_bound == pytest.approx(-20)


@pytest.mark.parametrize(
    "options", [{"discount": 0.9}, {"discount": 0.9, "ends": True}, {"horizon": 4}]
)
def test_the_simulated_policy_earns_its_bound(options):
    run = simulate(random_pomdp(11, 4, 3, 2, **options), episodes=4000, tol=0.01)
    assert covers(run.solution, run.mean, 4 * run.deviation / np.sqrt(4000))


def test_terminal_values_survive_a_cassandra_file(tmp_path):
    model = random_pomdp(5, 4, 2, 2, ends=True, discount=0.8)
    convert(model, tmp_path / "m.pomdp")
    assert covers(solve(load(tmp_path / "m.pomdp")), solve(model, tol=1e-6).start_value, 1e-6)


def test_a_relative_tolerance_follows_the_scale():
    model = load(TIGER)
    tiny = model.with_rows(model.rows._replace(reward=model.rows.reward * 1e-9))
    assert solve(tiny, relative=True).start_value == pytest.approx(19.3714e-9, rel=1e-3)


def test_every_early_stop_says_why_and_keeps_its_bounds(monkeypatch):
    def interrupt(progress):
        if progress.iteration == 2:
            raise KeyboardInterrupt

    def stopped(error, **options):
        with pytest.raises(error) as caught:
            solve(load(TIGER), **options)
        assert covers(caught.value.solution, 19.371368, 1e-6)
        return caught.value.solution.notes[0]

    assert "2 iterations" in stopped(NotConverged, max_iterations=2)
    assert "time limit" in stopped(NotConverged, time_limit=1e-9)
    assert "rounding" in stopped(NotConverged, tol=1e-15)
    assert "interrupted" in stopped(Interrupted, on_iteration=interrupt)
    with pytest.raises(Interrupted) as caught:
        solve(load(TIGER, horizon=5), on_iteration=interrupt)
    assert covers(caught.value.solution, tree_search(load(TIGER), 5))
    monkeypatch.setattr(search, "MAX_CELLS", 10)
    assert "memory" in stopped(NotConverged)


@pytest.mark.parametrize(
    ("loading", "options", "message"),
    [
        ({"discount": 1}, {}, "total reward"),
        ({"criterion": "average"}, {}, "average reward"),
        ({"horizon": 10**6}, {}, "at most"),
        ({}, {"method": "policy-iteration"}, "--fully-observable"),
        ({}, {"method": "exact"}, "point-based"),
        ({}, {"sweeps": 3}, "does not apply"),
        ({}, {"tol": -1}, "above 0"),
    ],
)
@pytest.mark.usefixtures("as_options")
def test_refusals(loading, options, message):
    with pytest.raises(InputError, match=message):
        solve(load(TIGER, **loading), **options)


def test_states_are_seen_only_when_that_is_asked_for():
    assert solve(load(TIGER, fully_observable=True)).start_value == pytest.approx(200)
