import numpy as np
import pytest
from pytest import approx

import mdpsolve
from mdpsolve import InputError, evaluate
from tests.studies.samples import MACHINE, RACING, REPAIR, SHOP, loaded, saved


@pytest.fixture
def racing(tmp_path):
    return loaded(tmp_path, RACING)


@pytest.mark.parametrize("method", ["linear", "iterative"])
@pytest.mark.parametrize(
    "policy",
    [
        {"cool": "slow", "warm": "slow"},
        {"*": "slow"},
        {"cool": {"slow": 1, "fast": 0}, "warm": "slow", "broken": None},
        [0, 0, -1],
        np.zeros(3, np.uint8),
        ["slow", "slow", ""],
        [[1.0, 0], [1, 0], [0, 0]],
    ],
)
def test_every_form_of_one_policy(racing, policy, method):
    result = evaluate(racing, policy, method)
    assert result.values == approx([10, 10, 0], abs=1e-6)
    assert result.q == approx([10, 11, 10, -10], abs=1e-6)
    assert result.losses == approx([5.5, 4.5, 0], abs=2e-6)
    assert result.policy_loss == approx(5.5, abs=2e-6)


def test_uniform_solves_its_linear_system(racing):
    chain = np.array([[0.75, 0.25], [0.25, 0.25]])
    exact = np.linalg.solve(np.eye(2) - 0.9 * chain, [1.5, -4.5])
    assert evaluate(racing, "uniform").values[:2] == approx(exact)


def test_the_optimum_loses_nothing(racing):
    for policy in ("optimal", mdpsolve.solve(racing)):
        assert evaluate(racing, policy).policy_loss == approx(0, abs=1e-9)


def test_a_solution_of_another_model_goes_by_names(tmp_path, racing):
    reordered = loaded(tmp_path, RACING + "states: [warm, broken, cool]\nactions: [fast, slow]\n")
    assert evaluate(reordered, mdpsolve.solve(racing)).values == approx([14.5, 0, 15.5])


def test_a_policy_for_each_step(tmp_path):
    machine = loaded(tmp_path, MACHINE)
    assert evaluate(machine, {"worn": "run"}).start_value == approx(12)
    staged = evaluate(machine, [[0, 1], [0, 0], [0, 0]])
    assert staged.start_value == approx(13.625)
    assert staged.shares == approx([1.75 / 3, 1.25 / 3])


def test_average_cost_with_shares(tmp_path):
    repair = loaded(tmp_path, REPAIR)
    fixing, waiting = evaluate(repair, {"down": "fix"}), evaluate(repair, {"down": "wait"})
    assert (fixing.gain, waiting.gain, waiting.policy_loss) == approx((1, 3, 2))
    assert fixing.shares == approx([0.8, 0.2])
    assert waiting.shares == approx([0, 1])


def test_a_rule_and_its_means(tmp_path):
    shop = loaded(tmp_path, SHOP)
    result = evaluate(shop, rules=["order = max(0, 4 - stock)"], means=["stock", "sold"])
    assert result.start_value == approx((3 - 1) / 0.5)
    assert result.policy_loss == approx(1)
    assert result.means == approx({"stock": 3, "sold": 1})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.yaml", "cool: {slow: 1/4, fast: 75%}\nwarm: slow\n"),
        ("p.yaml", "cool: {slow: rest, fast: 3/4}\nwarm: {slow: 1, fast: rest}\n"),
        ("p.json", '{"cool": {"slow": 0.25, "fast": 0.75}, "warm": "slow", "broken": null}'),
        ("p.yaml", "policy:\n  cool: {slow: 0.25, fast: 0.75}\n  warm: slow\n"),
        ("p.csv", "state,action,probability\ncool,slow,0.25\ncool,fast,0.75\nwarm,slow,\n"),
        ("p.CSV", "\ufeffMine\r\n\r\nState;slow;fast\r\ncool;0,25;0,75\r\nwarm;1;\r\n"),
    ],
)
def test_policy_files(tmp_path, racing, name, text):
    assert evaluate(racing, saved(tmp_path, text, name)).policy.probability == approx(
        [0.25, 0.75, 1, 0]
    )


def test_a_table_of_variables_and_decisions(tmp_path):
    rows = "".join(f"{stock},{max(0, 2 - stock)}\n" for stock in range(7))
    policy = saved(tmp_path, "stock,order\n" + rows, "p.csv")
    assert evaluate(loaded(tmp_path, SHOP), policy).start_value == approx(5)


def test_a_table_whose_columns_contradict_each_other(tmp_path):
    policy = saved(tmp_path, "state,action,order\nstock=0,order=2,3\n", "p.csv")
    with pytest.raises(InputError, match="line 2: the action is 'order=2', but"):
        evaluate(loaded(tmp_path, SHOP), policy)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("p.yaml", "cool: slow\nwram: slow\n", "line 2: there is no state 'wram'.*\n.*'warm'"),
        ("p.yaml", "cool: slwo\nwarm: slow\n", "line 1: there is no action 'slwo'.*\n.*'slow'"),
        ("p.yaml", "cool: slow\n", "no action for warm"),
        ("p.yaml", "cool: {slow: 0.5, fast: 0.4}\nwarm: slow\n", "sum to 0.9"),
        ("p.yaml", "cool: {slow: 1.5, fast: -0.5}\nwarm: slow\n", "is -0.5"),
        ("p.yaml", "cool: {slow: often}\nwarm: slow\n", "is 'often'"),
        ("p.yaml", "cool: [slow, fast]\nwarm: slow\n", "is a list"),
        ("p.yaml", "- slow\n", "not a policy"),
        ("p.json", '{"cool": "slow", "cool": "fast"}', "listed twice"),
        ("p.json", '{"schema": 2, "policy": {}}', "schema 2"),
        ("p.json", '{"stages": [{"*": "slow"}]}', "no horizon"),
        (
            "p.csv",
            "state,action\ncool,slow\ncool,fast\nwarm,slow\n",
            "line 3: cool is listed twice",
        ),
        ("p.csv", "state,move\ncool,slow\n", "no column 'action'"),
    ],
)
def test_bad_policy_files(tmp_path, racing, name, text, words):
    with pytest.raises(InputError, match=words):
        evaluate(racing, saved(tmp_path, text, name))


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ([0, 0], "shape"),
        ([0, 7, 0], "no action 7"),
        ([[1, 0], [1]], "differ in length"),
        ([[np.nan, 1], [1, 0], [0, 0]], "is nan"),
        (None, "no policy"),
    ],
)
def test_bad_arrays(racing, policy, words):
    with pytest.raises(InputError, match=words):
        evaluate(racing, policy)


def test_an_action_that_its_state_lacks(tmp_path):
    with pytest.raises(InputError, match="good has no action 'repair'"):
        evaluate(loaded(tmp_path, MACHINE), {"good": "repair", "worn": "run"})


def test_an_evaluation_has_each_states_gain():
    model = mdpsolve.Model.from_arrays(
        [np.eye(2), np.eye(2)], [[1, 3], [0, 8]], criterion="average"
    )
    evaluation = evaluate(model, "uniform")
    assert evaluation.gains == approx([2, 4])
    assert repr(evaluation) == "<Evaluation: converged, policy loss 4>"
    assert evaluate(model.posed(discount=0.5), "uniform").gains is None
