import numpy as np
import pytest
from scipy import sparse

from mdpsolve import InputError, Model, solve

# Wait or cut, over three ages of a forest. Waiting is best everywhere.
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R = np.array([[0, 0], [0, 1], [4, 2]])
VALUES = np.linalg.solve(np.eye(3) - 0.9 * P[0], R[:, 0])
BY_OUTCOME = np.repeat(R.T[:, :, None], 3, axis=2)


@pytest.mark.parametrize("transitions", [P, P.tolist(), [sparse.coo_array(each) for each in P]])
@pytest.mark.parametrize("rewards", [R, BY_OUTCOME, [sparse.csr_matrix(r) for r in BY_OUTCOME]])
def test_every_layout_gives_the_same_values(transitions, rewards):
    solution = solve(Model.from_arrays(transitions, rewards, discount=0.9))
    assert solution.values == pytest.approx(VALUES)
    assert solution.policy.tolist() == [0, 0, 0]


def test_costs_are_minimised_and_reported_as_costs():
    solution = solve(Model.from_arrays(P, -R, discount=0.9, objective="minimize"))
    assert solution.values == pytest.approx(-VALUES)


def test_a_reward_of_minus_infinity_rules_an_action_out():
    rewards = np.where([[True, False]] * 3, -np.inf, R)
    assert solve(Model.from_arrays(P, rewards, discount=0.9)).values == pytest.approx([0, 1, 2])


@pytest.mark.parametrize(("objective", "sign"), [("maximize", 1), ("minimize", -1)])
def test_ruled_out_pairs_need_no_valid_row_and_may_leave_a_dead_end(objective, sign):
    moves = [[0, 0], [np.nan, 3], [0.5, 0.5], [1, 0]]
    rewards = sign * np.array([-np.inf, -np.inf, 2, -np.inf])
    model = Model.from_pairs(
        [1, 0, 0, 1], [2, 0, 1, 1], moves, rewards, discount=0.9, objective=objective
    )
    assert (model.pair_action.tolist(), len(model.actions)) == ([1, 1], 3)
    assert [each.tolist() for each in model.rows[1:5]] == [
        [0, 2, 3],
        [0, 1, 1],
        [0.5, 0.5, 1],
        [2, -np.inf],
    ]


def test_rewards_by_outcome_stay_with_their_pairs_when_others_are_ruled_out():
    never = -np.inf
    moves = [[[0.5, 0.5, 0], [0, 0, 0], [1, 0, 0]], [[0.5, 0.5, 0], [1, 0, 0], [0, 1, 0]]]
    paid = [[[1, never, 0], [never] * 3, [5, 0, 0]], [[-7, 9, never], [never, 0, 0], [0, 6, 0]]]
    model = Model.from_arrays(moves, paid, discount=0.9)
    assert model.pair_action.tolist() == [1, 0, 0, 1]
    assert model.rows.reward.tolist() == [1, never, 5, 6]
    assert (model.rows.reward_error > 0).tolist() == [True, False, False, False]
    outcomes = model.outcomes()
    assert outcomes.successor.tolist() == [0, 1, 1, 0, 1]
    assert outcomes.reward.tolist() == [-7, 9, never, 5, 6]


def test_pairs_may_come_in_any_order_and_are_left_unchanged():
    state, action = np.array([2, 0, 1, 1, 0, 2]), np.array([1, 1, 0, 1, 0, 0])
    matrix = sparse.csr_array(P[action, state] * (1 + 5e-6))
    before = matrix.data.copy()
    solution = solve(Model.from_pairs(state, action, matrix, R[state, action], discount=0.9))
    assert solution.values == pytest.approx(VALUES, rel=1e-12)
    assert np.array_equal(matrix.data, before)


def test_tidy_rows_are_shared_not_copied():
    matrix = sparse.csr_array(P[0])
    model = Model.from_pairs([0, 1, 2], [0, 0, 0], matrix, R[:, 0], discount=0.9)
    assert np.shares_memory(model.rows.probability, matrix.data)


def test_a_stored_zero_is_no_way_out():
    matrix = sparse.csr_array(([1.0, 0.0], [0, 1], [0, 2]), shape=(1, 2))
    model = Model.from_pairs([0], [0], matrix, [-1], discount=1, terminal=[1])
    assert solve(model).values[0] == -np.inf


@pytest.mark.parametrize(
    ("transitions", "rewards", "options", "words"),
    [
        (P * 0.9, R, {}, "state 0, action 0: the probabilities sum to 0.9"),
        (P * [-1, 1, 1], R, {}, "a probability is -0.1"),
        (P, R * np.nan, {}, "the reward is nan"),
        (P, R.T, {}, "the rewards have shape"),
        (P.transpose(1, 0, 2), R, {}, "not one square"),
        (P[0], R, {}, "P[action, state, next state]"),
        (P + 0j, R, {}, "real numbers"),
        (P, R, {"discount": None}, "no discount"),
        (P, R, {"discount": 1.5}, "from 0 to 1"),
        (P, R, {"states": ["a", "a", "b"]}, "3 different names"),
        (P, R, {"discount": "0.9"}, "give a number"),
        (P, R, {"states": "abc", "start": "d"}, "no state 'd'"),
        (P, R, {"start": 7}, "start is 7"),
        (P, np.full((3, 2), np.inf), {}, "the reward is inf"),
        (P, [[-np.inf, np.nan]] * 3, {}, "action 1: the reward is nan"),
        (P, [[-np.inf, np.inf]] * 3, {"objective": "minimize"}, "action 0: the reward is -inf"),
    ],
)
def test_unsound_arrays_are_refused(transitions, rewards, options, words):
    with pytest.raises(InputError) as caught:
        Model.from_arrays(transitions, rewards, **{"discount": 0.9, **options})
    assert words in str(caught.value)


@pytest.mark.parametrize("state", [[0, 0, 1], [-1, 0, 1], [0, 1, 3]])
def test_repeated_or_stray_pairs_are_refused(state):
    with pytest.raises(InputError, match="twice or is out of range"):
        Model.from_pairs(state, [0, 0, 0], P[0], R[:, 0], discount=0.9)


@pytest.mark.parametrize("terminal", [[1], 1, ["end"], {1}, np.array([False, True]), {"end": 10}])
def test_a_terminal_state_is_worth_its_own_reward(terminal):
    options = {"terminal": terminal, "states": ["go", "end"], "start": {"go": 0.5, 1: 0.5}}
    model = Model.from_arrays([[[0, 1], [0, 1]]], [0, 10], discount=np.array(0.9), **options)
    solution = solve(model, max_iterations=1e3)
    assert [*solution.values, solution.start_value] == pytest.approx([9, 10, 9.5])


def test_what_would_be_misread_is_refused():
    moves = [np.eye(3)]
    with pytest.raises(InputError, match="twice"):
        Model.from_arrays(moves, [0, 0, 0], terminal=[0, 0, 1], discount=0.9)
    with pytest.raises(InputError, match="masked"):
        Model.from_arrays(moves, np.ma.masked_equal([1, 2, 3], 2), discount=0.9)
    with pytest.raises(InputError, match="not a Model"):
        solve("model.yaml")
