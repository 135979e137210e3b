"""Generated models in continuous time, against a linear program, 60 digits and simulation."""

import random
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import mdpsolve
from mdpsolve.solvers.methods.table import METHODS
from tests.timing import reference
from tests.timing.reference import QUESTIONS

KINDS = {
    "events": reference.with_events,
    "durations": reference.with_durations,
    "instant": partial(reference.with_durations, instant=True),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
each_criterion = pytest.mark.parametrize("criterion", QUESTIONS)
each_form = pytest.mark.parametrize("form", ["rules", "table"])


def generated(kind, criterion, form="rules", seed=0, size=5, stiff=1, question=None):
    ends, question = (
        (criterion != "average" and seed % 2 == 0) or criterion == "total",
        question or QUESTIONS[criterion],
    )
    spec, written = KINDS[kind](seed, size, ends, stiff)
    model = mdpsolve.load(
        spec if form == "rules" else reference.as_table(written, ends), **question
    )
    return model, reference.steps(written, question.get("discount", 1))


def assert_within_bounds(solution, values, gain, q):
    model, proven = solution.model, solution.proven
    assert solution.status == "converged"
    for state, value in values.items():
        at = model.states.index(state)
        true = value if solution.gains is None else gain
        assert abs(Decimal(proven[at]) - true) <= solution.error_bounds[at]
    names = zip(
        model.states.take(model.rows.pair_state()),
        model.actions.take(model.pair_action),
        strict=True,
    )
    wanted = [q[pair] for pair in names]
    if solution.gains is None:
        errors = [
            abs(Decimal(found) - true) for found, true in zip(solution.q, wanted, strict=True)
        ]
        assert all(
            error <= bound for error, bound in zip(errors, solution.q_error_bounds, strict=True)
        )
    else:
        level = solution.values[model.states.index(next(iter(values)))]
        assert solution.q - level == pytest.approx(np.array(wanted, float), rel=1e-6, abs=1e-6)


@each_kind
@each_criterion
@each_form
@pytest.mark.parametrize("seed", range(3))
def test_the_optimum(kind, criterion, form, seed):
    model, steps = generated(kind, criterion, form, seed)
    solution, average = mdpsolve.solve(model), criterion == "average"
    values, gain, q = reference.optimum(steps, average)
    assert_within_bounds(solution, values, gain, q)
    found = solution.gain if average else solution.start_value
    assert found == pytest.approx(reference.by_occupancies(steps, "n=1 m=1", average), rel=1e-8)
    for pair in np.flatnonzero(solution.tied):
        state = model.states[model.rows.pair_state()[pair]]
        assert abs(q[state, model.actions[model.pair_action[pair]]] - values[state]) < 1e-7


@each_kind
@each_criterion
@pytest.mark.parametrize("stiff", [10**4, 10**7])
def test_stiff_models(kind, criterion, stiff):
    model, steps = generated(kind, criterion, seed=4, stiff=stiff)
    assert_within_bounds(mdpsolve.solve(model), *reference.optimum(steps, criterion == "average"))


@each_kind
@pytest.mark.parametrize("discount", [1e-30, 0.01, 0.9999, 0.9999999])
def test_extreme_discounts(kind, discount):
    model, steps = generated(kind, "discounted", seed=1, question={"discount": discount})
    assert_within_bounds(mdpsolve.solve(model), *reference.optimum(steps, False))


@each_kind
@each_criterion
def test_every_method_and_a_run_cut_short(kind, criterion):
    model, steps = generated(kind, criterion, size=3)
    values, gain, q = reference.optimum(steps, criterion == "average")
    for method in METHODS if kind != "instant" or criterion != "average" else ["pi", "linear"]:
        assert_within_bounds(mdpsolve.solve(model, method), values, gain, q)
    for most in 1, 4:
        cut = mdpsolve.solve(model, "vi", max_iterations=most, strict=False)
        assert (cut.status, cut.iterations) == ("not-converged", most)
        for state, value in values.items():
            at = model.states.index(state)
            assert abs(cut.proven[at] - float(gain or value)) <= cut.error_bounds[at]


@pytest.mark.parametrize("with_rates", [True, False])
def test_sparse_models_with_any_number_of_closed_classes(with_rates):
    """A gain is the limit of the discounted values, times the force of discount."""
    for seed in range(40):
        pick, written = random.Random(seed), {}
        names = [f"n={n} m=1" for n in range(5)]
        for at, state in enumerate(names):
            for action in "ab"[: pick.randint(1, 2)]:
                targets = pick.sample(range(max(at - pick.randint(0, 2), 0), 5), 1) + [at] * (
                    at % 2
                )
                paid, flow = (Fraction(pick.randint(-9, 9)) for _ in range(2))
                outcomes = written[state, action] = []
                for to in targets:
                    time = Fraction(pick.choice([1, 30, 0.125] + [0] * 4 * (to > at)))
                    weight = time + 1 if with_rates else Fraction(1, len(targets))
                    outcomes.append(
                        reference.Outcome(
                            names[to], weight, paid, flow, None if with_rates else time
                        )
                    )
        found = mdpsolve.solve(
            mdpsolve.load(reference.as_table(written, False), criterion="average")
        )
        values = reference.optimum(reference.steps(written, "0." + "9" * 22), False)[0]
        errors = abs(found.gains - [float(values[state]) * 1e-22 for state in found.model.states])
        assert np.all(errors <= found.error_bounds + 1e-15), seed


def mixed_policy(steps):
    pick, policy = random.Random(1).sample, {}
    for state, _ in steps:
        policy[state] = dict(zip(pick(["a=0", "a=1", "a=2"], 2), (0.25, 0.75), strict=True))
    exact = {s: {a: Decimal(p) for a, p in mix.items()} for s, mix in policy.items()}
    return policy, exact


@each_kind
@each_criterion
@each_form
def test_a_policy_that_draws_its_action(kind, criterion, form):
    model, steps = generated(kind, criterion, form)
    policy, exact = mixed_policy(steps)
    answer = reference.policy_values(steps, exact, criterion == "average")
    assert_within_bounds(mdpsolve.evaluate(model, policy).solution, *answer)


@each_kind
def test_shares_means_and_the_bias_go_by_time(kind):
    model, steps = generated(kind, "average")
    policy, exact = mixed_policy(steps)
    found = mdpsolve.evaluate(model, policy, means=["n * a"])

    def mean(quantity):
        paying = {pair: (quantity(*pair) * t, t, w) for pair, (_, t, w) in steps.items()}
        return reference.policy_values(paying, exact, True)[1]

    shares = [mean(lambda state, _, one=one: state == one) for one in model.states]
    errors = (abs(Decimal(a) - b) for a, b in zip(found.shares, shares, strict=True))
    assert sum(errors) <= found.shares_error_bound < 1e-9
    true = mean(lambda state, action: int(state[2]) * int(action[2]))
    assert abs(Decimal(found.means["n * a"]) - true) <= found.mean_error_bounds["n * a"] < 1e-9
    assert found.shares @ found.values == pytest.approx(0, abs=1e-8)


@each_kind
@each_criterion
@each_form
def test_simulation_agrees(kind, criterion, form):
    model, steps = generated(kind, criterion, form)
    size = {"episodes": 200, "steps": 500} if criterion == "average" else {"episodes": 3000}
    run = mdpsolve.simulate(model, mixed_policy(steps)[0], seed=1, **size)
    half = run.interval[1] - run.mean
    assert abs(run.mean - run.exact) < 1.8 * half < 0.15 * abs(run.exact)


@each_kind
@each_criterion
def test_thousands_of_states(kind, criterion):
    model, steps = generated(kind, criterion, seed=2, size=1000)
    solution, average = mdpsolve.solve(model), criterion == "average"
    found = solution.gain if average else solution.start_value
    wanted = reference.by_occupancies(steps, "n=1 m=1", average)
    assert abs(found - wanted) <= solution.start_error_bound + 1e-8 * abs(wanted)
