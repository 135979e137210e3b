"""Staged answers against ones that owe nothing to the matrix, and what stages refuse."""

from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from mdpsolve import InputError, load, loads, solve
from mdpsolve.model.solution import Status
from mdpsolve.spec import memory
from mdpsolve.spec.rules.staging import costs

MACHINES = """
params: {count: 7}
variables:
  wear[i in 1..count]: 0..3
decisions:
  renew[i in 1..count]: 0..1
random:
  worse[i in 1..count]: bernoulli(i / 10)
next:
  wear[i]: min(wear[i] * (1 - renew[i]) + worse[i], 3)
cost: sum(6 * renew[i] + wear[i] ** 2 for i in 1..count)
"""
WEEK = """
variables: {day: 0..6, x: 0..4999}
random: {d: "uniform(0, 4999)"}
next: {day: (day + 1) % 7, x: d}
reward: day + x / 4999
"""
HEAD = "discount: 0.9\n"


def staged(text, **options):
    return loads(text, storage="staged", **options)


def one_machine(chance, discount):
    """Its exact costs, from every policy in fractions."""
    best = None
    for renews in product([0, 1], repeat=4):
        rows = [[Fraction(i == j) for j in range(4)] + [6 * renews[i] + i * i] for i in range(4)]
        for i, renew in enumerate(renews):
            rows[i][i * (1 - renew)] -= discount * (1 - chance)
            rows[i][min(i * (1 - renew) + 1, 3)] -= discount * chance
        for i in range(4):
            rows[i] = [each / rows[i][i] for each in rows[i]]
            for other in set(range(4)) - {i}:
                rows[other] = [
                    a - rows[other][i] * b for a, b in zip(rows[other], rows[i], strict=True)
                ]
        values = [row[4] for row in rows]
        best = values if best is None else list(map(min, best, values))
    return np.array(best, float)


@pytest.mark.parametrize("method", ["auto", "vi", "pi", "mpi", "qvi"])
@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_independent_machines_add_up(method, tol):
    model = loads(MACHINES + HEAD)
    assert model.storage == "staged"
    exact = np.zeros(())
    for i in range(1, 8):
        exact = np.add.outer(exact, one_machine(Fraction(i, 10), Fraction(9, 10)))
    solution = solve(model, method, tol=tol)
    assert np.abs(solution.values - exact.ravel()).max() <= solution.error_bound + 1e-13 <= 2 * tol


def test_a_run_that_is_cut_short_has_a_true_bound():
    model = staged(MACHINES + HEAD)
    rough = solve(model, max_iterations=3, strict=False)
    assert rough.status is Status.NOT_CONVERGED
    assert 0.01 < np.abs(rough.values - solve(model).values).max() <= rough.error_bound


@pytest.mark.parametrize("question", [{"discount": 0.999}, {"criterion": "average"}])
def test_a_clock_is_swept_a_cycle_at_a_time(question):
    solution = solve(staged(WEEK, **question))
    assert solution.iterations <= 3
    if solution.gain:
        assert solution.gain == approx(3.5, abs=solution.error_bound)
        return
    days = np.arange(7)
    wanted = (days + 0.5) @ 0.999**days / (1 - 0.999**7) - 0.5
    assert solution.values[0] == approx(wanted, abs=solution.error_bound + 1e-9)


def test_ceilings_lose_no_choice_where_the_reward_has_many_peaks():
    text = """
    horizon: 4
    variables: {x: 0..2999}
    decisions: {to: 0..2999}
    allowed: (to + x) % 5 != 0
    next: {x: to}
    reward: sin(x * to / 977) + cos(to / 41) - abs(to - x) / 900
    """
    x, to = np.ogrid[:3000, :3000]
    reward = np.sin(x * to / 977) + np.cos(to / 41) - abs(to - x) / 900
    values = np.zeros(3000)
    for _ in range(4):
        values = np.where((to + x) % 5 != 0, reward + values, -np.inf).max(axis=1)
    model = staged(text)
    assert solve(model).values == approx(values, abs=1e-12)
    assert len(model.implicit.staging().stages[0].ceilings)


