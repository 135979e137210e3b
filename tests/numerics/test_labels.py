"""pandas labels are followed, or refused."""

import numpy as np
import pandas as pd
import pytest

from mdpsolve import InputError, Model, evaluate, solve

AGES, ACTS = ["young", "grown", "old"], ["wait", "cut"]
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R = np.array([[0, 0], [0, 1], [4, 2]])
VALUES = np.linalg.solve(np.eye(3) - 0.9 * P[0], R[:, 0])


def tables(states=AGES):
    return [pd.DataFrame(each, states, states) for each in P]


def backwards(table):
    return table.iloc[::-1] if table.ndim == 1 else table.iloc[::-1, ::-1]


@pytest.mark.parametrize("states", [AGES, [0, 1, 2], [10, 20, 30]])
def test_matrices_rewards_and_start_follow_their_labels(states):
    wait, cut = tables(states)
    by_outcome = [backwards(pd.DataFrame(np.tile(r, (3, 1)).T, states, states)) for r in R.T]
    for rewards in [backwards(pd.DataFrame(R, states, ACTS)), by_outcome]:
        start = pd.Series({states[2]: 0.25, states[0]: 0.75})
        moves = [wait.iloc[:, ::-1], backwards(cut)]
        model = Model.from_arrays(moves, rewards, discount=0.9, actions=ACTS, start=start)
        assert solve(model).values == pytest.approx(VALUES)
        assert (model.states[:], model.start.tolist()) == (list(map(str, states)), [0.75, 0, 0.25])


@pytest.mark.parametrize(
    "terminal",
    [pd.Series({"old": True, "young": False}), pd.Series({"old": 0}), pd.Series(["old"], [7])],
)
def test_terminal_states_and_final_rewards(terminal):
    final = pd.Series([3, 2, 1], AGES[::-1])
    model = Model.from_arrays(tables(), R, horizon=2, terminal=terminal, final_reward=final)
    assert model.rows.terminal().tolist() == [False, False, True]
    assert model.final_value.tolist() == [1, 2, 3]


@pytest.mark.parametrize("by_pair", [False, True])
def test_the_rows_of_pairs_follow_their_labels(by_pair):
    state, action = np.divmod(np.arange(6), 2)
    index = pd.MultiIndex.from_product([AGES, ACTS]) if by_pair else list("abcdef")
    moves = backwards(pd.DataFrame(P[action, state], index, AGES))
    rewards = pd.Series(R.ravel(), index).iloc[[3, 0, 1, 5, 4, 2]]
    pairs = (state, action) if by_pair else (pd.Series(state, index), pd.Series(action, index))
    model = Model.from_pairs(*pairs, moves, rewards, discount=0.9, states=AGES, actions=ACTS)
    assert solve(model).values == pytest.approx(VALUES)


def test_a_policy_follows_its_labels():
    model = Model.from_arrays(P, R, discount=0.9, states=AGES, actions=ACTS)
    wanted = evaluate(model, [0, 0, 1]).values
    for policy in [
        pd.Series(["wait", "wait", "cut"], AGES),
        pd.Series([0, 0, 1]),
        pd.DataFrame([[1.0, 0], [1, 0], [0, 1]], AGES, ACTS),
    ]:
        assert evaluate(model, backwards(policy)).values == pytest.approx(wanted)
    with pytest.raises(InputError, match="no states: a, b, c"):
        evaluate(model, pd.Series([0, 0, 1], list("abc")))


@pytest.mark.parametrize(
    ("rewards", "words"),
    [
        (pd.Series([1, 2, 3], ["young", "grown", "aged"]), "no states: aged"),
        (pd.Series([1, 2], ["young", "grown"]), "no label for the states old"),
        (pd.Series([1, 2, 3], ["young", "old", "old"]), "'old' twice"),
        (pd.DataFrame(R, AGES, ["wait", "burn"]), "no actions: burn"),
    ],
)
def test_labels_that_do_not_match_are_refused(rewards, words):
    with pytest.raises(InputError, match=words):
        Model.from_arrays(tables(), rewards, discount=0.9, actions=ACTS)
