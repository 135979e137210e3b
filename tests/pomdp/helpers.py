from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from mdpsolve import Model
from mdpsolve.model.process import Observations
from mdpsolve.support.names import NumberedNames
from tests.formats.helpers import dense

TIGER = "tests/cases/pomdp/tiger.yaml"


def sparse_rows(generator, shape, density):
    """Distributions along the last axis, many of which have zeros."""
    weights = generator.random(shape) * (generator.random(shape) < density)
    sure = generator.integers(shape[-1], size=(*shape[:-1], 1))
    np.put_along_axis(weights, sure, 0.5, axis=-1)
    return weights / weights.sum(axis=-1, keepdims=True)


def random_pomdp(seed, states, actions, observations, ends=False, density=0.6, **options):
    generator = np.random.default_rng(seed)
    model = Model.from_arrays(
        sparse_rows(generator, (actions, states, states), density),
        generator.normal(size=(states, actions)).round(1),
        start=sparse_rows(generator, (states,), density),
        terminal={0: generator.normal()} if ends else (),
        final_reward=generator.normal(size=states) if "horizon" in options else None,
        **options,
    )
    seen = sparse_rows(generator, (actions, states, observations), density)
    return replace(model, observations=Observations(NumberedNames(observations), seen))


def tiny_pomdps(**question):
    return st.builds(
        random_pomdp,
        seed=st.integers(0, 10**6),
        states=st.integers(2, 4),
        actions=st.integers(1, 3),
        observations=st.integers(1, 3),
        ends=st.booleans(),
        objective=st.sampled_from(["maximize", "minimize"]),
        **question,
    )


def tree_search(model, steps, belief=None):
    """The optimal value over some steps, by trying every action after every history."""
    chances, rewards = dense(model)
    rewards, ended = model.sign * rewards, model.rows.terminal()
    final = np.zeros(len(ended)) if model.final_value is None else model.final_value

    def value(weights, left):
        going = weights * ~ended
        if not left or not going.any():
            return weights @ model.terminal_value + going @ final
        best = -np.inf
        for action, seen in enumerate(model.observations.probability):
            arrivals = going @ chances[action]
            later = sum(value(arrivals * column, left - 1) for column in seen.T)
            best = max(best, going @ rewards[:, action] + model.discount * later)
        return weights @ model.terminal_value + best

    return model.sign * value(model.start if belief is None else belief, steps)


def controller_values(model, controller):
    """What each node earns from each state (costs negated), by one linear solve."""
    chances, rewards = dense(model)
    ended, count = model.rows.terminal(), len(model.states)
    size = len(controller.action) * count
    system, paid = np.eye(size), np.zeros(size)
    for node, action in enumerate(controller.action):
        own = slice(node * count, (node + 1) * count)
        paid[own] = model.sign * rewards[:, action] + model.terminal_value
        paid[own] += model.discount * chances[action] @ model.terminal_value
        for observation, later in enumerate(controller.successor[node]):
            joint = (
                chances[action] * model.observations.probability[action, :, observation] * ~ended
            )
            if later >= 0:
                system[own, later * count : (later + 1) * count] -= model.discount * joint
            elif model.horizon:
                paid[own] += model.discount * joint @ model.final_value
            else:
                assert not joint.any()
    return np.linalg.solve(system, paid).reshape(-1, count)


MOVES = np.array([[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.05, 0.95]]])
SEEN = np.array([[[0.85, 0.15], [0.1, 0.9]], [[0.7, 0.3], [0.25, 0.75]]])
REWARDS = np.array([[-1.0, -3], [2, 0]])


def write_log(path, count, noise=1.0, ending=0.0):
    generator, state, lines = np.random.default_rng(0), 0, ["action,observation,reward,terminated"]
    for step, (move, look, end) in enumerate(generator.random((count, 3))):
        action = step if step < 2 else generator.integers(2)
        reward = REWARDS[state, action] + noise * generator.normal()
        ended = end < ending * state
        state = 0 if ended else int(move > MOVES[action, state, 0])
        lines.append(f"a{action},o{int(look > SEEN[action, state, 0])},{reward},{ended}")
    path.write_text("\n".join(lines))
    return path
