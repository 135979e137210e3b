from types import SimpleNamespace

import numpy as np
import pytest

from mdpsolve import InputError, Model, load, solve
from tests.formats.helpers import values

gymnasium = pytest.importorskip("gymnasium")


def newest(family):
    return max(name for name in gymnasium.registry if name.startswith(f"{family}-v"))


@pytest.mark.parametrize("family", ["FrozenLake", "CliffWalking", "Taxi"])
def test_the_policy_earns_its_value_in_the_real_environment(family):
    solution = solve(load(f"gym:{newest(family)}", discount=0.99))
    env, returns = gymnasium.make(newest(family)).unwrapped, []
    for episode in range(600):
        state, _ = env.reset(seed=episode)
        total, weight, terminated = 0.0, 1.0, False
        while not terminated:
            state, reward, terminated, _, _ = env.step(int(solution.policy[state]))
            total, weight = total + weight * reward, weight * 0.99
        returns.append(total)
    margin = 4 * np.std(returns) / np.sqrt(len(returns)) + 1e-6
    assert np.mean(returns) == pytest.approx(solution.start_value, abs=margin)


def test_known_values_and_settings():
    assert solve(load(f"gym:{newest('CliffWalking')}", discount=1)).start_value == pytest.approx(
        -13
    )
    firm = load("gym:FrozenLake-v1", params={"is_slippery": "false"}, discount=0.5)
    assert solve(firm).start_value == pytest.approx(0.5**5)


def test_termination_belongs_to_the_step():
    table = {
        0: {0: [(0.25, 1, 4, True), (0.25, 1, 0, True), (0.5, 1, 0, False)]},
        1: {0: [(1.0, 1, 1, False)]},
    }
    model = Model.from_gymnasium(SimpleNamespace(P=table), discount=0.5)
    assert values(model) == pytest.approx({"0": 1 + 0.5 * 0.5 * 2, "1": 2, "end": 0})


@pytest.mark.usefixtures("as_options")
def test_refusals():
    with pytest.raises(InputError, match="--discount"):
        solve(load("gym:FrozenLake-v1"))
    with pytest.raises(InputError, match="no discount"):
        Model.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    with pytest.raises(InputError, match="does not list its transitions"):
        load("gym:CartPole-v1")
    with pytest.raises(InputError, match="gym:FrozenLak-v1: Gymnasium cannot make it"):
        load("gym:FrozenLak-v1")
    with pytest.raises(InputError, match="out of range"):
        Model.from_gymnasium(SimpleNamespace(P=[[[(1, 5, 0, False)]]]), discount=0.5)
