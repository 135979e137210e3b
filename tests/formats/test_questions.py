from itertools import product

import numpy as np
import pytest

from mdpsolve import InputError, Model, Objective, evaluate, load, simulate, solve
from mdpsolve.formats.questions import asked
from tests.formats.helpers import loaded, values

BRIDGE = """\
discount: 0.5
start: bank
terminal: [home, river]
transitions:
  bank:
    jump: [{to: home, prob: 0.7, cost: 1}, {to: river, prob: 0.3, cost: 2}]
    walk: {bridge: 1}
    wait: bank
  bridge:
    cross: [{to: home, prob: 0.5, cost: 4}, {to: bridge, prob: 0.5}]
costs: {bank: {walk: 1}, river: 50}
"""
RUIN = """\
discount: 0.9
variables: {cash: 0..4}
random: {win: bernoulli(0.5)}
next: {cash: cash + 2 * win - 1}
reward: 2 * win
terminal: cash == 0 or cash == 4
start: {cash: 1}
"""
INF = np.inf


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"reach": "home"}, [1, 1, 1, 0]),
        ({"reach": "home", "objective": "minimize"}, [0, 1, 1, 0]),
        ({"reach": "home", "avoid": "bridge"}, [0.7, 0, 1, 0]),
        ({"reach": "home", "avoid": "home"}, [1, 1, 1, 0]),
        ({"reach": "home", "horizon": 1}, [0.7, 0.5, 1, 0]),
        ({"reach": "river, bridge"}, [1, 1, 0, 1]),
        ({"until": "home"}, [5, 4, 0, INF]),
        ({"until": "home or river"}, [1.3, 4, 0, 0]),
        ({"until": "home or river", "objective": "maximize"}, [INF, 4, 0, 0]),
        ({"until": "bridge", "discount": 0.5, "objective": "maximize"}, [8.8, 0, 0, 50]),
        ({"objective": "maximize"}, [8.8, 8 / 3, 0, 50]),
    ],
)
def test_questions_worked_by_hand(tmp_path, options, expected):
    found = values(loaded(tmp_path, "m.yaml", BRIDGE, **options))
    assert [found[name] for name in ("bank", "bridge", "home", "river")] == pytest.approx(expected)


def test_the_outcomes_follow_the_rows(tmp_path):
    model = loaded(tmp_path, "m.yaml", BRIDGE, until="bridge", objective="maximize")
    ends, successor, chance, reward = model.outcomes()
    assert np.add.reduceat(chance * reward, ends[:-1]) == pytest.approx(model.rows.reward)
    assert [model.states[state] for state in successor[-2:]] == ["home", "river"]


def test_conditions_and_draws_of_a_rule_spec(tmp_path):
    assert solve(loaded(tmp_path, "m.yaml", RUIN, reach="cash >= 3")).start_value == pytest.approx(
        1 / 3
    )
    model = loaded(tmp_path, "m.yaml", RUIN, until="cash == 0 or cash == 3", objective="minimize")
    assert solve(model).start_value == pytest.approx(2)
    assert simulate(model, episodes=4000, seed=1).mean == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reach": "hom"}, "did you mean 'home'"),
        ({"avoid": "river"}, "needs --reach"),
        ({"reach": "home", "until": "home"}, "takes no --until"),
        ({"reach": "home", "discount": 0.0}, "takes no --discount"),
        ({"until": "home", "criterion": "average"}, "not an average"),
        ({"reward": "time"}, "UMB or DRN"),
        ({"objective": "max"}, "no objective"),
        ({"fully_observable": True}, "needs a model with observations"),
    ],
)
@pytest.mark.usefixtures("as_options")
def test_an_option_that_cannot_apply_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, "m.yaml", BRIDGE, **options)


def test_until_takes_negative_rewards():
    model = load("tests/faults/other_tools/negative-until.drn", until="home")
    assert solve(model).values == pytest.approx([-12, -12, 0])