def test_a_draw_that_changes_with_time():
    text = """
    time: {t: 1..12}
    variables: {x: 0..60, p: 0..9}
    decisions: {a: 0..9}
    random: {d: poisson(t)}
    next: {x: "clip(x - d + p, 0, 60)", p: a}
    reward: 4 * min(d, x) - a - x / 5
    """
    x, p, d = np.ogrid[:61, :10, :80]
    values = np.zeros((61, 10))
    for t in range(12, 0, -1):
        chance = stats.poisson.pmf(d, t)
        later = (chance[..., None] * values[np.clip(x - d + p, 0, 60)]).sum(axis=2) - np.arange(10)
        values = later.max(axis=2) + (chance * (4 * np.minimum(d, x) - x / 5)).sum(axis=2)
    assert solve(staged(text)).values == approx(values.ravel(), abs=1e-8)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("next: {x: x + d}", ["next x is 10", "state x=9", "draw d=1"]),
        ("reward: 1 / (x + a - 3 - d)", ["zero", "state x=2", "action a=1", "draw d=0"]),
        ("reward: sqrt(5 - x)", ["state x=6"]),
        ("reward: 1e306 * x", ["too large"]),
        ("allowed: x != 4", ["x=4 has no action"]),
        ("allowed: 1 / (x - 4) < 5", ["zero", "state x=4"]),
    ],
)
def test_a_fault_names_its_state_action_and_draw(lines, words):
    text = f"{HEAD}variables: {{x: 0..9}}\ndecisions: {{a: 0..1}}\nrandom: {{d: bernoulli(0.5)}}\n"
    with pytest.raises(InputError) as caught:
        solve(staged(text + lines))
    assert [word for word in words if word not in str(caught.value)] == []


def test_a_gain_of_nothing_needs_no_matrix():
    text = "criterion: average\nvariables: {x: 0..9}\nrandom: {d: bernoulli(0.3)}\n"
    solution = solve(staged(text + "next: {x: 'max(x - d, 0)'}\ncost: x"))
    assert solution.storage == "staged"
    assert solution.gain == approx(0, abs=1e-9)


def test_auto_counts_the_outcomes_that_merge_into_few_transitions():
    path = Path(__file__).parents[2] / "benchmarks/large/wards.yaml"
    assert load(path, params={"count": 3, "beds": 8}).storage == "staged"
    assert load(path.with_stem("platelets"), params={"life": 3}).storage == "staged"


def test_a_fault_in_what_is_ruled_out_does_not_count():
    text = """
    variables: {x: 0..9}
    decisions: {a: 0..1, b: 0..1}
    allowed: a + b < 2 and x + a < 10
    next: {x: x + a + 20 * a * b}
    reward: sqrt(1 - a - b) + 1 / (10 - x - a) + log(x + b < 10)
    """
    text = HEAD + text.replace("\n    ", "\n")
    assert solve(staged(text)).values == approx(solve(loads(text)).values, abs=2e-6)


def test_what_needs_the_matrix_builds_it_or_gives_its_size():
    ending = MACHINES + "discount: 1\nterminal: wear[1] == 3\n"
    small = [
        solve(loads(ending, params={"count": 2}, storage=each)) for each in ("staged", "matrix")
    ]
    assert small[0].values == approx(small[1].values)
    with pytest.raises(InputError, match=r"total reward needs the whole matrix.*transitions need"):
        solve(loads(ending, params={"count": 10}))


def test_a_model_that_is_too_large_even_so_says_what_makes_it_large():
    text = """
    discount: 0.9
    variables: {x: 0..9999, y: 0..999}
    decisions: {a: 0..9999, b: 0..999}
    next: {x: a, y: b}
    reward: sin(x * a + y * b)
    """
    with pytest.raises(InputError, match=r"10,000,000 states.*x \(10,000\).*b \(1,000\)"):
        loads(text)


def test_states_with_different_gains_end_with_a_true_bound_if_the_matrix_does_not_fit(monkeypatch):
    text = MACHINES.replace("cost: ", "cost: mode + ").replace(
        "variables:", "variables:\n  mode: 0..1"
    )
    monkeypatch.setattr(memory, "limit", lambda: 2e8)
    monkeypatch.setattr(costs, "limit", lambda: 2e8)
    solution = solve(loads(text, criterion="average", params={"count": 6}), strict=False)
    assert solution.status is Status.NOT_CONVERGED
    assert solution.error_bound == approx(0.5, abs=0.01)
    assert "does not fit" in solution.notes[-1]