def totals_until_the_last(chances, rewards, policy, missed):
    """One policy's totals, by linear algebra."""
    rows = np.arange(len(policy))
    moves, paid = chances[policy, rows], rewards[rows, policy]
    linked = np.linalg.matrix_power(np.eye(len(rows)) + moves[:, :-1], len(rows)) > 0
    sure = ~linked[:, ~linked[:, moves[:, -1] > 0].any(axis=1)].any(axis=1)
    totals = np.full(len(rows), missed)
    totals[sure] = np.linalg.solve(np.eye(sure.sum()) - moves[:, :-1][sure][:, sure], paid[sure])
    return totals


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(90))
def test_until_with_any_signs_by_brute_force(seed, sign):
    rng, count = np.random.default_rng(seed), 4
    chances = np.eye(count + 1)[rng.integers(count + 1, size=(2, 2, count))].mean(axis=0)
    rewards = rng.uniform(*[(0, 1), (-1, 0), (-1, 1)][seed % 3], (count, 2))
    rewards *= rng.random(rewards.shape) < 0.7
    signs = set(np.sign(rewards[rewards != 0]))
    missed = INF * (-sign if len(signs) == 2 else next(iter(signs), 1))
    model = Model.from_arrays(
        np.pad(chances, [(0, 0), (0, 1), (0, 0)]),
        np.pad(rewards, [(0, 1), (0, 0)]),
        discount=1,
        terminal=[count],
    )
    model = asked(model, Objective.of("maximize" if sign > 0 else "minimize"), [str(count)], [], [])
    policies = list(product(range(2), repeat=count))
    totals = np.array(
        [totals_until_the_last(chances, rewards, list(each), missed) for each in policies]
    )
    for policy, wanted in list(zip(policies, totals, strict=True))[::5]:
        assert evaluate(model, [*policy, -1]).values[:-1] == pytest.approx(wanted, abs=1e-6)
    best = (sign * totals).max(axis=0)
    if len(signs) == 2:
        # Among actions that can still surely arrive, a loop that gains shows as endless growth.
        lost = best == -INF
        paid = np.where(chances[:, :, :-1] @ lost > 0, -1e9, sign * rewards.T)
        grown = [np.zeros(count)]
        for _ in range(2000):
            grown.append((paid + chances[:, :, :-1] @ grown[-1]).max(axis=0) * ~lost)
        best[grown[-1] - grown[1000] > 1e-3] = INF
    assert solve(model).values[:-1] == pytest.approx(sign * best, abs=1e-6)


def test_until_on_a_grid_of_penalties():
    spec = {"discount": 1, "grid": {"map": ["S" + "." * 2999 + "7"], "step_reward": -1}}
    assert solve(load(spec, until="r0c3000")).start_value == pytest.approx(-3000)


def test_until_names_a_loop_whose_rewards_cancel():
    moves = {"a": {"up": "b", "out": "home"}, "b": {"down": "a"}}
    spec = {"discount": 1, "terminal": ["home"], "transitions": moves, "rewards": {"a": 1, "b": -1}}
    with pytest.raises(InputError, match="among a, b for ever"):
        solve(load(spec, until="home"))


def test_a_file_without_params_refuses_them(tmp_path):
    with pytest.raises(InputError, match="has no params"):
        loaded(tmp_path, "m.mdp", "", params={"p": 1})


@pytest.mark.parametrize(
    ("label", "chances"),
    [
        ("(2)", [0.25, 0, 1, 0]),
        ("2 and not 1", [0.25, 0, 1, 0]),
        ("not (0 or 1)", [0.5, 0, 1, 1]),
        ("'2', all-done", [0.5, 0, 1, 1]),
        (["1", "2"], [0.75, 1, 1, 0]),
    ],
)
def test_numbers_and_hyphens_in_a_label_are_names(tmp_path, label, chances):
    spec = """{discount: 0.9, terminal: [1, 2, all-done],
        transitions: {0: {go: {1: 0.5, 2: 0.25, all-done: 0.25}}}}"""
    assert solve(loaded(tmp_path, "m.yaml", spec, reach=label)).values.tolist() == chances
    with pytest.raises(InputError, match="no label or state '7'"):
        loaded(tmp_path, "m.yaml", spec, reach="2 or 7")
